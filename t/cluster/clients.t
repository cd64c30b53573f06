# Canal's published cluster connectors, with their own timing, find the active server and follow a
# crash and a clean stop, while DDL runs and the servers are given a login to ZooKeeper.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Cluster;
use Canald::ClusterClient qw(cluster_clients);
use Test::More;

my @names = cluster_clients();
skip_all_without(scalar @names, 'the Java client');
my $zk      = start_zookeeper();
my $cluster = new_cluster($zk);
my $db      = start_db('mariadb', schema => 'shop', annotate => 0);
$db->sql('CREATE TABLE orders (id INT PRIMARY KEY, note VARCHAR(9))');

# Each client has a destination of its own, so that they can wait at the same time.
sub start_member ($role, %options) {
    my %instances = map { $_ => { source => $db } } @names;
    my $canald    = $cluster->member(instances => \%instances, %options)->start;
    await_status($canald, $role, sub { $_->{state} eq $role && $_->{cluster}{active_server} }, $_)
        for @names;
    return $canald;
}

my ($one, $two) = (start_member('streaming'), start_member('standby', password => 'secret'));
my %clients = map { $_ => Canald::ClusterClient->start($_, $cluster, destination => $_) } @names;
$_->wait_until_subscribed for values %clients;

# A crash may repeat rows, which must then be the same. So every copy of every row so far is checked.
my (%copies, %inserted);

sub all_get ($what, @expected) {
    $inserted{ $_->{id} } = $_ for @expected;
    for my $name (@names) {
        my $copies = $copies{$name} //= {};
        my $take   = sub {
            push $copies->{ $_->{id} }->@*, $_
                for map { rows_of($_->{entries})->@* } $clients{$name}->batches;
            return $copies->{ $expected[-1]{id} };
        };
        wait_until("$name to get its rows", $take);
        my %wanted =
            map { $_ => [ ($inserted{$_}) x ($copies->{$_} // [undef])->@* ] } keys %inserted;
        is_deeply($copies, \%wanted, "$name $what");
    }
    return;
}

$db->sql(q{INSERT INTO orders VALUES (1, 'a')});
all_get('finds the active server', { id => 1, note => 'a' });

$_->withhold_acks for values %clients;
$db->sql(q{INSERT INTO orders VALUES (10, 'again')});
all_get('gets a row that it does not acknowledge', { id => 10, note => 'again' });

$two->wait_for_log(qr/watching/);
$one->crash;
$db->sql(
    q{INSERT INTO orders VALUES (2, 'b'); ALTER TABLE orders CHANGE note remark CHAR(9) FIRST});
$db->sql(q{INSERT INTO orders VALUES ('c', 3)});
all_get('follows a crash', { id => 2, note => 'b' }, { id => 3, remark => 'c' });
cmp_ok(scalar $copies{$_}{10}->@*, '>', 1, "$_ gets the unacknowledged row again") for @names;

$one->configure_server($cluster->settings(password => 'secret'))->start;
$two->stop;
$db->sql(q{INSERT INTO orders VALUES ('d', 4); ALTER TABLE orders DROP remark});
$db->sql('INSERT INTO orders VALUES (5)');
all_get('follows a stop', { id => 4, remark => 'd' }, { id => 5 });

ok(!$zk->allows(get => $cluster->path("/otter/canal/destinations/$_/1001/cursor")),
    "the cursor of $_ is closed by then")
    for @names;

done_testing;
