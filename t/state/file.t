# The state directory: its lock, its privacy, damage and the way back, and released formats.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

my $db = start_db('mariadb', schema => 'shop', annotate => 0);
$db->sql(q{CREATE TABLE t (id INT PRIMARY KEY); SET PASSWORD FOR canal@'%' = PASSWORD('s3cr3t-pw')});
my $canald = start_canald(source => $db, instance => { dbPassword => 's3cr3t-pw' });
my $dir    = $canald->state_dir;
my $file   = "$dir/state.db";
my $client = $canald->client;
$db->sql('ALTER TABLE t ADD old INT');
$db->insert('t', 1);
$client->wait_for_ids(1);
$client->ack_all;

my $second = Canald::Daemon->new(source => $db, server => { 'canald.state.dir' => $dir });
$second->launch;
is($second->finish, 69, 'a second daemon on the same state is refused');
like($second->log_text, mentions($dir, 'in use'), 'by name');

my @files = grep { -f } glob "$dir/*";
is_deeply([ grep { (stat)[2] & oct 77 } $dir, @files ], [], 'the state is private to its user');
is_deeply([ grep { run([ 'gunzip', '-cf', $_ ])->{out} =~ /s3cr3t/ } @files ],
    [], 'and holds no password');
$canald->stop;
$db->sql('INSERT INTO t VALUES (2, 5); ALTER TABLE t DROP old');

sub changed ($bytes, $offset, $with) {
    substr $bytes, $offset, length $with, $with;
    return $bytes;
}

my $good   = read_file($file);
my %damage = (
    'a newer format'   => [ changed($good, 60, pack 'N', 99), qr/format 99/ ],
    'noise'            => [ 'x' x 8192,                       qr/is damaged/ ],
    'a zeroed page'    => [ changed($good, 4096, "\0" x 4096), qr/is damaged/ ],
    'a lost end'       => [ substr($good, 0, 9000),           qr/is damaged/ ],
    'no bytes at all'  => [ '',                               qr/is damaged/ ],
    'another database' => [ changed($good, 68, 'else'),       qr/not canald's/ ],
    'a changed digit'  => [ $good =~ s/ offset=(\d)/' offset=' . ($1 % 9 + 1)/ger, qr/is damaged/ ],
    'a changed name'   => [ $good =~ s/old/odd/gr,            qr/is damaged/ ],
);
for my $name (sort keys %damage) {
    my ($bytes, $message) = $damage{$name}->@*;
    write_file($file, $bytes);
    $canald->launch;
    is($canald->finish, 74, "$name is refused");
    like($canald->log_text, qr/\Q$file\E.*$message/, 'by name');
    ok(read_file($file) eq $bytes, 'and left as it is');
}

mkdir "$dir/damaged" or die "mkdir: $!\n";
rename "$dir/$_", "$dir/damaged/$_" for qw(state.db state.db-wal state.db-shm);
$canald->launch;
is($canald->finish, 74, 'a missing file is not made anew');
is(run([ 'gunzip', '-k', "$file.gz" ])->{status}, 0, 'its copy unpacks');
$canald->start;
is_deeply(
    $canald->client(subscribe => 0)->wait_for_rows(1),
    [ { id => 2, old => 5 } ],
    'and has the position, the schema history and the subscription'
);
$canald->stop;

$good = read_file($file);
$canald->start;
$canald->client(subscribe => 0)->wait_for_rows(1);
open my $handle, '+<:raw', $file or die "$file: $!\n";
print {$handle} $good =~ s/old/odd/gr;
close $handle or die "$file: $!\n";
$canald->stop;
like($canald->log_text, mentions('state.db.gz', 'checksum'),
    'damage under a running daemon is noticed');
like(run([ 'gunzip', '-c', "$file.gz" ])->{out}, qr/old/, 'and does not spread to the copy');

done_testing;
