# Chaos on MySQL or MariaDB in which an operator has to act too: seeks in both directions, and
# changes without rows, at which the instance must stop until it is told to skip them.
package Canald::Chaos::Operator;

use v5.30;
use warnings;
use experimental 'signatures';
use parent 'Canald::Chaos';

use Carp qw(croak);

use Canald::Chaos::Dice;

sub new ($class, $source) {
    $source->sql(<<~'END');
        CREATE TABLE APP.PARENT (ID INT PRIMARY KEY);
        CREATE TABLE APP.CHILD (ID INT PRIMARY KEY,
            FOREIGN KEY (ID) REFERENCES APP.PARENT (ID) ON DELETE CASCADE);
        CREATE DATABASE OPS;
        CREATE TABLE OPS.PULSE (ID INT)
        END
    return $class->SUPER::new($source);
}

# One that is not expected keeps the stream from catching up.
sub allows_stop ($, $line) { return $line =~ /\[rows-missing\]/ }

# A command fails if its effect cannot be stored, as happens just after a disk fault.
sub _canalctl ($self, @arguments) {
    my $stores = sub {
        !grep { $_->{kind} eq 'state-file' } $self->canald->control('status')->{problems}->@*;
    };
    $self->repeat_until('the state file', $stores, sub { });
    my $result = $self->canald->ctl(@arguments);
    croak "canalctl @arguments: $result->{err}" if $result->{status};
    return;
}

sub _maybe_crash ($self) {
    return if rand() < 0.5;
    $self->crash;
    return $self->start;
}

sub _as_statement ($self, $sql) {
    return $self->source->session('text')->sql(
        q{SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET binlog_format = 'STATEMENT'},
        $sql
    );
}

# $change commits the change without rows.
sub _stop_and_skip ($self, $change) {
    $self->catch_up;
    $change->();
    $self->work;
    $self->_maybe_crash;
    my $stopped = sub { $self->canald->control('status')->{instances}[0]{state} eq 'stopped' };
    $self->repeat_until('the stop', $stopped, sub { $self->consumer->take_and_ack });
    $self->consumer->take_and_ack;
    $self->_canalctl(qw(resume example --skip));
    $self->checker->lift_barrier;
    $self->_maybe_crash;
    return $self->catch_up;
}

sub _statement ($self) {
    my $sql = 'INSERT INTO APP.PARENT VALUES (' . ++$self->{parents} . ')';
    $self->_as_statement('INSERT INTO OPS.PULSE VALUES (1)');
    return $self->_stop_and_skip(
        sub {
            $self->_as_statement($sql);
            $self->checker->set_barrier;
            $self->checker->transaction([ { sql => $sql } ]);
        }
    );
}

sub _cascade ($self) {
    my $id = ++$self->{parents};
    for my $table (qw(PARENT CHILD)) {
        $self->source->sql("INSERT INTO APP.$table VALUES ($id)");
        $self->checker->transaction([ { table => $table, after => [ ID => $id ] } ]);
    }
    return $self->_stop_and_skip(
        sub {
            $self->source->sql("DELETE FROM APP.PARENT WHERE ID = $id");
            $self->checker->set_barrier;
            $self->checker->transaction([ { table => 'PARENT', before => [ ID => $id ] } ]);
        }
    );
}

# A seek reads the catalog anew, and cannot know a table as it was before DDL that dropped a column.
sub _seek ($self, $back) {
    $self->catch_up;
    $self->writers->allow_ddl(0);
    my ($position, $unit) = ($self->source->position, $self->checker->unit_count);
    $self->work;
    $self->consumer->sync;
    $self->_canalctl(qw(seek example --yes),
        $back ? ('--offset', "$position->{file}:$position->{offset}") : '--end');
    $self->consumer->forget if rand() < 0.5;
    $self->checker->sought($back ? $unit : $self->checker->unit_count);
    $self->_maybe_crash;
    $self->work;
    $self->catch_up;
    return $self->writers->allow_ddl(1);
}

sub faults ($self) {
    return (
        $self->SUPER::faults,
        'statement'    => [ 30, \&_statement ],
        'cascade'      => [ 30, \&_cascade ],
        'seek back'    => [ 30, sub ($) { $self->_seek(1) } ],
        'seek forward' => [ 30, sub ($) { $self->_seek(0) } ],
    );
}

1;
