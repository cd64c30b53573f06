# The settings, SQL, commands and programs of canald-tutorial(7) give the output that the page shows.
# The test's own server and daemon take the place of the packages and of systemd.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Operator;
use Canald::RealClient qw(real_clients);
use Test::More;

my $PAGE = read_file(source_dir() . '/man/canald-tutorial.7');

# The literal displays under a heading, as a reader sees them.
sub displays ($heading) {
    my ($section) = $PAGE =~ /^\.S[hs] \Q$heading\E\n(.*?)^\.S[hs] /ms
        or BAIL_OUT("the page has no heading $heading");
    my %escapes = ('(aq' => q{'}, '-' => '-', '&' => '', e => '\\');
    return map { s/\\(\(aq|[-&e])/$escapes{$1}/gr } $section =~ /^\.Bd\N*\n(.*?)^\.Ed/msg;
}

sub without_comments ($text) {
    return $text =~ s/^(?:#.*)?\n//mgr;
}

my ($my_cnf, undef, $setup_sql)   = displays('THE DATABASE');
my ($server_file, $instance_file) = displays('CONFIGURING');
my ($check, $status)              = displays('STARTING');
my ($pom, $java, $java_commands)  = displays('Java');
my ($python, $python_commands)    = displays('Python');
my ($changes_sql, $changes)       = displays('CHANGING ROWS');
my ($missed_sql, undef, $missed)  = displays('RESTARTING');
my ($repeated_sql, $repeated)     = displays('ACKNOWLEDGING');
my ($snapshot, $existing)         = displays('EXISTING ROWS');

is($server_file, without_comments(read_file(source_dir() . '/conf/canal.properties')),
    'the page shows the installed canal.properties');
is(
    join("\n", $python_commands =~ /(\S+==\S+)/g, ''),
    without_comments(read_file(source_dir() . '/t/support/clients/python/requirements.txt')),
    'and the Python packages that the tests have'
);

# The server starts with Debian's defaults for the binlog, which the page's file must override.
sub start_source () {
    my @options = map { '--' . s/ = /=/r } $my_cnf =~ /^(\w+ = .*)/mg;
    my $db = start_db('mariadb', binlog => 0, options => [ '--binlog-format=MIXED', @options ]);
    $db->sql(q{DROP USER canal@'%'}, $setup_sql);
    return $db;
}

sub configure_canald ($db) {
    my $canald = Canald::Daemon->new(metrics => 1);
    my %ports  = (3306 => $db->port, 11_111 => $canald->port, 11_112 => $canald->metrics_port);
    my %files =
        ('canal.properties' => $server_file, 'example/instance.properties' => $instance_file);
    write_file($canald->dir . "/$_", $files{$_} =~ s/\b(3306|1111[12])$/$ports{$1}/mgr)
        for keys %files;
    return $canald;
}

# Runs the canalctl command of a display. Its output must have the display's lines, in their order.
# Numbers may differ, and "..." stands for any lines.
sub check_command ($canald, $display) {
    my ($command, $shown) = $display =~ /^\$ sudo canalctl (\N*)\n(.*)/ms;
    my $pattern = join '',
        map { $_ eq "...\n" ? '(?:.*\n)*' : quotemeta =~ s/\d+/\\d+/gr } split /^/, $shown;
    my $result = $command eq 'status' ? shown($canald) : $canald->ctl(split ' ', $command);
    is($result->{status}, 0, "canalctl $command succeeds") or diag $result->{err};
    return like($result->{out}, qr/\A$pattern\z/, 'and prints what the page shows');
}

# Saves the program and starts it with the page's command, in a directory that has the client.
sub start_consumer ($canald, $client, $program) {
    my $dir = scratch_dir();
    symlink cache_dir() . "/$client->{cached}", "$dir/$client->{library}" or BAIL_OUT("$dir: $!");
    my $command = ($client->{commands} =~ /^\$ (.*)/mg)[-1];
    write_file("$dir/" . (split ' ', $command)[-1], $program =~ s/\b11111\b/$canald->port/er);
    return Canald::Process->start(
        [ 'sh', '-c', "exec $command" ],
        dir => $dir,
        env => { JAVA_TOOL_OPTIONS => undef, JDK_JAVA_OPTIONS => undef }
    );
}

sub wait_for_lines ($consumer, $expected) {
    my $enough = sub { !$consumer->running || $consumer->output =~ tr/\n// >= $expected =~ tr/\n// };
    return wait_until('the consumer to print', $enough);
}

sub follow_page ($client) {
    skip_all_without(scalar(grep { $_ eq $client->{name} } real_clients()), $client->{name});
    my $db     = start_source();
    my $canald = configure_canald($db);
    check_command($canald, $check);
    $canald->start;
    await_status($canald, 'the instance to stream', sub { $_->{state} eq 'streaming' });
    check_command($canald, $status);

    my ($greeting) = $client->{commands} =~ /.*^\$ \N*\n(.*)/ms;
    $greeting =~ s/\b11111\b/$canald->port/e;
    my $start = sub ($program = $client->{program}) { start_consumer($canald, $client, $program) };
    my $stop  = sub ($consumer, $rows, $label, %options) {
        wait_for_lines($consumer, $greeting . $rows);
        my $caught_up = sub { !$_->{ring}{entries} && !($_->{log}{unacknowledged_bytes} // 1) };
        await_status($canald, 'the last acknowledgement', $caught_up)
            if $consumer->running && !$options{unacknowledged};
        $consumer->end('TERM');
        await_status($canald, 'the consumer to go', sub { !$_->{clients}->@* });
        is($consumer->output, $greeting . $rows, $label);
    };

    my $consumer = $start->();
    $db->sql($changes_sql);
    $stop->($consumer, $changes, 'the consumer prints the changes, and not the older row');

    $db->sql($missed_sql);
    $canald->restart;
    $stop->($start->(), $missed, 'after a restart it gets only the row that it missed');

    $consumer = $start->($client->{program} =~ s/^ *client\.ack\(.*\n//mr);
    $db->sql($repeated_sql);
    $stop->($consumer, $repeated, 'it prints a row without acknowledging it', unacknowledged => 1);

    $consumer = $start->();
    wait_for_lines($consumer, $greeting . $repeated);
    check_command($canald, $snapshot);
    $stop->($consumer, $repeated . $existing, 'that row comes again, and then the snapshot');
    $canald->stop;
    return;
}

my ($release, @others) = $pom =~ m{<artifactId>canal\.\w+</artifactId>\s*<version>(.*?)<}g;
is("@others", $release, 'the client and its protocol are of one release');

subtest Java => \&follow_page,
    {
    name     => "java-$release",
    cached   => "java-client-$release",
    library  => 'lib',
    program  => $java,
    commands => $java_commands,
    };
subtest Python => \&follow_page,
    {
    name     => 'python',
    cached   => 'python-client',
    library  => 'venv',
    program  => $python,
    commands => $python_commands,
    };

done_testing;
