# Logs that could lead the schema history astray without any row ceasing to fit it.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

use Canald::Start;

my $UUID = '11111111-1111-1111-1111-111111111111';

# Runs each statement as a transaction of another origin, and returns the set of those.
sub from_elsewhere ($db, @statements) {
    state %count;
    my $connection = $db->connection;
    for my $sql (@statements) {
        my $n = ++$count{ $db->name };
        $connection->sql(
            $db->is_mariadb
            ? "SET gtid_domain_id = 7, server_id = 7, gtid_seq_no = $n"
            : "SET gtid_next = '$UUID:$n'",
            $sql
        );
    }
    return ($db->is_mariadb ? '7-7-' : "$UUID:1-") . $count{ $db->name };
}

sub set_ahead_of_its_place ($db) {
    $db->sql('CREATE TABLE t (old INT); CREATE TABLE u (a INT, b INT)');
    my $before = $db->position->{gtid};
    $db->sql('INSERT INTO t VALUES (1)');
    from_elsewhere($db, 'ALTER TABLE t RENAME COLUMN old TO new', 'INSERT INTO t VALUES (-1)');
    $db->sql('INSERT INTO t VALUES (2); FLUSH BINARY LOGS');
    my $ahead = from_elsewhere(
        $db,
        'ALTER TABLE t RENAME TO v',
        'ALTER TABLE u MODIFY b INT FIRST',
        'CREATE TABLE t (fresh INT)'
    );
    $db->sql('INSERT INTO v VALUES (3); INSERT INTO u VALUES (4, 5); INSERT INTO t VALUES (6)');
    my @rows = ({ old => 1 }, { new => 2 }, { new => 3 }, { b => 4, a => 5 }, { fresh => 6 });

    my $canald = start_canald(
        source   => $db,
        instance => { gtidon => 'true', 'master.gtid' => "$before,$ahead", 'memory.batch.mode' => 'ITEMSIZE' }
    );
    my $client  = $canald->client;
    my $entries = $client->peek(5);
    is_deeply(rows_of($entries), \@rows,
        'DDL in the start set counts from its position in the binlog');
    is_deeply([ grep { !/^(?:BEGIN|END|INSERT)/ } outline_of($entries)->@* ], [], 'and is not delivered');
    like($entries->[0]{header}{gtid}, qr/\Q$ahead\E/, 'entries carry the whole set');
    $client->entries_with_rows(1, size => 3, ack => 1);
    $client->sync;
    $canald->restart;
    is_deeply($canald->client->wait_for_rows(4), [ @rows[ 1 .. 4 ] ], 'also after a restart before it');
    $canald->stop;
    return;
}

sub binary_client ($db, $client) {
    $db->connection->sql(
        'SET NAMES binary',
        q{CREATE TABLE `表` (`名` INT, e ENUM('男', 'é')) CHARSET utf8mb4},
        'CREATE TABLE plain (a INT); ALTER TABLE plain CHANGE a `城` INT'
    );
    $db->sql('INSERT INTO plain VALUES (1); INSERT INTO `表` VALUES (2, 2)');
    my $entries = $client->entries_with_rows(2, ack => 1);
    is_deeply(rows_of($entries), [ { '城' => 1 }, { '名' => 2, e => 'é' } ], 'a binary client writes UTF-8');
    is(outline_of($entries)->[0], 'CREATE shop.表', 'in the names of tables too');
    return;
}

sub view_in_the_way ($db, $client) {
    $db->sql('CREATE VIEW seen AS SELECT 1; CREATE TABLE IF NOT EXISTS seen (old INT); DROP VIEW seen;
        CREATE TABLE IF NOT EXISTS seen (new INT)');
    note $@ if !eval { $db->sql('CREATE VIEW other AS SELECT 1; DROP VIEW IF EXISTS other, seen'); 1 };
    $db->sql('INSERT INTO seen VALUES (1)');
    is_deeply($client->wait_for_rows(1, ack => 1), [ { new => 1 } ],
        'a CREATE TABLE that met a view made no table, and DROP VIEW drops none');
    return;
}

sub failed_replacement ($db, $client) {
    $db->sql('CREATE TABLE lost (old INT)');
    my $done = eval { $db->sql('CREATE OR REPLACE TABLE lost (x INT PRIMARY KEY) SELECT 1 x UNION ALL SELECT 1'); 1 };
    ok(!$done, 'a CREATE OR REPLACE fails');
    $db->sql('CREATE TABLE IF NOT EXISTS lost (new INT); INSERT INTO lost VALUES (1)');
    my $entries = $client->entries_with_rows(1, ack => 1);
    is_deeply(
        outline_of($entries),
        [ (map { "$_ shop.lost" } qw(CREATE ERASE CREATE)), 'BEGIN', 'INSERT shop.lost', 'END' ],
        'the DROP that it did is not rolled back'
    );
    is_deeply(rows_of($entries), [ { new => 1 } ], 'so the next table of that name has its own columns');
    return;
}

sub other_objects ($db, $client) {
    $db->sql('CREATE TABLE kept (a INT); DROP SEQUENCE IF EXISTS kept');
    for my $rollback ('ROLLBACK', 'ROLLBACK TO s; ROLLBACK TO r; COMMIT') {
        $db->connection->sql(
            "SET binlog_format = MIXED; BEGIN; SAVEPOINT r; SAVEPOINT s;
            /* scratch */ create temporary table kept (a INT); $rollback;
            ALTER TABLE kept CHANGE a z INT; DROP TEMPORARY TABLE kept"
        );
        $db->sql('INSERT INTO kept VALUES (1)');
        is_deeply($client->wait_for_rows(1, ack => 1), [ { a => 1 } ],
            "DDL on a sequence or a temporary table leaves its namesake alone: $rollback");
    }
    return;
}

sub savepoint_in_other_case ($db, $client) {
    $db->sql('CREATE TABLE pay (id INT); CREATE TEMPORARY TABLE note (id INT) ENGINE = MyISAM');
    $db->sql('BEGIN; INSERT INTO pay VALUES (1); SAVEPOINT `É`; INSERT INTO pay VALUES (2);
        INSERT INTO note VALUES (0); ROLLBACK TO `é`; INSERT INTO pay VALUES (3); COMMIT');
    ok((grep { $_->{Info} =~ /^ROLLBACK TO/ } $db->events->@*), 'a rollback to a savepoint is logged');
    is_deeply($client->wait_for_ids(2, ack => 1), [ 1, 3 ], 'its name has no case, beyond ASCII too');
    return;
}

each_server(
    sub ($server) {
        my $db     = start_db($server, schema => 'shop', gtid => 1, annotate => 0);
        my $canald = start_canald(from_here($db, 'canald.values' => 'sql'));
        $canald->wait_for_log(qr/reading .* from/);
        my $client = $canald->client;
        binary_client($db, $client);
        view_in_the_way($db, $client);
        if ($db->is_mariadb) {
            $_->($db, $client) for \&failed_replacement, \&other_objects, \&savepoint_in_other_case;
        }
        $canald->stop;
        set_ahead_of_its_place($db);
    },
    qw(mariadb mysql84)
);

done_testing;
