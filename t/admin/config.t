# The configuration as the daemon reads it: --check, refusals at start, and a password on its way
# to a real source.
use v5.30;
use warnings;
use experimental 'signatures';
use Encode qw(decode encode);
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
    like($result->{err}, qr/instance\.properties:3: .* canald\.values\?/, 'but a hint');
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

subtest 'files that are not UTF-8' => sub {
    my $gbk  = "\xb6\xa9\xb5\xa5";
    my $utf8 = "\xe8\xae\xa2\xe5\x8d\x95";
    my $text = sub ($name) {
        "# $name\r\n${SOURCE}canal.instance.dbPassword=hunter2$name\r\n"
            . "canal.instance.filter.regex=shop.a,\\\r\n  shop.$name\r\n";
    };
    my $clean = check(directory('', $text->($utf8)));
    like($clean->{out}, qr/^canal\.instance\.filter\.regex=shop\.a,shop\.$utf8$/m, 'UTF-8 is read');
    is(check(directory("# $gbk\n", "# $gbk\n$SOURCE"))->{status}, 0, 'a comment may be in GBK');

    my $utf16 = "\xff\xfe" . encode('UTF-16LE', decode('UTF-8', $text->($utf8)));
    for my $case ([ $text->($gbk), qr/properties:3: .*not UTF-8/ ], [ $utf16, qr/UTF-16/ ]) {
        my ($bytes, $cause) = @$case;
        my $dir = scratch_dir() . q{/it's $(false) `a` "b"};
        rename directory('', $bytes), $dir or die "rename: $!";
        my $path = "$dir/one/instance.properties";
        chmod oct 640, $path;
        my $result = check($dir);
        is($result->{status}, $EX_CONFIG, 'another encoding is refused');
        like($result->{err}, $cause, 'with the cause');
        unlike($result->{out} . $result->{err}, qr/hunter2/, 'without the secret');
        my ($command) = $result->{err} =~ /run: (f=.*>"\$f")/;
        is(run([ 'sh', '-c', $command ])->{status}, 0, 'and with a command');
        is(read_file($path), $text->($utf8), 'that converts the file');
        is(sprintf('%o', (stat $path)[2]), '100640', 'and keeps its mode');
    }

    my $result = check(directory('', $SOURCE), env => { 'canal.instance.filter.field' => "a.b:$gbk" });
    like("$result->{status} $result->{err}", qr/^$EX_CONFIG .*environment.*not UTF-8/s, 'so is a variable');

    my $dir = directory('', $SOURCE . "canald.password.file=secret\n");
    write_file("$dir/secret", "\xff\xfe\xa2\x8b");
    like(check($dir)->{err}, qr/secret .*UTF-16.*iconv/, 'and a password file in UTF-16');

    $dir = directory('', $SOURCE);
    write_file("$dir/one/meta.dat", qq({"clientDatas": [\n{"clientIdentity": {"filter": "$gbk"}}]}));
    like(check($dir)->{err}, qr/meta\.dat:2: .*not UTF-8.*iconv/, 'and a meta.dat in GBK');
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
