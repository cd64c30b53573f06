# MariaDB shows some UUIDs that it was given as bytes with a value that does not find their row.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Snapshot;
use Canald::Verify;
use Test::More;

my $db   = start_db('mariadb', schema => 'shop');
my $copy = copy_in('mysql', $db);
my %keys = (bytes => 'UNHEX(MD5(seq))', v7 => q{INSERT(INSERT(MD5(seq), 13, 1, '7'), 17, 1, '9')});
for my $name (keys %keys) {
    my $table = "CREATE TABLE $name (k UUID, id INT, PRIMARY KEY (k, id))";
    $db->sql($table, "INSERT INTO $name SELECT $keys{$name}, seq FROM seq_1_to_600");
    $copy->{sql}->($table);
}

my $run    = start_run($db, 'canald.snapshot.chunk.rows' => 20);
my $result = verify($run->{canald}, $copy, qw(shop.* --looks 0 --list 1));
for my $name (sort keys %keys) {
    is($result->{tables}{$name}{missing}, 600, "verify misses no row of $name");
    my @ids = map { $_->{id} } rows_of(take_snapshot($run, "shop.$name"))->@*;
    is_deeply([ sort { $a <=> $b } @ids ], [ 1 .. 600 ], 'nor does a snapshot');
}
my $sampled = verify($run->{canald}, $copy, qw(shop.v7 --looks 0 --sample 5))->{tables}{v7}{sampled};
is($sampled, 5, 'UUIDs of a version are still a key');

done_testing;
