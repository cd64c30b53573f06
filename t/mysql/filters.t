# Table filters, field filters and the filter.* switches.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use List::Util qw(first);
use Test::More;

my $db     = start_db('mariadb', schema => 'shop');
my @TABLES = qw(shop.t1 shop.t10 shop.Mixed shop.订单 depot.t1);
$db->sql('CREATE DATABASE depot',
    map { "CREATE TABLE $_ (id INT PRIMARY KEY, a INT, b INT)" } @TABLES);

# What each instance delivers of the statements, as { NAME => [ENTRY...] }. They are read from a start
# position up to a last statement that the instance's settings let through.
sub delivered ($instances, $statements, $last = 'CREATE DATABASE the_end; DROP DATABASE the_end') {
    my $start  = $db->position;
    my %common = (
        source                => $db,
        'master.journal.name' => $start->{file},
        'master.position'     => $start->{offset}
    );
    my @names  = sort keys %$instances;
    my $canald = start_canald(
        instances => { map { ("i$_" => { %common, $instances->{ $names[$_] }->%* }) } keys @names }
    );
    $db->sql($statements, $last);

    my %delivered;
    for my $i (keys @names) {
        my $end;
        my $ended = sub ($entries) {
            defined($end = first { $entries->[$_]{raw} =~ /the_end/ } keys @$entries);
        };
        my $entries = $canald->client(destination => "i$i")->entries_until($ended);
        $delivered{ $names[$i] } = [ $entries->@[ 0 .. $end - 1 ] ];
    }
    $canald->stop;
    return \%delivered;
}

sub tables_of ($entries) {
    return join ' ', map { "$_->{schema}.$_->{table}" } changes_of($entries)->@*;
}

sub lists ($text) {
    my ($white, $black) = split / but /, $text;
    return { 'filter.regex' => $white, 'filter.black.regex' => $black };
}

subtest 'white and black lists' => sub {
    my %cases = (
        '.*\..*'                           => "@TABLES",
        'shop'                             => '',
        'hop\.t1'                          => '',
        'shop\.t1'                         => 'shop.t1',
        'SHOP\.mixed'                      => 'shop.Mixed',
        'shop\.t1|shop\.t10'               => 'shop.t1 shop.t10',
        'shop\.t10, depot\..*,,'           => 'shop.t10 depot.t1',
        'shop\.t\d{1,2}'                   => 'shop.t1 shop.t10',
        'shop\.\w\w'                       => 'shop.t1 shop.订单',
        'shop\.(?!t).*'                    => 'shop.Mixed shop.订单',
        '.*\..* but .*\.t1'                => 'shop.t10 shop.Mixed shop.订单',
        'shop\.t.* but shop\.t1,depot\..*' => 'shop.t10',
    );
    my $got = delivered({ map { $_ => lists($_) } keys %cases },
        join ';', map { "INSERT INTO $_ (id) VALUES (1)" } @TABLES);
    is(tables_of($got->{$_}), $cases{$_}, $_) for sort keys %cases;
};

subtest 'the lists and DDL' => sub {
    my %cases = (
        'shop\.old'                        => 'CREATE shop.old, RENAME shop.new',
        'shop\.new'                        => 'RENAME shop.new, ALTER shop.new, ERASE shop.new',
        'shop\.none'                       => '',
        'shop\..* but shop\.old'           => 'RENAME shop.new, ALTER shop.new, ERASE shop.new',
        'shop\..* but shop\.old,shop\.new' => '',
    );
    my $got = delivered(
        { map { $_ => lists($_) } keys %cases },
'CREATE TABLE old (id INT); RENAME TABLE old TO new; ALTER TABLE new ADD n INT; DROP TABLE new'
    );
    is(join(', ', outline_of($got->{$_})->@*), $cases{$_}, $_) for sort keys %cases;
};

subtest 'system schemas' => sub {
    my %cases = (
        '.*\..*'                => '',
        '.*\..* but shop\.none' => '',
        'm.*\..*,.*\.secret'    => '',
        '.*\..*,mysql\.secret'  => 'CREATE mysql.secret, INSERT mysql.secret, ERASE mysql.secret',
    );
    my $got = delivered({ map { $_ => lists($_) } keys %cases },
        'CREATE TABLE mysql.secret (id INT); INSERT INTO mysql.secret VALUES (1); DROP TABLE mysql.secret');
    is(join(', ', grep { /secret/ } outline_of($got->{$_})->@*), $cases{$_}, $_) for sort keys %cases;

    $db->sql('CREATE TABLE mysql.secret (id INT PRIMARY KEY); INSERT INTO mysql.secret VALUES (7)');
    my $canald = start_canald(source => $db);
    my $client = $canald->client(filter => '.*');
    like($canald->ctl(qw(snapshot example mysql.secret))->{err}, mentions('filter', 'mysql.secret'),
        "a client's wildcard gets no snapshot of one");
    $client->subscribe('mysql\.secret');
    $canald->ctl(qw(snapshot example *.*));
    is_deeply($client->wait_for_ids(1), [7], 'a filter that spells it out does');
    $canald->stop;
};

subtest 'field filters' => sub {
    my $got = delivered(
        {
            white => { 'filter.field'       => 'depot.t1:a , SHOP.T1 : ID/b' },
            black => { 'filter.black.field' => 'shop.t1:id/A' },
            both  =>
                { 'filter.field' => 'shop.t1:a/b', 'filter.black.field' => 'shop.t1:a,shop.t10:b' },
        },
        'UPDATE t1 SET a = 5; UPDATE t10 SET a = 5'
    );
    my $images = sub ($entries) {
        my @rows = map { ($_->{body}{rowDatas} // [])->@* } @$entries;
        return [
            map {
                join ' ',
                    map { "$_->{index}:$_->{name}" }
                    @$_
            } map { $_->@{qw(beforeColumns afterColumns)} } @rows
        ];
    };
    my @whole = ('0:id 1:a 2:b') x 2;
    is_deeply(
        $images->($got->{white}),
        [ ('0:id 2:b') x 2, @whole ],
        'a white list cuts both images, and keeps the row and the indexes'
    );
    is_deeply($images->($got->{black}), [ ('2:b') x 2, @whole ], 'a black list cuts keys too');
    is_deeply(
        $images->($got->{both}),
        [ ('2:b') x 2, ('0:id 1:a') x 2 ],
        'a column on both lists is hidden'
    );
};

subtest 'switches' => sub {
    my $statements = <<~'END';
        BEGIN; INSERT INTO t1 (id) VALUES (2); UPDATE t1 SET a = 1 WHERE id = 2; DELETE FROM t1 WHERE id = 2; COMMIT;
        SET binlog_format = STATEMENT; UPDATE t10 SET b = id; SET binlog_format = ROW;
        ALTER TABLE t1 COMMENT 'x';
        CREATE DATABASE spare
        END
    my $kind = sub ($entry) {
        my $type = $entry->{body}{eventType} // return 'marker';
        return $entry->{body}{isDdl} ? 'database'                      : 'text' if $type eq 'QUERY';
        return $entry->{body}{isDdl} || row_count([$entry]) ? lc $type : 'statement';
    };
    my %dropped = (
        'druid.ddl'         => [],
        'table.error'       => [],
        'dml.insert'        => ['insert'],
        'dml.update'        => ['update'],
        'dml.delete'        => ['delete'],
        'rows'              => [qw(insert update delete)],
        'query.dml'         => [qw(text statement)],
        'query.dcl'         => ['database'],
        'query.ddl'         => [qw(statement alter database)],
        'transaction.entry' => ['marker'],
    );
    my %passing = ('canald.missing.rows.ignore' => 'shop\.t10');
    my $got     = delivered({ map { $_ => { "filter.$_" => 'true', %passing } } keys %dropped },
        $statements, 'CREATE TABLE t2 (v TEXT); INSERT INTO t2 VALUES ("the_end")');
    for my $switch (sort keys %dropped) {
        my %expected =
            map { $_ => 1 } qw(marker text insert update delete statement alter database);
        delete @expected{ $dropped{$switch}->@* };
        my %seen = map { $kind->($_) => 1 } $got->{$switch}->@*;
        delete $seen{create};
        is_deeply(\%seen, \%expected, "filter.$switch drops: @{ $dropped{$switch} }");
    }
};

subtest "a client's filter" => sub {
    my $canald = start_canald(source => $db, instance => lists('shop\.t1 but depot\..*'));
    my $client = $canald->client;
    $db->insert(t10 => 10)->insert(t1 => 11);
    is_deeply($client->wait_for_ids(1, ack => 1), [11], "an empty one leaves the file's");

    $db->insert(t1 => 14)->insert(t10 => 12)->insert('depot.t1' => 13);    # 14 holds the cursor
    $client->wait_for_rows(1);
    is_deeply($client->subscribe('shop\.t10,depot\..*'), {}, 'another is accepted');
    $client->ack_all;
    $db->insert(t10 => 15);
    is_deeply(
        $client->wait_for_ids(2, ack => 1),
        [ 12, 15 ],
        'it holds from the cursor on, with the black list, and voids outstanding batches'
    );

    my $refusal = $client->subscribe('shop\.(t1');
    is($refusal->{error_code}, 400, 'one that does not compile is refused');
    $db->insert(t1 => 16)->insert(t10 => 17);
    is_deeply($client->wait_for_ids(1, ack => 1), [17], 'and changes nothing');

    $canald->restart;
    $db->insert(t1 => 18)->insert(t10 => 19);
    is_deeply($canald->client(subscribe => 0)->wait_for_ids(1),
        [19], 'the filter in force outlives a restart');
    $canald->stop;
};

# A document beyond the limit stops an instance that decodes it.
each_server sub ($server) {
    my $mysql = start_db($server, schema => 'shop');
    $mysql->sql('CREATE TABLE deep (id INT, doc JSON); CREATE TABLE plain (id INT)');
    my %common  = (source => $mysql, 'canald.limit.json.depth' => 2);
    my %filters = (
        all      => {},
        by_table => { 'filter.black.regex' => 'shop\.deep' },
        by_kind  => { 'filter.dml.insert'  => 'true' }
    );
    my $canald =
        start_canald(instances => { map { $_ => { %common, $filters{$_}->%* } } keys %filters });
    $mysql->sql(
        q{INSERT INTO deep VALUES (1, '[[[[1]]]]'); INSERT INTO plain VALUES (2); DELETE FROM plain}
    );
    like($canald->wait_for_stop, qr/\[all\]/, 'a row that cannot be decoded stops its instance');
    is($canald->client(destination => $_)->wait_for_ids(1)->[0],
        2, "one that is filtered out $_ is not decoded")
        for qw(by_table by_kind);
    $canald->stop;
}, 'mysql84';

done_testing;
