# The chaos test of followers fails when a consumer does lose something, or gets what it should not.
# Each case breaks a rule that the real faults keep.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Chaos::Followers;
use Canald::Chaos::Mysql;
use Canald::Test;
use Test::More;

sub failure_of ($fault) {
    return Canald::Chaos::Followers->failure_of(
        sub { Canald::Chaos::Mysql->new('mariadb', without_failover => 1) }, $fault);
}

sub purge_what_is_not_kept ($chaos) {
    $chaos->stop;
    $chaos->writers->finish_all;
    $chaos->writers->small_commit;
    $chaos->source->chore;
    my $newest = $chaos->source->newest_file;
    wait_until('the purge',
        sub { $chaos->source->purge_to($newest); $chaos->source->oldest_file == $newest });
    return $chaos->start;
}

sub damage_the_only_copy ($chaos) {
    $chaos->purge_past_cursor;
    $chaos->stop;
    for my $path ($chaos->segments_of($chaos->canald)) {
        my $bytes = read_file($path);
        substr $bytes, 200 * $_, 8, 'damaged!' for 5 .. length($bytes) / 200 - 1;
        write_file($path, $bytes);
    }
    return $chaos->start;
}

sub skip_in_silence ($chaos) {
    $chaos->leave_behind;
    return $chaos->canalctl(qw(seek archive --yes --end));
}

sub edit_of_archive (%settings) {
    return sub ($chaos) {
        $chaos->stop;
        $chaos->canald->configure('archive', %settings);
        $chaos->start;
        $chaos->work for 1 .. 20;
    };
}

each_server(
    sub ($) {
        like(
            failure_of(\&purge_what_is_not_kept),
            coded('position-purged'),
            'a purge beyond what is kept'
        );
        like(
            failure_of(\&damage_the_only_copy),
            coded('changelog-gap', '[archive]'),
            'damage to the only copy'
        );
        like(
            failure_of(\&skip_in_silence),
            qr/^archive: .*came too early/s,
            'a silent loss to the consumer that is away'
        );
        like(
            failure_of(edit_of_archive('filter.black.field' => undef)),
            qr/^archive: \w+ APP\.TB.*never committed/s,
            'a hidden column that comes'
        );
        like(
            failure_of(edit_of_archive('filter.regex' => 'APP\..*')),
            qr/^archive: .*APP\.TA.*never committed/s,
            'a table that comes although it is excluded'
        );
    },
    'mariadb'
);
done_testing;
