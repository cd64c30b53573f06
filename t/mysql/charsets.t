# Every code that a server can store, in every character set that it has, arrives as the server
# itself converts it. CANALD_TEST_LONG=1 adds the other three servers, which have the same tables,
# and all of GB18030's four-byte codes beyond the first plane instead of their edges.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

my $LONG = $ENV{CANALD_TEST_LONG};

# Queries for candidate codes, as `code`, with a `part` that splits them into rows.
sub candidates ($charset, $width) {
    my $from = sub ($code, $where, @tables) {
        my $join = join ', ', map { "octet $_" } @tables;
        return "SELECT CONCAT($code) code, HEX(a.o) part FROM $join WHERE $where";
    };
    if ($charset =~ /^(?:ucs2|utf)/) {
        my $n     = 'ASCII(a.o) * 256 + ASCII(b.o)';
        my $where = q{a.o NOT BETWEEN x'd8' AND x'df'};
        my @codes = ($n, $charset =~ /^(?:ucs2|utf8|utf8mb3)$/ ? () : "0x1000f + ($n) * 16");
        return
            map { $from->("BINARY CONVERT(CHAR($_ USING utf32) USING $charset)", $where, qw(a b)) }
            @codes;
    }
    my @queries = $from->('a.o', 'TRUE', 'a');
    push @queries, $from->('a.o, b.o',         q{a.o > x'7f'}, qw(a b)) if $width > 1;
    push @queries, $from->(q{x'8f', a.o, b.o}, q{a.o > x'7f'}, qw(a b)) if $width == 3;
    my $leads = $LONG ? q{a.o > x'80'} : q{HEX(a.o) IN ('81','82','83','84','8F','90','E3','FE')};
    push @queries,
        $from->(
        'a.o, b.o, c.o, d.o',
        "$leads AND b.o BETWEEN '0' AND '9' AND c.o > x'80' AND d.o BETWEEN '0' AND '9'",
        qw(a b c d)
        ) if $width == 4;
    return @queries;
}

# MySQL takes a few lone bytes for characters and then cannot convert them. They are left out.
sub store_codes ($db, $charset, $width) {
    my $text = "CONVERT(code USING $charset)";
    $db->sql("CREATE TABLE `$charset` (id INT AUTO_INCREMENT KEY, v LONGTEXT CHARSET $charset)");
    for my $query (candidates($charset, $width)) {
        $db->sql(<<~"END");
            INSERT INTO `$charset` (v)
            SELECT CONVERT(GROUP_CONCAT(code SEPARATOR '') USING $charset) FROM ($query) t
            WHERE HEX($text) = HEX(code) AND CHAR_LENGTH($text) = 1
                AND LENGTH(CONVERT($text USING utf8mb4)) > 0
            GROUP BY part
            END
    }
    return $db->hashes("SELECT * FROM `$charset` ORDER BY id");
}

each_server(
    sub ($server) {
        my $db     = start_db($server, schema => 'sets');
        my $canald = start_canald(source => $db, instance => { 'canald.values' => 'sql' });
        my $client = $canald->client;
        my $octets = join ',', map { sprintf "(x'%02x')", $_ } 0 .. 255;
        $db->sql(<<~"END");
            SET sql_mode = '', group_concat_max_len = 1 << 24;
            CREATE TABLE octet (o BINARY(1) PRIMARY KEY);
            INSERT INTO octet VALUES $octets
            END
        $client->wait_for_rows(256, ack => 1);

        for my $row (grep { $_->[0] ne 'binary' } $db->sql('SHOW CHARACTER SET')->@*) {
            my ($charset, $width) = $row->@[ 0, 3 ];
            my $selected = store_codes($db, $charset, $width);
            my $codes    = $db->value("SELECT SUM(CHAR_LENGTH(v)) FROM `$charset`");
            cmp_ok($codes, '>=', $width > 1 ? 7_000 : 128, "$charset has codes to compare");
            is_deeply($client->wait_for_rows(scalar @$selected, ack => 1),
                $selected, "$charset: $codes codes");
        }
        $canald->stop;
    },
    $LONG ? () : qw(mariadb mysql84)
);

done_testing;
