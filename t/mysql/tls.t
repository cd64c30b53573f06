# TLS to the source, in each sslMode, with certificates made for the test, and the logins that need it.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Tls;
use Test::More;

my $dir      = certificates();
my %ca       = ('canald.tls.ca' => "$dir/ca.pem");
my %stranger = ('canald.tls.ca' => "$dir/stranger.pem");
my @with_tls = map { "--ssl-$_" } "ca=$dir/ca.pem", "cert=$dir/server.pem", "key=$dir/server.key";

# Returns 'streams', or else the line that says why not.
sub outcome ($db, $mode, %settings) {
    state $id = 0;
    my $canald = start_canald(
        source   => $db,
        instance => { 'master.sslMode' => $mode, %settings },
        library()
    );
    my $line = $canald->wait_for_log(qr/reading .* from|will keep trying/);
    if ($line =~ /reading .* from/) {
        $db->insert('t', ++$id);
        $line = 'streams' if $canald->client->wait_for_ids(1)->[0] == $id;
    }
    $canald->stop;
    return $line;
}

sub test_modes ($db) {
    $db->sql(q{ALTER USER canal@'%' REQUIRE SSL});
    my %by_name = ('master.address' => 'localhost:' . $db->port);
    like(outcome($db, 'DISABLED'), qr/Access denied/, 'the account needs TLS');
    like(outcome($db, undef), qr/Access denied.*requires TLS, set \S+sslMode=REQUIRED/, 'which is off on loopback');
    is(outcome($db, $_), 'streams', $_) for qw(PREFERRED REQUIRED);
    is(outcome($db, 'VERIFY_CA', %ca), 'streams', 'VERIFY_CA does not check the name');
    like(
        outcome($db, 'VERIFY_CA', %stranger),
        qr/certificate.*refused.*canald\.tls/,
        'but refuses another authority'
    );
    like(outcome($db, undef, %stranger), qr/certificate.*refused/, 'as does no mode, given one');
    like(outcome($db, 'VERIFY_CA'), qr/canald\.tls/, 'and needs one to be named');
    is(outcome($db, 'VERIFY_IDENTITY', %ca, %by_name), 'streams', 'VERIFY_IDENTITY');
    like(
        outcome($db, 'VERIFY_IDENTITY', %ca),
        qr/hostname mismatch.*canald\.tls/i,
        'refuses another name'
    );
    like(
        outcome($db, 'VERIFY_IDENTITY', %stranger, %by_name),
        qr/certificate.*refused.*canald\.tls/,
        'or authority'
    );
    like(
        outcome($db, 'VERIFY_IDENTITY', %by_name),
        qr/certificate.*refused/,
        'or one that the system lacks'
    );

    my $canald =
        Canald::Daemon->new(source => $db, instance => { 'master.sslMode' => 'VERIFY_CA', %ca });
    my $target = 'mysql://canal:canal@' . $db->address . '/shop?ssl-ca=';
    my %verify =
        map { $_ => start_canalctl($canald, qw(verify example --target), "$target$dir/$_.pem") }
        qw(ca stranger);
    is_deeply(
        [ map { $verify{$_}->finish } qw(ca stranger) ],
        [ 0, 69 ],
        'a target is verified too'
    );
    like($verify{stranger}->output, qr/the target: .*certificate.*refused/,
        'with the same words');

    $db->sql(q{ALTER USER canal@'%' REQUIRE X509});
    like(outcome($db, 'REQUIRED'), qr/Access denied.*certificate.*canald\.tls/,
        'the account needs a certificate');
    my %own = ('canald.tls.cert' => "$dir/client.pem", 'canald.tls.key' => "$dir/client.key");
    is(outcome($db, 'REQUIRED', %own), 'streams', 'and logs in with one');
    return;
}

sub start_with_tls ($server, @options) {
    my $db = start_db($server, schema => 'shop', options => [ @with_tls, @options ]);
    $db->sql('CREATE TABLE t (id INT PRIMARY KEY)');
    return $db;
}

each_library($_, \&test_modes, start_with_tls($_)) for servers('mariadb');

for my $server (servers('mysql84')) {
    my $db = start_with_tls($server);
    subtest mysql84 => \&test_modes, $db;
    $db->sql(q{ALTER USER canal@'%' REQUIRE NONE});
    each_library('caching_sha2_password, not cached', \&test_sha2, $db);
}

sub test_sha2 ($db) {
    for my $step ([ 'TLSv1.3', 'PREFERRED' ], [ '', 'PREFERRED' ], [ '', undef ]) {
        my ($versions, $mode) = @$step;
        $db->sql(
            "SET GLOBAL tls_version = '$versions'; ALTER INSTANCE RELOAD TLS NO ROLLBACK ON ERROR");
        $db->sql('FLUSH PRIVILEGES');
        is(
            outcome($db, $mode),
            'streams',
            sprintf '%s, to a server with %s',
            $mode // 'no mode',
            $versions || 'no TLS'
        );
    }
    return;
}

# This server's TLS is too old for OpenSSL 3. Its test plugin asks for the password by
# mysql_clear_password, as those for PAM and LDAP do.
sub test_old_server ($server) {
    my $plugins = cache_dir() . '/mysql-5.7.20/lib/plugin';
    my $db = start_with_tls($server, "--plugin-dir=$plugins", '--plugin-load=auth_test_plugin.so');
    like(outcome($db, 'REQUIRED'), qr{TLS/SSL error}, 'TLS is offered, and fails');
    is(outcome($db, 'PREFERRED'), 'streams', 'so PREFERRED does without');

    $db->sql(
        q{CREATE USER pam@'%' IDENTIFIED WITH cleartext_plugin_server AS 'secret';
        GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO pam@'%'}
    );
    my %account = (dbUsername => 'pam', dbPassword => 'secret');
    like(
        outcome($db, $_, %account),
        qr/clear text.*canald\.password\.clear\.text/,
        "$_ keeps a password back"
    ) for qw(DISABLED PREFERRED);
    is(outcome($db, undef, %account, 'canald.password.clear.text' => 'true'),
        'streams', 'unless it may go');

    my $canald = Canald::Daemon->new(source => $db);
    my $target = 'mysql://pam:secret@' . $db->address . '/shop';
    like(
        $canald->ctl(qw(verify example --target), $target)->{err},
        qr/clear text.*password-clear-text=true/s,
        'a target does not get it either'
    );
    is($canald->ctl(qw(verify example --target), "$target?password-clear-text=true")->{status},
        0, 'but for its option');
    return;
}

each_server(\&test_old_server, 'mysql57');

for my $server (servers(qw(mariadb mysql57))) {
    my $db = start_db($server, schema => 'shop', options => ['--skip-ssl']);
    $db->sql('CREATE TABLE t (id INT PRIMARY KEY)');
    is(outcome($db, 'PREFERRED'), 'streams',
        "$server without TLS: PREFERRED goes on in clear text");
    my $logins = sub { $db->sql(q{SHOW GLOBAL STATUS LIKE 'Aborted_connects'})->[0][1] };
    for my $mode (qw(REQUIRED VERIFY_CA VERIFY_IDENTITY)) {
        my $before = $logins->();
        like(
            outcome($db, $mode, 'canald.tls.ca' => "$dir/ca.pem"),
            qr/not offer TLS/,
            "$mode does not"
        );
        ok(wait_until('an aborted login', sub { $logins->() > $before }),
            'nor does it log in first');
    }
}

done_testing;
