# A seek backwards over DDL that has destroyed a table's definition, on DM8's stand-in.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Canald::Operator qw(ask);
use Test::More;

my $db = new_dm8();
$db->sql(map { "CREATE TABLE APP.$_ (ID INT PRIMARY KEY, A INT)" } qw(LOST U V));
my $lost = $db->lsn + 1;
$db->sql('INSERT INTO APP.LOST VALUES (0, 0)', 'ALTER TABLE APP.LOST DROP COLUMN A');
my $early = $db->lsn + 1;
$db->sql('INSERT INTO APP.U VALUES (1, 10)');
my $canald = follow($db);
my $client = $canald->client;
my $first  = $db->lsn + 1;
$db->sql(
    'INSERT INTO APP.U VALUES (2, 20)',
    'ALTER TABLE APP.U DROP COLUMN A',
    'INSERT INTO APP.U VALUES (3)',
    'INSERT INTO APP.V VALUES (4, 40)',
    'DROP TABLE APP.U',
    'DROP TABLE APP.V',
    insert(5)
);
my @rows = (
    { ID => 1, A => 10 },
    { ID => 2, A => 20 },
    { ID => 3 },
    { ID => 4, A => 40 },
    { ID => 5, C => undef }
);

sub replay ($count, @target) {
    ask($canald, qw(seek example --yes), @target)->{done} or die "seek @target failed\n";
    $client = $canald->client;
    my $rows = $client->wait_for_rows($count, ack => 1);
    $client->sync;
    return $rows;
}

sub stored_steps () {
    my $sql = q{SELECT count(*) FROM record WHERE CAST(key AS TEXT) LIKE 'undo/step/%'};
    return run([ 'sqlite3', $canald->state_dir . '/state.db', $sql ])->{out};
}

is_deeply(replay(4, '--scn', $first), [ @rows[ 1 .. 4 ] ],
    'to before DDL that is not acknowledged');
is_deeply(replay(4, '--scn', $first), [ @rows[ 1 .. 4 ] ], 'back over an ALTER and a DROP');
$canald->restart;
is_deeply(replay(5, '--scn', $early), \@rows, 'after a restart, to before the first start');
is_deeply(
    ask($canald, qw(seek example --dry-run --scn), $lost)->{unknown_tables},
    [ { database => 'APP', table => 'LOST' } ],
    'a dry run names the table that was never known'
);
is_deeply(replay(6, '--oldest'), [ { ID => 0, A => 0 }, @rows ], 'the oldest archive has it all');

my $copied = $db->lsn + 1;
$db->sql('CREATE TABLE APP.COPY AS SELECT * FROM APP.T');
$client->wait_for_rows(1, ack => 1);
$db->sql('DROP TABLE APP.COPY');
$client->entries_through(qr/DROP/, ack => 1);
$client->sync;
is_deeply(
    replay(1, '--scn', $copied),
    [ $rows[4] ],
    "a table that only the catalog showed, replay $_"
) for 1, 2;

# The definitions as they are stored, with the ids of their columns, once row $id is acknowledged.
sub stored_tables ($id) {
    $client = $canald->client;
    $db->sql(insert($id));
    ids_through($client, $id);
    $client->sync;
    my $sql = q{SELECT hex(value) FROM record WHERE CAST(key AS TEXT) LIKE 'table %' ORDER BY key};
    my $hex = run([ 'sqlite3', $canald->stop->state_dir . '/state.db', $sql ])->{out};
    $client = $canald->start->client;
    return $hex || die "no table is stored\n";
}

$db->sql('CREATE TABLE APP.R (ID INT, A INT, CONSTRAINT RK PRIMARY KEY (ID))');
my $renamed = $db->lsn + 1;
$db->sql(insert(-1), 'ALTER TABLE APP.R RENAME COLUMN A TO B', 'ALTER TABLE APP.R ADD A INT');
my $read = stored_tables(-2);
ask($canald, qw(seek example --yes --scn), $renamed);
$canald->client->peek(1);
ask($canald, qw(seek example --yes --end));
is(stored_tables(-3), $read, 'a seek back and then to the end keeps the ids of the columns');

cmp_ok(stored_steps(), '>', 1, 'the earlier definitions are stored');
$db->sql('STANDIN SWITCH', insert(6));
ids_through($client, 6);
$db->sql('STANDIN PURGE', insert(7));
ids_through($client, 7);
my $id     = 7;
my $pruned = sub {
    $db->sql(insert(++$id));
    ids_through($client, $id);
    return stored_steps() <= 1;
};
ok(wait_until('the pruning', $pruned), 'until their archive is gone');

done_testing;
