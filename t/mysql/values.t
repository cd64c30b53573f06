# Values that change-data readers are known to get wrong, and the ways in which a server may log a row.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

my %INSTANCES = (
    canal => {},
    sql   => { 'canald.values'   => 'sql', 'canald.timezone' => '+08:00' },
    gbk   => { connectionCharset => 'GBK', 'canald.timezone' => 'Europe/Berlin' },
);
my ($db, $canald, %clients);

# Runs the statements on a new connection, with no table t yet. Returns each instance's entries.
sub entries_for ($sql) {
    $db->connection->sql(
        "DROP TABLE IF EXISTS t; $sql; CREATE TABLE last (n INT); DROP TABLE last");
    return {
        map { $_ => $clients{$_}->entries_through(qr/^ERASE fc\.last/, ack => 1) }
            keys %clients
    };
}

sub rows_for ($sql) {
    my $entries = entries_for($sql);
    return { map { $_ => rows_of($entries->{$_}) } keys %$entries };
}

sub is_in_both_modes ($sql, $expected, $name) {
    my $rows = rows_for($sql);
    return is_deeply([ $rows->@{qw(canal sql)} ], [ $expected, $expected ], $name);
}

# A line for each row, as in "UPDATE id=1 n=1 -> id=1 n*=2", where * marks an updated column.
sub lines_of ($entries) {
    my $image = sub ($columns) {
        join ' ',
            map { $_->{name} . '*' x $_->{updated} . '=' . ($_->{value} // 'NULL') } @$columns;
    };
    my @lines;
    for my $body (map { $_->{body} } @$entries) {
        for my $row (($body->{rowDatas} // [])->@*) {
            my @images = grep { @$_ } $row->@{qw(beforeColumns afterColumns)};
            push @lines, "$body->{eventType} " . join ' -> ', map { $image->($_) } @images;
        }
    }
    return \@lines;
}

sub is_logged ($sql, $expected, $name) {
    return is_deeply(lines_of(entries_for($sql)->{canal}), $expected, $name);
}

sub test_numbers () {
    my $rows = rows_for(<<~'END');
        CREATE TABLE t (a DECIMAL(10,2), b DECIMAL(40,16), c DECIMAL(20,10));
        INSERT INTO t VALUES (700, 0, -0.5)
        END
    is_deeply(
        $rows->{sql},
        [ { a => '700.00', b => '0.' . '0' x 16, c => '-0.5000000000' } ],
        'the declared scale is kept'
    );
    is_deeply(
        $rows->{canal},
        [ { a => '700.0', b => '0.000000000', c => '-0.500000000' } ],
        q{by default a zero fraction is as short as canal's}
    );

    my %tops = (a => 200, b => 65_535, c => 16_777_215, d => 4_294_967_295, e => ~0, f => -1);
    return is_in_both_modes(<<~'END', [ \%tops ], 'the top of every unsigned range');
        CREATE TABLE t (a TINYINT(1) UNSIGNED, b SMALLINT UNSIGNED, c MEDIUMINT UNSIGNED,
            d INT UNSIGNED, e BIGINT UNSIGNED, f MEDIUMINT);
        INSERT INTO t VALUES (200, 65535, 16777215, 4294967295, 18446744073709551615, -1)
        END
}

sub test_times () {
    my @times = (
        { a => '100:20:30', b => '-00:00:00.34', c => '-838:59:59.000000' },
        { a => '-00:00:02', b => '-01:00:00.01', c => '-12:34:56.000789' },
    );
    is_in_both_modes(<<~'END', \@times, 'negative and three-digit TIME');
        CREATE TABLE t (a TIME, b TIME(2), c TIME(6));
        INSERT INTO t VALUES ('100:20:30', '-00:00:00.34', '-838:59:59'),
            ('-00:00:02', '-01:00:00.01', '-12:34:56.000789')
        END

    my %offsets = (east => '+08:00', zero => '+00:00', none => undef);
    my $in_utc  = start_canald(
        env       => { TZ => 'UTC' },
        instances =>
            { map { $_ => { source => $db, 'canald.timezone' => $offsets{$_} } } keys %offsets }
    );
    my %utc_clients = map { $_ => $in_utc->client(destination => $_) } keys %offsets;
    my $written     = '2024-03-01 06:30:00.250';
    my $rows        = rows_for(<<~"END");
        SET time_zone = '+08:00';
        CREATE TABLE t (ts TIMESTAMP(3) NULL, dt DATETIME(3));
        INSERT INTO t VALUES ('$written', '$written')
        END
    $rows->{$_} = $utc_clients{$_}->wait_for_rows(1) for keys %offsets;
    $in_utc->stop;
    my %expected = (
        (map { $_ => $written } qw(sql east)),
        (map { $_ => '2024-02-29 22:30:00.250' } qw(zero none)),
        canal => '2024-02-29 17:30:00.250',
        gbk   => '2024-02-29 23:30:00.250',
    );
    return is_deeply(
        $rows,
        { map { $_ => [ { ts => $expected{$_}, dt => $written } ] } keys %expected },
        q{TIMESTAMP follows canald.timezone, and only without it the process's zone}
    );
}

sub test_text () {
    is_in_both_modes(
        <<~'END', [ { a => '杭州', b => '苏州🌊', c => '广州' } ], 'three character sets');
        CREATE TABLE t (a VARCHAR(9) CHARACTER SET gbk, b VARCHAR(9), c TEXT CHARACTER SET gb2312)
            DEFAULT CHARSET=utf8mb4;
        INSERT INTO t VALUES ('杭州', '苏州🌊', '广州')
        END
    is_in_both_modes(
        <<~'END', [ { id => "Áÿ\0\0", v => "Á\0", s => "a\0b" } ], 'zero bytes');
        CREATE TABLE t (id BINARY(4) PRIMARY KEY, v VARBINARY(4), s VARCHAR(9));
        INSERT INTO t VALUES (x'C1FF0000', x'C100', 'a\0b')
        END

    my $rows = rows_for(<<~'END');
        CREATE TABLE t (l VARCHAR(9) CHARSET latin1, u VARCHAR(9));
        INSERT INTO t VALUES (x'BABCD6DD', '杭州')
        END
    is_deeply(
        [ map { $rows->{$_}[0]->@{qw(l u)} } qw(canal gbk) ],
        [qw(º¼ÖÝ 杭州 杭州 杭州)],
        'connectionCharset applies to latin1 columns alone'
    );

    return is_logged(
        <<~'END', [ 'INSERT s*=�', 'UPDATE s=� -> s*=�' ], 'bytes decide what is updated');
        CREATE TABLE t (s CHAR(1) CHARSET gbk);
        INSERT INTO t VALUES (x'AAA1');
        UPDATE t SET s = x'AAA2'
        END
}

sub test_labels () {
    my $entries = entries_for(<<~'END');
        CREATE TABLE t (a ENUM('0','1'), b ENUM('','x,y','it''s'),
            s SET('r','w','x'), e SET('','a','b'));
        INSERT INTO t VALUES ('1', 'it''s', 'r,x', 7), ('0', '', '', 1)
        END
    is_deeply(
        rows_of($entries->{canal}),
        [ { a => 2, b => 3, s => 5, e => 7 }, { a => 1, b => 1, s => 0, e => 1 } ],
        'ENUM and SET are numbers by default'
    );
    is_deeply(rows_of($entries->{sql}), $db->hashes('SELECT * FROM t'), 'and else labels');
    my ($row) = map { ($_->{body}{rowDatas} // [])->@* } $entries->{canal}->@*;
    is($row->{afterColumns}[1]{mysqlType}, q{enum('','x,y','it''s')}, 'the type is intact');
    return skip_checks('not for MySQL 5.7') if $db->version < 80_000;

    my $rows = rows_for(<<~'END');
        SET GLOBAL binlog_row_metadata = FULL;
        CREATE TABLE t (e ENUM('a','🌊'), s SET('a','b🌊') CHARSET utf16);
        INSERT INTO t VALUES (2, 3);
        SET GLOBAL binlog_row_metadata = DEFAULT
        END
    return is_deeply(
        $rows->{sql},
        [ { e => '🌊', s => 'a,b🌊' } ],
        'logged labels are used where the catalog cannot spell them'
    );
}

sub test_json () {
    my $escaped = '{"q\"k": "", "城": "市", "a\\\\.b": "one\ntwo\t3"}';
    is_in_both_modes(<<~'END', [ { j => $escaped } ], 'escapes in keys and strings');
        CREATE TABLE t (j JSON);
        INSERT INTO t VALUES (JSON_OBJECT('a\\.b', 'one\ntwo\t3', 'q"k', '', '城', '市'))
        END
    my $old = $db->version < 50_722 ? '' : ' v=[1]';
    is(
        lines_of(
            entries_for(<<~'END')->{canal})->[1], qq{UPDATE j=[1]$old -> j*=["ab", 2] v*=["ab", 2]},
        CREATE TABLE t (j JSON, v JSON AS (JSON_EXTRACT(j, '$')));
        INSERT INTO t (j) VALUES ('[1]');
        UPDATE t SET j = '["ab", 2]'
        END
        q{a virtual column's old value is right or absent}
    );
    return skip_checks('not for MySQL 5.7') if $db->version < 80_000;

    my $rows = rows_for(<<~'END');
        CREATE TABLE t (j JSON);
        INSERT INTO t VALUES (JSON_ARRAY(CAST(7 AS DECIMAL(3,2)), CAST('1e10' AS JSON),
            CAST(2.50 AS DECIMAL(3,2)), CAST('3.0' AS JSON), 18446744073709551615,
            CAST('2021-07-04' AS DATE), CAST('2021-07-04 05:06:07.5' AS DATETIME(1)),
            CAST('-01:02:03' AS TIME)))
        END
    my $rest = '2.50, 3.0, 18446744073709551615, "2021-07-04", "2021-07-04 05:06:07.500000", '
        . '"-01:02:03.000000"]';
    is($rows->{sql}[0]{j},   "[7.00, 10000000000.0, $rest", 'typed scalars as in SELECT');
    is($rows->{canal}[0]{j}, "[7.0, 1.0E10, $rest",         q{and with canal's numbers});

    my $pad   = '"pad": "' . 'p' x 60 . '"';
    my $lines = lines_of(entries_for(<<~'END')->{canal});
        CREATE TABLE t (id INT PRIMARY KEY, a JSON, b JSON, n INT);
        INSERT INTO t VALUES (1, JSON_OBJECT('v', 1, 'x', 2, 'pad', REPEAT('p', 60)), '[1]', 0);
        SET binlog_row_value_options = 'PARTIAL_JSON';
        UPDATE t SET a = JSON_REMOVE(JSON_SET(a, '$.v', 9), '$.x'), b = '[2, 3]', n = 8;
        UPDATE t SET a = JSON_SET(a, '$.v', 9), n = 9;
        SET binlog_row_image = MINIMAL;
        UPDATE t SET a = JSON_REMOVE(JSON_REPLACE(a, '$.v', 1, '$.v', 'q'), '$.v')
        END
    my @after = map { s/.* -> //r } @$lines;
    is($after[1], qq{id=1 a*={"v": 9, $pad} b*=[2, 3] n*=8}, 'a partial update is applied');
    is($after[2], qq{id=1 a={"v": 9, $pad} b=[2, 3] n*=9},   'an empty one changes nothing');
    return is($after[3], "a*={$pad}", 'without the document it is read back');
}

sub test_json_from_columns () {
    my $rows = rows_for(<<~'END');
        CREATE TABLE t (v VARCHAR(3), b BLOB, y YEAR, s TIMESTAMP NULL, j JSON);
        INSERT INTO t VALUES ('a', 'b', 2024, '2024-03-01 06:30:00', NULL);
        UPDATE t SET j = JSON_ARRAY(CAST(v AS BINARY), b, y, s, b'101', x'', POINT(1, 2), -0e0, 1e15)
        END
    return is($rows->{sql}[1]{j}, $db->value('SELECT j FROM t'), 'other SQL values inside JSON');
}

sub test_images () {
    my @lines = (
        'INSERT id*=1 n*=NULL b*=x',
        'UPDATE id=1 n=NULL -> id=1 n*=2',
        'UPDATE id=1 -> n*=NULL b*=y',
        'DELETE id=1',
    );
    is_logged(<<~'END', \@lines, 'NOBLOB and MINIMAL images');
        CREATE TABLE t (id INT PRIMARY KEY, n INT, b BLOB);
        INSERT INTO t VALUES (1, NULL, 'x');
        SET binlog_row_image = NOBLOB;
        UPDATE t SET n = 2;
        SET binlog_row_image = MINIMAL;
        UPDATE t SET n = NULL, b = 'y';
        DELETE FROM t
        END
    my $rows = rows_for(<<~'END');
        CREATE TABLE t (n INT DEFAULT 4);
        SET binlog_row_image = MINIMAL;
        INSERT INTO t VALUES ()
        END
    is(scalar $rows->{canal}->@*, 1, 'a minimal row of defaults is still a row');

    my $old = $db->version >= 110_800 ? '' : ' g=2';    # MariaDB 11.8 does not log it
    return is_logged(
        <<~'END', [ 'INSERT n*=1 g*=2', "UPDATE n=1$old -> n*=20 g*=21" ], 'partitions');
        CREATE TABLE t (n INT PRIMARY KEY, g INT AS (n + 1))
            PARTITION BY RANGE (n)
            (PARTITION a VALUES LESS THAN (9), PARTITION b VALUES LESS THAN (99));
        INSERT INTO t (n) VALUES (1);
        UPDATE t SET n = 20
        END
}

sub test_mariadb () {
    my %row = (
        u => '123e4567-e89b-12d3-a456-426614174000',
        v => '01890a5d-ac96-774b-bcce-b30200000000',
        a => '10.1.0.0',
        b => '2001:db8::',
        c => '雪' x 200,
    );
    my $values = join ', ', map { "$_ = '$row{$_}'" } sort keys %row;
    my $rows   = rows_for(<<~"END");
        SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10;
        CREATE TABLE t (u UUID, v UUID, a INET4, b INET6, c TEXT COMPRESSED);
        INSERT INTO t SET $values;
        UPDATE t SET c = '';
        DELETE FROM t;
        SET GLOBAL log_bin_compress = OFF
        END
    is_deeply($rows->{canal}, [ \%row, ({ %row, c => '' }) x 2 ], 'special and compressed columns');
    is(scalar(grep { $_->{Event_type} =~ /_rows_compressed/ } $db->events->@*),
        3, 'which came in compressed events');

    my %old = (a => '-100:20:30', b => '-00:00:00.3', c => '2024-03-01 06:30:00.25');
    is_in_both_modes(<<~"END", [ \%old ], 'times in the old formats');
        SET GLOBAL mysql56_temporal_format = OFF;
        CREATE TABLE t (a TIME, b TIME(1), c DATETIME(2));
        INSERT INTO t VALUES ('$old{a}', '$old{b}', '$old{c}');
        SET GLOBAL mysql56_temporal_format = ON
        END
    return like($db->sql('SHOW CREATE TABLE t')->[0][1], qr/mariadb-5\.3/, 'which the table has');
}

sub test_versioned () {
    my $other = start_canald(source => $db, instance => { 'filter.dml.update' => 'true' });
    my @lines = ('INSERT id*=1 n*=1', 'UPDATE id=1 n=1 -> id=1 n*=2', 'DELETE id=1 n=2');
    is_logged(<<~'END', \@lines, 'a system-versioned table changes as SELECT sees it');
        CREATE TABLE t (id INT PRIMARY KEY, n INT) WITH SYSTEM VERSIONING;
        INSERT INTO t VALUES (1, 1);
        UPDATE t SET n = 2;
        DELETE FROM t;
        DELETE HISTORY FROM t
        END
    is_deeply(
        lines_of($other->client->entries_through(qr/^ERASE fc\.last/)),
        [ @lines[ 0, 2 ] ],
        'its deletes pass filter.dml.update, though they are logged as updates'
    );
    return $other->stop;
}

sub test_huge_row () {
    my $client = $clients{canal};
    $db->sql(<<~'END');
        CREATE TABLE huge (b LONGBLOB, t LONGTEXT CHARSET gbk);
        INSERT INTO huge VALUES (REPEAT(x'ff', 9000000), REPEAT('雪', 4500000))
        END
    my $row = $client->wait_for_rows(1, ack => 1)->[0];
    return ok($row->{b} eq 'ÿ' x 9_000_000 && $row->{t} eq '雪' x 4_500_000, 'a row over 16 MB');
}

sub test_unlogged_change () {
    $db->sql(<<~'END');
        CREATE TABLE drift (a INT, b VARCHAR(5));
        SET sql_log_bin = 0;
        ALTER TABLE drift CHANGE b c VARCHAR(5) CHARSET gbk;
        SET sql_log_bin = 1;
        INSERT INTO drift VALUES (1, '雪')
        END
    return like(
        $canald->wait_for_stop,
        qr/fc\.drift: .*column `b` .* fc\.drift --reread.*table-mismatch/,
        'a change that the binlog lacks stops the instance, and the remedy is named'
    );
}

each_server(
    sub ($server) {
        $db     = start_db($server, schema => 'fc');
        $canald = start_canald(
            env       => { TZ => 'America/New_York' },
            instances => { map { $_ => { source => $db, $INSTANCES{$_}->%* } } keys %INSTANCES }
        );
        %clients = map { $_ => $canald->client(destination => $_) } keys %INSTANCES;
        test_numbers();
        test_times();
        test_text();
        test_labels();
        test_images();

        if ($db->is_mariadb) {
            test_mariadb();
            test_versioned();
        }
        else {
            test_json();
            test_json_from_columns();
        }
        test_unlogged_change() if $server ne 'mysql84';
        test_huge_row()        if $server eq 'mysql84';
        $canald->stop;
        ($db, $canald, %clients) = ();
    }
);

done_testing;
