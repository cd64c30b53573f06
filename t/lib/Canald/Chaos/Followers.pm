# Canald::Chaos::Operator with followers and a change log, on one daemon. Canald::Chaos::Destinations
# has the consumers and most of the new faults; here the source is also purged past their cursors.
#
# Canald::Chaos::Followers->test_with(OUTPUT, CODE)    OUTPUT is the instance's: tcp or none
package Canald::Chaos::Followers;

use v5.30;
use warnings;
use experimental 'signatures';
use parent qw(Canald::Chaos::Destinations Canald::Chaos::Operator);

use Errno      qw(EIO ENOMEM);
use List::Util qw(max);

use Canald::Chaos::Dice;

my $output = 'tcp';

sub test_with ($class, $upstream_output, $make_source) {
    $output = $upstream_output;
    return $class->test($make_source);
}

# Without that privilege, a statement may have changed any table once the CREATE TABLE is purged.
sub new ($class, $source) {
    $source->sql(q{GRANT TRIGGER ON *.* TO canal@'%'});
    return $class->next::method($source);
}

sub upstream_output ($) { return $output }
sub members   ($self) { return $self->canald }
sub status    ($self) { return $self->status_of($self->canald) }
sub purgeable ($self) { return max $self->slowest_file, $self->synced_file }

sub stopping ($self) {
    return grep { $self->audience->view_of($_)->wants('CHILD') } $self->audience->names;
}

sub allows_stop ($self, $line) {
    return $self->next::method($line) && grep { $line =~ /\[$_\] stopped/ } $self->stopping;
}

sub while_down ($self, $code) {
    rand() < 0.5 ? $self->stop : $self->crash;
    $code->($self->canald);
    return $self->start;
}

# Only the destinations that the reload calls restarted may repeat anything. What the change log has
# under another gtidon does not count.
sub reconfigure ($self, %settings) {
    if (($settings{gtidon} // $self->{gtidon} // 'false') ne ($self->{gtidon} // 'false')) {
        $self->rely_on_source;
        $self->distrust_changelog;
        $self->{gtidon} = $settings{gtidon};
    }
    $settings{'memory.buffer.size'} = 256 if ($settings{'memory.buffer.size'} // 0) > 256;
    $self->consumer->sync;
    $self->canald->configure('example', %settings,
        'canald.limit.batches' => 10_000 + ++$self->{reloads});
    my %restarted = map { $_->{name} => $_->{action} eq 'restarted' } $self->reload($self->canald);
    $self->note_restart($_) for grep { $restarted{$_} } $self->audience->names;
    return;
}

sub move_cursor ($self, $back) {
    return $self->next::method($back, $self->choose_one);
}

sub _pass_damage ($self) {
    return if $self->trusts_changelog;
    $self->source->chore;
    $self->all_catch_up;
    return $self->work_until('the cursors to pass the damage', sub { $self->trusts_changelog });
}

sub purge_past_cursor ($self) {
    $self->_pass_damage;
    $self->leave_behind;
    my $newest = $self->source->newest_file;
    $self->work_until('the change log to be synced',
        sub { $self->work; $self->synced_file >= $newest });
    return $self->work_until('the source to purge',
        sub { $self->purge && $self->source->oldest_file >= $newest });
}

sub _purge_and_kill ($self) {
    $self->purge_past_cursor;
    $self->crash;
    $self->start;
    return rand() < 0.5 && $self->all_catch_up;
}

# After a restart nothing is in memory. The disk fails from the first read on, or from a later one.
sub _fail_reads ($self, $error) {
    my $fail = sub (@) { $self->disk->fail($error, 'read', '/changelog/') };
    $self->await_segments;
    $self->while_down($fail);
    $self->audience->call_back('archive');
    $self->work_until('a read to fail', sub { $self->disk->struck });
    $self->disk->repair;
    $self->work;
    $fail->();
    $self->work;
    $self->disk->repair;
    return $self->catch_up;
}

# canald takes EIO for damage.
sub _lose_reads ($self) {
    $self->rely_on_source;
    $self->_fail_reads(EIO);
    return $self->distrust_changelog;
}

# The consumer that is away keeps the target in the change log.
sub _seek_past_purge ($self) {
    $self->_pass_damage;
    $self->leave_behind;
    $self->writers->finish_all;
    my $name = pick(grep { !/^guest/ } $self->audience->present);
    my ($position, $unit) = ($self->source->position, $self->checker_of($name)->unit_count);
    $self->purge_past_cursor;
    $self->catch_up;
    $self->consumer->sync;
    $self->canalctl('seek', $name, '--yes', '--offset', "$position->{file}:$position->{offset}");
    $self->checker_of($name)->sought($unit);
    $self->maybe_crash;
    return $self->catch_up;
}

# The positions of the two servers cannot be compared, so the cursors all move to the new one.
sub _fail_over ($self, $fault) {
    $fault->($self);
    delete $self->{damaged_to};
    $self->all_catch_up;
    return $self->work_until('every cursor to reach the new server', sub { $self->slowest_file });
}

sub faults ($self) {
    my %faults = $self->next::method;
    my ($weight, $failover) = $faults{failover}->@*;
    return (
        %faults,
        $self->destination_faults,
        'failover'               => [ $weight, sub ($) { $self->_fail_over($failover) } ],
        'change log: unreadable' => [ 15,      \&_lose_reads ],
        'change log: read fails' => [ 15,      sub ($) { $self->_fail_reads(ENOMEM) } ],
        'purge past a cursor'    => [ 50,      \&purge_past_cursor ],
        'purge and kill -9'      => [ 50,      \&_purge_and_kill ],
        'seek back past a purge' => [ 15,      \&_seek_past_purge ],
    );
}

1;
