# Runs statements of Canald::RandomDdl on a server, and a row through each table that they change.
#
# run_round($db, COUNT)    makes the schemas rd1 and rd2 anew, and returns a step for the start and
#                          for each accepted statement: { file, offset, sql, tables, rows }
# is_text(COLUMN)
package Canald::RandomRound;

use v5.30;
use warnings;
use experimental 'signatures';

use Exporter   qw(import);
use List::Util qw(all);
use Test::More;

use Canald::RandomDdl;

our @EXPORT = qw(run_round is_text);

my $OURS = q{TABLE_SCHEMA IN ('rd1', 'rd2')};

# The form in which the replay program prints a table.
sub line_of ($table) {
    return join "\037", $table->{charset},
        (map { $_->@{qw(name type charset nullable key)} } $table->{columns}->@*), $table->{hidden};
}

sub add_indexes ($table, $parts) {
    my %hashes;
    for my $part (@$parts) {
        my ($index, $column, $non_unique, $type) = @$part;
        push $table->{indexes}->@*, $index;
        $hashes{$index} = 1 if $type eq 'HASH' && !$non_unique && $table->{engine} ne 'MEMORY';
        $_->{key} = 1
            for grep { $index eq 'PRIMARY' && $_->{name} eq $column } $table->{columns}->@*;
    }
    $table->{hidden} = keys %hashes;
    $table->{hidden} += 2 if $table->{versioned} && all { !$_->{period} } $table->{columns}->@*;
    return;
}

sub catalog ($sql) {
    my $select = sub ($cells, $view, $rest = '') {
        $sql->sql("SELECT CONCAT(TABLE_SCHEMA, '.', TABLE_NAME), $cells"
                . " FROM information_schema.$view WHERE $OURS $rest")->@*;
    };
    my (%tables, %parts);
    for ($select->('TABLE_TYPE, ENGINE, TABLE_COLLATION', 'TABLES', q{AND TABLE_TYPE <> 'VIEW'})) {
        my ($name, $type, $engine, $collation) = @$_;
        $tables{$name} = { engine => $engine, charset => $collation =~ s/_.*//r, indexes => [] };
        $tables{$name}->@{qw(versioned sequence)} = map { $type eq $_ } 'SYSTEM VERSIONED',
            'SEQUENCE';
    }
    my $cells = q{ORDINAL_POSITION, COLUMN_NAME, COLUMN_TYPE, IFNULL(CHARACTER_SET_NAME, ''),
        IS_NULLABLE, EXTRA REGEXP '(VIRTUAL|STORED) GEN', GENERATION_EXPRESSION = 'ROW END', 0};
    for (grep { $tables{ $_->[0] } } $select->($cells, 'COLUMNS')) {
        my ($name, $position, @values) = @$_;
        $tables{$name}{columns}[ $position - 1 ]
            ->@{qw(name type charset nullable generated period key)} = @values;
    }
    push $parts{ shift @$_ }->@*, $_
        for $select->('INDEX_NAME, COLUMN_NAME, NON_UNIQUE, INDEX_TYPE', 'STATISTICS');
    for my $name (keys %tables) {

        # The hidden column of a functional index can leave a gap in MySQL's positions.
        $tables{$name}{columns} = [ grep { defined } $tables{$name}{columns}->@* ];
        add_indexes($tables{$name}, $parts{$name} // []);
        $tables{$name}{indexes} = [ sort $tables{$name}{indexes}->@* ];
        $tables{$name}{line}    = line_of($tables{$name});
    }
    return \%tables;
}

sub quoted ($name) { return '`' . $name =~ s/`/``/gr . '`' }

sub is_text ($column) { return $column->{type} =~ /^(?:(?:var)?char|\w*text)\b/ }

sub sample ($column) {
    my %shapes = (
        geometry     => 'POINT(1 2)',
        point        => 'POINT(1 2)',
        linestring   => 'LINESTRING(0 0,1 1)',
        multipolygon => 'MULTIPOLYGON(((0 0,1 0,1 1,0 0)))',
        map { $_ => 'GEOMETRYCOLLECTION(POINT(1 2))' } qw(geomcollection geometrycollection),
    );
    my $type = $column->{type};
    return 'DEFAULT'                           if $column->{generated};
    return "ST_GeomFromText('$shapes{$type}')" if $shapes{$type};
    return "REPEAT(X'0000803F', $1)"           if $type =~ /^vector\((\d+)/;
    return is_text($column) || $type eq 'json' ? q{'"é雪"'} : '1';
}

# Adds a row and removes it. Returns what canald should deliver, or nothing if the table refuses.
sub push_row ($sql, $name, $table) {
    my $target  = join '.', map { quoted($_) } split /[.]/, $name, 2;
    my @columns = $table->{columns}->@*;
    my $names   = join ', ', map { quoted($_->{name}) } @columns;
    my $values  = join ', ', map { sample($_) } @columns;
    my $texts   = join ', ', map { is_text($_) ? quoted($_->{name}) : 'NULL' } @columns;
    eval { $sql->sql("INSERT INTO $target ($names) VALUES ($values)") } or return;
    my $row = $sql->sql("SELECT $texts FROM $target")->[0];
    $sql->sql("DELETE FROM $target", $table->{versioned} ? "DELETE HISTORY FROM $target" : ());
    return join ' | ', $name,
        map { join ' ', $_->@{qw(name type key)}, shift(@$row) // '' } @columns;
}

# CREATE OR REPLACE drops the old table even when it fails.
sub takes_effect ($sql, @texts) {
    return 1 if eval { $sql->sql(@texts) };
    BAIL_OUT("$@ @texts") if $@ !~ /^ERROR/;
    return $texts[-1] =~ /OR REPLACE TABLE/;
}

# Runs statements until the server has accepted enough. Each step has the binlog's end after it.
sub run_round ($db, $count) {
    my ($ddl, $sql, $maker) = ($db->connection, $db->connection, Canald::RandomDdl->new($db));
    $sql->sql(q{SET sql_mode = '', foreign_key_checks = 0});
    $ddl->sql('DROP DATABASE IF EXISTS rd1; DROP DATABASE IF EXISTS rd2');
    my @steps = ({ $db->position->%*, tables => {}, rows => [] });
    $ddl->sql('CREATE DATABASE rd1; CREATE DATABASE rd2 CHARSET latin1; USE rd1');
    while (@steps <= $count) {
        my $before = $steps[-1]{tables};
        my @texts  = ($maker->settings, $maker->statement($before));
        next if !takes_effect($ddl, @texts);
        my $tables = catalog($sql);
        my @changed =
            grep { !$before->{$_} || $tables->{$_}{line} ne $before->{$_}{line} }
            sort keys %$tables;
        my @rows =
            map { push_row($sql, $_, $tables->{$_}) } grep { !$tables->{$_}{sequence} } @changed;
        push @steps, { $db->position->%*, sql => "@texts", tables => $tables, rows => \@rows };
    }
    return \@steps;
}

1;
