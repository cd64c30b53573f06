# Instances follow their folders, by auto scan and on SIGHUP or canalctl reload, and the service
# manager is told.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Operator;
use File::Path qw(remove_tree);
use IO::Socket::UNIX;
use JSON::PP qw(decode_json);
use Socket qw(SOCK_DGRAM);
use Test::More;

my $db = start_db('mariadb', schema => 'shop', annotate => 0);
$db->sql("CREATE TABLE $_ (id INT PRIMARY KEY)") for qw(a b);

sub test_changes ($auto) {
    $db->sql('TRUNCATE a; TRUNCATE b');
    my $canald = start_canald(
        instances => { steady => { source => $db, 'filter.regex' => 'shop\.a' } },
        server    => { 'canal.auto.scan' => $auto ? 'true' : 'false', 'canal.auto.scan.interval' => 1 }
    );
    my $folder = $canald->dir . '/extra';
    my $notice = sub ($pattern, $count = 1) {
        $canald->signal('HUP') if !$auto;
        return $canald->wait_for_log($pattern, $count);
    };
    my $edit = sub ($lines) {
        write_file("$folder/draft", join "\n", 'canal.instance.master.address=' . $db->address,
            'canal.instance.dbUsername=canal', 'canal.instance.dbPassword=canal', $lines);
        rename "$folder/draft", "$folder/instance.properties" or die "rename: $!\n";
    };
    my $steady = $canald->client(destination => 'steady');
    $db->insert('a', 1);
    $steady->wait_for_ids(1);

    $edit->('canal.instance.filter.regex=shop.a');
    $canald->configure_server('canal.destinations' => 'steady,extra') if !$auto;
    $notice->(qr/\[extra\] added/);
    my $extra = $canald->client(destination => 'extra');
    $db->insert($_, 2) for qw(b a);
    is($extra->wait_for_changes(1, ack => 1)->[0]{table}, 'a', 'a new folder starts an instance');
    $extra->sync;

    $edit->('canal.instance.filter.regex=shop.b');
    $notice->(qr/\[extra\] restarting/);
    $db->insert($_, 3) for qw(a b);
    my $change = $extra->wait_for_changes(1, ack => 1)->[0];
    is_deeply([ $change->{table}, $change->{after}{id} ], [ 'b', 3 ], 'an edit restarts it, under its client');

    $edit->("canal.instance.filter.regex=shop.a\ncanal.instance.memory.buffer.size=many");
    like($notice->(qr/not in force/), qr/instance\.properties:5.*buffer\.size/, 'a broken edit is reported');
    $db->insert($_, 4) for qw(a b);
    is($extra->wait_for_changes(1, ack => 1)->[0]{table}, 'b', 'and leaves it as it was');
    $extra->sync;

    remove_tree($folder);
    $notice->(qr/\[extra\] removed/);
    like($extra->subscribe->{error_message}, qr/should start first/, 'without its folder it stops');
    $db->insert('b', 5);
    $edit->('canal.instance.filter.regex=shop.b');
    $notice->(qr/\[extra\] added/, 2);
    is_deeply($extra->wait_for_ids(1), [5], 'and when that returns, it has its cursor');

    is_deeply($steady->wait_for_ids(3), [ 2 .. 4 ], 'the other instance kept its outstanding batch');
    is(scalar(() = $canald->log_text =~ /\[steady\] reading/g), 1, 'and its connection');
    $canald->stop;
    return;
}

subtest 'auto scan' => \&test_changes, 1;
subtest 'SIGHUP'    => \&test_changes, 0;

subtest 'canalctl reload' => sub {
    my $canald = start_canald(source => $db, server => { 'canal.auto.scan' => 'false' });
    my $reload = sub ($status, $pattern, $name) {
        my $result = $canald->ctl('reload');
        like("$result->{status} $result->{out}", qr/\A$status $pattern/, $name);
    };
    $canald->wait_for_log(qr/\[example\] reading/);
    $reload->(0, qr/.*in force.*\bnothing\b.*\n\z/, 'without an edit');

    $canald->configure('example', 'filter.regex' => 'shop\.b', 'canald.values' => 'sql');
    $canald->configure('extra', source => $db)->configure_server('canal.destinations' => 'example,extra');
    is_deeply(
        ask($canald, 'reload'),
        {
            in_force  => JSON::PP::true,
            server    => { action => 'changed', keys => ['canal.destinations'], error => undef },
            instances => [
                {
                    name   => 'example',
                    action => 'restarted',
                    keys   => [qw(canald.values canal.instance.filter.regex)],
                    error  => undef
                },
                { name => 'extra', action => 'added', keys => [], error => undef },
            ]
        },
        'it names what has changed'
    );
    is(status_of($canald, 'extra')->{name}, 'extra', 'which is in force when it returns');

    $canald->configure('example', 'memory.buffer.size' => 'many');
    $canald->configure('extra',   dbPassword           => 'blue-heron');
    $reload->(
        78, qr/refused +example: .*buffer\.size.*\nrestarted extra: canal.instance.dbPassword\n/,
        'a broken edit is refused, and the others are applied; no value is shown'
    );
    $canald->configure('example', 'memory.buffer.size' => undef);

    $canald->configure_server('canal.port' => 'x', 'canal.destinations' => 'example');
    my $broken = $canald->ctl(qw(--json reload));
    my $result = decode_json($broken->{out});
    is_deeply([ $broken->{status}, $result->{server}{action}, $result->{instances} ],
        [ 78, 'refused', [] ], 'after a broken canal.properties nothing else is read');
    $canald->configure_server('canal.port' => free_port());
    $reload->(
        78, qr/changed .*destinations\nrefused .*canal\.port\. Restart.*\nremoved +extra\n/,
        'a key that needs a restart is told from those that were applied'
    );
    $canald->configure_server('canal.port' => $canald->port);

    $db->sql(q{SET binlog_format = 'STATEMENT'; INSERT INTO b VALUES (9); SET binlog_format = 'ROW'});
    $canald->wait_for_log(qr/\[example\] stopped/);
    $reload->(0, qr/restarted example: it had stopped/, 'a stopped instance tries again');

    my @runs = map { start_ctl($canald, 'reload') } 1 .. 6;
    is_deeply([ map { $_->finish } @runs ], [ (0) x 6 ], 'several at once are all answered');
    is($canald->ctl(qw(reload example))->{status}, 64, 'it takes no instance');
    is($canald->stop->ctl('reload')->{status},     69, 'and needs the daemon');
};

subtest 'the service manager' => sub {
    my $path    = scratch_dir() . '/notify';
    my $manager = IO::Socket::UNIX->new(Type => SOCK_DGRAM, Local => $path) or die "$path: $!\n";
    $manager->blocking(0);
    my $hears = sub ($pattern) {
        wait_until("$pattern", sub { my $text = ''; $manager->recv($text, 256); $text =~ $pattern });
    };
    my $canald = start_canald(source => $db, env => { NOTIFY_SOCKET => $path, WATCHDOG_USEC => 900_000 });
    ok($hears->(qr/^READY=1/),    'hears that it is ready');
    ok($hears->(qr/^WATCHDOG=1/), 'that it lives');
    $canald->configure_server('canal.port' => free_port());
    $canald->signal('HUP');
    ok($hears->(qr/^RELOADING=1/) && $hears->(qr/^READY=1/), 'that it reloads');
    like($canald->wait_for_log(qr/not in force/), qr/canal\.port.*Restart/, 'a new port needs a restart');
    $canald->stop;
    ok($hears->(qr/^STOPPING=1/), 'and that it stops');
};

done_testing;
