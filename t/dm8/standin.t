# The stand-in for DM8 is as awkward as the other DM8 tests rely on it to be.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8;
use Canald::Test;
use List::Util qw(uniq);
use Test::More;

my $ORDER = 'ORDER BY SCN, RBASQN, RBABLK, RBABYTE, SSN';

sub server (%settings) {
    my $db = Canald::Dm8->new(schema => 'APP', set => { BARE_COMMITS => 0, %settings });
    $db->sql('CREATE TABLE APP.T (ID INT PRIMARY KEY, C VARCHAR(32767))');
    return $db;
}

sub mine ($db, $select, %run) {
    my $paths = $db->sql('SELECT PATH FROM V$ARCH_FILE');
    $db->sql("DBMS_LOGMNR.ADD_LOGFILE('$_->[0]')") for @$paths;
    %run = (OPTIONS => 2048, %run);
    $db->sql( 'BEGIN DBMS_LOGMNR.START_LOGMNR('
            . join(', ', map { "$_ => $run{$_}" } keys %run)
            . '); END;');
    my $rows = $db->sql($select);
    $db->sql('CALL DBMS_LOGMNR.END_LOGMNR()');
    return $rows;
}

sub redo_since ($db, $lsn, %run) {
    my $select = "SELECT SQL_REDO FROM V\$LOGMNR_CONTENTS WHERE OPERATION_CODE < 6 $ORDER";
    return [ map { $_->[0] } mine($db, $select, STARTSCN => $lsn + 1, %run)->@* ];
}

sub flags_since ($db, $lsn, %run) {
    my $select = "SELECT OPERATION_CODE, ROLL_BACK FROM V\$LOGMNR_CONTENTS $ORDER";
    return join ' ', map { join '/', @$_ } mine($db, $select, STARTSCN => $lsn + 1, %run)->@*;
}

subtest 'statements are numbered, or named as the table is today' => sub {
    my $db  = server();
    my $lsn = $db->lsn;
    $db->sql(
        q{INSERT INTO app.t VALUES (1, 'O''Neil')},
        'UPDATE app.t SET c = NULL',
        'DELETE FROM app.t',
        'alter table app.t add "d" int'
    );
    my $table = '"150994947"."OBJ# 1001"';
    is_deeply(
        redo_since($db, $lsn),
        [
            qq{INSERT INTO $table("COL 1", "COL 2") VALUES(1, 'O''Neil');},
            qq{UPDATE $table SET "COL 2" = NULL WHERE "COL 1" = 1 AND "COL 2" = 'O''Neil';},
            qq{DELETE FROM $table WHERE "COL 1" = 1 AND "COL 2" IS NULL;},
            'alter table app.t add "d" int',
        ],
        'options 2048'
    );
    is_deeply(
        [ redo_since($db, $lsn, OPTIONS => 16 + 64)->@[ 0, 2 ] ],
        [
            q{INSERT INTO "APP"."T"("ID", "C", "d") VALUES(1, 'O''Neil', NULL)},
q{DELETE FROM "APP"."T" WHERE "ID" = 1 AND "C" IS NULL AND ROWID = 'AAAAAAAAAAAAAAAAAB'},
        ],
        'options 80'
    );
};

subtest 'literals' => sub {
    my $db    = server();
    my @cases = (
        [ 'DECIMAL(38,10)',      '-1.1234567890',            '-1.123456789' ],
        [ 'DECIMAL(38)',         '9' x 38,                   '9' x 38 ],
        [ 'DECIMAL(4,2)',        '9.995',                    '10' ],
        [ 'BIGINT',              '-9223372036854775808',     '-9223372036854775808' ],
        [ 'DOUBLE',              '3.14159',                  '3.14159E0' ],
        [ 'CHAR(5)',             q{'ab '},                   q{'ab'} ],
        [ 'VARCHAR(5)',          "'a\0\n'",                  "'a\0\n'" ],
        [ 'VARBINARY(5)',        q{''},                      q{'0x'} ],
        [ 'BLOB',                '0x00ff',                   '0x00FF' ],
        [ 'CLOB',                q{REPEAT('x', 901)},        'OUT_CLOB' ],
        [ 'DATE',                q{DATE'0001-01-01'},        q{DATE'1-01-01'} ],
        [ 'TIMESTAMP',           q{'2026-03-04 5:06:07.50'}, q{TIMESTAMP'2026-03-04 05:06:07.5'} ],
        [ 'TIME WITH TIME ZONE', q{TIME'03:04:05 +05:45'},   q{TIME'03:04:05 +05:45'} ],
        [
            'INTERVAL YEAR(3) TO MONTH',
            q{INTERVAL '10-2' YEAR TO MONTH},
            q{INTERVAL '10-2' YEAR(3) TO MONTH}
        ],
    );
    for my $case (@cases) {
        my ($type, $given, $logged) = @$case;
        $db->sql('DROP TABLE IF EXISTS APP.V', "CREATE TABLE APP.V (C $type)");
        my $lsn = $db->lsn;
        $db->sql("INSERT INTO APP.V VALUES ($given)");
        is(redo_since($db, $lsn)->[0] =~ s/.*VALUES\((.*)\);/$1/sr, $logged, $type);
    }
};

subtest 'ROLL_BACK depends on the mined range' => sub {
    my $db = server(SHARE_SCN => 0);
    my ($lsn, $writer) = ($db->lsn, $db->session('a'));
    $writer->sql('SAVEPOINT S', 'INSERT INTO APP.T VALUES (1, NULL)');
    my $middle = $db->lsn;
    is($db->value('SELECT COUNT(*) FROM APP.T'), 0, 'others do not see open work');
    is($db->value('SELECT COUNT(*) FROM V$TRX WHERE START_LSN > 0'), 1, 'V$TRX does');
    $writer->sql('ROLLBACK TO SAVEPOINT S', 'INSERT INTO APP.T VALUES (2, NULL)');
    is($writer->error_of('INSERT INTO APP.T VALUES (3, NULL), (2, NULL)'), -6602, 'a duplicate');
    $writer->sql('COMMIT', 'DELETE FROM APP.T', 'ROLLBACK');
    is(flags_since($db, $lsn), '6/1 1/1 36/0 1/0 1/1 36/0 7/0 6/1 2/1 36/1', 'the whole');
    is(flags_since($db, $lsn, ENDSCN  => $middle), '6/0 1/0',     'without the rollback');
    is(flags_since($db, $lsn, OPTIONS => 2050),    '6/1 1/0 7/0', 'committed data only');
    is_deeply($db->sql('SELECT ID FROM APP.T'), [ [2] ], 'the table');

    $lsn = $db->lsn;
    $writer->sql('DELETE FROM APP.T');
    $db->sql('STANDIN CRASH');
    is(flags_since($db, $lsn),      '6/0 2/0', 'recovery logs no rollback');
    is($writer->error_of('COMMIT'), -70019,    'the writer is cut off');
};

subtest 'order and fragments' => sub {
    my $db = server(SEQ => 1, FILE_BYTES => 20_000);
    $db->sql('STANDIN FILL APP.T 500');
    my $select = 'SELECT SEQ, SCN FROM V$LOGMNR_CONTENTS WHERE OPERATION_CODE = 1';
    my %order  = map {
        $_ => join ' ',
            map { $_->[0] }
            mine($db, "$select $_")->@*
    } '', 'ORDER BY SCN', 'ORDER BY SCN, XID, SEQ', 'ORDER BY SEQ', $ORDER;
    is($order{$_}, join(' ', 2 .. 501), $_) for 'ORDER BY SCN, XID, SEQ', 'ORDER BY SEQ', $ORDER;
    isnt($order{$_}, $order{$ORDER}, "scrambled with [$_]") for '', 'ORDER BY SCN';
    cmp_ok(scalar uniq(map { $_->[1] } mine($db, $select)->@*), '<', 450, 'rows share SCNs');

    my $lsn = $db->lsn;
    $db->sql(q{INSERT INTO APP.T VALUES (1, REPEAT('中', 3000))});
    my $parts = redo_since($db, $lsn);
    is_deeply([ map { length } $parts->@[ 0, 1 ] ], [ 4000, 4000 ], 'fragments have 4000 bytes');
    ok((grep { !utf8::decode(my $copy = $_) } @$parts), 'and cut characters');
    like(join('', @$parts), qr/'(?:中){3000}'\);\z/, 'but lose nothing');
};

subtest 'refusals' => sub {
    my $db   = server(DESTINATIONS => 2);
    my @path = map { $_->[0] } $db->sql('SELECT PATH FROM V$ARCH_FILE')->@*;
    $db->sql('CREATE TABLE APP."t" ("id" INT)');
    is($db->error_of($_->[0]), $_->[1], $_->[0] =~ s{/.*/}{}r)
        for (
        [ 'SELECT SCN FROM V$LOGMNR_CONTENTS',          -2844 ],
        [ 'SELECT SEQ FROM V$LOGMNR_CONTENTS',          -2111 ],
        [ 'DBMS_LOGMNR.END_LOGMNR()',                   -2846 ],
        [ q{DBMS_LOGMNR.ADD_LOGFILE('DAMENG01.log')},   -4546 ],
        [ "DBMS_LOGMNR.ADD_LOGFILE('$path[0]')",        0 ],
        [ "DBMS_LOGMNR.ADD_LOGFILE('$path[1]')",        -2848 ],
        [ 'SELECT CURRENT_SCN FROM V$DATABASE',         -2111 ],
        [ 'SELECT * FROM V_$DATABASE',                  -2106 ],
        [ 'SELECT * FROM "setting"',                    -2106 ],
        [ 'SELECT ID FROM APP."t"',                     -2111 ],
        [ 'SELECT "id" FROM APP."t"',                   0 ],
        [ 'SELECT * FROM V$RLOG WHERE CUR_LSN > :last', -2007 ],
        [ 'SELECT HEX(CUR_LSN) FROM V$RLOG',            -2007 ],
        [ 'ALTER DATABASE SET ARCHIVELOG MODE',         -2007 ],
        );
    my $reader = $db->session('reader', UID => 'canal', PWD => 'canal', STANDIN_ADMIN => 0);
    is($reader->error_of('SELECT * FROM V$RLOG'), 0, 'with VTI');
    $db->sql('REVOKE VTI FROM CANAL');
    is($reader->error_of('SELECT * FROM V$RLOG'), -5504, 'without');
    $db->sql('STANDIN DROP CONNECTIONS');
    is($reader->error_of('SELECT 1'), -70019, 'a dropped connection');
};

subtest 'a writer that is killed in mid-statement' => sub {
    my $db     = server();
    my $lsn    = $db->lsn;
    my $script = write_file(scratch_dir() . '/sql',
        "\\c a manual\nINSERT INTO APP.T VALUES (1, NULL);\nSTANDIN FILL APP.T 1000000000;\n");
    my $writer = Canald::Process->start([ build_dir() . '/t/support/dm8-standin/dm8sql', $db->connection_string ],
        in => $script);
    my $path = $db->value('SELECT PATH FROM V$ARCH_FILE');
    wait_until('the archive to grow', sub { -s $path > 100_000 });
    $writer->end('KILL');
    $db->sql('INSERT INTO APP.T VALUES (1, NULL)');
    is(flags_since($db, $lsn), '6/1 1/1 36/1 6/0 1/0 7/0', 'is rolled back, and leaves no debris');
};

subtest 'partitions' => sub {
    my $db = server();
    $db->sql(
        'CREATE TABLE APP.P (ID INT PRIMARY KEY) PARTITION BY RANGE(ID) '
            . '(PARTITION A VALUES LESS THAN (10), PARTITION B VALUES LESS THAN (MAXVALUE))',
        'INSERT INTO APP.P VALUES (1), (11), (21)'
    );
    my $lsn = $db->lsn;
    $db->sql('ALTER TABLE APP.P SPLIT PARTITION B AT(20) INTO(PARTITION C,PARTITION D)',
        'TRUNCATE TABLE APP.P PARTITION(C) REUSE STORAGE');
    is(flags_since($db, $lsn), '6/0 1/0 1/0 5/0 7/0 6/0 5/0 7/0', 'only moved rows are logged');
    is_deeply($db->sql('SELECT ID FROM APP.P ORDER BY ID'), [ [1], [21] ], 'the table');
};

done_testing;
