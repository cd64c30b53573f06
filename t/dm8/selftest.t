# canalctl dm8 selftest on the stand-in: its findings, its report and what it leaves behind.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Canald::Process;
use JSON::PP qw(decode_json);
use Test::More;
use Time::HiRes qw(sleep);

sub start_selftest ($canald, %options) {
    my $dir     = scratch_dir();
    my @command = (build_dir() . '/canalctl', '-c', $canald->dir, qw(dm8 selftest));
    push @command, $options{instance} // 'example', $options{schema} // 'SCRATCH',
        '--user', $options{user} // 'SYSDBA', '--report', "$dir/report";
    push @command, '--all' if $options{all} // 1;
    my %env = (CANALD_DM8_PASSWORD => 'SYSDBA', ($options{env} // {})->%*);
    return {
        file    => "$dir/report",
        process => Canald::Process->start(\@command, out => "$dir/out", env => \%env)
    };
}

# Adds the exit status, the output, the report, and its findings as "LEVEL TEXT" by subject.
sub finish ($run) {
    $run->{status} = $run->{process}->finish(4 * patience());    # a run may take 30 s of CPU
    $run->{out}    = $run->{process}->output;
    $run->{report} = read_file($run->{file});
    for my $line (map { decode_json($_) } split /\n/, $run->{report}) {
        push $run->{lines}{$_}->@*, $line->{$_} for keys %$line;
        my $finding = $line->{finding} or next;
        $run->{found}{ $finding->{subject} } = "$finding->{level} $finding->{text}";
    }
    $run->{end} = $run->{lines}{end}[0];
    return $run;
}

sub selftest ($db, %keys) { return finish(start_selftest(canald_for($db, %keys))) }

sub finds ($run, %expected) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    like($run->{found}{$_}, $expected{$_}, $_) for sort keys %expected;
    return;
}

sub objects ($db) {
    return [ sort map { $_->[0] } $db->sql('SELECT NAME FROM SYS.SYSOBJECTS')->@* ];
}

sub uncommitted_ddl ($db) {
    $db->checkpoint->sql(map { "CALL DBMS_LOGMNR.ADD_LOGFILE('$_->[0]')" }
            $db->sql('SELECT PATH FROM V$ARCH_FILE')->@*);
    return $db->sql('CALL DBMS_LOGMNR.START_LOGMNR(OPTIONS => 2048)',
        'SELECT SQL_REDO FROM V$LOGMNR_CONTENTS WHERE OPERATION_CODE = 5 AND COMMIT_SCN IS NULL');
}

# Runs code while the selftest is in the first statement that holds this text.
sub during ($db, $canald, $text, $code, %options) {
    $db->set(HANG_ON => $text);
    my $run = start_selftest($canald, %options);
    $db->wait_for_note('hung');
    $code->($run);
    $db->set(HANG_ON => '');
    return $run;
}

my $COPES = qr/; [^;]*copy equals[^;]*$/;
my $STOPS = qr/; canald stops/;
my (%usual, %changed);

sub note_changes ($run) {
    my $plain = sub ($text) { return $text =~ s/\d+ (?:ms|KiB)|(?:it is|SCN) \d{4,}//gr };
    $changed{$_} ||= $plain->($run->{found}{$_}) ne $plain->($usual{$_})
        for grep { $usual{$_} } keys $run->{found}->%*;
    return $run;
}

# These two runs spend seconds in waiting, so they go on beside the others.
my $buffered    = new_dm8(ARCH_FLUSH_BUF_SIZE => 2);
my $at_first    = objects($buffered);
my $on_buffered = start_selftest(canald_for($buffered, 'canald.dm8.call.timeout.seconds' => 3));
my $old         = new_dm8(
    OLD_BUILD        => 1,
    LOG_BUFFER       => 1,
    COMPATIBLE_MODE  => 2,
    LOGMNR_PARSE_LOB => 1,
    ERROR_SHIFT      => -10000,
    LSN_SKEW         => -999,
    VERSION_STEP     => 2,
    SESSION_NUMBER   => 0,
    HANG_ON          => 'SET V = V + 1',
    FAIL_CODE        => -2007,
    FAIL_ON          => 'ALL_TAB_COLUMNS|SF_CHECK_SYSTEM|CALL DBMS|XID IN|STARTSCN => 1,'
        . '|V$RLOG_HISTORY|CANALD_SELFTEST WHERE ROWID',
);
my $on_old = start_selftest(canald_for($old));

subtest 'a server that takes the least convenient course' => sub {
    my $db     = new_dm8();
    my $before = objects($db);
    my $run    = selftest($db);
    %usual = $run->{found}->%*;
    is($run->{status}, 0, 'passes') or diag $run->{out};
    is_deeply(objects($db), $before, 'and leaves nothing behind');
    like($run->{out}, qr/^ok +float rounding: .*every digit/m, 'findings are printed');
    finds(
        $run,
        ARCH_FLUSH_BUF_SIZE                 => qr/^ok .*\b0\b.*archives/,
        ALL_CONSTRAINTS                     => qr/^ok .* may use/,
        DBA_CONSTRAINTS                     => qr/^ok .*is refused/,
        'ADD_LOGFILE with a bound argument' => qr/^ok .*refuses it/,
        'column list'                       => qr/^ok .* 63 columns, without SEQ/,
        'braces in a connection string'     => qr/^ok .*keeps/,
        'COMMITs without START'             => qr/^ok .*\bsome\b/,
        'mining by XID'                     => qr/^warning .*rows out.*by SCN/,
        'V$TRX.START_LSN'                   => qr/^ok /,
        'DATA_OBJV#'                        => qr/^ok /,
        'SESSION#'                          => qr/^ok /,
        'a purged range'                    => qr/^ok .* in silence/,
        'V$RLOG.FILE_LSN'                   => qr/^ok .*archives reach/,
        'SELECT by ROWID'                   => qr/^ok .*logged row/,
        catalog                             => qr/^ok .*length in characters/,
        'INTERVAL text'                     => qr/^ok INTERVAL/,
        'values in a snapshot'              => qr/^ok /,
        fragments                           => qr/^ok [1-9]/,
        'LOBs in before images'             => qr/^ok WHERE lacks .*short LOB$COPES/,
        'a long LOB'                        => qr/^ok .*placeholder.*$COPES/,
        'a partial LOB write' => qr/^ok \D*1 INSERT, 1 of code 13, 2 of code 14$COPES/,
        'an infinite float'   => qr/^ok .*SPECIAL_DOUBLE$COPES/,
        'a virtual column'    => qr/^ok WHERE .*$COPES/,
        'nested comments'     => qr/^warning not tried/,
        'EXCHANGE PARTITION'  => qr/^ok \D*1 DDL$STOPS/,
        'TRUNCATE CASCADE'    => qr/^ok \D*1 DDL$STOPS/,
        map { $_ => qr/^warning not tried/ } 'LONGTEXT', 'backticks', 'FLASHBACK TABLE', 'SQLCancel'
    );
    is_deeply([ grep { /^error / && $usual{$_} !~ /^ok / } keys %usual ], [], 'error numbers');

    my $lines = $run->{lines};
    like($lines->{canald}[0],                   qr/^\d+\.\d+/, "the report has canald's version");
    like($lines->{versions}[0]{SQL_DRIVER_VER}, qr/stand-in/,  "the driver's");
    like($lines->{versions}[0]{BANNER},         qr/^\d+-20251113-[-\d]+$/, "the server's");
    is($lines->{settings}[0]{RLOG_APPEND_LOGIC}, 2,  'its settings');
    is(scalar $lines->{columns}[0]->@*,          63, "and the view's columns");
    my $replay = run([ build_dir() . '/canalctl', qw(dm8 replay), $run->{file} ]);
    like($replay->{out}, qr/"V":"O'Neil, .*"database":"SCRATCH"/, 'its rows can be replayed');
    like($replay->{err}, qr/rows-missing/, 'up to the first change without rows');
};

subtest 'a server that is more obliging, in MySQL mode' => sub {
    my $db = new_dm8(
        SEQ                 => 1,
        COMPATIBLE_MODE     => 4,
        ENABLE_FLASHBACK    => 1,
        LOGMNR_PARSE_LOB    => 1,
        LOB_CONTENT         => 1,
        LOBS_IN_WHERE       => 2,
        LOB_WRITES          => 2,
        BARE_COMMITS        => 0,
        XID_CONDITION       => 'WORKS',
        BOUND_ARGUMENTS     => 1,
        TAKES_BRACES        => 1,
        CANCEL_WORKS        => 1,
        FRAGMENT_CHARACTERS => 1,
        HANG_ON             => 'SET V = V + 1',
    );
    $db->set(NESTED_C_STYLE_COMMENT => 1)->sql('GRANT SELECT ON SYS.DBA_CONSTRAINTS TO CANAL');
    my $run = note_changes(selftest($db->set(DDL_AUTO_COMMIT => 0)));
    is($run->{status}, 0, 'passes') or diag $run->{out};
    is_deeply(uncommitted_ddl($db), [], 'and commits its DDL, also where the server does not');
    finds(
        $run,
        DBA_CONSTRAINTS                          => qr/may use/,
        'ADD_LOGFILE with a bound argument'      => qr/takes it/,
        'column list'                            => qr/64 columns, with SEQ/,
        'braces in a connection string'          => qr/takes them off/,
        'COMMITs without START'                  => qr/^ok .*\bnone\b/,
        SQLCancel                                => qr/^ok it ends/,
        'mining by XID'                          => qr/^ok .* and 0 others/,
        "a commit at a snapshot's LSN"           => qr/^ok AS OF SCN includes/,
        'LOBs in before images'                  => qr/^ok WHERE has a short LOB$COPES/,
        'a long LOB'                             => qr/^ok .*redo has its content$COPES/,
        'a long LOB that an UPDATE does not set' => qr/^ok WHERE has its content$COPES/,
        'a partial LOB write'                    => qr/^ok .*$STOPS/,
        'FLASHBACK TABLE'                        => qr/^ok .*$STOPS/,
        map { $_ => qr/^ok .*$COPES/ } 'nested comments',
        qw(backticks MEDIUMTEXT LONGTEXT MEDIUMBLOB LONGBLOB)
    );
};

subtest 'a server whose redo log lacks rows' => sub {
    my $db = new_dm8(
        HIDDEN_CODES => 1 << 1 | 1 << 3,
        FAIL_CODE    => -2007,
        FAIL_ON      => 'LOGFILENAME =>|POSITION FROM ALL_CONS|ALL_CONSTRAINTS WHERE 1'
            . '|FILE_LSN|ALL_CONSTRAINTS WHERE CONSTRAINT_TYPE',
    );
    my $before = objects($db);
    my $run    = note_changes(selftest($db));
    is($run->{status},    1,                              'fails');
    is($run->{end}{text}, 'the trials came to their end', 'but only after all the trials');
    like($run->{out}, qr/^FAILED +INT: .* row \d .*not delivered/m, 'the terminal says how');
    is_deeply(objects($db), $before, 'and leaves nothing behind');
    finds(
        $run,
        INT                          => qr/^FAILED .*copy does not match/,
        'COMMITs without START'      => qr/^FAILED/,
        ALL_CONS_COLUMNS             => qr/^FAILED/,
        catalog                      => qr/^FAILED/,
        'ADD_LOGFILE with a literal' => qr/refuses it/,
    );
};

subtest 'a slow server that hides DDL, pads, and misstates numbers' => sub {
    my $db   = new_dm8(HIDDEN_CODES => 1 << 5, LOG_PADS => 1, LSN_SKEW => 9);
    $db->set(VERSION_STEP => 0, SESSION_NUMBER => 7);
    my $slow = sub (@) {
        for my $call (qw(END_LOGMNR START_LOGMNR)) {    # on to the next trial's run
            $db->set(HANG_ON => $call);
            $db->wait_for_note('hung');
        }
        sleep 0.6;
    };
    my $run = note_changes(finish(during($db, canald_for($db), 'STARTSCN => 1,', $slow)));
    finds(
        $run,
        'V$TRX.START_LSN'      => qr/^warning \D*\d+.*START/,
        'V$RLOG.FILE_LSN'      => qr/^warning .*below a commit/,
        'DATA_OBJV#'           => qr/^FAILED .* VERSION 0\D+0\b/,
        'SESSION#'             => qr/^FAILED .*two sessions/,
        'poll cost'            => qr/^warning \d{3,} ms/,
        'values in a snapshot' => qr/^warning CHAR\(10\) is ab {8} .*stream.* ab .*snapshot/,
        'EXCHANGE PARTITION'   => qr/^FAILED no change.*row 4 .*not delivered/,
        'TRUNCATE CASCADE'     => qr/^FAILED .*table\D* 0 rows.*copy\D* 1\b/,
    );
    $changed{'poll cost'} = 1;    # on a loaded machine it may have been slow before, too
};

subtest 'a server that gives part of a transaction by its XID' => sub {
    my %expected = (
        1 => qr/^FAILED .*rows out.*lose rows/,
        6 => qr/^warning .*rows out.*by SCN/,
    );
    for my $code (sort keys %expected) {
        my $db   = new_dm8(XID_CONDITION => 'WORKS');
        my $hide = sub ($run) {
            $db->set(HIDDEN_CODES => 1 << $code);
            $db->set(HANG_ON      => 'OR (SCN >=');
            $db->wait_for_note('hung');
            $db->set(HIDDEN_CODES => 0);
            $run->{process}->signal('INT');
        };
        finds(finish(during($db, canald_for($db), 'XID IN', $hide)),
            'mining by XID' => $expected{$code});
    }
};

subtest 'commits that wait in ARCH_FLUSH_BUF_SIZE' => sub {
    my $run = note_changes(finish($on_buffered));
    is($run->{status}, 1, 'fail the selftest');
    finds($run, ARCH_FLUSH_BUF_SIZE => qr/^FAILED \D*2\b.*commit.* not in/);
    like($run->{out}, qr/MODIFY ARCHIVELOG .*ARCH_FLUSH_BUF_SIZE=0/, 'with the remedy');
    unlike($run->{report}, qr{/arch1}, 'whose path is not in the report');
    is_deeply(objects($buffered), $at_first, 'nothing is left behind');
};

subtest 'an old build in Oracle mode, with other error numbers' => sub {
    my $run = note_changes(finish($on_old));
    is($run->{status}, 0, 'passes') or diag $run->{out};
    finds(
        $run,
        'float rounding'        => qr/^ok .*rounds$COPES/,
        'values in a snapshot'  => qr/^ok /,
        'rollback after a poll' => qr/^ok .*$COPES/,
        'a DATE with a time'    => qr/^ok .*has the time$COPES/,
        'a long LOB'            => qr/^ok .*only its id.*$COPES/,
        ALL_TAB_COLUMNS         => qr/^warning .*is refused/,
        SF_CHECK_SYSTEM_PACKAGE => qr/is refused/,
        'ADD_LOGFILE by CALL'   => qr/refuses it/,
        'mining by XID'         => qr/^warning .*refuse.*by SCN/,
        'a purged range'        => qr/refuses it/,
        SQLCancel               => qr/^warning .*not end/,
        'error -2844'           => qr/^warning .* gives another/,
        'V$RLOG.FILE_LSN'       => qr/^warning .*archives.*below/,
        'SELECT by ROWID'       => qr/^warning .*refuses it/,
        'DATA_OBJV#'            => qr/^warning \D*0\D+1\D+VERSION 0\D+2\b/,
        'SESSION#'              => qr/^warning .*COMMIT lacks/,
        catalog                 => qr/^warning .*no length/,
    );
    my ($finding) = grep { $_->{subject} eq 'error -2844' } $run->{lines}{finding}->@*;
    is($finding->{error}{number}, -12844, 'the report has the number that came instead');
};

# Each name and text of the user's has ZQX in it, in any case or in hex, and each number 18273645.
sub marked_server (%settings) {
    my $db = new_dm8(DB_MAGIC => 918273645, %settings);
    $db->sql(
        'CREATE USER ZQXREADER IDENTIFIED BY "zqxpassword"',
        map({ "GRANT $_ TO ZQXREADER" } 'CREATE SESSION', 'SOI', 'VTI', 'EXECUTE ON DBMS_LOGMNR'),
        'CREATE USER ZQXWRITER IDENTIFIED BY "zqxsecret"',
        'GRANT DBA TO ZQXWRITER',
        'CREATE SCHEMA ZQXSHOP',
        'CREATE TABLE ZQXSHOP.ZQXORDERS (ZQXID INT PRIMARY KEY, ZQXNOTE VARCHAR(99))',
    );
    return $db;
}

sub marked_canald ($db, %keys) {
    my $ini = scratch_dir() . '/odbc.ini';
    write_file($ini, "[zqxdsn]\nDriver = " . $db->driver . "\n");
    my ($port) = $db->address =~ /(\d+)$/;
    symlink $db->{dir}, "$ENV{DM8_STANDIN_HOME}/zqxhost-$port";
    my %instance = (
        'canald.source'      => 'dm8',
        'canald.dm8.dsn'     => 'zqxdsn',
        'canald.dm8.options' => 'SSL_PWD=zqxoption;',
        'master.address'     => "zqxhost:$port",
        dbUsername           => 'ZQXREADER',
        dbPassword           => 'zqxpassword',
        'filter.regex'       => 'ZQXSHOP\..*',
    );
    return (
        Canald::Daemon->new(instances => { zqxinstance => { %instance, %keys } }),
        instance => 'zqxinstance',
        schema   => 'ZQX"SCRATCH',
        user     => 'ZQXWRITER',
        env      => { CANALD_DM8_PASSWORD => 'zqxsecret', ODBCINI => $ini },
    );
}

sub holds_nothing ($run, $db) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my ($port) = $db->address =~ /(\d+)$/;
    my $where  = qr/(?<!:\d\d\.)\b$port\b(?! ms)|\Q$ENV{DM8_STANDIN_HOME}\E|ARCHIVE_LOCAL|\.so\b/;
    my @leaks  = grep { /zqx|[57]a[57]1[57]8|18273645|$where/i } split /\n/, $run->{report};
    is_deeply(\@leaks, [], "the report holds nothing of the user's");
    return;
}

subtest 'other sessions write meanwhile' => sub {
    my $db = marked_server(DDL_AUDIT => 'zqx audit', NAMED_SCHEMAS => 1);
    $db->session('old')->sql(q{INSERT INTO ZQXSHOP.ZQXORDERS VALUES (1, 'zqx old')});
    $db->sql('STANDIN SWITCH', insert(1), 'STANDIN PURGE');
    my ($canald, %options) = marked_canald($db);
    my $meddle = sub (@) {
        $db->session('old')->sql('COMMIT');
        $db->sql(
            q{INSERT INTO ZQXSHOP.ZQXORDERS VALUES (2, 'zqx new')},
            'ALTER TABLE ZQXSHOP.ZQXORDERS ADD ZQXMORE INT',
            'CREATE TABLE ZQXSHOP.CANALD_SELFTEST (ZQXID INT PRIMARY KEY)',
            'INSERT INTO ZQXSHOP.CANALD_SELFTEST VALUES (7)',
            map { "STANDIN INJECT $_" } q{5 'ALTER TABLE ZQXSHOP.ZQXORDERS ZQX FROBNICATE'},
            q{5 'FLASHBACK TABLE ZQXSHOP.CANALD_SELFTEST TO LSN 1'},
            q{255 ON ZQXSHOP.ZQXORDERS 'zqx'},
            q{14 'zqx piece'},
            q{1 ON ZQXSHOP.ZQXORDERS SSN 3 CSF 'zqx fragment'}
        );
        $db->set(HANG_ON => '1.23456789012345');
        $db->wait_for_note('hung');
        $db->sql(q{INSERT INTO "ZQX""SCRATCH".CANALD_SELFTEST VALUES (9, 918273645)});
    };
    my $run = finish(during($db, $canald, 'SET V = 7', $meddle, %options));
    is($run->{status}, 0, 'the selftest passes, with an account that may read no table')
        or diag $run->{out};
    finds(
        $run,
        'many rows in one statement' => qr/^ok .*$COPES/,
        'a long LOB'                 => qr/^ok .*$COPES/,
        'float rounding'             => qr/^warning not tried.*another session/
    );
    like($run->{report}, qr/INSERT INTO \\"SCRATCH\\"\.\\"OBJ# /,   'its own rows are reported');
    like($run->{report}, qr/"SQL_REDO_HEX":"\w*225343524154434822/, 'with the alias in hex too');
    holds_nothing($run, $db);
};

subtest 'a selftest that cannot start still writes its report' => sub {
    my $db  = marked_server();
    my $try = sub ($status, $text, $keys, %change) {
        my ($canald, %options) = marked_canald($db, %$keys);
        my $run = finish(start_selftest($canald, %options, %change));
        is_deeply([ $run->{status}, $run->{end}{text} ], [ $status, $text ], $text);
        holds_nothing($run, $db);
        return $run;
    };
    $try->(78, 'the configuration cannot be used', { 'canald.dm8.poll.ms' => 'zqx' });
    my $connect = "the instance's account cannot connect";
    like($try->(1, $connect, { 'master.address' => 'zqxnowhere:1' })->{out},
        qr/zqxnowhere/, 'only the terminal has the text of the error');
    is($try->(1, $connect, { dbPassword => 'zqxwrong' })->{end}{error}{number},
        -2501, 'the report has its number');
    $try->(1, 'the scratch schema cannot be used', {}, user => 'ZQXNOBODY');
    $db->sql('CREATE TABLE ZQXSHOP.CANALD_SELFTEST_2 (ID INT)');
    $try->(1, 'the scratch schema cannot be used', {}, schema => 'ZQXSHOP');
    is($db->error_of('SELECT ID FROM ZQXSHOP.CANALD_SELFTEST_2'), 0, 'a table in its way stays');
    $db->set(RLOG_APPEND_LOGIC => 1);
    my $run = $try->(1, 'a precondition does not hold', {});
    finds($run, RLOG_APPEND_LOGIC => qr/^FAILED/);
    is($run->{lines}{settings}[0]{RLOG_APPEND_LOGIC}, 1, 'with its value');

    $db->set(RLOG_APPEND_LOGIC => 2);
    my $result = canald_for($db)->ctl(qw(dm8 selftest example S --report -));
    like($result->{err}, qr/schema.*--user/, 'an account that may not write is told so');
    is(scalar(grep { !/^\{.*\}$/ } split /\n/, $result->{out}), 0, '- is the report alone');
    like(
        canald_for($db)->ctl(qw(dm8 selftest example S --report /nowhere/r))->{err},
        qr/cannot create/,
        'a report that cannot be written is said at once'
    );
};

subtest 'a selftest that is broken off' => sub {
    my $db = marked_server();
    $db->sql(q{INSERT INTO ZQXSHOP.ZQXORDERS VALUES (1, 'zqx')});
    my $before = objects($db);
    my %ways   = (
        'by an interrupt'             => sub ($run) { $run->{process}->signal('INT') },
        'by lost connections'         => sub ($run) { $db->sql('STANDIN DROP CONNECTIONS') },
        "amid another session's rows" => sub ($run) {
            $db->sql('INSERT INTO "ZQX""SCRATCH".CANALD_SELFTEST VALUES ' . join ', ',
                map { "($_, 918273645)" } 101 .. 700);
            $db->set(DROP_AFTER_ROWS => 30);    # after the first fetch
        },
    );
    for my $way (sort keys %ways) {
        my ($canald, %options) = marked_canald($db);
        $options{schema} = 'ZQXSHOP' if $way =~ /interrupt/;
        my $run = finish(during($db, $canald, 'SAVEPOINT S', $ways{$way}, %options));
        is_deeply([ $run->{status}, $run->{end}{text} ], [ 1, 'the trials were broken off' ], $way);
        is_deeply(objects($db), $before, 'drops all that it made, and nothing else');
        holds_nothing($run, $db);
    }
    is($db->value('SELECT COUNT(*) FROM ZQXSHOP.ZQXORDERS'), 1, 'a schema in use keeps its rows');
};

subtest 'an instance that follows every schema' => sub {
    my $db     = new_dm8(COMPATIBLE_MODE => 4, FAIL_CODE => -2007, FAIL_ON => 'SELECT "W" FROM');
    $db->set(NESTED_C_STYLE_COMMENT => 1);
    my $canald = follow($db);
    my $client = $canald->client;
    my $garble = sub (@) {
        $db->sql(q{STANDIN INJECT 1 ON SCRATCH.CANALD_SELFTEST 'what no reader can read'});
    };
    my $run = finish(during($db, canald_for($db), 'SET V = 7', $garble, all => 0));
    is($run->{status}, 0, 'the selftest passes') or diag $run->{out};
    finds(
        $run,
        'nested comments' => qr/^warning .*; not compared.*SELECT/,
        backticks         => qr/^ok /,
        map { $_ => qr/^warning not tried.*--all/ } 'TRUNCATE CASCADE', 'a partial LOB write'
    );
    $db->sql(insert(4711));
    is_deeply(ids_through($client, 4711), [4711], 'it is not stopped, and gets none of those rows');
};

is(join(', ', grep { !$changed{$_} } sort keys %usual),
    '', 'each finding changes with some server above');

done_testing;
