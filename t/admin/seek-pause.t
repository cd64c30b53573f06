# canalctl seek, pause and resume, on MySQL and MariaDB.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Operator;
use POSIX qw(strftime);
use Test::More;

sub shop ($server) {
    my $db = start_db($server, schema => 'shop', gtid => 1);
    $db->sql('CREATE TABLE t (id INT PRIMARY KEY)');
    return $db;
}

sub move ($canald, @target) {
    my $result = $canald->ctl(qw(seek example --yes), @target);
    is($result->{status}, 0, "seek @target") or diag $result->{err};
    return $result->{out};
}

sub cursor ($canald) {
    return status_of($canald)->{position}{acknowledged};
}

each_server(
    sub ($server) {
        my $db     = shop($server);
        my $canald = start_canald(source => $db);
        my $client = $canald->client;
        my $time   = time + 20;    # later than the log's birth, and not so late as to be refused
        my @before;
        for my $id (1 .. 4) {
            $before[$id] = $db->position;
            $db->sql('SET timestamp = ' . ($time + $id));
            $db->sql('ALTER TABLE t ADD v INT') if $id == 4;
            $db->insert('t', $id);
        }
        $db->sql('SET timestamp = DEFAULT');
        $client->wait_for_rows(4, ack => 1);
        $client->sync;

        like(
            move($canald, '--offset', "$before[3]{file}:$before[3]{offset}"),
            qr/ bytes .*delivered again/,
            'says what will repeat'
        );
        is_deeply(
            $client->wait_for_rows(2),
            [ { id => 3 }, { id => 4, v => undef } ],
            'by offset: each row has the columns of its time'
        );
        move($canald, '--gtid', $before[2]{gtid});
        is_deeply($client->wait_for_ids(3), [ 2 .. 4 ], 'by GTID');
        move($canald, '--time', strftime('%FT%T+08:00', gmtime $time + 3 + 8 * 3600));
        is_deeply($client->wait_for_ids(2), [ 3, 4 ], 'by time');
        my $skips = status_of($canald)->{totals}{skips};

        like(move($canald, '--end'), qr/will be skipped/, 'says what will be skipped');
        $client->ack_all;
        $db->insert('t', 5);
        is_deeply($client->wait_for_ids(1), [5], 'to the end: stale acks change nothing');
        is_deeply(
            [ $skips, status_of($canald)->{totals}{skips} ],
            [ 1,      2 ],
            'forward seeks count as skips'
        );
        is_deeply($canald->crash_and_restart->client->wait_for_ids(1), [5], 'it was stored');

        $canald->stop;
        move($canald, '--offset', "$before[1]{file}:$before[1]{offset}");
        is_deeply($canald->start->client->wait_for_ids(5), [ 1 .. 5 ], 'while the daemon is down');
        like($canald->log_text, qr/\[example\].*uid $>/, 'which logs who did it');
    },
    qw(mariadb mysql84)
);

my $db     = shop('mariadb');
my $canald = start_canald(source => $db);

subtest 'seek asks first' => sub {
    $db->insert('t', 1);
    await_status($canald, 'a row', sub { $_->{totals}{read_rows} });
    my $cursor = cursor($canald);
    my $plan   = ask($canald, qw(seek example --end --dry-run));
    ok($plan->{skips} && !$plan->{done} && $plan->{from} eq $cursor, 'a dry run tells');
    is($canald->ctl(qw(seek example --end))->{status}, 64, 'without a terminal it refuses');
    is(on_terminal($canald, "n\n", qw(seek example --end))->{status}, 1, 'no is no');
    for (
        [ 64, qr/one of/,                 qw(--end --scn 5) ],
        [ 64, qr/not a time/,             '--time', '2026-02-30 10:00' ],
        [ 64, qr/future/,                 '--time', '2200-01-01 10:00' ],
        [ 64, qr/FILE:OFFSET/,            qw(--offset 4) ],
        [ 1,  qr/\[position-missing\]/,   qw(--offset bin.000009:4) ],
        [ 1,  qr/"x".*\[gtid-invalid\]/,  qw(--gtid x) ],
        [ 1,  qr/no SCNs/,                qw(--scn 5) ],
        )
    {
        my ($status, $why, @target) = @$_;
        my $result = $canald->ctl(qw(seek example --yes), @target);
        like("$result->{status} $result->{err}", qr/^$status .*$why/, "@target is refused");
    }
    is(cursor($canald), $cursor, 'none of that moved the cursor');
    like(
        on_terminal($canald, "y\n", qw(seek example --end))->{out},
        qr/will be skipped.*\[y\/N\].*is moved/s,
        'yes moves it'
    );
    is(cursor($canald) =~ s/.*offset=(\d+).*/$1/r, $db->position->{offset}, 'to the end');
};

subtest 'the forms of a time' => sub {
    my $source = shop('mariadb');
    $source->sql('RESET MASTER');
    my $hour = 3600;
    my $now  = time;
    my %before;
    for my $hours (72, 3, 1) {
        $before{$hours} = $source->position->{offset};
        $source->sql('SET timestamp = ' . ($now - $hours * $hour));
        $source->insert('t', $hours);
    }
    my $daemon = start_canald(source => $source, env => { TZ => 'UTC' });
    my $offset = sub (@target) {
        return ask($daemon, qw(seek example --dry-run), @target)->{to} =~ s/.*offset=(\d+).*/$1/r;
    };
    is($offset->('--time', '2 hours ago'),                            $before{1}, 'hours ago');
    is($offset->('--time', '1 Day 90 mins ago'),                      $before{3}, 'several units');
    is($offset->('--time', strftime('%F', gmtime $now - 30 * $hour)), $before{3}, 'a date');
    is($daemon->ctl(qw(seek example --dry-run --time), $_)->{status}, 64, "not '$_'")
        for 'ago', '2 hours', '2 moons ago', '-2 hours ago', '99999999999999999 weeks ago';
};

subtest 'pause and resume' => sub {
    $db->insert('t', 2);
    $canald->client->peek(1);
    like($canald->ctl(qw(pause example))->{out}, qr/is paused/, 'it pauses');
    ok(!ask($canald, qw(pause example))->{changed}, 'once');
    await_status($canald, 'the pause', sub { $_->{state} eq 'paused' });
    $db->insert('t', 3);
    my $client = $canald->client;
    is_deeply($client->wait_for_ids(1), [2], 'what was read is served');
    cmp_ok(status_of($canald)->{log}{unread_bytes}, '>', 0, 'and the rest is not read');

    $canald->crash_and_restart;
    is(status_of($canald)->{state},      'paused', 'it outlasts a crash');
    is($canald->ctl('status')->{status}, 0,        'and is no fault');
    for my $option (qw(--skip --resend)) {
        my $result = $canald->ctl(qw(resume example), $option);
        like("$result->{status} $result->{err}", qr/^1 .*rows-missing/s, "$option is refused");
    }
    is_deeply([ status_of($canald)->@{qw(state snapshots)} ], [ 'paused', [] ], 'to no effect');
    like($canald->ctl(qw(resume example))->{out}, qr/resumed/, 'it resumes');
    is_deeply($canald->client->wait_for_ids(2), [ 2, 3 ], 'with nothing lost');
    like($canald->ctl(qw(resume example))->{out}, qr/not paused/, 'once');
};

subtest 'a lazy instance' => sub {
    my $lazy = start_canald(source => $db, server => { 'canal.instance.global.lazy' => 'true' });
    is(status_of($lazy)->{state}, 'lazy', 'is not started by a status');
    $lazy->ctl(qw(resume example));
    ok(await_status($lazy, 'a stream', sub { $_->{state} eq 'streaming' }), 'but by resume');
};

done_testing;
