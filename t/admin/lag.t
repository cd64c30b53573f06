# The lag of an instance that is not reading: the age of the oldest change that it has not delivered.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test qw(new_dm8 follow insert);
use Canald::Operator;
use Test::More;

sub in_state ($canald, $state) {
    await_status($canald, "it to be $state", sub { $_->{state} eq $state });
    return $canald;
}

# Logs statements as of so many hours ago.
sub hours_ago ($db, $hours, @statements) {
    return $db->sql('SET timestamp = ' . (time - $hours * 3600), @statements, 'SET timestamp = DEFAULT');
}

# The source may be slow to answer, so each reading is repeated until it shows that lag.
sub lag_is ($canald, $hours, $what) {
    my %readings = (
        metrics => sub { scrape($canald)->{canald_instance_lag_seconds} },
        JSON    => sub { status_of($canald)->{lag_ms} / 1000 },
        status  => sub { 3600 * ((shown($canald)->{out} =~ /^  lag +(\d+) h/m)[0] // 0) },
    );
    for my $name (qw(JSON status metrics)) {
        my $shows = sub { int($readings{$name}->() / 3600) == $hours };
        ok(wait_until("a lag of $hours h in $name", $shows), "$what: $name");
    }
    return;
}

sub await_no_lag ($canald, $what) {
    return ok(await_status($canald, 'no lag', sub { $_->{lag_ms} == 0 }), $what);
}

sub test_server ($server) {
    my $db = start_db($server, schema => 'shop');
    $db->sql('CREATE TABLE t (id INT PRIMARY KEY)');
    my $relay  = start_relay($db);
    my $canald = start_canald(source => $relay, metrics => 1);
    my $client = $canald->client;
    hours_ago($db, 9, 'INSERT INTO t VALUES (1)');
    $client->wait_for_rows(1, ack => 1);
    $client->sync;

    $canald->ctl(qw(pause example));
    in_state($canald, 'paused');
    $db->sql('FLUSH LOGS');
    await_no_lag($canald, 'a paused instance has none while nothing changes');
    hours_ago($db, 5, q{SET binlog_format = 'STATEMENT'}, 'INSERT INTO t VALUES (2)');
    hours_ago($db, 2, 'INSERT INTO t VALUES (3)');
    lag_is($canald, 5, 'paused');

    $canald->ctl(qw(resume example));
    $canald->wait_for_stop;
    lag_is($canald, 5, 'stopped');
    $canald->restart->wait_for_stop;
    my $series = wait_until('the lag in bytes',
        sub { my $now = scrape($canald); $now->{canald_instance_lag_bytes} && $now });
    is(int($series->{canald_instance_lag_seconds} / 3600), 5, 'scrapes alone find it after a restart');
    lag_is($canald, 5, 'stopped again');

    status_of($canald);
    my $before = $relay->connections;
    fetch($canald, $_) for ('/metrics', '/healthz') x 20;
    cmp_ok($relay->connections - $before, '<', 8, 'forty requests ask the source once at most');

    $relay->refuse(1);
    lag_is(in_state($canald->restart, 'retrying'), 9, "without the source it is the cursor's age");
    $canald->stop;
    return;
}

each_server(\&test_server, qw(mariadb mysql84));

subtest 'a load balancer that turns to another server' => sub {
    my ($db, $other) = map { start_db('mariadb', schema => 'shop', server_id => 1) } 1, 2;
    $_->sql('CREATE TABLE t (id INT PRIMARY KEY)') for $db, $other;
    my $relay  = start_relay($db);
    my $canald = start_canald(source => $relay);
    my $client = $canald->client;
    hours_ago($db, 0, 'INSERT INTO t VALUES (0)');
    hours_ago($other, 9, 'INSERT INTO t VALUES (0)');
    $client->wait_for_rows(1, ack => 1);
    $client->sync;
    $canald->ctl(qw(pause example));
    in_state($canald, 'paused')->stop;
    hours_ago($db,    2, 'INSERT INTO t VALUES (1)');
    hours_ago($other, 7, 'INSERT INTO t VALUES (1)');

    # Each start has more of its connections go to the source, until all do.
    for my $nth (2 .. 20) {
        $relay->divert(1, $db);
        $relay->divert($nth, $other);
        my $hours = int(status_of($canald->start)->{lag_ms} / 3_600_000);
        $canald->stop;
        isnt($hours, 7, "from connection $nth on: the lag is not that of the other's binlog");
        return if $hours == 2;
    }
    fail("the source's own lag is found");
};

subtest 'the stand-in for DM8' => sub {
    my $dm8    = new_dm8();
    my $canald = follow($dm8);
    $canald->ctl(qw(pause example));
    await_no_lag(in_state($canald, 'paused'), 'a paused instance has none while nothing changes');
    $dm8->sql(insert(1));
    my $committed_ms = ask($canald, 'status')->{time_ms};
    wait_until('time to pass', sub { status_of($canald)->{lag_ms} > 1000 });
    in_state($canald->restart, 'paused');
    my $counts_from_commit = sub {
        my $status = ask($canald, 'status');
        $status->{time_ms} - $status->{instances}[0]{lag_ms} < $committed_ms + 500;
    };
    ok(wait_until('the lag', $counts_from_commit), 'a restart does not set the lag back');
    $canald->stop;
};

done_testing;
