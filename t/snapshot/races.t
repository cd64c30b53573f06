# Changes that race with a snapshot leave the consumer's copy equal to the source.
#
# CANALD_TEST_SEED      another seed for the random writes
# CANALD_TEST_ROUNDS    how many snapshots run under them, for each kind of image (1)
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Copy;
use Canald::Snapshot;
use Canald::Test;
use Test::More;

my $SEED   = $ENV{CANALD_TEST_SEED}   // 1;
my $ROUNDS = $ENV{CANALD_TEST_ROUNDS} // 1;

sub is_copied ($run, $entries, $keys, $name) {
    my $copy = Canald::Copy->new(%$keys);
    $copy->apply($entries);
    return is_deeply({ map { $_ => $copy->rows($_) } keys %$keys },
        { map { $_ => lines_of($run->{db}->hashes("SELECT * FROM $_")) } keys %$keys }, $name);
}

sub new_table ($run, $count, $key = 'PRIMARY KEY') {
    $run->{db}->sql("DROP TABLE IF EXISTS t, u; CREATE TABLE t (id INT $key, a INT, b INT)");
    fill($run->{db}, 't', $count, 'n * 10, 0, n');
    return drain($run);
}

# With no replica to acknowledge it, a commit is in the binlog but is not visible.
sub half_commit ($run, @statements) {
    my $db     = $run->{db};
    my $before = $db->position->{offset};
    $db->sql(
        "SET GLOBAL $run->{semi_sync}_timeout = 1000000, GLOBAL $run->{semi_sync}_enabled = 1");
    my $writer = $db->connection;
    $writer->sql('BEGIN', @statements);
    $writer->submit('COMMIT');
    wait_until('the commit in the binlog', sub { $db->position->{offset} > $before });
    return sub { $db->sql("SET GLOBAL $run->{semi_sync}_enabled = 0"); $writer->result };
}

# A reader that waits for its low mark keeps asking the server.
sub wait_for_verdict ($run, $id) {
    my $asked = sub { $run->{db}->sql(q{SHOW GLOBAL STATUS LIKE 'Questions'})->[0][1] };
    my ($before, $own) = ($asked->(), 0);
    return wait_until('the snapshot to wait or to end',
        sub { $asked->() - $before - ++$own > 40 || snapshot_state($run, $id)->{ended} });
}

# Requests a snapshot that starts at the reader's present position, after CODE has run.
sub order_behind ($run, $code, @arguments) {
    $run->{canald}->ctl(qw(pause example));
    wait_until('the pause', sub { $run->{canald}->ctl('status')->{out} =~ /example: paused/ });
    my $id = snapshot($run, 'shop.t', @arguments)->{id};
    $code->();
    $run->{canald}->ctl(qw(resume example));
    return $id;
}

my @CHANGES = (
    'UPDATE t SET a = 1 WHERE id IN (10, 90)',
    'DELETE FROM t WHERE id IN (20, 100)',
    'UPDATE t SET id = 1 WHERE id = 110',
    'UPDATE t SET id = 500 WHERE id = 30',
    'UPDATE t SET id = 20, a = 2 WHERE id = 40',
    'INSERT INTO t VALUES (15, 3, 3)',
);

sub test_unseen_commits ($run) {
    new_table($run, 12);
    my $release = half_commit($run, @CHANGES);
    my $live    = $run->{client}->entries_with_rows(8, ack => 1);
    my $id      = snapshot($run, 'shop.t')->{id};
    wait_for_verdict($run, $id);
    is(snapshot_state($run, $id)->{sent_rows},
        0, 'nothing is read while a delivered commit is unseen');
    $release->();
    is_copied($run, [ @$live, drain_snapshot($run, $id)->@* ], { t => ['id'] }, 'and then all is');

    new_table($run, 12);
    $id = order_behind($run, sub { $release = half_commit($run, @CHANGES) });
    wait_until('the first chunk', sub { snapshot_state($run, $id)->{sent_rows} });
    $release->();
    return is_copied(
        $run,
        drain_snapshot($run, $id),
        { t => ['id'] },
        'a chunk takes the changes that its read did not see'
    );
}

sub test_ddl ($run) {
    my %cases = (
        'a new column'  => [ t => ['id'], 'ALTER TABLE t ADD c INT DEFAULT 7 FIRST' ],
        'a lost column' => [ t => ['id'], 'ALTER TABLE t DROP a' ],
        'another key'   => [ t => ['b'],  'ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (b)' ],
        'a truncation'  => [ t => ['id'], 'TRUNCATE t; INSERT INTO t VALUES (5, 5, 5)' ],
        'a new name'    => [ u => ['id'], 'RENAME TABLE t TO u' ],
    );
    for my $name (sort keys %cases) {
        my ($table, $key, $sql) = $cases{$name}->@*;
        new_table($run, 12);
        my $id = order_behind($run, sub { $run->{db}->sql($sql) });
        is_copied($run, drain_snapshot($run, $id), { $table => $key },
            "$name, ahead of the reader");
    }

    new_table($run, 40);
    my $id      = snapshot($run, 'shop.t', '--rate', 40)->{id};
    my $entries = $run->{client}->entries_with_rows(1, ack => 1);
    $run->{db}->sql('ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (a, b)');
    is_copied(
        $run,
        [ @$entries, drain_snapshot($run, $id)->@* ],
        { t => ['b'] },
        'another key, part way'
    );

    new_table($run, 12);
    $id = order_behind($run, sub { $run->{db}->sql('DROP TABLE t') });
    is(row_count(drain_snapshot($run, $id)), 0, 'a table that is dropped is skipped');
    return;
}

sub random_change ($serial) {
    my ($id, $other) = map { 10 * int rand 160 } 1, 2;
    my @changes = (
        "UPDATE t SET a = $serial WHERE id BETWEEN $id AND $id + 200",
        "UPDATE t SET b = $serial WHERE id = 750",
        "UPDATE IGNORE t SET id = $other WHERE id = $id",
        "UPDATE IGNORE t SET id = 1600 - id WHERE id BETWEEN $id AND $id + 50",
        "DELETE FROM t WHERE id = $id",
        "INSERT IGNORE INTO t VALUES ($id, $serial, $serial)",
    );
    return $changes[ rand @changes ];
}

sub test_random_writes ($run, $key) {
    new_table($run, 150, $key ? 'PRIMARY KEY' : '');
    my ($writer, $serial) = ($run->{db}->connection, 0);
    my $write = sub {
        $writer->submit(join ';', map { random_change(++$serial) } 1 .. 60);
    };
    $write->();
    my $id      = snapshot($run, 'shop.t', '--rate', 150)->{id};
    my $entries = drain_snapshot($run, $id, sub { $writer->result; $write->() });
    $writer->result;
    return is_copied(
        $run,
        [ @$entries, drain($run)->@* ],
        { t => [ $key // () ] },
        "$serial random writes to a table with" . ($key ? '' : 'out') . " a key, seed $SEED"
    );
}

sub semi_sync_options ($server) {
    return '--rpl-semi-sync-master-wait-point=AFTER_SYNC' if $server eq 'mariadb';
    return map { "--plugin-dir=$_" } glob cache_dir() . '/mysql-5.7.*/lib/plugin'
        if $server eq 'mysql57';
    return;
}

sub enable_semi_sync ($db) {
    return 'rpl_semi_sync_master' if $db->is_mariadb;
    my $side = $db->version >= 80_026 ? 'source' : 'master';
    $db->sql("INSTALL PLUGIN rpl_semi_sync_$side SONAME 'semisync_$side.so'");
    return "rpl_semi_sync_$side";
}

sub test_server ($server, $gtid) {
    my @options = semi_sync_options($server);
    my $db      = start_db($server, schema => 'shop', gtid => $gtid, options => \@options);
    my $semi    = enable_semi_sync($db);
    my $run     = { start_run($db, 'canald.snapshot.chunk.rows' => 5)->%*, semi_sync => $semi };
    srand $SEED;
    subtest(DDL => \&test_ddl, $run) if !$gtid;
    test_random_writes($run, undef) for 1 .. $ROUNDS;
    for my $image (qw(FULL MINIMAL)) {
        $db->sql("SET GLOBAL binlog_row_image = $image");
        subtest("unseen commits with $image images" => \&test_unseen_commits, $run);
        test_random_writes($run, 'id') for 1 .. $ROUNDS;
    }
    return $run->{canald}->stop;
}

each_server(sub ($server) { test_server($server, 0) }, qw(mariadb mysql57 mysql84));
each_server(sub ($server) { test_server($server, 1) }, 'mysql84');

done_testing;
