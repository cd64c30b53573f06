# What the tests of TLS and of logins to a source import: all of Canald::Test, and the following.
#
# certificates()     a directory with NAME.pem and NAME.key for the authorities "ca" and "stranger", and
#                    for "server" (named localhost) and "client", which "ca" has signed
# each_library(NAME, CODE, ARGUMENT...)    runs CODE as a subtest on the system's libmariadb, and as
#                    another on 3.4, which verifies certificates otherwise
# library()          the options of Canald::Daemon for the libmariadb of the subtest in progress
# start_canalctl($canald, ARGUMENT...)     a Canald::Process on that library
package Canald::Tls;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp     qw(croak);
use Exporter qw(import);
use Test::More;

use Canald::Test;

our @EXPORT = (qw(certificates each_library library start_canalctl), @Canald::Test::EXPORT);

my %library;

# MySQL 5.7 reads only the traditional form of a key.
sub _certify ($path, $subject, @signing) {
    my @request = (qw(req -x509 -days 2), '-key', "$path.key", '-subj', "/CN=$subject", @signing);
    for my $command ([ qw(genrsa -traditional -out), "$path.key" ],
        [ @request, '-out', "$path.pem" ])
    {
        my $made = run([ 'openssl', @$command ]);
        croak "openssl: $made->{err}" if $made->{status};
    }
    return;
}

sub certificates () {
    my $dir = scratch_dir();
    my @signed =
        ('-CA', "$dir/ca.pem", '-CAkey', "$dir/ca.key", qw(-addext basicConstraints=CA:FALSE));
    _certify("$dir/$_",     "test $_") for qw(ca stranger);
    _certify("$dir/server", 'localhost', @signed, qw(-addext subjectAltName=DNS:localhost));
    _certify("$dir/client", 'canal',     @signed);
    return $dir;
}

sub each_library ($name, $code, @arguments) {
    subtest $name => $code, @arguments;
    subtest "$name, libmariadb 3.4" => sub {
        my $usr = cache_dir() . '/mariadb-11.8/usr';
        my ($plugins) = glob "$usr/lib/*/libmariadb3/plugin";
        return if skip_if_sanitized("sanitizers need the system's C library");
        skip_all_without($plugins, 'libmariadb 3.4');
        %library = (
            wrapper => ["$usr/bin/run-with-libraries"],
            env     => { MARIADB_PLUGIN_DIR => $plugins }
        );
        like(
            run([ $library{wrapper}->@*, '--list', build_dir() . '/canald' ])->{out},
            qr{libmariadb\S+ => \Q$usr\E/},
            'is the one in use'
        );
        $code->(@arguments);
        %library = ();
    };
    return;
}

sub library () { return %library }

sub start_canalctl ($canald, @arguments) {
    my @command = (($library{wrapper} // [])->@*, build_dir() . '/canalctl', '-c', $canald->dir);
    return Canald::Process->start([ @command, @arguments ], env => $library{env});
}

1;
