# Reads a topic of flat messages, and compares it with what was committed. It has the methods of
# Canald::Chaos::Checker and Canald::Chaos::Consumer that Canald::Chaos calls.
#
# Every row has to come, and the first deliveries on a partition are in commit order. A partition may
# go back once for each restart of the instance, and must then repeat all that it had from there on.
# A key stays on its partition.
#
# Canald::Chaos::Topic->new($kafka, TOPIC)
package Canald::Chaos::Topic;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp qw(croak);
use JSON::PP;
use List::Util qw(max);

use Canald::Process;
use Canald::Util;

sub new ($class, $kafka, $topic) {
    return bless { kafka => $kafka, topic => $topic, counts => {}, due => {}, restarts => 0 },
        $class;
}

sub counts    ($self)    { return $self->{counts} }
sub backlog   ($self)    { return scalar keys $self->{due}->%* }
sub restarted ($self)    { return ++$self->{restarts} }
sub stopped   ($self)    { return $self->restarted }
sub crashed   ($self, %) { return $self->restarted }
sub repeats ($)      { return }
sub statement ($, $) { return }
sub forget ($)       { return }
sub sync ($)         { return }

sub _line ($table, @images) {
    my $text = sub ($image) {
        join ', ', map { "$_=" . ($image->{$_} // 'NULL') } sort keys %$image;
    };
    return join ' ', $table, map { '(' . $text->($_ // {}) . ')' } @images;
}

sub transaction ($self, $changes, $ = undef) {
    $self->{counts}{transactions}++;
    for my $change (@$changes) {
        my $line = _line($change->{table}, map { +{ @{ $_ // [] } } } $change->@{qw(before after)});
        $self->{due}{$line} = [ ++$self->{counts}{rows}, $self->{restarts} ];
    }
    return;
}

sub _arrived ($self, $number, $line) {
    my $p = $self->{partitions}{$number} //= { count => 0, at => 0, last => 0, excused => 0 };
    if (my $new = delete $self->{due}{$line}) {
        croak "$line\ncame after a later row"        if $new->[0] < $p->{last};
        croak "$line\ncame before the repeats ended" if $p->{at} < $p->{count};
        $p->{last}         = $new->[0];
        $p->{excused}      = max($p->{excused}, $new->[1]);   # restarts before its commit are spent
        $p->{index_of}{$line} = $p->{count}++;
    }
    my $index = $p->{index_of}{$line} // croak "$line\nwas never committed like this";
    croak "$line\nis a repeat that leaves rows out" if $index > $p->{at};
    croak "$line\ncame again without an excuse"
        if $index < $p->{at} && ++$p->{excused} > $self->{restarts};
    $self->{counts}{repeats}++ if $index < $p->{at};
    $p->{at} = $index + 1;
    return;
}

sub _take ($self, $partition, $message) {
    for my $n (keys @{ $message->{data} // [] }) {
        my $row    = $message->{data}[$n];
        my %images = (
            INSERT => [ undef,                                     $row ],
            UPDATE => [ +{ %$row, %{ $message->{old}[$n] // {} } }, $row ],
            DELETE => [ $row,                                      undef ],
        );
        croak "the key $row->{ID} has moved to partition $partition"
            if ($self->{home}{ $row->{ID} } //= $partition) != $partition;
        $self->_arrived($partition, _line($message->{table}, $images{ $message->{type} }->@*));
    }
    return;
}

sub _start_reading ($self) {
    my @options = ('-X', 'reconnect.backoff.max.ms=200');
    my $out     = write_file(scratch_dir() . '/out', '');
    $self->{kafka}->wait_until_up->create_topic($self->{topic});
    $self->{kcat} = Canald::Process->start(
        [
            $self->{kafka}
                ->kcat(qw(-C -E -q -u -o beginning -t), $self->{topic}, -f => '%p %s\n', @options)
        ],
        out => $out,
        err => "$out.err"
    );
    open $self->{file}, '<:raw', $out or croak "$out: $!";    ## no critic (RequireBriefOpen)
    $self->{text} = '';
    return;
}

sub step ($self) {
    state $json = JSON::PP->new;
    $self->_start_reading  if !$self->{kcat};
    croak 'kcat has ended' if !$self->{kcat}->running;
    sysread $self->{file}, $self->{text}, 1 << 20, length $self->{text};
    while ($self->{text} =~ s/\A(\d+) (.*)\n//) {
        $self->_take("$1", $json->decode("$2"));
    }
    return;
}

sub take_and_ack ($self) { return $self->step }

sub finish ($self) {
    croak((keys $self->{due}->%*)[0], "\nnever came\n") if $self->backlog;
    return;
}

1;
