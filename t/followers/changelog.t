# The change log keeps what a consumer has left waiting, past the source's purge and a crash.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Chaos::Disk;
use Canald::Chaos::Faults qw(has_crash_points);
use Canald::Followers;
use Errno      qw(EIO ENOSPC);
use List::Util qw(first sum0);
use Test::More;

my %SMALL_RING = ('memory.buffer.size' => 64);

# Rows of 8 kB that compress to half, each in a transaction of its own.
sub add_rows ($db, @ids) {
    my $noise = join ', ', ('SHA2(RAND(), 512)') x 64;
    $db->sql(join ';', map { "INSERT INTO t VALUES ($_, CONCAT($noise))" } @ids);
    return \@ids;
}

sub outlives_purge ($db, @files) {
    my $canald = start_group($db, @files);
    my $name   = $files[-2];
    $canald->client(destination => $name);
    $db->sql(
        'INSERT INTO t VALUES (1, 0); ALTER TABLE t CHANGE v w TEXT; INSERT INTO t VALUES (2, 0)');
    my $ids = add_rows($db, 3 .. 100);
    is(await_on_disk($canald, $db)->{changelog}{held_by},
        'example', 'the status names who it is kept for')
        if @files == 2;
    purge($db);
    await_on_disk($canald, $db);
    is(
        sprintf('%o %o',
            map { (stat)[2] & oct 777 } (segments($canald))[0],
            $canald->state_dir . '/changelog'),
        '600 700',
        'the files are private'
    );
    $canald->crash_and_restart;
    my $status = await_status($canald, 'a stream', sub { $_->{state} eq 'streaming' }, $name);
    ok($status->{healthy} && $status->{log}{has_cursor}, 'a purged cursor is no problem');
    is($canald->ctl('check', $name)->{status}, 0, 'nor does the check think so');

    $db->sql('INSERT INTO t VALUES (101, 0); ALTER TABLE t CHANGE w v TEXT');
    my $rows = $canald->client(destination => $name)->wait_for_rows(101, ack => 1);
    is_deeply([ map { $_->{id} } @$rows ], [ 1, 2, @$ids, 101 ], 'nothing is lost or repeated');
    is_deeply(
        [ @$rows[ 0, 1, -1 ] ],
        [ { id => 1, v => 0 }, { id => 2, w => 0 }, { id => 101, w => 0 } ],
        'with the names of its time'
    );
    wait_until('the segments to be deleted', sub { !segments($canald) });
    return $canald->stop;
}

sub costs_nothing ($db) {
    my $canald  = start_group($db, cache => {});
    my @clients = map { $canald->client(destination => $_) } qw(example cache);
    for my $id (1 .. 20) {
        $db->sql("INSERT INTO t VALUES ($id, 0)");
        take($_, 1) for @clients;
    }
    $canald->stop;
    return is_deeply([ segments($canald) ], [], 'no segment is left by consumers that keep up');
}

# Returns a daemon that is down, with several segments that its consumer has yet to get.
sub with_damage ($db, @files) {
    my $canald =
        start_group($db, example => { %SMALL_RING, 'canald.changelog.bytes' => 4 << 20 }, @files);
    $canald->client(destination => $files[0] // 'example');
    add_rows($db, 1 .. 300);
    await_on_disk($canald, $db);
    $canald->crash;
    my $path  = (segments($canald))[1];
    my $bytes = read_file($path);
    substr $bytes, length($bytes) / 2, 1, ~. substr $bytes, length($bytes) / 2, 1;
    write_file($path, $bytes);
    return ($canald, $path);
}

sub rereads_damage ($db) {
    my ($canald, $path) = with_damage($db, cache => {});
    $canald->start;
    is_deeply(take($canald->client(destination => $_), 300), [ 1 .. 300 ], "$_ gets each row once")
        for qw(cache example);
    like($canald->log_text, mentions($path), 'the log names the file');
    return $canald->stop;
}

sub names_gap ($db) {
    my ($canald, $path) = with_damage($db);
    purge($db);
    my $client = $canald->start->client;
    my @ids;
    wait_until(
        'the stop',
        sub {
            my $stopped = status_of($canald)->{reads_from} ? 0 : 1;
            my $batch   = $client->get(100);
            push @ids, ids_of($batch->{entries})->@*;
            $client->ack($batch->{id});
            return $stopped && !$batch->{entries}->@* && status_of($canald)->{state} eq 'stopped';
        }
    );
    my $error = await_stopped($canald, 'example');
    is($error->{code}, 'changelog-gap', 'it stops');
    like(
        $error->{cause},
        mentions($path, qr/from bin\S+.* to bin\S+/),
        'and names the file and the gap'
    );
    is_deeply(\@ids, [ 1 .. @ids ], 'after the rows before it');

    ok(ask($canald, qw(seek example --oldest --yes))->{skips}, 'the remedy skips the gap');
    my $rest = ids_of(
        $client->entries_until(
            sub ($entries) {
                grep { $_ == 300 } ids_of($entries)->@*;
            },
            ack => 1
        )
    );
    is_deeply($rest, [ $rest->[0] .. 300 ], 'and the rows after it come');
    cmp_ok(@ids + @$rest, '>', 200, 'which are most');
    return $canald->stop;
}

sub back_pressure ($db, $cause) {
    my $budget = $cause eq 'budget' ? 1 << 20 : 1 << 30;
    my $canald = new_group(
        $db,
        example => { %SMALL_RING, 'canald.changelog.bytes' => $budget, 'canald.output' => 'none' },
        away    => {%SMALL_RING},
        quick   => {},
        metrics => 1
    );
    my $disk = Canald::Chaos::Disk->new($canald);
    $disk->fail(ENOSPC, 'write', '.seg') if $cause eq 'disk';
    my ($away, $quick) =
        map { $canald->client(destination => $_) } $canald->start ? qw(away quick) : ();
    my $ids = add_rows($db, 1 .. 600);
    my @got;
    my $problem = wait_until(
        'back-pressure',
        sub {
            my $batch = $quick->get(1000);
            push @got, ids_of($batch->{entries})->@*;
            $quick->ack($batch->{id});
            first { $_->{kind} eq 'changelog-full' }
                $canald->control('status', instance => 'quick')->{problems}->@*;
        }
    );
    like($problem->{cause}, qr/\Aaway /, 'the status names the consumer that causes it');
    is(status_of($canald)->{changelog}{time_left_ms}, 0, 'and that no time is left');
    is(scrape($canald)->{canald_changelog_full},      1, 'as do the metrics');
    cmp_ok(sum0(map { -s } segments($canald)), '<=', $budget, 'the budget holds');
    is_deeply(take($away, 600),                       $ids, 'nothing is dropped');
    is_deeply([ @got, take($quick, 600 - @got)->@* ], $ids, 'for either');
    await_status($canald, 'health', sub { $_->{healthy} });
    return $canald->stop;
}

sub seeks_without_source ($db) {
    my $relay  = start_relay($db);
    my $canald = start_group(
        $relay,
        example => { 'canald.changelog.keep.hours' => 1 },
        cache   => { 'filter.black.field'          => 'shop.t:v' }
    );
    my %client = map { $_ => $canald->client(destination => $_) } qw(example cache);
    $db->sql('INSERT INTO t VALUES (1, 0)');
    my $second = $db->position;
    my $time   = time + 1;
    wait_until('the next second', sub { time >= $time });
    $db->sql(
        'INSERT INTO t VALUES (2, 0); ALTER TABLE t CHANGE v w TEXT; INSERT INTO t VALUES (3, 0)');
    take($_, 3) for values %client;
    purge($db);
    await_on_disk($canald, $db);
    $relay->refuse(1);
    $relay->cut;

    my @rows  = ({ id => 1, v => 0 }, { id => 2, v => 0 }, { id => 3, w => 0 });
    my %seeks = (
        '--oldest'          => 0,
        "--time=${time}000" => 1,
        map { ("--offset=$second->{file}:$_" => 1) } $second->{offset}, $second->{offset} + 50
    );
    for my $option (sort keys %seeks) {
        my @expected = @rows[ $seeks{$option} .. 2 ];
        ok(ask($canald, 'seek', $_, '--yes', $option)->{done}, "seek $_ $option") for keys %client;
        is_deeply($client{example}->wait_for_rows(scalar @expected, ack => 1),
            \@expected, 'the rows come again');
        is_deeply(
            $client{cache}->wait_for_rows(scalar @expected, ack => 1),
            [ map { { id => $_->{id} } } @expected ],
            'a hidden column stays hidden'
        );
        $_->sync for values %client;
    }
    $canald->stop;
    is($canald->ctl(qw(seek example --yes --oldest))->{status}, 0, 'a seek while canald is down');
    $relay->refuse(0);
    $db->sql('INSERT INTO t VALUES (4, 0); ALTER TABLE t CHANGE w v TEXT');
    is_deeply(take($canald->start->client, 4), [ 1 .. 4 ], 'and the source follows the change log');
    return $canald->stop;
}

sub other_settings ($db) {
    my $canald = start_group($db, example => {});
    $db->sql('INSERT INTO t VALUES (1, 0)');
    purge($db);
    await_on_disk($canald, $db);
    $canald->configure('example', 'canald.values' => 'sql')->ctl('reload');
    is(await_stopped($canald, 'example')->{code},
        'changelog-settings', 'values in another form are not sent');
    $canald->configure('example', 'canald.values' => undef, 'filter.black.field' => 'shop.t:v')
        ->ctl('reload');
    is_deeply(
        $canald->client(filter => 'shop\.t')->wait_for_rows(1),
        [ { id => 1 } ],
        'narrower filters are applied'
    );
    return $canald->stop;
}

# $dump is the shared reader's from before the gap.
sub survives_purge ($db, $canald, $ids, $dump) {
    wait_until(
        'the shared reader to go back',
        sub {
            !grep { $_ == $dump } $db->dump_threads;
        }
    );
    add_rows($db, 9999);
    await_on_disk($canald, $db);
    purge($db);
    await_on_disk($canald, $db);
    is_deeply(
        take($canald->crash_and_restart->client(destination => 'away'), @$ids + 1),
        [ @$ids, 9999 ],
        'nothing is lost'
    );
    return $canald->stop;
}

sub keeps_after_seek ($db) {
    my $start  = $db->position;
    my $ids    = add_rows($db, 1 .. 50);
    my $canald = start_group($db, example => { 'canald.output' => 'none' }, away => {%SMALL_RING});
    $canald->client(destination => 'away');
    await_replaying($canald, qw(example away));
    my $dump = only_dump($db);
    ask($canald, qw(seek away --yes --offset), "$start->{file}:$start->{offset}");
    return survives_purge($db, $canald, $ids, $dump);
}

# The follower's ring takes all, so the shared reader goes on without writing it.
sub keeps_after_full_disk ($db) {
    my $canald = new_group(
        $db,
        example => { %SMALL_RING, 'canald.output' => 'none' },
        away    => { 'memory.buffer.size'         => 16384 }
    );
    my $disk = Canald::Chaos::Disk->new($canald);
    $canald->start->client(destination => 'away');
    await_replaying($canald, qw(example away));
    my $dump = only_dump($db);
    $disk->fail(ENOSPC, 'write', '.seg');
    my $ids = add_rows($db, 1 .. 300);
    await_read($canald, $db);
    $disk->repair;
    return survives_purge($db, $canald, $ids, $dump);
}

# The reader stops filling the change log while the consumer drains whole rings in moments.
sub stalls_after_burst ($db) {
    my %settings = (%SMALL_RING, 'memory.batch.mode' => 'ITEMSIZE');
    my $canald   = start_group($db, example => \%settings)->stop;
    $db->sql(join ';', map { "INSERT INTO t VALUES ($_, 0)" } 1 .. 1000);
    my ($client, $last) = ($canald->start->client, 985);
    $client->ack($client->get(3, timeout => 0)->{id}) for 1 .. $last;    # a transaction each
    $client->sync;
    await_on_disk($canald, $db);
    purge($db);
    await_on_disk($canald, $db);
    is_deeply(
        take($canald->crash_and_restart->client, 1000 - $last),
        [ $last + 1 .. 1000 ],
        'the rest is not lost'
    );
    return $canald->stop;
}

sub crashes_at ($db, $point) {
    plan skip_all => 'this build has no crash points' if !has_crash_points();
    my $canald = start_group($db, example => { %SMALL_RING, 'canald.changelog.bytes' => 4 << 20 });
    $canald->client;
    $canald->stop;
    add_rows($db, 1 .. 300);
    my %got;
    $canald->launch(env => { CANALD_CRASH_AT => "$point:3" });
    if ($point eq 'segment-deleted') {
        $canald->wait_for_log(qr/listening on/);
        await_on_disk($canald, $db);
        purge($db);
        await_on_disk($canald, $db);
        my $client = $canald->client;
        while (my $ids = eval { take($client, 1) }) {    # until the crash
            $got{$_} = 1 for @$ids;
        }
    }
    $canald->wait_for_log(qr/crashing at $point/);
    $canald->crash;
    add_rows($db, 301);
    my $rest = ids_of(
        $canald->start->client->entries_until(
            sub ($entries) {
                grep { $_ == 301 } ids_of($entries)->@*;
            },
            ack => 1
        )
    );
    is_deeply($rest, [ $rest->[0] .. 301 ],                   'the rest comes in order');
    is_deeply([ grep { !$got{$_} } 1 .. $rest->[0] - 1 ], [], 'and nothing is lost');
    return $canald->stop;
}

# Each row is larger than the change log's memory, and than any ring.
sub large_rows ($db) {
    $db->sql('ALTER TABLE t MODIFY v LONGTEXT');
    my %ring = ('memory.buffer.size' => 2048);
    my $canald =
        start_group($db, example => { %ring, 'canald.output' => 'none' }, cache => {%ring});
    my $client = $canald->client(destination => 'cache');
    my $values = sub (@ids) {
        join ', ', map { "($_, REPEAT('x', 3000000))" } @ids;
    };
    for my $ids ([1], [ 2, 3 ]) {
        $db->sql('INSERT INTO t VALUES ' . $values->(@$ids));
        my $entries =
            $client->entries_until(sub ($entries) { (outline_of($entries)->[-1] // '') eq 'END' },
            ack => 1);
        is_deeply(ids_of($entries), $ids, 'the transaction comes to its end');
    }
    return $canald->stop;
}

sub fails_to_sync ($db) {
    my $canald = new_group($db, server => { 'canald.state.sync' => 'full' });
    my $disk   = Canald::Chaos::Disk->new($canald);
    my $client = $canald->start->client;
    $disk->fail(EIO, 'sync', '.seg');
    my $ids = add_rows($db, 1 .. 20);
    await_status($canald, 'the failure', sub { $_->{changelog}{full} });
    $disk->repair;
    await_on_disk($canald, $db);
    is_deeply(take($client, 20), $ids, 'nothing is lost');
    wait_until('every file to be deleted', sub { !segments($canald) });
    return $canald->stop;
}

sub keeps_for_removed ($db) {
    my $canald = start_group($db, example => {}, away => {});
    my $client = $canald->client;
    $canald->client(destination => 'away');
    my $ids = add_rows($db, 1 .. 20);
    purge($db);
    await_on_disk($canald, $db);
    my $file = $canald->dir . '/away/instance.properties';
    rename $file, "$file.old" or die "$file: $!\n";
    $canald->ctl('reload');
    take($client, 20);
    $client->sync;
    sleep 2;    # many times what a deletion takes
    rename "$file.old", $file or die "$file: $!\n";
    $canald->ctl('reload');
    is_deeply(take($canald->client(destination => 'away'), 20), $ids, 'it finds its changes');
    return $canald->stop;
}

each_server sub ($server) {
    my $db   = start_db($server, schema => 'shop', annotate => 0, gtid => 1);
    my $case = sub ($name, $code, @arguments) {
        $db->sql('DROP TABLE IF EXISTS t; CREATE TABLE t (id INT PRIMARY KEY, v TEXT)');
        subtest $name => $code, $db, @arguments;
    };
    $case->('what waits in the ring', \&outlives_purge, example => {});
    $case->('more than the ring',     \&outlives_purge, example => {%SMALL_RING});
    $case->(
        'a follower', \&outlives_purge,
        server  => { 'canald.state.sync' => 'full' },
        example => { 'canald.output'     => 'none' },
        away    => {%SMALL_RING}
    );
    $case->('consumers that keep up',                  \&costs_nothing);
    $case->('damage while the source has the changes', \&rereads_damage);
    $case->('damage after the purge',                  \&names_gap);
    $case->("a full $_",                               \&back_pressure, $_) for qw(budget disk);
    $case->('a seek to before the change log',         \&keeps_after_seek);
    $case->('a disk that was full for a while',        \&keeps_after_full_disk);
    $case->('a consumer that stalls after a burst',    \&stalls_after_burst);
    $case->("a crash at $_", \&crashes_at, $_) for qw(segment-frame segment-deleted);
    $case->('large rows',                              \&large_rows);
    $case->('a sync that fails',                       \&fails_to_sync);
    $case->('a follower that is removed for a moment', \&keeps_for_removed);
    $case->('seeks',                                   \&seeks_without_source);
    $case->('settings that change meanwhile',          \&other_settings);
}, qw(mariadb mysql84);

done_testing;
