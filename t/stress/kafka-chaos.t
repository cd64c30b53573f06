# Kafka gets every row in order, whatever befalls the broker and the daemon.
# Canald::Chaos says how to run it for longer.
use v5.30;
use warnings;
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Chaos::Kafka;
use Canald::Chaos::Mysql;
use Canald::Kafka;
use Test::More;

need_kafka();
Canald::Chaos::Kafka->test(sub { Canald::Chaos::Mysql->new('mariadb') });
done_testing;
