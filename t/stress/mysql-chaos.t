# No change from MariaDB or MySQL is lost, reordered or wrong, whatever happens to the daemon, its
# disk, its connection and its source. Canald::Chaos says how to run it for longer.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Chaos::Mysql;
use Canald::Chaos::Operator;
use Canald::Test;
use Test::More;

sub test_server ($server) {
    return Canald::Chaos::Operator->test(sub { Canald::Chaos::Mysql->new($server) });
}

each_server(\&test_server, qw(mariadb mysql84));
done_testing;
