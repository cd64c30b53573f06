# canal-cat, and with it the C client, against the real daemon.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Digest::SHA qw(sha1 sha1_hex);
use JSON::PP    qw(decode_json);
use Test::More;

my $db = start_db('mariadb', schema => 'shop', annotate => 0);
$db->sql(map { "CREATE TABLE $_ (id INT PRIMARY KEY, v LONGTEXT)" } qw(t other));
my $canald = start_canald(
    source => $db,
    server => { 'canal.user' => 'reader', 'canal.passwd' => sha1_hex(sha1('s3cret')) }
);

sub cat (%given) {
    my %how = (port => $canald->port, password => 's3cret', destination => 'example', %given);
    my @command =
        (build_dir() . '/protocol/canal-cat', qw(--user reader), ($how{options} // [])->@*);
    return run(
        [
            ($how{wrapper} // [])->@*, @command, '127.0.0.1', $how{port},
            $how{destination},         'shop\.t'
        ],
        env => { CANAL_PASSWORD => $how{password} }
    );
}

sub fails ($result, $reason, $name) {
    return like("$result->{status} $result->{err}", qr/^1 canal-cat: .*$reason/, $name);
}

is_deeply(cat(options => [qw(--idle 1)]), { status => 0, out => '', err => '' }, 'ends when idle');

$db->insert('other', 1);
$db->sql(
    q{INSERT INTO t VALUES (1, NULL); UPDATE t SET v = CONCAT('雪 ', CHAR(27)); DELETE FROM t});
is(cat(options => [qw(--rows 3)])->{out} =~ s/  [-\d]+ [:\d]+  bin\.\d+:\d+$//mgr,
    <<~'END', 'prints a diff');
    INSERT shop.t
    + id=1 v=NULL
    UPDATE shop.t
    - id=1 v=NULL
    + id=1 v="雪 \x1b"
    DELETE shop.t
    - id=1 v="雪 \x1b"
    END

$db->sql(q{INSERT INTO t VALUES (2, CONCAT(CHAR(0), REPEAT('x', 5000000)))});
fails(
    cat(wrapper => [ 'sh', '-c', 'exec "$@" >/dev/full', 'sh' ]),
    qr/cannot write/,
    'stops when it cannot print'
);
my @rows = map { decode_json($_)->{data}->@* } split /\n/,
    cat(options => [qw(--json --rows 1)])->{out};
is_deeply([ map { $_->{id} } @rows ],
    [2], 'what it printed is gone, and what it could not comes again');
ok($rows[0]{v} eq "\0" . 'x' x 5_000_000, 'a large value with a NUL is whole in JSON');

fails(cat(password    => 'wrong'),     qr/refused: auth failed/,   'a wrong password');
fails(cat(destination => 'absent'),    qr/refused: .*absent/,      'an unknown destination');
fails(cat(port        => free_port()), qr/cannot connect/,         'a closed port');
fails(cat(port        => $db->port),   qr/not canal's protocol/,   q{the database's port});
is(cat(options => [ '--rows', $_ ])->{status}, 64, "--rows '$_' is refused")
    for '', '0', '-1', '1x';

done_testing;
