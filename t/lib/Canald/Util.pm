# Deadlines, ports, directories, files, and patterns for messages.
#
# wait_until(WHAT, CODE, SECONDS?)  polls CODE and returns its first true result; dies at the deadline
# patience()                        the default for SECONDS
# now()                             seconds on a monotonic clock
# free_port()                       a loopback port, reserved until this test ends
# scratch_dir()                     a new directory, removed when this test ends
# cache_dir(), source_dir(), build_dir()
# read_file(PATH), write_file(PATH, BYTES)    the latter makes missing directories
# mentions(FACT...)                 a pattern for a line that has every FACT, in any order. A FACT is
#                                   a literal string or a pattern: a name, a number, a command
# coded(CODE, FACT...)              likewise, and the line has that code of canald-errors(7)
# phrase(TEXT)                      a pattern for words that must not appear in the log. It dies if
#                                   canald has no such words, since the test could then never fail
package Canald::Util;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp           qw(croak);
use Cwd            qw(abs_path);
use Exporter       qw(import);
use File::Basename qw(dirname);
use File::Path     qw(make_path);
use File::Temp     qw(tempdir);
use IO::Socket::INET;
use List::Util  qw(min);
use Time::HiRes qw(CLOCK_MONOTONIC clock_gettime sleep);

our @EXPORT = qw(wait_until patience now free_port scratch_dir cache_dir source_dir build_dir
    read_file write_file mentions coded phrase);

my $SOURCE_DIR = abs_path(dirname(__FILE__) . '/../../..');

sub now () {
    return clock_gettime(CLOCK_MONOTONIC);
}

sub patience () {
    return $ENV{CANALD_TEST_WAIT} // 60;
}

sub wait_until ($what, $code, $seconds = undef) {
    $seconds //= patience();
    my ($deadline, $pause, $result) = (now() + $seconds, 0.002);
    until ($result = $code->()) {
        croak "gave up after $seconds s of waiting for $what" if now() > $deadline;
        sleep($pause = min($pause * 2, 0.05));
    }
    return $result;
}

# The range lies below the ports that the kernel gives to outgoing connections. Holding the UDP port
# of the same number keeps other tests away while the TCP port is closed, as during a restart.
sub free_port () {
    state @reserved;
    state $next = $$ * 37;
    for (1 .. 12_000) {
        my %address = (LocalAddr => '127.0.0.1', LocalPort => 20_000 + $next++ % 12_000);
        my $claim   = IO::Socket::INET->new(%address, Proto => 'udp') or next;
        IO::Socket::INET->new(%address, Listen => 1) or next;
        push @reserved, $claim;
        return $address{LocalPort};
    }
    croak 'no loopback port is free';
}

sub scratch_dir () {
    state $root = tempdir('canald-XXXXXX', TMPDIR => 1, CLEANUP => !$ENV{CANALD_TEST_KEEP});
    return tempdir('XXXX', DIR => $root);
}

sub cache_dir () {
    my $dir = ($ENV{XDG_CACHE_HOME} || "$ENV{HOME}/.cache") . '/canald';
    make_path($dir);
    return $dir;
}

sub source_dir () {
    return $SOURCE_DIR;
}

sub build_dir () {
    return abs_path($ENV{CANALD_BUILD}) if $ENV{CANALD_BUILD};
    return -e "$SOURCE_DIR/build/Makefile" ? "$SOURCE_DIR/build" : $SOURCE_DIR;
}

sub read_file ($path) {
    open my $file, '<:raw', $path or croak "cannot read $path: $!";
    my $bytes = do { local $/ = undef; <$file> };
    close $file;
    return $bytes;
}

sub write_file ($path, $bytes) {
    make_path(dirname($path));
    open my $file, '>:raw', $path or croak "cannot write $path: $!";
    print {$file} $bytes;
    close $file or croak "cannot write $path: $!";
    return $path;
}

sub mentions (@facts) {
    my $each = join '', map { '(?=.*' . (ref ? $_ : quotemeta) . ')' } @facts;
    return qr/^$each/m;
}

sub coded ($code, @facts) {
    return mentions("[$code]", @facts);
}

sub phrase ($text) {
    state $program = read_file(build_dir() . '/canald');
    croak "no message of canald has the words '$text'" if index($program, $text) < 0;
    return qr/\Q$text\E/;
}

1;
