# No change from the stand-in for DM8 is lost, reordered or wrong, whatever happens to the stand-in,
# the daemon and its disk.
# Snapshots meanwhile send each row as it is at that position in the stream, and leave none out.
# Canald::Chaos says how to run it for longer.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Chaos;
use Canald::Chaos::Dm8;
use Canald::Chaos::Snapshots;
use Test::More;

sub strike ($chaos, %settings) {
    return $chaos->test(sub { Canald::Chaos::Dm8->new(%settings) });
}

subtest('the stream' => \&strike, 'Canald::Chaos');
subtest('snapshots with flashback' => \&strike, 'Canald::Chaos::Snapshots', ENABLE_FLASHBACK => 1);
subtest(
    'snapshots without flashback' => \&strike,
    'Canald::Chaos::Snapshots', ENABLE_FLASHBACK => 0
);
done_testing;
