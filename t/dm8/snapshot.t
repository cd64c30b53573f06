# Snapshots of DM8's tables, with flashback and without.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use List::Util qw(any pairs uniq);
use Test::More;

my $ROWS = 'canald.snapshot.chunk.rows';

sub each_way ($name, $code) {
    subtest("$name, without flashback" => $code, ENABLE_FLASHBACK => 0);
    subtest("$name, with flashback"    => $code, ENABLE_FLASHBACK => 1);
    return;
}

sub request ($canald, @arguments) {
    my $result = $canald->ctl(qw(snapshot example), @arguments);
    $result->{status} == 0 or die "the request is refused: $result->{err}\n";
    return;
}

sub snapshots_left ($canald) {
    return grep { !$_->{ended} } $canald->snapshots->@*;
}

sub change_or_statement ($entry) {
    return changes_of([$entry])->@* if !$entry->{body}{sql};
    return { type => 'DDL', table => $entry->{header}{tableName}, after => {} };
}

# Every change until the snapshots have ended.
sub changes_to_end ($db, $canald, $client) {
    state $last = 1_000_000;
    my @entries;
    my $take = sub {
        my $batch = $client->get(1000, timeout => 10);
        $client->ack($batch->{id}) if $batch->{id} > 0;
        push @entries, $batch->{entries}->@*;
    };
    wait_until('the snapshot to end', sub { $take->(); !snapshots_left($canald) });
    $db->sql(insert(++$last));
    wait_until('a later row', sub { $take->(); any { ($_->{ID} // '') eq $last } rows_of(\@entries)->@* });
    return [ grep { $_->{table} ne 'T' } map { change_or_statement($_) } @entries ];
}

sub snapshot_rows ($db, $canald, $client, @arguments) {
    request($canald, @arguments);
    return [ map { $_->{after} } changes_to_end($db, $canald, $client)->@* ];
}

sub fill ($db, $name, $count) {
    return $db->sql(
        "CREATE TABLE APP.$name (ID INT PRIMARY KEY, A INT, B INT)",
        "INSERT INTO APP.$name VALUES " . join ', ',
        map { "($_, $_, -$_)" } 1 .. $count
    );
}

sub columns_of ($entries) {
    return [ map { $_->{afterColumns} } map { ($_->{body}{rowDatas} // [])->@* } @$entries ];
}

# A type, and values in any order. Each type that can be a key is tried as one.
my @TYPES = pairs(
    BIT             => [ 0, 1 ],
    BIGINT          => [qw(-9223372036854775808 9223372036854775807 9223372036854775806 0 10 9)],
    'DECIMAL(38,4)' => [ qw(-0.5 0 100 10.10 9.9999), '9' x 34 . '.1', '9' x 34 . '.2' ],
    REAL            => [qw(0.1 -1.5 16777216 1E-45 3.4028235E38 0)],
    DOUBLE => [qw(0.1 0.30000000000000004 -1E-7 5E-324 1.7976931348623157E308 100 3.14159)],
    'CHAR(6)'     => [ q{'a'}, q{'a b'}, q{' a'}, q{''}, q{'文'} ],
    'VARCHAR(30)' =>
        [ q{''}, q{'a'}, q{'A'}, q{'a '}, "'a\0b'", q{'x'' OR ''1''=''1'}, q{'1.50'}, q{'😀'} ],
    'BINARY(3)'    => [qw(0x00 0xFF 0x0001)],
    'VARBINARY(9)' => [ q{''}, qw(0x00 0x0000 0x27 0x80FF) ],
    DATE           => [qw('0001-01-01' '0033-10-20' '2026-03-04' '-0100-01-01')],
    'TIME(6)'      => [qw('00:00:00' '10:20:30.5' '10:20:30.000001')],
    'TIMESTAMP(9)' => [ q{'2026-03-04 05:06:00'}, q{'0999-03-04 05:06:07.123456789'} ],
    'TIME(3) WITH TIME ZONE'       => [ q{'03:04:05.10 +05:45'}, q{'04:04:00 +05:45'} ],
    'TIMESTAMP(6) WITH TIME ZONE'  => [ q{'2026-03-04 05:06:07.10 -08:00'}, q{'2027-01-01'} ],
    'INTERVAL DAY(3) TO SECOND(6)' => [ q{'1 2:3:4.5'}, q{'-1 0:0:0'} ],
    CLOB => [ q{''}, q{'示例'}, q{REPEAT('x', 900)}, q{REPEAT('x', 901)}, 'NULL' ],
    BLOB => [ q{''}, '0x00FF', '0x' . 'AB' x 900, '0x' . 'AB' x 901, 'NULL' ],
);

each_way 'every type' => sub (%way) {
    my $db     = new_dm8(%way);
    my $canald = follow($db, $ROWS => 3);
    my $client = $canald->client;
    for my $n (keys @TYPES) {
        my ($type, $values) = $TYPES[$n]->@*;
        my $key = $type =~ /LOB/ ? 'N' : 'V, N';
        my @rows = map { ("(${_}1, $values->[$_], NULL)", "(${_}2, $values->[$_], $values->[$_])") }
            keys @$values;
        $db->sql(
            "CREATE TABLE APP.V$n (N INT, V $type, W $type, PRIMARY KEY ($key))",
            "INSERT INTO APP.V$n VALUES " . join ', ', @rows
        );
        my $logged = columns_of($client->entries_with_rows(scalar @rows, ack => 1));
        request($canald, "APP.V$n");
        my $read = columns_of($client->entries_with_rows(scalar @rows, ack => 1));
        is_deeply([ sort { $a->[0]{value} <=> $b->[0]{value} } @$read ], $logged, $type);
    }
    is_deeply(changes_to_end($db, $canald, $client), [], 'and no row came twice');
};

each_way 'rows that are appended faster than they are read' => sub (%way) {
    my $db = new_dm8(%way);
    fill($db, 'A', 6);
    my $canald = follow($db);
    my $client = $canald->client;
    my $last   = 100;
    request($canald, qw(APP.A --rate 5));
    wait_until(
        'the snapshot to end',
        sub {
            my ($snapshot) = snapshots_left($canald) or return 1;
            $db->sql('INSERT INTO APP.A VALUES (' . ++$last . ', 0, 0)')
                while $last < 102 + 2 * $snapshot->{sent_rows};
            return 0;
        }
    );
    my @ids = uniq map { $_->{after}{ID} } changes_to_end($db, $canald, $client)->@*;
    is_deeply([ sort { $a <=> $b } @ids ], [ 1 .. 6, 101 .. $last ], 'do not keep it from ending');
};

each_way 'choosing rows' => sub (%way) {
    my $db = new_dm8(%way);
    fill($db, $_, 25) for qw(A B), '"MLOG$_A"';
    $db->sql('CREATE SCHEMA OTHER', 'CREATE TABLE OTHER.O (ID INT)', 'INSERT INTO OTHER.O VALUES (1)');
    my %keys   = ('filter.regex' => 'APP\..*', 'filter.black.field' => 'APP.B:A');
    my $canald = follow($db, %keys, $ROWS => 4, 'canald.snapshot' => 'initial');
    my $client = $canald->client;
    my $initial = changes_to_end($db, $canald, $client);
    is_deeply(
        [ map { "$_->{type} $_->{table} @{[ sort keys $_->{after}->%* ]} $_->{after}{ID}" } @$initial ],
        [ (map { "INSERT A A B ID $_" } 1 .. 25), map { "INSERT B B ID $_" } 1 .. 25 ],
        'an initial snapshot respects the filters, and leaves internal tables out'
    );
    my $rows = snapshot_rows($db, $canald, $client, 'APP.A', '--where', 'A IN (4, 5) OR B = -23');
    is_deeply([ map { $_->{ID} } @$rows ], [ 4, 5, 23 ], 'a condition');

    $db->sql('CREATE TABLE APP.C AS SELECT * FROM APP.A WHERE ID < 0');
    $client->entries_through(qr/CREATE TABLE/, ack => 1);
    is_deeply(snapshot_rows($db, $canald, $client, 'APP.C'), [], 'an empty table from a query');

    like($canald->ctl(qw(snapshot example), @$_[ 1 .. $#$_ ])->{err}, $_->[0], "refused: $_->[-1]")
        for [ qr/NOWHERE/, 'APP.NOWHERE' ], [ qr/-2111/, 'APP.A', '--where', 'Z = 1' ],
        [ qr/-2007/, 'APP.A', '--where', 'A = = 1' ];
    $db->sql('REVOKE SELECT ANY TABLE FROM CANAL');
    like($canald->ctl(qw(snapshot example APP.A))->{err}, qr/SELECT on/, 'refused: no grant');
    $db->sql(insert(1));
    is_deeply(ids_through($client, 1), [1], 'the stream carries on');
};

subtest 'LOBs that are read back' => sub {
    my $db = new_dm8();
    $db->sql('CREATE TABLE APP.L (ID INT PRIMARY KEY, C CLOB)',
        map { "INSERT INTO APP.L VALUES ($_, REPEAT('文', 100000))" } 1 .. 6);
    my $canald = follow($db, 'canald.dm8.read.lobs' => 'true', 'canald.snapshot.chunk.bytes' => 500_000);
    my $rows = snapshot_rows($db, $canald, $canald->client, 'APP.L');
    is_deeply([ map { $_->{C} eq '文' x 100_000 && $_->{ID} } @$rows ], [ 1 .. 6 ], 'come whole');
};

subtest 'a hidden LOB' => sub {
    my $db = new_dm8();
    $db->sql('CREATE TABLE APP.L (C CLOB, ID INT PRIMARY KEY, N INT)',
        map { "INSERT INTO APP.L VALUES ('x' || 0xFF, $_, 7)" } 1 .. 3);
    my $canald = follow($db, 'filter.black.field' => 'APP.L:C', $ROWS => 2);
    is_deeply(
        snapshot_rows($db, $canald, $canald->client, 'APP.L'),
        [ map { { ID => $_, N => 7 } } 1 .. 3 ],
        'is not read, and so need not be UTF-8'
    );
};

# Runs statements while the snapshot's first SELECT is on its way to the server.
sub overtake ($db, $canald, $table, @statements) {
    $db->wait_for_reader;
    $db->set(HANG_ON => qq{"B" FROM "APP"."$table"});
    request($canald, "APP.$table");
    $db->wait_for_note('hung');
    $db->sql(@statements);
    return $db->set(HANG_ON => '');
}

sub outline ($changes) {
    return [ map { join ' ', $_->{type}, map { $_ // '-' } ($_->{after} // $_->{before})->@{qw(ID A B)} } @$changes ];
}

each_way 'changes during a read' => sub (%way) {
    my $db = new_dm8(%way, SHARE_SCN => 0);
    fill($db, $_, 3) for qw(A B C D);
    my $canald = follow($db);
    my $client = $canald->client;
    my $so_far = sub { outline(changes_to_end($db, $canald, $client)) };

    overtake($db, $canald, 'A', map { s/@/APP.A/r } 'UPDATE @ SET A = 7 WHERE ID = 1',
        'DELETE FROM @ WHERE ID = 2', 'UPDATE @ SET ID = 0 WHERE ID = 3');

    # The redo log waits only so long for a read, so the rows may come after any number of the
    # changes.
    my @log    = ('UPDATE 1 7 -1', 'DELETE 2 2 -2', 'UPDATE 0 3 -3');
    my @states = (
        [ '1 1 -1', '2 2 -2', '3 3 -3' ],
        [ '1 7 -1', '2 2 -2', '3 3 -3' ],
        [ '1 7 -1', '3 3 -3' ],
        [ '1 7 -1', '0 3 -3' ]
    );
    my (@changes, @stale);
    my @got = $so_far->()->@*;
    for my $line (@got) {
        if    ($line !~ /^INSERT/)                                { push @changes, $line }
        elsif (!any { "INSERT $_" eq $line } $states[@changes]->@*) { push @stale,   $line }
    }
    is_deeply(\@changes, \@log, 'the redo log comes in its order');
    is_deeply(\@stale,   [],    'and each row as it stands at its position in the stream');
    if (!$way{ENABLE_FLASHBACK}) {
        is_deeply([ @got[ 0 .. 2 ] ], \@log, 'the redo log comes first');
    }
    elsif ($got[0] ne $log[0]) {
        is_deeply(\@got, [ (map { "INSERT $_" } $states[0]->@*), @log ], 'old rows come first');
    }

    overtake($db, $canald, 'B', map { "ALTER TABLE APP.B RENAME COLUMN $_" } 'A TO X', 'B TO A', 'X TO B');
    is_deeply(
        $so_far->(),
        [ ('DDL - - -') x 3, map { "INSERT $_ -$_ $_" } 1 .. 3 ],
        'columns change their names'
    );

    overtake($db, $canald, 'D', map { "ALTER TABLE APP.D $_" } 'DROP COLUMN A',
        'RENAME COLUMN B TO A', 'ADD COLUMN B INT');
    is_deeply(
        $so_far->(),
        [ ('DDL - - -') x 3, map { "INSERT $_ -$_ -" } 1 .. 3 ],
        'a column takes the name and the position of another'
    );

    overtake($db, $canald, 'C', 'ALTER TABLE APP.C DROP COLUMN A');
    is_deeply($so_far->(), [ 'DDL - - -', map { "INSERT $_ - -$_" } 1 .. 3 ], 'a column goes');
};

each_way 'a table without a key' => sub (%way) {
    my $db = new_dm8(%way);
    $db->sql('CREATE TABLE APP.K (ID INT, A INT, B INT)',
        'INSERT INTO APP.K VALUES (1, 1, 1), (1, 1, 1), (2, 2, 2), (3, 3, 3)');
    my $canald = follow($db);
    my $client = $canald->client;
    $db->set(HANG_ON => '"B" FROM "APP"."K"');
    request($canald, 'APP.K');
    $db->wait_for_note('hung');
    $db->sql(
        'INSERT INTO APP.K VALUES (1, 1, 1)',
        'DELETE FROM APP.K WHERE ID = 2',
        'UPDATE APP.K SET A = 7 WHERE ID = 3'
    );
    is(row_count($client->entries_with_rows(3, ack => 1)), 3, 'the redo log flows during its read');
    $db->set(HANG_ON => '');
    is_deeply(
        [ sort(outline(changes_to_end($db, $canald, $client))->@*) ],
        [ ('INSERT 1 1 1') x 3, 'INSERT 3 7 3' ],
        'and it comes as it stands at that point of the stream'
    );
};

each_way 'a table with LOBs and without a key' => sub (%way) {
    my $db = new_dm8(%way);
    $db->sql('CREATE TABLE APP.K (ID INT, A CLOB, B INT)',
        q{INSERT INTO APP.K VALUES (1, 'a', 0), (1, 'b', 0), (2, 'c', 0), (2, 'c', 0), (3, 'd', 0)});
    my $canald = follow($db);
    my $client = $canald->client;
    my $during = sub ($count, @statements) {
        unlink "$db->{dir}/hung";
        $db->set(HANG_ON => '"B" FROM "APP"."K"');
        request($canald, 'APP.K');
        $db->wait_for_note('hung');
        $db->sql(@statements);
        $client->entries_with_rows($count, ack => 1);
        $db->set(HANG_ON => '');
        return [ sort(outline(changes_to_end($db, $canald, $client))->@*) ];
    };
    is_deeply(
        $during->(
            6,
            q{INSERT INTO APP.K VALUES (4, 'e', 0), (5, 'f', 0)},
            'DELETE FROM APP.K WHERE ID IN (2, 4)',
            q{INSERT INTO APP.K VALUES (2, 'g', 0)}
        ),
        [ map { "INSERT $_ 0" } '1 a', '1 b', '2 g', '3 d', '5 f' ],
        'a DELETE, which lacks the LOB, takes its row from those to be sent'
    );
    unlike($canald->log_text, phrase('read again'), 'without starting again');
    return if !$way{ENABLE_FLASHBACK};    # only then does the read show both rows
    is_deeply(
        $during->(1, q{DELETE FROM APP.K WHERE ID = 1 AND A = 'a'}),
        [ map { "INSERT $_ 0" } '1 b', '2 g', '3 d', '5 f' ],
        'also of rows that differ only in their LOBs'
    );
    like($canald->log_text, qr/read again.*primary key/, 'by starting again');
};

subtest 'a table with LOBs and without a key, while it is sent' => sub {
    my $db = new_dm8();
    $db->sql('CREATE TABLE APP.K (ID INT, A CLOB, B INT)',
        'INSERT INTO APP.K VALUES ' . join ', ', map { "($_, 'v$_', 0)" } 1 .. 50, 0);
    my $canald = follow($db, $ROWS => 1);
    my $client = $canald->client;
    request($canald, qw(APP.K --rate 1));
    my $first = $client->wait_for_rows(1, ack => 1);
    $db->sql('DELETE FROM APP.K WHERE ID > 0');
    my $changes = join '', map { "$_;" } outline(changes_to_end($db, $canald, $client))->@*;

    # The rows are sent in any order, so the one that remains may have come before the DELETE.
    my $early = grep({ $_->{ID} == 0 } @$first) + ($changes =~ /INSERT 0 .*DELETE/);
    is($changes =~ s/.*DELETE 50 - 0;//r, $early ? '' : 'INSERT 0 v0 0;', 'deleted rows do not come');
    unlike($canald->log_text, phrase('read again'), 'and it does not start again');
};

subtest 'a read that hangs' => sub {
    my $db = new_dm8();
    fill($db, $_, 1) for qw(A B);
    my $canald = follow($db, 'canald.dm8.call.timeout.seconds' => 2);
    my $client = $canald->client;
    $db->set(HANG_ON => '"B" FROM "APP"."A"');
    request($canald, 'APP.A');
    like($canald->wait_for_log(qr/snapshot 1 .*ODBC driver/), qr/\b2 s\b/, 'is given up');
    like($canald->wait_for_log(qr/snapshot 1 .*ODBC driver/, 2), qr/\b8 s\b/, 'with more patience');
    request($canald, '--cancel');
    is(scalar snapshot_rows($db, $canald, $client, 'APP.B')->@*, 1, 'or is cancelled');
    $db->set(HANG_ON => '');
};

subtest 'a slow read' => sub {
    my $db = new_dm8(CANCEL_WORKS => 1);
    fill($db, 'A', 1);
    my $canald = follow($db);
    $db->set(HANG_ON => '"B" FROM "APP"."A"');
    request($canald, 'APP.A');
    $db->wait_for_note('hung');
    request($canald, '--cancel');
    my $ended = eval { $db->wait_for_note('cancelled'); 1 };
    ok($ended, 'ends on the server when the snapshot is cancelled');
    $db->set(HANG_ON => '');
};

each_way 'a commit that is in the redo log before it can be seen' => sub (%way) {
    my $db = new_dm8(%way);
    fill($db, 'A', 2);
    my $canald = follow($db);
    my $client = $canald->client;
    $db->session('slow')->sql('DELETE FROM APP.A WHERE ID = 1', 'STANDIN LOG COMMIT');
    ids_through($client, 1);
    request($canald, 'APP.A');
    $db->wait_for_reader for 1 .. 5;
    $db->session('slow')->sql('COMMIT');
    is_deeply(outline(changes_to_end($db, $canald, $client)), ['INSERT 2 2 -2'], 'is waited for');
};

subtest 'a repair' => sub {
    my $db  = new_dm8();
    my $key = 'K VARBINARY(4), D DATE, N DECIMAL(9,2), V INT, PRIMARY KEY (N, K, D)';
    my $row = sub ($table, $n, $v) { "INSERT INTO $table VALUES (0x00FF, '0033-04-03', $n, $v)" };
    $db->sql('CREATE SCHEMA COPY', map { "CREATE TABLE $_.R ($key)" } qw(APP COPY));
    $db->sql(map { $row->('APP.R',  $_,  1) } 1.5, 2.5, 3.5);
    $db->sql(map { $row->('COPY.R', @$_) } [ 1.5, 1 ], [ 2.5, 0 ], [ 4.5, 1 ]);
    my $canald = follow($db);
    my $client = $canald->client;
    my @verify = qw(verify example APP.R --settle 0 --repair --map APP.R=COPY.R --target);
    for my $option ([], map { [ '--key', "APP.R=$_" ] } 'K,D,N', 'N,K,D') {
        my $result  = $canald->ctl(@verify, 'odbc:' . $db->connection_string, @$option);
        my $changes = changes_to_end($db, $canald, $client);
        is_deeply(
            [ sort map { join ' ', $_->{type}, ($_->{after} // $_->{before})->@{qw(N K D)} } @$changes ],
            [ map { "$_ \0ÿ 33-04-03" } 'DELETE 4.5', 'INSERT 2.5', 'INSERT 3.5' ],
            join ' ', 'sends the rows of its keys, spelt as in the redo log', @$option
        ) or diag $result->@{qw(out err)};
    }
};

subtest "a repair, with a shard that has the name of another server's copy" => sub {
    my ($db, $target) = (new_dm8(), new_dm8(DB_MAGIC => 7));
    $_->sql('CREATE SCHEMA COPY', 'CREATE TABLE COPY.R (ID INT PRIMARY KEY)') for $db, $target;
    $db->sql('CREATE TABLE APP.R (ID INT PRIMARY KEY)', 'INSERT INTO APP.R VALUES (1)');
    $_->sql('INSERT INTO COPY.R VALUES (2)') for $db, $target;
    my $canald = follow($db);
    my $client = $canald->client;
    $canald->ctl(qw(verify example APP.R --settle 0 --repair --map APP.R=COPY.R --target),
        'odbc:' . $target->connection_string);
    is_deeply([ map { $_->{type} } changes_to_end($db, $canald, $client)->@* ],
        ['INSERT'], "sends the missing row, and does not delete the shard's");
};

subtest 'undo that is too old' => sub {
    my $db = new_dm8(ENABLE_FLASHBACK => 1, UNDO_FROM => 1e9);
    fill($db, 'A', 5);
    my $canald = follow($db, $ROWS => 2);
    is(scalar snapshot_rows($db, $canald, $canald->client, 'APP.A')->@*, 5, 'is done without');
};

subtest 'an idle server whose LSN has jumped ahead of its archives' => sub {
    my $db = new_dm8();
    fill($db, 'A', 5);
    $db->sql('STANDIN SWITCH HOLE');
    my $canald = canald_for($db, $ROWS => 2, 'canald.snapshot' => 'initial')->start;
    is_deeply(ids_through($canald->client, 5), [ 1 .. 5 ], 'needs no further commit');
};

each_way 'faults' => sub (%way) {
    my $db = new_dm8(%way);
    fill($db, 'A', 300);
    my %small  = ('memory.buffer.size' => 16, 'memory.batch.mode' => 'ITEMSIZE');
    my $canald = follow($db, %small, $ROWS => 10);
    my $client = $canald->client;
    request($canald, 'APP.A');
    my @ids = ids_through($client, 50)->@*;
    $db->sql('STANDIN DROP CONNECTIONS');
    push @ids, ids_through($client, 150)->@*;
    is_deeply(\@ids, [ 1 .. @ids ], 'after a lost connection it goes on');
    $client->sync;
    $client = $canald->restart->client;
    push @ids, ids_through($client, 200)->@*;
    $client = $canald->crash_and_restart->client;
    my @rest = ids_through($client, 300)->@*;
    cmp_ok($rest[0], '>', 100, 'after kill -9 it does not start over');
    is_deeply([ uniq @ids, @rest ], [ 1 .. 300 ], 'and no row is lost');
};

done_testing;
