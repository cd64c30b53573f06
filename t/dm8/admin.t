# What an operator does with a DM8 instance, on the stand-in: overrides, seek, capture, set-up.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Test::More;

sub ctl_ok ($canald, @arguments) {
    my $result = $canald->ctl(@arguments);
    is($result->{status}, 0, "canalctl @arguments") or diag $result->{err};
    return $result->{out} . $result->{err};
}

# Row 1 of APP.U has a column that was dropped before the first start. Row 2 of APP.T follows it.
sub stopped_at_dropped_column () {
    my $db = new_dm8();
    $db->sql('CREATE TABLE APP.U (ID INT PRIMARY KEY, GONE INT, KEPT INT)');
    my $scn = $db->lsn + 1;
    $db->sql('INSERT INTO APP.U VALUES (1, 2, 3)', 'ALTER TABLE APP.U DROP COLUMN GONE', insert(2));
    my $canald = canald_for($db, 'canald.dm8.start.scn' => $scn)->start;
    like($canald->wait_for_stop, qr/APP\.U.*--define/, 'the instance stops and names the remedy');
    return $db, $canald;
}

subtest 'a definition' => sub {
    my ($db, $canald) = stopped_at_dropped_column();
    like($canald->ctl(qw(schema example APP.U --reread))->{err},
        mentions('APP.U', qr/SCN \d+/), "today's catalog is refused for yesterday's rows");
    isnt($canald->ctl(qw(schema example APP.U --define), 'DROP TABLE U')->{status},
        0, 'so is what is no definition');
    ctl_ok($canald, qw(schema example APP.U --define), 'create table u (id int, gone int, kept int)');
    $canald->crash_and_restart;
    $db->sql('INSERT INTO APP.U VALUES (3, 4)');
    is_deeply(
        $canald->client->wait_for_rows(3),
        [ { ID => 1, GONE => 2, KEPT => 3 }, { ID => 2, C => undef }, { ID => 3, KEPT => 4 } ],
        'it survives a crash, and later DDL applies to it'
    );
    like(ctl_ok($canald, qw(schema example APP.U)), qr/"ID" INT,\s+"KEPT" INT/, 'and it is shown');
};

subtest 'a skip, and then a reread' => sub {
    my ($db, $canald) = stopped_at_dropped_column();
    ctl_ok($canald, qw(schema example APP.U --skip));
    my $client = $canald->client;
    is_deeply(ids_through($client, 2), [2], 'other tables go on');
    ok($canald->wait_for_log(qr/skipped.*APP\.U/), 'the skip is logged');
    ctl_ok($canald, qw(schema example APP.U --reread));
    $db->sql('INSERT INTO APP.U VALUES (3, 4)');
    is_deeply($client->wait_for_rows(1), [ { ID => 3, KEPT => 4 } ], 'the table comes again');
};

subtest 'a copy of a table that is gone by the time it is read' => sub {
    my $db     = new_dm8();
    my $canald = follow($db)->stop;
    $db->sql(insert(1), 'CREATE TABLE APP.COPY AS SELECT * FROM APP.T', 'DROP TABLE APP.COPY');
    my ($name) = $canald->start->wait_for_stop =~ /'(APP\.OBJ# \d+)'/;
    ctl_ok($canald, qw(schema example), $name, '--define', 'CREATE TABLE COPY (ID INT, C TEXT)');
    is_deeply([ map { $_->{table} } $canald->client->wait_for_changes(2)->@* ],
        [qw(T COPY)], 'is defined by its id');
};

subtest 'seek' => sub {
    my $db     = new_dm8();
    my $canald = follow($db);
    $db->sql(insert(1));
    my $scn = $db->lsn + 1;
    $db->sql(insert(2), 'ALTER TABLE APP.T RENAME COLUMN C TO D');
    my $renamed = $db->lsn;
    $db->sql(insert(3));
    ids_through($canald->client, 3);

    like(ctl_ok($canald, qw(seek example --yes --scn), $scn), qr/repeated|delivered again/, 'says what it does');
    is_deeply(
        $canald->client->wait_for_rows(2),
        [ { ID => 2, C => undef }, { ID => 3, D => undef } ],
        'back: each row has the columns of its time'
    );
    ctl_ok($canald, qw(seek example --yes --scn), $renamed);
    is_deeply($canald->client->wait_for_rows(1), [ { ID => 3, D => undef } ], "to a DDL's commit");
    isnt($canald->ctl(qw(seek example --yes --scn), $_)->{status}, 0, "not to SCN $_")
        for 1, $db->lsn + 1000;

    $canald->stop;
    like(ctl_ok($canald, qw(seek example --yes --end)), qr/skipped/, 'forwards, while it is down');
    $db->sql(insert(4));
    is_deeply(ids_through($canald->start->client, 4), [4], 'what lay between is skipped');
};

subtest 'a capture holds what its replay needs' => sub {
    my $db = new_dm8();
    $db->session('early')->sql(insert(1));
    $db->sql('STANDIN SWITCH', insert(2));
    my $scn = $db->lsn + 1;
    $db->session('early')->sql('COMMIT');
    $db->sql('CREATE TABLE APP.COPY AS SELECT * FROM APP.T', 'CREATE USER U IDENTIFIED BY Hidden123');
    my $canald = canald_for($db);
    my $file   = scratch_dir() . '/capture';
    ctl_ok($canald, qw(dm8 capture example), $file, "--from=$scn");
    unlike(read_file($file), qr/Hidden123/, 'but no password');
    is_deeply(
        [ ctl_ok($canald, qw(dm8 replay), $file) =~ /"(?:ID":"|table":")(\d|T\b|COPY)/g ],
        [qw(1 T COPY 1 2 COPY)],
        'an earlier start, and the columns of a copy'
    );
};

done_testing;
