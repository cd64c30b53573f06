#!/usr/bin/perl
# Random DDL on every server. After each statement the schema history must agree with
# information_schema, whichever way it got there (t/support/ddl_replay.c), and canald must deliver a row of
# each changed table as SELECT and information_schema describe it, also after seeks.
#
# CANALD_TEST_SEED          repeats a run (1)
# CANALD_TEST_STATEMENTS    how many each server must accept (100); 4000 is a long run
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::RandomRound;
use Canald::Test;
use List::Util qw(all first max min);
use Test::More;

my $SEED       = $ENV{CANALD_TEST_SEED}       // 1;
my $STATEMENTS = $ENV{CANALD_TEST_STATEMENTS} // 100;
my $ROUND      = 50;

time_limit(0) if $ENV{CANALD_TEST_STATEMENTS};

sub delivered ($entry) {
    my @columns = $entry->{body}{rowDatas}[0]{afterColumns}->@*;
    return join ' | ', "$entry->{header}{schemaName}.$entry->{header}{tableName}", map {
        join ' ', $_->@{qw(name mysqlType)}, 0 + $_->{isKey},
            is_text({ type => $_->{mysqlType} })
            ? $_->{value} // ''
            : ''
    } @columns;
}

sub agrees ($line, $truth) {
    return 1 if $line eq $truth;
    my @claims = split /\037/, $line,  -1;
    my @facts  = split /\037/, $truth, -1;
    return @claims == @facts && all { $claims[$_] eq '?' || $claims[$_] eq $facts[$_] }
        0 .. $#facts;
}

# Reading forwards must know exactly the tables that exist. The other passes may know less, and may
# hold tables that do not exist, but what they know must be so.
sub fault_in ($pass, $state, $tables, $tally) {
    for my $name (sort keys %$tables) {
        my $line  = $state->{$name} // 'unknown';
        my $known = $line !~ /^unknown/;
        $tally->{$pass}{ $known ? 'known' : 'unknown' }++;
        next if $known ? agrees($line, $tables->{$name}{line}) : $pass ne 'read';
        return "$name\n  history: $line\n   server: $tables->{$name}{line}" =~ s/\037/ | /gr;
    }
    my $extra = $pass eq 'read' && first { !$tables->{$_} } keys %$state;
    return $extra ? "$extra does not exist" : '';
}

# A state after a statement is judged if no other statement follows in its step, and a state before
# one if none precedes it.
sub states_of ($output, $steps) {
    my %states;
    for my $block (split /^(?!\t)/m, $output) {
        my ($pass, $offset) = $block =~ /^(\w+) (\d+)/;
        my $forwards = $pass =~ /^re/;
        my $step     = first { $steps->[$_]{offset} > $offset } 1 .. $#$steps;
        my $seen     = \$states{$pass}[ $forwards ? $step : $step - 1 ];
        $$seen = { $block =~ /^\t([^\037]*)\037(.*)$/mg } if $pass ne 'step' || !$$seen;
    }
    return \%states;
}

sub check_history ($db, $steps, $tally) {
    my @stretch = ($steps->[0]->@{qw(file offset)}, $steps->[-1]{offset});
    my $result  = run([ build_dir() . '/t/support/ddl_replay', $db->port, @stretch ]);
    return "replay failed: $result->{err}" if $result->{status};
    my $states = states_of($result->{out} =~ s/^fault.*\n//mgr, $steps);
    for my $pass (qw(read step undo replay)) {
        for my $i (grep { $states->{$pass}[$_] } 0 .. $#$steps) {
            my $fault = fault_in($pass, $states->{$pass}[$i], $steps->[$i]{tables}, $tally) or next;
            my $sql   = $steps->[ $pass =~ /^re/ ? $i : $i + 1 ]{sql};
            my ($name) = $fault =~ /^(.*)/;
            my $was    = $steps->[ max(0, $i - 1) ]{tables}{$name}{line} // '';
            return "$pass: $sql\n$fault\n   before: " . $was =~ s/\037/ | /gr;
        }
    }
    my ($offset, $key) = $result->{out} =~ /^fault (\d+) (.*)/m or return '';
    return "undoing and reading changed $key: " . (first { $_->{offset} > $offset } @$steps)->{sql};
}

sub check_rows ($db, $canald, $client, $steps) {
    state $marks = 0;
    my $mark = 'end_' . ++$marks . '_mark';
    $db->sql("DROP TABLE IF EXISTS rd1.$mark");
    my $stop    = '';
    my $entries = $client->entries_until(
        sub ($seen) {
            ($stop) = $canald->log_text =~ /(stopped: .*|$)/;
            return $stop || @$seen && ($seen->[-1]{body}{sql} // '') =~ /$mark/;
        },
        ack => 1
    );
    if (my ($offset) = $stop =~ /at bin.\d+:(\d+)/) {
        return "$stop\n" . (first { $_->{offset} > $offset } @$steps)->{sql};
    }
    my @got = map { delivered($_) } grep { ($_->{body}{eventType} // '') eq 'INSERT' } @$entries;
    for my $step (@$steps) {
        for my $row ($step->{rows}->@*) {
            my $got = shift(@got) // 'nothing';
            return "$step->{sql}\ndelivered: $got\n expected: $row" if $got ne $row;
        }
    }
    return @got ? "delivered besides: @got" : '';
}

# A seek whose rows nobody takes leaves the cursor there, so that the next may go forwards.
sub check_seeks ($db, $canald, $client, $steps) {
    for my $takes ((0, 1, 1) x (1 + $STATEMENTS / 200)) {
        my $from = int rand @$steps;
        $client->sync;
        $canald->ctl(qw(seek example --yes --offset), join ':',
            $steps->[$from]->@{qw(file offset)});
        my $fault =
            $takes && check_rows($db, $canald, $client, [ @$steps[ $from + 1 .. $#$steps ] ]);
        return "from step $from: $fault" if $fault;
    }
    return '';
}

each_server(
    sub ($server) {
        my $db   = start_db($server, options => ['--loose-binlog-row-metadata=FULL']);
        my %keys = ('filter.regex' => 'rd.\..*');

       # MariaDB 11.8 leaves generated columns out of updates, and most of these tables have no key.
        $keys{'canald.missing.rows.ignore'} = '.*' if $db->version >= 110_800;
        my $canald = start_canald(source => $db, instance => \%keys);
        my $client = $canald->client;
        my (%tally, @all_steps);
        for my $round (0 .. ($STATEMENTS - 1) / $ROUND) {
            srand $SEED + $round;
            my $steps = run_round($db, min($ROUND, $STATEMENTS - $round * $ROUND));
            my $name  = 'seed ' . ($SEED + $round);
            $tally{rows} += $_->{rows}->@* for @$steps;
            is(check_history($db, $steps, \%tally), '', "$name: the history is right") or return;
            is(check_rows($db, $canald, $client, $steps), '', "$name: rows come as they were")
                or return;
            push @all_steps, @$steps;
        }
        is(check_seeks($db, $canald, $client, \@all_steps), '', 'and so they do after seeks');
        cmp_ok($tally{rows},        '>', $STATEMENTS / 3, 'most changed tables took a row');
        cmp_ok($tally{step}{known}, '>', 3 * $tally{step}{unknown}, 'a step back loses few tables');
        note "$tally{rows} rows";
        $canald->stop;
    }
);

done_testing;
