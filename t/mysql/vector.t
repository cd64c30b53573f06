# VECTOR columns, which MySQL logs as a type of their own and MariaDB as a VARBINARY.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Snapshot;
use Canald::Verify;
use Test::More;

sub literal (@floats) { return q{X'} . unpack('H*', pack 'f<*', @floats) . q{'} }

sub delivered (@floats) {
    utf8::encode(my $text = pack 'f<*', @floats);
    return $text;
}

sub stream_and_copy ($db, $run) {
    my @long = map { $_ / 8 } 1 .. 100;
    my $rows = [ { id => 1, short => delivered(1, -2), wide => delivered(@long) } ];
    $db->sql('CREATE TABLE doc (id INT PRIMARY KEY, short VECTOR(2) NOT NULL, wide VECTOR(100))');
    $db->sql('CREATE VECTOR INDEX near ON doc (short) M=6 DISTANCE=cosine') if $db->is_mariadb;
    $db->sql(sprintf 'INSERT INTO doc VALUES (1, %s, %s)', literal(1, -2), literal(@long));
    my $entries = $run->{client}->entries_with_rows(1, ack => 1);
    is_deeply(rows_of($entries), $rows, 'a vector arrives as the bytes of its floats');
    is_deeply(
        [ $entries->[-2]{body}{rowDatas}[0]{afterColumns}[1]->@{qw(mysqlType sqlType)} ],
        [ 'vector(2)', 2004 ],
        'with its type'
    );
    is_deeply(rows_of(take_snapshot($run, 'shop.doc')), $rows, 'a snapshot gives the same');

    my $copy = copy_in('mysql', $db);
    $copy->{sql}->('CREATE TABLE doc LIKE shop.doc; INSERT INTO doc SELECT * FROM shop.doc');
    is(verify($run->{canald}, $copy, 'shop.doc')->{status}, 0, 'verify accepts an equal copy');
    $copy->{sql}->('UPDATE doc SET short = ' . literal(1, 2));
    return is_deeply(
        verify($run->{canald}, $copy, 'shop.doc')->{rows},
        ['differing doc 1 short'],
        'and finds another sign'
    );
}

sub indexes ($db, $run) {
    $db->sql(
        'CREATE TABLE keyed (v VECTOR(1) PRIMARY KEY)',
        'CREATE TABLE hashed (v VECTOR(800) NOT NULL UNIQUE)',
        'CREATE TABLE near (v VECTOR(1) NOT NULL, VECTOR KEY (v) M=4)',
        'ALTER TABLE near DROP INDEX v, MODIFY v VECTOR(2) NOT NULL',
        'ALTER TABLE near ADD VECTOR INDEX IF NOT EXISTS again (v) DISTANCE=euclidean',
        'INSERT INTO hashed VALUES (' . literal(1 .. 800) . ')',
        'INSERT INTO near VALUES (' . literal(3, 4) . ')',
        'INSERT INTO keyed VALUES ' . join(', ', map { '(' . literal($_) . ')' } 1 .. 5),
    );
    my @keys = map { delivered($_) } 1 .. 5;
    is_deeply(
        [ map { $_->{v} } $run->{client}->wait_for_rows(7, ack => 1)->@* ],
        [ delivered(1 .. 800), delivered(3, 4), @keys ],
        'every kind of index on a vector is followed'
    );
    return is_deeply(
        [ sort map { $_->{v} } rows_of(take_snapshot($run, 'shop.keyed'))->@* ],
        [ sort @keys ],
        'a vector may bound a chunk'
    );
}

each_server(
    sub ($server) {
        my $db  = start_db($server, schema => 'shop');
        my $run = start_run($db, 'canald.snapshot.chunk.rows' => 2);
        stream_and_copy($db, $run);
        indexes($db, $run) if $db->is_mariadb;
        my $unknown = phrase('not known');
        unlike($run->{canald}->log_text, qr/$unknown|catalog/, 'all DDL was understood');
    },
    qw(mariadb118 mysql96)
);
done_testing;
