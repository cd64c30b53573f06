# An address behind which a second server takes over between two connections. The two have the same
# ids, and binlogs that differ only in their rows.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

my $COMPLAINT = qr/another server.*load balancer/s;

sub start_twins ($server) {
    my @twins = map { Canald::Database->new($server, schema => 'shop', server_id => 1) } 1, 2;
    for my $db (@twins) {
        write_file($db->data_dir . '/auto.cnf',
            "[auto]\nserver-uuid=3e11fa47-71ca-11e1-9e33-c80aa9429562\n");
        $db->start->sql('CREATE TABLE tick (id INT PRIMARY KEY)');
    }
    $twins[0]->insert(tick => 201);
    $twins[1]->insert(tick => 101);
    return @twins;
}

sub reads_log ($canald) {
    return $canald->log_text =~ /reading .* from/;
}

# A row is compared with the catalog first, on one more connection.
sub has_rows ($canald) {
    return row_count($canald->client->get(1000, timeout => 20)->{entries});
}

# Starts a daemon with the second connection and all after it diverted, then with the third, and so on,
# until one is ready. Returns that one, and how many complained before it.
sub start_diverted ($relay, $twin, $make_daemon, $is_ready = \&reads_log) {
    my $complaints = 0;
    for my $nth (2 .. 20) {
        $relay->divert($nth, $twin);
        my $canald = $make_daemon->()->start;
        my $failed = sub { $canald->log_text =~ /(?:will keep trying|stopped): .*\n/ };
        wait_until('a start or a complaint', sub { $failed->() || $is_ready->($canald) });
        return $canald, $complaints if !$failed->();
        $complaints++ if $canald->log_text =~ $COMPLAINT;
        $canald->stop;
    }
    die "no start reads the binlog\n";
}

# Diverts in the same way, until it is the snapshot's connection that is diverted. Returns what the
# log then says of the snapshot.
sub snapshot_diverted ($relay, $twin, $canald) {
    for my $nth (2 .. 20) {
        $relay->divert($nth, $twin);
        $canald->start->wait_for_log(qr/will keep trying: |snapshot \d+ .*: \d+ rows/);
        my ($line) = $canald->log_text =~ /(snapshot \d+ (?:will keep trying: |.*: \d+ rows).*)/;
        return $line if $line;
        $canald->stop;
    }
    die "no start comes to the snapshot\n";
}

sub test_server ($server) {
    my ($db, $twin) = start_twins($server);
    my $relay = start_relay($db);
    my ($canald, $complaints) =
        start_diverted($relay, $twin, sub { Canald::Daemon->new(source => $relay) });
    cmp_ok($complaints, '>=', 2,
        'a first start complains, whether its catalog or its binlog is elsewhere');
    $relay->divert(1, $db);
    my $client = $canald->client;
    $db->insert(tick => 202);
    $twin->insert(tick => 102);
    is_deeply($client->wait_for_ids(1, ack => 1),
        [202], 'and otherwise reads the server that it checked');
    $client->sync;
    $canald->stop;

    $db->insert(tick => 203, 204);
    $twin->insert(tick => 103, 104);
    (undef, $complaints) = start_diverted($relay, $twin, sub { $canald }, \&has_rows);
    cmp_ok($complaints, '>=', 1, 'a restart complains too');
    is_deeply($canald->client->wait_for_ids(2), [ 203, 204 ], 'and goes on in its own binlog');

    # A snapshot request makes the reader start again, so this one is left for the next start.
    $relay->divert(1, $twin);
    $canald->ctl(qw(snapshot example shop.tick));
    like($canald->wait_for_stop, qr/source-changed/, 'a reader that starts on the other stops');
    $canald->stop;
    like(snapshot_diverted($relay, $twin, $canald),
        $COMPLAINT, 'a snapshot is not read from the other');
    $canald->stop;

    $relay->divert(2, $twin);
    like($canald->ctl(qw(seek example --time 2000-01-01T00:00:00Z --dry-run))->{err},
        $COMPLAINT, 'a seek is refused');
    $relay->divert(2, $twin);
    like($canald->ctl(qw(check example))->{out}, $COMPLAINT, 'check foretells it');
    return;
}

each_server(\&test_server, qw(mariadb mysql84));

done_testing;
