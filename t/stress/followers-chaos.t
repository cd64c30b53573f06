# Three consumers of one source, one of them mostly away, lose nothing to purges, damaged segments, a
# full disk or the faults of mysql-chaos.t. Canald::Chaos says how to run it for longer.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Chaos::Followers;
use Canald::Chaos::Mysql;
use Canald::Test;
use Test::More;

# Each server tries one kind of upstream, and an even seed swaps them.
my %OUTPUTS;
@OUTPUTS{qw(mariadb mysql84)} = ($ENV{CANALD_TEST_SEED} // 1) % 2 ? qw(tcp none) : qw(none tcp);

sub test_server ($server) {
    note "the instance's output is $OUTPUTS{$server}";
    return Canald::Chaos::Followers->test_with($OUTPUTS{$server},
        sub { Canald::Chaos::Mysql->new($server) });
}

each_server(\&test_server, qw(mariadb mysql84));
done_testing;
