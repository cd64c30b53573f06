# How many connections the instances of one daemon make to their source, and refusals of a login.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

my $INSTANCES = 100;
my $READING   = qr/reading \S+ from/;

sub status_number ($db, $name) {
    return $db->sql("SHOW GLOBAL STATUS LIKE '$name'")->[0][1];
}

# Each step makes every instance ask the server something at the same time.
sub test_many_instances ($db) {
    my %detecting = ('detecting.enable' => 'true', 'detecting.sql' => 'select 1', 'detecting.interval.time' => 5);
    my %instances =
        map { ("i$_" => { source => $db, 'canald.snapshot' => 'initial', %detecting }) } 1 .. $INSTANCES;
    $db->sql('CREATE TABLE keyless (id INT); INSERT INTO keyless VALUES (1)');
    $db->sql('CREATE TABLE t (id INT PRIMARY KEY, twice INT AS (id * 2) VIRTUAL)');
    $db->insert('t', 1);
    my $canald  = start_canald(instances => \%instances);
    my @clients = map { $canald->client(destination => $_) } keys %instances;
    $_->wait_for_rows(2, ack => 1) for @clients;
    $db->sql('FLUSH BINARY LOGS; UPDATE t SET id = 2');
    is(scalar(grep { $_->wait_for_ids(1)->[0] == 2 } @clients), $INSTANCES, 'every instance delivers');
    is($canald->ctl('status')->{status}, 0, 'and is healthy');
    cmp_ok(status_number($db, 'Max_used_connections'), '<=', $INSTANCES + 36, 'with few more connections than instances');
    is(status_number($db, 'Connection_errors_max_connections'), 0, 'and nobody was locked out');
    $canald->stop;
    return;
}

# A lock keeps detecting.sql from ending, so each turn lasts until its query times out.
sub test_hanging_server ($server) {
    my $db = start_db($server, schema => 'shop', gtid => 1);
    $db->sql('CREATE TABLE beat (id INT)');
    my $standby  = $db->replica;
    my %settings = (source => $db, failover_settings($standby), 'detecting.sql' => 'select * from shop.beat');
    my $canald   = start_canald(instances => { map { ("i$_" => \%settings) } 1 .. 60 });
    $canald->wait_for_log($READING, 60);
    $db->sql('LOCK TABLES beat WRITE');
    ok($canald->wait_for_log(qr/other instances.*unanswered/),
        'instances do not each wait for a turn');
    my $port = $standby->port;
    ok($canald->wait_for_log(qr/reading \S+:$port from/, 60), 'and they go on from the standby');
    $canald->stop;
    return;
}

sub test_refusals ($db) {
    my %remedies = (
        'WITH MAX_CONNECTIONS_PER_HOUR 1' => qr/max_connections_per_hour.*canald-limits\(7\)/,
        'ACCOUNT LOCK'                    => qr/ACCOUNT UNLOCK/,
        'PASSWORD EXPIRE'                 => qr/ALTER USER .* PASSWORD EXPIRE NEVER/,
    );
    for my $clause (sort keys %remedies) {
        state $number = 0;
        my $user = 'refused' . ++$number;
        $db->sql("CREATE USER $user IDENTIFIED BY 'canal' $clause; GRANT ALL ON *.* TO $user");
        my $canald = start_canald(source => $db, instance => { dbUsername => $user });
        like($canald->wait_for_log(qr/will keep trying/), $remedies{$clause}, "$clause has its remedy");
        $canald->stop;
    }
    return;
}

each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'shop');
        test_many_instances($db);
        test_refusals($db);
    },
    qw(mariadb118 mysql84)
);
subtest 'a server that hangs' => \&test_hanging_server, $_ for servers('mariadb');

done_testing;
