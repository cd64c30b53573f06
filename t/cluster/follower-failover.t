# The server of an upstream and its two followers is killed, and no consumer loses a change or a
# snapshot row.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Cluster;
use Canald::ClusterClient qw(cluster_clients);
use Canald::Followers     qw(take);
use Test::More;

my $zk = start_zookeeper();
my $db = start_db('mariadb', schema => 'shop', annotate => 0);

my @ALL = qw(cache example search);

sub await_role ($canald, $role) {
    my $has_role = sub { $_->{state} eq $role && $_->{cluster}{active_server} };
    await_status($canald, "$_ to be $role", $has_role, $_) for @ALL;
    return $canald;
}

# Once the standby watches the active server's port, a crash need not wait for the session to expire.
sub start_pair ($cluster, %search) {
    my %instances = (
        example => { source            => $db },
        cache   => { 'canald.upstream' => 'example' },
        search  => { 'canald.upstream' => 'example', %search },
    );
    my @pair = map { await_role($cluster->member(instances => \%instances)->start, $_) }
        qw(streaming standby);
    $pair[1]->wait_for_log(qr/watching the port/);
    return @pair;
}

sub position_node ($cluster, $name) {
    return $cluster->get("/otter/canal/destinations/$name/canald/position") // '';
}

sub await_stored ($cluster, $canald, $name) {
    my $is_stored = sub {
        my $cursor = $_->{position}{acknowledged} // 'none';
        return index(position_node($cluster, $name), "\n$cursor\n") >= 0;
    };
    return await_status($canald, "the cursor of $name to reach ZooKeeper", $is_stored, $name);
}

sub ids_through ($client, $id, %options) {
    my $has_come = sub ($entries) { grep { $_ == $id } ids_of($entries)->@* };
    return ids_of($client->entries_until($has_come, %options));
}

subtest 'changes' => sub {
    my $name = (cluster_clients())[-1];
    skip_all_without($name, 'the Java client');
    $db->sql('CREATE TABLE orders (id INT PRIMARY KEY)');
    my $cluster = new_cluster($zk);
    my ($one, $two) = start_pair($cluster);
    my $java = Canald::ClusterClient->start($name, $cluster, destination => 'cache', timeout_ms => 60_000);
    $java->wait_until_subscribed;

    # The ids that the Java client got on its connection to the first server, and on later ones.
    my (@before, @after);
    my $receive = sub {
        push @{ $_->{connection} == 1 ? \@before : \@after }, ids_of($_->{entries})->@*
            for $java->batches;
    };
    my $newest      = 0;
    my $write_until = sub ($what, $condition) {
        wait_until($what, sub { $db->insert('orders', ++$newest); $receive->(); $condition->() });
    };

    # The three cursors differ: "search" has had no client, and "example" is ahead of "cache".
    $write_until->('the first rows', sub { @before >= 10 });
    $java->withhold_acks;
    my $withheld = $newest + 1;
    $write_until->('unacknowledged rows', sub { $before[-1] >= $withheld + 10 });
    my $taken = $newest;
    is_deeply(take($one->client, $taken), [ 1 .. $taken ], 'the upstream serves its own consumer');
    await_stored($cluster, $one, $_) for qw(cache example);

    $db->insert('orders', map { ++$newest } 1 .. 50);
    $one->crash;
    my $at_crash = $newest;
    $write_until->('the Java client to follow', sub { @after && $after[-1] > $at_crash });
    wait_until('the last row', sub { $receive->(); $after[-1] == $newest });

    is_deeply(\@before, [ 1 .. @before ], 'the Java client finds the follower by its name');
    is_deeply(\@after,  [ $after[0] .. $newest ], 'and follows it to the other server, in order');
    cmp_ok($after[0], '<=', $withheld, 'with all that it had not acknowledged');
    cmp_ok($after[0], '>',  1,         'but not from the start');

    await_role($two, 'streaming');
    is_deeply(
        ids_through($two->client(destination => 'search'), $newest),
        [ 1 .. $newest ],
        'the follower that had no client gets every row'
    );
    is_deeply(
        ids_through($two->client, $newest),
        [ $taken + 1 .. $newest ],
        'the upstream goes on from its own cursor'
    );
    $two->stop;
};

subtest "one follower's snapshot" => sub {
    my ($total, $mark) = (2000, 9000);
    $db->sql('CREATE TABLE products (id INT PRIMARY KEY); CREATE TABLE marks LIKE products',
        "INSERT INTO products SELECT seq FROM seq_1_to_$total");
    my $cluster = new_cluster($zk);
    my ($one, $two) = start_pair(
        $cluster,
        'filter.regex'               => 'shop\.products',
        'canald.snapshot.chunk.rows' => 50,
        'memory.batch.mode'          => 'ITEMSIZE',
        'memory.buffer.size'         => 8,
    );
    my $snapshot_on = sub ($canald) {
        return $canald->control('snapshot', instance => 'search', action => 'list')->{snapshots}[0];
    };

    my $client = $one->client(destination => 'search');
    is($one->ctl(qw(snapshot search shop.products))->{status}, 0, 'a snapshot is requested');
    my $acknowledged = take($client, 100);
    my $earlier_node = position_node($cluster, 'search');
    push @$acknowledged, take($client, 200)->@*;
    my $delivered = $client->wait_for_ids(100, size => 1);
    is_deeply(
        [ @$acknowledged, @$delivered ],
        [ 1 .. @$acknowledged + @$delivered ],
        'its first rows are acknowledged, and the next only delivered'
    );
    wait_until('some progress to be stored', sub { position_node($cluster, 'search') ne $earlier_node });
    cmp_ok($snapshot_on->($one)->{scanned_rows}, '<', $total, 'the last are not yet read');
    $db->insert('marks', $mark);
    is_deeply(ids_through($one->client(destination => $_), $mark), [$mark], "$_ gets none of them")
        for qw(cache example);

    $one->crash;
    await_role($two, 'streaming');
    $client = $two->client(destination => 'search');
    my $rest = ids_through($client, $total, ack => 1);
    is_deeply($rest, [ $rest->[0] .. $total ], 'the other server sends the rest of the table');
    cmp_ok($rest->[0], '<=', $delivered->[0], 'with the rows that were only delivered');
    cmp_ok($rest->[0], '>',  1,               'but not from the start');

    $db->insert('products', $mark + 1);
    is_deeply(take($client, 1), [ $mark + 1 ], 'and then the changes');
    wait_until('the snapshot to count as finished', sub { $snapshot_on->($two)->{acknowledged} });
    for my $name (qw(cache example)) {
        my $ids = ids_through($two->client(destination => $name), $mark + 1);
        is_deeply($ids, [ $mark, $mark + 1 ], "$name still gets only changes");
    }
    $two->stop;
};

done_testing;
