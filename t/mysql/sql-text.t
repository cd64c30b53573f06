# SQL text that accompanies rows, or stands for them, holds values. It is delivered only if every
# table that it changes is included and has no field filter.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

sub entries_of ($db, $client, $sql) {
    state $marks = 0;
    $marks++;
    $db->sql($sql, "CREATE TABLE mark_$marks (id INT)");
    return $client->entries_through(qr/CREATE shop\.mark_$marks$/, ack => 1);
}

each_server(
    sub ($name) {
        my @options = ('--log-bin-trust-function-creators', '--secure-file-priv=');
        push @options, '--binlog-rows-query-log-events' if $name ne 'mariadb';
        my $db = start_db($name, schema => 'shop', options => \@options);
        $db->sql(<<~'END');
            CREATE TABLE sale (id INT PRIMARY KEY AUTO_INCREMENT, note TEXT);
            CREATE TABLE plain (id INT, note TEXT) ENGINE = MyISAM;
            CREATE TABLE login (id INT PRIMARY KEY, word TEXT);
            CREATE TABLE staff (id INT PRIMARY KEY, pay TEXT);
            CREATE TABLE audited (id INT, word TEXT);
            CREATE TRIGGER audit BEFORE INSERT ON audited FOR EACH ROW INSERT INTO plain VALUES (2, '');
            CREATE DATABASE other; CREATE TABLE other.sale LIKE sale; INSERT INTO other.sale VALUES (1, '');
            CREATE TABLE copied (id INT);
            CREATE TRIGGER copy AFTER INSERT ON copied FOR EACH ROW UPDATE login SET word = @w;
            CREATE VIEW names AS SELECT * FROM login;
            CREATE FUNCTION remember(w TEXT) RETURNS INT BEGIN UPDATE login SET word = w; RETURN 1; END;
            INSERT INTO plain VALUES (1, '')
            END
        my $canald = start_canald(
            source   => $db,
            instance => {
                'filter.black.regex'         => 'shop\.(login|audited),other\..*',
                'filter.black.field'         => 'shop.staff:pay',
                'filter.druid.ddl'           => 'false',
                'canald.missing.rows.ignore' => '.*\..*',
            }
        );
        my $client = $canald->client;
        my $file   = $db->data_dir . '/shop/sales.csv';
        write_file($file, "70\tloaded\n");

        my $step = 0;
        for my $format (qw(ROW STATEMENT)) {
            $db->sql("SET binlog_format = '$format'");
            for my $sql (
                q{INSERT INTO login VALUES (1, 'SECRET')},
                q{INSERT INTO staff VALUES (1, 'SECRET')},
                q{UPDATE sale RIGHT JOIN login ON TRUE SET note = 'n', word = 'SECRET'},
                q{UPDATE plain, login SET note = CONCAT(note, 'n'), word = 'SECRET'},
                q{INSERT INTO audited VALUES (1, 'SECRET')},
                q{USE other; UPDATE shop.plain p, sale s SET p.id = p.id + 1, s.note = CONCAT('SECRET'); USE shop},
                q{CREATE TEMPORARY TABLE t SELECT 'SECRET' pay; UPDATE staff SET pay = (SELECT * FROM t); DROP TABLE t},
                q{SET @w = 'SECRET'; INSERT INTO copied VALUES (1)},
                q{UPDATE names SET word = 'SECRET'},
                q{INSERT INTO sale (note) VALUES (remember('SECRET'))},
                q{SET @w = 'SECRET'; UPDATE staff SET pay = @w},
                q{CREATE TABLE _staff_new SELECT 1 id, 'SECRET' pay; DROP TABLE _staff_new},
                q{CREATE USER ann IDENTIFIED BY 'SECRET'; DROP USER ann},
                q{DELETE FROM login WHERE word <> 'SECRET!'; DELETE FROM staff WHERE pay <> 'SECRET!'},
                )
            {
                my $entries = entries_of($db, $client, $sql =~ s/SECRET/'SECRET' . ++$step/ger);
                is(join("\n", grep { /SECRET|IDENTIFIED/ } map { $_->{raw} } @$entries), '', "$format: $sql");
            }
        }

        my $texts = sub ($sql) {
            [ grep { !/mark_/ } map { $_->{body}{sql} // () } entries_of($db, $client, $sql)->@* ];
        };
        is_deeply(
            $texts->(q{SET @n = 'open'; INSERT INTO sale VALUES (60, @n)}),
            [ q{SET @n := 'open'}, 'INSERT INTO sale VALUES (60, @n)' ],
            'a statement on an included table comes with its variables'
        );
        like($texts->("LOAD DATA INFILE '$file' INTO TABLE sale")->[-1],
            qr/^LOAD DATA .* INTO TABLE `sale`/, 'LOAD DATA has an entry');

        my $long = join ', ', map { "($_, REPEAT('p', 20000))" } 1 .. 80;
        $db->sql(q{SET binlog_format = 'ROW'});
        is_deeply(
            $texts->("BEGIN; INSERT INTO login VALUES $long; UPDATE sale SET note = 'z'; COMMIT"),
            [q{UPDATE sale SET note = 'z'}],
            'the rows of an included table come with their text'
        );
        is_deeply(outline_of(entries_of($db, $client, 'DELETE FROM login'))->[0] =~ /mark_/, 1,
            'a transaction on an excluded table gives no entry at all');
        $canald->stop;
    },
    qw(mariadb mysql84)
);

done_testing;
