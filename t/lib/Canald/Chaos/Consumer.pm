# A consumer that does everything that the protocol allows. It reports each step to the checker.
#
# Canald::Chaos::Consumer->new($canald, $checker, DESTINATION?)
# ->step              takes, acknowledges, rolls back or drops batches
# ->take_and_ack      one batch, as a plain consumer does
# ->hold_on(BOOL)     while true, it makes no new connection
# ->sync              returns once the daemon has handled its acknowledgements
# ->forget            leaves a connection that the daemon has ended, or soon will
# ->leave, ->come_back    in between it takes no step. It may stay connected, and hold its batches
package Canald::Chaos::Consumer;

use v5.30;
use warnings;
use experimental 'signatures';

use Canald::Chaos::Dice;

sub new ($class, $canald, $checker, $name = 'example') {
    return bless { canald => $canald, checker => $checker, name => $name, stale => -1 }, $class;
}

sub _client ($self) {
    return $self->{client} //= $self->{canald}->client(destination => $self->{name});
}

sub sync   ($self) { return $self->{client} && $self->{client}->sync }
sub forget ($self) { return delete $self->{client} }
sub leave  ($self) { return rand() < 0.5 ? $self->_drop : $self->sync }
sub come_back ($) { return }

sub hold_on ($self, $on) {
    $self->{holding_on} = $on;
    return $self->_client;
}

# The daemon takes a batch back that stays open for long while later ones are acknowledged.
sub _follow_take_back ($self) {
    my ($oldest) = $self->{checker}->held;
    $self->{checker}->rolled_back($oldest)
        if $oldest && $self->{canald}->log_text =~ /\[$self->{name}\] .* but not batch $oldest,/;
    return;
}

sub _take ($self, $size = pick(1, 2, 5, 30, 200), %options) {
    my $batch = $self->_client->get($size, %options);
    $self->_follow_take_back;
    $self->{checker}->delivered($batch) if $batch->{id} > 0;
    return;
}

sub _ack ($self, @ids) {
    for my $id (@ids) {
        $self->{checker}->acked($id);
        $self->_client->ack($id);
    }
    return;
}

sub take_and_ack ($self) {
    $self->_take(200, timeout => 3);
    return $self->_ack($self->{checker}->held);
}

sub _roll_back ($self) {
    my $id = pick(0, $self->{checker}->held);
    $self->_client->rollback($id);
    return $self->{checker}->rolled_back($id);
}

sub _drop ($self) {
    return if $self->{holding_on};
    $self->_client->sync;
    $self->forget->disconnect;
    return $self->{checker}->rolled_back;
}

# An id that was held once and is not now must confirm nothing, whatever has happened since.
sub _ack_stale ($self) {
    my @held = $self->{checker}->held;
    $self->_client->ack($self->{stale}) if !grep { $_ == $self->{stale} } @held;
    $self->{stale} = $held[-1] // -1;
    return;
}

sub step ($self) {
    my @held = $self->{checker}->held;
    return weighted(
        50 => \&_take,
        20 => sub ($) { $self->_ack(@held) },
        12 => sub ($) { $self->_ack($held[0]    // ()) },
        10 => sub ($) { $self->_ack(pick(@held) // ()) },
        3  => \&_ack_stale,
        3  => \&_roll_back,
        2  => \&_drop,
    )->($self);
}

1;
