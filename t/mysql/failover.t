# Going on from a real replica when the primary is lost, and refusing a server that is behind.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Operator;
use Test::More;

# The key term of the refusal of a server that is behind the cursor, which has no code.
my $BEHIND = qr/lacks transactions/;

sub pair ($server, %options) {
    my $primary = start_db($server, schema => 'shop', annotate => 0, %options);
    $primary->sql('CREATE TABLE t (id INT PRIMARY KEY)');
    my $replica = $primary->replica(annotate => 0);
    $replica->catch_up($primary);
    $replica->sql('FLUSH BINARY LOGS');    # so that its files and offsets differ
    return ($primary, $replica);
}

sub with_standby ($master, $standby, %more) {
    return start_canald(source => $master, instance => { failover_settings($standby), %more });
}

sub replication ($db, $verb) {
    $db->sql($verb . ($db->is_mariadb || $db->version < 80022 ? ' SLAVE' : ' REPLICA'));
    return;
}

sub test_by_gtid ($server) {
    my ($primary, $replica) = pair($server, gtid => 1);
    my $relay  = start_relay($primary);
    my $canald = with_standby($relay, $replica);
    my $client = $canald->client;
    $primary->insert('t', 1);
    $replica->catch_up($primary);
    replication($replica, 'STOP');
    $primary->insert('t', 2);
    is_deeply($client->wait_for_ids(2, ack => 1), [ 1, 2 ], 'rows come from the primary');

    $relay->refuse(1);
    $relay->stall;
    $primary->sql('INSERT INTO t VALUES (3); ALTER TABLE t ADD v INT FIRST; INSERT INTO t VALUES (0, 4)');
    like($canald->wait_for_log($BEHIND),
        qr/:${\ $replica->port} /, 'a standby that is behind the cursor is refused');
    replication($replica, 'START');
    $replica->catch_up($primary);
    $primary->crash;
    $replica->sql('INSERT INTO shop.t VALUES (0, 5)');
    is_deeply(
        $client->wait_for_rows(3, ack => 1),
        [ { id => 3 }, { id => 4, v => 0 }, { id => 5, v => 0 } ],
        'once it has caught up, it goes on with no gap and no repeat'
    );
    $client->sync;
    $canald->restart;
    $replica->sql('INSERT INTO shop.t VALUES (0, 6)');
    $client = $canald->client;
    is_deeply($client->wait_for_ids(1, ack => 1), [6], 'a restart stays on the standby');
    $client->sync;
    $canald->stop;

    $primary->start;
    $canald->configure('example', 'master.address' => $primary->address, 'standby.address' => undef);
    $canald->start;
    ok($canald->wait_for_log($BEHIND), 'the old primary is refused in its turn');
    is($canald->client->get->{id}, -1, 'and nothing comes from it');
    $canald->stop;
    return;
}

sub test_without_gtids ($server) {
    my ($primary, $replica) = pair($server);
    my $moved  = start_canald(source => $primary);
    my $canald = with_standby($primary, $replica, fallbackIntervalInSeconds => 1);
    my $client = $canald->client;
    $moved->stop;
    $primary->insert('t', 1);
    $client->wait_for_ids(1, ack => 1);
    $replica->catch_up($primary);
    $primary->crash;
    $replica->insert('shop.t', 2);
    my $entries = $client->entries_until(sub ($got) { grep { $_ == 2 } ids_of($got)->@* });
    is_deeply(ids_of($entries), [ 1, 2 ], 'the configured standby is searched by time');
    ok($canald->wait_for_log(qr/ warning .*by time.*repeat/), 'with a warning');
    $canald->stop;

    $moved->configure('example', 'master.address' => $replica->address);
    $moved->start;
    like($moved->wait_for_stop, qr/no GTIDs.*source-changed/, 'any other server stops the instance');
    $moved->stop;
    return;
}

# Rows 1 and 2 were changed long before their commits. The standby's binlog has only the earlier
# time.
sub test_by_time_skips_nothing ($server) {
    my ($primary, $replica) = pair($server);
    my $relay  = start_relay($primary);
    my $canald = with_standby($relay, $replica, fallbackIntervalInSeconds => 1);
    my $client = $canald->client;
    my $slowly = sub ($id) {
        $primary->sql("BEGIN; SET timestamp = UNIX_TIMESTAMP() - 600; INSERT INTO t VALUES ($id)", 'SET timestamp = DEFAULT; COMMIT');
    };
    replication($replica, 'STOP');
    $slowly->(1);
    $client->wait_for_ids(1, ack => 1);
    $relay->refuse(1);
    $relay->stall;
    $slowly->(2);
    $primary->insert('t', 3);
    like($canald->wait_for_log($BEHIND),
        qr/:${\ $replica->port} /, 'a standby that lags is waited for');
    replication($replica, 'START');
    is_deeply($client->wait_for_ids(3), [ 1, 2, 3 ], 'and then nothing is skipped');
    $canald->stop;

    $canald = with_standby($primary, $replica);
    $canald->wait_for_log(qr/reading \S+ from/);
    $canald->stop;
    $replica->crash->start('--log-slave-updates=OFF', '--skip-slave-start');
    $primary->crash;
    like($canald->start->wait_for_stop, qr/replica-not-logging/, 'a standby that does not log is a stop');
    $canald->stop;
    return;
}

# The cursor is at the head of a file. The statement after it began long before that file.
sub test_by_time_from_a_new_file ($server) {
    my ($primary, $replica) = pair($server);
    $primary->sql('SET timestamp = UNIX_TIMESTAMP() - 700; INSERT INTO t VALUES (1)', 'SET timestamp = DEFAULT');
    $replica->catch_up($primary);
    my $written = time;
    wait_until('the fallback interval to pass', sub { time > $written + 1 });
    $primary->sql('FLUSH BINARY LOGS') for 1, 2;
    my $canald = with_standby($primary, $replica, fallbackIntervalInSeconds => 1);
    $canald->wait_for_log(qr/reading \S+ from/);
    $canald->stop;
    $primary->sql('SET timestamp = UNIX_TIMESTAMP() - 600; INSERT INTO t VALUES (2)', 'SET timestamp = DEFAULT');
    $replica->catch_up($primary->insert('t', 3));
    $primary->crash;
    my $entries = $canald->start->client->entries_until(sub ($got) { grep { $_ == 3 } ids_of($got)->@* });
    is_deeply(ids_of($entries), [ 1, 2, 3 ], 'the search goes back to the last rows of an earlier file');
    $canald->stop;
    return;
}

# The replica's binlog is reset while it has more than the cursor, as if it were made from a backup.
sub test_log_that_begins_later ($server) {
    my ($primary, $replica) = pair($server, gtid => 1);
    my $canald = start_canald(source => $primary);
    $canald->stop;
    my $backup = $primary->insert('t', 1)->position->{gtid};
    $replica->catch_up($primary)->sql('RESET MASTER');
    $replica->catch_up($primary->insert('t', 2, 3));
    $canald->configure('example', 'master.address' => $replica->address);
    like($canald->start->wait_for_stop, coded('position-missing', 'GTID'), 'it is refused');
    like($canald->findings, qr/^failed .*GTIDs "/m, 'as check says');
    $canald->ctl(qw(seek example --yes --gtid), $backup);
    is_deeply($canald->client->wait_for_ids(2), [ 2, 3 ], 'it can be read from where it begins');
    $canald->stop;
    return;
}

# The instances read the replica, which gets transactions of its own, and then its primary.
sub test_errant_transactions ($server) {
    my ($primary, $replica) = pair($server, gtid => 1);
    my $writer = $replica->connection;
    $writer->sql('SET gtid_domain_id = 7') if $replica->is_mariadb;
    $writer->sql('CREATE TABLE notes (id INT PRIMARY KEY); INSERT INTO notes VALUES (1)');
    my %instances = (
        quiet    => { 'filter.regex' => 'shop\.t' },
        given    => { 'filter.regex' => 'shop\.t,shop\.notes' },
        snapshot => { 'filter.regex' => 'shop\.t', 'canald.snapshot' => 'initial' },
    );
    $_->@{qw(source gtidon)} = ($replica, 'true') for values %instances;
    my $canald  = start_canald(instances => \%instances);
    my %clients = map { $_ => $canald->client(destination => $_) } keys %instances;
    $canald->wait_for_log(qr/snapshot \d+ .*: \d+ rows/);
    $replica->catch_up($primary->insert('t', 1));
    $replica->sql('ANALYZE TABLE notes; INSERT INTO notes VALUES (2)');
    $replica->sql('FLUSH BINARY LOGS');
    my $end = $replica->position->{file};
    for my $name (keys %clients) {
        $clients{$name}->wait_for_rows($name eq 'given' ? 2 : 1, ack => 1);
        wait_until(
            'the cursor to pass all',
            sub {
                $clients{$name}->get;
                $clients{$name}->ack_all;
                return status_of($canald, $name)->{position}{acknowledged} =~ /\Q$end\E/;
            }
        );
    }
    $canald->stop;
    $replica->crash;
    $primary->insert('t', 2);
    $canald->configure($_, 'master.address' => $primary->address) for keys %instances;
    my $client = $canald->start->client(destination => 'quiet');
    is_deeply($client->wait_for_ids(1, ack => 1), [2], 'the primary need not have those that gave no entry');
    ok($canald->wait_for_log(qr/\[given\].*$BEHIND/), 'but it must have one that gave a row');
    ok($canald->wait_for_log(qr/\[snapshot\].*$BEHIND/), 'and all that a snapshot may have shown');
    $client->sync;
    $canald->restart;
    $primary->insert('t', 3);
    is_deeply($canald->client(destination => 'quiet')->wait_for_ids(1), [3], 'a restart goes on there');
    $canald->stop;
    return;
}

plan skip_all => 'none of its servers is in use' if !servers(qw(mariadb mysql57 mysql80 mysql84));
# The standby lacks the last transactions, which gave no entry. MariaDB can then go on only from the
# last one that is needed.
sub test_standby_behind ($server, $purged) {
    my ($primary, $standby) = pair($server);
    $primary->sql('CREATE TABLE other (id INT, a INT, b INT)');
    my $canald = start_canald(source => $primary, instance => { 'filter.regex' => 'shop\.t' });
    my $client = $canald->client;
    $primary->insert('t', 1)->sql('ALTER TABLE other CHANGE a b INT, CHANGE b a INT');
    $standby->catch_up($primary->insert('other', 1))->sql('STOP SLAVE; FLUSH BINARY LOGS');
    $standby->purge_logs if $purged;
    $primary->insert('other', 2)->sql('FLUSH BINARY LOGS');
    $client->wait_for_ids(1, ack => 1);
    $canald->wait_until_stored($primary->position->{file});
    $canald->stop->configure('example', 'master.address' => $standby->address)->start;
    like($canald->wait_for_log(qr/by GTID|trying|stopped/), $purged ? qr/trying/ : qr/by GTID/,
        $purged ? 'it is waited for if its binlog does not reach back' : 'it is read at once');
    $standby->sql('START SLAVE');
    $primary->insert('t', 2);
    is_deeply($canald->client->wait_for_ids(1, ack => 1), [2], 'the next row arrives');
    like($canald->ctl(qw(schema example shop.other))->{out}, qr/\bb\b.*\ba\b/s, 'and no DDL is followed twice');
    $canald->stop;
    return;
}

subtest "$_ with errant transactions" => \&test_errant_transactions, $_ for servers(qw(mariadb mysql84));
subtest "$_ by GTID"       => \&test_by_gtid,       $_ for servers(qw(mariadb mysql57 mysql84));
subtest "$_ without GTIDs" => \&test_without_gtids, $_ for servers('mysql80');
subtest "$_ by time" => \&test_by_time_skips_nothing, $_ for servers('mysql57');
subtest "$_ by time, from a new file" => \&test_by_time_from_a_new_file, $_ for servers('mysql57');
subtest "$_ with a binlog that begins later" => \&test_log_that_begins_later, $_ for servers('mariadb');
subtest "$_ with a standby that is behind" => \&test_standby_behind, $_, 0 for servers('mariadb');
subtest "$_ with one that has purged too"  => \&test_standby_behind, $_, 1 for servers('mariadb');

done_testing;
