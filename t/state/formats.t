# Every release goes on from the state files of earlier ones.
#
# t/data/state/FORMAT holds a state file for each kind of source, and the binary logs that they point
# into. Those files are never changed. For a new format, add a folder:
#
#     CANALD_WRITE_FIXTURES=t/data/state/2 prove t/state/formats.t
#
# Each file has a cursor with a transaction open across it, table definitions that the source no
# longer knows, an override that waits, a subscription with a filter, and a paused instance.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Canald::Start;
use File::Basename qw(basename);
use Test::More;

my $NEW_DIR = $ENV{CANALD_WRITE_FIXTURES};

sub daemon (%settings) {
    $settings{'memory.batch.mode'} = 'ITEMSIZE';
    return Canald::Daemon->new(instances => { example => \%settings, resting => {%settings} });
}

sub command ($canald, @arguments) {
    my $result = $canald->ctl(@arguments);
    return is($result->{status}, 0, "canalctl $arguments[0]") || diag $result->{err};
}

# Only the first transaction is acknowledged.
sub save_state ($canald, $name) {
    my $client = $canald->client(filter => 'APP\.[TUV]');
    $client->wait_for_entries(3, size => 1, ack => 1);
    wait_until('the stop', sub { $canald->ctl(qw(status example))->{out} =~ /--define/ });
    command($canald, qw(schema example APP.V --define), 'CREATE TABLE V (GONE INT, KEPT INT)');
    command($canald, qw(pause resting));
    $canald->stop;
    return write_file("$NEW_DIR/$name.db", read_file($canald->state_dir . '/state.db'));
}

sub goes_on ($file, $rows, %settings) {
    my $canald = daemon(%settings);
    write_file($canald->state_dir . '/state.db', read_file($file));
    my $client  = $canald->start->client(subscribe => 0);
    my $entries = $client->entries_with_rows(scalar @$rows, ack => 1);
    is_deeply(rows_of($entries), $rows, 'it has the cursor, the definitions and the subscription');
    is_deeply([ map { $_->{name} } grep { $_->{isKey} } first_columns($entries) ],
        ['ID'], 'and the keys');
    like($canald->ctl(qw(pause resting))->{out}, qr/already/, 'and the pause');
    $canald->restart->wait_for_log(qr/\[example\] .*from the stored cursor/);
    return $canald->stop;
}

sub first_columns ($entries) {
    my ($entry) = grep { row_count([$_]) } @$entries;
    return $entry->{body}{rowDatas}[0]{afterColumns}->@*;
}

sub each_format ($name, $code) {
    my @dirs = glob source_dir() . '/t/data/state/*' or die "there are no fixtures\n";
    subtest("$name, format " . basename($_) => $code, "$_/$name") for $NEW_DIR // @dirs;
    return;
}

# Always the same server to canald. It has none of the tables.
sub mysql_server ($name, $log = undef) {
    my $db    = Canald::Database->new($name, gtid => 1, annotate => 0, server_id => 1);
    my %files = ('auto.cnf' => "[auto]\nserver-uuid=00000000-0000-4000-8000-000000000001\n");
    %files = (%files, 'bin.000001' => read_file($log), 'bin.index' => "./bin.000001\n") if $log;
    write_file($db->data_dir . "/$_", $files{$_}) for keys %files;
    return $db->start;
}

sub write_mysql ($name) {
    my $db = mysql_server($name);
    $db->sql(<<~'END');
        CREATE DATABASE APP CHARSET gbk;
        USE APP;
        CREATE TABLE T (ID INT UNSIGNED PRIMARY KEY, OLD VARCHAR(9) CHARSET latin1);
        CREATE TABLE V (GONE INT, KEPT INT);
        CREATE TABLE UNWANTED (ID INT)
        END
    my (undef, undef, undef, $start) = from_here($db);
    my $xa = $db->connection;
    $xa->sql(q{XA START 'x'; INSERT INTO APP.T VALUES (3, 'xa'); XA END 'x'; XA PREPARE 'x'});
    $db->sql(q{INSERT INTO T VALUES (1, 'seen'); INSERT INTO T VALUES (4000000002, 'é')});
    $xa->sql(q{XA COMMIT 'x'});
    $db->sql(<<~'END');
        INSERT INTO UNWANTED VALUES (1);
        INSERT INTO V VALUES (1, 2);
        ALTER TABLE V DROP GONE;
        ALTER TABLE T RENAME COLUMN OLD TO NEW;
        INSERT INTO T VALUES (4, 'é');
        CREATE TABLE U (WORD VARCHAR(9));
        INSERT INTO U VALUES ('雪');
        FLUSH BINARY LOGS
        END
    save_state(daemon(source => $db, %$start)->start, $name);
    return write_file("$NEW_DIR/$name.binlog", read_file($db->data_dir . '/bin.000001'));
}

sub read_mysql ($fixture) {
    my @rows = (
        { ID   => 4_000_000_002, OLD  => 'é' },
        { ID   => 3,             OLD  => 'xa' },
        { GONE => 1,             KEPT => 2 },
        { ID   => 4,             NEW  => 'é' },
        { WORD => '雪' },
    );
    my $db = mysql_server(basename($fixture), "$fixture.binlog");
    return goes_on("$fixture.db", \@rows, source => $db);
}

# The stand-in's own files are no released format, so its log is written anew each time. The counters
# are set before each step, to give the step the numbers that it had for the fixture. The log
# before it is purged, and a COMMIT that has neither START nor rows must not stop the upgrade.
sub dm8_server (@purged) {
    my $db = Canald::Dm8->new(schema => 'APP', set => { DB_MAGIC => 1234, SHARE_SCN => 0, BARE_COMMITS => 0 });
    my $open  = $db->session('open');
    my @steps = (
        [ $db,   'CREATE TABLE APP.T (ID INT PRIMARY KEY, OLD VARCHAR(9))' ],
        [ $db,   'CREATE TABLE APP.V (GONE INT, KEPT INT)' ],
        [ $db,   'CREATE TABLE APP.UNWANTED (ID INT)' ],
        [ $open, q{INSERT INTO APP.T VALUES (3, 'open')} ],
        [ $db,   q{INSERT INTO APP.T VALUES (1, 'seen')} ],
        [ $db,   q{INSERT INTO APP.T VALUES (2, '雪')} ],
        [ $open, 'COMMIT' ],
        [ $db,   'INSERT INTO APP.UNWANTED VALUES (1)' ],
        [ $db,   'INSERT INTO APP.V VALUES (1, 2)' ],
        [ $db,   'ALTER TABLE APP.V DROP COLUMN GONE' ],
        [ $db,   'ALTER TABLE APP.T RENAME COLUMN OLD TO NEW' ],
        [ $db,   'STANDIN BARE COMMIT' ],
        [ $db,   q{INSERT INTO APP.T VALUES (4, 'é')} ],
    );
    while (my ($index, $step) = each @steps) {
        $db->set(map { $_ => 100_000 + 100 * $index } qw(LSN XID OBJECT_ID));
        $step->[0]->sql($step->[1]);
        next if $index != 2;
        $db->session('purged')->sql(@purged);
        $db->sql('STANDIN SWITCH', 'STANDIN PURGE');
    }
    $db->session('purged')->sql('COMMIT');
    return $db;
}

sub write_dm8 () {
    my $canald = daemon(dm8_server()->settings, 'canald.dm8.start.scn' => 100_300);
    return save_state($canald->start, 'dm8');
}

sub read_dm8 ($fixture) {
    my @rows = (
        { ID   => 2, OLD  => '雪' },
        { ID   => 3, OLD  => 'open' },
        { GONE => 1, KEPT => 2 },
        { ID   => 4, NEW  => 'é' },
    );
    goes_on("$fixture.db", \@rows, dm8_server()->settings);

    my $canald = daemon(dm8_server('STANDIN FILL APP.T 1 FROM 5')->settings);
    write_file($canald->state_dir . '/state.db', read_file("$fixture.db"));
    return like($canald->start->wait_for_stop, qr/\[dm8-start-missing\]/,
        'a transaction whose rows were all purged stops it');
}

die "$NEW_DIR exists, and fixtures are never changed\n" if $NEW_DIR && -e $NEW_DIR;
for my $name (servers(qw(mariadb mysql84))) {
    write_mysql($name) if $NEW_DIR;
    each_format($name, \&read_mysql);
}
write_dm8() if $NEW_DIR;
each_format('dm8', \&read_dm8);
done_testing;
