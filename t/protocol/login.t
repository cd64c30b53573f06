# The handshake and the login, on an open server and on one with a password.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

my $HASH = 'E3619321C1A937C46A0D8BD1DAC39F93B27D4458';    # of "canal"

my $db = start_db('mariadb', schema => 'shop');
$db->sql('CREATE TABLE item (id INT PRIMARY KEY)');

# The server may refuse with an error or by closing.
sub is_refused ($connection, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my $ack = eval { $connection->read_ack };
    return $ack ? is($ack->{error_code}, 400, $name) : like($@, qr/closed the connection/, $name);
}

subtest 'an open server' => sub {
    my $canald = start_canald(source => $db);
    my $raw    = bless { socket => IO::Socket::INET->new('127.0.0.1:' . $canald->port) },
        'Canald::Stream';
    like(
        unpack('H*', $raw->read_bytes(20)),
        qr/^00000010100118012a0a1208[0-9a-f]{16}$/,
        "the handshake has canal's bytes"
    );
    isnt($canald->connection->seed, $canald->connection->seed, 'each connection has its own seed');

    my $client = $canald->connection;
    $client->request('CLIENTAUTHENTICATION');
    is(unpack('H*', $client->read_frame),
        '10011803', "a login without a body gets canal's bytes for success");
    is_deeply($canald->connection->login('anyone', 'anything'), {},
        'any name and password will do');
    is_deeply($canald->connection->login('', undef, password => "\xffnot hex"),
        {}, 'whatever the field holds');
    is($client->login->{error_code}, 400, 'a second login is an error');
    is_deeply($client->subscribe, {}, 'that leaves the first in force');
    $canald->stop;
};

subtest 'a login that subscribes' => sub {
    my $canald = start_canald(source => $db);
    my $client = $canald->connection;
    is_deeply(
        $client->login(
            undef, undef,
            destination => 'example',
            client_id   => 1001,
            filter      => 'shop\.item'
        ),
        {},
        'gets one answer'
    );
    $db->sql('CREATE TABLE other (id INT)');
    $db->insert(other => 1)->insert(item => 2);
    is_deeply($client->wait_for_ids(1), [2], 'and its filter holds');
    $canald->stop;
};

subtest 'a short idle timeout, as old clients send' => sub {
    my $canald = start_canald(source => $db);
    my $client = $canald->connection;
    $client->login(undef, undef, net_read_timeout => 1, net_write_timeout => 1);
    ok(!$client->readable(0.5), 'does not end the connection');
    is_deeply($client->subscribe, {}, 'which goes on working');
    $canald->stop;
};

subtest 'a server with a password' => sub {
    my $canald = start_canald(
        source => $db,
        server => { 'canal.user' => 'app', 'canal.passwd' => lc $HASH }
    );
    my $client = $canald->connection;
    is_deeply(
        $client->login('app', 'wrong'),
        { error_code => 400, error_message => 'auth failed for user:app' },
        'refuses a wrong password'
    );
    is($client->login('APP', 'canal')->{error_code}, 400, 'and a wrong name');
    is_deeply($client->login('app', 'canal'), {}, 'but allows another attempt');
    $client->subscribe;
    $db->insert(item => 3);
    is_deeply(ids_of($client->peek(1)), [3], 'and then serves');

    my $scramble = Canald::Client::scramble('canal', $client->seed);
    my %fields   = (
        'no password'                   => undef,
        'clear text'                    => 'canal',
        'the stored hash'               => $HASH,
        'a short scramble'              => 'abcd',
        "another connection's scramble" => $scramble
    );

    for my $name (sort keys %fields) {
        my $other = $canald->connection;
        $other->request('CLIENTAUTHENTICATION', username => 'app', password => $fields{$name});
        is_refused($other, "refuses $name");
    }
    for my $type (qw(GET SUBSCRIPTION UNSUBSCRIPTION CLIENTROLLBACK)) {
        my $other = $canald->connection;
        $other->request($type);
        is_refused($other, "refuses $type before a login");
    }
    my $failed = $canald->connection;
    $failed->login('app', 'wrong');
    $failed->send_get;
    is_refused($failed, 'refuses GET after a failed login');
    is_deeply($client->wait_for_ids(1), [3], 'none of which touched the stream');
    unlike($canald->stop->log_text, qr/$HASH|$scramble/i, 'no secret is logged');
};

subtest 'the reason for a refusal' => sub {
    my $canald =
        start_canald(source => $db, server => { 'canal.user' => 'app', 'canal.passwd' => $HASH });
    my $reason = sub ($user, @password) {
        $canald->connection->login($user, @password)->{error_message} =~ s/user:$user//r;
    };
    my $clear = $reason->('app', undef, password => 'canal');
    like($clear, qr/clear text.*canald\.login\.clear\.text=true/, 'clear text names its setting');
    is($reason->('app', undef, password => 'wrong'), $clear, 'whether or not the password is right');
    is($reason->('who', undef, password => 'canal'), $clear, 'or the name');
    like($reason->('app', undef, password => ''), qr/no password/, 'a missing password is named');
    is($reason->('who', 'canal'), $reason->('app', 'wrong'), 'a wrong name looks like a wrong password');
    $canald->stop;
};

subtest 'a host that keeps being refused' => sub {
    my $canald = start_canald(source => $db, server => { 'canal.passwd' => $HASH });
    my $client = $canald->client(password => 'canal');
    for my $n (1 .. 20) {
        $canald->connection->login("user$n", 'wrong');
        $canald->connection->login("user$n", undef, password => 'canal');
        $client->subscribe(undef, destination => "absent$n");
        for my $bytes (pack('N', 1_000_000 + $n), pack 'N/a', "\xff") {
            my $stranger = $canald->connection;
            $stranger->send_bytes($bytes);
            $stranger->is_closed;
        }
    }
    my @lines = split /\n/, $canald->log_text;
    for my $kind (qr/user:user\d+$/, qr/clear text/, qr/absent/, qr/announced/, qr/be decoded/) {
        is(scalar(grep { /$kind/ } @lines), 5, "has five lines like $kind, whatever its port and words");
    }
    $canald->stop;
};

subtest 'canald.login.clear.text' => sub {
    my %server =
        ('canal.user' => 'app', 'canal.passwd' => $HASH, 'canald.login.clear.text' => 'true');
    my $canald = start_canald(source => $db, server => \%server);
    is_deeply($canald->connection->login('app', undef, password => 'canal'),
        {}, 'accepts the password itself');
    is_deeply($canald->connection->login('app', 'canal'), {}, 'and still its scramble');
    is($canald->connection->login('app', undef, password => $_)->{error_code}, 400, "but not $_")
        for 'wrong', $HASH;
    $canald->stop;
};

done_testing;
