# Whatever befalls DM8 and canald, a consumer's copy ends equal to the tables. Snapshots run
# meanwhile: each must bring every row, exactly as it stands at that point of the stream.
#
# CANALD_TEST_SEED chooses the workload, and CANALD_TEST_LONG=1 makes it much longer.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Canald::Dm8Copy;
use List::Util qw(first pairs sum);
use Test::More;

my $SEED = $ENV{CANALD_TEST_SEED} // 1;
my ($ROUNDS, $STEPS) = ($ENV{CANALD_TEST_LONG} ? 150 : 5, 150);
my $COLUMNS = '(ID INT PRIMARY KEY, S VARCHAR(32767), N DECIMAL(30,5), L CLOB, B BLOB)';
time_limit(0) if $ENV{CANALD_TEST_LONG};

my ($db, $canald, $client, $copy, @writers, %tables, $serial);

sub pick (@choices) { return $choices[ rand @choices ] }
sub table ()        { return pick(sort keys %tables) }
sub few ()          { return int rand 40 }

# The first letter of a column's name gives its type.
my %TYPES = (S => 'VARCHAR(32767)', N => 'DECIMAL(30,5)', T => 'TIMESTAMP', L => 'TEXT', B => 'BLOB');

sub literal ($column) {
    return 'NULL' if rand() < 0.15;
    return sprintf '%d.%d', rand(2e9) - 1e9, rand 1000 if $column =~ /^N/;
    return sprintf q{'2026-03-04 05:06:%02d.%d'}, rand 60, rand 1e6 if $column =~ /^T/;
    return '0x' . sprintf('%06X', rand 1 << 24) x pick(1, 1, 400) if $column =~ /^B/;
    my $text = join '',
        map { pick('a', '中', q{''}, '"', ', ', ' AND ', "\n", '\\', ')') } 0 .. rand 6;
    return "REPEAT('$text', 901)" if $column =~ /^L/ && rand() < 0.3;
    return rand() < 0.01 ? "REPEAT('$text', 900)" : pick(("'$text'") x 9, q{''});
}

# A locked row or a duplicate key is part of the workload, and so is a writer that a crash cut off.
sub attempt ($writer, $statement) {
    my $code = $writer->error_of($statement);
    die "error $code in: $statement\n" if !grep { $code == $_ } 0, -6407, -6602, -70019;
    return !$code;
}

sub insert_rows ($writer, @ids) {
    my $table = table();
    my @rows  = map {
        join ', ', $_,
            map { literal($_) }
            $tables{$table}->@*
    } @ids;
    return attempt($writer, "INSERT INTO APP.$table VALUES " . join ', ', map { "($_)" } @rows);
}

sub update_rows ($writer, $condition) {
    my $table  = table();
    my $column = pick($tables{$table}->@*);
    return attempt($writer,
        "UPDATE APP.$table SET $column = " . literal($column) . " WHERE $condition");
}

sub append_to_lob ($writer) {
    my $table  = table();
    my $column = pick(grep { /^[LB]/ } $tables{$table}->@*) // return;
    my ($type, $part) = $column =~ /^B/ ? ('BLOB', '0x00FF') : ('CLOB', q{'中;'});
    return attempt($writer,
              "DECLARE V $type; BEGIN SELECT $column INTO V FROM APP.$table WHERE ID = "
            . few()
            . " FOR UPDATE; DBMS_LOB.WRITEAPPEND(V, 2, $part); END");
}

sub finish ($writer, $how) {
    $writer->{savepoints} = 0;
    return attempt($writer, $how);
}

sub savepoint ($writer) {
    return attempt($writer, 'SAVEPOINT S' . ++$writer->{savepoints});
}

sub roll_back_part ($writer) {
    return if !$writer->{savepoints};
    $writer->{savepoints} = 1 + int rand $writer->{savepoints};
    return attempt($writer, "ROLLBACK TO SAVEPOINT S$writer->{savepoints}");
}

# Names are used again, so that one may come to mean another column.
sub free_name ($columns, $kind) {
    my %taken = map { $_ => 1 } @$columns;
    return first { !$taken{$_} } map { "$kind$_" } '', 1 .. @$columns;
}

sub alter_column ($name) {
    my ($columns, $kind) = ($tables{$name}, pick(sort keys %TYPES));
    my ($alter, $at) = ("ALTER TABLE APP.$name", int rand @$columns);
    if (rand 8 > @$columns - 1) {
        push @$columns, free_name($columns, $kind);
        return "$alter ADD COLUMN $columns->[-1] $TYPES{$kind}";
    }
    return "$alter DROP COLUMN " . splice @$columns, $at, 1 if rand() < 0.6;
    my $old = $columns->[$at];
    $columns->[$at] = free_name($columns, substr $old, 0, 1);
    return "$alter RENAME COLUMN $old TO $columns->[$at]";
}

# Only the writers that stand in the way are made to finish: others stay open across the DDL.
sub define ($) {
    my ($name, $dice, $new) = (table(), rand, 'M' . ++$serial);
    my @statements;
    if ($dice < 0.1) {
        @statements = "TRUNCATE TABLE APP.$name";
    }
    elsif ($dice < 0.2) {
        $tables{$new} = delete $tables{$name};
        @statements = "ALTER TABLE APP.$name RENAME TO $new";
    }
    elsif ($dice < 0.3) {
        $tables{$name} = [qw(S N L B)];
        @statements = ("DROP TABLE APP.$name", "CREATE TABLE APP.$name $COLUMNS");
    }
    else {
        @statements = alter_column($name);
    }
    my @waiting = @writers;
    for my $statement (@statements) {
        finish(shift @waiting, pick(qw(COMMIT COMMIT ROLLBACK))) until attempt($db, $statement);
    }
    return;
}

sub consume ($size, $timeout) {
    my $batch = $client->get($size, timeout => $timeout);
    $copy->apply($batch->{entries});
    $client->ack($batch->{id}) if $batch->{id} > 0;
    return;
}

sub kill_canald ($) {
    $copy->excuse_repeats;
    return $client = $canald->crash_and_restart->client;
}

sub restart_canald ($) {
    $client->sync;
    return $client = $canald->restart->client;
}

sub crash_server ($) {
    $db->sql('STANDIN CRASH');
    finish($_, 'ROLLBACK') for @writers, $db->session('nudge');
    return;
}

my @ACTIONS = pairs(
    200 => sub ($w) {
        insert_rows($w, map { few() } 0 .. rand 2);
    },
    8 =>
        sub ($w) { my $from = 1000 * (1 + int rand 4); insert_rows($w, $from .. $from + rand 400) },
    200 => sub ($w) { update_rows($w, 'ID = ' . few()) },
    10  => sub ($w) { update_rows($w, 'MOD(ID, 7) = ' . int rand 7) },
    40  => sub ($w) {
        attempt($w, 'UPDATE APP.' . table() . ' SET ID = ' . few() . ' WHERE ID = ' . few());
    },
    80  => sub ($w) { attempt($w, 'DELETE FROM APP.' . table() . ' WHERE ID = ' . few()) },
    8   => sub ($w) { attempt($w, 'DELETE FROM APP.' . table() . ' WHERE ID >= 1000') },
    80  => \&append_to_lob,
    50  => \&savepoint,
    40  => \&roll_back_part,
    120 => sub ($w) { finish($w, 'COMMIT') },
    25  => sub ($w) { finish($w, 'ROLLBACK') },
    15  => \&define,
    5   => sub ($) { $db->set(UNDO_FROM => pick(0, 0, $db->lsn)) },
    15  => sub ($) { $db->sql('STANDIN SWITCH ' . pick('', 'SHARED', 'HOLE')) },
    20  => sub ($) { $db->set(ARCHIVER => pick(0, 1, 1)) },
    100 => sub ($) { consume(1 + int rand 30, 10) },
    2   => sub ($) { $db->sql('STANDIN DROP CONNECTIONS') },
    2   => sub ($) { $db->set(DROP_AFTER_ROWS => 1 + int rand 300) },
    1   => \&crash_server,
    6   => \&kill_canald,
    4   => \&restart_canald,
);

sub step () {
    my $dice = rand sum map { $_->key } @ACTIONS;
    my ($action) = grep { ($dice -= $_->key) < 0 } @ACTIONS;

    # The last writer seldom has a turn, so its transactions are long.
    return $action->value->(pick((@writers[ 0 .. 2 ]) x 4, $writers[3]));
}

# SELECT gives bytes in hex, and an entry gives a character for each.
sub rows_in ($table) {
    my $rows = $db->hashes("SELECT * FROM APP.$table");
    for my $row (@$rows) {
        for my $column (grep { /^B/ && defined $row->{$_} } keys %$row) {
            utf8::encode($row->{$column} = pack 'H*', $row->{$column});
        }
    }
    return { map { $_->{ID} => $_ } @$rows };
}

sub copy_is_equal ($round) {
    $db->set(ARCHIVER => 1)->sql(insert($round));
    wait_until("the end of round $round", sub { consume(1000, 10); $copy->rows('T')->{$round} });
    wait_until("the snapshot of round $round", sub { consume(1000, 10); !$copy->doubted });
    my @names = sort 'T', keys %tables;
    my %truth = map { $_ => rows_in($_) } @names;
    return is_deeply({ map { $_ => $copy->rows($_) } $copy->names->@* }, \%truth, "round $round");
}

sub order_snapshot () {
    $copy->doubt_rows;
    return wait_until('a snapshot to be requested',
        sub { $canald->ctl(qw(snapshot example APP.*))->{status} == 0 });
}

sub run_model (%view) {
    srand $SEED + $view{SEQ} * 1_000_003;
    $db      = new_dm8(%view, FILE_BYTES => 200_000, SHARE_SCN => 40, ENABLE_FLASHBACK => $view{SEQ});
    $db->set(LOB_WRITES => $view{SEQ}, LOGMNR_PARSE_LOB => 1 - $view{SEQ});
    %tables  = map { $_ => [qw(S N L B)] } qw(A B C);
    @writers = map { $db->session($_) } 1 .. 4;
    $db->sql(map { "CREATE TABLE APP.$_ $COLUMNS" } sort keys %tables);
    $copy   = Canald::Dm8Copy->new('T', keys %tables);
    $copy->lobs(qr/^[LB]/);
    $canald = follow(
        $db,
        'canald.spool.memory.bytes' => 65_536,
        'canald.dm8.window.bytes'   => 500_000,
        'canald.snapshot.chunk.rows' => 25,
        'memory.batch.mode'         => 'ITEMSIZE'
    );
    $client = $canald->client;

    for my $round (1 .. $ROUNDS) {
        order_snapshot();
        step() for 1 .. $STEPS;
        if ($round == $ROUNDS) { finish($_, 'COMMIT') for @writers }
        copy_is_equal($round) or last;
    }
    $copy->at_rest;
    order_snapshot();
    copy_is_equal($ROUNDS + 1);
    my $counts = $copy->counts;
    note "seed $SEED: ", join ', ', map { "$counts->{$_} $_" } sort keys %$counts;
    $canald->stop;
    return;
}

each_view(\&run_model);
done_testing;
