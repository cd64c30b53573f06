# A LOB that DM8's redo log lacks is read back, or stops the instance. It is never shown as NULL.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Test::More;

my $TEXT = '文' x 30_000;

sub with_lobs (%keys) {
    my $db = new_dm8();
    $db->sql('CREATE TABLE APP.L (K VARCHAR(30), N INT, C CLOB, B BLOB, PRIMARY KEY (K, N))',
        'CREATE TABLE APP.KEYLESS (N INT, C CLOB)');
    return $db, follow($db, %keys);
}

sub insert_lobs ($key, $number) {
    return "INSERT INTO APP.L VALUES ('$key', $number, '$TEXT', 0x" . '00FF' x 1000 . ')';
}

# The names of the columns that the last row marks as updated.
sub updated ($entries) {
    my @rows = map { ($_->{body}{rowDatas} // [])->@* } @$entries;
    return join ' ', map { $_->{name} } grep { $_->{updated} } $rows[-1]{afterColumns}->@*;
}

# The reader's statements that match, since TRACE was set.
sub calls ($db, $pattern) {
    return scalar grep { /$pattern/ } split /\n/, read_file("$db->{dir}/calls");
}

subtest 'turned off' => sub {
    my ($db, $canald) = with_lobs('canald.dm8.read.lobs' => 'false');
    my $client = $canald->client;
    $db->sql(insert_lobs('a', 1), q{INSERT INTO APP.L VALUES ('b', 1, 'short', NULL)});
    is_deeply(
        $client->wait_for_rows(2, ack => 1),
        [ { K => 'a', N => 1 }, { K => 'b', N => 1, C => 'short', B => undef } ],
        'only what is in the row is delivered'
    );
    for my $in_where (0 .. 2) {
        $db->set(LOBS_IN_WHERE => $in_where, LOGMNR_PARSE_LOB => $in_where % 2);
        $db->sql("UPDATE APP.L SET N = N + 1, C = '$TEXT' WHERE K = 'a'");
        is_deeply(
            [ $client->wait_for_changes(1, ack => 1)->[0]->@{qw(before after)} ],
            [ { K => 'a', N => $in_where + 1 }, { K => 'a', N => $in_where + 2 } ],
            "an update, with LOBS_IN_WHERE $in_where"
        );
    }
    $db->sql("UPDATE APP.L SET C = '$TEXT' WHERE K = 'b'");
    ok(!exists $client->wait_for_rows(1)->[0]{C}, 'the old value does not pass for the new');
};

subtest 'read back' => sub {
    my ($db, $canald) = with_lobs();
    my $client = $canald->client;
    $db->sql(insert_lobs(q{x'' OR ''1''=''1}, 1));
    is_deeply(
        $client->wait_for_rows(1, ack => 1),
        [ { K => q{x' OR '1'='1}, N => 1, C => $TEXT, B => "\0ÿ" x 1000 } ],
        'by a key that would break SQL text'
    );
    $db->sql('CREATE TABLE APP.OLD (D DATE PRIMARY KEY, C CLOB)');
    my $zeros = 'x' x 4090 . "\0" x 70_000 . 'y';
    $db->sql("INSERT INTO APP.OLD VALUES ('0033-04-03', '$zeros')");
    ok($client->wait_for_rows(1, ack => 1)->[0]{C} eq $zeros, 'by an early date, with its NULs');

    $canald->stop;
    $db->sql(
        insert_lobs('gone', 1),
        q{DELETE FROM APP.L WHERE K = 'gone'},
        insert_lobs('changed', 1),
        q{UPDATE APP.L SET C = REPEAT('n', 2000) WHERE K = 'changed'},
    );
    my $rows = $canald->start->client->wait_for_rows(4, ack => 1);
    is_deeply($rows->[0], { K => 'gone', N => 1 }, 'nor from a row that is gone');
    is($rows->[2]{C}, 'n' x 2000, 'the value is the current one');

    $canald->stop;
    $db->sql("INSERT INTO APP.L VALUES ('d', 1, '$TEXT', NULL)", 'DROP TABLE APP.L', insert(1));
    is_deeply(
        $canald->start->client->wait_for_rows(2),
        [ { K => 'd', N => 1, B => undef }, { ID => 1, C => undef } ],
        'nor from a table that is gone'
    );
};

subtest 'an UPDATE has the LOBs that it does not set' => sub {
    my ($db, $canald) = with_lobs();
    my $client = $canald->client;
    $db->sql('CREATE TABLE APP.U (ID INT PRIMARY KEY, N INT, C CLOB, S TEXT, B BLOB)',
        "INSERT INTO APP.U VALUES (1, 0, '$TEXT', 'short', NULL)");
    $client->wait_for_rows(1, ack => 1);
    my %row = (ID => 1, N => 0, C => $TEXT, S => 'short', B => undef);
    for my $case ([ N => 1, 1 ], [ C => q{REPEAT('y', 901)}, 'y' x 901 ],
        [ S => 'NULL', undef ], [ ID => 2, 2 ])
    {
        my ($column, $literal, $value) = @$case;
        $row{$column} = $value;
        $db->sql("UPDATE APP.U SET $column = $literal");
        my $entries = $client->entries_with_rows(1, ack => 1);
        is_deeply(rows_of($entries), [ \%row ], "one that sets $column");
        is(updated($entries), $column, 'and marks only that');
    }

    $client->sync;
    $canald->stop;
    $db->sql(
        q{INSERT INTO APP.U (ID, C) VALUES (5, REPEAT('a', 901))},
        'UPDATE APP.U SET ID = 6 WHERE ID = 5',
        q{INSERT INTO APP.U (ID, C) VALUES (5, REPEAT('b', 901))},
    );
    $client = $canald->start->client;
    my $entries = $client->entries_with_rows(3, ack => 1);
    is(rows_of($entries)->[1]{C}, 'a' x 901, 'a change of key has the value that its INSERT missed');
    like(updated([ grep { $_->{header}{eventType} && $_->{header}{eventType} eq 'UPDATE' } @$entries ]),
        qr/\bC\b/, 'and marks it, for consumers that apply only what is marked');

    my $writer = $db->session('slow');
    $db->set(TRACE => 1);
    $writer->sql(q{UPDATE APP.U SET C = REPEAT('z', 901) WHERE ID = 6}, 'STANDIN LOG COMMIT');
    $db->wait_until_mined;
    my $polls = calls($db, qr/V\$TRX/);
    wait_until('the reader to wait', sub { calls($db, qr/V\$TRX/) > $polls + 3 });
    $writer->sql('COMMIT');
    is($client->wait_for_rows(1)->[0]{C}, 'z' x 901, 'a commit is waited for until it is visible');
};

subtest 'DDL that comes before the read' => sub {
    my ($db, $canald) = with_lobs();
    $db->sql('CREATE TABLE APP.D (ID INT PRIMARY KEY, X CLOB, A CLOB, B CLOB)', insert(1));
    my $client = $canald->client;
    $client->wait_for_rows(1, ack => 1);
    $client->sync;
    $canald->stop;
    my $values = join ', ', map { "REPEAT('$_', 901)" } qw(x a b);
    $db->sql(
        "INSERT INTO APP.D VALUES (1, $values)",
        (map { "ALTER TABLE APP.D RENAME COLUMN $_" } 'A TO T', 'B TO A', 'T TO B', 'ID TO K'),
        "INSERT INTO APP.D VALUES (2, $values)",
        'ALTER TABLE APP.D DROP COLUMN X',
        'ALTER TABLE APP.D RENAME TO E',
        'CREATE TABLE APP.D (ID INT PRIMARY KEY, X CLOB, A CLOB, B CLOB)',
        q{INSERT INTO APP.D VALUES (1, 'other', 'other', 'other')},
    );
    is_deeply(
        [ $canald->start->client->wait_for_rows(3)->@[ 0, 1 ] ],
        [ { ID => 1, A => 'a' x 901, B => 'b' x 901 }, { K => 2, B => 'a' x 901, A => 'b' x 901 } ],
        'renamed tables and columns are followed, and a dropped column is left out'
    );
};

# Returns the first rows that come of statements which ran while canald was down.
sub rows_after_pause ($db, $canald, $count, @statements) {
    state $id = 1000;
    my $client = $canald->client;
    $db->sql(insert(++$id));
    wait_until('the earlier rows',
        sub { grep { ($_->{ID} // 0) == $id } $client->wait_for_rows(1, ack => 1)->@* });
    $client->sync;
    $canald->stop;
    $db->sql(@statements);
    return [ $canald->start->client->wait_for_rows($count)->@[ 0 .. $count - 1 ] ];
}

subtest 'DDL that leaves the names as they were' => sub {
    my $db     = new_dm8();
    my $create = sub ($name) { "CREATE TABLE APP.$name (ID INT PRIMARY KEY, A CLOB, B CLOB)" };
    my $insert = sub ($name, $x, $y) {
        "INSERT INTO APP.$name VALUES (1, REPEAT('$x', 901), REPEAT('$y', 901))";
    };
    $db->sql(map { $create->($_) } qw(D H X Y R));
    my $canald = follow($db, 'filter.black.field' => 'APP.H:B');
    my $first  = sub (@statements) { rows_after_pause($db, $canald, 1, @statements)->[0] };
    my @shift  = ('DROP COLUMN A', 'RENAME COLUMN B TO A', 'ADD COLUMN B CLOB');
    is_deeply(
        $first->($insert->(qw(D a b)), map { "ALTER TABLE APP.D $_" } @shift),
        { ID => 1, B => 'b' x 901 },
        'a column takes the name and the position of another'
    );
    is_deeply($first->($insert->(qw(H a b)), map { "ALTER TABLE APP.H $_" } @shift),
        { ID => 1 }, 'a hidden one does');
    is_deeply(
        $first->(
            $insert->(qw(X a b)), $insert->(qw(Y c d)),
            map { "ALTER TABLE APP.$_" } 'X RENAME TO Z', 'Y RENAME TO X', 'Z RENAME TO Y'
        ),
        { ID => 1, A => 'a' x 901, B => 'b' x 901 },
        'tables swap their names'
    );
    my $id = $db->hashes(q{SELECT ID FROM SYS.SYSOBJECTS WHERE NAME = 'R'})->[0]{ID};
    is_deeply(
        $first->(
            $insert->(qw(R a b)), 'DROP TABLE APP.R', 'STANDIN SET OBJECT_ID ' . ($id - 1),
            $create->('R'),       $insert->(qw(R c d))
        ),
        { ID => 1 },
        'a new table has the name and the id of a dropped one'
    );
};

subtest 'the redo log is searched for later DDL' => sub {
    for my $case (
        [ 0, 'not if the table has the version of its rows' ],
        [ 1, 'if the rows have no version', VIEW_LACKS => 'DATA_OBJV#' ],
        [ 1, 'if the catalog counts in its own way', VERSION_STEP => 2 ]
        )
    {
        my ($searches, $name, @settings) = @$case;
        my $db = new_dm8(@settings);
        $db->sql('CREATE TABLE APP.V (ID INT PRIMARY KEY, C CLOB)', 'ALTER TABLE APP.V ADD COLUMN N INT');
        my $canald = follow($db);
        my $client = $canald->client;
        $db->set(TRACE => 1);
        for my $id (1 .. 3) {
            $db->sql("INSERT INTO APP.V VALUES ($id, REPEAT('a', 901), 0)");
            is($client->wait_for_rows(1, ack => 1)->[0]{C}, 'a' x 901, "row $id");
        }
        is(calls($db, qr/OPERATION_CODE > 4/) > 0, !!$searches, $name);
    }
};

subtest 'later DDL that is not understood' => sub {
    my ($db, $canald) = with_lobs();
    $db->sql('CREATE TABLE APP.D (ID INT PRIMARY KEY, A CLOB, B CLOB)');
    $db->set(HANG_ON => '"A" FROM "APP"."D"');
    $db->sql(q{INSERT INTO APP.D VALUES (1, REPEAT('a', 901), 'b')});
    $db->wait_for_note('hung');

    # As if the second statement had undone the first.
    $db->sql("STANDIN INJECT 5 ON APP.D 'ALTER TABLE APP.D $_'", 'COMMIT')
        for 'RENAME COLUMN B TO Z', 'SHUFFLE';
    $db->sql('ALTER TABLE APP.D ADD COLUMN N INT');
    $db->set(HANG_ON => '');
    like($canald->wait_for_stop, qr/\bA\b.*not understood/, 'is a stop if it has moved names');
};

subtest 'a row that is replaced before the read' => sub {
    my ($db, $canald) = with_lobs();
    $db->sql('CREATE TABLE APP.R (ID INT PRIMARY KEY, N INT, C CLOB)');
    my $insert = sub ($id, $text) { "INSERT INTO APP.R VALUES ($id, 0, REPEAT('$text', 901))" };
    my $move   = sub ($from, $to) { "UPDATE APP.R SET ID = $to WHERE ID = $from" };
    rows_after_pause(
        $db, $canald, 1, $insert->(1, 'x'), 'TRUNCATE TABLE APP.R',
        $insert->(1, 'y'), 'DELETE FROM APP.R', $insert->(1, 'a'), $insert->(2, 'b'),
        'UPDATE APP.R SET N = 1', $move->(1, 3), $move->(2, 1), $move->(3, 2),
        'UPDATE APP.R SET N = 2 WHERE ID = 1'
    );
    my (%whole, %marked);
    for my $entry ($canald->client->entries_with_rows(11)->@*) {
        %whole = %marked = () if $entry->{body}{sql};
        for my $row (($entry->{body}{rowDatas} // [])->@*) {
            my ($old, $new) = map { +{ map { $_->{name} => $_ } @{ $_ // [] } } } $row->@{qw(beforeColumns afterColumns)};
            my ($held) = map { %$old ? delete $_->{ $old->{ID}{value} } : undef } \%marked, \%whole;
            next if !%$new;
            $whole{ $new->{ID}{value} }  = $new->{C} && $new->{C}{value};
            $marked{ $new->{ID}{value} } = $new->{C} && $new->{C}{updated} ? $new->{C}{value} : $held;
        }
    }
    my %right = (1 => 'b' x 901, 2 => 'a' x 901);
    is_deeply(\%whole,  \%right, 'a copy that takes whole rows ends right');
    is_deeply(\%marked, \%right, 'and so does one that takes what is marked');
};

subtest 'many keys to a query' => sub {
    my ($db, $canald) = with_lobs();
    $db->sql((map { "CREATE TABLE APP.Q$_ (ID INT PRIMARY KEY, N INT, C CLOB)" } 0, 1), insert(1));
    my $client = $canald->client;
    $client->wait_for_rows(1, ack => 1);
    $client->sync;
    $canald->stop;
    $db->sql(map { sprintf q{INSERT INTO APP.Q%d VALUES (%d, 0, REPEAT('%d ', 901))}, $_ % 2, $_, $_ }
            1 .. 500);
    $db->sql(map { "UPDATE APP.Q$_ SET N = 1" } 0, 1);
    $db->set(TRACE => 1);
    $client = $canald->start->client;
    my $rows = $client->wait_for_rows(1000, ack => 1);
    is(scalar(grep { $_->{C} eq "$_->{ID} " x 901 } @$rows), 1000, 'each row has its own value');
    my ($reads, $checks) = map { calls($db, $_) } qr/FROM "APP"/, qr/V\$TRX|T\.NAME, C\.NAME/;
    note "1000 rows took $reads reads, and $checks queries of V\$TRX and the catalog";
    cmp_ok($reads, '<=', 10, 'rows of two tables and of 502 transactions share their reads');
    cmp_ok($checks, '<=', 20, 'and their other queries');

    $db->set(LOGMNR_PARSE_LOB => 1, LOB_CONTENT => 1);
    $db->sql("INSERT INTO APP.Q0 VALUES (0, 0, '$TEXT')");
    ok($client->wait_for_rows(1, ack => 1)->[0]{C} eq $TEXT,
        'content that the redo log has is used');
    is(calls($db, qr/FROM "APP"/), $reads, 'without a query');
    unlike($canald->findings, qr/^(?:warning|failed) .*LOGMNR_/m,
        'which check does not advise against');
};

subtest 'many large LOBs' => sub {
    my ($db, $canald) = with_lobs();
    $db->set(TRACE => 1)->sql('INSERT INTO APP.L (K, N, C) VALUES ' . join ', ',
        map { "('a', $_, REPEAT('x', 500000))" } 1 .. 40);
    my $rows = $canald->client->wait_for_rows(40, ack => 1);
    is(scalar(grep { length $_->{C} == 500_000 } @$rows), 40, 'come whole');
    my $reads = calls($db, qr/FROM "APP"/);
    ok($reads >= 5 && $reads <= 10, "20 MB are read in parts of about 4 MB: $reads reads");
};

subtest 'a value that cannot be had' => sub {
    my ($db, $canald) = with_lobs('canald.limit.inflated.bytes' => 1000);
    my $check = $canald->ctl(qw(check example));
    like($check->{out}, qr/^failed .*APP\.KEYLESS.*primary key/ms, 'check foretells it');
    isnt($check->{status}, 0, 'and fails');

    my $client = $canald->client;
    $db->sql(q{INSERT INTO APP.KEYLESS VALUES (1, 'short')}, 'UPDATE APP.KEYLESS SET N = 2');
    like($canald->wait_for_stop, coded('key-missing', 'APP.KEYLESS', 'no primary key'), 'no key');
    $db->sql('ALTER TABLE APP.KEYLESS ADD PRIMARY KEY (N)');
    $canald->ctl(qw(resume example));
    is_deeply($client->wait_for_rows(2, ack => 1)->[1], { N => 2, C => 'short' }, 'until it has one');

    $db->sql(q{INSERT INTO APP.KEYLESS VALUES (3, REPEAT('a', 901)), (4, REPEAT('b', 1001))});
    $canald->wait_for_log(coded('limit-exceeded', qr/\bC\b/, 'canald.limit.inflated.bytes'));
    $db->sql(q{UPDATE APP.KEYLESS SET C = REPEAT('b', 901) || 0xFF WHERE N = 4});
    $canald->ctl(qw(resume example));
    $canald->wait_for_log(coded('dm8-value-unreadable', 'UTF-8'));
    $db->sql(q{UPDATE APP.KEYLESS SET C = 'fixed' WHERE N = 4});
    $canald->ctl(qw(resume example));
    is_deeply(
        [ map { $_->{C} } $client->wait_for_rows(4, ack => 1)->@* ],
        [ 'a' x 901, ('fixed') x 3 ],
        'one that is too long, or not UTF-8, stops it until it is fixed'
    );

    $db->sql(q{UPDATE APP.KEYLESS SET C = REPEAT('b', 1001) WHERE N = 4});
    $client->sync;
    $canald->stop;
    $canald->configure('example', 'filter.dml.update' => 'true');
    $canald->start->ctl(qw(snapshot example APP.KEYLESS));
    ok($canald->wait_for_log(qr/snapshot.*\bC\b.*canald\.limit\.inflated\.bytes/),
        'and fails a snapshot');
};

subtest 'an operator does without a value' => sub {
    my $db = new_dm8();
    $db->sql(map { "CREATE TABLE APP.$_ (N INT, C CLOB)" } qw(KEYLESS HIDDEN));
    my $canald = follow(
        $db,
        'canald.missing.rows.ignore' => 'APP\.KEYLESS',
        'filter.black.field'         => 'APP.HIDDEN:C'
    );
    $db->sql(map { "INSERT INTO APP.$_ VALUES (1, '$TEXT')" } qw(KEYLESS HIDDEN));
    is_deeply($canald->client->wait_for_rows(2), [ ({ N => 1 }) x 2 ], 'by table, or by column');
    like($canald->log_text, qr/ warning .*APP\.KEYLESS: .*without/, 'which is logged');
    is($canald->ctl(qw(check example))->{status}, 0, 'and which check accepts');
};

subtest 'read back by keys of other types' => sub {
    my ($db, $canald) = with_lobs();
    my $client = $canald->client;
    my @keys   = (
        [ 'DECIMAL(38,2)', '9' x 36 . '.25',               '9' x 36 . '.5' ],
        [ 'CHAR(9)',       q{'中'},                       q{'文'} ],
        [ 'VARBINARY(9)',  '0x00FF',                       '0x00FE' ],
        [ 'DATE',          q{DATE'2026-03-04'},            q{DATE'2026-03-05'} ],
        [ 'TIMESTAMP',     q{'2026-03-04 05:06:07.12345'}, q{'2026-03-04 05:06:07'} ],
    );
    for my $key (@keys) {
        my ($type, $one, $other) = @$key;
        $db->sql(
            'DROP TABLE IF EXISTS APP."k"""',
            qq{CREATE TABLE APP."k""" ("k""" $type PRIMARY KEY, "c" TEXT)},
            qq{INSERT INTO APP."k""" VALUES ($one, REPEAT('a', 901)), ($other, REPEAT('b', 901))}
        );
        is_deeply([ map { $_->{c} } $client->wait_for_rows(2, ack => 1)->@* ],
            [ 'a' x 901, 'b' x 901 ], $type);
    }
};

subtest 'a key that SELECT spells otherwise than the redo log' => sub {
    my ($db, $canald) = with_lobs();
    my $client = $canald->client;
    $db->sql('CREATE TABLE APP.S (ID INT PRIMARY KEY, C CLOB)',
        q{INSERT INTO APP.S VALUES (1, 'one'), (2, 'two')});
    $client->wait_for_rows(2, ack => 1);
    my $update = q{STANDIN INJECT 3 ON APP.S 'UPDATE "APP"."S" SET "C" = OUT_CLOB WHERE "ID" = 0%d'};
    $db->session('writer')->sql((map { sprintf $update, $_ } 1 .. 3), 'COMMIT');
    is_deeply([ map { $_->{C} } $client->wait_for_rows(3)->@* ],
        [ 'one', 'two', undef ], 'is not taken for a row that is gone');
};

subtest 'a key that finds no row when it is bound' => sub {
    my ($db, $canald) = with_lobs();
    $db->set(PADS_PARAMETERS => 0);
    $db->sql('CREATE TABLE APP.P (K CHAR(5) PRIMARY KEY, C CLOB)',
        q{INSERT INTO APP.P VALUES ('a', REPEAT('a', 901))});
    like($canald->wait_for_stop, coded('key-missing', 'APP.P', 'single row'), 'is a stop');
};

subtest 'snapshots and verify' => sub {
    my ($db, $canald) = with_lobs();
    my $client = $canald->client;
    $db->sql(insert_lobs('a', 1), 'CREATE SCHEMA COPY',
        'CREATE TABLE COPY.L (K VARCHAR(30), N INT, C CLOB, B BLOB, PRIMARY KEY (K, N))',
        'INSERT INTO COPY.L SELECT * FROM APP.L');
    my ($row) = $client->wait_for_rows(2, ack => 1)->@*;
    my @verify = (qw(verify example APP.L --settle 0 --map APP.L=COPY.L --target), 'odbc:' . $db->connection_string);
    is($canald->ctl(@verify)->{status}, 0, 'equal LOBs pass');
    $db->sql(q{UPDATE COPY.L SET C = REPEAT('文', 29999) || '字'});
    $client->wait_for_rows(1, ack => 1);
    is($canald->ctl(@verify)->{status}, 1, 'one that differs in its last character does not');
    $canald->ctl(qw(snapshot example APP.L));
    is_deeply($client->wait_for_rows(1), [$row], 'a snapshot has them whole');
};

subtest 'a read-back that fails' => sub {
    my ($db, $canald) = with_lobs();
    $db->sql('REVOKE SELECT ANY TABLE FROM CANAL', insert_lobs('a', 1));
    $canald->wait_for_log(qr/-5504.*GRANT SELECT ON "APP"."L" TO/);
    $db->sql('GRANT SELECT ON APP.L TO CANAL');
    ok($canald->client->wait_for_rows(1)->[0]{C} eq $TEXT, 'is tried again, not skipped');
};

subtest 'a read-back that is cut off' => sub {
    my ($db, $canald) = with_lobs('canald.dm8.call.timeout.seconds' => 2);
    my $client = $canald->client;
    $db->set(HANG_ON => 'GETDATA')->sql(insert_lobs('a', 1));
    $canald->wait_for_log(qr/\bC\b.*ODBC driver.* \d+ s\b/);
    $db->set(HANG_ON => '');
    ok($client->wait_for_rows(1, ack => 1)->[0]{C} eq $TEXT, 'by a timeout is tried again');

    unlink "$db->{dir}/hung";
    $db->set(HANG_ON => 'FROM "APP"')->sql(insert_lobs('b', 1));
    $db->wait_for_note('hung');
    $db->sql('STANDIN DROP CONNECTIONS');
    $db->set(HANG_ON => '');
    is_deeply([ map { "$_->{K} $_->{C}" } $client->wait_for_rows(1)->@* ],
        ["b $TEXT"], 'and so is one that loses its connection');
};

# The row is small enough for the stand-in's driver, which shares the daemon's memory.
subtest 'LOBs for which there is no memory' => sub {
    return if skip_if_sanitized('sanitizers map terabytes');
    my $db = new_dm8();
    $db->sql('CREATE TABLE APP.L (ID INT PRIMARY KEY' . join('', map { ", C$_ CLOB" } 1 .. 12) . ')');
    my $canald = follow($db);
    $db->sql(insert(1));
    $canald->client->wait_for_rows(1, ack => 1);
    $canald->limit_memory(100);
    $db->sql('INSERT INTO APP.L VALUES (2' . q{, REPEAT('x', 2000000)} x 12 . ')');
    like($canald->wait_for_stop, qr/table APP\.L.*\[out-of-memory\]/, 'stop only their instance');
    $canald->configure('example', 'filter.black.regex' => 'APP\.L')->ctl('reload');
    $db->sql(insert(3));
    is(ids_through($canald->client, 3)->[-1], 3, 'which goes on without the table');
    $canald->stop;
};

done_testing;
