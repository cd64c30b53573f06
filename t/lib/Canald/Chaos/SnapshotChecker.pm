# A checker that also takes snapshots. Each of their rows must be the version that was current at
# that point in the stream. It keeps a copy too, by the rules of canald-snapshot(7). The writers use
# no ID twice and give each version a new V, so neither check needs to follow DDL. Where a field
# filter hides V, they can tell only whether the row exists.
#
# ->had_rows([CHANGE...])    inserts of the rows that were there before the stream began
# ->empty_copy
# ->check_copy    dies unless the copy has exactly the rows that were committed
package Canald::Chaos::SnapshotChecker;

use v5.30;
use warnings;
use experimental 'signatures';
use parent 'Canald::Chaos::Checker';

use Carp       qw(croak);
use List::Util qw(any first);

use Canald::Entries;

sub empty_copy ($self) { return $self->{copy} = {} }

sub _version_of ($row) { return $row->{V} // 'hidden' }

sub counts ($self) {
    return { $self->SUPER::counts->%*, map { $_ => $self->{$_} // 0 } 'snapshot rows',
        'snapshots' };
}

sub transaction ($self, $changes, @xid) {
    $self->SUPER::transaction($changes, @xid);
    for my $change (grep { $_->{table} =~ /^T/ } @$changes) {
        my %row = ($change->{after} // $change->{before})->@*;
        unshift $self->{versions}{ $row{ID} }->@*,
            {
            from => scalar $self->{lines}->@*,
            V    => $change->{after} ? _version_of(\%row) : 'deleted'
            };
    }
    return;
}

sub had_rows ($self, $inserts) {
    for my $row (map { +{ $_->{after}->@* } } @$inserts) {
        $self->{versions}{ $row->{ID} } = [ { from => 0, V => _version_of($row) } ];
    }
    return;
}

sub _version ($self, $id, $index) {
    my $version = first { $_->{from} <= $index } $self->{versions}{$id}->@*;
    return $version ? $version->{V} : 'not yet inserted';
}

sub _check_row ($self, $row) {
    my @current = map { $self->_version($row->{ID}, $_) } $self->{read}->@*;
    my $version = _version_of($row);
    croak "a snapshot has version $version of row $row->{ID}, which there is @current"
        if !any { $_ eq $version } @current;
    return $self->{'snapshot rows'}++;
}

sub diverts ($self, $entry) {
    my ($is_snapshot, $copy) = (props_of($entry->{header})->{snapshot}, $self->{copy} //= {});
    for my $change (grep { $_->{table} =~ /^T/ } changes_of([$entry])->@*) {
        my ($before, $after) = $change->@{qw(before after)};
        $self->_check_row($after) if $is_snapshot;
        next                      if $before && !delete $copy->{ $before->{ID} };
        $copy->{ $after->{ID} } = _version_of($after) if $after;
    }
    return $is_snapshot;
}

sub check_copy ($self) {
    for my $id (sort keys $self->{versions}->%*) {
        my ($held, $true) = ($self->{copy}{$id} // 'deleted', $self->{versions}{$id}[0]{V});
        croak "after a snapshot the copy's row $id is $held instead of $true" if $held ne $true;
    }
    return $self->{snapshots}++;
}

1;
