# What comes again after a stop or a crash, and what does not.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

my $db = start_db('mariadb', schema => 'shop', annotate => 0);
$db->sql('CREATE TABLE item (id INT PRIMARY KEY); CREATE TABLE hidden (id INT)');

sub fresh_canald (%instance) {
    $db->sql('TRUNCATE item');
    return start_canald(
        source   => $db,
        instance => { 'memory.batch.mode' => 'ITEMSIZE', %instance }
    );
}

sub take ($client, $count) {
    $client->get($count, timeout => 0);
    return $client->ack_all;
}

my @ONE_ROW = ('BEGIN', 'INSERT shop.item', 'END');

subtest 'a clean stop' => sub {
    my $canald = fresh_canald();
    my $client = $canald->client;
    $db->insert(item => 1 .. 3);
    take($client, 3);
    my $held = $client->entries_with_rows(2);
    $canald->stop;
    $db->insert(item => 4);

    $client = $canald->start->client(subscribe => 0);
    my $entries = $client->entries_with_rows(3, ack => 1);
    is_deeply(
        ids_of($entries),
        [ 2, 3, 4 ],
        'the unacknowledged and the missed arrive, on the old subscription'
    );
    is_deeply([ $entries->@[ 0 .. 5 ] ], $held, 'the former byte for byte');

    $db->sql('ALTER TABLE item COMMENT "x"');
    take($client, 1);
    $canald->restart->restart;
    $db->insert(item => 5);
    is_deeply(outline_of($canald->client->entries_with_rows(1)),
        \@ONE_ROW, 'neither an acknowledged commit nor DDL comes again');
    $canald->signal('INT');
    is($canald->finish, 0, 'SIGINT is a clean stop too');
};

subtest 'a transaction that was partly acknowledged' => sub {
    for my $taken (1, 2, 4) {
        my $canald = fresh_canald();
        $db->insert(item => 1)->sql('BEGIN');
        $db->insert(item => 2 .. 4)->sql('COMMIT');
        take($canald->client, 3 + $taken);
        my $entries = $canald->restart->client->entries_with_rows(3);
        is_deeply(
            [ outline_of($entries)->[0], ids_of($entries)->@* ],
            [ 'BEGIN',                   2 .. 4 ],
            "comes again whole after $taken of its 5 entries"
        );
        $canald->stop;
    }
};

subtest 'the first position' => sub {
    my $canald = fresh_canald()->crash;
    $db->insert(item => 1);
    is_deeply($canald->start->client->wait_for_ids(1), [1], 'is stored before the port opens');
    $canald->stop;
};

subtest 'a crash' => sub {
    my $canald = fresh_canald();
    my $client = $canald->client;
    $db->sql('FLUSH BINARY LOGS');
    $db->insert(item => 1);
    take($client, 3);
    $db->sql('FLUSH BINARY LOGS');
    $db->insert(item => 2, 3);
    take($client, 3);
    $client->wait_for_rows(1);
    $canald->wait_until_stored($db->position->{file});

    my $ids = $canald->crash_and_restart->client(subscribe => 0)->entries_until(
        sub ($entries) {
            grep { $_ == 3 } ids_of($entries)->@*;
        }
    );
    like("@{ ids_of($ids) }",
        qr/^(?:2 )?3$/, 'repeats the unacknowledged, and at most the last of the acknowledged');
    $canald->stop;
};

subtest 'filtered work behind an unacknowledged row' => sub {
    my $canald = fresh_canald('filter.regex' => 'shop\.item');
    $db->insert(item => 1)->insert(hidden => 1 .. 5)->sql('FLUSH BINARY LOGS');
    $db->insert(item => 2);
    $canald->client->wait_for_rows(2);
    is_deeply(
        $canald->restart->client->wait_for_ids(2),
        [ 1, 2 ],
        'does not carry the cursor past it'
    );
    $canald->stop;
};

done_testing;
