# Canald::Chaos::Cluster with followers and a change log. Canald::Chaos::Destinations has the
# consumers and the new faults. A client that is away is frozen.
package Canald::Chaos::ClusterFollowers;

use v5.30;
use warnings;
use experimental 'signatures';
use parent qw(Canald::Chaos::Destinations Canald::Chaos::Cluster);

use List::Util qw(min pairmap);

use Canald::Chaos::Disk;

sub new ($class, $source) {
    my $self = $class->next::method($source);
    $self->disk->add($_) for $self->members;
    return $self;
}

sub status ($self) { return $self->status_of($self->find_active) }

# The clients show a restart by their batch ids.
sub note_restart ($, $) { return }

# Any failover leaves the change log behind, and the next server has only ZooKeeper's positions.
sub purgeable ($self) {
    my @nodes = map { "/otter/canal/destinations/$_/canald/position" } 'example',
        $self->audience->names;
    return min $self->slowest_file,
        map { $self->source->file_needed_by(scalar $self->cluster->get($_)) } @nodes;
}

# The server that ends comes back as the standby, and meets its old segments at a later failover.
sub while_down ($self, $code) {
    my $victim = $self->find_active;
    rand() < 0.7 ? $self->stop : $self->crash;
    $code->($victim);
    $self->await_failover if rand() < 0.5;
    return $self->start;
}

sub maybe_crash ($self) {
    return rand() < 0.5 && $self->while_down(sub ($) { });
}

# The client has had everything, so no batch is under way when the cursor moves.
sub _seek_back ($self) {
    my $name = $self->choose_one;
    $self->catch_up;
    $self->writers->allow_ddl(0);
    my ($position, $unit) = ($self->source->position, $self->checker_of($name)->unit_count);
    $self->work;
    $self->catch_up;
    $self->audience->send_away($name);
    $self->find_active;
    $self->canalctl('seek', $name, '--yes', '--offset', "$position->{file}:$position->{offset}");
    $self->checker_of($name)->sought($unit);
    $self->audience->call_back($name);
    $self->maybe_crash;
    $self->catch_up;
    return $self->writers->allow_ddl(1);
}

# The weights of the cluster's own faults are on a smaller scale.
sub faults ($self) {
    my @more = ($self->destination_faults, 'seek back' => [ 30, \&_seek_back ]);
    return ($self->next::method,
        pairmap { $a => [ $b->[0] / 3, $self->on_active($b->[1]) ] } @more);
}

1;
