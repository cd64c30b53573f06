# Who chooses an instance's filter: the first subscription, a second client, and one that returns.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Operator;
use Test::More;

my $db = start_db('mariadb', schema => 'shop');

sub start_shop (%settings) {
    $db->reset_schema;
    $db->sql(map { "CREATE TABLE $_ (id INT PRIMARY KEY)" } qw(sale refund));
    return start_canald(source => $db, instance => \%settings);
}

sub await_reader ($canald) {
    my $end = $db->position->{offset};
    return await_status($canald, 'the end', sub { $_->{position}{read} =~ /offset=$end\b/ });
}

sub refusal_of_get ($client) {
    $client->send_get;
    return $client->read_ack->{error_message};
}

sub leave ($canald, $client) {
    my $clients = status_of($canald)->{clients}->@*;
    $client->disconnect;
    return await_status($canald, 'the client to go', sub { $_->{clients}->@* < $clients });
}

subtest 'the cursor waits for a subscriber' => sub {
    my $canald = start_shop('filter.regex' => 'shop\.sale');
    $db->insert(refund => 1)->sql('ALTER TABLE refund ADD v INT');
    $db->insert(refund => 2);
    await_reader($canald);
    await_reader($canald->restart);
    my $client = $canald->client(filter => 'shop\.refund');
    $db->insert(refund => 3);
    is_deeply(
        $client->wait_for_rows(3, ack => 1),
        [ { id => 1 }, { id => 2, v => undef }, { id => 3, v => undef } ],
        "the first one's filter holds from the start, also after a restart"
    );

    $client->unsubscribe;
    $db->insert(sale => 4);
    await_reader($canald);
    $client->subscribe('shop\.sale');
    is_deeply($client->wait_for_ids(1, ack => 1), [4], 'and the next from where the last left');

    $client->unsubscribe;
    $db->sql('ALTER TABLE refund ADD w INT');
    my $held = await_reader($canald)->{position};
    $client->subscribe('shop\.sale');
    isnt($held->{acknowledged}, $held->{read}, 'filtered work is not passed without a subscriber');
    is(status_of($canald)->{position}{acknowledged}, $held->{read}, 'but as soon as one comes');
    $canald->stop;
};

subtest 'so does a configured start position' => sub {
    my $source = start_db((servers(qw(mysql84 mariadb)))[0] // 'mariadb', schema => 'shop');
    $source->sql(map { "CREATE TABLE $_ (id INT PRIMARY KEY)" } qw(sale refund));
    my ($file, $offset) = $source->position->@{qw(file offset)};
    my $end    = $source->insert(refund => 1, 2)->position->{offset};
    my %start  = ('master.journal.name' => $file, 'master.position' => $offset);
    my $canald = start_canald(source => $source, instance => { %start, 'filter.regex' => 'shop\.sale' });
    await_status($canald, 'the end', sub { ($_->{position}{read} // '') =~ /offset=$end\b/ });
    my $client = $canald->client(filter => 'shop\.refund');
    $source->insert(refund => 3);
    is_deeply($client->wait_for_ids(3), [ 1 .. 3 ], "a late subscriber's filter holds from there");
    $canald->stop;
};

subtest 'so does the initial snapshot' => sub {
    $db->sql('INSERT INTO sale VALUES (1)');
    my %settings = ('filter.regex' => 'shop\.none', 'canald.snapshot' => 'initial');
    my $canald   = start_canald(source => $db, instance => \%settings);
    $db->sql('CREATE TABLE later (id INT)');
    my $initial = await_reader($canald)->{snapshots}[0];
    like("$initial->{state}: $initial->{trouble}{cause}", qr/^waiting: .*subscribe/, 'it says so');
    my $client = $canald->crash_and_restart->client(filter => 'shop\.sale');
    is_deeply($client->wait_for_ids(2), [ 1, 4 ], "it has the subscriber's tables");
    await_status($canald, 'its end', sub { $_->{snapshots}[0]{state} eq 'done' });
    $client->subscribe('shop\.(sale|refund)');
    is_deeply(
        [ sort $client->wait_for_ids(5)->@* ],
        [ 1, 1, 2, 3, 4 ],
        'and those of a wider filter, until it is acknowledged'
    );
    $canald->stop;
};

subtest 'a second filter' => sub {
    my $canald = start_shop();
    my $first  = $canald->client(filter => 'shop\..*');
    my $second = $canald->client(subscribe => 0);
    $db->insert(sale => 1)->insert(refund => 2);
    $first->wait_for_rows(2);
    for my $filter ('shop\.sale', '') {
        my $ack = $second->subscribe($filter);
        like(
            "$ack->{error_code} $ack->{error_message}",
            qr/^400 .* 127\.0\.0\.1:\d+ .*"shop\\\.\.\*"/,
            "\"$filter\" is refused while the first client is active"
        );
    }
    like(
        $canald->connection->login(
            undef, undef,
            destination => 'example',
            client_id   => 7,
            filter      => 'shop\.sale'
        )->{error_message},
        qr/one filter/,
        'also in a login with another id'
    );
    like(refusal_of_get($second), qr/subscribe first/, "the second takes none of the first's rows");
    $second->unsubscribe;
    $first->ack_all;
    $db->insert(refund => 3)->insert(sale => 4);
    is_deeply($first->wait_for_ids(2, ack => 1), [ 3, 4 ], 'the first loses nothing');

    $canald->configure(example => 'canald.limit.batches' => 99)->signal('HUP');
    $canald->wait_for_log(qr/reloaded.*configuration/);
    ok($second->subscribe('shop\.sale')->{error_code}, 'a reload does not end the refusal');
    is_deeply($second->subscribe('shop\..*'), {}, 'the same filter may join');
    $second->unsubscribe;
    is($first->get->{id}, -1, 'and leave, without unsubscribing the first');

    $first->subscribe('shop\..*', client_id => 8);
    leave($canald, $first);
    is_deeply($second->subscribe('shop\.sale'), {}, 'once the first has gone, another is taken');
    like($canald->log_text, qr/filter .*replaced.*offset=/, 'the log says from where');
    for my $id (1001, 8) {
        like(
            refusal_of_get($canald->client(client_id => $id, subscribe => 0)),
            qr/should subscribe first/,
            "a client that returns with the id $id is not served under it unawares"
        );
    }
    $db->insert(refund => 5)->insert(sale => 6);
    is_deeply($second->wait_for_ids(1), [6], 'the second gets its own');
    $canald->stop;
};

subtest 'a stored filter that is not valid is not in force' => sub {
    my $canald = start_shop();
    my $first  = $canald->client(filter => 'shop\.(sale|refund)');
    $canald->configure('example', 'canald.limit.filter.length' => 15)->ctl('reload');
    await_status($canald, 'a stop', sub { ($_->{last_error}{code} // '') eq 'filter-invalid' });
    is($first->get->{id}, -1, 'its client is still active');
    my $second = $canald->client(subscribe => 0);
    is_deeply($second->subscribe('shop\.sale'), {}, 'another client replaces it all the same');
    is($first->subscribe('shop\.refund')->{error_code}, 400, 'and the new filter is in force');
    $db->insert(refund => 1)->insert(sale => 2);
    is_deeply($second->wait_for_ids(1), [2], 'the instance reads under it');
    $canald->stop;
};

done_testing;
