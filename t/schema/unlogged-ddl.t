# DDL that the binlog lacks: no row arrives under the wrong definition, and detection stays cheap.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Operator;
use Test::More;

use Canald::Start;

my $ACCOUNTS = 'CREATE TABLE t (id INT PRIMARY KEY, debit INT, credit INT)';
my $REORDER  = 'ALTER TABLE t MODIFY credit INT AFTER id';

sub unlogged ($db, @sql) {
    return $db->sql('SET sql_log_bin = 0', @sql, 'SET sql_log_bin = 1');
}

sub started ($db, %settings) {
    my $canald = start_canald(from_here($db, 'filter.regex' => 'shop\..*', %settings));
    $canald->wait_for_log(qr/reading \S+ from/);
    return $canald;
}

sub book ($db, $id) {
    $db->sql("INSERT INTO t (id, debit, credit) VALUES ($id, 100, 0)");
    return { id => $id, debit => 100, credit => 0 };
}

sub override ($canald, $table, @action) {
    my $result = $canald->ctl('schema', 'example', "shop.$table", @action);
    return $result->{status} ? $result->{err} : 'accepted';
}

sub waiting_rows ($client) {
    my $rows = rows_of($client->get->{entries});
    $client->ack_all;
    return $rows;
}

# Each case is a table's columns, the unlogged DDL, a row and whether binlog_row_metadata=MINIMAL
# proves the change. All leave the number and the storage of the columns as they were.
my @SAME_STORAGE = (
    [ 'a INT, b INT', 'ALTER TABLE $t MODIFY b INT FIRST',             { a => 1, b => 2 } ],
    [ 'a INT, b INT', 'ALTER TABLE $t CHANGE b c INT',                 { a => 1, c => 2 } ],
    [ 'a INT, b INT', 'ALTER TABLE $t CHANGE a b INT, CHANGE b a INT', { a => 1, b => 2 } ],
    [ 'a INT, b INT', 'ALTER TABLE $t DROP a, ADD c INT',              { b => 1, c => 2 } ],
    [ 'a INT',        'ALTER TABLE $t MODIFY a INT UNSIGNED',          { a => 4_000_000_000 }, 1 ],
    [ 'a TEXT CHARSET latin1', 'ALTER TABLE $t MODIFY a TEXT CHARSET gbk', { a => '雪' },     1 ],
    [ q{a ENUM('x','y')},      q{ALTER TABLE $t MODIFY a ENUM('y','x')},   { a => 'x' } ],
    [ q{a SET('x','y')},       q{ALTER TABLE $t MODIFY a SET('y','x')},    { a => 'x' } ],
    [ 'a INT NOT NULL',        'ALTER TABLE $t ADD PRIMARY KEY (a)',       { a => 1 } ],
    [
        'a INT, b INT',
        'CREATE TABLE $t_2 (b INT, a INT); RENAME TABLE $t TO x, $t_2 TO $t, x TO $t_2',
        { a => 1, b => 2 }
    ],
    [ 'a INT, b INT', 'DROP TABLE $t; CREATE TABLE $t (b INT, a INT)', { a => 1, b => 2 } ],
    [ undef,          'CREATE TABLE $t (b INT, a INT)',                { a => 1, b => 2 } ],
);

sub insert_row ($db, $table, $row) {
    return $db->sql("INSERT INTO $table SET " . join ', ', map { "$_ = '$row->{$_}'" } keys %$row);
}

sub same_storage ($db, $metadata) {
    my @tables = map { "t$_" } keys @SAME_STORAGE;
    $SAME_STORAGE[$_][0] and $db->sql("CREATE TABLE t$_ ($SAME_STORAGE[$_][0])") for keys @tables;
    my $canald = started($db, 'canald.values' => 'sql');
    my ($client, $stops) = ($canald->client, 0);
    while (my ($index, $table) = each @tables) {
        my (undef, $ddl, $row, $proved) = $SAME_STORAGE[$index]->@*;
        unlogged($db, $ddl =~ s/\$t/$table/gr);
        insert_row($db, $table, $row);
        my $stop = $metadata eq 'FULL' ? $ddl =~ /PRIMARY/ : !($proved && $metadata eq 'MINIMAL');
        if ($stop) {
            like($canald->wait_for_log(qr/stopped: /, ++$stops),
                qr/shop\.$table\b.*--reread/, "$ddl: stops");
            is_deeply(waiting_rows($client), [], 'before the row');
            is(override($canald, $table, '--reread'), 'accepted', 'is reread');
        }
        is_deeply($client->wait_for_rows(1, ack => 1), [$row], "$ddl: the row is right");
    }
    return;
}

sub without_a_stop ($db) {
    $db->sql(q{CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(3), e ENUM('x'), n INT)});
    my $canald = started($db, 'canald.values' => 'sql');
    my ($client, $id) = ($canald->client, 0);
    my %row = (v => 'abc', e => 'x', n => 1);
    for (
        [ 'ADD INDEX (n), ALTER n SET DEFAULT 3', {} ],
        [ 'MODIFY v VARCHAR(300)',    { v => 'long' x 70 } ],
        [ q{MODIFY e ENUM('x', 'y')}, { e => 'y' } ],
        [ 'MODIFY n BIGINT NOT NULL', { n => 1 << 40 } ],
        )
    {
        unlogged($db, "ALTER TABLE t $_->[0]");
        %row = (%row, $_->[1]->%*, id => ++$id);
        insert_row($db, 't', \%row);
        is_deeply($client->wait_for_rows(1, ack => 1), [ \%row ], "$_->[0] needs no override");
    }
    return;
}

# The stored id shows which rows are older than the change.
sub behind_with_an_id ($db) {
    $db->sql($ACCOUNTS);
    my $canald = started($db);
    book($db, 1);
    $canald->client->wait_for_rows(1, ack => 1);
    like($canald->findings, qr/^good structures: .*agree/m, 'check finds no change');
    $canald->stop;
    $db->sql('FLUSH BINARY LOGS');
    my @old = map { book($db, $_) } 2, 3;
    unlogged($db, $REORDER);
    my @new = book($db, 4);
    $db->sql('ALTER TABLE t ADD note INT FIRST; RENAME TABLE t TO u');

    my $check = $canald->ctl('check', 'example');
    ok($check->{status}, 'check foretells the stop');
    like($check->{out}, qr/shop\.t\b.*`credit`.* before `debit`/, 'with its cause');
    $canald->start->wait_for_stop;
    is_deeply(rows_of($canald->client->get->{entries}), \@old, 'the rows before the change arrive');
    is(override($canald, 't', '--reread'), 'accepted',   'the table is reread through later DDL');
    is($canald->ctl('check', 'example')->{status}, 0, 'which satisfies check');
    $canald->crash_and_restart;
    is_deeply($canald->client->wait_for_rows(3), [ @old, @new ], 'and holds after a crash');
    return;
}

sub behind_without_an_id ($db) {
    $db->sql($ACCOUNTS, 'CREATE TABLE wider (a INT); CREATE TABLE gone (a INT)');
    my $canald = started($db);
    $canald->stop;
    $db->sql('INSERT INTO wider VALUES (1); INSERT INTO gone VALUES (2)');
    unlogged($db, 'ALTER TABLE wider ADD b INT FIRST; DROP TABLE gone');
    my @old = map { book($db, $_) } 1, 2;
    unlogged($db, $REORDER);
    my @new = book($db, 3);

    like($canald->start->wait_for_stop, qr/shop\.t\b/, 'a row that may be older stops too');
    my $client = $canald->client;
    is_deeply(waiting_rows($client), [ { a => 1 }, { a => 2 } ],
        'unless the binlog shows that it is');
    like(override($canald, 't', '--reread'), qr/--define/, 'the new definition is refused for it');
    is(override($canald, 't', '--define', $ACCOUNTS), 'accepted', 'the old one is taken');
    $canald->wait_for_log(qr/stopped: /, 2);
    is_deeply(waiting_rows($client), \@old, 'and holds as far as the change');
    is(override($canald, 't', '--reread'), 'accepted', 'from there the new one is');
    is_deeply($client->wait_for_rows(1), \@new, 'so every row is right');
    return;
}

sub logged_ddl_ahead ($db) {
    $db->sql($ACCOUNTS, 'CREATE TABLE u (credit INT, debit INT, id INT)');
    my $canald = started($db);
    $canald->stop;
    my @rows;
    for (
        $REORDER, 'FLUSH TABLES',
        'RENAME TABLE t TO x, u TO t, x TO u',
        'ALTER TABLE t MODIFY debit INT UNSIGNED FIRST',
        "DROP TABLE t; $ACCOUNTS",
        'ALTER TABLE t CHANGE debit lost TEXT'
        )
    {
        push @rows, book($db, 1 + @rows);
        $db->sql($_);
    }
    is($canald->ctl('check', 'example')->{status}, 0, 'check minds no logged DDL');
    return is_deeply($canald->start->client->wait_for_rows(scalar @rows), \@rows, 'nor do rows');
}

sub swapped_names ($db) {
    my $swap = 'RENAME TABLE t TO x, u TO t, x TO u';
    $db->sql($ACCOUNTS, 'CREATE TABLE u LIKE t');
    my $canald = started($db);
    $canald->stop;
    $db->sql('ALTER TABLE t ADD first INT');
    my @rows = book($db, 1);
    $db->sql('ALTER TABLE t DROP first', $swap);
    unlogged($db, $REORDER);
    for my $id (2, 3) {
        book($db, $id);
        $db->sql($swap);
    }
    like($canald->start->wait_for_stop, qr/table-mismatch/,
        'a table is compared although another with its name has been');
    return is_deeply(waiting_rows($canald->client), [ +{ $rows[0]->%*, first => undef } ],
        'whose row comes');
}

sub column_added_ahead ($db) {
    $db->sql('CREATE TABLE t (a INT)');
    my $canald = started($db);
    $canald->stop;
    $db->sql('INSERT INTO t VALUES (1); RENAME TABLE t TO u; ALTER TABLE u ADD b INT');
    unlogged($db, 'ALTER TABLE u MODIFY b INT UNSIGNED');
    $db->sql('INSERT INTO u VALUES (2, 4000000000); ALTER TABLE u ADD c INT');
    like($canald->start->wait_for_stop, qr/shop\.u\b.*table-mismatch/,
        'a column that was added behind the first row is compared at its own');
    return is_deeply(waiting_rows($canald->client), [ { a => 1 } ], 'and the first row comes');
}

sub staged_in_unlogged_schema ($db) {
    my $canald = started($db);
    $db->sql(<<~'END');
        CREATE DATABASE stage; CREATE TABLE stage.t (a INT); INSERT INTO stage.t VALUES (1);
        RENAME TABLE stage.t TO t; DROP DATABASE stage
        END
    return like($canald->wait_for_stop, qr/rows-missing/,
        'a table is not taken for empty if its rows would not be logged');
}

sub table_id ($db) {
    my ($map) = reverse grep { $_->{Event_type} eq 'Table_map' } $db->events->@*;
    return $map->{Info};
}

sub reused_id ($db) {
    $db->sql($ACCOUNTS);
    my $canald = started($db);
    $canald->stop;
    $db->stop->start;
    my @rows = book($db, 1);
    my $id   = table_id($db);
    unlogged($db, 'CREATE TABLE u (id INT PRIMARY KEY, credit INT, debit INT)');
    is_deeply($canald->start->client->wait_for_rows(1, ack => 1), \@rows, 'a row has an id');
    $canald->stop;
    unlogged($db, 'DROP TABLE t; RENAME TABLE u TO t');
    $db->stop->start;
    book($db, 2);
    is(table_id($db), $id, 'which the restarted server gives to another definition');
    return like($canald->start->wait_for_stop, qr/shop\.t\b/, 'that is compared all the same');
}

sub is_waiting ($db, $state) {
    return grep { ($_->{State} // '') =~ $state } $db->hashes('SHOW PROCESSLIST')->@*;
}

sub alter_under_way ($db) {
    $db->sql($ACCOUNTS);
    my $canald = started($db);
    $canald->stop;
    my @rows = book($db, 1);
    my ($reader, $alterer) = map { $db->connection } 1, 2;
    $reader->sql('BEGIN; SELECT * FROM t');
    $alterer->submit($REORDER);
    wait_until('the ALTER to wait', sub { is_waiting($db, qr/metadata lock/) });
    is_deeply($canald->start->client->wait_for_rows(1), \@rows, 'an ALTER holds up no row');
    $reader->sql('ROLLBACK');
    $alterer->result;
    return;
}

# A semi-synchronous source without a replica holds a commit after logging it.
sub logged_but_not_visible ($db) {
    $db->sql($ACCOUNTS, q{INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'});
    my $canald = started($db);
    $canald->stop;
    my @rows = book($db, 1);
    $db->sql(<<~'END');
        ALTER TABLE t RENAME COLUMN debit TO spent;
        SET GLOBAL rpl_semi_sync_source_timeout = 600000, GLOBAL rpl_semi_sync_source_enabled = ON
        END
    my ($before, $alterer) = ($db->position->{offset}, $db->connection);
    $alterer->submit('ALTER TABLE t RENAME COLUMN credit TO earned');
    wait_until('the ALTER to be logged', sub { $db->position->{offset} > $before });
    is_deeply($canald->start->client->wait_for_rows(1), \@rows, 'nor does one that is committing');
    $db->sql('SET GLOBAL rpl_semi_sync_source_enabled = OFF');
    $alterer->result;
    return;
}

sub order_in_advance ($db) {
    $db->sql($ACCOUNTS);
    my $canald = started($db);
    override($canald, 't', '--reread');
    $canald->wait_for_log(qr/applying .*reread shop\.t/);
    unlogged($db, $REORDER);
    book($db, 1);
    return like($canald->wait_for_stop, qr/shop\.t\b/, 'an override vouches for no later change');
}

sub locked_table ($db) {
    $db->sql($ACCOUNTS);
    my $canald = started($db);
    $canald->stop;
    my @rows = book($db, 1);
    $db->sql(q{DO GET_LOCK('gate', 0)});
    my $maker = $db->connection;
    $maker->submit(q{CREATE OR REPLACE TABLE t SELECT GET_LOCK('gate', 60) AS n FROM seq_1_to_2});
    wait_until('the DDL to wait', sub { is_waiting($db, qr/User lock/) });
    is_deeply($canald->start->client->wait_for_rows(1), \@rows, 'nor does DDL that locks the name');
    $db->sql(q{DO RELEASE_LOCK('gate')});
    $maker->result;
    return;
}

# What the binlog holds here is DDL, but not all that decides what it does.
sub misleading_ddl ($db) {
    $db->sql($ACCOUNTS);
    my $canald = started($db);
    my $client = $canald->client;
    $db->connection->sql(q{SET old_mode = ''; CREATE TABLE u (a TEXT CHARSET utf8)});
    $db->sql(q{INSERT INTO u VALUES ('😀')});
    like($canald->wait_for_stop, qr/shop\.u\b.*utf8mb4/, 'old_mode is found out');
    override($canald, 'u', '--reread');
    my @rows = ({ a => '😀' }, book($db, 1));
    is_deeply($client->wait_for_rows(2, ack => 1), \@rows, 'and fixed');

    $db->connection->sql(<<~'END');
        CREATE TABLE v (a ENUM('é', 'x')) CHARSET latin1;
        ALTER TABLE v CONVERT TO CHARACTER SET utf8mb4;
        INSERT INTO v VALUES ('x')
        END
    $canald->wait_for_log(qr/shop\.v\b.*not known/);
    return is_deeply(
        $client->wait_for_rows(1),
        [ { a => 2 } ],
        'a table that logged DDL leaves unknown is taken from the catalog'
    );
}

sub snapshot_of_unknown ($db) {
    my $canald = started($db);
    $db->connection->sql(
        q{SET binlog_format = STATEMENT; CREATE TABLE t SELECT 1 AS id, '雪' AS 名});
    $canald->wait_for_stop;
    $canald->ctl(qw(resume example --resend));
    return is_deeply(
        $canald->client->wait_for_rows(1),
        [ { id => 1, '名' => '雪' } ],
        'a snapshot takes an unknown table from the catalog too'
    );
}

sub foreign_key ($db) {
    $db->sql(<<~'END');
        CREATE TABLE parent (id INT PRIMARY KEY);
        CREATE TABLE child (id INT PRIMARY KEY, parent INT);
        INSERT INTO parent VALUES (1), (2), (3);
        INSERT INTO child VALUES (1, 1), (2, 2)
        END
    my $canald = started($db, 'filter.regex' => 'shop\.child');
    my $add    = 'ADD CONSTRAINT f FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE';
    unlogged($db, "ALTER TABLE child $add");
    $db->sql('DELETE FROM parent WHERE id = 1');
    like($canald->wait_for_stop, qr/shop\.child.*rows-missing/, 'an unlogged foreign key counts');
    $canald->ctl(qw(resume example --skip));
    $canald->wait_for_log(qr/ warning .*canalctl resume.*shop\.child/);
    unlogged($db, 'ALTER TABLE child DROP FOREIGN KEY f');
    $db->insert('child', 3);
    my $client = $canald->client;
    $client->wait_for_ids(1, ack => 1);
    $db->sql('DELETE FROM parent');
    $db->insert('child', 4);
    return is_deeply($client->wait_for_ids(1), [4], 'until it is dropped in the same way');
}

sub observer ($db) {
    $db->sql($ACCOUNTS);
    my $canald = started($db);
    my $tail   = start_tail($canald);
    unlogged($db, $REORDER);
    book($db, 1);
    wait_until('tail to end', sub { !$tail->running });
    like($tail->output, coded('table-mismatch', qr/shop\.t\b/), 'tail stops as well');
    return unlike($tail->output, qr/debit=/, 'before the row');
}

sub counter ($db, $name) {
    return $db->sql("SHOW GLOBAL STATUS LIKE '$name'")->[0][1];
}

# FLUSH TABLES gives each of 1,200 rows a new id, as a table cache that is too small does.
sub many_new_ids ($db) {
    my @tables = map { "m$_" } 1 .. 200;
    $db->sql(map { "CREATE TABLE $_ (id INT, n INT) ENGINE=MyISAM" } @tables);
    my $canald = started($db);
    my $client = $canald->client;
    my $write  = sub {
        $db->insert($_, 1) for @tables;
        $db->sql('FLUSH LOCAL TABLES');
    };
    my %before = map { $_ => counter($db, $_) } qw(Com_select Connections);
    $write->() for 1 .. 3;
    $client->wait_for_rows(600, ack => 1);
    $canald->stop;
    $write->() for 1 .. 3;
    $db->sql(map { "ALTER TABLE $_ MODIFY n INT FIRST" } @tables);
    $client = $canald->start->client;
    is_deeply($client->wait_for_rows(600, ack => 1), [ ({ id => 1, n => undef }) x 600 ], 'rows');
    cmp_ok(counter($db, 'Com_select') - $before{Com_select},   '<', 600, 'take few queries');
    cmp_ok(counter($db, 'Connections') - $before{Connections}, '<', 20,  'and few connections');

    unlogged($db, 'ALTER TABLE m200 MODIFY id INT FIRST');
    $write->();
    return like($canald->wait_for_stop, qr/shop\.m200\b/, 'and a change among them is found');
}

# The tables are changed before the other cases run, so that the wait is short or none.
sub prepare_old_changes ($db) {
    $db->sql('CREATE DATABASE old; USE old', $ACCOUNTS, 'CREATE TABLE u LIKE t');
    my $canald = started($db, 'filter.regex' => 'old\..*');
    $canald->stop;
    unlogged($db, $REORDER, 'CREATE TABLE made (a INT)');
    $db->sql('USE shop');
    return ($canald, $db->value('SELECT UNIX_TIMESTAMP()'));
}

sub old_changes ($db, $canald, $changed) {
    wait_until('the changes to age', sub { $db->value('SELECT UNIX_TIMESTAMP()') >= $changed + 5 });
    like($canald->ctl('check', 'example')->{out},
        qr/old\.made.*creation/, 'check finds a new table');
    $db->sql('USE old');
    my @rows = (book($db, 1), { a => 2 });
    $db->sql('INSERT INTO made VALUES (2)');
    $db->sql("SET TIMESTAMP = $changed; INSERT INTO u VALUES (1, 2, 3); SET TIMESTAMP = DEFAULT");
    unlogged($db, $REORDER =~ s/\bt\b/u/r);
    like($canald->start->wait_for_stop, qr/old\.u\b/, 'a row from before a change stops');
    like(
        $canald->ctl(qw(schema example old.u --reread))->{err},
        qr/old\.u\b.* \d+ s .*--define/s,
        'and is not given the new definition'
    );
    return is_deeply(waiting_rows($canald->client), \@rows, 'rows long after one need no override');
}

sub other_default_database ($db) {
    $db->sql($ACCOUNTS);
    my $canald = started($db);
    my $client = $canald->client;
    my @rows   = book($db, 1);
    is_deeply($client->wait_for_rows(1, ack => 1), \@rows, 'binlog-do-db works');
    $db->sql('USE mysql', $REORDER =~ s/\bt\b/shop.t/r, 'USE shop');
    @rows = book($db, 2);
    like($canald->wait_for_stop, qr/shop\.t\b/, 'and DDL that it leaves out is found');
    override($canald, 't', '--reread');
    return is_deeply($client->wait_for_rows(1), \@rows, 'and fixed');
}

sub start_source ($server) {
    my @options = qw(--binlog-do-db=shop --binlog-do-db=old);
    return start_db($server, schema => 'shop', options => \@options);
}

each_server(
    sub ($server) {
        my $db  = start_source($server);
        my @old = prepare_old_changes($db);
        same_storage($db, 'NO_LOG');
        $_->($db->reset_schema)
            for \&without_a_stop, \&behind_with_an_id, \&behind_without_an_id, \&logged_ddl_ahead,
            \&order_in_advance, \&alter_under_way, \&locked_table, \&misleading_ddl, \&observer,
            \&snapshot_of_unknown, \&foreign_key, \&other_default_database, \&swapped_names,
            \&column_added_ahead, \&staged_in_unlogged_schema, \&many_new_ids;
        old_changes($db, @old);
        $db->sql('USE shop');
        reused_id($db->reset_schema);
        $db->reset_schema->sql('SET GLOBAL binlog_row_metadata = FULL');
        same_storage($db, 'FULL');
    },
    'mariadb'
);
each_server(
    sub ($server) {
        my $db = start_source($server);
        same_storage($db, 'MINIMAL');
        $_->($db->reset_schema)
            for \&behind_with_an_id, \&logged_ddl_ahead, \&alter_under_way,
            \&logged_but_not_visible, \&foreign_key;
    },
    'mysql84'
);
done_testing;
