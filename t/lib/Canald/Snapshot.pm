# What the tests of snapshots share. A run is { db, canald, client }.
#
# start_run(DB, KEY => VALUE...)    a daemon with those instance settings, and its client
# snapshot(RUN, ARGUMENT...)        canalctl snapshot's result in JSON; dies if it fails
# snapshot_state(RUN, ID)           that snapshot, from the list
# drain(RUN)                        the entries through a row that it writes to the table "mark"
# drain_snapshot(RUN, ID, CODE?)    the entries until that snapshot has ended; CODE runs meanwhile
# take_snapshot(RUN, ARGUMENT...)   requests one, and drains it
# fill(DB, TABLE, COUNT, VALUES)    adds COUNT rows; VALUES may use n, which counts from 1
package Canald::Snapshot;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp     qw(croak);
use Exporter qw(import);
use JSON::PP qw(decode_json);

use Canald::Test;

our @EXPORT = qw(start_run snapshot snapshot_state drain drain_snapshot take_snapshot fill);

sub start_run ($db, %settings) {
    $db->sql('CREATE TABLE IF NOT EXISTS mark (id INT PRIMARY KEY AUTO_INCREMENT)');
    my $canald = start_canald(source => $db, instance => \%settings, metrics => 1);
    return { db => $db, canald => $canald, client => $canald->client };
}

sub snapshot ($run, @arguments) {
    my $result = $run->{canald}->ctl(qw(--json snapshot example), @arguments);
    croak "canalctl snapshot @arguments: $result->{err}" if $result->{status} != 0;
    return decode_json($result->{out});
}

sub snapshot_state ($run, $id) {
    return (grep { $_->{id} == $id } $run->{canald}->snapshots->@*)[0];
}

sub _is_marker_row ($entry, $id) {
    return ($entry->{header}{tableName} // '') eq 'mark' && grep { $_ == $id } ids_of([$entry])->@*;
}

sub drain ($run) {
    $run->{db}->sql('INSERT INTO mark VALUES (NULL)');
    my ($id, $at) = ($run->{db}->value('SELECT LAST_INSERT_ID()'), 0);
    my $has_passed = sub ($all) {
        $at++ while $at < @$all && !_is_marker_row($all->[$at], $id);
        return $at < $#$all;
    };
    my $entries = $run->{client}->entries_until($has_passed, ack => 1);
    return [ grep { ($_->{header}{tableName} // '') ne 'mark' } @$entries ];
}

# A restart forgets the snapshots that are done.
sub drain_snapshot ($run, $id, $meanwhile = sub { }) {
    my @entries;
    wait_until(
        "the end of snapshot $id",
        sub {
            $meanwhile->();
            my $batch = $run->{client}->get(10_000);
            $run->{client}->ack_all;
            push @entries, $batch->{entries}->@*;
            (snapshot_state($run, $id) // { ended => 1 })->{ended};
        }
    );
    return [ @entries, drain($run)->@* ];
}

sub take_snapshot ($run, @arguments) {
    return drain_snapshot($run, snapshot($run, @arguments)->{id});
}

sub fill ($db, $table, $count, $values) {
    my $digits = join ' UNION ALL ', map { "SELECT $_ d" } 0 .. 9;
    my @places = 0 .. length($count - 1) - 1;
    my $sum    = join ' + ', 1, map { 10**$_ . " * p$_.d" } @places;
    my $from   = join ', ',  map { "($digits) p$_" } @places;
    return $db->sql(
        "INSERT INTO $table SELECT $values FROM (SELECT $sum n FROM $from) n WHERE n <= $count");
}

1;
