# DM8's changes without rows stop an instance that wants one of their tables, and no other.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Canald::Operator qw(await_status scrape);
use JSON::PP         qw(decode_json);
use Test::More;

my $db = new_dm8();
my $PARTITIONS =
    'PARTITION BY RANGE(ID) (PARTITION A VALUES LESS THAN (10), PARTITION B VALUES LESS THAN (99))';

sub table ($name, $parent = undef) {
    my $key =
        $parent
        ? ", CONSTRAINT F_$name FOREIGN KEY (ID) REFERENCES APP.$parent (ID) ON DELETE CASCADE"
        : '';
    return "CREATE TABLE APP.$name (ID INT PRIMARY KEY$key)";
}

# The cause of a stop at a statement that names APP.W and cannot be parsed.
my $W_UNPARSED = qr/APP\.W\b.*not understood/;

# The tables whose names start with U are excluded.
$db->sql(
    (map { table($_) } qw(W P_OWN U U_TOP U_LONE U_GONE U_OLD)),
    table('U_MIDDLE', 'U_TOP'),
    table('CHILD',    'U_MIDDLE'),
    table('U_CHILD',  'U_LONE'),
    table('ORPHAN',   'U_GONE'),
    table('U_LINK',   'U_OLD'),
    table('LEAF',     'U_LINK'),
    (map { table($_) . " $PARTITIONS" } qw(P U_PARTS)),
    'CREATE TABLE APP.CARD (ID INT PRIMARY KEY, PAN INT)',
    'INSERT INTO APP.P VALUES (1), (20)',
    'INSERT INTO APP.U VALUES (5)',
);
my $canald = Canald::Daemon->new(
    metrics  => 1,
    instance => {
        $db->settings,
        'canald.dm8.poll.ms' => 10,
        'filter.regex'       => 'APP\.[^U].*',
        'filter.black.field' => 'APP.CARD:PAN'
    }
)->start;
$db->wait_for_reader;
my $client = $canald->client;
my $marks  = 0;

# Statements that the stand-in does not run, as a server would log them.
sub logged ($text, $table = undef) {
    return 'STANDIN INJECT 5 ' . ($table ? "ON APP.$table " : '') . q{'} . $text =~
        s/'/''/gr . q{'};
}

# The outline of what arrives before the next row of APP.T, without BEGIN and END.
sub outline_to_mark () {
    my @outline;
    push @outline, outline_of($client->entries_with_rows(1, ack => 1))->@*
        until grep { $_ eq 'INSERT APP.T' } @outline;
    return [ grep { !/^(BEGIN|END|INSERT APP\.T)$/ } @outline ];
}

sub passes ($name, $outline, @statements) {
    $db->sql(@statements, insert(++$marks));
    return is_deeply(outline_to_mark(), $outline, $name);
}

sub wait_for_code ($code) {
    return await_status($canald, $code,
        sub { $_->{state} eq 'stopped' && $_->{last_error}{code} eq $code })->{last_error}{cause};
}

# Returns what arrives once the change is skipped.
sub stops ($name, $cause, @statements) {
    $db->sql(@statements, insert(++$marks));
    like(wait_for_code('rows-missing'), $cause, $name);
    $canald->ctl(qw(resume example --skip));
    return outline_to_mark();
}

subtest 'partitions' => sub {
    is_deeply(
        stops(
            'SPLIT',
            qr/APP\.P is changed by SPLIT/,
            'ALTER TABLE APP.P SPLIT PARTITION B AT(50) INTO(PARTITION C,PARTITION D)'
        ),
        ['ALTER APP.P'],
        'a skip delivers it, without the rows that it moves'
    );
    is_deeply(
        stops(
            'MERGE',
            qr/APP\.P is changed by MERGE/,
            'ALTER TABLE APP.P MERGE PARTITIONS C,D INTO PARTITION B'
        ),
        ['ALTER APP.P'],
        'likewise'
    );
    is_deeply(
        stops(
            'EXCHANGE with an included table',
            qr/APP\.W is changed by EXCHANGE/,
            'ALTER TABLE APP.U_PARTS EXCHANGE PARTITION A WITH TABLE APP.W'
        ),
        ['ALTER APP.W'],
        'its entry has that name'
    );

    $db->sql('ALTER TABLE APP.P EXCHANGE PARTITION A WITH TABLE APP.U');
    like(
        wait_for_code('rows-missing'),
        qr/APP\.P is changed by EXCHANGE/,
        'EXCHANGE of an included partition'
    );
    $canald->ctl(qw(resume example --resend));
    is_deeply(ids_through($client, 20), [ 5, 20 ], '--resend sends the table as it is now');

    passes(
        'excluded tables pass, and so do truncated and dropped partitions',
        [ 'ALTER APP.P', 'ALTER APP.P' ],
        'ALTER TABLE APP.U_PARTS EXCHANGE PARTITION A WITH TABLE APP.U',
        'ALTER TABLE APP.U_PARTS SPLIT PARTITION B AT(50) INTO(PARTITION C,PARTITION D)',
        'ALTER TABLE APP.P TRUNCATE PARTITION A',
        'ALTER TABLE APP.P DROP PARTITION A'
    );
    my $row = q{STANDIN INJECT 1 ON APP.P 'INSERT INTO "APP"."P"("ID") VALUES(20);'};
    my $app = $db->session('partitions');
    for my $clause ('ADD PARTITION H', 'MODIFY PARTITION B ADD SUBPARTITION IF NOT EXISTS H') {
        my $ddl = logged("ALTER TABLE APP.P $clause", 'P');
        passes("$clause without rows", ['ALTER APP.P'], $ddl);
        $app->sql($row, $ddl, 'COMMIT');
        is_deeply(stops('with rows, which a HASH moves', qr/APP\.P is changed by ADD PARTITION/),
            ['ALTER APP.P'], 'a skip leaves them out');
        $app->sql($row, logged("ALTER TABLE APP.P $clause VALUES (7)", 'P'), 'COMMIT');
        passes('with VALUES it moves none', [ 'INSERT APP.P', 'ALTER APP.P' ]);
    }
    passes(
        'a partition that is truncated by its name as a table',
        [ 'ALTER APP.P', 'ALTER APP.P', 'TRUNCATE APP.P_OWN' ],
        logged('TRUNCATE TABLE P_B', 'P'),
        logged('TRUNCATE TABLE APP.P_B_SUB'),
        logged('TRUNCATE TABLE APP.U_PARTS_C'),
        'TRUNCATE TABLE APP.P_OWN'
    );
};

subtest 'TRUNCATE ... CASCADE' => sub {
    stops(
        'through an excluded table',
        qr/APP\.CHILD\b.*CASCADE.*APP\.U_TOP/,
        'TRUNCATE TABLE APP.U_TOP CASCADE'
    );
    passes(
        'with no included table that refers to it',
        ['TRUNCATE APP.W'],
        'TRUNCATE TABLE APP.U_LONE CASCADE',
        'TRUNCATE TABLE APP.W CASCADE'
    );

    $db->sql('REVOKE SELECT ANY TABLE FROM CANAL', 'GRANT SELECT ON APP.U_LONE TO CANAL');
    stops(
        'through and to tables that the account cannot read',
        qr/APP\.CHILD\b.*CASCADE.*APP\.U_TOP/,
        'TRUNCATE TABLE APP.U_TOP CASCADE'
    );
    $db->sql('GRANT SELECT ON APP.CHILD TO CANAL');
    passes('but not for another table whose parent it cannot read',
        [], 'TRUNCATE TABLE APP.U_LONE CASCADE');
    $db->sql('GRANT SELECT ANY TABLE TO CANAL');

    $canald->stop;
    $db->set(TRACE => 1)->sql(('TRUNCATE TABLE APP.U_LONE CASCADE') x 5,
        map { "ALTER TABLE APP.$_" } 'W RENAME TO W2', 'W2 RENAME TO W');
    $client = $canald->start->client;
    passes('nor for one that has been renamed since', [ 'RENAME APP.W2', 'RENAME APP.W' ]);
    is(scalar(() = read_file("$db->{dir}/calls") =~ /FINDEXID/g), 1, 'a backlog is asked about once');
    $db->set(TRACE => 0);

    $canald->stop;
    $db->sql(
        'TRUNCATE TABLE APP.U_GONE CASCADE',
        'ALTER TABLE APP.ORPHAN RENAME TO ORPHAN2',
        'ALTER TABLE APP.ORPHAN2 DROP CONSTRAINT F_ORPHAN'
    );
    $client = $canald->start->client;
    stops('by a foreign key that has been dropped since', qr/APP\.ORPHAN\b.*CASCADE/);

    $canald->stop;
    $db->sql('TRUNCATE TABLE APP.U_OLD CASCADE', 'DROP TABLE APP.U_LINK CASCADE');
    $client = $canald->start->client;
    stops('through a table that has been dropped since', qr/CASCADE.*catalog/);

    $db->sql(q{STANDIN SET FAIL_ON 'FINDEXID'}, 'STANDIN SET FAIL_CODE -2111');
    stops(
        'where the catalog does not tell',
        qr/CASCADE.*catalog/,
        'TRUNCATE TABLE APP.U_LONE CASCADE'
    );
    $db->sql(q{STANDIN SET FAIL_ON ''});
};

subtest 'FLASHBACK and RESTORE' => sub {
    stops(
        'the second of two tables',
        qr/APP\.W is changed by FLASHBACK/,
        logged('FLASHBACK TABLE U, W TO LSN 7', 'U')
    );
    is_deeply(
        stops(
            'a table that only DATA_OBJ# names',
            qr/APP\.W is changed by RESTORE/,
            logged(q{RESTORE TABLE FROM BACKUPSET 'b' IDENTIFIED BY hunter2}, 'W')
        ),
        [],
        'whose password is not delivered'
    );
    stops(
        'one that nothing names',
        qr/does not name/,
        logged(q{RESTORE TABLE FROM BACKUPSET 'b'})
    );
    passes(
        'excluded tables',
        [],
        logged('FLASHBACK TABLE APP.U, APP.U_TOP TO LSN 7', 'U'),
        logged(q{RESTORE TABLE APP.U FROM BACKUPSET 'b'})
    );
};

subtest 'a table that is renamed into the filter' => sub {
    stops(
        'with rows', mentions(qw(APP.FULL1 RENAME APP.U_NEW)),
        table('U_NEW'),
        'INSERT INTO APP.U_NEW VALUES (1)',
        'ALTER TABLE APP.U_NEW RENAME TO FULL1'
    );
    passes('without', ['RENAME APP.EMPTY1'], table('U_NEW'),
        'ALTER TABLE APP.U_NEW RENAME TO EMPTY1');
};

subtest 'statements that change no table are delivered, even if they name one' => sub {
    my @statements = (
        'CREATE VIEW V AS SELECT ID IDENTIFIED_AT FROM W /* see views/*.sql */',
        'CREATE TRIGGER G AFTER INSERT ON W BEGIN DELETE FROM P; END;',
        q{BEGIN DBMS_STATS.GATHER_TABLE_STATS('APP', 'W'); END;},
        q{SP_TAB_STAT_DEINIT('APP', 'W')},
        'ALTER INDEX APP.I REBUILD',
    );
    passes('each as a QUERY', [ ('QUERY APP.W') x @statements ], map { logged($_, 'W') } @statements);
};

subtest 'statements that are not understood' => sub {
    passes(
        'on an excluded table, or on none',
        [],
        logged('SHUFFLE TABLE U',           'U'),
        logged('ALTER TABLE APP.U SHUFFLE', 'U'),
        logged('CREATE GADGET G'),
        logged(q{SP_CREATE_JOB('J')})
    );
    is_deeply(
        stops(
            'an unknown verb',
            $W_UNPARSED,
            logged(q{SWAP APP.U WITH APP.W KEY 'hunter2'}, 'U')
        ),
        [],
        'whose text is not delivered'
    );
    stops(
        'an open comment',
        $W_UNPARSED,
        logged('/* a ALTER TABLE APP.W DROP A')
    );
    stops(
        'SQL in a string',
        $W_UNPARSED,
        logged(q{EXECUTE IMMEDIATE 'ALTER TABLE APP.W DROP A'})
    );
    stops('a table of no certain schema', $W_UNPARSED, logged('ALTER TABLE W DROP A'));
    stops('a call that names no table', qr/does not name/, logged('CALL MIGRATE()'));
    stops('no text', $W_UNPARSED, logged('', 'W'));
    passes('the table is then read from the catalog',
        ['INSERT APP.W'], 'INSERT INTO APP.W VALUES (1)');
    unlike($canald->log_text, qr/hunter2/, 'no text is logged');
};

subtest 'the key of an encrypted column' => sub {
    my $sql = 'CREATE TABLE APP.W2 (A INT ENCRYPT BY %s, B INT ENCRYPT WITH DES_ECB MANUAL BY %s,'
        . ' ' x 4000 . 'C INT ENCRYPT AUTO BY /* it is */ WRAPPED %s NOT NULL)';
    my $file = scratch_dir() . '/keys.jsonl';
    my $scn  = $db->lsn + 1;
    $db->sql(logged(sprintf $sql, 'hunter2', '"hunter""2"', q{'hunter2'}));
    my $masked = sprintf $sql, 'XXXXXXX', '"XXXXXXXXX"', q{'XXXXXXX'};
    is($client->entries_through(qr/^CREATE/, ack => 1)->[-1]{body}{sql}, $masked, 'is overwritten');
    $canald->ctl(qw(dm8 capture example), $file, '--from', $scn);
    unlike(read_file($file), qr/hunter/, 'also in a capture');
    is(decode_json($canald->ctl(qw(dm8 replay), $file)->{out})->{sql}, $masked, 'whose statement is otherwise whole');
};

subtest 'a capture' => sub {
    my $file = scratch_dir() . '/capture.jsonl';
    $db->sql( 'CREATE PROCEDURE APP.LONG_ONE AS BEGIN NULL; '
            . ' ' x 4000
            . q{EXECUTE IMMEDIATE 'ALTER USER U IDENTIFIED BY hunter2' END});
    is($canald->ctl(qw(dm8 capture example), $file)->{status}, 0, 'is made');
    like(read_file($file), qr/FLASHBACK TABLE U, W/, 'of these statements');
    unlike(read_file($file), qr/IDENTIFIED BY/, 'and has no password, even from a later fragment');
};

subtest 'canald.missing.rows.ignore' => sub {
    $canald->stop->configure('example', 'canald.missing.rows.ignore' => 'APP\.(CHILD|CARD)');
    $client = $canald->start->client;
    passes('lets a change pass', [], 'TRUNCATE TABLE APP.U_TOP CASCADE');
    is(scrape($canald)->{canald_instance_statements_without_rows_total}, 1, 'which is counted');

    passes('also one that is not understood', [], logged('SHUFFLE COLUMNS', 'CARD'));
    my $snapshot = $canald->ctl(qw(snapshot example APP.CARD --wait));
    like(
        "$snapshot->{out}$snapshot->{err}" =~ s/\s+/ /gr,
        qr/not understood/,
        'after which no snapshot reads a table with a hidden column'
    );
    $db->sql('INSERT INTO APP.CARD VALUES (1, 2)');
    like(
        wait_for_code('table-unknown'),
        qr/APP\.CARD .* not understood/,
        'and its next row is left to the operator'
    );
};

done_testing;
