# Canal's published clients, each running the consumer loop of t/support/clients.
#
# real_clients()    those of java-1.0.12, java-1.1.8, python and go that are installed
# Canald::RealClient->start(NAME, $canald, OPTIONS)
#     rows => N     it ends once it has acknowledged the transaction that brings its rows to N
#     filter, destination, user, password
# ->wait_until_idle    until it has subscribed and had an empty batch
# ->finish             waits for its end, and returns { status, out, err }
#
# out is the same from each. "!" marks a key column and "*" an updated one:
#     TRANSACTIONBEGIN
#     UPDATE shop.orders
#       before id!='7' note=NULL
#       after id!='7' note*='paid'
#     TRANSACTIONEND
#     ERASE shop.orders
#       sql DROP TABLE orders
package Canald::RealClient;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp     qw(croak);
use Exporter qw(import);

use Canald::Process qw(run);
use Canald::Util;

our @EXPORT_OK = qw(real_clients);

sub _home ($name) {
    return cache_dir() . '/' . $name =~ s/^([a-z]+)/$1-client/r;
}

sub real_clients () {
    my @names   = qw(java-1.0.12 java-1.1.8 python go);
    my @present = grep { -e _home($_) . '/.complete' } @names;
    croak "of @names, only these are installed: @present"
        if @present < @names && $ENV{CANALD_TEST_STRICT};
    return @present;
}

sub _build_go_client () {
    my ($home, $program) = (_home('go'), scratch_dir() . '/tail');
    my %env = (GOMODCACHE => "$home/modules", GOCACHE => "$home/objects", GOPROXY => 'off');
    my $build = run(
        [ qw(go build -buildvcs=false -o), $program ],
        dir     => source_dir() . '/t/support/clients/go',
        env     => { %env, CGO_ENABLED => 0 },
        timeout => 300
    );
    croak "the Go client does not build:\n$build->{err}" if $build->{status};
    return $program;
}

sub _command ($name) {
    return state $go = _build_go_client() if $name eq 'go';
    my ($home, $sources) = (_home($name), source_dir() . '/t/support/clients');
    return "$home/bin/python", "$sources/python/tail.py" if $name eq 'python';
    return qw(java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -cp), "$home/*",
        "$sources/java/Tail.java";
}

sub start ($class, $name, $canald, %options) {
    %options = (destination => 'example', filter => '', user => '', password => '', %options);
    my @command =
        (_command($name), $canald->port, @options{qw(destination filter rows user password)});
    my $err = write_file(scratch_dir() . '/err', '');
    return bless { process => Canald::Process->start(\@command, err => $err), err => $err }, $class;
}

sub wait_until_idle ($self) {
    wait_until(
        'the client to subscribe',
        sub {
            my ($running, $err) = ($self->{process}->running, read_file($self->{err}));
            return 1                        if $err =~ /^idle$/m;
            croak "the client ended:\n$err" if !$running;
            return 0;
        }
    );
    return $self;
}

sub finish ($self) {
    my $status = $self->{process}->finish;
    return { status => $status, out => $self->{process}->output, err => read_file($self->{err}) };
}

1;
