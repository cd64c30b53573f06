# DM8's DDL is delivered, and each row has the columns of its own time.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Test::More;

# A statement and its entry, then perhaps an insert and the row that it gives.
my @STEPS = (
    [
        'create table app.a (id int primary key, /* , x int */ b varchar(9) default \',\')',
        'CREATE APP.A',
        'A VALUES (1, 2)',
        { ID => 1, B => 2 }
    ],
    [
        'ALTER TABLE APP.A ADD COLUMN C INT',
        'ALTER APP.A',
        'A VALUES (2, 3, 4)',
        { ID => 2, B => 3, C => 4 }
    ],
    [
        'ALTER TABLE "APP"."A" DROP COLUMN B', 'ALTER APP.A', 'A VALUES (3, 4)', { ID => 3, C => 4 }
    ],
    [
        'ALTER TABLE APP.A RENAME COLUMN C TO "d"',
        'ALTER APP.A',
        'A VALUES (4, 5)',
        { ID => 4, d => 5 }
    ],
    [ 'ALTER TABLE APP.A MODIFY "d" BIGINT', 'ALTER APP.A' ],
    [
        'ALTER TABLE APP.A ADD (E INT, F CHAR(8 CHAR))',
        'ALTER APP.A',
        'A VALUES (5, 6, 7, 8)',
        { ID => 5, d => 6, E => 7, F => 8 }
    ],
    [ 'CREATE INDEX I ON APP.A (E)', 'CINDEX APP.A' ],
    [ 'TRUNCATE TABLE APP.A',        'TRUNCATE APP.A' ],
    [
        'ALTER TABLE APP.A RENAME TO B',
        'RENAME APP.B',
        'B (ID) VALUES (6)',
        { ID => 6, d => undef, E => undef, F => undef }
    ],
    [ 'DROP TABLE APP.B', 'ERASE APP.B' ],
    [
        'CREATE TABLE APP.B (' . ' ' x 3977 . '"名字" INT) STORAGE(USING LONG ROW)',
        'CREATE APP.B', 'B VALUES (7)', { '名字' => 7 }
    ],
    [
        'CREATE TABLE APP.P(ID INT PRIMARY KEY) PARTITION BY RANGE(ID) (PARTITION P1 VALUES LESS '
            . 'THAN (10), PARTITION P2 VALUES LESS THAN (20), PARTITION P3 VALUES LESS THAN (30))',
        'CREATE APP.P',
        'P VALUES (25)',
        { ID => 25 }
    ],
    map({ [ $_, 'ALTER APP.P' ] } 'ALTER TABLE APP.P MERGE PARTITIONS P1,P2 INTO PARTITION P4',
        'ALTER TABLE APP.P SPLIT PARTITION P4 AT(10) INTO(PARTITION P5,PARTITION P6)',
        'ALTER TABLE APP.P TRUNCATE PARTITION P5',
        'TRUNCATE TABLE APP.P PARTITION(P6) REUSE STORAGE',
        'ALTER TABLE APP.P EXCHANGE PARTITION P6 WITH TABLE APP.B'),
    [ 'ALTER TABLE APP.P DROP PARTITION P5', 'ALTER APP.P', 'P VALUES (26)', { ID       => 26 } ],
    [ q{COMMENT ON TABLE APP.P IS 'x'},      undef,         'B VALUES (8)',  { '名字' => 8 } ],
);

# t/dm8/missing-rows.t has the stops that this prevents.
my %PASS = ('canald.missing.rows.ignore' => 'APP\.[BP]');

sub write_steps ($db) {
    $db->sql($_->[0], $_->[2] ? "INSERT INTO APP.$_->[2]" : ()) for @STEPS;
    return;
}

sub check_steps ($client) {
    my @rows    = map { $_->[3] // () } @STEPS;
    my $entries = $client->entries_with_rows(scalar @rows, ack => 1);
    is_deeply(rows_of($entries), \@rows, 'the rows');
    my @ddl = grep { $_->{body}{sql} && $_->{body}{sql} !~ /^COMMENT/ } @$entries;
    my @due = grep { $_->[1] } @STEPS;
    is_deeply([ map { $_->{body}{sql} } @ddl ], [ map { $_->[0] } @due ], 'the statements');
    is_deeply(outline_of(\@ddl),                [ map { $_->[1] } @due ], 'their types and names');
    return;
}

subtest 'while it runs' => sub {
    my $db     = new_dm8();
    my $canald = follow($db, %PASS);
    write_steps($db);
    check_steps($canald->client);
    $db->sql('INSERT INTO APP.B VALUES (9)');
    is_deeply($canald->restart->client->wait_for_rows(1), [ { '名字' => 9 } ], 'and afterwards');
};

subtest 'when the catalog has long moved on' => sub {
    my $db     = new_dm8(SEQ => 1);
    my $canald = follow($db, %PASS)->stop;
    write_steps($db);
    $db->sql('DROP TABLE APP.B', 'DROP TABLE APP.P');
    $canald->start->client->peek(3);
    $canald->crash_and_restart;
    my $client = $canald->client;
    my @rows   = map { $_->[3] // () } @STEPS;
    is_deeply($client->wait_for_rows(scalar @rows), \@rows, 'the rows, also after a crash');
};

subtest 'a restart between the acknowledged DDL and the next' => sub {
    my $db     = new_dm8();
    my $canald = follow($db);
    $db->session('open')->sql('STANDIN INJECT 37');
    $db->sql(insert(1), 'ALTER TABLE APP.T ADD D INT', insert(2));
    ids_through($canald->client, 2);
    $db->sql(insert(3), 'ALTER TABLE APP.T DROP COLUMN C', insert(4));
    $canald->client->peek(2);
    is_deeply(
        $canald->restart->client->wait_for_rows(2),
        [ { ID => 3, C => undef, D => undef }, { ID => 4, D => undef } ],
        'neither is applied twice, though both are mined again'
    );
};

subtest 'other statements' => sub {
    my $db     = new_dm8();
    my $canald = follow($db);
    my $client = $canald->client;
    $db->sql('CREATE TABLE BARE (ID INT)', 'INSERT INTO BARE VALUES (1)');
    is_deeply(
        outline_of($client->entries_with_rows(1, ack => 1)),
        [ 'CREATE SYSDBA.BARE', 'BEGIN', 'INSERT SYSDBA.BARE', 'END' ],
        'a bare name gets its schema'
    );
    $db->sql(
        'CREATE SCHEMA NEW AUTHORIZATION SYSDBA',
        'GRANT SELECT ON APP.T TO CANAL',
        'CREATE VIEW APP.V AS SELECT 1',
        'CREATE USER U IDENTIFIED BY "hunter2hunter2"',
        insert(2),
        'CREATE TABLE NEW.COPY AS SELECT * FROM APP.T',
    );
    my $entries = $client->entries_with_rows(2, ack => 1);
    is_deeply(
        [ map { [ $_->@{qw(table after)} ] } changes_of($entries)->@* ],
        [ map { [ $_, { ID => 2, C => undef } ] } qw(T COPY) ],
        'CREATE TABLE AS SELECT gives its rows'
    );
    unlike($canald->log_text, qr/hunter2/, 'a password is not logged');
};

subtest 'keys, moved rows and dropped schemas' => sub {
    my $db     = new_dm8();
    my $canald = follow($db, 'filter.regex' => 'APP\.[A-Z]', %PASS);
    my $client = $canald->client;
    my $keys   = sub (@statements) {
        $db->sql(@statements, 'INSERT INTO APP.K VALUES (1, 2)', 'TRUNCATE TABLE APP.K');
        my ($entry) =
            grep { row_count([$_]) } $client->entries_through(qr/^TRUNCATE APP/, ack => 1)->@*;
        return join ' ',
            map { $_->{name} } grep { $_->{isKey} } $entry->{body}{rowDatas}[0]{afterColumns}->@*;
    };
    is(
        $keys->(
            'CREATE TABLE APP.HIDDEN (A INT CONSTRAINT PK PRIMARY KEY)',
            'ALTER TABLE APP.HIDDEN ADD B INT',
            'ALTER TABLE APP.HIDDEN RENAME TO K'
        ),
        'A',
        'a table that is renamed into the filter'
    );
    is($keys->('ALTER TABLE APP.K DROP CONSTRAINT PK'),                '',  'DROP CONSTRAINT');
    is($keys->('ALTER TABLE APP.K ADD CONSTRAINT P2 PRIMARY KEY (B)'), 'B', 'ADD CONSTRAINT');
    is(
        $keys->(
            'ALTER TABLE APP.K ADD CONSTRAINT U UNIQUE (A)',
            'ALTER TABLE APP.K DROP CONSTRAINT U'
        ),
        'B',
        'another constraint'
    );
    is($keys->('ALTER TABLE APP.K DROP PRIMARY KEY'), '', 'DROP PRIMARY KEY');
    is(
        $keys->(
            'DROP SCHEMA APP CASCADE',
            'CREATE SCHEMA APP',
            'CREATE TABLE APP.K (X INT, Y INT, NOT CLUSTER PRIMARY KEY (Y))'
        ),
        'Y',
        'a schema that is made anew'
    );

    $db->sql(
'CREATE TABLE APP.P (ID INT PRIMARY KEY) PARTITION BY RANGE(ID) (PARTITION A VALUES LESS THAN (99))',
        'INSERT INTO APP.P VALUES (1), (20)',
        'ALTER TABLE APP.P SPLIT PARTITION A AT(10) INTO(PARTITION B,PARTITION C)',
        'INSERT INTO APP.P VALUES (3)'
    );
    is_deeply(ids_through($client, 3), [ 1, 20, 3 ], 'SPLIT does not give its rows again');
};

subtest 'CREATE TABLE AS SELECT, altered before it is read' => sub {
    my $db = new_dm8();
    $db->sql(insert(1));
    my $canald = follow($db)->stop;
    $db->sql(
        'CREATE TABLE APP.COPY AS SELECT * FROM APP.T',
        'ALTER TABLE APP.COPY RENAME COLUMN C TO D',
        'INSERT INTO APP.COPY VALUES (2, NULL)'
    );
    is_deeply(
        $canald->start->client->wait_for_rows(2),
        [ { ID => 1, C => undef }, { ID => 2, D => undef } ],
        'each row has its own names'
    );
};

subtest 'names in backticks, nested comments, and what only the catalog can tell' => sub {
    my $db     = new_dm8(COMPATIBLE_MODE => 4);
    my $canald = follow($db, 'filter.black.field' => 'APP.T:C');
    my $client = $canald->client;
    my $row    = sub (@statements) {
        $db->sql(@statements);
        return $client->wait_for_rows(1, ack => 1)->[0];
    };
    is_deeply(
        $row->(
            'CREATE TABLE APP.`Box`(`No` INT PRIMARY KEY, `a``b` INT)',
            'INSERT INTO APP.`Box` VALUES (1, 2)'
        ),
        { No => 1, 'a`b' => 2 },
        'backticks'
    );
    unlike($canald->log_text, phrase('from the catalog'), 'are read from the statement itself');
    is_deeply(
        $row->(
            '/* db/*.sql */ ALTER TABLE APP.T RENAME COLUMN ID TO J',
            'STANDIN SET NESTED_C_STYLE_COMMENT 1',
            'ALTER/* a /* b */ c */TABLE APP.T RENAME COLUMN J TO K',
            'ALTER TABLE APP.T RENAME COLUMN C TO `d`',
            q{INSERT INTO APP.T VALUES (1, 'x')}
        ),
        { K => 1 },
        'renames behind comments that nest and that do not, and that of a hidden column'
    );
    is_deeply(
        $row->(
            q{STANDIN INJECT 5 ON APP.T 'ALTER TABLE APP.T CHANGE `d` E VARCHAR(9), RENAME TO T2'},
            q{INSERT INTO APP.T VALUES (2, 'x')}
        ),
        { K => 2 },
        'which stays hidden when one statement renames both it and its table'
    );
    is_deeply(
        $row->(
            'ALTER TABLE APP.`Box` ADD N INT AFTER `No`',
            'INSERT INTO APP.`Box`(`No`, `a``b`, N) VALUES (2, 3, 4)'
        ),
        { No => 2, 'a`b' => 3, N => 4 },
        'an AFTER that the server did not heed'
    );
    $db->sql('CREATE TABLE APP.V (A INT PRIMARY KEY, B AS (A + 1))',
        'INSERT INTO APP.V (A) VALUES (1)');
    my ($entry) = grep { row_count([$_]) } $client->entries_with_rows(1, ack => 1)->@*;
    like($entry->{body}{rowDatas}[0]{afterColumns}[1]{mysqlType},
        qr/^INT/, 'a virtual column that was given no type');
};

subtest 'a table that is completed while the LOB of another is read back' => sub {
    my $db     = new_dm8();
    my $canald = follow($db,
        env => { MALLOC_PERTURB_ => 85, GLIBC_TUNABLES => 'glibc.malloc.tcache_count=0' });
    $db->sql(
        'CREATE TABLE APP.L (ID INT PRIMARY KEY, B TEXT)',
        'CREATE TABLE APP.V (A INT PRIMARY KEY, B AS (A + 1))'
    );
    $db->session('both')->sql(
        q{INSERT INTO APP.L VALUES (1, REPEAT('x', 1000))},
        'INSERT INTO APP.V (A) VALUES (1)',
        'COMMIT'
    );
    is_deeply(
        $canald->client->wait_for_rows(2),
        [ { ID => 1, B => 'x' x 1000 }, { A => 1, B => 2 } ],
        'both rows arrive'
    );
};

done_testing;
