# Snapshots as an operator and a consumer see them: requests, entries, keys, restarts and bad input.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Copy;
use Canald::Snapshot;
use Canald::Test;
use HTTP::Tiny;
use List::Util qw(max uniq);
use Test::More;

sub marked ($entries) {
    return [ grep { props_of($_->{header})->{snapshot} } @$entries ];
}

sub chunk_sizes ($entries) {
    my @sizes;
    for my $entry (marked($entries)->@*) {
        push @sizes, 0 if outline_of([$entry])->[0] eq 'BEGIN';
        $sizes[-1] += row_count([$entry]);
    }
    return @sizes;
}

sub metric ($run, $name) {
    my $page = HTTP::Tiny->new(no_proxy => '127.0.0.1')
        ->get('http://127.0.0.1:' . $run->{canald}->metrics_port . '/metrics');
    return ($page->{content} =~ /^$name\{[^}]*\} (\S+)/m)[0];
}

# What canalctl verify --repair sends.
sub repair ($run, $table, $columns, @keys) {
    my %request = (instance => 'example', schema => 'shop', table => $table, columns => $columns);
    return $run->{canald}->control('repair', %request, keys => \@keys)->{snapshot};
}

sub test_initial ($db) {
    $db->sql(
        'CREATE TABLE a (id INT PRIMARY KEY, secret INT, v INT); INSERT INTO a VALUES (1, 2, 3)',
        'CREATE TABLE b (id INT PRIMARY KEY); INSERT INTO b VALUES (4), (5)',
        'CREATE TABLE blank (id INT PRIMARY KEY); CREATE VIEW shown AS SELECT * FROM b',
        'CREATE TABLE hidden (id INT PRIMARY KEY); INSERT INTO hidden VALUES (6)'
    );
    my $run = start_run(
        $db,
        'canald.snapshot'        => 'initial',
        'canald.snapshot.create' => 'true',
        'filter.black.regex'     => 'shop\.hidden',
        'filter.black.field'     => 'shop.a:secret'
    );
    my $entries = marked(drain_snapshot($run, 1));
    is_deeply(
        [ outline_of($entries)->@[ 0 .. 8 ] ],
        [
            (map { ("CREATE shop.$_", 'BEGIN', "INSERT shop.$_", 'END') } qw(a b)),
            'CREATE shop.blank'
        ],
        'each table comes after its CREATE, in marked pairs'
    );
    like($entries->[0]{body}{sql}, qr/^CREATE TABLE `a` \(/, "the statement is the server's");
    is_deeply(
        rows_of($entries),
        [ { id => 1, v => 3 }, { id => 4 }, { id => 5 } ],
        'without views, system schemas, or what the filters leave out'
    );
    $run->{client}->sync;
    $run->{client} = $run->{canald}->restart->client;
    is_deeply([ marked(drain($run)), snapshot($run)->{snapshots} ], [ [], [] ], 'and only once');
    return $run->{canald}->stop;
}

my %KEYED = (
    clipped   => [ 'a FLOAT(32,8), b INT, PRIMARY KEY (a, b)', '(n % 3 - 1) * 1e24 + n / 7, n' ],
    composite => [ 'a INT, b BIGINT UNSIGNED, PRIMARY KEY (b, a)', 'n % 7 - 3, ~0 - n DIV 7' ],
    folded    => [
        'a VARCHAR(9) COLLATE utf8mb4_general_ci, b INT, PRIMARY KEY (a, b)',
        q{ELT(1 + n % 6, 'a', 'A', 'ä', 'b''\\\\', '', '😀'), n}
    ],
    chinese => [
        'a VARCHAR(9) CHARSET gbk PRIMARY KEY',
        q{CONCAT(ELT(1 + n % 3, '张', '啊', '雪'), n)}
    ],
    wide   => [ 'a CHAR(9) CHARSET utf16 PRIMARY KEY', q{CONCAT(ELT(1 + n % 2, 'é', 'Z'), n)} ],
    bytes  => [ 'a VARBINARY(20) PRIMARY KEY',         'UNHEX(CONCAT(LEFT(MD5(n), 8), "00"))' ],
    padded => [ 'a BINARY(6) PRIMARY KEY',             'UNHEX(LEFT(MD5(n), 8))' ],
    labels => [
        q{a ENUM('z','y','x'), b SET('q','p'), c INT, PRIMARY KEY (a, b, c)},
        '1 + n % 3, n % 4, n'
    ],
    reals   => [ 'a FLOAT, b DOUBLE, PRIMARY KEY (a, b)', 'n % 5 / 7, n / 3e0' ],
    numbers => [
        'a DECIMAL(30,10), b BIT(9), c YEAR, PRIMARY KEY (c, b, a)',
        '1e19 + 0 * n, n, 1999 + n % 3'
    ],
    times => [
        'a TIMESTAMP(3), b TIME(1), PRIMARY KEY (a, b)',
        'FROM_UNIXTIME(1700000000.5 + n % 4), SEC_TO_TIME(n - 20.5)'
    ],
    falling  => [ 'a INT, b INT, PRIMARY KEY (a DESC, b)',         'n % 5, n' ],
    uniquely => [ 'a INT, b INT NOT NULL, UNIQUE (a), UNIQUE (b)', 'NULL, n' ],
    prefixed => [ 'a TEXT, PRIMARY KEY (a(8))',                    'MD5(n)' ],
    keyless  => [ 'a INT, b INT',                                  'n % 3, NULL' ],
);

sub test_keys ($db) {
    my $run = start_run($db, 'canald.snapshot.chunk.rows' => 3, 'canald.timezone' => 'Asia/Tokyo');
    for my $table (sort keys %KEYED) {
        $db->sql("CREATE TABLE k_$table ($KEYED{$table}[0]) CHARSET utf8mb4");
        fill($db, "k_$table", 40, $KEYED{$table}[1]);
    }
    my $logged = drain($run);
    my $sent   = take_snapshot($run, 'shop.k_*');
    my $halved = take_snapshot($run, 'shop.k_*', '--where', 'CRC32(HEX(a)) >= 0 OR a IS NULL');
    for my $table (sort keys %KEYED) {
        my @lines = map {
            lines_of(rows_of([ grep { $_->{header}{tableName} eq "k_$table" } @$_ ]))
        } $logged, $sent, $halved;
        is_deeply(
            [ scalar $lines[0]->@*, @lines[ 1, 2 ] ],
            [ 40,                   @lines[ 0, 0 ] ],
            "$table: each row once"
        );
    }
    is_deeply(
        [ uniq sort { $a <=> $b } chunk_sizes($sent) ],
        [ 1, 3, 40 ],
        'the limit on rows is for queries, and not for the spool of a table without a key'
    );
    is_deeply(
        [
            map  { $_->{header}{tableName} }
            grep { props_of($_->{header})->{snapshotReplaces} } @$sent
        ],
        ['k_keyless'],
        'and says so'
    );
    test_repairs($run);
    return $run->{canald}->stop;
}

sub test_repairs ($run) {
    my %lists = (
        composite => 'a, b',
        folded    => 'a, b',
        chinese   => 'a',
        wide      => 'a',
        bytes     => 'HEX(a) a',
        padded    => 'HEX(a) a',
        labels    => 'a, b, c',
        numbers   => 'a, b + 0 b, c',
        times     => 'a, b',
        uniquely  => 'b',
    );
    $run->{db}->sql(q{SET time_zone = '+00:00'});
    for my $table (sort keys %lists) {
        my $keys = $run->{db}->sql("SELECT $lists{$table} FROM k_$table");
        my $id   = repair($run, "k_$table", [ $lists{$table} =~ /(\w)(?:,|\z)/g ], @$keys);
        is_deeply(
            [ map { $_->{type} } changes_of(drain_snapshot($run, $id))->@* ],
            [ ('INSERT') x 40 ],
            "$table: a repair finds each key"
        );
    }
    my $id = repair($run, 'k_folded', [qw(b a)], [ '1', 'a' ], [ '99', q{x' OR ''='} ]);
    wait_until('the repair', sub { snapshot_state($run, $id)->{state} eq 'done' });
    $run->{canald}->ctl(qw(seek example --end --yes));
    is_deeply(
        [
            sort map { "$_->{type} " . lines_of([ $_->{before} // $_->{after} ])->[0] }
                changes_of(drain_snapshot($run, $id))->@*
        ],
        [ 'DELETE a=a b=1', q{DELETE a=x' OR ''=' b=99}, 'INSERT a=A b=1' ],
        'a key that the source lacks, or spells otherwise, is deleted, also after a seek'
    );
    drain_snapshot($run, $id = repair($run, 'k_uniquely', ['b'], ['1 OR 1']));
    like(
        snapshot_state($run, $id)->{trouble}{cause},
        mentions('"1 OR 1"', 'key', '`b`'),
        'and one that is no key is refused'
    );
    return;
}

sub test_bounds ($db) {
    $db->sql(
        'CREATE TABLE t (id INT PRIMARY KEY, v LONGBLOB); CREATE TABLE many (id INT PRIMARY KEY)');
    fill($db, 't',    60,     q{n, REPEAT('x', IF(n = 50, 900000, IF(n > 30, 40000, 1)))});
    fill($db, 'many', 30_000, 'n');
    my $run     = start_run($db, 'canald.snapshot.chunk.bytes' => 200_000);
    my $entries = marked(take_snapshot($run, 'shop.t'));
    is_deeply(ids_of($entries), [ 1 .. 60 ], 'big rows all come');
    my @sizes = chunk_sizes($entries);
    is_deeply(
        [ $sizes[0], max(@sizes[ 1 .. $#sizes ]) <= 5 ],
        [ 35,        1 ],
        'in chunks bounded in bytes'
    );

    my $id = snapshot($run, 'shop.many', '--where', q{id % 10000 = 7 AND ';' <> '--'})->{id};
    is_deeply(ids_of(drain_snapshot($run, $id)), [ 7, 10_007, 20_007 ], 'a condition chooses rows');
    cmp_ok(snapshot_state($run, $id)->{scanned_rows},
        '>=', 20_000, 'and the others count as progress');
    return $run->{canald}->stop;
}

sub test_pausing ($db) {
    $db->sql('CREATE TABLE t (id INT PRIMARY KEY)');
    fill($db, 't', 200, 'n');
    my $run = start_run($db, 'canald.snapshot.chunk.rows' => 10, 'memory.buffer.size' => 16);
    my $id  = snapshot($run, 'shop.t')->{id};
    my @ids = ids_of($run->{client}->wait_for_entries(3, size => 1, ack => 1))->@*;
    is(snapshot($run, '--pause')->{snapshots}[0]{state}, 'paused', 'a snapshot can be paused');
    push @ids, ids_of(drain($run))->@*;
    $run->{client}->sync;
    like(
        $run->{canald}->ctl('status')->{out},
        qr/snapshot +1 paused: shop\.t, ${\ scalar @ids} rows sent/,
        'the status shows its progress'
    );
    is_deeply(
        [ map { metric($run, "canald_$_") } qw(snapshots snapshots_paused snapshot_rows_total) ],
        [ 1, 1, scalar @ids ],
        'and so do the metrics'
    );

    # Any request is answered only when all before it is stored.
    snapshot($run, '--pause');
    $run->{client} = $run->{canald}->crash_and_restart->client;
    is_deeply(marked(drain($run)), [], 'it stays paused after kill -9');
    snapshot($run, '--resume', '--id', $id);
    is_deeply(
        [ @ids, ids_of(drain_snapshot($run, $id))->@* ],
        [ 1 .. 200 ],
        'and goes on from the last acknowledged chunk'
    );

    $id = snapshot($run, 'shop.t')->{id};
    $run->{client}->wait_for_entries(3);
    $run->{client} = $run->{canald}->crash_and_restart->client;
    is_deeply(
        ids_of(marked(drain_snapshot($run, $id))),
        [ 1 .. 200 ],
        'what was not acknowledged comes again'
    );

    $id = snapshot($run, 'shop.t', '--rate', 1)->{id};
    $run->{client}->entries_with_rows(1, ack => 1);
    my $waited = $run->{canald}->ctl(qw(snapshot example --cancel --wait --id), $id);
    is_deeply(
        [ $waited->{status}, $waited->{out} =~ /(cancelled)/ ],
        [ 1,                 'cancelled' ],
        'it can be cancelled'
    );
    is_deeply([ grep { $_ != 1 } chunk_sizes(drain($run)) ], [], 'a low rate makes small chunks');
    is(
        $run->{canald}->ctl(qw(snapshot example shop.t --wait --where), 'id < 3')->{out},
        'snapshot ' . ++$id . " done: shop.t where id < 3, 2 rows sent\n",
        '--wait ends with it'
    );
    return $run->{canald}->stop;
}

sub test_new_starts ($db) {
    $db->sql(map { "CREATE TABLE $_ (id INT PRIMARY KEY); INSERT INTO $_ VALUES (1), (2)" }
            qw(a b));
    my $run = start_run($db, 'canald.snapshot' => 'initial', 'canald.snapshot.chunk.rows' => 1);
    $run->{client}->wait_for_entries(3);
    $run->{client}->subscribe('shop\.(b|mark)');
    my $first = $run->{client}->entries_with_rows(1, ack => 1);
    is_deeply(
        [ map { $_->{table} } changes_of(marked([ @$first, drain_snapshot($run, 1)->@* ]))->@* ],
        [qw(b b)], "an initial snapshot respects a later subscriber's filter");

    for my $last ('FLUSH BINARY LOGS', 'CREATE TABLE c (id INT)') {
        $db->sql($last);
        snapshot($run, 'shop.b');
        is_deeply(
            $run->{client}->wait_for_ids(2, ack => 1),
            [ 1, 2 ],
            "an idle binlog may end with $last"
        );
    }

    fill($db, 'b', 98, 'n + 2');
    drain($run);
    snapshot($run, 'shop.b', '--rate', 1);
    $run->{client}->entries_with_rows(1, ack => 1);
    snapshot($run, '--pause');
    drain($run);
    $run->{canald}->ctl(qw(seek example --end --yes));
    snapshot($run, '--resume');
    is($run->{client}->wait_for_ids(1)->[0], 1, 'after a seek a snapshot starts again');
    return $run->{canald}->stop;
}

sub test_bad_input ($db) {
    $db->sql(
        'CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)',
        'CREATE TABLE hidden (id INT); CREATE VIEW v AS SELECT 1 one'
    );
    my $run   = start_run($db, 'filter.black.regex' => 'shop\.hidden');
    my @cases = (
        [ qr/no table shop\.none/,            'shop.t', 'shop.none' ],
        [ qr/shop\.v\b.*view/,                'shop.v' ],
        [ qr/filter.*shop\.hidden/,           'shop.hidden' ],
        [ qr/mysql\.\* .*no table/,           'mysql.*' ],
        [ qr/DATABASE\.TABLE/,                't' ],
        [ qr/no snapshot 9/,                  qw(--cancel --id 9) ],
        [ qr/--where.*TABLE/,                 qw(--where 1) ],
        map { [ $_->[0], 'shop.t', '--where', $_->[1] ] } (
            [ qr/Unknown column 'nope'/,       'nope = 1' ],
            [ qr/error in your SQL syntax/,    'id = = 1' ],
            [ qr/bracket.*closes nothing/,                   '1) UNION (SELECT 1' ],
            [ qr/quote.*not closed/,                         q{id = 'a\\'} ],
            [ qr/it has ;/,                    '1; SELECT 1' ],
            [ qr/it has --/,                   '1 -- ' ],
            [ qr/it has UPDATE/,               'id IN (SELECT id FROM t for update)' ],
        )
    );
    for my $case (@cases) {
        my ($message, @arguments) = @$case;
        my $result = $run->{canald}->ctl(qw(snapshot example), @arguments);
        like($result->{status} && $result->{err}, $message, "refused: @arguments");
    }
    is_deeply(snapshot($run)->{snapshots}, [], 'none of them is listed');

    my $late = $run->{canald}->ctl(qw(snapshot example shop.t --wait --where), 'id + ~0 > 0');
    like($late->{status} && $late->{out}, qr/failed.*out of range/s, 'a condition may fail later');
    is(metric($run, 'canald_snapshot_failures_total'), 1, 'which is counted');

    $db->sql(q{REVOKE SELECT ON *.* FROM canal; GRANT INSERT ON shop.* TO canal});
    like(
        $run->{canald}->ctl(qw(snapshot example shop.t))->{err},
        qr/denied.*grant SELECT/s,
        'a missing grant is named'
    );
    $db->sql(q{GRANT SELECT ON *.* TO canal; INSERT INTO t VALUES (3)});
    is_deeply(ids_of(drain($run)), [3], 'and the live stream carries on');
    return $run->{canald}->stop;
}

# For each row that the snapshot sends, two more are appended.
sub test_appends ($db) {
    my $run = start_run($db);
    for my $key ('PRIMARY KEY (id)', 'UNIQUE (a, id)') {
        $db->sql("DROP TABLE IF EXISTS t; CREATE TABLE t (id INT NOT NULL, a INT NOT NULL, $key)");
        fill($db, 't', 6, 'n, n DIV 2');
        drain($run);
        my ($id, $last) = (snapshot($run, 'shop.t', '--rate', 5)->{id}, 100);
        my $append = sub {
            my $rows = 100 + 2 * (1 + snapshot_state($run, $id)->{sent_rows});
            $db->sql('INSERT INTO t VALUES ' . join ', ', map { "($_, $_)" } $last + 1 .. $rows)
                if $rows > $last;
            $last = $rows;
        };
        my %ids = map { $_ => 1 } ids_of(drain_snapshot($run, $id, $append))->@*;
        is_deeply([ sort { $a <=> $b } keys %ids ], [ 1 .. 6, 101 .. $last ], "it ends, with $key");
    }
    return $run->{canald}->stop;
}

each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'shop');
        for my $test (
            [ initial      => \&test_initial ],
            [ keys         => \&test_keys ],
            [ bounds       => \&test_bounds ],
            [ appends      => \&test_appends ],
            [ pausing      => \&test_pausing ],
            [ 'new starts' => \&test_new_starts ],
            [ 'bad input'  => \&test_bad_input ]
            )
        {
            $db->reset_schema;
            subtest(@$test, $db);
        }
    },
    qw(mariadb mysql84)
);

done_testing;
