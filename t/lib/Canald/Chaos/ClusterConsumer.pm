# A real cluster client as the consumer. The client runs by itself, so what happened to the daemons
# is known only from what it prints.
#
# Canald::Chaos::ClusterConsumer->new($checker, CODE)    CODE returns a Canald::ClusterClient, and is
#                   called when one is first needed. The checker's clock becomes that of the client
# ->step, ->take_and_ack, ->forget, ->sync, ->leave, ->come_back    as Canald::Chaos::Consumer
package Canald::Chaos::ClusterConsumer;

use v5.30;
use warnings;
use experimental 'signatures';

use Time::HiRes qw(sleep);

sub new ($class, $checker, $start) {
    my $previous = { time => 0 };
    $checker->set_clock(sub { $previous->{time} });
    return bless { checker => $checker, start => $start, previous => $previous }, $class;
}

sub _client ($self) { return $self->{client} //= $self->{start}->() }

sub forget ($) { return }
sub sync ($)   { return }
sub leave     ($self) { return $self->_client->signal('STOP') }
sub come_back ($self) { return $self->_client->signal('CONT') }

# A server's every term begins with a leap in the batch ids.
sub step ($self) {
    my ($checker, $previous) = $self->@{qw(checker previous)};
    for my $batch ($self->_client->batches) {
        $checker->interrupted
            if $previous->{id}
            && ($batch->{connection} != $previous->{connection}
            || $batch->{id} != $previous->{id} + 1);
        $checker->acked($_) for $checker->held;
        $checker->delivered($batch);
        %$previous = %$batch;
    }
    return;
}

sub take_and_ack ($self) {
    sleep 0.003;
    return $self->step;
}

1;
