# What an instance demands of its source, and what canalctl check reports.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

use Canald::Start;

my $STARTED = qr/reading \S+ from/;

# Each remedy is run as it is printed.
sub grants ($db) {
    $db->sql(q{CREATE USER `o'hara` IDENTIFIED BY 'canal'});
    my $canald = start_canald(source => $db, instance => { dbUsername => "o'hara" });
    for my $privilege ('REPLICATION CLIENT', 'REPLICATION SLAVE', 'SELECT') {
        my ($grant) = $canald->wait_for_log(qr/\bGRANT $privilege ON/) =~ /(GRANT .*?);/;
        is($grant, "GRANT $privilege ON *.* TO 'o''hara'\@'%'", "a missing $privilege is named");
        $db->sql($grant);
        $canald->restart if $privilege ne 'SELECT';
    }
    ok($canald->wait_for_log($STARTED), 'the instance starts by itself once all is fixed');
    return;
}

sub roles ($db) {
    $db->sql(<<~'END');
        CREATE ROLE inner_role, outer_role;
        GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO inner_role;
        GRANT inner_role TO outer_role;
        CREATE USER actor IDENTIFIED BY 'canal';
        GRANT outer_role TO actor
        END
    $db->sql('SET DEFAULT ROLE outer_role ' . ($db->is_mariadb ? 'FOR' : 'TO') . ' actor');
    my $canald = start_canald(source => $db, instance => { dbUsername => 'actor' });
    $canald->wait_for_log($STARTED);
    unlike($canald->log_text, qr/\bGRANT\b/, 'privileges that come through roles count');
    return;
}

sub settings ($db) {
    $db->sql(q{SET GLOBAL binlog_format = 'MIXED', GLOBAL binlog_row_image = 'MINIMAL'});
    my $canald = start_canald(
        source   => $db,
        instance => { 'binlog.format' => 'ROW', 'binlog.image' => 'FULL, NOBLOB' }
    );
    like(
        $canald->wait_for_log(qr/binlog_format=MIXED/),
        qr/SET GLOBAL binlog_format = 'ROW'/,
        'a format that is not allowed is refused'
    );
    my $check = $canald->ctl('check', 'example');
    isnt($check->{status}, 0, 'check fails too');
    like($check->{out}, qr/binlog_row_image=MINIMAL/, 'and goes on to the next fault');
    unlike($canald->log_text, $STARTED, 'nothing is read meanwhile');

    $canald->configure(
        'example',
        'binlog.format' => 'ROW,MIXED',
        'binlog.image'  => 'FULL, minimal'
    );
    $canald->restart->wait_for_log($STARTED);
    like($canald->log_text, qr/binlog_format=MIXED/, 'an allowed one gets a warning');
    isnt($canald->ctl('check', 'example')->{status}, 0, 'and check foretells the stop at a statement');
    $canald->configure('example', 'binlog.format' => undef, 'canald.missing.rows.ignore' => '.*');
    ok($canald->restart->wait_for_log($STARTED), 'where statements may pass, any format is read');
    $db->sql(q{SET GLOBAL binlog_format = 'ROW', GLOBAL binlog_row_image = 'FULL'});
    return;
}

sub report ($db) {
    $db->sql('CREATE TABLE a (n INT); CREATE TABLE b (n INT); CREATE VIEW v AS SELECT 1');
    $db->sql(
        'SET GLOBAL '
            . (
            $db->name eq 'mysql57' ? 'expire_logs_days = 2' : 'binlog_expire_logs_seconds = 172800'
            )
    );
    my $canald = start_canald(
        instances => {
            example => { source => $db, 'filter.regex' => 'shop\..*' },
            astray  => { source => $db, 'filter.regex' => 'shoop\..*' }
        }
    );
    like($canald->wait_for_log(qr/ warning .*filter.*no table/),
        qr/astray.*shoop/, 'a filter that matches no table gets a warning');
    $canald->wait_for_log($STARTED, 2);
    my $check = $canald->ctl('check', 'example');
    is($check->{status}, 0, 'a sound source passes the check') or diag $check->{out};
    like($check->{out}, qr/^good +tables .*\b2 of \d+: shop\.a, shop\.b$/m,
        'which lists the tables');
    like($check->{out}, qr/^good +retention .*\b48 hours/m,               'and the retention');
    like($check->{out}, qr/^good +cursor .*\bstill\b/m,                   'and finds the cursor');

    $canald->stop;
    $db->sql('INSERT INTO a VALUES (1); FLUSH BINARY LOGS');
    $db->purge_logs;
    like($canald->start->findings, qr/^failed cursor: .*no longer.*purged/m,
        'a cursor that was purged is reported');
    return;
}

each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'shop');
        $_->($db) for \&report, \&settings, \&grants, $server eq 'mysql57' ? () : \&roles;
    }
);

each_server(
    sub ($server) {
        my $db      = start_db($server, options => ['--binlog-ignore-db=private']);
        my $replica = $db->replica(options => [qw(--log-slave-updates=OFF --binlog-checksum=NONE)]);
        my $canald =
            start_canald(source => $db, instance => { 'standby.address' => $replica->address });
        my $out = $canald->ctl('check', 'example')->{out};
        like($out, qr/logged databases .*\bbut private/,
            'check names a database that is not logged');
        like(
            $out,
            qr/standby log_\w+_updates.*a replica/,
            'a standby that does not log what it gets'
        );
        like($out, qr/standby binlog_checksum.*NONE/, 'and a binlog without checksums');

        $replica->stop;
        like(
            $canald->ctl('check', 'example')->{out},
            qr/standby connection.*cannot connect/,
            'a standby that is down is reported'
        );
    },
    qw(mariadb mysql84)
);

each_server(
    sub ($server) {
        my $canald = start_canald(source => start_db($server, binlog => 0));
        like($canald->wait_for_log(qr/log_bin=OFF/), qr/option file/,
            'a source needs a binary log');
    },
    qw(mariadb mysql84)
);
done_testing;
