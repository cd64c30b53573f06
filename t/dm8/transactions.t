# DM8's transactions arrive whole, once, in commit order, and without what was undone.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Test::More;

each_view(
    sub (%view) {
        my $db     = new_dm8(%view, SHARE_SCN => 60);
        my $canald = follow($db);
        my $client = $canald->client;
        my ($one, $two) = map { $db->session($_) } qw(one two);

        $one->sql(insert(1));
        $two->sql(insert(2), insert(3));
        $one->sql(insert(4));
        $_->sql('COMMIT') for $two, $one;
        my $entries = $client->entries_with_rows(4, ack => 1);
        is_deeply([ map { $_->{ID} } rows_of($entries)->@* ], [ 2, 3, 1, 4 ], 'commit order');
        like("@{ outline_of($entries) }", qr/^(?:BEGIN (?:INSERT APP.T )+END ?){2}$/, 'framed');

        $one->sql(insert(5), (map { "UPDATE APP.T SET C = $_ WHERE ID = 5" } 1 .. 200), 'COMMIT');
        is_deeply(
            [ map { $_->{C} } $client->wait_for_rows(201, ack => 1)->@* ],
            [ undef, 1 .. 200 ],
            'the order within a transaction'
        );

        for my $when ('the same', 'a later') {
            my $pause = sub { $db->wait_until_mined if $when eq 'a later' };
            $db->set(ARCHIVER => $when eq 'a later' ? 1 : 0);
            $one->sql(insert(10));
            $two->sql('SAVEPOINT FIRST', insert(20));
            $pause->();
            $one->sql('ROLLBACK');
            $two->sql('ROLLBACK TO SAVEPOINT FIRST', insert(21), 'SAVEPOINT S', insert(22));
            $pause->();
            $two->sql('ROLLBACK TO SAVEPOINT S');
            $pause->();
            ok($two->error_of(insert(23, 24, 21)), 'a statement fails half way');
            $two->sql(insert(25));
            $pause->();
            $two->sql('COMMIT');
            $db->set(ARCHIVER => 1);
            is_deeply(ids_through($client, 25), [ 21, 25 ], "rollbacks mined in $when poll");
            $db->sql('DELETE FROM APP.T WHERE ID > 20');
            ids_through($client, 25);
        }

        $one->sql(insert(30));
        for my $kind ('', 'SHARED', 'HOLE', '') {
            $db->sql("STANDIN SWITCH $kind");
            $one->sql(q{UPDATE APP.T SET C = 'x' WHERE ID = 30}) if $kind;
            $db->wait_until_mined;
        }
        $db->sql(insert(31));
        is_deeply(ids_through($client, 31), [31], 'an open transaction holds up no other');
        $client = $canald->restart->client;
        $one->sql(insert(32));
        $db->sql(insert(33));
        is_deeply(ids_through($client, 33), [33], 'nor is that one repeated after a restart');
        $client = $canald->crash_and_restart->client;
        $one->sql(insert(34), 'COMMIT');
        is_deeply(
            [ grep { $_ != 33 } ids_through($client, 34)->@* ],
            [ 30, 30, 30, 32, 34 ],
            'it spans polls, files, a restart and a crash'
        );

        $one->sql(insert(40), 'STANDIN XA COMMIT');
        is_deeply(ids_through($client, 40), [40], 'codes 15 and 38 commit');
        $canald->stop;
    }
);

subtest 'commits that share an SCN' => sub {
    my $db      = new_dm8(SHARE_SCN => 100);
    my $canald  = follow($db);
    my @writers = map { $db->session($_) } 0 .. 3;
    $writers[$_]->sql(insert($_)) for 0 .. 3;
    my %lsns;
    for my $id (2, 0, 3, 1) {
        $db->sql('STANDIN SWITCH SHARED') if $id == 3;
        $writers[$id]->sql('COMMIT');
        $lsns{ $db->lsn } = 1;
        is_deeply(ids_through($canald->client, $id), [$id], 'each comes once');
        $canald->restart if $id != 2;
    }
    is(scalar keys %lsns, 1, 'they did share one');
};

subtest 'a partly acknowledged transaction comes again whole' => sub {
    my $db     = new_dm8();
    my $canald = follow($db, 'memory.batch.mode' => 'ITEMSIZE');
    my $client = $canald->client;
    $db->session('a')->sql(insert(1), 'DELETE FROM APP.T', insert(2), 'COMMIT');
    $client->peek(3);
    $client->wait_for_entries(2, size => 2, ack => 1);
    is_deeply(ids_through($canald->restart->client, 2), [ 1, 1, 2 ], 'from its first row');
};

subtest 'a transaction beyond the budget' => sub {
    my $db     = new_dm8(FILE_BYTES => 500_000);
    my %small  = ('canald.spool.memory.bytes' => 65_536, 'canald.dm8.window.bytes' => 1_000_000);
    my $canald = follow($db, %small);
    $db->session('undone')->sql('STANDIN FILL APP.T 10000 FROM 100000');
    $db->session('big')->sql('STANDIN FILL APP.T 12000', 'COMMIT');
    $db->session('undone')->sql('ROLLBACK');
    $db->sql(insert(0));
    my $ids = ids_through($canald->client, 0);
    ok("@$ids" eq join(' ', 1 .. 12_000, 0), 'passes through the spool, over many windows');
};

if (!skip_if_sanitized('sanitizers use memory of their own')) {
    my $rows   = $ENV{CANALD_TEST_LONG} ? 5_000_000 : 700_000;
    my $db     = new_dm8();
    my $canald = follow($db);
    $db->sql("STANDIN FILL APP.T $rows");
    $canald->client->entries_until(sub ($entries) { row_count($entries) }, size => 2);
    cmp_ok($canald->peak_resident_kb, '<', 64 * 1024, "holding $rows rows takes under 64 MB");
}

subtest 'a backlog of many windows' => sub {
    my $db     = new_dm8(FILE_BYTES => 2000);
    my $canald = follow($db)->stop;
    $db->sql('STANDIN FILL APP.T 300 COMMIT EVERY 7');
    $canald->configure(
        example                   => 'canald.dm8.poll.ms' => 3_600_000,
        'canald.dm8.window.bytes' => 1
    );
    is_deeply(ids_through($canald->start->client, 300), [ 1 .. 300 ], 'is read without pauses');
};

subtest 'many open transactions' => sub {
    my $db      = new_dm8(FILE_BYTES => 3000);
    my $canald  = follow($db, 'canald.dm8.window.bytes' => 1);
    my @writers = map { $db->session($_) } 0 .. 39;
    $writers[$_]->sql(insert($_), 'SAVEPOINT S', insert(100 + $_)) for keys @writers;
    $db->wait_until_mined;
    $_->sql('ROLLBACK TO SAVEPOINT S', 'COMMIT') for reverse @writers;
    is_deeply(ids_through($canald->client, 0), [ reverse 0 .. 39 ], 'end in the opposite order');
};

subtest 'DDL that waits for a COMMIT' => sub {
    my $db     = new_dm8(DDL_AUTO_COMMIT => 0);
    my $canald = follow($db);
    my $writer = $db->session('a');
    $writer->sql('ALTER TABLE APP.T ADD N INT', 'INSERT INTO APP.T VALUES (1, NULL, 2)');
    $db->wait_until_mined;
    $writer->sql('COMMIT', 'ALTER TABLE APP.T RENAME COLUMN N TO M');
    $db->wait_until_mined;
    $writer->sql('ROLLBACK', 'INSERT INTO APP.T VALUES (2, NULL, 3)', 'COMMIT');
    is_deeply([ map { $_->{N} } $canald->client->wait_for_rows(2, ack => 1)->@* ],
        [ 2, 3 ], 'counts for the rows of its transaction, and not at all after a ROLLBACK');
};

done_testing;
