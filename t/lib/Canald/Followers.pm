# What the tests of followers and the change log import: all of Canald::Operator, and the following.
#
# start_group($db, NAME => { KEY => VALUE }...)    a daemon whose instance "example" reads $db, and
#                                  whose other destinations follow it. server => {...} is as usual
# new_group(...)                   the same, not started
# segments($canald)                the paths of the change log's files, oldest first
# await_read($canald, $db)         waits until the source has been read to its end
# await_on_disk($canald, $db)      waits until the change log's files reach that end
# await_replaying($canald, NAME...)    waits until each takes its changes from the change log
# await_stopped($canald, NAME)     the destination's last error, once it has stopped
# only_dump($db)                   the id of the source's dump thread, once there is just one
# take($client, COUNT)             the ids of so many rows, acknowledged
package Canald::Followers;

use v5.30;
use warnings;
use experimental 'signatures';

use Exporter qw(import);

use Canald::Operator;

our @EXPORT = (
    qw(start_group new_group segments await_read await_on_disk await_replaying await_stopped only_dump take),
    @Canald::Operator::EXPORT
);

sub new_group ($db, %files) {
    my %options   = map { $_ => delete $files{$_} } grep { $files{$_} } qw(server metrics);
    my %instances = map { $_ => { 'canald.upstream' => 'example', $files{$_}->%* } } keys %files;
    $instances{example} = { source => $db, ($files{example} // {})->%* };
    return Canald::Daemon->new(instances => \%instances, %options);
}

sub start_group (@arguments) { return new_group(@arguments)->start }

sub segments ($canald) {
    my @paths = sort glob $canald->state_dir . '/changelog/example/*.seg';
    return @paths;
}

sub _await_end ($canald, $db, $what, $position_of) {
    return await_status(
        $canald, $what,
        sub {
            my $end = $db->position;
            return ($position_of->($_) // '') =~ /\bfile=\Q$end->{file}\E offset=$end->{offset}\b/;
        }
    );
}

sub await_read ($canald, $db) {
    return _await_end($canald, $db, 'the end of the binlog', sub ($s) { $s->{position}{read} });
}

sub await_on_disk ($canald, $db) {
    return _await_end(
        $canald, $db,
        'the changes on disk',
        sub ($s) { $s->{changelog}{synced_position} }
    );
}

sub await_replaying ($canald, @names) {
    my $replays = sub { $_->{state} eq 'streaming' && ($_->{reads_from} // '') eq 'changelog' };
    await_status($canald, "$_ to replay", $replays, $_) for @names;
    return;
}

sub await_stopped ($canald, $name) {
    return await_status($canald, "$name to stop", sub { $_->{state} eq 'stopped' }, $name)
        ->{last_error};
}

sub only_dump ($db) {
    return wait_until('one dump', sub { my @ids = $db->dump_threads; @ids == 1 && $ids[0] });
}

sub take ($client, $count) {
    my $ids = $client->wait_for_ids($count, ack => 1);
    $client->sync;
    return $ids;
}

1;
