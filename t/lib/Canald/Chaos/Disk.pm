# Puts a daemon on the failing disk of t/support/disk.c, from its next start on.
#
# Canald::Chaos::Disk->new($canald)
# ->add($canald)                another daemon, whose disk fails at the same time
# ->fail(ERRNO, CALL, PART)      fails such calls on the files whose path holds PART
# ->struck                      whether a call has failed since then
# ->repair
package Canald::Chaos::Disk;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp qw(croak);

use Canald::Util;

sub new ($class, $canald) {
    my $self = bless { map { $_ => $canald->dir . "/$_" } qw(fault_file note) }, $class;
    return $self->add($canald);
}

# AddressSanitizer wants to be the first library, which matters only to one that allocates.
sub add ($self, $canald) {
    my $library = build_dir() . '/t/support/libdisk.so';
    -e $library or croak 'the stand-in for a disk is not built: run "make check"';
    my $options = join ':', $ENV{ASAN_OPTIONS} // (), 'verify_asan_link_order=0';
    $canald->{wrapper} = [
        'env',                                   "LD_PRELOAD=$library",
        "CANALD_DISK_FAULT=$self->{fault_file}", "CANALD_DISK_NOTE=$self->{note}",
        "ASAN_OPTIONS=$options"
    ];
    return $self;
}

sub fail ($self, @fault) {
    rmdir $self->{note};
    symlink "@fault", $self->{fault_file} or croak "$self->{fault_file}: $!";
    return;
}

sub struck ($self) { return -d $self->{note} }
sub repair ($self) { return unlink $self->{fault_file} }

1;
