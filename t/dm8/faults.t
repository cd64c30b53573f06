# What may pass on DM8 is retried, and what cannot be decoded stops its instance alone.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Test::More;

subtest 'faults that pass' => sub {
    my $db     = new_dm8();
    my $canald = follow($db);
    my $client = $canald->client;
    $db->session('open')->sql(insert(1));
    $db->sql('STANDIN DROP CONNECTIONS', insert(2));
    $db->session('open')->sql('COMMIT');
    is_deeply(ids_through($client, 1), [ 2, 1 ], 'a dropped connection');

    $db->set(DROP_AFTER_ROWS => 1500)->sql('STANDIN FILL APP.T 3000 FROM 1001 COMMIT EVERY 700');
    $db->wait_for_note('dropped');
    is_deeply(ids_through($client, 4000), [ 1001 .. 4000 ], 'one dropped in the middle of a fetch');

    $db->set(FAIL_ON => 'START_LOGMNR', FAIL_CODE => -515)->sql(insert(3));
    $canald->wait_for_log(qr/-515/);
    $db->set(FAIL_ON => '');
    is_deeply(ids_through($client, 3), [3], 'a suspended server');

    $db->set(DOWN => 1)->sql(insert(4));
    $canald->restart->wait_for_log(qr/-70028/);
    $db->set(DOWN => 0);
    is_deeply(ids_through($canald->client, 4), [4], 'a server that is down at the start');
};

subtest 'a transaction that a crash of the server ended in silence' => sub {
    my $db     = new_dm8();
    my $canald = follow($db);
    my $client = $canald->client;
    $db->session('lost')->sql(insert(1));
    $db->wait_until_mined;
    $db->sql('STANDIN CRASH', insert(2));
    is_deeply(ids_through($client, 2), [2], 'is not delivered');
    my ($id, $lsn) = (2, $db->lsn);
    my $passed = sub {
        $db->sql(insert(++$id));
        ids_through($canald->client, $id);
        return ($canald->restart->wait_for_log(qr/restart=/) =~ /restart=(\d+)/)[0] >= $lsn;
    };
    wait_until('the position to pass it', $passed);
    $canald->stop;
    $db->sql('STANDIN PURGE', insert(0));
    is_deeply(ids_through($canald->start->client, 0), [0], 'and does not hold the position back');
};

# What is injected into a transaction on APP.T, whose redo starts with INSERT or UPDATE here.
my $TABLE   = '"150994947"."OBJ# 1001"';
my $INSERT  = qq{INSERT INTO $TABLE("COL 1", "COL 2") VALUES};
my %HOSTILE = (
    'a function'          => "1 ON APP.T '$INSERT(1, HEXTORAW(1));'",
    'an open quote'       => "1 ON APP.T '$INSERT(1, ''x);'",
    'too few values'      => "1 ON APP.T '$INSERT(1);'",
    'no text'             => '1 ON APP.T',
    'an unknown column'   => qq{1 ON APP.T 'INSERT INTO $TABLE("COL 1", "COL 3") VALUES(1, 2);'},
    'a missing column'    => qq{2 ON APP.T 'DELETE FROM $TABLE WHERE "COL 1" = 1;'},
    'an unsupported code' => '255 ON APP.T',
);
for my $name (sort keys %HOSTILE) {
    subtest $name => sub {
        my $db     = new_dm8(SHARE_SCN => 0);
        my $canald = follow($db);
        my $writer = $db->session('a');
        $db->sql(insert(1));
        $writer->sql(insert(2), "STANDIN INJECT $HOSTILE{$name}");
        my ($scn, $xid) = ($db->lsn, $db->value('SELECT MAX(ID) FROM V$TRX'));
        $writer->sql('COMMIT', insert(3), 'COMMIT');
        my $line = $canald->wait_for_stop;
        like($line, $_, "the message has $_")
            for qr/\b$scn\b/, qr/APP\.T\b/, map { qr/$xid|$_/i } sprintf '%x', $xid;
        my $entries = $canald->client->entries_with_rows(1);
        is_deeply([ grep { $_ != 2 } map { $_->{ID} } rows_of($entries)->@* ],
            [1], 'it stops there');
        is(scalar(grep { $_ eq 'END' } outline_of($entries)->@*), 1, 'and that one never ends');
    };
}

subtest 'the same text where it does not matter' => sub {
    my $db = new_dm8();
    $db->sql('CREATE TABLE APP.SKIPPED (ID INT)');
    my $canald = follow($db, 'filter.black.regex' => 'APP\.SKIPPED');
    $db->session('a')->sql("STANDIN INJECT $HOSTILE{'a function'}", 'ROLLBACK');
    $db->sql(q{STANDIN INJECT 1 ON APP.SKIPPED 'nonsense'}, insert(1));
    is_deeply(ids_through($canald->client, 1), [1], 'undone or filtered, it stops nothing');
};

for my $case ([ 'MISSING_SCN', '34' ], [ 'a lost fragment', "1 ON APP.T SSN 1 '$INSERT(1, 2);'" ]) {
    subtest $case->[0] => sub {
        my $db     = new_dm8();
        my $canald = follow($db);
        $db->sql("STANDIN INJECT $case->[1]", insert(1));
        like($canald->wait_for_log(qr/stopped: |fragment/), qr/SCN/, 'is reported');
        is(row_count($canald->client->get->{entries}), 0, 'and not skipped');
    };
}

for my $call ('CONNECT', 'START_LOGMNR', 'FETCH') {
    subtest "a driver that hangs in $call" => sub {
        my %db = (stuck => new_dm8(), example => new_dm8());
        my %keys = ('canald.dm8.call.timeout.seconds' => 1, 'canald.dm8.poll.ms' => 10);
        my $canald =
            start_canald(instances => { map { $_ => { $db{$_}->settings, %keys } } keys %db });
        $_->wait_for_reader for values %db;
        $db{stuck}->set(HANG_ON => $call)->sql(insert(1));
        $db{stuck}->sql('STANDIN DROP CONNECTIONS') if $call eq 'CONNECT';
        $db{stuck}->wait_for_note('hung');
        $db{example}->sql('STANDIN DROP CONNECTIONS', insert(2));
        is_deeply(ids_through($canald->client, 2), [2], 'another instance connects and carries on');
        ok($canald->wait_for_log(qr/stuck.*(?:hung|hang|not (?:answer|return))/), 'it is reported');
        $canald->stop if $call ne 'FETCH';
        $db{stuck}->set(HANG_ON => '');
        $canald->start if $call ne 'FETCH';
        is_deeply(ids_through($canald->client(destination => 'stuck'), 1), [1], 'nothing is lost');
    };
}

subtest 'instances that all make their first connection at once' => sub {
    my $db     = new_dm8();
    my @names  = map { "i$_" } 1 .. 8;
    my $canald = start_canald(instances => { map { $_ => { $db->settings } } @names });
    $canald->wait_for_log(qr/\[$_\] starting at/) for @names;
    unlike($canald->stop->log_text, phrase('will keep trying'), 'none of them fails');
};

subtest 'a hang that has not been noticed yet' => sub {
    my $db     = new_dm8();
    my $canald = follow($db, 'canald.dm8.call.timeout.seconds' => 3600);
    $db->set(HANG_ON => 'SELECT')->wait_for_note('hung');
    $canald->stop;
};

done_testing;
