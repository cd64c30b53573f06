# latin1 columns that hold another character set: the stream, snapshots and verify must agree.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Snapshot;
use Canald::Verify;
use Test::More;

# The stored bytes of each key, and its text. 丁 has a byte that Windows-1252 does not define.
my %UTF8 = (
    (map { $_ => $_ } qw(plain 中文 丁 🌊 naïve)),
    "caf\xe9"          => 'café',
    "\xe4\xb8\xad\xe6" => "ä¸\xc2\xadæ",    # cut short in its second character
);
my %GBK = ("\xba\xbc\xd6\xdd" => '杭州', "\x95\x5c" => '昞', plain => 'plain');

sub literal ($bytes) { return q{_latin1 X'} . unpack('H*', $bytes) . q{'} }

sub by_name ($entries) {
    return [ sort { $a->{name} cmp $b->{name} } rows_of($entries)->@* ];
}

sub types_of ($entries) {
    my ($row) = map { ($_->{body}{rowDatas} // [])->@* } @$entries;
    return [ map { $_->{mysqlType} } $row->{afterColumns}->@[ 0, 3 ] ];
}

# The table is made and filled as a program does that claims to speak latin1.
sub stream_and_snapshot ($run, $texts, $stored_label, $label) {
    my $labels = qq{('it''s', '$stored_label')};
    $run->{db}->connection->sql('SET NAMES latin1', <<~"END");
        CREATE TABLE t (kind ENUM$labels, name VARCHAR(20), note TEXT, tags SET$labels,
            PRIMARY KEY (kind, name)) CHARSET latin1 COLLATE latin1_bin
        END
    $run->{db}->sql(
        map { sprintf 'INSERT INTO t VALUES (2, %1$s, %1$s, 3)', literal($_) }
            sort keys %$texts
    );
    my @rows = map { +{ kind => $label, name => $_, note => $_, tags => "it's,$label" } }
        sort values %$texts;
    my $types    = [ map { "$_('it''s','$label')" } qw(enum set) ];
    my $streamed = drain($run);
    my $read     = take_snapshot($run, 'shop.t');
    is_deeply(by_name($streamed), \@rows, 'the stream has the text and labels that were meant');
    is_deeply(by_name($read),     \@rows, 'so has a snapshot, in chunks of two rows');
    is_deeply([ map { types_of($_) } $streamed, $read ], [ $types, $types ], 'and their types');
    return \@rows;
}

sub compare ($run, $rows) {
    my ($canald, $copy) = ($run->{canald}, copy_in('mysql', $run->{db}));
    $copy->{sql}->('CREATE TABLE t LIKE shop.t; INSERT INTO t SELECT * FROM shop.t');
    is(verify($canald, $copy, 'shop.t')->{status}, 0, 'verify accepts a copy of the bytes');

    $copy->{sql}->(<<~'END');
        DROP TABLE t;
        CREATE TABLE t (kind VARCHAR(9), name VARCHAR(20), note TEXT, tags TEXT)
        END
    my @values = map { sprintf '("%s", "%s", "%s", "%s")', $_->@{qw(kind name note tags)} } @$rows;
    $copy->{sql}->('INSERT INTO t VALUES ' . join ', ', @values);
    is(verify($canald, $copy, 'shop.t')->{status}, 0, 'and one of the text');
    is(verify($canald, $copy, qw(shop.t --sample 99))->{status}, 0, 'in which it finds each key');

    $copy->{sql}->(q{UPDATE t SET note = 'x'});
    my $repair = start_verify($canald, $copy, qw(shop.t --repair));
    my $resent = $run->{client}->entries_with_rows(scalar @$rows, ack => 1);
    wait_until('the repair to end', sub { drain($run); !$repair->{process}->running });
    is_deeply(
        finish_verify($repair)->{rows},
        [ sort map { "differing t $_->{kind},$_->{name} note" } @$rows ],
        'differences are named by that text'
    );
    return is_deeply(by_name($resent), $rows, 'and a repair sends those rows');
}

sub same_key_twice ($db) {
    my $run  = start_run($db, 'canald.latin1.holds.utf8' => 'true');
    my $copy = copy_in('mysql', $db);
    $db->sql('CREATE TABLE t (name CHAR(9) PRIMARY KEY, n INT, next INT AS (n + 1)) CHARSET latin1');
    $db->sql(sprintf 'INSERT INTO t (name, n) VALUES (%s, 1), (%s, 1)',
        map { literal($_) } 'café', "caf\xe9");
    drain($run);
    $copy->{sql}->(<<~'END');
        CREATE TABLE t (name CHAR(9) PRIMARY KEY, n INT, next INT);
        INSERT INTO t VALUES ('café', 1, 2)
        END
    is_deeply(
        verify($run->{canald}, $copy, 'shop.t', @$_)->{rows},
        ['missing t café'],
        "verify finds that one key stands for two rows (@$_)"
    ) for [], [qw(--sample 9)];

    $db->sql('UPDATE t SET n = LENGTH(name)');
    return like($run->{canald}->wait_for_stop,
        qr/single.*key-missing/, q{neither is given the other's generated columns});
}

each_server(sub ($server) { same_key_twice(start_db($server, schema => 'shop')) }, 'mariadb118');
each_server(
    sub ($server) {
        my $db =
            start_db($server, schema => 'shop', options => ['--loose-binlog-row-metadata=FULL']);
        for (
            [ 'canald.latin1.holds.utf8' => 'true', \%UTF8, '丁香',       '丁香' ],
            [ connectionCharset          => 'GBK',  \%GBK,  "\x95\x5c\x5c", '昞' ]
            )
        {
            my ($key, $value, @contents) = @$_;
            my $run = start_run(
                $db->reset_schema,
                $key                         => $value,
                'canald.values'              => 'sql',
                'canald.snapshot.chunk.rows' => 2
            );
            subtest $key => sub { compare($run, stream_and_snapshot($run, @contents)) };
        }
    },
    qw(mariadb mysql84)
);

my $both = Canald::Daemon->new(
    instance => {
        'master.address'           => '127.0.0.1:1',
        dbUsername                 => 'canal',
        connectionCharset          => 'GBK',
        'canald.latin1.holds.utf8' => 'true'
    }
);
like(
    run([ build_dir() . '/canald', '--check', '-c', $both->dir ])->{err},
    qr/latin1\.holds\.utf8.*hold GBK/,
    'the two settings exclude each other'
);
done_testing;
