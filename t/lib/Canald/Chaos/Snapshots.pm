# Chaos in which a snapshot is under way at every fault. Each snapshot must rebuild a copy that was
# emptied when it was requested.
package Canald::Chaos::Snapshots;

use v5.30;
use warnings;
use experimental 'signatures';
use parent 'Canald::Chaos';

use Carp       qw(croak);
use JSON::PP   qw(decode_json);
use List::Util qw(max);

use Canald::Chaos::SnapshotChecker;

my @STRIKES = (
    qr/^(?:kill -9$|SIGTERM|reload|crash at \w+-commit)/,                           # the daemon's
    qr/^(?:link cut|source killed|failover)/,                                       # MySQL's
    qr/^(?:fetch cut off|call failed|driver hung|archives late|source crashed)/,    # DM8's
);
my $STRIKES = join '|', @STRIKES;

sub new_checker ($self) { return Canald::Chaos::SnapshotChecker->new(grace => $self->grace) }

sub daemon_options ($self) {
    my %options = $self->SUPER::daemon_options;
    $options{instance}{'canald.snapshot.chunk.rows'} = 4;
    return %options;
}

# The command fails while the daemon or its source is still recovering.
sub _ask ($self, @arguments) {
    my $result;
    $self->work_until(
        "an answer to canalctl snapshot @arguments",
        sub {
            ($result = $self->canald->ctl(qw(--json snapshot example), @arguments))->{status} == 0;
        }
    );
    return decode_json($result->{out});
}

sub _has_ended ($self, $id) {
    my $snapshots = eval { $self->canald->snapshots } // return 0;    # it is still recovering
    my ($state) = grep { $_->{id} == $id } @$snapshots;
    croak "snapshot $id failed: $state->{trouble}{cause}" if $state && $state->{failed_tables};
    $self->work;
    return !$state || $state->{ended};
}

# The rate makes a snapshot last about a second. Its floor lets it outrun the writers.
sub _under_snapshot ($self, $fault) {
    $self->work for 1 .. 5;
    $self->checker->empty_copy;
    my $rows = map { @$_ } values $self->writers->model->%*;
    my $id   = $self->_ask('APP.T*', '--rate', max(40, $rows))->{id};
    $self->work;
    $fault->($self);
    $self->work_until("the end of snapshot $id", sub { $self->_has_ended($id) });
    $self->catch_up;
    return $self->checker->check_copy;
}

sub faults ($self) {
    my %all = $self->SUPER::faults;
    my %faults;
    for my $name (grep { /$STRIKES/ } keys %all) {
        my ($weight, $fault) = $all{$name}->@*;
        $faults{$name} = [ $weight, sub ($chaos) { $chaos->_under_snapshot($fault) } ];
    }
    return %faults;
}

1;
