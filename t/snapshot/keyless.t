# A table without a key is spooled: its read holds up neither the source nor the live stream.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Chaos::Disk;
use Canald::Copy;
use Canald::Snapshot;
use Canald::Test;
use Errno qw(ENOSPC);
use Test::More;

my %SMALL_RING = ('memory.buffer.size' => 16, 'memory.batch.mode' => 'ITEMSIZE');

sub gated_queries ($db) {
    return $db->sql(q{SELECT ID FROM information_schema.PROCESSLIST WHERE STATE = 'User lock'});
}

# A query that calls gate() yields nothing until open_gate.
sub close_gate ($db, $security = 'INVOKER') {
    return $db->sql(
        qq{CREATE FUNCTION gate() RETURNS INT NO SQL SQL SECURITY $security}
            . q{ RETURN GET_LOCK('gate', 600) + RELEASE_LOCK('gate')},
        q{GRANT EXECUTE ON FUNCTION gate TO canal; DO GET_LOCK('gate', 600)}
    );
}

sub open_gate  ($db) { return $db->sql(q{DO RELEASE_LOCK('gate')}) }

sub order_gated ($run, $table, $condition = 'TRUE') {
    my $id = snapshot($run, "shop.$table", '--where', "IF(id + shop.gate() > 0, $condition, 0)")->{id};
    wait_until('the query', sub { gated_queries($run->{db})->@* });
    return $id;
}

sub kills ($db) {
    return $db->sql(q{SHOW GLOBAL STATUS LIKE 'Com_kill'})->[0][1];
}

sub is_unlocked ($db, $table) {
    $db->sql('SET lock_wait_timeout = 1');
    return eval { $db->sql("LOCK TABLES $table WRITE; UNLOCK TABLES"); 1 };
}

sub is_copied ($run, $entries, $name) {
    my $copy = Canald::Copy->new(t => []);
    $copy->apply($entries);
    return is_deeply($copy->rows('t'), lines_of($run->{db}->hashes('SELECT * FROM t')), $name);
}

sub test_stalled_consumer ($db) {
    $db->sql('CREATE TABLE t (id INT, pad TEXT)');
    fill($db, 't', 3000, q{n, REPEAT('p', 5000)});
    my $run = start_run($db, %SMALL_RING);
    snapshot($run, 'shop.t');
    $run->{client}->wait_for_entries(2);
    ok(is_unlocked($db, 't'), 'a consumer that acknowledges nothing holds no lock');
    return $run->{canald}->stop;
}

sub test_changes_while_sent ($db) {
    $db->sql('CREATE TABLE t (id INT, v INT)');
    fill($db, 't', 600, 'n % 40, NULL');
    my $run     = start_run($db, %SMALL_RING, 'canald.snapshot.chunk.bytes' => 1024);
    my $id      = snapshot($run, 'shop.t')->{id};
    my $entries = $run->{client}->entries_with_rows(1);
    $db->sql(
        'INSERT INTO t VALUES (39, NULL), (99, 1)',
        'DELETE FROM t WHERE id = 1',
        'DELETE FROM t WHERE id IN (2, 39) LIMIT 9',
        'UPDATE t SET v = 1 WHERE id IN (3, 38, 99) LIMIT 20',
        'UPDATE t SET id = 4, v = NULL WHERE v = 1',
        'DELETE FROM t WHERE id = 4 LIMIT 25',
        'UPDATE t SET v = 2 WHERE id = 30'
    );
    push @$entries, drain_snapshot($run, $id)->@*;
    my @kinds = map { props_of($_->{header})->{snapshot} ? 's' : 'l' } @$entries;
    like(join('', @kinds), qr/sl+s/, 'live changes come between its chunks');
    is_copied($run, $entries, 'and the copy is exact, equal rows included');

    my %counts;
    for my $change (changes_of($entries)->@*) {
        my ($before, $after) = map { $_ && lines_of([$_])->[0] } $change->@{qw(before after)};
        $counts{$before}-- if $before && $counts{$before};
        $counts{$after}++  if $after;
    }
    is_deeply(
        [ map { ($_) x $counts{$_} } sort keys %counts ],
        lines_of($db->hashes('SELECT * FROM t')),
        'also if an UPDATE of a row that the copy lacks adds it'
    );
    return $run->{canald}->stop;
}

# Returns the run, and the entries so far. Most rows of t are still in the spool.
sub begin_sending ($db, $columns = 'id INT, v INT') {
    $db->sql("CREATE TABLE t ($columns)");
    fill($db, 't', 300, 'n % 150, 0');
    my $run = start_run($db, %SMALL_RING, 'canald.snapshot.chunk.bytes' => 1024);
    snapshot($run, 'shop.t');
    return ($run, $run->{client}->entries_with_rows(1, ack => 1));
}

sub test_new_start ($db, $cause) {
    my ($run, $entries) = begin_sending($db);
    $db->sql('DELETE FROM t WHERE id % 3 = 0; INSERT INTO t VALUES (1, 0)');
    $cause->($run);
    push @$entries, drain_snapshot($run, 1)->@*;
    is(scalar(grep { props_of($_->{header})->{snapshotReplaces} } @$entries),
        2, 'the table replaces the copy again');
    is_copied($run, $entries, 'which ends up exact');
    return $run->{canald}->stop;
}

sub crash ($run) {
    $run->{canald}->crash_and_restart;
    return $run->{client} = $run->{canald}->client;
}

sub test_empty_table ($db) {
    $db->sql('CREATE TABLE t (id INT)');
    my $run = start_run($db);
    $db->sql('INSERT INTO t VALUES (1)', 'SET sql_log_bin = 0; DELETE FROM t; SET sql_log_bin = 1');
    is_copied($run, take_snapshot($run, 'shop.t'), 'empties the copy');
    return $run->{canald}->stop;
}

sub test_partial_inserts ($db) {
    my ($run, $entries) = begin_sending($db, 'id INT, v INT DEFAULT 7');
    $db->sql(
        q{SET binlog_row_image = 'MINIMAL'},
        'INSERT INTO t (id) VALUES (1000), (1001)',
        'UPDATE t SET v = 8 WHERE id = 1000',
        'SET binlog_row_image = DEFAULT'
    );
    push @$entries, drain_snapshot($run, 1)->@*;
    is_deeply(
        [ sort { $a <=> $b } ids_of([ grep { props_of($_->{header})->{snapshot} } @$entries ])->@* ],
        [ map { ($_) x 2 } 0 .. 149 ],
        'such a row is known when it changes, and is not sent twice'
    );
    return $run->{canald}->stop;
}

sub test_silent_condition ($db, $key, $security) {
    $db->sql("CREATE TABLE t (id INT $key); INSERT INTO t VALUES (1), (2), (3), (4)");
    close_gate($db, $security);
    my $run   = start_run($db, 'network.soTimeout' => 1);
    my $id    = order_gated($run, 't', 'id > 1');
    my $query = gated_queries($db);
    $db->sql('DELETE FROM t WHERE id = 2; UPDATE t SET id = 5 WHERE id = 3');
    is(row_count(drain($run)), 2, 'the live stream flows while the query yields nothing');
    my $age = "SELECT IFNULL(MIN(TIME), 9) FROM information_schema.PROCESSLIST WHERE ID = $query->[0][0]";
    wait_until('three timeouts', sub { $db->value($age) > 3 });
    is_deeply(gated_queries($db), $query, 'which outlasts soTimeout');
    open_gate($db);
    is_deeply([ sort { $a <=> $b } ids_of(drain_snapshot($run, $id))->@* ],
        [ 4, 5 ], 'and its rows come as they are by then');
    return $run->{canald}->stop;
}

sub test_interruptions ($db, $key) {
    $db->sql("CREATE TABLE t (id INT $key); INSERT INTO t VALUES (1)");
    my $run    = start_run($db, %SMALL_RING);
    my $canald = $run->{canald};
    my %ways   = (
        '--cancel behind a full ring' => sub {
            $db->sql('INSERT INTO mark VALUES (NULL)') for 1 .. 10;
            $run->{client}->wait_for_entries(16);
            snapshot($run, '--cancel');
        },
        '--pause' => sub { snapshot($run, '--pause') },
        pause     => sub { $canald->ctl(qw(pause example)) },
        reload    => sub {
            $canald->configure('example', 'canald.snapshot.rate' => 1000);
            $canald->signal('HUP');
        },
        seek    => sub { $canald->ctl(qw(seek example --end --yes)) },
        SIGTERM => sub { $canald->stop },
    );
    close_gate($db);
    for my $way ('--pause', '--cancel behind a full ring', qw(seek pause reload SIGTERM)) {
        order_gated($run, 't');
        my $query = gated_queries($db)->[0][0];
        my $before = kills($db);
        $ways{$way}->();
        wait_until('the end of the query', sub { !grep { $_->[0] == $query } gated_queries($db)->@* });
        cmp_ok(kills($db), '>', $before, "$way ends the query on the server");
        last if $way eq 'SIGTERM';
        wait_until('the cancellation', sub { $canald->ctl(qw(snapshot example --cancel))->{status} == 0 });
        $canald->ctl(qw(resume example));
        if ($way =~ /cancel/) { $run->{client}->ack_all; drain($run) }
        wait_until('the end of all queries', sub { !gated_queries($db)->@* });
    }
    ok(is_unlocked($db, 't'), 'and no lock is left');
    return open_gate($db);
}

# Their reads have all the connections that a daemon allows itself to one server.
sub test_many_instances ($db) {
    $db->sql('CREATE TABLE t (id INT); INSERT INTO t VALUES (1)');
    close_gate($db);
    my @names  = map { "i$_" } 1 .. 6;
    my $canald = start_canald(instances => { map { $_ => { source => $db } } @names });
    $canald->ctl('snapshot', $_, 'shop.t', '--where', 'id + shop.gate() > 0') for @names;
    wait_until('the queries', sub { gated_queries($db)->@* == @names });
    my $before = kills($db);
    $canald->stop;
    is(kills($db) - $before, scalar @names, 'SIGTERM ends the query of each');
    return open_gate($db);
}

sub test_stalled_link ($db) {
    $db->sql('CREATE TABLE t (id INT, word TEXT)', q{INSERT INTO t VALUES (1, 'stall here')});
    my $relay = start_relay($db);
    my $run   = start_run($db, 'master.address' => $relay->address, 'network.soTimeout' => 1);
    $relay->stall(at => 'stall here');
    is_deeply(ids_of(take_snapshot($run, 'shop.t')), [1],
        'a read whose connection is dead starts again');
    ok($relay->faults && is_unlocked($db, 't'), 'and the first one has no lock left');
    return $run->{canald}->stop;
}

# Each argument is the body of a writer's loop, in which n counts. Writers are procedures, so they
# never wait for the test.
sub is_copied_under_writes ($db, @bodies) {
    my $relay = start_relay($db);
    my $run   = start_run($db, 'master.address' => $relay->address, 'canald.snapshot.chunk.bytes' => 4096);
    my @writers = map { $db->connection } @bodies;
    $relay->delay(10);
    for my $i (keys @bodies) {
        $db->sql("CREATE PROCEDURE churn$i() BEGIN DECLARE n INT DEFAULT 0;"
                . " WHILE IS_FREE_LOCK('enough') DO SET n = n + 1; $bodies[$i]; END WHILE; END");
    }
    $writers[$_]->submit("CALL churn$_()") for keys @bodies;
    my $entries = take_snapshot($run, 'shop.t');
    $db->sql(q{DO GET_LOCK('enough', 600)});
    $_->result for @writers;
    $db->sql(q{DO RELEASE_LOCK('enough')});
    is_copied($run, [ @$entries, drain($run)->@* ], 'it gets through, and the copy is exact');
    return $run->{canald}->stop;
}

# Its rows are few and often equal.
sub test_busy_table ($db, $engine) {
    $db->sql("CREATE TABLE t (a INT, b INT) ENGINE = $engine; INSERT INTO t VALUES (-1, 0)");
    fill($db, 't', 300, 'n % 50, NULL');
    return is_copied_under_writes($db, <<~'SQL');
        INSERT INTO t VALUES (n % 50, NULL);
        UPDATE t SET b = n WHERE a = -1 OR (a = n * 7 % 50 AND b IS NULL) LIMIT 2;
        DELETE FROM t WHERE a = n * 3 % 50 LIMIT 1;
        DO SLEEP(0.01)
        SQL
}

sub test_equal_xa_rows ($db) {
    $db->sql('CREATE TABLE t (a INT)');
    return is_copied_under_writes($db, <<~'SQL');
        XA START 'x'; INSERT INTO t VALUES (1); XA END 'x'; DO SLEEP(0.004);
        XA PREPARE 'x'; DO SLEEP(0.001); XA COMMIT 'x'
        SQL
}

sub test_spool_limit ($db) {
    $db->sql('CREATE TABLE t (pad TEXT); CREATE TABLE u (id INT); INSERT INTO u VALUES (7)');
    fill($db, 't', 1000, q{REPEAT('p', 3000)});
    my $run = start_run($db, 'canald.limit.spool.bytes' => 1 << 20);
    my $id  = snapshot($run, 'shop.t', 'shop.u')->{id};
    is_deeply(ids_of(drain_snapshot($run, $id)), [7], 'the other table is sent');
    my $state = snapshot_state($run, $id);
    like("$state->{state} $state->{trouble}{remedy}",
        qr/^failed .*canald\.limit\.spool\.bytes/, 'and the failure names the setting');
    ok(is_unlocked($db, 't'), 'no lock is left');
    return $run->{canald}->stop;
}

sub test_full_disk ($db) {
    $db->sql('CREATE TABLE t (pad TEXT)');
    fill($db, 't', 1000, q{REPEAT('p', 5000)});
    my $run  = start_run($db);
    my $disk = Canald::Chaos::Disk->new($run->{canald});
    $run->{client} = $run->{canald}->restart->client;
    $disk->fail(ENOSPC, 'write', '/spool-');
    is(row_count(take_snapshot($run, 'shop.t')), 0, 'no row is sent, and the live stream goes on');
    like(snapshot_state($run, 1)->{trouble}{cause}, qr/disk.*full/, 'the failure says why');
    return $run->{canald}->stop;
}

# Each commit is in the binlog long before it is visible, so most reads begin while one is under
# way.
sub test_commits_under_way ($db) {
    $db->sql('SET GLOBAL sync_binlog = 1, GLOBAL binlog_group_commit_sync_delay = 10000');
    test_busy_table($db, 'InnoDB');

    $db->reset_schema;
    $db->sql('CREATE TABLE t (a INT); CREATE TABLE other (a INT)');
    is_copied_under_writes(
        $db,
        'INSERT INTO t VALUES (1); DO SLEEP(0.04)',
        ('DO SLEEP(RAND() / 100); INSERT INTO other VALUES (n)') x 12
    );
    return $db->sql('SET GLOBAL sync_binlog = 0, GLOBAL binlog_group_commit_sync_delay = 0');
}

sub run_tests ($db, @tests) {
    for my $test (@tests) {
        $db->reset_schema;
        subtest($test->@[ 0, 1 ], $db, $test->@[ 2 .. $#$test ]);
    }
    return;
}

each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'shop');
        run_tests(
            $db,
            [ 'a busy table, 20 ms away' => \&test_busy_table,       'InnoDB' ],
            [ 'a silent condition'       => \&test_silent_condition, '', 'DEFINER' ],
            [ 'interruptions'            => \&test_interruptions,    '' ],
        );
        run_tests($db, [ 'equal rows by XA' => \&test_equal_xa_rows ]) if $server ne 'mysql84';
        return run_tests(
            $db,
            [ 'slow commits'                   => \&test_commits_under_way ],
            [ 'inserts that lack some columns' => \&test_partial_inserts ]
        ) if !$db->is_mariadb;
        run_tests(
            $db,
            [ 'a stalled consumer'             => \&test_stalled_consumer ],
            [ 'changes while it is sent'       => \&test_changes_while_sent ],
            [ 'a crash while it is sent' => \&test_new_start, \&crash ],
            [ 'DDL while it is sent' => \&test_new_start, sub { $db->sql('ALTER TABLE t ADD w INT') } ],
            [ 'TRUNCATE while it is sent' => \&test_new_start, sub { $db->sql('TRUNCATE t') } ],
            [ 'an empty table' => \&test_empty_table ],
            [ 'a busy MyISAM table'            => \&test_busy_table,       'MyISAM' ],
            [ 'a silent condition, with a key' => \&test_silent_condition, 'PRIMARY KEY', 'INVOKER' ],
            [ 'interruptions, with a key'      => \&test_interruptions,    'PRIMARY KEY' ],
            [ 'many instances'                 => \&test_many_instances ],
            [ 'a stalled connection'                 => \&test_stalled_link ],
            [ 'the limit of the spool'         => \&test_spool_limit ],
            [ 'a full disk'                    => \&test_full_disk ],
        );
    },
    qw(mariadb mysql57 mysql84)
);

done_testing;
