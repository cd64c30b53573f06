# A lost connection to the source is restored without a gap or a repeat.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

my $MARK = 'the-link-fails-here';

# Makes a transaction with a marked row in its middle and one more after it, and expects exactly those.
sub check_whole ($db, $client, $name, $meanwhile = sub { }) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    state $last = 0;
    my @ids = map { ++$last } 0 .. 40;
    $db->sql(
        'BEGIN',
        (
            map {
                      "INSERT INTO item VALUES ($_, REPEAT('"
                    . ($_ == $ids[20] ? $MARK : 'x')
                    . "', 50))"
            } @ids[ 0 .. 39 ]
        ),
        'COMMIT'
    );
    $db->insert(item => $ids[-1]);
    $meanwhile->();
    my $entries = $client->entries_with_rows(41, ack => 1);
    my @outline = map { ('BEGIN', ('INSERT shop.item') x $_, 'END') } 40, 1;
    return is_deeply([ ids_of($entries), outline_of($entries) ], [ \@ids, \@outline ], $name);
}

sub set_up ($server, %instance) {
    my $db = start_db($server, schema => 'shop', annotate => 0);
    $db->sql('CREATE TABLE item (id INT PRIMARY KEY, pad TEXT)');
    my $relay  = start_relay($db);
    my $canald = start_canald(source => $relay, instance => \%instance);
    wait_until('the dump', sub { scalar $db->dump_threads });
    return ($db, $relay, $canald, $canald->client);
}

each_server sub ($server) {
    my ($db, $relay, $canald, $client) = set_up($server);

    my @killed = $db->dump_threads;
    $db->sql('FLUSH PRIVILEGES', map { "KILL $_" } @killed);    # the next login meets a cold cache
    wait_until(
        'a new dump',
        sub {
            grep { $_ > $killed[-1] } $db->dump_threads;
        }
    );
    $db->insert(item => 0);
    is_deeply($client->wait_for_ids(1, ack => 1), [0], 'after a killed dump thread');

    $relay->cut(at => $MARK);
    check_whole($db, $client, 'after a cut in the middle of an event');
    $relay->flip(at => $MARK);
    check_whole($db, $client, 'after a flipped bit');
    is($relay->faults, 2, 'both faults struck');
    like($canald->log_text, qr/checksum/, 'the checksum found the second');

    $db->crash;
    is($client->get(1, timeout => 50)->{id}, -1, 'while the source is down, batches are empty');
    $db->start;
    check_whole($db, $client, 'after a crash of the source');
    $canald->stop;
};

subtest 'a silent connection' => sub {
    my ($db, $relay, $canald, $client) = set_up('mariadb', 'network.soTimeout' => 2);
    my @dumps = $db->dump_threads;
    $client->get(1, timeout => 3000);
    is_deeply([ $db->dump_threads ], \@dumps, 'heartbeats keep an idle one alive');

    $relay->stall(at => $MARK);
    check_whole($db, $client, 'a stalled one is given up');
    is($relay->faults, 1, 'the stall struck');

    # The next packet then seems 64 kB longer, and heartbeats would feed it for many minutes.
    $relay->flip(after => 2);
    check_whole($db, $client, 'so is one that trickles into a packet with a damaged length');
    is($relay->faults, 2, 'the damage struck');
    $canald->stop;
};

subtest 'a cut while the ring is full' => sub {
    my ($db, $relay, $canald, $client) = set_up('mariadb', 'memory.buffer.size' => 8);
    $relay->cut(at => $MARK);
    my $fill = sub { $client->get(1000, timeout => 0); $client->rollback };
    check_whole($db, $client, 'loses nothing that the ring held', $fill);
    is($relay->faults, 1, 'the cut struck');

    $relay->stall;
    $canald->stop;
};

done_testing;
