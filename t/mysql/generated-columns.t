# MariaDB logs an UPDATE without its generated columns, and MySQL a partial JSON update without its
# document. These values are therefore read back.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

use Canald::Start;

my $TABLE = 'CREATE TABLE t (id INT PRIMARY KEY, a INT, note TEXT, v INT AS (a + 1) VIRTUAL,'
    . ' s INT AS (a * 2) STORED)';
my $PARTIAL = 'SET binlog_row_value_options = PARTIAL_JSON, binlog_row_image = MINIMAL';

sub started ($db, %settings) {
    my $canald = start_canald(from_here($db, %settings));
    $canald->wait_for_log(qr/reading \S+ from/);
    return $canald;
}

sub after_columns ($client, $count) {
    my @rows =
        map { ($_->{body}{rowDatas} // [])->@* } $client->entries_with_rows($count, ack => 1)->@*;
    delete $_->{updated} for map { $_->{afterColumns}->@* } @rows;
    return [ map { $_->{afterColumns} } @rows ];
}

# An INSERT has every column in the binlog, so it shows what the UPDATE to the same row must give.
sub as_the_log_gives ($db, $values) {
    $db->sql(<<~'END');
        CREATE TABLE kinds (
            k VARBINARY(9), at TIMESTAMP(3), n INT, note VARCHAR(9), PRIMARY KEY (k, at),
            big INT UNSIGNED AS (n + 4000000000), padded INT(6) ZEROFILL AS (n) STORED,
            cost DECIMAL(12,4) AS (n / 7), part FLOAT AS (n / 3), whole DOUBLE AS (n / 3) STORED,
            latin VARCHAR(20) CHARSET latin1 AS (CONCAT('é', n)),
            wide TEXT AS (CONCAT(note, '😀')),
            bytes BINARY(4) AS (UNHEX(HEX(n + 200))), day DATE AS (FROM_DAYS(730000 + n)),
            moment TIMESTAMP(3) AS (at), label ENUM('x', 'y') AS (IF(n > 1, 'y', 'x')),
            bits BIT(9) AS (n), doc JSON AS (JSON_OBJECT('n', n)), none INT AS (NULLIF(n, 5)))
        END
    my $canald = started($db, 'canald.values' => $values, 'canald.timezone' => '+08:00');
    my $client = $canald->client;
    $db->sql(<<~'END');
        INSERT INTO kinds (k, at, n, note) VALUES (x'ff27', '2024-01-02 03:04:05.678', 5, '雪');
        END
    my $inserted = after_columns($client, 1);
    $db->sql(q{UPDATE kinds SET n = 1, k = 'moved'});
    after_columns($client, 1);
    $db->sql(q{UPDATE kinds SET n = 5, k = x'ff27'});
    return is_deeply(after_columns($client, 1), $inserted, "values are the binlog's, as $values");
}

sub selects ($db) {
    return $db->sql(q{SHOW GLOBAL STATUS LIKE 'Com_select'})->[0][1];
}

sub many_rows ($db) {
    $db->sql($TABLE, 'INSERT INTO t (id, a) SELECT seq, seq FROM seq_1_to_3000');
    $db->sql(<<~'END');
        CREATE TABLE large (id INT NOT NULL UNIQUE, n INT, v LONGTEXT AS (REPEAT(n, 1000000)));
        INSERT INTO large (id, n) SELECT seq, 0 FROM seq_1_to_9
        END
    my $canald = started($db);
    my ($client, $before) = ($canald->client, selects($db));
    $db->sql('UPDATE t SET a = a + 1');
    is_deeply(
        $client->wait_for_rows(3000, ack => 1),
        [
            map { { id => $_, a => $_ + 1, note => undef, v => $_ + 2, s => 2 * $_ + 2 } }
                1 .. 3000
        ],
        'every row of a large update has them'
    );
    cmp_ok(selects($db) - $before, '<', 50, 'at many rows to a query');
    $db->sql('UPDATE large SET n = id');
    my @right = grep { $_->{v} eq $_->{id} x 1_000_000 } $client->wait_for_rows(9)->@*;
    return is(scalar @right, 9, 'so have rows that are too large for one read, by a unique key');
}

sub behind ($db) {
    $db->sql($TABLE, 'INSERT INTO t (id, a) VALUES (1, 1), (2, 2)');
    $db->sql('CREATE TABLE gone LIKE t; INSERT INTO gone (id, a) VALUES (3, 3)');
    my $canald = started($db);
    $canald->stop;
    $db->sql(<<~'END');
        UPDATE t SET a = a * 10;
        UPDATE gone SET a = 30;
        DELETE FROM t WHERE id = 2;
        DROP TABLE gone;
        ALTER TABLE t RENAME COLUMN id TO code, RENAME COLUMN v TO w;
        ALTER TABLE t DROP s, DROP note, RENAME TO u
        END
    return is_deeply(
        [ $canald->start->client->wait_for_rows(4)->@[ 0 .. 2 ] ],
        [
            { id => 1, a => 10, note => undef, v => 11 },
            { id => 2, a => 20, note => undef },
            { id => 3, a => 30, note => undef }
        ],
        'they are found through later DDL, and only what is gone is lacking'
    );
}

sub filtered ($db) {
    $db->sql($TABLE, 'INSERT INTO t (id, a) VALUES (1, 1)');
    my $canald = started($db, 'filter.black.field' => 'shop.t:id/note/s');
    $db->sql('UPDATE t SET a = 5');
    return is_deeply($canald->client->wait_for_rows(1), [ { a => 5, v => 6 } ], 'filters hold');
}

sub partial_images ($db) {
    $db->sql($TABLE, q{INSERT INTO t (id, a, note) VALUES (1, 1, 'x')});
    my $canald = started($db);
    my ($client, $session, $n) = ($canald->client, $db->connection, 1);
    for my $image (qw(MINIMAL NOBLOB)) {
        $session->sql("SET binlog_row_image = $image; UPDATE t SET a = " . ++$n);
        is_deeply(
            $client->wait_for_rows(1, ack => 1),
            [ { a => $n, v => $n + 1, s => 2 * $n, $image eq 'NOBLOB' ? (id => 1) : () } ],
            "a $image image has what changed, and gains no other column"
        );
    }
    return;
}

sub migrated ($db) {
    $db->sql($TABLE, 'INSERT INTO t (id, a) VALUES (1, 1)');
    my $canald = started($db, 'filter.regex' => 'shop\.t');
    $canald->stop;
    $db->sql(<<~'END');
        UPDATE t SET a = 5;
        CREATE TABLE _t_new LIKE t;
        ALTER TABLE _t_new ADD n INT FIRST;
        INSERT INTO _t_new (id, a) SELECT id, a FROM t;
        RENAME TABLE t TO _t_old, _t_new TO t;
        DROP TABLE _t_old
        END
    return is($canald->start->client->wait_for_rows(1)->[0]{v},
        6, 'they are found in a copy that has replaced the table');
}

sub granted_by_column ($db) {
    $db->sql($TABLE, <<~'END');
        INSERT INTO t (id, a) VALUES (1, 1);
        CREATE USER narrow IDENTIFIED BY 'narrow';
        GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO narrow;
        GRANT SELECT ON t TO narrow
        END
    my $canald = started($db, dbUsername => 'narrow', dbPassword => 'narrow');
    $db->sql('REVOKE SELECT ON t FROM narrow; GRANT SELECT (id, a, note, s) ON t TO narrow');
    $db->sql('UPDATE t SET a = 5');
    $canald->wait_for_log(qr/Grant SELECT.*black\.field/);
    $db->sql('GRANT SELECT (v) ON t TO narrow');
    return is($canald->client->wait_for_rows(1)->[0]{v}, 6, 'a row waits for a missing grant');
}

sub documents ($db) {
    my $pad = '"pad": "' . 'p' x 60 . '"';
    $db->sql(<<~"END");
        CREATE TABLE t (id INT PRIMARY KEY, a JSON, b JSON, n INT);
        INSERT INTO t VALUES (1, '{"v": 1, $pad}', '[1]', 0), (2, '{"v": 2, $pad}', '[2]', 0)
        END
    my $canald = started($db);
    my ($client, $session) = ($canald->client, $db->connection);
    $session->sql($PARTIAL, q{UPDATE t SET a = JSON_SET(a, '$.v', id + 6)});
    is_deeply(
        $client->wait_for_rows(2, ack => 1),
        [ map { { a => qq({"v": $_, $pad}) } } 7, 8 ],
        'a partial update gives the document, and no other'
    );
    $client->sync;
    $canald->stop;
    $session->sql(q{UPDATE t SET a = JSON_SET(a, '$.v', 0), n = 1 WHERE id = 1});
    $session->sql('UPDATE t SET id = 9 WHERE id = 1');
    $session->sql(q{UPDATE t SET a = JSON_SET(a, '$.v', 5), n = 2 WHERE id = 2});
    $session->sql(q{SET binlog_row_value_options = ''; UPDATE t SET id = 10, b = '[3]' WHERE id = 2});
    $session->sql(q{UPDATE t SET b = '[4]' WHERE id = 10});
    my @rows = $canald->start->client->wait_for_rows(5)->@*;
    is_deeply(
        [ splice @rows, 0, 2 ],
        [ { n => 1 }, { id => 9, a => qq({"v": 0, $pad}), b => '[1]' } ],
        'a row that has moved meanwhile has its documents with its new key'
    );
    return is_deeply(
        \@rows,
        [ { n => 2 }, { id => 10, a => qq({"v": 5, $pad}), b => '[3]' }, { b => '[4]' } ],
        'also if a session without partial updates has moved it, and what is logged stays'
    );
}

# With these delays some commit is always under way, and each is logged well before it is visible.
sub busy_source ($db) {
    $db->sql(<<~'END', <<~'END');
        CREATE TABLE t (id INT PRIMARY KEY, n INT, j JSON);
        INSERT INTO t SELECT *, 0, JSON_ARRAY(0, REPEAT('p', 99))
            FROM (VALUES ROW(1), ROW(2), ROW(3), ROW(4)) AS ids;
        SET GLOBAL sync_binlog = 1, GLOBAL binlog_group_commit_sync_delay = 20000
        END
        CREATE PROCEDURE work (k INT) WHILE IS_USED_LOCK('work') DO
            UPDATE t SET n = n + 1, j = JSON_SET(j, '$[0]', n) WHERE id = k;
            DO SLEEP(RAND() / 50);
        END WHILE
        END
    my $canald  = started($db);
    my @writers = map { $db->connection } 1 .. 4;
    $db->sql(q{DO GET_LOCK('work', 0)});
    $writers[ $_ - 1 ]->submit("$PARTIAL; CALL work($_)") for 1 .. 4;
    my $rows = $canald->client->wait_for_rows(40);
    $db->sql(q{DO RELEASE_LOCK('work')});
    $_->result for @writers;
    my @stale = grep { ($_->{j} =~ /^\[(\d+)/)[0] < $_->{n} } @$rows;
    return is_deeply(\@stale, [], 'no document is older than its update on a busy source');
}

# Both times are 02:30 in Berlin, before and after the clocks go back.
sub ambiguous_key ($db) {
    $db->sql(<<~'END');
        CREATE TABLE t (at TIMESTAMP NOT NULL DEFAULT 0 PRIMARY KEY, a INT, v INT AS (a + 1));
        SET STATEMENT time_zone = '+00:00' FOR
            INSERT INTO t (at, a) VALUES ('2024-10-27 00:30', 1), ('2024-10-27 01:30', 5)
        END
    my $canald = started($db, 'canald.timezone' => 'Europe/Berlin');
    $db->sql('UPDATE t SET a = 2 WHERE a = 1');
    return like($canald->wait_for_stop, coded('key-missing', 'single row'),
        'a row is not given the values of another whose key has the same text');
}

sub without_a_key ($db) {
    $db->sql(
        'CREATE TABLE t (id INT, a INT, v INT AS (a + 1)); INSERT INTO t (id, a) VALUES (1, 1)');
    my $canald  = started($db);
    my $lenient = started($db, 'canald.missing.rows.ignore' => 'shop\.t');
    like($canald->findings, qr/^failed generated columns: .*shop\.t\b.*\bkey\b/m,
        'check foretells that a key is missing');
    is($lenient->ctl('check', 'example')->{status}, 0, 'unless the table may pass');
    $db->sql('UPDATE t SET a = 5');
    like($canald->wait_for_stop, coded('key-missing', qr/shop\.t\b/, 'primary key'), 'a stop');
    is_deeply($lenient->client->wait_for_rows(1), [ { id => 1, a => 5 } ], 'or passes as it is');
    $db->sql('ALTER TABLE t ADD PRIMARY KEY (id)');
    $canald->ctl('resume', 'example');
    return is_deeply(
        $canald->client->wait_for_rows(1),
        [ { id => 1, a => 5, v => 6 } ],
        'a key that is added later serves'
    );
}

sub versioned_without_a_key ($db) {
    $db->sql('CREATE TABLE t (a INT, v INT AS (a + 1)) WITH SYSTEM VERSIONING');
    my $canald = started($db);
    $db->sql('INSERT INTO t (a) VALUES (1); DELETE FROM t');
    return is_deeply(
        [ $canald->client->wait_for_changes(2)->[1]->@{qw(type before)} ],
        [ 'DELETE', { a => 1 } ],
        'a delete that is logged as an update needs no key'
    );
}

# A semi-synchronous source without a replica holds a commit after logging it.
sub logged_but_not_visible ($db) {
    $db->sql($TABLE, 'INSERT INTO t (id, a) VALUES (1, 1)');
    my $canald = started($db);
    $db->sql(<<~'END');
        SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC,
            GLOBAL rpl_semi_sync_master_timeout = 600000, GLOBAL rpl_semi_sync_master_enabled = ON
        END
    my $shows  = sub { $db->sql(q{SHOW GLOBAL STATUS LIKE 'Com_show_status'})->[0][1] };
    my $writer = $db->connection;
    my ($before, $own) = ($shows->(), 0);
    $writer->submit('UPDATE t SET a = 5');
    wait_until('canald to ask twice', sub { $shows->() - $before - ++$own >= 2 });
    $db->sql('SET GLOBAL rpl_semi_sync_master_enabled = OFF');
    $writer->result;
    return is($canald->client->wait_for_rows(1)->[0]{v}, 6, 'the read waits for the commit');
}

each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'shop');
        as_the_log_gives($db->reset_schema, $_) for qw(canal sql);
        $_->($db->reset_schema)
            for \&many_rows, \&behind, \&migrated, \&granted_by_column, \&filtered,
            \&partial_images, \&without_a_key, \&versioned_without_a_key,
            \&logged_but_not_visible, \&ambiguous_key;
    },
    'mariadb118'
);
each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'shop');
        plan skip_all => 'the MariaDB of this system is 11.8 or later' if $db->version >= 110_800;
        partial_images($db);
    },
    'mariadb'
);
each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'shop');
        $_->($db->reset_schema) for \&documents, \&busy_source;
    },
    'mysql84'
);
done_testing;
