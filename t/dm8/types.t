# The types of DM8's compatibility modes, JSON and virtual columns, from the catalog and from DDL.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Compress::Zlib qw(crc32);
use JSON::PP       qw(decode_json);
use Test::More;

sub after_columns ($client) {
    my ($entry) = grep { row_count([$_]) } $client->entries_with_rows(1, ack => 1)->@*;
    return $entry->{body}{rowDatas}[0]{afterColumns};
}

sub summary ($client) {
    return [ map { [ $_->{sqlType}, $_->{isNull} ? undef : $_->{value} ] }
            after_columns($client)->@* ];
}

sub replayed ($canald) {
    my $file = scratch_dir() . '/capture.jsonl';
    $canald->ctl(qw(dm8 capture example), $file)->{status} == 0 or die "the capture failed\n";
    return map { decode_json($_) } split /\n/, $canald->ctl(qw(dm8 replay), $file)->{out};
}

# Each case is a type, a value as written and as delivered, and its number in java.sql.Types.
sub try_types ($settings, @cases) {
    my $db      = new_dm8(%$settings);
    my $columns = join ', ', 'ID INT PRIMARY KEY', map { "C$_ $cases[$_][0]" } keys @cases;
    $db->sql("CREATE TABLE APP.FROM_CATALOG ($columns)");
    my $canald = follow($db, 'canald.dm8.start.scn' => $db->lsn + 1);
    my $client = $canald->client;
    $db->sql("CREATE TABLE APP.FROM_DDL ($columns)");
    for my $table (qw(FROM_CATALOG FROM_DDL)) {
        my @expected = map { [ $_->@[ 3, 2 ] ] } @cases;
        $db->sql("INSERT INTO APP.$table VALUES (1, " . join(', ', map { $_->[1] } @cases) . ')');
        is_deeply(summary($client), [ [ 4, 1 ], @expected ], "an INSERT, known $table");
        $db->sql("UPDATE APP.$table SET ID = 2");
        is_deeply(summary($client), [ [ 4, 2 ], @expected ], 'an UPDATE that sets none of them');
        $canald->ctl(qw(snapshot example), "APP.$table");
        is_deeply(summary($client), [ [ 4, 2 ], @expected ], 'a snapshot');
        $db->sql("INSERT INTO APP.$table (ID) VALUES (3)");
        is_deeply(summary($client), [ [ 4, 3 ], map { [ $_->[3], undef ] } @cases ], 'NULLs');
    }
    return $canald;
}

subtest "MySQL mode's LOBs, and JSON" => sub {
    try_types(
        { COMPATIBLE_MODE => 4 },
        (map { [ "${_}TEXT", q{'short'},   'short',   -1 ] } qw(TINY MEDIUM LONG)),
        (map { [ "${_}BLOB", '0x41E9',     'Aé',     2004 ] } qw(TINY MEDIUM LONG)),
        (map { [ $_,         q{'["文"]'}, '["文"]', -1 ] } qw(JSON JSONB)),
    );
};

subtest "Oracle mode's DATE, and NUMBER_MODE" => sub {
    my $digits = '1234567890123456789.5';
    my $canald = try_types(
        { COMPATIBLE_MODE => 2, NUMBER_MODE => 1, OLD_BUILD => 1 },
        [ 'DATE',          q{'2026-02-03 04:05:06'}, '2026-02-03 04:05:06', 93 ],
        [ 'BINARY_FLOAT',  '0.1',                    '1E-1',                7 ],
        [ 'BINARY_DOUBLE', '1.5E-9',                 '1.5E-9',              8 ],
        map { [ $_, $digits, $digits, 2 ] } qw(FLOAT REAL),
        'DOUBLE PRECISION',
    );
    is_deeply([ (replayed($canald))[-1]{sqlType}->@{qw(C0 C3)} ], [ 93, 2 ], 'so in a capture');
};

# Replays transactions on a table whose first column is its key. A transaction is a list of
# statements, in which T stands for the table and 1: for its first column.
sub replay ($types, @transactions) {
    my $scn = 100;
    my $row = sub ($code, @more) {
        return {
            row => { SCN => ++$scn, XID => '01', OPERATION_CODE => $code, RS_ID => "$scn", @more }
        };
    };
    my $change = sub ($sql) {
        my $code = { I => 1, D => 2, U => 3 }->{ substr $sql, 0, 1 };
        $sql =~ s/\bT\b/"1"."OBJ# 7"/;
        return $row->($code, 'DATA_OBJ#' => 7, SQL_REDO => $sql =~ s/\b(\d):(?!\d)/"COL $1"/gr);
    };
    my @columns =
        map { { name => 'C' . ($_ + 1), type => $types->[$_], key => $_ ? \0 : \1 } } keys @$types;
    my @lines = (
        { capture => 1 },
        { table   => { id => 7, schema => 'S', name => 'T', columns => \@columns } },
        map { ($row->(6), map({ $change->($_) } @$_), $row->(7)) } @transactions
    );
    my $file = scratch_dir() . '/written.jsonl';
    write_file($file, join '', map { JSON::PP->new->encode($_) . "\n" } @lines);
    my $result = run([ build_dir() . '/canalctl', qw(dm8 replay), $file ]);
    return ([ map { decode_json($_) } split /\n/, $result->{out} ], $result->{err});
}

subtest 'a replay that is not told the mode' => sub {
    my $insert = sub (@values) {
        [ map { "INSERT INTO T(1:) VALUES($_)" } @values ]
    };
    my ($messages) = replay(
        ['DATE'],
        $insert->(q{DATE'2026-02-03'}),
        $insert->(q{TIMESTAMP'2026-02-03 04:05:06'}, 'NULL')
    );
    is_deeply(
        [ map { $_->{sqlType}{C1} } @$messages ],
        [ 91, 93 ],
        'a DATE is a timestamp from its first time on'
    );
};

subtest 'a new value that cannot be had' => sub {
    my ($messages) = replay(
        [qw(INT FLOAT(24) LONGTEXT)],
        map { [$_] } 'UPDATE T SET 2: = SPECIAL_FLOAT WHERE 1: = 1 AND 2: = 1.5E0',
        'UPDATE T SET 3: = OUT_CLOB WHERE 1: = 1 AND 2: = 1.5E0 AND 3: IS NULL'
    );
    is_deeply(
        [ map { $_->{data}->@* } @$messages ],
        [ { C1 => 1 }, { C1 => 1, C2 => '1.5E0' } ],
        'is not shown as the old value or as NULL'
    );
    is($messages->[1]{sqlType}{C2}, 6, 'a FLOAT has one sqlType whatever its precision');
};

subtest 'what a replay says of floats' => sub {
    my ($messages, $says) = replay(
        [qw(INT DOUBLE DOUBLE DOUBLE DOUBLE)],
        [
'DELETE FROM T WHERE 1: = 1 AND 2: = 1.234568 AND 3: = SPECIAL_DOUBLE AND 4: = 1E0 AND 5: = 0'
        ]
    );
    is_deeply(
        $messages->[0]{data},
        [ { C1 => 1, C2 => '1.234568', C4 => '1E0', C5 => 0 } ],
        'the row'
    );
    is_deeply([ $says =~ /(C\d is \w+)/g ], [ 'C2 is given', 'C3 is left' ], 'the warnings');
};

my $VIRTUAL =
    '(ID INT PRIMARY KEY, A INT, V INT AS (A + 1), W GENERATED ALWAYS AS (A * 2) VIRTUAL)';

# The stand-in leaves a virtual column out for one of two rows, and calls it NULL for the other.
sub try_virtual ($db, $client, $table) {
    my @rows = map { { ID => $_, A => 5, V => 6, W => 10 } } 1, 2;
    $db->sql("INSERT INTO APP.$table (ID, A) VALUES (1, 5), (2, 5)");
    is_deeply($client->wait_for_rows(2, ack => 1), \@rows, "$table: an INSERT has them");
    for my $id (1, 2) {
        $db->sql("UPDATE APP.$table SET A = 7 WHERE ID = $id");
        is_deeply(
            [ $client->wait_for_changes(1, ack => 1)->[0]->@{qw(before after)} ],
            [ { ID => $id, A => 5 }, { ID => $id, A => 7, V => 8, W => 14 } ],
            'so has the new row of an UPDATE, and the old one has no false NULL'
        );
    }
    return;
}

subtest 'virtual columns' => sub {
    my $db = new_dm8();
    $db->sql(map { "CREATE TABLE APP.$_ $VIRTUAL" } qw(FROM_CATALOG STORED RELEASED AHEAD));
    my $canald = follow($db, 'canald.dm8.start.scn' => $db->lsn + 1);
    my $client = $canald->client;
    $db->sql(
        "CREATE TABLE APP.FROM_DDL $VIRTUAL",
        'CREATE TABLE APP.ADDED (ID INT PRIMARY KEY, A INT)',
        map { "ALTER TABLE APP.ADDED ADD $_" } 'V INT GENERATED ALWAYS AS (A + 1) VISIBLE',
        'COLUMN (W AS (A * 2))'
    );
    try_virtual($db, $client, $_) for qw(FROM_CATALOG FROM_DDL ADDED);
    $db->sql('INSERT INTO APP.FROM_DDL (ID) VALUES (3)');
    is_deeply(
        summary($client),
        [ [ 4, 3 ], ([ 4, undef ]) x 3 ],
        'a true NULL, and a type that the DDL lacks'
    );

    my @rows = map { $_->{data}->@* } grep { $_->{data} } replayed($canald);
    is_deeply(
        [ map { join ' ', sort keys %$_ } @rows ],
        [ ('A ID') x 13 ],
        'a replay leaves them out'
    );

    $client->sync;
    $canald->stop;
    store_as_released($canald, $_) for qw(RELEASED AHEAD);
    $client = $canald->start->client;
    try_virtual($db, $client, $_) for qw(STORED RELEASED);
    $db->session('a')
        ->sql((map { "INSERT INTO APP.$_ (ID, A) VALUES (3, 1)" } qw(STORED AHEAD)), 'COMMIT');
    is_deeply(
        $client->wait_for_rows(2),
        [ ({ ID => 3, A => 1, V => 2, W => 2 }) x 2 ],
        'also where such a table is first met while keys are gathered'
    );
};

# Rewrites a table's record in format 1, which knew nothing of virtual columns.
sub store_as_released ($canald, $name) {
    my $sqlite = sub ($sql) { run([ 'sqlite3', $canald->state_dir . '/state.db', $sql ])->{out} };
    my $where  = "CAST(key AS TEXT) LIKE 'table %' AND instr(value, CAST('$name' AS BLOB))";
    my ($key, $value) = map { pack 'H*', $_ } split /\W/,
        $sqlite->("SELECT hex(key), hex(value) FROM record WHERE $where");
    is($value =~ s/INT\x02/INT\0/g, 2, 'the record has two virtual columns');
    substr $value, 0, 1, "\1";
    $sqlite->(
        sprintf "UPDATE record SET value = x'%s', seal = %d WHERE %s RETURNING 1",
        unpack('H*', $value),
        crc32("example\0$key\0$value\0"), $where
    ) or die "the record is not replaced\n";
    return;
}

subtest 'virtual columns, where SYSCOLINFOS is refused' => sub {
    my $db = new_dm8(FAIL_ON => 'SYSCOLINFOS', FAIL_CODE => -5504);
    $db->sql(
        "CREATE TABLE APP.HIDDEN $VIRTUAL",
q{CREATE TABLE APP.KEYLESS (A INT, MOD INT DEFAULT 7, B VARCHAR(9) DEFAULT 'A', C INT DEFAULT MOD(3, 2))}
    );
    my $canald = follow($db);
    my $client = $canald->client;
    try_virtual($db, $client, 'HIDDEN');
    $db->sql('INSERT INTO APP.KEYLESS (A, C) VALUES (1, NULL)', 'UPDATE APP.KEYLESS SET A = 2');
    is_deeply(
        $client->wait_for_rows(2),
        [ map { { A => $_, MOD => 7, B => 'A', C => undef } } 1, 2 ],
        'a column with a default is not taken for one'
    );
};

done_testing;
