# A loopback relay that damages a link on request. It runs as a process of its own.
#
# start_relay($db or PORT)    then use ->address or ->port in place of the target's
#
# ->cut(WHEN)       closes the connection
# ->stall(WHEN)     keeps the connection open, but passes nothing more either way, not even a close
# ->flip(WHEN)      inverts one bit of one byte
# ->resume          ends every stall
# ->refuse(BOOL)    closes new connections at once, or stops doing so
# ->divert(N, $db)  sends the Nth connection from now, and all later ones, to that server instead
# ->delay(MS)       holds what it reads for that long, in each direction
# ->connections     how many have been passed on so far
# ->faults          how many faults have struck so far
#
# Without WHEN, cut and stall strike every open connection now. With it, the fault strikes once, on the
# connection that carries a certain byte from the target; later connections are not harmed.
#     after => N      the byte that follows the next N, counted over all connections
#     at => BYTES     the first byte of the next occurrence of BYTES within one read
package Canald::Relay;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp qw(croak);
use IO::Select;
use IO::Socket::INET;
use IO::Socket::UNIX;
use List::Util  qw(max min);
use Socket      qw(IPPROTO_TCP TCP_NODELAY);
use Time::HiRes qw(time);

use Canald::Process;
use Canald::Util;

sub new ($class, $target) {
    my ($port, $path) = (free_port(), scratch_dir() . '/control');
    my @perl = (
        $^X, '-I' . source_dir() . '/t/lib',
        '-MCanald::Relay', '-e', 'Canald::Relay::serve(@ARGV)'
    );
    my $process = Canald::Process->start([ @perl, $port, $target, $path ]);
    my $control = wait_until('the relay to start', sub { IO::Socket::UNIX->new(Peer => $path) });
    return bless { port => $port, process => $process, control => $control }, $class;
}

sub port    ($self) { return $self->{port} }
sub address ($self) { return "127.0.0.1:$self->{port}" }

sub _command ($self, @words) {
    say { $self->{control} } "@words";
    my $answer = readline $self->{control} // croak 'the relay has died: ',
        $self->{process}->output;
    return 0 + $answer;
}

sub _fault ($self, $kind, %when) {
    return $self->_command('arm', $kind, at => unpack 'H*', $when{at}) if defined $when{at};
    return $self->_command('arm', $kind, after => $when{after}) if defined $when{after};
    return $self->_command($kind);
}

sub cut         ($self, %when)   { return $self->_fault('cut',   %when) }
sub stall       ($self, %when)   { return $self->_fault('stall', %when) }
sub flip        ($self, %when)   { return $self->_fault('flip',  after => 0, %when) }
sub resume      ($self)          { return $self->_command('resume') }
sub refuse      ($self, $on = 1) { return $self->_command('refuse', $on ? 1 : 0) }
sub delay ($self, $ms) { return $self->_command('delay', $ms) }
sub connections ($self)          { return $self->_command('connections') }
sub faults      ($self)          { return $self->_command('faults') }

sub divert ($self, $nth, $target) { return $self->_command('divert', $nth, $target->port) }

# The rest runs in the relay's process. A link has two ends, each with the bytes queued for it. An end
# is read only when its peer's queue is empty, so back-pressure passes through.

my (@links, $armed, $refusing, $diversion);
my ($connections, $faults, $delay) = (0, 0, 0);

my %COMMANDS = (
    arm    => sub ($kind, %when) { $armed = { kind => $kind, %when }; 0 },
    cut    => sub { @links          = (); ++$faults },
    stall  => sub { $_->{stalled}   = 1 for @links; ++$faults },
    resume => sub { $_->{stalled}   = 0 for @links; 0 },
    refuse => sub ($on) { $refusing = $on },
    divert => sub ($nth, $port) { $diversion = { from => $connections + $nth, to => $port }; 0 },
    delay => sub ($ms) { $delay = $ms / 1000; 0 },
    connections => sub { $connections },
    faults      => sub { $faults },
);

sub _accept ($listener, $target) {
    my $near = $listener->accept;
    return if !$near || $refusing;
    $target = $diversion->{to} if $diversion && $connections + 1 >= $diversion->{from};
    my $far = IO::Socket::INET->new("127.0.0.1:$target") or return;
    for my $socket ($near, $far) {
        $socket->blocking(0);
        $socket->setsockopt(IPPROTO_TCP, TCP_NODELAY, 1);
    }
    push @links, { sockets => [ $near, $far ], queues => [ '', '' ], due => [ 0, 0 ], held => '' };
    $connections++;
    return;
}

# Applies the armed fault, if it is due, to what has just been read from the target.
sub _strike ($link) {
    my $bytes = \$link->{queues}[0];
    my $at    = defined $armed->{at} ? index $$bytes, pack 'H*', $armed->{at} : $armed->{after};
    $armed->{after} -= length $$bytes if !defined $armed->{at};
    return                            if $at < 0 || $at >= length $$bytes;

    if ($armed->{kind} eq 'flip') {
        vec($$bytes, $at, 8) ^= 1;
    }
    else {
        $link->{held} = substr $$bytes, $at, length $$bytes, '';
        $link->{ $armed->{kind} eq 'cut' ? 'closing' : 'stalled' } = 1;
    }
    ($armed, $faults) = (undef, $faults + 1);
    return;
}

sub _may_read ($link, $end) {
    return !$link->{stalled} && !$link->{closing} && !length $link->{queues}[ 1 - $end ];
}

sub _may_write ($link, $end) {
    return length $link->{queues}[$end] && $link->{due}[$end] <= time;
}

# Moves what can move without waiting, and returns whether the link lives on.
sub _pump ($link) {
    my ($sockets, $queues) = $link->@{qw(sockets queues)};
    $queues->[0] .= substr $link->{held}, 0, length $link->{held}, '' if _may_read($link, 1);
    for my $end (grep { _may_read($link, $_) } 0, 1) {
        my $count = sysread $sockets->[$end], $queues->[ 1 - $end ], 1 << 18;
        $link->{closing} = 1 if !$count && (defined $count || !$!{EAGAIN});
        $link->{due}[ 1 - $end ] = time + $delay if $count && $delay;
        _strike($link) if $count && $end == 1 && $armed;
    }
    for my $end (grep { _may_write($link, $_) } 0, 1) {
        my $count = syswrite $sockets->[$end], $queues->[$end];
        return 0 if !defined $count && !$!{EAGAIN};
        substr $queues->[$end], 0, $count // 0, '';
    }
    return !$link->{closing} || length $queues->[0] || length $queues->[1];
}

sub _wait (@always) {
    my ($readers, $writers) = (IO::Select->new(@always), IO::Select->new);
    my ($now, @due) = (time);
    for my $link (@links) {
        push @due, grep { $_ > $now } $link->{due}->@*;
        $readers->add($link->{sockets}[$_]) for grep { _may_read($link, $_) } 0, 1;
        $writers->add($link->{sockets}[$_]) for grep { _may_write($link, $_) } 0, 1;
        $writers->add($link->{sockets}[0]) if length $link->{held} && !$link->{stalled};
    }
    my ($readable) = IO::Select->select($readers, $writers, undef, @due ? max(0, min(@due) - time) : undef);
    return map { $_ => 1 } @{ $readable // [] };
}

sub serve ($port, $target, $path) {
    local $SIG{PIPE} = 'IGNORE';
    my $listener =
           IO::Socket::INET->new(LocalAddr => "127.0.0.1:$port", Listen => 128, ReuseAddr => 1)
        or croak "cannot listen on $port: $!";
    my $control = IO::Socket::UNIX->new(Local => $path, Listen => 1)->accept;
    while (1) {
        my %ready = _wait($listener, $control);
        if ($ready{$control}) {
            my ($command, @arguments) = split ' ', readline $control // last;
            say {$control} $COMMANDS{$command}->(@arguments);
        }
        _accept($listener, $target) if $ready{$listener};
        @links = grep { _pump($_) } @links;
    }
    return;
}

1;
