# Taking over from canal: from the meta.dat of a real canal, and from each kind of cursor.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use IO::Socket::INET;
use JSON::PP;
use Test::More;

my $canal = source_dir() . '/t/bench/peers/canal';

sub test_real_canal ($server, %settings) {
    my $db = start_db($server, schema => 'shop', gtid => 1, annotate => 0);
    $db->sql("CREATE TABLE $_ (id INT PRIMARY KEY)") for qw(t other);
    my $start  = $db->position;
    my $canald = Canald::Daemon->new(
        source   => $db,
        instance => { 'master.journal.name' => $start->{file}, 'master.position' => $start->{offset}, %settings }
    );
    my $peer = Canald::Process->start([ $canal, '-c', $canald->dir ],
        out => scratch_dir() . '/log', env => { JAVA_OPTS => '-Xmx256m -XX:TieredStopAtLevel=1' });
    wait_until('canal', sub { $peer->output =~ /listening on/ }, 300);
    my $client = Canald::Client->new(port => $canald->port);
    $client->login;
    $client->subscribe('shop\.t');
    $db->insert('t', 1, 2);
    is_deeply($client->wait_for_ids(2, ack => 1), [ 1, 2 ], 'canal streams');
    $db->insert('t', 3);
    $client->wait_for_ids(1);
    $peer->end('TERM');

    my $meta = read_file($canald->dir . '/example/meta.dat');
    $db->insert('other', 0);
    $db->sql('INSERT INTO t VALUES (4); ALTER TABLE t ADD v INT FIRST; INSERT INTO t VALUES (9, 5)');
    $canald->start;
    is_deeply(
        $canald->client(subscribe => 0)->wait_for_rows(3),
        [ { id => 3 }, { id => 4 }, { id => 5, v => 9 } ],
        'canald goes on with what was not acknowledged, under the same subscription and filter'
    );
    like($canald->log_text, qr/meta\.dat.*ignoring/, 'and says where it started');
    $canald->stop;
    ok(read_file($canald->dir . '/example/meta.dat') eq $meta, 'meta.dat is not written');
    return;
}

sub with_cursor ($db, %position) {
    my $canald = Canald::Daemon->new(source => $db);
    my $host   = delete $position{host} // 'localhost';
    my $cursor = {
        identity => { slaveId => -1, sourceAddress => { address => $host, port => 0 + $db->port } },
        postion  => { included => JSON::PP::false, %position }
    };
    my $identity = { clientId => 1001, destination => 'example', filter => '' };
    write_file($canald->dir . '/example/meta.dat',
        encode_json({ destination => 'example', clientDatas => [ { clientIdentity => $identity, cursor => $cursor } ] }));
    return $canald;
}

sub from_cursor ($db, %position) {
    return with_cursor($db, %position)->start;
}

sub checks_of ($canald) {
    return run([ build_dir() . '/canald', '--check', '-c', $canald->dir ]), $canald->ctl(qw(check example));
}

sub test_checks ($server) {
    my $db = start_db($server, schema => 'shop');
    $db->sql('CREATE TABLE t (id INT PRIMARY KEY)');
    my ($file, $offset) = $db->position->@{qw(file offset)};
    my ($unused, $used) = map { with_cursor($db, journalName => $file, position => 0 + $offset) } 1, 2;
    $db->insert('t', 1);
    like("$_->{status} $_->{out}",
        qr/^0 .*first start:? [^\n]*meta\.dat[^\n]*\Q$file:$offset\E; the source has/s,
        'a check says where the first start will be')
        for checks_of($unused);
    ok(!-e $unused->state_dir, 'and stores nothing');

    my $client = $used->start->client;
    $client->wait_for_ids(1, ack => 1);
    $db->sql('FLUSH BINARY LOGS');
    $used->wait_until_stored($db->position->{file});
    $db->purge_logs;
    like("$_->{status} $_->{out}$_->{err}", qr/^[1-9].*will stop at canal's cursor.*purged/s,
        'it fails once that is purged')
        for checks_of($unused);
    like("$_->{status} $_->{out}", qr/^0 (?!.*first start)/s, 'but not if there is a stored cursor')
        for checks_of($used), checks_of($used->stop);

    $db->crash;
    my ($offline) = checks_of($unused);
    like("$offline->{status} $offline->{err}", qr/^0 .*cannot tell whether/s,
        'a source that is down does not fail --check');
    write_file($unused->dir . '/example/meta.dat', '{"clientDatas": [');
    like("$_->{status} $_->{out}$_->{err}", qr/^[1-9].*meta\.dat.*not JSON/s,
        'a damaged file fails both')
        for checks_of($unused);
    return;
}

sub test_cursors ($server) {
    my $db = start_db($server, schema => 'shop', gtid => 1, annotate => 0);
    $db->sql('FLUSH BINARY LOGS; CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)');
    my $set = $db->position->{gtid};
    $db->insert('t', 2);
    my @events = $db->events->@*;
    my $at     = sub ($pattern) {
        my ($event) = grep { "$_->{Event_type} $_->{Info}" =~ $pattern } @events;
        return (journalName => $event->{Log_name}, position => 0 + $event->{Pos}, serverId => 0 + $event->{Server_id});
    };
    my %cases = (
        'on DDL'                => [ [ 1, 2 ], $at->(qr/CREATE TABLE/) ],
        'on a begin'            => [ [ 1, 2 ], $at->(qr/BEGIN/) ],
        'on a begin with GTIDs' => [ [ 1, 2 ], $at->(qr/BEGIN/), gtid => $set ],
        'on a commit'           => [ [2], $at->(qr/^Xid/) ],
        'of another server with GTIDs' => [ [2], journalName => 'other.000007', position => 9, gtid => $set ],
    );
    for my $name (sort keys %cases) {
        my ($ids, %position) = $cases{$name}->@*;
        my $canald  = from_cursor($db, %position);
        my $entries = $canald->client->entries_with_rows(scalar @$ids);
        is_deeply([ outline_of($entries)->[0], ids_of($entries) ], [ 'BEGIN', $ids ], "a cursor $name");
        $canald->stop;
    }
    my $canald = from_cursor($db, $at->(qr/^Xid/), serverId => 77);
    like($canald->wait_for_stop, coded('source-changed', 'meta.dat', 'not belong'),
        'one of another server stops the instance');
    $canald->stop;
    $canald = from_cursor($db, $at->(qr/^Xid/), timestamp => 1_000_000);
    like($canald->wait_for_stop, coded('source-changed', 'another time'),
        'and so does one of an earlier binlog');
    $canald->stop;

    $canald = Canald::Daemon->new(source => $db);
    write_file($canald->dir . '/example/meta.dat', encode_json({ clientDatas => [ { clientIdentity => { clientId => 1001 } } ] }));
    ok($canald->start->wait_for_log(qr/from the end/), 'a client without a cursor changes nothing');
    $canald->stop;
    return skip_checks('for MySQL only') if $db->is_mariadb;

    $db->sql('RESET BINARY LOGS AND GTIDS TO 40');
    $db->insert('t', 3 .. 9);
    $canald = from_cursor($db, $at->(qr/^Xid/), gtid => $set);
    like($canald->wait_for_stop, coded('source-changed', 'was reset'),
        'even if its GTIDs are in use again');
    $canald->stop;
    $canald = from_cursor($db, $at->(qr/^Xid/), gtid => $set, serverId => undef, host => '127.0.0.1');
    like($canald->wait_for_stop, coded('source-changed', 'was reset'),
        'and only its address names the server');
    $canald->stop;
    return;
}

# After a transaction, and with its time. Release 1.0.0 left such cursors in ZooKeeper.
sub test_cursors_between ($server, $gtid) {
    my $db = start_db($server, schema => 'shop', gtid => $gtid, annotate => 0);
    $db->sql('CREATE TABLE t (id INT PRIMARY KEY)');
    my $now    = time;
    my $insert = sub ($id, $time) {
        $db->sql("SET timestamp = $time; INSERT INTO t VALUES ($id); SET timestamp = DEFAULT");
    };
    my $end = sub ($time) {
        my $at = $db->position;
        my %id = $db->is_mariadb ? (serverId => 0 + $db->value('SELECT @@server_id')) : ();
        return { journalName => $at->{file}, position => 0 + $at->{offset}, gtid => $at->{gtid}, timestamp => $time * 1000, %id };
    };
    $insert->(1, $now - 100);
    my $first = $end->($now - 100);
    $insert->(2, $now - 200);
    my $second = $end->($now - 200);
    $insert->(3, $now - 50);
    my $last = $end->($now - 50);
    $db->sql('FLUSH BINARY LOGS');
    my $head = $end->($now - 50);
    $insert->(4, $now);

    my %cases = (
        'before a transaction that began earlier' => [ [ 2 .. 4 ], %$first ],
        'before a later transaction'              => [ [ 3, 4 ], %$second ],
        'that was set to the end of an idle binlog'  => [ [ 3, 4 ], %$second, timestamp => ($now - 150) * 1000 ],
        'at the end of a file'                    => [ [4], %$last ],
        'at the head of a file'                   => [ [4], %$head ],
        'at the first offset'                     => [ [4], %$head, position => 4 ],
        $gtid ? ('of a server with the same offsets' => [ [ 3, 4 ], %$head, gtid => $second->{gtid} ]) : (),
        $gtid ? ('whose GTIDs are ahead of its offset' => [ [4], %$second, gtid => $last->{gtid} ])     : (),
    );
    for my $name (sort keys %cases) {
        my ($ids, %position) = $cases{$name}->@*;
        my $canald = from_cursor($db, %position);
        is_deeply($canald->client->wait_for_ids(scalar @$ids), $ids, "a cursor $name");
        $canald->stop;
    }
    for my $cursor ($first, $last, $head) {
        my $canald = from_cursor($db, %$cursor, timestamp => $cursor->{timestamp} - 1000);
        like($canald->wait_for_stop, coded('source-changed', 'another time'),
            'one of an earlier binlog stops the instance');
        $canald->stop;
    }
    return;
}

plan skip_all => 'none of its servers is in use' if !servers(qw(mariadb mysql84));
subtest "checks on $_" => \&test_checks, $_ for servers('mariadb');
subtest "cursors on $_" => \&test_cursors, $_ for servers(qw(mariadb mysql84));
subtest "cursors between transactions on $_" => \&test_cursors_between, $_, 1 for servers(qw(mariadb mysql84));
subtest "the same without GTIDs on $_" => \&test_cursors_between, $_, 0 for servers('mysql84');
if (!skip_if_sanitized('canal itself is slow to start')) {
    subtest "real canal on $_" => \&test_real_canal, $_ for servers(qw(mariadb mysql84));
}

done_testing;
