# The manual explains every code with which an instance can stop, and refers to no missing page.
# What it tells those who come from canal to set has the effect that it says.
use v5.30;
use warnings;
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use File::Find;
use List::Util qw(uniq);
use Test::More;

my $top = source_dir();
my @used;
find(sub { push @used, read_file($_) =~ /\b(?:error_fatal|fail_possibly_damaged)\([^,()]*,\s*"([^"]+)"/g if /\.[ch]\z/ },
    "$top/server");
my @explained = map { split / , / } read_file("$top/man/canald-errors.7") =~ /^\.It Sy (.*)/mg;
is_deeply([ sort @explained ], [ sort(uniq(@used)) ], 'canald-errors(7) has each code, and no other');

for my $page (glob "$top/man/*.[1-8]") {
    my @missing = grep { !-e "$top/man/$_" }
        map { tr/ /./r } read_file($page) =~ /\bXr ((?:canal|instance)\S* \d)/g;
    is("@missing", '', ($page =~ s{.*/}{}r) . ' refers to pages that exist');
}

my @pages = sort map { s{.*/}{}r } glob "$top/man/*.[1-8]";
is_deeply([ sort { $a cmp $b } read_file("$top/README.md") =~ m{^\| \[\S+\]\(man/(\S+)\)}mg ],
    \@pages, "the README's table lists every page");
is_deeply([ sort { $a cmp $b } read_file("$top/man/local.mk") =~ m{man/(\S+)}g ],
    \@pages, 'and every page is installed');

subtest 'the settings for a move from canal' => sub {
    my $page = read_file("$top/man/canald-from-canal.7");
    my %login = $page =~ /canal-python and the Spring starter need\n\.Ic (\S+) Ns = Ns Cm (\w+)/;
    my %zone  = $page =~ /image runs in Asia\/Shanghai.*?^\.Dl (\S+) = (\S+)$/ms;
    my $db    = start_db('mariadb', schema => 'shop');
    my %hash  = ('canal.passwd' => 'E3619321C1A937C46A0D8BD1DAC39F93B27D4458');    # of "canal"
    my $canald = start_canald(source => $db, server => { %hash, %login, %zone }, env => { TZ => 'UTC' });
    my $client = $canald->connection;
    is_deeply($client->login('', undef, password => 'canal'), {}, 'admit a password in clear text');
    $client->subscribe;
    $db->sql('CREATE TABLE visit (at TIMESTAMP NULL); INSERT INTO visit VALUES (FROM_UNIXTIME(86400))');
    is_deeply($client->wait_for_rows(1), [ { at => '1970-01-02 08:00:00' } ], "and give Shanghai's time");
    $canald->stop;
};

done_testing;
