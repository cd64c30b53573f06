# canalctl verify, where the source shows its account less than the binlog has, or other values.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Verify;
use Test::More;

sub whole_shop ($db) {
    return Canald::Daemon->new(source => $db, instance => { 'filter.regex' => 'shop\..*' });
}

sub test_grants ($db) {
    my $copy = copy_in('mysql', $db);
    for my $table (qw(sale refund staff)) {
        my $sql = "CREATE TABLE $table (id INT PRIMARY KEY, pay INT); INSERT INTO $table VALUES (1, 9)";
        $db->sql($sql);
        $copy->{sql}->($sql);
    }
    $db->sql(q{CREATE USER narrow IDENTIFIED BY 'narrow'},
        map { "GRANT $_ TO narrow" } 'REPLICATION SLAVE, REPLICATION CLIENT ON *.*',
        'SELECT ON shop.sale', 'SELECT (id) ON shop.staff');
    my $canald = Canald::Daemon->new(source => $db,
        instance => { dbUsername => 'narrow', dbPassword => 'narrow', 'filter.regex' => 'shop\.sale,shop\.refund' });
    my $result = verify($canald, $copy);
    like("$result->{status} $result->{out}", qr/^65 .*refund.*denied/s, 'a table that it cannot see fails');

    $canald->configure('example', 'filter.regex' => 'shop\..*');
    $result = verify($canald, $copy);
    like($result->{err}, qr/may lack tables/, 'under a pattern there is a note');
    return like("$result->{status} $result->{out}", qr/^65 .*SELECT.*only some/s,
        'a table with a column that it cannot see fails');
}

sub test_virtual_column ($db) {
    my $copy = copy_in('mysql', $db);
    my $zone = q{SET time_zone = '+08:00'};
    my $rows = q{(1, '2024-03-01 06:30:00.5'), (2, '2024-03-02 06:30:00')};
    $db->sql(q{SET GLOBAL time_zone = '+08:00'}, $zone,
        'CREATE TABLE visit (id INT, at TIMESTAMP(1) NOT NULL, day DATE AS (DATE(at)) VIRTUAL, PRIMARY KEY (at, id))',
        "INSERT INTO visit (id, at) VALUES $rows");
    $copy->{sql}->("$zone; CREATE TABLE visit (id INT, at TIMESTAMP(1) NOT NULL, day DATE);"
        . 'INSERT INTO visit SELECT * FROM shop.visit; UPDATE visit SET day = NULL, at = at WHERE id = 2');
    my $result = verify(whole_shop($db), $copy);
    $db->sql('SET GLOBAL time_zone = DEFAULT');
    return like("@{ $result->{rows} }", qr/^differing visit [^a-z]*2 day$/, 'is computed in the zone of the server');
}

sub test_generated_key ($db) {
    plan skip_all => 'MySQL 8 alone has them' if $db->is_mariadb;
    my $copy = copy_in('mysql', $db);
    $db->sql('SET GLOBAL show_gipk_in_create_table_and_information_schema = OFF',
        'SET sql_generate_invisible_primary_key = ON',
        'CREATE TABLE hit (page INT); INSERT INTO hit VALUES (5)');
    $copy->{sql}->('CREATE TABLE hit (my_row_id BIGINT, page INT); INSERT INTO hit VALUES (1, 6)');
    return is_deeply(verify(whole_shop($db), $copy)->{rows},
        ['differing hit 1 page'], 'serves as the key');
}

each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'shop');
        subtest('a narrow account' => \&test_grants, $db);
        subtest('a virtual column' => \&test_virtual_column, $db->reset_schema);
        subtest('a generated key that is not shown' => \&test_generated_key, $db->reset_schema);
    },
    qw(mariadb mysql84)
);

done_testing;
