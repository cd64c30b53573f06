# Where a first start begins, and sources that are not ready for one.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

sub start_shop ($server, %options) {
    my $db = start_db($server, schema => 'shop', %options);
    $db->sql('CREATE TABLE item (id INT PRIMARY KEY)');
    return $db;
}

sub check_recovery ($db, $canald) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    wait_until('the dump', sub { scalar $db->dump_threads });
    $db->connection->sql('REPLACE INTO item VALUES (99); DELETE FROM item WHERE id = 99');
    is_deeply($canald->client->wait_for_ids(2), [ 99, 99 ], 'once that is fixed, rows arrive');
    $canald->stop;
    $db->sql("KILL $_") for $db->dump_threads;
    wait_until('the dump to end', sub { !$db->dump_threads });
}

sub check_positions ($db) {
    $db->insert(item => 1)->sql('FLUSH BINARY LOGS');
    $db->insert(item => 2);
    my $middle = $db->position;
    $db->insert(item => 3)->sql('FLUSH BINARY LOGS');
    $db->insert(item => 4);
    my $end = $db->position;

    my %at_file   = ('master.journal.name'       => $middle->{file});
    my %at_offset = (%at_file, 'master.position' => $middle->{offset});
    my ($from_end, $from_file, $from_offset) =
        map { start_canald(source => $db, instance => $_) } {}, \%at_file, \%at_offset;
    $db->insert(item => 5);
    is_deeply($from_end->client->wait_for_ids(1), [5], "by default, the binlog's end");
    like($from_end->log_text, qr/\Q$end->{file}\E\D+$end->{offset}\b/, 'which is logged');
    is_deeply($from_file->client->wait_for_ids(4), [ 2 .. 5 ], 'a configured file');
    is_deeply(
        $from_offset->client->wait_for_ids(3, ack => 1),
        [ 3 .. 5 ],
        'a configured file and offset'
    );

    $from_offset->restart;
    $db->insert(item => 6);
    is_deeply($from_offset->client->wait_for_ids(1), [6], 'a stored cursor outranks them');
    like($from_offset->log_text, qr/ignor/i, 'and the log says that they are ignored');
    $_->stop for $from_end, $from_file, $from_offset;

    my $absent = start_canald(source => $db, instance => { 'master.journal.name' => 'bin.000099' });
    like($absent->wait_for_stop, qr/bin\.000099/,
        'a file that the source lacks stops the instance');
    is($absent->client->get->{id}, -1, 'whose clients get empty batches');
    $absent->stop;
    $db->stop->start;    # ends the dump threads that are left
}

sub check_grants ($db) {
    for my $grant ('SELECT', 'REPLICATION SLAVE', 'REPLICATION CLIENT') {
        $db->sql("REVOKE $grant ON *.* FROM canal");
        my $canald = start_canald(source => $db);
        like(
            $canald->wait_for_log(qr/GRANT /),
            qr/GRANT [A-Z, ]*$grant[A-Z, ]* ON .* TO .?canal/,
            "without $grant, the log gives the statement"
        );
        $db->sql("GRANT $grant ON *.* TO canal");
        check_recovery($db, $canald);
    }
}

sub check_password ($db) {
    my $canald = start_canald(source => $db, instance => { dbPassword => 'Tr0ub4dor' });
    like($canald->wait_for_log(qr/denied/i),
        qr/dbPassword/, 'with a wrong password, the log names the setting');
    $db->sql(q{ALTER USER canal IDENTIFIED BY 'Tr0ub4dor'});
    check_recovery($db, $canald);
    unlike($canald->log_text, qr/Tr0ub4dor/, 'and never the password');
    $db->sql(q{ALTER USER canal IDENTIFIED BY 'canal'});
}

sub check_format ($db) {
    for my $format (qw(STATEMENT MIXED)) {
        $db->sql("SET GLOBAL binlog_format = $format");
        my $canald = start_canald(source => $db);
        like($canald->wait_for_log(qr/$format/),
            qr/binlog.format\W+ROW/, "with $format, the log gives the setting");
        $db->sql('SET GLOBAL binlog_format = ROW');
        check_recovery($db, $canald);
    }
}

each_server sub ($server) {
    my $db = start_shop($server);
    $_->($db) for \&check_positions, \&check_grants, \&check_password, \&check_format;
    },
    qw(mariadb mysql84);

subtest 'a source that is down, and then has no binlog' => sub {
    my $db     = start_shop('mariadb', binlog => 0)->stop;
    my $canald = start_canald(source => $db);
    like($canald->log_text, qr/\Q@{[ $db->address ]}/, 'the log names its address');
    is($canald->client->get->{id}, -1, 'clients get empty batches');
    $db->start;
    ok($canald->wait_for_log(qr/log[-_]bin/), 'the log gives the setting');
    $db->stop->start('--log-bin=bin');
    check_recovery($db, $canald);
};

done_testing;
