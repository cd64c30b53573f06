# The test library itself: what other tests take on trust.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib $FindBin::Bin;
use Canald::Protobuf qw(decode encode);
use Canald::Test;
use IO::Socket::INET;
use Test::More;

subtest 'the codec, on bytes that canal sent' => sub {
    my $bytes = pack 'H*', join '', qw(0812 1001 5000 6254
        121a 0800 1004 1a026964 2001 2801 3000 420130 5207696e7428313129
        121e 0801 100c 1a0176 2000 2801 3000 4200 520d76617263686172283230303029
        1216 0802 1004 1a016e 2000 2801 3001 5207696e7428313129);
    my $change  = decode('RowChange', $bytes);
    my $columns = $change->{rowDatas}[0]{afterColumns};
    is_deeply(
        [ map { exists $_->{value} ? $_->{value} : 'absent' } @$columns ],
        [ 0, '', 'absent' ],
        'presence is kept'
    );
    is(encode('RowChange', $change), $bytes, 'encoding gives the same bytes');
    is(decode('Messages', pack 'H*', '08ffffffffffffffffff01')->{batch_id},
        -1, 'numbers are signed');
    like(eval { decode('Pair', "\x0a\x03\xed\xa0\x80") } // $@,
        qr/not UTF-8/, 'a surrogate is refused');
    like(eval { decode('Pair', "\x0a\x03a") } // $@, qr/cut off/, 'a short field is refused');
    is(
        Canald::Client::scramble('canal', pack 'H*', '0102030405060708'),
        '7de44690d8e53782cb61804a2455c284a3bbfb06',
        'the scramble'
    );
};

subtest 'the relay' => sub {
    my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 5);
    my $relay    = start_relay($listener->sockport);
    my $send     = sub ($bytes) {
        my $near = bless { socket => IO::Socket::INET->new($relay->address) }, 'Canald::Stream';
        $near->{far} = $listener->accept;
        print { $near->{far} } $bytes;
        return $near;
    };
    $relay->flip(at => 'cd');
    is($send->('abcdef')->read_bytes(6), 'abbdef', 'flips one byte');
    $relay->cut(after => 2);
    my $cut = $send->('abcdef');
    is_deeply([ map { scalar $cut->read_bytes($_) } 2, 1 ], [ 'ab', undef ], 'cuts after a count');
    $relay->stall(after => 3);
    my $stalled = $send->('abcdef');
    is($stalled->read_bytes(3),         'abc',   'passes what precedes a stall');
    is($send->('other')->read_bytes(5), 'other', 'and later connections');
    ok(!$stalled->readable(0), 'holds back the rest');
    $relay->resume;
    is($stalled->read_bytes(3), 'def', 'until it resumes');
    is($relay->faults,          3,     'counts its faults');
};

each_server sub ($server) {
    my $db = start_db($server, schema => 'shop', gtid => 1);
    is_deeply(
        $db->sql("DO 1; SELECT NULL, '', x'00ff0a', '雪'"),
        [ [ undef, '', "\0\xff\n", '雪' ] ],
        'values are exact'
    );
    like(
        eval { $db->sql('DO 1; SELECT * FROM absent') } // $@,
        qr/^ERROR 1146: /,
        'an error in any statement is fatal'
    );
    $db->sql('CREATE /* kept */ TABLE t (id INT); INSERT INTO t VALUES (1)');
    ok((grep { $_->{Info} =~ m{/\* kept \*/} } $db->events->@*), 'comments reach the log');
    is_deeply($db->replica->hashes('SELECT id FROM t'), [ { id => 1 } ], 'a replica follows');
    is($db->crash->start->value('SELECT id FROM t'), 1, 'a commit survives kill -9');
}, $ENV{CANALD_TEST_LONG} ? () : 'mariadb';

done_testing;
