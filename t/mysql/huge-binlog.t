# Offsets beyond 4 GiB, which events and the dump command cannot name. It writes 4.4 GB several times
# over on each server, so it runs only with CANALD_TEST_HUGE=1.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

plan skip_all => 'set CANALD_TEST_HUGE=1 to write a binlog of more than 4 GiB'
    if !$ENV{CANALD_TEST_HUGE};
plan skip_all => 'none of its servers is in use' if !servers(qw(mariadb mysql84));

for my $server (servers(qw(mariadb mysql84))) {
    my $db = start_db($server, schema => 'shop', annotate => 0);
    $db->sql('CREATE TABLE t (id INT PRIMARY KEY)');

    # A virtual column is written to the binlog, but not to the table.
    $db->sql(q{CREATE TABLE pad (size INT, v LONGTEXT AS (REPEAT('x', size)) VIRTUAL)});
    my $canald = start_canald(source => $db, instance => { 'filter.regex' => 'shop\.t' });
    my $client = $canald->client;
    my $file   = $db->position->{file};
    $db->sql('BEGIN; INSERT INTO t VALUES (1)');
    $db->sql('INSERT INTO pad (size) VALUES (4 << 20)') for 1 .. 1050;
    $db->sql('INSERT INTO t VALUES (2); COMMIT');
    my $size = -s $db->data_dir . "/$file";
    cmp_ok($size, '>', 2**32, "$server: the file is longer than 4 GiB");

    my $entries = $client->entries_with_rows(2, timeout => 600);
    my $end     = $entries->[-1]{header};
    is_deeply(ids_of($entries), [ 1, 2 ], 'its transaction arrives');
    my $after = $end->{logfileOffset} + $end->{eventLength};
    ok($after <= $size && $after > $size - 100, 'with whole offsets');
    cmp_ok($canald->peak_resident_kb, '<', 64 * 1024, 'in bounded memory');
    $canald->stop;

    $db->insert('t', 3);
    for my $case ([ $after, 3 ], [ $end->{logfileOffset}, 1 .. 3 ]) {
        my ($offset, @ids) = @$case;
        my %start = ('master.journal.name' => $file, 'master.position' => $offset);
        my $other =
            start_canald(source => $db, instance => { 'filter.regex' => 'shop\.t', %start });
        is_deeply($other->client->wait_for_ids(scalar @ids, timeout => 600),
            \@ids, "a start at $offset");
        $other->stop;
    }
}

done_testing;
