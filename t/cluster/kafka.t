# In Kafka mode the active server alone publishes, a standby goes on where it left off, and Kafka
# refuses what a former active server still had to send.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Cluster;
use Canald::Kafka;
use JSON::PP;
use Test::More;

need_kafka();
my $cluster = new_cluster(start_zookeeper());
my $kafka   = start_kafka(settings => { 'message.max.bytes' => 65_536 });
my $db      = start_db('mariadb', schema => 'shop', annotate => 0);
$db->sql('CREATE TABLE orders (id INT PRIMARY KEY, note VARCHAR(9))');
$db->sql('CREATE TABLE stock (id INT PRIMARY KEY, qty INT)');
$kafka->wait_until_up;

# With a request for each message, most of a backlog is still in the producer.
sub start_member (%options) {
    my %instance = (
        'canal.mq.topic'           => 'orders',
        'canal.mq.partitionHash'   => 'shop.stock:$pk$',
        'canal.mq.partitionsNum'   => 4,
        'canal.mq.dynamicTopic'    => 'stock:shop.stock',
        'kafka.batch.num.messages' => 1,
    );
    return $cluster->member(
        %options,
        source   => $db,
        instance => \%instance,
        server   => { $kafka->settings, ($options{server} // {})->%* }
    )->start;
}

sub await_confirmed ($canald, $rows) {
    await_status($canald, 'the broker',
        sub { $_->{totals}{acknowledged_rows} >= $rows && !$_->{ring}{entries} });
    return $cluster->await_stored($canald);
}

sub rows_in ($topic, $isolation = 'committed') {
    my $records = $kafka->records($topic, -X => "isolation.level=read_$isolation");
    return [
        map { @{ decode_json($_->{value})->{data} // [] } }
        map { $records->{$_}->@* } sort keys %$records
    ];
}

sub last_quantities ($isolation) {
    return { map { $_->{id} => $_->{qty} } rows_in('stock', $isolation)->@* };
}

my $one = start_member(session_ms => 6000);
await_status($one, 'a stream', sub { $_->{state} eq 'streaming' });
my $two = await_standby(start_member());

my @rows = ({ id => 1, note => 'a' });
$db->sql(q{INSERT INTO orders VALUES (1, 'a'); INSERT INTO stock SELECT seq, 0 FROM seq_1_to_200});
await_confirmed($one, 201);
is_deeply(rows_in('orders'), \@rows, 'a row is published once');
like(
    $two->ctl(qw(check example))->{out},
    qr/^good +transactions .*canald-example-check/m,
    'check tries transactions'
);

$kafka->signal('STOP');
$db->sql("UPDATE stock SET qty = 1 WHERE id = $_") for 1 .. 200;
await_status($one, 'a backlog', sub { $_->{kafka}{waiting_messages} == 200 });
is(status_of($one)->{totals}{acknowledged_rows}, 201, 'the cursor waits for the commit');
$one->signal('STOP');
$kafka->signal('CONT');
push @rows, { id => 2, note => 'b' }, { id => 3, remark => 'c' };
$db->sql(q{INSERT INTO orders VALUES (2, 'b'); ALTER TABLE orders CHANGE note remark CHAR(9)});
$db->sql(q{INSERT INTO orders VALUES (3, 'c'); UPDATE stock SET qty = 2});
await_confirmed(await_active($two), 402);
is_deeply(rows_in('orders'), \@rows, 'a standby replaces a frozen server');

my $errors = status_of($two)->{kafka}{errors};
$one->signal('CONT');
await_standby($one);
push @rows, { id => 4, remark => 'd' };
$db->sql(q{INSERT INTO orders VALUES (4, 'd')});
await_confirmed($two, 403);
is(status_of($two)->{kafka}{errors}, $errors, 'which wakes, and does not fence its successor');
is_deeply(last_quantities($_), { map { $_ => 2 } 1 .. 200 }, "no key is stale for read_$_")
    for qw(uncommitted committed);

$two->stop;
push @rows, { id => 5, remark => 'e' };
$db->sql(q{INSERT INTO orders VALUES (5, 'e')});
await_confirmed(await_active($one), 1);
is_deeply(rows_in('orders', 'uncommitted'), \@rows, 'it takes over in its turn, and repeats nothing');

my ($id) = $one->wait_for_log(qr/transactional id/) =~ /(canald-example-\d+)/;
my $rival = run([ $kafka->kcat(qw(-P -t other -X), "transactional.id=$id") ], input => "x\n");
is($rival->{status}, 0, 'another producer takes the transactional id') or diag $rival->{err};
push @rows, { id => 6, remark => 'f' };
$db->sql(q{INSERT INTO orders VALUES (6, 'f')});
await_confirmed($one, 2);
like($one->log_text, qr/will keep trying.*fenced/i, 'which fences the active server');
is_deeply(rows_in('orders'), \@rows, 'that is still elected, and so goes on');

subtest 'a stuck partition is waited for, and the others do not keep repeating' => sub {
    $one->configure('example', 'canal.mq.partitionsNum' => 5)->signal('HUP');
    $one->wait_for_log(qr/transactional id/, 3);
    $db->sql(q{BEGIN; INSERT INTO orders VALUES (7, 'g'); UPDATE stock SET qty = 3; COMMIT});
    like($one->wait_for_log(qr/will keep trying.*partition 4/), qr/canal\.mq\.partitionsNum/,
        'logged');
    my $sent = sub {
        scalar map { rows_in($_, 'uncommitted')->@* } qw(orders stock);
    };
    my $await_tries = sub {
        my $before = status_of($one)->{kafka}{errors};
        await_status($one, 'more tries', sub { $_->{kafka}{errors} >= $before + 2 });
    };
    wait_until('the row ahead of it', sub { rows_in('orders')->[-1]{id} == 7 });
    $await_tries->();
    my $before = $sent->();
    $await_tries->();
    is($sent->(), $before, 'more tries repeat nothing');
    $one->configure('example', 'canal.mq.partitionsNum' => 4)->signal('HUP');
    ok(wait_until('every row', sub { !grep { $_ != 3 } values last_quantities('committed')->%* }),
        'none is lost');
};

subtest 'the rows before a TRUNCATE can never come again after it' => sub {
    my $canald = start_member(server => { 'canal.zookeeper.flush.period' => 60_000 });
    $one->stop;
    await_active($canald);
    $db->sql('CREATE TABLE notes (id INT PRIMARY KEY); INSERT INTO notes VALUES (1)');
    my $before = $db->position->{offset};
    $db->sql('TRUNCATE notes');
    wait_until('its copy', sub { grep { /TRUNCATE/ } $kafka->messages('orders')->{0}->@* });
    cmp_ok(($cluster->position =~ /offset=(\d+)/)[0], '>=', $before, 'ZooKeeper is past them');
    $canald->stop;
};

subtest "a transaction whose batches or messages are over the topic's limit" => sub {
    my %keys   = ('canal.mq.topic' => 'large', 'canal.mq.partitionHash' => undef);
    my $canald = start_member()->stop->configure('example', %keys, 'kafka.batch.num.messages' => undef);
    await_status($canald->start, 'a stream', sub { $_->{state} eq 'streaming' });
    $db->sql(<<~'END');
        CREATE TABLE large (id INT PRIMARY KEY, body MEDIUMTEXT);
        INSERT INTO large SELECT seq, REPEAT('x', 2000) FROM seq_1_to_400
        END
    await_confirmed($canald, 400);
    is_deeply([ map { $_->{id} } rows_in('large')->@* ], [ 1 .. 400 ], 'small rows are committed once');
    $db->sql(q{INSERT INTO large VALUES (401, ''), (402, REPEAT('x', 70000))});
    like($canald->wait_for_stop, qr/kafka-refused/, 'a row over the limit is a stop');
    $canald->stop;
};

done_testing;
