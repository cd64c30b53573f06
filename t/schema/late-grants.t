# Tables that an account comes to see after the instance's first start.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

my $COLUMNS = '(id INT PRIMARY KEY, why VARCHAR(9))';

# The account sees shop.sale and part of shop.partial, and its first row has been acknowledged.
sub stopped_after_first_row ($db, %settings) {
    $db->reset_schema;
    $db->sql(
        <<~"END", map { "CREATE TABLE $_ $COLUMNS" } qw(sale refund partial altered old far.t));
        DROP DATABASE IF EXISTS far; CREATE DATABASE far;
        DROP USER IF EXISTS narrow; CREATE USER narrow IDENTIFIED BY 'canal';
        GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO narrow
        END
    $db->sql('GRANT SELECT ON shop.sale TO narrow; GRANT SELECT (id) ON shop.partial TO narrow');
    my $canald = start_canald(
        source   => $db,
        instance => { dbUsername => 'narrow', 'filter.regex' => 'shop\.sale', %settings }
    );
    my $client = $canald->client;
    $db->insert('sale', 1);
    $client->wait_for_rows(1, ack => 1);
    $client->sync;
    return $canald->stop->configure('example', 'filter.regex' => 'shop\..*,far\..*');
}

sub grant ($db, @tables) {
    return $db->sql(map { "GRANT SELECT ON $_ TO narrow" } @tables);
}

sub test_grants ($db) {
    my $canald = stopped_after_first_row($db);
    my $start  = $db->position;
    $db->sql('RENAME TABLE old TO renamed');
    grant($db, qw(shop.refund shop.partial shop.altered shop.renamed far.t));
    my @tables = qw(refund sale partial far.t renamed altered);
    $db->sql("INSERT INTO $tables[$_] VALUES ($_ + 2, 'late')") for keys @tables;
    $db->sql('ALTER TABLE altered ADD n INT FIRST');
    is($canald->ctl(qw(check example))->{status}, 0, 'check foretells no stop');
    my @rows   = map { { id => $_ + 2, why => 'late' } } keys @tables;
    my $client = $canald->start->client;
    is_deeply($client->wait_for_rows(6, ack => 1), \@rows, 'their rows need no override');

    $db->sql('DROP TABLE refund, altered; DROP DATABASE far');
    $client->entries_through(qr/DROP DATABASE/, ack => 1);
    $client->sync;
    $canald->ctl(qw(seek example --yes --offset), "$start->{file}:$start->{offset}");
    is_deeply($client->wait_for_rows(6), \@rows, 'nor when they are replayed after a DROP');
    return;
}

sub test_earlier_rows ($db) {
    my $canald = stopped_after_first_row($db)->configure('example', 'filter.regex' => 'shop\.sale');
    my $start  = $db->position;
    $db->insert('refund', 2)->insert('sale', 3);
    $canald->start->client->wait_for_rows(1, ack => 1);
    grant($db, 'shop.refund');
    my $client = $canald->client(filter => 'shop\..*');
    $db->insert('refund', 4);
    $client->wait_for_rows(1, ack => 1);
    $canald->ctl(qw(seek example --yes --offset), "$start->{file}:$start->{offset}");
    is_deeply($client->wait_for_ids(3), [ 2, 3, 4 ], 'a seek to rows from before the grant');
    return;
}

sub test_dry_run ($db) {
    my $canald = stopped_after_first_row($db, 'filter.black.field' => 'shop.sale:why');
    grant($db, 'shop.refund');
    my $start = $db->position;
    $db->insert('refund', 2);
    my @seek = (qw(seek example --offset), "$start->{file}:$start->{offset}");
    like($canald->ctl(@seek, qw(--dry-run --json))->{out}, qr/"unknown_tables":\s*\[\s*\]/, 'no stop is foretold');
    $canald->ctl(@seek, '--yes');
    is_deeply($canald->start->client->wait_for_ids(1), [2], 'and none comes');
    return;
}

sub test_field_filter ($db) {
    my $canald = stopped_after_first_row($db, 'filter.black.field' => 'shop.sale:why');
    $db->sql('SET sql_log_bin = 0; RENAME TABLE sale TO moved; SET sql_log_bin = 1');
    $db->sql('ALTER TABLE refund CHANGE why cause VARCHAR(9)');
    grant($db, qw(shop.refund shop.moved));
    $db->sql(q{INSERT INTO refund VALUES (2, 'shown'); INSERT INTO moved VALUES (3, 'hidden')});
    is_deeply(
        $canald->start->client->wait_for_rows(2),
        [ { id => 2, cause => 'shown' }, { id => 3 } ],
        'a field filter stops no such table, and a hidden column stays hidden'
    );
    return;
}

sub test_lost_structure ($db) {
    my $canald = stopped_after_first_row($db);
    grant($db, 'shop.refund');
    $db->sql(
        q{INSERT INTO refund VALUES (2, 'late'); ALTER TABLE refund CHANGE why cause VARCHAR(9)});
    $canald->start;
    like($canald->wait_for_stop, qr/refund.*table-unknown/,
        'what DDL has destroyed is not guessed');
    return;
}

# Without grants on single columns, a column that the history lacks cannot be a newly granted one.
sub test_unlogged_column ($db) {
    $db->sql('REVOKE SELECT (id) ON shop.partial FROM narrow');
    my $canald = start_canald(source => $db, instance => { dbUsername => 'narrow' });
    $canald->client;
    $canald->stop;
    $db->sql(<<~'END');
        SET sql_log_bin = 0; ALTER TABLE sale ADD x VARCHAR(9); SET sql_log_bin = 1;
        INSERT INTO sale VALUES (9, 'why', 'x');
        SET sql_log_bin = 0; ALTER TABLE sale MODIFY x VARCHAR(9) AFTER id; SET sql_log_bin = 1
        END
    like($canald->start->wait_for_stop, qr/sale.*table-mismatch/, 'an unlogged ADD is not taken');
    return;
}

sub test_partial_revoke ($db) {
    $db->sql(<<~"END");
        SET GLOBAL partial_revokes = ON; CREATE DATABASE shut; CREATE TABLE shut.t $COLUMNS;
        REVOKE SELECT ON shut.* FROM canal
        END
    my $canald = start_canald(source => $db);
    my $client = $canald->client;
    $db->sql(q{GRANT SELECT ON shut.* TO canal; INSERT INTO shut.t VALUES (1, 'open')});
    is_deeply($client->wait_for_ids(1), [1], 'a schema that was revoked from a global grant');
    return;
}

each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'shop');
        $_->($db) for \&test_grants, \&test_earlier_rows, \&test_dry_run, \&test_field_filter,
            \&test_lost_structure, \&test_unlogged_column;
        test_partial_revoke($db) if !$db->is_mariadb && $db->version >= 80016;
    },
    qw(mariadb mysql57 mysql84)
);

done_testing;
