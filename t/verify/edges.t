# canalctl verify does not call equal what it cannot look up.
use v5.30;
use warnings;
use experimental 'signatures';

use FindBin;
use lib "$FindBin::Bin/../lib";

use Canald::Dm8Test qw(new_dm8 canald_for);
use Canald::Verify;
use Test::More;

my $db     = start_db((servers('mysql84'), 'mariadb')[0], schema => 'shop', binlog => 0);
my $canald = Canald::Daemon->new(source => $db, instance => { 'filter.regex' => 'shop\..*' });

subtest 'a key that its character set does not define' => sub {
    my $table = 'CREATE TABLE t (k VARCHAR(9) CHARSET gbk PRIMARY KEY)';
    my $copy  = copy_in('mysql', $db);
    $db->reset_schema->sql($table, q{INSERT INTO t VALUES (_gbk x'61AAA1'), ('b?')});
    $copy->{sql}->($table);
    is_deeply(
        verify($canald, $copy)->{rows},
        [ 'missing t b?', 'unsettled t a?' ],
        'is not skipped where the copy lacks it'
    );
};

subtest 'keys that the server compares otherwise than it sorts them' => sub {
    my $members = join ',', map { "'m$_'" } 1 .. 64;
    my %keys    = (
        floats => [ 'FLOAT(32,8)',    1e24, -1e24, 1 .. 38 ],
        sets   => [ "SET($members)",  map { "$_ << 58" } 1 .. 40 ],
        labels => [ q{ENUM('z', '😀', 'a')}, (1) x 20, (2) x 140 ],
    );
    my $copy = copy_in('mysql', $db);
    $db->reset_schema->sql(q{SET sql_mode = ''});
    for my $name (keys %keys) {
        my ($type, @values) = $keys{$name}->@*;
        my $table = "CREATE TABLE $name (k $type, n INT, PRIMARY KEY (k, n)) CHARSET utf8mb4";
        my $rows  = join ',', map { "($values[$_], $_)" } keys @values;
        $db->sql($table, "INSERT INTO $name VALUES $rows");
        $copy->{sql}->($table);
    }
    my $tables = verify($canald, $copy, qw(--looks 0))->{tables};
    is_deeply(
        [ $tables->{$_}{rows}{source}, $tables->{$_}{missing} ],
        [ ($keys{$_}->$#*) x 2 ],
        "all $_ are found missing, once"
    ) for sort keys %keys;
};

subtest 'floats that agree in six digits, with canald.values=sql' => sub {
    my $copy = copy_in('mysql', $db);
    $db->reset_schema;
    my %types = (plain => 'FLOAT', scaled => 'FLOAT(10,2)');
    for my $name (keys %types) {
        my $make = "CREATE TABLE $name (k $types{$name} PRIMARY KEY, n INT, f $types{$name});"
            . "INSERT INTO $name VALUES (12345.67, 1, 0), (12345.68, 2, 0), (1, 3, 12345.67)";
        $db->sql($make);
        $copy->{sql}->("$make; UPDATE $name SET n = 9 WHERE n = 2");
        $copy->{sql}->("UPDATE $name SET f = 12345.68 WHERE n = 3");
    }
    my $as_sql = Canald::Daemon->new(source => $db, instance => { 'canald.values' => 'sql' });
    is_deeply(
        verify($as_sql, $copy, qw(shop.* --looks 0))->{rows},
        [ 'differing plain 12345.7 n', 'differing scaled 1.0 f', 'differing scaled 12345.68 n' ],
        "do not hide each other's differences, and a FLOAT(M,D) is compared in all its digits"
    );
};

subtest 'a key that no index serves' => sub {
    my $copy  = copy_in('mysql', $db);
    my $table = 'CREATE TABLE t (k DOUBLE(10,2) PRIMARY KEY);';
    my $rows  = 'INSERT INTO t VALUES ' . join ',', map { "($_)" } 1 .. 2000;
    $db->reset_schema->sql($table . $rows);
    $copy->{sql}->("$table $rows; DELETE FROM t WHERE k = 1999");
    my $sorted = sub { $db->sql(q{SHOW GLOBAL STATUS LIKE 'Sort_rows'})->[0][1] };
    my $before = $sorted->();
    is_deeply(verify($canald, $copy, qw(--looks 0))->{rows}, ['missing t 1999'], 'finds its row');
    cmp_ok($sorted->() - $before, '<', 1000, 'and the table is not sorted for each range');
};

subtest 'a padded CHAR key on the stand-in for DM8' => sub {
    my $dm8  = new_dm8();
    my $rows = join ',', map { "('k$_')" } 1 .. 9;
    $dm8->sql('CREATE SCHEMA COPY');
    $dm8->sql("CREATE TABLE $_->[0].P (K $_->[1] PRIMARY KEY)", "INSERT INTO $_->[0].P VALUES $rows")
        for [ APP => 'CHAR(4)' ], [ COPY => 'VARCHAR(4)' ];
    my $copy = { target => 'odbc:' . $dm8->connection_string =~ s/PWD=SYSDBA;//r, password => 'SYSDBA' };
    my $result = verify(canald_for($dm8), $copy, qw(APP.P --map APP.P=COPY.P --looks 0 --sample 2));
    is_deeply([ $result->@{qw(status rows)} ], [ 0, [] ], 'is found by the value that its copy has');
};

subtest 'a PostgreSQL target that needs TLS' => sub {
    my $copy = copy_in('postgresql');
    $db->reset_schema->sql('CREATE TABLE t (id INT PRIMARY KEY)');
    $copy->{sql}->('CREATE TABLE t (id INT PRIMARY KEY)');
    $copy->{server}->require_tls;
    is(verify($canald, $copy, qw(--map shop.*=public.*))->{status}, 0, 'gets it unasked');
    like(verify($canald, { %$copy, target => "$copy->{target};sslmode=disable" })->{err},
        qr/pg_hba\.conf/, 'unless the string says otherwise');
};

done_testing;
