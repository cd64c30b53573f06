# Four sessions whose random transactions overlap, and DDL between them. They keep a model of the
# tables, and tell the checker what they commit. One statement runs at a time, so the order of the
# commits is known, and each writer keeps to rows of its own, so none waits for a lock.
#
# Canald::Chaos::Writers->new($source, $checker)    makes the tables. The names of the three that
#                     DDL changes always start with TA, TB and TC
# ->table(STEM)       { name, columns, rows } of one of those, as it is now
# ->step              one statement of one writer, or DDL
# ->large_commit      a transaction that outgrows the spool's memory
# ->huge_commit       one that the spool cannot read back in one piece
# ->small_commit
# ->finish_all
# ->allow_ddl(BOOL)   in later steps; ->allows_ddl
# ->lose_sessions(CODE)    CODE->(SESSION?) ends every session. The session that it is given has a
#                     transaction, which it may try to commit; the server says afterwards if it did
# ->model, ->tables   the rows as they should be, and as the server has them
package Canald::Chaos::Writers;

use v5.30;
use warnings;
use experimental 'signatures';

use List::Util qw(first);

use Canald::Chaos::Dice;

my $ROWS_EACH = 6;    # about what a writer keeps in a table

sub new ($class, $source, $checker) {
    my $self = bless { source => $source, checker => $checker, serial => 0, tables => [] }, $class;
    $self->{writers} = [ map { { name => $_ } } 1 .. 4 ];
    $source->sql('CREATE TABLE APP.MARK (ID INT PRIMARY KEY)');
    $source->sql('CREATE TABLE APP.PLAIN (ID INT PRIMARY KEY) ENGINE = MyISAM')
        if $source->is_mysql;
    for my $stem (qw(TA TB TC)) {
        my ($name, @columns) = map { $self->_name($_) } $stem, qw(S N S);
        unshift @columns, 'LOB' if !$source->is_mysql;
        $source->sql("CREATE TABLE APP.$name (ID INT PRIMARY KEY, V INT, "
                . join(', ', map { $self->_definition($_) } @columns)
                . ')');
        push $self->{tables}->@*, { name => $name, columns => [ qw(ID V), @columns ], rows => {} };
    }
    return $self;
}

sub table ($self, $stem) {
    return first { $_->{name} =~ /^$stem/ } $self->{tables}->@*;
}

# No name, id or version is used twice, so no two changes are alike.
sub _name ($self, $letter = '') { return $letter . ++$self->{serial} }

# A column's first letter gives its type. LOB is too long for DM8's redo, and is never updated.
sub _definition ($self, $column) {
    return 'LOB CLOB' if $column eq 'LOB';
    return "$column " . ($column !~ /^S/ ? 'INT' : $self->{source}->text_type);
}

sub _value ($self, $column, $bytes = 0) {
    return $self->_name('w') x ($bytes / 6) if $bytes && $column =~ /^S/;
    return rand() < 0.15 ? undef : $self->_name($column =~ /^S/ ? '雪' : '');
}

sub _literal ($value) {
    return !defined $value ? 'NULL' : $value =~ /^\d+\z/ ? $value : "'$value'";
}

sub _loose_columns ($table) {
    return grep { /\d/ } $table->{columns}->@*;
}

sub _session ($self, $writer) {
    return $writer->{session} //= $self->{source}->session($writer->{name});
}

sub _sql ($self, $writer, @statements) {
    return $self->_session($writer)->sql(@statements);
}

sub _own_rows ($writer, $table) {
    my $rows = $table->{rows};
    return grep { $_->{owner} == $writer->{name} } $rows->@{ sort keys %$rows };
}

sub _replace ($table, $old, $new) {
    delete $table->{rows}{ $old->{ID} } if $old;
    $table->{rows}{ $new->{ID} } = $new if $new;
    return;
}

sub _record ($writer, $table, $before, $after) {
    _replace($table, $before, $after);
    $writer->{touched}{$table} = 1;
    push $writer->{log}->@*, { table => $table, before => $before, after => $after };
    return;
}

sub _undo ($writer, $kept) {
    _replace($_->@{qw(table after before)}) for reverse splice $writer->{log}->@*, $kept;
    return;
}

sub _insert ($self, $writer, $table, $count = 1 + int rand 2, $bytes = 0) {
    my @tuples;
    for (1 .. $count) {
        my %row = (owner => $writer->{name}, ID => $self->_name, V => $self->_name);
        $row{LOB} = "l$row{ID}" x 500;
        $row{$_} = $self->_value($_, $bytes) for _loose_columns($table);
        push @tuples, '(' . join(', ', map { _literal($_) } @row{ $table->{columns}->@* }) . ')';
        _record($writer, $table, undef, \%row);
    }
    return $self->_sql($writer, "INSERT INTO APP.$table->{name} VALUES " . join ', ', @tuples);
}

sub _insert_large ($self, $writer, $table) {
    return $self->_insert($writer, $table, weighted(9 => [ 6, 4000 ], 1 => [ 20, 15_000 ])->@*);
}

sub _insert_huge ($self, $writer, $table) {
    return $self->_insert($writer, $table, 40, 15_000);
}

sub _update ($self, $writer, $table) {
    my $row    = pick(_own_rows($writer, $table)) // return;
    my $column = pick(_loose_columns($table));
    my %new    = (%$row, V => $self->_name, $column => $self->_value($column));
    _record($writer, $table, $row, \%new);
    my $settings = join ', ', map { "$_ = " . _literal($new{$_}) } 'V', $column;
    return $self->_sql($writer, "UPDATE APP.$table->{name} SET $settings WHERE ID = $row->{ID}");
}

sub _delete ($self, $writer, $table) {
    my @rows = _own_rows($writer, $table);
    for my $row (splice @rows, 0, @rows > $ROWS_EACH ? @rows - $ROWS_EACH : 1) {
        _record($writer, $table, $row, undef);
        $self->_sql($writer, "DELETE FROM APP.$table->{name} WHERE ID = $row->{ID}");
    }
    return;
}

sub _savepoint ($self, $writer, $) {
    push $writer->{savepoints}->@*, [ $self->_name('P'), scalar $writer->{log}->@* ];
    return $self->_sql($writer, "SAVEPOINT $writer->{savepoints}[-1][0]");
}

sub _roll_back_part ($self, $writer, $) {
    my $savepoints = $writer->{savepoints};
    return if !@$savepoints;
    splice @$savepoints, 1 + int rand @$savepoints;
    _undo($writer, $savepoints->[-1][1]);
    return $self->_sql($writer, "ROLLBACK TO SAVEPOINT $savepoints->[-1][0]");
}

sub _insert_id ($self, $writer, $table) {
    my $id = $self->_name;
    $self->_sql($writer, "INSERT INTO APP.$table VALUES ($id)");
    return { table => $table, after => [ ID => $id ] };
}

# After a row in a table without transactions, the server logs what is undone along with its undoing.
# That row is committed at once. It comes first because MySQL with GTIDs allows it nowhere else.
sub _begin ($self, $writer) {
    my $kind = $self->{source}->is_mysql ? weighted(5 => 'plain', 3 => 'mixed', 2 => 'xa') : 'dm8';
    my $xid  = $kind eq 'xa'             ? $self->_name('x')                               : undef;
    $self->_sql($writer, $xid ? "XA START '$xid'" : 'BEGIN')               if $kind ne 'dm8';
    $self->{checker}->transaction([ $self->_insert_id($writer, 'PLAIN') ]) if $kind eq 'mixed';
    $writer->@{qw(xid log savepoints touched)} = ($xid, [], [], {});
    $writer->{marker_row} = $self->_insert_id($writer, 'MARK');
    return;
}

sub _as_change ($step) {
    my %change = (table => $step->{table}{name});
    for my $side (grep { $step->{$_} } qw(before after)) {
        $change{$side} = [ map { $_ => $step->{$side}{$_} } $step->{table}{columns}->@* ];
    }
    return \%change;
}

sub _end_transaction ($self, $writer, $committed) {
    my @changes = (delete $writer->{marker_row}, map { _as_change($_) } $writer->{log}->@*);
    $self->{checker}->transaction(\@changes, $writer->{prepared} ? $writer->{xid} : ())
        if $committed;
    _undo($writer, 0) if !$committed;
    delete $writer->@{qw(prepared touched)};
    return;
}

sub _prepare ($self, $writer, $) {
    return if !$writer->{xid};
    $writer->{prepared} = 1;
    return $self->_sql($writer, map { "XA $_ '$writer->{xid}'" } qw(END PREPARE));
}

sub _finish ($self, $writer, $verb = weighted(4 => 'COMMIT', 1 => 'ROLLBACK')) {
    my $xid = $writer->{xid};
    $self->_sql($writer,
         !$xid                ? $self->{source}->wording($verb)
        : $writer->{prepared} ? "XA $verb '$xid'"
        : ("XA END '$xid'", "XA $verb '$xid'" . ($verb eq 'COMMIT' ? ' ONE PHASE' : '')));
    return $self->_end_transaction($writer, $verb eq 'COMMIT');
}

sub _open_writers ($self) {
    return grep { $_->{marker_row} } $self->{writers}->@*;
}

sub finish_all ($self) {
    $self->_finish($_) for $self->_open_writers;
    return;
}

sub _commit_with ($self, $code) {
    my $writer = $self->{writers}[0];
    $self->_finish($writer) if $writer->{marker_row};
    $self->_begin($writer);
    $self->$code($writer, pick($self->{tables}->@*));
    return $self->_finish($writer, 'COMMIT');
}

sub large_commit ($self) { return $self->_commit_with(\&_insert_large) }
sub huge_commit  ($self) { return $self->_commit_with(\&_insert_huge) }
sub small_commit ($self) { return $self->_commit_with(\&_insert) }

# Puts a column at the end, or on MySQL anywhere, and returns the words that say where.
sub _position_column ($self, $table, $column) {
    my $columns = $table->{columns};
    @$columns = grep { $_ ne $column } @$columns;
    my $at = $self->{source}->is_mysql ? int rand @$columns : @$columns;
    splice @$columns, $at, 0, $column;
    return $at == $#$columns ? '' : $at ? " AFTER $columns->[ $at - 1 ]" : ' FIRST';
}

# Changes the model, and returns the clause that does the same. The first text column is never
# dropped, since large rows need one.
sub _alteration ($self, $table) {
    my (undef, @spare) = sort { $b cmp $a } _loose_columns($table);
    my $old  = pick(_loose_columns($table));
    my $kind = weighted(4 - @spare => 'add', 0 + @spare => 'drop', 4 => 'rename', 1 => 'table');
    return 'RENAME TO '
        . $self->{source}->new_name($table->{name} = $self->_name($table->{name} =~ s/\d+//r))
        if $kind eq 'table';
    if ($kind eq 'drop') {
        $old = pick(@spare);
        $table->{columns} = [ grep { $_ ne $old } $table->{columns}->@* ];
        return "DROP COLUMN $old";
    }
    my $new = $self->_name($kind eq 'add' ? pick(qw(S N)) : substr $old, 0, 1);
    return 'ADD COLUMN ' . $self->_definition($new) . $self->_position_column($table, $new)
        if $kind eq 'add';
    $_->{$new} = delete $_->{$old} for values $table->{rows}->%*;
    s/^$old\z/$new/ for $table->{columns}->@*;
    return "RENAME COLUMN $old TO $new" if !$self->{source}->is_mysql || rand() < 0.3;
    return "CHANGE $old " . $self->_definition($new) . $self->_position_column($table, $new);
}

# Writers that have not touched the table stay open across the statement.
sub _define ($self) {
    my $table = pick($self->{tables}->@*);
    $self->_finish($_) for grep { $_->{touched}{$table} } $self->_open_writers;
    my $sql = "ALTER TABLE APP.$table->{name} ";
    $sql .= $self->_alteration($table);
    $self->{source}->sql($sql);
    return $self->{checker}->statement($sql);
}

sub allow_ddl ($self, $allowed) { return $self->{without_ddl} = !$allowed }

sub allows_ddl ($self) { return !$self->{without_ddl} }

sub step ($self) {
    return $self->_define if rand() < 0.015 && !$self->{without_ddl};

    # The last writer seldom has a turn, so its transactions are long.
    my $writer = $self->{writers}[ weighted(5 => 0, 5 => 1, 5 => 2, 1 => 3) ];
    return $self->_begin($writer)                  if !$writer->{marker_row};
    return rand() < 0.3 && $self->_finish($writer) if $writer->{prepared};
    return weighted(
        20 => \&_insert,
        1  => \&_insert_large,
        18 => \&_update,
        10 => \&_delete,
        10 => \&_savepoint,
        10 => \&_roll_back_part,
        25 => \&_prepare,
        25 => sub ($, $, $) { $self->_finish($writer) },
    )->($self, $writer, pick($self->{tables}->@*));
}

# Neither server's XA is safe against a crash in the middle of a statement, so none is tried.
sub lose_sessions ($self, $code) {
    my $doubtful = first { !$_->{xid} } $self->_open_writers;
    $code->($doubtful && $doubtful->{session});
    delete $_->{session} for $self->{writers}->@*;
    for my $writer (grep { !$_->{prepared} } $self->_open_writers) {
        my $id = $writer->{marker_row}{after}[1];
        $self->_end_transaction($writer,
            $self->{source}->sql("SELECT COUNT(*) FROM APP.MARK WHERE ID = $id")->[0][0]);
    }
    return;
}

sub model ($self) {
    my %model;
    for my $table ($self->{tables}->@*) {
        $model{ $table->{name} } = [
            map  { [ $_->@{ $table->{columns}->@* } ] }
            sort { $a->{ID} <=> $b->{ID} } values $table->{rows}->%*
        ];
    }
    return \%model;
}

sub tables ($self) {
    return {
        map { $_ => $self->{source}->sql("SELECT * FROM APP.$_ ORDER BY ID") }
        map { $_->{name} } $self->{tables}->@*
    };
}

1;
