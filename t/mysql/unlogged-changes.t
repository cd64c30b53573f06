# Changes that a server makes and does not log: as a replica, as a Galera node, or in a schema that
# binlog-do-db leaves out.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Operator;
use List::Util qw(first);
use Test::More;

my $READING = qr/reading \S+ from/;

sub replication ($db, $verb, $rest = '') {
    my $noun = $db->is_mariadb || $db->version < 80022 ? 'SLAVE' : 'REPLICA';
    return $db->sql("$verb $noun $rest");
}

sub stop_line ($canald, $name = 'example') {
    return $canald->wait_for_log(qr/\[$name\] stopped/);
}

sub failures ($canald, $name = 'example') {
    my @failed = grep { $_->{verdict} eq 'failed' } ask($canald, 'check', $name)->{findings}->@*;
    return join "\n", map { "$_->{subject}: $_->{text}" } @failed;
}

# A primary with the table t, and a running replica that does not log what it receives.
sub pair ($server, %options) {
    my $primary = start_db($server, schema => 'shop', %options);
    $primary->sql('CREATE TABLE t (id INT PRIMARY KEY)');
    return ($primary, $primary->replica(options => ['--log-slave-updates=OFF']));
}

sub test_running ($primary, $replica) {
    my $canald = start_canald(
        instances => {
            example => { source => $replica },
            partly  => { source => $replica, 'canald.missing.rows.ignore' => 'shop\.other' },
            wholly  => {
                source                       => $replica,
                'canald.missing.rows.ignore' => 'shop\..*',
                gtidon                       => 'true'
            },
            standby => { source => $primary, 'standby.address' => $replica->address },
        }
    );
    like(
        stop_line($canald),
        qr/log_(slave|replica)_updates=ON.*\[replica-not-logging\]/,
        'a replica that does not log is a stop'
    );
    like(failures($canald), qr/^log_\w+_updates: .* is a replica/, 'which check foretells');
    like(
        failures($canald, 'standby'),
        qr/^standby log_\w+_updates: .* is a replica/,
        'for a standby too'
    );
    like(stop_line($canald, 'partly'),
        qr/replica-not-logging/, 'it stays one while an included table is not ignored');

    $canald->wait_for_log(qr/\[wholly\] $READING/);
    $canald->stop;
    $replica->catch_up($primary->insert('t', 1))->insert('t', 101);
    is_deeply($canald->start->client(destination => 'wholly')->wait_for_ids(1),
        [101], "with all of them ignored, the replica's own changes arrive");
    is(status_of($canald, 'wholly')->{totals}{skips}, 1, 'and the skip is counted');
    $canald->stop;
    return;
}

sub test_promoted ($primary, $replica) {
    replication($replica, 'STOP');
    my $canald = start_canald(source => $replica);
    my $client = $canald->client;
    $replica->insert('t', 102);
    is_deeply($client->wait_for_ids(1, ack => 1), [102], 'a promoted replica is read');
    $client->sync;
    $canald->restart;
    $replica->insert('t', 103);
    is_deeply($canald->client->wait_for_ids(1), [103], 'also after a restart');
    $canald->stop;

    my $moved = start_canald(source => $primary);
    $moved->stop;
    replication($replica, 'START');
    $replica->catch_up($primary->insert('t', 2));
    replication($replica, 'STOP');
    $moved->configure(
        'example',
        'master.address'  => $replica->address,
        'standby.address' => $primary->address
    );
    like(stop_line($moved->start),
        qr/replica-not-logging/, 'it does not take over from its primary');
    $moved->stop;
    $canald->configure('example', 'canal.auto.reset.latest.pos.mode' => 'true');
    like(
        stop_line($canald->start),
        coded('replica-not-logging', 'since the cursor'),
        'but not past changes that it received meanwhile'
    );
    $replica->crash->start('--log-slave-updates=ON', '--skip-slave-start');
    like(
        stop_line($canald->restart),
        qr/ON now.*replica-not-logging/,
        'nor once it logs the later ones'
    );
    is($canald->ctl(qw(seek example --end --yes))->{status}, 0, 'a seek passes them');
    $canald->wait_for_log($READING);
    replication($replica, 'START');
    $primary->insert('t', 3);
    is_deeply($canald->client->wait_for_ids(1), [3], 'and then its primary is followed');
    $canald->stop;
    return;
}

# These two are found by a poll, so the other tests run before the stops are awaited.
my ($primary,   $becoming) = map { pair($_) } servers('mariadb');
my ($filtering, $connected);
if ($becoming) {
    replication($becoming, 'STOP');
    $filtering = start_db(
        'mariadb',
        schema  => 'shop',
        options => [qw(--binlog-do-db=shop --binlog-do-db=part_1)]
    );
    $connected = start_canald(
        instances => {
            replica => { source => $becoming },
            schema  => { source => $filtering, 'filter.regex' => 'shard_\d+\..*' }
        }
    );
    $connected->wait_for_log($READING, 2);
    replication($becoming, 'START');
    $filtering->sql('CREATE DATABASE shard_2');
}

each_server sub ($server) {
    my @pair = pair($server, gtid => $server ne 'mysql57');
    test_running(@pair);
    test_promoted(@pair);
    },
    qw(mariadb mysql57 mysql84);

sub test_schemas ($db, %cases) {
    $db->sql(map { ("CREATE DATABASE $_", "CREATE TABLE $_.t (id INT)") }
            qw(crm part_1 part_2 eu_live));
    $db->sql('CREATE TABLE t (id INT)');
    my @cases = sort keys %cases;
    my %instances;
    for my $i (keys @cases) {
        my ($regex, %more) = split / /, $cases[$i];
        $instances{"i$i"} = { source => $db, 'filter.regex' => $regex, %more };
    }
    my $canald = start_canald(instances => \%instances);
    for my $i (keys @cases) {
        my $line   = $canald->wait_for_log(qr/\[i$i\] (stopped|$READING)/);
        my $schema = $cases{ $cases[$i] };
        like($line, $schema ? coded('schema-not-logged', qr/schema $schema\b/) : $READING,
            $cases[$i]);
        like(failures($canald, "i$i"), $schema ? qr/schema $schema\b/ : qr/^$/, 'as check says');
    }
    my $plain  = first { $cases[$_] eq '.*\..*' } keys @cases;
    my $client = $canald->client(destination => "i$plain", filter => 'crm\.t');
    like(stop_line($canald, "i$plain"), qr/schema crm/, "a client's filter counts too");
    $client->subscribe('');
    $db->insert('shop.t', 1);
    is_deeply($client->wait_for_ids(1), [1], 'what is logged arrives');
    $canald->stop;
    return;
}

each_server sub ($) {
    test_schemas(
        $filtering,
        '.*\..*'                                       => undef,
        '.*\.t'                                        => undef,
        'SHOP\..*,part_1.t'                            => undef,
        'sh(op)+\..*'                                  => undef,
        'shop\..*,crm\..*'                             => 'crm',
        '.*\..*,crm.t'                                 => 'crm',
        '(shop|later)\..*'                             => 'later',
        'part_\d+\..*'                                 => 'part_2',
        '.*_live\.t'                                   => 'eu_live',
        'crm\..* filter.black.regex crm\..*'           => undef,
        'crm\..* canald.missing.rows.ignore crm\..*'   => undef,
        'crm\..* canald.missing.rows.ignore crm\.some' => 'crm',
    );
}, 'mariadb';

each_server sub ($server) {
    test_schemas(
        start_db($server, schema => 'shop', options => ['--binlog-ignore-db=crm']),
        '.*\..*'            => undef,
        'shop\..*,later\.t' => undef,
        'shop\..*,CRM\.t'   => 'crm',
    );
}, 'mysql84';

each_server sub ($server) {
    my $provider = '/usr/lib/galera/libgalera_smm.so';
    skip_all_without(-e $provider, 'Galera');
    my $node = start_db(
        $server,
        options => [
            qw(--log-slave-updates=OFF --wsrep-on --wsrep-cluster-address=gcomm:// --wsrep-node-address=127.0.0.1),
            "--wsrep-provider=$provider",
            '--wsrep-provider-options=gcache.size=1M;gmcast.listen_addr=tcp://127.0.0.1:'
                . free_port()
        ]
    );
    my $canald = start_canald(source => $node);
    like(
        stop_line($canald),
        coded('replica-not-logging', 'Galera'),
        'a Galera node that does not log'
    );
    $node->stop->start('--log-slave-updates=ON');
    $canald->ctl(qw(resume example));
    ok($canald->wait_for_log($READING), 'is read once it does');
    $canald->stop;
}, 'mariadb';

each_server sub ($) {
    like(stop_line($connected, 'replica'),
        qr/replica-not-logging/, 'a server that becomes a replica while it is read');
    like(
        stop_line($connected, 'schema'),
        qr/shard_2.*schema-not-logged/,
        'and one that gets a schema which it does not log'
    );
    $connected->stop;
}, 'mariadb';

done_testing;
