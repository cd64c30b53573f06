# The quirks of canal's Go, C#, PHP, Node and Rust clients, acted out by the tests' own client.
# The Java and Python clients run for real in t/protocol/real-clients.t.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Protobuf qw(decode encode);
use Canald::Test;
use Digest::SHA qw(sha1 sha1_hex);
use IO::Socket::INET;
use Test::More;

my $HOUR_MS = 3_600_000;

my $db = start_db('mariadb', schema => 'shop', annotate => 0);
$db->sql(map { "CREATE TABLE $_ (id INT PRIMARY KEY)" } qw(t other));

sub next_id () {
    state $id = 0;
    return ++$id;
}

# Writes a row, and polls for it as every client's sample does: each id is acknowledged, -1 too.
sub receives ($client, $name, %get) {
    my ($id, @entries) = next_id();
    $db->insert('t', $id);
    wait_until(
        'the row and its END',
        sub {
            my $batch = $client->get(1000, %get);
            push @entries, $batch->{entries}->@*;
            $client->ack($batch->{id});
            return row_count(\@entries) && $entries[-1]{entryType} eq 'TRANSACTIONEND';
        }
    );
    $client->sync;
    return is_deeply(ids_of(\@entries), [$id], $name);
}

# What one read returns, which must be all of one frame and nothing more.
sub packet_in_one_read ($client) {
    $client->readable(patience()) or die "no reply\n";
    sysread $client->handle, my $bytes, 1 << 16;
    my ($length, $packet) = unpack 'N a*', $bytes;
    return $length == length $packet ? decode('Packet', $packet) : { type => 'not one frame' };
}

my $canald = start_canald(source => $db);

subtest 'all: proto3 leaves out what is zero or empty' => sub {
    my $client = $canald->connection;
    $client->send_frame(encode('Packet', { type => 'CLIENTAUTHENTICATION' }));
    is_deeply($client->read_ack,  {}, 'a login without version or body');
    is_deeply($client->subscribe, {}, 'a subscription without a filter');
    $db->insert('t', my $id = next_id());
    $client->wait_for_ids(1);
    $client->rollback(0, batch_id => undef);
    is_deeply($client->wait_for_ids(1, ack => 1), [$id], 'a rollback without an id');
    receives($client, 'a GET without timeout or unit', timeout => undef, unit => undef);
};

subtest 'all: an entry does not lean on the defaults of proto2' => sub {
    my $client = $canald->client;
    $db->sql('UPDATE t SET id = -id WHERE id = 1');
    my ($update) = grep { $_->{body}{rowDatas} } $client->entries_with_rows(1, ack => 1)->@*;
    is_deeply(
        [
            $update->{entryType}, $update->{header}->@{qw(version sourceType eventType)},
            $update->{body}{eventType}
        ],
        [ 'ROWDATA', 1, qw(MYSQL UPDATE UPDATE) ],
        'each such field is on the wire'
    );
};

subtest 'all: requests come in pieces, or several at once' => sub {
    my $client = $canald->client;
    my $other  = $canald->connection;
    $other->login;

    # A reply on another connection shows that the server has been round its loop.
    for my $byte (split //, $client->frame('SUBSCRIPTION')) {
        $client->send_bytes($byte);
        $other->sync;
    }
    is_deeply($client->read_ack, {}, 'a byte at a time');

    my $get = $client->frame('GET', fetch_size => 1, timeout => -1);
    $client->send_bytes(
        $client->frame('CLIENTROLLBACK')
            . $client->frame('CLIENTACK', batch_id => -1)
            . substr $get,
        0, 4
    );
    $other->sync;
    $client->send_bytes(substr $get, 4);
    is($client->read_batch->{id}, -1, 'two requests and the length of a third');
};

subtest 'Go, C#, PHP and Node: one read is one frame' => sub {
    my $socket = IO::Socket::INET->new('127.0.0.1:' . $canald->port);
    my $hello  = packet_in_one_read(bless { socket => $socket }, 'Canald::Stream');
    is_deeply(
        [ $hello->@{qw(type version compression)} ],
        [ 'HANDSHAKE', 1, undef ],
        'the handshake, of version 1'
    );

    my $client = $canald->connection;
    for my $type (qw(CLIENTAUTHENTICATION SUBSCRIPTION)) {
        $client->request($type);
        is(packet_in_one_read($client)->{type}, 'ACK', "the reply to $type");
    }
    $client->send_get;
    is(packet_in_one_read($client)->{type}, 'MESSAGES', 'an empty batch');

    my @ids = map { next_id() } 1 .. 20;
    $db->insert('t', @ids);
    $client->peek(scalar @ids);
    $client->send_get;
    my $batch = decode('Messages', packet_in_one_read($client)->{body});
    is_deeply(ids_of([ map { decode_entry($_) } $batch->{messages}->@* ]), \@ids,
        'a batch of rows');
    $client->ack($batch->{batch_id});
    $client->sync;
};

subtest 'all: nothing is read after an ack or a rollback' => sub {
    my $client = $canald->client;
    for my $request (qw(ack rollback)) {
        for my $id (-1, 400, 2**40) {
            $client->$request($id);
            $client->send_get;
            is($client->read_packet->{type}, 'MESSAGES', "$request of $id is not answered");
        }
    }
    receives($client, 'and rows still come');
};

subtest 'Go: connects and disconnects with a rollback' => sub {
    my $client = $canald->connection;
    my %idle   = (net_read_timeout => $HOUR_MS, net_write_timeout => $HOUR_MS);
    is_deeply($client->login('', '', %idle), {}, 'the scramble of an empty password');
    $client->rollback;
    is_deeply($client->subscribe('.*\..*'), {}, 'the next frame answers the subscription');
    $db->insert('t', my $id = next_id());
    $client->wait_for_ids(1);
    $client->rollback;
    $client->disconnect;
    is_deeply($canald->client->wait_for_ids(1, ack => 1), [$id], 'the next client gets the row');
};

subtest 'Go: passes sizes and timeouts through' => sub {
    my $client = $canald->client;
    receives($client, 'a fetch_size of 0', fetch_size => undef);

    # Only a row this large makes a full batch, which alone ends a wait without limit.
    $db->sql('CREATE TABLE large (id INT PRIMARY KEY, v TEXT)');
    $client->entries_through(qr/^CREATE shop.large/, ack => 1);
    $client->send_get(1, timeout => -5, unit => -1);
    $db->sql(q{INSERT INTO large VALUES (1, REPEAT('x', 2000))});
    is_deeply(ids_of($client->read_batch->{entries}), [1], 'a timeout below -1 waits for the row');
    $client->entries_through(qr/^END/);
    $client->ack_all;
};

subtest 'Go, PHP, Rust and C#: units of time' => sub {
    my $client = $canald->client;
    my $start  = now();
    is($client->get(1000, timeout => 100, unit => -1)->{id}, -1,
        'unit -1 ends with an empty batch');
    cmp_ok(now() - $start, '>', 0.09, 'and not before that many milliseconds');

    # Read as milliseconds, this would outlast the client's patience.
    is($client->get(1000, timeout => 200_000, unit => 1)->{id}, -1, 'unit 1 is microseconds');
    receives($client, 'a timeout of -1 in unit -1', timeout => -1, unit => -1);
};

subtest 'C#: unsubscribes by subscribing to everything' => sub {
    my $client = $canald->client(filter => 'shop\.other');
    is_deeply($client->subscribe('.*\..*'), {}, 'which is acknowledged');
    receives($client, 'and widens the filter');
};

subtest 'PHP: never logs in, and runs one reply behind' => sub {
    my $client = $canald->connection;
    $client->rollback;
    is_deeply($client->subscribe('.*\..*'), {}, 'its rollback is acknowledged as a login');
    $client->send_get(100, unit => -1);
    is_deeply($client->read_ack, {}, 'its first GET reads the reply to the subscription');

    my ($id, @entries) = next_id();
    $db->insert('t', $id);
    wait_until(
        'the row and its END',
        sub {
            my $batch = $client->get(100, unit => -1);
            $client->ack($batch->{id}) if $batch->{id} > 0;
            push @entries, $batch->{entries}->@*;
            return row_count(\@entries) && $entries[-1]{entryType} eq 'TRANSACTIONEND';
        }
    );
    is_deeply(ids_of(\@entries), [$id], 'the row comes once');
    is($client->read_batch->{id}, -1, 'with one reply still to read');
    $client->sync;
};

subtest 'Node and Rust: other client ids and idle timeouts' => sub {
    for my $case ([ 10_001, net_read_timeout => $HOUR_MS ],
        [ 128, net_read_timeout => 0, net_write_timeout => 0 ])
    {
        my ($client_id, %idle) = @$case;
        my $client = $canald->connection(client_id => $client_id);
        is_deeply(
            [ $client->login('canal', undef, password => 'unused', %idle), $client->subscribe ],
            [ {},                                                          {} ],
            "client $client_id gets in, and its password is ignored"
        );
        receives($client, 'it gets only what is new');
    }
};

subtest 'Node and Rust: never roll back' => sub {
    my $client = $canald->client;
    $db->insert('t', my $id = next_id());
    $client->wait_for_ids(1);
    $client->disconnect;
    is_deeply($canald->client->wait_for_ids(1, ack => 1), [$id], 'what was in hand comes again');
};

subtest 'Go and Rust: cannot take an error in reply to GET' => sub {
    my $client = $canald->client;
    $db->insert('t', my $id = next_id());
    $client->peek(1);
    $db->sql(q{SET sql_log_bin = 0; ALTER TABLE other ADD hidden INT; SET sql_log_bin = 1});
    $db->insert('other', 1);
    $canald->wait_for_stop;

    $client = $canald->client;
    is_deeply($client->wait_for_ids(1, ack => 1), [$id], 'a stopped instance gives what it holds');
    is($client->get(1000, timeout => $_)->{id}, -1, "and then an empty batch, at a timeout of $_")
        for -1, 10;
};

subtest 'Node, Rust and PHP: a password in clear text' => sub {
    my %login  = ('canal.user' => 'reader', 'canal.passwd' => sha1_hex(sha1('s3cret')));
    my $locked = start_canald(source => $db, server => \%login);
    my $client = $locked->connection;
    $client->request('CLIENTAUTHENTICATION', username => 'reader', password => 's3cret');
    is($client->read_ack->{error_code}, 400, 'is turned away, as by canal');

    $client = $locked->connection;
    $client->rollback;
    is($client->read_ack->{error_code}, 400, 'and a rollback is no login here');

    $locked->configure_server('canald.login.clear.text' => 'true')->restart;
    $client = $locked->connection;
    is($client->login('reader', undef, password => 'guess')->{error_code},
        400, 'once allowed, a wrong one is refused');
    is_deeply(
        [ $client->login('reader', undef, password => 's3cret'), $client->subscribe ],
        [ {},                                                    {} ],
        'the right one gets in'
    );
    receives($client, 'and gets rows');
    is_deeply($locked->connection->login('reader', 's3cret'), {}, 'a scramble still does');
    unlike($locked->log_text, qr/s3cret|guess/, 'no password is logged');
};

done_testing;
