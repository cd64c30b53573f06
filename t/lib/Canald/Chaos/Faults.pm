# Faults of the daemon itself, whatever its source.
#
# daemon_faults(WITH_PAUSES?)    in the form that Canald::Chaos describes
# has_crash_points()             whether the build has them
package Canald::Chaos::Faults;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp     qw(croak);
use Errno    qw(EIO ENOSPC);
use Exporter qw(import);
use IO::Socket::INET;
use List::Util  qw(first);
use Time::HiRes qw(sleep);

use Canald::Chaos::Dice;
use Canald::Test;

our @EXPORT = qw(daemon_faults has_crash_points);

my @WRITE_POINTS = qw(before-write cursor-written before-commit after-commit);

sub has_crash_points () {
    return 1 if index(read_file(build_dir() . '/canald'), 'CANALD_CRASH_AT') >= 0;
    croak 'configure this build with --enable-crash-points' if $ENV{CANALD_TEST_STRICT};
    return 0;
}

sub _kill ($chaos) {
    $chaos->catch_up if rand() < 0.5;
    $chaos->work;
    $chaos->crash(measure => 1);
    return $chaos->start;
}

# After this pause nothing at all may repeat.
sub _kill_late ($chaos) {
    $chaos->catch_up;
    sleep $chaos->grace;
    $chaos->crash;
    return $chaos->start;
}

sub _reload ($chaos) {
    return $chaos->reconfigure(
        'memory.buffer.size'        => pick(16, 256, 16_384),
        'memory.batch.mode'         => pick(qw(ITEMSIZE MEMSIZE)),
        'canald.spool.memory.bytes' => pick(0, 4096, 16_384),
        $chaos->source->is_mysql ? (gtidon => pick(qw(true false))) : (),
    );
}

# The copy of the state file is made at a stop, if not before.
sub _crash_at ($point, $chaos) {
    my ($canald, $is_copy) = ($chaos->canald, $point eq 'backup-written');
    $chaos->stop;
    $canald->launch(env => { CANALD_CRASH_AT => "$point:" . ($is_copy ? 1 : 1 + int rand 5) });
    my $worked = eval {
        $canald->wait_for_log(qr/listening on/);
        $chaos->work if $is_copy;
        $canald->signal('TERM') if $is_copy;
        $chaos->work_until("the crash at $point", sub { !$canald->running });
        1;
    };
    croak $@ if !$worked && $@ !~ /closed the connection|cannot (?:send|connect)|canald ended/;
    $canald->wait_for_log(qr/crashing at $point/);
    $chaos->crash;
    return $chaos->start;
}

sub _fail_spool ($fault, $chaos, $commit = 'large_commit') {
    $chaos->disk->fail(@$fault, '/spool-');
    $chaos->writers->$commit;
    $chaos->work_until('the spool to fail', sub { $chaos->disk->struck });
    return $chaos->disk->repair;
}

# A part of the transaction is in the ring by then. No restart may come before the rest, since that
# would excuse a repeat.
sub _fail_spool_late ($chaos) {
    $chaos->catch_up;
    _fail_spool([ EIO, 'late-read' ], $chaos, 'huge_commit');
    return $chaos->catch_up;
}

# The daemon works on, or is killed, or is asked to stop and must then admit its failure.
sub _fail_state ($error, $chaos) {
    my ($canald, $end) = ($chaos->canald, pick(qw(none none kill stop)));
    $chaos->catch_up;
    $chaos->checker->state_writable(0);
    $chaos->disk->fail($error, 'write', '/state.db');
    $chaos->work_until('the state file to fail', sub { $chaos->disk->struck });
    $chaos->work;
    $chaos->catch_up;
    if ($end eq 'stop') {
        $canald->signal('TERM');
        $canald->finish eq '74' or croak 'a stop that stored nothing gave ', $canald->finish;
        $chaos->note_death;
    }
    $chaos->crash if $end eq 'kill';
    $chaos->disk->repair;
    $chaos->checker->state_writable(1);
    return $end eq 'none' || $chaos->start;
}

sub _limit_descriptors ($canald, $limit) {
    my $result = run([ 'prlimit', '--pid', $canald->pid, "--nofile=$limit:" ]);
    croak "prlimit: $result->{err}" if $result->{status};
    return;
}

# A limit just below the first free descriptor lets a reconnect get some of the way.
sub _exhaust_descriptors ($chaos) {
    my ($canald, $usual, @callers) = $chaos->canald;
    $chaos->provoke(
        qr/cannot accept/,
        sub {
            $chaos->consumer->hold_on(1);
            my $proc = '/proc/' . $canald->pid;
            ($usual) = read_file("$proc/limits") =~ /^Max open files +(\d+)/m;
            my $free = first { !-l "$proc/fd/$_" } 0 .. $usual;
            _limit_descriptors($canald, $free - int rand 4);
            $chaos->writers->large_commit;
            $chaos->source->sever if rand() < 0.7;
            $chaos->work;
            @callers = map { IO::Socket::INET->new('127.0.0.1:' . $canald->port) } 1 .. 16;
        }
    );
    my $until = now() + rand 0.25;    # the first retry comes after 0.1 s
    $chaos->work_until('a retry', sub { now() > $until });
    _limit_descriptors($canald, $usual);
    return $chaos->consumer->hold_on(0);
}

sub _with ($code, $argument) {
    return sub ($chaos) { $code->($argument, $chaos) };
}

sub daemon_faults ($with_pauses = 0) {
    return (
        'kill -9'                => [ 200, \&_kill ],
        'SIGTERM'                => [ 100, sub ($chaos) { $chaos->stop; $chaos->start } ],
        'reload'                 => [ 80,  \&_reload ],
        'descriptors exhausted'  => [ 40,  \&_exhaust_descriptors ],
        'state file: disk full'  => [ 30,  _with(\&_fail_state, ENOSPC) ],
        'state file: write fails' => [ 30, _with(\&_fail_state, EIO) ],
        'spool: disk full'       => [ 25,  _with(\&_fail_spool, [ ENOSPC, 'write' ]) ],
        'spool: write fails'     => [ 25,  _with(\&_fail_spool, [ EIO, 'write' ]) ],
        'spool: read fails'      => [ 40,  _with(\&_fail_spool, [ EIO, 'read' ]) ],
        'spool: late read fails'  => [ 15,  \&_fail_spool_late ],
        $with_pauses ? ('kill -9 after a pause' => [ 1, \&_kill_late ]) : (),
        map { ("crash at $_" => [ 25, _with(\&_crash_at, $_) ]) }
            has_crash_points() ? (@WRITE_POINTS, 'backup-written') : (),
    );
}

1;
