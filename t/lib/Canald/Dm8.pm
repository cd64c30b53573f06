# A stand-in for a DM8 server; t/support/dm8-standin/README says what it does and lists its controls.
#
# Canald::Dm8->new(OPTIONS)
#     schema => NAME      is created
#     set => { SEQ => 1 } the stand-in's settings
#     bare => 1           has no account CANAL, and buffers its archives. Otherwise
#                         scripts/dm8-prepare.sql makes the account
# Canald::Dm8->preparation           that script's statements, with the password "canal"
# ->sql(STATEMENT...)     runs each as SYSDBA with autocommit; returns the last one's rows, as arrays
# ->hashes(QUERY), ->value(QUERY)    the rows by column name; the first cell
# ->error_of(STATEMENT)   DM8's error number, or 0
# ->session(NAME, KEY => VALUE...)   another connection, with autocommit off and these same methods
# ->set(NAME => VALUE...), ->lsn
# ->wait_for_reader       logs work that is rolled back, until a reader is seen to mine it
# ->checkpoint            flushes the redo, so that open transactions reach the archives
# ->wait_until_mined      does that, and waits until a reader has mined to the end of the redo
# ->wait_for_note(NAME)   until the stand-in notes "hung" or "dropped"
# ->settings              the keys of an instance that reads it, "source" among them
# ->address, ->driver, ->connection_string
package Canald::Dm8;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp       qw(croak);
use IPC::Open2 qw(open2);
use List::Util qw(mesh pairmap);

use Canald::Util;

my %UNESCAPED = (t => "\t", n => "\n", r => "\r", 0 => "\0", '\\' => '\\');

sub new ($class, %options) {
    state $home = scratch_dir();
    state $port = 5235;
    $ENV{DM8_STANDIN_HOME} = $home;    ## no critic (RequireLocalizedPunctuationVars)
    my $self = bless { port => ++$port, dir => "$home/127.0.0.1-$port", choice => 'main' }, $class;
    -e $self->driver or croak 'the stand-in for DM8 is not built: run "make check"';
    $self->{client} = _start_client($self->connection_string);
    $self->sql('SELECT CUR_LSN FROM V$RLOG');
    $self->sql(grep { /^(?:CREATE USER|GRANT) / } $class->preparation) unless $options{bare};
    $self->set(ARCH_FLUSH_BUF_SIZE => 0, ARCH_FLUSH_BUF_SIZE_2 => 0) unless $options{bare};
    $self->set(($options{set} // {})->%*);
    $self->sql("CREATE SCHEMA $options{schema}") if $options{schema};
    return $self;
}

sub preparation ($class) {
    my $script = read_file(source_dir() . '/scripts/dm8-prepare.sql') =~ s/^--.*//mgr;
    return $script =~ s/IDENTIFIED BY \K"[^"]*"/"canal"/r =~ /(\S[^;]*);/g;
}

# The client ends when its input closes, which is when the last object that uses it goes.
sub _start_client ($connection_string) {
    open2(my $from, my $to, build_dir() . '/t/support/dm8-standin/dm8sql', $connection_string);
    return { from => $from, to => $to };
}

sub address ($self) { return "127.0.0.1:$self->{port}" }
sub driver  ($self) { return build_dir() . '/t/support/dm8-standin/libdm8standin.so' }
sub lsn     ($self) { return $self->value('SELECT CUR_LSN FROM V$RLOG') }

sub connection_string ($self) {
    return join ';', 'DRIVER=' . $self->driver, 'SERVER=' . $self->address,
        qw(UID=SYSDBA PWD=SYSDBA CHARACTER_CODE=PG_UTF8 STANDIN_ADMIN=1);
}

sub settings ($self) {
    return (source => $self, 'canald.source' => 'dm8', 'canald.dm8.driver' => $self->driver);
}

sub session ($self, $name, @keys) {
    my $choice = "$name manual " . join ';', pairmap { "$a=$b" } @keys;
    return bless { %$self, choice => $choice }, ref $self;
}

sub _run ($self, $statement) {
    my ($from, $to) = $self->{client}->@{qw(from to)};
    print {$to} "\\c $self->{choice}\n$statement;\n";
    my %result = (row => []);
    while (defined(my $line = readline $from)) {
        chomp $line;
        my ($kind, @fields) =
            map { $_ eq '\N' ? undef : s/\\(.)/$UNESCAPED{$1}/gr } split /\t/, $line, -1;
        if ($kind eq 'row') { push $result{row}->@*, \@fields }
        else                { $result{$kind} = \@fields }
        return \%result if $kind eq 'ok' || $kind eq 'error';
    }
    croak 'dm8sql has ended';
}

sub _succeed ($self, $statement) {
    my $result = $self->_run($statement);
    croak substr($statement, 0, 200), ": @{ $result->{error} }" if $result->{error};
    return $result;
}

sub sql ($self, @statements) {
    my @results = map { $self->_succeed($_) } @statements;
    return @results ? $results[-1]{row} : [];
}

sub hashes ($self, $query) {
    my $result = $self->_succeed($query);
    return [ map { +{ mesh $result->{columns}, $_ } } $result->{row}->@* ];
}

sub value    ($self, $query)     { return $self->sql($query)->[0][0] }
sub error_of ($self, $statement) { return ($self->_run($statement)->{error} // [0])->[0] }

sub set ($self, @settings) {    ## no critic (ProhibitAmbiguousNames)
    $self->sql(
        pairmap { "STANDIN SET $a " . (!defined $b ? 'NULL' : $b =~ /^-?\d+$/ ? $b : "'$b'") }
        @settings
    );
    return $self;
}

sub _note ($self, $name) {
    return -e "$self->{dir}/$name" ? read_file("$self->{dir}/$name") + 0 : 0;
}

sub wait_for_reader ($self) {
    my ($lsn, $writer) = ($self->lsn, $self->session('nudge'));
    my $mined = sub {
        return 1 if $self->_note('mined') > $lsn;
        $writer->sql('STANDIN INJECT 37', 'ROLLBACK');
        return 0;
    };
    return wait_until('a reader to mine', $mined);
}

sub checkpoint ($self) { return $self->set(FLUSH_LSN => $self->lsn) }

sub wait_until_mined ($self) {
    my $lsn = $self->checkpoint->value('SELECT MAX(CLSN) FROM V$ARCH_FILE WHERE CLSN >= ARCH_LSN');
    return wait_until("LSN $lsn to be mined", sub { $self->_note('mined') >= $lsn });
}

sub wait_for_note ($self, $name) {
    wait_until("the stand-in to note \"$name\"", sub { $self->_note($name) });
    unlink "$self->{dir}/$name";
    return;
}

1;
