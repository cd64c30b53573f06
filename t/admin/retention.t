# What check, status and the metrics say of a source that purges by size, or from outside.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Hosted;
use Canald::Operator;
use Canald::Start;
use Test::More;

# A status is kept for some seconds, so each state of the source gets a new daemon.
sub reports ($source, %settings) {
    my $canald = start_canald(source => $source, instance => \%settings);
    my $log    = await_status($canald, 'the backlog', sub { $_->{log}{has_cursor} })->{log};
    return {
        log     => $log,
        check   => $canald->ctl('check', 'example')->{out},
        status  => shown($canald, 'example')->{out},
    };
}

# The metrics have the figures of the source's binlog only while the consumer lags.
sub room_in_metrics ($db) {
    my $canald = start_canald(from_here($db), metrics => 1);
    $db->connection->sql('SET timestamp = 1700000000; CREATE TABLE late (id INT)');
    my $room = 1_048_576 - $db->position->{offset};
    return ok(
        wait_until(
            'the room in the metrics',
            sub { (scrape($canald)->{canald_instance_purge_room_bytes} // 0) == $room }
        ),
        'and so have the metrics'
    );
}

sub by_size ($db) {
    $db->sql('SET GLOBAL max_binlog_total_size = 1048576');
    my $r    = reports($db);
    my $room = 1_048_576 - $db->position->{offset};
    like(
        $r->{check},
        mentions('no time limit', '1048576 bytes', 'max_binlog_total_size'),
        'check names a limit on size'
    );
    is($r->{log}{room_bytes},                           $room, 'status has the room that is left');
    room_in_metrics($db);

    $db->sql('SET GLOBAL binlog_expire_logs_seconds = 604800');
    like(reports($db)->{status}, qr/after 7\b.* or .*B more is written/, 'a time is not promised alone');
    $db->sql('CREATE TABLE t (b BLOB) SELECT REPEAT(1, 9000) b; SET GLOBAL max_binlog_total_size = 8192');
    is(reports($db)->{log}{margin_ms}, 0, 'and no time is left once the limit is passed');
    return $db->sql('SET GLOBAL max_binlog_total_size = 0');
}

sub on_stand_ins ($db) {
    my $percona = { max_binlog_files => 10, max_binlog_size => 4096 };
    like(
        reports(Canald::Hosted->new($db, variables => $percona))->{check},
        mentions('40960 bytes', 'max_binlog_files'),
        q{Percona's count of files is a limit too}
    );
    my $r = reports(Canald::Hosted->new($db, variables => { rds_release_date => 20_240_131 }));
    like($r->{check},  qr/retention +unknown.*console/s, q{Aliyun's retention is unknown});
    like($r->{status}, qr/retention .*unknown/,          'also to status');
    return is($r->{log}{margin_ms}, undef, q{and the server's variables give no margin});
}

sub on_amazon ($db) {
    $db->sql(<<~'END');
        CREATE TABLE mysql.rds_configuration (name VARCHAR(100), value VARCHAR(100));
        INSERT INTO mysql.rds_configuration VALUES ('binlog retention hours', NULL), ('other', 1);
        CREATE PROCEDURE mysql.rds_show_configuration()
            SELECT name, value, 'a description' FROM mysql.rds_configuration;
        CREATE USER narrow IDENTIFIED BY 'canal';
        GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO narrow;
        GRANT SELECT ON shop.* TO narrow
        END
    like(
        reports($db)->{check},
        qr/^warning +retention .*hours is not set.*rds_set_configuration/ms,
        q{Amazon's default of no retention gets a warning}
    );
    $db->sql(q{UPDATE mysql.rds_configuration SET value = 72 WHERE name LIKE 'binlog%'});
    my $rds = Canald::Hosted->new($db, variables => { basedir => '/rdsdbbin/mysql-8.0.36.R2/' });
    my ($grant) = reports($rds, dbUsername => 'narrow')->{check} =~ /unknown.*?(GRANT SELECT ON mysql.*?);/s;
    ok($grant, 'an account that cannot read the setting is told so');

    $db->sql('GRANT EXECUTE ON PROCEDURE mysql.rds_show_configuration TO narrow');
    my $r = reports($rds, dbUsername => 'narrow');
    like($r->{check}, qr/\b72 hours.*^good +cursor .*\bstill\b/ms, 'the procedure serves');
    is($r->{log}{margin_ms}, 72 * 3_600_000, 'for the margin too');

    $db->sql('DROP PROCEDURE mysql.rds_show_configuration', $grant);
    return like(reports($rds, dbUsername => 'narrow')->{check}, qr/\b72 hours/,
        'as does the grant');
}

each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'shop');
        $_->($db) for \&by_size, \&on_stand_ins, \&on_amazon;
    },
    'mariadb118'
);
done_testing;
