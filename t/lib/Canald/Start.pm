# Settings that start an instance at a known position, so that a test need not race its first start.
#
# from_here($db, KEY => VALUE...)    options for start_canald: the source, its binlog's end as the start
#                                    position, and more of instance.properties
package Canald::Start;

use v5.30;
use warnings;
use experimental 'signatures';

use Exporter qw(import);

our @EXPORT = qw(from_here);

sub from_here ($db, %settings) {
    my $end = $db->position;
    return (
        source   => $db,
        instance => {
            'master.journal.name' => $end->{file},
            'master.position'     => $end->{offset},
            %settings
        }
    );
}

1;
