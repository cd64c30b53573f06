# GET: how long it waits, and how batches are cut from the ring.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use List::Util qw(max sum0);
use Test::More;

my $db = start_db('mariadb', schema => 'shop', annotate => 0);
$db->sql('CREATE TABLE item (id INT PRIMARY KEY, pad LONGTEXT)');

my %BY_COUNT = ('memory.batch.mode' => 'ITEMSIZE');

# A transaction of one row is three entries.
sub fresh_canald (%instance) {
    $db->sql('TRUNCATE item');
    my $canald = start_canald(source => $db, instance => \%instance);
    return ($canald, $canald->client);
}

sub size_of (@entries) {
    return sum0 map { length $_->{raw} } @entries;
}

sub count_in ($batch) {
    return scalar $batch->{entries}->@*;
}

# All that waits in the ring, as a list of entries for each batch.
sub batches ($client, $size) {
    my @batches;
    while ((my $batch = $client->get($size))->{id} != -1) {
        push @batches, $batch->{entries};
    }
    $client->rollback;
    return @batches;
}

subtest 'timeouts' => sub {
    my ($canald, $client) = fresh_canald(%BY_COUNT);
    is_deeply($client->get(10), { id => -1, entries => [] }, '-1 answers at once');
    is($client->get(10, timeout => undef, unit => undef)->{id}, -1, 'so does an absent timeout');

    # Too large a unit would outlast the client's patience.
    for my $case (
        [ 0,     1e8, 0.1 ],
        [ 1,     1e5, 0.1 ],
        [ 2,     100, 0.1 ],
        [ 3,     1,   1 ],
        [ -1,    100, 0.1 ],
        [ 7,     100, 0.1 ],
        [ undef, 100, 0.1 ]
        )
    {
        my ($unit, $timeout, $seconds) = @$case;
        my $start = now();
        $client->get(10, timeout => $timeout, unit => $unit);
        cmp_ok(
            now() - $start,
            '>',
            $seconds * 0.9,
            "$timeout in unit @{[ $unit // 'none' ]} waits $seconds s"
        );
    }

    $db->insert(item => 1);
    $client->peek(1);
    my $start = now();
    is(count_in($client->get(10, timeout => 100)),
        3, 'what there is comes when the time has passed');
    cmp_ok(now() - $start, '>', 0.09, 'and no sooner');
    $client->ack_all;

    my $id = 1;
    for my $form ([ 0, 2 ], [ -2, 2 ], [ 10, 4 ], [ 1, 5 ], [ 1, 6 ], [ ~0 >> 1, 6 ]) {
        $client->send_get(6, timeout => $form->[0], unit => $form->[1]);
        $db->insert(item => ++$id);
        ok(!$client->readable(0.1), "$form->[0] in unit $form->[1] waits on with half a batch");
        $db->insert(item => ++$id);
        is_deeply(
            ids_of($client->read_batch->{entries}),
            [ $id - 1, $id ],
            'until the batch is full'
        );
        $client->ack_all;
    }
    $canald->stop;
};

subtest 'a waiting GET' => sub {
    my ($canald, $client) = fresh_canald(%BY_COUNT);
    $client->send_get(3, timeout => 0);
    my $other = $canald->client;
    is($other->get->{id}, -1, 'holds up no other connection');
    $client->disconnect;
    $db->insert(item => 1);
    is_deeply($other->wait_for_ids(1, ack => 1), [1],
        'takes nothing away once its client has gone');
    $other->send_get(3, timeout => 0);
    $canald->stop;
    ok($other->is_closed, 'does not hold up a stop');
};

subtest 'ITEMSIZE' => sub {
    my ($canald, $client) = fresh_canald(%BY_COUNT);
    $db->insert(item => 1 .. 3);
    my $all     = $client->peek(3);
    my @batches = batches($client, 4);
    is_deeply([ map { scalar @$_ } @batches ], [ 4, 4, 1 ], 'counts entries, across transactions');
    is_deeply([ map { @$_ } @batches ],        $all,        'and the cut changes none of them');
    for my $size (0, -1) {
        $client->send_get($size);
        is($client->read_ack->{error_code}, 400, "a size of $size is an error");
    }
    $canald->stop;
};

subtest 'MEMSIZE' => sub {
    my ($canald, $client) = fresh_canald('memory.buffer.memunit' => 100);
    $db->sql("INSERT INTO item VALUES ($_, REPEAT('x', $_ * 70))") for 1 .. 20;
    my $all = $client->peek(20);
    for my $size (0, 1, 7, 50) {
        my @batches = batches($client, $size);
        is_deeply([ map { @$_ } @batches ], $all, "batches of $size hold everything");
        cmp_ok(
            max(map { size_of($_->@[ 0 .. $#$_ - 1 ]) } @batches),
            '<=',
            $size * 100,
            'each ends with the entry that crosses the limit'
        );
        is(scalar(grep { size_of(@$_) <= $size * 100 } @batches[ 0 .. $#batches - 1 ]),
            0, 'and no sooner');
    }
    is(count_in($client->get(2**31 - 1)), 60, 'the largest size does not overflow');
    $client->ack_all;

    $client->send_get(50, timeout => 0);
    $db->insert(item => 21);
    ok(!$client->readable(0.1), 'a batch is not full with fewer bytes');
    $db->sql(q{INSERT INTO item VALUES (22, REPEAT('x', 5000))});
    is_deeply(ids_of($client->read_batch->{entries}), [ 21, 22 ], 'and is with more');
    $canald->stop;
};

subtest 'DDL isolation' => sub {
    my @insert = ('BEGIN', 'INSERT shop.item', 'END');
    my @ddl    = (
        'CREATE shop.t',
        'ALTER shop.t',
        'CINDEX shop.t',
        'DINDEX shop.t',
        'TRUNCATE shop.t',
        'RENAME shop.u',
        'ERASE shop.u'
    );
    my %expected = (
        false => [ [ @insert, @ddl, 'QUERY', @insert ] ],
        true  => [ \@insert, (map { [$_] } @ddl), [ 'QUERY', @insert ] ]
    );
    for my $isolation (sort keys %expected) {
        my ($canald, $client) = fresh_canald('get.ddl.isolation' => $isolation);
        $db->insert(item => 1)->sql(<<~"END");
            CREATE TABLE t (id INT); ALTER TABLE t ADD n INT; CREATE INDEX i ON t (n); DROP INDEX i ON t;
            TRUNCATE t; RENAME TABLE t TO u; DROP TABLE u; CREATE DATABASE with_$isolation
            END
        $db->insert(item => 2);
        $client->peek(2);
        my @outlines = map {
            [ map { s/^QUERY.*/QUERY/r } outline_of($_)->@* ]
        } batches($client, 1000);
        is_deeply(\@outlines, $expected{$isolation}, "get.ddl.isolation=$isolation");
        $canald->stop;
    }
};

subtest 'canald.get.linger.ms' => sub {
    my ($canald, $client) = fresh_canald('canald.get.linger.ms' => 20);
    $client->send_get(1000, timeout => 1, unit => 5);
    ok(!$client->readable(0.2), 'does not end a wait for nothing');
    $db->insert(item => 1);
    is(outline_of($client->read_batch->{entries})->[0],
        'BEGIN', 'ends it soon after the first entry');
    $canald->stop;
};

subtest 'a ring that is full of entries' => sub {
    my ($canald, $client) = fresh_canald(%BY_COUNT, 'memory.buffer.size' => 16);
    $db->sql('BEGIN');
    $db->insert(item => 1 .. 100)->sql('COMMIT');
    is(count_in($client->get(1000, timeout => 0)), 16, 'ends a wait that could never be met');
    is($client->get(1000, timeout => 50)->{id},    -1, 'takes no more until an ack');
    $client->rollback;
    is_deeply(
        $client->wait_for_ids(100, ack => 1),
        [ 1 .. 100 ],
        'passes a transaction larger than itself'
    );
    $db->insert(item => 101 .. 120);
    $client->get(1000, timeout => 0);
    $canald->restart;
    is_deeply(
        $canald->client->wait_for_ids(20, ack => 1),
        [ 101 .. 120 ],
        'does not hold up a stop'
    );
    $canald->stop;
};

subtest 'a ring that is full of bytes' => sub {
    my ($canald, $client) =
        fresh_canald('memory.buffer.size' => 1024, 'memory.buffer.memunit' => 16);
    $db->sql("INSERT INTO item VALUES ($_, REPEAT('x', 1000))") for 1 .. 100;
    cmp_ok(
        size_of($client->get(100_000, timeout => 0)->{entries}->@*),
        '<',
        16_384 + 1200,
        'holds no more than its settings allow'
    );
    $client->rollback;
    is_deeply($client->wait_for_ids(100, ack => 1), [ 1 .. 100 ], 'drops nothing');

    my @lengths = (10, 3_000_000, 20_000, 10);
    $db->sql("INSERT INTO item VALUES (200 + $_, REPEAT('$_', $lengths[$_]))") for keys @lengths;
    my $rows = $client->wait_for_rows(4, ack => 1);
    ok($rows->[$_]{pad} eq $_ x $lengths[$_], "passes a row of $lengths[$_] bytes")
        for keys @lengths;
    $canald->stop;
};

done_testing;
