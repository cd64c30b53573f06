# A change to an included table that the binlog has no rows for stops the instance before it, and
# one that cannot have reached an included table does not.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Operator;
use Test::More;

# The filter includes all of shop but shop.u*. Nothing of ops is.
my %FILTER = ('filter.regex' => 'shop\..*', 'filter.black.regex' => 'shop\.u.*');
my $UNTOLD = 'others';

my ($db, $canald, $client, $marks);

sub start (%settings) {
    $canald = start_canald(source => $db, metrics => 1, instance => { %FILTER, %settings });
    $client = $canald->client;
    return;
}

sub add_mark () {
    $db->insert('shop.mark', ++$marks);
    return;
}

# Takes entries until the last mark or a stop, and returns them and the stop's cause.
sub take () {
    my (@entries, $stopped);
    my $deadline = now() + patience();
    while (now() < $deadline) {
        my $batch = $client->get(1000, timeout => 15);
        push @entries, $batch->{entries}->@*;
        $client->ack($batch->{id}) if $batch->{id} > 0;
        return \@entries
            if grep { $_->{table} eq 'mark' && $_->{after}{id} == $marks }
            changes_of($batch->{entries})->@*;
        next                         if $batch->{id} > 0;
        return (\@entries, $stopped) if $stopped;
        my $status = $canald->control('status')->{instances}[0];
        $stopped = $status->{state} eq 'stopped' && $status->{last_error};
    }
    die "neither the mark nor a stop came\n";
}

# The tables of each stop that the statements cause, each of which is then skipped.
sub stops_after (@sql) {
    my @stops;
    $db->sql(@sql);
    add_mark();
    while (my $failure = (take())[1]) {
        return "$failure->{code}: $failure->{cause}" if $failure->{code} ne 'rows-missing';
        my $skipped = ask($canald, qw(resume example --skip))->{skipped};
        push @stops, join ' ', (sort map { $_->{table} } $skipped->{tables}->@*),
            $skipped->{unnamed_tables} ? $UNTOLD : ();
    }
    return join '; ', @stops;
}

sub stops ($tables, $sql, $name = $sql) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;    ## no critic (ProhibitPackageVars)
    return is(stops_after($sql), $tables, ($tables ? 'stops: ' : 'passes: ') . $name);
}

sub as_text ($sql) {
    return "SET binlog_format = 'STATEMENT'; $sql; SET binlog_format = 'ROW'";
}

sub statement ($tables, $sql) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;    ## no critic (ProhibitPackageVars)
    return stops($tables, as_text($sql), $sql);
}

sub make_tables () {
    $marks = 0;
    $db->sql(<<~'END');
        SET GLOBAL log_bin_trust_function_creators = 1;
        CREATE DATABASE ops;
        CREATE TABLE mark (id INT PRIMARY KEY);
        CREATE TABLE a (id INT PRIMARY KEY, x INT);
        CREATE TABLE b (id INT PRIMARY KEY, y INT);
        CREATE TABLE u (id INT PRIMARY KEY, z INT);
        CREATE TABLE u_old (id INT);
        CREATE TRIGGER u_old_copy AFTER INSERT ON u_old FOR EACH ROW INSERT INTO b VALUES (NEW.id, 0);
        CREATE TABLE ops.pulse (id INT PRIMARY KEY, beat BIGINT);
        CREATE TABLE ops.feed (id INT);
        CREATE TRIGGER ops.feed_copy AFTER INSERT ON ops.feed FOR EACH ROW
            INSERT INTO shop.b VALUES (NEW.id, 0);
        CREATE TABLE mysql.heartbeat (id INT);
        CREATE VIEW ops.v AS SELECT * FROM shop.a;
        CREATE FUNCTION bump() RETURNS INT BEGIN UPDATE shop.a SET x = x + 1; RETURN 1; END;
        CREATE VIEW ops.bumped AS SELECT shop.bump() n;
        CREATE TABLE ops.a LIKE a;
        INSERT INTO a VALUES (1, 1); INSERT INTO b VALUES (1, 1); INSERT INTO u VALUES (1, 1);

        CREATE TABLE cart (id INT PRIMARY KEY, note TEXT, code VARCHAR(9) UNIQUE);
        CREATE TABLE line (id INT PRIMARY KEY, cart INT,
            FOREIGN KEY (cart) REFERENCES cart (id) ON DELETE CASCADE);
        CREATE TABLE label (id INT PRIMARY KEY, code VARCHAR(9),
            FOREIGN KEY (code) REFERENCES cart (code) ON UPDATE CASCADE ON DELETE SET NULL);
        CREATE TABLE ops.top (id INT PRIMARY KEY, pad TEXT);
        CREATE TABLE ops.middle (id INT PRIMARY KEY, top INT,
            FOREIGN KEY (top) REFERENCES top (id) ON DELETE CASCADE ON UPDATE CASCADE);
        CREATE TABLE bottom (id INT PRIMARY KEY, middle INT,
            FOREIGN KEY (middle) REFERENCES ops.middle (id) ON DELETE CASCADE ON UPDATE CASCADE)
        END
    return;
}

sub test_statements () {
    statement('a', 'UPDATE a SET x = 2');
    statement('a', 'INSERT IGNORE shop.`a` (id) VALUES (2)');
    statement('a b', 'BEGIN; REPLACE INTO a VALUES (3, 3); DELETE FROM b WHERE id = 9; COMMIT');
    statement('a',   'UPDATE u JOIN a AS k ON k.id = u.id SET k.x = u.z + 5');
    statement('a',   'UPDATE u, a SET x = z + 6');
    statement('',    'UPDATE a JOIN u USING (id) SET z = x');
    statement('',    'UPDATE a k, u m SET m.z = (SELECT MAX(y) FROM b), m.id = m.id');
    statement('a',   'DELETE k FROM u JOIN a k ON k.id = u.id + 2');
    statement('a',   'DELETE FROM k.* USING u, a AS k WHERE k.id = 2');
    statement('',    'DELETE u FROM u JOIN a ON a.id = u.id + 77');
    statement('',    q{INSERT INTO u VALUES (2, LENGTH(REPLACE('UPDATE a SET', 'x', 'y')))});
    statement('',    'INSERT INTO ops.pulse VALUES (1, 100) ON DUPLICATE KEY UPDATE beat = 1');
    statement('',    'INSERT INTO mysql.heartbeat VALUES (1)');
    statement('',    'REPLACE INTO ops.pulse SELECT COUNT(*), BIT_XOR(CRC32(id)) FROM cart');
    statement('',    'REPLACE INTO ops.pulse SELECT 2, COUNT(*) FROM a FOR UPDATE');

    statement('', 'CREATE DATABASE `ignore`; CREATE TABLE ignore.a (x INT); INSERT ignore.a VALUES (1)');
    if ($db->is_mariadb) {    # a dot alone stands for the default database
        statement('a',     'UPDATE u JOIN .a ON TRUE SET x = x + 1');
        statement('a',     'UPDATE .a, .u SET .a.x = x + 1');
        statement('',      'INSERT INTO .u VALUES (7, 7); UPDATE .u SET z = 8; DELETE FROM .u WHERE id = 7');
        statement($UNTOLD, 'USE ops; INSERT INTO pulse SELECT 49, n FROM .bumped; USE shop');
    }

    statement($UNTOLD, 'UPDATE ops.v SET x = x + 1');
    statement($UNTOLD, 'INSERT INTO ops.pulse SELECT 50, n FROM ops.bumped');
    statement('a',     'DO bump()');
    statement('a',     'UPDATE u SET z = BUMP()');
    statement('a',     'USE ops; UPDATE pulse SET beat = shop.bump(); USE shop');
    statement('',      'CREATE FUNCTION twice(i INT) RETURNS INT RETURN 2 * i; UPDATE u SET z = twice(1)');
    statement('',      'UPDATE ops.a, shop.a SET ops.a.x = shop.a.x + 1; DELETE ops.a FROM ops.a, shop.a');
    statement('b',     'INSERT INTO ops.feed SELECT id + 700 FROM a');
    statement('b',     'INSERT INTO u_old VALUES (20)');
    statement('',      'DELETE FROM u_old');
    statement('b',     'INSERT INTO ops.feed VALUES (21)');

    stops('', <<~'END', 'CREATE TRIGGER');
        CREATE TABLE ops.one (id INT); CREATE TABLE ops.two (id INT);
        CREATE TRIGGER ops.first BEFORE UPDATE ON ops.one FOR EACH ROW BEGIN
            IF NEW.id > 0 THEN DELETE FROM two; END IF;
        END;
        CREATE TRIGGER ops.second AFTER DELETE ON ops.two FOR EACH ROW UPDATE shop.a SET x = 0;
        RENAME TABLE ops.one TO ops.uno
        END
    statement('',  'INSERT INTO ops.uno VALUES (1)');
    statement('a', 'UPDATE ops.uno SET id = 2');
    statement('',  'DROP TRIGGER ops.second; UPDATE ops.uno SET id = 3');

    statement('made', 'CREATE TABLE made SELECT * FROM a');
    statement('',     'CREATE TEMPORARY TABLE a (id INT); INSERT INTO a VALUES (1); DROP TABLE a');
    statement('', 'BEGIN; CREATE TEMPORARY TABLE t (id INT); INSERT INTO t VALUES (1); COMMIT; DROP TABLE t');
    statement('', 'CREATE TEMPORARY TABLE u (id INT); RENAME TABLE u TO fresh; DROP TABLE fresh')
        if $db->is_mariadb;
    $db->sql('CREATE TABLE plain (id INT) ENGINE = MyISAM');
    statement('plain', 'BEGIN; UPDATE a SET x = 9; INSERT INTO plain VALUES (1); ROLLBACK');

    my $file = $db->data_dir . '/shop/parts.csv';
    write_file($file, "7\n");
    statement('plain', "LOAD DATA INFILE '$file' INTO TABLE plain");
    unlink $file;
    return;
}

sub test_foreign_keys () {
    stops('', q{INSERT INTO cart VALUES (1, 'x', 'c1'), (2, 'x', NULL), (3, 'x', 'c3'), (4, 'x', 'c4')});
    stops('',           q{UPDATE cart SET note = 'longer'});
    stops('',           q{UPDATE cart SET id = 5 WHERE id = 4});
    stops('label',      q{UPDATE cart SET code = 'C1' WHERE id = 1});
    stops('label line', 'DELETE FROM cart WHERE id = 1');
    stops('line',       'DELETE FROM cart WHERE id = 2');
    stops('', 'SET foreign_key_checks = 0; DELETE FROM cart WHERE id = 3; SET foreign_key_checks = 1');
    my $minimal = sub ($sql) { "SET binlog_row_image = MINIMAL; $sql; SET binlog_row_image = FULL" };
    stops('',      $minimal->(q{UPDATE cart SET note = 'y'}));
    stops('label', $minimal->(q{UPDATE cart SET code = 'c9'}));
    statement('cart',            q{UPDATE cart SET note = 'z'});
    statement('cart label line', 'DELETE FROM cart');

    stops('', 'INSERT INTO ops.top VALUES (1, NULL), (2, NULL); UPDATE ops.top SET id = id + 10');
    stops('bottom', 'DELETE FROM ops.top WHERE id = 11');
    my $rows = join ', ', map { "($_, REPEAT('p', 40000))" } 100 .. 140;
    stops('bottom', <<~"END", 'an excluded parent, deep in a large transaction');
        BEGIN; INSERT INTO ops.top VALUES $rows; DELETE FROM ops.top WHERE id >= 100; COMMIT
        END
    stops('', 'RENAME TABLE ops.top TO ops.head, bottom TO foot');
    stops('foot', 'DELETE FROM ops.head');
    stops('', <<~'END', 'once the key is dropped under the name that the rename gave it');
        ALTER TABLE foot DROP FOREIGN KEY foot_ibfk_1;
        INSERT INTO ops.head VALUES (1, NULL); DELETE FROM ops.head
        END

    stops('', <<~'END', 'a key to a generated column');
        CREATE TABLE ops.sums (n INT, code INT AS (n * 2) STORED UNIQUE); INSERT INTO ops.sums (n) VALUES (1);
        CREATE TABLE part (code INT, FOREIGN KEY (code) REFERENCES ops.sums (code) ON UPDATE CASCADE)
        END
    stops('part', 'UPDATE ops.sums SET n = 2');
    statement('part', 'UPDATE ops.sums SET n = 3');
    stops('', 'DROP TABLE part');

    stops('', <<~'END', 'a key without an action');
        CREATE TABLE tree (id INT PRIMARY KEY, up INT, side INT,
            FOREIGN KEY (up) REFERENCES tree (id) ON DELETE RESTRICT);
        INSERT INTO tree (id) VALUES (1), (2), (3), (4); DELETE FROM tree WHERE id = 1
        END
    stops('tree', <<~'END', 'a key that is added, on a column that is renamed');
        ALTER TABLE tree ADD FOREIGN KEY (side) REFERENCES tree (id) ON DELETE SET NULL;
        ALTER TABLE tree CHANGE id number INT NOT NULL; DELETE FROM tree WHERE number = 2
        END
    stops('', 'ALTER TABLE tree DROP FOREIGN KEY tree_ibfk_2; DELETE FROM tree WHERE number = 3');
    stops($db->is_mariadb ? 'twig' : '', <<~'END', 'a reference among the attributes of a column');
        CREATE TABLE twig (id INT REFERENCES tree (number) ON DELETE CASCADE); DELETE FROM tree
        END
    stops('', <<~'END', 'a key that the engine forgets, and one whose table is dropped');
        CREATE TABLE leaf (id INT, FOREIGN KEY (id) REFERENCES tree (number) ON DELETE CASCADE)
            ENGINE = MyISAM;
        DROP TABLE twig; INSERT INTO tree (number) VALUES (1); DELETE FROM tree
        END
    return;
}

sub test_ddl () {
    stops('', <<~'END', 'CREATE TABLE');
        CREATE TABLE parts (id INT PRIMARY KEY) PARTITION BY RANGE (id)
            (PARTITION p0 VALUES LESS THAN (10), PARTITION p1 VALUES LESS THAN (20),
             PARTITION p2 VALUES LESS THAN (30));
        CREATE TABLE u_parts LIKE parts;
        CREATE TABLE whole (id INT PRIMARY KEY); CREATE TABLE u_whole LIKE whole
        END
    stops('parts', 'ALTER TABLE parts EXCHANGE PARTITION p0 WITH TABLE u_whole');
    stops('whole', 'ALTER TABLE u_parts EXCHANGE PARTITION p0 WITH TABLE shop.whole');
    stops('',      'ALTER TABLE u_parts EXCHANGE PARTITION p0 WITH TABLE u_whole');
    stops('',      'ALTER TABLE parts TRUNCATE PARTITION p0; ALTER TABLE parts DROP PARTITION p2');

    stops('listed', <<~'END', 'REORGANIZE PARTITION that leaves a value out');
        CREATE TABLE listed (id INT) PARTITION BY LIST (id) (PARTITION p VALUES IN (1, 2));
        ALTER TABLE listed REORGANIZE PARTITION p INTO (PARTITION p VALUES IN (1))
        END
    stops('merged', <<~'END', 'a row of a MERGE table');
        CREATE TABLE merged (day DATE) ENGINE = MyISAM; INSERT INTO merged VALUES (NULL);
        CREATE TABLE ops.union_of (day DATE) ENGINE = MERGE UNION = (shop.merged) INSERT_METHOD = LAST;
        INSERT INTO ops.union_of VALUES (NULL)
        END

    my $file = $db->data_dir . '/shop/whole.ibd';
    $db->sql('FLUSH TABLES whole FOR EXPORT');
    my $pages = read_file($file);
    $db->sql('UNLOCK TABLES', 'ALTER TABLE whole DISCARD TABLESPACE');
    write_file($file, $pages);
    stops('whole', 'ALTER TABLE whole IMPORT TABLESPACE');
    return skip_checks('for MariaDB only') if !$db->is_mariadb;

    stops('split', 'ALTER TABLE parts CONVERT PARTITION p1 TO TABLE split');
    stops('parts', 'ALTER TABLE parts CONVERT TABLE split TO PARTITION p1 VALUES LESS THAN (20)');
    stops('plain', 'ALTER IGNORE TABLE plain ADD UNIQUE (id)');
    stops('listed', 'ALTER IGNORE TABLE listed ADD CHECK (id > 1)');
    stops('past', <<~'END', 'a delete from a system-versioned parent');
        CREATE TABLE versions (id INT PRIMARY KEY, n INT) WITH SYSTEM VERSIONING;
        CREATE TABLE past (id INT, FOREIGN KEY (id) REFERENCES versions (id) ON DELETE CASCADE);
        INSERT INTO versions VALUES (1, 1); UPDATE versions SET n = 2; DELETE FROM versions
        END
    stops('', 'DELETE HISTORY FROM versions');
    return;
}

sub finding ($subject) {
    return (grep { $_->{subject} eq $subject } ask($canald, qw(check example))->{findings}->@*)[0];
}

sub test_renames () {
    my $stage = sub ($name) { "CREATE TABLE $name (id INT PRIMARY KEY); INSERT INTO $name VALUES (1)" };
    stops('r1', $stage->('u_r1') . '; RENAME TABLE u_r1 TO r1');
    stops('r2', $stage->('ops.r2') . '; ALTER TABLE ops.r2 ADD n INT, RENAME TO shop.r2');
    stops('r1', $stage->('ops.r1') . '; RENAME TABLE r1 TO u_r1, ops.r1 TO u_between, u_between TO r1');
    stops('r3', 'CREATE TABLE u_r3 SELECT 1 AS id; RENAME TABLE u_r3 TO r3');
    stops('r4', 'CREATE TABLE ops.r4 (id INT); '
            . as_text('INSERT INTO ops.r4 VALUES (1)') . '; RENAME TABLE ops.r4 TO r4');
    stops('r4', 'RENAME TABLE r4 TO u_r4; DELETE FROM u_r4; RENAME TABLE u_r4 TO r4');
    stops('r4', 'RENAME TABLE r4 TO u_r4; TRUNCATE u_r4; RENAME TABLE u_r4 TO r4');
    stops('r4', $stage->('u_r4') . '; RENAME TABLE u_r4 TO brief, r4 TO u_r4, brief TO r4');
    stops('r5', $stage->('u_r5') . '; CREATE TABLE IF NOT EXISTS u_r5 (id INT); RENAME TABLE u_r5 TO r5');

    stops('', 'CREATE TABLE u_next LIKE r1; RENAME TABLE r1 TO ops.r1, u_next TO r1', 'an empty table');
    stops('', 'RENAME TABLE r1 TO u_swap, r2 TO r1, u_swap TO r2', 'two included tables that swap');
    stops('', $stage->('ops.r7') . '; RENAME TABLE ops.r7 TO brief, brief TO ops.r8',
        'an included name that no table keeps');
    stops('', 'RENAME TABLE IF EXISTS ops.none TO none') if $db->is_mariadb;
    stops('', $stage->('u_r6') . '; RENAME TABLE u_r6 TO ops.r6', 'a name that is excluded too');
    stops('', 'CREATE VIEW u_shown AS SELECT 1; RENAME TABLE u_shown TO shown', 'a view');

    my $long = 'r' x 63;
    $canald->stop->configure('example', 'filter.regex' => 'shop\.(mark|r+)')->start;
    $client = $canald->client;
    $db->sql("CREATE TABLE r (id INT PRIMARY KEY); CREATE TABLE $long LIKE r");
    my %original = (
        (map { $_ => 'r' } qw(_r_gho _r_new __r_new lhmn_r __osc_new_r)),
        (map { $_ => $long } "_$long", '_' . 'r' x 59 . '_gho'),
        __osc_new_online_schema_change_temp_tbl => $long
    );
    for my $copy (sort keys %original) {
        my $swap = "RENAME TABLE $original{$copy} TO gone, $copy TO $original{$copy}; DROP TABLE gone";
        stops('', $stage->($copy) . "; $swap", "the migration's copy $copy");
    }
    stops('r', $stage->('_r_old') . '; DROP TABLE r; RENAME TABLE _r_old TO r');
    my $unnamed = '__osc_new_online_schema_change_temp_tbl';
    stops('r', $stage->($unnamed) . "; DROP TABLE r; RENAME TABLE $unnamed TO r");

    $db->sql($stage->('staged'), 'RENAME TABLE staged TO rr');
    add_mark();
    like((take())[1]{cause}, qr/shop\.rr .* RENAME .* shop\.staged/, 'the stop has both names');
    $canald->ctl(qw(resume example --resend));
    is_deeply(
        [ map { "$_->{table} $_->{after}{id}" } $client->wait_for_changes(2, ack => 1)->@* ],
        [ "mark $marks", 'rr 1' ], '--resend sends its rows');
    $client->sync;
    $canald->stop->configure('example', %FILTER)->start;
    $client = $canald->client;
    return;
}

sub test_operator () {
    like(finding('foreign keys')->{text}, qr/shop\.line.*\bstop/, 'check foretells the stop');
    $db->sql(q{INSERT INTO cart VALUES (7, '', NULL); INSERT INTO line VALUES (1, 7), (2, NULL)});
    $db->sql(q{BEGIN; INSERT INTO a VALUES (70, 0); DELETE FROM cart; COMMIT});
    add_mark();
    my ($entries, $failure) = take();
    is_deeply(ids_of($entries), [ 7, 1, 2 ], 'all before the transaction arrives, and none of it');
    like($failure->{cause}, qr/shop\.line .* line_ibfk_1 .* shop\.cart/, 'the stop names the key');
    is(fetch($canald, '/healthz')->{status}, 503, 'the instance is not healthy');

    $canald->ctl(qw(resume example));
    is((take())[1]{code}, 'rows-missing', 'a plain resume stops there again');
    $canald->restart;
    $client = $canald->client;
    is((take())[1]{code}, 'rows-missing', 'and so does a restart');

    is($canald->ctl(qw(resume example --resend))->{status}, 0, 'resume --resend');
    $client->peek(1);
    $canald->crash_and_restart;
    $client = $canald->client;
    is_deeply(
        [ map { "$_->{type} $_->{table} " . ($_->{after} // $_->{before})->{id} } $client->wait_for_changes(4, ack => 1)->@* ],
        [ 'INSERT a 70', 'DELETE cart 7', "INSERT mark $marks", 'INSERT line 2' ],
        'passes the transaction, also after a crash, and then sends the table'
    );
    my $metrics = scrape($canald);
    is_deeply([ $metrics->@{ map { "canald_instance_${_}_total" } qw(skips statements_without_rows) } ], [ 1, 1 ], 'the skip is counted');
    stops('line', q{INSERT INTO cart VALUES (8, '', NULL); DELETE FROM cart}, 'it held for one');
    return;
}

sub test_setting () {
    $canald->stop->configure('example', 'canald.missing.rows.ignore' => 'shop\.(a|line|label|past|whole)')->start;
    $client = $canald->client;
    is(finding('foreign keys')->{verdict}, 'good', 'check heeds canald.missing.rows.ignore');
    $db->sql(as_text('UPDATE a SET x = 40'), q{INSERT INTO cart VALUES (9, '', 'c'); DELETE FROM cart},
        'ALTER TABLE u_parts EXCHANGE PARTITION p0 WITH TABLE whole');
    add_mark();
    my ($entries, $failure) = take();
    is($failure, undef, 'changes to the tables that it names pass');
    is_deeply(
        [ map { $_->{body}{sql} // () } @$entries ],
        [ 'UPDATE a SET x = 40', 'ALTER TABLE u_parts EXCHANGE PARTITION p0 WITH TABLE whole' ],
        'with their text'
    );
    is(scrape($canald)->{canald_instance_statements_without_rows_total}, 3, 'and are counted');
    statement('b', 'UPDATE a, b SET x = 1, y = 2');
    $canald->stop->configure('example', 'canald.missing.rows.ignore' => undef);
    return;
}

# The released format is today's without these records.
sub forget_dependencies () {
    my $sql = 'DELETE FROM record WHERE ' . join ' OR ',
        map { "CAST(key AS TEXT) LIKE '$_%'" } qw(foreign-keys triggers function view dependencies);
    my $result = run([ 'sqlite3', $canald->state_dir . '/state.db', "$sql; SELECT changes()" ]);
    return cmp_ok($result->{out}, '>', 0, 'the state file is as an earlier release left it');
}

sub test_earlier_state () {
    forget_dependencies();
    $db->sql(<<~'END');
        INSERT INTO a VALUES (80, 0); DELETE FROM a WHERE id = 80;
        CREATE TABLE late (id INT);
        ALTER TABLE late ADD FOREIGN KEY (id) REFERENCES a (id) ON DELETE CASCADE;
        INSERT INTO cart VALUES (1, '', NULL); DELETE FROM cart;
        RENAME TABLE cart TO basket
        END
    $client = $canald->start->client;
    stops('line; late', 'DELETE FROM a',
        'each key counts from its position, under the names of then');
    $canald->stop;
    return;
}

# Runs the statements and starts before them. The tables are made as the binlog's first or before
# it.
sub start_before ($sql, $with_creation) {
    $db->sql(<<~'END');
        DROP DATABASE IF EXISTS back; CREATE DATABASE back; USE back;
        CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1);
        CREATE TABLE other (id INT PRIMARY KEY); INSERT INTO other VALUES (1);
        CREATE TABLE child (id INT, CONSTRAINT one UNIQUE (id),
            CONSTRAINT up FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE)
        END
    if (!$with_creation) {
        $db->sql('FLUSH BINARY LOGS');
        $db->purge_logs;
    }
    my $from = $db->position;
    $db->sql("DELETE FROM other; DELETE FROM parent; $sql; USE shop");
    start('filter.regex' => 'back\.child,shop\.mark', 'master.journal.name' => $from->{file}, 'master.position' => $from->{offset});
    my $stops = stops_after('DO 0');
    $canald->stop;
    return $stops;
}

sub test_earlier_start () {
    my $drop = 'ALTER TABLE child DROP FOREIGN KEY up';
    my $swap = <<~'END' =~ s/\n\z//r;
        CREATE TABLE _child_new (id INT, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE);
        RENAME TABLE child TO _child_old, _child_new TO child; DROP TABLE _child_old
        END
    is(start_before($drop, 1), 'child', 'a key that was dropped since is found in the binlog');
    is(start_before('DROP TABLE child', 1), 'child', 'and so is that of a dropped table');
    is(start_before($swap, 0), 'child', 'a table that was replaced had the keys of its copy');
    is(start_before($drop, 0), 'child; child', 'a key that is in neither may refer to any table');
    return;
}

sub test_namesake_of_sys () {
    $db->sql(<<~'END');
        CREATE DATABASE SYS;
        CREATE TABLE SYS.feed (id INT);
        CREATE TRIGGER SYS.feed_copy AFTER INSERT ON SYS.feed FOR EACH ROW
            INSERT INTO shop.b VALUES (NEW.id, 0)
        END
    start('filter.regex' => 'shop\.(b|mark)');
    stops('b', as_text('INSERT INTO SYS.feed VALUES (40)'), 'its triggers are known');
    $canald->stop;
    return;
}

sub test_old_triggers () {
    $db->sql('FLUSH BINARY LOGS');
    $db->purge_logs;
    start();
    statement('',      'INSERT INTO ops.pulse VALUES (5, 5)');
    statement('',      'REPLACE INTO ops.pulse SELECT 6, COUNT(*) FROM basket');
    statement($UNTOLD, 'INSERT INTO ops.feed VALUES (31)');
    statement($UNTOLD, 'INSERT INTO u_old VALUES (32)');
    statement($db->is_mariadb ? '' : $UNTOLD, 'INSERT INTO u VALUES (33, 0)');
    $canald->stop;

    $db->sql(q{GRANT TRIGGER ON *.* TO canal@'%'});
    start();
    statement('b', 'INSERT INTO u_old VALUES (34)');
    statement('',  'INSERT INTO u VALUES (35, 0)');
    return;
}

# MySQL logs which databases a statement has used.
sub test_housekeeping () {
    statement('', 'USE ops; INSERT INTO pulse VALUES (8, 100); UPDATE ops.pulse SET beat = 101; USE shop');
    unlike($canald->log_text, qr/ (?:warning|error) .*statement/, 'without a complaint');
    return;
}

sub test_memory_table () {
    stops('', 'CREATE TABLE online (id INT) ENGINE = MEMORY; INSERT INTO online VALUES (1)');
    my $logged = length $canald->log_text;
    $db->stop->start->sql('INSERT INTO online VALUES (2)');
    add_mark();
    my ($entries, $failure) = take();
    is($failure, undef, 'is no reason to stop');
    is_deeply([ grep { /online/ } outline_of($entries)->@* ],
        [ 'TRUNCATE shop.online', 'INSERT shop.online' ], 'and is truncated');
    unlike(substr($canald->log_text, $logged), qr/binlog_format/, 'without a complaint');
    return;
}

sub set_up ($name) {
    $db = start_db($name, schema => 'shop', annotate => 0, options => ['--secure-file-priv=']);
    make_tables();
    return start();
}

each_server(
    sub ($name) {
        set_up($name);
        subtest(statements                             => \&test_statements);
        subtest('foreign keys'                         => \&test_foreign_keys);
        subtest(DDL                                    => \&test_ddl);
        subtest(renames                                => \&test_renames);
        subtest('the operator'                         => \&test_operator);
        subtest('the setting'                          => \&test_setting);
        subtest('an earlier state file'                => \&test_earlier_state);
        subtest('a start before DDL'                   => \&test_earlier_start);
        subtest('a database called SYS'                => \&test_namesake_of_sys);
        subtest('triggers that are older than the binlog' => \&test_old_triggers);
        $canald->stop;
    },
    qw(mariadb mysql84)
);

each_server(
    sub ($name) {
        set_up($name);
        subtest('statements on excluded tables'                => \&test_housekeeping);
        subtest('foreign keys'                                 => \&test_foreign_keys);
        subtest('a MEMORY table after a restart of the source' => \&test_memory_table);
        $canald->stop;
    },
    qw(mariadb118 mysql57 mysql80)
);

each_server(
    sub ($name) {
        set_up($name);
        my $cascade = q{INSERT INTO cart VALUES (1, '', NULL); INSERT INTO line VALUES (5, 1);
            DELETE FROM cart; DELETE FROM line};
        $db->sql($cascade);
        add_mark();
        is_deeply([ grep { /DELETE/ } outline_of((take())[0])->@* ],
            [ 'DELETE shop.line', 'DELETE shop.cart' ], 'a cascade that is logged arrives');
        is(finding('foreign keys')->{verdict}, 'good', 'as check says');

        $db->stop->start('--innodb-native-foreign-keys');
        stops('line', $cascade, 'one that InnoDB carries out');
        $canald->stop;
    },
    'mysql96'
);

done_testing;
