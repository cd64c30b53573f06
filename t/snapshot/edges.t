# Snapshots under unusual server settings, and across the end of a run.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Copy;
use Canald::Dm8Test qw(new_dm8 follow insert);
use Canald::Snapshot;
use Canald::Test;
use Test::More;

my %SMALL_RING = ('memory.buffer.size' => 16, 'memory.batch.mode' => 'ITEMSIZE');

sub test_chained_transactions ($db) {
    $db->sql('CREATE TABLE a (id INT); CREATE TABLE b (id INT PRIMARY KEY, v INT)');
    fill($db, 'b', 40, 'n, 0');
    $db->sql(q{SET GLOBAL completion_type = 'CHAIN'});
    my $run     = start_run($db, %SMALL_RING, 'canald.snapshot.chunk.rows' => 1);
    my $id      = snapshot($run, 'shop.a', 'shop.b')->{id};
    my $entries = $run->{client}->entries_with_rows(1);
    $db->sql('UPDATE b SET v = 1');
    my $copy = Canald::Copy->new(b => ['id']);
    $copy->apply([ @$entries, drain_snapshot($run, $id)->@* ]);
    is_deeply(
        $copy->rows('b'),
        lines_of($db->hashes('SELECT * FROM b')),
        'no view outlasts the read of a table without a key'
    );
    $db->sql('SET GLOBAL completion_type = DEFAULT');
    return $run->{canald}->stop;
}

# A read without a key may be long. The condition inspects its session.
sub test_time_limit ($db) {
    my $limit = $db->is_mariadb ? 'max_statement_time' : 'max_execution_time';
    $db->sql('CREATE TABLE a (id INT); INSERT INTO a VALUES (1)',
        'CREATE TABLE b (id INT PRIMARY KEY); INSERT INTO b VALUES (2)',
        "SET GLOBAL $limit = 999999");
    my $run = start_run($db);
    is_deeply(
        ids_of(take_snapshot($run, qw(shop.a shop.b --where), "(\@\@$limit = 0) = (id = 1)")),
        [ 1, 2 ],
        "$limit is lifted for a table without a key, and only for that"
    );
    $db->sql("SET GLOBAL $limit = 0");
    return $run->{canald}->stop;
}

# The listing after the restart has a's name, but no longer c's.
sub test_swap ($db, $first) {
    $db->sql(map { "CREATE TABLE $_ (id INT PRIMARY KEY)" } qw(a b c));
    fill($db, 'a', $first, 'n');
    fill($db, 'b', 40,     'n + 100');
    fill($db, 'c', 2,      'n + 200');
    my $run = start_run(
        $db, %SMALL_RING,
        'canald.snapshot'            => 'initial',
        'canald.snapshot.chunk.rows' => 1
    );
    $run->{client}->wait_for_ids(3, ack => 1);
    $run->{client}->sync;
    $run->{canald}->stop;
    $db->sql('RENAME TABLE a TO old, c TO a');
    $run->{client} = $run->{canald}->start->client;
    my @rows = grep { $_->{table} eq 'a' } changes_of(drain_snapshot($run, 1))->@*;
    is_deeply([ map { $_->{after}{id} } @rows ], [ 201, 202 ], 'the table that took the name is sent');
    return $run->{canald}->stop;
}

# GBK has no character AAA1, so the delivered key does not lead back to the row.
sub test_undefined_bytes ($db) {
    $db->sql('CREATE TABLE t (k VARCHAR(9) CHARSET gbk COLLATE gbk_bin PRIMARY KEY, id INT)');
    fill($db, 't', 40, q{CONCAT('b', 100 + n), n});
    my $run     = start_run($db, %SMALL_RING, 'canald.snapshot.chunk.rows' => 1);
    my $id      = snapshot($run, 'shop.t')->{id};
    my $entries = $run->{client}->entries_with_rows(1);
    $db->sql(q{UPDATE t SET k = _gbk x'61AAA1' WHERE id = 40});
    my $copy = Canald::Copy->new(t => ['k']);
    $copy->apply([ @$entries, drain_snapshot($run, $id)->@* ]);
    is(scalar(grep { /^id=40 k=a/ } $copy->rows('t')->@*), 1, 'a row that moves to such a key comes');
    return $run->{canald}->stop;
}

sub test_full_set ($db) {
    my $members = join ',', map { "'m$_'" } 1 .. 64;
    $db->sql("CREATE TABLE t (k SET($members) PRIMARY KEY, id INT)");
    fill($db, 't', 15, 'n << 60, n');
    my $run = start_run($db, 'canald.snapshot.chunk.rows' => 2);
    is_deeply(
        [ sort { $a <=> $b } map { $_->{id} } rows_of(take_snapshot($run, 'shop.t'))->@* ],
        [ 1 .. 15 ],
        'rows with its last member are sent'
    );
    return $run->{canald}->stop;
}

sub test_unpadded ($db) {
    plan skip_all => 'only MariaDB sorts them so' if !$db->is_mariadb;
    $db->sql('CREATE TABLE t (k CHAR(4) COLLATE utf8mb4_nopad_bin PRIMARY KEY, id INT)');
    fill($db, 't', 60, q{CONCAT(n DIV 3, ELT(n % 3 + 1, '', CHAR(9), 'a')), n});
    my $run = start_run($db, 'canald.snapshot.chunk.rows' => 2);
    is_deeply(
        [ sort { $a <=> $b } map { $_->{id} } rows_of(take_snapshot($run, 'shop.t'))->@* ],
        [ 1 .. 60 ],
        'rows with a control character are sent, once'
    );
    return $run->{canald}->stop;
}

# MariaDB compares geometries by their bytes, so its snapshot has a key to go on from after a restart.
# MySQL 5.7 refuses to compare them.
sub test_geometry_key ($db) {
    $db->sql('CREATE TABLE t (k POINT NOT NULL PRIMARY KEY, id INT)');
    fill($db, 't', 200, 'POINT((n - 100) / 3, n % 7), n');
    my $run   = start_run($db, %SMALL_RING, 'canald.snapshot.chunk.rows' => 5);
    my $id    = snapshot($run, 'shop.t')->{id};
    my $first = $run->{client}->wait_for_ids(20, ack => 1);
    $run->{client}->sync;
    $run->{canald}->stop;
    $run->{client} = $run->{canald}->start->client;
    my $rest = ids_of(drain_snapshot($run, $id));
    my %sent = map { $_ => 1 } @$first, @$rest;
    is_deeply([ sort { $a <=> $b } keys %sent ], [ 1 .. 200 ], 'every row is sent');
    ok(@$rest > 0 && @$rest < 200, 'some before the restart, and the others after') if $db->is_mariadb;
    return $run->{canald}->stop;
}

# An update also logs the past version, as an insert whose key differs only in the period's end.
sub test_versioned ($db) {
    plan skip_all => 'only MariaDB has system versioning' if !$db->is_mariadb;
    $db->sql(<<~'END');
        CREATE TABLE t (id INT PRIMARY KEY, v INT, s TIMESTAMP(6) AS ROW START,
            e TIMESTAMP(6) AS ROW END, PERIOD FOR SYSTEM_TIME (s, e)) WITH SYSTEM VERSIONING;
        INSERT INTO t (id, v) VALUES (1, 0), (2, 0), (3, 0), (4, 0)
        END
    my $run = start_run($db, 'canald.snapshot.chunk.rows' => 3);
    drain($run);
    $run->{canald}->ctl(qw(pause example));
    wait_until('the pause', sub { $run->{canald}->ctl('status')->{out} =~ /example: paused/ });
    my $id = snapshot($run, 'shop.t')->{id};
    $db->sql('UPDATE t SET v = 1 WHERE id = 1; DELETE FROM t WHERE id = 2');
    $run->{canald}->ctl(qw(resume example));
    my @sent = grep { props_of($_->{header})->{snapshot} } drain_snapshot($run, $id)->@*;
    is_deeply(
        [ sort map { "$_->{id} $_->{v}" } rows_of(\@sent)->@* ],
        [ '1 1', '3 0', '4 0' ],
        'a past version does not displace its row'
    );
    return $run->{canald}->stop;
}

each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'shop');
        for my $test (
            [ 'chained transactions'          => \&test_chained_transactions ],
            [ 'a time limit'                  => \&test_time_limit ],
            [ 'a SET of 64 in the key'        => \&test_full_set ],
            [ 'a NO PAD CHAR in the key'      => \&test_unpadded ],
            [ 'undefined bytes in the key'    => \&test_undefined_bytes ],
            [ 'system versioning'             => \&test_versioned ],
            [ 'a swap with a table sent'      => \&test_swap, 1 ],
            [ 'a swap with a table half sent' => \&test_swap, 40 ],
            )
        {
            $db->reset_schema;
            subtest($test->@[ 0, 1 ], $db, $test->@[ 2 .. $#$test ]);
        }
    },
    qw(mariadb mysql84)
);

# Later versions of MySQL refuse such a key.
each_server(
    sub ($server) {
        subtest 'a geometry in the key' => \&test_geometry_key, start_db($server, schema => 'shop');
    },
    qw(mariadb mysql57)
);

# The next run mines the transaction again, and takes several polls to reach its commit.
subtest 'a DM8 transaction that is half sent' => sub {
    my $db = new_dm8(ENABLE_FLASHBACK => 1, FILE_BYTES => 2000);
    $db->sql('CREATE TABLE APP.A (ID INT PRIMARY KEY, V INT)', 'INSERT INTO APP.A VALUES (1, 0)');
    my $canald = follow($db, %SMALL_RING, 'canald.dm8.window.bytes' => 1);
    my $run    = { canald => $canald, client => $canald->client };
    my $writer = $db->session('long');
    my @filler = map { (insert($_), "DELETE FROM APP.T WHERE ID = $_") } 1 .. 40;
    $writer->sql('UPDATE APP.A SET V = 1', @filler, 'COMMIT');
    my $entries = $run->{client}->wait_for_entries(2);

    $canald->ctl(qw(pause example));
    wait_until('the pause', sub { $canald->ctl('status')->{out} =~ /example: paused/ });
    snapshot($run, 'APP.A');
    $canald->ctl(qw(resume example));
    $run->{client}->ack_all;
    push @$entries, $run->{client}->entries_with_rows(82 - row_count($entries), ack => 1)->@*;
    is_deeply(
        [ map { "$_->{type} $_->{after}{V}" } grep { $_->{table} eq 'A' } changes_of($entries)->@* ],
        [ 'UPDATE 1', 'INSERT 1' ],
        'is not overwritten by an older row'
    );
};

done_testing;
