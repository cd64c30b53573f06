# The consumers of several destinations, each with a view and a checker of its own. To Canald::Chaos
# and the writers it looks like one checker and one consumer. A consumer that is away takes no step,
# and nobody waits for it, but its checker goes on learning what was committed.
#
# Canald::Chaos::Audience->new
# ->add(NAME, $view, $checker, $consumer), ->remove(NAME)
# ->names, ->present      all of them, and those that are not away
# ->view_of(NAME), ->checker_of(NAME), ->consumer_of(NAME)
# ->send_away(NAME), ->call_back(NAME), ->is_away(NAME)
# ->count(WHAT)           adds one to that figure of ->counts
package Canald::Chaos::Audience;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp       qw(croak);
use List::Util qw(max);

sub new ($class) {
    return bless { members => {}, counts => {} }, $class;
}

sub add ($self, $name, $view, $checker, $consumer) {
    $self->{members}{$name} = { view => $view, checker => $checker, consumer => $consumer };
    return;
}

sub remove      ($self, $name) { return delete $self->{members}{$name} }
sub view_of     ($self, $name) { return $self->{members}{$name}{view} }
sub checker_of  ($self, $name) { return $self->{members}{$name}{checker} }
sub consumer_of ($self, $name) { return $self->{members}{$name}{consumer} }
sub is_away     ($self, $name) { return $self->{members}{$name}{away} }
sub count       ($self, $what) { return $self->{counts}{$what}++ }

sub names ($self) {
    my @names = sort keys $self->{members}->%*;
    return @names;
}

sub present ($self) {
    return grep { !$self->is_away($_) } $self->names;
}

sub send_away ($self, $name) {
    $self->consumer_of($name)->leave if !$self->is_away($name);
    return $self->{members}{$name}{away} = 1;
}

sub call_back ($self, $name) {
    $self->consumer_of($name)->come_back;
    return $self->{members}{$name}{away} = 0;
}

# A failure gets the name of its destination.
sub _call ($self, $names, $part, $method, @arguments) {
    for my $name (@$names) {
        eval { $self->{members}{$name}{$part}->$method(@arguments); 1 } or croak "$name: $@";
    }
    return;
}

sub _checkers  ($self, @call) { return $self->_call([ $self->names ],   checker  => @call) }
sub _consumers ($self, @call) { return $self->_call([ $self->present ], consumer => @call) }

sub step         ($self)      { return $self->_consumers('step') }
sub take_and_ack ($self)      { return $self->_consumers('take_and_ack') }
sub sync         ($self)      { return $self->_consumers('sync') }
sub hold_on      ($self, $on) { return $self->_consumers('hold_on', $on) }
sub forget       ($self)      { return $self->_call([ $self->names ], consumer => 'forget') }

sub stopped        ($self)            { return $self->_checkers('stopped') }
sub restarted      ($self)            { return $self->_checkers('restarted') }
sub crashed        ($self, %options)  { return $self->_checkers('crashed',        %options) }
sub state_writable ($self, $writable) { return $self->_checkers('state_writable', $writable) }
sub finish         ($self)            { return $self->_checkers('finish') }

sub transaction ($self, $changes, @xid) {
    $self->{counts}{transactions}++;
    $self->{counts}{rows} += @$changes;
    for my $member (values $self->{members}->%*) {
        my $wanted = $member->{view}->changes($changes);
        $member->{checker}->transaction($wanted, @xid) if @$wanted;
    }
    return;
}

sub statement ($self, $sql) {
    $self->{counts}{statements}++;
    $_->{checker}->statement($sql)
        for grep { $_->{view}->follow($sql) } values $self->{members}->%*;
    return;
}

sub backlog ($self) {
    return max 0, map { $self->checker_of($_)->backlog } $self->present;
}

sub repeats ($self) {
    return map { $self->checker_of($_)->repeats } $self->names;
}

sub counts ($self) {
    my %counts = $self->{counts}->%*;
    for my $own (map { $self->checker_of($_)->counts } $self->names) {
        $counts{$_} += $own->{$_} for grep { $own->{$_} } 'snapshot rows', 'interruptions';
    }
    return \%counts;
}

1;
