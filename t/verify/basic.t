# canalctl verify finds each planted difference in a copy whose keys sort in another order, in each
# kind of target. CANALD_TEST_ROWS=1000000 makes the table that large.
use v5.30;
use warnings;
use experimental 'signatures';

use FindBin;
use lib "$FindBin::Bin/../lib";

use Canald::Verify;
use Test::More;

my $ROWS = $ENV{CANALD_TEST_ROWS} // 50_000;    # more keys than stay in memory
time_limit(0) if $ENV{CANALD_TEST_ROWS};

# The source sorts a before B, and the copies B before a.
sub code ($n) { return ($n % 2 ? 'B' : 'a') . $n }

sub filling ($concat, $numbers) {
    my $code = $concat->(q{CASE n % 2 WHEN 1 THEN 'B' ELSE 'a' END}, 'n');
    return
"INSERT INTO orders SELECT $code, n, n % 1000 / 4.0, ${\ $concat->(q{'née '}, 'n')} FROM $numbers";
}

my $COLUMNS = 'n INT, price DECIMAL(10,2), note VARCHAR(40)';
my $TABLE   = "CREATE TABLE orders (code VARCHAR(20) PRIMARY KEY, $COLUMNS)";
my $PIPES   = sub ($x, $y) { "$x || $y" };
my %FILLING = (
    mysql => filling(sub ($x, $y) { "CONCAT($x, $y)" }, "(SELECT seq n FROM seq_1_to_$ROWS) s"),
    postgresql => filling($PIPES, "generate_series(1, $ROWS) n"),
    sqlite     => filling($PIPES, "(SELECT value n FROM generate_series(1, $ROWS))"),
);

my $db = start_db(
    'mariadb',
    schema  => 'shop',
    binlog  => 0,
    options => [qw(--log-output=TABLE --long-query-time=0)]
);
my $canald = Canald::Daemon->new(source => $db, instance => { 'filter.regex' => 'shop\..*' });
$db->sql("$TABLE COLLATE utf8mb4_general_ci", $FILLING{mysql});

my ($middle, $end) = (int($ROWS / 4) * 2, $ROWS);
my @PLANTED = (
    [ "DELETE FROM orders WHERE code = 'B1'",              'missing orders B1' ],
    [ "DELETE FROM orders WHERE code = '${\ code($end)}'", 'missing orders ' . code($end) ],
    [ "INSERT INTO orders VALUES ('', 0, 0, '')",          'extra orders ' ],
    [ "INSERT INTO orders VALUES ('žž', 0, 0, '')",      'extra orders žž' ],
    [
        "UPDATE orders SET code = 'A20' WHERE code = 'a20'",
        'extra orders A20',
        'missing orders a20'
    ],
    [
        "UPDATE orders SET price = price + 0.01 WHERE code = 'a$middle'",
        "differing orders a$middle price"
    ],
    [ "UPDATE orders SET note = 'Née 30' WHERE code = 'a30'",  'differing orders a30 note' ],
    [ "UPDATE orders SET note = 'nee 32' WHERE code = 'a32'",   'differing orders a32 note' ],
    [ "UPDATE orders SET note = 'née 34 ' WHERE code = 'a34'", 'differing orders a34 note' ],
    [ "UPDATE orders SET price = NULL WHERE code = 'a1000'",    'differing orders a1000 price' ],
    [
        "UPDATE orders SET n = 90 - n, note = '' WHERE code IN ('a40', 'a50')",
        'differing orders a40 n,note',
        'differing orders a50 n,note'
    ],
);

sub measured ($copy, @arguments) {
    my ($began, $peak) = (now(), 0);
    my $run     = start_verify($canald, $copy, @arguments);
    my $process = $run->{process};
    my $ended   = sub {
        my $status = eval { read_file('/proc/' . $process->pid . '/status') } // '';
        $peak = $1 if $status =~ /^VmHWM:\s*(\d+)/m;
        return !$process->running;
    };
    wait_until('verify to end', $ended, 20 * patience());
    note sprintf '%d rows in %.1f s and %d kB', $ROWS, now() - $began, $peak;
    return { finish_verify($run)->%*, peak => $peak };
}

for my $kind (qw(mysql postgresql sqlite)) {
    subtest "a copy in $kind" => sub {
        my $copy = copy_in($kind, $db);
        $copy->{sql}->("$TABLE; $FILLING{$kind}");
        my $result = verify($canald, $copy, qw(--sample 50));
        is_deeply(
            [ $result->@{qw(status rows)}, $result->{tables}{orders}{rows} ],
            [ 0, [], { source => $ROWS, target => $ROWS } ],
            'a sample of a true copy agrees'
        ) or diag $result->{err};
        cmp_ok($result->{tables}{orders}{sampled}, '>=', 50, 'and has the size that was asked for');

        $copy->{sql}->(join ';', map { $_->[0] } @PLANTED);
        my $before = $copy->{path} && read_file($copy->{path});
        $db->sql(q{TRUNCATE mysql.slow_log; SET GLOBAL slow_query_log = 1});
        $result = measured($copy);
        $db->sql('SET GLOBAL slow_query_log = 0');
        my $most = $db->value('SELECT MAX(rows_examined) FROM mysql.slow_log');
        ok($most >= 10_000 && $most < 10_100, 'no query reads more than a range') or diag $most;
        is_deeply(
            $result->{rows},
            [ sort map { $_->@[ 1 .. $#$_ ] } @PLANTED ],
            'each planted difference is found, and no other'
        ) or diag $result->{err};
        is($result->{status}, 1, 'the exit code says so');
        is_deeply(
            { $result->{tables}{orders}->%{qw(result rows missing extra differing)} },
            {
                result    => 'different',
                rows      => { source => $ROWS, target => $ROWS },
                missing   => 3,
                extra     => 3,
                differing => 7
            },
            'and they are counted'
        );
        my ($row) = grep { $_->{key}{code} eq 'a1000' } $result->{objects}->@*;
        is_deeply(
            $row->{columns},
            { price => { source => 0, target => undef } },
            'with both values'
        );
        cmp_ok($result->{peak}, '<', 65_536, 'within 64 MB')
            if !skip_if_sanitized('sanitizers use memory of their own');
        ok(read_file($copy->{path}) eq $before, 'the file is as it was') if $before;

        is(verify($canald, $copy, qw(--depth count))->{status}, 0, 'the counts cannot show these');
        $copy->{sql}->('DELETE FROM orders WHERE n % 2 = 1');
        $result = verify($canald, $copy, qw(--depth count --looks 1));
        is_deeply(
            [ $result->{status}, $result->{tables}{orders}{rows}{target} ],
            [ 1,                 $ROWS / 2 + 1 ],
            'but they show a loss'
        );
        $result = verify($canald, $copy, qw(--sample 200 --looks 0 --list all));
        my @lost = map { /^missing orders B(\d+)/ } $result->{rows}->@*;
        ok(@lost > 40 && @lost < 160, 'a sample finds its share of that');
        ok((grep { $_ < $ROWS / 2 } @lost) && (grep { $_ > $ROWS / 2 } @lost),
            'all over the table');
    };
}

done_testing;
