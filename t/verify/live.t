# canalctl verify beside a running stream: lag is not damage, and --repair fixes what is.
use v5.30;
use warnings;
use experimental 'signatures';

use FindBin;
use lib "$FindBin::Bin/../lib";

use Canald::Dm8Test qw(new_dm8 follow insert);
use Canald::Verify;
use Test::More;

my $db     = start_db('mariadb', schema => 'shop');
my $copy   = copy_in('mysql', $db);
my $ROWS   = 3000;
my $TABLES = <<~"END";
    CREATE TABLE orders (id INT PRIMARY KEY, n INT, note VARCHAR(20));
    INSERT INTO orders SELECT seq, 0, 'x' FROM seq_1_to_$ROWS;
    CREATE TABLE tags (name VARCHAR(9) COLLATE utf8mb4_general_ci, raw VARBINARY(4), n INT, PRIMARY KEY (name, raw));
    INSERT INTO tags VALUES ('abc', x'ff00', 1), ('é', '', 2);
    CREATE TABLE notes (n INT)
    END
$db->sql($TABLES);
$copy->{sql}->($TABLES);
my $canald = start_canald(source => $db, instance => { 'filter.regex' => 'shop\..*' });
my $client = $canald->client;
wait_until('the stream', sub { $canald->ctl('status')->{out} =~ /streaming/ });

sub assignment ($column, $text) {
    return "$column = '$text'" if $column ne 'raw';
    utf8::decode($text);
    return "raw = x'" . unpack('H*', pack 'C*', unpack 'W*', $text) . q{'};
}

sub statement ($change) {
    my $row   = $change->{after} // $change->{before};
    my @pairs = map { assignment($_, $row->{$_}) } grep { defined $row->{$_} } sort keys %$row;
    return "REPLACE $change->{table} SET " . join ', ', @pairs if $change->{after};
    return "DELETE FROM $change->{table} WHERE " . join ' AND ',
        grep { /^(?:id|name|raw) / } @pairs;
}

# The consumer: it applies a batch, and then acknowledges it.
sub consume () {
    my $batch = $client->get(1000);
    return 0 if !$batch->{entries}->@*;
    $copy->{sql}->(statement($_)) for changes_of($batch->{entries})->@*;
    $client->ack($batch->{id});
    return 1;
}

sub while_running ($run, $work) {
    wait_until('verify to end', sub { $work->(); !$run->{process}->running }, 5 * patience());
    return finish_verify($run);
}

sub drain () {
    state $mark = 0;
    $db->sql('INSERT INTO notes VALUES (' . ++$mark . ')');
    wait_until('the copy',
        sub { consume(); $copy->{sql}->("SELECT 1 FROM notes WHERE n = $mark")->@* });
    return;
}

sub wait_for_recheck ($run) {
    return wait_until('verify to wait', sub { read_file($run->{err}) =~ /waiting .*\brecheck\b/ });
}

subtest 'a copy that is behind' => sub {
    $db->sql(q{UPDATE orders SET n = 1 WHERE id = 1; DELETE FROM orders WHERE id = 2});
    $db->sql('INSERT INTO orders (id) VALUES (-1), (-2)');
    $client->peek(4);
    my @late = ('differing orders 1 n', 'extra orders 2', 'missing orders -1', 'missing orders -2');
    is_deeply(verify($canald, $copy, qw(--looks 0))->{rows}, \@late, 'differs at first sight');

    my $result = verify($canald, $copy, qw(--wait 0));
    is_deeply(
        [ $result->{status}, scalar grep { /^unsettled/ } $result->{rows}->@* ],
        [ 75,                4 ],
        'is unsettled while the stream does not catch up'
    );
    like($result->{err}, qr/not caught up/, 'which is said');
    $result = verify($canald, $copy, qw(--wait 0 --depth count));
    is($result->{tables}{orders}{result}, 'unsettled', 'and so are its counts');
    cmp_ok($result->{summary}{lag_ms}, '>', 0, 'with the lag beside them');

    my @runs =
        map { start_verify($canald, $copy, qw(--progress --looks 1 --depth), $_) } qw(full count);
    wait_for_recheck($_) for @runs;
    is_deeply([ while_running($_, \&consume)->@{qw(status rows)} ], [ 0, [] ], 'agrees once it has')
        for @runs;
};

# The consumer is always a few transactions behind. No row is written twice.
sub write_and_trail () {
    state $id = 10;
    consume();
    for (1 .. 5) {
        $id += 2;
        $db->sql(
            "UPDATE orders SET n = n + 1 WHERE id = $id",
            "DELETE FROM orders WHERE id = $id + 1",
            "INSERT INTO orders (id) VALUES (-$id)"
        );
    }
    return;
}

subtest 'under writes' => sub {
    write_and_trail();
    my $run = start_verify($canald, $copy, '--progress');
    wait_for_recheck($run);
    my $result = while_running($run, \&write_and_trail);
    is_deeply([ $result->@{qw(status rows)} ], [ 0, [] ], 'a true copy has no difference');

    $copy->{sql}->(q{UPDATE orders SET note = 'y' WHERE id = 5; DELETE FROM orders WHERE id = 6});
    $result = while_running(start_verify($canald, $copy, qw(--looks 2)), \&write_and_trail);
    is_deeply(
        $result->{rows},
        [ 'differing orders 5 note', 'missing orders 6' ],
        'and damage is found'
    );
    drain();
};

subtest 'repair' => sub {
    $copy->{sql}->(<<~'END');
        DELETE FROM orders WHERE id = 7;
        INSERT INTO orders SELECT seq, 0, 'z' FROM seq_100001_to_101500;
        UPDATE tags SET name = 'ABC' WHERE n = 1;
        UPDATE tags SET n = 3 WHERE n = 2;
        INSERT INTO notes VALUES (-1)
        END
    my $position = $db->position;
    my $result =
        while_running(start_verify($canald, $copy, qw(--looks 0 --repair --list 2)), \&consume);
    is_deeply(
        [
            $result->{status},
            map { $result->{tables}{$_}->@{qw(resent unlisted)} } qw(orders tags notes)
        ],
        [ 1, 1503, 1501, 3, 1, 0, 0 ],
        'each key is sent again, listed or not'
    ) or diag $result->{err};
    like(
        $result->{err},
        mentions('shop.notes', 'not repaired', 'no key'),
        'but not without a key'
    );
    is_deeply($db->position, $position, 'nothing is written to the source');
    drain();
    is_deeply(verify($canald, $copy, qw(--looks 0))->{rows},
        ['extra notes -1'], 'and the rest agree');
};

subtest 'a paused instance' => sub {
    $canald->ctl(qw(pause example));
    $db->sql('UPDATE orders SET n = 9 WHERE id = 1');
    my $result = verify($canald, $copy, 'shop.orders');
    is_deeply([ $result->@{qw(status rows)} ], [ 75, ['unsettled orders 1'] ], 'is not waited for');
};

$client->subscribe('shop\.tags');
is_deeply([ keys verify($canald, $copy)->{tables}->%* ], ['tags'], 'a subscriber\'s filter holds');

subtest 'repair of a table with two unique indexes' => sub {
    my $table = 'CREATE TABLE two (z INT NOT NULL, a INT NOT NULL, UNIQUE (z), UNIQUE (a))';
    $db->sql('CREATE DATABASE more', $table =~ s/two/more.two/r, 'INSERT INTO more.two VALUES (1, 2)');
    $copy->{sql}->($table);
    my $reader   = start_canald(source => $db, instance => { 'filter.regex' => 'more\..*' });
    my $consumer = $reader->client;
    wait_until('the stream', sub { $reader->ctl('status')->{out} =~ /streaming/ });
    my $run    = start_verify($reader, $copy, qw(--looks 0 --repair));
    my $result = while_running($run, sub { $consumer->get(10); $consumer->ack_all });
    is_deeply(
        [ $result->{rows},   $result->{tables}{two}{resent} ],
        [ ['missing two 1'], 1 ],
        'goes by the key that snapshots use'
    );
};

subtest 'repair from the stand-in for DM8' => sub {
    my $dm8 = new_dm8();
    $dm8->sql(insert(1, 2));
    $copy->{sql}
        ->('CREATE TABLE t (id INT PRIMARY KEY, c TEXT); INSERT INTO t (id) VALUES (1), (3)');
    my $reader   = follow($dm8);
    my $consumer = $reader->client;
    my $run      = start_verify($reader, $copy, qw(--looks 0 --repair));
    my $changes  = $consumer->wait_for_changes(2, ack => 1);
    is_deeply(
        [ map { "$_->{type} " . ($_->{after} // $_->{before})->{ID} } @$changes ],
        [ 'DELETE 3', 'INSERT 2' ],
        'the keys come through the stream'
    );
    is_deeply($changes->[0]{before}, { ID => 3 }, 'a DELETE has only the key');
    is(while_running($run, sub { $consumer->get(10); $consumer->ack_all })->{tables}{T}{resent},
        2, 'and are counted');
};

subtest 'system schemas' => sub {
    my $dm8 = new_dm8();
    $dm8->sql('CREATE SCHEMA SYSJOB', 'CREATE TABLE SYSJOB.JOBS (ID INT PRIMARY KEY)');
    $db->sql('CREATE TABLE mysql.jobs (id INT PRIMARY KEY); CREATE TABLE sys.jobs LIKE mysql.jobs');
    $copy->{sql}->('CREATE TABLE jobs (id INT PRIMARY KEY)');
    my %start = (
        SYSJOB => sub ($filter) { follow($dm8, 'filter.regex' => $filter) },
        map {
            $_ => sub ($filter) { start_canald(source => $db, instance => { 'filter.regex' => $filter }) }
        } qw(mysql sys)
    );
    for my $schema (sort keys %start) {
        for my $filter ('.*\.jobs', "$schema\\.jobs") {
            my $reader = $start{$schema}->($filter);
            wait_until('the stream', sub { $reader->ctl('status')->{out} =~ /streaming/ });
            my @took = map { $_->{status} == 0 ? 'yes' : 'no' }
                $reader->ctl(qw(snapshot example), "$schema.*"), verify($reader, $copy, "$schema.*");
            is("@took", $filter =~ /^\./ ? 'no no' : 'yes yes',
                "snapshot and verify agree on $schema with the filter $filter");
        }
    }
};

done_testing;
