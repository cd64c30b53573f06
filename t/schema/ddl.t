#!/usr/bin/perl
# Rows keep the columns of their own time through DDL that has misled other binlog readers.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

# A line for each row, with its columns in order and a star on the key.
sub lines_of ($entries) {
    my @lines;
    for my $entry (grep { $_->{body}{rowDatas} } @$entries) {
        for my $row ($entry->{body}{rowDatas}->@*) {
            push @lines, join ' ', $entry->{header}{tableName},
                map { ($_->{isKey} ? '*' : '') . "$_->{name}=" . ($_->{value} // 'NULL') }
                $row->{afterColumns}->@*;
        }
    }
    return \@lines;
}

sub statements_of ($entries) {
    return [ grep { !/^(?:BEGIN|END)$/ } outline_of($entries)->@* ];
}

sub rows_are ($canald, $expected, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;    ## no critic (ProhibitPackageVars)
    my $entries = $canald->client->entries_with_rows(scalar @$expected, ack => 1);
    is_deeply(lines_of($entries), $expected, $name);
    return $entries;
}

sub system_versioning ($db, $canald) {
    $db->sql(<<~'END');
        CREATE TABLE member (id INT PRIMARY KEY, email VARCHAR(60)) WITH SYSTEM VERSIONING;
        INSERT INTO member VALUES (1, 'ann@example.org');
        SET SESSION system_versioning_alter_history = KEEP;
        ALTER TABLE member ADD COLUMN tier INT;
        INSERT INTO member VALUES (2, 'bo@example.org', 7)
        END
    rows_are(
        $canald,
        [ 'member *id=1 email=ann@example.org', 'member *id=2 email=bo@example.org tier=7' ],
        'the hidden columns of system versioning are left out'
    );
    return;
}

sub moved_column ($db, $canald) {
    $db->sql('CREATE TABLE part (label VARCHAR(9), shelf VARCHAR(9), id INT PRIMARY KEY)');
    $canald->client->entries_through(qr/CREATE fc.part/, ack => 1);
    $canald->stop;
    $db->sql(<<~'END');
        INSERT INTO part VALUES ('bolt', 'a1', 1);
        ALTER TABLE part MODIFY id INT NOT NULL FIRST;
        INSERT INTO part VALUES (2, 'nut', 'b2');
        ALTER TABLE part DROP COLUMN label;
        INSERT INTO part VALUES (3, 'c3')
        END
    rows_are(
        $canald->start,
        [
            'part label=bolt shelf=a1 *id=1', 'part *id=2 label=nut shelf=b2',
            'part *id=3 shelf=c3'
        ],
        'columns that move while the reader is behind'
    );
    return;
}

sub conditional_create ($db, $canald) {
    $db->sql(<<~'END');
        CREATE TABLE sale (id INT PRIMARY KEY, qty INT);
        ALTER TABLE sale ADD COLUMN note VARCHAR(9);
        CREATE TABLE IF NOT EXISTS sale (id INT PRIMARY KEY, qty INT);
        INSERT INTO sale VALUES (1, 4, 'kept')
        END
    my $expected = ['sale *id=1 qty=4 note=kept'];
    is_deeply(lines_of($canald->client->peek(1)), $expected,
        'IF NOT EXISTS changes nothing');
    rows_are($canald->restart, $expected, 'nor when it is read again');
    return;
}

sub version_comments ($db, $canald) {
    $db->sql(<<~'END');
        CREATE DATABASE /*!32312 IF NOT EXISTS*/ fc_b /*!40100 DEFAULT CHARACTER SET utf8mb4 */;
        CREATE TABLE fc_b.memo (id INT PRIMARY KEY, a VARCHAR(9) /*!50600 , b INT */,
            KEY ka (a) KEY_BLOCK_SIZE=8);
        ALTER TABLE fc_b.memo ROW_FORMAT=COMPRESSED KEY_BLOCK_SIZE=8;
        ALTER TABLE fc_b.memo DEFAULT CHARACTER SET latin1;
        INSERT INTO fc_b.memo VALUES (1, '雪', 5)
        END
    my $entries = rows_are($canald, ['memo *id=1 a=雪 b=5'], 'a version comment counts');
    is_deeply(
        statements_of($entries),
        [ 'QUERY fc_b', map { "$_ fc_b.memo" } qw(CREATE ALTER ALTER INSERT) ],
        'an ALTER of options alone is delivered'
    );
    return;
}

sub reserved_words ($db, $canald) {
    $db->sql(<<~'END');
        CREATE TABLE `order` (`to` INT PRIMARY KEY, `key` VARCHAR(9), `a``b` INT, KEY `update` (`key`));
        INSERT INTO `order` VALUES (1, 'x', 2)
        END
    rows_are($canald, ['order *to=1 key=x a`b=2'], 'reserved words as names');
    $canald->restart;
    $db->sql(
        'ALTER TABLE `order` ADD COLUMN `from` INT AFTER `to`',
        q{INSERT INTO `order` VALUES (3, 4, 'y', 5)}
    );
    rows_are($canald, ['order *to=3 from=4 key=y a`b=5'], 'and after a restart');
    return;
}

sub shadow_table ($db, $canald) {
    $db->sql(<<~'END');
        CREATE TABLE acct (id INT PRIMARY KEY, bal INT);
        INSERT INTO acct VALUES (1, 10);
        create /* online */ table _acct_gho like acct;
        alter /* online */ table _acct_gho add column cur CHAR(3) NOT NULL DEFAULT 'EUR' after id;
        INSERT INTO _acct_gho (id, bal) SELECT id, bal FROM acct;
        rename /* online */ table acct to _acct_del, _acct_gho to acct;
        DROP TABLE _acct_del
        END
    is_deeply(lines_of($canald->client->entries_through(qr/^RENAME/, ack => 1)),
        ['acct *id=1 bal=10'], 'the copy into a shadow table is not delivered');
    $canald->restart;
    $db->sql(q{INSERT INTO acct VALUES (2, 'CNY', 20)});
    rows_are($canald, ['acct *id=2 cur=CNY bal=20'], 'the swap brings its definition');
    return;
}

sub create_select ($db, $canald) {
    $db->sql(<<~'END');
        CREATE TABLE src (id INT PRIMARY KEY, n INT UNSIGNED);
        INSERT INTO src VALUES (1, 4000000000);
        CREATE TABLE dup AS SELECT id, n FROM src;
        INSERT INTO dup VALUES (2, 5)
        END
    my $entries = rows_are(
        $canald,
        [ 'src *id=1 n=4000000000', 'dup id=1 n=4000000000', 'dup id=2 n=5' ],
        'CREATE TABLE ... SELECT brings its rows'
    );
    is(statements_of($entries)->[2], 'CREATE fc.dup', 'after its own entry');
    return;
}

# The server words some statements itself, and not always in the client's character set.
sub gbk_client ($db, $canald) {
    my ($table, $column, $label) = ("\xb1\xed", "\xc1\xd0", "\x95\x5c");    # 表, 列 and 昞
    $db->connection->sql(
        'SET NAMES gbk',
        "CREATE TABLE $table ($column ENUM('$label', 'x') CHARSET gbk)",
        "INSERT INTO $table VALUES (1)",
        "CREATE TABLE made$table SELECT * FROM $table",
        "DROP TABLE $table",
        "CREATE TABLE IF NOT EXISTS $table (b INT)",
        "INSERT INTO $table VALUES (2)",
    );
    my $entries =
        rows_are($canald, [ '表 列=1', 'made表 列=1', '表 b=2' ], 'DDL from a client in GBK');
    my @types =
        map { $_->{afterColumns}[0]{mysqlType} } map { ($_->{body}{rowDatas} // [])->@* } @$entries;
    is_deeply([ @types[ 0, 1 ] ], [ (q{enum('昞','x')}) x 2 ],
        'a label may end in the byte of \\');
    return;
}

# The entries that the statements give on a connection of their own, less BEGIN and END.
sub entries_from ($db, $canald, @sql) {
    state $marks = 0;
    my $mark = 'mark_' . ++$marks;
    $db->connection->sql(@sql);
    $db->sql("CREATE TABLE $mark (id INT)");
    my $entries = $canald->client->entries_through(qr/^CREATE fc\.$mark$/, ack => 1);
    pop @$entries;
    return $entries;
}

sub temporary_table ($db, $canald) {
    my $entries = entries_from($db, $canald, <<~'END');
        INSERT INTO price VALUES (1, 0);
        CREATE TEMPORARY TABLE price (n INT); DROP TABLE price;
        INSERT INTO price VALUES (2, 0);
        SET binlog_format = STATEMENT;
        CREATE TEMPORARY TABLE price (a INT, secret INT);
        TRUNCATE price; CREATE INDEX i ON price (a); DROP INDEX i ON price;
        ALTER TABLE price CHANGE a b INT, DROP secret;
        ALTER TABLE price RENAME other; ALTER TABLE other RENAME price;
        DROP TABLE price;
        SET binlog_format = ROW;
        INSERT INTO price VALUES (3, 0)
        END
    is_deeply(statements_of($entries), [ ('INSERT fc.price') x 3 ], 'DDL on a temporary table has no entry');
    is_deeply(lines_of($entries), [ map { "price a=$_" } 1 .. 3 ], 'and leaves the table that it hides');

    $entries = entries_from($db, $canald, <<~'END');
        SET binlog_format = STATEMENT;
        CREATE TEMPORARY TABLE price (n INT);
        RENAME TABLE price TO step, step TO cost, spare TO spare2
        END
    my ($renamed, $real) = $db->is_mariadb ? qw(spare2 price) : qw(step cost);
    push @$entries, entries_from($db, $canald, "INSERT INTO $real VALUES (4, 0)")->@*;
    is_deeply(
        [ statements_of($entries)->@*, lines_of($entries)->@* ],
        [ "RENAME fc.$renamed", "INSERT fc.$real", "$real a=4" ],
        'RENAME TABLE takes the temporary table on MariaDB, and the real one on MySQL'
    );
    return;
}

# Under ROW, MariaDB logs this statement as if the table were real, and nothing else of the table.
sub unlogged_temporary_table ($db, $canald) {
    my $hide = 'CREATE TEMPORARY TABLE stock (n INT); RENAME TABLE stock TO aside; DROP TABLE aside';
    entries_from($db, $canald, 'CREATE TABLE stock (a INT); CREATE TABLE shelf (a INT)');
    for my $behind (0, 1) {
        $canald->stop if $behind;
        $db->connection->sql(<<~"END");
            $hide; INSERT INTO stock VALUES (1); $hide;
            CREATE TEMPORARY TABLE _new (n INT); RENAME TABLE _new TO stock; DROP TABLE stock;
            CREATE TEMPORARY TABLE _new (n INT); RENAME TABLE _new TO fresh;
            ALTER TABLE stock COMMENT 'real'; INSERT INTO stock VALUES (2)
            END
        $canald->start if $behind;
        is_deeply(
            statements_of(entries_from($db, $canald, 'DO 1')),
            [ map { "$_ fc.stock" } qw(INSERT ALTER INSERT) ],
            'RENAME TABLE of a temporary table has no entry under ROW' . ($behind ? ', nor in a backlog' : '')
        );
    }

    $canald->stop;
    $db->connection->sql(<<~'END');
        CREATE TEMPORARY TABLE stock (n INT); RENAME TABLE stock TO aside, shelf TO rack;
        INSERT INTO rack VALUES (3); RENAME TABLE rack TO shelf;
        RENAME TABLE shelf TO old; CREATE TABLE shelf (b INT); DROP TABLE old;
        INSERT INTO stock VALUES (4); INSERT INTO shelf VALUES (5)
        END
    my $entries = entries_from($db, $canald->start, 'DO 1');
    is_deeply(
        [ (grep { /RENAME/ } statements_of($entries)->@*), lines_of($entries)->@* ],
        [ (map { "RENAME fc.$_" } qw(rack shelf old)), 'rack a=3', 'stock a=4', 'shelf b=5' ],
        'but a real one has, although later DDL has brought the former names back'
    );
    return;
}

sub temporary_table_and_crash ($db, $canald) {
    my $session = 'SET pseudo_thread_id = 4242, binlog_format = STATEMENT';
    my $open    = $db->connection;
    $open->sql("$session; CREATE TABLE draft (a INT); CREATE TEMPORARY TABLE draft (n INT)");
    entries_from($db, $canald, 'DO 1');
    $canald->restart;
    $open->sql('FLUSH BINARY LOGS; TRUNCATE draft');
    is_deeply(entries_from($db, $canald, 'DO 1'), [],
        'a temporary table outlasts a binlog file and a reader');
    $db->crash->start;
    my $entries = entries_from($db, $canald, "$session; RENAME TABLE draft TO final");
    is_deeply(statements_of($entries), ['RENAME fc.final'], 'but not a crash, after which ids are used again');
    return;
}

sub qualified_names ($db, $canald) {
    my $foreign_key = $db->is_mariadb ? 'f' : 'key_ibfk_1';
    my $entries     = entries_from($db, $canald, <<~"END");
        CREATE TABLE .parent (.id INT PRIMARY KEY);
        CREATE TABLE `key` (.a INT NOT NULL, key.b INT, fc.key.c INT, . `d` INT, .index INT,
            KEY .i (b), CONSTRAINT key.u UNIQUE (c), UNIQUE KEY fc.key.v (d),
            CONSTRAINT .f FOREIGN KEY (b) REFERENCES parent (id) ON DELETE CASCADE);
        INSERT INTO .key VALUES (1, NULL, 3, 4, 5);
        ALTER TABLE .key DROP FOREIGN KEY .$foreign_key;
        ALTER TABLE .key ADD .e INT FIRST, CHANGE .a .z INT NOT NULL, MODIFY .c BIGINT, DROP key.d,
            DROP .index, ALTER .b SET DEFAULT 1, DROP KEY key.u, RENAME KEY key.i TO .j,
            ADD CONSTRAINT .p PRIMARY KEY (z);
        CREATE TABLE .twin LIKE .key;
        RENAME TABLE .twin TO .sibling;
        INSERT INTO sibling VALUES (1, 2, 3, 4);
        INSERT INTO parent VALUES (1); DELETE FROM parent
        END
    is_deeply(
        lines_of($entries),
        [ 'key a=1 b=NULL c=3 d=4 index=5', 'sibling e=1 *z=2 b=3 c=4', 'parent *id=1', 'parent' ],
        'the names of columns and keys may have their table, or only its dot'
    );
    return;
}

# The server marks all that follows a temporary table in a routine as if it used that table.
sub stored_routine ($db, $canald) {
    $db->sql(
        'CREATE TABLE migrated (a INT)',
        <<~'END', 'CALL migrate()', 'INSERT INTO migrated VALUES (1)');
        CREATE PROCEDURE migrate() BEGIN
            CREATE TEMPORARY TABLE scratch (a INT);
            INSERT INTO scratch VALUES (1);
            ALTER TABLE migrated CHANGE a b INT;
        END;
        END
    rows_are($canald, ['migrated b=1'], 'DDL in a routine that has a temporary table is followed');
    return;
}

sub sequence_and_partitions ($db, $canald) {
    $db->sql(<<~'END');
        CREATE SEQUENCE counter NOCACHE MAXVALUE 9;
        SELECT NEXT VALUE FOR counter;
        CREATE TABLE whole (id INT) PARTITION BY LIST (id)
            (PARTITION p1 VALUES IN (1), PARTITION p2 VALUES IN (2));
        ALTER TABLE whole CONVERT PARTITION p1 TO TABLE piece;
        INSERT INTO piece VALUES (1)
        END
    my $state = 'counter next_not_cached_value=2 minimum_value=1 maximum_value=9 start_value=1'
        . ' increment=1 cache_size=0 cycle_option=0 cycle_count=0';
    rows_are($canald, [ $state, 'piece id=1' ], 'a sequence, and a partition that becomes a table');
    return;
}

# The sequence is gone before its rows are read, so the catalog cannot help.
sub typed_sequence ($db, $canald) {
    $canald->stop;
    $db->sql(<<~'END');
        CREATE SEQUENCE small NOCACHE AS TINYINT UNSIGNED START 200;
        SELECT NEXT VALUE FOR small;
        ALTER SEQUENCE small AS BIGINT;
        SELECT NEXT VALUE FOR small;
        DROP SEQUENCE small
        END
    my @rows = map { ($_->{body}{rowDatas} // [])->@* }
        $canald->start->client->entries_with_rows(2, ack => 1)->@*;
    return is_deeply(
        [ map { join ' ', $_->{afterColumns}[0]->@{qw(value mysqlType)} } @rows ],
        [ '201 tinyint(5) unsigned', '202 bigint(21)' ],
        'a sequence has the type that AS gives it'
    );
}

sub utf8_as_mb4 ($db, $canald) {
    $canald->stop;
    $db->sql(<<~'END');
        SET GLOBAL old_mode = '', SESSION old_mode = '';
        CREATE TABLE wide (a CHAR(1) CHARSET utf8, b CHAR(1) COLLATE utf8_bin, c NCHAR(1));
        INSERT INTO wide VALUES ('🌊', '🌊', '雪')
        END
    rows_are($canald->start, ['wide a=🌊 b=🌊 c=雪'], 'utf8 means what the global old_mode says');
    return;
}

each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'fc', annotate => 0);
        $db->sql('CREATE TABLE price (a INT, secret INT); CREATE TABLE spare (a INT)');
        my $canald = start_canald(
            source   => $db,
            instance => {
                'filter.regex'               => 'fc(_b)?\.[^_].*',
                'filter.black.field'         => 'fc.price:secret',
                'canald.missing.rows.ignore' => 'fc\.piece'
            }
        );
        my @cases = (
            \&moved_column,
            \&conditional_create,
            \&version_comments,
            \&reserved_words,
            \&shadow_table,
            \&create_select,
            \&gbk_client,
            \&temporary_table,
            \&stored_routine,
            $db->is_mariadb || $db->version < 80000 ? \&qualified_names : (),
            $db->is_mariadb ? (\&system_versioning, \&sequence_and_partitions, \&unlogged_temporary_table) : (),
            \&temporary_table_and_crash,
            $db->version >= 110_500 ? \&typed_sequence : (),
            $db->is_mariadb ? \&utf8_as_mb4 : (),
        );
        $_->($db, $canald) for @cases;
        unlike($canald->log_text, phrase('not known'), 'every statement was understood');
        $canald->stop;
    }
);

each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'fc', annotate => 0, options => ['--lower-case-table-names=1']);
        $db->sql('CREATE TABLE Écu (a INT)');
        my $canald = start_canald(source => $db);
        $db->sql('ALTER TABLE FC.ÉCU ADD b INT FIRST; INSERT INTO éCu VALUES (1, 2)');
        rows_are($canald, ['écu b=1 a=2'], 'lower_case_table_names folds the names in DDL');
        my $entries = entries_from($db, $canald, <<~'END');
            TRUNCATE TABLE FC.Écu; CREATE INDEX i ON Fc.ÉCU (a); RENAME TABLE FC.ÉCU TO FC.Basket;
            DROP TABLE BASKET; CREATE TABLE FC.Cart (a INT); CREATE DATABASE Old; DROP DATABASE OLD
            END
        is_deeply(
            [ map { "$_->{header}{schemaName}." . ($_->{header}{tableName} // '') } @$entries ],
            [qw(fc.écu fc.écu fc.basket fc.basket fc.cart old. old.)],
            'and its entries have the names that rows have'
        );
        $canald->stop;
    },
    qw(mariadb mysql57)
);

done_testing;
