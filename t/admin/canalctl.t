# canalctl's command line: its refusals, and that the help, the manual and the completion agree.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Operator;
use List::Util qw(uniq);
use Test::More;

my $canalctl = build_dir() . '/canalctl';
my $canald   = Canald::Daemon->new(instances => { map { $_ => {} } 'example', 'other one' });

for (
    [ qr/command "stat"/,          'stat' ],
    [ qr/tail .*INSTANCE/,         'tail' ],
    [ qr/status .*\bone\b/,        qw(status a b) ],
    [ qr/--end .*option.* status/, qw(status --end) ],
    [ qr/--stall .*value/,         qw(status --stall) ],
    [ qr/--stall .*"0"/,           qw(status --stall 0) ],
    [ qr/--count .*"x"/,           qw(tail a -n x) ],
    [ qr/--count .*twice/,         qw(tail a -n 1 -n 2) ],
    [ qr/JSON.*--transactions/,    qw(tail a --json --transactions) ],
    [ qr/not DATABASE\.TABLE/,     qw(schema a t) ],
    )
{
    my ($why, @arguments) = @$_;
    my $result = $canald->ctl(@arguments);
    like("$result->{status} $result->{err}", qr/^64 canalctl: .*$why/, "@arguments is refused");
}
like(ask($canald, 'status')->{error}{cause}, qr/not running/, 'a failure has a JSON form');

# What is offered for the last of these words.
sub completions (@words) {
    my $script =
'. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _canalctl; printf "%s\n" "${COMPREPLY[@]}"';
    my $result =
        run([ 'bash', '-c', $script, source_dir() . '/scripts/canalctl.bash', $canalctl, @words ]);
    return [ sort split /\n/, $result->{out} . $result->{err} ];
}

my $help     = run([ $canalctl, '--help' ])->{out};
my $manual   = read_file(source_dir() . '/man/canalctl.1');
my %sections = $manual =~ /^\.Ss ([a-z]\w+)\b(.*?)(?=^\.S[sh] )/msg;
my %usage;
while ($help =~ /^  (\w+)\b(.*(?:\n {4,}.*)*)/mg) {
    $usage{$1} .= $2;
}
is_deeply([ sort keys %sections ], [ sort keys %usage ], 'the manual has each command');
is_deeply(completions(''),         [ sort keys %usage ], 'and so has the completion');
$usage{verify}    = run([ $canalctl, qw(verify --help) ])->{out} =~ s/--json//r;
$sections{verify} = read_file(source_dir() . '/man/canald-verify.7');
for my $command (grep { $_ ne 'dm8' } sort keys %usage) {
    my @options = uniq($usage{$command} =~ /--([\w-]+)/g);
    is_deeply(
        completions($command, '-'),
        [ sort map { "--$_" } @options, qw(conf help json version) ],
        "the options of $command are completed"
    );
    is_deeply([ grep { $sections{$command} !~ /\\-$_\b/ } @options ], [], 'and explained');
}

my @conf = ('-c', $canald->dir);
is_deeply(completions(@conf, 'tail', ''), [ 'example', 'other\ one' ], 'instances are completed');
is_deeply(completions('--conf', '=', $canald->dir, qw(tail -n 5 e)), ['example'], 'past options');
is_deeply(completions(@conf, qw(dm8 capture e)),                     ['example'], 'for dm8 too');
is_deeply(completions(@conf, qw(seek --time), ''),                   [], 'but not as a value');
is_deeply(completions(@conf, qw(pause example), ''),                 [], 'nor twice');

done_testing;
