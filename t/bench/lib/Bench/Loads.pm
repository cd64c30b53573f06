# What the benchmark writes into a source's binlog.
#
# load(NAME, SIZE) is a hash:
#     name, title, contenders     the last lists those that run it, if not all do
#     rows, transactions          in the binlog
#     delivered                   the rows that each client must get
#     instances, settings         how many read the binlog, and more of their instance.properties
#     tables                      the filter, if there is one
#     setup->(DB)                 makes what must exist before the start position
#     transaction->(NUMBER)       the SQL of one thousand rows
package Bench::Loads;

use v5.30;
use warnings;
use experimental 'signatures';

use Exporter   qw(import);
use List::Util qw(max pairkeys);

our @EXPORT_OK = qw(load load_names set_up fill);

my $STEP  = 1000;
my $PLAIN = 'id INT PRIMARY KEY, k INT NOT NULL, c CHAR(120) NOT NULL, pad CHAR(60) NOT NULL';

# Types and a value for each, given the seed's row.
my @MIXED = (
    [ 'INT',            'k' ],
    [ 'BIGINT',         'k * 1000003' ],
    [ 'DECIMAL(12,2)',  'k / 100' ],
    [ 'DOUBLE',         'k / 7e0' ],
    [ 'DATETIME(3)',    q{'2024-01-01 00:00:00.123' + INTERVAL k SECOND} ],
    [ 'DATE',           q{'2020-01-01' + INTERVAL n DAY} ],
    [ 'VARCHAR(40)',    'LEFT(c, 8 + n % 32)' ],
    [ 'TIMESTAMP NULL', 'FROM_UNIXTIME(1700000000 + k)' ],
    [ 'TINYINT',        'NULLIF(n % 5, 0)' ],
    [ 'TEXT',           q{CONCAT('备注 ', LEFT(pad, n % 40))} ],
);

my $DOCUMENT = <<~'END';
    JSON_OBJECT('id', k, 'name', LEFT(c, 24), 'price', k / 8e0, 'paid', TRUE, 'note', NULL,
        'tags', JSON_ARRAY('new', '促销', n), 'to', JSON_OBJECT('city', '杭州', 'street', pad))
    END

sub _tables ($columns, $count = 1) {
    return sub ($db) { $db->sql("CREATE TABLE t$_ ($columns)") for 0 .. $count - 1 };
}

sub _insert ($table, $number, $values = 'k, c, pad', $where = 'TRUE') {
    return "INSERT INTO $table SELECT $number * $STEP + n, $values FROM seed WHERE $where";
}

sub _bulk ($tables) {
    return (
        setup       => _tables($PLAIN, $tables),
        transaction => sub ($number) { _insert('t' . $number % $tables, $number) },
    );
}

sub _set_up_single ($db) {
    _tables($PLAIN)->($db);
    $db->sql(<<~"SQL");
        CREATE PROCEDURE one_by_one(id INT) BEGIN
            DECLARE last INT DEFAULT id + $STEP;
            WHILE id < last DO
                INSERT INTO t0 SELECT id, k, c, pad FROM seed WHERE n = id % $STEP;
                SET id = id + 1;
            END WHILE;
        END
        SQL
    return;
}

sub _set_up_wide ($db) {
    my @columns = map { $MIXED[ $_ % @MIXED ] } 0 .. 48;
    _tables(join ', ', 'id INT PRIMARY KEY', map { "c$_ $columns[$_][0]" } keys @columns)->($db);
    $db->sql(_insert('t0', 0, join ', ', map { $_->[1] } @columns));
    return;
}

sub _filtered_transaction ($number) {
    return join '; ', 'BEGIN', _insert('t1', $number, 'k, c, pad', 'n % 100 > 0'),
        _insert('t0', $number, 'k, c, pad', 'n % 100 = 0'), 'COMMIT';
}

my @WITHOUT_JAVA_CLIENT = (contenders => [qw(dump canald canal debezium)]);
my @CANALD_ALONE        = (contenders => ['canald']);

my @LOADS = (
    bulk   => { title => '1,000-row transactions', rows => 4_000_000, _bulk(1) },
    single => {
        title           => 'One-row transactions',
        rows            => 600_000,
        per_transaction => 1,
        setup           => \&_set_up_single,
        transaction     => sub ($number) { "CALL one_by_one($number * $STEP)" },
    },
    filtered => {
        title => 'A log that is 99% filtered out',
        rows  => 4_000_000,
        @WITHOUT_JAVA_CLIENT,
        one_in      => 100,
        tables      => 'bench\.t0',
        setup       => _tables($PLAIN, 2),
        transaction => \&_filtered_transaction,
    },
    wide => {
        title => 'Updates of 50 mixed columns',
        rows  => 300_000,
        @WITHOUT_JAVA_CLIENT,
        setup       => \&_set_up_wide,
        transaction => sub ($) { 'UPDATE t0 SET c0 = c0 + 1, c2 = c2 + 0.01, c6 = REVERSE(c6)' },
    },
    json => {
        title => 'JSON documents',
        rows  => 1_500_000,
        @WITHOUT_JAVA_CLIENT,
        setup       => _tables('id INT PRIMARY KEY, doc JSON'),
        transaction => sub ($number) { _insert('t0', $number, $DOCUMENT) },
    },
    gbk => {
        title => 'GBK text',
        rows  => 3_000_000,
        @WITHOUT_JAVA_CLIENT,
        settings    => { connectionCharset => 'GBK' },
        setup       => _tables('id INT PRIMARY KEY, k INT, note VARCHAR(200) CHARACTER SET gbk'),
        transaction => sub ($number) {
            _insert('t0', $number,
                q{k, CONCAT(REPEAT('订单已经发往浙江省杭州市，', 6), LEFT(c, 20))});
        },
    },
    base   => { title => '100 tables',           rows => 1_000_000,  @CANALD_ALONE, _bulk(100) },
    rows   => { title => 'Ten times the rows',   rows => 10_000_000, @CANALD_ALONE, _bulk(100) },
    tables => { title => 'Ten times the tables', rows => 1_000_000,  @CANALD_ALONE, _bulk(1000) },
    instances => {
        title => 'Ten times the instances',
        rows  => 1_000_000,
        @CANALD_ALONE,
        instances => 10,
        _bulk(100),
    },

    # The program t/bench/latency writes these rows itself.
    latency => {
        title           => 'Commit to client',
        rows            => 5000,
        per_transaction => 1,
        contenders      => [qw(dump canald canal)],
        setup           => _tables('id INT AUTO_INCREMENT PRIMARY KEY, pad TEXT'),
    },
);

sub load_names () {
    return pairkeys @LOADS;
}

sub load ($name, $size) {
    my %defaults = (per_transaction => $STEP, one_in => 1, instances => 1, settings => {});
    my %load     = (%defaults, {@LOADS}->{$name}->%*, name => $name);
    $load{rows}         = $STEP * max(1, int($load{rows} * $size / $STEP + 0.5));
    $load{transactions} = $load{rows} / $load{per_transaction};
    $load{delivered}    = $load{rows} / $load{one_in};
    return \%load;
}

sub set_up ($db, $load) {
    $db->sql(
        'CREATE TABLE seed (n INT PRIMARY KEY, k INT, c CHAR(120), pad CHAR(60))',
        'INSERT INTO seed VALUES ' . join ', ',
        map { "($_, CRC32($_) % 1000000, LEFT(SHA2($_, 512), 119), LEFT(SHA2($_, 256), 59))" }
            0 .. $STEP - 1
    );
    $load->{setup}->($db);
    return;
}

# Writes the rows, and returns the position at which they start.
sub fill ($db, $load) {
    my $start = $db->position;
    $db->sql($load->{transaction}->($_)) for 0 .. $load->{rows} / $STEP - 1;
    return $start;
}

1;
