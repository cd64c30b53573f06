# Followers share one dump, and each has its own cursor, filters, pause, seek and snapshots.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Followers;
use File::Path qw(remove_tree);
use Test::More;

sub shop ($server) {
    my $db = start_db($server, schema => 'shop', annotate => 0);
    $db->sql(
'CREATE TABLE orders (id INT PRIMARY KEY, card INT); CREATE TABLE users (id INT PRIMARY KEY)'
    );
    return $db;
}

sub one_dump ($db, $name) {
    my $dump = only_dump($db);
    pass($name);
    return $dump;
}

sub own_cursors ($db) {
    my $canald = start_group(
        $db,
        cache  => { 'filter.regex' => 'shop\.users' },
        search =>
            { 'filter.black.field' => 'shop.orders:card', 'filter.transaction.entry' => 'true' },
        metrics => 1
    );
    my %client = map { $_ => $canald->client(destination => $_) } qw(example cache search);
    await_replaying($canald, keys %client);
    one_dump($db, 'three consumers need one dump');

    $db->sql('INSERT INTO orders VALUES (1, 4111); INSERT INTO users VALUES (2)');
    is_deeply(
        $client{example}->wait_for_rows(2),
        [ { id => 1, card => 4111 }, { id => 2 } ],
        'the instance'
    );
    is_deeply(take($client{cache}, 1), [2], 'a table filter');
    my $entries = $client{search}->wait_for_entries(2, ack => 1);
    is_deeply(outline_of($entries), [ 'INSERT shop.orders', 'INSERT shop.users' ], 'a switch');
    is_deeply(rows_of($entries), [ { id => 1 }, { id => 2 } ], 'a column filter');
    $client{search}->sync;

    my $metrics = scrape($canald);
    is($metrics->{'canal_instance_ack_rows{destination="cache"}'}, 1, 'metrics of its own');
    is($metrics->{'canald_follower_info{destination="cache",upstream="example"}'},
        1, 'with its upstream');
    like(shown($canald, 'cache')->{out}, qr/through example/, 'which the status names too');

    $canald->restart;
    $db->insert('users', 3);
    is_deeply(take($canald->client, 3), [ 1, 2, 3 ],                 'unacknowledged rows repeat');
    is_deeply(take($canald->client(destination => 'cache'), 1), [3], 'but not for the others');
    return $canald->stop;
}

sub disturbs_no_other ($db) {
    my $canald = start_group(
        $db,
        cache  => {},
        server =>
            { 'canal.destinations' => undef, 'canal.conf.dir' => '.', 'canal.auto.scan' => 'true' }
    );
    my $own   = $canald->client;
    my $cache = $canald->client(destination => 'cache');
    $db->insert('users', 10);
    is_deeply($_->wait_for_ids(1), [10], 'a batch is outstanding') for $own, $cache;
    await_replaying($canald, qw(example cache));
    my $dump = one_dump($db, 'there is one dump');

    $canald->configure('late', 'canald.upstream' => 'example')->ctl('reload');
    my $late = $canald->client(destination => 'late');
    $db->insert('users', 11);
    is_deeply(take($late, 1), [11], 'a new follower starts at the newest change');
    $canald->configure('late', 'filter.regex' => 'shop\.orders')->ctl('reload');
    remove_tree($canald->dir . '/late');
    $canald->ctl('reload');
    $db->insert('users', 12);
    is_deeply($_->wait_for_ids(2), [ 11, 12 ], 'its coming, change and going repeat nothing')
        for $own, $cache;
    is_deeply([ $db->dump_threads ], [$dump], 'and the dump goes on');

    $_->ack_all for $own, $cache;
    $canald->ctl(qw(pause cache));
    await_status($canald, 'the pause', sub { $_->{state} eq 'paused' }, 'cache');
    $db->insert('users', 13);
    is_deeply(take($own, 1),          [13], "a follower's pause is its own");
    is_deeply($cache->get->{entries}, [],   'it gets nothing');
    $canald->ctl(qw(resume cache));
    is_deeply(take($cache, 1), [13], 'until it is resumed');

    $canald->ctl(qw(pause example));
    await_status($canald, 'the pause', sub { $_->{state} eq 'paused' }, 'cache');
    $db->insert('users', 14);
    is(status_of($canald, 'cache')->{totals}{read_rows}, 4,
        "the instance's pause ends all reading");
    $canald->ctl(qw(resume example));
    is_deeply(take($_, 1), [14], 'until it is resumed') for $own, $cache;
    return $canald->stop;
}

sub own_seeks ($db) {
    my $start = $db->position;
    $db->insert('users', 20, 21);
    my $canald = start_group(
        $db,
        cache => {},
        old   => { 'master.journal.name' => $start->{file}, 'master.position' => $start->{offset} }
    );
    my %client = map { $_ => $canald->client(destination => $_) } qw(example cache old);
    $db->insert('users', 22);
    is_deeply(take($client{old}, 3), [ 20 .. 22 ], 'a follower has a start position of its own');
    is_deeply(take($client{$_},  1), [22],         "which $_ does not share") for qw(example cache);

    for my $name (qw(cache example)) {
        $canald->ctl('seek', $name, '--yes', '--offset', "$start->{file}:$start->{offset}");
        is_deeply(take($client{$name}, 3), [ 20 .. 22 ], "$name goes back");
    }
    $db->insert('users', 23);
    is_deeply(take($client{$_}, 1), [23], "$_ gets nothing of the others' seeks")
        for sort keys %client;
    await_replaying($canald, keys %client);
    one_dump($db, 'all return to the change log');
    return $canald->stop;
}

sub own_snapshots ($db) {
    $db->sql('DELETE FROM users; INSERT INTO users VALUES (30), (31)');
    my $canald = start_group(
        $db,
        example => { 'canald.output' => 'none' },
        cache   => {},
        search  => { 'canald.snapshot' => 'initial', 'filter.regex' => 'shop\.users' }
    );
    my %client = map { $_ => $canald->client(destination => $_) } qw(cache search);
    is_deeply(take($client{search}, 2), [ 30, 31 ], 'an initial snapshot');
    is($canald->ctl(qw(snapshot cache shop.users --where id=31))->{status},
        0, 'another is requested');
    is_deeply(take($client{cache}, 1), [31], 'and goes to the follower that asked');
    $db->insert('users', 32);
    is_deeply(take($client{$_}, 1), [32], "$_ gets only its own") for sort keys %client;
    await_replaying($canald, keys %client);
    one_dump($db, 'both return to the change log');
    like($canald->ctl(qw(snapshot example shop.users))->{err},
        qr/canald\.output/, 'none takes no snapshot');
    ok(status_of($canald)->{healthy}, 'an instance without an output is healthy');

    my $tail = start_tail($canald, qw(-n 1 --filter shop\.users));
    is(scalar $db->dump_threads, 1, 'a tail needs no dump of its own');
    $db->sql('INSERT INTO orders VALUES (33, 0); INSERT INTO users VALUES (34)');
    is($tail->finish, 0, 'and ends at its count');
    like($tail->output, qr/id=34/, 'with the row of its filter');
    return $canald->stop;
}

sub subscribers_filters ($db) {
    my $canald = start_group($db, example => { 'filter.regex' => 'shop\.users' }, cache => {});
    my $own    = $canald->client(filter      => 'shop\.orders');
    my $cache  = $canald->client(destination => 'cache', filter => 'shop\..*');
    $db->sql('INSERT INTO orders VALUES (40, 0); INSERT INTO users VALUES (41)');
    is_deeply(take($own,   1), [40], "a subscriber replaces the instance's filter");
    is_deeply(take($cache, 1), [41], 'for itself, and a follower stays within the file');
    my $other = $canald->client(destination => 'cache', subscribe => 0);
    like($other->subscribe('other\.t')->{error_message},
        qr/upstream/, 'a filter outside that is refused');
    return $canald->stop;
}

sub pause_ends_own_dumps ($db) {
    my $start = $db->position;
    $db->insert('users', 40);
    my $canald = start_group($db, cache => {});
    my $cache  = $canald->client(destination => 'cache');
    $canald->ctl(qw(pause example));
    $canald->ctl(qw(seek cache --yes --offset), "$start->{file}:$start->{offset}");
    is_deeply($cache->get(10, timeout => 1000)->{entries}, [], 'the source is not read');
    is(status_of($canald, 'cache')->{state}, 'paused', 'as the status says');
    $canald->ctl(qw(resume example));
    is_deeply(take($cache, 1), [40], 'until the upstream is resumed');
    return $canald->stop;
}

sub edits_apply_together ($db) {
    my %scan = (
        'canal.destinations'       => undef,
        'canal.conf.dir'           => '.',
        'canal.auto.scan'          => 'true',
        'canal.auto.scan.interval' => 1
    );
    my $canald = start_group($db, cache => {}, search => {}, server => \%scan);
    $canald->configure('cache',   'memory.buffer.size' => '1o24');
    $canald->configure('example', 'filter.black.field' => 'shop.orders:card');
    my $reload = $canald->ctl('reload');
    like(
        $reload->{out} . $reload->{err},
        qr/edit of example cannot be applied to its follower cache/,
        "an invalid follower holds up its upstream's edit"
    );
    unlike($reload->{out}, qr/restarted/, 'in all destinations');

    $canald->configure('cache', 'memory.buffer.size' => undef);
    wait_until('the edit', sub { $canald->control('status')->{problems}->@* == 0 });
    my @clients = map { $canald->client(destination => $_) } qw(example cache search);
    $db->sql('INSERT INTO orders VALUES (50, 4111)');
    is_deeply($_->wait_for_rows(1), [ { id => 50 } ], 'until its file is corrected') for @clients;

    $canald->configure('example', 'canald.changelog.bytes' => 1 << 30);
    $canald->ctl('reload');
    is(scalar(() = $canald->log_text =~ /\[cache\] restarting/g),
        1, 'a new budget restarts no follower');
    remove_tree($canald->dir . '/example');
    $canald->ctl('reload');
    is_deeply($canald->control('status')->{instances}, [], 'followers go with their upstream');
    return $canald->stop;
}

sub foreign_cursor ($db, $other) {
    $other->insert('users', $_) for 100 .. 199;
    my $canald = Canald::Daemon->new(
        instances => {
            example => { source            => $db },
            other   => { source            => $other },
            moved   => { 'canald.upstream' => 'example' },
            stays   => { 'canald.upstream' => 'other' },
        }
    )->start->stop;
    $canald->configure('moved', 'canald.upstream' => 'other')->start;
    $other->insert('users', 200);
    is_deeply(take($canald->client(destination => $_), 1), [200], "$_ is not held up")
        for qw(other stays);
    my $status = await_status(
        $canald,
        'its own error',
        sub { $_->{last_error} && $_->{last_error}{remedy} !~ /seek other/ }, 'moved'
    );
    ok(!$status->{healthy}, 'only the follower that was moved fails');
    return $canald->stop;
}

each_server sub ($server) {
    my $db = shop($server);
    subtest 'cursors and filters'        => \&own_cursors,          $db;
    subtest 'changes to one'             => \&disturbs_no_other,    $db;
    subtest 'seeks'                      => \&own_seeks,            $db;
    subtest 'snapshots and tail'         => \&own_snapshots,        $db;
    subtest "subscribers' filters"       => \&subscribers_filters,  $db;
    subtest "the upstream's pause"       => \&pause_ends_own_dumps, $db;
    subtest 'edits of the upstream'      => \&edits_apply_together, $db;
    subtest 'a cursor of another source' => \&foreign_cursor,       $db, shop($server);
    },
    qw(mariadb mysql84);

done_testing;
