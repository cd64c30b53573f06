# The Debian package and its unit, under a real systemd that runs in namespaces of its own.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8;
use Canald::Test;
use File::Copy qw(cp);
use Test::More;

skip_all_without($> == 0, 'the privilege to run systemd in a namespace');

my ($cgroups) = read_file('/proc/mounts') =~ /^\S+ (\S+) cgroup2 rw/m;
skip_all_without($cgroups, 'a writable cgroup2');

my $dir   = scratch_dir();
my $group = "$cgroups/canald-test-$$";
my ($systemd, $init);

sub inside ($command) {
    return run([ 'nsenter', '-t', $init, qw(-m -p -C sh -ec), $command ], timeout => 120);
}

sub output_of ($command) {
    return inside($command)->{out} =~ s/\n\z//r;
}

sub works ($command, $name) {
    my $ran = inside($command);
    return is($ran->{status}, 0, $name) || diag $ran->{out}, $ran->{err}, output_of('cat /run/canald.log');
}

sub boot () {
    chmod 0755, $dir;
    write_file("$dir/console.log",      '');
    write_file("$dir/units/$_.target", "[Unit]\nDefaultDependencies=no\n") for qw(sysinit basic);
    mkdir $group or die "$group: $!\n";
    my @unshare = qw(unshare --pid --fork --kill-child --mount-proc --uts --ipc --cgroup);
    $systemd = Canald::Process->start(
        [
            'sh', '-c', 'echo $$ >"$0/cgroup.procs"; exec "$@"', $group,
            @unshare, source_dir() . '/t/data/boot-systemd', $dir
        ],
        out => "$dir/boot.log"
    );
    my $pid = $systemd->pid;
    wait_until(
        'systemd',
        sub {
            $systemd->running or die $systemd->output, "systemd did not start\n";
            ($init) = split ' ', read_file("/proc/$pid/task/$pid/children");
            $init && read_file("/proc/$init/comm") eq "systemd\n"
                && inside('systemctl is-active basic.target')->{status} == 0;
        }
    );
    return;
}

END {
    local $? = 0;
    if ($systemd) {
        kill 'KILL', $init if $init;
        $systemd->finish;
        system 'find', $group, qw(-depth -type d -exec rmdir {} +);
    }
}

if ($ENV{CANALD_PACKAGE}) {    # one that is built already
    cp($ENV{CANALD_PACKAGE}, $dir) or die "$ENV{CANALD_PACKAGE}: $!\n";
}
else {
    my %quickly = (DEB_BUILD_OPTIONS => 'noopt parallel=2', CANALD_BUILD => build_dir());
    my $built   = run([ source_dir() . '/scripts/package', $dir ], timeout => 850, env => \%quickly);
    is($built->{status}, 0, 'the package builds and satisfies lintian') or die "$built->{err}\n";
}

boot();
my $install = 'dpkg -i /run/test/canald_*.deb';
works($install, 'it installs');
is(output_of('systemctl is-active canald; '), 'inactive', 'without starting');
is(output_of('systemctl is-enabled canald'),  'disabled', 'now or at the next boot');
is(output_of('stat -c "%U %G %a" /etc/canald /var/lib/canald'),
    "root canald 750\ncanald canald 700", 'its folders are private');
works('systemd-analyze verify --man=no --recursive-errors=no canald.service', 'the unit is sound');
works('systemd-analyze security --threshold=20 canald.service', 'its exposure is at most 2.0');
note output_of('systemd-analyze security canald.service | tail -n 1');

my $db  = start_db((servers('mysql84'), 'mariadb')[0], schema => 'shop');
my $dm8 = Canald::Dm8->new(schema => 'APP');
$db->sql('CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9) CHARSET gbk); CREATE TABLE u (id INT)');
$dm8->sql('CREATE TABLE APP.T (ID INT PRIMARY KEY)');
my $port = free_port();
write_file("$dir/conf/canal.properties", "canal.ip=127.0.0.1\ncanal.port=$port\ncanal.auto.scan=true\n"
        . "canal.metrics.pull.port=0\ncanal.auto.scan.interval=3600\ncanal.instance.dbUsername=canal\n");
write_file("$dir/conf/example/instance.properties", "canal.instance.master.address=${\ $db->address}\n"
        . "canald.password.credential=source\ncanal.instance.filter.regex=shop\\\\.t+\n");
write_file("$dir/dm8/instance.properties", "canal.instance.master.address=${\ $dm8->address}\n"
        . "canal.instance.dbUsername=CANAL\ncanal.instance.dbPassword=canal\n"
        . "canald.source=dm8\ncanald.dm8.driver=/run/test/driver.so\n");
cp($dm8->driver, "$dir/driver.so") or die "cp: $!\n";
write_file("$dir/password", "canal\n");
write_file("$dir/test.conf", <<~'END');
    [Service]
    LoadCredential=source:/run/test/password
    StandardError=append:/run/canald.log
    Environment=DM8_STANDIN_HOME=/run/test/standin
    ReadWritePaths=/run/test/standin
    WatchdogSec=3
    END

# The stand-in's server is a directory, which both sides have to reach.
run([ 'sh', '-c', 'mv "$0" "$1" && ln -s "$1" "$0" && chmod -R a+rwX "$1"', $ENV{DM8_STANDIN_HOME}, "$dir/standin" ]);
works(
    'cp -R /run/test/conf/. /etc/canald; mkdir /etc/systemd/system/canald.service.d;
    cp /run/test/test.conf /etc/systemd/system/canald.service.d;
    systemctl daemon-reload; systemctl start canald', 'it starts, and says when it is ready'
);

sub client_of ($destination) {
    my $client = Canald::Client->new(port => $port, destination => $destination);
    $client->login;
    $client->subscribe;
    return $client;
}

my $client = client_of('example');
$db->sql(q{INSERT INTO u VALUES (0); INSERT INTO t VALUES (1, '雪')});
is_deeply($client->wait_for_rows(1), [ { id => 1, v => '雪' } ], 'a row streams from ' . $db->name);
$client->ack_all;

my $pid = output_of('systemctl show -P MainPID canald');
works('cp -R /run/test/dm8 /etc/canald; systemctl reload canald', 'it reloads');
wait_until('the new instance', sub { output_of('cat /run/canald.log') =~ /\[dm8\] added/ });
my $dameng = client_of('dm8');
$dm8->sql('INSERT INTO APP.T VALUES (7)');
is_deeply($dameng->wait_for_rows(1), [ { ID => 7 } ], 'an ODBC driver works in the sandbox');
works('canalctl status', 'canalctl finds it');
is(output_of('systemctl show -P MainPID canald'), $pid, 'all in one process');

inside("kill -STOP $pid");
ok(wait_until('a restart', sub { output_of('systemctl show -P NRestarts -P SubState canald') =~ /^1\nrunning/ }),
    'the watchdog replaces a daemon that hangs');

$pid = output_of('systemctl show -P MainPID canald');
works("$install; systemctl is-active canald", 'an upgrade keeps it running');
isnt(output_of('systemctl show -P MainPID canald'), $pid, 'as a new process');
works('dpkg -r canald; ! systemctl is-active canald', 'removal stops it');
$db->insert('t', 2);
works("$install; systemctl start canald", 'it installs again');
is_deeply(client_of('example')->wait_for_ids(1), [2], 'with its configuration and its cursor');

done_testing;
