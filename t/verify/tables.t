# canalctl verify: names, awkward keys, its text, its passwords, and what it does with bad input.
use v5.30;
use warnings;
use experimental 'signatures';

use FindBin;
use lib "$FindBin::Bin/../lib";

use Canald::Dm8Test qw(new_dm8 canald_for);
use Canald::Verify;
use Test::More;

my $db     = start_db('mariadb', schema => 'shop', binlog => 0);
my $canald = Canald::Daemon->new(source => $db, instance => { 'filter.regex' => 'shop\..*' });

sub fresh ($source, $copied, $copy = copy_in('mysql', $db)) {
    $db->reset_schema->sql($source);
    $copy->{sql}->($copied // $source);
    return $copy;
}

sub plainly ($copy, @arguments) {
    local $ENV{CANALD_TARGET_PASSWORD} = $copy->{password} // '';
    return $canald->ctl(qw(verify example --settle 0 --target), $copy->{target}, @arguments);
}

sub refused ($result, $status, $pattern, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;    ## no critic (ProhibitPackageVars)
    return like("$result->{status} $result->{out}$result->{err}", qr/^$status .*$pattern/s, $name);
}

subtest 'names' => sub {
    my $copy = fresh(<<~'SOURCE', <<~'COPY');
        CREATE TABLE orders (id INT PRIMARY KEY, note TEXT, secret INT, seen INT);
        CREATE TABLE `a.``b` (`c'd` INT PRIMARY KEY, seen INT);
        CREATE TABLE Mixed (Id INT PRIMARY KEY);
        CREATE TABLE sessions (id INT);
        CREATE VIEW recent AS SELECT id FROM orders;
        INSERT INTO orders VALUES (1, 'x', 1, 1); INSERT INTO `a.``b` VALUES (1, 1)
        SOURCE
        CREATE TABLE sales (no INT PRIMARY KEY, remark TEXT, own INT);
        CREATE TABLE `ods_a.``b` (`c'd` INT PRIMARY KEY);
        CREATE TABLE ods_mixed (ID INT);
        INSERT INTO sales VALUES (1, 'y', 1); INSERT INTO `ods_a.``b` VALUES (1)
        COPY
    my $file = write_file(scratch_dir() . '/names', <<~'END');
        # The first that fits.
        shop.orders = copy.sales
        shop.orders.note = "remark"
        shop.sessions =
        shop.* = ods_*
        *.*.seen =
        END
    my @names  = ('--map-file', $file, qw(--map shop.orders.id=no));
    my $result = verify($canald, $copy, @names);
    is_deeply(
        [ $result->{status}, $result->{summary}{tables} ],
        [ 65,                { equal => 2, failed => 1, different => 0, unsettled => 0 } ],
        'a table fails alone'
    );
    like(
        $result->{tables}{orders}{error}{cause},
        qr/no column secret/,
        'for a column that it lacks'
    );

    $canald->configure(example => 'filter.black.field' => 'shop.orders:secret');
    is_deeply(
        verify($canald, $copy, @names)->{rows},
        ['differing orders 1 note'],
        'tables and columns are mapped, left out and filtered'
    );
    $canald->configure(example => 'filter.black.field' => undef);
    is_deeply([ keys verify($canald, $copy, @names, 'shop.`a.``b`')->{tables}->%* ],
        ['a.`b'], 'or chosen');

    refused(plainly($copy, 'shop.recent'),          65, 'recent.*no table', 'a view is no table');
    refused(plainly($copy, qw(--map shop.order=x)), 65, 'order=x.*no table', 'a mistyped table');
    refused(plainly($copy, @names, qw(--map shop.Mixed.x=y)), 65, 'no column', 'and column');
    refused(plainly($copy, 'shop.orders'), 65, 'the target: .*orders.*--map', 'a missing copy');
    refused(plainly($copy, qw(shop.orders --map shop.orders=shop.orders)),
        65, 'Grant', 'a missing grant');
    refused(
        plainly($copy, @names, qw(--map shop.Mixed.id=)),
        65,
        'part of the key',
        'a key left out'
    );
    refused(plainly($copy, @names, qw(--key shop.Mixed=x)), 65, '--key .*\bx\b', 'an unknown key');
};

my $KEYS = <<~'END';
    CREATE TABLE bag (a INT, b TEXT);
    CREATE TABLE loose (a INT NOT NULL, b VARCHAR(9) NOT NULL, c INT, UNIQUE (c), UNIQUE (a, b));
    CREATE TABLE texts (k VARCHAR(20) PRIMARY KEY);
    INSERT INTO bag VALUES (1, 'x'), (1, 'x'), (2, NULL), (3, 'z');
    INSERT INTO texts VALUES ('1'), ('2'), ('x'), ('99999999999');
    END
my $LOOSE = 'INSERT INTO loose VALUES ' . join ',', map { "(1, 'k$_', $_)" } 10 .. 49;

for my $kind (qw(mysql postgresql sqlite)) {
    subtest "awkward keys in $kind" => sub {
        my $copy = fresh("$KEYS $LOOSE", <<~"END", copy_in($kind, $db));
            CREATE TABLE bag (a INT, b TEXT);
            CREATE TABLE loose (a INT, b VARCHAR(9), c INT);
            CREATE TABLE texts (k INT PRIMARY KEY);
            INSERT INTO bag VALUES (1, 'x'), (2, NULL), (2, NULL), (3, 'z');
            INSERT INTO texts VALUES (1), (2);
            $LOOSE, (1, 'k25', 25), (1, NULL, 0)
            END
        my $result = verify($canald, $copy);
        is_deeply(
            $result->{rows},
            [
                'duplicate loose 1,k25',
                'extra bag 2,NULL',
                'extra loose 1,NULL',
                'missing bag 1,x',
                'missing texts 99999999999',
                'missing texts x'
            ],
            'no key, a duplicate at the end of a range, a NULL, and keys that the copy cannot hold'
        ) or diag $result->{err}, $result->{out};
        is(verify($canald, $copy, qw(shop.loose --depth count))->{tables}{loose}{rows}{target},
            42, 'each is counted');
        is_deeply(
            verify($canald, $copy, qw(shop.loose --key shop.loose=c))->{rows},
            [ 'duplicate loose 25', 'extra loose 0' ],
            'another key may be named'
        );

        my $server = $copy->{server} // return;
        refused(
            plainly({ %$copy, password => 'hunter2' }),
            69,
            'authentication failed',
            'a wrong password'
        );
        $server->sql('CREATE VIEW slow AS SELECT 1 k FROM pg_sleep(3600)');
        refused(
            plainly($copy, qw(shop.texts --map shop.texts=slow --timeout 3)),
            69,
            'raise --timeout',
            'a driver that hangs'
        );
        $server->sql(<<~'END');
            CREATE FUNCTION sly() RETURNS int SECURITY DEFINER LANGUAGE sql AS 'INSERT INTO texts VALUES (7) RETURNING k';
            CREATE VIEW sly AS SELECT sly() k
            END
        refused(plainly($copy, qw(shop.texts --map shop.texts=sly)),
            65, 'read-only', 'the session cannot write');
        my $run = start_verify($canald, $copy, qw(shop.texts --progress --looks 1000 --settle 0.1));
        wait_until('a recheck', sub { read_file($run->{err}) =~ /waiting/ });
        my $idle = q{SELECT 1 FROM pg_stat_activity WHERE usename = 'audit' AND state = 'idle'};
        ok(wait_until('an idle session', sub { $server->sql($idle) }), 'no transaction stays open');
        $server->stop;
        refused(finish_verify($run), 69, 'the target: ', 'a target that goes away');
    };
}

subtest 'text' => sub {
    my $TABLE = 'CREATE TABLE t (id INT PRIMARY KEY, s TEXT, b BLOB); INSERT INTO t VALUES';
    my $copy  = fresh("$TABLE (1, 'a\e[2J\\n', x'00ff'), (2, '', ''), (10, '', '')", undef);
    is_deeply(
        [ plainly($copy, '--quiet')->@{qw(status out err)} ],
        [ 0, '', '' ],
        'cron gets no mail'
    );
    like(plainly($copy, '--progress')->{err}, qr/^canalctl: shop.t: 3 rows/, 'progress on request');
    $copy->{sql}->('UPDATE t SET s = NULL, b = 1 WHERE id = 1; DELETE FROM t WHERE id > 1');
    is(plainly($copy, qw(--list 2))->{out} =~ s/in [\d.]+ s/in TIME/r, <<~'END', 'differences');
        differing shop.t id=1
                    s: 'a\x1b[2J\n' in the source, NULL in the target
                    b: 0x00FF in the source, 0x31 in the target
        missing   shop.t id=2
        different shop.t: 3 rows, 1 in the target, 2 missing, 1 differing, 1 not listed
        1 table in TIME at depth full: 1 different; the lag is not known
        END
};

subtest 'passwords' => sub {
    my $copy = fresh('CREATE TABLE t (id INT PRIMARY KEY)', undef);
    my $file = write_file(scratch_dir() . '/password', "$copy->{password}\n");
    is(plainly({ %$copy, password => 'no' }, '--password-file', $file)->{status}, 0, 'from a file');
    write_file($file, "\xef\xbb\xbf$copy->{password}\r\n");
    is(plainly({ %$copy, password => 'no' }, '--password-file', $file)->{status}, 0, 'with a byte order mark');
    write_file($file, "\xff\xfep\0w\0\n\0");
    refused(plainly($copy, '--password-file', $file), 64, 'is in UTF-16', 'not in UTF-16');
    write_file($file, "# \xb6\xa9\nshop.\xb6\xa9 = t\n");
    refused(plainly($copy, '--map-file', $file), 64, ':2: the line is not UTF-8', 'nor a map file in GBK');
    my $result = plainly({ target => $copy->{target} =~ s/audit/audit:my%20se\@cret/r });
    refused($result, 0, 'other users may have seen', 'on the command line, with a warning');
    my $closed = '127.0.0.1:' . free_port();
    for my $case (
        [ 69, 'Access denied', "mysql://audit:hunter2\@${\ $db->address}" ],
        [ 69, 'the target: cannot connect.*Check --target', "mysql://audit:hunter2\@$closed" ],
        [ 69, 'open lib',          'odbc:DRIVER=/none/hunter2.so;PWD=hunter2' ],
        [ 64, 'not of the form',   'mysql://audit:hunter2' ],
        [ 64, 'takes the options', "mysql://audit\@$closed/?password=hunter2" ],
        [ 64, 'KEY=VALUE',         'odbc:DSN=x;PWD={hunter2' ],
        [ 64, 'starts with none',  "postgres://audit:hunter2\@$closed" ],
        [ 64, 'not an option',     $copy->{target}, '--secret=hunter2' ],
        [ 64, 'not an option',     $copy->{target}, '-phunter2' ],
        )
    {
        my ($status, $pattern, $target, @more) = @$case;
        $result = plainly({ target => $target }, '--json', @more);
        refused($result, $status, $pattern, $pattern);
        unlike($result->{out} . $result->{err}, qr/hunter2/, 'without the password');
    }
};

subtest 'bad input' => sub {
    my $copy = fresh('CREATE TABLE t (id INT PRIMARY KEY)', undef);
    refused(plainly($copy, $_->@[ 2 .. $#$_ ]), $_->@[ 0, 1, 1 ])
        for (
        [ 64, '--depth takes',       qw(--depth deep) ],
        [ 64, '--sample takes',      qw(--sample 0) ],
        [ 64, 'does not go with',    qw(--sample 5 --depth full) ],
        [ 64, '--settle takes',      qw(--settle nan) ],
        [ 64, '--repair needs keys', qw(--repair --depth count) ],
        [ 64, 'is neither',          qw(--map shop=copy) ],
        [ 65, 'names no table',      qw(--map shop.t*t=x) ],
        [ 64, 'given twice',         qw(--where 1 --where 2) ],
        [ 64, 'is refused: it has ;', '--where', 'id = 1; DROP TABLE t' ],
        [ 64, 'closes nothing',      '--target-where', '1) OR (1' ],
        [ 65, 'the source: .*--where',      '--where', 'nothing = 1' ],
        [ 64, 'is neither',          qw(--map shop."t=x) ],
        [ 64, 'DATABASE.TABLE',      qw(t) ],
        [ 64, 'cannot read /none',   qw(--map-file /none) ],
        [ 64, 'needs a value',       qw(--key) ],
        [ 64, 'Nowhere',             qw(--timezone Nowhere) ],
        [ 65, 'no table to compare', qw(--map shop.t=) ],
        [ 69, 'no canald answers',   qw(--repair) ],
        );
    refused($canald->ctl(qw(verify example)), 64, '--target', 'no target');
    refused($canald->ctl(qw(verify other --target), $copy->{target}),
        78, 'other', 'no such instance');
    $copy = copy_in('sqlite');
    refused(plainly($copy), 69, 'the target: ', 'a missing SQLite file');
    ok(!-e $copy->{path}, 'is not created');
};

subtest 'the stand-in for DM8' => sub {
    my $dm8 = new_dm8();
    my $columns =
        'K VARCHAR(9), N INT, D DECIMAL(10,2), C CHAR(4), AT TIMESTAMP, B VARBINARY(4), L CLOB';
    $dm8->sql("CREATE TABLE APP.ORDERS ($columns, PRIMARY KEY (K, N))");
    my @rows = map {
"('${\ ($_ % 2 ? 'B' : 'a')}', $_, 5, 'é', '2026-03-04 05:06:07.12', 0xFF00, REPEAT('é', 20000))"
    } 1 .. 40;
    $dm8->sql('INSERT INTO APP.ORDERS VALUES ' . join ',', @rows);
    my $copy = copy_in('mysql', $db);
    $copy->{sql}->(<<~"END");
        CREATE TABLE t (id INT PRIMARY KEY, c TEXT);
        CREATE TABLE orders (k CHAR(2) COLLATE utf8mb4_general_ci, n INT, d DECIMAL(12,4), c CHAR(9), at DATETIME(6), b BLOB, l TEXT, PRIMARY KEY (k, n));
        INSERT INTO orders VALUES ${\ join ',', @rows}
        END
    my $reader = canald_for($dm8);
    is_deeply(
        [ verify($reader, $copy, @$_)->@{qw(status err)} ],
        [ 0, '' ],
        "a true copy agrees: @$_"
    ) for [qw(--depth full)], [qw(--depth count)], [qw(--sample 5)];

    my $from_mysql =
        Canald::Daemon->new(source => $db, instance => { 'filter.regex' => 'copy\..*' });
    $copy->{sql}
        ->(q{DELETE FROM orders WHERE n = 7; UPDATE orders SET l = CONCAT(l, '.') WHERE n = 8});
    is_deeply(
        verify($reader, $copy)->{rows},
        [ 'differing ORDERS a,8 L', 'missing ORDERS B,7' ],
        'and a damaged one does not'
    );
    my $other =
        { target => 'odbc:' . $dm8->connection_string =~ s/PWD=SYSDBA;//r, password => 'SYSDBA' };
    is_deeply(
        verify($from_mysql, $other, qw(--map copy.*=app.*))->{rows},
        [ 'differing orders a,8 l', 'extra orders B,7' ],
        'it also serves as any other ODBC target'
    );
};

done_testing;
