# An upstream and its followers are elected on one server, and move together.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Cluster;
use JSON::PP   qw(decode_json encode_json);
use List::Util qw(all);
use Test::More;

my $zk = start_zookeeper();
my $db = start_db('mariadb', schema => 'shop', annotate => 0);
$db->sql('CREATE TABLE orders (id INT PRIMARY KEY)');

# One follower's name sorts before its upstream's, and one after.
my @ALL = qw(cache example search);

sub address_of ($canald)         { return '127.0.0.1:' . $canald->port }
sub role_of    ($canald, $name)  { return status_of($canald, $name)->{cluster}{role} }
sub running    ($name)           { return "/otter/canal/destinations/$name/running" }

sub start_member ($cluster, %options) {
    my %instances = map { $_ => { 'canald.upstream' => 'example' } } @ALL;
    return $cluster->member(instances => { %instances, example => { source => $db } }, %options)
        ->start;
}

sub await_all_active ($cluster, $canald, $name) {
    wait_until($name, sub { all { role_of($canald, $_) eq 'active' } @ALL });
    return is_deeply([ map { decode_json($cluster->get(running($_)))->{address} } @ALL ],
        [ (address_of($canald)) x @ALL ], $name);
}

sub consume ($canald, $id) {
    my $client = $canald->client(destination => 'cache');
    $db->insert('orders', $id);
    my $ids = $client->wait_for_ids(1, ack => 1);
    $client->sync;
    return $ids;
}

subtest 'failovers' => sub {
    my $cluster = new_cluster($zk);
    my $one     = start_member($cluster);
    await_all_active($cluster, $one, 'all are elected on the first server');
    my $two = start_member($cluster);
    is_deeply(consume($one, 1), [1], 'which serves a follower');

    $one->stop;
    await_all_active($cluster, $two, 'all move when it stops');
    is_deeply(consume($two, 2), [2], "with the follower's cursor");

    $one->start->wait_for_log(qr/watching the port/);
    $two->crash;
    await_all_active($cluster, $one, 'all move after a crash, long before the session expires');

    $two->start;
    $cluster->put('running', encode_json({ active => \0, address => address_of($one) }));
    await_all_active($cluster, $two, 'all move when only the upstream is told to');
    ok((all { role_of($one, $_) ne 'active' } @ALL), 'and none stays active');
    $_->stop for $one, $two;
};

subtest 'a follower is active only with its upstream' => sub {
    my $cluster = new_cluster($zk);
    my $one     = await_active($cluster->member(source => $db)->start);
    my $two     = start_member($cluster);
    $two->wait_for_log(qr/\[example\] standing by/);
    wait_until('the followers to be listed',
        sub { $cluster->children('/otter/canal/destinations/cache/cluster') });
    $two->wait_for_log(qr/watching the port/);
    is($cluster->get(running('cache')), undef, 'a standby does not take a vacant follower');

    $one->stop;
    await_all_active($cluster, $two, 'until it has the upstream');
    $two->configure_server('canal.destinations' => 'cache,search')->ctl('reload');
    wait_until('the followers to resign', sub { !$cluster->get(running('cache')) });
    $two->configure_server('canal.destinations' => join ',', @ALL)->ctl('reload');
    await_all_active($cluster, $two, 'they leave and return with an upstream that is removed');
    $two->stop;
};

done_testing;
