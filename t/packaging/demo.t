# scripts/demo, as a new user meets it.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use POSIX qw(mkfifo);
use Test::More;

my $tmp     = scratch_dir();
my %options = (
    dir => source_dir(),
    env => { CANALD_BUILD => build_dir(), TMPDIR => $tmp, CANALD_TEST_KEEP => undef }
);

for my $source ([], ['dm8']) {
    my $demo = run([ 'scripts/demo', @$source ], %options, timeout => 300);
    is($demo->{status}, 0, join ' ', 'without a terminal, scripts/demo', @$source, 'ends by itself')
        or diag $demo->{err};
    like(
        $demo->{out},
        qr/^ +- id=1 item=kettle price=24.*\n +\+ id=1 item=kettle price=19/mi,
        'having shown an update'
    );
}

subtest 'on a terminal' => sub {
    my $fifo = scratch_dir() . '/keys';
    mkfifo($fifo, oct 600) or die "$fifo: $!";
    my $demo = Canald::Process->start(
        [qw(script --quiet --flush --return --command scripts/demo /dev/null)],
        %options, in => $fifo);
    my $shows = sub ($pattern) {
        wait_until("$pattern from the demo", sub { ($demo->output =~ $pattern)[0] });
    };
    open my $keys, '>', $fifo or die "$fifo: $!";    ## no critic (RequireBriefOpen)

    $shows->(qr/Type SQL/);
    syswrite $keys, "SELEKT 1\n";
    ok($shows->(qr/ERROR 1064/), 'a mistake is reported');
    syswrite $keys, "INSERT INTO orders (id) VALUES (6 * 7);\n";
    ok($shows->(qr/\+ id=42 /), 'typed SQL is shown as a change');

    my $client = Canald::Client->new(port => $shows->(qr/"127\.0\.0\.1", (\d+)/));
    $client->login;
    $client->subscribe;
    is_deeply(
        $client->wait_for_ids(5),
        [ 1, 2, 1, 2, 42 ],
        "the user's own client gets every change"
    );

    syswrite $keys, "\cD";
    is($demo->finish, 0, 'Ctrl-D ends it');
    close $keys;
};

is_deeply([ glob "$tmp/*" ], [], 'no files are left');
done_testing;
