# The Flink job of canald-kafka(7), on a snapshot followed by changes and then by repeats, ends with
# the aggregate that the source has.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8;
use Canald::Kafka;
use Canald::Operator;
use File::Copy qw(copy);
use Test::More;


my ($settings, $job) = read_file(source_dir() . '/man/canald-kafka.7') =~
    /^\.Sh\sFLINK\n .*? ^\.Bd\N*\n (.*?) ^\.Ed .*? ^\.Bd\N*\n (.*?) ^\.Ed/msx;
my ($AGGREGATE) = $job =~ /^(SELECT .*);/ms;
my @flink       = java_command('flink', source_dir() . '/t/support/clients/kafka/Job.java');
my $kafka       = start_kafka();

sub insert ($db, @ids) {
    my @rows = map {
        sprintf q{(%d, %s, %d.%02d, '2026-01-02 03:04:05.%03d')}, $_,
            (q{'east'}, q{'西部'}, q{'"north"'}, 'NULL')[ $_ % 4 ], $_ * 7, $_ % 100, $_
    } @ids;
    return $db->sql('INSERT INTO shop.orders VALUES ' . join ', ', @rows);
}

sub wait_for_id ($topic, $id, $times) {
    my $has_come = sub {
        $times <= grep { /"id":"$id"/i } map { @$_ } values $kafka->messages($topic)->%*;
    };
    return wait_until("row $id in $topic", $has_come);
}

sub wait_until_confirmed ($canald) {
    return await_status($canald, 'the ring to empty', sub { !$_->{ring}{entries} });
}

# Returns the job for that source.
sub publish ($topic, $db, %keys) {
    $db->sql( 'CREATE TABLE shop.orders (id BIGINT PRIMARY KEY, region VARCHAR(20), '
            . 'amount DECIMAL(12, 2), placed TIMESTAMP(3))');
    insert($db, 1 .. 300);
    my $canald = start_canald(
        server   => { $kafka->settings },
        instance => {
            $settings =~ /^(\S+) = (.*)/mg, %keys,
            'canal.mq.topic'             => $topic,
            'canald.snapshot.chunk.rows' => 70
        }
    );
    $kafka->wait_for_rows($topic, 300);
    wait_until_confirmed($canald);

    # Going back to this state is a crash that has lost all the progress since.
    $canald->stop;
    my $state = $canald->state_dir . '/state.db';
    copy($state, "$state.kept") or BAIL_OUT("$state: $!");
    my $xa = $db->isa('Canald::Database');    # its commit is a message too
    $db->sql(q{XA START 'x'}) if $xa;
    insert($db, 301 .. 340);
    $db->sql(q{XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'}) if $xa;
    $db->sql('ALTER TABLE shop.orders ADD remark VARCHAR(9)');
    $db->sql($_)
        for (
        'UPDATE shop.orders SET amount = amount + 1.25 WHERE id < 120',
        q{UPDATE shop.orders SET region = 'south' WHERE id > 100 AND id < 150},
        'UPDATE shop.orders SET region = NULL, amount = NULL WHERE id = 200',
        'UPDATE shop.orders SET id = id + 1000 WHERE id > 30 AND id < 50',
        'UPDATE shop.orders SET id = id + 1 WHERE id = 1049',
        'DELETE FROM shop.orders WHERE id > 280 AND id < 320',
        q{INSERT INTO shop.orders VALUES (999, 'east', 0.01, '2026-02-03 04:05:06.789', NULL)},
        );
    for my $times (1, 2) {
        copy("$state.kept", $state) or BAIL_OUT("$state: $!");
        $canald->start;
        wait_for_id($topic, 999, $times);
        wait_until_confirmed($canald);
        $canald->stop;
    }
    my $address = $kafka->address;
    return $job =~ s/kafka1:9092/$address/r =~
        s/'topic' = 'orders'/'topic' = '$topic', 'scan.bounded.mode' = 'latest-offset'/r;
}

sub lines (@rows) {
    return [
        sort map {
            join "\t",
                map { $_ // 'null' }
                @$_
        } @rows
    ];
}

# The stand-in has no GROUP BY.
sub aggregate (@rows) {
    my %groups;
    for my $row (@rows) {
        my ($region, $amount, $placed) = @$row;
        my $group = $groups{ $region // '' } //= [ $region, 0, 0, '' ];
        $group->[1]++;
        $group->[2] = sprintf '%.2f', $group->[2] + ($amount // 0);
        $group->[3] = $placed if $placed gt $group->[3];
    }
    return values %groups;
}

my $mysql = start_db((servers(qw(mysql84 mariadb)), 'mariadb')[0], schema => 'shop');
my $dm8   = Canald::Dm8->new(schema => 'SHOP');
$kafka->wait_until_up;
my $from_mysql = publish('mysql', $mysql, source => $mysql);
my $from_dm8   = publish('dm8',   $dm8,   $dm8->settings, 'canald.dm8.poll.ms' => 10);
$from_dm8 =~ s/\b(id|region|amount|placed)\b/\U$1/g;
my $careless = $from_mysql =~ s/'true'/'false'/r;

my $result = run(
    \@flink,
    input   => join("DROP TABLE orders;\n", $from_mysql, $from_dm8, $careless),
    timeout => 5 * patience()
);
is($result->{status}, 0, 'the jobs run') or diag $result->{err};
my (undef, @results) = map {
    [ sort map { s/(?<=\d)T(?=\d)/ /r } split /\n/ ]
} split /^result\n/m, $result->{out};
my $expected = lines($mysql->sql($AGGREGATE)->@*);
is(scalar @$expected, 5, 'there are five groups');
is_deeply($results[0], $expected, 'MySQL');
is_deeply(
    $results[1],
    lines(aggregate($dm8->sql('SELECT region, amount, placed FROM shop.orders')->@*)),
    'the DM8 stand-in'
);
ok(@{ $results[2] } && "@{ $results[2] }" ne "@$expected",
    'a job that expects no repeats goes wrong');

done_testing;
