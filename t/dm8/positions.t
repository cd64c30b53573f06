# Where a DM8 instance starts, and that it never skips a gap in the archives.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Test::More;

subtest 'at the end of the redo log' => sub {
    my $db = new_dm8();
    $db->session('open')->sql(insert(1));
    $db->sql('STANDIN SWITCH', insert(2));
    my $canald = follow($db);
    $db->session('open')->sql(insert(3), 'COMMIT');
    is_deeply(ids_through($canald->client, 3), [ 1, 3 ], 'with what was open then, and no more');
};

subtest 'at the end, when every archive that held anything is gone' => sub {
    my $db = new_dm8();
    $db->sql('STANDIN SWITCH', 'STANDIN PURGE');
    my $canald = canald_for($db)->start;
    $canald->wait_for_log(qr/starting at/);
    $db->sql(insert(1));
    is_deeply(ids_through($canald->client, 1), [1], 'nothing is missing');
};

subtest 'at the end, with a transaction that is older than the archives' => sub {
    my $db = new_dm8();
    $db->session('old')->sql(insert(1));
    $db->sql(insert(2), 'STANDIN SWITCH', 'STANDIN PURGE', insert(3));
    my $canald = follow($db);
    $db->sql(insert(4));
    is_deeply(ids_through($canald->client, 4), [4], 'the others are delivered');
    $db->session('old')->sql('COMMIT');
    like($canald->wait_for_stop, qr/seek example --scn .*\[dm8-start-missing\]/,
        'and its commit is not skipped');
};

subtest 'while the archives are behind' => sub {
    my $db = new_dm8(ARCHIVER => 0);
    $db->sql(insert(1));
    my $canald = canald_for($db)->start;
    $canald->wait_for_log(qr/starting at/);
    $db->set(ARCHIVER => 1)->wait_for_reader;
    $db->sql(insert(2));
    is_deeply(ids_through($canald->client, 2), [2], 'it waits for them');
};

subtest 'at an SCN' => sub {
    my $db = new_dm8(SHARE_SCN => 0);
    $db->sql(insert(1));
    $db->session('open')->sql(insert(2));
    $db->sql('STANDIN SWITCH', insert(3), 'STANDIN SWITCH');
    my $scn = $db->lsn + 1;
    $db->sql(insert(4));
    $db->session('open')->sql('COMMIT');
    $db->sql('ALTER TABLE APP.T ADD D INT', insert(5));
    my $canald = canald_for($db, 'canald.dm8.start.scn' => $scn);
    like($canald->ctl(qw(check example))->{out}, qr/good +first start .*SCN $scn\b.*archives/,
        'check finds it');
    like(
        canald_for($db, 'canald.dm8.start.scn' => $scn + 1000)->ctl(qw(check example))->{out},
        qr/failed +first start.*SCN.*CUR_LSN/s, 'but not one beyond the end'
    );
    is_deeply(
        $canald->start->client->wait_for_rows(3, ack => 1),
        [ { ID => 4, C => undef }, { ID => 2, C => undef }, { ID => 5, C => undef, D => undef } ],
        'later commits come whole, with the columns of their time'
    );
    $db->sql(insert(6));
    is_deeply(ids_through($canald->restart->client, 6), [6], 'the stored cursor then wins');
};

subtest 'at an SCN, on an idle server whose LSN has jumped ahead of its archives' => sub {
    my $db  = new_dm8();
    my $scn = $db->lsn + 1;
    $db->sql(insert(1), 'STANDIN SWITCH HOLE');
    my $canald = canald_for($db, 'canald.dm8.start.scn' => $scn)->start;
    is_deeply(ids_through($canald->client, 1), [1], 'it does not wait for a further commit');
};

subtest 'at an SCN within a transaction whose start has been purged' => sub {
    my $db = new_dm8(SHARE_SCN => 0);
    $db->session('old')->sql(insert(1));
    $db->sql('STANDIN SWITCH', 'STANDIN PURGE', insert(2));
    my $scn = $db->lsn;
    $db->session('old')->sql('COMMIT');
    my $after = $db->lsn + 1;
    $db->sql(insert(3));
    my $canald = canald_for($db, 'canald.dm8.start.scn' => $scn)->start;
    like($canald->wait_for_stop, qr/\[dm8-start-missing\]/, 'a bare COMMIT is not taken for empty');
    like($canald->log_text, qr/seek \S+ --scn $after\b/, 'the remedy names an SCN');
    is_deeply(ids_through($canald->client, 2), [2], 'what precedes it is delivered');
    $canald->stop;
    is_deeply(ids_through(canald_for($db, 'canald.dm8.start.scn' => $after)->start->client, 3),
        [3], 'and that SCN goes on behind it');
};

subtest 'at a time' => sub {
    local $ENV{TZ} = 'Asia/Shanghai';
    my $db = new_dm8();
    for my $hours (1 .. 4) {
        $db->set(CLOCK_SHIFT => 3600 * $hours);
        $db->sql(insert($hours), $hours == 1 ? 'STANDIN SWITCH' : ());
    }
    my $canald  = canald_for($db, 'master.timestamp' => 1000 * (time + 9000))->start;
    my $entries = $canald->client->entries_with_rows(2);
    is_deeply([ map { $_->{ID} } rows_of($entries)->@* ], [ 3, 4 ], 'only later commits come');
    cmp_ok(abs($entries->[0]{header}{executeTime} / 1000 - time - 3 * 3600), '<', 900,
        'their time');
};

sub three_files ($db) {
    $db->sql(insert($_), 'STANDIN SWITCH') for 11 .. 13;
    return;
}

sub stops_at_gap ($canald, @allowed) {
    like($canald->wait_for_stop, qr/\d{5}.*\[position-purged\]/,
        'it stops, and names the position');
    my @ids = map { $_->{ID} } rows_of($canald->client->get->{entries})->@*;
    is_deeply(\@ids, [ @allowed[ keys @ids ] ], 'nothing beyond the gap is delivered');
    return;
}

subtest 'an SCN that has been purged' => sub {
    my $db  = new_dm8();
    my $scn = $db->lsn;
    three_files($db);
    $db->sql('STANDIN PURGE 1');
    stops_at_gap(canald_for($db, 'canald.dm8.start.scn' => $scn)->start);
};

for my $number (1, 2, '') {
    subtest "a purge while it is down: [$number]" => sub {
        my $db     = new_dm8();
        my $canald = follow($db)->stop;
        three_files($db);
        $db->sql("STANDIN PURGE $number", insert(14));
        stops_at_gap($canald->start, $number eq '2' ? 11 : ());
    };
}

subtest 'a purge between listing the files and reading them' => sub {
    my $db     = new_dm8();
    my $canald = follow($db)->stop;
    three_files($db);
    $db->set(HANG_ON => 'FETCH');
    $canald->start;
    $db->wait_for_note('hung');
    $db->sql('STANDIN PURGE 2');
    $db->set(HANG_ON => '');
    stops_at_gap($canald, 11);
};

subtest 'a purge of the start of an open transaction' => sub {
    my $db     = new_dm8();
    my $canald = follow($db);
    $db->session('open')->sql(insert(1));
    three_files($db);
    ids_through($canald->client, 13);
    $db->sql('STANDIN PURGE');
    $db->session('open')->sql(insert(2), 'COMMIT');
    stops_at_gap($canald);
};

subtest 'harmless purges, holes and copies' => sub {
    my $db     = new_dm8(DESTINATIONS => 2);
    my $canald = follow($db);
    $db->sql(map { ("STANDIN SWITCH $_") x 2 } 'HOLE', 'SHARED', '');
    $db->sql(insert(1), 'STANDIN SWITCH HOLE', insert(2), insert(3));
    is_deeply(ids_through($canald->client, 3), [ 1, 2, 3 ], 'across empty files and holes');
    $canald->stop;
    $db->sql('STANDIN PURGE', insert(4));
    is_deeply(ids_through($canald->start->client, 4), [4], 'what is acknowledged may be purged');
};

subtest 'another database at the same address' => sub {
    my $db     = new_dm8();
    my $canald = follow($db)->stop;
    $db->set(DB_MAGIC => 77)->sql(insert(1));
    like($canald->start->wait_for_stop, qr/DB_MAGIC.*\[source-changed\]/, 'stops the instance');
    is_deeply($canald->client->get->{entries}, [], 'and none of it is delivered');
};

subtest 'a database that has gone back in time, though not behind the last commit' => sub {
    my $db     = new_dm8();
    my $canald = follow($db);
    $db->sql(insert(1));
    ids_through($canald->client, 1);
    my $lsn = $db->lsn;
    $db->wait_for_reader for 1 .. 4;
    $canald->stop;
    $db->set(LSN => $lsn);
    like($canald->start->wait_for_stop, coded('source-changed', qr/ends at SCN \d+/),
        'stops the instance');
};

# Today's catalog is the only record of the columns at an earlier SCN. Some DDL hides them.
for my $case (
    [ 1, 'ALTER TABLE APP.T RENAME COLUMN C TO D' ],
    [ 1, 'ALTER TABLE APP.T RENAME TO U' ],
    [ 1, 'TRUNCATE TABLE APP.T',            'CREATE INDEX I ON APP.T (C)' ],
    [ 0, 'ALTER TABLE APP.T DROP COLUMN C', 'ALTER TABLE APP.T ADD D VARCHAR(9)' ],
    [ 0, 'DROP TABLE APP.T',                'CREATE TABLE APP.T (ID INT, D VARCHAR(9))' ],
    )
{
    my ($recoverable, @ddl) = @$case;
    subtest "at an SCN before $ddl[0]" => sub {
        my $db  = new_dm8();
        my $scn = $db->lsn + 1;
        $db->sql(insert(1), @ddl);
        my $canald = canald_for($db, 'canald.dm8.start.scn' => $scn)->start;
        if ($recoverable) {
            is_deeply(
                [ $canald->client->wait_for_changes(1)->[0]->@{qw(table after)} ],
                [ T => { ID => 1, C => undef } ],
                'the row has its old names'
            );
            return;
        }
        like($canald->wait_for_stop, qr/APP\.T|1001/, 'it stops');
        is(row_count($canald->client->get->{entries}), 0, 'and does not guess');
    };
}

subtest 'DDL while the catalog is being read' => sub {
    my $db     = new_dm8(HANG_ON => 'LENGTH$');
    my $canald = canald_for($db)->launch;
    $db->wait_for_note('hung');
    $db->sql('ALTER TABLE APP.T DROP COLUMN C', 'ALTER TABLE APP.T ADD D INT');
    $db->set(HANG_ON => '')->wait_for_reader;
    $canald->wait_for_log(qr/listening on/);
    $db->sql(insert(1));
    is_deeply($canald->client->wait_for_rows(1), [ { ID => 1, D => undef } ], 'counts once');
};

done_testing;
