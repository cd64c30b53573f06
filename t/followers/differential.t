# A follower delivers the same bytes as an independent instance with its settings, and stops at the
# same changes: as they are committed, and from the disk after the source has purged them.
#
# The real servers share the narrowings out among them, unless CANALD_TEST_LONG gives each all of them.
# CANALD_TEST_SEED chooses the shares and the random DDL, and CANALD_TEST_STATEMENTS how much (10).
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Database qw(all_servers);
use Canald::Dm8;
use Canald::RandomRound;
use Canald::Test;
use Canald::Twins;
use List::Util qw(first pairgrep);
use Test::More;

my $GOLDEN     = "$FindBin::Bin/../data/golden";
my $SEED       = $ENV{CANALD_TEST_SEED}       // 1;
my $STATEMENTS = $ENV{CANALD_TEST_STATEMENTS} // 10;

time_limit(0) if $ENV{CANALD_TEST_STATEMENTS};

sub switches (@names) {
    return map { tr/./-/r => { "filter.$_" => 'true' } } @names;
}

# Every narrowing includes shop.mark. DM8 has the same tables in upper case.
my @EVERYWHERE = (
    all   => {},
    list  => { 'filter.regex' => 'shop\.(mark|orders|line),g_(ddl|rows|xa)\..*,rd1\..*' },
    black =>
        { 'filter.black.regex' => 'shop\.(orders|line|staging),g_filters\.tmp_.*,rd2\..*,.*\.t2' },
    subscribed => { subscribe            => 'shop\.(mark|customers|clients|cart),g_[k-t].*' },
    field      => { 'filter.field'       => 'shop.customers:id/name,shop.orders:total' },
    hidden     => { 'filter.black.field' => 'shop.customers:card/id,shop.orders:note' },
    stacked    => {
        upstream => {
            'filter.black.regex' => 'shop\.line,g_json.*',
            'filter.black.field' => 'shop.customers:card',
            'filter.dml.delete'  => 'true',
        },
        'filter.black.regex' => 'shop\.cart,rd2\..*',
        'filter.black.field' => 'shop.customers:name',
    },
    switches(qw(rows dml.insert dml.update dml.delete query.ddl transaction.entry)),
);
my @MYSQL = (
    @EVERYWHERE,
    switches(qw(query.dml query.dcl table.error)),
    druid => {
        upstream             => { 'filter.druid.ddl' => 'false' },
        'filter.black.regex' => 'shop\.orders,rd2\..*'
    },
    ignored => { 'canald.missing.rows.ignore' => 'shop\.line' },
);

my $TABLES = <<~'END';
    CREATE TABLE shop.mark (id INT PRIMARY KEY, word VARCHAR(40));
    CREATE TABLE shop.customers (id INT PRIMARY KEY, name VARCHAR(40), card VARCHAR(40));
    CREATE TABLE shop.orders (id INT PRIMARY KEY, total INT, note VARCHAR(40));
    CREATE TABLE shop.cart (id INT PRIMARY KEY);
    CREATE TABLE shop.staging (id INT PRIMARY KEY, total INT, note VARCHAR(40));
    END

my $ROWS = <<~'END';
    INSERT INTO shop.customers VALUES (1, 'Ann', '4111'), (2, '雪', NULL);
    INSERT INTO shop.orders VALUES (1, 10, 'first'), (2, 20, NULL);
    INSERT INTO shop.staging VALUES (9, 90, 'staged');
    UPDATE shop.customers SET card = '4222' WHERE id = 1;
    UPDATE shop.customers SET name = 'Bo' WHERE id = 2;
    UPDATE shop.orders SET id = 3, total = 30 WHERE id = 2;
    DELETE FROM shop.orders WHERE id = 3;
    ALTER TABLE shop.orders ADD COLUMN extra INT;
    UPDATE shop.orders SET extra = 1, note = 'second';
    END

# In each transaction the first and the last change are of different tables.
my $MIXED = <<~'END';
    INSERT INTO shop.cart VALUES (1), (2), (3);
    UPDATE shop.orders SET total = total + 1;
    SAVEPOINT s;
    DELETE FROM shop.customers;
    ROLLBACK TO SAVEPOINT s;
    INSERT INTO shop.customers VALUES (3, 'Cy', '4333');
    DELETE FROM shop.cart WHERE id = 3;
    DELETE FROM shop.customers WHERE id = 2;
    COMMIT;
    END

my $MYSQL_WORK = <<~'END';
    UPDATE shop.orders, shop.customers SET total = 7, card = '4444';
    DELETE shop.cart, shop.customers FROM shop.cart JOIN shop.customers ON cart.id = 2 AND customers.id = 3;
    INSERT INTO shop.cart SELECT id + 10 FROM shop.customers;
    XA START 'both';
    INSERT INTO shop.orders (id) VALUES (4);
    INSERT INTO shop.customers VALUES (4, 'Di', '4555');
    XA END 'both';
    XA PREPARE 'both';
    XA COMMIT 'both';
    XA START 'undone';
    INSERT INTO shop.orders (id) VALUES (5);
    XA END 'undone';
    XA PREPARE 'undone';
    XA ROLLBACK 'undone';
    XA START 'one';
    INSERT INTO shop.cart VALUES (5);
    XA END 'one';
    XA COMMIT 'one' ONE PHASE;

    ALTER TABLE shop.customers CHANGE card pan VARCHAR(40) FIRST;
    UPDATE shop.customers SET pan = '4666';
    ALTER TABLE shop.customers CHANGE name pan VARCHAR(40), CHANGE pan name VARCHAR(40);
    UPDATE shop.customers SET pan = 'swapped';
    CREATE TABLE shop._customers_gho LIKE shop.customers;
    ALTER TABLE shop._customers_gho CHANGE name label VARCHAR(40), ADD born DATE;
    INSERT INTO shop._customers_gho (label, id, pan) SELECT name, id, pan FROM shop.customers;
    RENAME TABLE shop.customers TO shop._customers_del, shop._customers_gho TO shop.customers;
    UPDATE shop.customers SET born = '2001-02-03';
    RENAME TABLE shop.customers TO shop.clients;
    DELETE FROM shop.clients WHERE id = 4;

    RENAME TABLE shop.orders TO shop.retired, shop.staging TO shop.orders;
    UPDATE shop.orders SET total = 91;
    UPDATE shop.retired SET total = 11;
    CREATE TABLE shop.fresh LIKE shop.orders;
    RENAME TABLE shop.orders TO shop.staging, shop.fresh TO shop.orders;
    INSERT INTO shop.orders VALUES (6, 60, 'fresh');
    DROP TABLE shop.retired, shop._customers_del, shop.staging;
    CREATE INDEX by_total ON shop.orders (total);
    CREATE USER clerk;
    GRANT SELECT ON shop.orders TO clerk;

    CREATE TABLE shop.line (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES shop.cart (id) ON DELETE CASCADE);
    INSERT INTO shop.line VALUES (1);
    DELETE FROM shop.cart WHERE id = 1;
    SET binlog_format = 'STATEMENT';
    INSERT INTO shop.orders VALUES (7, 70, 'text');
    UPDATE shop.clients SET pan = 'text';
    SET binlog_format = 'ROW';
    TRUNCATE shop.orders;
    END

my $DM8_WORK = <<~'END';
    ALTER TABLE shop.customers RENAME COLUMN card TO pan;
    UPDATE shop.customers SET pan = '4666';
    ALTER TABLE shop.customers RENAME TO clients;
    DELETE FROM shop.clients WHERE id = 3;
    ALTER TABLE shop.orders RENAME TO retired;
    UPDATE shop.retired SET total = 11;
    ALTER TABLE shop.staging RENAME TO orders;
    UPDATE shop.orders SET total = 91;
    DROP TABLE shop.retired;
    TRUNCATE TABLE shop.orders;
    END

# Every server has "all", and "list" and "black", which take both sides of each stop. Each of the
# others runs on one server.
sub share_of ($server) {
    return @MYSQL if $ENV{CANALD_TEST_LONG};
    my @servers = all_servers();
    my $turn    = $SEED + first { $servers[$_] eq $server } keys @servers;
    return pairgrep { $a =~ /^(?:all|list|black)\z/ || $turn++ % @servers == 0 } @MYSQL;
}

sub statements ($text) {
    return map { s/\A\s+//r } grep { /\S/ } split /;$/m, $text =~ s/^--.*\n//mgr;
}

# Each narrowing delivers at least one of these.
sub mark ($db, $word) {
    $db->sql(
        "INSERT INTO shop.mark VALUES (1, '$word')",
        'DELETE FROM shop.mark',
        "ALTER TABLE shop.mark ADD COLUMN $word INT",
        "ALTER TABLE shop.mark DROP COLUMN $word",
    );
    return $word;
}

sub compare ($twins, $mark, $when, @kinds) {
    for my $name ($twins->names) {
        $twins->take($_, $name, $mark) for @kinds;
        is($twins->difference($_, $name), '', "$when: $_-$name") for grep { $_ ne 'alone' } @kinds;
    }
    return;
}

sub stops ($twins, $name, $code = '') {
    return grep { /^stop \[$code/ } $twins->stream(alone => $name)->@*;
}

# Equal streams prove nothing if they end early, or if the work gives a setting nothing to do. That
# of filter.table.error comes later.
sub check_work ($twins, $mark) {
    my %stream = map { $_ => join '', $twins->stream(alone => $_)->@* } $twins->names;
    is_deeply([ grep { index($stream{$_}, $mark) < 0 } $twins->names ],
        [], 'every stream reaches the end');
    is_deeply(
        [ grep { $stream{$_} eq $stream{all} } $twins->names ],
        [ grep { /^(?:all|table-error)\z/ } $twins->names ],
        'the settings take effect'
    );
    return;
}

# A server that was not recorded runs the scripts of the nearest that was.
sub run_golden ($db) {
    my $recorded = $db->is_mariadb ? 'mariadb' : $db->name eq 'mysql57' ? 'mysql57' : 'mysql84';
    for my $path (glob "'$GOLDEN/*.$recorded.jsonl'") {
        my $script = read_file($path =~ s/\.$recorded\.jsonl\z/.sql/r);
        $db->connection->sql(statements($script =~ s/\bsets\b/`sets`/gr));    # reserved in MySQL 9
    }
    return;
}

# One XA transaction stays prepared across all the rest.
sub run_mysql_work ($db) {
    my $long = $db->connection;
    $long->sql('CREATE TABLE shop.far (id INT PRIMARY KEY)',
        q{XA START 'long'; INSERT INTO shop.far VALUES (1); XA END 'long'; XA PREPARE 'long'});
    $db->connection->sql(statements($ROWS), 'BEGIN', statements($MIXED . $MYSQL_WORK));
    return $long->sql(q{XA COMMIT 'long'});
}

sub test_mysql ($server) {
    my $db = start_db(
        $server,
        schema  => 'shop',
        options => [ $server =~ /^mysql/ ? '--binlog-rows-query-log-events=ON' : () ]
    );
    $db->sql(statements($TABLES));
    my $twins = Canald::Twins->new({ source => $db }, share_of($server));
    $twins->await_cursors;

    # Each skip makes an instance read the catalog, so the stops come while the tables are few.
    run_mysql_work($db);
    compare($twins, mark($db, 'END_OF_STOPS'), 'as committed, with stops', qw(alone live));

    run_golden($db);
    srand $SEED;
    run_round($db, $STATEMENTS);
    $db->sql('FLUSH BINARY LOGS');
    my $mark = mark($db, 'END_OF_WORK');
    compare($twins, $mark, 'as committed', qw(alone live));
    check_work($twins, $mark);
    my %stops_black = map { $_ => 1 } stops($twins, 'black');
    ok(scalar(grep { !$stops_black{$_} } stops($twins, 'list')),
        'the filter decides where they stop');

    $twins->restart_shared(sub { $db->purge_logs });
    compare($twins, $mark, 'after the purge', 'late');

    $db->connection->sql(
        'SET sql_log_bin = 0; ALTER TABLE shop.orders ADD unlogged INT; SET sql_log_bin = 1',
        'INSERT INTO shop.orders (id) VALUES (8)');
    compare(
        $twins,
        mark($db, 'END_OF_MISMATCH'),
        'with a row that cannot be decoded',
        qw(alone live late)
    );
    is_deeply(
        [ map { scalar stops($twins, $_, 'table-mismatch') } qw(list black table-error) ],
        [ 1, 0, 0 ],
        'which stops only those that want it'
    );
    $_->stop for $twins->apart, $twins->shared;
    return;
}

sub test_dm8 () {
    my $db = Canald::Dm8->new(schema => 'SHOP');
    $db->sql(statements($TABLES));
    my $twins = Canald::Twins->new({ $db->settings, 'canald.dm8.poll.ms' => 50 }, @EVERYWHERE);
    $twins->await_cursors(sub { $db->wait_for_reader });

    $db->sql(statements($ROWS));
    $db->session('mixed')->sql(statements($MIXED));
    $db->sql(statements($DM8_WORK), 'STANDIN SWITCH');
    my $mark = mark($db, 'END_OF_WORK');
    compare($twins, $mark, 'as committed', qw(alone live));
    check_work($twins, $mark);

    $twins->restart_shared(sub { $db->sql('STANDIN PURGE') });
    compare($twins, $mark, 'after the purge', 'late');
    $_->stop for $twins->apart, $twins->shared;
    return;
}

each_server(\&test_mysql);
subtest(DM8 => \&test_dm8) if servers('mariadb');
done_testing;
