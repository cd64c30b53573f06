# Values that DM8 logs rounded, in the writer's zone or not at all reach a client as they are stored.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Test::More;

sub images ($client, $count) {
    return [ map { [ $_->@{qw(before after)} ] } $client->wait_for_changes($count, ack => 1)->@* ];
}

sub updated ($client) {
    my ($entry) = grep { row_count([$_]) } $client->entries_with_rows(1, ack => 1)->@*;
    return join ' ',
        map { $_->{name} } grep { $_->{updated} } $entry->{body}{rowDatas}[0]{afterColumns}->@*;
}

# A type, and a value as written and as delivered.
my @CASES = (
    [ 'DOUBLE', '1.23456789012345', '1.23456789012345E0' ],
    [ 'FLOAT',  '-1.23456789E-7',   '-1.23456789E-7' ],
    [ 'REAL',   '123456.79',        '1.2345679E5' ],
    [ 'DOUBLE', '1E300',            '1E300' ],
    [ 'DOUBLE', q{'INF'},           'Infinity' ],
    [ 'REAL',   q{'-INF'},          '-Infinity' ],
    [ 'DOUBLE', q{'NAN'},           'NaN' ],
    map { [ $_->[0], "'$_->[1]'", $_->[1] ] } (
        [ 'TIME(6) WITH TIME ZONE',            '03:04:05.123456 +05:45' ],
        [ 'TIMESTAMP(6) WITH LOCAL TIME ZONE', '2026-03-04 22:06:07.5' ]
    ),
);
my %STORED = map { ("C$_" => $CASES[$_][2]) } keys @CASES;

for my $old (0, 1) {
    subtest "every such type, with OLD_BUILD $old" => sub {
        my $db = new_dm8(OLD_BUILD => $old);
        $db->sql( 'CREATE TABLE APP.F (ID INT PRIMARY KEY, N INT, '
                . join(', ', map { "C$_ $CASES[$_][0]" } keys @CASES)
                . ')');
        my $canald = follow($db);
        my $client = $canald->client;
        $db->sql('INSERT INTO APP.F VALUES (1, 0, ' . join(', ', map { $_->[1] } @CASES) . ')');
        is_deeply(
            $client->wait_for_rows(1, ack => 1),
            [ { ID => 1, N => 0, %STORED } ],
            'an INSERT'
        );
        $canald->ctl(qw(snapshot example APP.F));
        is_deeply(
            $client->wait_for_rows(1, ack => 1),
            [ { ID => 1, N => 0, %STORED } ],
            'a snapshot'
        );

        $db->sql('UPDATE APP.F SET N = 1');
        my ($before, $after) = images($client, 1)->[0]->@*;
        is_deeply($after, { ID => 1, N => 1, %STORED }, 'an UPDATE that sets none of them');
        is_deeply($before, { ID => 1, N => 0, %STORED }, 'and its old row');
        $db->sql('UPDATE APP.F SET N = 2');
        is(updated($client), 'N', 'they are not marked as updated');
        $db->sql('UPDATE APP.F SET C0 = 1.23456789012346');
        is(updated($client), 'C0', 'but a change beyond the sixth decimal is');
        $db->sql('UPDATE APP.F SET C0 = 2');
        is(
            images($client, 1)->[0][0]{C0},
            $old ? '1.234568' : '1.23456789012346E0',
            "a changed one has the redo log's old value, without which canal's adapters ignore it"
        );

        $db->sql('DELETE FROM APP.F');
        is_deeply(
            [ sort keys images($client, 1)->[0][0]->%* ],
            [qw(C0 C1 C2 C3 C7 C8 ID N)],
            'a DELETE has what the redo log has'
        );
    };
}

subtest 'verify knows an infinity in another spelling' => sub {
    my $db = new_dm8();
    $db->sql(
        'CREATE TABLE APP.F (ID INT PRIMARY KEY, D DOUBLE)',
        q{INSERT INTO APP.F VALUES (1, '-INF'), (2, 'NAN')},
        'CREATE SCHEMA COPY',
        'CREATE TABLE COPY.F (ID INT PRIMARY KEY, D VARCHAR(9))',
        q{INSERT INTO COPY.F VALUES (1, '-Infinity'), (2, 'NaN')}
    );
    my $verify = sub {
        canald_for($db)->ctl(qw(verify example APP.F --settle 0 --map APP.F=COPY.F --target),
            'odbc:' . $db->connection_string)->{status};
    };
    is($verify->(), 0, 'as a client would store it');
    $db->sql(q{UPDATE COPY.F SET D = 'Infinity' WHERE ID = 1});
    isnt($verify->(), 0, 'but not with the other sign');
};

subtest 'a build that logs exactly' => sub {
    my $db = new_dm8(FAIL_ON => '"APP"."F"');
    $db->sql('CREATE TABLE APP.F (D DOUBLE, R REAL, Z TIME(6) WITH TIME ZONE)');
    my $canald = follow($db);
    $db->sql(q{INSERT INTO APP.F VALUES (1.234567, 0, '03:04:05 +08:00')}, 'DELETE FROM APP.F');
    is_deeply(
        $canald->client->wait_for_rows(2),
        [ ({ D => '1.234567E0', R => '0E0', Z => '03:04:05 +08:00' }) x 2 ],
        'needs neither a query nor a key'
    );
};

subtest 'a build that rounds, and does not say which it is' => sub {
    my $db = new_dm8(OLD_BUILD => 1, FAIL_ON => 'V$VERSION', FAIL_CODE => -5504);
    $db->sql(
        'CREATE TABLE APP.F (ID INT PRIMARY KEY, D DOUBLE)',
        'CREATE TABLE APP.KEYLESS (N INT, D DOUBLE)',
        'CREATE TABLE APP.FLOAT_KEY (D DOUBLE PRIMARY KEY)',
        'INSERT INTO APP.FLOAT_KEY VALUES (1.0000001)',
    );
    my $canald = follow($db);
    my $client = $canald->client;
    $db->session('a')->sql(
        'INSERT INTO APP.F VALUES (1, 1.1234567), (2, 2.1234567)',
        'UPDATE APP.F SET D = 7.1234567 WHERE ID = 1',
        'DELETE FROM APP.F WHERE ID = 2',
        'COMMIT'
    );
    is_deeply(
        images($client, 4),
        [
            [ undef,                        { ID => 1, D => '1.123457' } ],
            [ undef,                        { ID => 2, D => '2.123457' } ],
            [ { ID => 1, D => '1.123457' }, { ID => 1, D => '7.1234567E0' } ],
            [ { ID => 2, D => '2.123457' }, undef ]
        ],
        "a value that has been replaced or deleted since is the redo log's"
    );

    $db->set(TRACE => 1);
    $db->sql('INSERT INTO APP.F VALUES ' . join ', ', map { "($_, $_.1234567)" } 101 .. 400);
    is(scalar(grep { $_->{D} == "$_->{ID}.1234567" } $client->wait_for_rows(300, ack => 1)->@*),
        300, 'each of many rows has its own value');
    is(scalar(() = read_file("$db->{dir}/calls") =~ /FROM "APP"/g),
        3, 'which takes a query for each hundred');

    $db->sql('INSERT INTO APP.KEYLESS VALUES (1, NULL)');
    is_deeply($client->wait_for_rows(1, ack => 1), [ { N => 1, D => undef } ], 'NULL needs no key');
    my @accepted;
    for my $case (
        [ KEYLESS => 'INSERT INTO APP.KEYLESS VALUES (2, 0.1234567)', { N => 2, D => '0.123457' } ],
        [ FLOAT_KEY => 'DELETE FROM APP.FLOAT_KEY',                   { D => '1.000000' } ]
        )
    {
        my ($table, $sql, $logged) = @$case;
        like($canald->ctl(qw(check example))->{out},
            qr/APP\.$table/, "check foretells a stop at $table");
        $db->sql($sql);
        like($canald->wait_for_stop, qr/APP\.$table.* D\b.*canald\.missing\.rows\.ignore/,
            "$sql stops");
        push @accepted, "APP\\.$table";
        $canald->configure(example => 'canald.missing.rows.ignore' => join ',', @accepted);
        $client = $canald->restart->client;
        is_deeply($client->wait_for_rows(1, ack => 1),
            [$logged], "until the redo log's value is accepted");
        $client->sync;
    }
};

done_testing;
