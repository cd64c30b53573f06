# Going on from the cursor in canal's form, which is what remains when canald's own nodes in
# ZooKeeper have been removed. It must be as exact as they are.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Cluster;
use JSON::PP qw(decode_json encode_json);
use Test::More;

my $zk = start_zookeeper();

sub insert_at ($db, $id, $seconds) {
    $db->sql("SET timestamp = UNIX_TIMESTAMP() + $seconds; INSERT INTO shop.t VALUES ($id)",
        'SET timestamp = DEFAULT');
    return;
}

# Runs a server until $steps returns, and leaves only canal's nodes.
sub cluster_after ($db, $steps) {
    my $cluster = new_cluster($zk);
    my $canald  = await_active($cluster->member(source => $db)->start);
    $canald->wait_for_log(qr/reading \S+ from/);
    $steps->($canald);
    $canald->stop;
    $cluster->remove('canald');
    return $cluster;
}

sub at_new_file ($db) {
    $db->sql('FLUSH BINARY LOGS');
    return cluster_after($db, sub ($canald) { });
}

sub goes_on ($cluster, $db, $ids, $name) {
    my $canald = await_active($cluster->member(source => $db)->start);
    is_deeply($canald->client->wait_for_ids(scalar @$ids), $ids, $name);
    $canald->stop;
    return;
}

sub stops ($cluster, $db, $name) {
    my $canald = $cluster->member(source => $db)->start;
    like($canald->wait_for_stop, qr/source-changed/, $name);
    $canald->stop;
    return;
}

sub test_same_log ($db) {
    my $cluster = cluster_after(
        $db,
        sub ($canald) {
            my $client = $canald->client;
            insert_at($db, 1, 100);
            $client->wait_for_ids(1, ack => 1);
            $client->sync;
        }
    );
    insert_at($db, 2, 200);
    goes_on($cluster, $db, [2], 'the next transaction is in another second');

    $cluster = cluster_after($db, sub ($canald) { });
    $db->sql('FLUSH BINARY LOGS');
    insert_at($db, 3, 0);
    my $after = $db->position;
    insert_at($db, 4, 3000);
    my $cursor = decode_json($cluster->get('1001/cursor'));
    goes_on($cluster, $db, [ 3, 4 ], 'the last one is ahead of the clock, and ends its file');

    my $edit = sub (%members) {
        $cluster->put('1001/cursor',
            encode_json({ %$cursor, postion => { $cursor->{postion}->%*, %members } }));
        return $cluster;
    };
    goes_on($edit->(journalName => $after->{file}, position => 0 + $after->{offset}),
        $db, [4], 'an operator has changed only file and offset');
    goes_on($edit->(timestamp => (time + 2000) * 1000), $db, [4], 'only the time');
    stops($edit->(position => 5), $db, 'only the offset, to one of no event');
    return if !$after->{gtid};
    goes_on($edit->(gtid => $after->{gtid}), $db, [4], 'only the GTID set');

    $cluster = cluster_after($db,
        sub ($canald) { $canald->ctl(qw(seek example --yes --gtid), $after->{gtid}) });
    goes_on($cluster, $db, [4], 'the cursor was set by GTID');

    $cluster = cluster_after($db, sub ($canald) { });
    $db->sql('FLUSH BINARY LOGS');
    $db->purge_logs;
    insert_at($db, 5, 0);
    goes_on($cluster, $db, [5], 'its file is purged, and nothing after it');
    return;
}

# The logs of both servers have a file of the cursor's name, with a transaction at its offset.
sub test_replica ($db, $gtid) {
    insert_at($db, 1, 0);
    my $replica = $db->replica(annotate => 0);
    $replica->catch_up($db);
    my $cluster = at_new_file($db);
    insert_at($db, 2, 0);
    $replica->catch_up($db)->sql('FLUSH BINARY LOGS');
    insert_at($db, 3, 0);
    $replica->catch_up($db);
    return goes_on($cluster, $replica, [ 2, 3 ], 'a replica goes on by GTID') if $gtid;
    return stops($cluster, $replica, 'a replica without GTIDs stops the instance');
}

sub test_failed_over ($server) {
    my $db = start_db($server, schema => 'shop', annotate => 0);
    $db->sql('CREATE TABLE t (id INT PRIMARY KEY)');
    my $replica = $db->replica(annotate => 0);
    $replica->catch_up($db);
    my $relay   = start_relay($db);
    my $cluster = new_cluster($zk);
    my %options = (source => $relay, instance => { failover_settings($replica) });
    $relay->refuse(1);
    my $canald = $cluster->member(%options)->start;
    $canald->wait_for_log(qr/reading \S+:${\ $replica->port} from/);
    $canald->stop;
    $cluster->remove('canald');
    $replica->insert('shop.t', 1);
    $canald = await_active($cluster->member(%options, source => $db)->start);
    is_deeply($canald->client->wait_for_ids(1), [1], 'the instance stays on the standby');
    $canald->stop;
    return;
}

sub test_reset ($db) {
    my $cluster = at_new_file($db);
    $db->sql($db->is_mariadb ? 'RESET MASTER TO 40' : 'RESET BINARY LOGS AND GTIDS TO 40');
    $db->insert('t', 10 .. 30);
    return stops($cluster, $db, 'a reset stops the instance, though the GTIDs are in use again');
}

sub test_server ($server, $gtid) {
    my $db = start_db($server, schema => 'shop', gtid => $gtid, annotate => 0);
    $db->sql('CREATE TABLE t (id INT PRIMARY KEY)');
    test_replica($db, $gtid);
    $db->sql('DELETE FROM t');
    test_same_log($db);
    test_reset($db) if $gtid;
    return;
}

plan skip_all => 'none of its servers is in use' if !servers(qw(mariadb mysql84));
subtest "$_ with GTIDs"    => \&test_server, $_, 1 for servers(qw(mariadb mysql84));
subtest "$_ without GTIDs" => \&test_server, $_, 0 for servers('mysql84');
subtest "$_ after a failover of the source" => \&test_failed_over, $_ for servers('mariadb');

done_testing;
