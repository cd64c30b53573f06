# A call of DM8's driver that outlasts its timeout, or its user, is cancelled on the server.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Test::More;

my $db = new_dm8(CANCEL_WORKS => 1);
$db->sql('CREATE TABLE APP.L (ID INT PRIMARY KEY, BODY TEXT)');
my $canald = follow($db, 'canald.dm8.call.timeout.seconds' => 1, 'canald.dm8.read.lobs' => 'true');
my $client = $canald->client;

sub cancelled_ok ($what) {
    ok(eval { $db->wait_for_note('cancelled'); 1 }, $what);
    $db->set(HANG_ON => '');
    $db->wait_for_note('hung');
    return;
}

# The timeout that a failure has raised is the configured one again after a restart.
sub restart () {
    $client->sync;
    $client = $canald->restart->client;
    return $db->wait_for_reader;
}

subtest 'a mining call that times out' => sub {
    $db->set(HANG_ON => 'FETCH')->sql(insert(1));
    cancelled_ok('is cancelled');
    is_deeply(ids_through($client, 1), [1], 'and nothing is lost');
    restart();
};

subtest 'a LOB whose reading times out' => sub {
    $db->set(HANG_ON => 'GETDATA')->sql(q{INSERT INTO APP.L VALUES (1, REPEAT('x', 2000))});
    cancelled_ok('is cancelled');
    is(length $client->wait_for_rows(1, ack => 1)->[0]{BODY}, 2000, 'and read again');
    restart();
};

subtest 'a mining call that needs longer than the timeout' => sub {
    $db->set(HANG_MS => 2500, HANG_ON => 'START_LOGMNR')->sql(insert(2));
    is_deeply(ids_through($client, 2), [2], 'is given longer at the next try');
    like($canald->log_text, qr/\b1 s\b.*\b4 s\b.*canald\.dm8\.call\.timeout\.seconds/,
        'which the log says');
    cancelled_ok('the first try was cancelled');
    $db->set(HANG_MS => 0);
    $db->wait_for_reader for 1, 2;
};

subtest 'a cancel that hangs' => sub {
    $db->set(CANCEL_WORKS => 2, HANG_ON => 'START_LOGMNR')->sql(insert(3));
    $db->wait_for_note('cancelled');
    $db->wait_for_note('hung') for 1, 2;
    ok($canald->wait_for_log(qr/ODBC driver.*\b1 s\b/, 2),
        'does not keep the reader from trying again, whose timeout was back at its setting');
    $db->set(CANCEL_WORKS => 1, HANG_ON => '');
    is_deeply(ids_through($client, 3), [3], 'and nothing is lost');
};

subtest 'a call that is running at shutdown' => sub {
    $client->sync;
    $canald->stop->configure(example => 'canald.dm8.call.timeout.seconds' => 3600);
    $db->set(HANG_ON => 'V$ARCH_FILE');
    $canald->start;
    wait_until('the reader to hang', sub { -e "$db->{dir}/hung" });
    $canald->stop;
    cancelled_ok('is cancelled');
};

subtest 'the tools' => sub {
    $canald->configure(example => 'canald.dm8.call.timeout.seconds' => 1);
    $db->set(HANG_ON => 'SYSCOLUMNS');
    like($canald->ctl(qw(check example))->{out}, qr/not\s+answered/, 'check gives up on the catalog');
    cancelled_ok('and cancels');

    $db->set(HANG_ON => 'FROM "APP"."L"');
    my $target = 'odbc:' . $db->connection_string =~ s/PWD=SYSDBA;//r;
    local $ENV{CANALD_TARGET_PASSWORD} = 'SYSDBA';
    my $result = $canald->ctl(qw(verify example --timeout 1 --map APP.*=APP.* --target), $target, 'APP.L');
    is($result->{status}, 69, 'verify gives up on rows') or diag $result->{out}, $result->{err};
    like($result->{err}, qr/the source.*--timeout/s, 'of the source');
    cancelled_ok('and cancels');
};

done_testing;
