# Chaos on MySQL or MariaDB in which an operator has to act too: seeks in both directions, and
# changes without rows, at which the instance must stop until it is told to skip them.
#
# ->maybe_crash
# ->stopping                 the destinations that want APP.PARENT and APP.CHILD
# ->move_cursor(BACK, DESTINATION?)
package Canald::Chaos::Operator;

use v5.30;
use warnings;
use experimental 'signatures';
use parent 'Canald::Chaos';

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

sub maybe_crash ($self) {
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

sub stopping ($) { return 'example' }

# $change commits the change without rows.
sub _stop_and_skip ($self, $change) {
    $self->catch_up;
    $change->();
    $self->work;
    $self->maybe_crash;
    for my $name ($self->stopping) {
        my $stopped = sub {
            $self->canald->control('status', instance => $name)->{instances}[0]{state} eq 'stopped';
        };
        $self->repeat_until("$name to stop", $stopped, sub { $self->consumer->take_and_ack });
        $self->consumer->take_and_ack;
        $self->canalctl('resume', $name, '--skip');
        $self->checker_of($name)->lift_barrier;
    }
    $self->maybe_crash;
    return $self->catch_up;
}

sub _statement ($self) {
    my $sql = 'INSERT INTO APP.PARENT VALUES (' . ++$self->{parents} . ')';
    $self->_as_statement('INSERT INTO OPS.PULSE VALUES (1)');
    return $self->_stop_and_skip(
        sub {
            $self->_as_statement($sql);
            $self->checker_of($_)->set_barrier for $self->stopping;
            $self->checker->transaction([ { table => 'PARENT', sql => $sql } ]);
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
            $self->checker_of($_)->set_barrier for $self->stopping;
            $self->checker->transaction([ { table => 'PARENT', before => [ ID => $id ] } ]);
        }
    );
}

# A seek reads the catalog anew, and cannot know a table as it was before DDL that dropped a column.
sub move_cursor ($self, $back, $name = 'example') {
    my $checker = $self->checker_of($name);
    $self->catch_up;
    $self->writers->allow_ddl(0);
    my ($position, $unit) = ($self->source->position, $checker->unit_count);
    $self->work;
    $self->consumer->sync;
    $self->canalctl('seek', $name, '--yes',
        $back ? ('--offset', "$position->{file}:$position->{offset}") : '--end');
    $self->consumer_of($name)->forget if rand() < 0.5;
    $checker->sought($back ? $unit : $checker->unit_count);
    $self->maybe_crash;
    $self->work;
    $self->catch_up;
    return $self->writers->allow_ddl(1);
}

sub faults ($self) {
    return (
        $self->SUPER::faults,
        'statement'    => [ 30, \&_statement ],
        'cascade'      => [ 30, \&_cascade ],
        'seek back'    => [ 30, sub ($) { $self->move_cursor(1) } ],
        'seek forward' => [ 30, sub ($) { $self->move_cursor(0) } ],
    );
}

1;
