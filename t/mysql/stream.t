# The main path on every server, with the least grants: what is committed arrives as entries.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

sub column ($index, $name, $sql_type, $type, $value, %more) {
    return {
        index     => $index,
        name      => $name,
        sqlType   => $sql_type,
        mysqlType => $type,
        isKey     => 0,
        updated   => 1,
        props     => [],
        defined $value ? (isNull => 0, value => $value) : (isNull => 1),
        %more,
    };
}

sub check_wire_form ($db, $client) {
    $db->sql(q{CREATE TABLE plain (id CHAR(3) PRIMARY KEY, v VARCHAR(9), n DATE)});
    $client->entries_through(qr/^CREATE shop.plain/, ack => 1);
    $db->sql(
q{SET timestamp = 1700000000; INSERT INTO plain VALUES ('0', '', NULL); SET timestamp = DEFAULT}
    );
    my ($begin, $insert, $end) = $client->entries_with_rows(1, ack => 1)->@*;
    my ($rows_event, $xid_event) = $db->events->@[ -2, -1 ];

    is_deeply(
        $insert->{header},
        {
            version       => 1,
            serverenCode  => 'UTF-8',
            sourceType    => 'MYSQL',
            logfileName   => $rows_event->{Log_name},
            logfileOffset => $rows_event->{Pos},
            eventLength   => $xid_event->{Pos} - $rows_event->{Pos},
            serverId      => $rows_event->{Server_id},
            executeTime   => 1_700_000_000_000,
            schemaName    => 'shop',
            tableName     => 'plain',
            eventType     => 'INSERT',
            props         => [ { key => 'rowsCount', value => 1 } ],
        },
        'a header describes its event'
    );
    my @columns = (
        column(0, 'id', 1,  'char(3)',    '0', isKey => 1),
        column(1, 'v',  12, 'varchar(9)', ''),
        column(2, 'n',  91, 'date',       undef)
    );
    is_deeply(
        $insert->{body},
        {
            tableId   => ($rows_event->{Info} =~ /table_id: (\d+)/)[0],
            eventType => 'INSERT',
            isDdl     => 0,
            props     => [],
            rowDatas  => [ { beforeColumns => [], afterColumns => \@columns, props => [] } ],
        },
        'zeros and empty strings are written, and only NULL has no value'
    );
    is_deeply(
        [ $_->{header}->@{qw(schemaName tableName eventType)} ],
        [ '', '', undef ],
        "$_->{entryType} names nothing"
    ) for $begin, $end;
    is_deeply(
        [ $end->{header}{logfileOffset}, $end->{body}{transactionId} ],
        [ $xid_event->{Pos},             $xid_event->{Info} =~ /xid=(\d+)/ ],
        'the END is the commit event'
    );
    is($begin->{body}{threadId}, $db->value('SELECT CONNECTION_ID()'), 'the BEGIN names its thread')
        if !$db->is_mariadb;
}

sub check_changes ($db, $client) {
    $db->sql(<<~'END');
        BEGIN;
        INSERT INTO item VALUES (1, 'bolt', 10), (2, '螺母🔩', NULL);
        UPDATE item SET stock = 9 WHERE id = 1;
        DELETE FROM item WHERE id = 2;
        COMMIT
        END
    my $entries = $client->entries_with_rows(4, ack => 1);
    is_deeply(
        outline_of($entries),
        [ 'BEGIN', (map { "$_ shop.item" } qw(INSERT UPDATE DELETE)), 'END' ],
        'a transaction is an entry for each event'
    );
    my ($bolt, $nut) = (
        { id => 1, name => 'bolt',       stock => 10 },
        { id => 2, name => '螺母🔩', stock => undef }
    );
    is_deeply(
        [ map { [ $_->@{qw(before after)} ] } changes_of($entries)->@* ],
        [ [ undef, $bolt ], [ undef, $nut ], [ $bolt, { %$bolt, stock => 9 } ], [ $nut, undef ] ],
        'with the images before and after'
    );
    my $update = $entries->[2]{body}{rowDatas}[0];
    is(join('', map { $_->{updated} } map { @$_ } $update->@{qw(beforeColumns afterColumns)}),
        '000001', 'only the changed column is marked');
}

sub check_order ($db, $client) {
    my $slow = $db->connection;
    $slow->sql('BEGIN; INSERT INTO item (id) VALUES (11)');
    $db->sql('BEGIN; INSERT INTO item (id) VALUES (12); ROLLBACK');
    $db->insert(item => 13)->sql('FLUSH BINARY LOGS');
    $slow->sql('COMMIT');
    my $entries = $client->entries_with_rows(2, ack => 1);
    is_deeply(
        ids_of($entries),
        [ 13, 11 ],
        'work arrives in commit order, and none that was rolled back'
    );
    is(
        $entries->[-1]{header}{logfileName},
        $db->position->{file},
        'the stream follows the binlog into its next file'
    );
}

sub check_types ($db, $client) {
    my %columns = (
        TINYINT          => -128,
        SMALLINT         => 32_767,
        'INT UNSIGNED'   => 4_294_967_295,
        BIGINT           => '-9223372036854775808',
        'DECIMAL(10,2)'  => '-12.34',
        DOUBLE           => '1.5',
        FLOAT            => '0.25',
        'CHAR(4)'        => 'ab',
        TEXT             => "two\nlines",
        BLOB             => 'bytes',
        DATE             => '2024-02-29',
        TIME             => '23:59:58',
        'DATETIME(3)'    => '2024-02-29 01:02:03.456',
        'TIMESTAMP NULL' => '2024-02-29 01:02:03',
        YEAR             => 2024,
    );
    my @types = sort keys %columns;
    $db->sql(
        q{SET time_zone = '+00:00'},
        'CREATE TABLE kinds (' . join(', ', map { "`$_` $_" } @types) . ')',
        'INSERT INTO kinds VALUES (' . join(', ', map { "'$_'" } @columns{@types}) . ')'
    );
    is_deeply(
        $client->wait_for_rows(1, ack => 1),
        [ \%columns ],
        'the everyday types keep their values'
    );
}

sub check_ddl ($db, $client) {
    my @steps = (
        [ 'CREATE shop.git_commit',   'CREATE TABLE git_commit (id INT)' ],
        [ 'ALTER shop.git_commit',    'ALTER TABLE git_commit ADD n INT' ],
        [ 'CINDEX shop.git_commit',   'CREATE INDEX i ON git_commit (n)' ],
        [ 'DINDEX shop.git_commit',   'DROP INDEX i ON git_commit' ],
        [ 'TRUNCATE shop.git_commit', 'TRUNCATE git_commit' ],
        [ 'RENAME shop.re_begin',     'RENAME TABLE git_commit TO re_begin' ],
        [ 'ERASE shop.re_begin',      'DROP TABLE `re_begin` /* generated by server */' ],
    );
    $db->sql(map { $_->[1] } @steps);
    my $entries = $client->entries_through(qr/^ERASE/, ack => 1);
    is_deeply(
        outline_of($entries),
        [ map { $_->[0] } @steps ],
        'DDL has its type and table, even if it ends in "commit" or "begin"'
    );
    is_deeply(
        [ map { [ $_->{body}->@{qw(isDdl ddlSchemaName sql)} ] } @$entries ],
        [ map { [ 1, 'shop', $_->[1] ] } @steps ],
        'and its text'
    );
}

each_server sub ($server) {
    my $db = start_db($server, schema => 'shop', annotate => 0);
    $db->sql('CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(20), stock INT)');
    if (!$db->is_mariadb && $db->version >= 80_000) {
        is($db->value(q{SELECT plugin FROM mysql.user WHERE user = 'canal'}),
            'caching_sha2_password', 'the first login meets a cold cache');
    }
    my $canald = start_canald(source => $db, env => { TZ => 'UTC' });
    my $client = $canald->client;
    $_->($db, $client)
        for \&check_wire_form, \&check_changes, \&check_order, \&check_types, \&check_ddl;
    is($client->get->{id}, -1, 'nothing else arrives');
    $canald->stop;
};

done_testing;
