# Writers, a daemon and a consumer at work, while faults occur one after another. A fault is not
# always healed before the next, so they also meet the recovery from each other.
#
# Canald::Chaos->test(CODE)    runs it on the source that CODE returns, as tests of the current file
# ->failure_of(CODE, FAULT)    what it dies of if FAULT is the only fault, or ''
#
# CANALD_TEST_SEED       chooses the faults and their order (1). It seeds the work too, but how much
#                        is done while a fault takes its course depends on timing
# CANALD_CHAOS_FAULTS    how many faults there are for each source; each kind comes at least once
# CANALD_CHAOS_ONLY      a pattern for the names of the faults to use
#
# For another kind of consumer, or more faults, a subclass overrides these:
# ->daemon_options       for Canald::Daemon->new
# ->new_checker, ->new_consumer, ->consumer_for($checker, DESTINATION)
# ->await_first_start    returns once nothing that is committed will be missed
# ->between_faults, ->before_the_end
# ->allows_stop(LINE)    whether the instance may have stopped with that line in its log
# ->faults               NAME => [ WEIGHT, CODE ]...; CODE->($chaos) returns once the fault has
#                        struck and is over. Slow faults have little weight
#
# A fault has ->canald, ->checker, ->consumer, ->disk, ->source and ->writers, and:
# ->start, ->stop, ->crash, ->note_death, ->reconfigure(KEY => VALUE...)    these tell the checker
# ->work, ->work_until(WHAT, CODE)    the writers and the consumer go on
# ->repeat_until(WHAT, CODE, ACTION)
# ->catch_up, ->provoke(REGEX, CODE)
# ->canalctl(ARGUMENT...)    dies unless the command succeeds
# ->checker_of(DESTINATION), ->consumer_of(DESTINATION)
package Canald::Chaos;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp       qw(croak);
use List::Util qw(shuffle sum);
use Test::More;
use Time::HiRes qw(sleep);

use Canald::Chaos::Checker;
use Canald::Chaos::Consumer;
use Canald::Chaos::Dice;
use Canald::Chaos::Disk;
use Canald::Chaos::Faults;
use Canald::Chaos::Writers;
use Canald::Test;

my $SEED   = $ENV{CANALD_TEST_SEED}    // 1;
my $FAULTS = $ENV{CANALD_CHAOS_FAULTS} // 0;
my $ONLY   = $ENV{CANALD_CHAOS_ONLY}   // '.';

# The seconds of acknowledged work that a crash may repeat before that is a failure. It is generous
# because a busy machine can hold up any thread; the real figure is measured and printed.
my $GRACE = 10;

my $MAX_BACKLOG = 500;    # lines; beyond it the writers wait

sub canald   ($self) { return $self->{canald} }
sub checker  ($self) { return $self->{checker} }
sub consumer ($self) { return $self->{consumer} }
sub disk     ($self) { return $self->{disk} }
sub source   ($self) { return $self->{source} }
sub writers  ($self) { return $self->{writers} }
sub grace ($) { return $GRACE }

sub checker_of  ($self, $) { return $self->checker }
sub consumer_of ($self, $) { return $self->consumer }

sub new_checker  ($self) { return Canald::Chaos::Checker->new(grace => $self->grace) }
sub new_consumer ($self) { return $self->consumer_for($self->checker, 'example') }
sub faults       ($self) { return (daemon_faults($FAULTS > 0), $self->source->faults) }

sub between_faults ($) { return }
sub before_the_end ($) { return }

sub consumer_for ($self, $checker, $name) {
    return Canald::Chaos::Consumer->new($self->canald, $checker, $name);
}

sub daemon_options ($self) {
    return (instance => { $self->source->settings, 'canald.spool.memory.bytes' => 16_384 });
}

sub new ($class, $source) {
    my $self = bless { source => $source }, $class;
    $self->{checker}  = $self->new_checker;
    $self->{writers}  = Canald::Chaos::Writers->new($source, $self->checker);
    $self->{canald}   = Canald::Daemon->new($self->daemon_options);
    $self->{disk}     = Canald::Chaos::Disk->new($self->canald);
    $self->{consumer} = $self->new_consumer;
    return $self;
}

# No fault here is an excuse for an instance to stop.
sub allows_stop ($, $) { return 0 }

sub _check_log ($self) {
    my ($line) = grep { !$self->allows_stop($_) } $self->canald->log_text =~ /^(.* stopped: .*)/mg;
    croak $line if $line;
    return;
}

sub start ($self) {
    return $self->canald->start;
}

sub stop ($self) {
    $self->canald->stop;
    $self->_check_log;
    $self->consumer->forget;
    return $self->checker->stopped;
}

sub note_death ($self, %options) {
    $self->checker->crashed(%options);
    return $self->consumer->forget;
}

sub crash ($self, %options) {
    $self->canald->signal('KILL');
    $self->note_death(%options);
    $self->canald->crash;
    return $self->_check_log;
}

sub _step ($self) {
    $self->writers->step if $self->checker->backlog < $MAX_BACKLOG;
    $self->source->chore if rand() < 0.004;
    $self->consumer->step;
    sleep 0.001;
    return;
}

sub work ($self) {
    $self->_step for 0 .. rand 30;
    return;
}

sub repeat_until ($self, $what, $done, $action) {
    my ($deadline, $rounds) = (now() + patience(), 0);
    until ($done->()) {
        croak "gave up waiting for $what" if now() > $deadline;
        $action->();
        next if ++$rounds < 30;
        $self->_check_log;
        sleep 0.01;
    }
    return;
}

sub work_until ($self, $what, $done) {
    return $self->repeat_until($what, $done, sub { $self->_step });
}

# Afterwards the daemon is known to be reading, and everything is acknowledged.
sub catch_up ($self) {
    $self->writers->small_commit;
    return $self->repeat_until(
        'the stream to catch up',
        sub { !$self->checker->backlog },
        sub { $self->consumer->take_and_ack }
    );
}

# Does something, and waits for the line that it causes in the log. canald suppresses a line that
# keeps coming, so a daemon that has said it twice is replaced first.
sub provoke ($self, $pattern, $action, $meanwhile = sub { $self->_step }) {
    my $count = sub { scalar(my @lines = $self->canald->log_text =~ /$pattern/g) };
    if ($count->() > 1) {
        $self->stop;
        $self->start;
    }
    my $before = $count->();
    $action->();
    return $self->repeat_until("$pattern in the log", sub { $count->() > $before }, $meanwhile);
}

# A command fails if its effect cannot be stored, as happens just after a disk fault.
sub canalctl ($self, @arguments) {
    my $stores = sub {
        !grep { $_->{kind} eq 'state-file' } $self->canald->control('status')->{problems}->@*;
    };
    $self->repeat_until('the state file', $stores, sub { });
    my $result = $self->canald->ctl(@arguments);
    croak "canalctl @arguments: $result->{err}" if $result->{status};
    return;
}

# One setting always changes, so that the instance is restarted.
sub reconfigure ($self, %settings) {
    my $reload = sub {
        $self->consumer->sync;
        $self->canald->configure('example', %settings,
            'canald.limit.batches' => 10_000 + ++$self->{reloads});
        $self->canald->signal('HUP');
    };
    $self->provoke(qr/reloaded the configuration/, $reload, sub { sleep 0.002 });
    $self->consumer->forget if rand() < 0.5;
    return $self->checker->restarted;
}

sub await_first_start ($self) {
    return $self->canald->wait_for_log(qr/\] (?:reading \S+ from|starting at the end)/);
}

# The state file is made only once, so that crash point cannot be among the others.
sub _first_start ($self) {
    if (has_crash_points()) {
        $self->canald->launch(env => { CANALD_CRASH_AT => 'state-created:1' });
        $self->canald->wait_for_log(qr/crashing at state-created/);
        $self->canald->crash;
        $self->{struck}{'crash at state-created'}++;
    }
    $self->start;
    return $self->await_first_start;
}

sub _schedule (%faults) {
    my @names   = grep { /$ONLY/ } sort keys %faults;
    my @weights = map  { $faults{$_}[0] => $_ } @names;
    return shuffle @names, map { weighted(@weights) } @names + 1 .. $FAULTS;
}

sub _strike_all ($self, $schedule, %faults) {
    $self->_first_start;
    for my $name (@$schedule) {
        my $began = now();
        $self->{doing} = "fault number " . ++$self->{number} . ", $name";
        $self->between_faults;
        $self->work;
        $faults{$name}[1]->($self);
        $self->{struck}{$name}++;
        $self->{seconds}{$name} += now() - $began;
    }

    # Anything that should not come would come before the last row.
    $self->{doing} = 'the end';
    $self->before_the_end;
    $self->writers->finish_all;
    $self->catch_up;
    $self->stop;
    $self->start;
    $self->catch_up;
    $self->stop;
    return $self->checker->finish;
}

sub _report ($self) {
    my ($struck, $counts) = ($self->{struck} // {}, $self->checker->counts);
    note sprintf '%5d %-30s %6.1f s', $struck->{$_}, $_, $self->{seconds}{$_} // 0
        for sort keys %$struck;
    note "seed $SEED: ", join ', ', sum(0, values %$struck) . ' faults',
        map { "$counts->{$_} $_" } sort keys %$counts;
    my @ages = sort { $a <=> $b } $self->checker->repeats or return;
    note sprintf
        'acknowledged work repeated by %d kills: median %.0f ms, 99%% %.0f ms, most %.0f ms',
        scalar @ages, map { 1000 * $ages[ $_ * $#ages ] } 0.5, 0.99, 1;
    return;
}

sub test ($class, $make_source) {
    time_limit(0) if $FAULTS;
    srand $SEED;
    my $self     = $class->new($make_source->());
    my %faults   = $self->faults;
    my $survived = eval { $self->_strike_all([ _schedule(%faults) ], %faults); 1 };
    my $failure  = $@;
    $self->_report;
    return diag "seed $SEED, ", $self->{doing} // 'the start', ": $failure"
        if !ok($survived, 'all that was committed came, in order, and nothing else');
    return is_deeply(
        $self->writers->model,
        $self->writers->tables,
        'what the writers took for committed is what the server holds'
    );
}

sub failure_of ($class, $make_source, $fault) {
    srand $SEED;
    my $self = $class->new($make_source->());
    return eval { $self->_strike_all(['it'], it => [ 1, $fault ]); '' } // $@;
}

1;
