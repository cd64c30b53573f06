# The commands that a stop's message gives, run as they are printed.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Operator;
use Test::More;
use Text::ParseWords qw(shellwords);

sub follow_remedy ($canald, $code, @expected) {
    my $line = $canald->start->wait_for_stop;
    like($line, qr/verify --repair.*\[$code\]/, "$code names a repair");
    my ($seek, $snapshot) = $line =~ /canalctl ((?:seek|snapshot) [^,]+)/g;
    for my $command ("$seek --yes", $snapshot) {
        my $result = $canald->ctl(shellwords($command));
        is($result->{status}, 0, "canalctl $command") or diag $result->{err};
    }
    my $client = $canald->client;
    my %seen;
    wait_until('all rows', sub { $seen{$_}++ for ids_of($client->get->{entries})->@*; keys %seen >= @expected });
    is_deeply([ sort keys %seen ], \@expected, 'and then the consumer has every row');
    $canald->stop;
    return;
}

sub test_remedies ($server) {
    my $db = start_db($server, schema => 'shop');
    $db->sql('CREATE TABLE t (id INT PRIMARY KEY)');
    my $canald = start_canald(source => $db)->stop;
    purge($db->insert('t', 1));
    follow_remedy($canald, 'position-purged', 1);

    my $writer = $db->connection;
    $writer->sql(q{XA START 'x'; INSERT INTO t VALUES (2); XA END 'x'; XA PREPARE 'x'});
    purge($db);
    $canald = start_canald(source => $db)->stop;
    $writer->sql(q{XA COMMIT 'x'});
    follow_remedy($canald, 'xa-missing', 1, 2);
    return skip_checks('for MySQL only') if $db->is_mariadb;

    my $other = start_db($server, schema => 'shop');
    $other->sql('CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (3)');
    follow_remedy($canald->configure('example', source => $other), 'source-changed', 3);
    return;
}

sub remove_from_index ($db, $file) {
    my $index = $db->stop->data_dir . '/bin.index';
    write_file($index, read_file($index) =~ s/^.*\Q$file\E\n//mr);
    $db->start;
    return;
}

# The file before the missing one ends with a rotate event, or with the server's shutdown.
sub test_missing_file ($server) {
    my $db = start_db($server, schema => 'shop', gtid => 1);
    $db->sql('CREATE TABLE t (id INT PRIMARY KEY)');
    my $make = sub { start_canald(source => $db, instance => { gtidon => 'true' })->stop };
    for my $end (sub { $db->sql('FLUSH BINARY LOGS') }, sub { $db->stop->start }) {
        $db->sql('DELETE FROM t');
        my ($listed, $unlisted) = map { $make->() } 1, 2;
        $end->();
        my $inside = $make->();
        my $file   = $db->insert('t', 1)->position->{file};
        $db->sql('FLUSH BINARY LOGS; INSERT INTO t VALUES (2)');
        unlink $db->data_dir . "/$file" or die "$file: $!\n";
        follow_remedy($listed, 'dump-refused',     1, 2);
        follow_remedy($inside, 'position-missing', 1, 2);
        remove_from_index($db, $file);
        follow_remedy($unlisted, 'position-missing', 1, 2);
    }
    return;
}

sub test_damaged_meta_dat ($server) {
    my $db     = start_db($server, schema => 'shop');
    my $canald = Canald::Daemon->new(source => $db);
    my @check  = (build_dir() . '/canald', '--check', '-c', $canald->dir);
    write_file($canald->dir . '/example/meta.dat', '{"clientDatas": [');
    like(run(\@check)->{err}, qr/canalctl seek example --time/, 'the remedy names the instance');
    $canald->ctl(qw(seek example --time), '1 hour ago', '--yes');
    is(run(\@check)->{status}, 0, 'and after that seek the file no longer matters');
    return;
}

each_server(\&test_remedies,     qw(mariadb mysql84));
each_server(\&test_missing_file, qw(mariadb mysql84));
each_server(\&test_damaged_meta_dat, 'mariadb');

done_testing;
