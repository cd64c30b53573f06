# Random columns and values, drawn with rand, and what canald is to deliver for them.
#
# column_makers($db)    a function for each kind of column that the server has. Each returns
#     type       for CREATE TABLE
#     literal    a function that returns a random value as SQL
#     canal, sql for each mode of canald.values: { select, expect, tidy }, all optional. The column
#                is selected as `select` has it in the place of %s, and the result goes through
#                `expect`. That and the delivered value both go through `tidy`.
# random_json(DEPTH), random_json_path()    as SQL
package Canald::RandomValues;

use v5.30;
use warnings;
use experimental 'signatures';

use Exporter   qw(import);
use List::Util qw(first min uniq);

our @EXPORT = qw(column_makers random_json random_json_path pick);

sub pick    (@choices)      { return $choices[ rand @choices ] }
sub _within ($least, $most) { return $least + int rand $most - $least + 1 }
sub _edgy   ($least, $most) { return pick($least, $most, (_within($least, $most)) x 4) }

sub _bytes ($count) {
    return pack 'C*', map { pick(0, 32, (rand 256) x 4) } 1 .. $count;
}
sub _hex ($bytes) { return "x'" . unpack('H*', $bytes) . q{'} }
sub _sign ()      { return pick('', '-') }

sub _digits ($count) {
    my @alphabet = pick([0], [9], [ 0, 0, 0, 1 ], ([ 0 .. 9 ]) x 3)->@*;
    return join '', map { pick(@alphabet) } 1 .. $count;
}

sub _unsigned ($bits) {
    my $all = ~0 >> 64 - $bits;
    my $any = unpack('Q', pack 'L2', rand 2**32, rand 2**32) & $all;
    return pick(0, $all, $all >> 1, ($all >> 1) + 1, $any, $any, ($any >> rand $bits) x 2);
}

sub _utf8 ($text) {
    utf8::encode($text);
    return $text;
}

sub _text ($count) {
    state @ranges = (
        [ 0,       0x7f ],
        [ 0x20,    0x7e ],
        [ 0x7f,    0x17f ],
        [ 0x391,   0x45f ],
        [ 0x3041,  0x30f6 ],
        [ 0x4e00,  0x9fa5 ],
        [ 0xac00,  0xd7a3 ],
        [ 0x1f300, 0x1f5ff ]
    );
    my @used = map { pick(@ranges) } 0 .. rand 3;
    return _utf8(pack 'U*', map { _within(pick(@used)->@*) } 1 .. $count);
}

sub _text_literal ($text) { return '_utf8mb4 ' . _hex($text) }
sub _length ($most) { return pick(0, min($most, 300), (_within(0, min($most, 20))) x 8) }
sub _attributes () { return pick('', '', ' UNSIGNED', ' ZEROFILL') }

my %AS_BINARY = map { $_ => { expect => \&_utf8 } } qw(canal sql);
my $AS_NUMBER = { select => 'CAST(%s AS UNSIGNED)' };

sub _integer ($name, $bits) {
    my $attributes = _attributes();
    return {
        type    => $name . pick('', '(' . _within(1, 25) . ')') . $attributes,
        literal => sub { $attributes ? _unsigned($bits) : _sign() . _unsigned($bits) },
        canal   => { expect => sub ($text) { $text =~ s/^0+(?=\d)//r } },
    };
}

# Canal drops the digits after the last whole group of nine if they are all zeros.
sub _canal_decimal ($text) {
    return $text =~ s/^0+(?=\d)//r =~ s/\.((?:\d{9})*+)0+$/.$1/r =~ s/\.$/.0/r;
}

sub _decimal_literal ($precision, $scale) {
    return _sign() . '0' . _digits(_edgy(0, $precision - $scale)) . '.' . _digits(_edgy(0, $scale));
}

sub _decimal ($max_scale) {
    my $precision = _edgy(1, 65);
    my $scale     = _edgy(0, min($precision, $max_scale));
    return {
        type    => "DECIMAL($precision,$scale)" . _attributes(),
        literal => sub { _decimal_literal($precision, $scale) },
        canal   => { expect => \&_canal_decimal },
    };
}

sub _real_literal ($format) {
    my $any = unpack $format, pack 'C8', map { rand 256 } 1 .. 8;
    return sprintf '%.17e', $any if rand > 0.6 && $any * 0 == 0;
    return _sign() . _digits(_within(1, 17)) . 'e' . _within(-25, 15);
}

# The shortest digits are found by trying, and Java wants at least two.
sub _java_real ($text, $format) {
    my $exact = pack $format, $text;
    my $found = first { pack($format, $_) eq $exact } map { sprintf "%.${_}e", $text } 1 .. 16;
    my ($digits, $exponent) = $found =~ s/^-//r =~ /^([\d.]+)e(.*)/;
    my $sign = $text =~ /^-/ ? '-' : '';
    return $sign . $digits . 'E' . ($exponent + 0) if $exponent < -3 || $exponent > 6;
    $digits = '0' x 3 . ($digits =~ tr/.//dr) . '0' x 7;
    substr $digits, $exponent + 4, 0, '.';
    return $sign . $digits =~ s/^0+(?=\d)|(?<=\d)0+$//gr;
}

sub _real ($name, $format) {
    my $width = _edgy(1, 60);
    my $size  = pick('', '', "($width," . _edgy(0, min($width, 30)) . ')');
    return {
        type    => $name . $size . _attributes(),
        literal => sub { _real_literal($format) },
        canal   => { select => '%s * 1e0', expect => sub ($text) { _java_real($text, $format) } },
    };
}

sub _date_text () {
    return sprintf '%04d-%02d-%02d', _edgy(0, 9999), _edgy(0, 12), _edgy(0, 31);
}

sub _clock_text ($hours) {
    return sprintf '%02d:%02d:%02d.%s', _edgy(0, $hours), _edgy(0, 59), _edgy(0, 59), _digits(6);
}

sub _time_literal ()     { return q{'} . _sign() . _clock_text(pick(0, 99, 838)) . q{'} }
sub _datetime_literal () { return q{'} . _date_text() . ' ' . _clock_text(23) . q{'} }

sub _timestamp_literal () {
    return pick(0, ('FROM_UNIXTIME(' . _edgy(0, 2**31 - 2) . '.' . _digits(6) . ')') x 9);
}

sub _fractional ($name, $literal) {
    return { type => "$name(" . _edgy(0, 6) . ') NULL', literal => $literal };
}

sub _bit () {
    my $bits = _edgy(1, 64);
    return {
        type    => "BIT($bits)",
        literal => sub { _unsigned($bits) },
        map { $_ => $AS_NUMBER } qw(canal sql)
    };
}

sub _labels ($count) {
    my @endings = ('', q{''s}, '\\\\', '\\n', '\\t', ' x', 'é', '雪', '")');
    return join ',', map { "'$_" . pick(@endings) . q{'} } 1 .. $count;
}

sub _enum () {
    my $count = pick(1, 3, 255, 256, 300);
    return {
        type    => 'ENUM(' . _labels($count) . ') CHARSET ' . pick(qw(utf8mb4 gbk)),
        literal => sub { _edgy(0, $count) },
        canal   => $AS_NUMBER,
    };
}

sub _set () {
    my $count = _edgy(1, 64);
    return {
        type    => 'SET(' . _labels($count) . ') CHARSET ' . pick(qw(utf8mb4 gbk)),
        literal => sub { _unsigned($count) },
        canal   => $AS_NUMBER,
    };
}

# Where the server shows a question mark for a code that has no character, canal's form has U+FFFD.
sub _string ($type, $most, $charset) {
    return {
        type    => "$type CHARSET $charset",
        literal => sub { "CONVERT(@{[ _text_literal(_text(_length($most))) ]} USING $charset)" },
        canal   => { tidy => sub ($text) { $text =~ s/\xef\xbf\xbd/?/gr } },
    };
}

sub _binary ($type, $most) {
    return { type => $type, literal => sub { _hex(_bytes(_length($most))) }, %AS_BINARY };
}

sub _geometry () {
    my $point    = sub { sprintf 'POINT(%s, %s)', _real_literal('f'), _real_literal('f') };
    my %literals = (
        POINT      => $point,
        LINESTRING => sub {
            'LINESTRING(' . join(',', map { $point->() } 0 .. 2) . ')';
        },
        GEOMETRYCOLLECTION => sub { 'GEOMETRYCOLLECTION(' . $point->() . ')' },
    );
    my $shape = pick(sort keys %literals);
    return { type => pick($shape, 'GEOMETRY'), literal => $literals{$shape}, %AS_BINARY };
}

# MariaDB takes only vectors of the full length.
sub _vector ($full) {
    my $most    = _within(1, 80);
    my $literal = sub {
        _hex(pack 'f<*', map { rand(200) - 100 } 1 .. ($full ? $most : _within(1, $most)));
    };
    return { type => "VECTOR($most)", literal => $literal, %AS_BINARY };
}

my @JSON_KEYS = ('a', 'b', 'ab', 'a b', '雪', q{q"}, "\t", "\1", '');

sub random_json ($depth) {
    state @scalars = (
        sub { pick(qw(NULL TRUE FALSE)) },
        sub { _sign() . _unsigned(63) },
        sub { _unsigned(pick(16, 32, 64)) },
        sub { _real_literal('d') },
        sub { _decimal_literal(30, 12) },
        (sub { _text_literal(_text(_length(300))) }) x 3,
        sub { rand > 0.05 ? q{''} : q{REPEAT('large ', 11000)} },
        sub { _hex(_bytes(pick(1, 2, 3, 57, 120))) },
        sub { 'CAST(' . _time_literal() . ' AS TIME(6))' },
        sub { 'CAST(' . _datetime_literal() . ' AS ' . pick('DATE', 'DATETIME(6)') . ')' },
    );
    return pick(@scalars)->() if $depth == 0 || rand > 0.7;
    return 'JSON_ARRAY(' . join(',', map { random_json($depth - 1) } 1 .. rand 5) . ')'
        if rand > 0.5;
    my @keys = uniq map { pick(@JSON_KEYS) } 1 .. rand 7;
    return
        'JSON_OBJECT('
        . join(',', map { _text_literal($_) . ',' . random_json($depth - 1) } @keys) . ')';
}

sub random_json_path () {
    state @legs = (
        (map { '."' . s/([\0-\x1f"])/sprintf '\u%04x', ord $1/ger . '"' } @JSON_KEYS),
        qw(.a .b [0] [0] [1] [2] [9] [last] [last-1] [last-7])
    );
    return _text_literal(join '', '$', map { pick(@legs) } 1 .. pick(1, 1, 1, 2, 2, 3));
}

# The two modes escape different characters, and write numbers and zero times differently.
sub _plain_json ($text) {
    state %short = (b => "\b", f => "\f");
    my $string = sub ($quoted) {
        return $quoted =~ s/(?<=00:00:00)\.0{6}"/"/r =~
            s{\\(?:u(....)|(.))}{ $1 ? _utf8(chr hex $1) : $short{$2} // "\\$2" }ger;
    };
    return $text =~ s{("(?:[^"\\]++|\\.)*+")|(-?\d[\d.eE-]*)}
        { $1 ? $string->("$1") : sprintf '%.17g', $2 }ger;
}

# MySQL 5.7 fails to escape two characters.
sub _valid_json ($text) {
    return $text =~ s/\n/\\n/gr =~ s/\x1f/\\u001f/gr;
}

sub _json () {
    return {
        type    => 'JSON',
        literal => sub { "JSON_EXTRACT(JSON_ARRAY(@{[ random_json(3) ]}), '\$[0]')" },
        canal   => { expect => \&_valid_json, tidy => \&_plain_json },
        sql     => { expect => \&_valid_json },
    };
}

sub _inet6_literal () {
    return _hex(pack 'n*', map { pick(0, 0, 0, 0xffff, _unsigned(16)) } 1 .. 8) if rand > 0.2;
    return _hex("\0" x 10 . pick("\0\0", "\xff\xff") . _bytes(4));
}

sub _mariadb_makers () {
    my $repeated = sub ($column) {
        my $literal = $column->{literal};
        return { %$column, literal => sub { 'REPEAT(' . $literal->() . ', 9)' } };
    };
    return (
        sub {
            { type => 'UUID', literal => sub { _hex(_bytes(16)) } }
        },
        sub {
            { type => 'INET4', literal => sub { _hex(_bytes(4)) } }
        },
        sub { { type => 'INET6', literal => \&_inet6_literal } },
        sub { $repeated->(_string(pick('TEXT', 'VARCHAR(255)') . ' COMPRESSED', 28, 'gbk')) },
        sub { $repeated->(_binary(pick('BLOB', 'VARBINARY(255)') . ' COMPRESSED', 28)) },
        sub {
            return {
                type    => 'YEAR(2)',
                literal => sub { _edgy(1970, 2069) },
                canal   => { expect => sub ($year) { $year + ($year < 70 ? 2000 : 1900) } }
            };
        },
    );
}

sub column_makers ($db) {
    my @charsets = grep { $_ ne 'binary' } map { $_->[0] } $db->sql('SHOW CHARACTER SET')->@*;
    my $charset  = sub { pick('utf8mb4', pick(sort @charsets)) };
    my $sized    = sub ($name, $most) { my $n = _edgy(0, $most); return ("$name($n)", $n) };
    my $size     = sub { pick('TINY', '', 'MEDIUM', 'LONG') };
    my %bits     = (TINYINT => 8, SMALLINT => 16, MEDIUMINT => 24, INT => 32, BIGINT => 64);
    my @integers;
    for my $name (sort keys %bits) {
        push @integers, sub { _integer($name, $bits{$name}) };
    }
    return (
        @integers,
        (sub { _decimal($db->is_mariadb ? 38 : 30) }) x 2,
        (sub { _real('FLOAT', 'f') }, sub { _real('DOUBLE', 'd') }) x 2,
        sub {
            { type => 'DATE', literal => sub { q{'} . _date_text() . q{'} } }
        },
        sub {
            { type => 'YEAR', literal => sub { pick(0, _edgy(1901, 2155)) } }
        },
        sub { _fractional('TIME',      \&_time_literal) },
        sub { _fractional('DATETIME',  \&_datetime_literal) },
        sub { _fractional('TIMESTAMP', \&_timestamp_literal) },
        \&_bit,
        \&_enum,
        \&_set,
        \&_geometry,
        sub { _string($sized->('CHAR',    255), $charset->()) },
        sub { _string($sized->('VARCHAR', 400), $charset->()) },
        sub { _string($size->() . 'TEXT', 60, $charset->()) },
        sub { _binary($sized->('BINARY',    255)) },
        sub { _binary($sized->('VARBINARY', 400)) },
        sub { _binary($size->() . 'BLOB', 255) },
        $db->is_mariadb ? _mariadb_makers() : \&_json,
        $db->version >= ($db->is_mariadb ? 110_700 : 90_000) ? sub { _vector($db->is_mariadb) } : (),
    );
}

1;
