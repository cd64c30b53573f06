# Aliyun RDS, PolarDB-X, OceanBase and old versions, on the stand-ins of Canald::Hosted.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Hosted;
use Canald::Snapshot;
use Canald::Start;
use Canald::Test;
use Test::More;

my $ROW_ID = '__#alibaba_rds_row_id#__';
my %ALIYUN = (variables => { rds_release_date => 20_240_131 }, hides => $ROW_ID);

sub run_on ($db, $stand_in, %settings) {
    $db->sql('CREATE TABLE IF NOT EXISTS mark (id INT PRIMARY KEY AUTO_INCREMENT)');
    my $canald = start_canald(from_here($db, %settings), source => Canald::Hosted->new($db, %$stand_in));
    return { db => $db, canald => $canald, client => $canald->client };
}

sub unlogged ($db, @statements) {
    return $db->connection->sql('SET sql_log_bin = 0', @statements);
}

sub add_row_id ($db, $table, $name = $ROW_ID) {
    return unlogged($db,
        "ALTER TABLE $table ADD `$name` BIGINT NOT NULL AUTO_INCREMENT, ADD KEY (`$name`)");
}

sub columns_of ($entries) {
    my @rows = map { ($_->{body}{rowDatas} // [])->@* } @$entries;
    return [
        map {
            join ', ',
                map { join ' ', $_->@{qw(name value mysqlType)}, $_->{isKey} ? 'key' : () }
                $_->{afterColumns}->@*
        } @rows
    ];
}

sub row_ids ($db, $name, %stand_in) {
    $db->sql('CREATE TABLE old (a INT); CREATE TABLE plain (a INT NOT NULL UNIQUE)');
    add_row_id($db, 'old', $name);
    my $run = run_on($db, \%stand_in);
    $db->sql('CREATE TABLE coded (a INT NOT NULL UNIQUE)');
    add_row_id($db, 'coded', $name);
    $db->sql(map { "INSERT INTO $_ (a) VALUES (7)" } qw(old coded plain));
    my $rows = [ ("a 7 int(11), $name 1 bigint key") x 2, 'a 7 int(11)' ];
    is_deeply(columns_of(drain($run)), $rows, 'the row id arrives as the key, where there is one');
    is_deeply(columns_of([ map { take_snapshot($run, "shop.$_")->@* } qw(old coded plain) ]),
        $rows, 'a snapshot has it too');
    return is($run->{canald}->ctl('check', 'example')->{status}, 0, 'check foretells no stop');
}

sub unreadable_row_id ($db) {
    $db->sql('CREATE TABLE t (a INT NOT NULL UNIQUE); INSERT INTO t VALUES (1)');
    add_row_id($db, 't');
    my $run = run_on($db, \%ALIYUN);
    is_deeply(
        rows_of(take_snapshot($run, 'shop.t')),
        [ { a => 1 } ],
        'a snapshot does without a row id that the server will not show'
    );
    $run = run_on($db, \%ALIYUN, 'filter.black.field' => "shop.t:$ROW_ID");
    $db->sql('INSERT INTO t (a) VALUES (2)');
    return is_deeply(rows_of(drain($run)), [ { a => 2 } ], 'a field filter can hide it');
}

sub spooled_row_id ($db) {
    $db->sql('CREATE TABLE t (id INT)');
    $db->sql('INSERT INTO t VALUES ' . join ',', map { "($_)" } 1 .. 300);
    add_row_id($db, 't');
    my $run = run_on(
        $db, \%ALIYUN,
        'memory.buffer.size'          => 16,
        'memory.batch.mode'           => 'ITEMSIZE',
        'canald.snapshot.chunk.bytes' => 1024
    );
    snapshot($run, 'shop.t');
    $run->{client}->wait_for_entries(2);
    $db->sql('DELETE FROM t WHERE id = 300');
    $run->{client}->rollback;
    my @sent = grep { props_of($_->{header})->{snapshot} } drain_snapshot($run, 1)->@*;
    return is_deeply(ids_of(\@sent), [ 1 .. 299 ], 'a change with a row id finds its spooled row');
}

sub other_columns ($db) {
    $db->sql('CREATE TABLE t (a INT)');
    add_row_id($db, 't');
    my $plain = run_on($db, { hides => $ROW_ID });
    $db->sql('INSERT INTO t (a) VALUES (1)');
    like($plain->{canald}->wait_for_stop, qr/table-mismatch/, 'other servers have no row ids');

    $db->sql('CREATE TABLE u (a INT)');
    my $run = run_on($db, \%ALIYUN);
    drain($run);
    unlogged($db, 'ALTER TABLE u ADD pay BIGINT NOT NULL');
    $db->sql('SET timestamp = 1700000000; INSERT INTO u VALUES (1, 900); SET timestamp = DEFAULT');
    return like($run->{canald}->wait_for_stop,
        coded('table-mismatch', qr/`pay`.*\bnew\b/),
        'and a column that the catalog shows is not taken for one');
}

sub copied_row_id ($db) {
    my $run = run_on($db, { variables => $ALIYUN{variables} });
    $db->sql("CREATE TABLE t (id INT PRIMARY KEY, `$ROW_ID` BIGINT); INSERT INTO t VALUES (1, 5)");
    return is_deeply(
        columns_of(drain($run)),
        ["id 1 int(11) key, $ROW_ID 5 bigint(20)"],
        'in a table with a primary key, a column of that name is like any other'
    );
}

sub health_check ($db, $charset, %stand_in) {
    my $create = q{/* rds internal mark */ CREATE TABLE IF NOT EXISTS mysql.ha_health_check
        (id BIGINT DEFAULT 0, type CHAR(1) DEFAULT '0', PRIMARY KEY (type)) ENGINE = InnoDB};
    $create .= " CHARSET $charset";
    my $beat = sub ($id) {
        $db->sql("INSERT INTO mysql.ha_health_check VALUES ($id, 'm') ON DUPLICATE KEY UPDATE id = $id");
    };
    unlogged($db, 'DROP TABLE IF EXISTS mysql.ha_health_check', $create,
        q{CREATE USER IF NOT EXISTS narrow IDENTIFIED BY 'canal'},
        'GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO narrow',
        'GRANT SELECT ON shop.* TO narrow');
    my $all = run_on($db, \%stand_in, dbUsername => 'narrow');
    my $named =
        run_on($db, \%stand_in, dbUsername => 'narrow', 'filter.regex' => 'shop\..*,mysql\..*');
    $beat->(1);
    $db->sql($create);
    $beat->(2);
    is_deeply(rows_of(drain($all)), [], 'the heartbeat is not delivered by default');
    my @rows = grep { ($_->{header}{tableName} // '') eq 'ha_health_check' }
        $named->{client}->entries_with_rows(3)->@*;
    return is_deeply(
        columns_of(\@rows),
        [ map { "id $_ bigint(20), type m char(1) key" } 1, 2 ],
        'a filter that names its schema gets it, though the account cannot see the table'
    );
}

# Each of these starts reads to the end of the binlog, or across its files, without waiting there.
sub oceanbase ($db) {
    my %stand_in = (oceanbase => 1, variables => { version => '5.7.25-OceanBase-v4.2.5.0' });
    $db->sql('CREATE TABLE t (id INT PRIMARY KEY, a INT)');
    my @early = from_here($db);
    $db->sql('INSERT INTO t VALUES (1, 1)', ('FLUSH BINARY LOGS') x 52, 'ALTER TABLE t ADD b INT FIRST');
    my $gtids  = $db->position->{gtid};
    my $source = Canald::Hosted->new($db, %stand_in);
    my %starts = (
        position => { @early }->{instance},
        gtid  => { gtidon => 'true', 'master.gtid' => $gtids },
        time  => { 'master.timestamp' => 4_000_000_000_000 },
    );
    my $canald = start_canald(
        instances => { map { $_ => { source => $source, $starts{$_}->%* } } keys %starts });
    $canald->wait_for_log(qr/reading \S+ from/, 3);
    $db->sql('INSERT INTO t VALUES (0, 2, 2)');
    is_deeply(
        $canald->client(destination => 'position')->wait_for_rows(2),
        [ { id => 1, a => 1 }, { b => 0, id => 2, a => 2 } ],
        'DDL in a later file is found'
    );
    is_deeply($canald->client(destination => $_)->wait_for_ids(1), [2], "a start by $_ works")
        for qw(gtid time);
    return;
}

sub odd_version ($db) {
    my $run = run_on($db, { variables => { version => '5.6.29-PXC-5.4.19' } });
    $db->sql('CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)');
    return is_deeply(ids_of(drain($run)), [1], 'a server that only calls itself 5.6 is read');
}

each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'shop', gtid => 1);
        subtest 'Aliyun RDS' => \&row_ids, $db->reset_schema, $ROW_ID, %ALIYUN, shows => 1;
        subtest
            'PolarDB-X' => \&row_ids,
            $db->reset_schema, '_drds_implicit_id_', variables => { polarx_port => 32_886 };
        $_->($db->reset_schema)
            for \&unreadable_row_id, \&spooled_row_id, \&other_columns, \&copied_row_id, \&oceanbase, \&odd_version;
        subtest 'the heartbeat'              => \&health_check, $db->reset_schema, 'utf8', %ALIYUN;
        subtest 'the same on another server' => \&health_check, $db->reset_schema, 'gbk';
    },
    'mysql57'
);

# Like MySQL 5.6, MariaDB has no max_execution_time.
each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'shop');
        for (
            [ 'MySQL 5.7.8', variables => { version => '5.6.51-log' } ],
            [
                'MariaDB 10.2.5',
                variables => { version => '10.1.48-MariaDB' },
                hides     => 'GENERATION_EXPRESSION'
            ]
            )
        {
            my ($needed, %stand_in) = @$_;
            my $canald  = start_canald(source => Canald::Hosted->new($db, %stand_in));
            my $refusal = mentions($stand_in{variables}{version}, $needed);
            like($canald->wait_for_log($refusal), qr/upgrade/i, "$needed is needed");
            like($canald->findings, $refusal, 'as check says too');
        }
        my $canald = start_canald(source => $db->stop->start('--version=5.7.44'));
        like($canald->wait_for_log(qr/will keep trying/), mentions('MariaDB', '5.7.44'),
            'so is a true version');
    },
    'mariadb'
);
done_testing;
