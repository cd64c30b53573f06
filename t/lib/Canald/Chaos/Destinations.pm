# What the chaos tests of followers have in common, alone and in a cluster: the destinations, their
# consumers, and the faults of the change log. It is a parent of both, before their kind of
# Canald::Chaos.
#
# The instance "example" feeds the followers "cache" and "archive". The consumer of "archive" is
# mostly away, and has a field filter. The follower "guest" comes and goes.
#
# A purge or a damaged segment always leaves a copy of every change that is not acknowledged:
#   - the source is purged only as far as ->purgeable says, which trusts canald's status;
#   - a segment is damaged only if the source has all that any consumer needs, and from then on
#     nothing that was on disk counts until every cursor has passed it.
#
# A subclass has:
# ->members      every daemon
# ->status       that of the daemon which runs the destinations, by their names
# ->purgeable    the oldest binlog file that the source must keep
# ->while_down(CODE)    ends a daemon, runs CODE->($canald), and starts it again
# ->maybe_crash
package Canald::Chaos::Destinations;

use v5.30;
use warnings;
use experimental 'signatures';
use mro;

use Carp         qw(croak);
use Errno        qw(EIO ENOSPC);
use File::Path   qw(remove_tree);
use JSON::PP     qw(decode_json);
use List::Util   qw(all any first min sum0);
use MIME::Base64 qw(encode_base64);

use Canald::Chaos::Audience;
use Canald::Chaos::Dice;
use Canald::Chaos::SnapshotChecker;
use Canald::Chaos::View;
use Canald::Util;

my $AWAY        = 'archive';
my $MOST_MISSED = 2500;        # lines, which must fit in the budget
my $BUDGET      = 1 << 20;     # the least there is, so that segments are many

my %OWN_SETTINGS = ('memory.buffer.size' => 256, 'canald.snapshot.chunk.rows' => 4);

sub audience    ($self)        { return $self->checker }
sub checker_of  ($self, $name) { return $self->audience->checker_of($name) }
sub consumer_of ($self, $name) { return $self->audience->consumer_of($name) }
sub new_checker ($) { return Canald::Chaos::Audience->new }

# With "none", the follower "search" takes the place of the instance's own consumer.
sub upstream_output ($) { return 'tcp' }

sub _views ($self) {
    my $table = $self->writers->table('TB');
    my $whole = $self->upstream_output eq 'none' ? 'search' : 'example';
    return $self->{views} //= {
        $whole => Canald::Chaos::View->new,
        cache  => Canald::Chaos::View->new(tables => [qw(MARK TA TB PARENT CHILD)]),
        $AWAY  => Canald::Chaos::View->new(
            tables => [qw(MARK PLAIN TB TC)],
            hidden => { $table->{name} => [ 'V', $table->{columns}[-1] ] }
        ),
    };
}

sub _follower_settings ($view) {
    return ('canald.upstream' => 'example', $view->settings, %OWN_SETTINGS);
}

sub daemon_options ($self) {
    my ($views, %options) = ($self->_views, $self->next::method);
    my %instances = map { $_ => { _follower_settings($views->{$_}) } } keys %$views;
    $instances{example} = {
        (delete $options{instance})->%*, %OWN_SETTINGS,
        'canald.changelog.bytes' => $BUDGET,
        'canald.output'          => $self->upstream_output,
    };
    return (%options, instances => \%instances);
}

sub _join ($self, $name, $view) {
    my $checker = Canald::Chaos::SnapshotChecker->new(grace => $self->grace);
    return $self->audience->add($name, $view, $checker, $self->consumer_for($checker, $name));
}

sub new_consumer ($self) {
    $self->source->sql('CREATE TABLE APP.NOISE (ID INT PRIMARY KEY, S TEXT)');
    $self->_join($_, $self->_views->{$_}) for sort keys $self->_views->%*;
    return $self->audience;
}

sub _await_cursors ($self, @names) {
    return wait_until(
        "the first cursor of @names",
        sub {
            my $status = $self->status;
            all { $_->{state} eq 'streaming' && $_->{position}{acknowledged} } $status->@{@names};
        }
    );
}

sub await_first_start ($self) {
    $self->next::method;
    $self->_await_cursors($self->audience->names);
    $self->catch_up;
    return $self->audience->send_away($AWAY);
}

sub _changelog ($self) { return $self->status->{example}{changelog} }

sub between_faults ($self) {
    my $audience = $self->audience;
    return $self->all_catch_up if $self->checker_of($AWAY)->backlog > $MOST_MISSED;
    return rand() < 0.15 ? $audience->call_back($AWAY) : $audience->send_away($AWAY);
}

sub before_the_end ($self) { return $self->audience->call_back($AWAY) }

# If it gives up, it says who is behind, and what the daemon makes of that.
sub catch_up ($self) {
    return 1 if eval { $self->next::method; 1 };
    my $failure = $@;
    my @behind  = grep { $self->checker_of($_)->backlog } $self->audience->names;
    croak "${failure}These are behind: @behind\n", $self->canald->ctl('status')->{out};
}

sub all_catch_up ($self) {
    $self->audience->call_back($AWAY);
    return $self->catch_up;
}

# Only the consumers that are present go on.
sub _consume_until ($self, $what, $done) {
    return $self->repeat_until($what, $done, sub { $self->consumer->take_and_ack });
}

# The oldest binlog file that some cursor needs, and that the change log would need to go on.
sub slowest_file ($self) {
    my $status = $self->status;
    return min map { $self->source->file_needed_by($_->{position}{acknowledged}) }
        $status->@{ $self->audience->names };
}

sub distrust_changelog ($self) { return $self->{damaged_to} = $self->source->newest_file }

sub trusts_changelog ($self) {
    delete $self->{damaged_to} if $self->{damaged_to} && $self->slowest_file > $self->{damaged_to};
    return !$self->{damaged_to};
}

sub synced_file ($self) {
    return 0 if !$self->trusts_changelog;
    return $self->source->file_needed_by($self->_changelog->{synced_position});
}

# Afterwards nothing depends on the change log.
sub rely_on_source ($self) {
    my $has_all = sub { $self->slowest_file >= $self->source->oldest_file };
    return if $has_all->();
    $self->all_catch_up;
    return $self->work_until('the cursors to pass the purge', $has_all);
}

# A cursor that is not stored yet promises nothing.
sub purge ($self) {
    my $problems = sub { $self->canald->control('status')->{problems}->@* };
    $self->_consume_until(
        'the state file',
        sub {
            !any { $_->{kind} eq 'state-file' } $problems->();
        }
    );
    $self->source->purge_to($self->purgeable);
    my $is_past = $self->source->oldest_file > $self->slowest_file;
    $self->audience->count($is_past ? 'purges past a cursor' : 'other purges');
    return $is_past;
}

# The consumer that is away has changes waiting, in a binlog file that is not the newest.
sub leave_behind ($self) {
    $self->audience->send_away($AWAY);
    $self->writers->small_commit;
    $self->work;
    $self->source->chore;
    return $self->writers->small_commit;
}

sub segments_of ($, $canald) {
    return glob $canald->state_dir . '/changelog/example/*.seg';
}

sub await_segments ($self) {
    $self->leave_behind;
    return $self->work_until(
        'a segment',
        sub {
            any { -s } $self->segments_of($self->canald);
        }
    );
}

sub _overwrite ($file, $offset, $bytes) {
    sysseek $file, $offset, 0;
    return syswrite $file, $bytes;
}

sub _flip_byte ($, $file) {
    my $offset = int rand -s $file;
    sysseek $file, $offset, 0;
    sysread $file, my $byte, 1;
    return _overwrite($file, $offset, $byte ^. chr 1 + rand 255);
}

sub _zero ($, $file) {
    my $from = pick(0, int rand -s $file);
    return _overwrite($file, $from, "\0" x min((-s $file) - $from, pick(512, 4096, $BUDGET)));
}

my %DAMAGE = (
    flipped   => \&_flip_byte,
    zeroed    => \&_zero,
    truncated => sub ($, $file) {
        truncate $file, pick(0, map { int rand -s $file } 1 .. 4);
    },
    deleted => sub ($path, $) { unlink $path },
);

# A running daemon may delete the segment first.
sub _damage ($self, $canald, $how) {
    $self->distrust_changelog;
    my $path = pick(grep { -s } $self->segments_of($canald)) // return;
    open my $file, '+<:raw', $path or return;
    $DAMAGE{$how}->($path, $file);
    close $file or croak "$path: $!";
    return $self->audience->count('damaged segments');
}

# The damage is met at once, or after other faults.
sub _damage_running ($self, $how) {
    $self->rely_on_source;
    $self->await_segments;
    $self->_damage($self->canald, $how);
    $self->work;
    return rand() < 0.6 && $self->all_catch_up;
}

sub _damage_stopped ($self, $how) {
    $self->rely_on_source;
    $self->await_segments;
    $self->while_down(sub ($canald) { $self->_damage($canald, $how) });
    $self->work;
    return rand() < 0.6 && $self->all_catch_up;
}

# What the status then calls synced must be so, whatever happens next.
sub _fail_writes ($self, $error) {
    $self->leave_behind;
    $self->disk->fail($error, 'write', '/changelog/');
    $self->work_until('the change log to fail', sub { $self->disk->struck });
    $self->_consume_until('the failure in the status', sub { $self->_changelog->{failure} });
    $self->work;
    $self->purge;
    $self->maybe_crash;
    $self->disk->repair;
    return $self->catch_up;
}

# The writers' own rows compress too well.
sub _commit_noise ($self) {
    my $id    = ++$self->{noises};
    my $noise = encode_base64(pack('N*', map { rand 2**32 } 1 .. 12_000), '');
    $self->source->sql("INSERT INTO APP.NOISE VALUES ($id, '$noise')");
    return $self->checker->transaction(
        [ { table => 'NOISE', after => [ ID => $id, S => $noise ] } ]);
}

sub _fill_budget ($self) {
    $self->leave_behind;
    $self->_commit_noise for 1 .. 40;
    my $holds_up = sub {
        my $changelog = $self->_changelog;
        return
               $changelog->{full}
            && ($changelog->{held_by} // '') eq $AWAY
            && any { $_->{kind} eq 'changelog-full' }
            $self->canald->control('status')->{problems}->@*;
    };
    $self->_consume_until("$AWAY to hold up the reader", $holds_up);
    my $bytes = sum0 map { -s || 0 } $self->segments_of($self->canald);
    croak "the segments have $bytes bytes, beyond the budget" if $bytes > $BUDGET;
    $self->work;
    $self->purge;
    $self->maybe_crash;
    return $self->all_catch_up;
}

# Returns the name of a consumer, which is then present.
sub choose_one ($self) {
    my $name = pick($self->audience->names);
    $self->audience->call_back($name);
    return $name;
}

# The command fails while the daemon or its source is still recovering.
sub _request_snapshot ($self, $name) {
    my ($rows, $result) = scalar map { @$_ } values $self->writers->model->%*;
    my @command = (qw(--json snapshot), $name, 'APP.T*', '--rate', 3 * $rows + 100);
    $self->work_until("a snapshot of $name",
        sub { $self->status && ($result = $self->canald->ctl(@command))->{status} == 0 });
    return decode_json($result->{out})->{id};
}

sub _snapshot_is_over ($self, $name, $id) {
    my $list =
        $self->status && $self->canald->control('snapshot', instance => $name, action => 'list');
    my $state = first { $_->{id} == $id } @{ $list->{snapshots} // return 0 };
    croak "snapshot $id of $name failed: $state->{trouble}{cause}"
        if $state && $state->{failed_tables};
    $self->work;
    return !$state || $state->{ended};
}

# A crash may make a destination repeat a snapshot of its own, so stray rows can be told only at one
# that has never asked: at first any other, and later a guest.
sub _snapshot ($self, $with_crash) {
    my $name = $self->choose_one;
    $self->{has_asked}{$name} = 1;
    $self->checker_of($name)->empty_copy;
    my $id = $self->_request_snapshot($name);
    $self->work;
    $self->while_down(sub ($) { }) if $with_crash;
    $self->work_until("the end of snapshot $id of $name",
        sub { $self->_snapshot_is_over($name, $id) });
    $self->catch_up;

    for my $other (grep { !$self->{has_asked}{$_} } $self->audience->names) {
        croak "$other got rows of a snapshot that it did not ask for"
            if $self->checker_of($other)->counts->{'snapshot rows'};
    }
    return $self->checker_of($name)->check_copy;
}

# Returns { name, action } for each destination.
sub reload ($, $canald) {
    my $result = $canald->control('reload');
    $result->{in_force} or croak 'the reload failed: ', JSON::PP->new->encode($result);
    return $result->{instances}->@*;
}

# Dies if the reload disturbs another destination. Their checkers are told nothing either.
sub _reload_only ($self, $name, $edit) {
    $self->consumer->sync;
    for my $canald ($self->members) {
        $edit->($canald);
        for my $instance ($self->reload($canald)) {
            croak "an edit of $name has $instance->{action} $instance->{name}"
                if $instance->{name} ne $name && $instance->{action} ne 'unchanged';
        }
    }
    return;
}

sub _list_destinations ($self, $canald, @more) {
    my %names = map { $_ => 1 } 'example', keys $self->_views->%*, @more;
    return $canald->configure_server('canal.destinations' => join ',', sort keys %names);
}

sub _has_guest ($self) {
    return any { /^guest/ } $self->audience->names;
}

# A new follower starts at the newest change, so the source is quiet until it has its cursor. Each
# gets a new name, because the cursor of a removed one stays stored.
sub _add_guest ($self) {
    $self->_remove_guest if $self->_has_guest;
    $self->writers->finish_all;
    $self->catch_up;
    my ($name, $stem) = ($self->{guest} = 'guest' . ++$self->{guests}, pick(qw(TA TB TC)));
    my @hidden = rand() < 0.5 ? (hidden => { $self->writers->table($stem)->{name} => ['V'] }) : ();
    my $view   = Canald::Chaos::View->new(tables => [ 'MARK', $stem ], @hidden);
    $self->_reload_only(
        $name,
        sub ($canald) {
            $self->_list_destinations($canald->configure($name, _follower_settings($view)), $name);
        }
    );
    $self->_await_cursors($name);
    $self->_join($name, $view);
    my $table = $self->writers->table($stem);
    my @rows  = map { [ $_->%{qw(ID V)} ] } values $table->{rows}->%*;
    $self->checker_of($name)
        ->had_rows($view->changes([ map { +{ table => $table->{name}, after => $_ } } @rows ]));
    return $self->catch_up;
}

sub _change_guest ($self) {
    $self->_add_guest if !$self->_has_guest;
    my $name     = $self->{guest};
    my %settings = (
        'memory.buffer.size'   => pick(16, 256),
        'canald.limit.batches' => 10_000 + ++$self->{reloads}
    );
    $self->work;
    $self->_reload_only($name, sub ($canald) { $canald->configure($name, %settings) });
    return $self->note_restart($name);
}

sub note_restart ($self, $name) {
    $self->consumer_of($name)->forget if rand() < 0.5;
    return $self->checker_of($name)->restarted;
}

# It goes with changes unacknowledged, which must hold up nobody.
sub _remove_guest ($self) {
    $self->_add_guest if !$self->_has_guest;
    my $name = $self->{guest};
    $self->audience->remove($name);
    $self->work;
    return $self->_reload_only(
        $name,
        sub ($canald) {
            $self->_list_destinations($canald);
            remove_tree($canald->dir . "/$name");
        }
    );
}

sub _with ($code, @arguments) {
    return sub ($self) { $self->$code(@arguments) };
}

sub destination_faults ($) {
    return (
        (map { ("segment $_"             => [ 30, _with(\&_damage_running, $_) ]) } keys %DAMAGE),
        (map { ("segment $_, while down" => [ 30, _with(\&_damage_stopped, $_) ]) } keys %DAMAGE),
        'purge'                   => [ 120, sub ($self) { $self->source->chore; $self->purge } ],
        'change log: disk full'   => [ 40,  _with(\&_fail_writes, ENOSPC) ],
        'change log: write fails' => [ 20,  _with(\&_fail_writes, EIO) ],
        'budget full'             => [ 25,  \&_fill_budget ],
        'snapshot'                => [ 20,  _with(\&_snapshot, 0) ],
        'snapshot interrupted'    => [ 20,  _with(\&_snapshot, 1) ],
        'follower added'          => [ 15,  \&_add_guest ],
        'follower changed'        => [ 30,  \&_change_guest ],
        'follower removed'        => [ 30,  \&_remove_guest ],
    );
}

sub status_of ($, $canald) {
    my $status = $canald->control('status');
    return { map { $_->{name} => $_ } @{ $status->{instances} // croak $status->{error}{cause} } };
}

1;
