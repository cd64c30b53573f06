# Acknowledgements, rollbacks, closed connections and batch ids.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Operator;
use Test::More;
use Time::HiRes qw(sleep);

my $db = start_db('mariadb', schema => 'shop', annotate => 0);
$db->sql('CREATE TABLE item (id INT PRIMARY KEY)');

# Runs code->(canald, client, BATCH ID...), where the client holds rows 1 to 3 in a batch each.
sub with_three_batches ($name, $code) {
    return subtest $name => sub {
        $db->sql('TRUNCATE item');
        my $canald = start_canald(source => $db, instance => { 'memory.batch.mode' => 'ITEMSIZE' });
        my $client = $canald->client;
        $db->insert(item => 1 .. 3);
        $code->($canald, $client, map { $client->get(3, timeout => 0)->{id} } 1 .. 3);
        $canald->stop;
    };
}

# The reply to this GET also shows that nothing before it was answered.
sub unread ($client) {
    return ids_of($client->get->{entries});
}

sub unacknowledged ($client) {
    $client->rollback;
    return unread($client);
}

with_three_batches 'acks in order' => sub ($canald, $client, @id) {
    ok(0 < $id[0] && $id[0] < $id[1] && $id[1] < $id[2], 'ids are positive and grow');
    is_deeply(unread($client), [], 'an outstanding batch is not sent again');
    $client->ack($_) for @id[ 0, 1 ];
    is_deeply(unacknowledged($client), [3], 'rollback(0) brings back the rest');
};

with_three_batches 'an early ack' => sub ($canald, $client, @id) {
    $client->ack($_) for @id[ 2, 0 ];
    is_deeply(unacknowledged($client), [ 2, 3 ], 'is not cumulative, and a rollback forgets it');
};

with_three_batches 'acks in reverse' => sub ($canald, $client, @id) {
    $client->ack($_) for reverse @id;
    is_deeply(unacknowledged($client), [], 'are held until the first arrives');
};

with_three_batches 'acks and rollbacks that mean nothing' => sub ($canald, $client, @id) {
    $client->ack($_) for $id[0], $id[0], -1, 0, undef, -7, $id[2] + 1, ~0 >> 1;
    $client->rollback($_) for $id[0], -1, -7, $id[2] + 1;
    for my $fields ([ destination => 'absent' ], [ destination => undef ], [ client_id => undef ]) {
        $client->ack($id[1], @$fields);
        $client->rollback(0, @$fields);
    }
    is_deeply(unread($client),         [],       'are not answered and take nothing back');
    is_deeply(unacknowledged($client), [ 2, 3 ], 'and confirm nothing');
};

with_three_batches 'rollback(id)' => sub ($canald, $client, @id) {
    $client->rollback($id[1]);
    $client->ack($_) for @id[ 2, 1 ];
    my $again = $client->get;
    is_deeply(ids_of($again->{entries}), [ 2, 3 ], 'takes back that batch and every later one');
    cmp_ok($again->{id}, '>', $id[2], 'under a new id');
    $client->ack($id[0]);
    is_deeply(
        unacknowledged($client),
        [ 2, 3 ],
        'an earlier batch stays good, and acks for the others are stale'
    );
};

with_three_batches 'a closed connection' => sub ($canald, $client, @id) {
    $client->ack($id[0]);
    $client->disconnect;
    my $next = $canald->client;
    is_deeply(
        $next->wait_for_ids(2),
        [ 2, 3 ],
        'has its last ack honoured and the rest delivered again'
    );
    $next->ack($_) for @id[ 1, 2 ];
    is_deeply(unacknowledged($next), [ 2, 3 ], 'its ids are stale');
};

with_three_batches 'a connection that held nothing' => sub ($canald, $client, @id) {
    my $other = $canald->client;
    $other->send_bytes("\xff\xff\xff\xff");
    ok($other->is_closed, 'closes');
    is_deeply(unread($client), [], "without taking back another's batches");
};

with_three_batches 'a client that takes over' => sub ($canald, $client, @id) {
    $client->ack_all;

    # One write, so the GET is waiting by the time that the first request is answered.
    $client->send_bytes(
        $client->frame('SUBSCRIPTION') . $client->frame('GET', fetch_size => 3, timeout => 0));
    $client->read_ack;
    my $next = $canald->client;
    $next->rollback;
    $next->sync;
    $db->insert(item => 4, 5);
    is($client->read_batch->{id}, -1, "ends its forerunner's waiting GET");
    is_deeply($next->wait_for_ids(2), [ 4, 5 ], 'and so misses nothing');
};

with_three_batches 'two client ids' => sub ($canald, $client, @id) {
    my $other = $canald->client(client_id => 7);
    $db->insert(item => 4);
    is_deeply($other->wait_for_ids(1, ack => 1), [4], 'share one read pointer');
    $client->ack_all;
    $canald->restart;
    $db->insert(item => 5);
    is_deeply($canald->client(client_id => 8)->wait_for_ids(1), [5], 'and one cursor');
};

with_three_batches 'batch ids' => sub ($canald, $client, @id) {
    for my $restart (qw(crash_and_restart crash_and_restart restart)) {
        $client = $canald->$restart->client;
        my $batch = $client->get(9, timeout => 0);
        cmp_ok($batch->{id}, '>', $id[-1], "are not reused after $restart");
        $client->ack($_) for @id;
        $client->rollback;
        my $again = $client->get;
        is_deeply(
            ids_of($again->{entries}),
            [ 1 .. 3 ],
            'so an ack that is retried confirms nothing'
        );
        push @id, $batch->{id}, $again->{id};
    }
};

# Takes three entries at a time, and acknowledges the batches for which answers->(BATCH) is true.
# Returns the ids of the rows in those, once the cursor has passed all thirty.
sub consume_until_settled ($canald, $answers) {
    my ($client, @rows) = ($canald->client);
    $db->insert(item => 0 .. 29);
    my $all_acked = sub {
        while ((my $batch = $client->get(3))->{id} > 0) {
            next if !$answers->($batch);
            $client->ack($batch->{id});
            push @rows, ids_of($batch->{entries})->@*;
        }
        return status_of($canald)->{totals}{acknowledged_rows} == 30;
    };
    wait_until('every row to be acknowledged', $all_acked);
    return \@rows;
}

for my $case (
    [ 'fills the ring',               1, 'memory.buffer.size'   => 32 ],
    [ 'reaches the limit of batches', 1, 'canald.limit.batches' => 8 ],
    [ 'is forgotten again',           2, 'memory.buffer.size'   => 32 ],
    )
{
    my ($name, $drops, %settings) = @$case;
    subtest "a forgotten batch that $name" => sub {
        $db->sql('TRUNCATE item');
        my $canald =
            start_canald(source => $db, instance => { 'memory.batch.mode' => 'ITEMSIZE', %settings });
        my @dropped;
        my $answers = sub ($batch) {
            my $drop = @dropped < $drops && grep { $_ == 0 } ids_of($batch->{entries})->@*;
            push @dropped, $batch->{id} if $drop;
            return !$drop;
        };
        my $rows = consume_until_settled($canald, $answers);
        is_deeply([ @$rows[ -30 .. -1 ] ], [ 0 .. 29 ], 'comes again, and the later ones after it');
        is_deeply([ $canald->log_text =~ /\bnot batch (\d+)/g ], \@dropped, 'the log names it');
        $canald->stop;
    };
}

subtest 'a client that works on batches in parallel, some of them slowly' => sub {
    $db->sql('TRUNCATE item');
    my %settings = ('memory.batch.mode' => 'ITEMSIZE', 'canald.limit.batches' => 4);
    my $canald   = start_canald(source => $db, instance => \%settings);
    my $client   = $canald->client;
    $db->insert(item => 1 .. 8);
    $client->peek(8);

    # Acknowledges three of four batches, and returns the first.
    my $overtaken = sub ($first = $client->get(3)) {
        $client->ack($client->get(3)->{id}) for 1 .. 3;
        return $first;
    };
    my $slow  = $overtaken->();
    my $again = wait_until('a repeat', sub { my $batch = $client->get(3); $batch->{id} > 0 && $batch });
    $client->ack($_->{id}) for $slow, $overtaken->($again);

    # A first wait is a second, and this one four at least.
    my $began = now();
    $overtaken->();
    my $repeats = 0;
    while (now() - $began < 1.5) {
        $repeats++ if $client->get(3)->{id} > 0 && now() - $began < 4;
        sleep 0.05;
    }
    is($repeats, 0, 'gets more time once it has answered a batch that counted as forgotten');
    $canald->stop;
};

done_testing;
