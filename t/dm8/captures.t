# What canalctl dm8 replay makes of the captures in t/data/dm8/captures. None comes from a server:
# names and values are invented, and each first line says where the form was reported.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use JSON::PP qw(decode_json);
use Test::More;

my $DIR = source_dir() . '/t/data/dm8/captures';

# Each message is its type and its rows. "says" is matched against standard error, which is
# otherwise empty.
my %OUTCOMES = (
    'alter-parallel'               => { gives => [ ['ALTER'], [ INSERT => { ID => 1 } ] ] },
    'commit-without-start-or-rows' => { gives => [ [ INSERT => { ID => 1 } ] ] },
    'exchange-partition'           => { stops => 1, says => qr/EXCHANGE.*\[rows-missing\]/ },
    'lob-write-codes-13-14'        => { stops => 1, says => qr/LOB.*\[rows-missing\]/ },
    'truncate-cascade'             => { stops => 1, says => qr/CASCADE.*\[rows-missing\]/ },
    'mysql-mode-backtick-create'   =>
        { gives => [ ['CREATE'], [ INSERT => { No => 1, Note => 'a' } ] ], table => 'Parcel' },
    'mysql-mode-backtick-rename-column' =>
        { gives => [ ['ALTER'], [ INSERT => { No => 1, 'Re`mark' => 'a' } ] ], table => 'Parcel' },
    'mysql-mode-longtext-update' => {
        gives => [
            ['CREATE'],
            [ INSERT => { ID => 1, N => 1, BODY => 'short' } ],
            [ UPDATE => { ID => 1, N => 2 } ]
        ],
        says => qr/\bBODY\b/
    },
    'nested-comment-rename-column' => { gives => [ ['ALTER'], [ INSERT => { ID => 1, B => 2 } ] ] },
    'oracle-mode-date-with-time'   => {
        gives => [ ['CREATE'], [ INSERT => { ID => 1, D => '2026-02-03 04:05:06' } ] ],
        types => { ID => 4, D => 93 }
    },
    'special-double' => { gives => [ [ INSERT => { ID => 1 } ] ], says => qr/\bD\b.*\bF\b/s },
    'virtual-column-absent-from-where' =>
        { gives => [ ['CREATE'], [ UPDATE => { ID => 1, A => 2 } ] ], says => qr/\bV\b/ },
);

sub check ($name, $outcome) {
    my $result   = run([ build_dir() . '/canalctl', qw(dm8 replay), "$DIR/$name.jsonl" ]);
    my @messages = map { decode_json($_) } split /\n/, $result->{out};
    is($result->{status}, $outcome->{stops} // 0, 'the exit status');
    like($result->{err}, $outcome->{says}   // qr/\A\z/, 'what it says');
    is_deeply(
        [ map { [ $_->@{qw(table type)},     ($_->{data} // [])->@* ] } @messages ],
        [ map { [ $outcome->{table} // 'T1', @$_ ] } ($outcome->{gives} // [])->@* ],
        'the messages'
    );
    is_deeply($messages[-1]{sqlType}, $outcome->{types}, 'the types') if $outcome->{types};
    return;
}

is_deeply(
    [ sort map { m{([^/]+)\.jsonl\z} } glob "$DIR/*" ],
    [ sort keys %OUTCOMES ],
    'each capture has an outcome'
);
subtest($_ => \&check, $_, $OUTCOMES{$_}) for sort keys %OUTCOMES;
done_testing;
