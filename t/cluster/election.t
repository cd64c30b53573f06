# Election and failover on a real ZooKeeper: what is kept there, and what a standby makes of it.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Cluster;
use Canald::Dm8Test qw(new_dm8 insert ids_through);
use JSON::PP        qw(decode_json encode_json);
use List::Util      qw(first);
use Test::More;

my $zk = start_zookeeper();
my $db = start_db('mariadb', schema => 'shop', annotate => 0);

my $CANAL_RUNNING = encode_json({ active => \1, address => '127.0.0.1:' . free_port(), cid => 1 });

sub address_of ($canald) { return '127.0.0.1:' . $canald->port }

sub fresh_cluster () {
    $db->reset_schema;
    $db->sql('CREATE TABLE orders (id INT PRIMARY KEY, note VARCHAR(9))');
    return new_cluster($zk);
}

sub start_pair ($cluster, %options) {
    my $active = await_active($cluster->member(source => $db, %options)->start);
    return $active, await_standby($cluster->member(source => $db, %options)->start);
}

sub consume ($client, @ids) {
    $db->insert('orders', @ids);
    my $ids = $client->wait_for_ids(scalar @ids, ack => 1);
    $client->sync;
    return $ids;
}

sub canal_cursor ($offset) {
    my $at = { journalName => $db->position->{file}, position => 0 + $offset, included => \0 };
    return encode_json({ '@type' => 'LogPosition', postion => $at });
}

subtest 'the nodes, and a clean failover' => sub {
    my $cluster = fresh_cluster();
    my ($one, $two) = start_pair($cluster, metrics => 1);
    my @both = sort map { address_of($_) } $one, $two;
    is_deeply([ $cluster->children($_) ], \@both, "$_ lists both")
        for '/otter/canal/cluster', 'cluster';
    is($cluster->get('running'), '{"active":true,"address":"' . address_of($one) . '"}',
        'running names the first');
    my $refused = $two->client(subscribe => 0)->subscribe->{error_message};
    like($refused, qr/should start first.*standby for \Q${\address_of($one)}/, 'the other refuses');
    like(shown($two)->{out}, qr/role +standby for \Q${\address_of($one)}/, 'and shows its role');
    like(shown($one)->{out}, qr/role +active/, 'as the first does');
    is(fetch($two, '/healthz')->{status}, 200, 'a standby is healthy');
    is(scrape($two)->{'canald_instance_state{state="standby"}'}, 1, 'and counted as one');

    my $client = $one->client(filter => 'shop\.orders');
    is($cluster->get('1001/filter'), 'shop\.orders', 'a filter is stored before the reply');
    consume($client, 1);
    $cluster->await_stored($one);
    my ($end, $text) = ($db->position, $cluster->get('1001/cursor'));
    like($text, qr/^\{"\@type":"com\.alibaba\.otter\.canal\.\S+\.LogPosition",/, 'the cursor');
    is_deeply(
        [ decode_json($text)->{postion}->@{qw(journalName position gtid)} ],
        [ $end->@{qw(file offset gtid)} ],
        "is in canal's form"
    );
    unlike($two->log_text, qr/reading/, 'the standby does not read the source');

    $db->insert('orders', 2);
    my $held = wait_until('a batch', sub { first { $_ > 0 } $client->get->{id} });
    $db->sql('ALTER TABLE orders CHANGE note remark VARCHAR(9), ADD paid INT FIRST');
    $db->sql(q{CREATE TABLE other (id INT); INSERT INTO other VALUES (9)});
    $db->sql(q{INSERT INTO orders VALUES (5, 3, 'x'); DROP TABLE orders});
    $one->stop;
    $client = await_active($two)->client(subscribe => 0);
    my $batch = wait_until('a batch', sub { first { $_ > 0 } $client->get->{id} });
    cmp_ok($batch, '>', $held, 'the subscription has come along, and batch ids go on');
    $client->rollback;
    is_deeply(
        $client->wait_for_rows(2, ack => 1),
        [ { id => 2, note => undef }, { paid => 5, id => 3, remark => 'x' } ],
        'so have the cursor, the filter, and the columns of a table that has since been dropped'
    );

    $db->sql('CREATE TABLE orders (id INT PRIMARY KEY)');
    consume($client, 4);
    await_standby($one->start);
    is(status_of($one)->{position}{acknowledged}, undef, 'a standby shows no old cursor');
    $cluster->put('running', encode_json({ active => \0, address => address_of($two) }));
    $two->wait_for_log(qr/no longer active: .*"active":false/);
    $two->stop;
    is_deeply(consume(await_active($one)->client, 5), [5], 'ZooKeeper outranks the state file');
    is($cluster->get('1001/filter'), undef, 'an empty filter removes the stored one');
    $one->stop->configure_server('canal.zkServers' => undef)->start;
    is_deeply(consume($one->client, 6), [6], 'the last active server can go on alone');
};

subtest 'commands' => sub {
    my $cluster = fresh_cluster();
    my ($one, $two) = start_pair($cluster);
    my $client = $one->client;
    my $start  = $db->position;
    consume($client, 1, 2);
    for my $command ([qw(seek example --end --yes)], [qw(pause example)],
        [qw(schema example shop.orders)], [qw(snapshot example shop.orders)])
    {
        like($two->ctl(@$command)->{err}, qr/standby.*\Q${\address_of($one)}/s,
            "$command->[0]: refused");
    }
    is($two->ctl(qw(check example))->{status}, 0, 'check works on a standby');
    is($one->ctl(qw(pause example))->{status}, 0, 'the active server is paused');
    is($one->ctl(qw(seek example --yes --offset), "$start->{file}:$start->{offset}")->{status},
        0, 'and moved');
    like($cluster->position, qr/offset=$start->{offset} /, 'which ZooKeeper has by then');
    $two->wait_for_log(qr/watching/);
    $one->crash;
    like($one->ctl(qw(seek example --end --yes))->{err}, qr/in ZooKeeper/, 'no seek without it');
    $two->wait_for_log(qr/closed its port/);
    is_deeply([ $cluster->children('cluster') ], [ address_of($two) ], 'a dead server is removed');
    ok(await_status($two, 'a pause', sub { $_->{state} eq 'paused' }), 'the next is paused too');
    $two->ctl(qw(resume example));
    is_deeply($two->client->wait_for_ids(2), [ 1, 2 ], 'and goes on from the seek');

    $two->configure('example', 'canald.limit.batches' => 99)->signal('HUP');
    $two->wait_for_log(qr/reloaded/);
    is_deeply($two->client->wait_for_ids(2), [ 1, 2 ], 'a reload leaves it active');
    $two->configure('other', source => $db);
    $two->configure_server('canal.destinations' => 'other')->signal('HUP');
    ok(wait_until('the node to go', sub { !$cluster->get('running') }), 'a removed one is given up');
    ok(await_status($two, 'it', sub { $_->{state} eq 'streaming' }, 'other'), 'an added one is won');
};

subtest 'from canal' => sub {
    my $cluster = fresh_cluster();
    $db->insert('orders', 1, 2, 3);
    my @commits = map { $_->{Pos} } grep { $_->{Event_type} eq 'Xid' } $db->events->@*;
    $cluster->put('1001/cursor', canal_cursor($commits[-2]));
    $cluster->put('1002/cursor', canal_cursor($commits[-3]));
    $cluster->put('1002/filter', 'shop\.orders');
    $cluster->put('running',     $CANAL_RUNNING);
    my $spring = { 'canal.instance.global.spring.xml' => 'classpath:spring/default-instance.xml' };
    my $canald = await_standby($cluster->member(source => $db, server => $spring)->start);
    like(
        $canald->ctl(qw(check example))->{out},
        qr/^good +first start .*canal's.*ZooKeeper.* \S+:$commits[-3]\b/m,
        'check says where it will start'
    );
    $cluster->remove('running');
    my $client = await_active($canald)->client(subscribe => 0);
    is_deeply($client->wait_for_ids(2, ack => 1), [ 2, 3 ], 'the oldest cursor is taken over');
    is(status_of($canald)->{filter}{subscriber}, 'shop\.orders', 'with the filter');
    $client->sync;
    $canald->stop;
    is($cluster->get('1002/cursor'), $cluster->get('1001/cursor'), 'both clients get the new one');

    $db->insert('orders', 4);
    $cluster->put('1001/cursor', 'nonsense');
    $canald->start->wait_for_log(qr{cannot be elected: .*1001/cursor});
    $cluster->put('1001/cursor', canal_cursor($db->position->{offset}));
    is_deeply(consume(await_active($canald)->client, 5), [5], 'what canal did meanwhile counts');
};

subtest 'after a canal that kept its cursor in a file' => sub {
    my $cluster = fresh_cluster();
    $cluster->put('running', $CANAL_RUNNING);
    my $canald = await_standby($cluster->member(source => $db)->start);
    $cluster->remove('running');
    $canald->wait_for_log(qr/cannot be elected: .*another server.*state file/);
    is($cluster->get('running'), undef, "a fresh standby does not start at the binlog's end");
    ok(await_active($canald->restart), 'until it is restarted');
};

subtest 'from a single server, and damage' => sub {
    my $cluster = fresh_cluster();
    my $one     = start_canald(source => $db);
    consume($one->client, 1);
    $one->stop->configure_server($cluster->settings);
    $db->sql(q{INSERT INTO orders VALUES (2, 'x'); ALTER TABLE orders CHANGE note remark CHAR(9)});
    await_active($one->start)->client;
    $one->stop;
    my $two = await_active($cluster->member(source => $db)->start);
    my $client = $two->client;
    is_deeply($client->wait_for_rows(1, ack => 1), [ { id => 2, note => 'x' } ], 'it is shared');
    consume($client, 3);
    $two->stop;

    $db->sql('SET timestamp = UNIX_TIMESTAMP() + 2');    # not in the second that the cursor names
    $db->insert('orders', 4);
    $db->sql('SET timestamp = DEFAULT');
    my $piece = 'canald/history/' . ($cluster->children('canald/history'))[0];
    for my $node ($piece, 'canald/position') {
        $cluster->put($node, $cluster->get($node) =~ s/(.)(.{12})\z/chr(1 ^ ord $1) . $2/ser);
        $one->start->wait_for_log(qr/cannot be elected: .*$node.* damaged/);
        await_problem($one, 'zookeeper');
        is($cluster->get('running'), undef, "nobody is elected with a damaged $node");
        $one->stop;
    }
    $cluster->remove('canald');
    $one->start->wait_for_log(qr/from canald's cursor.*ZooKeeper/);
    is_deeply($one->client->wait_for_ids(1), [4], "the cursor in canal's form is the way back");
};

subtest 'a server without the cursor is started first' => sub {
    my $cluster = fresh_cluster();
    my $old     = start_canald(source => $db);
    consume($old->client, 1);
    $old->stop->configure_server($cluster->settings);
    $db->insert('orders', 2);
    my $new = await_active($cluster->member(source => $db)->start);
    $new->client;
    my $line = $old->start->wait_for_log(qr/cannot be elected: .*skipped.*canalctl seek/);
    ok(await_problem($old, 'zookeeper'), 'the one that has it says so');
    my $position = join ':', $line =~ /file=(\S+) offset=(\d+)/;
    $new->ctl(qw(seek example --yes --offset), $position);
    is_deeply($new->client->wait_for_ids(1), [2], 'and where the skipped changes are');
    ok(await_active($new->restart), "the cluster's own cursor raises nothing, after a seek too");

    my $canal = $cluster->member(source => $db);
    my $data  = { clientIdentity => { clientId => 1001 }, cursor => decode_json(canal_cursor(4)) };
    write_file($canal->dir . '/example/meta.dat', encode_json({ clientDatas => [$data] }));
    ok($canal->start->wait_for_log(qr/cannot be elected: .*skipped.*meta\.dat/),
        "so does one with canal's cursor");
    $canal->stop;
    $cluster->remove('canald/first-start');
    ok(await_status($old, 'health', sub { $_->{healthy} }), 'until the node is deleted');
};

subtest 'the subscribers' => sub {
    my $cluster = fresh_cluster();
    my ($one, $two) = start_pair($cluster);
    my $subscribed = sub ($canald, $id) {
        return defined eval { $canald->client(client_id => $id, subscribe => 0)->get };
    };
    $cluster->await_stored($one);
    $one->stop;
    ok(!$subscribed->(await_active($two), 1001), 'a failover subscribes nobody');
    my @ids = (-7, 1 .. 20);
    $two->client(client_id => $_) for @ids;
    $two->stop;
    await_active($one->start);
    is_deeply([ grep { $subscribed->($one, $_) } @ids, 1001 ], \@ids, 'and keeps all that were');
};

subtest 'a snapshot' => sub {
    my $cluster = fresh_cluster();
    $db->sql('INSERT INTO orders (id) SELECT seq FROM seq_1_to_2000');
    my %instance = (
        'canald.snapshot'            => 'initial',
        'canald.snapshot.chunk.rows' => 100,
        'filter.regex'               => 'shop\.orders',
        'memory.batch.mode'          => 'ITEMSIZE',
        'memory.buffer.size'         => 8,
    );
    my ($one, $two) = start_pair($cluster, instance => \%instance);
    my $client = $one->client;
    my @before = $client->wait_for_ids(500, ack => 1, size => 1)->@*;
    $client->sync;
    $one->stop;
    cmp_ok(scalar @before, '<', 2000, 'the first server stops half way');
    my $after = await_active($two)->client->wait_for_ids(2000 - @before, ack => 1);
    is_deeply([ @before, @$after ], [ 1 .. 2000 ], 'the second sends the rest, and nothing again');

    wait_until('its end',
        sub { $two->ctl(qw(--json snapshot example))->{out} =~ /"acknowledged": ?true/ });
    $two->ctl(qw(snapshot example shop.orders));
    $two->stop;
    $cluster->put('1001/cursor', canal_cursor($db->position->{offset}));
    $one->configure(example => 'canald.snapshot' => undef);    # that cursor would begin another
    is_deeply(
        await_active($one->start)->client->wait_for_ids(2000, ack => 1),
        [ 1 .. 2000 ],
        'one that is unfinished outlasts a cursor that is written by hand'
    );
};

subtest 'DM8' => sub {
    my ($cluster, $dm8) = (new_cluster($zk), new_dm8());
    my %options = (source => undef, instance => { $dm8->settings, 'canald.dm8.poll.ms' => 10 });
    my ($one, $two) = start_pair($cluster, %options);
    my $client = $one->client;
    $dm8->sql(insert(1));
    ids_through($client, 1);
    $client->sync;
    $dm8->sql($_) for insert(2), 'ALTER TABLE APP.T DROP COLUMN C', insert(3);
    $one->stop;
    like($cluster->position, qr/^magic=\d+ scn=/, "its position lies beside canal's cursor");
    is_deeply(
        await_active($two)->client->wait_for_rows(2),
        [ { ID => 2, C => undef }, { ID => 3 } ],
        'and the standby goes on from it, with the columns of then'
    );
};

subtest 'DM8, with COMMITs that have neither START nor rows' => sub {
    my ($cluster, $dm8) = (new_cluster($zk), new_dm8(VIEW_LACKS => 'SESSION#'));
    $dm8->session('purged')->sql(insert(1));
    $dm8->sql('STANDIN SWITCH', 'STANDIN PURGE', insert(2));
    my %options = (source => undef, instance => { $dm8->settings, 'canald.dm8.poll.ms' => 10 });
    my ($one, $two) = start_pair($cluster, %options);
    $one->wait_for_log(qr/\] starting at /);
    $dm8->sql(insert(3), 'STANDIN BARE COMMIT', insert(4));
    $dm8->session('purged')->sql('COMMIT');
    $one->wait_for_stop;
    $one->stop;
    is_deeply(ids_through(await_active($two)->client, 4), [ 3, 4 ], 'the standby passes an empty one');
    like($two->wait_for_stop, qr/\[dm8-start-missing\]/, 'and stops at a purged transaction');
};

done_testing;
