# What a large transaction leaves in the spool, and how large its entries are.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use List::Util qw(max);
use Test::More;

# Each is several times the limit on the spool.
sub many ($statement) {
    return join ';', map { $statement =~ s/\?/$_/gr } 1 .. 1500;
}

sub unwanted_tables ($db) {
    $db->sql(<<~'END');
        CREATE TABLE sale (id INT PRIMARY KEY);
        CREATE TABLE x_log (id INT PRIMARY KEY, v VARCHAR(9));
        CREATE TABLE x_line (id INT, FOREIGN KEY (id) REFERENCES x_log (id) ON DELETE CASCADE);
        CREATE TABLE x_audited (id INT);
        CREATE TRIGGER a AFTER INSERT ON x_audited FOR EACH ROW
            INSERT INTO sale SELECT NEW.id + 10 FROM DUAL WHERE NEW.id IN (700, 1500);
        CREATE TABLE x_shelf (id INT PRIMARY KEY, v INT);
        CREATE TABLE box (id INT, FOREIGN KEY (id) REFERENCES x_shelf (id) ON UPDATE CASCADE)
        END
    my $canald = start_canald(
        source   => $db,
        instance => {
            'filter.black.regex'        => 'shop\.x_.*',
            'canald.spool.memory.bytes' => 4096,
            'canald.limit.spool.bytes'  => 64 * 1024,
        }
    );
    my $client = $canald->client;
    $db->sql(
        'BEGIN',
        'INSERT INTO sale VALUES (1)',
        many(q{INSERT INTO x_log VALUES (?, 'new')}),
        'INSERT INTO sale VALUES (2)',
        many(q{SAVEPOINT a; UPDATE x_log SET v = 'old' WHERE id = ?}),
        many('DELETE FROM x_log WHERE id = ?'),
        many('INSERT INTO x_audited VALUES (?)'),
        many('INSERT INTO x_shelf VALUES (?, 0)'),
        'UPDATE x_shelf SET v = 1 WHERE id = 1',
        'INSERT INTO sale VALUES (3)',
        'COMMIT'
    );
    my $entries = $client->entries_with_rows(5, ack => 1);
    is_deeply(ids_of($entries), [ 1, 2, 710, 1510, 3 ], 'their statements do not fill the spool');
    is_deeply(
        [ grep { $_ } map { $_->{body}{sql} } @$entries ],
        [ map { "INSERT INTO sale VALUES ($_)" } 1 .. 3 ],
        'the text of the others stays'
    );

    $db->sql(
        'BEGIN',
        many(q{INSERT INTO x_log VALUES (?, 'new')}),
        'UPDATE x_shelf SET id = -1 WHERE id = 1', 'COMMIT'
    );
    like($canald->wait_for_stop, qr/shop\.box/,
        'a cascade into an included table is still noticed');
    $canald->stop;
    return;
}

sub renamed_table ($db) {
    my $canald = start_canald(source => $db, instance => { 'filter.black.regex' => 'shop\.x_.*' });
    my $client = $canald->client;
    $db->sql('CREATE TABLE x_new (id INT); BEGIN', many('DELETE FROM x_log WHERE id = ?'));
    $db->sql('INSERT INTO x_new VALUES (1); COMMIT; RENAME TABLE x_new TO fresh');
    like($canald->wait_for_stop, qr/RENAME/, 'a table whose rows were dropped is not taken for empty');
    $canald->stop;
    return;
}

# One event has all the rows.
sub sparse_rows ($db) {
    $db->sql('CREATE TABLE sparse (id INT, ' . join(', ', map { "c$_ INT" } 1 .. 200) . ')');
    my $canald = start_canald(source => $db);
    my $client = $canald->client;
    $db->sql('INSERT INTO sparse (id) SELECT seq FROM seq_1_to_500');
    my $entries = $client->entries_with_rows(500, ack => 1);
    is_deeply(ids_of($entries), [ 1 .. 500 ], 'sparse rows arrive');
    cmp_ok(max(map { row_count([$_]) } @$entries), '<', 250, 'in entries of about 1 MiB');
    $canald->stop;
    return;
}

each_server(
    sub ($server) {
        my @options = $server eq 'mariadb' ? '--binlog-row-event-max-size=1M' : '--binlog-rows-query-log-events';
        my $db      = start_db($server, schema => 'shop', options => \@options);
        unwanted_tables($db);
        renamed_table($db);
        sparse_rows($db) if $db->is_mariadb;
    },
    qw(mariadb mysql84)
);

done_testing;
