# Each form of SQL_REDO that DM8 is reported to write gives the right message in canalctl dm8 replay.
#
# The lines of t/data/dm8/redo-samples.tsv are invented, and none comes from a server. Each has an
# operation code, SQL_REDO and a remark, between tabs. \N is NULL, \n a newline and \\ a backslash.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use JSON::PP   qw(decode_json encode_json);
use List::Util qw(mesh pairkeys uniq);
use Test::More;

my $PATH     = source_dir() . '/t/data/dm8/redo-samples.tsv';
my $FILE     = scratch_dir() . '/capture.jsonl';
my $NAME     = qr/"[^"]+"/;
my $STRING   = qr/'(?:[^']|'')*'/;
my $INTERVAL = qr/INTERVAL $STRING \w+\(\d\) TO \w+(?:\(\d\))?/;
my $VALUE    = qr/$INTERVAL|[A-Z]*$STRING|[-\w.]+/;

sub replay ($columns, @statements) {
    my @lines = (
        { capture => 1 },
        { table   => { id => 1001, schema => 'APP', name => 'T1', columns => $columns } }
    );
    my $scn = 0;
    for my $xid (keys @statements) {
        my ($code, $sql) = $statements[$xid]->@*;
        my %row = (XID => "A$xid", SEG_OWNER => 'APP');
        my %own = (OPERATION_CODE => 0 + $code, SQL_REDO => $sql);
        $own{'DATA_OBJ#'} = 1001 if defined $sql && $sql !~ /^CREATE SCHEMA/;
        push @lines, map { { row => { %row, %$_, SCN => ++$scn } } } { OPERATION_CODE => 6 }, \%own,
            $code == 7 ? () : { OPERATION_CODE => 7 };
    }
    write_file($FILE, join '', map { encode_json($_) . "\n" } @lines);
    my $result = run([ build_dir() . '/canalctl', qw(dm8 replay), $FILE ]);
    return ($result, map { decode_json($_) } split /\n/, $result->{out});
}

# Pairs of a name and a literal.
sub items ($text) {
    my @items = ($text // '') =~ /($NAME) (?:=|IS) ($VALUE)/g;
    return map { s/^"(.*)"$/$1/r } @items;
}

sub images ($sql) {
    if (my ($names, $values) = $sql =~ /^INSERT INTO $NAME\.$NAME\((.*?)\) VALUES\((.*)\)/s) {
        return ([], [ mesh [ $names =~ /"([^"]+)"/g ], [ $values =~ /($VALUE)/g ] ]);
    }
    my ($assigned, $where) = $sql =~ /(?: SET (.*))? WHERE (.*)/;
    return ([ items($where) ], [ items($assigned) ]);
}

sub value_of ($literal) {
    return undef                          if $literal eq 'NULL';    ## no critic (ReturnUndef)
    return pack('H*', substr $literal, 2) if $literal =~ /^0x/;
    return ''                             if $literal eq q{'0x'};
    return $literal                       if $literal !~ /'$/;
    return $literal =~ s/^[A-Z]*'|'$//gr =~ s/''/'/gr;
}

sub type_of ($literal) {
    return $literal =~ /^OUT_(\w+)/ ? $1 : $literal =~ /^'?0x/ ? 'VARBINARY(9)' : 'VARCHAR(99)';
}

sub check_row ($code, $sql, $remark) {
    my ($before, $after) = images($sql);
    my %literal = (@$before, @$after);
    my @names   = uniq pairkeys @$before, @$after;
    my @columns = map { { name => $_, type => type_of($literal{$_}) } } @names;
    my ($result, @messages) = replay(\@columns, [ $code, $sql ]);
    return like($result->{err}, coded('dm8-row-incomplete', 'old row'), $sql)
        if $remark =~ /key only/;

    my %old  = @$before;
    my %data = map { $_ => value_of($literal{$_}) } grep { $literal{$_} !~ /^OUT_/ } @names;
    my %was  = map { $_ => value_of($old{$_}) } grep     { $old{$_} ne $literal{$_} } keys %old;
    return is_deeply([ map { [ $_->@{qw(type data)}, $_->{old} ? $_->{old}[0] : {} ] } @messages ],
        [ [ $sql =~ /^(\w+)/, [ \%data ], \%was ] ], $sql)
        || diag $result->{err};
}

# The columns of APP.T1 (ID, C1) after a statement, with their types.
sub columns_after ($sql) {
    my %columns = (ID => 'INT', C1 => 'INT');
    my $type    = qr/\w+(?:\([^)]*\))?(?: WITH TIME ZONE)?/;
    return { $sql =~ /\b(ID|C\d) ($type)/g } if $sql =~ /^CREATE TABLE/;
    return { %columns, $sql =~ /ADD (?:COLUMN )?(\w+) ($type)/ } if $sql !~ /(?:DROP|RENAME) COL/;
    return { ID => 'INT', map { $_ => 'INT' } $sql =~ /TO (\w+)/ };
}

sub check_ddl ($sql) {
    my ($verb, $object) = $sql =~ /^(\w+) (\w+)/;
    my $type    = $object ne 'TABLE' ? 'QUERY' : $verb eq 'DROP' ? 'ERASE' : $verb;
    my $columns = $type eq 'ERASE'   ? undef   : columns_after($sql);
    my @numbers = 1 .. keys(($columns // {})->%*);
    my $insert  = sprintf 'INSERT INTO "1"."OBJ# 1001"(%s) VALUES(%s)',
        join(', ', map { qq{"COL $_"} } @numbers), join ', ', @numbers;
    my ($result, $ddl, $row) = replay(
        [ map { { name => $_, type => 'INT' } } qw(ID C1) ],
        [ 5, $sql ],
        $columns ? [ 1, $insert ] : ()
    );
    return is_deeply([ $ddl->@{qw(type database table sql)}, $row->{mysqlType} ],
        [ $type, 'APP', $object eq 'TABLE' ? 'T1' : '', $sql, $columns ], $sql)
        || diag $result->{err};
}

sub check_stop ($sql) {
    my ($result) = replay([ { name => 'ID', type => 'INT' } ], [ 5, $sql ]);
    return like("$result->{status} $result->{out}$result->{err}",
        qr/\A1 [^{]*APP\.T1.*\[rows-missing\]/s, $sql);
}

my (undef, @lines) = split /\n/, read_file($PATH);
plan tests => scalar @lines;
binmode Test::More->builder->$_, ':encoding(UTF-8)' for qw(output failure_output);
for my $line (@lines) {
    utf8::decode($line);
    my ($code, $sql, $remark) = split /\t/, $line;
    if ($sql eq '\N') {
        my ($result) = replay([], [$code]);
        is_deeply([ $result->@{qw(status out)} ], [ 0, '' ], "code $code gives no message");
        next;
    }
    $sql =~ s/\\([n\\])/$1 eq 'n' ? "\n" : $1/ge;
    if    ($remark =~ /without rows/) { check_stop($sql) }
    elsif ($code == 5)                { check_ddl($sql) }
    else                              { check_row($code, $sql, $remark) }
}
