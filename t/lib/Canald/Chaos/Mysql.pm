# MySQL or MariaDB as a source of chaos: a server behind a relay, and its faults.
#
# Canald::Chaos::Mysql->new(SERVER, without_failover => BOOL)    the option makes purges quicker
#
# A source has ->settings for the instance, ->sql, ->session(NAME), ->faults, ->sever, which makes
# the daemon connect again, ->chore, and the few methods in which the dialects differ.
#
# This one also has the following, in which a FILE is the number of a binlog file:
# ->oldest_file, ->newest_file
# ->file_needed_by(POSITION)    the oldest that a reader needs to go on from that position of canald's;
#                               0 if there is none, or it is another server's
# ->purge_to(FILE)              the server may keep more than that
package Canald::Chaos::Mysql;

use v5.30;
use warnings;
use experimental 'signatures';

use List::Util  qw(min);
use Time::HiRes qw(sleep);

use Canald::Chaos::Dice;
use Canald::Test;

# At a stricter level, a row that a writer has undone leaves an InnoDB gap lock. With several workers,
# a MySQL replica may log a MyISAM row before the transaction that its source logged first.
sub _node ($name) {
    my $db = Canald::Database->new(
        $name,
        gtid     => 1,
        annotate => 0,
        options  => [
            '--transaction-isolation=READ-COMMITTED',
            $name eq 'mariadb'
            ? '--skip-slave-start'
            : qw(--skip-replica-start --replica-parallel-workers=1)
        ]
    );
    return { db => $db, relay => start_relay($db) };
}

sub new ($class, $name, %options) {
    my $self = bless { _node($name)->%*, spare => _node($name), %options }, $class;
    $self->{db}->start->sql('CREATE DATABASE APP');
    return $self;
}

sub settings ($self) {
    return (source => $self->{relay}, 'network.soTimeout' => 2, 'filter.regex' => 'APP\..*');
}

sub is_mysql ($)  { return 1 }
sub text_type ($) { return 'TEXT CHARSET ' . pick(qw(utf8mb4 utf8mb4 gbk big5)) }
sub new_name ($, $name)     { return "APP.$name" }
sub wording  ($, $verb)     { return $verb }
sub sql      ($self, @sql)  { return $self->{db}->sql(@sql) }
sub session  ($self, $name) { return $self->{db}->connection }
sub position ($self)        { return $self->{db}->position }
sub sever    ($self)        { return $self->{relay}->cut }
sub chore    ($self)        { return $self->sql('FLUSH LOCAL BINARY LOGS') }

sub _strike_link ($self, $chaos, $kind) {
    my $relay  = $self->{relay};
    my $faults = $relay->faults;
    $relay->$kind(after => int rand pick(200, 3000, 20_000));
    return $chaos->work_until("the link's $kind", sub { $relay->faults > $faults });
}

# It strikes the dump, or a login. The stream can catch up only on another connection.
sub _stall ($self, $chaos) {
    $chaos->catch_up;
    $self->sever if rand() < 0.3;
    $self->_strike_link($chaos, 'stall');
    $chaos->catch_up;
    return $self->{relay}->resume;
}

# Only events have checksums, so the bit is flipped when nothing but the dump is on the link.
# An open XA transaction could need another connection at its commit.
sub _flip ($self, $chaos) {
    $chaos->writers->finish_all;
    $chaos->catch_up;
    $self->_strike_link($chaos, 'flip');
    return $chaos->catch_up;
}

sub _kill_dump ($self, $chaos) {
    my $kill = sub {
        grep {
            eval { $self->sql("KILL $_") }
        } $self->{db}->dump_threads;
    };
    return $chaos->work_until('a dump thread to kill', $kill);
}

# MariaDB does not find an XA COMMIT again that had not reached the engine's log. Killed in a
# commit, it may keep half an event, which its own replica cannot pass for the next failover.
sub _kill_server ($self, $committer = undef) {
    $self->sql('FLUSH LOCAL ENGINE LOGS');
    $committer->submit('COMMIT') if $committer && !$self->{db}->is_mariadb;
    sleep pick(0, rand 0.001);
    return $self->{db}->crash;
}

sub _crash ($self, $chaos) {
    return $chaos->writers->lose_sessions(
        sub ($committer) { $self->_kill_server($committer)->start });
}

sub _replicate ($from, $to) {
    my $port = $from->port;
    $to->sql(
        $to->is_mariadb
        ? "SET GLOBAL gtid_slave_pos = \@\@gtid_binlog_pos;
           CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = $port, MASTER_USER = 'replica',
               MASTER_USE_GTID = slave_pos;
           START SLAVE"
        : "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = $port,
               SOURCE_USER = 'replica', SOURCE_AUTO_POSITION = 1;
           START REPLICA"
    );
    return $to->catch_up($from);
}

# The spare server gets all that the source has logged, and then stops following it.
sub _update_spare ($self, $meanwhile = sub { }) {
    my $spare = $self->{spare}{db};
    $spare->start if !$self->{spare}{running}++;
    _replicate($self->{db}, $spare);
    $meanwhile->();
    $spare->catch_up($self->{db});
    my $replica = $spare->is_mariadb ? 'SLAVE' : 'REPLICA';
    return $spare->sql("STOP $replica", "RESET $replica ALL");
}

sub _number_of ($file) { return 0 + $file =~ s/^bin\.//r }

sub oldest_file ($self) { return _number_of($self->sql('SHOW BINARY LOGS')->[0][0]) }
sub newest_file ($self) { return _number_of($self->position->{file}) }

sub file_needed_by ($self, $position) {
    my %part = ($position // '') =~ /(\w+)=(\S+)/g;
    my $own =
        $self->{db}->value($self->{db}->is_mariadb ? 'SELECT @@server_id' : 'SELECT @@server_uuid');
    return 0 if !$part{file} || $part{server} ne $own;
    return min _number_of($part{file}), ($part{prepared} // '') =~ /(\d+):/g;
}

# The next failover needs a server that has what is purged. MariaDB keeps a file until its engine
# has flushed the transactions in it.
sub purge_to ($self, $file) {
    return               if $file <= $self->oldest_file;
    $self->_update_spare if !$self->{without_failover};
    return $self->sql('FLUSH LOCAL ENGINE LOGS', sprintf q{PURGE BINARY LOGS TO 'bin.%06d'}, $file);
}

sub _standby_settings ($address) {
    return (
        'standby.address'             => $address,
        'detecting.enable'            => $address && 'true',
        'detecting.heartbeatHaEnable' => $address && 'true',
        'detecting.retry.threshold'   => $address && 0,
    );
}

# The two servers take turns: the one that was killed last time comes back as the replica. Between
# failovers no standby is configured, so that other faults do not send the daemon to a dead server.
sub _fail_over ($self, $chaos) {
    my $heir = $self->{spare};
    $self->_update_spare(
        sub {
            $chaos->reconfigure(_standby_settings($heir->{relay}->address));
            $chaos->work;
        }
    );
    $chaos->writers->lose_sessions(
        sub ($) {
            $self->_kill_server;
            $self->{spare} = { $self->%{qw(db relay)} };
            $self->@{qw(db relay)} = $heir->@{qw(db relay)};
        }
    );
    $chaos->work;
    $chaos->catch_up;
    return $chaos->reconfigure($self->settings, _standby_settings(undef));
}

sub faults ($self) {
    return (
        'link cut'           => [ 120, sub ($chaos) { $self->_strike_link($chaos, 'cut') } ],
        'link stalled'       => [ 12,  sub ($chaos) { $self->_stall($chaos) } ],
        'bit flipped'        => [ 80,  sub ($chaos) { $self->_flip($chaos) } ],
        'dump thread killed' => [ 80,  sub ($chaos) { $self->_kill_dump($chaos) } ],
        'source killed'      => [ 10,  sub ($chaos) { $self->_crash($chaos) } ],
        'failover'           => [ 6,   sub ($chaos) { $self->_fail_over($chaos) } ],
    );
}

1;
