# The configuration of followers and of each destination's output, through canald --check and reloads.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Operator;
use IO::Socket::INET;
use Test::More;

my $EX_CONFIG = 78;
my $HAS_KAFKA = read_file(build_dir() . '/autoconfig.h') =~ /^#define WITH_KAFKA/m;

my $db = start_db('mariadb', schema => 'shop', annotate => 0);
$db->sql("CREATE TABLE $_ (id INT PRIMARY KEY)") for qw(a b c);

sub new_daemon ($upstream, $follower, %options) {
    return Canald::Daemon->new(
        %options,
        instances => {
            shop  => { source => $db, 'filter.regex' => 'shop\.a,shop\.b', %$upstream },
            cache => { 'canald.upstream' => 'shop', %$follower },
        }
    );
}

sub check ($canald) { return run([ build_dir() . '/canald', '--check', '-c', $canald->dir ]) }

sub accepts_connections ($port) {
    return !!IO::Socket::INET->new(PeerAddr => '127.0.0.1', PeerPort => $port);
}

subtest '--check' => sub {
    my $result = check(
        new_daemon(
            { 'canald.output' => 'none',    'filter.black.field' => 'shop.a:x' },
            { 'filter.regex'  => 'shop\.a', 'filter.black.field' => 'shop.a:y' }
        )
    );
    is($result->{status}, 0, 'an upstream and a follower pass') or diag $result->{err};
    my ($follower) = $result->{out} =~ /^# follower cache\n(.*?)\n\n/ms;
    my %keys = $follower =~ /^([^#=\n]+)=(.*)/mg;
    is_deeply(
        [ @keys{qw(canald.upstream canald.output canal.instance.filter.black.field)} ],
        [ 'shop', 'tcp', 'shop.a:x,shop.a:y' ],
        'the follower is printed with the filters that apply'
    );
    unlike($follower, qr/dbPassword|master\.address/, "and without its upstream's keys");

    for my $case (
        [ 'canald.upstream'               => 'shpo' ],
        [ 'canald.upstream'               => 'cache' ],
        [ 'canald.output'                 => 'none' ],
        [ 'canald.changelog.bytes'        => 0 ],
        [ 'canal.instance.master.address' => $db->address ],
        [ 'canal.instance.dbPassword'     => 'hunter2' ],
        [ 'canal.instance.filter.regex'   => 'shop\.c' ],
        )
    {
        $result = check(new_daemon({}, {@$case}));
        like("$result->{status} $result->{err}",
            qr{^$EX_CONFIG .*cache/instance\.properties:\d+: \Q$case->[0]\E: }s,
            "refused: @$case");
        unlike($result->{err}, qr/hunter2/, 'without a secret');
    }
};

subtest 'reloads' => sub {
    my $canald = new_daemon({ 'canald.output' => 'none' }, {},
        server => { 'canal.auto.scan' => 'true', 'canal.auto.scan.interval' => 1 })->start;
    my $refused = $canald->client(destination => 'shop', subscribe => 0)->subscribe;
    like($refused->{error_message}, qr/canald\.output/, 'the output none serves no client');
    my $client = $canald->client(destination => 'cache', filter => '.*\..*');
    $db->insert('c', 1);
    $db->insert('b', 2);
    is_deeply($client->wait_for_ids(1, ack => 1), [2], "a subscriber gets only the upstream's tables");
    $client->sync;

    $canald->configure('shop', 'filter.regex' => 'shop\.a,shop\.c');
    $canald->wait_for_log(qr/\[cache\] restarting/);
    $db->insert('b', 3);
    $db->insert('c', 4);
    is_deeply($client->wait_for_ids(1, ack => 1), [4], "an edit of the upstream's file reaches it");
    $client->sync;

    $canald->configure('cache', 'canald.values' => 'sql');
    like($canald->wait_for_log(qr/not in force/), qr/\[cache\].*canald\.values/,
        "an edit with a key of the upstream's is refused");
    $db->insert('a', 5);
    is_deeply($client->wait_for_ids(1, ack => 1), [5], 'and the follower goes on');
    $canald->stop;
};

subtest 'outputs that differ from canal.serverMode' => sub {
    return skip_checks('this build has no Kafka') || pass if !$HAS_KAFKA;
    my %broker = ('kafka.bootstrap.servers' => '127.0.0.1:' . free_port());
    my $canald = new_daemon({}, { 'canald.output' => 'kafka', %broker })->start;
    like($canald->client(destination => 'cache', subscribe => 0)->subscribe->{error_message},
        qr/canald\.output/, 'a Kafka destination of a TCP server serves no client');
    ok(status_of($canald, 'cache')->{kafka}, 'and has a producer');
    ok(!status_of($canald, 'shop')->{kafka}, 'which the other lacks');
    $canald->stop;

    $canald = new_daemon({ 'canald.output' => 'none' }, {},
        server => { 'canal.serverMode' => 'kafka', %broker })->start;
    ok(!accepts_connections($canald->port), 'a Kafka server has no port for clients');
    my $occupant = IO::Socket::INET->new(
        LocalAddr => '127.0.0.1',
        LocalPort => $canald->port,
        Listen    => 1,
        ReuseAddr => 1
    ) or die "listen: $!\n";
    $canald->configure('cache', 'canald.output' => 'tcp')->ctl('reload');
    like($canald->wait_for_log(qr/canald\.output=tcp/), qr/canal\.port/,
        'a reload that needs the port reports that it is in use');
    close $occupant;
    $canald->wait_for_log(qr/listening on/);
    my $client = $canald->client(destination => 'cache');
    $db->insert('a', 6);
    is_deeply($client->wait_for_ids(1, ack => 1), [6], 'and opens it once it is free');
    $canald->restart;
    ok(accepts_connections($canald->port), 'a start opens it too');
    $canald->stop;
};

done_testing;
