# A snapshot is unfinished until its rows are acknowledged, whatever happens to the cursor.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Cluster;
use Canald::Dm8Test qw(new_dm8 follow insert);
use Canald::Snapshot;
use Test::More;

my @ALL = 1 .. 30;
my $db  = start_db('mariadb', schema => 'shop');
$db->sql(map { "CREATE TABLE $_ (id INT PRIMARY KEY)" } qw(t other));
fill($db, 't', scalar @ALL, 'n');
my $run    = start_run($db, 'canald.snapshot.chunk.rows' => 10);
my $canald = $run->{canald};

sub await_state ($id, $state) {
    return wait_until("snapshot $id to be $state",
        sub { snapshot_state($run, $id)->{state} eq $state });
}

sub send_unacknowledged ($table = 'shop.t') {
    my $id = snapshot($run, $table)->{id};
    await_state($id, 'done');
    return $id;
}

sub seek_to_end () {
    return ask($canald, qw(seek example --end --yes))->{effect};
}

sub check_arrival ($id, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    $run->{client} = $canald->client;
    my $ids = $run->{client}->wait_for_ids(scalar @ALL, ack => 1);
    wait_until('the acknowledgement', sub { snapshot_state($run, $id)->{acknowledged} });
    return is_deeply([ @$ids, ids_of(drain($run))->@* ], \@ALL, $name);
}

subtest 'seeks' => sub {
    my $id = send_unacknowledged();
    like($canald->ctl(qw(status example))->{out}, qr/not all acknowledged/, 'the status has it');
    like(seek_to_end(), qr/Snapshot $id\b.*again/, 'a seek names it');
    check_arrival($id, 'every row arrives');
    unlike(seek_to_end(), qr/snapshot/i, 'one that is acknowledged is not named');
    is_deeply(ids_of(drain($run)), [], 'nor sent again');

    $id = send_unacknowledged();
    $run->{client}->wait_for_entries(3, size => 0, ack => 1);
    $canald->ctl(qw(pause example));
    seek_to_end();
    ok(await_state($id, 'waiting'), 'a paused instance shows that it has to start again');
    $canald->crash_and_restart;
    ok(await_status($canald, 'the snapshot', sub { $_->{snapshots}->@* }), 'also after a crash');
    $canald->ctl(qw(resume example));
    check_arrival($id, 'it starts at its first row');

    $id = send_unacknowledged();
    $canald->stop;
    seek_to_end();
    like(seek_to_end(), qr/Snapshot $id\b.*unfinished/, 'seeks while the daemon is down keep it');
    $canald->configure_server('canal.instance.global.lazy' => 'true')->start;
    like(seek_to_end(), qr/Snapshot $id\b.*unfinished/, 'and so does one of a lazy instance');
    $canald->configure_server('canal.instance.global.lazy' => undef)->crash_and_restart;
    check_arrival($id, 'every row arrives');
};

subtest 'a table that was renamed during its snapshot' => sub {
    my $id = snapshot($run, 'shop.t', '--rate', 10)->{id};
    $run->{client}->entries_with_rows(1, ack => 1);
    snapshot($run, '--pause');
    $db->sql('RENAME TABLE t TO u');
    drain($run);
    seek_to_end();
    snapshot($run, '--resume');
    my $first = changes_of($run->{client}->entries_with_rows(1))->[0];
    is("$first->{table} $first->{after}{id}", 'u 1', 'starts again under its new name');
    snapshot($run, '--cancel', '--id', $id);

    $id = send_unacknowledged('shop.u');
    $db->sql('RENAME TABLE u TO t');
    seek_to_end();
    await_state($id, 'failed');
    like(snapshot_state($run, $id)->{trouble}{cause}, qr/renamed/, 'or fails, if that was skipped');
    snapshot($run, '--cancel');
    drain($run);
};

subtest 'an automatic reset' => sub {
    my $id = send_unacknowledged();
    $canald->stop;
    $db->insert(other => 1)->sql('FLUSH BINARY LOGS');
    my $file = $db->position->{file};
    wait_until('the purge',
        sub { $db->sql("PURGE BINARY LOGS TO '$file'"); $db->sql('SHOW BINARY LOGS')->@* == 1 });
    $canald->configure_server('canal.auto.reset.latest.pos.mode' => 'true')->start;
    $canald->wait_for_log(qr/ warning .*canal\.auto\.reset\.latest\.pos\.mode/);
    $canald->crash_and_restart;
    check_arrival($id, 'keeps it through a crash');
};

subtest 'a filter that leaves the table out' => sub {
    my $id = send_unacknowledged();
    $run->{client}->subscribe('shop\.(other|mark)');
    my $reason = wait_until('a reason', sub { snapshot_state($run, $id)->{trouble} });
    like($reason->{cause}, qr/filter.*leaves out shop\.t\b/, 'holds it up');
    is_deeply(ids_of(take_snapshot($run, 'shop.other')), [1], 'and no other');
    $canald->restart;
    check_arrival($id, 'until a filter passes it again');
};

subtest 'a failed snapshot' => sub {
    my $id = snapshot($run, 'shop.t', '--where', 'id + ~0 > 0')->{id};
    await_state($id, 'failed');
    drain($run);
    my $failed = snapshot_state($run, $id);
    take_snapshot($run, 'shop.other');
    seek_to_end();
    $canald->restart;
    is_deeply(status_of($canald)->{snapshots}, [$failed], 'outlasts a seek and a restart');
    snapshot($run, '--cancel', '--id', $id);
    is_deeply(snapshot({ canald => $canald->crash_and_restart })->{snapshots},
        [], 'until it is cancelled');
};
$canald->stop;

subtest 'the initial snapshot' => sub {
    my %settings = ('canald.snapshot' => 'initial', 'filter.regex' => 'shop\.t');
    $canald = Canald::Daemon->new(source => $db, instance => \%settings);
    seek_to_end() for 1, 2;
    is_deeply($canald->start->client->wait_for_ids(scalar @ALL, ack => 1),
        \@ALL, 'is taken although a seek came before the first start');
    await_status($canald, 'its end', sub { !$_->{snapshots}->@* });
    seek_to_end();
    $db->insert(t => 31);
    is_deeply(snapshot({ canald => $canald->restart })->{snapshots}, [], 'and only once');
    $canald->stop;

    $canald =
        start_canald(source => $db, instance => { %settings, 'filter.dml.insert' => 'true' });
    my $client = $canald->client;
    like($canald->wait_for_log(qr/failed/), qr/dml\.insert/, 'fails if inserts are filtered out');
    is($client->get->{id}, -1, 'and sends no row');
    $canald->stop;
};

subtest 'resume --resend for tables that cannot be named' => sub {
    $db->sql('DELETE FROM mark', 'CREATE VIEW v AS SELECT * FROM t');
    $run->{canald} = $canald = start_canald(source => $db);
    my $client = $canald->client;
    $db->sql('SET binlog_format = STATEMENT; UPDATE v SET id = 32 WHERE id = 31',
        'SET binlog_format = ROW');
    $canald->wait_for_stop;
    like(
        $canald->ctl(qw(resume example --resend))->{out} =~ s/\s+/ /gr,
        qr/not known.* Snapshot 1\b.*every table/,
        'says what it sends'
    );
    await_state(1, 'done');
    seek_to_end();
    is_deeply($client->wait_for_ids(@ALL + 2), [ 1, @ALL, 32 ], 'which a seek does not lose');
    $canald->stop;
};

subtest 'DM8, on the stand-in' => sub {
    my $dm8 = new_dm8();
    $dm8->sql(insert(@ALL));
    $run->{canald} = $canald = follow($dm8);
    $canald->client;
    send_unacknowledged('APP.T');
    $canald->stop;
    like(seek_to_end(), qr/Snapshot 1\b.*unfinished/, 'a seek names it');
    my $rows = $canald->start->client->wait_for_rows(scalar @ALL);
    is_deeply([ map { $_->{ID} } @$rows ], \@ALL, 'every row arrives');
    $canald->stop;
};

subtest 'in a cluster' => sub {
    my $zk      = start_zookeeper();
    my $cluster = new_cluster($zk);
    $db->sql('DELETE FROM t WHERE id > 30');
    $run->{canald} = $canald = await_active($cluster->member(source => $db)->start);
    my $standby = await_standby($cluster->member(source => $db)->start);
    my $id      = send_unacknowledged();
    $canald->ctl(qw(pause example));
    like(seek_to_end(), qr/Snapshot $id\b.*unfinished/, 'a seek names it');
    $canald->stop;
    $run->{canald} = $canald = await_active($standby);
    $canald->ctl(qw(resume example));
    check_arrival($id, 'the next server sends it');
    $canald->stop;
};

done_testing;
