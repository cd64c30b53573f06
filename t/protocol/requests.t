# Subscriptions, error replies, framing and malformed frames.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

my $db = start_db('mariadb', schema => 'shop', annotate => 0);
$db->sql('CREATE TABLE item (id INT PRIMARY KEY)');
my $canald = start_canald(source => $db);

sub is_error ($ack, $code, $text, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return like(join(' ', map { $_ // 'none' } $ack->@{qw(error_code error_message)}),
        qr/^$code .*$text/, $name);
}

sub answer_to ($client, @request) {
    $client->request(@request);
    return $client->read_ack;
}

subtest 'subscribing and unsubscribing' => sub {
    my $client = $canald->client(subscribe => 0);
    my @get    = ('GET', fetch_size => 1, timeout => -1);
    $client->rollback;
    is_error(answer_to($client, @get),
        400, 'subscribe', 'GET needs a subscription; a rollback before it is ignored');
    is_deeply($client->subscribe, {}, 'subscribing succeeds');
    $client->send_get;
    is(
        unpack('H*', $client->read_frame),
        '100118072a0b08ffffffffffffffffff01',
        "an empty batch has canal's bytes"
    );

    $db->insert(item => 1);
    my $entries = $client->entries_with_rows(1);
    $client->subscribe;
    is($client->get->{id}, -1, 'subscribing again rolls nothing back');
    $client->rollback;

    is_deeply($client->unsubscribe, {}, 'unsubscribing succeeds');
    is_error(answer_to($client, @get), 400, 'subscribe', 'and ends the right to GET');
    $db->insert(item => 2);
    $client->subscribe;
    is_deeply($client->wait_for_ids(2, ack => 1), [ 1, 2 ], 'but loses nothing');

    $client->disconnect;
    $db->insert(item => 3);
    is_deeply($canald->client(subscribe => 0)->wait_for_ids(1, ack => 1),
        [3], 'a subscription outlives its connection');
};

subtest 'error replies' => sub {
    my $client = $canald->client;
    for my $type (qw(SUBSCRIPTION UNSUBSCRIPTION GET)) {
        is_error(
            answer_to($client, $type, $_ => undef),
            401,
            'destination or clientId is null',
            "$type without $_"
        ) for qw(destination client_id);
        is_error(answer_to($client, $type, destination => 'absent'),
            400, 'absent', "$type on an unknown destination");
        is_error(answer_to($client, $type, client_id => $_), 400, '', "$type from the client id $_")
            for 'abc', 32_768;
    }
    is_error(answer_to($client, $_), 400, "$_ is NOT supported", "a packet of type $_")
        for qw(HANDSHAKE ACK MESSAGES SHUTDOWN DUMP HEARTBEAT);
    is_error(answer_to($client, 99), 400, '', 'a packet of an unknown type');
    is_error(answer_to($client, 'GET', destination => "\xff\0\n"),
        400, '', 'a name that is not text still gets a reply in UTF-8');
    $client->send_frame('');
    is_error($client->read_ack, 400, '', 'an empty frame');
    $client->send_frame("\x18\x06\x2a\x02\x0a\x7f");
    is_error($client->read_ack, 400, '', 'a GET whose body is cut off');
    is($client->get->{id}, -1, 'none of them closes the connection');
};

subtest 'framing' => sub {
    my $client = $canald->client;
    $client->send_bytes($_) for split //, $client->frame('SUBSCRIPTION');
    is_deeply($client->read_ack, {}, 'a request may come a byte at a time');

    my @burst = map { $client->frame(@$_) } ['CLIENTROLLBACK'], ['SUBSCRIPTION'],
        [ 'CLIENTACK', batch_id => -1 ], [ 'GET', fetch_size => 1, timeout => 50, unit => 2 ],
        ['DUMP'];
    $client->send_bytes(join '', (@burst) x 3);
    is_deeply(
        [ map { $client->read_packet->{type} } 1 .. 9 ],
        [ (qw(ACK MESSAGES ACK)) x 3 ],
        'requests sent at once are answered in order, a waiting GET among them'
    );

    $client->send_frame(
        substr($client->frame('SUBSCRIPTION'), 4) . "\x08\x11\x10\x07\x20\x01\x78\x01");
    is_deeply($client->read_ack, {}, 'the version is not checked, and unknown fields are skipped');
};

subtest 'malformed frames' => sub {
    my $bystander = $canald->client;
    my %frames    = (
        'a negative length'        => "\xff\xff\xff\xff",
        'a length of 2 GB'         => "\x7f\xff\xff\xff",
        'an HTTP request'          => "GET / HTTP/1.0\r\n\r\n",
        'a field beyond the frame' => pack('N/a*', "\x18\x06\x2a\x7f"),
        'an endless number'        => pack('N/a*', "\x18" . "\xff" x 20),
        'an unknown wire type'     => pack('N/a*', "\x1f\x00"),
    );
    for my $name (sort keys %frames) {
        my %connections = (before => $canald->connection, after => $canald->client);
        for my $when (sort keys %connections) {
            $connections{$when}->send_bytes($frames{$name});
            ok($connections{$when}->is_closed, "$name $when the login closes the connection");
        }
    }
    my $silent = $canald->client;
    $silent->send_bytes(substr $silent->frame('GET'), 0, 9);
    $canald->client->send_bytes("\0\0");
    $db->insert(item => 4);
    is_deeply($bystander->wait_for_ids(1, ack => 1),
        [4], 'another client is served meanwhile, and beside half a frame');
};

$canald->stop;
done_testing;
