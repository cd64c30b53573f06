# What the DM8 tests import: all of Canald::Test, and the following.
#
# new_dm8(SETTING => VALUE...)     a Canald::Dm8 with the table APP.T (ID INT PRIMARY KEY, C VARCHAR)
# canald_for($db, KEY => VALUE...) a Canald::Daemon that has not been started. It polls often. The
#                                  keys server, env and wrapper are the daemon's own options
# follow($db, KEY => VALUE...)     one that has started and has its position
# insert(ID...)                    a statement that inserts those into APP.T
# ids_through($client, ID)         acknowledges and returns each row's ID, until that one has come
# each_view(CODE)                  runs CODE->(SETTING => VALUE) for the view with SEQ, where a
#                                  condition on XID works, and for the one without either
package Canald::Dm8Test;

use v5.30;
use warnings;
use experimental 'signatures';

use Exporter   qw(import);
use List::Util qw(any);
use Test::More;

use Canald::Dm8;
use Canald::Test;

our @EXPORT = (qw(new_dm8 canald_for follow insert ids_through each_view), @Canald::Test::EXPORT);

sub new_dm8 (%settings) {
    my $db = Canald::Dm8->new(schema => 'APP', set => \%settings);
    $db->sql('CREATE TABLE APP.T (ID INT PRIMARY KEY, C VARCHAR(32767))');
    return $db;
}

sub canald_for ($db, %keys) {
    my %options = map { $_ => delete $keys{$_} } qw(server env wrapper);
    return Canald::Daemon->new(%options,
        instance => { $db->settings, 'canald.dm8.poll.ms' => 10, %keys });
}

sub follow ($db, %keys) {
    my $canald = canald_for($db, %keys)->start;
    $db->wait_for_reader;
    $canald->wait_for_log(qr/\] starting (?:at|from) /);    # the search for a start mines too
    return $canald;
}

sub insert (@ids) {
    return 'INSERT INTO APP.T (ID) VALUES ' . join ', ', map { "($_)" } @ids;
}

sub ids_through ($client, $last) {
    my @ids;
    push @ids, map { $_->{ID} } $client->wait_for_rows(1, ack => 1)->@*
        until any { $_ eq $last } @ids;
    return \@ids;
}

sub each_view ($code) {
    subtest('without SEQ' => $code, SEQ => 0);
    subtest('with SEQ'    => $code, SEQ => 1, XID_CONDITION => 'WORKS');
    return;
}

1;
