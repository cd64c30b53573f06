# Canald::Chaos with two daemons, a real ZooKeeper and a real cluster client. ->canald is the one
# that was last seen active.
#
# Canald::Chaos::Cluster->test_with($zk, CLIENT, CODE)
#
# For a subclass:
# ->cluster, ->members, ->find_active, ->await_failover
# ->consumer_for($checker, DESTINATION)
# ->on_active(CODE, ARGUMENT...)    a fault that runs CODE once the active server is known
package Canald::Chaos::Cluster;

use v5.30;
use warnings;
use experimental 'signatures';
use parent 'Canald::Chaos';

use List::Util qw(first);

use Canald::Chaos::ClusterConsumer;
use Canald::Chaos::Dice;
use Canald::Chaos::Faults qw(has_crash_points);
use Canald::Cluster;
use Canald::ClusterClient;

my $SESSION_MS = 2000;

my ($zk, $client_name, $cluster, $relay);

sub test_with ($class, $zookeeper, $client, $make_source) {
    ($zk, $client_name) = ($zookeeper, $client);
    ($cluster, $relay) = (new_cluster($zk), start_relay($zk));
    return $class->test($make_source);
}

# Work is acknowledged for as long as the lease lasts, whether or not ZooKeeper can be told.
sub grace ($self) { return $self->SUPER::grace + $SESSION_MS / 1000 }

sub cluster ($)     { return $cluster }
sub members ($self) { return $self->{members}->@* }

sub consumer_for ($, $checker, $name) {
    my @options = (destination => $name, timeout_ms => 1500);
    return Canald::Chaos::ClusterConsumer->new($checker,
        sub { Canald::ClusterClient->start($client_name, $cluster, @options) });
}

sub daemon_options ($self) {
    return ($self->SUPER::daemon_options,
        server => { $cluster->settings(via => $relay, session_ms => $SESSION_MS) });
}

sub new ($class, $source) {
    my $self = $class->SUPER::new($source);
    $self->{members} = [ $self->canald, Canald::Daemon->new($self->daemon_options) ];
    return $self;
}

sub _leader ($self) {
    my ($port) = ($cluster->get('running') // '') =~ /:(\d+)"/;
    return first { $_->port == ($port // 0) } $self->{members}->@*;
}

sub find_active ($self) {
    return $self->{canald} = wait_until('an election', sub { $self->_leader });
}

sub _standby ($self) {
    return first { $_ != $self->canald } $self->{members}->@*;
}

sub start ($self) {
    $_->start for grep { !$_->running } $self->{members}->@*;
    return $self->find_active;
}

sub stop ($self) {
    $self->canald->stop;
    return $self->_check_log;
}

sub note_death ($, %) { return }

# So that there is DDL, with rows on either side, between the cursor and whatever comes next.
sub _work_with_ddl ($self) {
    my $statements = sub { $self->checker->counts->{statements} // 0 };
    my $before     = $statements->();
    $self->writers->step while $self->writers->allows_ddl && $statements->() == $before;
    return $self->work;
}

sub await_failover ($self) {
    my $next = $self->_standby;
    $self->_work_with_ddl;
    return $self->work_until('a failover', sub { ($self->_leader // 0) == $next });
}

sub _idle_for ($self, $seconds) {
    my $until = now() + $seconds;
    $self->_work_with_ddl;
    return $self->work_until('time to pass', sub { now() > $until });
}

sub _kill ($self) {
    $self->crash;
    rand() < 0.7 ? $self->await_failover : $self->_work_with_ddl;
    return $self->start;
}

sub _terminate ($self) {
    $self->stop;
    $self->await_failover;
    return $self->start;
}

sub _freeze ($self) {
    $self->canald->signal('STOP');
    $self->await_failover;
    $self->work;
    return $self->canald->signal('CONT');
}

# It wakes before its lease ends, after its session does, or in between.
sub _freeze_for_a_while ($self, $process = $self->canald) {
    $process->signal('STOP');
    $self->_idle_for(rand 1.3 * $SESSION_MS / 1000);
    return $process->signal('CONT');
}

sub _kill_both ($self) {
    $self->_standby->crash;
    $self->crash;
    $self->_work_with_ddl;
    return $self->start;
}

sub _hand_over ($self) {
    $cluster->remove('running');
    return $self->_work_with_ddl;
}

sub _restart_zookeeper ($self) {
    $zk->stop;
    $self->_work_with_ddl;
    return $zk->resume;
}

# Most of what ZooKeeper sends is the answer to a write, which has then been made unnoticed.
sub _lose_answer ($self) {
    my $faults = $relay->faults;
    $relay->cut(after => int rand 600);
    $self->_work_with_ddl;
    return $self->work_until('the cut', sub { $relay->faults > $faults });
}

sub _crash_at ($self, $point) {
    my $victim = $self->_standby;
    $victim->stop->start(env => { CANALD_CRASH_AT => "$point:" . (1 + int rand 3) });
    $self->stop;
    $self->work_until("the crash at $point", sub { $self->_work_with_ddl; !$victim->running });
    $victim->wait_for_log(qr/crashing at $point/);
    $victim->crash;
    return $self->start;
}

# Most faults meet a client that has found the active server, and the rest one that is still looking.
sub on_active ($, $code, @arguments) {
    return sub ($self) {
        $self->catch_up if rand() < 0.8;
        $self->find_active;
        $self->work;
        $code->($self, @arguments);
        $self->find_active;
    };
}

sub faults ($self) {
    return (
        'kill -9'               => [ 30, $self->on_active(\&_kill) ],
        'kill -9 both'          => [ 5,  $self->on_active(\&_kill_both) ],
        'SIGTERM'               => [ 15, $self->on_active(\&_terminate) ],
        'frozen until replaced' => [ 30, $self->on_active(\&_freeze) ],
        'frozen for a while'    => [ 20, $self->on_active(\&_freeze_for_a_while) ],
        'its node removed'      => [ 15, $self->on_active(\&_hand_over) ],
        'ZooKeeper restarted'   => [ 3,  $self->on_active(\&_restart_zookeeper) ],
        'ZooKeeper frozen'      => [ 8,  $self->on_active(\&_freeze_for_a_while, $zk) ],
        'an answer lost'        => [ 25, $self->on_active(\&_lose_answer) ],
        map { ("crash at $_" => [ 8, $self->on_active(\&_crash_at, $_) ]) }
            has_crash_points() ? qw(piece-written cursor-shared) : (),
    );
}

1;
