# Faults that canal's users have reported with cursors, acks and subscriptions, on every server.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

sub start_on ($db, %instance) {
    $db->reset_schema;
    my $canald = start_canald(source => $db, instance => { 'filter.regex' => 'fc\..*', %instance });
    return ($canald, $canald->client);
}

sub start_with_job ($db, %instance) {
    my ($canald, $client) = start_on($db, %instance);
    $db->sql('CREATE TABLE job (id INT PRIMARY KEY)');
    $client->entries_through(qr/^CREATE fc.job/, ack => 1);
    return ($canald, $client);
}

sub quiet_table ($db) {
    my ($canald, $client) = start_on($db, 'filter.regex' => 'fc\.quiet');
    $db->sql('CREATE TABLE quiet (id INT PRIMARY KEY); CREATE TABLE busy (id INT PRIMARY KEY)');
    $db->insert(quiet => 1);
    $client->wait_for_rows(1, ack => 1);
    $db->insert(busy => $_)->sql('FLUSH BINARY LOGS') for 1, 2;
    $canald->wait_until_stored($db->position->{file});
    $canald->stop;
    $db->purge_logs;
    $db->insert(quiet => 2);
    is_deeply($canald->start->client->wait_for_ids(1),
        [2], 'a quiet table survives a purge of the binlogs');
    $canald->stop;
}

sub early_ack ($db, $first_is_acked) {
    my ($canald, $client) = start_with_job($db, 'memory.batch.mode' => 'ITEMSIZE');
    $db->insert(job => 1 .. 3);
    $client->peek(3);
    my ($first, $second) = map { $client->get(3)->{id} } 1, 2;
    $client->ack($second);
    $client->ack($first) if $first_is_acked;
    is_deeply(ids_of($client->get(3)->{entries}), [3], 'an early ack is not answered');
    $client->disconnect;
    my @expected = $first_is_acked ? 3 : 1 .. 3;
    is_deeply($canald->restart->client->wait_for_ids(scalar @expected),
        \@expected, "after a restart come rows @expected");
    $canald->stop;
}

sub empty_batch ($db) {
    my ($canald, $client) = start_with_job($db);
    is($client->get->{id}, -1, 'the batch is empty');
    $client->ack(-1);
    $client->rollback(-1);
    $db->insert(job => 1);
    $client->peek(1);
    my $first = $client->get(100);
    $client->rollback($first->{id});
    my $second = $client->get(100);
    $client->ack($second->{id});
    is_deeply(
        [ map { ids_of($_->{entries}) } $first, $second ],
        [ [1],                                  [1] ],
        'acking it or rolling it back is not answered'
    );
    isnt($second->{id}, $first->{id}, 'a batch that was rolled back comes under another id');
    is($client->get(100)->{id}, -1, 'and then no more');
    $canald->stop;
}

sub wide_subscription ($db, $ceiling) {
    my ($canald, $client) =
        start_on($db, 'filter.regex' => 'fc\.open_t', 'canald.filter.ceiling' => $ceiling);
    $db->sql(
        'CREATE TABLE closed_t (id INT PRIMARY KEY); CREATE TABLE open_t (id INT PRIMARY KEY)');
    $client->entries_through(qr/^CREATE fc.open_t/, ack => 1);

    my @arrived;
    my $round = sub ($id, $filter) {
        $client->subscribe($filter);
        $db->insert(closed_t => $id)->insert(open_t => $id);
        my $done = sub ($entries) { "@{ outline_of($entries) }" =~ /INSERT fc.open_t END/ };
        push @arrived,
            map { "$_->{table} $_->{after}{id}" }
            changes_of($client->entries_until($done, ack => 1))->@*;
    };
    $round->(1, '.*\..*');
    like($canald->log_text, qr/\Q.*\E\\+\Q..*\E/, "the log quotes the client's filter");
    $round->(2, '');
    $client = $canald->restart->client;
    $round->(3, '');
    is_deeply(
        \@arrived,
        [ $ceiling ? () : 'closed_t 1', map { "open_t $_" } 1 .. 3 ],
        $ceiling ? 'under a ceiling it cannot widen' : 'it holds until an empty one'
    );
    $canald->stop;
}

each_server sub ($server) {
    my $db = start_db($server, schema => 'fc', annotate => 0);
    subtest 'a quiet table while the binlog moves on' => \&quiet_table, $db;
    subtest 'acks out of order'                    => sub { early_ack($db, $_) for 0, 1 };
    subtest 'rolling back an empty batch'          => \&empty_batch, $db;
    subtest "a subscription wider than the file's filter" =>
        sub { wide_subscription($db, $_) for undef, 'true' };
};

done_testing;
