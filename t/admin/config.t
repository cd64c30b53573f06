# The configuration as the daemon reads it: --check, refusals at start, and a password on its way
# to a real source.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

my $EX_CONFIG = 78;
my $SOURCE    = "canal.instance.master.address=127.0.0.1:3306\n";

sub check ($dir, %options) {
    return run([ build_dir() . '/canald', '--check', '-c', $dir ], %options);
}

sub directory ($server, $instance) {
    my $dir = scratch_dir();
    write_file("$dir/canal.properties", "canal.ip=127.0.0.1\ncanal.destinations=one\n$server");
    write_file("$dir/one/instance.properties", $instance);
    return $dir;
}

subtest 'the shipped files' => sub {
    my $ours = check(source_dir() . '/conf');
    is($ours->{status}, 0, 'ours pass');
    unlike($ours->{err}, qr/warning/, 'without a warning');
    like($ours->{out}, qr/^canal\.ip=127\.0\.0\.1$/m, 'they listen on loopback');
    unlike($ours->{out}, qr/^canald\.source=dm8$/m, 'the DM8 sample is no instance');

    my $stock = check(source_dir() . '/t/data/stock');
    is($stock->{status}, 0, "canal's pass");
    like($stock->{out}, qr/^\Qcanal.instance.filter.regex=.*\\..*\E$/m, 'and are printed');
    is(scalar(() = $stock->{err} =~ /warning/g), 3, 'with three warnings');
};

subtest '--check' => sub {
    my $dir    = directory('', $SOURCE . "canal.instance.dbPassword=hunter2\ncanald.value=sql\n");
    my $result = check($dir, env => { 'canal.port' => 4711 });
    is($result->{status}, 0, 'an unknown key is no failure');
    like($result->{err}, qr/instance\.properties:3: .* Did you mean canald\.values\?/, 'but a hint');
    like($result->{out}, qr/^canal\.port=4711$/m, 'the environment overrides');
    like($result->{out}, qr/^# instance one$/m, 'an instance has a heading');
    like($result->{out}, qr/^canal\.instance\.dbPassword=\*+$/m, 'the password is masked');
    unlike($result->{out} . $result->{err}, qr/hunter2/, 'and shown nowhere');
    ok(!-e "$dir/.state", 'nothing is created');

    $result = check(directory('', $SOURCE . "canal.instance.gtidon=maybe\n"));
    is($result->{status}, $EX_CONFIG, 'a wrong instance fails it');
    like($result->{err}, qr{one/instance\.properties:2: canal\.instance\.gtidon}, 'by its line');
    is(check(scratch_dir())->{status}, $EX_CONFIG, 'so does an empty directory');
};

subtest 'a wrong server key keeps the daemon from starting' => sub {
    for my $wrong ([ 'canal.serverMode', 'pulsarMQ' ], [ 'canald.state.sync', 'always' ]) {
        my $canald = Canald::Daemon->new(instances => {}, server => {@$wrong})->launch;
        is($canald->finish, $EX_CONFIG, "@$wrong");
        like($canald->log_text, qr/canal\.properties:\d+: \Q$wrong->[0]\E: /, 'is named');
    }
};

subtest "canal's stock files stream, with the password in a credential" => sub {
    my $db = start_db('mariadb', schema => 'shop');
    $db->sql(q{CREATE USER cdc@'%' IDENTIFIED BY ' a${b}#';
        GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO cdc@'%';
        CREATE TABLE orders (id INT PRIMARY KEY)});
    my $credentials = scratch_dir();
    write_file("$credentials/db", " a\${b}#\n");

    my $canald = Canald::Daemon->new(source => $db, env => { CREDENTIALS_DIRECTORY => $credentials });
    for my $name ('canal.properties', 'example/instance.properties') {
        my $path = $canald->dir . "/$name";
        my $text = read_file(source_dir() . "/t/data/stock/$name") . read_file($path);
        $text .= "canal.instance.dbUsername: cdc\ncanald.password.credential db" if $name =~ m{/};
        write_file($path, "\xEF\xBB\xBF" . $text =~ s/\n/\r\n/gr);
    }
    my $client = $canald->start->client;
    $db->sql('INSERT INTO orders VALUES (7)');
    is_deeply($client->wait_for_rows(1), [ { id => 7 } ], 'the row arrives');
    $canald->stop;
};

done_testing;
