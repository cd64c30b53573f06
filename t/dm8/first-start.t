# canald works with what scripts/dm8-prepare.sql sets up, and without what a DM8 server may refuse.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Test::More;

sub succeeds ($canald, @command) {
    my $result = $canald->ctl(@command);
    is($result->{status}, 0, "$command[0] succeeds") or diag $result->{out}, $result->{err};
    return $result->{out};
}

sub columns_of_next_row ($canald) {
    my $entries = $canald->client->entries_with_rows(1, ack => 1);
    my ($row) = map { ($_->{body}{rowDatas} // [])->@* } @$entries;
    return $row->{afterColumns};
}

sub key_of_next_row ($canald) {
    return [ map { $_->{isKey} ? $_->{name} : () } columns_of_next_row($canald)->@* ];
}

# As a server is when it has just been installed.
my %UNPREPARED =
    (ARCH_MODE => 0, DESTINATIONS => 0, PACKAGE => 0, RLOG_APPEND_LOGIC => 0, RLOG_IGNORE_TABLE_SET => 0);

for my $grant ('SELECT ANY TABLE', 'SELECT ON APP.T') {
    subtest "the script, with $grant" => sub {
        my $db = Canald::Dm8->new(bare => 1, schema => 'APP', set => \%UNPREPARED);
        $db->sql(
            'CREATE SCHEMA COPY',
            map({ "CREATE TABLE $_ (ID INT PRIMARY KEY, C VARCHAR(9 CHAR))" } qw(APP.T APP.U COPY.T)),
            insert(1),
            'INSERT INTO COPY.T (ID) VALUES (1), (2)',
            map { s/SELECT ANY TABLE/$grant/r } Canald::Dm8->preparation
        );
        my $canald = canald_for($db, 'filter.regex' => 'APP\.T');
        succeeds($canald, qw(check example));
        $canald->start;
        $db->wait_for_reader;
        $db->sql(insert(2), 'INSERT INTO APP.U (ID) VALUES (3)');
        is_deeply(key_of_next_row($canald), ['ID'], 'a change arrives with its key');
        succeeds($canald, qw(snapshot example APP.T));
        is_deeply([ grep { $_ == 1 } ids_through($canald->client, 1)->@* ], [1], 'so does an old row');
        like(
            succeeds($canald, qw(verify example --target), 'odbc:' . $db->connection_string, qw(--map APP.*=COPY.*)),
            qr/APP\.T/, 'and compares the table'
        );
        my $reader = $db->session('reader', UID => 'CANAL', PWD => 'canal', STANDIN_ADMIN => 0);
        is($reader->error_of('SELECT OWNER FROM DBA_CONSTRAINTS'), -5504, 'with no DBA_ view');
    };
}

for my $refused ('', 'SYSCONS') {
    subtest "a key that the account cannot see, with [$refused] refused" => sub {
        my $db = new_dm8(FAIL_ON => $refused, FAIL_CODE => -5504);
        $db->sql('CREATE TABLE APP.HEAP (ID INT)',
            'REVOKE SELECT ANY TABLE FROM CANAL', 'GRANT SELECT ON APP.HEAP TO CANAL');
        my $canald = canald_for($db);
        my @grants = $canald->ctl(qw(check example))->{out} =~ /(GRANT [^;]*);/g;
        is_deeply(\@grants, ['GRANT SELECT ON "APP"."T" TO canal'], 'check names the grant');
        $canald->start;
        $db->wait_for_reader;
        $db->sql(insert(1));
        like($canald->wait_for_stop, qr/APP\.T.*lacks SELECT/, 'no row goes out without its key');
        $db->sql(@grants);
        succeeds($canald, qw(resume example));
        is_deeply(key_of_next_row($canald), ['ID'], 'and the grant fixes that');
    };
}

subtest 'tables outside the filter, which the account cannot read' => sub {
    my $db = new_dm8();
    $db->sql(
        'CREATE SCHEMA O', 'REVOKE SELECT ANY TABLE FROM CANAL', 'GRANT SELECT ON APP.T TO CANAL',
        'CREATE TABLE O.K (ID INT PRIMARY KEY, X TEXT)', 'CREATE TABLE O.H (ID INT, X TEXT)',
    );
    my $canald = follow($db, 'filter.regex' => 'APP\..*');
    $db->sql(
        map({ "INSERT INTO O.$_ VALUES (1, REPEAT('x', 2000))" } qw(K H)),
        'ALTER TABLE O.K ADD D DATE', 'UPDATE O.K SET ID = 2',
        'CREATE TABLE O.C AS SELECT * FROM O.H', 'TRUNCATE TABLE O.H', insert(7),
    );
    is_deeply(ids_through($canald->client, 7), [7], 'stop nothing');
    succeeds($canald, qw(check example));
};

subtest 'names that a client has stored in another encoding' => sub {
    my $db     = new_dm8();
    my @tables = (qq{"\xB1\xED".T}, qq{O."\xB1\xED"}, 'O.C');
    $db->sql('CREATE SCHEMA O', qq{CREATE SCHEMA "\xB1\xED"});
    $db->sql("CREATE TABLE $_ (ID INT PRIMARY KEY)") for @tables;
    $db->sql(qq{ALTER TABLE O.C ADD "\xC1\xD0" INT}, 'ALTER TABLE O.C ADD Z INT');
    is_deeply(
        [ sort(canald_for($db)->findings =~ /^failed [^:]+: (\S+) .*UTF-8.*Rename/mg) ],
        [ 'O.C', 'O.\xb1\xed', '\xb1\xed.T' ],
        'check names those tables if they are included'
    );
    my $canald = follow($db, 'filter.regex' => 'APP\.T,O\.C');
    $db->sql(map({ "INSERT INTO $_ VALUES (1)" } @tables[ 0, 1 ]), insert(7));
    is_deeply(ids_through($canald->client, 7), [7], 'the others stop nothing');
    succeeds($canald, qw(snapshot example APP.T));
    is_deeply(ids_through($canald->client, 7), [7], 'nor a snapshot');
    $db->sql('INSERT INTO O.C (ID) VALUES (1)');
    like($canald->wait_for_stop, qr/O\.C.*UTF-8/, 'an included one stops at its row');
};

subtest 'partitions, which the catalog lists as tables' => sub {
    my $db = new_dm8();
    $db->sql( 'CREATE TABLE APP.P (ID INT PRIMARY KEY) PARTITION BY RANGE(ID) '
            . '(PARTITION A VALUES LESS THAN (10), PARTITION B VALUES LESS THAN (MAXVALUE))');
    like(succeeds(canald_for($db), qw(check example)), qr/\b2 of 2\b/, 'and skips them');
};

my $OPTIONAL = join '|', qw(SF_CHECK_SYSTEM_PACKAGE ALL_TAB_COLUMNS SF_GET_UNICODE_FLAG), 'CONTENTS WHERE 1 = 0';
for my $case (
    [ 'what is optional is unknown',  FAIL_ON    => "$OPTIONAL|PID <=|V\$VERSION", FAIL_CODE => -2106 ],
    [ 'what is optional times out',   FAIL_ON    => $OPTIONAL,           FAIL_CODE => -608 ],
    [ 'a timeout hides SEQ',          FAIL_ON    => $OPTIONAL,           SEQ       => 1 ],
    [ 'SEQ is a syntax error',        FAIL_ON    => 'SEQ,',              FAIL_CODE => -2007 ],
    [ 'a block is a syntax error',    FAIL_ON    => 'BEGIN DBMS_LOGMNR', FAIL_CODE => -2007 ],
    [ 'a named file is an error',     FAIL_ON    => 'LOGFILENAME',       FAIL_CODE => -2007 ],
    [ 'the view has SEQ and no more', VIEW_LACKS => 'RS_ID,RBASQN,RBABLK,RBABYTE', SEQ => 1 ],
    [ 'a path holds SQL',             DIRECTORY  => q{/it''s''); END; --?} ],
    [ 'a path holds backslashes',     DIRECTORY  => 'D:\\dm\\' ],
    [ 'backslashes are escapes',      DIRECTORY  => 'D:\\dm\\', BACKSLASH_ESCAPE => 1 ],
    )
{
    my ($name, @settings) = @$case;
    subtest $name => sub {
        my $db = new_dm8()->set(@settings);
        $db->sql('ALTER TABLE APP.T ADD D VARCHAR(9 CHAR)');
        my $canald = canald_for($db);
        succeeds($canald, qw(check example));
        $canald->start;
        $db->wait_for_reader;
        $db->session('a')->sql(insert(99), 'ROLLBACK', map({ insert($_) } 1 .. 20), 'COMMIT');
        is_deeply(ids_through($canald->client, 20), [ 1 .. 20 ], 'rows come in order');
    };
}

subtest 'a connection that is lost in an optional query' => sub {
    my $db = new_dm8(HANG_ON => 'ALL_TAB_COLUMNS');
    $db->sql('ALTER TABLE APP.T ADD D VARCHAR(9 CHAR)');
    my $canald = canald_for($db)->launch;
    $db->wait_for_note('hung');
    $db->sql('STANDIN DROP CONNECTIONS');
    $db->set(HANG_ON => '')->wait_for_reader;
    like($canald->log_text, qr/ALL_TAB_COLUMNS.*-70019/, 'is an error');
    $canald->wait_for_log(qr/listening on/);
    $db->sql(insert(1));
    is(columns_of_next_row($canald)->[2]{mysqlType}, 'VARCHAR(9 CHAR)', 'and the query is made again');
};

subtest 'a missing package, without SF_CHECK_SYSTEM_PACKAGE' => sub {
    my $db = new_dm8(PACKAGE => 0, FAIL_ON => 'SF_CHECK_SYSTEM_PACKAGE', FAIL_CODE => -2007);
    like(canald_for($db)->ctl(qw(check example))->{out}, qr/SP_CREATE_SYSTEM_PACKAGES/, 'has its remedy');
};

subtest 'a view without a column that is essential' => sub {
    my $canald = canald_for(new_dm8(VIEW_LACKS => 'ROLL_BACK'));
    like($canald->ctl(qw(check example))->{out}, qr/V\$LOGMNR_CONTENTS.*ROLL_BACK/,
        'check names it');
    like($canald->start->wait_for_stop, qr/ROLL_BACK.*\[dm8-column-missing\]/, 'and so does a stop');
};

subtest 'a mining run that was left open' => sub {
    my $db  = new_dm8(RUN_LEFT_OPEN => 1);
    my $scn = $db->lsn + 1;
    $db->sql(insert(7));
    like(succeeds(canald_for($db), qw(dm8 capture example -), "--from=$scn"), qr/VALUES\(7/, 'after ending it');
};

for my $case ([ START_LOGMNR => -2845 ], [ ADD_LOGFILE => -2848 ]) {
    my ($procedure, $code) = @$case;
    subtest "$procedure gives $code, and ending the run does not help" => sub {
        my $db = new_dm8(FAIL_ON => $procedure, FAIL_CODE => $code, TRACE => 1);
        like(canald_for($db)->ctl(qw(check example))->{out}, qr/failed +archives.*$code/, 'check reports it');
        is_deeply(
            [ read_file("$db->{dir}/calls") =~ /($procedure|END_LOGMNR)/g ],
            [ 'END_LOGMNR', ($procedure, 'END_LOGMNR') x 2 ],
            'after one more try'
        );
    };
}

done_testing;
