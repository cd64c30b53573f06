# What a server can get out of canald. The server is a stand-in, which asks for the password
# in ways that the real ones cannot be made to, and keeps all that it is sent.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Tls;
use IO::Socket::INET;
use IO::Socket::SSL;
use Socket qw(IPPROTO_TCP TCP_NODELAY);
use Test::More;

my $PASSWORD         = 'not-for-strangers';
my $SEED             = 'abcdefghijklmnopqrst';
my $CAPABILITIES     = 0x0028_8201;              # protocol 4.1 with login plugins
my $TLS              = 0x800;
my $TLS_REQUEST_SIZE = 36;

my $dir = certificates();

sub packet ($sequence, $payload) {
    return pack('V', length($payload) | $sequence << 24) . $payload;
}

sub greeting ($plugin, $capabilities) {
    my @fields = (10, '8.4.0', 1, $SEED, $capabilities & 0xFFFF, 45, 2, $capabilities >> 16, 21);
    return packet(0, pack 'C Z* V a8 x v C v v C x10 Z* Z*', @fields, substr($SEED, 8), $plugin);
}

sub start_tls ($socket) {
    sysread($socket, my $request, $TLS_REQUEST_SIZE);
    return IO::Socket::SSL->start_SSL(
        $socket,
        SSL_server    => 1,
        SSL_cert_file => "$dir/server.pem",
        SSL_key_file  => "$dir/server.key"
    );
}

# Greets in the name of a plugin, and answers each packet with the next of the requests. The setting
# "tls" is the server's. Returns all that canalctl check sent, and what it printed.
sub converse ($settings, $plugin, @requests) {
    my %settings = (dbPassword => $PASSWORD, %$settings);
    my $tls      = delete $settings{tls};
    my $listener =
        IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1, Timeout => patience());
    my $canald = Canald::Daemon->new(
        instance => { %settings, 'master.address' => '127.0.0.1:' . $listener->sockport });
    my $check  = start_canalctl($canald, qw(check example));
    my $socket = $listener->accept or die "no connection: $!\n";
    $listener->close;
    $socket->setsockopt(IPPROTO_TCP, TCP_NODELAY, 1);

    # A byte at a time, since what it offers is to be read in full.
    syswrite $socket, $_ for split //, greeting($plugin, $CAPABILITIES | ($tls ? $TLS : 0));
    my ($sent, $open) = ('', !$tls || start_tls($socket));
    while ($open && sysread $socket, my $bytes, 1 << 16) {
        $sent .= $bytes;
        syswrite $socket, packet(ord(substr $bytes, 3) + 1, shift @requests // last);
    }
    close $socket;
    $check->finish;
    return $sent, $check->output;
}

my %switch = (
    mysql_clear_password => [ 'mysql_native_password', "\xFEmysql_clear_password\0" ],
    dialog               => [ 'mysql_native_password', "\xFEdialog\0\x05Password: " ],
);
my %ca      = ('canald.tls.ca'              => "$dir/ca.pem");
my %allowed = ('canald.password.clear.text' => 'true');

sub keeps_back ($name, @conversation) {
    my ($sent, $output) = converse(@conversation);
    unlike($sent, qr/$PASSWORD/, "no password for $name");
    return like($output, qr/canald\.password\.clear\.text/, 'and check names the key');
}

sub sends_nothing ($name, $cause, %settings) {
    my ($sent, $output) = converse({ %settings, %allowed }, 'mysql_clear_password');
    is($sent, '', "nothing at all for $name");
    return like($output, $cause, 'and check says why');
}

sub test_logins () {
    for my $plugin (sort keys %switch) {
        my @switch = $switch{$plugin}->@*;
        keeps_back("$plugin without TLS", {}, @switch);
        keeps_back("$plugin in unverified TLS",
            { tls => 1, 'master.sslMode' => 'REQUIRED' }, @switch);
        like((converse({ tls => 1, %ca }, @switch))[0], qr/$PASSWORD/, 'verified TLS gives it');
        like((converse({%allowed},        @switch))[0], qr/$PASSWORD/, 'and so does the key');
    }
    keeps_back(
        'a greeting that asks at once',
        { 'master.sslMode' => 'PREFERRED' },
        'mysql_clear_password'
    );
    keeps_back('the weak hash of old', {}, 'mysql_native_password', "\xFE");

    my ($sent) = converse({ 'master.sslMode' => 'PREFERRED' }, 'caching_sha2_password', "\x01\x04");
    unlike($sent, qr/$PASSWORD/,
        'caching_sha2_password does not assume TLS because it was requested');
    like($sent, qr/\x01\0\0\x03\x02\z/, "it asks for the server's key");

    sends_nothing("$_ without TLS", qr/not offer TLS/, 'master.sslMode' => $_, %ca)
        for qw(REQUIRED VERIFY_CA);
    sends_nothing(
        'another authority', qr/certificate.*refused/,
        tls             => 1,
        'canald.tls.ca' => "$dir/stranger.pem"
    );
    sends_nothing(
        'another name', qr/hostname mismatch/i,
        tls => 1,
        %ca, 'master.sslMode' => 'VERIFY_IDENTITY'
    );
    return;
}

each_library('a stand-in', \&test_logins);

done_testing;
