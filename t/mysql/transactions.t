# What the binlog holds but a client must not see, or must not see yet: rollbacks, savepoints and
# XA.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

# Everything up to a row that is written now, without that row's transaction.
sub entries_so_far ($db, $client) {
    state $mark = 0;
    $db->insert('mark', ++$mark);
    my $entries = $client->entries_until(
        sub ($got) { join(',', outline_of($got)->@*) =~ /INSERT fc\.mark,END\z/ }, ack => 1);
    return [ $entries->@[ 0 .. $#$entries - 3 ] ];
}

sub rows_in ($entries, $table) {
    return [ map { $_->{after}{id} } grep { $_->{table} eq $table } changes_of($entries)->@* ];
}

sub prepare ($connection, $xid, @ids) {
    $connection->sql(join ';', "XA START '$xid'", (map { "INSERT INTO pay VALUES ($_)" } @ids),
        "XA END '$xid'", "XA PREPARE '$xid'");
    return $connection;
}

sub test_xa ($db, $canald) {
    my $client = $canald->client;
    for my $restart (0, 1) {
        $db->sql('DELETE FROM pay');
        entries_so_far($db, $client);
        prepare($db->connection, 'p1', 1)->sql(q{XA ROLLBACK 'p1'});
        my $held = prepare($db->connection, 'p2', 2);
        is_deeply(entries_so_far($db, $client), [], 'nothing comes before the commit');
        $client = $canald->restart && $canald->client if $restart;
        $held->sql(q{XA COMMIT 'p2'});
        my $entries = entries_so_far($db, $client);
        is_deeply(
            outline_of($entries),
            [ 'BEGIN', 'INSERT fc.pay', 'END', 'XACOMMIT' ],
            "the commit releases it, restart=$restart"
        );
        is_deeply(ids_of($entries), [2], 'with its own row');
        is_deeply(
            [ map { props_of($_->{body})->{XA_XID} } @$entries ],
            [ map { $_ ? q{ X'7032',X'',1} : undef } 1, 0, 1, 1 ],
            'and its XID'
        );
    }

    my @held = map { prepare($db->connection, "x$_", $_) } 11 .. 13;
    $db->sql('FLUSH BINARY LOGS; INSERT INTO pay VALUES (14); FLUSH BINARY LOGS');
    $held[2]->sql(q{XA COMMIT 'x13'});
    is_deeply(ids_of(entries_so_far($db, $client)), [ 14, 13 ], 'commit order decides');
    $canald->restart;
    $client = $canald->client;
    $held[1]->sql(q{XA ROLLBACK 'x12'});
    $held[0]->sql(q{XA COMMIT 'x11'});
    $held[0]->sql(q{XA START 'x11'; INSERT INTO pay VALUES (15); XA END 'x11'});
    $held[0]->sql(q{XA COMMIT 'x11' ONE PHASE});
    is_deeply(ids_of(entries_so_far($db, $client)), [ 11, 15 ], 'across files and a restart');

    my $early = prepare($db->connection, 'early', 16);
    $db->sql('FLUSH BINARY LOGS');
    my $late = start_canald(source => $db);
    my $new  = $late->client;
    $early->sql(q{XA COMMIT 'early'});
    is_deeply($new->wait_for_ids(1), [16], 'one prepared before the first start is searched for');
    $late->stop;
    entries_so_far($db, $client);
    return;
}

sub test_rollbacks ($db, $canald) {
    my $client = $canald->client;
    my %cases  = (
        'a savepoint in a mixed transaction' => 'BEGIN; +pay 1; SAVEPOINT a; +pay 2; +plain 2;
            ROLLBACK TO a; +pay 3; COMMIT',
        'nested and repeated savepoints' => 'BEGIN; +pay 1; +plain 1; SAVEPOINT `A b`; +pay 2;
            SAVEPOINT c; +pay 3; ROLLBACK TO c; +pay 4; SAVEPOINT c; +pay 5; ROLLBACK TO `a B`;
            +pay 6; ROLLBACK TO `A b`; +pay 7; SAVEPOINT c; +pay 8; RELEASE SAVEPOINT c; COMMIT',
        'a savepoint before any change' => 'BEGIN; SAVEPOINT a; +pay 1; +plain 1; ROLLBACK TO a;
            +pay 2; COMMIT',
        'a rollback of a mixed transaction' => 'BEGIN; +pay 1; +plain 1; +pay 2; ROLLBACK',
        'a rollback after a temporary table' => 'BEGIN; +pay 1; CREATE TEMPORARY TABLE tmp (id INT);
            +pay 2; DROP TEMPORARY TABLE tmp; +pay 3; ROLLBACK; +pay 4',
        'a trigger on another engine' => 'BEGIN; +pay 1; SAVEPOINT a; +audited 1; ROLLBACK TO a;
            COMMIT; BEGIN; +audited 2; +pay 2; ROLLBACK',
    );
    for my $engine ('MyISAM', $db->is_mariadb ? 'Aria' : ()) {
        $db->sql("ALTER TABLE plain ENGINE = $engine");
        for my $name (sort keys %cases) {
            next if $engine eq 'Aria' && $name =~ /nested/;    # it refuses to be in a savepoint
            $db->sql('TRUNCATE pay; TRUNCATE plain; TRUNCATE audited');
            $db->sql($cases{$name} =~ s/\+(\w+) (\d+)/INSERT INTO $1 VALUES ($2)/gr);
            my $entries = entries_so_far($db, $client);
            my @tables  = qw(pay plain audited);
            is_deeply(
                [ map { rows_in($entries, $_) } @tables ],
                [ map { [ map { $_->[0] } $db->sql("SELECT id FROM $_ ORDER BY id")->@* ] } @tables ],
                "$engine, $name: the rows delivered are those that stayed"
            );
        }
    }
    return;
}

sub test_statements ($db, $canald) {
    my $client = $canald->client;
    $db->sql('CREATE TABLE note (id INT AUTO_INCREMENT PRIMARY KEY, v VARCHAR(40))');
    entries_so_far($db, $client);
    $db->connection->sql(q{SET binlog_format = STATEMENT, @s = '雪', @d = 1.50, @f = 1e10, @i = -3;
        INSERT INTO note (v) VALUES (CONCAT(@s, @d, @f, @i, IFNULL(@n, '')))});
    my @bodies = map { $_->{body} } grep { $_->{body}{sql} } entries_so_far($db, $client)->@*;
    my $change = pop @bodies;
    is_deeply(
        [ sort map { $_->{sql} } @bodies ],
        [
            'SET @d := 1.50', 'SET @f := 1.0E10', 'SET @i := -3', 'SET @n := NULL',
            q{SET @s := '雪'}, 'SET INSERT_ID = 1'
        ],
        'the values that a statement depends on'
    );
    is_deeply([ $change->@{qw(eventType isDdl rowDatas)} ], [ 'INSERT', 0, [] ], 'the statement');
    my $warning = mentions(' warning ', qw(canald.missing.rows.ignore fc.note binlog_format));
    ok($canald->wait_for_log($warning), 'with a warning');
    return;
}

sub test_spool ($db) {
    my $canald = start_canald(
        source   => $db,
        instance => { 'canald.spool.memory.bytes' => 65536, 'filter.black.regex' => 'fc\.noise' }
    );
    my $client = $canald->client;
    my $fill   = sub ($table, $from) {
        join ';', map { "INSERT INTO $table VALUES ($_, REPEAT('x', 300000))" } $from .. $from + 4;
    };
    $db->sql('CREATE TABLE big (id INT PRIMARY KEY, v MEDIUMTEXT); CREATE TABLE noise LIKE big');
    my $held = $db->connection;
    $held->sql(join ';', q{XA START 'big'}, $fill->('big', 100), q{XA END 'big'; XA PREPARE 'big'});
    $db->sql(join ';', 'BEGIN', $fill->('big', 1), $fill->('noise', 1), 'SAVEPOINT a',
        $fill->('big', 11), 'INSERT INTO plain VALUES (99); ROLLBACK TO a', $fill->('big', 21),
        'COMMIT');
    $held->sql(q{XA COMMIT 'big'});
    my $entries = entries_so_far($db, $client);
    is_deeply(rows_in($entries, 'big'), [ 1 .. 5, 21 .. 25, 100 .. 104 ], 'held work goes to disk');
    is(scalar(grep { ($_->{v} // '') eq 'x' x 300_000 } rows_of($entries)->@*), 15, 'and is whole');
    $canald->stop;

    $canald->configure('example', 'canald.limit.spool.bytes' => 1 << 20);
    $canald->start;
    $db->sql(join ';', 'BEGIN', $fill->('big', 31), 'COMMIT');
    like($canald->wait_for_stop, qr/canald\.limit\.spool\.bytes/, 'its limit names the setting');
    $canald->stop;
    return;
}

sub test_compression ($db, $canald) {
    my $client = $canald->client;
    $db->sql('CREATE TABLE memo (id INT PRIMARY KEY, body TEXT)');
    entries_so_far($db, $client);
    $db->connection->sql(q{SET binlog_transaction_compression = ON; BEGIN;
        INSERT INTO memo VALUES (1, REPEAT('a', 4000)); INSERT INTO memo VALUES (2, REPEAT('b', 4000));
        COMMIT});
    my $entries = $client->entries_with_rows(2, ack => 1);
    my ($payload) = grep { $_->{Event_type} eq 'Transaction_payload' } $db->events->@*;
    is_deeply(outline_of($entries), [ 'BEGIN', ('INSERT fc.memo') x 2, 'END' ], 'one pair');
    is_deeply([ map { $_->{body} } rows_of($entries)->@* ], [ 'a' x 4000, 'b' x 4000 ], 'its rows');
    is_deeply([ map { $_->{header}{logfileOffset} } @$entries ], [ ($payload->{Pos}) x 4 ], 'offsets');
    $db->sql(q{INSERT INTO memo VALUES (3, 'plain')});
    $client->sync;
    $canald->restart;
    is_deeply($canald->client->wait_for_ids(1, ack => 1), [3], 'it stays acknowledged');
    return;
}

for my $server (servers()) {
    subtest $server => sub {
        my @plain = $server eq 'mysql96' ? qw(--gtid-mode=OFF --enforce-gtid-consistency=OFF) : ();
        my $db = start_db($server, schema => 'fc', annotate => 0, options => \@plain);
        $db->sql("CREATE TABLE $_ (id INT PRIMARY KEY)") for qw(pay mark audited);
        $db->sql('CREATE TABLE plain (id INT PRIMARY KEY) ENGINE = MyISAM');
        $db->sql('CREATE TRIGGER a AFTER INSERT ON audited FOR EACH ROW INSERT INTO plain VALUES (NEW.id)');
        my $canald = start_canald(source => $db, instance => { 'canald.missing.rows.ignore' => 'fc\.note' });
        test_xa($db, $canald);
        test_rollbacks($db, $canald);
        test_statements($db, $canald);
        test_compression($db, $canald) if !$db->is_mariadb && $db->version >= 80020;
        $canald->stop;
        test_spool($db);
    };
}

done_testing;
