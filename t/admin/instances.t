# Several instances in one daemon, and the command line.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

for my $program (qw(canald canalctl)) {
    my %result =
        map { $_ => run([ build_dir() . "/$program", "--$_" ]) } qw(help version no-such-option);
    like("$result{help}{status} $result{help}{out}", qr/^0 .*usage: $program/is, "$program --help");
    like(
        "$result{version}{status} $result{version}{out}",
        qr/^0 canal\w+ .*\d+\.\d+/,
        "$program --version"
    );
    like($result{'no-such-option'}{status}, qr/^[1-9]\d*$/, "$program refuses an unknown option");
}

my @dbs = map { start_db('mariadb', schema => 'shop') } 1, 2;
$_->sql('CREATE TABLE item (id INT PRIMARY KEY)') for @dbs;

subtest 'a wrong setting' => sub {
    my $canald = Canald::Daemon->new(source => $dbs[0], server => { 'canal.port' => 'eleven' });
    like($canald->launch->finish, qr/^[1-9]\d*$/, 'in canal.properties ends the daemon');
    like($canald->log_text, qr/canal\.properties:4\b.*canal\.port/, 'naming file, line and key');

    $canald = Canald::Daemon->new(source => $dbs[0], instance => { 'memory.batch.mode' => 'HUGE' });
    is($canald->launch->finish, 78, "as does one in an instance's file");
    like(
        $canald->log_text,
        qr{example/instance\.properties:4\b.*memory\.batch\.mode},
        'naming the same'
    );
};

subtest 'a port that is taken' => sub {
    my $canald =
        Canald::Daemon->new(source => $dbs[0], server => { 'canal.port' => $dbs[1]->port });
    like($canald->launch->finish, qr/^[1-9]\d*$/,  'ends the daemon');
    like($canald->log_text,       qr/canal\.port/, 'naming the setting');
};

subtest 'instances are independent' => sub {
    my $canald = start_canald(
        instances => {
            one     => { source => $dbs[0] },
            twin    => { source => $dbs[0] },
            two     => { source => $dbs[1] },
            clogged => { source => $dbs[0], 'memory.buffer.size'  => 4 },
            stopped => { source => $dbs[0], 'master.journal.name' => 'bin.000099' },
            down    => { source => $dbs[0], 'master.address'      => '127.0.0.1:' . free_port() },
        }
    );
    like($canald->wait_for_stop, qr/\bstopped\b.*\bstopped: /,
        'the log names the one that stopped');
    my $ids =
        sub ($name, @request) { $canald->client(destination => $name)->wait_for_ids(@request) };
    $dbs[0]->insert(item => 1 .. 9);
    $dbs[1]->insert(item => 21);
    is_deeply(
        $ids->('one', 9, ack => 1),
        [ 1 .. 9 ],
        'one streams beside others that are stopped, down or full'
    );
    is_deeply($ids->('twin', 9), [ 1 .. 9 ], 'one on the same source gets its own copy');
    is_deeply($ids->('two',  1), [21],       'one on another source gets its changes');

    my $client = $canald->client(destination => 'stopped');
    $client->rollback;
    is($client->get->{id}, -1, 'the stopped one gives empty batches');

    $canald->restart;
    $dbs[0]->insert(item => 10);
    is_deeply($ids->('one', 1), [10], 'each has its own cursor');
    is_deeply($ids->($_, 10, ack => 1), [ 1 .. 10 ], "so $_ starts again") for qw(twin clogged);
    $canald->stop;
};

subtest 'a lazy instance' => sub {
    my $start  = $dbs[1]->position;
    my $canald = start_canald(
        source   => $dbs[1],
        server   => { 'canal.instance.global.lazy' => 'true' },
        instance =>
            { 'master.journal.name' => $start->{file}, 'master.position' => $start->{offset} },
    );
    $dbs[1]->insert(item => 22);
    my $client = $canald->client(subscribe => 0);
    $client->rollback;
    is_deeply($client->subscribe,       {},   "ignores the Java client's first rollback");
    is_deeply($client->wait_for_ids(1), [22], 'and starts with the subscription');
    $canald->stop;
};

done_testing;
