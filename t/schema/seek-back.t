# A seek backwards gives rows the columns of their own time, also over DDL that has destroyed them.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Cluster;
use Test::More;

my $KEYED = '(id INT PRIMARY KEY, a INT)';

sub offset ($position) {
    return ('--offset', "$position->{file}:$position->{offset}");
}

sub seek_to ($canald, @target) {
    my $result = $canald->ctl(qw(seek example --yes), @target);
    die "seek @target: $result->{err}\n" if $result->{status};
    return $canald;
}

sub rows ($canald, $count, %options) {
    my $client = $canald->client;
    my $rows   = $client->wait_for_rows($count, %options);
    $client->sync;
    return $rows;
}

sub unknown_after ($canald, @target) {
    my $tables = ask($canald, qw(seek example --dry-run), @target)->{unknown_tables};
    return [ map { "$_->{database}.$_->{table}" } @$tables ];
}

sub stored_steps ($canald) {
    my $sql = q{SELECT count(*) FROM record WHERE CAST(key AS TEXT) LIKE 'undo/step/%'};
    return run([ 'sqlite3', $canald->state_dir . '/state.db', $sql ])->{out} =~ s/\n//r;
}

# Each column of shop.t as NAME=ID, from the record that ddl/table_record.c describes. Its columns
# must be INTs, and it must have no index but PRIMARY.
sub stored_ids ($canald) {
    my $key    = unpack('H*', "table/shop\0t");
    my $sql    = "SELECT hex(value) FROM record WHERE key = x'$key'";
    my $hex    = run([ 'sqlite3', $canald->state_dir . '/state.db', $sql ])->{out} =~ s/\n//r;
    my $record = pack('H*', $hex);
    my @names  = $record =~ /([a-z]+)\0int[(\0]/g;
    my @ids    = ord($record) == 1 ? (1 .. @names) : unpack('V*', substr($record, -4 * @names));
    return join ' ', map { "$names[$_]=$ids[$_]" } keys @names;
}

sub new_log ($db, $sql) {
    $db->reset_schema;
    $db->sql($sql, 'FLUSH BINARY LOGS');
    $db->purge_logs;
    return $db->position;
}

sub started ($db, %settings) {
    my $canald = start_canald(source => $db, instance => \%settings);
    $canald->client;
    return $canald;
}

# Each is a statement, the row that follows it, and that row as it is delivered.
my @STORY = (
    [ 'DO 0',                                   q{t VALUES (1, 10, 'x')},  a => 10,  e => 'x' ],
    [ 'ALTER TABLE t CHANGE a b INT UNSIGNED',  q{t VALUES (2, 4e9, 'y')}, b => 4e9, e => 'y' ],
    [ q{ALTER TABLE t MODIFY e ENUM('y', 'x')}, q{t VALUES (3, 30, 'y')},  b => 30,  e => 'y' ],
    [ 'ALTER TABLE t DROP e',                   't VALUES (4, 40)',        b => 40 ],
    [ 'ALTER TABLE t MODIFY b INT UNSIGNED',    'u VALUES (5, 50)',        a => 50 ],
    [ 'RENAME TABLE t TO x, u TO t, x TO u',    'u VALUES (6, 60)',        b => 60 ],
    [ 'DROP TABLE t, u',                        'other.t VALUES (7, 70)',  a => 70 ],
    [ 'DROP DATABASE other',                    'v VALUES (8, 80)',        a => 80 ],
    [ "CREATE TABLE IF NOT EXISTS t $KEYED",    't VALUES (9, 90)',        a => 90 ],
    [ 'ALTER TABLE t CHANGE a c INT',           't VALUES (10, 100)',      c => 100 ],
);

sub test_every_offset ($db) {
    new_log($db, <<~"END");
        CREATE TABLE t (id INT PRIMARY KEY, a INT, e ENUM('x', 'y'));
        CREATE TABLE u $KEYED; CREATE TABLE v $KEYED;
        CREATE DATABASE other; CREATE TABLE other.t $KEYED
        END
    $db->sql(q{INSERT INTO t VALUES (0, 0, 'y')});
    my $canald =
        started($db, 'canald.values' => 'sql', gtidon => $db->is_mariadb ? 'false' : 'true');
    my $time = time + 20;    # later than the log's birth, and not so late as to be refused
    my (@before, @rows);
    while (my ($index, $step) = each @STORY) {
        my ($ddl, $insert, %values) = @$step;
        $db->sql('SET timestamp = ' . ($time + $index), $ddl);
        push @before, $db->position;
        $db->sql("INSERT INTO $insert");
        push @rows, { id => $index + 1, %values };
    }
    $db->sql('SET timestamp = DEFAULT');
    my $from = sub ($index, $what, %options) {
        is_deeply(rows($canald, @rows - $index, %options), [ @rows[ $index .. $#rows ] ], $what);
    };

    $canald->client->peek(scalar @rows);
    seek_to($canald, offset($before[2]));
    $from->(2, 'forwards, to before DDL that is not acknowledged', ack => 1);
    is_deeply(unknown_after($canald, '--oldest'), [], 'a dry run finds nothing unknown');
    seek_to($canald, offset($before[1]));
    $from->(1, 'by offset, into the part that was skipped', ack => 1);
    seek_to($canald->restart, '--gtid', $before[3]{gtid});
    $from->(3, 'by GTID, after a restart');
    seek_to($canald, '--end');
    seek_to($canald, '--time', 1000 * ($time + 2));
    $from->(2, 'by time, after a seek to the end', ack => 1);
    seek_to($canald->stop, '--end');
    seek_to($canald,       offset($before[5]))->start;
    $from->(5, 'twice while the daemon is down');
    seek_to($canald->crash_and_restart, '--oldest');
    is_deeply(
        rows($canald, @rows + 1, ack => 1),
        [ { id => 0, a => 0, e => 'y' }, @rows ],
        'to the oldest position, which lies before the first start'
    );

    $db->sql('FLUSH BINARY LOGS');
    my $kept = $db->position;
    $db->sql('INSERT INTO t VALUES (11, 110); ALTER TABLE t DROP c; INSERT INTO t VALUES (12)');
    rows($canald, 2, ack => 1);
    cmp_ok(stored_steps($canald->stop), '>', 10, 'the earlier definitions are stored');
    $db->purge_logs;
    $db->insert('t', 13);
    rows($canald->start, 1, ack => 1);
    is(stored_steps($canald->stop), 1, 'until their binlog is purged');
    is_deeply(
        rows(seek_to($canald, offset($kept))->start, 3)->[0],
        { id => 11, c => 110 },
        'and no sooner'
    );
    return;
}

sub test_reset ($db) {
    my $reset =
        $db->is_mariadb || $db->version < 80400 ? 'RESET MASTER' : 'RESET BINARY LOGS AND GTIDS';
    $db->reset_schema;
    $db->sql("CREATE TABLE t $KEYED", $reset);
    my $canald = started($db);
    $db->sql(
        'INSERT INTO t VALUES (1, 1); ALTER TABLE t CHANGE a b INT; INSERT INTO t VALUES (2, 2)');
    rows($canald, 2, ack => 1);
    $canald->stop;
    $db->sql($reset, 'INSERT INTO t VALUES (3, 3); ALTER TABLE t CHANGE b c INT');
    $db->insert('t', 4 .. 9);
    is_deeply(unknown_after($canald, '--oldest'), ['shop.t'],
        'after a reset, the table is unknown');
    like(seek_to($canald, '--oldest')->start->wait_for_stop, qr/table-unknown/, 'as foretold');
    is(stored_steps($canald->stop), 0, 'and the definitions of the former binlog are gone');
    return;
}

sub test_failover ($db) {
    my $server  = $db->name;
    my $primary = start_db($server, schema => 'shop', gtid => 1);
    $primary->sql("CREATE TABLE t $KEYED");
    my $replica = $primary->replica;
    $replica->catch_up($primary);
    $replica->sql('FLUSH BINARY LOGS');
    $replica->purge_logs;
    $primary->sql('INSERT INTO t VALUES (1, 1)');
    my $canald = started($primary);
    $primary->sql('INSERT INTO t VALUES (2, 2); ALTER TABLE t CHANGE a b INT');
    my $altered = $primary->position;
    $primary->sql('INSERT INTO t VALUES (3, 3); ALTER TABLE t DROP b; INSERT INTO t VALUES (4)');
    my @rows = ({ id => 1, a => 1 }, { id => 2, a => 2 }, { id => 3, b => 3 }, { id => 4 });
    rows($canald, 3, ack => 1);
    $replica->catch_up($primary);

    my $start = new_log($db, 'CREATE TABLE t (id INT PRIMARY KEY, z INT)');
    $db->sql('INSERT INTO t VALUES (1, 1); ALTER TABLE t DROP z');
    $canald->stop->configure('example', source => $db);
    is_deeply(unknown_after($canald, offset($start)), ['shop.t'],
        'nothing is applied to a stranger');

    $canald->configure('example', source => $replica);
    seek_to($canald, '--gtid', $altered->{gtid})->start;
    is_deeply(rows($canald, 2, ack => 1), [ @rows[ 2, 3 ] ], 'a replica has the same definitions');
    is_deeply(rows(seek_to($canald, '--oldest'), 4), \@rows, 'from its oldest file on');
    return;
}

my %db;
each_server(
    sub ($server) {
        my $db = $db{$server} = start_db($server, schema => 'shop', gtid => 1, server_id => 77);
        subtest 'every offset'   => \&test_every_offset, $db;
        subtest 'another binlog'    => \&test_reset,       $db;
        subtest 'another server' => \&test_failover,    $db;
    },
    qw(mariadb mysql84)
);

my ($db) = map { $db{$_} } sort keys %db;

subtest 'a table that the instance never knew' => sub {
    plan skip_all => 'no server is in use' if !$db;
    my $start = new_log($db, join ';', map { "CREATE TABLE $_ $KEYED" } qw(lost idle excluded t));
    $db->sql("INSERT INTO $_ VALUES (1, 1)") for qw(lost excluded t);
    $db->sql('ALTER TABLE lost DROP a; DROP TABLE idle, excluded');
    my $canald = started($db, 'filter.black.regex' => 'shop\.excluded');
    like(
        $canald->ctl(qw(seek example --dry-run), offset($start))->{out},
        qr/unknown[^.]* shop\.lost\. /,
        'is named by a dry run, if it is included and has rows'
    );
    seek_to($canald, offset($start))->wait_for_stop;
    $canald->ctl(qw(schema example shop.lost --define),
        'CREATE TABLE lost (id INT KEY, wrong INT)');
    rows($canald, 2, ack => 1);
    is_deeply(unknown_after($canald, offset($start)), ['shop.lost'],
        'a seek back undoes a --define');
};

subtest 'DDL that was not logged' => sub {
    plan skip_all => 'no server is in use' if !$db;
    my $start  = new_log($db, "CREATE TABLE t $KEYED");
    my $canald = started($db, 'memory.batch.mode' => 'ITEMSIZE');
    $db->sql('INSERT INTO t VALUES (0, 0); INSERT INTO t VALUES (1, 1)');
    rows($canald, 2, ack => 1);
    $db->sql('SET sql_log_bin = 0; ALTER TABLE t CHANGE a b INT; SET sql_log_bin = 1');
    $db->sql('INSERT INTO t VALUES (2, 2)');
    $canald->wait_for_stop;
    $canald->ctl(qw(schema example shop.t --reread));
    rows($canald, 1, ack => 1);
    my $replays = sub ($what) {
        is_deeply(rows(seek_to($canald, offset($start)), 3, ack => 1),
            [ { id => 0, a => 0 }, { id => 1, a => 1 }, { id => 2, b => 2 } ], $what);
    };
    $replays->("counts from where it was found, in replay $_") for 1, 2;
    $db->sql('DROP TABLE t');
    $canald->client->entries_through(qr/DROP/, ack => 1);
    rows(seek_to($canald, offset($start)), 1, ack => 1, size => 1);
    $replays->('and after a replay that did not get so far');
};

subtest 'DDL that was not logged, ahead of the target' => sub {
    plan skip_all => 'no server is in use' if !$db;
    my $swap = 'SET sql_log_bin = 0; ALTER TABLE t CHANGE a b INT, CHANGE b a INT; SET sql_log_bin = 1';
    my $row  = 'INSERT INTO t (id, a, b) VALUES (1, 10, 20)';
    for my $ddl ('DO 0', 'ALTER TABLE t ADD c INT', 'DROP TABLE t', 'RENAME TABLE t TO u') {
        new_log($db, 'CREATE TABLE t (id INT, a INT, b INT)');
        my $canald = started($db)->stop;
        $db->sql($ddl, 'CREATE TABLE IF NOT EXISTS t (id INT, a INT, b INT)');
        my $target = $db->position;
        $db->sql($row, $swap);
        like(seek_to($canald, offset($target))->start->wait_for_stop,
            qr/table-mismatch/, "stops a seek over $ddl before an older row");
        $canald->stop;
    }

    my $canald = started($db)->stop;
    $db->sql($swap);
    seek_to($canald, '--end')->start->wait_for_log(qr/reading \S+ from/);
    $db->sql($row);
    is_deeply(rows($canald, 1), [ { id => 1, a => 10, b => 20 } ], 'but not a seek to the end');

    $canald = started($db, 'filter.black.field' => 'shop.t:b')->stop;
    $db->sql($swap);
    seek_to($canald, '--end')->start->wait_for_log(qr/reading \S+ from/);
    $db->sql($row);
    like($canald->wait_for_stop, qr/table-mismatch/, 'unless it may have renamed a hidden column');
};

subtest 'what a seek leaves to the reader' => sub {
    plan skip_all => 'no server is in use' if !$db;
    my $unlogged = sub ($sql) { "SET sql_log_bin = 0; $sql; SET sql_log_bin = 1" };
    my $columns  = '(id INT, a INT, b INT)';
    my $swap     = $unlogged->('ALTER TABLE t CHANGE a b INT, CHANGE b a INT');
    my $row      = 'INSERT INTO t VALUES (1, 10, 20)';

    my $target = new_log($db, "CREATE TABLE u $columns");
    my $canald = started($db)->stop;
    $db->sql($unlogged->("CREATE TABLE t $columns"), $row, $swap);
    is_deeply(unknown_after($canald, offset($target)), ['shop.t'],
        'a creation that was not logged');
    like(seek_to($canald, offset($target))->start->wait_for_stop, qr/table-unknown/, 'as foretold');
    $canald->stop;

    new_log($db, "CREATE TABLE t $columns; CREATE TABLE u $columns");
    $canald = started($db, 'filter.regex' => 'shop\.u')->stop;
    $db->sql($row);
    $target = $db->position;
    $db->sql('INSERT INTO u (id) VALUES (2)', $row, $swap);
    seek_to($canald, offset($target))->start->client->peek(1);    # holds the cursor back
    $canald->stop->configure('example', 'filter.regex' => 'shop\..*');
    like($canald->start->wait_for_stop, qr/table-mismatch/, 'a change to a table not yet included');
    $canald->stop;

    $canald = started($db, 'filter.black.field' => 'shop.t:b');
    $canald->ctl(qw(schema example shop.t --skip));
    $db->sql($row, 'INSERT INTO u (id) VALUES (3)');
    rows($canald, 1, ack => 1);
    $db->sql($swap);
    seek_to($canald->stop, '--end');
    $db->sql($row);
    like($canald->start->wait_for_stop, qr/table-unknown/, 'or to a skipped one that hides a column');
    $canald->stop;

    $canald = started($db)->stop;
    $db->sql('INSERT INTO u (id) VALUES (4)');
    $target = $db->position;
    $db->sql($row, $unlogged->('DROP TABLE t'));
    is_deeply([ map { $_->{id} } rows(seek_to($canald, offset($target))->start, 1)->@* ],
        [1], 'a DROP that was not logged stops nothing');
    $canald->stop;

    new_log($db, "CREATE TABLE t $columns; CREATE TABLE u $columns");
    $canald = started($db)->stop;
    $db->sql('ALTER TABLE t CHANGE a b INT, CHANGE b a INT');
    $target = $db->position;
    $db->sql($row, $swap);
    like(seek_to($canald, offset($target))->start->wait_for_stop,
        qr/table-mismatch/, 'a change that undoes the DDL which the seek skips');
    $canald->stop;

    return skip_checks('MySQL shows the account no trigger') if !$db->is_mariadb;
    $canald = started($db, 'filter.regex' => 'shop\.t')->stop;
    $db->sql('ALTER TABLE t ADD c INT',
        $unlogged->('CREATE TRIGGER g AFTER INSERT ON u FOR EACH ROW INSERT INTO t (id) VALUES (1)'));
    $target = $db->position;
    $db->connection->sql('SET binlog_format = STATEMENT; INSERT INTO u (id) VALUES (5)');
    like(seek_to($canald, offset($target))->start->wait_for_stop,
        qr/rows-missing/, 'a trigger whose creation was not logged');
};

subtest 'more definitions than are read at a time' => sub {
    plan skip_all => 'no server is in use' if !$db;
    my $start  = new_log($db, 'CREATE TABLE t (id INT PRIMARY KEY, c0 INT) ENGINE=MyISAM');
    my $canald = started($db, 'canald.changelog.bytes' => 0);
    $db->insert('t', 0);
    $db->sql(map { "ALTER TABLE t CHANGE c${\ ($_ - 1) } c$_ INT" } 1 .. 600);
    $db->sql('FLUSH BINARY LOGS');
    my $kept = $db->position;
    $db->sql('INSERT INTO t VALUES (1, 1); DROP TABLE t');
    $canald->client->entries_through(qr/DROP/, ack => 1);
    is_deeply(rows(seek_to($canald, offset($start)), 1)->[0], { id => 0, c0 => undef },
        'are undone');
    is_deeply(rows(seek_to($canald, offset($kept)),  1), [ { id => 1, c600 => 1 } ],   'each time');
    $canald->stop;
    $db->purge_logs;
    $canald->start->client->entries_through(qr/DROP/, ack => 1);
    cmp_ok(stored_steps($canald->stop), '<', 10, 'and pruned');
};

subtest 'column ids' => sub {
    plan skip_all => 'no server is in use' if !$db;
    my $oldest = new_log($db, "CREATE TABLE t $KEYED");
    $db->sql('ALTER TABLE t ADD z INT FIRST');
    my $start  = $db->position;
    my $canald = started($db);
    my $id     = 0;

    # The ids once the instance has acknowledged a new row, and all that came before it.
    my $ids_at_end = sub () {
        $id++;
        $db->sql("INSERT INTO t (id) VALUES ($id)", "CREATE TABLE passed$id (id INT)");
        $canald->client->entries_through(qr/passed$id\b/, ack => 1);
        my $ids = stored_ids($canald->stop);
        $canald->start->client;
        return $ids;
    };
    $db->sql('ALTER TABLE t CHANGE a b INT, DROP z', 'ALTER TABLE t ADD a INT');
    my $read = 'id=2 b=3 a=4';
    is($ids_at_end->(), $read, 'follow DDL');
    seek_to($canald, offset($start));
    is($ids_at_end->(), $read, 'and are the same when it is read again');
    seek_to($canald, offset($oldest));
    is($ids_at_end->(), $read, 'also from before the first start');

    seek_to($canald, offset($start))->client->peek(1);
    is(stored_ids($canald->stop), 'z=1 id=2 a=3', 'a seek back restores those of that time');
    seek_to($canald, '--end')->start->wait_for_log(qr/\[example\] reading/);
    is($ids_at_end->(), $read, 'and a seek from there to the end those that were last read');

    $canald->stop;
    $db->sql('ALTER TABLE t DROP b, ADD c INT FIRST');
    seek_to($canald, '--end')->start->wait_for_log(qr/\[example\] reading/);
    is($ids_at_end->(), 'c=5 id=2 a=4', 'over DDL that is skipped, they go by name');
    $canald->stop;
};

subtest 'a table with many children' => sub {
    plan skip_all => 'no server is in use' if !$db;
    new_log($db, "CREATE TABLE t $KEYED; INSERT INTO t VALUES (1, 1), (2, 2)");
    my $canald = started($db, 'filter.regex' => 'shop\.(t|c5)');
    my $child  = '(id INT, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)';
    $db->sql(map { "CREATE TABLE c$_ $child" } 1 .. 60);
    my $start = $db->position;
    $db->sql('DELETE FROM t WHERE id = 1');
    $canald->wait_for_stop;
    $db->sql((map { "DROP TABLE c$_" } 5 .. 60, 1 .. 4), 'DELETE FROM t WHERE id = 2');
    $db->sql('ALTER TABLE t COMMENT "the last"');
    $canald->ctl(qw(resume example --skip));
    $canald->client->entries_through(qr/the last/, ack => 1);
    my $sql = q{SELECT max(length(value)) FROM record WHERE CAST(key AS TEXT) LIKE 'undo/step/%'};
    cmp_ok(run([ 'sqlite3', $canald->stop->state_dir . '/state.db', $sql ])->{out},
        '<', 1500, "a step does not repeat its parent's other keys");
    like(seek_to($canald, offset($start))->start->wait_for_stop,
        qr/shop\.c5\b/, 'and a seek back finds them all');
};

subtest 'a state without earlier definitions' => sub {
    plan skip_all => 'no server is in use' if !$db;
    my $start  = new_log($db, "CREATE TABLE t $KEYED");
    my $canald = started($db)->stop;
    my $delete = q{DELETE FROM record WHERE CAST(key AS TEXT) LIKE 'undo/%'; SELECT changes()};
    is(run([ 'sqlite3', $canald->state_dir . '/state.db', $delete ])->{out}, "1\n", 'is made');
    $db->sql('INSERT INTO t VALUES (1, 1); ALTER TABLE t MODIFY a INT');
    $db->sql('ALTER TABLE t DROP a; INSERT INTO t VALUES (2)');
    rows($canald->start, 2, ack => 1);
    is_deeply(
        rows(seek_to($canald, offset($start)), 2)->[0],
        { id => 1, a => 1 },
        'and keeps them from then on'
    );
};

subtest 'a cluster' => sub {
    plan skip_all => 'no server is in use' if !$db;
    my $cluster = new_cluster(start_zookeeper());
    my $start   = new_log($db, "CREATE TABLE t $KEYED");
    my $one     = await_active($cluster->member(source => $db)->start);
    my $two     = await_standby($cluster->member(source => $db)->start);
    $one->client;
    $db->sql('INSERT INTO t VALUES (1, 1); ALTER TABLE t DROP a; INSERT INTO t VALUES (2)');
    rows($one, 2, ack => 1);
    seek_to($one, '--end')->stop;
    is_deeply(
        rows(seek_to(await_active($two), offset($start)), 2),
        [ { id => 1, a => 1 }, { id => 2 } ],
        'the next active server has the definitions'
    );
};

done_testing;
