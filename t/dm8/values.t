# DM8's rows reach a client with their values, types, keys and images.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Test::More;

# A type, a value as written and as delivered, and its number in java.sql.Types.
my @CASES = (
    [ 'BIT',           '1',                    '1',                    -7 ],
    [ 'TINYINT',       '-128',                 '-128',                 -6 ],
    [ 'BYTE',          '127',                  '127',                  -6 ],
    [ 'SMALLINT',      '-32768',               '-32768',               5 ],
    [ 'INT',           '2147483647',           '2147483647',           4 ],
    [ 'BIGINT',        '-9223372036854775808', '-9223372036854775808', -5 ],
    [ 'DECIMAL(38,0)', '9' x 38,               '9' x 38,               3 ],
    [ 'DEC(38,38)',    '0.' . '1' x 38,        '0.' . '1' x 38,        3 ],
    [ 'NUMERIC(10,2)', '-56.78',               '-56.78',               2 ],
    [ 'NUMBER',        '12.345',               '12.345',               2 ],
    [ 'CHAR(10)',      q{'ab'},                'ab',                   1 ],
    [ 'CHAR(2 CHAR)',  q{'文本'},            '文本',               1 ],
    [ 'VARCHAR(30)',   q{'O''Neil, "y" (\)'},  q{O'Neil, "y" (\)},     12 ],
    [ 'VARCHAR2(30)',  "'a\0b\nc'",            "a\0b\nc",              12 ],
    [ 'VARCHAR(30)',   q{''},                  '',                     12 ],
    [ 'VARCHAR(30)',   q{'NULL'},              'NULL',                 12 ],
    [ 'VARCHAR(30)',   q{'0x'},                '0x',                   12 ],
    [ 'VARCHAR(30)',   q{'OUT_CLOB'},          'OUT_CLOB',             12 ],
    [ 'VARCHAR(40)',   q{' AND "COL 1" = 2;'}, ' AND "COL 1" = 2;',    12 ],
    [ 'BINARY(3)',     '0x41',                 "A\0\0",                -2 ],
    [ 'VARBINARY(9)',  '0x00FF27',             "\0ÿ'",                -3 ],
    [ 'RAW(9)',        q{''},                  '',                     -3 ],
    [ 'BLOB',          '0xDEAD',               "\xc3\x9e\xc2\xad",     2004 ],
    [ 'IMAGE',         '0x01',                 "\x01",                 -4 ],
    [ 'CLOB',          q{'示例😀'},        '示例😀',           2005 ],
    [ 'TEXT',          q{'t'},                 't',                    -1 ],
    [ 'DATE',          q{DATE'2026-03-04'},    '2026-03-04',           91 ],
    [ 'TIME',          q{TIME'10:20:30'},      '10:20:30',             92 ],
    map { [ $_->[0], "'$_->[1]'", $_->@[ 1, 2 ] ] } (
        [ 'TIME(6)',                           '03:04:05.123456',                   92 ],
        [ 'TIME WITH TIME ZONE',               '03:04:05 +05:45',                   2013 ],
        [ 'DATETIME',                          '2026-03-08 02:30:00',               93 ],
        [ 'TIMESTAMP(9)',                      '2026-03-04 05:06:07.123456789',     93 ],
        [ 'TIMESTAMP(6) WITH TIME ZONE',       '2026-03-04 05:06:07.123456 -08:00', 2014 ],
        [ 'TIMESTAMP(6) WITH LOCAL TIME ZONE', '2026-03-04 05:06:07.5',             93 ],
    ),
);

sub create_wide ($db, $name) {
    $db->sql( "CREATE TABLE APP.$name (ID INT PRIMARY KEY, "
            . join(', ', map { "C$_ $CASES[$_][0]" } keys @CASES)
            . ')');
    return;
}

sub row_data ($client) {
    my ($entry) = grep { row_count([$_]) } $client->entries_with_rows(1, ack => 1)->@*;
    return $entry->{body}{rowDatas}[0];
}

sub names_with ($flag, $columns) {
    return join ' ', map { $_->{name} } grep { $_->{$flag} } @$columns;
}

my $db = new_dm8();
create_wide($db, 'FROM_CATALOG');
my $canald = follow($db, env => { TZ => 'America/New_York' });
my $client = $canald->client;
create_wide($db, 'FROM_DDL');

my %type_names;
for my $table (qw(FROM_CATALOG FROM_DDL)) {
    subtest "every type, in a table known $table" => sub {
        $db->sql("INSERT INTO APP.$table VALUES (1, " . join(', ', map { $_->[1] } @CASES) . ')');
        my (undef, @columns) = row_data($client)->{afterColumns}->@*;
        is_deeply(
            [ $columns[$_]->@{qw(name index value sqlType)}, !!$columns[$_]{isNull} ],
            [ "C$_", $_ + 1, $CASES[$_]->@[ 2, 3 ], !!0 ],
            $CASES[$_][0]
        ) for keys @CASES;
        $type_names{$table} = [ map { $_->{mysqlType} } @columns ];

        my %full  = (ID => 1, map { ("C$_" => $CASES[$_][2]) } keys @CASES);
        my %empty = (ID => 1, map { ("C$_" => undef) } keys @CASES);
        $db->set(LOBS_IN_WHERE => 1);
        $full{"C$#CASES"} = '2026-03-04 08:06:07.5';    # the redo log has only the writer's wall clock
        $db->sql("UPDATE APP.$table SET " . join(', ', map { "C$_ = NULL" } keys @CASES),
            "DELETE FROM APP.$table");
        is_deeply(
            $client->wait_for_changes(2, ack => 1),
            [
                {
                    schema => 'APP',
                    table  => $table,
                    type   => 'UPDATE',
                    before => \%full,
                    after  => \%empty
                },
                { schema => 'APP', table => $table, type => 'DELETE', before => \%empty },
            ],
            'in before images, and as NULL'
        );
    };
}
is_deeply($type_names{FROM_DDL}, $type_names{FROM_CATALOG}, 'both have the same type names');
like($type_names{FROM_DDL}[8], qr/^numeric\(10,2\)$/i, 'which give sizes');

subtest 'floats, intervals and early years' => sub {
    $db->sql(
        'CREATE TABLE APP.F (R REAL, F FLOAT, D DOUBLE, Y INTERVAL YEAR(3) TO MONTH, '
            . 'S INTERVAL DAY(3) TO SECOND(6), E DATE)',
        q{INSERT INTO APP.F VALUES (0.5, -1.23456789E-7, 1.7976931348623157E308, }
            . q{INTERVAL '-10-2' YEAR TO MONTH, INTERVAL '1 2:3:4.123456' DAY TO SECOND, '1-01-01')}
    );
    my @columns = row_data($client)->{afterColumns}->@*;
    is_deeply([ map { $_->{sqlType} } @columns ], [ 7, 6, 8, 1111, 1111, 91 ], 'their types');
    cmp_ok($columns[$_]{value}, '==', (0.5, -1.23456789E-7, 1.7976931348623157E308)[$_], 'a float')
        for 0 .. 2;
    like($columns[3]{value}, qr/-10-2/,          'years and months');
    like($columns[4]{value}, qr/1 2:3:4.123456/, 'days and seconds');
    is($columns[5]{value}, '1-01-01', 'a date is the text of its literal');
};

subtest 'keys and updated columns' => sub {
    $db->sql(
        'CREATE TABLE APP."Odd ""x" ("a b" INT, "A#" INT, V INT, W INT, PRIMARY KEY ("A#", "a b"))',
        'INSERT INTO APP."Odd ""x" VALUES (1, 2, 3, 4)'
    );
    is(names_with(isKey => row_data($client)->{afterColumns}), 'a b A#', 'a composite key');
    $db->sql('UPDATE APP."Odd ""x" SET "a b" = 9, V = 3');
    my $row = row_data($client);
    is(names_with(updated => $row->{afterColumns}), 'a b', 'only what changed is updated');
    is_deeply([ map { $_->{value} } map { @$_ } $row->@{qw(beforeColumns afterColumns)} ],
        [qw(1 2 3 4 9 2 3 4)], 'both images are whole');
};

for my $cut ([ UNICODE_FLAG => 1 ], [ UNICODE_FLAG => 0 ], [ FRAGMENT_CHARACTERS => 1 ]) {
    $db->set(@$cut);
    my @texts = map { 'x' x $_ . "中'😀" x 2500 } 0 .. 8;
    push @texts, '😀' x 8000;
    $db->sql(
        map { "INSERT INTO APP.T VALUES ($_, '" . $texts[$_] =~ s/'/''/gr . q{')} }
            keys @texts
    );
    $db->sql('DELETE FROM APP.T');
    my @got = map { $_->{C} } $client->wait_for_rows(2 * @texts, ack => 1)->@*;
    ok(join('|', @got) eq join('|', @texts, @texts), "fragments are joined with @$cut");
}
$canald->stop;

subtest 'filters apply to SCHEMA.TABLE' => sub {
    my $source = new_dm8();
    $source->sql('CREATE SCHEMA OTHER',
        map { "CREATE TABLE $_ (ID INT)" } qw(OTHER.T APP.SECRET APP.U));
    my $daemon = follow($source, 'filter.regex' => 'APP\..*', 'filter.black.regex' => '.*\.SECRET');
    my $reader = $daemon->client;
    $source->sql('ALTER TABLE OTHER.T ADD N INT', 'ALTER TABLE APP.SECRET ADD N INT');
    $source->session('a')
        ->sql((map { "INSERT INTO $_ (ID) VALUES (1)" } qw(OTHER.T APP.SECRET APP.U)), 'COMMIT');
    is_deeply(
        [ grep { !/^(?:BEGIN|END)$/ } outline_of($reader->entries_with_rows(1, ack => 1))->@* ],
        ['INSERT APP.U'], 'of the file');
    $reader->subscribe('OTHER\.T');
    $source->sql(insert(2), 'INSERT INTO OTHER.T VALUES (3, 4)');
    is_deeply($reader->wait_for_rows(1), [ { ID => 3, N => 4 } ], 'of a subscription');
};

done_testing;
