# canalctl status: is it healthy, how far behind, and why.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test qw(new_dm8 follow insert);
use Canald::Operator;
use JSON::PP qw(decode_json);
use Test::More;

sub shop ($server, @options) {
    my $db = start_db($server, schema => 'shop', options => \@options);
    $db->sql('CREATE TABLE t (id INT PRIMARY KEY)');
    return $db;
}

sub has_read ($canald, $rows) {
    return await_status($canald, "$rows rows", sub { $_->{totals}{read_rows} >= $rows });
}

sub at ($db) {
    my $end = $db->position;
    return qr/file=\Q$end->{file}\E offset=$end->{offset}\b/;
}

each_server(
    sub ($server) {
        my $db     = shop($server, '--binlog-expire-logs-seconds=864000');
        my $canald = start_canald(source => $db, instance => { 'filter.black.regex' => 'shop\.u' });
        my $client = $canald->client(filter => 'shop\..*');
        my ($start, $at_start) = ($db->position->{offset}, at($db));
        $db->insert('t', 1, 2);
        $client->entries_with_rows(2);
        my $at_end = at($db);
        my $s      = await_status($canald, 'the end', sub { $_->{position}{read} =~ $at_end });

        is($s->{state},           'streaming',  'the state');
        is($s->{source}{address}, $db->address, 'the source');
        like($s->{position}{acknowledged}, $at_start, 'the acknowledged position');
        is_deeply(
            [ $s->{log}->@{qw(unread_bytes unacknowledged_bytes margin_bytes margin_files)} ],
            [ 0, $db->position->{offset} - $start, $start, 0 ],
            'the lag and the margin in bytes'
        );
        is($s->{log}{margin_ms}, 864_000_000, 'an open file has its whole retention');
        ok($s->{ring}{entries} >= 6 && $s->{ring}{outstanding_batches}, 'the ring');
        is_deeply(
            [ map { [ $_->@{qw(address id)} ] } $s->{clients}->@* ],
            [ [ '127.0.0.1:' . $client->handle->sockport, 1001 ] ],
            'the client'
        );
        is_deeply(
            [ $s->{filter}->@{qw(subscriber black)} ],
            [ 'shop\..*', 'shop\.u' ],
            'the filter'
        );

        my $shown = shown($canald);
        is($shown->{status}, 0, 'it is healthy');
        like($shown->{out}, $_, "and shows $_")
            for qr/^example: streaming$/m,
            qr/^  read +bin\.000001:@{[ $db->position->{offset} ]} \(20/m,
            qr/^  acked +bin\.000001:$start \(20/m,
            qr/^  purge +not for 10 d 0 h; the cursor is in the oldest/m,
            qr/^  filter +\Qshop\..* from a subscriber\E.* except shop/m,
            qr/^  total +2 rows read, 0 acked$/m;

        $client->ack_all;
        $client->disconnect;
        $db->sql('FLUSH LOGS');
        $s = await_status(
            $canald, 'a rest',
            sub {
                !$_->{clients}->@* && $_->{log}{margin_files} && !$_->{log}{unacknowledged_bytes};
            }
        );
        is($s->{ring}{entries}, 0, 'all is acknowledged');
        like(
            shown($canald)->{out},
            qr/the source keeps 1 file and .* before the cursor/,
            'the margin grows'
        );

        $canald->ctl(qw(pause example));
        await_status($canald, 'the pause', sub { $_->{state} eq 'paused' });
        $db->insert('t', 3);
        $db->sql('FLUSH LOGS');
        $db->purge_logs;
        like(shown($canald)->{out}, qr/not have the cursor/, 'a purge shows at once');
        $canald->ctl(qw(resume example));
        $s = await_status($canald, 'the stop', sub { $_->{state} eq 'stopped' });
        is($s->{last_error}{code}, 'position-purged', 'then it stops');
        $shown = shown($canald);
        is($shown->{status}, 1, 'which is not healthy');
        like(
            $shown->{out},
            qr/^  problem .*\[position-purged\]\n  remedy .*canalctl seek/m,
            'with a remedy'
        );
    },
    qw(mariadb mysql84)
);

my $db = shop('mariadb');

subtest 'a slow consumer' => sub {
    my $canald = start_canald(source => $db, instance => { 'memory.buffer.size' => 16 });
    $db->sql('SET timestamp = UNIX_TIMESTAMP() - 7200');
    $db->insert('t', 1 .. 20);
    $db->sql('SET timestamp = DEFAULT');
    my $s = await_status($canald, 'a full ring', sub { $_->{ring}{full} });
    is($s->{bottleneck}, 'consumer', 'is named');
    cmp_ok($s->{lag_ms},            '>=', 7_200_000, "the lag is the oldest change's age");
    cmp_ok($s->{log}{unread_bytes}, '>',  0,         'some of the binlog is unread');
    like(shown($canald)->{out}, qr/^  lag +2 h \d+ min.*slow side is the consumer/m,
        'in words too');
    wait_until('a stall', sub { $canald->ctl(qw(status --stall 1))->{status} == 1 });
    like($canald->ctl(qw(status --stall 1))->{out}, qr/no client/i, 'a stall says why');

    $canald->client->wait_for_rows(20, ack => 1);
    $s = await_status($canald, 'no lag', sub { !$_->{bottleneck} && !$_->{ring}{entries} });
    is($s->{totals}{acknowledged_rows}, 20, 'the lag goes when it catches up');
    ok(wait_until('health', sub { $canald->ctl(qw(status --stall 1))->{status} == 0 }),
        'and so does the stall');
};

subtest 'a failing source' => sub {
    my $relay  = start_relay($db);
    my $canald = start_canald(source => $relay, instance => { 'network.soTimeout' => 600 });
    await_status($canald, 'a stream', sub { $_->{state} eq 'streaming' });
    $relay->stall;
    my $problem = wait_until('silence', sub { ask($canald, qw(status --stall 1))->{problems}[0] });
    is($problem->{kind}, 'source-silent', 'silence is noticed before any timeout');

    $relay->refuse(1);
    $relay->cut;
    my $s = await_status($canald, 'a retry', sub { $_->{state} eq 'retrying' });
    is($s->{bottleneck}, 'source', 'the source is the slow side');
    like($s->{log}{failure}, qr/cannot connect/, 'its binlog cannot be measured');
    $relay->refuse(0);
    await_status($canald, 'a stream', sub { $_->{state} eq 'streaming' });
    like(
        shown($canald)->{out},
        qr/healthy.*^  error +\d+ s ago: /ms,
        'the last error stays in view'
    );
};

subtest 'many instances' => sub {
    my $canald = start_canald(
        metrics   => 1,
        instances => {
            (map { $_ => { source => $db } } qw(a 订单)),
            c => { source => $db, 'master.address' => '127.0.0.1:' . free_port() },
            d => { source => $db, dbPassword       => 'Hidden123' },
        }
    );
    await_status($canald, 'a stream', sub { $_->{state} eq 'streaming' }, $_) for qw(a 订单);
    my $out = shown($canald)->{out};
    like($out, qr/2 problems.*^INSTANCE .*^a +streaming .*^d +retrying /ms, 'get a line each');
    like($out, qr/^c: not healthy\n  problem .*Connection refused/m, 'and their problems follow');
    unlike($out . $canald->ctl(qw(status --json))->{out}, qr/Hidden123/, 'without a password');
    like($out, qr/^a {9}streaming.*^订单 {6}streaming/ms, 'columns allow for wide characters');
    is($canald->ctl(qw(status a))->{status}, 0,  'one alone is judged alone');
    is($canald->ctl(qw(status e))->{status}, 78, 'unless there is none such');

    $canald->configure('a', 'filter.regex' => '(')->signal('HUP');
    wait_until('the reload', sub { $canald->ctl(qw(status a))->{status} == 1 });
    like(
        $canald->ctl(qw(status a))->{out},
        qr/a: streaming\n.*not in force/,
        'a broken edit shows'
    );
    is(fetch($canald, '/healthz?instance=a')->{content}, "configuration a\n", 'in /healthz too');
    is($canald->stop->ctl('status')->{status}, 69, 'no daemon has a code of its own');
};

subtest 'more instances than have their backlog measured at once' => sub {
    my $count     = 20;
    my %instances = map { ("i$_" => { source => $db }) } 1 .. $count;
    my $canald    = start_canald(metrics => 1, instances => \%instances);
    $canald->wait_for_log(qr/\[$_\] reading /) for keys %instances;

    my $listings = sub {
        $db->value(
            q{SELECT variable_value FROM information_schema.global_status
              WHERE variable_name = 'Com_show_binlogs'}
        );
    };
    my $before = $listings->();
    scrape($canald);
    ok(wait_until('the backlogs', sub { $listings->() >= $before + $count }),
        'one scrape has them all measured');
    $canald->stop;
};

subtest 'watching' => sub {
    my $canald = start_canald(source => $db);
    my @watch  = map { start_ctl($canald, qw(status --watch), @$_) } [], ['--json'];
    my $id     = 100;
    wait_until(
        'a rate',
        sub {
            $db->insert('t', $id++);
            2 == grep { $_->output =~ /rate +[1-9]|"per_second":\{[^}]*"read_rows":[1-9]/ } @watch;
        }
    );
    like($watch[0]->output, qr{^  rate +[1-9]\d* rows?/s read, 0 rows/s acked}m, 'adds rates');
    ok(decode_json(($watch[1]->output =~ /(.*)/)[0])->{healthy}, 'JSON is a line for each refresh');
    my $pid = $canald->restart->pid;
    ok(wait_until('the new daemon', sub { $watch[0]->output =~ /pid $pid,/ }),
        'it outlasts a restart');

    like(on_terminal($canald, '', 'status')->{out}, qr/\e\[32mhealthy/, 'a terminal gets colour');
    unlike($watch[0]->output, qr/\e/, 'and a file gets none');
    $canald->client(filter => "shop\\.t|\e[2J]");
    unlike(shown($canald)->{out}, qr/\e/, "nor what a client's filter holds");
};

subtest 'DM8' => sub {
    my $dm8    = new_dm8();
    my $canald = follow($dm8);
    $dm8->sql('STANDIN SWITCH', insert(1));
    $dm8->session('open')->sql(insert(2));
    $dm8->sql(insert(3));
    has_read($canald, 2);
    my $s = await_status($canald, 'an open transaction', sub { $_->{held}{transactions} == 1 });
    is_deeply([ $s->{state}, $s->{source}{kind} ], [qw(streaming dm8)], 'it streams');
    like($s->{position}{read}, qr/\bscn=\d+/, 'positions are SCNs');
    cmp_ok($s->{log}{unacknowledged_bytes}, '>', 0, 'the lag has bytes');
    like(
        shown($canald)->{out},
        qr/^  read +scn=.*^  purge .*^  held +1 open transaction/ms,
        'what is held shows'
    );
    $dm8->set(DOWN => 1);
    like(
        await_status($canald, 'a retry', sub { $_->{state} eq 'retrying' })->{log}{failure},
        qr/connect.*DM8/,
        'and so does a server that is down'
    );
};

done_testing;
