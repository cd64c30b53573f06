# Snapshots under writes, DDL, kills and failovers send each row as it is at that point in the
# stream, and leave none out. Canald::Chaos says how to run it for longer.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Chaos::Mysql;
use Canald::Chaos::Snapshots;
use Canald::Test;
use Test::More;

sub test_server ($server) {
    return Canald::Chaos::Snapshots->test(sub { Canald::Chaos::Mysql->new($server) });
}

each_server(\&test_server, qw(mariadb mysql84));
done_testing;
