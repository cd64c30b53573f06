# Each limit's refusal, and what clients that misbehave can cost. The limits on JSON depth and on the
# spool are tested with their subjects, in t/mysql/filters.t and t/mysql/transactions.t, and the
# time that a filter may take to compile in slow-filters.t.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Socket qw(SOL_SOCKET SO_RCVBUF);
use Test::More;

my $MB = 1 << 20;

# The password is "canal".
my %ACCOUNT =
    ('canal.user' => 'canal', 'canal.passwd' => 'E3619321C1A937C46A0D8BD1DAC39F93B27D4458');

my $db = start_db('mariadb', schema => 'shop', annotate => 0);
$db->sql('CREATE TABLE item (id INT PRIMARY KEY); CREATE TABLE big (id INT, v LONGTEXT)');

my $last_id = 0;

# A daemon with a second instance, which nobody misuses.
sub start_two (%settings) {
    my $server = delete $settings{server};
    return start_canald(
        server    => $server,
        instances => {
            example => { source => $db, %settings },
            other   => { source => $db, 'filter.regex' => 'shop\.item' }
        }
    );
}

sub other_is_served ($canald) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    $db->insert(item => ++$last_id);
    my $ids = $canald->client(destination => 'other')->entries_until(
        sub ($entries) {
            grep { $_ == $last_id } ids_of($entries)->@*;
        }
    );
    return is(ids_of($ids)->[-1], $last_id, 'the other instance is served');
}

sub peak_is_under ($canald, $megabytes) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return if skip_if_sanitized('sanitizers use memory of their own');
    return cmp_ok($canald->peak_resident_kb, '<', $megabytes * 1024, "in under $megabytes MB");
}

# The kernel resets a connection that is closed with input unread, and a send may meet that.
sub try_to_send ($client, $bytes) {
    return eval { $client->send_bytes($bytes); 1 };
}

sub logs ($canald, $pattern) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return ok($canald->wait_for_log($pattern), 'the log says why');
}

# A subscription whose packet has that size, by an unknown field.
sub padded_request ($client, $size) {
    my $packet  = substr $client->frame('SUBSCRIPTION'), 4;
    my $padding = $size - length($packet) - 3;
    return $packet . pack('CCC', 0x7a, $padding & 0x7f | 0x80, $padding >> 7) . 'x' x $padding;
}

subtest 'canald.limit.request.bytes' => sub {
    my $canald = start_two(server => { 'canald.limit.request.bytes' => 1000 });
    my $client = $canald->client;
    $client->send_frame(padded_request($client, 1000));
    is_deeply($client->read_ack, {}, 'a request of that size is served');
    $client->send_bytes(pack 'N', 1001);
    ok($client->is_closed, 'a longer one is refused by its length alone');
    logs($canald, qr/1001 bytes; canald\.limit\.request\.bytes/);
    $canald->connection->send_bytes(pack 'N', 1002);
    logs($canald, qr/1002 bytes; canald\.limit\.request\.bytes/);
};

subtest 'canald.limit.connections' => sub {
    my $canald  = start_two(server => { 'canald.limit.connections' => 3 });
    my @clients = map { $canald->client } 1 .. 3;
    my $fourth  = eval { $canald->connection };
    like($@, qr/400 canald\.limit\.connections/, 'one more is told so, in place of the handshake');
    logs($canald, qr/canald\.limit\.connections/);
    is($clients[0]->get->{id}, -1, 'the earlier ones are served');
    pop(@clients)->disconnect;
    my $connect = sub {
        eval { $canald->client };
    };
    ok(wait_until('a free slot', $connect), 'a slot that is given up is used again');
};

subtest 'canald.limit.login.ms' => sub {
    my $canald = start_two(server => { 'canald.limit.login.ms' => 200, %ACCOUNT });
    ok($canald->connection->is_closed, 'a silent connection is closed');
    logs($canald, qr/canald\.limit\.login\.ms/);
    my $connection = $canald->connection;
    my $is_over    = sub {
        !eval { $connection->login('stranger') };
    };
    ok(wait_until('the close', $is_over), 'failed logins buy no time');
};

subtest 'nothing is served before the login' => sub {
    my $canald = start_two(server => \%ACCOUNT);
    my $client = $canald->client(user => 'canal', password => 'canal');
    $db->insert(item => ++$last_id);
    $client->peek(1);
    my $id = $client->get->{id};
    for my $request (
        [ 'GET', fetch_size => 1000, timeout => -1 ],
        [ 'SUBSCRIPTION', filter => 'no\.table' ],
        ['UNSUBSCRIPTION'],
        ['CLIENTROLLBACK'],
        [ 'CLIENTACK', batch_id => $id ],
        [ 'CLIENTAUTHENTICATION', destination => 'example', client_id => 7, filter => 'no\.table' ],
        )
    {
        my $stranger = $canald->connection;
        $stranger->login('canal', 'wrong');
        $stranger->request(@$request);
        my $ack = eval { $stranger->read_ack };
        like(
            $ack ? $ack->{error_message} : $@,
            qr/auth failed|closed the connection/,
            $request->[0]
        );
    }
    is($client->get->{id}, -1, 'the batch was not rolled back, nor the subscription ended');
    $client->rollback;
    is_deeply($client->wait_for_ids(1), [$last_id], 'nor acknowledged, nor the filter changed');
};

subtest 'canald.limit.batches' => sub {
    my $canald = start_two('canald.limit.batches' => 2, 'memory.batch.mode' => 'ITEMSIZE');
    my $client = $canald->client;
    $db->insert(item => ++$last_id);
    my @ids = map { $client->get(1, timeout => 0)->{id} } 1 .. 2;
    is($client->get(1, timeout => 0)->{id}, -1, 'beyond it a GET is answered, with nothing');
    logs($canald, qr/canald\.limit\.batches/);
    $client->ack($ids[0]);
    is_deeply(outline_of($client->get(1, timeout => 0)->{entries}), ['END'], 'an ack makes room');
};

subtest 'filters' => sub {
    my $canald = start_two();
    my $client = $canald->client(filter => 'shop\..*');
    my %large  = (
        'too long'                => 'a' x (512 * 1024 + 1),
        'that compiles to 300 MB' => '(a){5000},' x 6000,
    );
    like(
        $client->subscribe($large{$_})->{error_message},
        qr/canald\.limit\.filter\.length/,
        "one $_ is refused"
    ) for sort keys %large;
    like($client->subscribe(join '|', map { "shop\\.t$_\\d+" } 1 .. 5000)->{error_message},
        qr/too large/, 'so is one expression that PCRE2 cannot hold');
    $db->insert(item => ++$last_id);
    is_deeply($client->wait_for_ids(1, ack => 1), [$last_id], 'the former filter stays in force');
    is_deeply($client->subscribe(join ',', map { "shop\\.orders$_\\d+" } 1 .. 20_000),
        {}, 'a list of 20,000 expressions is taken');
    peak_is_under($canald, 40);

    my $name = 'a' x 60;
    $client->subscribe('shop\.(a+)+[bc]');
    $db->sql("CREATE TABLE $name (id INT)");
    like(
        $canald->wait_for_stop,
        qr/canald\.limit\.filter\.steps/,
        'a costly match stops its instance'
    );
    other_is_served($canald);
    $client->subscribe('shop\.a+');
    is_deeply(outline_of($client->wait_for_entries(1)),
        ["CREATE shop.$name"], 'and nothing is lost');
};

subtest 'canald.limit.inflated.bytes' => sub {
    my $canald = start_two('canald.limit.inflated.bytes' => 100_000);
    $db->sql('SET GLOBAL log_bin_compress = ON');
    $db->sql(q{INSERT INTO big VALUES (1, REPEAT('x', 100001))});
    $db->sql('SET GLOBAL log_bin_compress = OFF');
    like($canald->wait_for_stop, qr/\[example\].*canald\.limit\.inflated\.bytes/, 'it stops');
    other_is_served($canald);
    $canald->configure('example', 'canald.limit.inflated.bytes' => undef)->signal('HUP');
    is(length $canald->client->wait_for_rows(1)->[0]{v},
        100_001, 'a higher limit lets the row through');
};

subtest 'clients that announce or send too much' => sub {
    my $canald = start_two();
    for my $client ($canald->connection, $canald->client) {
        $client->send_bytes("\x7f\xff\xff\xff");
        ok($client->is_closed, 'a frame of 2 GB is refused at once');
    }
    my $client = $canald->client;
    $client->send_frame("\x78\x01" x ($MB / 2));
    ok($client->is_closed, 'so is one of half a million unknown fields');

    my @unfinished = map { $canald->client } 1 .. 80;
    try_to_send($_, pack('N', $MB) . 'x' x ($MB - 1)) for @unfinished;
    my $few_are_left = sub {
        (grep { !$_->readable(0) } @unfinished) <= 8;
    };
    ok(wait_until('the closes', $few_are_left), 'of many unfinished requests, few are kept');
    logs($canald, qr/canald\.limit\.client\.bytes/);
    $_->disconnect for @unfinished;

    $client = $canald->client;
    $client->send_get(1000, timeout => 0);
    try_to_send($client, $client->frame('GET') x 100_000);
    ok($client->is_closed, 'requests cannot pile up behind a waiting one');
    other_is_served($canald);
    peak_is_under($canald, 32);
};

subtest 'a client that never acknowledges' => sub {
    my $canald = start_two('filter.regex' => 'shop\.big');
    my $client = $canald->client;
    $db->sql("INSERT INTO big VALUES ($_, REPEAT('x', $MB))") for 1 .. 80;
    my @entries;
    while (my @more = $client->get(1000, timeout => 0)->{entries}->@*) {
        push @entries, @more;
    }
    is(row_count(\@entries), 16, 'gets what the ring holds, and then empty batches');
    other_is_served($canald);
    peak_is_under($canald, 48);
    $client->disconnect;
    is_deeply($canald->client->wait_for_ids(80, ack => 1), [ 1 .. 80 ], 'the next gets all');
};

# Each asks for the whole ring, and another client then takes the same entries and moves the ring on.
subtest 'clients that never read' => sub {
    my $canald = start_two();
    my $client = $canald->client;
    my (@deaf, @ids);
    for my $round (0 .. 5) {
        $db->sql("INSERT INTO big VALUES ($round * 14 + $_, REPEAT('x', $MB))") for 1 .. 14;
        $client->peek(14);
        $client->sync;
        push @deaf, $canald->client;
        $deaf[-1]->handle->setsockopt(SOL_SOCKET, SO_RCVBUF, 4096);
        $deaf[-1]->send_get(100_000);
        $deaf[-1]->readable(patience());
        $client->rollback;
        push @ids, $client->wait_for_ids(14, ack => 1)->@*;
    }
    is_deeply(\@ids, [ 1 .. 84 ], 'take nothing from a client that does');
    logs($canald, qr/canald\.limit\.client\.bytes/);
    other_is_served($canald);
    peak_is_under($canald, 64);
};

subtest 'an ack behind requests that are never answered' => sub {
    my $canald = start_two();
    my %ends   = (
        'the connection ends' => sub ($client) {
            $client->handle->shutdown(1);
            $client->is_closed;
        },
        'the daemon stops' => sub ($client) { $canald->restart },
    );
    for my $end (sort keys %ends) {
        my $client = $canald->client;
        $db->insert(item => ++$last_id);
        $client->peek(1);
        my $id = $client->get->{id};
        $client->send_get(1000, timeout => 0) for 1 .. 2;
        $client->ack($id);
        $ends{$end}->($client);
        $db->insert(item => ++$last_id);
        is_deeply($canald->client->wait_for_ids(1, ack => 1), [$last_id], "counts when $end");
    }
};

subtest 'a peer that may have vanished' => sub {
    my $canald = start_two();
    my $client = $canald->client;
    my $ports  = sprintf '%04X 0100007F:%04X', $canald->port, $client->handle->sockport;

    # Timer 2 is the keep-alive, and is shown in hundredths of a second.
    my $timer = wait_until('the keep-alive timer',
        sub { (read_file('/proc/net/tcp') =~ /:$ports 01 \S+ 02:(\w+)/)[0] });
    cmp_ok(hex $timer, '<=', 60 * 100, 'is probed after a minute');
};

done_testing;
