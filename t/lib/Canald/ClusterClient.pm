# Canal's published Java cluster connector, in the loop of t/support/clients/java/Follow.java.
#
# cluster_clients()    those of java-1.0.12 and java-1.1.8 that are installed
# Canald::ClusterClient->start(NAME, $cluster, OPTIONS)
#     destination, timeout_ms    without the latter the connector has its own timing
# ->wait_until_subscribed
# ->withhold_acks      its present connection acknowledges no batch that arrives from now on
# ->signal(NAME)
# ->batches            those that have come since the last call: { time, connection, id, entries }
package Canald::ClusterClient;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp         qw(croak);
use Exporter     qw(import);
use MIME::Base64 qw(decode_base64);

use Canald::Entries;
use Canald::Process;
use Canald::RealClient qw(real_clients);
use Canald::Util;

our @EXPORT_OK = qw(cluster_clients);

sub cluster_clients () {
    return grep { /^java/ } real_clients();
}

sub start ($class, $name, $cluster, %options) {
    my $jars    = cache_dir() . '/' . $name =~ s/-/-client-/r;
    my $sources = source_dir() . '/t/support/clients/java';
    my $out     = scratch_dir() . '/out';
    my @command = (
        qw(java -Xmx256m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData),
        "-Dlogback.configurationFile=$sources/logback.xml",
        "-Dhold.file=$out.hold",
        '-cp',
        "$jars/*",
        "$sources/Follow.java",
        $cluster->address,
        $options{destination} // 'example',
        $options{timeout_ms}  // ()
    );
    return
        bless { process => Canald::Process->start(\@command, out => $out), out => $out, at => 0 },
        $class;
}

sub _check_running ($self) {
    return if $self->{process}->running;
    croak "the client ended:\n", $self->{process}->output =~ s/^batch .*\n//mgr;
}

sub wait_until_subscribed ($self) {
    wait_until('the client to subscribe',
        sub { $self->_check_running; $self->{process}->output =~ /^subscribed$/m });
    return $self;
}

sub signal ($self, $name) { return $self->{process}->signal($name) }

sub withhold_acks ($self) {
    write_file("$self->{out}.hold", '');
    return $self;
}

sub _parse ($line) {
    my (undef, $ns, $connection, $id, @entries) = split ' ', $line;
    return {
        time       => $ns / 1e9,
        connection => $connection,
        id         => $id,
        entries    => [ map { decode_entry(decode_base64($_)) } @entries ]
    };
}

sub batches ($self) {
    $self->_check_running;
    open my $file, '<', $self->{out} or croak "$self->{out}: $!";
    seek $file, $self->{at}, 0;
    my @lines = grep { /\n\z/ } <$file>;
    close $file;
    $self->{at} += length for @lines;
    return map { _parse($_) } grep { /^batch / } @lines;
}

1;
