# Gives a daemon the stand-in for DNS of t/support/dns.c, from its next start on. No name has an address
# at first.
#
# Canald::Chaos::Dns->new($canald)
# ->answer(HOST, ADDRESS)    for the look-ups that begin from now on; undef makes them fail
# ->hang(HOST)               those outlast the test
package Canald::Chaos::Dns;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp qw(croak);

use Canald::Util;

sub new ($class, $canald) {
    my $library = build_dir() . '/t/support/libdns.so';
    -e $library or croak 'the stand-in for DNS is not built: run "make check"';
    my $dir     = scratch_dir();
    my $options = join ':', $ENV{ASAN_OPTIONS} // (), 'verify_asan_link_order=0';
    $canald->{wrapper} =
        [ 'env', "LD_PRELOAD=$library", "CANALD_DNS_DIR=$dir", "ASAN_OPTIONS=$options" ];
    return bless { dir => $dir }, $class;
}

sub _set_reply ($self, $host, $text) {
    my $link = "$self->{dir}/$host";
    symlink $text, "$link.new" or croak "$link.new: $!";
    rename "$link.new", $link or croak "$link: $!";
    return $self;
}

sub answer ($self, $host, $address) { return $self->_set_reply($host, ($address // '-') . ' 0') }
sub hang   ($self, $host)           { return $self->_set_reply($host, '- 3600000') }

1;
