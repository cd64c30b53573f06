# "make install" and "make uninstall" under DESTDIR.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use File::Find;
use Test::More;

my $root = scratch_dir();

sub make ($target) {
    my $made = run([ 'make', '-C', build_dir(), $target, "DESTDIR=$root" ], timeout => 600);
    return is($made->{status}, 0, "make $target") || diag $made->{err};
}

sub installed ($pattern = qr/./) {
    my @files;
    find(sub { push @files, $File::Find::name if -f }, $root);
    return grep { /$pattern/ } sort @files;
}

make('install');
for my $file (qw(bin/canald bin/canalctl canald.service canald.8 canalctl.1 completions/canalctl)) {
    is(scalar(() = installed(qr{/\Q$file\E\z})), 1, "it installs $file");
}
my ($canald) = installed(qr{/bin/canald\z});
my ($unit)   = installed(qr/\.service\z/);
my ($conf)   = installed(qr{/canal\.properties\z});
like(read_file($unit), qr/^ExecStart=\Q@{[ substr $canald, length $root ]}\E$/m, 'the unit finds it');
my $checked = run([ $canald, '--check', '-c', $conf =~ s{/[^/]*\z}{}r ]);
is_deeply([ $checked->@{qw(status err)} ], [ 0, '' ], 'the shipped configuration passes in silence');
like($checked->{out}, qr/^canal\.ip ?= ?127\.0\.0\.1$/m, 'and listens on loopback');

sub mode_of ($path) { return sprintf '%o', (stat $path)[2] & oct 7777 }
is(mode_of($conf =~ s{/[^/]*\z}{}r), 750, 'other users cannot enter the configuration');
is_deeply([ map { mode_of($_) } installed(qr/\.properties(?:\.sample)?\z/) ], [ (640) x 3 ],
    'nor read a copy of its files');
make('uninstall');
is_deeply([ installed() ], [], 'nothing is left');

make('install');
write_file($conf, "canal.port = 1\n");
make('install');
is(read_file($conf), "canal.port = 1\n", 'an edited configuration is not overwritten');
make('uninstall');
is(read_file($conf), "canal.port = 1\n", 'nor removed');

done_testing;
