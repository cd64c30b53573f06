# The schema history across crashes, unlogged DDL and case folding, and canalctl schema's remedies.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

use Canald::Start;

sub schema ($canald, @arguments) {
    return $canald->ctl('schema', 'example', @arguments);
}

sub accepted ($canald, $name, @arguments) {
    my $result = schema($canald, @arguments);
    return is($result->{status}, 0, $name) || diag $result->{err};
}

sub refused ($canald, $pattern, $name, @arguments) {
    my $result = schema($canald, @arguments);
    return like($result->{status} ? $result->{err} : "accepted: $result->{out}", $pattern, $name);
}

sub unlogged ($db, $sql) {
    return $db->sql('SET sql_log_bin = 0', $sql, 'SET sql_log_bin = 1');
}

# Nothing is acknowledged before the crash, so the cursor is older than any override.
sub delivers_across_crashes ($canald, $rows, $name) {
    is_deeply($canald->client->wait_for_rows(scalar @$rows), $rows, $name);
    $canald->crash_and_restart;
    is_deeply($canald->client->wait_for_rows(scalar @$rows, ack => 1),
        $rows, 'and the same comes after a crash');
    $canald->restart;
    return;
}

sub started ($canald) {
    $canald->wait_for_log(qr/reading \S+ from/);
    return $canald;
}

sub unacknowledged_ddl ($db) {
    $db->sql('CREATE TABLE t (a INT, b INT)');
    my $canald = started(start_canald(from_here($db)));
    $db->sql('ALTER TABLE t CHANGE a first INT; INSERT INTO t VALUES (0, 0)');
    $canald->client->wait_for_rows(1, ack => 1);
    $canald->restart;
    $db->sql(<<~'END');
        INSERT INTO t VALUES (1, 2);
        ALTER TABLE t MODIFY b INT FIRST;
        INSERT INTO t VALUES (3, 4);
        ALTER TABLE t DROP first, ADD c INT;
        INSERT INTO t VALUES (5, 6)
        END
    return delivers_across_crashes(
        $canald,
        [ { first => 1, b => 2 }, { b => 3, first => 4 }, { b => 5, c => 6 } ],
        'rows follow DDL that is not acknowledged'
    );
}

sub reread ($db) {
    $db->sql('CREATE TABLE t (a INT)');
    my $canald = started(start_canald(from_here($db)));
    $db->sql('INSERT INTO t VALUES (1)');
    unlogged($db, 'ALTER TABLE t ADD b INT FIRST');
    $db->sql(<<~'END');
        INSERT INTO t VALUES (2, 3);
        ALTER TABLE t ADD c INT FIRST;
        RENAME TABLE t TO u;
        INSERT INTO u VALUES (4, 5, 6)
        END
    like($canald->wait_for_stop, coded('table-mismatch', 'shop.t', 'canalctl schema'),
        'unlogged DDL is caught');
    like(
        schema($canald, 'shop.t')->{out},
        qr/\A[^\n]*\n[^\n]*\ba\b.*int[^\n]*\n\z/,
        'the table is shown as the history has it'
    );
    refused($canald, qr/no table.*shop\.T/, 'a wrong name is refused', 'shop.T', @$_)
        for [], ['--reread'];
    accepted($canald, 'a table is reread through later DDL', 'shop.t', '--reread');
    $canald->wait_for_log(qr/ warning .*applying .*reread shop\.t/);
    delivers_across_crashes(
        $canald,
        [ { a => 1 }, { b => 2, a => 3 }, { c => 4, b => 5, a => 6 } ],
        'the override applies from where the reader stopped'
    );
    $db->sql('INSERT INTO u VALUES (7, 8, 9)');
    is_deeply(
        $canald->client->wait_for_rows(1),
        [ { c => 7, b => 8, a => 9 } ],
        'its effect is stored with the cursor'
    );
    unlike($canald->log_text, qr/ warning .*reread shop\.t/, 'and the override itself is gone');
    return;
}

sub define ($db) {
    $db->sql('CREATE TABLE first (n INT); CREATE TABLE t (a INT UNSIGNED, b VARCHAR(9))');
    my @start = from_here($db);
    $db->sql(<<~'END');
        INSERT INTO first VALUES (1);
        INSERT INTO t VALUES (4000000000, '雪');
        ALTER TABLE t DROP a, ADD c INT FIRST;
        INSERT INTO t VALUES (2, 'x')
        END
    my $canald = start_canald(@start);
    $canald->wait_for_stop;
    like(schema($canald, 'shop.t')->{out}, qr/unknown: .*bin\.\d+:\d+/,
        'an unknown table says why');
    refused(
        $canald,
        qr/shop\.t\b.*--define.*--skip/s,
        'rereading refuses to guess',
        'shop.t', '--reread'
    );
    my %wrong = (
        'DROP TABLE t'                     => qr/not .*CREATE TABLE/,
        'a INT, b INT'                     => qr/not .*CREATE TABLE/,
        'CREATE TABLE first (a INT)'       => qr/shop\.first.*shop\.t\b/,
        'CREATE TABLE t (a INT, b'         => qr/definition.* shop\.t: \S/,
        'CREATE TABLE t (a WHOLE)'         => qr/definition.* shop\.t: \S/,
        'CREATE TABLE t LIKE missing'      => qr/definition.* shop\.t: \S/,
        'CREATE TEMPORARY TABLE t (a INT)' => qr/definition/,
    );
    refused($canald, $wrong{$_}, "\"$_\" is refused", 'shop.t', '--define', $_)
        for sort keys %wrong;

    accepted($canald, 'a CREATE TABLE is taken', 'shop.t', '--define', 'CREATE TABLE t (a INT)');
    like($canald->wait_for_log(qr/stopped: /, 2), qr/shop\.t/, 'one that does not fit stops again');
    accepted($canald, 'and another replaces it',
        'shop.t', '--define', 'CREATE TABLE `t` (a INT UNSIGNED, b VARCHAR(9));');
    return delivers_across_crashes(
        $canald,
        [ { n => 1 }, { a => 4_000_000_000, b => '雪' }, { c => 2, b => 'x' } ],
        'rows have the given columns, and later DDL applies to them'
    );
}

sub skipped ($db) {
    $db->sql('CREATE TABLE t (a INT, b INT); CREATE TABLE other (n INT)');
    $db->sql('CREATE DATABASE gone; CREATE TABLE gone.t (a INT)');
    my @start = from_here($db);
    $db->sql(<<~'END');
        BEGIN;
        INSERT INTO other VALUES (1);
        INSERT INTO t VALUES (1, 1);
        INSERT INTO other VALUES (2);
        COMMIT;
        INSERT INTO gone.t VALUES (1);
        DROP DATABASE gone;
        ALTER TABLE t DROP a;
        INSERT INTO t VALUES (3)
        END
    my $canald = start_canald(@start);
    $canald->wait_for_stop;
    refused($canald, qr/table \Q$_/, "$_ is no table to skip", $_, '--skip')
        for qw(shop.typo typo.t);
    accepted($canald, 'a table is skipped by an override', 'shop.t', '--skip');
    $canald->wait_for_log(qr/stopped: .*gone\.t/);
    accepted($canald, 'so is one whose database is gone', 'gone.t', '--skip');
    return delivers_across_crashes(
        $canald,
        [ { n => 1 }, { n => 2 }, { b => 3 } ],
        'its rows alone are dropped, and only until it is known again'
    );
}

# The new table's character set is that of a database which the history has never heard of.
sub created_with_its_rows ($db) {
    my $canald = started(start_canald(from_here($db)));
    unlogged($db, 'CREATE DATABASE secret CHARSET gbk');
    $db->sql(q{CREATE TABLE secret.t (v VARCHAR(9)) SELECT '雪' AS v});
    $canald->wait_for_stop;
    accepted($canald, 'a table that is made in the transaction of its rows is defined',
        'secret.t', '--define', 'CREATE TABLE t (v VARCHAR(9)) CHARSET gbk');
    return delivers_across_crashes($canald, [ { v => '雪' } ],
        'its CREATE does not undo the override');
}

each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'shop');
        $_->($db->reset_schema)
            for \&unacknowledged_ddl, \&reread, \&define, \&skipped, \&created_with_its_rows;
    }
);

each_server(
    sub ($server) {
        my $db = start_db(
            $server,
            schema     => 'shop',
            initialise => ['--lower-case-table-names=1']
        );
        $db->sql('CREATE TABLE Mixed (A INT); CREATE TABLE `ÄRGER` (a INT, b INT)');
        my @start = from_here($db);
        $db->sql(<<~'END');
            INSERT INTO MIXED VALUES (1);
            ALTER TABLE SHOP.MIXED ADD b INT FIRST;
            RENAME TABLE miXed TO Other;
            INSERT INTO other VALUES (2, 3);
            INSERT INTO `ärger` VALUES (4, 5);
            ALTER TABLE `Ärger` DROP a
            END
        my $canald = start_canald(@start);
        $canald->wait_for_stop;
        accepted($canald, 'an override takes a name in any case',
            'Shop.ÄRGER', '--define', 'CREATE TABLE `ärgeR` (a INT, b INT)');
        is_deeply(
            $canald->client->wait_for_rows(3),
            [ { A => 1 }, { b => 2, A => 3 }, { a => 4, b => 5 } ],
            'with lower_case_table_names=1 the case of a name does not count'
        );
    }
);
done_testing;
