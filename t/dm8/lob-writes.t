# A write to a part of a LOB is an UPDATE if its row can be told, and else a change without rows.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use JSON::PP;
use Test::More;

my ($WITH_ROW_ID, $AFTER_LOCATOR, $WITHOUT_ROW) = (0 .. 2);
my $LONG = 'x' x 901;

my $db = new_dm8();
$db->sql(map { "CREATE TABLE APP.$_ (ID INT PRIMARY KEY, N INT, C CLOB, B BLOB)" }
        qw(L IGNORED EXCLUDED HALF FRESH));
my $canald = follow(
    $db,
    'filter.black.regex'         => 'APP\.EXCLUDED',
    'filter.black.field'         => 'APP.HALF:C',
    'canald.missing.rows.ignore' => 'APP\.IGNORED'
);
my $client = $canald->client;
my $writer = $db->session('writer');
my ($serial, $stops) = (0, 0);

sub append ($id, $text, $table = 'L') {
    return "DECLARE L CLOB; BEGIN SELECT C INTO L FROM APP.$table WHERE ID = $id FOR UPDATE; "
        . "DBMS_LOB.WRITEAPPEND(L, ${\ length $text}, '$text'); END";
}

# The entries up to a new row of APP.T, without that.
sub entries () {
    $db->sql(insert(++$serial));
    my $is_mark = sub ($entry) { ($entry->{header}{tableName} // '') eq 'T' };
    my $entries = $client->entries_until(
        sub ($all) { grep { $is_mark->($_) } @$all and $all->[-1]{entryType} eq 'TRANSACTIONEND' },
        ack => 1);
    return [ grep { !$is_mark->($_) } @$entries ];
}

sub changes_by (@statements) {
    $writer->sql(@statements, 'COMMIT');
    return [ map { [ $_->{type}, $_->{after} ] } changes_of(entries())->@* ];
}

sub row ($id, $text) { return { ID => $id, N => 7, C => $text, B => undef } }
sub add ($id, $text, $table = 'L') { return "INSERT INTO APP.$table VALUES ($id, 7, '$text', NULL)" }

sub stops_at ($pattern, $name, @statements) {
    $writer->sql(insert(++$serial), @statements, 'COMMIT');
    like($canald->wait_for_log(qr/\[rows-missing\]/, ++$stops), $pattern, $name);
    is(row_count($client->get(100, timeout => 1)->{entries}), 0, 'before any of its transaction');
    return;
}

sub skip_it () {
    $canald->ctl(qw(resume example --skip));
    return $client->wait_for_rows(1, ack => 1);
}

for my $form ($WITH_ROW_ID, $AFTER_LOCATOR) {
    subtest $form == $WITH_ROW_ID ? 'with ROW_ID' : 'after a locator' => sub {
        $db->set(LOB_WRITES => $form);
        my ($one, $two) = (10 * $form + 1, 10 * $form + 2);
        is_deeply(
            changes_by(add($one, ''), append($one, 'a'), add($two, 'b'), append($one, $LONG)),
            [ [ INSERT => row($one, "a$LONG") ], [ INSERT => row($two, 'b') ] ],
            'writes to a new row are part of its INSERT'
        );
        is_deeply(
            changes_by(append($two, 'c'), append($one, 'd'), append($two, 'e')),
            [ [ UPDATE => row($two, 'bce') ], [ UPDATE => row($one, "a${LONG}d") ] ],
            'others give one UPDATE for each row'
        );
        is_deeply(
            changes_by("UPDATE APP.L SET C = 'f' WHERE ID = $two", append($two, 'g')),
            [ [ UPDATE => row($two, 'fg') ] ],
            'or are part of its UPDATE'
        );
        $writer->sql(append($two, 'h'), 'COMMIT');
        my ($row) = map { ($_->{body}{rowDatas} // [])->@* } entries()->@*;
        is(join(' ', map { $_->{name} } grep { $_->{updated} } $row->{afterColumns}->@*),
            $form == $WITH_ROW_ID ? 'C B' : 'C', 'the LOBs that may have changed are marked');
        is_deeply(changes_by('SAVEPOINT S', append($two, 'i'), 'ROLLBACK TO SAVEPOINT S'),
            [], 'one that is undone gives nothing');
        is_deeply(
            changes_by(append($two, 'j'), "DELETE FROM APP.L WHERE ID = $two"),
            [ [ DELETE => undef ] ],
            'nor does one to a row that the transaction deletes'
        );
    };
}

subtest 'in SQL_REDO, with each code' => sub {
    changes_by(add(20, 'whole'));
    for my $code (9, 10, 11, 13, 14, 28) {
        is_deeply(
            changes_by(
                qq{STANDIN INJECT $code 'UPDATE "APP"."L" SET "C" = ''part'' WHERE "ID" = 20'}),
            [ [ UPDATE => row(20, 'whole') ] ],
            "code $code"
        );
    }
};

subtest 'the records of a long value are no write' => sub {
    my $id = 30;
    for my $form ($WITH_ROW_ID, $WITHOUT_ROW) {
        for my $content (0, 1) {
            $db->set(LOGMNR_PARSE_LOB => 1, LOB_WRITES => $form, LOB_CONTENT => $content);
            my @ids = ($id + 1, $id + 2);
            $id += 2;
            is_deeply(
                changes_by(
                    (map { (add($_, $LONG), add($_, $LONG, 'EXCLUDED')) } @ids),
                    "UPDATE APP.L SET C = '$LONG' WHERE ID = $id"
                ),
                [ (map { [ INSERT => row($_, $LONG) ] } @ids), [ UPDATE => row($id, $LONG) ] ],
                "LOB_WRITES $form, LOB_CONTENT $content"
            );
        }
    }
    $db->set(LOB_CONTENT => 0);
};

sub types_by (@statements) {
    return join ' ', map { $_->[0] } changes_by(@statements)->@*;
}

subtest 'a long value accounts for one write' => sub {
    $db->set(LOGMNR_PARSE_LOB => 0, LOB_WRITES => $WITHOUT_ROW);
    my $id = 40;
    for my $on ('ON APP.L', '') {
        my @write = map { "STANDIN INJECT $_ $on" } 13, 14, 14, 14;
        is(types_by(@write, add(++$id, $LONG)), 'INSERT', "of any length, before it $on");
        is(types_by(add(++$id, $LONG), @write), 'INSERT', 'or after it');
    }
    is(types_by(map({ "STANDIN INJECT $_" } 13, 14), add($id, $LONG, 'EXCLUDED')),
        '', 'also in an excluded table');

    $db->set(LOGMNR_PARSE_LOB => 1);
    changes_by(add(45, 'ab'));
    stops_at(qr/which row/, 'but not for a second', add(46, $LONG), append(44, 'b'));
    skip_it();
    for my $statement ('UPDATE APP.L SET C = NULL', 'DELETE FROM APP.L') {
        stops_at(qr/which row/, "and $statement for none", "$statement WHERE ID = 46", append(44, 'c'));
        skip_it();
    }
};

subtest 'beside a long value that has no records' => sub {
    $db->set(LOGMNR_PARSE_LOB => 0, LOB_WRITES => $WITH_ROW_ID);
    my $blob = 'DECLARE L BLOB; BEGIN SELECT B INTO L FROM APP.L WHERE ID = 47 FOR UPDATE; '
        . 'DBMS_LOB.WRITEAPPEND(L, 1, 0x62); END';
    is(changes_by("INSERT INTO APP.L VALUES (47, 7, '$LONG', 0x61)", $blob)->[0][1]{B},
        'ab', 'a write to another LOB of its row is seen');
    my $update = q{STANDIN INJECT 3 ON APP.L 'UPDATE "APP"."L" SET "C" = OUT_CLOB }
        . q{WHERE "ID" = 47 AND "N" = 7'};
    is_deeply(
        changes_by($update, append(45, 'c'))->[1],
        [ UPDATE => row(45, 'abc') ],
        'and one to another row, if the UPDATE has no ROW_ID'
    );
    $db->set(LOGMNR_PARSE_LOB => 1);
};

subtest 'to a hidden column' => sub {
    $db->set(LOB_WRITES => $AFTER_LOCATOR);
    changes_by(add(1, 'a', 'HALF'));
    is_deeply(changes_by(append(1, 'b', 'HALF')), [], 'gives nothing');
};

subtest 'whose row cannot be told' => sub {
    $db->set(LOB_WRITES => $WITHOUT_ROW);
    changes_by(map { add(50, 'a', $_) } qw(L IGNORED EXCLUDED));
    is_deeply(changes_by(map { append(50, 'b', $_) } qw(IGNORED EXCLUDED)),
        [], 'passes for a table that is ignored or excluded');

    stops_at(qr/APP\.L\b.*which row/, 'stops for another', append(50, 'b'));
    is_deeply(skip_it(), [ { ID => $serial, C => undef } ], 'until it is skipped');

    stops_at(qr/which row/, 'also beside a short value', add(51, 'a'), append(50, 'c'));
    skip_it();
    stops_at(qr/which row/, 'also if another is undone',
        'SAVEPOINT S', append(50, 'x'), 'ROLLBACK TO SAVEPOINT S', append(51, 'b'));
    skip_it();
    $db->set(LOB_WRITES => $WITH_ROW_ID);
    stops_at(qr/which row/, 'also if no long value causes its code',
        add(52, $LONG), 'STANDIN INJECT 10 ON APP.L');
    skip_it();
    stops_at(qr/which table/, 'also if it names no table', 'STANDIN INJECT 10');
    skip_it();

    $db->set(FAIL_ON => 'ROWID =', FAIL_CODE => -2007);
    stops_at(qr/by ROW_ID/, 'also if the server refuses to read by ROWID', append(50, 'd'));
    $canald->ctl(qw(resume example --resend));
    my $rows = [];
    push @$rows, $client->wait_for_rows(1, ack => 1)->@* until grep { $_->{ID} == 50 } @$rows;
    is((grep { $_->{ID} == 50 } @$rows)[0]{C}, 'abcd', 'and the table can be sent again');
};

subtest 'whose ROW_ID finds nothing' => sub {
    $db->set(FAIL_ON => '');
    is(types_by('STANDIN INJECT 13 ON APP.FRESH ROW 99999'), '', 'means a deleted row');

    my $partition = 64**8;
    $db->set(ROW_ID => $partition);
    changes_by(map { add($_, 'a', 'FRESH') } 1, 2);
    $canald->stop;
    $writer->sql(append(1, 'b', 'FRESH'), 'COMMIT', 'DELETE FROM APP.FRESH WHERE ID = 1', 'COMMIT');
    ($client, $stops) = ($canald->start->client, 0);
    is(types_by(), 'DELETE', 'in a partition, passes if its DELETE has been mined');

    my $stray = 'STANDIN INJECT 13 ON APP.FRESH ROW ' . ($partition + 99_999);
    stops_at(qr/APP\.FRESH\b.*ROW_ID.*no row/, 'and else stops', $stray);
    skip_it();
    is(types_by(append(2, 'b', 'FRESH')), 'UPDATE', 'until another has found its row');
    is(types_by($stray), '', 'as it then means a deleted one');
};

subtest 'where LOBs are not read back' => sub {
    $canald->stop;
    $canald = follow($db, 'canald.dm8.read.lobs' => 'false');
    $client = $canald->client;
    is_deeply(
        changes_by("INSERT INTO APP.L VALUES (60, 7, '$LONG', 0x61)",
            "INSERT INTO APP.L VALUES (61, 7, '$LONG', 0x61)"),
        [ map { [ INSERT => { ID => $_, N => 7, B => 'a' } ] } 60, 61 ],
        'a short value stays beside the records of a long one'
    );
    for my $form ($WITH_ROW_ID, $WITHOUT_ROW) {
        $db->set(LOB_WRITES => $form);
        is_deeply(changes_by(append(60, 'b')), [], "nothing stops, with LOB_WRITES $form");
    }
};

sub replay (@rows) {
    my @columns = ({ name => 'ID', type => 'INT', key => \1 }, { name => 'C', type => 'CLOB' });
    my $scn     = 100;
    my $file    = scratch_dir() . '/capture';
    write_file(
        $file, join '',
        map { encode_json($_) . "\n" } { capture => 1 },
        { table => { id => 1001, schema => 'APP', name => 'L', columns => \@columns } },
        map { +{ row => { SCN => ++$scn, XID => '05', %$_ } } } { OPERATION_CODE => 6 },
        (map { +{ 'DATA_OBJ#' => 1001, %$_ } } @rows),
        { OPERATION_CODE => 7 }
    );
    return $canald->ctl(qw(dm8 replay), $file);
}

subtest 'in a replay' => sub {
    my $row_id = 'AAAAAAAAAAAAAAAAAB';
    my $result = replay(
        {
            OPERATION_CODE => 1,
            ROW_ID         => $row_id,
            SQL_REDO       => q{INSERT INTO "APP"."L"("ID", "C") VALUES(1, '');}
        },
        map { +{ OPERATION_CODE => $_, ROW_ID => $row_id } } 13, 14
    );
    is($result->{status}, 0, 'a write whose row is told passes');
    is_deeply(decode_json($result->{out})->{data}, [ { ID => 1 } ], 'without the value');
    like($result->{err}, qr/APP\.L\.C\b.*left out/, 'which is said');

    $result = replay(map { +{ OPERATION_CODE => $_ } } 13, 14);
    isnt($result->{status}, 0, 'another stops it');
    like($result->{err}, coded('rows-missing'), 'as a change without rows');
};

done_testing;
