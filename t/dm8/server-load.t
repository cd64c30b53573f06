# What following DM8 costs the server, and COMMITs that have neither START nor rows.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Canald::Operator qw(ask);
use Test::More;

# What readers have fetched from the mining view since the last call.
sub fetched ($db) {
    my %sum  = (queries => 0, rows => 0, bytes => 0);
    my $path = "$db->{dir}/fetched";
    rename $path, "$path.read" or return \%sum;
    for (split /\n/, read_file("$path.read")) {
        my ($rows, $bytes) = split;
        $sum{queries}++;
        $sum{rows}  += $rows;
        $sum{bytes} += $bytes;
    }
    return \%sum;
}

# The length of FILL's statements.
sub filled_bytes (@ids) {
    my $bytes = 0;
    $bytes += length qq{INSERT INTO "150994947"."OBJ# 1001"("COL 1", "COL 2") VALUES($_, '$_');}
        for @ids;
    return $bytes;
}

sub idle_polls ($db, $count) {
    $db->sql('STANDIN INJECT 37') && $db->wait_until_mined for 1 .. $count;
    return;
}

# Logs a transaction for each ID, which neither ends nor shows in V$TRX. Returns their XIDs.
sub leave_open ($db, @ids) {
    $db->set(XID => 50_000);
    $db->session('open')->sql(map { ("STANDIN FILL APP.T 1 FROM $_", 'STANDIN DETACH') } @ids);
    return map { 50_001 + $_ } keys @ids;
}

sub commit_open ($db, @xids) {
    return $db->sql(join ' ', 'BEGIN', (map { "STANDIN BARE COMMIT $_;" } @xids), 'END');
}

for my $condition (qw(WORKS REFUSED NOTHING)) {
    subtest "long transactions, where a condition on XID $condition" => sub {
        my $db      = new_dm8(XID_CONDITION => $condition);
        my $canald  = follow($db);
        my $client  = $canald->client;
        my @writers = map { $db->session($_) } 0 .. 9;
        $writers[$_]->sql(insert($_), 'SAVEPOINT S', insert(10 + $_)) for keys @writers;
        $db->sql('STANDIN FILL APP.T 3000 FROM 1001 COMMIT EVERY 100');
        ids_through($client, 4000);
        idle_polls($db, 4);
        my @ids;
        for my $id (reverse keys @writers) {
            $writers[$id]->sql('ROLLBACK TO SAVEPOINT S', 'COMMIT');
            push @ids, ids_through($client, $id)->@*;
        }
        is_deeply(\@ids, [ reverse 0 .. 9 ], 'come without what they undid');
        my $log      = filled_bytes(1001 .. 4000);
        my $counted  = fetched($db)->{bytes} / $log;
        my $received = ask($canald, qw(status example))->{instances}[0]{totals}{received_bytes};
        note sprintf 'ratio %.2f by the stand-in, %.2f by canald', $counted, $received / $log;
        ok($_ >= 1 && $_ < 1.2, 'the redo log is fetched about once') for $counted, $received / $log;

        idle_polls($db, 1);
        fetched($db);
        $db->set(SHARE_SCN => 0);    # a round that adds no LSN would not be waited for
        my $rounds = 12;
        for my $id (100 .. 99 + $rounds) {
            $db->set(ARCHIVER => 0);
            $writers[ $id % 3 ]->sql('COMMIT', insert($id));
            $db->set(ARCHIVER => 1)->wait_until_mined;
        }
        is(fetched($db)->{queries}, $rounds, 'short ones that span polls take no second run');
        $writers[ $_ % 3 ]->sql('COMMIT') for 109 .. 111;
        is_deeply(ids_through($client, 111), [ 100 .. 111 ], 'and come once each');

        my $long = sub ($id) { "INSERT INTO APP.T VALUES ($id, REPEAT('x', 9000))" };
        for my $polls (1, 4) {
            my ($id, $xid) = (200 * $polls, 90_000 + 100 * $polls);
            $db->set(SHARE_SCN => 100, BARE_COMMITS => 0, XID => $xid - 1);
            $writers[0]->sql($long->($id), 'SAVEPOINT S', $long->($id + 1));
            $db->sql('STANDIN SWITCH SHARED');
            $db->set(SHARE_SCN => 0);
            idle_polls($db, $polls);
            $writers[0]->sql('ROLLBACK TO SAVEPOINT S', $long->($id + 2), 'STANDIN XA COMMIT');
            $db->wait_until_mined;
            $db->sql("STANDIN BARE COMMIT $xid", insert($id + 3));
            is_deeply(
                [ map { [ $_->{ID}, length $_->{C} ] } $client->wait_for_rows(3, ack => 1)->@* ],
                [ [ $id, 9000 ], [ $id + 2, 9000 ], [ $id + 3, undef ] ],
                "an XA transaction with fragments and a repeated COMMIT, over $polls polls"
            );
        }
    };
}

subtest 'a restart while a transaction is open' => sub {
    my $db     = new_dm8();
    my $canald = follow($db);
    $db->session('open')->sql(insert(1));
    $db->sql('STANDIN FILL APP.T 1000 FROM 1001 COMMIT EVERY 2');
    ids_through($canald->client, 2000);
    $canald->stop;
    fetched($db);
    $db->session('open')->sql('COMMIT');
    is_deeply(ids_through($canald->start->client, 1), [1], 'delivers it');
    cmp_ok(fetched($db)->{bytes}, '<', filled_bytes(1001 .. 1010), 'without what came before');
};

subtest 'more long transactions than one query names' => sub {
    my $db     = new_dm8(XID_CONDITION => 'WORKS', SHARE_SCN => 60, BARE_COMMITS => 0);
    my $canald = follow($db);
    my @ids    = 1 .. 600;
    my @xids   = leave_open($db, @ids);
    idle_polls($db, 4);
    commit_open($db, reverse @xids);
    is_deeply(ids_through($canald->client, 1), [ reverse @ids ], 'come in the order of commits');
};

subtest 'the search for STARTs before the first position' => sub {
    my $db      = new_dm8(XID_CONDITION => 'WORKS', FILE_BYTES => 40_000);
    my @writers = map { $db->session($_) } 0 .. 3;
    $writers[$_]->sql(insert($_)) for keys @writers;
    $db->sql('STANDIN FILL APP.T 1000 FROM 1001 COMMIT EVERY 2');
    my $files  = $db->value('SELECT COUNT(*) FROM V$ARCH_FILE');
    my $canald = canald_for($db, 'canald.dm8.start.scn' => $db->lsn + 1)->start;
    $db->set(BARE_COMMITS => 0)->sql(insert(9));
    ids_through($canald->client, 9);
    fetched($db);
    for my $id (keys @writers) {
        $writers[$id]->sql('COMMIT');
        is_deeply(ids_through($canald->client, $id), [$id], 'finds each');
    }
    my $cost = fetched($db);
    cmp_ok($cost->{rows}, '<', 200, 'fetches few of 2,000 rows');
    cmp_ok($cost->{queries}, '<=', $files + 2 * @writers + 2, 'and searches each archive once');
};

subtest 'bare COMMITs after a start at the end' => sub {
    my $db = new_dm8(VIEW_LACKS => 'SESSION#');
    $db->sql(insert(1), 'STANDIN SWITCH', 'STANDIN PURGE', insert(2));
    my $canald = follow($db);
    my $scn    = $db->lsn + 1;
    $db->sql('STANDIN BARE COMMIT', insert(3));
    is_deeply(ids_through($canald->client, 3), [3], 'are skipped');
    ok(ask($canald, qw(seek example --yes --scn), $scn)->{done}, 'a seek back');
    is_deeply(ids_through($canald->client, 3), [3], 'knows that too');

    $db->sql('STANDIN SWITCH', insert(4), 'STANDIN SWITCH', insert(5), 'STANDIN SWITCH', insert(6));
    ids_through($canald->client, 6);
    $canald->stop;
    $db->sql(map { "STANDIN PURGE $_" } 2, 3);
    $db->sql('STANDIN BARE COMMIT', insert(7));
    fetched($db);
    is_deeply(ids_through($canald->start->client, 7), [7], 'and so does a restart after a purge');
    is(fetched($db)->{queries}, 1, 'with no search');

    $db->session('a')->sql('STANDIN NO START', insert(8));
    $db->sql(insert(9), insert(10));
    ids_through($canald->client, 10);
    $canald->stop;
    $db->session('a')->sql('COMMIT');
    like($canald->start->wait_for_stop, qr/\[dm8-start-missing\]/, 'rows without a START stop it');
    isnt($canald->ctl(qw(resume example --skip))->{status}, 0, 'and cannot be skipped');
};

subtest 'bare COMMITs after a start in the past, with every archive at hand' => sub {
    my $db = new_dm8(VIEW_LACKS => 'SESSION#');
    $db->session('old')->sql(insert(1));
    $db->sql('STANDIN SWITCH', insert(2));
    my $scn = $db->lsn + 1;
    $db->sql('STANDIN BARE COMMIT', insert(3));
    my $canald = canald_for($db, 'canald.dm8.start.scn' => $scn)->start;
    is_deeply(ids_through($canald->client, 3), [3], 'are skipped');
    $canald->stop;
    $db->session('old')->sql('COMMIT');
    is_deeply(ids_through($canald->start->client, 1), [1], 'but not one that began earlier');
};

subtest 'bare COMMITs after a start in the past, with earlier archives gone' => sub {
    my $db = new_dm8(BARE_COMMITS => 0);
    $db->set(XID => 20_000)->session('purged')->sql(insert(1));
    $db->sql('STANDIN SWITCH', 'STANDIN PURGE');

    # These had their XIDs before the purged one, and wrote after it.
    $db->set(XID => 19_000);
    $db->session($_)->sql(insert($_), 'COMMIT') for 2, 3;
    $db->set(XID => 21_000)->sql(insert(4), insert(5));
    $db->session('old')->sql(insert(6));
    $db->sql('STANDIN SWITCH', insert(7));
    my $scn = $db->lsn + 1;
    $db->sql('STANDIN BARE COMMIT', insert(8));
    $db->session('old')->sql('COMMIT');
    $db->sql('STANDIN BARE COMMIT', insert(9));
    $db->session('purged')->sql('COMMIT');

    my $canald = canald_for($db, 'canald.dm8.start.scn' => $scn, 'canald.changelog.bytes' => 0);
    my $notice = qr/archives before SCN \d+.*\bstop/;
    like($canald->ctl(qw(check example))->{out}, $notice, 'check foretells a stop');
    like($canald->start->wait_for_stop, qr/XID 0+4E21 .*\[dm8-start-missing\]/,
        'which comes only at an XID that may be as old as those archives');
    like($canald->log_text, $notice, 'the log has foretold it');
    is_deeply(ids_through($canald->client, 9), [ 8, 6, 9 ], 'the rest is delivered');
    like(ask($canald, qw(seek example --yes --scn), $scn)->{effect}, $notice, 'a seek tells it');
    unlike(ask($canald, qw(seek example --yes --end))->{effect}, $notice, 'but not one to the end');
};

subtest 'bare COMMITs after a start in the past, with many archives' => sub {
    my $db = new_dm8(FILE_BYTES => 10_000);
    $db->sql('STANDIN FILL APP.T 1000 FROM 1001 COMMIT EVERY 2');
    my $scn = $db->lsn + 1;
    $db->sql('STANDIN BARE COMMIT', insert(1));
    my $canald = canald_for($db, 'canald.dm8.start.scn' => $scn)->start;
    is_deeply(ids_through($canald->client, 1), [1], 'are skipped');
    my $files = $db->value('SELECT COUNT(*) FROM V$ARCH_FILE');
    cmp_ok(fetched($db)->{queries}, '<', $files / 2, 'without a search of all');
};

subtest 'bare COMMITs with earlier archives gone, where no COMMIT names its session' => sub {
    my $db = new_dm8(BARE_COMMITS => 0, SESSION_NUMBER => 0);
    $db->session('purged')->sql(insert(1));
    $db->sql('STANDIN SWITCH', 'STANDIN PURGE');
    $db->session('old')->sql(insert(2));
    $db->sql('STANDIN SWITCH', insert(3));
    my $scn = $db->lsn + 1;
    $db->sql(insert(4), 'STANDIN BARE COMMIT', insert(5), 'STANDIN BARE COMMIT');
    $db->session('old')->sql('COMMIT');
    $db->sql('STANDIN BARE COMMIT', insert(6));

    my $canald  = canald_for($db, 'canald.dm8.start.scn' => $scn)->start;
    my $stop    = qr/resume example --skip.*\[dm8-start-missing\]/;
    my $capture = $canald->dir . '/capture';
    like($canald->wait_for_stop, $stop, 'cannot be told from a purged transaction');
    $canald->ctl(qw(dm8 capture example), $capture, '--from', $scn);
    like($canald->ctl(qw(dm8 replay), $capture)->{err}, coded('dm8-start-missing'),
        'nor in a replay');
    is($canald->ctl(qw(resume example --skip))->{status}, 0, 'the operator accepts that');
    is_deeply(ids_through($canald->client, 6), [ 4, 5, 2, 6 ], 'once, and what can be found comes');

    $canald->stop;
    $db->sql('STANDIN BARE COMMIT', insert(7));
    is_deeply(ids_through($canald->start->client, 7), [7], 'later ones are proved empty');
    $db->session('purged')->sql('COMMIT');
    like($canald->wait_for_stop, $stop, 'but for one that V$TRX showed to be older');
};

subtest 'a transaction wholly in the purged part of an SCN that two archives share' => sub {
    my $db     = new_dm8(SHARE_SCN => 100, BARE_COMMITS => 0);
    my $canald = follow($db);
    $db->sql(insert(1));
    ids_through($canald->client, 1);
    $db->session('open')->sql(insert(2));
    $canald->wait_until_stored('restart=' . $db->checkpoint->lsn);
    $canald->stop;
    $db->sql('STANDIN SWITCH SHARED', 'STANDIN PURGE');
    $db->session('open')->sql('COMMIT');
    like($canald->start->wait_for_stop, qr/\[dm8-start-missing\]/, 'is not taken for empty');
};

subtest 'a transaction that V$TRX does not list' => sub {
    my $db     = new_dm8(BARE_COMMITS => 0);
    my $canald = follow($db);
    my ($xid)  = leave_open($db, 1);
    my $held = sub { ask($canald, qw(status example))->{instances}[0]{held}{transactions} };
    $db->wait_until_mined;
    wait_until('it to be forgotten', sub { idle_polls($db, 1); !$held->() });
    $db->sql(insert(2));
    ids_through($canald->client, 2);
    $canald->stop;
    commit_open($db, $xid);
    is_deeply(ids_through($canald->start->client, 1), [1], 'is still delivered if it commits');
};

subtest 'a standby, whose V$TRX proves nothing' => sub {
    my $db     = new_dm8(BARE_COMMITS => 0, MODE => 'STANDBY');
    my ($xid)  = leave_open($db, 1);
    $db->sql(insert(2));
    my $canald = follow($db);
    commit_open($db, $xid);
    is_deeply(ids_through($canald->client, 1), [1], 'delivers what was open at the start');
};

subtest 'a capture' => sub {
    my $db = new_dm8();
    $db->session('old')->sql(insert(1), 'SAVEPOINT S', insert(2));
    $db->sql('STANDIN SWITCH', insert(3));
    my $scn = $db->lsn + 1;
    $db->sql('STANDIN BARE COMMIT', insert(4));
    $db->session('old')->sql('ROLLBACK TO SAVEPOINT S', 'COMMIT');
    my $canald  = canald_for($db);
    my $capture = $canald->dir . '/capture';
    $canald->ctl(qw(dm8 capture example), $capture, '--from', $scn);
    is_deeply([ $canald->ctl(qw(dm8 replay), $capture)->{out} =~ /"ID":"(\d)"/g ],
        [ 4, 1 ], 'holds a transaction that began before its range');
};

done_testing;
