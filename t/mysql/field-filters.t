# A column that filter.field or filter.black.field hides stays hidden, whatever DDL does to its name.
# Every hidden value here starts with "SECRET". DM8 is the stand-in of t/support/dm8-standin.
use v5.30;
use warnings;
use experimental 'signatures';

use FindBin;
use lib "$FindBin::Bin/../lib";

use Canald::Dm8Test qw(new_dm8 follow);
use Canald::Operator;
use Canald::Verify qw(copy_in verify);
use List::Util     qw(any first);
use Test::More;

my $BLACK   = 'filter.black.field';
my $WHITE   = 'filter.field';
my $COLUMNS = '(id INT PRIMARY KEY, card VARCHAR(20), note VARCHAR(20))';
my $UNNAMED = '__osc_new_online_schema_change_temp_tbl';

# "TABLE COLUMN=VALUE..." for each row, but for those of the table "mark". Then any SQL text that
# has a hidden value.
sub lines_of ($entries) {
    my $line = sub ($row) {
        my $image = $row->{after} // $row->{before};
        return lc join ' ', $row->{table},
            map { "$_=" . ($image->{$_} // 'NULL') } sort keys %$image;
    };
    my @rows = grep { lc $_->{table} ne 'mark' } changes_of($entries)->@*;
    return [ (map { $line->($_) } @rows),
        grep { /SECRET/ } map { $_->{body}{sql} // () } @$entries ];
}

sub rows_to_mark ($client) {
    my $marked = sub ($entries) {
        any { lc $_->{table} eq 'mark' } changes_of($entries)->@*;
    };
    my $entries = $client->entries_until($marked, ack => 1);
    $client->sync;
    return lines_of($entries);
}

sub mark ($db) {
    return $db->sql('INSERT INTO ' . ($db->isa('Canald::Dm8') ? 'APP.' : '') . 'mark VALUES (1)');
}

sub rows_after ($db, $client, @statements) {
    $db->sql($_) for @statements;
    mark($db);
    return rows_to_mark($client);
}

sub fresh ($db, @tables) {
    $db->sql('DROP DATABASE IF EXISTS attic; CREATE DATABASE attic');
    $db->reset_schema->sql('CREATE TABLE mark (id INT)',
        map { "CREATE TABLE $_ $COLUMNS" } @tables);
    return $db->position;
}

sub start_with ($db, %keys) {
    my $canald = start_canald(source => $db, instance => \%keys);
    await_status($canald, 'the start', sub { $_->{state} =~ /streaming|stopped/ });
    return $canald;
}

sub from ($position) {
    return ('master.journal.name' => $position->{file}, 'master.position' => $position->{offset});
}

sub seek_to ($canald, @target) {
    my $result = $canald->ctl(qw(seek example --yes), @target);
    is($result->{status}, 0, 'the seek is done') or diag $result->{err};
    return $canald->client;
}

sub finding ($canald) {
    my $found =
        first { $_->{subject} eq 'columns' } ask($canald, qw(check example))->{findings}->@*;
    return "$found->{verdict}: $found->{text}";
}

sub snapshot_rows ($db, $canald, $client, $table) {
    my $result = $canald->ctl(qw(snapshot example), $table, '--wait');
    is($result->{status}, 0, "a snapshot of $table") or diag $result->{err};
    return rows_after($db, $client);
}

# Each case has its own tables, and runs under a black list and under the white list that equals it.
# It is [ NAME, TABLE, STATEMENT..., [ ROW... ] ].
my $LONG  = 'l' x 62;
my @CASES = (
    [
        'a chain of renames',
        'a',
        'ALTER TABLE a CHANGE card pan VARCHAR(20)',
        q{INSERT INTO a VALUES (1, 'SECRET', 'n')},
        'ALTER TABLE a CHANGE PAN Number VARCHAR(30), CHANGE note remark VARCHAR(20)',
        q{INSERT INTO a VALUES (2, 'SECRET', 'n')},
        [ 'a id=1 note=n', 'a id=2 remark=n' ]
    ],
    [
        'renames of the table',
        'b',
        'RENAME TABLE b TO b2',
        q{INSERT INTO b2 VALUES (1, 'SECRET', 'n')},
        'ALTER TABLE b2 CHANGE card pan VARCHAR(20), RENAME TO attic.b3',
        q{INSERT INTO attic.b3 VALUES (2, 'SECRET', 'n')},
        [ 'b2 id=1 note=n', 'b3 id=2 note=n' ]
    ],
    [
        'gh-ost', 'c',
        'CREATE TABLE _c_gho LIKE c',
        'ALTER TABLE _c_gho CHANGE card pan VARCHAR(20)',
        q{INSERT INTO c VALUES (1, 'SECRET', 'n')},
        'INSERT INTO _c_gho SELECT * FROM c',
        'CREATE TABLE _c_20260102030405_del (id INT); DROP TABLE _c_20260102030405_del',
        'RENAME TABLE c TO _c_20260102030405_del, _c_gho TO c',
        q{INSERT INTO c VALUES (2, 'SECRET', 'n')},
        'DELETE FROM _c_20260102030405_del',
        [
            'c id=1 note=n',
            '_c_gho id=1 note=n',
            'c id=2 note=n',
            '_c_20260102030405_del id=1 note=n'
        ]
    ],
    [
        q{gh-ost's checkpoints},
        'd',
        'CREATE TABLE _d_ghk (id INT, card_min VARCHAR(20), card_max VARCHAR(20))',
        q{INSERT INTO _d_ghk VALUES (1, 'SECRET', 'SECRET')},
        'CREATE TABLE _d_ghc (id INT); INSERT INTO _d_ghc VALUES (2)',
        [ '_d_ghk id=1', '_d_ghc id=2' ]
    ],
    [
        'pt-online-schema-change',
        'e',
        "CREATE TABLE __e_new $COLUMNS",
        'ALTER TABLE __e_new CHANGE card pan VARCHAR(20)',
        q{INSERT INTO __e_new VALUES (1, 'SECRET', 'n')},
        'RENAME TABLE e TO _e_old, __e_new TO e; DROP TABLE _e_old',
        q{INSERT INTO e VALUES (2, 'SECRET', 'n')},
        [ '__e_new id=1 note=n', 'e id=2 note=n' ]
    ],
    [
        'LHM', 'j',
        "CREATE TABLE lhmn_j $COLUMNS",
        'ALTER TABLE lhmn_j CHANGE card pan VARCHAR(20)',
        q{INSERT INTO lhmn_j VALUES (1, 'SECRET', 'n')},
        'RENAME TABLE j TO lhma_2026_01_02_03_04_05_678_j, lhmn_j TO j',
        q{INSERT INTO j VALUES (2, 'SECRET', 'n')},
        [ 'lhmn_j id=1 note=n', 'j id=2 note=n' ]
    ],
    [
        q{Facebook's OnlineSchemaChange},
        'k',
        "CREATE TABLE __osc_new_k $COLUMNS; CREATE TABLE __osc_chg_k (id INT, card VARCHAR(20))",
        q{INSERT INTO __osc_new_k VALUES (1, 'SECRET', 'n'); INSERT INTO __osc_chg_k VALUES (2, 'SECRET')},
        [ '__osc_new_k id=1 note=n', '__osc_chg_k id=2' ]
    ],
    [
        q{OnlineSchemaChange's name for the copy of a table with a long one},
        'm' x 62,
        "CREATE TABLE $UNNAMED $COLUMNS; INSERT INTO $UNNAMED VALUES (1, 'SECRET', 'n')",
        ["$UNNAMED id=1 note=n"]
    ],
    [
        'shadow tables whose names are cut',
        $LONG,
        (
            map { "CREATE TABLE $_ $COLUMNS; INSERT INTO $_ VALUES (1, 'SECRET', 'n')" }
                "_${LONG}_",
            '_' . 'l' x 59 . '_gho'
        ),
        [ "_${LONG}_ id=1 note=n", '_' . 'l' x 59 . '_gho id=1 note=n' ]
    ],
    [
        'a copy', 'f',
        'CREATE TABLE attic.backup LIKE f',
        q{INSERT INTO attic.backup VALUES (1, 'SECRET', 'n')},
        ['backup id=1 note=n']
    ],
    [
        'a table that is loaded again',
        'g',
        'ALTER TABLE g CHANGE card pan VARCHAR(20); DROP TABLE g',
        'CREATE TABLE g (id INT, pan VARCHAR(20), note VARCHAR(20))',
        q{INSERT INTO g VALUES (1, 'SECRET', 'n')},
        ['g id=1 note=n']
    ],
    [
        'a dropped column',                                             'h',
        'ALTER TABLE h DROP card, DROP note; INSERT INTO h VALUES (1)', ['h id=1']
    ],
    [
        'a name that one statement passes through',
        'i',
        "CREATE TABLE other $COLUMNS",
        'RENAME TABLE i TO tmp, tmp TO i2; RENAME TABLE other TO tmp, tmp TO other2',
        q{INSERT INTO i2 VALUES (1, 'SECRET', 'n'); INSERT INTO other2 VALUES (2, 'c', 'n')},
        [ 'i2 id=1 note=n', 'other2 card=c id=2 note=n' ]
    ],
);

sub follows_ddl ($db) {
    my @tables = map { $_->[1] } @CASES;
    my %lists  = (
        black => { $BLACK => join ',', map { "shop.$_:card" } @tables },
        white => { $WHITE => join ',', map { "shop.$_:id/note" } @tables },
    );
    my $start = fresh($db, @tables);
    my $canald =
        start_canald(instances => { map { $_ => { source => $db, $lists{$_}->%* } } keys %lists });
    my %client = map { $_ => $canald->client(destination => $_) } keys %lists;
    await_status($canald, 'the start', sub { $_->{state} eq 'streaming' }, $_) for keys %lists;
    for my $case (@CASES) {
        $db->sql($case->@[ 2 .. $#$case - 1 ]);
        mark($db);
        is_deeply(rows_to_mark($client{$_}), $case->[-1], "$_ list: $case->[0]")
            for sort keys %lists;
    }

    # The definition before a CHANGE or a DROP cannot be worked out, so those rows are skipped.
    my %early = (source => $db, from($start), 'filter.table.error' => 'true');
    my %right = map { $_ => 1 } map { $_->[-1]->@* } @CASES;
    my $late  = start_canald(instances => { map { $_ => { %early, $lists{$_}->%* } } keys %lists });
    for my $list (sort keys %lists) {
        my $client = $late->client(destination => $list);
        my $ended  = sub ($entries) {
            @CASES <= grep { $_->{table} eq 'mark' } changes_of($entries)->@*;
        };
        my $rows = lines_of($client->entries_until($ended));
        cmp_ok(scalar @$rows, '>', scalar @CASES, "$list list: a start before all that");
        is_deeply([ grep { !$right{$_} } @$rows ], [], 'gives the same rows');
    }
    return;
}

sub swaps ($db) {
    my $swap = 'ALTER TABLE t CHANGE card note VARCHAR(20), CHANGE note card VARCHAR(20)';
    for my $keys ([ $BLACK => 'shop.t:card', 't id=1' ],
        [ $WHITE => 'shop.t:id/note', 't card=n id=1' ])
    {
        fresh($db, 't');
        my $canald = start_with($db, $keys->@[ 0, 1 ]);
        is_deeply(
            rows_after($db, $canald->client, $swap, q{INSERT INTO t VALUES (1, 'SECRET', 'n')}),
            [ $keys->[2] ],
            "$keys->[0]: the hidden column takes the name of a delivered one"
        );
    }
    return;
}

sub lasts ($db) {
    fresh($db, 't');
    my $canald = start_with($db, $BLACK => 'shop.t:card', 'filter.regex' => 'shop\..*');
    my @all    = rows_after(
        $db, $canald->client,
        q{INSERT INTO t VALUES (1, 'SECRET', 'n')},
        'CREATE TABLE backup LIKE t',
        'ALTER TABLE t CHANGE card pan VARCHAR(20), RENAME TO u',
    )->@*;
    my $client = $canald->restart->client;
    push @all, rows_after($db, $client, q{INSERT INTO u VALUES (2, 'SECRET', 'n')})->@*;
    is_deeply(\@all, [ 't id=1 note=n', 'u id=2 note=n' ], 'a restart');
    is_deeply(
        snapshot_rows($db, $canald, $client, 'shop.u'),
        [ 'u id=1 note=n', 'u id=2 note=n' ],
        'a snapshot'
    );

    my $copy = copy_in('mysql', $db);
    $copy->{sql}
        ->(q{CREATE TABLE u (id INT PRIMARY KEY, note TEXT); INSERT INTO u VALUES (1, 'n')});
    verify($canald, $copy, qw(--looks 0 --repair shop.u));
    is_deeply(rows_after($db, $client), ['u id=2 note=n'], 'a repair');

    # From here on nothing is acknowledged, so the stored records are behind the source.
    $db->sql('ALTER TABLE u CHANGE pan number VARCHAR(20), ADD card INT');
    my $tail = start_tail($canald, qw(-n 1));
    $db->sql(q{INSERT INTO u VALUES (3, 'SECRET', 'n', 0)});
    $tail->finish;
    like($tail->output,    qr/^\+ id=3 note=n$/m, 'tail');
    like(finding($canald), qr/^good/,             'check');

    $copy->{sql}->(q{INSERT INTO u VALUES (2, 'wrong'); ALTER TABLE u ADD number TEXT});
    my @differences = ('differing u 2 note', 'missing u 3');
    my $compared    = verify($canald, $copy, qw(--wait 0 --looks 0 shop.u));
    is_deeply($compared->{rows}, \@differences, 'verify') or diag $compared->{err};
    unlike($compared->{out}, qr/SECRET/, 'prints no hidden value');

    $canald->stop;
    is_deeply(verify($canald, $copy, 'shop.u')->{rows}, \@differences, 'verify without a daemon');
    like(finding($canald), qr/^good/, 'check without a daemon');
    $db->sql('ALTER TABLE u DROP card');
    $client = seek_to($canald->start, '--end');
    is_deeply(rows_after($db, $client, q{INSERT INTO u VALUES (4, 'SECRET', 'n')}),
        ['u id=4 note=n'], 'a seek over a rename');

    $canald->configure(example => $BLACK => 'shop.u:number');
    is_deeply(
        rows_after(
            $db,
            $canald->restart->client,
            q{ALTER TABLE u ADD card INT; INSERT INTO u VALUES (5, 'SECRET', 'n', 7)},
            q{INSERT INTO backup VALUES (6, 'SECRET', 'n')}
        ),
        [ 'u card=7 id=5 note=n', 'backup id=6 note=n' ],
        'an item with the new names frees the old name, and still covers a copy that has it'
    );
    return;
}

# RENAME COLUMN is the rename that the table's history can undo.
sub goes_back ($db) {
    my @rows = ('t id=1 note=n', 'u id=2 note=n');
    for my $item ('shop.t:card', 'shop.u:pan') {
        my $start  = fresh($db, 't');
        my $lagger = start_with($db, $BLACK => 'shop.t:card');
        $lagger->client;
        $lagger->stop;
        $db->sql(
            q{INSERT INTO t VALUES (1, 'SECRET', 'n'); ALTER TABLE t RENAME COLUMN card TO pan});
        $db->sql(q{RENAME TABLE t TO u; INSERT INTO u VALUES (2, 'SECRET', 'n')});
        mark($db);
        my $late =
            Canald::Daemon->new(source => $db, instance => { $BLACK => $item, from($start) });
        like(finding($late), qr/^good/, "$item: check, before the first start");
        is_deeply(rows_to_mark($late->start->client), \@rows, "$item: a start before the renames");
        $lagger->configure(example => $BLACK => $item)->start;
        is_deeply(rows_to_mark($lagger->client), \@rows, "$item: a cursor before them");
        my $client = seek_to($lagger, '--offset', "$start->{file}:$start->{offset}");
        is_deeply(rows_to_mark($client), \@rows, "$item: a seek back");
    }
    return;
}

sub misspelt ($db) {
    fresh($db, qw(customers attic.old));
    my %cases = (
        column      => [ $BLACK => 'shop.customers:crad',    qr/shop\.customers:crad/ ],
        kept        => [ $WHITE => 'shop.customers:id/nite', qr/shop\.customers:nite/ ],
        table       => [ $BLACK => 'shop.custmers:card',     qr/table shop\.custmers/ ],
        schema      => [ $WHITE => 'store.customers:id',     qr/table store\.customers/ ],
        wrong_table => [ $BLACK => 'shop.users:card',        qr/table shop\.users/ ],
        future      => [ $BLACK => 'shop.cards:pin,shop.customers2:card,shop.customers:card' ],
        excluded    => [ $BLACK => 'attic.old:crad,shop.customers:card' ],
        twice       => [ $BLACK => 'shop.customers:card,shop.customers:note' ],
        replaced    => [ $WHITE => 'shop.customers:id/card,shop.customers:id/note' ],
    );
    my $canald = start_canald(
        instances => {
            map { $_ => { source => $db, 'filter.regex' => 'shop\..*', $cases{$_}->@[ 0, 1 ] } }
                keys %cases
        }
    );
    my %client = map { $_ => $canald->client(destination => $_) } keys %cases;
    await_status($canald, 'the start', sub { $_->{state} =~ /streaming|stopped/ }, $_)
        for keys %cases;
    $db->sql(q{INSERT INTO customers VALUES (1, 'SECRET', 'n')});
    mark($db);
    for my $name (sort grep { $cases{$_}[2] } keys %cases) {
        my $cause = $cases{$name}[2];
        ok($canald->wait_for_log(coded('field-unknown', 'stopped: ', $cause)), "$name: a stop");
        is_deeply($client{$name}->get->{entries}, [], "$name: before any row");
        like(
            $canald->ctl('check', $name)->{out} =~ s/\s+/ /gr,
            qr/failed columns .*$cause/,
            "$name: check says so"
        );
    }
    is_deeply(rows_to_mark($client{$_}), ['customers id=1 note=n'], "$_: no stop")
        for qw(future excluded);
    is_deeply(rows_to_mark($client{twice}), ['customers id=1'],
        'two black items of a table add up');
    is_deeply(rows_to_mark($client{replaced}), ['customers id=1 note=n'],
        'of two white items of a table, only the later counts');

    $db->sql('ALTER TABLE customers ADD crad INT');
    $canald->ctl(qw(resume column));
    is_deeply(
        rows_to_mark($client{column}),
        ['customers card=secret id=1 note=n'],
        'once the column is added, resume goes on and has lost nothing'
    );

    $db->sql('CREATE TABLE cards (id INT, pim INT); INSERT INTO cards VALUES (1, 1234)');
    ok($canald->wait_for_log(qr/stopped: .*lists shop.cards:pin, but/),
        'a table that is created later');
    return;
}

sub seek_past_purge ($db, $canald) {
    $canald->stop;
    $db->sql('DELETE FROM mark; FLUSH BINARY LOGS');
    $db->purge_logs;
    $canald->ctl(qw(seek example --yes --end));
    return $canald->start;
}

sub unlogged ($db) {
    fresh($db, qw(t u v));
    my $canald = start_with($db, $BLACK => 'shop.t:card,shop.u:card,shop.v:card');
    rows_after($db, $canald->client, 'ALTER TABLE u DROP card');
    $db->sql('SET sql_log_bin = 0; ALTER TABLE t CHANGE card pan VARCHAR(20); SET sql_log_bin = 1');
    like(finding($canald), qr/^failed: .*shop\.t:card.*no longer/, 'check sees it');
    like(
        seek_past_purge($db, $canald)->wait_for_stop,
        coded('field-unknown', 'shop.t:card', 'no longer'),
        'a stop, once the catalog is read'
    );
    $canald->configure(example => $BLACK => 'shop.t:pan,shop.u:card,shop.v:card');
    is_deeply(rows_after($db, $canald->restart->client, q{INSERT INTO t VALUES (1, 'SECRET', 'n')}),
        ['t id=1 note=n'], 'which the new name ends, while a dropped column stops nothing');

    $db->sql('SET sql_log_bin = 0; RENAME TABLE v TO people; SET sql_log_bin = 1');
    $db->sql(q{INSERT INTO people VALUES (2, 'SECRET', 'n')});
    $canald->wait_for_log(qr/stopped: .*shop.people/);
    $canald->ctl(qw(schema example shop.people --reread));
    is_deeply(rows_after($db, $canald->client), ['people id=2 note=n'],
        'a renamed table keeps its item through --reread');

    rows_after($db, $canald->client, 'RENAME TABLE t TO accounts');
    $db->sql('SET sql_log_bin = 0; RENAME TABLE accounts TO clients; SET sql_log_bin = 1');
    like(seek_past_purge($db, $canald)->wait_for_stop,
        coded('field-unknown', qr/shop\.accounts.*shop\.clients/, 'renamed'), 'likewise a table');
    return;
}

sub purged_renames ($db) {
    for my $clauses (
        'CHANGE card note VARCHAR(20), CHANGE note card VARCHAR(20)',
        'CHANGE card pan VARCHAR(20), ADD card INT AFTER pan',
        'ADD extra INT'
        )
    {
        fresh($db, 't');
        my $canald = start_with($db, $BLACK => 'shop.t:card')->stop;
        $db->sql("ALTER TABLE t $clauses");
        seek_past_purge($db, $canald)->wait_for_log(qr/reading \S+ from/);
        $db->insert('t', 1);
        if ($clauses =~ /CHANGE/) {
            like($canald->wait_for_stop, qr/shop\.t\b.*hidden.*--reread/, "$clauses stops");
            $canald->ctl(qw(schema example shop.t --reread));
        }
        is_deeply($canald->client->wait_for_ids(1), [1], "$clauses: the row comes");
        $canald->stop;
    }
    return;
}

# A seek reads the catalog, which has the new names and does not say where they came from.
sub unlogged_and_seek ($db) {
    my %ways = (
        t => 'ALTER TABLE t CHANGE card note VARCHAR(20), CHANGE note card VARCHAR(20)',
        u => 'RENAME TABLE t TO u'
    );
    for my $table (sort keys %ways) {
        for my $target (qw(start end)) {
            fresh($db, qw(t other));
            my $canald = start_with($db, $BLACK => 'shop.t:card');
            my $start  = $db->position;
            rows_after($db, $canald->client);
            $db->sql("ALTER TABLE other DROP note; SET sql_log_bin = 0; $ways{$table}; SET sql_log_bin = 1");
            my @target = $target eq 'end' ? '--end' : ('--offset', "$start->{file}:$start->{offset}");
            $canald->stop->ctl(qw(seek example --yes), @target);
            $canald->start->wait_for_log(qr/reading \S+ from/);
            $db->sql("INSERT INTO $table VALUES (1, 'SECRET', 'n')");
            like($canald->wait_for_stop, qr/shop\.$table\b/, "$ways{$table}, and a seek to the $target");
            $canald->stop;
        }
    }
    return;
}

sub partitions ($db) {
    fresh($db, 'swapped');
    $db->sql( "CREATE TABLE t $COLUMNS PARTITION BY RANGE (id) "
            . '(PARTITION p VALUES LESS THAN (5), PARTITION q VALUES LESS THAN (9))');
    $db->sql(q{INSERT INTO t VALUES (1, 'SECRET', 'n'), (6, 'SECRET', 'n')});
    my $canald = start_with($db, $BLACK => 'shop.t:card', 'canald.missing.rows.ignore' => '.*');
    is_deeply(
        rows_after(
            $db, $canald->client,
            'ALTER TABLE t EXCHANGE PARTITION q WITH TABLE swapped; DELETE FROM swapped',
            'ALTER TABLE t CONVERT PARTITION p TO TABLE part; DELETE FROM part'
        ),
        [ 'swapped id=6 note=n', 'part id=1 note=n' ],
        'its rows keep their filter'
    );
    return;
}

each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'shop');
        subtest('DDL'                 => \&follows_ddl, $db);
        subtest('renames in the past' => \&goes_back,   $db);
        return skip_checks('for MariaDB only') if !$db->is_mariadb;
        subtest('swaps'                       => \&swaps,      $db);
        subtest('the operator'                => \&lasts,      $db);
        subtest('wrong names'                 => \&misspelt,   $db);
        subtest('a rename that is not logged' => \&unlogged,   $db);
        subtest('a seek over such a rename'   => \&unlogged_and_seek, $db);
        subtest('a rename that is purged'     => \&purged_renames,    $db);
        subtest('a partition becomes a table' => \&partitions, $db);
    },
    qw(mariadb mysql84)
);

subtest 'DM8' => sub {
    my $db = new_dm8();
    $db->sql('CREATE TABLE APP.MARK (ID INT)', "CREATE TABLE APP.A $COLUMNS");
    my $canald = follow($db, $BLACK => 'APP.A:CARD');
    my $scn    = $db->lsn + 1;
    my @rows   = ('a id=1 note=n', 'b id=2 note=n');
    is_deeply(
        rows_after(
            $db,
            $canald->client,
            q{INSERT INTO APP.A VALUES (1, 'SECRET', 'n')},
            'ALTER TABLE APP.A RENAME COLUMN CARD TO PAN',
            'ALTER TABLE APP.A RENAME TO B',
            q{INSERT INTO APP.B VALUES (2, 'SECRET', 'n')}
        ),
        \@rows,
        'renames'
    );
    my $client = $canald->restart->client;
    is_deeply(
        snapshot_rows($db, $canald, $client, 'APP.B'),
        [ 'b id=1 note=n', 'b id=2 note=n' ],
        'a restart and a snapshot'
    );
    $canald->configure(example => $BLACK => 'APP.B:PAN')->restart;
    is_deeply(rows_to_mark(seek_to($canald, '--scn', $scn)),
        \@rows, 'the new names, and a seek back');

    $canald->stop;
    $db->sql('ALTER TABLE APP.B RENAME COLUMN PAN TO NUM');
    like(finding($canald), qr/^good/, 'check');
    is($canald->ctl(qw(seek example --yes --end))->{status}, 0, 'a seek without a daemon');
    $client = $canald->start->client;
    is_deeply(rows_after($db, $client, q{INSERT INTO APP.B VALUES (3, 'SECRET', 'n')}),
        ['b id=3 note=n'], 'over a rename');
    my $tail = start_tail($canald, qw(-n 1));
    $db->sql(q{INSERT INTO APP.B VALUES (4, 'SECRET', 'n')});
    $tail->finish;
    like($tail->output, qr/^\+ ID=4 NOTE=n$/m, 'tail');
    subtest 'verify' => sub {
        my $copy = copy_in('sqlite');
        $copy->{sql}->(q{CREATE TABLE B (ID INT PRIMARY KEY, NOTE TEXT)});
        $copy->{sql}->(q{INSERT INTO B VALUES (1, 'n'), (2, 'n'), (3, 'n'), (4, 'wrong')});
        is_deeply(verify($canald, $copy, qw(--looks 0 APP.B))->{rows},
            ['differing B 4 NOTE'], 'leaves it out');
    };

    $canald->configure(example => $BLACK => 'APP.B:NUN')->restart;
    like(
        $canald->wait_for_stop,
        coded('field-unknown', 'app.b:nun', 'APP.B', 'no such column'),
        'a misspelt name'
    );
    like(finding($canald), qr/^failed: .*app.b:nun/, 'which check sees');
};

done_testing;
