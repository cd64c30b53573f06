# What a whole-daemon test imports. Each module named here describes itself at its top.
#
#     use v5.30;
#     use warnings;
#     use FindBin;
#     use lib "$FindBin::Bin/../lib";
#     use Canald::Test;
#     use Test::More;
#
#     my $db     = start_db('mariadb', schema => 'shop');    # Canald::Database
#     my $canald = start_canald(source => $db);              # Canald::Daemon
#     $db->sql('CREATE TABLE orders (id INT PRIMARY KEY); INSERT INTO orders VALUES (7)');
#     my $client = $canald->client;                          # Canald::Client
#     is_deeply($client->wait_for_rows(1, ack => 1), [ { id => 7 } ], 'the row arrives');
#     $canald->stop;
#     done_testing;
#
# Also exported: start_relay (Canald::Relay), run (Canald::Process), and all of Canald::Entries and
# Canald::Util. Text is bytes everywhere: write UTF-8 literals, without "use utf8".
#
# A check is left out only through one of these, or a plain "skip" with a reason, so that
# scripts/test --strict can list it. t/README has the environment variables.
#
# servers(NAME...), each_server(CODE, NAME...)    the servers in use; the others are reported
# skip_all_without(PRESENT, WHAT)    skips the file or subtest for a missing tool or privilege
# skip_checks(REASON)                reports checks that do not apply, and returns nothing
# skip_if_sanitized(REASON)          the same if the build has a sanitizer, and then returns true
package Canald::Test;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp     qw(croak);
use Exporter qw(import);
use Test::More;

use Canald::Daemon;
use Canald::Database qw(all_servers);
use Canald::Entries;
use Canald::Process qw(run);
use Canald::Relay;
use Canald::Util;

our @EXPORT = (
    qw(servers each_server start_db start_canald start_relay run time_limit failover_settings),
    qw(skip_all_without skip_checks skip_if_sanitized), @Canald::Entries::EXPORT, @Canald::Util::EXPORT,
);

sub start_db ($server, %options) {
    return Canald::Database->new($server, %options)->start;
}

sub start_canald (%options) {
    return Canald::Daemon->new(%options)->start;
}

# The target is a port, or anything with a port method.
sub start_relay ($target) {
    return Canald::Relay->new(ref $target ? $target->port : $target);
}

# An instance's keys for going on from that standby soon after its source fails.
sub failover_settings ($standby) {
    return (
        'standby.address'             => $standby->address,
        'detecting.enable'            => 'true',
        'detecting.sql'               => 'select 1',
        'detecting.interval.time'     => 1,
        'detecting.retry.threshold'   => 1,
        'detecting.heartbeatHaEnable' => 'true',
    );
}

sub servers (@names) {
    state %reported;
    my @used = Canald::Database::servers(@names);
    for my $name (@names ? @names : all_servers()) {
        next if !$ENV{HARNESS_ACTIVE} || grep { $_ eq $name } @used;
        note "skip $name is not in use" if !$reported{$name}++;
    }
    return @used;
}

# Runs code->(NAME) as a subtest for each available server, or for each available one of those named.
sub each_server ($code, @names) {
    my @servers = servers(@names);
    subtest($_ => $code, $_) for @servers;
    skip_checks('none of its servers is in use') if !@servers;
    return;
}

sub skip_all_without ($present, $what) {
    return                   if $present;
    croak "$what is missing" if $ENV{CANALD_TEST_STRICT};
    return plan skip_all => "$what is missing; see t/README";
}

sub skip_checks ($reason) {
    Test::More->builder->skip($reason);
    return;
}

sub skip_if_sanitized ($reason) {
    return 0 if !$ENV{CANALD_TEST_SANITIZED};
    croak 'no stage would run these checks: give this test "all" under "plain" in t/stages'
        if $ENV{CANALD_TEST_SANITIZED} eq 'only';
    skip_checks($reason);
    return 1;
}

# Gives the test file this many seconds from now; 0 is no limit.
sub time_limit ($seconds) {
    alarm $seconds;
    return;
}

# Leaving through exit runs the destructors, which end the child processes.
## no critic (RequireLocalizedPunctuationVars)
$SIG{PIPE} = sub { };
@SIG{qw(ALRM HUP INT TERM)} = (sub { diag "ended by SIG$_[0]"; exit 1 }) x 4;
## use critic
time_limit($ENV{CANALD_TEST_LIMIT} // 900);

1;
