# Three of canal's cluster clients on one source, one of them mostly away, lose nothing to failovers,
# purges, damaged segments or a full disk. Canald::Chaos says how to run it for longer.
use v5.30;
use warnings;
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Chaos::ClusterFollowers;
use Canald::Chaos::Mysql;
use Canald::Cluster;
use Canald::ClusterClient qw(cluster_clients);
use Test::More;

my ($client) = grep { $_ eq 'java-1.1.8' } cluster_clients();
skip_all_without($client, 'the Java client');
Canald::Chaos::ClusterFollowers->test_with(start_zookeeper(), $client,
    sub { Canald::Chaos::Mysql->new('mariadb', without_failover => 1) });
done_testing;
