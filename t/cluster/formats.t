# Every release goes on from the ZooKeeper nodes of earlier ones, and can add a follower to them.
#
# t/data/zookeeper/RELEASE holds the nodes that this release left, and the binary log that they point
# into. Those files are never changed. For a new release, add a folder with its build:
#
#     CANALD_BUILD=DIR CANALD_WRITE_FIXTURES=t/data/zookeeper/1.1.0 prove t/cluster/formats.t
#
# The nodes have a subscription with a filter, and a cursor between two ALTERs of a table that the
# source no longer knows. The file "nodes" has a line for each: its path, a space, and its bytes as in
# a URL.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Cluster;
use Canald::Followers qw(await_replaying take);
use Canald::Start;
use File::Basename qw(basename);
use Test::More;

my $NEW_DIR = $ENV{CANALD_WRITE_FIXTURES};
die "$NEW_DIR exists, and fixtures are never changed\n" if $NEW_DIR && -e $NEW_DIR;

my $zk = start_zookeeper();

sub new_db () { return Canald::Database->new('mariadb', annotate => 0, server_id => 1) }

sub node_lines ($cluster, $path) {
    my $bytes = $cluster->get($path) =~ s/([^!-\$&-~])/sprintf '%%%02X', ord $1/ger;
    return join(' ', $path, $bytes ne '' ? $bytes : ()) . "\n",
        map { node_lines($cluster, "$path/$_") } $cluster->children($path);
}

sub load_nodes ($file) {
    my $cluster = new_cluster($zk);
    for (split /\n/, read_file($file)) {
        my ($path, $bytes) = split / /, $_, 2;
        $cluster->put($path, ($bytes // '') =~ s/%(..)/chr hex $1/ger);
    }
    return $cluster;
}

sub write_fixture ($dir) {
    my $db = new_db()->start;
    $db->sql(<<~'END');
        CREATE DATABASE shop CHARSET utf8mb4;
        USE shop;
        CREATE TABLE orders (id INT UNSIGNED PRIMARY KEY, note VARCHAR(9) CHARSET latin1);
        CREATE TABLE users (id INT PRIMARY KEY, kind ENUM('new', 'known'));
        CREATE TABLE unwanted (id INT PRIMARY KEY)
        END
    my $cluster = new_cluster($zk);
    my $canald  = await_active($cluster->member(from_here($db))->start);
    my $client  = $canald->client(filter => 'shop\.(orders|users)');
    $db->sql(q{INSERT INTO orders VALUES (1, 'a')});
    take($client, 1);
    $db->sql(q{ALTER TABLE orders ADD amount INT FIRST; INSERT INTO orders VALUES (10, 2, 'b')});
    take($client, 1);
    $db->sql(<<~'END');
        INSERT INTO orders VALUES (20, 4000000003, 'é');
        INSERT INTO unwanted VALUES (4);
        INSERT INTO users VALUES (5, 'known');
        ALTER TABLE orders RENAME COLUMN note TO remark;
        INSERT INTO orders VALUES (30, 6, 'é');
        FLUSH BINARY LOGS
        END
    $client->wait_for_rows(3);
    $canald->stop;
    write_file("$dir/nodes", join '', node_lines($cluster, '/otter'));
    return write_file("$dir/mariadb.binlog", read_file($db->data_dir . '/bin.000001'));
}

# The tables exist only for these statements, so a daemon that reads them later has to know them.
sub write_and_drop ($db, $statements) {
    return $db->sql(<<~"END");
        SET sql_log_bin = 0;
        CREATE DATABASE shop;
        USE shop;
        CREATE TABLE orders (amount INT, id INT UNSIGNED PRIMARY KEY, remark VARCHAR(9) CHARSET latin1);
        CREATE TABLE unwanted (id INT PRIMARY KEY);
        SET sql_log_bin = 1;
        $statements;
        SET sql_log_bin = 0;
        DROP DATABASE shop
        END
}

sub goes_on ($dir) {
    my $db = new_db();
    write_file($db->data_dir . '/bin.000001', read_file("$dir/mariadb.binlog"));
    write_file($db->data_dir . '/bin.index',  "./bin.000001\n");
    my $cluster = load_nodes("$dir/nodes");
    my $one     = await_active($cluster->member(source => $db->start)->start);

    my $client  = $one->client(subscribe => 0);
    my $entries = $client->entries_with_rows(3, ack => 1);
    $client->sync;
    is_deeply(
        rows_of($entries),
        [
            { amount => 20, id   => 4_000_000_003, note => 'é' },
            { id     => 5,  kind => 2 },
            { amount => 30, id   => 6, remark => 'é' },
        ],
        'it has the cursor, the definitions and the subscription'
    );
    my @columns = map { $_->{afterColumns}->@* } map { ($_->{body}{rowDatas} // [])->@* } @$entries;
    is_deeply([ map { $_->{name} } grep { $_->{isKey} } @columns ], [ ('id') x 3 ], 'and the keys');

    my %follower = ('canald.upstream' => 'example');
    $one->configure(cache => %follower)->configure_server('canal.destinations' => 'example,cache');
    is($one->ctl('reload')->{status}, 0, 'a follower is added');
    await_replaying($one, 'cache');
    my $cache = $one->client(destination => 'cache');
    $one->ctl(qw(pause example));
    await_status($one, 'the pause', sub { $_->{state} eq 'paused' });
    write_and_drop($db, q{INSERT INTO unwanted VALUES (7); INSERT INTO orders VALUES (40, 8, 'é')});
    $one->ctl(qw(resume example));
    my $order = { amount => 40, id => 8, remark => 'é' };
    is_deeply(
        $cache->wait_for_rows(2, ack => 1),
        [ { id => 7 }, $order ],
        "it has the stored definitions, and not the upstream's subscription"
    );
    is_deeply($client->wait_for_rows(1, ack => 1), [$order], 'which the upstream keeps');
    $_->sync for $cache, $client;
    $one->stop;

    write_and_drop($db, q{INSERT INTO orders VALUES (50, 9, 'é')});
    my $two = $cluster->member(instances => { example => { source => $db }, cache => \%follower })->start;
    for my $name (qw(example cache)) {
        await_status($two, "the election of $name", sub { $_->{cluster}{role} eq 'active' }, $name);
        is_deeply(
            $two->client(destination => $name, subscribe => 0)->wait_for_rows(1),
            [ { amount => 50, id => 9, remark => 'é' } ],
            "$name goes on from the rewritten nodes on another server"
        );
    }
    return $two->stop;
}

if ($NEW_DIR) {
    write_fixture($NEW_DIR);
}
else {
    my @dirs = glob source_dir() . '/t/data/zookeeper/*' or die "there are no fixtures\n";
    subtest 'release ' . basename($_) => \&goes_on, $_ for @dirs;
}
done_testing;
