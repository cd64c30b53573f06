# What reaches the disk and when, and a state file that cannot be written.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Chaos::Disk;
use Canald::Cluster;
use Canald::Start;
use Errno qw(EIO ENOSPC);
use Test::More;

my $NOT_WRITTEN = qr/memory only/;
my $WRITTEN     = qr/written again/;

my $db = start_db('mariadb', schema => 'shop', annotate => 0);

# Returns once the writes of a start, which are always synced, are over.
sub set_up (%server) {
    $db->reset_schema->sql('CREATE TABLE t (id INT PRIMARY KEY)');
    my $canald = Canald::Daemon->new(from_here($db), server => \%server);
    my $disk   = Canald::Chaos::Disk->new($canald);
    my $client = $canald->start->client;
    $canald->wait_until_stored(acknowledge($client, $_)) for 1, 2;
    return ($canald, $disk, $client);
}

# Returns a part of the cursor that follows the row.
sub acknowledge ($client, $id) {
    $db->insert('t', $id);
    $client->wait_for_rows(1, ack => 1);
    return "offset=${\ $db->position->{offset} } ";
}

subtest 'canald.state.sync=normal' => sub {
    my ($canald, $disk, $client) = set_up();
    $disk->fail(EIO, 'sync', '/state.db-wal');
    $canald->wait_until_stored(acknowledge($client, $_)) for 3, 4;
    ok(!$disk->struck, 'a cursor is written without a sync');
    $canald->signal('TERM');
    is($canald->finish, 74, 'but a stop is not clean without one');
};

subtest 'canald.state.sync=full' => sub {
    my ($canald, $disk, $client) = set_up('canald.state.sync' => 'full');
    $disk->fail(EIO, 'sync', '/state.db-wal');
    acknowledge($client, 3);
    like(
        $canald->wait_for_log($NOT_WRITTEN),
        qr/state\.db: disk I\/O error/,
        'a cursor is not stored until it is synced'
    );
    $disk->repair;
    $canald->stop;
};

subtest 'a full disk' => sub {
    my ($canald, $disk, $client) = set_up();
    $disk->fail(ENOSPC, 'write', '/state.db');
    $db->sql('ALTER TABLE t ADD old INT DEFAULT 5');
    acknowledge($client, 3);
    like($canald->wait_for_log($NOT_WRITTEN), qr/disk is full/, 'is reported');
    $db->sql('ALTER TABLE t CHANGE old new INT DEFAULT 6');
    acknowledge($client, 4);
    $disk->repair;
    $canald->wait_for_log($WRITTEN);
    $canald->crash;
    $db->insert('t', 5)->sql('DROP TABLE t');
    is_deeply(
        $canald->start->client->wait_for_rows(1),
        [ { id => 5, new => 6 } ],
        'and what was acknowledged meanwhile is stored afterwards, with its DDL'
    );
    $canald->stop;
};

subtest 'commands on a full disk' => sub {
    my ($canald, $disk, $client) = set_up();
    $disk->fail(ENOSPC, 'write', '/state.db');
    acknowledge($client, 3);
    $db->sql('ALTER TABLE t ADD old INT DEFAULT 5');
    acknowledge($client, 4);
    $client->sync;
    $canald->wait_for_log($NOT_WRITTEN);

    $db->insert('t', 5)->sql('ALTER TABLE t DROP old');
    $client->subscribe('shop\.t');
    is_deeply($client->wait_for_rows(1), [ { id => 5, old => 5 } ], 'a new filter');
    $canald->configure('example', 'memory.buffer.size' => 64)->signal('HUP');
    $canald->wait_for_log(qr/from the stored cursor/, 2);
    $client = $canald->client(filter => 'shop\.t');
    is_deeply($client->wait_for_rows(1, ack => 1), [ { id => 5, old => 5 } ], 'a reload');

    my $start = $db->position;
    acknowledge($client, 6);
    like(
        $canald->ctl(qw(seek example --yes --offset), "$start->{file}:$start->{offset}")->{err},
        qr/restart would lose.*state\.db/s,
        'a seek is not stored'
    );
    is_deeply($client->wait_for_ids(1), [6], 'but is in force');
    $disk->repair;
    $canald->wait_for_log($WRITTEN);
    is_deeply($canald->crash_and_restart->client->wait_for_ids(1), [6], 'and stored later');
    $canald->stop;
};

subtest 'a reload on a full disk, in a cluster' => sub {
    my $zk     = start_zookeeper();
    my $canald = new_cluster($zk)->member(source => $db);
    my $disk   = Canald::Chaos::Disk->new($canald);
    $db->reset_schema->sql('CREATE TABLE t (id INT PRIMARY KEY)');
    my $client = await_active($canald->start)->client;
    $canald->wait_until_stored(acknowledge($client, 1));
    $disk->fail(ENOSPC, 'write', '/state.db');
    acknowledge($client, 2);
    $canald->wait_for_log($NOT_WRITTEN);
    $canald->configure('example', 'memory.buffer.size' => 64)->signal('HUP');
    $canald->wait_for_log(qr/from the stored cursor/);
    $db->insert('t', 3);
    is_deeply($canald->client->wait_for_ids(1), [3], 'halts nothing');
    $disk->repair;
    $canald->wait_for_log($WRITTEN);
    $canald->stop;
};

subtest 'a copy that cannot be written' => sub {
    my ($canald, $disk) = set_up();
    my $path = $canald->stop->state_dir . '/state.db.gz';
    my $copy = read_file($path);
    $disk->fail(EIO, 'sync', '/state.db.gz');
    like($canald->start->stop->log_text, qr/cannot renew \Q$path\E/, 'is reported');
    ok(read_file($path) eq $copy, 'and the one before is kept');
};

done_testing;
