# A server that is frozen, cut off or outvoted; a ZooKeeper that is down, restarted or emptied; DNS that
# fails; and a history that is too large for a node. CANALD_TEST_TABLES adds that many tables to it.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Chaos::Dns;
use Canald::Cluster;
use List::Util qw(max sum);
use Test::More;

my $SESSION_MS  = 4000;
my $EX_TEMPFAIL = 75;

my $zk = start_zookeeper();
my $db = start_db('mariadb', schema => 'shop', annotate => 0);
$db->sql('CREATE TABLE orders (id INT PRIMARY KEY)');

sub consume ($client, @ids) {
    $db->insert('orders', @ids);
    my $ids = $client->wait_for_ids(scalar @ids, ack => 1);
    $client->sync;
    return $ids;
}

sub problems ($canald) {
    return join "\n", map { "$_->{kind}: $_->{cause}" } ask($canald, 'status')->{problems}->@*;
}

subtest 'frozen past its session' => sub {
    my $cluster = new_cluster($zk);
    my $one = await_active($cluster->member(source => $db, session_ms => $SESSION_MS)->start);
    my $two = await_standby($cluster->member(source => $db)->start);
    my $client = $one->client;
    $db->insert('orders', 1);
    $client->peek(1);
    my $held = $client->get->{id};
    $db->insert('orders', 2);
    await_status($one, 'the second row', sub { $_->{totals}{read_rows} == 2 });
    my $position = $cluster->await_stored($one);

    $one->signal('STOP');
    $client->ack($held);
    $client->send_get;
    my $next = await_active($two)->client;
    $one->signal('CONT');
    like($client->read_ack->{error_message}, qr/standby/, 'a request that waited is refused');
    $one->wait_for_log(qr/session.*expired/);
    await_standby($one);
    is($cluster->position, $position, 'an acknowledgement that waited moves nothing');
    $next->peek(2);
    my $batch = $next->get;
    is_deeply(ids_of($batch->{entries}), [ 1, 2 ], 'the other server delivers both rows');
    cmp_ok($batch->{id}, '>', $held + 1000, 'under an id that the first cannot have used');
    $next->ack($batch->{id});
    $next->sync;
    $two->stop;
    is_deeply(consume(await_active($one)->client, 3), [3], 'the first can be elected again');
};

subtest 'a term that has ended unnoticed' => sub {
    my $cluster = new_cluster($zk);
    my $canald  = await_active($cluster->member(source => $db)->start);
    my $client  = $canald->client;
    my $before  = $cluster->await_stored($canald);
    $cluster->put('canald', 'as a winner writes it');
    consume($client, 4);
    $canald->wait_for_log(qr/no longer active: .*removed.*another server/);
    is($cluster->position, $before, 'ZooKeeper refuses the cursor');
    $canald->wait_for_log(qr/elected as/, 2);
    is_deeply(await_active($canald)->client->wait_for_ids(1), [4], 'so the row comes again');
};

subtest 'cut off' => sub {
    my ($cluster, $relay) = (new_cluster($zk), start_relay($zk));
    my $canald = $cluster->member(source => $db, via => $relay, session_ms => $SESSION_MS);
    my $client = await_active($canald->start)->client;
    $db->insert('orders', 5);
    $client->wait_for_ids(1);
    $relay->refuse(1);
    $relay->stall;
    $client->ack_all;
    like($canald->ctl(qw(pause example))->{err}, qr/reached ZooKeeper|standby/, 'no command');
    $canald->wait_for_log(qr/no longer active: .*not confirmed/);
    like($client->subscribe->{error_message}, qr/standby/, 'it stops serving by itself');
    ok(wait_until('it', sub { problems($canald) =~ /^zookeeper: .*not answer/ }), 'and says why');
    $relay->refuse(0);
    $canald->wait_for_log(qr/elected .*own cursor/);
    await_active($canald)->ctl(qw(resume example));
    is_deeply(consume($canald->client, 6), [6], 'back in touch, it repeats nothing');
    is(problems($canald), '', 'and is healthy');

    $relay->refuse(1);
    $relay->stall;
    is($canald->ctl(qw(snapshot example shop.orders))->{status},
        $EX_TEMPFAIL, 'a snapshot that no standby would know of is not confirmed');
};

subtest 'overtaken while it reads the stored state' => sub {
    my ($cluster, $relay) = (new_cluster($zk), start_relay($zk));
    my $winner = await_active($cluster->member(source => $db)->start);
    $cluster->await_stored($winner);
    $winner->stop;
    my ($piece) = $cluster->children('canald/history');
    $relay->stall(at => 'history_first');
    my $loser = $cluster->member(source => $db, via => $relay)->start;
    wait_until('the stall', sub { $relay->faults });
    $winner->start;
    wait_until('the history to be replaced', sub { !$cluster->get("canald/history/$piece") });
    $relay->resume;
    unlike(await_standby($loser)->log_text, phrase('cannot be elected'),
        'that is not taken for damage');
};

subtest 'a history beyond the size of a node' => sub {
    my $cluster = new_cluster($zk);
    my @letters = ('a' .. 'z', 'A' .. 'Z', 0 .. 9);
    my $labels  = sub {
        join ',', map { "'" . join('', map { $letters[ rand @letters ] } 1 .. 250) . "'" } 1 .. 200;
    };

    # A MEMORY table is no more than its definition file, and copying that is much the faster way.
    $db->sql('CREATE TABLE small (id INT PRIMARY KEY, a CHAR(9), b INT) ENGINE=MEMORY');
    my $small = $db->data_dir . '/shop/small';
    my $frm   = read_file("$small.frm");
    write_file("$small$_.frm", $frm) for 1 .. $ENV{CANALD_TEST_TABLES} // 0;
    my $one    = await_active($cluster->member(source => $db)->start);
    my $two    = await_standby($cluster->member(source => $db)->start);
    my $client = $one->client;
    for my $round (1, 2) {
        $db->sql("CREATE TABLE big${round}_$_ (id INT, e ENUM(${\$labels->()}) CHARSET latin1)")
            for 1 .. 24;
        consume($client, 10 + $round);
        $cluster->await_stored($one);
    }
    $db->sql('INSERT INTO big1_1 (id) VALUES (1); INSERT INTO big2_24 (id) VALUES (2)');
    $db->sql('DROP TABLE big1_1, big2_24');
    $one->stop;
    is($cluster->get('canald/history/0'), undef, 'it has been written anew as it grew')
        if !$ENV{CANALD_TEST_TABLES};
    is_deeply(
        await_active($two)->client->wait_for_rows(2),
        [ { id => 1, e => undef }, { id => 2, e => undef } ],
        'the standby has the first table and the last'
    );
    $two->stop;
    my ($from, $to) = $cluster->get('canald/position') =~ /history_first=(\d+) history_end=(\d+)/;
    my @pieces = sort { $a <=> $b } $cluster->children('canald/history');
    is_deeply(\@pieces, [ $from .. $to - 1 ], 'no piece is left over');
    my @sizes = map { length $cluster->get("canald/history/$_") } @pieces;
    cmp_ok(sum(@sizes), '>', 2**20, 'together they are more than a node holds');
    note scalar(@sizes), ' pieces of ', sum(@sizes), ' bytes, the largest ', max(@sizes);
    $db->reset_schema;
    $db->sql('CREATE TABLE orders (id INT PRIMARY KEY)');
};

subtest 'a wrong address' => sub {
    my $canald = start_canald(source => $db, server => { 'canal.zkServers' => $zk->address . '/no' });
    ok($canald->wait_for_log(qr/no node.*canal\.zkServers/), 'a missing root is named');
    is(status_of($canald)->{state}, 'standby', 'and nothing is read');
};

subtest 'DNS that changes, fails and hangs' => sub {
    my ($cluster, $relay) = (new_cluster($zk), start_relay($zk));
    my $servers = join(',', map { "$_.test:" . $relay->port } qw(gone zk)) . $cluster->path('/');
    my $canald =
        $cluster->member(source => $db, server => { 'canal.zkServers' => $servers =~ s{/\z}{}r });
    my $dns = Canald::Chaos::Dns->new($canald);
    $canald->start->wait_for_log(qr/will keep trying: .*getent hosts zk\.test/);
    $dns->answer('zk.test', '127.0.0.2');
    $canald->wait_for_log(qr/will keep trying: .*ZooKeeper.*not answer.*quorum/);
    $dns->answer('zk.test', '127.0.0.1');
    my $client = await_active($canald)->client;
    like($canald->log_text, qr/other servers: .* gone\.test/, 'a new address is found, beside a dead name');

    my $id = 10;
    for my $fault (qw(fails hangs)) {
        $fault eq 'fails' ? $dns->answer('zk.test', undef) : $dns->hang('zk.test');
        $relay->refuse(1);
        $relay->cut;
        $canald->wait_for_log(qr/ZooKeeper.*not answer/, ++$id - 9);
        $relay->refuse(0);
        is_deeply(consume($client, $id), [$id], "DNS $fault: serving goes on");
        ok($cluster->await_stored($canald), 'and ZooKeeper is reached again at its last address');
    }
    my $lost = join '|', map { phrase($_) } 'no longer active', 'not answer, so';
    unlike($canald->stop->log_text, qr/$lost/, 'the term has lasted');
};

subtest 'no server is active' => sub {
    my $cluster = new_cluster($zk);
    my $one     = await_active($cluster->member(source => $db)->start);
    my %patient = (metrics => 1, server => { 'canald.zookeeper.standby.delay.ms' => 600_000 });
    my $two     = await_standby($cluster->member(source => $db, %patient)->start);
    $one->stop;
    await_problem($two, 'no-active-server');
    is(shown($two)->{status}, 1, 'status fails');
    like(fetch($two, '/healthz')->{content}, qr/no-active-server/, 'so does /healthz');
    is(scrape($two)->{canald_instance_healthy}, 0, 'and the metric');
    await_active($one->start);
    ok(status_of(await_standby($two))->{healthy}, 'until one is elected');
};

subtest 'ZooKeeper goes down' => sub {
    my ($lasting, $lost) = map { new_cluster($zk) } 1, 2;
    my $relay  = start_relay($zk);
    my $one    = await_active($lasting->member(source => $db, via => $relay)->start);
    my $client = $one->client;
    $relay->refuse(1);    # a ZooKeeper that is starting may accept a connection and never answer
    $zk->stop;
    my $late = $lost->member(source => $db, session_ms => $SESSION_MS)->start;
    $_->wait_for_log(qr/will keep trying: .*ZooKeeper.*not answer.*quorum/) for $one, $late;
    is_deeply(consume($client, 20), [20], 'within the lease, serving goes on');
    $zk->resume;
    $relay->refuse(0);
    ok($lasting->await_stored($one), 'the cursor is stored afterwards');
    unlike($one->log_text, phrase('no longer active'), 'and the term has lasted');
    $one->stop;

    is_deeply(consume(await_active($late)->client, 21), [21], 'one that started meanwhile is elected');
    $zk->stop->wipe;
    $db->insert('orders', 22);
    $zk->resume->put($lost->address =~ s{^[^/]*}{}r, '');
    $late->wait_for_log(qr/state file's cursor.*ZooKeeper has none/);
    is_deeply(await_active($late)->client->wait_for_ids(1), [22], 'an emptied one costs no row');
};

done_testing;
