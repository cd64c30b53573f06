# Followers beside independent instances with the same settings, for comparing what they deliver.
#
# Each narrowing has three destinations: "alone-NAME" reads the source by itself, in a daemon of its
# own; the followers "live-NAME" and "late-NAME" differ only in when their entries are taken.
#
# Canald::Twins->new({ SOURCE KEY => VALUE }, NAME => { KEY => VALUE }...)    starts both daemons
#     subscribe => FILTER           among the keys, is the clients' filter
#     upstream => { KEY => VALUE }  gives the followers an upstream with those settings. The
#                                   independent instance gets both, and lists add up
# ->names, ->shared, ->apart        the narrowings, and the daemons with and without followers
# ->await_cursors(CODE?)            until every destination has its first; CODE makes the source log
# ->take(KIND, NAME, MARK)          adds to that destination's stream until an entry holds MARK, or it
#                                   stops for good. It skips changes without rows, as an operator would
# ->stream(KIND, NAME)              the bytes of each entry up to the mark, and a line for each stop
# ->difference(KIND, NAME)          the first one from the stream of "alone", or ''
# ->restart_shared(CODE)            runs CODE while the daemon with the followers is down
package Canald::Twins;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp       qw(croak);
use JSON::PP   ();
use List::Util qw(first max pairkeys pairs);

use Canald::Test;

sub _both ($upstream, $own) {
    my %both = (%$upstream, %$own);
    $both{$_} = "$upstream->{$_},$own->{$_}" for grep { /black/ && $upstream->{$_} } keys %$own;
    return %both;
}

sub new ($class, $source, @narrowings) {
    my $self = bless { names => [ pairkeys @narrowings ] }, $class;
    my (%apart, %shared);
    for (pairs @narrowings) {
        my ($name, %own) = ($_->key, $_->value->%*);
        $self->{filters}{$name} = delete $own{subscribe};
        my $upstream = $own{upstream} ? "above-$name" : 'example';
        my $above    = delete $own{upstream} // {};
        $shared{$upstream}    = { %$source, %$above, 'canald.output' => 'none' };
        $shared{"$_-$name"}   = { 'canald.upstream' => $upstream, %own } for qw(live late);
        $apart{"alone-$name"} = { %$source, _both($above, \%own), 'canald.changelog.bytes' => 0 };
    }
    $self->@{qw(apart shared)} = map { start_canald(instances => $_) } \%apart, \%shared;
    for my $name (grep { $self->{filters}{$_} } $self->names) {
        $self->_client($_, $name) for qw(alone live late);
    }
    return $self;
}

sub names  ($self) { return $self->{names}->@* }
sub shared ($self) { return $self->{shared} }
sub apart  ($self) { return $self->{apart} }

sub await_cursors ($self, $nudge = sub { }) {
    for my $canald ($self->apart, $self->shared) {
        for my $status (grep { $_->{output} ne 'none' } $canald->control('status')->{instances}->@*)
        {
            my $name        = $status->{name};
            my $has_started = sub {
                return 1 if $status->{state} eq 'streaming' && $status->{position}{acknowledged};
                $nudge->();
                $status = $canald->control('status', instance => $name)->{instances}[0];
                return 0;
            };
            eval { wait_until("the first cursor of $name", $has_started) }
                or croak $@, JSON::PP->new->canonical->encode($status);
        }
    }
    return;
}

sub _daemon ($self, $kind) { return $kind eq 'alone' ? $self->apart : $self->shared }

sub _client ($self, $kind, $name) {
    return $self->{clients}{$kind}{$name} //= $self->_daemon($kind)
        ->client(destination => "$kind-$name", filter => $self->{filters}{$name});
}

sub restart_shared ($self, $code) {
    $_->sync for map { values %$_ } grep { defined } delete $self->{clients}->@{qw(live late)};
    $self->shared->stop;
    $code->();
    return $self->shared->start;
}

sub _fetch ($self, $kind, $name) {
    my $client = $self->_client($kind, $name);
    $client->send_get(1000, timeout => 5);
    my ($id, @entries) = $client->read_raw_batch;
    $client->ack($id) if $id > 0;
    push $self->{waiting}{$kind}{$name}->@*, @entries;
    return scalar @entries;
}

sub _error_of ($self, $kind, $name) {
    my $status =
        $self->_daemon($kind)->control('status', instance => "$kind-$name")->{instances}[0];
    return $status->{state} eq 'stopped' && $status->{last_error};
}

# The code, and the first position that the cause names.
sub _stop_line ($error) {
    return "stop [$error->{code}] " . ($error->{cause} =~ /(bin\.\d+:\d+|SCN \d+|$)/)[0];
}

sub _pass_stop ($self, $kind, $name, $error) {
    1 while $self->_fetch($kind, $name);
    push $self->{waiting}{$kind}{$name}->@*, _stop_line($error);
    return $self->{has_ended}{$kind}{$name} = 1 if $error->{code} ne 'rows-missing';
    my $result = $self->_daemon($kind)->ctl('resume', "$kind-$name", '--skip');
    croak "resume $kind-$name: $result->{err}" if $result->{status};
    return wait_until("$kind-$name to go on",
        sub { ($self->_error_of($kind, $name) || { cause => '' })->{cause} ne $error->{cause} });
}

sub take ($self, $kind, $name, $mark) {
    my $waiting = $self->{waiting}{$kind}{$name} //= [];
    my $stream  = $self->stream($kind, $name);
    my $is_over = sub {
        while (1) {
            while (defined(my $entry = shift @$waiting)) {
                push @$stream, $entry;
                return 1 if index($entry, $mark) >= 0;
            }
            return 1 if $self->{has_ended}{$kind}{$name};
            next     if $self->_fetch($kind, $name);
            my $error = $self->_error_of($kind, $name) or return 0;
            $self->_pass_stop($kind, $name, $error);
        }
    };
    return wait_until("$mark or a stop at $kind-$name", $is_over);
}

sub stream ($self, $kind, $name) { return $self->{streams}{$kind}{$name} //= [] }

sub _show ($entry) {
    return $entry // 'nothing' if !defined $entry || $entry =~ /^stop /;
    my %parts = decode_entry($entry)->%{qw(entryType header body)};
    return substr JSON::PP->new->canonical->latin1->encode(\%parts), 0, 2000;
}

sub difference ($self, $kind, $name) {
    my ($got, $due) = map { $self->stream($_, $name) } $kind, 'alone';
    my $at = first { ($got->[$_] // '') ne ($due->[$_] // '') } 0 .. max $#$got, $#$due;
    return '' if !defined $at;
    return "entry $at\n  follower: " . _show($got->[$at]) . "\n  instance: " . _show($due->[$at]);
}

1;
