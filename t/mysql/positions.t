# Where reading starts, and what happens when the binlog no longer has that position.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use POSIX qw(strftime);
use Test::More;

sub executed ($db) {
    my $variable = $db->is_mariadb ? 'gtid_binlog_pos' : 'gtid_executed';
    return $db->value("SELECT \@\@global.$variable") =~ s/\s//gr;
}

sub next_second ($db) {
    my $then = $db->value('SELECT UNIX_TIMESTAMP()');
    wait_until('the next second', sub { $db->value('SELECT UNIX_TIMESTAMP()') > $then });
    return ($then + 1) * 1000;
}

sub ids_from ($db, $count, %settings) {
    my $canald = start_canald(source => $db, instance => \%settings);
    my $ids    = $canald->client->wait_for_ids($count);
    $canald->stop;
    return $ids;
}

sub stop_of ($db, %settings) {
    my $canald = start_canald(source => $db, instance => \%settings);
    my $line   = $canald->wait_for_stop;
    is($canald->client->get->{id}, -1, 'its clients get empty batches');
    $canald->stop;
    return $line;
}

sub test_starts ($db) {
    $db->insert('tick', 1);
    my $set = executed($db);
    $db->insert('tick', 2);
    $db->sql('FLUSH BINARY LOGS');
    my $file = $db->position->{file};
    $db->insert('tick', 3);
    my $time = next_second($db);
    $db->insert('tick', 4);
    $db->sql('FLUSH BINARY LOGS');
    $db->sql('BEGIN; INSERT INTO tick VALUES (5); INSERT INTO tick VALUES (6); COMMIT');
    $db->insert('tick', 7);

    is_deeply(ids_from($db, 6, gtidon => 'true', 'master.gtid' => $set), [ 2 .. 7 ], 'by GTID');
    is_deeply(ids_from($db, 5, 'master.journal.name' => $file), [ 3 .. 7 ], 'by file');
    is_deeply(ids_from($db, 4, 'master.timestamp'    => $time), [ 4 .. 7 ], 'by time');
    is_deeply(ids_from($db, 4, 'master.timestamp' => $time, 'master.journal.name' => $file),
        [ 4 .. 7 ], 'by time in a file');
    is_deeply(ids_from($db, 7, 'master.timestamp' => 1000), [ 1 .. 7 ],
        'by a time before the first binlog');

    my @events = $db->events->@*;
    my $start  = (grep { $_->{Event_type} eq 'Gtid' } @events)[0]{Pos};
    my $inside = (grep { $_->{Event_type} =~ /^Write_rows/ } @events)[1];
    my $canald = start_canald(
        source   => $db,
        instance => { 'master.journal.name' => $inside->{Log_name}, 'master.position' => $inside->{Pos} }
    );
    my $entries = $canald->client->entries_with_rows(3);
    is_deeply(ids_of($entries), [ 5 .. 7 ], 'a start inside a transaction gives all of it');
    is(outline_of($entries)->[0], 'BEGIN', 'from its begin');
    like($canald->wait_for_log(qr/inside a transaction/), qr/:$start$/, 'and says how far back');
    $canald->stop;
    return ($set, $file, $time);
}

# Each row's statement began before the start time, and ended after it. MariaDB logs no end for rows.
sub test_start_inside_a_statement ($db) {
    my $time   = next_second($db);
    my $writer = $db->connection;
    my @kinds  = ('AUTOMATIC', $db->version >= 80300 ? 'AUTOMATIC:slow' : ());
    for my $id (100 .. 100 + $#kinds) {
        $writer->sql("SET gtid_next = '$kinds[$id - 100]', timestamp = $time / 1000 - 1; INSERT INTO tick VALUES ($id)");
        $db->insert('tick', $id + 10);
        is_deeply(ids_from($db, 2, 'master.timestamp' => $time), [ $id, $id + 10 ], 'by a time inside a statement');
        $time = next_second($db);
    }
    return;
}

# The index still lists the files. The cursor of "late" is at the end of one, and that of "early" is not.
sub test_removed_files ($db) {
    my %canald = map { $_ => start_canald(source => $db, instance => { gtidon => 'true' }) } qw(early late);
    $canald{early}->stop;
    my $client = $canald{late}->client;
    $db->insert('tick', 40);
    $client->wait_for_ids(1, ack => 1);
    $client->sync;
    $canald{late}->stop;
    $db->sql('FLUSH BINARY LOGS');
    my $kept = start_canald(source => $db, instance => { gtidon => 'true' })->stop;
    my $time = next_second($db);
    $db->insert('tick', 41);
    my @files = map { $db->data_dir . "/$_->[0]" } $db->sql('SHOW BINARY LOGS')->@*;
    pop @files;
    rename $_, "$_.away" or die "$_: $!\n" for @files;

    is_deeply($kept->start->client->wait_for_ids(1), [41], 'older files that were removed by hand do not matter');
    is_deeply($canald{late}->start->client->wait_for_ids(1), [41], 'nor does one that was read to its end');
    like($canald{early}->start->wait_for_stop, qr/position-purged/, 'one that was not is a stop');
    is_deeply(ids_from($db, 1, 'master.timestamp' => $time), [41], 'a search by time skips them');
    $_->stop for $kept, values %canald;
    rename "$_.away", $_ or die "$_: $!\n" for @files;
    return;
}

sub test_purged_starts ($db, $set, $file, $time) {
    next_second($db);
    $db->sql('FLUSH BINARY LOGS');
    $db->purge_logs;
    my $oldest = $db->position->{file};
    my ($last) = executed($db) =~ /(\d+)$/;
    like(
        stop_of($db, gtidon => 'true', 'master.gtid' => $set, 'master.timestamp' => $time),
        coded('position-purged', qr/\d-$last\b/, 'canalctl seek'),
        'a purged GTID set names the gap'
    );
    like(stop_of($db, 'master.journal.name' => $file),
        coded('position-purged', qr/\Q$file\E:4\b.*\Q$oldest\E/),
        'a file');
    like(stop_of($db, 'master.timestamp' => $time),
        coded('position-purged', strftime('%F %T UTC', gmtime $time / 1000)),
        'a time, as a date');
    like(stop_of($db, gtidon => 'true', 'master.gtid' => 'x:1'), qr/gtid-invalid/, 'a wrong set');
    return;
}

sub test_gtid_cursor ($db) {
    my $canald = start_canald(source => $db, instance => { gtidon => 'true' });
    my $client = $canald->client;
    if (!$db->is_mariadb && $db->version >= 80300) {
        $db->connection->sql(q{SET gtid_next = 'AUTOMATIC:batch'; INSERT INTO tick VALUES (10)});
        is_deeply($client->wait_for_ids(1, ack => 1), [10], 'a tagged transaction');
    }
    $db->insert('tick', 11);
    my $entries = $client->entries_with_rows(1, ack => 1);
    is_deeply([ map { $_->{header}{gtid} } @$entries ], [ (executed($db)) x 3 ],
        'entries carry the whole set');
    is(props_of($entries->[1]{header})->{curtGtid}, executed($db) =~ s/:1-(\d+).*/:$1/r, 'and their own id')
        if !$db->is_mariadb;
    $db->sql('FLUSH BINARY LOGS');
    $client->sync;
    $canald->stop;
    $db->insert('tick', 12);
    $canald->start;
    $client = $canald->client;
    is_deeply($client->wait_for_ids(1, ack => 1), [12], 'a restart goes on from it');
    $client->sync;
    $canald->stop;

    my $first = start_canald(source => $db, instance => { gtidon => 'true' });
    $db->insert('tick', 13);
    is_deeply($first->client->wait_for_ids(1), [13], 'a first start on such a source');
    $first->stop;
    return;
}

sub test_purged_cursor ($db) {
    my $canald = start_canald(source => $db, instance => { 'canald.changelog.bytes' => 0 });
    $canald->stop;
    $db->sql('FLUSH BINARY LOGS');
    $db->purge_logs;
    $db->insert('tick', 20);
    $canald->start;
    is_deeply($canald->client->wait_for_ids(1), [20], 'GTIDs prove that a purge took nothing');
    $canald->stop;

    $db->sql('FLUSH BINARY LOGS');
    $db->purge_logs;
    $canald->start;
    like($canald->wait_for_stop, qr/position-purged/, 'a purge past the cursor stops the instance');
    $canald->stop;
    $canald->configure('example', 'canal.auto.reset.latest.pos.mode' => 'true');
    $canald->start;
    like($canald->wait_for_log(qr/ warning .*canal\.auto\.reset\.latest\.pos\.mode/),
        qr/purged/, 'unless a skip is configured');
    $canald->wait_for_log(qr/reading .* from/);
    $db->insert('tick', 21);
    is_deeply($canald->client->wait_for_ids(1), [21], 'and then it goes on');
    $canald->stop;
    return;
}

sub test_diverged ($db) {
    my $set    = executed($db) =~ s/-\d+-/-77-/r;
    my $canald = start_canald(source => $db, instance => { gtidon => 'true', 'master.gtid' => $set });
    like($canald->wait_for_log(qr/will keep trying/), qr/\Q$set\E.*lacks transactions/,
        'a server whose own transactions took the numbers of the position is refused');
    $canald->stop;
    return;
}

sub test_reset ($db) {
    my $reset = !$db->is_mariadb && $db->version >= 80400 ? 'BINARY LOGS AND GTIDS' : 'MASTER';
    $db->sql("RESET $reset");
    my $canald = start_canald(source => $db);
    $canald->stop;
    next_second($db);
    $db->sql("RESET $reset");
    $db->insert('tick', 30 .. 33);
    $canald->start;
    like($canald->wait_for_stop, coded('source-changed', 'was reset'),
        'a new binlog under an old name is refused');
    $canald->stop;
    return;
}

for my $server (servers()) {
    subtest $server => sub {
        my $db = start_db($server, schema => 'fc', gtid => 1, annotate => 0);
        $db->sql('CREATE TABLE tick (id INT PRIMARY KEY)');
        test_purged_starts($db, test_starts($db));
        test_gtid_cursor($db);
        test_start_inside_a_statement($db) if !$db->is_mariadb;
        test_removed_files($db);
        test_purged_cursor($db);
        test_diverged($db) if $db->is_mariadb;
        test_reset($db);
    };
}

done_testing;
