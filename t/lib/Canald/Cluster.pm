# What the tests of failover import: all of Canald::Operator, and the following.
#
# start_zookeeper(SETTINGS)     a Canald::ZooKeeper; skips the test without one, or without the feature
# new_cluster($zk)              a Canald::Cluster under a path of its own, so that many share a server
#
# ->member(OPTIONS)             a Canald::Daemon that has not been started. Besides that class's
#                               options: via => $relay; session_ms, which is long unless given; and
#                               password, with which it logs in as "canald"
# ->settings(OPTIONS)           its part of canal.properties
# ->address                     for a client's newClusterConnector
# ->get, ->put, ->children, ->remove    as ZooKeeper's, from the node of the instance "example"
# ->path(PATH)                  the whole path of such a node
# ->seen_by($session)           the same cluster, read and written through that ZooKeeper session
# ->position                    canald's own position there, or ''
# ->await_stored($canald)       waits until that is the daemon's cursor, and returns it
#
# await_active($canald), await_standby($canald)    return the daemon once it has that role
# await_problem($canald, KIND)  the problem of that kind in its status, once there is one
package Canald::Cluster;

use v5.30;
use warnings;
use experimental 'signatures';

use Exporter qw(import);

use Canald::Operator;
use Canald::ZooKeeper;

our @EXPORT =
    (qw(start_zookeeper new_cluster await_active await_standby await_problem), @Canald::Operator::EXPORT);

## no critic (RequireLocalizedPunctuationVars)
$ENV{LSAN_OPTIONS} = join ':', $ENV{LSAN_OPTIONS} // (),
    'suppressions=' . source_dir() . '/t/data/libraries.supp';
## use critic

sub start_zookeeper (%settings) {
    skip_all_without(scalar(read_file(build_dir() . '/autoconfig.h') =~ /^#define WITH_ZOOKEEPER/m),
        "ZooKeeper's C client");
    skip_all_without(Canald::ZooKeeper::installed(), 'ZooKeeper');
    return Canald::ZooKeeper->start(%settings);
}

sub new_cluster ($zk) {
    state $count = 0;
    my $self = bless { zk => $zk, root => '/cluster' . ++$count }, __PACKAGE__;
    $zk->put($self->{root}, '');
    return $self;
}

sub address ($self) { return $self->{zk}->address . $self->{root} }

sub settings ($self, %options) {
    return (
        'canal.zkServers'              => ($options{via} // $self->{zk})->address . $self->{root},
        'canal.zookeeper.flush.period' => 10,
        'canald.zookeeper.session.ms'  => $options{session_ms} // 60_000,
        'canald.zookeeper.standby.delay.ms' => 100,
        'canald.zookeeper.user'             => defined $options{password} ? 'canald' : undef,
        'canald.zookeeper.password'         => $options{password},
    );
}

sub member ($self, %options) {
    return Canald::Daemon->new(%options,
        server => { $self->settings(%options), ($options{server} // {})->%* });
}

sub seen_by ($self, $session) { return bless { %$self, zk => $session }, __PACKAGE__ }

sub path ($self, $path) {
    return $path =~ m{^/}
        ? "$self->{root}$path"
        : "$self->{root}/otter/canal/destinations/example/$path";
}

sub get      ($self, $path)         { return $self->{zk}->get($self->path($path)) }
sub put      ($self, $path, $bytes) { return $self->{zk}->put($self->path($path), $bytes) }
sub children ($self, $path)         { return $self->{zk}->children($self->path($path)) }
sub remove   ($self, $path)         { return $self->{zk}->remove($self->path($path)) }

sub position ($self) {
    return (split /\n/, $self->get('canald/position') // '')[1] // '';
}

sub await_stored ($self, $canald) {
    my $stored = sub { ($_->{position}{acknowledged} // 'none') eq $self->position };
    return await_status($canald, 'the cursor to reach ZooKeeper', $stored)
        ->{position}{acknowledged};
}

sub await_active ($canald) {
    await_status($canald, 'the election', sub { $_->{cluster}{role} eq 'active' });
    return $canald;
}

sub await_problem ($canald, $kind) {
    my $find = sub { (grep { $_->{kind} eq $kind } $canald->control('status')->{problems}->@*)[0] };
    return wait_until("the problem $kind", $find);
}

sub await_standby ($canald) {
    my $own = '127.0.0.1:' . $canald->port;
    await_status(
        $canald,
        'another server to be active',
        sub { $_->{state} eq 'standby' && ($_->{cluster}{active_server} // $own) ne $own }
    );
    return $canald;
}

1;
