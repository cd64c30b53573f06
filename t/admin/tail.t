# canalctl tail shows changes as they happen, and leaves the consumers alone.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test qw(new_dm8 follow insert ids_through);
use Canald::Operator;
use JSON::PP qw(decode_json);
use Test::More;

sub shop ($server, %options) {
    my $db = start_db($server, schema => 'shop', %options);
    $db->sql('CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT); CREATE TABLE u (id INT)');
    return $db;
}

# What a tail printed by its end, without times and positions.
sub printed ($tail) {
    is($tail->finish, 0, 'the tail ends at its count');
    return $tail->output =~ s/^canalctl: .*\n//mgr =~ s/  \d{4}-.*//gr;
}

each_server(
    sub ($server) {
        my $db     = shop($server, annotate => 0);
        my $canald = start_canald(source => $db, instance => { 'mysql.slaveId' => 77 });
        $db->insert('u', 1);
        my $before = await_status($canald, 'a row', sub { $_->{totals}{read_rows} });
        my $diff   = start_tail($canald, qw(-n 4));
        my $flat   = start_tail($canald, qw(--json -n 2));
        $db->sql(q{INSERT INTO t VALUES (2, NULL); UPDATE t SET v = CONCAT('a b', CHAR(27))});
        $db->sql('ALTER TABLE t ADD w INT DEFAULT 5; DELETE FROM t');
        is(printed($diff), <<~'END', 'a diff of what came after its start');
            INSERT shop.t
            + id=2 v=NULL
            UPDATE shop.t
            - id=2 v=NULL
            + id=2 v="a b\x1b"
            ALTER shop.t
                ALTER TABLE t ADD w INT DEFAULT 5
            DELETE shop.t
            - id=2 v="a b\x1b" w=5
            END
        is_deeply(
            [ map { [ decode_json($_)->@{qw(type table data old)} ] } split /\n/, printed($flat) ],
            [
                [ 'INSERT', 't', [ { id => 2, v => undef } ],   undef ],
                [ 'UPDATE', 't', [ { id => 2, v => "a b\e" } ], [ { v => undef } ] ],
            ],
            'or flat JSON'
        );
        my $after = status_of($canald);
        is(
            $after->{position}{acknowledged},
            $before->{position}{acknowledged},
            'the cursor has stayed'
        );
        is($after->{totals}{errors}, 0, "the instance's own connection was not displaced");
        is_deeply($canald->client->wait_for_ids(4), [ 1, 2, 2, 2 ], 'the consumer gets everything');
        is(scalar(() = $canald->log_text =~ /\] reading /g), 1, 'the log tells of one reader');
    },
    qw(mariadb mysql84)
);

my $db     = shop('mariadb');
my $relay  = start_relay($db);
my $canald = start_canald(source => $relay, instance => { 'filter.regex' => 'shop\.t' });
my $client = $canald->client;

subtest 'JSON on a terminal' => sub {
    my $own    = shop('mariadb', annotate => 0);
    my $daemon = start_canald(source => $own);
    $own->sql('ALTER TABLE t MODIFY v TEXT CHARSET utf8mb4');
    $daemon->client->wait_for_entries(1);
    my $line = sprintf q{'%s/canalctl' -c '%s' tail example --json -n 1}, build_dir(), $daemon->dir;
    my $tail = Canald::Process->start([ qw(script -qec), $line, '/dev/null' ]);
    wait_until('the tail to follow', sub { $tail->output =~ /following/ });
    $own->sql(q{INSERT INTO t VALUES (1, _utf8mb4 X'C29B324A7F1B')});
    $tail->finish;
    like($tail->output, qr/"v":"\\u009b2J\\u007f\\u001b"/, 'has every control escaped');
};

subtest 'what it shows' => sub {
    my @tails = map { start_tail($canald, qw(-n 1), @$_) } [],
        [qw(--filter shop\.u --transactions)];
    $db->insert($_, 1) for qw(u t);
    like(
        printed($tails[0]),
        qr/\AQUERY.*INTO t.*^INSERT shop.t\n\+ id=1/ms,
        "the instance's tables"
    );
    like(
        printed($tails[1]),
        qr/\ABEGIN\n.*^INSERT shop.u\n\+ id=1\n\z/ms,
        'or those of its own filter'
    );
    is_deeply([ map { $_->{table} } $client->wait_for_changes(1, ack => 1)->@* ],
        ['t'], 'which is its alone');
    is($canald->ctl(qw{tail example --filter (})->{status}, 64, 'a broken filter is refused');
};

subtest 'one that is not read holds nobody up' => sub {
    my $tail = start_tail($canald, qw(--json -n 40));
    $tail->signal('STOP');
    $db->sql("INSERT INTO t VALUES ($_, REPEAT('x', 100000))") for 10 .. 49;
    is_deeply($client->wait_for_ids(40, ack => 1), [ 10 .. 49 ], 'the consumer goes on');
    $tail->signal('CONT');
    is_deeply([ printed($tail) =~ /"id":"(\d+)"/g ], [ 10 .. 49 ], 'and the tail misses nothing');
};

subtest 'a lost connection' => sub {
    my $tail = start_tail($canald, qw(-n 1));
    $relay->refuse(1);
    $relay->cut;
    wait_until('the news', sub { $tail->output =~ /will keep trying/ });
    $db->insert('t', 50);
    $relay->refuse(0);
    like(printed($tail), qr/^\+ id=50 /m, 'leaves no gap');
};

subtest 'its ends' => sub {
    wait_until('earlier tails to end', sub { $canald->log_text =~ /(?:\btail [^\n]*ended.*){4}/s });
    my @tails = map { start_tail($canald) } 1 .. 8;
    is($canald->ctl(qw(tail example))->{status}, 75, 'a ninth is refused');
    $canald->configure('example', 'filter.regex' => 'shop\..*')->signal('HUP');
    is_deeply([ map { $_->finish } @tails ], [ (75) x 8 ], 'a reload ends them');
    $canald->restart;    # the log would not show that so many have ended

    $canald->ctl(qw(pause example));
    my $tail = start_tail($canald);
    $db->insert('t', 51);
    ok(wait_until('the row', sub { $tail->output =~ /id=51/ }), 'a paused instance can be tailed');
    $canald->stop;
    is($tail->finish, 69, 'until the daemon goes');
};

subtest 'DM8' => sub {
    my $dm8    = new_dm8();
    my $daemon = follow($dm8);
    $dm8->sql(insert(1));
    my $tail = start_tail($daemon, qw(-n 2));
    $dm8->sql(insert(2), q{UPDATE APP.T SET C = 'x' WHERE ID = 2}, insert(3));
    is(printed($tail), <<~'END', 'a diff');
        INSERT APP.T
        + ID=2 C=NULL
        UPDATE APP.T
        - ID=2 C=NULL
        + ID=2 C=x
        END
    is_deeply(ids_through($daemon->client, 3), [ 1, 2, 2, 3 ], 'the consumer gets everything');
};

done_testing;
