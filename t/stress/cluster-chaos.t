# Nothing is lost or misnamed while two daemons are killed and frozen in turn, under canal's own
# cluster client and while DDL runs. Canald::Chaos says how to run it for longer. The client is the
# new one, since the old one waits for ever once it has met a closed port.
use v5.30;
use warnings;
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Chaos::Cluster;
use Canald::Chaos::Mysql;
use Canald::Cluster;
use Canald::ClusterClient qw(cluster_clients);
use Test::More;

my ($client) = grep { $_ eq 'java-1.1.8' } cluster_clients();
skip_all_without($client, 'the Java client');
Canald::Chaos::Cluster->test_with(
    start_zookeeper(),
    $client,
    sub { Canald::Chaos::Mysql->new('mariadb') }
);
done_testing;
