# Peers beyond loopback: the clients that are served, and TLS to a source. The test runs in a network
# namespace of its own, whose only interface has addresses from the ranges for documentation.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

my @IPV4 = qw(192.0.2.1 192.0.2.200);
my @IPV6 = qw(2001:db8::1 2001:db8:8000::1);
my $HASH = 'E3619321C1A937C46A0D8BD1DAC39F93B27D4458';    # of "canal"

if ("@ARGV" ne 'inside') {
    my @unshare = ('unshare', '--net', $> == 0 ? () : '--map-root-user');
    my $setup   = join ' && ', 'PATH=$PATH:/usr/sbin', 'ip link set lo up',
        map { "ip address add $_ dev lo" } @IPV4, @IPV6;
    skip_all_without(!run([ @unshare, 'sh', '-c', $setup ])->{status},
        'the privilege to make a network namespace with IPv6');
    exec @unshare, 'sh', '-c', "$setup && exec \"\$@\"", 'sh', $^X, $0, 'inside'
        or die "unshare: $!\n";
}

# The addresses whose login is accepted.
sub served (%server) {
    my $canald = start_canald(instances => {}, server => { 'canal.ip' => '', %server });
    my @peers  = ('127.0.0.1', @IPV4, $server{'canal.ip'} ? () : ('::1', @IPV6));
    my @served =
        grep { !$canald->connection(from => $_)->login('app', 'canal')->{error_code} } @peers;
    $canald->stop;
    return [ sort @served ];
}

sub allows ($list, @expected) {
    return is_deeply(
        served('canald.clients.allow' => $list),
        [ sort '127.0.0.1', '::1', @expected ],
        "with $list"
    );
}

is_deeply(served(), [qw(127.0.0.1 ::1)], 'without a password only loopback is served');
is_deeply(served('canal.ip' => '0.0.0.0'), ['127.0.0.1'], 'on an IPv4 socket too');
is_deeply(
    served('canal.passwd' => $HASH),
    [ sort '127.0.0.1', '::1', @IPV4, @IPV6 ],
    'with one, anyone is'
);
allows('192.0.2.0/25',               '192.0.2.1');
allows('192.0.2.200, 2001:db8::/33', '192.0.2.200', '2001:db8::1');
allows('::ffff:192.0.2.128/121',     '192.0.2.200');
allows('0.0.0.0/0',                  @IPV4);
allows('::/0',                       @IPV6);
is_deeply(
    served('canal.ip' => '0.0.0.0', 'canal.passwd' => $HASH, 'canald.clients.allow' => '192.0.2.1'),
    [qw(127.0.0.1 192.0.2.1)],
    'the list holds with a password too'
);

for my $server (servers('mysql84')) {
    my $dir = scratch_dir();
    my @key = ('-keyout', "$dir/key.pem", '-out', "$dir/cert.pem");
    run([ qw(openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=source), @key ]);
    my $db = start_db(
        $server,
        schema  => 'shop',
        options =>
            [ "--bind-address=$IPV4[0]", "--ssl-key=$dir/key.pem", "--ssl-cert=$dir/cert.pem" ]
    );
    $db->sql(q{CREATE TABLE t (id INT PRIMARY KEY); ALTER USER canal@'%' REQUIRE SSL});
    my $canald = start_canald(
        source   => $db,
        instance => { 'master.address' => "$IPV4[0]:" . $db->port },
        server   => { 'canal.ip'       => '' }
    );
    $canald->wait_for_log(qr/reading .* from/);
    $db->insert(t => 7);

    my $stranger = $canald->connection(from => $IPV4[1]);
    my $ack      = $stranger->login(undef, undef, destination => 'example', client_id => 1001);
    like(
        $ack->{error_message},
        qr/canal\.passwd.*canald\.clients\.allow/,
        'a refusal names the keys'
    );
    ok($stranger->is_closed, 'and ends the connection');
    $stranger = $canald->connection(from => $IPV4[1]);
    $stranger->send_get;
    is($stranger->read_ack->{error_code}, 400, 'a GET without a login gets the same');
    is_deeply($canald->client->wait_for_ids(1),
        [7], 'a source beyond loopback is read by TLS, unasked');
    $canald->stop;
}

done_testing;
