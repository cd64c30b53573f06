# The first reading of the catalog: every table as it was at the start position, or unknown.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

use Canald::Start;
use Canald::Storm;

sub columns_of ($entries, $table) {
    my ($entry) = grep { $_->{body}{rowDatas} && $_->{header}{tableName} eq $table } @$entries;
    return $entry->{body}{rowDatas}[0]{afterColumns};
}

sub key_of ($entries, $table) {
    return [ map { $_->{isKey} ? $_->{name} : () } columns_of($entries, $table)->@* ];
}

sub inexact_descriptions ($db) {
    $db->sql(<<~'END');
        CREATE TABLE promoted (u INT NOT NULL, v INT, UNIQUE (u));
        CREATE TABLE pair (a INT, b INT UNSIGNED, c VARCHAR(9) CHARSET gbk, PRIMARY KEY (b, a));
        CREATE TABLE twin (small INT);
        CREATE TABLE Twin (capital VARCHAR(9), more INT);
        CREATE TABLE `tẃin` (accent INT);
        CREATE TABLE `it's ``odd\` (`a b` INT);
        CREATE TABLE mood (e ENUM('why?', 'it''s 😀', '?'), s SET('a', '🌊', 'b?'));
        INSERT INTO mood VALUES ('it''s 😀', '🌊,b?');
        CREATE VIEW seen AS SELECT * FROM twin;
        CREATE TABLE doomed (a INT);
        CREATE VIEW broken AS SELECT * FROM doomed;
        DROP TABLE doomed
        END
    my @start = from_here($db, 'canald.values' => 'sql');
    $db->sql(<<~'END');
        INSERT INTO promoted VALUES (1, 2);
        INSERT INTO pair VALUES (1, 4000000000, '杭州');
        INSERT INTO twin VALUES (1);
        INSERT INTO Twin VALUES ('T', 2);
        INSERT INTO `tẃin` VALUES (3);
        INSERT INTO `it's ``odd\` VALUES (4);
        INSERT INTO mood VALUES (2, 7)
        END
    my $canald  = start_canald(@start);
    my $entries = $canald->client->entries_with_rows(7);
    is_deeply(
        rows_of($entries),
        [
            { u       => 1, v => 2 },
            { a       => 1, b => 4_000_000_000, c => '杭州' },
            { small   => 1 },
            { capital => 'T', more => 2 },
            { accent  => 3 },
            { 'a b'   => 4 },
            { e       => "it's 😀", s => 'a,🌊,b?' }
        ],
        'names that differ in case or accent, odd names and wide labels are told apart'
    );
    is_deeply(key_of($entries, 'promoted'), [],        'a NOT NULL UNIQUE key is not the key');
    is_deeply(key_of($entries, 'pair'),     [qw(a b)], 'each column of a primary key is');
    is(scalar $canald->log_text =~ / warning .*shop\.mood\.e\b.*--define/,
        !$db->is_mariadb, 'a label that the server will not reveal gets a warning');
    return;
}

sub hidden_columns ($db) {
    my ($make, $expected) = $db->is_mariadb
        ? (<<~'END', [ { id => 1 }, { id => 2, b => undef }, { id => 3 }, { id => 4 } ])
            CREATE TABLE t1 (id INT PRIMARY KEY) WITH SYSTEM VERSIONING;
            CREATE TABLE t2 (id INT, b BLOB, UNIQUE (b), UNIQUE (id, b)) WITH SYSTEM VERSIONING;
            CREATE TABLE t3 (id INT, UNIQUE (id) USING HASH);
            CREATE TABLE t4 (id INT, UNIQUE (id) USING HASH) ENGINE=MEMORY
            END
        : (
        <<~'END', [ { id => 1 }, { id => 2, b => 7 }, { id => 3 }, { my_row_id => 1, id => 4 } ]);
            CREATE TABLE t1 (id INT, KEY ((id + 1)));
            CREATE TABLE t2 (id INT, b INT DEFAULT 7 INVISIBLE);
            CREATE TABLE t3 (id INT, UNIQUE (id) USING HASH);
            SET sql_generate_invisible_primary_key = ON;
            CREATE TABLE t4 (id INT);
            SET sql_generate_invisible_primary_key = OFF;
            SET GLOBAL show_gipk_in_create_table_and_information_schema = OFF
            END
    $db->sql($make);
    my @start = from_here($db);
    $db->sql(map { "INSERT INTO t$_ (id) VALUES ($_)" } 1 .. 4);
    my $canald = start_canald(@start);
    is_deeply($canald->client->wait_for_rows(4), $expected, 'hidden columns take no name');
    return;
}

# MariaDB drops a needless hash when it rebuilds the table, which the first ALTER does not do.
sub hash_through_alter ($db) {
    my $canald = start_canald(from_here($db));
    $db->sql(<<~'END');
        CREATE TABLE t (id INT, UNIQUE (id) USING HASH);
        ALTER TABLE t ADD KEY IF NOT EXISTS id (id);
        INSERT INTO t VALUES (1);
        ALTER TABLE t ADD KEY IF NOT EXISTS other (id);
        INSERT INTO t VALUES (2)
        END
    return is_deeply($canald->client->wait_for_ids(2), [ 1, 2 ],
        'an ALTER with IF NOT EXISTS may keep a hash column, or drop it');
}

sub reversible_past ($db) {
    $db->sql(<<~'END');
        CREATE TABLE alone (a INT);
        CREATE TABLE grown (a INT, z INT);
        CREATE TABLE x (of_x INT);
        CREATE TABLE y (of_y INT);
        CREATE TABLE `雪` (a INT);
        CREATE DATABASE outside;
        CREATE TABLE outside.guest (g INT UNSIGNED)
        END
    my @start =
        from_here($db, 'filter.regex' => 'shop\..*', 'canald.missing.rows.ignore' => 'shop\.guest');
    $db->sql(<<~'END');
        INSERT INTO alone VALUES (1);
        INSERT INTO grown VALUES (1, 2);
        ALTER TABLE grown ADD m INT AFTER a;
        INSERT INTO grown VALUES (3, 4, 5);
        INSERT INTO x VALUES (1);
        FLUSH BINARY LOGS;
        RENAME TABLE x TO swap, y TO x, swap TO y;
        INSERT INTO x VALUES (2);
        CREATE TABLE brief (a INT, b INT);
        INSERT INTO brief VALUES (1, 2);
        ALTER TABLE brief DROP a;
        INSERT INTO brief VALUES (3);
        DROP TABLE brief;
        FLUSH BINARY LOGS;
        INSERT INTO outside.guest VALUES (1);
        RENAME TABLE outside.guest TO guest;
        INSERT INTO guest VALUES (4000000000);
        INSERT INTO `雪` VALUES (1)
        END
    $db->sql(
        'SET NAMES gbk',
        "ALTER TABLE `\xD1\xA9` ADD `\xB3\xC7` INT FIRST",
        'SET NAMES utf8mb4'
    );
    $db->sql('INSERT INTO `雪` VALUES (2, 3)');
    my $canald = start_canald(@start);
    my $client = $canald->client;
    is_deeply(
        $client->wait_for_rows(10),
        [
            { a     => 1 },
            { a     => 1, z => 2 },
            { a     => 3, m => 4, z => 5 },
            { of_x  => 1 },
            { of_y  => 2 },
            { a     => 1, b => 2 },
            { b     => 3 },
            { g     => 4_000_000_000 },
            { a     => 1 },
            { '城' => 2, a => 3 }
        ],
        'tables left alone, created, renamed or added to have the columns of their time'
    );
    return;
}

sub irreversible_past ($db) {
    $db->sql(map { "CREATE TABLE $_ (a INT, b INT)" } qw(quiet excluded busy));
    my @start = from_here($db, 'filter.black.regex' => 'shop\.excluded');
    $db->sql(
        'SET NAMES gbk',
        "CREATE TABLE copy SELECT a AS `\xD1\xA9` FROM busy",
        'SET NAMES utf8mb4'
    );    # this one is logged in UTF-8
    $db->sql(<<~'END');
        INSERT INTO excluded VALUES (1, 2);
        ALTER TABLE excluded DROP a;
        ALTER TABLE quiet DROP a;
        INSERT INTO quiet VALUES (1);
        ALTER TABLE quiet ADD c INT FIRST;
        INSERT INTO quiet VALUES (2, 3);
        INSERT INTO busy VALUES (4, 5);
        ALTER TABLE busy MODIFY b INT FIRST
        END
    my $canald = start_canald(@start);
    like(
        $canald->wait_for_stop,
        coded('table-unknown', 'shop.busy', 'canalctl schema'),
        'an unknown table stops the instance at an included row, and the message names the remedy'
    );
    is_deeply(
        rows_of($canald->client->get->{entries}),
        [ { b => 1 }, { c => 2, b => 3 } ],
        'a table is known again after the statement that hid its past; none is mislabelled'
    );
    return;
}

# Each column holds its own name, and all have one type, so that only the history can tell them apart.
sub storm ($db) {
    my $type = 'VARCHAR(12) DEFAULT';
    $db->sql(map { "CREATE TABLE $_ (${_}1 $type '${_}1', ${_}2 $type '${_}2')" } qw(a b c));
    $db->sql("CREATE TABLE last (done $type 'done')");
    my $row    = 'INSERT INTO shop.%s VALUES ()';
    my @storms = map { Canald::Storm->start($db, 'USE shop', @$_) } [
        (map { ("ALTER TABLE a MODIFY $_ $type '$_' FIRST", sprintf $row, 'a') } qw(a2 a1)),
        "ALTER TABLE a ADD n\$n $type 'n\$n' FIRST",
        sprintf($row, 'a'),
        'ALTER TABLE a DROP n$n, FORCE'
        ],
        [
        'RENAME TABLE b TO swap, c TO b, swap TO c',
        sprintf($row, 'b'),
        'CREATE TABLE copy$n LIKE c',
        sprintf($row, 'copy$n'),
        'DROP TABLE copy$n'
        ];
    my @names  = map { "storm$_" } 1 .. $ENV{CANALD_TEST_STORMS} // 4;
    my $canald = start_canald(instances => { map { $_ => { source => $db } } @names });
    $canald->wait_for_log(qr/\b$_\b.*reading \S+ from/) for @names;
    my $position = $db->position;
    wait_until('more of the storm', sub { $db->position->{offset} > $position->{offset} + 5000 });
    $_->stop for @storms;
    $db->sql(map { sprintf $row, $_ } qw(a b c last));

    for my $name (@names) {
        my $client = $canald->client(destination => $name);
        my $rows   = rows_of($client->entries_through(qr/INSERT shop\.last/, ack => 1));
        my @wrong  = grep {
            my $values = $_;
            grep { $values->{$_} ne $_ } keys %$values
        } @$rows;
        ok(@$rows > 4 && !@wrong, 'rows that follow a start amid DDL have the right names')
            or diag explain $wrong[0];
    }
    return;
}

# MariaDB's catalog waits for a table that CREATE ... SELECT is making, and the binlog grows
# meanwhile.
sub rows_after_slow_start ($db, $meanwhile) {
    $db->reset_schema->sql(q{CREATE TABLE t (a INT, b INT); DO GET_LOCK('gate', 0)});
    my $maker   = $db->connection;
    my $waiting = sub ($state) {
        grep { ($_->{State} // '') =~ $state } $db->hashes('SHOW PROCESSLIST')->@*;
    };
    $maker->submit(q{CREATE TABLE slow SELECT * FROM mysql.help_topic WHERE !GET_LOCK('gate', 60)});
    wait_until('the CREATE to wait', sub { $waiting->(qr/User lock/) });
    my $canald = Canald::Daemon->new(source => $db)->launch;
    wait_until('canald to wait', sub { $waiting->(qr/metadata lock/) });
    $db->sql($meanwhile, q{DO RELEASE_LOCK('gate')});
    $maker->result;
    $maker->sql('DO RELEASE_ALL_LOCKS()');
    $canald->wait_for_log($_) for qr/reading \S+ from/, qr/listening on/;
    $db->sql('CREATE TABLE last (n INT); INSERT INTO last VALUES (9)');
    return rows_of($canald->client->entries_through(qr/INSERT shop\.last/));
}

sub overtaken_start ($db) {
    is_deeply(
        rows_after_slow_start(
            $db, 'DROP TABLE t; CREATE TABLE t (c INT); INSERT INTO t VALUES (1)'
        ),
        [ { c => 1 }, { n => 9 } ],
        'rows written while the catalog is read are delivered'
    );
    is_deeply(
        rows_after_slow_start($db, 'INSERT INTO t VALUES (1, 2); ALTER TABLE t DROP a'),
        [ { n => 9 } ],
        'a start at the end moves on if DDL has left such a row without names'
    );
    return;
}

sub damaged_table ($db) {
    $db->sql('CREATE TABLE sound (a INT); CREATE TABLE hurt (a INT) ENGINE=MyISAM');
    my @start = from_here($db);
    $db->sql('INSERT INTO sound VALUES (1); INSERT INTO hurt VALUES (2); FLUSH TABLES');
    my $path = $db->data_dir . '/shop/hurt.frm';
    my $frm  = read_file($path);
    write_file($path, 'junk');
    my $canald = start_canald(@start);
    like($canald->wait_for_stop, qr/shop\.hurt.*damaged/, 'a table that does not open is unknown');
    is_deeply($canald->client->wait_for_rows(1), [ { a => 1 } ], 'and the others are not');
    write_file($path, $frm);
    return;
}

sub unseen_table ($db) {
    $db->sql(<<~'END');
        CREATE TABLE shown (a INT);
        CREATE TABLE unseen (a INT, b INT);
        CREATE USER narrow IDENTIFIED BY 'canal';
        GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO narrow;
        GRANT SELECT ON shop.shown TO narrow
        END
    my $canald = start_canald(from_here($db, dbUsername => 'narrow'));
    $canald->wait_for_log(qr/reading \S+ from/);
    $db->sql(<<~'END');
        INSERT INTO shown VALUES (1);
        CREATE TABLE IF NOT EXISTS unseen (b INT, a INT);
        INSERT INTO unseen VALUES (1, 2)
        END
    like($canald->wait_for_stop, qr/shop\.unseen/,
        'a table that the account cannot see is unknown');
    is_deeply(rows_of($canald->client->get->{entries}), [ { a => 1 } ], 'and is not guessed at');
    return;
}

# A semi-synchronous source without a replica holds a commit after logging it.
sub logged_but_not_visible ($db) {
    $db->sql(<<~'END');
        CREATE TABLE t (a INT, b INT);
        INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so';
        SET GLOBAL rpl_semi_sync_source_timeout = 600000, GLOBAL rpl_semi_sync_source_enabled = ON
        END
    my $before  = $db->position->{offset};
    my $alterer = $db->connection;
    $alterer->submit('ALTER TABLE t RENAME COLUMN a TO renamed');
    wait_until('the ALTER to be logged', sub { $db->position->{offset} > $before });
    my $canald = Canald::Daemon->new(source => $db)->launch;
    wait_until(
        'canald to wait for the ALTER',
        sub {
            $canald->log_text =~ /reading \S+ from/
                || grep { $_->{User} eq 'canal' && ($_->{State} // '') =~ /metadata lock/ }
                $db->hashes('SHOW PROCESSLIST')->@*;
        }
    );
    $db->sql('SET GLOBAL rpl_semi_sync_source_enabled = OFF');
    $alterer->result;
    $canald->wait_for_log($_) for qr/reading \S+ from/, qr/listening on/;
    $db->sql('INSERT INTO t VALUES (1, 2)');
    is_deeply(
        $canald->client->wait_for_rows(1),
        [ { renamed => 1, b => 2 } ],
        'DDL that is logged and not yet visible at the start is not missed'
    );
    return;
}

each_server(
    sub ($server) {
        my $db      = start_db($server, schema => 'shop', gtid => $server eq 'mysql84');
        my $has_frm = $db->is_mariadb || $db->version < 80_000;
        my @cases   = (\&inexact_descriptions, \&reversible_past, \&irreversible_past);
        push @cases, \&hidden_columns if $server ne 'mysql57';
        push @cases, \&unseen_table, \&storm, $has_frm ? \&damaged_table : \&logged_but_not_visible;
        push @cases, \&overtaken_start, \&hash_through_alter if $db->is_mariadb;
        $_->($db->reset_schema) for @cases;
    }
);
done_testing;
