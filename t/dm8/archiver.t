# Commits that DM8 has not archived yet: ARCH_FLUSH_BUF_SIZE, and the lag and health that count them.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Canald::Operator qw(ask status_of shown await_status fetch scrape);
use Test::More;

my $HOUR_MS = 3_600_000;

sub buffer_findings ($canald) {
    return grep { $_->{subject} eq 'ARCH_FLUSH_BUF_SIZE' } ask($canald, qw(check example))->{findings}->@*;
}

sub verdicts ($canald) {
    return [ map { $_->{verdict} } buffer_findings($canald) ];
}

sub statements ($remedy) { return $remedy =~ /(ALTER (?:DATABASE|SYSTEM) [^;]*);/g }

sub health ($canald) { return fetch($canald, '/healthz?stall=1')->{content} }

sub await_no_lag ($canald) {
    return await_status($canald, 'no lag', sub { $_->{lag_ms} == 0 && $_->{state} eq 'streaming' });
}

sub await_hours ($canald, $hours) {
    my $shows = sub { abs($_->{read_lag_ms} / $HOUR_MS - $hours) < 0.1 };
    return await_status($canald, "a lag of $hours h", $shows);
}

subtest 'check tests the buffer of each destination' => sub {
    my $db     = new_dm8(DESTINATIONS => 2, ARCH_FLUSH_BUF_SIZE => 2, ARCH_FLUSH_BUF_SIZE_2 => 4);
    my $canald = canald_for($db);
    my @found  = buffer_findings($canald);
    is_deeply([ map { $_->{verdict} } @found ], [qw(failed failed)], 'it fails if all have one');
    like($found[1]{text}, qr/is 4 for \S+arch2/, 'and names them');
    $db->sql(statements($found[0]{remedy}));
    is_deeply(verdicts($canald), [qw(good warning)], 'one at 0 is enough to pass');

    my $client = $canald->start->client;
    $db->wait_for_reader;
    $db->sql(insert(1));
    is_deeply(ids_through($client, 1), [1], 'and that one is mined');
    unlike($canald->log_text, qr/ARCH_FLUSH_BUF_SIZE/, 'without complaint');

    $db->sql(statements($found[1]{remedy}));
    is_deeply(verdicts($canald), [qw(good good)], 'the SQL that it printed fixes each');
    $db->set(FAIL_ON => 'ARCH_FLUSH_BUF_SIZE', FAIL_CODE => -2111);
    is_deeply(verdicts($canald), ['good'], 'a build without the column passes');
    $db->set(FAIL_ON => 'V$DM_ARCH_INI', FAIL_CODE => -5504);
    is_deeply(verdicts($canald), ['warning'], 'a view that cannot be read is a warning');
    $db->sql('STANDIN DROP CONNECTIONS', insert(2));
    is_deeply(ids_through($client, 2), [2], 'and does not stop the reader');
};

for my $escapes (0, 1) {
    subtest "the remedy for a path with quotes and backslashes, at BACKSLASH_ESCAPE $escapes" => sub {
        my $db = new_dm8(ARCH_FLUSH_BUF_SIZE => 2);
        $db->set(DIRECTORY => q{D:\\\\it''s}, BACKSLASH_ESCAPE => $escapes);
        my $canald = canald_for($db);
        $db->sql(statements((buffer_findings($canald))[0]{remedy}));
        is_deeply(verdicts($canald), ['good'], 'fixes that destination');
    };
}

subtest 'destinations with different file sizes' => sub {
    my $db  = new_dm8(DESTINATIONS => 2, ARCH_FLUSH_BUF_SIZE_2 => 2);
    my $scn = $db->lsn + 1;
    $db->session('long')->sql(insert(3));
    $db->sql(insert(1), 'STANDIN SWITCH SHARED', insert(2));
    $db->session('long')->sql(insert(4));
    $db->sql('STANDIN SWITCH');
    $db->session('long')->sql('COMMIT');
    $db->sql('STANDIN SWITCH', insert(5));
    $db->set(JOINED => 1);
    my $canald = canald_for($db, 'canald.dm8.start.scn' => $scn)->start;
    is_deeply(ids_through($canald->client, 5), [ 1 .. 5 ], 'give each row once, though files overlap');
};

subtest 'a NOWAIT commit on a slow disk' => sub {
    my $db  = new_dm8();
    my $scn = $db->lsn + 1;
    $db->sql(insert(1));
    $db->set(LOG_DISK => 0, TRACE => 1)->sql('ALTER TABLE APP.T ADD LATE INT');
    my $canald = canald_for($db, 'canald.dm8.start.scn' => $scn)->launch;
    my $calls  = "$db->{dir}/calls";
    wait_until('the flushed LSN to be read thrice',
        sub { -e $calls && (() = read_file($calls) =~ /FILE_LSN/g) >= 3 });
    $db->set(LOG_DISK => 1, TRACE => 0)->sql(insert(2));
    $canald->wait_for_log(qr/listening on/);
    my $rows = $canald->client->wait_for_rows(2, ack => 1);
    is_deeply([ map { exists $_->{LATE} } @$rows ], [ '', 1 ], 'is undone for a start before it');
};

my $db     = new_dm8(BARE_COMMITS => 0);
my $canald = start_canald(metrics => 1, instance => { $db->settings, 'canald.dm8.poll.ms' => 10 });
my $client = $canald->client;
$db->wait_for_reader;

subtest 'a commit in the flush buffer' => sub {
    $db->set(ARCH_FLUSH_BUF_SIZE => 2)->sql('STANDIN DROP CONNECTIONS');
    like($canald->wait_for_log(qr/warning.*ARCH_FLUSH_BUF_SIZE/), qr/MODIFY ARCHIVELOG/,
        'the log warns of the buffer');
    is(await_no_lag($canald)->{log}{unarchived_bytes}, 0, 'an empty one is no lag');

    $db->sql(insert(1));
    my $status = await_status($canald, 'a lag', sub { $_->{archive_lag_ms} > 1000 });
    cmp_ok($status->{$_},      '>', 1000, "$_ counts it") for qw(lag_ms read_lag_ms);
    cmp_ok($status->{log}{$_}, '>', 0,    "$_ counts it")
        for qw(unarchived_bytes unread_bytes unacknowledged_bytes);
    my $series = scrape($canald);
    cmp_ok($series->{"canald_instance_$_"}, '>', 1, "the metric $_ counts it")
        for qw(lag_seconds archive_lag_seconds);
    like(shown($canald)->{out}, qr/ARCH_FLUSH_BUF_SIZE\s+is\s+2.*MODIFY/s, 'status has cause and remedy');
    like(health($canald), qr/archive-delayed/, 'after the stall time it is unhealthy');
    is(row_count($client->get->{entries}), 0, 'nothing has arrived');

    $db->sql(statements($status->{archive_delay}{remedy}));
    is_deeply(ids_through($client, 1), [1], 'the remedy lets it out');
    ok(!await_no_lag($canald)->{archive_delay}, 'and ends the lag');
};

subtest 'a flush buffer that fills' => sub {
    $db->set(ARCH_FLUSH_BUF_SIZE => 1);
    $db->sql(insert(2));
    $db->sql("INSERT INTO APP.T VALUES ($_, REPEAT('x', 32000))") for 3 .. 36;
    is_deeply([ ids_through($client, 2)->[0] ], [2], 'is written');
    $db->set(ARCH_FLUSH_BUF_SIZE => 0);
    $db->sql(insert(37));
    ids_through($client, 37);
};

subtest 'CUR_LSN ahead of the archives' => sub {
    my $no_lag = sub ($what) {
        my $archived = $db->value('SELECT MAX(CLSN) FROM V$ARCH_FILE');
        cmp_ok($db->lsn, '>', $archived, $what);
        $canald->restart;
        my $status = await_no_lag($canald);
        is($status->{archive_lag_ms} + $status->{log}{unarchived_bytes}, 0, 'is no lag');
    };
    $db->sql('CREATE TABLE APP.ONE (ID INT PRIMARY KEY)');
    my $scn = $db->lsn + 1;
    $db->sql('INSERT INTO APP.ONE VALUES (39)');
    ids_through($client, 39);
    $client->sync;
    $db->set(LSN => $db->lsn + 5);
    $no_lag->('on an idle server');
    $db->session('open')->sql(insert(40));
    $no_lag->('through an open transaction');

    $client = $canald->client;
    $canald->ctl(qw(snapshot example APP.ONE));
    my $past = canald_for($db, 'canald.dm8.start.scn' => $scn)->start;
    is_deeply(ids_through($past->client, 39), [39], 'a start in the past does not wait for it');
    is_deeply(ids_through($client, 39), [39], 'nor does a snapshot');
    $past->stop;
    $db->session('open')->sql('COMMIT');
    ids_through($client, 40);
    $db->sql('STANDIN CRASH');
    is(await_no_lag($canald)->{log}{unarchived_bytes}, 0, "nor is the LSN's jump after a crash");
};

subtest 'an archiver that has stalled' => sub {
    $client->sync;
    $canald->stop;
    $db->set(ARCHIVER => 0, CLOCK_SHIFT => -3 * 3600)->sql(insert(41));
    my $status = await_status($canald->start, 'a fault', sub { !$_->{healthy} });
    ok(await_hours($canald, 3), 'the lag survives a restart');
    is($canald->ctl('status')->{status}, 1, 'status exits with a failure');
    is($status->{bottleneck}, 'source', 'the source is the slow side');
    like(shown($canald)->{out}, qr/problem.*archiver.*V\$ARCH_QUEUE/s, 'status has cause and remedy');
    is(scrape($canald)->{canald_instance_healthy}, 0, 'the metrics agree');
    cmp_ok(scrape($canald)->{canald_instance_lag_bytes}, '>', 0, 'and have bytes');

    $canald->ctl(qw(pause example));
    ok(await_hours($canald->restart, 3), 'a paused instance counts it too');

    $db->set(FAIL_ON => 'V$RLOG_HISTORY', FAIL_CODE => -2106);
    $canald->ctl(qw(resume example));
    ok(await_status($canald, 'a lag', sub { $_->{archive_lag_ms} > 0 && $_->{lag_ms} > 0 }),
        'so does a build that keeps no history of its LSN');
    $db->set(ARCHIVER => 1, CLOCK_SHIFT => 0, FAIL_ON => '');
    is_deeply(ids_through($client = $canald->client, 41), [41], 'it arrives in the end');
    ok(await_no_lag($canald)->{healthy}, 'and all is well');
};

subtest 'a restart with a backlog' => sub {
    $client->sync;
    $canald->stop;
    $db->set(CLOCK_SHIFT => -5 * 3600)->sql(insert(50));
    $db->set(CLOCK_SHIFT => -2 * 3600)->sql(insert(51));
    $db->set(HANG_ON     => 'CONTENTS ORDER BY');
    $canald->start;
    $db->wait_for_note('hung');
    ok(await_hours($canald, 5), 'has the age of the oldest change before that is read');
    is(int(scrape($canald)->{canald_instance_lag_seconds} / 3600), 5, 'in the metrics too');
    $db->set(HANG_ON => '');
    is_deeply(ids_through($canald->client, 51), [ 50, 51 ], 'then it is read');
    ok(await_no_lag($canald), 'and the lag ends');
};

done_testing;
