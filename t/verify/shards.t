# canalctl verify on parts of tables: the rows of a condition, and shards that are merged in one copy.
use v5.30;
use warnings;
use experimental 'signatures';

use FindBin;
use lib "$FindBin::Bin/../lib";

use Canald::Verify;
use Test::More;

my $db = start_db('mariadb', schema => 'shop', annotate => 0);
$db->sql(<<~'END');
    CREATE TABLE sale (id INT PRIMARY KEY, state VARCHAR(9));
    INSERT INTO sale SELECT seq, IF(seq <= 40, 'open', 'paid') FROM seq_1_to_80;
    CREATE TABLE bag (id INT, state VARCHAR(9));
    INSERT INTO bag VALUES (1, 'open'), (2, 'OPEN'), (3, 'open'), (4, 'paid');
    CREATE DATABASE shop_2;
    CREATE TABLE orders_0 (id INT PRIMARY KEY, n INT, note TEXT);
    CREATE TABLE orders_1 LIKE orders_0;
    CREATE TABLE orders_empty LIKE orders_0;
    CREATE TABLE shop_2.orders_2 (note VARCHAR(9), n BIGINT, id BIGINT PRIMARY KEY);
    INSERT INTO orders_0 SELECT seq * 3, seq * 3, 'x' FROM seq_1_to_200;
    INSERT INTO orders_1 SELECT seq * 3 - 2, seq * 3 - 2, 'x' FROM seq_1_to_200;
    INSERT INTO shop_2.orders_2 SELECT 'x', seq * 3 - 1, seq * 3 - 1 FROM seq_1_to_200
    END
my $canald = start_canald(source => $db, instance => { 'filter.regex' => 'shop.*', 'memory.buffer.size' => 16 });
my $client = $canald->client;
$canald->wait_for_log(qr/\[example\] reading/);
my @SHARDS = qw(shop*.orders_* --map shop*.orders_*=orders --looks 0);

sub found ($copy, @arguments) {
    my $result = verify($canald, $copy, @arguments);
    return [ $result->{status}, $result->{rows}->@* ];
}

# The changes that arrive until the run has ended, and its result.
sub repaired ($run) {
    my @changes;
    my $take = sub {
        my $batch = $client->get(1000);
        $client->ack($batch->{id}) if $batch->{id} > 0;
        push @changes, map { "$_->{type} $_->{table} " . ($_->{after} // $_->{before})->{id} }
            changes_of($batch->{entries})->@*;
        return $batch->{id} > 0;
    };
    wait_until('the repair to end', sub { my $runs = $run->{process}->running; !$take->() && !$runs });
    return (\@changes, finish_verify($run));
}

sub test_where ($kind) {
    my $copy = copy_in($kind, $db);
    my $rows = join ',', map { "($_, '" . ($_ <= 40 ? 'open' : 'paid') . "')" } 1 .. 80;
    $copy->{sql}->(<<~"END");
        CREATE TABLE sale (id INT, state VARCHAR(9));
        INSERT INTO sale VALUES $rows, (90, 'open'), (91, 'paid'), (NULL, 'open'), (NULL, 'paid');
        DELETE FROM sale WHERE id IN (1, 41);
        UPDATE sale SET state = 'paid' WHERE id = 2;
        UPDATE sale SET state = 'open' WHERE id = 42;
        CREATE TABLE bag (id INT, state VARCHAR(9));
        INSERT INTO bag VALUES (1, 'open'), (2, 'OPEN')
        END
    my @open  = (qw(--looks 0 --where), q{state = 'open' OR id < 0});
    my @wrong = ('differing sale 2 state', 'differing sale 42 state', 'extra sale 90', 'extra sale NULL');
    is_deeply(
        found($copy, 'shop.sale', @open),
        [ 1, @wrong, 'missing sale 1' ],
        'rows that meet it on either side are compared, and no others'
    );
    is_deeply(found($copy, 'shop.bag', @open), [ 1, 'missing bag 3,open' ],
        'a row is equal although the sides read the condition differently');
    my @middle = ('shop.sale', '--looks', 0, '--where', 'id BETWEEN 3 AND 40');
    is_deeply(
        [ verify($canald, $copy, @middle, @$_)->{tables}{sale}->@{qw(result rows)} ],
        [ 'equal', { source => 38, target => 38 } ],
        "it holds with @$_"
    ) for [qw(--depth count)], [qw(--sample 5)];

    my @own  = (qw(shop.sale --looks 0 --where), 'id <=> 41 AND BIT_COUNT(id) > 0');
    if ($kind ne 'mysql') {
        like(verify($canald, $copy, @own)->{tables}{sale}{error}{remedy},
            qr/--target-where/, 'a condition in another dialect fails, with its remedy');
        is_deeply(found($copy, @own, '--target-where', 'id = 41'), [ 1, 'missing sale 41' ], 'which works');
        return;
    }
    my ($changes) = repaired(start_verify($canald, $copy, 'shop.sale', @open, '--repair'));
    is_deeply(
        [ sort @$changes ],
        [ 'DELETE sale 90', map { "INSERT sale $_" } 1, 2, 42 ],
        'a repair deletes only what the source lacks'
    );

    $copy->{sql}->(<<~"END");
        DELETE FROM sale; INSERT INTO sale VALUES $rows;
        ALTER TABLE sale ADD site INT DEFAULT 1; UPDATE sale SET site = 2 WHERE id = 7;
        INSERT INTO sale VALUES (8, 'other', 2), (99, 'other', 2)
        END
    is_deeply(
        found($copy, qw(shop.sale --looks 0 --target-where site=1)),
        [ 1, 'missing sale 7' ],
        'a condition for the target alone leaves out the rows of other sources'
    );
    return;
}

sub merged_copy ($kind) {
    my $copy = copy_in($kind, $db);
    $copy->{sql}->('CREATE TABLE orders (id INT PRIMARY KEY, n INT, note TEXT); INSERT INTO orders VALUES '
            . join ',', map { "($_, $_, 'x')" } 1 .. 600);
    return $copy;
}

subtest "a condition, with a copy in $_" => \&test_where, $_ for qw(mysql postgresql sqlite);

subtest 'shards' => sub {
    my $copy = merged_copy('mysql');
    is_deeply(found($copy, @SHARDS, @$_), [0], "a true copy agrees: @$_")
        for [qw(--depth full)], [qw(--depth count)], [qw(--sample 20)];
    my $table = verify($canald, $copy, 'shop.orders_1', @SHARDS[ 1 .. $#SHARDS ])->{tables}{orders_0};
    is_deeply(
        [ $table->{result}, $table->{rows}{source}, map { "$_->{table} $_->{rows}" } $table->{shards}->@* ],
        [ 'equal', 600, 'orders_0 200', 'orders_1 200', 'orders_empty 0', 'orders_2 200' ],
        'naming one shard compares them all'
    );

    $copy->{sql}->('CREATE TABLE twin (id INT PRIMARY KEY); INSERT INTO twin VALUES (1)');
    $db->sql('SET sql_log_bin = 0', map { "CREATE TABLE $_.twin (id INT PRIMARY KEY)" } qw(shop shop_2));
    $db->sql('INSERT INTO shop.twin VALUES (1); INSERT INTO shop_2.twin VALUES (2); SET sql_log_bin = 1');
    is_deeply(found($copy, qw(shop.twin --looks 0)), [0], 'but a namesake is no shard without a rule');
    is_deeply(found($copy, qw(*.twin --looks 0 --map copy.*=)), [ 1, 'missing twin 2' ], 'unless it is named');

    $copy->{sql}->('DELETE FROM orders WHERE id = 599; UPDATE orders SET n = 0 WHERE id = 4');
    $copy->{sql}->(q{INSERT INTO orders VALUES (700, 0, '')});
    $db->sql(q{SET sql_log_bin = 0; INSERT INTO orders_1 VALUES (6, 6, 'x'); SET sql_log_bin = 1});
    my @wrong = ('collision orders_0 6', 'differing orders_1 4 n', 'extra orders_0 700', 'missing orders_2 599');
    is_deeply(found($copy, @SHARDS), [ 1, @wrong ], 'each fault is found, in its shard');
    my $sampled = found($copy, @SHARDS, qw(--sample 599 --where id<>6 --target-where TRUE));
    is_deeply([ grep { /differing|missing/ } @$sampled ], [ @wrong[ 1, 3 ] ], 'a sample reaches each shard');
    is_deeply(found($copy, @SHARDS, '--where', 'id > 10'), [ 1, @wrong[ 2, 3 ] ], 'and with a condition');
    {
        local $ENV{CANALD_TARGET_PASSWORD} = $copy->{password};
        my $text = $canald->ctl(qw(verify example --target), $copy->{target}, @SHARDS)->{out};
        like($text, qr/^$_/m, "the text has: $_")
            for 'collision shop.orders_0, shop.orders_1 id=6: 2 in the source, 1 in the target',
            'extra     copy.orders id=700', 'different shop.orders_0 and 3 more, merged in copy.orders: 601 rows';
    }

    my ($changes, $result) = repaired(start_verify($canald, $copy, @SHARDS, '--repair'));
    is_deeply(
        $changes,
        [ 'DELETE orders_0 700', 'INSERT orders_1 4', 'INSERT orders_2 599' ],
        'a repair sends each row from its shard, and no collision'
    );
    like($result->{err}, mentions('shards of orders', 'not repaired'), 'which it says');
    $copy->{sql}->(q{ALTER TABLE orders DROP PRIMARY KEY; INSERT INTO orders VALUES (6, 6, 'x')});
    is_deeply(found($copy, @SHARDS, qw(--where id=6)), [0], 'a copy that has the row of each shard is right');
    $db->sql('SET sql_log_bin = 0; DELETE FROM orders_1 WHERE id = 6; SET sql_log_bin = 1');
};

subtest 'a repair spares the rows of shards that were not compared' => sub {
    my $copy = merged_copy('mysql');
    $copy->{sql}->(q{DELETE FROM orders WHERE id > 4; INSERT INTO orders VALUES (700, 0, '')});
    $copy->{sql}->('CREATE TABLE twin (id INT PRIMARY KEY); INSERT INTO twin VALUES (1), (2), (3)');
    $db->sql('SET sql_log_bin = 0; CREATE DATABASE elsewhere; CREATE TABLE elsewhere.twin (id INT PRIMARY KEY)');
    $db->sql('INSERT INTO elsewhere.twin VALUES (3); SET sql_log_bin = 1');
    my $repair = sub (@arguments) {
        my ($changes, $result) = repaired(start_verify($canald, $copy, qw(--looks 0 --repair), @arguments));
        return [ sort(@$changes), $result->{err} =~ /(\d+) [a-z ]*extra rows.*not deleted/ ];
    };
    my @one = ('--map', 'shop.orders_1=orders', '--where', 'id < 5 OR id = 700');
    is_deeply($repair->('shop.orders_1', @one), [ 'DELETE orders_1 700', 2 ], 'which lack a rule');
    is_deeply($repair->(@one, '--map', '*.twin='), [ 'DELETE orders_1 700', 2 ], 'also if no table is named');
    is_deeply($repair->('shop.twin'), [ 'DELETE twin 3', 1 ], 'which have the same name');
    is_deeply($repair->(qw(shop.twin --map elsewhere.twin=twin)), [2], 'which the filter leaves out');
    is_deeply($repair->(qw(shop.twin --map shop_2.twin=)), [ 'DELETE twin 2', 'DELETE twin 3' ], 'unless left out');
    is_deeply(
        $repair->(qw(shop.twin --map copy.twin=twin)),
        [ 'DELETE twin 3', 1 ],
        'the copy itself, on the same server, is no shard'
    );

    $copy->{sql}->('CREATE TABLE orders_0 LIKE orders');
    is_deeply(
        $repair->('shop.orders_1', @one),
        [ 'DELETE orders_1 3', 'DELETE orders_1 700', 1 ],
        'a table with a copy of its own is no shard'
    );

    my $remote = start_db('mariadb');
    $copy = copy_in('mysql', $remote);
    $copy->{sql}->('CREATE TABLE twin (id INT PRIMARY KEY); INSERT INTO twin VALUES (1), (3)');
    is_deeply($repair->(qw(shop.twin --map copy.twin=twin)), [1], 'but a namesake of a copy elsewhere may be');
};

sub test_spellings ($kind) {
    my $copy   = merged_copy($kind);
    my $schema = { mysql => 'copy', postgresql => 'public', sqlite => 'main' }->{$kind};
    my @names  = (qw(shop*.orders_* --looks 0 --map shop.orders_0=Orders), '--map', "shop.orders_1=$schema.ORDERS");
    push @names, qw(--map *.orders_*=orders);
    is_deeply(found($copy, @names), [0], 'they are one copy');
    return if $kind eq 'sqlite';

    my $other = $kind eq 'mysql' ? 'Orders' : '"Orders"';
    $copy->{sql}->("CREATE TABLE $other AS SELECT * FROM orders WHERE id % 3 = 0; DELETE FROM orders WHERE id % 3 = 0");
    is_deeply(found($copy, @names), [0], 'unless the target has both');
    return;
}

subtest "names of a copy that differ in case or schema, in $_" => \&test_spellings, $_ for qw(mysql postgresql sqlite);

subtest 'a key that another shard gets during its repair' => sub {
    my $copy = merged_copy('sqlite');
    $copy->{sql}->(q{INSERT INTO orders VALUES (700, 0, '')});
    $canald->ctl(qw(pause example));
    like(verify($canald, $copy, @SHARDS, '--repair')->{err},
        qr/not repaired.*paused.*canalctl resume/s, 'no repair is left for later');

    $db->insert('bag', 1 .. 20);    # which fill the ring, so that the repair has to wait
    $canald->ctl(qw(resume example));
    wait_until('a full ring', sub { $canald->ctl('status')->{out} =~ /ring +full/ });
    my $run = start_verify($canald, $copy, @SHARDS, '--repair');
    wait_until('the repair', sub { $canald->ctl(qw(snapshot example))->{out} =~ /waiting/ });
    $db->sql(q{INSERT INTO orders_1 VALUES (700, 1, 'new')});
    my ($changes) = repaired($run);
    my @own = grep { / 700$/ } @$changes;
    is("@own[-2, -1]", 'DELETE orders_0 700 INSERT orders_1 700', 'is sent again');
};

subtest 'the columns of a key in another order' => sub {
    my $copy = copy_in('mysql', $db);
    $db->sql(<<~'END');
        CREATE TABLE item_0 (id INT, part INT, PRIMARY KEY (id, part));
        CREATE TABLE item_1 (id INT, part INT, PRIMARY KEY (part, id));
        SET sql_log_bin = 0;
        INSERT INTO item_0 VALUES (1, 10);
        INSERT INTO item_1 VALUES (2, 20);
        SET sql_log_bin = 1
        END
    $copy->{sql}->('CREATE TABLE item LIKE shop.item_0; INSERT INTO item VALUES (2, 20), (3, 30)');
    my $repair = sub (@arguments) {
        my ($changes) = repaired(start_verify($canald, $copy, qw(--looks 0 --repair), @arguments));
        return [ sort grep { /item/ } @$changes ];
    };
    my @expected = ('DELETE item_0 3', 'INSERT item_0 1');
    my @first    = qw(shop.item_0 --map shop.item_0=item);
    is_deeply($repair->(@first),                                 \@expected, 'are spared in a shard');
    is_deeply($repair->(@first, '--key', 'shop.item_0=part,id'), \@expected, 'may be given by --key');
    is_deeply($repair->(qw(shop.item_* --map shop.item_*=item)), \@expected, 'are one key of two shards');
};

subtest 'rows whose keys are one key for the copy' => sub {
    my $copy = copy_in('mysql', $db);
    $db->sql(<<~'END');
        CREATE TABLE word_0 (id VARCHAR(5) COLLATE utf8mb4_nopad_bin PRIMARY KEY);
        CREATE TABLE word_1 LIKE word_0;
        SET sql_log_bin = 0;
        INSERT INTO word_1 VALUES ('a'), ('a '), ('a  '), ('b');
        SET sql_log_bin = 1
        END
    $copy->{sql}->('CREATE TABLE word (id CHAR(5))');
    for my $tables (qw(shop.word_1 shop.word_*)) {
        my ($changes) =
            repaired(start_verify($canald, $copy, $tables, '--map', "$tables=word", qw(--looks 0 --repair)));
        is_deeply(
            [ sort grep { /word/ } @$changes ],
            [ map { "INSERT word_1 $_" } 'a', 'a ', 'a  ', 'b' ],
            "are all sent again from $tables"
        );
    }
};

subtest 'tables that are no shards of one another' => sub {
    my $copy = merged_copy('mysql');
    $db->sql('CREATE TABLE orders_9 (id INT PRIMARY KEY, n INT)');
    my $result = verify($canald, $copy, @SHARDS);
    is_deeply([ $result->{status}, $result->{rows} ], [ 65, [] ], 'are not compared');
    like($result->{tables}{orders_0}{error}{cause}, qr/orders_0\b.*shop\.orders_9\b.*differ/,
        'but named');
};

done_testing;
