# A real cluster client as the consumer, and the checker for it. The client runs by itself, so what
# happened to the daemons is known only from what it prints.
#
# Canald::Chaos::Follower->new(grace => SECONDS)    a Canald::Chaos::Checker
# ->follow(CODE)    CODE returns a Canald::ClusterClient, and is called when one is first needed
# ->step, ->take_and_ack, ->forget    as Canald::Chaos::Consumer
package Canald::Chaos::Follower;

use v5.30;
use warnings;
use experimental 'signatures';
use parent 'Canald::Chaos::Checker';

use List::Util  qw(uniqnum);
use Time::HiRes qw(sleep);

sub new ($class, %options) {
    my $previous = { time => 0 };
    return $class->SUPER::new(%options, previous => $previous, clock => sub { $previous->{time} });
}

sub follow ($self, $start) {
    $self->{start} = $start;
    return $self;
}

sub forget ($) { return }

# The stream goes on from the last batch or from before it, if the server is the same as it was, and
# otherwise as after a crash at that batch.
sub _interrupted ($self) {
    my @places = ($self->{acked}->@*, $self->{read}->@*);
    $self->acked($_) for $self->held;
    $self->crashed;
    $self->{read} = $self->{acked} = [ sort { $a <=> $b } uniqnum @places, $self->{read}->@* ];
    $self->{counts}{interruptions}++;
    return;
}

# A server's every term begins with a leap in the batch ids.
sub step ($self) {
    my $previous = $self->{previous};
    for my $batch (($self->{client} //= $self->{start}->())->batches) {
        $self->_interrupted
            if $previous->{id}
            && ($batch->{connection} != $previous->{connection} || $batch->{id} != $previous->{id} + 1);
        $self->acked($_) for $self->held;
        $self->delivered($batch);
        %$previous = %$batch;
    }
    return;
}

sub take_and_ack ($self) {
    sleep 0.003;
    return $self->step;
}

1;
