# Random values of every type arrive as SELECT shows them, in both modes of canald.values. A
# snapshot then gives each column exactly as the binlog last did.
#
# CANALD_TEST_VALUES    about how many values to store on each server (5000)
# CANALD_TEST_SEED      another seed; each server's run depends on the seed alone
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::RandomValues;
use Canald::Test;
use List::Util qw(head max shuffle uniq);
use Test::More;

my $VALUES = $ENV{CANALD_TEST_VALUES} // 5000;
my $SEED   = $ENV{CANALD_TEST_SEED}   // 1;
my $ROWS   = 20;
my @MODES  = qw(canal sql);
my $ZONE   = '-03:30';

time_limit(0) if $ENV{CANALD_TEST_VALUES};

sub unchanged ($value) { return $value }

sub shown ($text, $from = 0) {
    return substr($text, $from, 120) =~ s/([^ -~])/sprintf '\x%02x', ord $1/ger;
}

# The table's rows by id, in the form that the mode is to deliver.
sub selected ($db, $columns, $mode, $where = 'TRUE') {
    my @list = map { sprintf $_->{$mode}{select} // '%s', $_->{name} } @$columns;
    my %rows;
    for my $row ($db->sql('SELECT ' . join(', ', 'id', @list) . " FROM t WHERE $where")->@*) {
        my ($id, @values) = @$row;
        for my $column (@$columns) {
            my ($value, $expect) = (shift @values, $column->{$mode}{expect} // \&unchanged);
            $rows{$id}{ $column->{name} } = defined $value ? $expect->($value) : undef;
        }
    }
    return \%rows;
}

sub differences ($columns, $mode, $got, $expected) {
    my @differences;
    for my $column (@$columns) {
        my $tidy = $column->{$mode}{tidy} // \&unchanged;
        my @pair = map { defined $_ ? '=' . $tidy->($_) : 'NULL' }
            map { $_->{ $column->{name} } } $got, $expected;
        next if $pair[0] eq $pair[1] && exists $got->{ $column->{name} };
        my $from = max(0, length((($pair[0] ^. $pair[1]) =~ /^(\0*)/)[0]) - 60);
        push @differences, sprintf "%s as %s:\n     got %s\nexpected %s",
            shown($column->{type}), $mode, map { shown($_, $from) } @pair;
    }
    return @differences;
}

# Runs a statement that changes rows, and notes the images that each mode is to deliver for them.
sub change ($run, $statement, $where) {
    my ($db, $columns) = $run->@{qw(db columns)};
    $db->sql($statement);
    return if $db->value('SELECT ROW_COUNT()') == 0;
    for my $mode (@MODES) {
        my ($rows, $now) = (selected($db, $columns, $mode, $where), $run->{now}{$mode} //= {});
        for my $id (sort { $a <=> $b } keys %$rows) {
            push $run->{due}{$mode}->@*, { before => $now->{$id}, after => $rows->{$id} };
            $now->{$id} = $rows->{$id};
        }
    }
    return;
}

# By id, the columns of each row's last after image, with all their fields but "updated".
sub last_images ($entries) {
    my %images;
    for my $image (map { $_->{afterColumns} } map { ($_->{body}{rowDatas} // [])->@* } @$entries) {
        for my $column (@$image) {
            $images{ $image->[0]{value} }{ $column->{name} } = join ' ',
                map { $column->{$_} // 'unset' } qw(index sqlType isKey isNull value mysqlType);
        }
    }
    return \%images;
}

sub compare_snapshot ($run, $mode, $logged) {
    my $request = $run->{canald}->ctl('snapshot', $mode, 'random.t');
    die $request->{err}, "\n" if $request->{status};
    my $sent    = last_images($run->{clients}{$mode}->entries_with_rows($ROWS, ack => 1));
    my @columns = map { +{ $_->%{qw(name type)} } } $run->{columns}->@*;
    push $run->{differences}->@*,
        map { differences(\@columns, "$mode in a snapshot", $sent->{$_}, $logged->{$_}) }
        1 .. $ROWS;
    return;
}

sub compare ($run) {
    for my $mode (@MODES) {
        my $due     = delete $run->{due}{$mode};
        my $entries = $run->{clients}{$mode}->entries_with_rows(scalar @$due, ack => 1);
        my $changes = changes_of($entries);
        compare_snapshot($run, $mode, last_images($entries));
        for my $expected (@$due) {
            my $got = shift @$changes;
            push $run->{differences}->@*,
                map { differences($run->{columns}, $mode, $got->{$_}, $expected->{$_}) }
                grep { $expected->{$_} } qw(before after);
        }
        push $run->{differences}->@*, "surplus rows as $mode" if @$changes;
    }
    return;
}

sub literal ($column) {
    return rand > 0.05 ? $column->{literal}->() : 'NULL';
}

sub vary_the_log ($db) {
    my $either = sub { pick(qw(ON OFF)) };
    $db->sql('SET GLOBAL binlog_row_metadata = ' . pick(qw(MINIMAL FULL)))
        if $db->version >= 80_000;
    $db->sql(
        map { "SET $_ = " . $either->() } 'GLOBAL mysql56_temporal_format',
        'GLOBAL log_bin_compress',
        'column_compression_zlib_wrap'
    ) if $db->is_mariadb;
    return;
}

sub new_table ($run, @columns) {
    $columns[$_]{name} = "c$_" for keys @columns;
    $run->@{qw(columns now)} = (\@columns, {});
    my $definitions = join ', ', 'id INT PRIMARY KEY', map { "$_->{name} $_->{type}" } @columns;
    my $engine      = pick(qw(InnoDB InnoDB MyISAM));
    $run->{db}->sql('DROP TABLE IF EXISTS t', "CREATE TABLE t ($definitions) ENGINE = $engine");
    my @rows = map {
        '(' . join(', ', $_, map { literal($_) } @columns) . ')'
    } 1 .. $ROWS;
    change($run, 'INSERT INTO t VALUES ' . join(', ', @rows), 'TRUE');
    return $ROWS * @columns;
}

sub update ($run, @assignments) {
    my $where = 'id = ' . pick(1 .. $ROWS);
    change($run, 'UPDATE t SET ' . join(', ', @assignments) . " WHERE $where", $where);
    return scalar @assignments;
}

sub try_all_types ($run, @makers) {
    my $count = new_table($run, map { $_->() } shuffle @makers);
    for (1 .. 3) {
        $count += update($run, 'id = id',
            map { "$_->{name} = " . literal($_) } grep { rand > 0.5 } $run->{columns}->@*) - 1;
    }
    return $count;
}

sub json_edit ($document) {
    my $path = random_json_path();
    return "JSON_REMOVE($document, $path)" if rand > 0.7;
    return pick(qw(JSON_SET JSON_SET JSON_REPLACE)) . "($document, $path, " . random_json(1) . ')';
}

# The server logs changes only where they are smaller than the document, hence the padding.
sub try_partial_json ($run, $json) {
    my $padded = sub {
        my @members = map { random_json(2) } 1 .. 3;
        return pick("JSON_ARRAY(REPEAT('p', 999), @{[ join ',', @members ]})",
            sprintf q{JSON_OBJECT('pad', REPEAT('p', 999), 'a', %s, 'b', %s, 'a b', %s)}, @members);
    };
    my $count = new_table($run, map { +{ $json->()->%*, literal => $padded } } 1 .. 2);
    for (1 .. 40) {
        my %edits = map { $_ => $_ } grep { rand > 0.2 } qw(c0 c1);
        for my $name (sort keys %edits) {
            $edits{$name} = json_edit($edits{$name}) for 0 .. rand 4;
        }
        $count += update($run, 'id = id', map { "$_ = $edits{$_}" } sort keys %edits) - 1;
    }
    return $count;
}

each_server(
    sub ($server) {
        my $db     = start_db($server, schema => 'random');
        my $canald = start_canald(
            instances => {
                map { $_ => { source => $db, 'canald.values' => $_, 'canald.timezone' => $ZONE } }
                    @MODES
            }
        );
        my $run = {
            db          => $db,
            canald      => $canald,
            clients     => { map { $_ => $canald->client(destination => $_) } @MODES },
            differences => [],
        };
        $db->sql("SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '$ZONE'");
        my @makers  = column_makers($db);
        my ($json)  = grep { $_->()->{type} eq 'JSON' } @makers;
        my $partial = $json && $db->version >= 80_000;
        $db->sql('SET binlog_row_value_options = PARTIAL_JSON') if $partial;

        srand $SEED;
        my ($count, $round, $differences) = (0, 0, $run->{differences});
        while ($count < $VALUES && !@$differences) {
            vary_the_log($db);
            $count += try_all_types($run, @makers);
            compare($run);
            next if !$partial || $round++ % 5;
            $count += try_partial_json($run, $json);
            compare($run);
        }
        is(scalar @$differences,
            0, "$count values agree with SELECT and a snapshot, with seed $SEED");
        diag $_ for head 5, uniq @$differences;
        ok((grep { $_->{Event_type} eq 'Update_rows_partial' } $db->events->@*),
            'some came as changes')
            if $partial;
        $canald->stop;
    }
);

done_testing;
