# The HTTP port: the metrics, /healthz, its limits, and the example alert rules.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Operator;
use IO::Select;
use IO::Socket::INET;
use List::Util qw(first uniq);
use Test::More;

my $promtool = first { -x } map { "$_/promtool" } cache_dir() . '/promtool', split /:/, $ENV{PATH};
my $alerts   = source_dir() . '/scripts/canald-alerts.yml';
my $odd      = q{o"d d};

my $db = start_db('mariadb', schema => 'shop', annotate => 0, options => ['--expire-logs-days=10']);
$db->sql('CREATE TABLE t (id INT PRIMARY KEY)');
my $canald = start_canald(
    metrics   => 1,
    instances => {
        example => { source => $db },
        $odd    => { source => $db, 'master.journal.name' => 'bin.000009', 'master.position' => 4 },
    }
);

sub await_series ($name, $value = undef) {
    return wait_until(
        $name,
        sub {
            first { defined $_->{$name} && $_->{$name} == ($value // $_->{$name}) } scrape($canald);
        }
    );
}

sub series_are ($got, $name, %expected) {
    return is_deeply({ map { $_ => $got->{$_} } keys %expected }, \%expected, $name);
}

sub health ($query = '') {
    return join ' ', fetch($canald, "/healthz$query")->@{qw(status content)};
}

subtest "canal's series" => sub {
    my $client = $canald->client;
    $client->get;
    $db->sql('INSERT INTO t VALUES (1), (2); INSERT INTO t VALUES (3)');
    await_series('canal_instance_transactions', 2);
    $client->rollback($client->get->{id});
    my $batch = $client->get;
    $client->ack($batch->{id});
    $canald->client(subscribe => 0, destination => 'none')->subscribe;
    my $bytes = length join '', map { $_->{raw} } $batch->{entries}->@*;
    series_are(
        await_series('canal_instance_ack_rows', 3),
        'count as canal does',
        'canal_instance{mode="spring"}'                                       => 1,
        'canal_instance_store{batchMode="MEMSIZE",size="16384"}'              => 1,
        'canal_instance_subscriptions'                                        => 1,
        'canal_instance_put_rows'                                             => 3,
        'canal_instance_get_rows'                                             => 6,
        'canal_instance_client_empty_batches'                                 => 1,
        'canal_instance_client_packets{packetType="GET"}'                     => 2,
        'canal_instance_client_request_latency_count'                         => 6,
        'canal_instance_client_request_latency_bucket{le="+Inf"}'             => 6,
        'canal_instance_client_request_error{destination="",errorCode="400"}' => 1,
        'canald_instance_clients'                                             => 1,
        map({ ("canal_instance_client_packets{packetType=\"$_\"}" => 1) }
            qw(SUBSCRIPTION CLIENTACK CLIENTROLLBACK)),
        map { ("canal_instance_store_${_}_seq" => 5, "canal_instance_store_${_}_mem" => $bytes) }
            qw(produce consume),
    );
    like(fetch($canald, '/')->{content}, qr/^canal_instance\{/m, 'and are at / too');
};

subtest 'health' => sub {
    $canald->wait_for_stop;
    is(health(),                    "503 stopped $odd\n", 'a stopped instance is a fault');
    is(health('?instance=example'), "200 ok\n",           'but not of another');
    like(health('?instance=none'), qr/^404/, 'an unknown one is not healthy');
    like(health($_),               qr/^400/, "$_ is refused") for qw(?stall=0 ?stall=x ?x);

    $db->sql(
        'SET timestamp = UNIX_TIMESTAMP() - 600; INSERT INTO t VALUES (4); SET timestamp = DEFAULT'
    );
    is(
        wait_until(
            'a stall',
            sub {
                first { !/^200/ } health('?instance=example&stall=1');
            }
        ),
        "503 consumer-stalled example\n",
        'so is a live one that makes no progress'
    );
    my $unacknowledged = status_of($canald)->{log}{unacknowledged_bytes};
    my $series         = await_series('canald_instance_lag_bytes');
    cmp_ok($series->{$_}, '>=', 600_000, $_)
        for qw(canal_instance_get_delay canal_instance_ack_delay);
    cmp_ok($series->{canald_instance_lag_seconds}, '>=', 600, 'the lag in seconds');
    series_are(
        $series, "canald's own series",
        'canald_instance_lag_bytes'            => $unacknowledged,
        'canald_instance_purge_margin_seconds' => 864_000,
        'canald_instance_cursor_in_log'        => 1,
        'canald_instance_state{state="streaming"}'                                => 1,
        'canald_instance_state{state="stopped"}'                                  => 0,
        'canald_instance_errors_total{destination="o\"d d"}'                      => 1,
        'canald_instance_healthy{destination="o\"d d"}'                           => 0,
        'canald_instance_stop_info{destination="o\"d d",code="position-missing"}' => 1,
    );
};

my $page = fetch($canald, '/metrics')->{content};

subtest 'names' => sub {
    my %served  = map { $_ => 1 } $page =~ /^# TYPE (\w+)/mg;
    my @sources = map { read_file($_) =~ /\b(?:p|arg), "((?:canald?|process)_\w+)"/g }
        glob source_dir() . '/server/{*,output/*}/*.c';
    my @explained =
        map { split / , / } read_file(source_dir() . '/man/canald-metrics.7') =~ /^\.It Sy (.*)/mg;
    is_deeply(
        [ sort @explained ],
        [ sort(uniq(@sources, keys %served)) ],
        'the manual has each, and no other'
    );
    is_deeply([ grep { !$served{$_} } read_file($alerts) =~ /\b(canald_\w+)/g ],
        [], 'alerts use real ones');
};

subtest 'promtool' => sub {
    skip_all_without($promtool, 'promtool');
    my $lint = run([ $promtool, qw(check metrics) ], input => $page);
    is($lint->{status}, 3, "it parses the page, and dislikes canal's style");
    is_deeply([ grep { !/^canal_instance/ } split /\n/, $lint->{out} . $lint->{err} ],
        [], 'and nothing else');
    my $cases = source_dir() . '/t/data/alerts.yml';
    my $tests = run([ $promtool, qw(test rules), $cases ]);
    is($tests->{status}, 0, 'the alerts fire when they should')
        or diag $tests->{out}, $tests->{err};
    is_deeply(
        [ sort(uniq(read_file($cases) =~ /alertname: (\w+)/g)) ],
        [ sort(read_file($alerts) =~ /alert: (\w+)/g) ],
        'each of them'
    );
};

sub dial () {
    return IO::Socket::INET->new('127.0.0.1:' . $canald->metrics_port) // die "connect: $!\n";
}

# All that comes back before the daemon closes the connection.
sub reply ($socket, $request = '') {
    my $text = '';
    syswrite $socket, $request;
    while (IO::Select->new($socket)->can_read(patience())) {
        sysread $socket, $text, 65_536, length $text or return $text;
    }
    die "the connection stays open\n";
}

subtest 'limits' => sub {
    is(fetch($canald, '/other')->{status}, 404, 'there are no other pages');
    like(
        reply(dial(), "HEAD / HTTP/1.1\r\n\r\n"),
        qr/\AHTTP\S+ 200 .*\r\n\r\n\z/s,
        'HEAD has no body'
    );
    unlike(reply(dial(), $_->[1]), qr/\AHTTP\S+ 200/, "$_->[0] is refused")
        for [ 'POST', "POST / HTTP/1.1\r\nContent-Length: 0\r\n\r\n" ],
        [ 'a body',        "GET / HTTP/1.1\r\nContent-Length: 1\r\n\r\nx" ],
        [ 'a long header', "GET / HTTP/1.1\r\nX: " . 'x' x 9000 . "\r\n\r\n" ],
        [ 'noise',         "\0\1\2\r\n\r\n" ];
    my @idle = map { dial() } 1 .. 40;
    is(health('?instance=example&stall=900'), "200 ok\n", 'idle connections keep nobody out');
    is(reply($idle[0]),                       '',         'the oldest gives way');
    like(reply($idle[-1], "GET / HTTP/1.0\r\n\r\n"), qr/\AHTTP\S+ 200/, 'the newest does not');

    my $rival = Canald::Daemon->new(
        source => $db,
        server => { 'canal.metrics.pull.port' => $canald->metrics_port }
    );
    is($rival->launch->finish, 69, 'a port that is taken stops a start');
    like($rival->log_text, qr/canal\.metrics\.pull\.port/, 'with the remedy');
    $canald->stop;

    my %limits = ('canald.limit.http.bytes' => 20_000, 'canald.limit.http.ms' => 3000);
    $canald = start_canald(source => $db, metrics => 1, server => \%limits);
    like(
        reply(dial(), "GET / HTTP/1.1\r\nX: " . 'x' x 9000 . "\r\n\r\n"),
        qr/\AHTTP\S+ 200/,
        'the limits are settings'
    );
    is(reply(dial()), '', 'a silent connection is closed');
    $canald->stop;
};

# Another thread may have been given the number by then.
subtest 'no port uses a socket after closing it' => sub {
    return if skip_if_sanitized('a leak check cannot run under a tracer');
    skip_all_without(scalar(grep { -x "$_/strace" } split /:/, $ENV{PATH}), 'strace');
    my $trace = scratch_dir() . '/trace';
    $canald = start_canald(
        source  => $db,
        metrics => 1,
        wrapper => [ qw(strace -D -o), $trace, '--trace=epoll_ctl,shutdown,close' ]
    );
    reply(dial(), $_) for "GET / HTTP/1.0\r\n\r\n", "\0\1\2\r\n\r\n";
    my @idle = map { dial() } 1 .. 40;
    $canald->client;
    $canald->ctl('status');
    $canald->stop;
    my @calls = split /\n/, read_file($trace);
    cmp_ok(scalar(grep { /EPOLL_CTL_DEL/ } @calls), '>', 40, 'their ends are traced');
    is_deeply([ grep { /EBADF/ } @calls ], [], 'each is closed last');
};

done_testing;
