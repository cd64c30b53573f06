# Each thing that mining needs of DM8 is checked by canalctl and by the daemon.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Test::More;

sub parameter ($name, $value) {
    return [ $name, qr/$name/, "SP_SET_PARA_VALUE(1, '$name', $value)" ];
}

# A name, what the complaint says, and the statements that break it.
my @FIXED_BY_SQL = (
    [ 'archive mode',  qr/archiv/i,     'STANDIN SET ARCH_MODE 0', 'STANDIN SET DESTINATIONS 0' ],
    [ 'a destination', qr/archiv/i,     'STANDIN SET DESTINATIONS 0' ],
    [ 'the package',   qr/DBMS_LOGMNR/, 'STANDIN SET PACKAGE 0' ],
    [ 'EXECUTE',       qr/EXECUTE/,     'REVOKE EXECUTE ON DBMS_LOGMNR FROM CANAL' ],
    [ 'VTI',           qr/VTI/,         'REVOKE VTI FROM CANAL' ],
    [ 'SOI',           qr/SOI/,         'REVOKE SOI FROM CANAL' ],
    (map { parameter(RLOG_APPEND_LOGIC => $_) } 0, 1, 3, 4),
    parameter(RLOG_IGNORE_TABLE_SET => 0),
    parameter(RLOG_LLOG_COMPRESS    => 1),
);

sub check ($canald) {
    my $result = $canald->ctl('check', 'example');
    return $result->{status}, $result->{out} . $result->{err};
}

sub remedies ($report) {
    return $report =~ /\b((?:ALTER DATABASE|GRANT|(?:CALL )?SP_[A-Z_]+ ?\()[^;\n]*);/g;
}

subtest 'a server that is ready' => sub {
    my $db = new_dm8(RLOG_LLOG_COMPRESS => undef, UNICODE_FLAG => 0);
    my ($status, $report) = check(canald_for($db));
    is($status, 0, 'passes, though it lacks a parameter') or diag $report;
};

for my $case (@FIXED_BY_SQL) {
    my ($name, $complaint, @break) = @$case;
    subtest "$name: $break[0]" => sub {
        my $db = new_dm8();
        $db->sql(@break);
        my $canald = canald_for($db);
        my ($status, $report) = check($canald);
        isnt($status, 0, 'check fails');
        ok($canald->start->wait_for_log(qr/(?:stopped|error|warn).*$complaint/i),
            'so does the daemon');
        $db->sql(remedies($report));
        ($status, $report) = check($canald);
        is($status, 0, 'the SQL that it printed fixes it') or diag $report;
    };
}

for my $case (
    [ 'the encoding',     qr/UTF-?8/,      { IGNORE_CHARACTER_CODE => 1 } ],
    [ 'indicator width',  qr/SQLLEN/,      { NARROW_INDICATORS     => 1 } ],
    [ 'MPP',              qr/MPP/,         { MPP_INI               => 1 } ],
    [ 'a missing driver', qr/NO SUCH/,     {}, 'canald.dm8.driver' => 'NO SUCH' ],
    [ 'the password',     qr/[Pp]assword/, {}, dbPassword          => 'wrong-secret' ],
    )
{
    my ($name, $complaint, $settings, %keys) = @$case;
    subtest $name => sub {
        my $canald = canald_for(new_dm8(%$settings), %keys);
        my ($status, $report) = check($canald);
        isnt($status, 0, 'check fails');
        like($report, $complaint, 'and says why');
        ok($canald->start->wait_for_log($complaint), 'so does the daemon');
        unlike($report . $canald->log_text, qr/wrong-secret/, 'neither shows a password');
    };
}

subtest 'on every connect' => sub {
    my $db     = new_dm8();
    my $canald = follow($db);
    $db->set(RLOG_IGNORE_TABLE_SET => 0)->sql('STANDIN DROP CONNECTIONS');
    like($canald->wait_for_stop, qr/RLOG_IGNORE_TABLE_SET/, 'the daemon checks again');
};

subtest 'redo log that was written at a lower level' => sub {
    my $db     = new_dm8();
    my $canald = follow($db)->stop;
    $db->sql(insert(1));
    $db->set(RLOG_APPEND_LOGIC => 1)->sql('DELETE FROM APP.T');
    $db->set(RLOG_APPEND_LOGIC => 2);
    like($canald->start->wait_for_stop, qr/APP\.T/, 'stops the instance');
};

done_testing;
