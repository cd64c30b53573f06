# The real canald, on a configuration directory of its own and a free loopback port.
#
# start_canald(OPTIONS), or Canald::Daemon->new(OPTIONS) to write the files without starting it
#     source => $db                    the source of the instance "example": anything with an address
#                                      method, such as a relay. May be left out
#     instance => { KEY => VALUE }     more of its instance.properties
#     instances => { NAME => { source => $db, KEY => VALUE } }    instead of those two
#     server => { KEY => VALUE }       more of canal.properties
#     metrics => 1                     opens the metrics listener, on ->metrics_port
#     port => N                        instead of a free one
#     env => { TZ => 'UTC' }
#     wrapper => [ 'prlimit', ... ]    a command that executes canald
# A key that starts with none of "canal.", "canald." and "kafka." gets "canal.instance." before it.
# Values are escaped for the file, so write a filter as 'shop\..*'. undef leaves a key out.
#
# ->start(env => {...})        returns once it listens; ->launch does not wait
# ->stop                       SIGTERM; a test that it exits with 0 and without a sanitizer report
# ->crash, ->restart, ->crash_and_restart, ->signal(NAME)
# ->finish                     waits for it to exit by itself, and returns the exit code
# ->configure(NAME, KEY => VALUE...), ->configure_server(KEY => VALUE...)    rewrite the files
# ->client(OPTIONS)            a new Canald::Client that has logged in and subscribed; takes filter,
#                              user, password, subscribe => 0 and the client's own options
# ->connection(OPTIONS)        one that has only read the handshake
# ->ctl(ARGUMENT...)           runs canalctl -c DIR and returns { status, out, err }
# ->control(COMMAND, KEY => VALUE...)    what canalctl --json would print, asked for on the control
#                              socket. This is for polling: it starts no process
# ->snapshots                  the list of those of "example"; dies if canald does not give it
# ->findings(NAME?)            canalctl check's results, as lines "VERDICT SUBJECT: TEXT REMEDY"
# ->log_text                   what this run has logged
# ->wait_for_log(REGEX, COUNT?)    the first, or the COUNTth, matching line of this run
# ->wait_for_stop              the line that says that an instance stopped, and why
# ->wait_until_stored(BYTES)   until the state file holds them, such as the name of a binlog file
# ->limit_memory(MEGABYTES)    lets it map that much more than it has mapped
# ->dir, ->state_dir, ->port, ->pid, ->running, ->resident_kb, ->peak_resident_kb
#
# One that is still running when its object goes is stopped, and fails the test file if that is not
# clean. A failed test file prints the ends of the last logs.
package Canald::Daemon;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp qw(croak);
use IO::Socket::UNIX;
use JSON::PP     ();
use List::Util   qw(pairmap tail);
use Scalar::Util qw(weaken);
use Socket       qw(MSG_NOSIGNAL SO_RCVTIMEO);
use Test::More;

use Canald::Client;
use Canald::Process qw(run);
use Canald::Util;

our @CARP_NOT = qw(Canald::Test Canald::Util);

my $SANITIZER_REPORT = qr/(?:ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: /;

my (@daemons, @logs, $unclean);

sub new ($class, %options) {
    my $instances = $options{instances}
        // { example => { source => $options{source}, ($options{instance} // {})->%* } };
    my $self = bless {
        %options,
        owner        => $$,
        dir          => scratch_dir(),
        port         => $options{port} // free_port(),
        metrics_port => $options{metrics} ? free_port() : 0,
        files        => {},
    }, $class;
    $self->configure_server(
        'canal.ip'                => '127.0.0.1',
        'canal.port'              => $self->{port},
        'canal.metrics.pull.port' => $self->{metrics_port},
        'canal.destinations'      => join(',', sort keys %$instances),
        ($options{server} // {})->%*
    );
    $self->configure($_, $instances->{$_}->%*) for keys %$instances;
    push @daemons, $self;
    weaken $daemons[-1];
    return $self;
}

sub dir          ($self) { return $self->{dir} }
sub state_dir    ($self) { return "$self->{dir}/.state" }
sub port         ($self) { return $self->{port} }
sub metrics_port ($self) { return $self->{metrics_port} }
sub pid          ($self) { return $self->{process}->pid }
sub running      ($self) { return $self->{process} && $self->{process}->running }
sub log_text     ($self) { return $self->{process}->output }
sub finish       ($self) { return $self->{process}->finish }

sub signal ($self, $name) { return $self->{process}->signal($name) }

sub _status_kb ($self, $key) {
    return (read_file('/proc/' . $self->pid . '/status') =~ /^$key:\s*(\d+)/m)[0];
}
sub resident_kb      ($self) { return $self->_status_kb('VmRSS') }
sub peak_resident_kb ($self) { return $self->_status_kb('VmHWM') }

sub limit_memory ($self, $megabytes) {
    my $bytes  = ($self->_status_kb('VmSize') + $megabytes * 1024) * 1024;
    my $result = run([ 'prlimit', '--pid=' . $self->pid, "--as=$bytes:" ]);
    croak "prlimit: $result->{err}" if $result->{status};
    return $self;
}

sub _update_file ($self, $path, @settings) {
    my $file = $self->{files}{$path} //= {};
    %$file = (%$file, pairmap { ($a =~ /^(?:canald?|kafka)\./ ? $a : "canal.instance.$a") => $b } @settings);
    my @lines = map { "$_ = " . $file->{$_} =~ s/\\/\\\\/gr =~ s/\n/\\n/gr . "\n" }
        grep { defined $file->{$_} } sort keys %$file;
    write_file("$self->{dir}/$path.new", join '', @lines);
    rename "$self->{dir}/$path.new", "$self->{dir}/$path" or croak "$path: $!";
    return $self;
}

sub configure_server ($self, @settings) {
    return $self->_update_file('canal.properties', @settings);
}

sub configure ($self, $name, %settings) {
    my @login;
    if (my $source = delete $settings{source}) {
        @login =
            ('master.address' => $source->address, dbUsername => 'canal', dbPassword => 'canal');
        push $self->{sources}->@*, $source;    # it must live as long as this daemon
    }
    return $self->_update_file("$name/instance.properties", @login, %settings);
}

sub launch ($self, %options) {
    croak 'canald is running already' if $self->running;
    push @logs, scratch_dir() . '/canald.log';
    $self->{process} = Canald::Process->start(
        [ ($self->{wrapper} // [])->@*, build_dir() . '/canald', '-c', $self->{dir} ],
        out => $logs[-1],
        env => { ($self->{env} // {})->%*, ($options{env} // {})->%* },
    );
    $self->{checked} = 0;
    return $self;
}

sub start ($self, %options) {
    $self->launch(%options)->wait_for_log(qr/listening on|publishing to Kafka/);
    return $self;
}

# Ends the process and returns what was wrong with its life or its end, if anything.
sub _end ($self, $signal, $expected) {
    $self->{checked} = 1;
    my $status = $self->{process}->end($signal);
    my $log    = $self->log_text;
    return "a sanitizer report:\n$log" if $log =~ $SANITIZER_REPORT;
    return $status =~ $expected ? '' : "exit status $status:\n$log";
}

sub stop ($self) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;    ## no critic (ProhibitPackageVars)
    my $fault = $self->_end('TERM', qr/^0$/);
    ok(!$fault, 'canald stops cleanly') or diag $fault;
    return $self;
}

sub crash ($self) {
    my $fault = $self->_end('KILL', qr/^signal 9$/);
    croak "before it was killed, canald gave $fault" if $fault;
    return $self;
}

sub restart           ($self, %options) { return $self->stop->start(%options) }
sub crash_and_restart ($self, %options) { return $self->crash->start(%options) }

sub wait_for_log ($self, $pattern, $count = 1) {
    return wait_until(
        "$pattern in canald's log",
        sub {
            my $running = $self->running;
            my $line    = (grep { /$pattern/ } $self->log_text =~ /^(.*)\n/mg)[ $count - 1 ];
            croak "canald ended without logging $pattern" if !$line && !$running;
            return $line;
        }
    );
}

sub wait_for_stop ($self) {
    return $self->wait_for_log(qr/stopped: .*\[[a-z0-9-]+\]/);
}

sub wait_until_stored ($self, $bytes) {
    my $stored = sub {
        grep { -f && index(read_file($_), $bytes) >= 0 } glob $self->state_dir . '/*';
    };
    return wait_until("$bytes to be stored", $stored);
}

sub connection ($self, %options) {
    return Canald::Client->new(port => $self->{port}, %options);
}

sub client ($self, %options) {
    my $client = $self->connection(%options);
    my $ack    = $client->login(@options{qw(user password)});
    $ack = $client->subscribe($options{filter})
        if !$ack->{error_code} && ($options{subscribe} // 1);
    croak "the client was refused: $ack->{error_message}" if $ack->{error_code};
    return $client;
}

sub ctl ($self, @arguments) {
    return run([ build_dir() . '/canalctl', '-c', $self->{dir}, @arguments ], env => $self->{env});
}

sub control ($self, $command, %members) {
    my $socket = IO::Socket::UNIX->new($self->state_dir . '/control.sock')
        // return { error => { cause => "cannot connect to canald: $!" } };
    $socket->sockopt(SO_RCVTIMEO, pack 'l!l!', patience(), 0);
    my $receive = sub {
        return { error => { cause => 'canald did not answer' } } if (read($socket, my $head, 5) // 0) < 5;
        read $socket, my $body, unpack 'xV', $head;
        return JSON::PP::decode_json($body);
    };
    $receive->();    # the greeting
    send $socket, pack('a V/a*', 'J', JSON::PP->new->encode({ command => $command, %members })), MSG_NOSIGNAL;
    return $receive->();
}

sub snapshots ($self) {
    my $list = $self->control('snapshot', instance => 'example', action => 'list');
    return $list->{snapshots} // croak $list->{error}{cause};
}

sub findings ($self, $name = 'example') {
    my $result = JSON::PP->new->decode($self->ctl('--json', 'check', $name)->{out});
    return join '',
        map { "$_->{verdict} $_->{subject}: $_->{text} " . ($_->{remedy} // '') . "\n" }
        $result->{findings}->@*;
}

# A test may have awaited an exit code of its own, but no test expects an abort or a bad access.
sub _retire ($self) {
    return if $self->{owner} != $$ || !$self->{process} || $self->{checked};
    my $expected = $self->running ? qr/^0$/ : qr/^(?:\d+|signal 9)$/;
    my $fault    = eval { $self->_end('TERM', $expected) } // $@;
    return if !$fault;
    $unclean = 1;
    diag "canald did not end cleanly: $fault";
    return;
}

sub DESTROY ($self) {
    local ($?, $!, $@) = (0, 0, '');
    $self->_retire;
    return;
}

END {
    $_->_retire for grep { defined } @daemons;
    if ($? || !Test::More->builder->is_passing) {
        diag join "\n", "The end of $_:", tail(15, split /\n/, read_file($_))
            for grep { -s } tail(3, @logs);
    }
    $? ||= 1 if $unclean;
}

1;
