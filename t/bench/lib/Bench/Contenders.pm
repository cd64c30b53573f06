# The programs that are compared, and one run of each. Every run starts its processes afresh.
#
# A trial is { db, load, start }, start being the position of the load's first row.
# prepare(NAME, TRIAL)        what must happen between making the tables and writing the rows
# throughput(NAME, TRIAL)     { rows_per_s, cpu_us, peak_mb }; dies unless every row came
# latency(NAME, TRIAL)        { median_ms, p99_ms }
package Bench::Contenders;

use v5.30;
use warnings;
use experimental 'signatures';

use Exporter    qw(import);
use IPC::Open2  qw(open2);
use List::Util  qw(pairkeys uniq);
use Time::HiRes qw(clock_gettime);

use Canald::Daemon;
use Canald::Process qw(run);
use Canald::Util;

our @EXPORT_OK = qw(contender_names contender_title build prepare throughput latency watch cpu_s);

my @CONTENDERS = (
    dump          => { title => 'Raw dump, discarded' },
    canald        => { title => 'canald, C client',    server => 'canald' },
    canal         => { title => 'canal, C client',     server => 'canal',  peers => ['canal'] },
    'canald-java' => { title => 'canald, Java client', server => 'canald', peers => ['drain'] },
    'canal-java'  =>
        { title => 'canal, Java client', server => 'canal', peers => [qw(canal drain)] },
    debezium => { title => 'Debezium, only counting', peers => ['debezium'] },
);
my %CONTENDERS = @CONTENDERS;

my $LONG_S = 1800;

sub contender_names ()      { return pairkeys @CONTENDERS }
sub contender_title ($name) { return $CONTENDERS{$name}{title} }

sub _own  ($name) { return build_dir() . "/t/bench/$name" }
sub _peer ($name) { return source_dir() . "/t/bench/peers/$name" }

sub _succeed (@command) {
    my $result = run(\@command, timeout => $LONG_S);
    die "$command[0] failed:\n$result->{out}$result->{err}\n" if $result->{status};
    return $result->{out};
}

sub build (@names) {
    -x or die "$_ is missing: run make, or set CANALD_BUILD to the build directory\n"
        for build_dir() . '/canald', map { _own($_) } qw(count dump latency);
    _succeed(_peer($_), '--build') for uniq map { ($CONTENDERS{$_}{peers} // [])->@* } @names;
    return;
}

sub prepare ($name, $trial) {
    return if $name ne 'debezium';
    my $tables = $trial->{load}{tables};
    $trial->{db}->sql(q{GRANT RELOAD, SHOW DATABASES, LOCK TABLES ON *.* TO canal@'%'});
    $trial->{debezium} = scratch_dir();
    _succeed(
        _peer('debezium'), 'prepare', $trial->{debezium}, '127.0.0.1',
        $trial->{db}->port,
        qw(canal canal),
        $tables ? "table.include.list=$tables" : ()
    );
    return;
}

# canald and canal get the same files, which hold nothing but the source, the start and the filter.
sub _start_server ($program, $trial) {
    my $load     = $trial->{load};
    my @names    = map { "bench$_" } 1 .. $load->{instances};
    my %instance = (
        source                => $trial->{db},
        'master.journal.name' => $trial->{start}{file},
        'master.position'     => $trial->{start}{offset},
        'filter.regex'        => $load->{tables},
        $load->{settings}->%*,
    );
    my $files   = Canald::Daemon->new(instances => { map { $_ => \%instance } @names });
    my $path    = $program eq 'canal' ? _peer('canal') : build_dir() . '/canald';
    my $process = Canald::Process->start([ $path, '-c', $files->dir ]);
    wait_until(
        "$program to listen",
        sub {
            die "$program ended:\n", $process->output, "\n" if !$process->running;
            return $process->output =~ /listening on/;
        }
    );
    return { process => $process, port => $files->port, destinations => \@names };
}

# Runs code->(SERVER), where SERVER is undef for a contender that reads the source itself.
sub _with_server ($name, $trial, $code) {
    my $program = $CONTENDERS{$name}{server} // return $code->(undef);
    my $server  = _start_server($program, $trial);
    my $result  = eval { $code->($server) } // die "$name: $@The log of $program:\n",
        $server->{process}->output, "\n";
    my $status = $server->{process}->end($program eq 'canal' ? 'KILL' : 'TERM');
    die "canald ended with $status:\n", $server->{process}->output, "\n"
        if $program eq 'canald' && $status;
    return $result;
}

# Linux gives each process a clock of its threads' CPU time, numbered as clock_getcpuclockid does.
sub cpu_s ($pid) {
    return clock_gettime(-8 * $pid - 6);
}

# Runs a reader that prints what meter.h describes, and watches the server or else the reader.
sub watch ($server, @command) {
    my $reader = open2(my $from, my $to, qw(setpriv --pdeathsig KILL --), @command);
    my $pid    = $server ? $server->{process}->pid : $reader;
    my ($warm_s, %seen);
    while (my $line = <$from>) {
        $warm_s = cpu_s($pid) if $line eq "warm\n";
        next                  if $line !~ /^counted=/;
        %seen = ($line =~ /(\w+)=(\S+)/g, cpu_s => cpu_s($pid) - $warm_s);
        ($seen{peak_kb}) = read_file("/proc/$pid/status") =~ /^VmHWM:\s*(\d+)/m;
        close $to;
    }
    waitpid $reader, 0;
    die "$command[0] failed\n" if $? || !%seen;
    return \%seen;
}

# How much the reader must count, and its command.
sub _reader ($name, $trial, $server) {
    my ($rows, $commits) = $trial->{load}->@{qw(delivered transactions)};
    return $commits, _own('dump'), $trial->{db}->port, $trial->{start}->@{qw(file offset)}, $commits
        if $name eq 'dump';
    return $rows, _peer('debezium'), 'drain', $trial->{debezium}, $rows if $name eq 'debezium';
    my ($port, @names) = ($server->{port}, $server->{destinations}->@*);
    return $rows, _peer('drain'), '127.0.0.1', $port, @names, $rows if $name =~ /-java$/;
    return $rows * @names, _own('count'), $port, $rows, @names;
}

sub throughput ($name, $trial) {
    my $measure = sub ($server) {
        my ($goal, @command) = _reader($name, $trial, $server);
        my $seen = watch($server, @command);
        die "it counted $seen->{counted} instead of $goal\n" if $seen->{counted} != $goal;
        return $seen;
    };
    my $seen = _with_server($name, $trial, $measure);
    die "$name had all in one batch, which cannot be timed: raise --size\n" if !$seen->{timed};

    # Rates are in rows of the binlog, delivered or not.
    my $rows = $trial->{load}{rows} * $trial->{load}{instances} * $seen->{timed} / $seen->{counted};
    return {
        rows_per_s => $rows / $seen->{seconds},
        cpu_us     => 1e6 * $seen->{cpu_s} / $rows,
        peak_mb    => $seen->{peak_kb} / 1024,
    };
}

sub latency ($name, $trial) {
    local $trial->{start} = $trial->{db}->position;
    $trial->{db}->sql('SET sql_log_bin = 0', q{GRANT INSERT ON bench.* TO canal@'%'},
        'SET sql_log_bin = 1');
    my $measure = sub ($server) {
        my @feed =
            $server
            ? ('client', $server->{port}, $server->{destinations}->@*)
            : ('dump', $trial->{start}->@{qw(file offset)});
        my @ms = sort { $a <=> $b } split ' ',
            _succeed(_own('latency'), $trial->{db}->port, $trial->{load}{rows}, @feed);
        return { median_ms => $ms[ @ms / 2 ], p99_ms => $ms[ @ms * 0.99 ] };
    };
    return _with_server($name, $trial, $measure);
}

1;
