# What cannot be delivered stops only the destinations that want its table.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Followers;
use Test::More;

my %FILES = (cache => { 'filter.regex' => 'shop\.users' }, search => {}, lenient => {});

sub clients ($canald, @names) {
    return map { $_ => $canald->client(destination => $_) } @names;
}

sub missing_rows ($db) {
    my $canald =
        start_group($db, %FILES, lenient => { 'canald.missing.rows.ignore' => 'shop\.orders' });
    my %client = clients($canald, 'example', keys %FILES);
    $db->sql(
        q{SET binlog_format = 'STATEMENT'; INSERT INTO orders VALUES (1); SET binlog_format = 'ROW'}
    );
    $db->insert('users', 2);
    is_deeply(take($client{$_}, 1), [2], "$_ goes on") for qw(cache lenient);
    is(await_stopped($canald, $_)->{code}, 'rows-missing', "$_ stops") for qw(example search);
    purge($db);
    await_on_disk($canald, $db);

    $canald->ctl(qw(resume search --resend));
    is_deeply(
        [ sort(take($client{search}, 2)->@*) ],
        [ 1, 2 ],
        'one is resumed after the purge, with a snapshot'
    );
    is(status_of($canald)->{state}, 'stopped', 'which does not resume the other');
    $canald->ctl(qw(resume example --skip));
    is_deeply(take($client{example}, 1), [2], 'that skips');
    is_deeply(
        [ map { status_of($canald, $_)->{totals}{skips} } qw(example cache) ],
        [ 1, 0 ],
        'and counts it'
    );
    return $canald->stop;
}

sub unlogged_ddl ($db, $canald) {
    my %client = clients($canald, qw(cache search));
    $db->sql('SET sql_log_bin = 0; ALTER TABLE orders ADD total INT; SET sql_log_bin = 1');
    $db->sql('INSERT INTO orders VALUES (3, 30); INSERT INTO users VALUES (4)');
    is_deeply(take($client{cache}, 1), [4], 'one that does not want the table goes on');
    is(await_stopped($canald, 'search')->{code}, 'table-mismatch', 'one that does stops');
    return %client;
}

sub unknown_table ($db) {
    my $canald =
        start_group($db, %FILES{qw(cache search)}, example => { 'canald.output' => 'none' });
    my %client = unlogged_ddl($db, $canald);
    is(status_of($canald)->{state}, 'streaming', 'their upstream does not');
    is($canald->ctl(qw(schema search shop.orders --reread))->{status}, 0,
        'the table is read again');
    is_deeply(
        $client{search}->wait_for_rows(2, ack => 1),
        [ { id => 3, total => 30 }, { id => 4 } ],
        'its rows come'
    );
    await_replaying($canald, qw(cache search));
    $db->sql('INSERT INTO orders VALUES (5, 50); INSERT INTO users VALUES (6)');
    is_deeply(take($client{search}, 2), [ 5, 6 ], 'and later ones');
    is(status_of($canald, 'search')->{reads_from},
        'changelog', 'which the shared reader now decodes');
    is_deeply(take($client{cache}, 1), [6], 'the other gets nothing twice');
    return $canald->stop;
}

sub unknown_and_purged ($db) {
    my $canald =
        start_group($db, %FILES{qw(cache search)}, example => { 'canald.output' => 'none' });
    my %client = unlogged_ddl($db, $canald);
    purge($db);
    await_on_disk($canald, $db);
    like(
        await_stopped($canald->restart, 'search')->{remedy},
        qr/schema search shop\.orders --skip/,
        'after a purge the rows are lost'
    );
    is($canald->ctl(qw(schema search shop.orders --skip))->{status}, 0, 'they are skipped');
    is_deeply(take($canald->client(destination => 'search'), 1),
        [4], 'but the remedy keeps all others');
    return $canald->stop;
}

sub other_error ($db) {
    my $canald = start_group(
        $db,
        %FILES{qw(cache search)},
        example => { 'canald.limit.event.bytes' => 65_536, 'canald.output' => 'none' }
    );
    my %client = clients($canald, qw(cache search));
    $db->sql(q{CREATE TABLE notes (v LONGTEXT); INSERT INTO notes VALUES (REPEAT('x', 100000))});
    $db->insert('users', 7);
    is_deeply(take($client{cache}, 1), [7], 'a row that is too large does not stop all');
    is(await_stopped($canald, 'search')->{code}, 'limit-exceeded', 'only one that wants it');
    await_replaying($canald, qw(example cache));
    pass('and the shared reader goes on after it');
    return $canald->stop;
}

each_server sub ($server) {
    my $db = start_db($server, schema => 'shop', annotate => 0);
    for (
        [ 'a change without rows', \&missing_rows ],
        [ 'an unknown table',      \&unknown_table ],
        [ 'and a purge',           \&unknown_and_purged ],
        [ 'another fatal error',   \&other_error ],
        )
    {
        $db->reset_schema;
        $db->sql(
            'CREATE TABLE orders (id INT PRIMARY KEY); CREATE TABLE users (id INT PRIMARY KEY)');
        subtest @$_, $db;
    }
}, qw(mariadb mysql84);

done_testing;
