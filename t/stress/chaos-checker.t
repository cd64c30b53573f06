# The checker of the chaos tests passes what at-least-once delivery allows, and catches each kind of fault.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Chaos::Checker;
use List::Util qw(pairmap pairs);
use Test::More;

my $DDL = 'ALTER TABLE T RENAME COLUMN A TO B';

sub row (@image) {
    my @columns = pairmap { +{ name => $a, value => $b, isNull => !defined $b } } @image;
    my $data    = { beforeColumns => [], afterColumns => \@columns };
    return {
        entryType => 'ROWDATA',
        header    => { schemaName => 'APP', tableName => 'T' },
        body      => { eventType => 'INSERT', rowDatas => [$data] }
    };
}

# Committed are (1 2), the DDL, (3) and (4) with X, an XA COMMIT.
my %IMAGES = (
    1 => [ ID => 1, A => 'a' ],
    2 => [ ID => 2, A => undef ],
    3 => [ ID => 3, B => 'b' x 100 ],
    4 => [ ID => 4, B => 'd' ],
);
my %ENTRIES = (
    (map { $_ => row($IMAGES{$_}->@*) } keys %IMAGES),
    '('         => { entryType => 'TRANSACTIONBEGIN' },
    ')'         => { entryType => 'TRANSACTIONEND' },
    ddl         => { entryType => 'ROWDATA', body => { sql => $DDL } },
    X           => { entryType => 'ROWDATA', body => { sql => q{XA COMMIT X'78',X'',1} } },
    undone      => row(ID => 9,   A  => 'z'),
    late_name   => row(ID => 1,   B  => 'a'),
    elsewhere   => { row($IMAGES{1}->@*)->%*, header => { schemaName => 'B', tableName => 'T' } },
    moved       => row(A  => 'a', ID => 1),
    empty       => row(ID => 2,   A  => ''),
    other_value => row(ID => 3,   B  => 'b' x 99 . 'c'),
);

sub changes (@ids) {
    return [ map { { table => 'T', after => $IMAGES{$_} } } @ids ];
}

# A story is steps between semicolons: the entries of a batch, or one of the actions below.
sub tell_story ($story) {
    my ($time, $id) = (100, 0);
    my $checker = Canald::Chaos::Checker->new(grace => 1, clock => sub { $time });
    $checker->transaction(changes(1, 2));
    $checker->statement($DDL);
    $checker->transaction(changes(3));
    $checker->transaction(changes(4), 'x');
    my %actions = (
        ack      => sub ($which = $id) { $checker->acked($which) },
        rollback => sub ($which = 0) { $checker->rolled_back($which) },
        wait     => sub ($seconds) { $time += $seconds },
        stop     => sub { $checker->stopped },
        reload   => sub { $checker->restarted },
        crash    => sub { $checker->crashed(measure => 1) },
        full     => sub { $checker->state_writable(0) },
        repaired => sub { $checker->state_writable(1) },
        reuse    => sub { $id-- },
    );
    for my $step (split /;/, $story) {
        my @words = split ' ', $step =~ s/REST/ddl ( 3 ) ( 4 ) X/r;
        my $action = $actions{ $words[0] };
        if ($action) { $action->(@words[ 1 .. $#words ]) }
        else         { $checker->delivered({ id => ++$id, entries => [ @ENTRIES{@words} ] }) }
    }
    $checker->finish;
    return $checker;
}

my @ALLOWED = (
    'the stream as it was committed'      => '( 1 2 ) REST',
    'a rollback of all'                   => '( 1; ack; 2 ); ddl; rollback; 2 ) REST',
    'a rollback of the later batch'       => '( 1; 2 ); rollback 2; 2 ) REST',
    'an early ack, which counts for none' => '( 1 2 ); ddl; ack; stop; ( 1 2 ) REST',
    'an early ack, once it is in turn'    => '( 1 2 ); ddl; ack; ack 1; stop; ( 3 ) ( 4 ) X',
    'half a transaction after a stop'     => '( 1; ack; stop; ( 1 2 ) REST',
    'XA without its last entry'           => '( 1 2 ) ddl ( 3 ) ( 4 ); ack; stop; ( 4 ) X',
    'the last changes after a crash'      => '( 1 2 ); ack; wait 0.5; crash; ( 1 2 ) REST',
    'no repeat after a crash'             => '( 1 2 ); ack; crash; REST',
    'nothing at all after a crash'        => '( 1 2 ) REST; ack; crash',
    'two crashes in a row'                => '( 1 2 ); ack; crash; wait 5; crash; ( 1 2 ) REST',
    'a crash with a full disk'            => 'full; ( 1 2 ); ack; wait 5; crash; ( 1 2 ) REST',
    'a crash just after it' => 'full; ( 1 2 ); ack; wait 5; repaired; crash; ( 1 2 ) REST',
);
for my $case (pairs @ALLOWED) {
    is(eval { tell_story($case->value); '' } // $@, '', 'passes ' . $case->key);
}

my ($LOST, $FALSE, $AGAIN) = (qr/lost or out of order/, qr/never committed/, qr/came again/);
my @PLANTED = (
    'a lost row'                    => [ $LOST,            '( 2' ],
    'a lost last row'               => [ qr/out of place/, '( 1 )' ],
    'a lost transaction'            => [ $LOST,            '( 1 2 ) ddl ( 4' ],
    'a lost statement'              => [ qr/out of place/, '( 1 2 ) (' ],
    'a lost end of the stream'      => [ qr/never came/,   '( 1 2 ) ddl ( 3 )' ],
    'a batch lost in a rollback'    => [ $LOST,            '( 1 2 ); rollback; ddl' ],
    'a batch lost in a crash'       => [ $LOST,            '( 1 2 ); crash; ddl' ],
    'an early ack that was accepted'  => [ $LOST,            '( 1 2 ); ddl; ack; stop; ( 3' ],
    'a start inside a transaction'  => [ $LOST,            '( 1; ack; stop; 2' ],
    'a wrong order'                 => [ $LOST,            '( 3 ) ddl ( 1 2 )' ],
    'work that was rolled back'     => [ $FALSE,           '( 1 undone' ],
    'the name of a later time'      => [ $FALSE,           '( late_name' ],
    'another schema'                => [ $FALSE,           '( elsewhere' ],
    'columns in another order'      => [ $FALSE,           '( moved' ],
    'an empty text for NULL'        => [ $FALSE,           '( 1 empty' ],
    'one wrong byte'                => [ $FALSE,           '( 1 2 ) ddl ( other_value' ],
    'a repeat with no cause'        => [ $AGAIN,           '( 1 1' ],
    'a repeat after a rollback'     => [ $AGAIN,           '( 1; ack; rollback; 1' ],
    'a repeat after a clean stop'   => [ $AGAIN,           '( 1 2 ) ddl; ack; stop; ddl' ],
    'a repeat after a reload'       => [ $AGAIN,           '( 1 2 ) ddl; ack; reload; ddl' ],
    'a crash that undoes a stop'    => [ $AGAIN,           '( 1 2 ) ddl; ack; stop; crash; ddl' ],
    'a crash that repeats too much' => [ $AGAIN,           '( 1 2 ) ddl; ack; wait 2; crash; ddl' ],
    'a crash long after a full disk' =>
        [ $AGAIN, 'full; ( 1 2 ) ddl; ack; repaired; wait 2; crash; ddl' ],
    'a full disk that undoes older work' => [ $AGAIN, '( 1 2 ) ddl; ack; wait 2; full; crash; ddl' ],
    'a batch id that is used twice'      => [ qr/is not new/, '( 1; crash; reuse; ( 1' ],
);
for my $case (pairs @PLANTED) {
    my ($verdict, $story) = $case->value->@*;
    like(eval { tell_story($story); 'it passed' } // $@, $verdict, 'catches ' . $case->key);
}

is_deeply(
    [
        tell_story('( 1 2 ); ack; wait 0.25; ddl; ack; wait 0.25; crash; REST')->repeats,
        tell_story('( 1 2 ); ack; wait 0.25; crash; REST')->repeats
    ],
    [ 0.25, 0 ],
    'measures how much a crash repeats'
);

done_testing;
