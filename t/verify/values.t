# canalctl verify compares values and not spellings, in columns and in keys of every type.
use v5.30;
use warnings;
use experimental 'signatures';

use FindBin;
use lib "$FindBin::Bin/../lib";

use Canald::RandomValues qw(column_makers);
use Canald::Verify;
use Test::More;

# The source's type and value; then for each copy its type, the same value, and the nearest other.
# Each becomes a table that has it in a column, and unless marked, one that has it as the key.
my $LONG  = q{repeat('é', 40000)};
my %CASES = (
    unsigned => [
        'BIGINT UNSIGNED', '18446744073709551615',
        mysql      => [ 'DECIMAL(30,3)', '18446744073709551615',    '18446744073709551614' ],
        postgresql => [ 'numeric',       '18446744073709551615.0',  '18446744073709551614' ],
        sqlite     => [ 'TEXT',          q{'18446744073709551615'}, q{'18446744073709551614'} ],
    ],
    zerofill => [
        'INT(6) ZEROFILL', 42,
        mysql      => [ 'BIGINT',   42, 420 ],
        postgresql => [ 'smallint', 42, -42 ],
        sqlite     => [ '',         42, 42.5 ],
    ],
    decimal => [
        'DECIMAL(10,2)', 5,
        mysql      => [ 'VARCHAR(9)',    q{'5.0'}, q{'5.001'} ],
        postgresql => [ 'numeric(12,4)', 5,        5.0001 ],
        sqlite     => [ 'REAL',          5,        '5.000000000000001' ],
    ],
    flag => [
        'TINYINT(1)', 1,
        mysql      => [ 'BIT(1)',  1,      0 ],
        postgresql => [ 'boolean', 'true', 'false' ],
        sqlite     => [ 'BOOLEAN', 1,      0 ],
    ],
    bits => [
        'BIT(10)', 5,
        mysql      => [ 'INT',     5, 101 ],
        postgresql => [ 'bigint',  5, 4 ],
        sqlite     => [ 'INTEGER', 5, 4 ],
    ],
    float => [
        'FLOAT', 3.1415927,
        mysql      => [ 'FLOAT', 3.1415927, 3.141593 ],
        postgresql => [ 'real',  3.1415927, 3.141593 ],
        sqlite     => [ 'REAL',  3.1415927, 3.14159 ],
    ],
    double => [
        'DOUBLE', '0.30000000000000004',
        mysql      => [ 'DOUBLE',           '0.30000000000000004', 0.3 ],
        postgresql => [ 'double precision', '0.30000000000000004', 0.3 ],
        sqlite     => [ 'REAL',             '0.1 + 0.2',           0.3 ],
    ],
    padded => [
        'CHAR(5)', q{'ab'},
        mysql      => [ 'VARCHAR(5)', q{'ab'}, q{' ab'} ],
        postgresql => [ 'char(9)',    q{'ab'}, q{'aB'} ],
        sqlite     => [ 'TEXT',       q{'ab'}, q{'a b'} ],
    ],
    latin => [
        'VARCHAR(20) CHARACTER SET latin1', q{'é''?\\\\ {x}'},
        mysql      => [ 'VARCHAR(20)', q{'é''?\\\\ {x}'}, q{'中''?\\\\ {x}'} ],
        postgresql => [ 'text',        q{'é''?\\ {x}'},   q{'😀''?\\ {x}'} ],
        sqlite     => [ 'TEXT',        q{'é''?\\ {x}'},   q{'中''?\\ {x}'} ],
    ],
    nul => [
        'VARCHAR(9)', q{'a\\0b'},
        mysql  => [ 'VARBINARY(9)', q{'a\\0b'},               q{'a\\0c'} ],
        sqlite => [ 'TEXT',         q{'a' || char(0) || 'b'}, q{'a' || char(0) || 'c'} ],
    ],
    bytes => [
        'VARBINARY(9)', q{x'ff0027'},
        mysql      => [ 'VARCHAR(9)', q{'ÿ\\0'''},   q{'ÿ\\0'} ],
        postgresql => [ 'bytea',      q{'\\xff0027'}, q{'\\xff002700'} ],
        sqlite     => [ 'BLOB',       q{x'ff0027'},   q{x'ff00'} ],
    ],
    binary => [
        'BINARY(4)', q{x'0102'},
        mysql      => [ 'BINARY(6)', q{x'0102'},       q{x'010201'} ],
        postgresql => [ 'bytea',     q{'\\x01020000'}, q{'\\x0103'} ],
        sqlite     => [ 'BLOB',      q{x'01020000'},   q{x'000102'} ],
    ],
    date => [
        'DATE', q{'2024-02-29'},
        mysql      => [ 'DATETIME(3)', q{'2024-02-29'}, q{'2024-02-29 00:00:00.001'} ],
        postgresql => [ 'date',        q{'2024-02-29'}, q{'2024-03-01'} ],
        sqlite     => [ 'DATE',        q{'2024-02-29'}, q{'2024-02-28'} ],
    ],
    fraction => [
        'DATETIME(3)', q{'2024-03-01 06:30:00.25'},
        mysql => [ 'DATETIME(6)', q{'2024-03-01 06:30:00.25'}, q{'2024-03-01 06:30:00.250001'} ],
        postgresql =>
            [ 'timestamptz', q{'2024-03-01 06:30:00.25+08'}, q{'2024-03-01 06:30:00.25+00'} ],
        sqlite => [ 'DATETIME', q{'2024-03-01T06:30:00.250'}, q{'2024-03-01 06:30:00'} ],
    ],
    instant => [
        'TIMESTAMP', q{'2024-03-01 20:00:00'},
        mysql      => [ 'TIMESTAMP(2)', q{'2024-03-01 20:00:00'},    q{'2024-03-02 04:00:00'} ],
        postgresql => [ 'timestamptz',  q{'2024-03-01 21:00:00+01'}, q{'2024-03-01 20:00:00+08'} ],
        sqlite     => [ 'TEXT',         q{'2024-03-02 04:00:00'},    q{'2024-03-01 20:00:00'} ],
    ],
    local => [
        'TIMESTAMP', q{'2024-03-01 20:00:00'},
        mysql      => [ 'DATETIME',  q{'2024-03-02 04:00:00'}, q{'2024-03-01 20:00:00'} ],
        postgresql => [ 'timestamp', q{'2024-03-02 04:00:00'}, q{'2024-03-01 20:00:00'} ],
    ],
    time => [
        'TIME(2)', q{'-838:59:58.5'},
        mysql      => [ 'TIME(6)',  q{'-838:59:58.5'},  q{'838:59:58.5'} ],
        postgresql => [ 'interval', q{'-838:59:58.5'},  q{'-838:59:58'} ],
        sqlite     => [ 'TEXT',     q{'-838:59:58.50'}, q{'-838:59:58.05'} ],
    ],
    enum => [
        q{ENUM('z','it''s','a')}, q{'it''s'},
        mysql      => [ q{ENUM('a','z','it''s')}, q{'it''s'}, q{'z'} ],
        postgresql => [ 'int',                    2,          3 ],
        sqlite     => [ 'TEXT',                   q{'it''s'}, q{'1'} ],
    ],
    set => [
        q{SET('a','b','c')}, q{'a,c'},
        mysql      => [ q{SET('c','b','a')}, q{'a,c'}, q{'a,b'} ],
        postgresql => [ 'text',              q{'5'},   q{'a'} ],
        sqlite     => [ 'INTEGER',           5,        7 ],
    ],
    uuid => [
        'CHAR(36)',
        q{'123E4567-E89B-12D3-A456-426614174000'},
        postgresql => [ 'uuid', map { "'123e4567-e89b-12d3-a456-42661417400$_'" } 0, 1 ],
    ],
    json => [
        'JSON', q{'{"b": [7.0, 1e2], "aa": "\\\\u00e9"}'},
        no_key     => 1,
        postgresql => [ 'jsonb', q{'{"aa":"é","b":[7,100]}'}, q{'{"aa":"é","b":[100,7]}'} ],
    ],
    json_whole => [
        'JSON', q{'{"id": 18446744073709551615, "\\\\"1": -0.1}'},
        no_key     => 1,
        postgresql => [
            'jsonb', map { qq{'{"\\"1":-0.10000000000000001,"id":1844674407370955161$_}'} } 5, 4
        ],
    ],
    json_fraction => [
        'JSON', q{JSON_ARRAY(12345678901234567890.25)},
        no_key     => 1,
        postgresql => [ 'jsonb', q{'[12345678901234567890.250]'}, q{'[12345678901234567890.26]'} ],
    ],
    bit_string => [
        'BIT(10)', 5,
        no_key     => 1,
        postgresql => [ 'bit(10)', q{B'0000000101'}, q{B'0000001010'} ],
    ],
    long => [
        'MEDIUMTEXT', $LONG,
        no_key     => 1,
        mysql      => [ 'LONGTEXT', $LONG, "CONCAT($LONG, '.')" ],
        postgresql => [ 'text',     $LONG, "$LONG || '.'" ],
        sqlite     => [ 'TEXT',     map { qq{printf('%.40000c$_', 'é')} } '', '.' ],
    ],
    empty => [
        'VARCHAR(5)', q{''},
        no_key => 1,
        map { $_ => [ 'TEXT', q{''}, 'NULL' ] } qw(mysql postgresql sqlite)
    ],
);

# A key table has 20 rows, so that a range ends among them and a sample is less than all.
sub tables_of ($name, $type, $value, $with_key) {
    my $rows = join ',', map { "($value, $_)" } 1 .. 20;
    return
"CREATE TABLE v_$name (id INT PRIMARY KEY, é $type NULL); INSERT INTO v_$name VALUES (1, $value)",
        $with_key
        ? "CREATE TABLE k_$name (k $type NOT NULL, n INT, PRIMARY KEY (k, n)); INSERT INTO k_$name VALUES $rows"
        : ();
}

sub fill ($db) {
    $db->sql(q{SET time_zone = '+00:00'});
    for my $name (sort keys %CASES) {
        my ($type, $value, %copies) = $CASES{$name}->@*;
        $db->sql(tables_of($name, $type, $value, !$copies{no_key}));
    }
    return;
}

sub check ($db, $kind) {
    my $copy   = copy_in($kind, $db);
    my $canald = Canald::Daemon->new(source => $db, instance => { 'canald.timezone' => '+08:00' });
    my (@making, @damaging, @tables, @expected);
    push @making, q{SET time_zone = '+00:00'} if $kind eq 'mysql';
    for my $name (sort keys %CASES) {
        my (undef, undef, %copies) = $CASES{$name}->@*;
        my ($type, $same, $other)  = ($copies{$kind} // next)->@*;
        push @making,   tables_of($name, $type, $same, !$copies{no_key});
        push @damaging, "UPDATE v_$name SET é = $other";
        push @tables,   "shop.v_$name";
        push @expected, "differing v_$name é";
        next if $copies{no_key};
        push @damaging, "UPDATE k_$name SET k = $other WHERE n = 18";
        push @tables,   "shop.k_$name";
        push @expected, "extra k_$name 18", "missing k_$name 18";
    }
    $copy->{sql}->(join ";\n", @making);
    for my $depth ([], [qw(--sample 5)]) {
        my $result = verify($canald, $copy, @tables, qw(--looks 0 --quiet), @$depth);
        is_deeply(
            [ $result->@{qw(status rows tables)} ],
            [ 0, [], {} ],
            "the same values agree @$depth"
        ) or diag $result->{err}, grep { !/"equal",/ } split /^/, $result->{out};
    }
    $copy->{sql}->(join ";\n", @damaging);
    for my $target ($copy->{target}, $copy->{server} ? $copy->{server}->target('ANSI') : ()) {
        my $result = verify($canald, { %$copy, target => $target }, @tables, qw(--looks 0));
        my @found  = map { join ' ', $_->@{qw(kind table)}, $_->{key}{n} // keys $_->{columns}->%* }
            $result->{objects}->@*;
        is_deeply([ sort @found ], [ sort @expected ], 'and the nearest others differ')
            or diag $result->{err}, grep { !/"equal",/ } split /^/, $result->{out};
    }
    return;
}

sub repair_keys ($db, $copy, $canald, @tables) {
    my (%expected, %sent);
    $db->sql('SET sql_log_bin = 0');
    for my $table (@tables) {
        my $count = "SELECT COUNT(*) FROM $table WHERE n =";
        $expected{$table} = { DELETE => $db->value("$count 0"), INSERT => $db->value("$count 1") };
        $db->sql("DELETE FROM $table WHERE n = 0");
        $copy->{sql}->("DELETE FROM $table WHERE n = 1");
    }
    my $client = $canald->client;
    my $run    = start_verify($canald, $copy, qw(--looks 0 --repair));
    my $take   = sub {
        my $ended = !$run->{process}->running;
        my $batch = $client->get(1000);
        $sent{ $_->{table} }{ $_->{type} }++ for changes_of($batch->{entries})->@*;
        $client->ack($batch->{id}) if $batch->{entries}->@*;
        return $ended && !$batch->{entries}->@*;
    };
    wait_until('the repair', $take, 5 * patience());
    is_deeply(\%sent, \%expected, 'and is repaired by it') or diag finish_verify($run)->{err};
    return;
}

# A range that ends at a key which reads back wrongly would lose rows, or have them twice.
sub random_keys ($db) {
    my ($copy, $number, %rows) = (copy_in('mysql', $db), 0);
    $db->reset_schema->sql(q{SET sql_mode = 'ALLOW_INVALID_DATES'});
    $copy->{sql}->(q{SET sql_mode = 'ALLOW_INVALID_DATES'});
    note 'CANALD_TEST_SEED=', srand($ENV{CANALD_TEST_SEED} // 1);
    for my $column (map { $_->() } column_makers($db)) {
        my $table = 't' . ++$number;

        # The server's own comparisons contradict each other for UUIDs of no version.
        $column->{literal} =
            sub { sprintf q{'%08x-0000-%d000-8000-000000000000'}, rand 2**32, 1 + rand 7 }
            if $column->{type} eq 'UUID';
        my $rows = join ',', map { '(' . $column->{literal}->() . ", $_ % 2)" } 1 .. 60;
        eval {
            $db->sql("CREATE TABLE $table (k $column->{type} NOT NULL, n INT, PRIMARY KEY (k, n))");
        } or next;
        $db->sql("INSERT IGNORE INTO $table VALUES $rows");
        $copy->{sql}->(
            "CREATE TABLE $table LIKE shop.$table; INSERT IGNORE $table SELECT * FROM shop.$table");
        $rows{$table} =
            [ $column->{type}, 'equal', ($db->value("SELECT COUNT(*) FROM $table")) x 2 ];
    }
    my $canald = Canald::Daemon->new(source => $db, instance => { 'filter.regex' => 'shop\..*' });
    for my $depth ([], [qw(--sample 15)]) {
        my $tables = verify($canald, $copy, qw(--looks 0), @$depth)->{tables};
        my %found  = map {
            $_->{table} =>
                [ $rows{ $_->{table} }[0], $_->{result}, $_->{rows}->@{qw(source target)} ]
        } values %$tables;
        is_deeply(\%found, \%rows, "each row is read once @$depth")
            or diag explain map { [ $found{$_}, $rows{$_}, $tables->{$_}{error} ] }
            grep { "@{ $found{$_} }" ne "@{ $rows{$_} }" } keys %rows;
    }
    cmp_ok(keys %rows, '>', 10, 'for each type that can be a key');

    # The first are no keys. A floating-point key's repair need not be one entry: -0 has two.
    repair_keys($db, $copy, $canald->start,
        grep { $rows{$_}[0] !~ /^(?:YEAR\(2|GEOM|POINT|LINE|POLY|MULTI|FLOAT|DOUBLE)/ }
        grep { $rows{$_}[0] !~ /^SET(?:[^,]*,){63}/ } sort keys %rows);
    return;
}

each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'shop');
        fill($db);
        subtest("a copy in $_" => \&check, $db, $_)
            for 'mysql', $server =~ /mariadb|84/ ? qw(postgresql sqlite) : ();
        subtest('random keys' => \&random_keys, $db);
    },
    qw(mariadb mysql57 mysql84)
);

done_testing;
