# Compares what a consumer is given with what was committed, and dies at the first broken
# guarantee. It knows nothing of positions, logs or the state file.
#
# Committed work is one list of lines: BEGIN, a line for each row, END, or a statement. The lines of
# one commit are a unit. The checker tracks candidates, the indexes at which the stream may stand:
# after a crash there are several, and each line that arrives rules some out. Every row is unique,
# so that takes no more than two lines.
#
# Canald::Chaos::Checker->new(grace => SECONDS, clock => CODE)
#     grace    how old an acknowledgement may be and still be undone by a crash
# ->set_clock(CODE)
#
# What the source did:
# ->transaction([CHANGE...], XID?)    a CHANGE is { table, before, after }, an image [ NAME, VALUE... ]
#                                     Every table is in the schema APP
#                                     A column called LOB is read back: every after image has it
#                                     for as long as its row exists
#                                     A CHANGE that was logged as a statement is { sql }
# ->statement(SQL)
# ->set_barrier, ->lift_barrier       in between, nothing that is committed may come
# What the consumer did:
# ->delivered(BATCH), ->acked(ID), ->rolled_back(ID?)    the last discards that batch and later ones
# ->held                  the ids of the batches that it has not acknowledged
# What happened to the daemon:
# ->stopped, ->restarted, ->crashed(measure => BOOL), ->state_writable(BOOL)
# ->interrupted           one of those three may have happened, since the last batch or before it
# ->sought(UNIT)          its cursor was moved to where ->unit_count was that
#
# ->backlog     how many lines must yet come; those that a crash may repeat do not count
# ->finish      dies unless that is none
# ->counts      { transactions, rows, statements }
# ->repeats     for each measured crash, the age in seconds of the oldest acknowledgement it undid
package Canald::Chaos::Checker;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp        qw(croak);
use Digest::MD5 qw(md5_hex);
use List::Util  qw(first pairgrep pairmap uniqnum);

use Canald::Util;

sub new ($class, %options) {
    return bless {
        clock => \&now,
        %options,
        lines      => [],
        unit_of    => [0],    # for each line, and for the end
        starts     => [0],    # for each unit, and for the end
        acked_at   => [],     # for each unit
        stored     => 0,      # the units before this one were acknowledged before a clean stop
        healed_at  => 0,      # undef while the state file cannot be written
        read       => [0],    # the candidates after the last batch
        acked      => [0],    # the candidates before the first batch that is held
        batches    => [],
        last_batch => 0,
        counts     => {},
        repeats    => [],
    }, $class;
}

sub counts  ($self) { return $self->{counts} }
sub repeats ($self) { return $self->{repeats}->@* }
sub backlog ($self) { return $self->{lines}->@* - $self->{read}[-1] }

sub unit_count   ($self) { return $self->{starts}->$#* }
sub set_barrier  ($self) { return $self->{barrier} = $self->{lines}->@* }
sub lift_barrier ($self) { return delete $self->{barrier} }

sub set_clock ($self, $clock) { return $self->{clock} = $clock }

sub held ($self) {
    return map { $_->{id} } grep { !$_->{acked} } $self->{batches}->@*;
}

sub _value ($value) {
    return 'NULL' if !defined $value;
    return length $value > 32 ? 'md5:' . md5_hex($value) : "'$value'";
}

sub _row_line ($type, $table, @images) {
    return join ' ', $type, $table, map {
              '('
            . join(', ', pairmap { "$a=" . _value($b) } pairgrep { $a ne 'LOB' } @{ $_ // [] })
            . ')'
    } @images;
}

sub _commit ($self, @lines) {
    push $self->{lines}->@*,                                     @lines;
    push $self->{unit_of}->@*, ($self->{starts}->$#*) x $#lines, scalar $self->{starts}->@*;
    push $self->{starts}->@*,                                    scalar $self->{lines}->@*;
    return;
}

sub _change_line ($change) {
    return $change->{sql} if $change->{sql};
    my ($before, $after) = $change->@{qw(before after)};
    my $type = !$before ? 'INSERT' : $after ? 'UPDATE' : 'DELETE';
    return _row_line($type, "APP.$change->{table}", $before, $after);
}

sub transaction ($self, $changes, $xid = undef) {
    $self->{counts}{transactions}++;
    $self->{counts}{rows} += @$changes;
    for my $change (@$changes) {
        my %row = @{ $change->{after} // $change->{before} // [] };
        $self->{lobs}{ $row{ID} } = $change->{after} && $row{LOB} if $row{LOB};
    }
    return $self->_commit('BEGIN', (map { _change_line($_) } @$changes),
        'END', defined $xid ? sprintf(q{XA COMMIT X'%s',X'',1}, unpack 'H*', $xid) : ());
}

sub statement ($self, $sql) {
    $self->{counts}{statements}++;
    return $self->_commit($sql);
}

sub _image ($columns) {
    return [ map { ($_->{name}, $_->{isNull} ? undef : $_->{value} // '') } @$columns ];
}

sub _lines_of ($entry) {
    my ($type, $body) = $entry->@{qw(entryType body)};
    return $type        =~ s/^TRANSACTION//r if $type ne 'ROWDATA';
    return $body->{sql} =~ s/;\z//r          if length $body->{sql};
    my @head = (
        $body->{eventType}, join '.', map { $_ // '' } $entry->{header}->@{qw(schemaName tableName)}
    );
    return
        map { _row_line(@head, _image($_->{beforeColumns}), _image($_->{afterColumns})) }
        $body->{rowDatas}->@*;
}

sub _refuse ($self, $line) {
    my ($lines, $due) = ($self->{lines}, $self->{read}[-1]);
    my $at = $line =~ /^(?:BEGIN|END)\z/ ? -1 : first { $lines->[$_] eq $line } 0 .. $#$lines;
    my $fault =
          !defined $at ? 'was never committed like this'
        : $at < 0      ? 'is out of place'
        : $at > $due   ? 'came too early, so something is lost or out of order'
        :                'came again without an excuse';
    croak "$line\n$fault; what was due is\n", $lines->[$due] // 'nothing', "\n";
}

sub _measure_repeat ($self) {
    my $crash = delete $self->{crash} or return;
    my $unit  = $self->{unit_of}[ $self->{read}[0] - 1 ];
    push $self->{repeats}->@*, $unit < $crash->{unit} ? $crash->{at} - $self->{acked_at}[$unit] : 0;
    return;
}

sub _follow ($self, $line) {
    my @next = map { $_ + 1 } grep { ($self->{lines}[$_] // '') eq $line } $self->{read}->@*;
    $self->_refuse($line) if !@next;
    croak "$line\ncame from beyond a change without rows\n"
        if $next[0] > ($self->{barrier} // $next[0]);
    $self->{read} = \@next;
    $self->_measure_repeat if @next == 1;
    return;
}

sub _check_lobs ($self, $entry) {
    for my $row (map { +{ _image($_->{afterColumns})->@* } } $entry->{body}{rowDatas}->@*) {
        my $lob = $self->{lobs}{ $row->{ID} // '' } or next;
        croak "row $row->{ID} came with the LOB ", _value($row->{LOB})
            if ($row->{LOB} // '') ne $lob;
        $self->{counts}{LOBs}++;
    }
    return;
}

# A subclass sees each entry here, and returns true for one that is no committed work.
sub diverts ($, $) { return 0 }

sub delivered ($self, $batch) {
    croak "the batch id $batch->{id} is not new" if $batch->{id} <= $self->{last_batch};
    $self->{last_batch} = $batch->{id};
    my $before = $self->{read};
    for my $entry ($batch->{entries}->@*) {
        $self->_check_lobs($entry) if $entry->{entryType} eq 'ROWDATA';
        next                       if $self->diverts($entry);
        $self->_follow($_) for _lines_of($entry);
    }
    push $self->{batches}->@*, { id => $batch->{id}, before => $before, after => $self->{read} };
    return;
}

sub _units ($self, $candidates) {
    return uniqnum $self->{unit_of}->@[@$candidates];
}

sub acked ($self, $id) {
    my $batches = $self->{batches};
    $_->{acked} = 1 for grep { $_->{id} == $id } @$batches;
    while (@$batches && $batches->[0]{acked}) {
        my ($from) = $self->_units($self->{acked});
        $self->{acked} = (shift @$batches)->{after};
        my ($to) = $self->_units($self->{acked});
        $self->{acked_at}[$_] = $self->{clock}->() for $from .. $to - 1;
    }
    return;
}

sub rolled_back ($self, $id = 0) {
    my $batches = $self->{batches};
    $self->{read} = (pop @$batches)->{before} while @$batches && $batches->[-1]{id} >= $id;
    return;
}

sub _restart_at ($self, @units) {
    $self->{read}    = $self->{acked} = [ $self->{starts}->@[@units] ];
    $self->{batches} = [];
    return;
}

# A restart of the instance alone is the same to a consumer, but need not reach the state file.
sub restarted ($self) {
    return $self->_restart_at($self->_units($self->{acked}));
}

sub stopped ($self) {
    ($self->{stored}) = $self->_units($self->{acked});
    return $self->restarted;
}

sub sought ($self, $unit) {
    return $self->_restart_at($self->{stored} = $unit);
}

sub _may_be_undone ($self, $unit, $now) {
    my $at = $self->{acked_at}[$unit];
    return $at > $now - $self->{grace}
        || defined $self->{failed_at}
        && $at > $self->{failed_at} - $self->{grace}
        && ($self->{healed_at} // $now) > $now - $self->{grace};
}

sub crashed ($self, %options) {
    my ($now, @units) = ($self->{clock}->(), $self->_units($self->{acked}));
    my $plain = @units == 1 && !defined $self->{failed_at};
    $self->{crash} = $options{measure} && $plain ? { at => $now, unit => $units[0] } : undef;
    unshift @units, $units[0] - 1
        while $units[0] > $self->{stored} && $self->_may_be_undone($units[0] - 1, $now);
    delete $self->{failed_at};
    return $self->_restart_at(@units);
}

# The stream goes on from the last batch or from before it, if the server is the same as it was, and
# otherwise as after a crash at that batch.
sub interrupted ($self) {
    my @places = ($self->{acked}->@*, $self->{read}->@*);
    $self->acked($_) for $self->held;
    $self->crashed;
    $self->{read} = $self->{acked} = [ sort { $a <=> $b } uniqnum @places, $self->{read}->@* ];
    $self->{counts}{interruptions}++;
    return;
}

sub state_writable ($self, $writable) {
    my $now = $self->{clock}->();
    $self->{failed_at} //= $now if !$writable;
    $self->{healed_at} = $writable ? $now : undef;
    return;
}

sub finish ($self) {
    croak $self->{lines}[ $self->{read}[-1] ], "\nand what follows it never came\n"
        if $self->backlog;
    return;
}

1;
