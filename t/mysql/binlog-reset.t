# A binlog whose files, offsets and GTIDs have come to name other transactions, and health while the
# binlog no longer has what a restart needs.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test qw(new_dm8 follow insert);
use Canald::Operator;
use IO::Socket::INET;
use Test::More;

my $READING = qr/reading \S+ from/;
my %KINDS   = (
    by_file  => {},
    by_gtid  => { gtidon                             => 'true' },
    skipping => { 'canal.auto.reset.latest.pos.mode' => 'true' },
);

sub reset_log ($db, $to = '') {
    $db->sql(
        ($db->is_mariadb || $db->version < 80400 ? 'RESET MASTER' : 'RESET BINARY LOGS AND GTIDS')
        . $to);
    return;
}

sub add_rows ($db, $count) {
    state $last = 1000;
    $db->insert('t', map { ++$last } 1 .. $count);
    return $last;
}

# A stopped daemon with an instance of each kind, whose cursors follow three new rows.
sub stopped_after_rows ($db) {
    my $canald =
        start_canald(instances => { map { $_ => { source => $db, $KINDS{$_}->%* } } keys %KINDS });
    my @clients = map { $canald->client(destination => $_) } keys %KINDS;
    add_rows($db, 3);
    for my $client (@clients) {
        $client->wait_for_rows(3, ack => 1);
        $client->sync;
    }
    $canald->stop;
    return $canald;
}

sub all_stop ($canald, $cause, $what) {
    $canald->start;
    like(
        $canald->wait_for_log(qr/\[$_\] (stopped|$READING)/),
        coded('source-changed', $cause),
        "$what stops $_"
    ) for sort keys %KINDS;
    like($canald->findings('by_gtid'), mentions('failed cursor: ', $cause), 'as check says');
    $canald->stop;
    return;
}

sub test_resets ($db) {
    reset_log($db);
    my $canald = stopped_after_rows($db);
    reset_log($db, ' TO 40');
    add_rows($db, 3);
    all_stop($canald, qr/GTIDs.*not.*purged/, 'a reset to a higher number');

    reset_log($db);
    $canald = stopped_after_rows($db);
    reset_log($db, ' TO 40');
    add_rows($db, 3);
    purge($db);
    all_stop($canald, qr/RESET/, 'a reset and a purge of as many transactions');
    add_rows($db, 3);
    purge($db);
    all_stop($canald, qr/RESET/, 'or of more');

    $canald = stopped_after_rows($db);
    purge($db);
    my $id = add_rows($db, 1);
    $canald->start;
    is_deeply($canald->client(destination => $_)->wait_for_ids(1),
        [$id], "a purge that takes nothing does not stop $_")
        for sort keys %KINDS;
    $canald->stop;
    return;
}

# A file that has lost its tail and has grown past the cursor again is made of the old file's head
# and of other transactions with the same sizes and GTIDs.
sub test_lost_tail ($db) {
    reset_log($db);
    my $start  = $db->position;
    my $path   = $db->data_dir . "/$start->{file}";
    my $head   = substr read_file($path), 0, $start->{offset};
    my $canald = stopped_after_rows($db);

    reset_log($db);
    $db->sql('SET timestamp = UNIX_TIMESTAMP() + 5');
    add_rows($db, 5);
    $db->sql('SET timestamp = DEFAULT; FLUSH BINARY LOGS');
    my $tail = substr read_file($path), $start->{offset};
    write_file($path, $head . $tail);
    all_stop($canald, qr/event before/, 'a file that has grown again');
    like(
        $canald->ctl(qw(seek by_file --end --yes))->{out},
        qr/extent.*unknown/,
        'a seek does not measure from the old position'
    );
    return;
}

# The rows are more than the ring and the sockets hold, so the server's dump is still in the old file.
sub test_reset_behind_a_full_ring ($db) {
    reset_log($db);
    $db->sql('CREATE TABLE wide (id INT, b LONGBLOB)');
    my $canald = start_canald(
        source   => $db,
        instance => {
            'memory.buffer.size' => 16,
            'filter.field'       => 'shop.wide:id',
            'filter.regex'       => 'shop\.wide'
        }
    );
    my $client = $canald->client;
    $db->sql(map { "INSERT INTO wide VALUES ($_, REPEAT('x', 1000000))" } 1 .. 50);
    await_status($canald, 'a full ring', sub { $_->{ring}{full} });
    reset_log($db, ' TO 40');
    $db->insert('wide', 101)->sql('FLUSH BINARY LOGS');
    $db->insert('wide', 102);
    is_deeply($client->wait_for_ids(50, ack => 1), [ 1 .. 50 ], 'the old file is read to its end');
    like($canald->wait_for_stop, qr/source-changed/,
        'but the dump is not followed into the new binlog');
    $canald->stop;
    return;
}

# The server says nothing to a dump that waits beyond the end of the new file.
sub test_reset_while_idle ($db) {
    reset_log($db);
    add_rows($db, 3);
    my $canald = start_canald(source => $db);
    $canald->wait_for_log($READING);
    reset_log($db);
    add_rows($db, 1);
    like($canald->wait_for_stop, qr/position-missing/, 'a reset stops an instance that waits');
    $canald->stop;
    return;
}

sub test_gtids_out_of_order ($db) {
    for my $server_id (12, 11) {
        reset_log($db);
        my $canald = start_canald(source => $db, instance => { gtidon => 'true' });
        my $client = $canald->client;
        my $writer = $db->connection;
        $writer->sql("SET server_id = 11, gtid_seq_no = 900; INSERT INTO t VALUES (${server_id}1)");
        $client->wait_for_rows(1, ack => 1);
        $client->sync;
        $canald->stop;
        $writer->sql(
"SET server_id = $server_id, gtid_seq_no = 300; INSERT INTO t VALUES (${server_id}2); FLUSH BINARY LOGS"
        );
        is_deeply($canald->start->client->wait_for_ids(1),
            ["${server_id}2"], "0-$server_id-300 arrives after 0-11-900");
        $canald->stop;
    }
    return;
}

sub health ($canald, $name) {
    my $response = fetch($canald, "/healthz?instance=$name");
    return "$response->{status} $response->{content}";
}

sub test_health ($db) {
    $db->sql('CREATE TABLE other (id INT PRIMARY KEY)');
    my %instances = (
        rows => { source => $db, 'filter.regex' => 'shop\.t',     'canald.changelog.bytes' => 0 },
        xa   => { source => $db, 'filter.regex' => 'shop\.other', 'canald.changelog.bytes' => 0 }
    );
    my ($probed, $scraped) = map { start_canald(metrics => 1, instances => \%instances) } 1 .. 2;
    my $client    = $probed->client(destination => 'rows');
    my $xa_client = $probed->client(destination => 'xa');
    $scraped->client(destination => 'rows');
    my $id      = add_rows($db, 1);
    my $session = $db->connection;
    $session->sql(q{XA START 'x'; INSERT INTO other VALUES (1); XA END 'x'; XA PREPARE 'x'});
    purge($db);
    $probed->wait_until_stored($db->position->{file});

    is(
        health($probed, 'rows'),
        "503 cannot-resume rows\n",
        'a row whose only copy is in memory is not healthy'
    );
    is(health($probed, 'xa'), "503 cannot-resume xa\n", 'nor is a prepared transaction');
    ok(
        wait_until(
            'the metric', sub { !scrape($scraped)->{'canald_instance_healthy{destination="rows"}'} }
        ),
        'the metrics find it by themselves'
    );
    $scraped->stop;
    like(shown($probed, 'rows')->{out}, qr/\[position-purged\]\n.*only copy/, 'status says why');
    like($probed->ctl(qw(check xa))->{out}, qr/XA transaction.*purged/,       'and so does check');

    is_deeply($client->wait_for_ids(1, ack => 1), [$id], 'the row still arrives');
    $session->sql(q{XA COMMIT 'x'});
    is_deeply($xa_client->wait_for_ids(1), [1], 'and so does the transaction');
    ok(!status_of($probed, 'xa')->{healthy}, 'which is at risk until it is acknowledged');
    $xa_client->ack_all;
    $client->entries_through(qr/XA COMMIT/, ack => 1);
    ok(wait_until('health', sub { ask($probed, 'status')->{healthy} }), 'then all is healthy');
    $probed->stop;
    return;
}

sub test_impatient_probe ($db) {
    my $canald = start_canald(source => $db, metrics => 1);
    $canald->wait_for_log($READING);
    kill STOP => $db->pid;
    my $probe = IO::Socket::INET->new('127.0.0.1:' . $canald->metrics_port);
    print {$probe} "GET /healthz HTTP/1.0\r\n\r\n";
    close $probe;
    is(health($canald, 'example'), "200 ok\n", '/healthz answers although the source does not');
    kill CONT => $db->pid;
    $canald->stop;
    return;
}

each_server sub ($server) {
    my $db = start_db($server, schema => 'shop', gtid => 1, annotate => 0);
    $db->sql('CREATE TABLE t (id INT PRIMARY KEY)');
    test_health($db);
    test_resets($db);
    test_lost_tail($db);
    test_reset_behind_a_full_ring($db);
    test_reset_while_idle($db)   if $db->is_mariadb;
    test_gtids_out_of_order($db) if $db->is_mariadb;
    test_impatient_probe($db)    if $db->is_mariadb;
}, qw(mariadb mysql84);

subtest 'the DM8 stand-in' => sub {
    my $dm8    = new_dm8();
    my $canald = follow($dm8, 'canald.changelog.bytes' => 0);
    $dm8->sql(insert(1), 'STANDIN SWITCH', insert(2), 'STANDIN SWITCH', insert(3));
    await_status($canald, 'a row of the newest archive', sub { $_->{totals}{read_rows} == 3 });
    $dm8->sql('STANDIN PURGE');
    like(
        shown($canald)->{out},
        qr/restart.*\[position-purged\]/,
        'purged archives are not healthy'
    );
};

done_testing;
