# The manual explains every code with which an instance can stop, and refers to no missing page.
# The files, functions and members that the documentation names exist.
# What it tells those who come from canal to set has the effect that it says.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use File::Find;
use List::Util qw(any uniq);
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

# The files and folders of the tree, as paths from its top.
my @tree = map { s{.*/}{}r } glob "$top/*";
find({ wanted => sub { push @tree, substr $_, length "$top/" }, no_chdir => 1 },
    map { "$top/$_" } qw(.ci conf man protocol scripts server t));
my @c_files = grep { /\.[ch]\z/ } @tree;

# A text may leave out a path's first folders, as in "row/decoder.h".
my %is_path;
for my $path (@tree) {
    my @parts = split m{/}, $path;
    $is_path{ join '/', @parts[ $_ .. $#parts ] } = 1 for keys @parts;
}

# The words of a text that are source files, or that begin with a top folder of the tree. A name of
# one letter is a schema, as in the table d.t.
sub paths_in ($text) {
    my @words = map { s/\.+\z//r } $text =~ s/\\&//gr =~ m{[\w.*/-]+}g;
    return grep { m{\A\w[\w/-]+\.(?:[cht]|mk|p[lm])\z} || m{\A(?:\.ci|man|protocol|scripts|server|t)/} } @words;
}

sub path_exists ($path) {
    return 1 if $path =~ /\bNAME\b/;    # stands for a new source or output
    return scalar(() = glob "$top/$path*") if $path =~ /\*/;
    $path =~ s{/\z}{};
    return any { $is_path{"$path$_"} } '', '.t', '.c';    # a test or a program goes by its bare name
}

sub comments_of ($file) {
    my @tokens = read_file("$top/$file") =~ m{ "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | /\*.*?\*/ | //[^\n]* }gsx;
    return join "\n", map { s{\A/[*/]|\*/\z}{}gr } grep { m{\A/} } @tokens;
}

sub functions_in (@files) {
    return map { read_file("$top/$_") =~ /^\w[^(\n=]*?(\w+)\([^;{]*^\{/mg } @files;
}

subtest 'the paths that are named exist' => sub {
    my %text = map { $_ => read_file("$top/$_") } 'README.md', 't/README', map { "man/$_" } @pages;
    $text{$_} = comments_of($_) for @c_files;
    my @missing;
    for my $file (sort keys %text) {
        push @missing, map { "$file: $_" } grep { !path_exists($_) } uniq paths_in($text{$file});
    }
    is(join("\n", @missing), '', 'in the READMEs, the manual and the C comments');

    my $folders = join '|', map { m{\At/(\w+)\z} } @tree;
    my @tests   = map { m{(?<![\w/])(?:$folders)/[\w*/-]+(?:\.\w+)?}g } @text{ 'README.md', 't/README' };
    is(join(' ', grep { !path_exists("t/$_") } @tests), '', 'and the tests named without their t/');
};

subtest 'the tour follows the code' => sub {
    my %page    = map { $_ => read_file("$top/man/canald-$_.7") } qw(architecture extending);
    my %defined = map { $_ => 1 } functions_in(grep { !m{\At/} } @c_files);
    for my $name (sort keys %page) {
        my @functions = ($page{$name} =~ /\bFn (\w+)/g, $page{$name} =~ /(\w+)\(\)/g);
        is(join(' ', grep { !$defined{$_} } @functions), '', "canald-$name(7) names functions that exist");
        is(join(' ', grep { !path_exists($_) } $page{$name} =~ m{\bPa (\S+/)\s}g), '', 'and folders that exist');
    }

    my @steps = $page{architecture} =~ /^\.It Pa (.*?)(?=^\.(?:It|El))/msg;
    my @misplaced;
    for my $step (grep { /^\.Fn/m } @steps) {
        my @files = paths_in($step =~ s/\n.*//sr);
        my %here  = map { $_ => 1 } functions_in(grep { $is_path{$_} } @files);
        push @misplaced, map { "$_ in @files" } grep { !$here{$_} } $step =~ /^\.Fn (\w+)/mg;
    }
    cmp_ok(scalar @steps, '>', 30, 'the steps of the tour are found');
    is(join("\n", @misplaced), '', 'and each function is in the file of its step');

    my $headers = join '', map { read_file("$top/$_") } grep { m{\Aserver/.*\.h\z} } @c_files;
    my %section = $page{extending} =~ /^\.Ss struct (\w+)\n(.*?)(?=^\.S[hs] )/msg;
    cmp_ok(scalar keys %section, '>', 5, 'the tables of functions are found');
    for my $tag (sort keys %section) {
        my ($body) = $headers =~ /^struct $tag \{(.*?)^\};/ms;
        $body =~ s{/\*.*?\*/}{}gs;
        my @members   = map { /\(\*(\w+)\)/ ? $1 : /(\w+)\s*\z/ } split /;/, $body;
        my @described = map { split / , / } $section{$tag} =~ /^\.It Va (.*)/mg;
        is_deeply([ sort @described ], [ sort @members ], "each member of struct $tag is described, and no other");
    }
};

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
