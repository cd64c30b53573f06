# scripts/lib/run-tests.pl on a tree of made-up tests: what each stage runs, and what it reports.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib $FindBin::Bin;
use Canald::Test;
use Test::More;

my $tree  = scratch_dir();
my %TESTS = (
    'one/split'  => 'pass("on $ENV{CANALD_TEST_SERVERS}")',
    'one/memory' => 'skip_if_sanitized("no room"); pass',
    'two/new'    => 'pass; subtest part => sub { skip_checks("too old") }',
);
write_file("$tree/Makefile", "print-unit-tests:\n");
mkdir $_ for "$tree/t", "$tree/t/lib";
symlink source_dir() . "/$_", "$tree/$_" or die "$_: $!\n" for qw(scripts t/lib/Canald);

sub add_test ($name, $code) {
    return write_file("$tree/t/$name.t",
        "use lib 't/lib'; use Canald::Test; use Test::More; $code; done_testing;");
}

sub run_tests ($stages, @arguments) {
    write_file("$tree/t/stages", $stages);
    my %env = (
        CANALD_BUILD          => $tree,
        CANALD_FAILURES       => scratch_dir(),
        CANALD_JOBS           => 1,
        CANALD_TEST_SANITIZED => "@arguments" =~ /sanitize/ ? 1 : undef,
        CANALD_TEST_SERVERS   => undef,
        CANALD_TEST_STRICT    => 1,
    );
    my $result =
        run([ $^X, qw(scripts/lib/run-tests.pl --verbose), @arguments ], dir => $tree, env => \%env);
    return { %$result, names => [ $result->{out} =~ m{^\[[\d:]+\] (\w+/\w+) \.}mg ] };
}

add_test($_, $TESTS{$_}) for keys %TESTS;
my $STAGES = "one/split 2 rest mariadb,mysql84 -\none/memory 9 all all -\n";

my $plain = run_tests($STAGES, '--stage=plain');
is($plain->{status}, 0, 'a stage passes');
is_deeply($plain->{names}, [qw(two/new one/memory one/split)], 'unlisted tests first, then slow ones');
like($plain->{out}, qr/on mariadb118,mysql57,mysql80,mysql96$/m, 'plain has the other servers');
like($plain->{out}, qr{^skipped, too old: two/new$}m,            'a skip in a subtest is listed');

my $sanitize = run_tests($STAGES, '--stage=sanitize');
like($sanitize->{out}, qr/on mariadb,mysql84$/m,            'sanitize has its own servers');
like($sanitize->{out}, qr{^skipped, no room: one/memory$}m, 'and leaves checks to plain');
isnt(run_tests("one/memory 9 - all -\n", '--stage=sanitize')->{status}, 0, 'only if plain runs them');

is_deeply(run_tests($STAGES, '--stage=threads')->{names}, ['two/new'], 'a dash leaves a test out');
is_deeply(run_tests("one 1 all all -\none/split 2 all all all\n", '--stage=threads')->{names},
    [qw(two/new one/split)], 'the line of a folder holds for its tests that have none');
is_deeply(run_tests($STAGES, 'one')->{names}, [qw(one/memory one/split)], 'a folder can be named');
is_deeply(run_tests($STAGES, 't/two/new.t')->{names}, ['two/new'],        'and a path');

like(run_tests($STAGES, 'on')->{err},             qr/no test or folder/, 'an unknown name is refused');
like(run_tests("one/gone 1 all all -\n")->{err},  qr{no test called one/gone}, 'so is a stale line');
like(run_tests("one/split 1 - mariadb -\n")->{err}, qr/to no stage/, 'and one that loses a server');

write_file("$tree/Makefile", "print-unit-tests:\n\t\@echo t/unit/inner/deep\n");
like(run_tests("unit/inner 1 all all -\n")->{err}, qr{no test called unit/inner}, 'and one of a subfolder');
write_file("$tree/Makefile", "print-unit-tests:\n");

for my $code ('plan skip_all => "no"', 'subtest part => sub { skip_checks("no") }') {
    add_test('two/new', $code);
    my $empty = run_tests($STAGES, 'two');
    ok($empty->{status} && $empty->{out} =~ m{^ran no check: two/new$}m, "a file fails with $code");
}

done_testing;
