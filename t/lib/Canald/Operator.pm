# What the tests of canalctl and the metrics import: all of Canald::Test, and the following.
#
# ask($canald, ARGUMENT...)        the result of canalctl --json
# status_of($canald, NAME?)        the status of one instance, by default "example"
# shown($canald, ARGUMENT...)      ->ctl of "status"
# await_status($canald, WHAT, CODE, NAME?)    that status, once CODE is true with it in $_
# start_ctl($canald, ARGUMENT...)  a Canald::Process that runs canalctl
# start_tail($canald, ARGUMENT...) likewise, once the tail of "example" is following
# on_terminal($canald, INPUT, ARGUMENT...)    runs canalctl on a terminal; as ->ctl, all in {out}
# fetch($canald, PATH)             HTTP::Tiny's response from the metrics port
# scrape($canald)                  { 'NAME{LABELS}' => VALUE }, less the label destination="example"
# purge($db)                       removes every change so far from the binlog
package Canald::Operator;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp     qw(croak);
use Exporter qw(import);
use HTTP::Tiny;
use JSON::PP   qw(decode_json);
use List::Util qw(first);

use Canald::Test;

our @EXPORT = (
    qw(ask status_of shown await_status start_ctl start_tail on_terminal fetch scrape purge),
    @Canald::Test::EXPORT,
);

# On a busy machine a status may give up on measuring the source's backlog.
my $UNANSWERED = qr/the source has not answered/;

sub _command ($canald, @arguments) {
    return (build_dir() . '/canalctl', '-c', $canald->dir, @arguments);
}

sub purge ($db) {
    $db->sql('FLUSH BINARY LOGS');
    return $db->purge_logs;
}

sub ask ($canald, @arguments) {
    my $result = $canald->ctl('--json', @arguments);
    return decode_json($result->{out} || croak "canalctl printed nothing: $result->{err}");
}

sub status_of ($canald, $name = 'example') {
    return wait_until(
        'a status',
        sub {
            my $all    = $canald->control('status', instance => $name);
            my $status = $all->{instances}[0] // croak $all->{error}{cause};
            ($status->{log}{failure} // '') !~ $UNANSWERED && $status;
        }
    );
}

sub shown ($canald, @arguments) {
    return wait_until(
        'a status',
        sub {
            first { $_->{out} !~ $UNANSWERED } $canald->ctl('status', @arguments);
        }
    );
}

sub await_status ($canald, $what, $code, $name = 'example') {
    return wait_until(
        $what,
        sub {
            first { $code->() } status_of($canald, $name);
        }
    );
}

sub start_ctl ($canald, @arguments) {
    return Canald::Process->start([ _command($canald, @arguments) ]);
}

sub start_tail ($canald, @arguments) {
    my $tail = start_ctl($canald, 'tail', 'example', @arguments);
    wait_until(
        'the tail to follow',
        sub {
            my $running = $tail->running;
            my $output  = $tail->output;
            croak "the tail has ended: $output" if !$running;
            return $output =~ /following/;
        }
    );
    return $tail;
}

sub on_terminal ($canald, $input, @arguments) {
    my $line = join ' ', map { q{'} . s/'/'\\''/gr . q{'} } _command($canald, @arguments);
    return run(
        [ qw(script -qec), $line, '/dev/null' ],
        input => $input,
        env   => { TERM => 'xterm', NO_COLOR => undef, SHELL => '/bin/sh' }
    );
}

sub fetch ($canald, $path) {
    my $agent = HTTP::Tiny->new(timeout => patience(), map { $_ => undef } qw(proxy http_proxy));
    return $agent->get('http://127.0.0.1:' . $canald->metrics_port . $path);
}

sub scrape ($canald) {
    my $page = fetch($canald, '/metrics')->{content} =~ s/destination="example",?//gr =~ s/\{\}//gr;
    return { $page =~ /^(\w.*) (\S+)$/mg };
}

1;
