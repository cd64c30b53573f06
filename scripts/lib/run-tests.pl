#!/usr/bin/env perl
# Usage: run-tests.pl [--stage=NAME] [--verbose] [TEST...]
#
# The part of scripts/test that chooses the tests and their servers from t/stages, runs the slowest
# first, and reports what they skipped. It runs at the top of the source tree, after the build.
use v5.30;
use warnings;
use experimental 'signatures';
use lib 't/lib';

use File::Spec;
use Getopt::Long;
use List::Util qw(uniq);
use TAP::Harness;

use Canald::Database qw(all_servers);
use Canald::Util     qw(build_dir read_file);

my @STAGES = qw(plain sanitize threads);

# A test that t/stages does not list runs early, in every stage and on every server.
my %UNLISTED = (seconds => 'inf', map { $_ => 'all' } @STAGES);

# Returns { NAME => PATH } for every test. A name is such as "mysql/xa" or "unit/store/ring".
sub find_tests () {
    my $build = File::Spec->abs2rel(build_dir());
    open my $make, '-|', qw(make -s --no-print-directory -C), $build, 'print-unit-tests'
        or die "make: $!\n";
    chomp(my @units = <$make>);
    close $make or die "cannot list the unit tests of $build\n";
    return {
        (map { s{^t/}{}r => "$build/$_" } @units),
        (map { s{^t/|\.t\z}{}gr => $_ } glob 't/*/*.t')
    };
}

# Returns { NAME => { seconds, plain, sanitize, threads } } for every test in $paths.
sub read_stages ($paths) {
    my %top_folder = map { $_ => (split '/')[0] } keys %$paths;
    my %known      = map { $_ => 1 } keys %top_folder, values %top_folder;
    my %rows;
    for my $line (grep { /^[^#\s]/ } split /\n/, read_file('t/stages')) {
        my ($name, @cells) = split ' ', $line;
        die "t/stages: there is no test called $name\n" if !$known{$name};
        die "t/stages: $name needs one line of five columns\n" if $rows{$name} || @cells != 4;
        $rows{$name}->@{ 'seconds', @STAGES } = @cells;
        my ($plain, $sanitize) = $rows{$name}->@{qw(plain sanitize)};
        die "t/stages: \"plain\" leaves a server of $name to no stage\n"
            if $plain ne 'all' && $plain ne ($sanitize eq 'all' ? '-' : 'rest') && $cells[0] ne '-';
    }
    return { map { $_ => $rows{$_} // $rows{ $top_folder{$_} } // \%UNLISTED } keys %$paths };
}

# The names of the tests that an argument of scripts/test stands for.
sub match_tests ($argument, $paths) {
    my $wanted = $argument =~ s{^(?:.*/)?t/|\.[ct]\z|/+\z}{}gr;
    my @names  = grep { $_ eq $wanted || index($_, "$wanted/") == 0 } keys %$paths;
    die "there is no test or folder called $argument\n" if !@names;
    return @names;
}

# The variables with which a stage runs the test of $row.
sub stage_variables ($row, $stage) {
    my ($servers, @variables) = $row->{$stage};
    if ($servers eq 'rest') {
        my %sanitized = map { $_ => 1 } split /,/, $row->{sanitize};
        $servers = join ',', grep { !$sanitized{$_} } all_servers();
    }
    push @variables, "CANALD_TEST_SERVERS=$servers" if $servers ne 'all' && !$ENV{CANALD_TEST_SERVERS};
    push @variables, 'CANALD_TEST_SANITIZED=only'   if $stage eq 'sanitize' && $row->{plain} ne 'all';
    return @variables;
}

# Notes a line of TAP in $tally. The line that sums up a subtest is not a check of its own.
sub tally_line ($tally, $line) {
    if (my ($reason) = $line =~ /^\s*(?:ok\b.*|1\.\.0 )?# skip\b\s*(.*)/i) {
        $tally->{skips}{$reason} = 1;
    }
    my ($indent) = $line =~ /^( *)(?:ok|not ok|1\.\.\d)/ or return;
    $tally->{checks}++
        if length $indent >= ($tally->{depth} // 0) && $line =~ /^ *(?:not )?ok/ && $line !~ /# skip/i;
    $tally->{depth} = length $indent;
    return;
}

sub report_skips ($tallies) {
    my %names_by_reason;
    for my $name (sort keys %$tallies) {
        push $names_by_reason{$_}->@*, $name for keys $tallies->{$name}{skips}->%*;
    }
    say "skipped, $_: $names_by_reason{$_}->@*" for sort keys %names_by_reason;
    return;
}

GetOptions(\my %options, qw(stage=s verbose)) or exit 2;
my $paths = find_tests();
my $rows  = read_stages($paths);
my @names = uniq map { match_tests($_, $paths) } @ARGV;

# A stage chooses the tests and their servers unless tests are named.
my $stage = @names ? undef : $options{stage};
if (!@names) {
    @names = grep { $rows->{$_}{seconds} ne '-' } keys %$paths;
    @names = grep { $rows->{$_}{$stage} ne '-' } @names if $stage;
    say "runs only by name: $_" for sort grep { $rows->{$_}{seconds} eq '-' } keys %$paths;
}
my %seconds = map { $_ => $rows->{$_}{seconds} =~ s/^-$/inf/r } @names;
@names = sort { $seconds{$b} <=> $seconds{$a} || $a cmp $b } @names;

my %name_of = reverse %$paths;
my %tallies = map { $_ => {} } @names;
my $harness = TAP::Harness->new(
    {
        jobs      => $ENV{CANALD_JOBS} // 5,
        timer     => 1,
        verbosity => $options{verbose} ? 1 : 0,
        exec      => sub ($, $path) {
            my @variables = $stage ? stage_variables($rows->{ $name_of{$path} }, $stage) : ();
            return [ 'env', @variables, 'scripts/lib/run-test', $path ];
        },
    }
);
$harness->callback(
    made_parser => sub ($parser, $job) {
        $parser->callback(ALL => sub ($result) { tally_line($tallies{ $job->[1] }, $result->raw) });
    }
);
my $results = $harness->runtests(map { [ $paths->{$_}, $_ ] } @names);

my @empty;
if ($ENV{CANALD_TEST_STRICT}) {
    report_skips(\%tallies);
    @empty = sort grep { !$tallies{$_}{checks} } @names;
    say "ran no check: @empty" if @empty;
}

# Only the caller's own choice of servers excuses a test that ran no check.
exit($results->has_errors || @empty && !$ENV{CANALD_TEST_SERVERS} ? 1 : 0);
