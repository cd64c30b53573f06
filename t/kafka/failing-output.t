# An output that fails for good stops its own consumer, and neither the reader nor other instances.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Kafka;
use Canald::Operator;
use List::Util qw(uniq);
use Test::More;

my $kafka = start_kafka();
my $db    = start_db('mariadb', schema => 'shop');
$db->sql('CREATE TABLE notes (id INT PRIMARY KEY, note TEXT)');
$kafka->wait_until_up;

my $canald = start_canald(
    server    => { $kafka->settings },
    instances => {
        example => { source => $db, 'kafka.max.request.size' => 3000 },
        other   => { source => $db },
    },
    metrics => 1,
);
await_status($canald, 'a stream', sub { $_->{state} eq 'streaming' }, $_) for qw(example other);
my @dumps = sort $db->dump_threads;
is(scalar @dumps, 2, 'each instance reads the binlog');

sub add_note ($id, $size = 1) {
    return $db->sql("INSERT INTO notes VALUES ($id, REPEAT('x', $size))");
}

sub ids ($topic, $count) {
    my $messages = $kafka->wait_for_rows($topic, $count);
    return [ uniq map { $_->{id} } map { @{ $_->{data} // [] } } @$messages ];
}

sub await_stop ($errors) {
    return await_status(
        $canald,
        "stop number $errors",
        sub { $_->{state} eq 'stopped' && $_->{totals}{errors} == $errors }
    );
}

subtest 'the consumer is reported as stopped' => sub {
    add_note(1);
    await_status($canald, 'the first row', sub { $_->{totals}{acknowledged_rows} == 1 });
    add_note(2, 3000);
    is(await_stop(1)->{last_error}{code}, 'kafka-row-too-large', 'the status has the code');
    is_deeply([ map { "@$_{qw(instance kind code)}" } ask($canald, 'status')->{problems}->@* ],
        ['example stopped kafka-row-too-large'], 'that is the only problem');
    is(fetch($canald, '/healthz')->{status}, 503, '/healthz fails');
    is(scrape($canald)->{'canald_instance_stop_info{code="kafka-row-too-large"}'},
        1, 'the metrics have the code');
};

subtest 'nothing else stops' => sub {
    add_note($_) for 3, 4;
    my $status = await_status($canald, 'later rows', sub { $_->{totals}{read_rows} == 4 });
    is($status->{state}, 'stopped', 'the reader fills the ring for the stopped consumer');
    is($status->{totals}{acknowledged_rows}, 1, 'the cursor stays before the refused row');
    is_deeply(ids('example', 1), [1],        'no later row is published');
    is_deeply(ids('other',   4), [ 1 .. 4 ], 'the other instance publishes every row');
    ok(status_of($canald, 'other')->{healthy}, 'and is healthy');
    is_deeply([ sort $db->dump_threads ], \@dumps, 'both readers keep their connections');
};

subtest 'resume restarts the consumer alone' => sub {
    like(ask($canald, qw(resume example --skip))->{error}{cause},
        qr/\(rows-missing\)/, '--skip does not pass the row');
    ok(ask($canald, qw(resume example))->{changed}, 'resume ends the stop');
    is(await_stop(2)->{last_error}{code}, 'kafka-row-too-large', 'the same row stops it again');
    add_note(5);
    await_status($canald, 'one more row', sub { $_->{totals}{read_rows} == 5 });
    is_deeply([ sort $db->dump_threads ], \@dumps, 'the reader has not connected again');
};

subtest 'a reload ends the stop, and no row is lost' => sub {
    like($canald->ctl('reload')->{out}, qr/restarted example/, 'even with the same settings');
    await_stop(1);
    $canald->configure('example', 'kafka.max.request.size' => 8000)->ctl('reload');
    await_status($canald, 'the rest', sub { $_->{totals}{acknowledged_rows} >= 4 && $_->{healthy} });
    is_deeply(ids('example', 5), [ 1 .. 5 ], 'a higher limit lets every row through, in order');
    is(fetch($canald, '/healthz')->{status}, 200, '/healthz passes');
};

subtest 'a stopped output comes before a change without rows' => sub {
    add_note(6, 8000);
    await_status($canald, 'a stop', sub { $_->{state} eq 'stopped' });
    my $errors = status_of($canald)->{totals}{errors};
    $db->sql(q{SET binlog_format = 'STATEMENT'; INSERT INTO notes VALUES (7, ''); SET binlog_format = 'ROW'});
    add_note(8);
    is(await_stop($errors + 1)->{last_error}{code}, 'kafka-row-too-large', 'in the status');
    my $refusal = ask($canald, qw(resume example --skip))->{error};
    like($refusal->{cause}, mentions(qw(kafka-row-too-large rows-missing)), '--skip names both');
    like($refusal->{remedy}, qr/output.*again/, 'and says which to fix first');

    $canald->configure('example', 'kafka.max.request.size' => 20_000)->ctl('reload');
    await_status($canald, 'the other error', sub { ($_->{last_error}{code} // '') eq 'rows-missing' });
    ok(ask($canald, qw(resume example --skip))->{changed}, 'then --skip works');
    is_deeply(ids('example', 7), [ 1 .. 6, 8 ], 'and only that change is left out');
};

$canald->stop;
done_testing;
