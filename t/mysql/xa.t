# What XA transactions cost the source when their commits come after a restart. What is delivered of
# them is the subject of t/mysql/transactions.t.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Operator;
use List::Util qw(sum);
use Test::More;

sub prepare ($db, $xid, $id) {
    my $connection = $db->connection;
    $connection->sql(
        "XA START '$xid'; INSERT INTO pay VALUES ($id); XA END '$xid'; XA PREPARE '$xid'");
    return $connection;
}

sub counter ($db, $name) {
    return $db->sql("SHOW GLOBAL STATUS LIKE '$name'")->[0][1];
}

sub commits_after_restart ($server) {
    my $db = start_db($server, schema => 'shop');
    $db->sql('CREATE TABLE pay (id INT PRIMARY KEY); CREATE TABLE pad (v LONGTEXT)');
    my $canald = start_canald(source => $db, instance => { 'filter.regex' => 'shop\.pay' });
    my $client = $canald->client;

    # The first XID is used twice, and its first use is decided in the second file.
    my $first_use = prepare($db, 'x21', 900);
    my %held      = map { $_ => prepare($db, "x$_", $_) } 1 .. 20;
    $db->sql(q{INSERT INTO pad VALUES (REPEAT('x', 2000000)); FLUSH BINARY LOGS});
    $first_use->sql(q{XA ROLLBACK 'x21'});
    prepare($db, 'gone', 901)->sql(q{XA ROLLBACK 'gone'});
    $held{$_} = prepare($db, "x$_", $_) for 21 .. 40;
    $db->sql(q{INSERT INTO pad VALUES (REPEAT('x', 2000000))});
    $db->insert(pay => 100);
    $client->wait_for_ids(1, ack => 1);
    $client->sync;
    $client = $canald->restart->client;
    $db->insert(pay => 101);
    $client->wait_for_ids(1, ack => 1);

    my $log_bytes   = sum map { -s } glob $db->data_dir . '/bin.0*';
    my $bytes       = counter($db, 'Bytes_sent');
    my $connections = counter($db, 'Connections');
    my $commit      = sub (@ids) {
        $held{$_}->sql("XA COMMIT 'x$_'") for @ids;
        return $client->wait_for_ids(scalar @ids, ack => 1);
    };
    is_deeply($commit->(21 .. 39), [ 21 .. 39 ], 'those of the newest file arrive');
    $held{20}->sql(q{XA ROLLBACK 'x20'});
    is_deeply($commit->(1 .. 19), [ 1 .. 19 ], 'and so do those of the file before');
    cmp_ok(counter($db, 'Connections') - $connections, '<=', 6, 'over a few connections');
    cmp_ok(counter($db, 'Bytes_sent') - $bytes, '<', 2 * $log_bytes, 'which do not read the binlog for each commit');
    my $one_held = sub { $_->{held}{transactions} == 1 };
    ok(await_status($canald, 'one held transaction', $one_held), 'only the undecided one is held');
    is_deeply($commit->(40), [40], 'until its commit');
    $canald->stop;
    return;
}

each_server(\&commits_after_restart, qw(mariadb mysql57 mysql84));

done_testing;
