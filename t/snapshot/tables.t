# Snapshots of tables that are awkward to read, or that the account or the server cannot read.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Copy;
use Canald::Snapshot;
use Canald::Test;
use Test::More;

my %INITIAL = ('canald.snapshot' => 'initial');

sub as_narrow ($db, @grants) {
    $db->sql(
        'CREATE TABLE mark (id INT PRIMARY KEY AUTO_INCREMENT)',
        q{DROP USER IF EXISTS narrow; CREATE USER narrow IDENTIFIED BY 'narrow'},
        map { "GRANT $_ TO narrow" } 'REPLICATION SLAVE, REPLICATION CLIENT ON *.*',
        'SELECT ON shop.mark', @grants
    );
    return (dbUsername => 'narrow', dbPassword => 'narrow');
}

sub verdict ($run, $id) {
    my $state = snapshot_state($run, $id);
    return join ' ', $state->{state}, map { $_ // '' } $state->{trouble}->@{qw(cause remedy)};
}

sub test_column_grants ($db, $columns) {
    $db->sql("CREATE TABLE staff ($columns)", 'INSERT INTO staff (id, pay, name) VALUES (1, 9, 2)');
    my $run = start_run($db, as_narrow($db, 'SELECT (id, name) ON shop.staff'), %INITIAL);
    is_deeply(rows_of(drain_snapshot($run, 1)), [], 'no row comes without a column');
    like(verdict($run, 1), qr/^failed .*staff.*GRANT SELECT/, 'the failure names the grant');
    $db->sql('GRANT SELECT ON shop.staff TO narrow');
    is_deeply(
        rows_of(take_snapshot($run, 'shop.staff')),
        [ { id => 1, pay => 9, name => 2 } ],
        'after which the row is whole'
    );
    return $run->{canald}->stop;
}

sub test_filtered_column ($db) {
    my $run = start_run($db, as_narrow($db), 'filter.black.field' => 'shop.staff:pay');
    $db->sql(
        'CREATE TABLE staff (id INT PRIMARY KEY, pay INT); INSERT INTO staff VALUES (1, 9)',
        'GRANT SELECT (id) ON shop.staff TO narrow'
    );
    drain($run);
    is_deeply(rows_of(take_snapshot($run, 'shop.staff')), [ { id => 1 } ], 'needs no grant');
    return $run->{canald}->stop;
}

sub test_unseen_tables ($db) {
    $db->sql("CREATE TABLE $_ (id INT PRIMARY KEY); INSERT INTO $_ VALUES (1)") for qw(sale refund);
    my %narrow = (as_narrow($db, 'SELECT ON shop.sale'), %INITIAL);
    my $run    = start_run($db, %narrow, 'filter.regex' => 'shop\.sale,shop\.refund,shop\.mark');
    is_deeply(ids_of(drain_snapshot($run, 1)), [1], 'the table that it sees is sent');
    like(verdict($run, 1), qr/^failed .*shop\.refund.*grant SELECT/, 'the other fails by name');
    unlike($run->{canald}->log_text, phrase('may lack tables'), 'and there can be no third');
    $run->{canald}->stop;

    my $warning = qr/may lack tables.*SELECT\s+on\s+shop\.\*/s;
    $run = start_run($db, %narrow, 'filter.regex' => 'shop\..*');
    ok($run->{canald}->wait_for_log($warning),
        'under a pattern, the log says that it may lack some');
    like($run->{canald}->ctl(qw(snapshot example shop.*))->{err}, $warning, 'and so does canalctl');
    drain_snapshot($run, 2);
    $db->sql('GRANT SELECT ON shop.* TO narrow');
    is($run->{canald}->ctl(qw(snapshot example shop.*))->{err}, '', 'unless it sees the schema');
    is(
        scalar(grep { $_->{table} eq 'refund' } changes_of(drain_snapshot($run, 3))->@*),
        1, 'and then the other table is sent'
    );
    return $run->{canald}->stop;
}

# The last document is larger than any sort buffer, and the others overflow chunks.
sub test_large_rows ($db) {
    $db->sql("CREATE TABLE page (id INT, url VARCHAR(500) NOT NULL, body JSON, PRIMARY KEY (url(100)))");
    fill($db, 'page', 40, q{n, CRC32(n), JSON_ARRAY(REPEAT('b', IF(n % 9, 10, 400000)))});
    $db->sql(q{INSERT INTO page VALUES (41, '8', JSON_ARRAY(REPEAT('b', 17000000)))})
        if $db->version >= 80000 && !$db->is_mariadb;
    my $run = start_run($db, %INITIAL, 'canald.snapshot.chunk.bytes' => 500_000);
    is_deeply(
        [ sort { $a <=> $b } ids_of(drain_snapshot($run, 1))->@* ],
        [ 1 .. $db->value('SELECT COUNT(*) FROM page') ],
        'each row comes once'
    );
    return $run->{canald}->stop;
}

sub test_virtual_columns ($db) {
    my $run = start_run($db, 'canald.timezone' => '+08:00', 'canald.snapshot.chunk.rows' => 1);
    $db->sql(
        q{SET GLOBAL time_zone = '+08:00', SESSION time_zone = '+08:00', sql_mode = ''},
        q{CREATE TABLE visit (id INT NOT NULL, at TIMESTAMP(2) NOT NULL DEFAULT 0, late TIMESTAMP NULL,}
            . q{ day DATE AS (DATE(late)) VIRTUAL, PRIMARY KEY (at, id))},
        q{INSERT INTO visit (id, at, late) VALUES (1, '2024-03-01 06:30:00.25', '2024-03-01 06:30:00'),}
            . q{ (2, 0, NULL), (3, '2024-03-01 07:00:00', '2024-03-02 00:00:00')},
        q{CREATE TABLE plain (at TIMESTAMP NULL); INSERT INTO plain VALUES ('2024-03-01 06:30:00')},
    );
    my $logged = lines_of(rows_of(drain($run)));
    like("@$logged", qr/day=2024-03-01 id=1/, 'the binlog has the day in the zone of the server');
    is_deeply(lines_of(rows_of(take_snapshot($run, qw(shop.visit shop.plain)))),
        $logged, 'and so has a snapshot');
    $db->sql('SET GLOBAL time_zone = DEFAULT, SESSION time_zone = DEFAULT, sql_mode = DEFAULT');
    return $run->{canald}->stop;
}

sub test_generated_key ($db) {
    plan skip_all => 'MySQL 8 alone has them' if $db->is_mariadb || $db->version < 80030;
    $db->sql(
        'SET GLOBAL show_gipk_in_create_table_and_information_schema = OFF',
        'SET sql_generate_invisible_primary_key = ON',
        'CREATE TABLE hit (page INT); INSERT INTO hit VALUES (5), (5)'
    );
    my $run     = start_run($db, %INITIAL, 'canald.snapshot.create' => 'true');
    my $entries = drain_snapshot($run, 1);
    is_deeply(rows_of($entries), [ map { { my_row_id => $_, page => 5 } } 1, 2 ], 'the rows have it');
    like($entries->[0]{body}{sql}, qr/PRIMARY KEY \(`my_row_id`\)/, 'and so has the CREATE');
    ok(!grep({ props_of($_->{header})->{snapshotReplaces} } @$entries), 'it serves as the key');
    $db->sql('SET GLOBAL show_gipk_in_create_table_and_information_schema = DEFAULT',
        'SET sql_generate_invisible_primary_key = OFF');
    return $run->{canald}->stop;
}

sub test_idle_instance ($db) {
    $db->sql('CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)');
    my $run    = start_run($db);
    my $canald = $run->{canald};
    $canald->ctl(qw(pause example));
    wait_until('the pause', sub { $canald->ctl('status')->{out} =~ /example: paused/ });
    like(
        $canald->ctl(qw(snapshot example shop.t))->{out} =~ s/\s+/ /gr,
        qr/cannot run.* paused.*canalctl resume example/,
        'a snapshot says that it cannot run while paused'
    );
    $canald->ctl(qw(resume example));
    is_deeply(ids_of(drain_snapshot($run, 1)), [1], 'and runs after that');

    $db->sql(q{SET binlog_format = 'STATEMENT'; DELETE FROM t; SET binlog_format = 'ROW'});
    $canald->wait_for_stop;
    my $result = $canald->ctl(qw(snapshot example shop.t --wait));
    like(
        "$result->{status} $result->{err}" =~ s/\s+/ /gr,
        qr/^75 .*cannot run.* stopped.*canalctl status example/,
        'on a stopped instance it does not wait'
    );
    like(verdict($run, 2), qr/^waiting .*cannot run/, 'and the list says so too');
    return $canald->stop;
}

sub test_damaged_tables ($db) {
    my @damaged = qw(discarded lost_ibd lost_myd no_engine);
    $db->sql("CREATE TABLE $_ (id INT PRIMARY KEY); INSERT INTO $_ VALUES (1)")
        for @damaged, qw(a z viewed);
    $db->sql(
        'ALTER TABLE lost_myd ENGINE = MyISAM',
        'ALTER TABLE discarded DISCARD TABLESPACE',
        'CREATE VIEW broken AS SELECT * FROM viewed; DROP TABLE viewed'
    );
    $db->sql('ALTER TABLE no_engine DROP PRIMARY KEY, ENGINE = ' . ($db->is_mariadb ? 'Aria' : 'BLACKHOLE'));
    $db->stop;
    my $dir = $db->data_dir . '/shop';
    unlink "$dir/$_" or die "$_: $!" for qw(lost_ibd.ibd lost_myd.MYD);
    write_file("$dir/no_engine.frm", read_file("$dir/no_engine.frm") =~ s/Aria/Gone/r) if $db->is_mariadb;
    $db->start($db->is_mariadb ? () : '--blackhole=OFF');
    my $run = start_run($db, %INITIAL);
    for my $id (1, 2) {
        snapshot($run, 'shop.*') if $id == 2;
        my @sent = grep { $_ ne 'mark' } map { $_->{table} } changes_of(drain_snapshot($run, $id))->@*;
        is("@sent", 'a z', "snapshot $id sends the sound tables");
        my $state = snapshot_state($run, $id);
        is("$state->{state} $state->{failed_tables}", 'failed ' . @damaged, 'the others fail');
        like($run->{canald}->log_text, qr/snapshot $id of shop\.$_ failed.*CHECK TABLE/, "$_ by name")
            for @damaged;
    }
    like($run->{canald}->ctl(qw(snapshot example shop.lost_myd))->{err},
        qr/cannot read shop\.lost_myd/, 'a request for such a table alone is refused');
    return $run->{canald}->stop;
}

each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'shop');
        my $has_invisible = $db->version >= 80023;
        for my $test (
            [ 'a column in the middle is not granted' => \&test_column_grants, 'id INT KEY, pay INT, name INT' ],
            [ 'the last column is not granted' => \&test_column_grants, 'id INT, name INT, pay INT' ],
            $has_invisible
            ? [ 'an invisible column is not granted' => \&test_column_grants, 'pay INT INVISIBLE, id INT KEY, name INT' ]
            : (),
            [ 'a column that is filtered out'  => \&test_filtered_column ],
            [ 'tables that are not granted'    => \&test_unseen_tables ],
            [ 'large rows, by a prefix'        => \&test_large_rows ],
            [ 'virtual columns'                => \&test_virtual_columns ],
            [ 'a generated invisible key'      => \&test_generated_key ],
            $db->is_mariadb ? [ 'a paused or stopped instance' => \&test_idle_instance ] : (),
            [ 'tables that the server cannot open' => \&test_damaged_tables ],
            )
        {
            $db->reset_schema;
            subtest($test->@[ 0, 1 ], $db, $test->@[ 2 .. $#$test ]);
        }
    },
    qw(mariadb mysql57 mysql84)
);

done_testing;
