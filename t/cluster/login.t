# The login to a real ZooKeeper, the ACLs that come with it, and TLS.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Chaos::Dns;
use Canald::Cluster;
use Canald::ClusterClient qw(cluster_clients);
use IO::Select;
use IO::Socket::INET;
use List::Util qw(first);
use Test::More;

my $PASSWORD = 'pass: word 7c1e';
my $dir      = scratch_dir();

sub certify ($name, @options) {
    my $made = run(
        [
            qw(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2),
            '-keyout', "$dir/$name.key", '-out', "$dir/$name.pem", '-subj', "/CN=$name", @options
        ]
    );
    die "openssl: $made->{err}\n" if $made->{status};
    write_file("$dir/$name.both", read_file("$dir/$name.key") . read_file("$dir/$name.pem"));
    return;
}

my @signed = ('-CA', "$dir/ca.pem", '-CAkey', "$dir/ca.key", qw(-addext basicConstraints=CA:FALSE));
certify($_) for qw(ca stranger);
certify('by-name',    @signed, qw(-addext subjectAltName=DNS:localhost));
certify('by-address', @signed, qw(-addext subjectAltName=IP:127.0.0.1));
certify('client',     @signed);

my $secure_port = free_port();
my %secure      = (
    serverCnxnFactory          => 'org.apache.zookeeper.server.NettyServerCnxnFactory',
    secureClientPort           => $secure_port,
    secureClientPortAddress    => '127.0.0.1',
    'ssl.keyStore.location'    => "$dir/by-name.both",
    'ssl.keyStore.type'        => 'PEM',
    'ssl.trustStore.location'  => "$dir/ca.pem",
    'ssl.trustStore.type'      => 'PEM',
    'ssl.hostnameVerification' => 'false',
);
my $zk    = start_zookeeper(%secure);
my $owner = $zk->session("canald:$PASSWORD");
my $db    = start_db('mariadb', schema => 'shop', annotate => 0);

sub fresh_cluster () {
    $db->reset_schema;
    $db->sql('CREATE TABLE orders (id INT PRIMARY KEY, note VARCHAR(9))');
    return new_cluster($zk);
}

sub member ($cluster, %options) {
    return $cluster->member(source => $db, password => $PASSWORD, %options);
}

# Once a subscription is answered, the server has written to ZooKeeper, and has closed the nodes.
sub delivers ($canald, $id, $what) {
    my $client = await_active($canald)->client(filter => 'shop\.orders');
    $db->insert('orders', $id);
    is_deeply($client->wait_for_ids(1, ack => 1), [$id], $what);
    $client->sync;
    return;
}

sub nodes_from ($path) {
    return $path, map { nodes_from("$path/$_") } $owner->children($path);
}

# { PATH => ACL } of the nodes that are not the login's alone, with D for a destination's path.
sub open_nodes ($cluster) {
    my %acls = map { s{.*/destinations/[^/]+}{D}r => $_ }
        grep { $owner->acl($_) ne 'digest:canald:cdrwa' } nodes_from($cluster->path('/otter'));
    $_ = $owner->acl($_) for values %acls;
    return \%acls;
}

my %FOR_CLIENTS = (
    'D/cluster' => 'digest:canald:cdrwa,world:anyone:r',
    'D/running' => 'digest:canald:cdrwa,world:anyone:r',
    'D/1001'    => 'digest:canald:cdrwa,world:anyone:cd',
);

sub await_closed ($cluster) {
    return wait_until('the last node to be closed',
        sub { $owner->acl($cluster->path('/otter')) eq 'digest:canald:cdrwa' });
}

# "VERDICT: TEXT" of canalctl check about one subject.
sub finding ($canald, $subject) {
    my $found = first { $_->{subject} eq $subject } ask($canald, qw(check example))->{findings}->@*;
    return $found && "$found->{verdict}: $found->{text}";
}

subtest 'settings' => sub {
    my %login = (user => 'canald', password => $PASSWORD);
    write_file("$dir/empty", "\n");
    my $check = sub ($servers, %settings) {
        my %server = map { ("canald.zookeeper.$_" => $settings{$_}) } keys %settings;
        my $canald = Canald::Daemon->new(
            source => $db,
            server => { 'canal.zkServers' => $servers, %server }
        );
        my $result = run([ build_dir() . '/canald', '--check', '-c', $canald->dir ]);
        unlike($result->{out} . $result->{err}, qr/7c1e/, 'the password is not printed');
        return $result->{status} ? $result->{err} : 'accepted';
    };
    my ($near, $far) = ('localhost,127.0.0.1:2182,[::1]/a', 'localhost,zk.invalid');
    for my $case (
        [ qr/accepted/,              $near, %login ],
        [ qr/clear\.text=true/,      $far,  %login ],
        [ qr/accepted/,              $far,  %login, tls                   => 'true' ],
        [ qr/accepted/,              $far,  %login, 'password.clear.text' => 'true' ],
        [ qr/\.user: .*password/,    $near, password => $PASSWORD ],
        [ qr/\.password, .*\.file/,  $near, user     => 'canald' ],
        [ qr/\.password, .*\.file/,  $near, %login, 'password.file' => "$dir/empty" ],
        [ qr/\.user: .*colon/,       $near, %login, user            => "canald:$PASSWORD" ],
        [ qr/pasword/,               $near, %login, pasword         => $PASSWORD ],
        [ qr/zookeeper\.ssl/,        $near, ssl      => 'true' ],
        [ qr/tls\.ca: .*tls=true/,   $near, 'tls.ca' => "$dir/ca.pem" ],
        [ qr/No such file.*tls.ca/s, $near, tls      => 'true', 'tls.ca'  => "$dir/none.pem" ],
        [ qr/empty.*tls.ca/s,        $near, tls      => 'true', 'tls.ca'  => "$dir/empty" ],
        [ qr/tls\.key: .*tls\.cert/, $near, tls      => 'true', 'tls.key' => "$dir/client.key" ],
        [
            qr/ca\.key.*tls\.key/s, $near,
            tls        => 'true',
            'tls.cert' => "$dir/client.pem",
            'tls.key'  => "$dir/ca.key"
        ],
        )
    {
        my ($expected, @settings) = @$case;
        like($check->(@settings), $expected, "$expected");
    }
};

subtest 'a new cluster with a login' => sub {
    my $cluster   = fresh_cluster();
    my @names     = cluster_clients();
    my %instances = map { $_ => { source => $db } } 'example', @names;
    write_file("$dir/zk", "$PASSWORD\n");
    my $canald = member(
        $cluster,
        instances => \%instances,
        password  => 'outranked',
        env       => { CREDENTIALS_DIRECTORY                  => $dir },
        server    => { 'canald.zookeeper.password.credential' => 'zk' }
    )->start;
    await_status($canald, 'the election', sub { $_->{state} eq 'streaming' }, $_)
        for keys %instances;
    my %clients =
        map { $_ => Canald::ClusterClient->start($_, $cluster, destination => $_) } @names;
    await_active($canald)->client;
    is_deeply(open_nodes($cluster), \%FOR_CLIENTS, 'leaves three nodes open');
    ok(!$zk->allows(delete => $cluster->path('1001/filter')), 'and no room for a filter');

    $_->wait_until_subscribed for values %clients;
    delivers($canald, 1, 'it serves');
    for my $name (@names) {
        my $rows = sub {
            first { @$_ } map { rows_of($_->{entries}) } $clients{$name}->batches;
        };
        is(wait_until("$name to get a row", $rows)->[0]{id}, 1, "$name, which has no login, too");
    }

    my @allowed;
    for my $node (grep { !m{/java} } nodes_from($cluster->path('/otter'))) {
        my $name = $node =~ s{.*/example}{D}r;
        push @allowed,
            map { "$_ $name" } grep { $zk->allows($_, $node) } qw(get children set set_acl delete);
        push @allowed, "create $name" if $zk->allows(create => "$node/new");
    }
    is_deeply(
        \@allowed,
        [ 'create D/1001', map { ("get D/$_", "children D/$_") } qw(cluster running) ],
        'nothing else is allowed without the login'
    );
    like(finding($canald, 'ACLs'), qr/^good: .*refused/, 'as check finds');
    unlike($canald->log_text . shown($canald)->{out}, qr/7c1e/, 'the password is not printed');
};

subtest 'a login is given to one server at a time' => sub {
    my $cluster = fresh_cluster();
    my %both    = map { $_ => { source => $db } } qw(example removed);
    my $one     = member($cluster, password => undef, instances => \%both)->start;
    await_status($one, 'the election', sub { $_->{state} eq 'streaming' }, 'removed');
    $one->client(destination => 'removed');
    $one->stop->configure_server('canal.destinations' => 'example', 'canal.auto.scan' => 'false');
    delivers($one->start, 1, 'a server has none');
    like(finding($one, 'ACLs'), qr/^warning: whoever/, 'which check points out');

    my $two = await_standby(member($cluster)->start);
    delivers($one, 2, 'and goes on beside a standby that has');
    like(finding($two, 'ACLs'), qr/^warning: .*nodes.*without/, 'with its nodes open');
    my $late = await_standby(
        member(
            $cluster,
            password => undef,
            server   => { 'canald.zookeeper.standby.delay.ms' => 600_000 }
        )->start
    );
    $db->sql(q{INSERT INTO orders VALUES (3, 'x'); ALTER TABLE orders DROP note});
    $one->stop;
    my $client = await_active($two)->client(subscribe => 0);
    is_deeply(
        $client->wait_for_rows(1, ack => 1),
        [ { id => 3, note => 'x' } ],
        'that one inherits the subscription, the cursor and the history'
    );
    is(status_of($two)->{filter}{subscriber}, 'shop\.orders', 'and the filter');
    await_closed($cluster);
    $late->wait_for_log(qr/cannot be elected: .* without a login.*canald\.zookeeper\.user/);
    ok(await_problem($late, 'zookeeper'), 'a standby without it says so');
    $late->stop;
    is_deeply(open_nodes($cluster), \%FOR_CLIENTS, 'all is closed, a removed instance too');

    $client->sync;
    $two->stop;
    $owner->set_acl($_, 'world') for nodes_from($cluster->path('/otter'));
    delivers($one->start, 4, 'nodes that are opened again need no login');
    $one->client(filter => '');
    is($cluster->get('1001/filter'), '', 'and their filter can be taken away');
};

subtest 'a wrong password, and a new one' => sub {
    my $cluster = fresh_cluster();
    my $one     = member($cluster, password => 'old')->start;
    delivers($one, 1, 'a server has the old password');
    my $two  = member($cluster)->start;
    my $line = $two->wait_for_log(qr/cannot be elected/);
    like(
        $line,
        qr/"canald".*ACL.*previous\.password\.file/,
        'another is refused'
    );
    ok(await_problem($two, 'zookeeper'), 'and is not healthy');
    like(finding($two->stop, 'ZooKeeper'), qr/^failed: .*login/, 'which check foretells');

    write_file("$dir/old", "old\n");
    my $previous = 'canald.zookeeper.previous.password.file';
    await_standby($two->configure_server($previous => "$dir/old")->start);
    $one->stop;
    delivers($two, 2, 'with both passwords it takes over');
    await_standby($one->start);
    $one->stop->configure_server('canald.zookeeper.password' => $PASSWORD);
    await_standby($one->start);
    $two->stop;
    delivers($one, 3, 'and then the new one is enough');
    await_closed($cluster);
    is_deeply(open_nodes($cluster), \%FOR_CLIENTS, 'the old one opens nothing');

    $two->configure_server($previous => undef, 'canald.zookeeper.password' => 'third')->start;
    my ($session, $client) = ($zk->session("canald:$PASSWORD", 'canald:third'), $one->client);
    my @nodes = nodes_from($cluster->path('/otter'));
    $session->set_acl($_, 'auth') for @nodes;
    my $third = $zk->session('canald:third');
    $third->set_acl($_, 'auth') for @nodes;
    $db->insert('orders', 4);
    $one->wait_for_log(qr/cannot store.*login/) if $client->wait_for_ids(1, ack => 1);
    is_deeply(await_active($two)->client->wait_for_ids(1),
        [4], 'an active server that is shut out makes way');
};

my %TLS = (
    tls        => 'true',
    'tls.ca'   => "$dir/ca.pem",
    'tls.cert' => "$dir/client.pem",
    'tls.key'  => "$dir/client.key"
);

sub tls_member ($cluster, $servers, %settings) {
    my %all    = (%TLS, %settings);
    my %server = map { ("canald.zookeeper.$_" => $all{$_}) } keys %all;
    $server{'canal.zkServers'} = $servers . $cluster->path('/') =~ s{/\z}{}r;
    return member($cluster, server => \%server);
}

subtest 'TLS that must fail' => sub {
    my ($cluster, $name) = (fresh_cluster(), "localhost:$secure_port");
    my %anonymous = ('tls.cert' => undef, 'tls.key' => undef);
    my @cases     = (
        [ 'another authority', qr/certificate.*refused/,   $name, 'tls.ca' => "$dir/stranger.pem" ],
        [ "the system's",      qr/certificate.*refused/,   $name, 'tls.ca' => undef ],
        [ 'another address',   qr/refused: IP address mismatch/,     "127.0.0.1:$secure_port" ],
        [ 'no certificate',    qr/refuses.* handshake.*tls\.cert/, $name, %anonymous ],
        [
            "a stranger's", qr/refuses.* handshake/,
            $name, %anonymous, 'tls.cert' => "$dir/stranger.both"
        ],
        [
            'the port for clear text',
            qr/handshake.*secureClientPort/,
            $zk->address
        ],
    );
    my @members = map { tls_member($cluster, $_->@[ 2 .. $#$_ ])->start } @cases;
    for my $case (@cases) {
        my $canald = shift @members;
        ok($canald->wait_for_log($case->[1]), $case->[0]);
        unlike($canald->stop->log_text, phrase('connected to ZooKeeper'), 'gives no session');
    }
    is($cluster->get('/otter'), undef, 'and no node');
};

subtest 'TLS while DNS hangs' => sub {
    my ($cluster, $relay) = (fresh_cluster(), start_relay($secure_port));
    my $canald = tls_member($cluster, 'localhost:' . $relay->port);
    my $dns    = Canald::Chaos::Dns->new($canald)->answer(localhost => '127.0.0.2');
    $canald->start->wait_for_log(qr/ZooKeeper.*not answer/);
    $dns->answer(localhost => '127.0.0.1');
    delivers($canald, 1, 'a new address is found');
    like($owner->acl($cluster->path('running')), qr/^digest:canald:/, 'and gets the login');
    $dns->hang('localhost');
    $relay->cut;
    delivers($canald, 2, 'serving goes on');
    ok($cluster->seen_by($owner)->await_stored($canald), 'the next connection needs no answer');
    $canald->stop;
};

# The ports on which a process listens.
sub ports_of ($canald) {
    my %sockets = map { (readlink($_) // '') =~ /^socket:\[(\d+)\]/ ? ($1 => 1) : () }
        glob '/proc/' . $canald->pid . '/fd/*';
    my @listening = grep { $_->[3] eq '0A' && $sockets{ $_->[9] } } map { [split] } split /\n/,
        read_file('/proc/net/tcp');
    return map { hex $_->[1] =~ s/.*://r } @listening;
}

subtest 'TLS, and sessions that are renewed' => sub {
    my $cluster = fresh_cluster();
    my $closed = free_port();
    my $one =
        tls_member($cluster, "localhost:$closed,127.0.0.1:$secure_port,localhost:$secure_port")
        ->start;
    delivers($one, 1, 'of three servers, the one whose name is right is used');
    like(finding($one, 'ZooKeeper'), qr/^good: .*verified/, 'check says so');
    await_closed($cluster);
    my $filter = join ',', map { "shop.t$_" } 1 .. 20_000;
    $one->client(filter => $filter);
    $one->stop;
    is($cluster->get('running'), undef, 'a stop ends the session');

    ok(status_of(await_active($one->start))->{filter}{subscriber} eq $filter,
        'the next reads a node of many TLS records');
    delivers($one, 2, 'and serves');
    my ($port) = grep { $_ != $one->port } ports_of($one);
    my @others = map { IO::Socket::INET->new("127.0.0.1:$port") } 1 .. 3;     # one for each server
    print {$_} pack 'N/a*', pack 'N q> N q> N/a*', 0, 0, 60_000, 0, "\0" x 16 for @others;
    $one->signal('STOP');
    $zk->stop->resume(%secure);
    $one->signal('CONT');
    my @answered = grep { !IO::Select->new($_)->can_read(10) || sysread $_, my $reply, 1 } @others;
    is(scalar @answered, 0, "another process cannot use canald's certificate");
    close $_ for @others;
    delivers($one, 3, 'the login is given again on a new connection');
    $cluster->seen_by($owner)->await_stored($one);
    my %open = open_nodes($cluster)->%*;
    is_deeply(
        [ sort grep { !m{cluster/} } keys %open ],
        [ sort keys %FOR_CLIENTS ],
        "the certificate's subject is in the ACL of no data"
    );
    $one->stop;

    $zk->stop->resume(
        %secure,
        'ssl.keyStore.location' => "$dir/by-address.both",
        'ssl.clientAuth'        => 'none',
    );
    my $misnamed = tls_member($cluster, "localhost:$secure_port")->start;
    ok($misnamed->wait_for_log(qr/refused: hostname mismatch/), 'another name is refused');
    $misnamed->stop;
    my $two = tls_member(
        $cluster, "127.0.0.1:$secure_port",
        'tls.cert'   => undef,
        'tls.key'    => undef,
        'session.ms' => 2000
    );
    $two->start;
    $cluster->seen_by($owner)->await_stored(await_active($two));
    $two->signal('STOP');
    wait_until('the session to expire', sub { !$cluster->get('running') });
    $two->signal('CONT');
    $two->wait_for_log(qr/elected as/, 2);
    delivers($two, 4, 'an address is verified too, and a new session logs in anew');
};

subtest 'a ZooKeeper that enforces logins' => sub {
    my $cluster = fresh_cluster();
    $zk->stop->resume('enforce.auth.enabled' => 'true', 'enforce.auth.schemes' => 'digest');
    my ($with, $without) = map { member($cluster, password => $_)->start } $PASSWORD, undef;
    delivers($with, 1, 'serves a server with one');
    like(finding($with, 'ACLs'), qr/^good/, 'which check finds closed');
    ok($without->wait_for_log(qr/no session.*canald\.zookeeper\.user/), 'and refuses one without');
};

done_testing;
