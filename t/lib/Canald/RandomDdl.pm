# Makes up DDL for the tables that a server has now, drawing on rand. The server refuses a good part
# of it, which costs little, and what it accepts is all that counts.
#
# Canald::RandomDdl->new(DB)
# ->settings           a SET statement with a sql_mode and the like, which holds for later statements
# ->statement(TABLES)  TABLES is { 'schema.table' => { columns => [ { name, type, charset }... ],
#                      indexes => [ NAME... ] } }. The schemas are rd1 and rd2, and rd1 is current.
#
# It leaves out the few statements that are meant to make a table unknown; t/unit/source/mysql/ddl_apply.c has those.
package Canald::RandomDdl;

use v5.30;
use warnings;
use experimental 'signatures';

use List::Util qw(any pairs shuffle sum0);

my @CHARSETS = qw(utf8mb4 utf8mb4 utf8 utf8mb3 latin1 latin1 gbk ascii big5 ucs2 utf16 ujis binary);
my @COLLATIONS = qw(utf8mb4_bin utf8_general_ci latin1_bin gbk_chinese_ci cp1251_bin);
my @TABLES     = ('t1', 't2', 'T2', 'order', '1e2', '表 `x');
my @COLUMNS =
    ('a' .. 'k', qw(key first after period comment system text charset 1st É 列), 'a`b', 'x y');
my @LABELS = (
    q{'a'},     q{'B '},    q{' c'},    q{'it''s'}, q{''},    q{'\\\\'},
    q{'x\\ny'}, q{'5\\%'},  q{'"'},     q{'é'},    q{'雪'}, q{'Ж'},
    q{'(z)'},   q{'/*c*/'}, q{x'6869'}, '0x4142',   q{b'0100010101000110'},
);

sub new ($class, $db) {
    return bless { db => $db, mariadb => $db->is_mariadb, version => $db->version, mode => '' },
        $class;
}

sub _pick   (@choices)      { return $choices[ rand @choices ] }
sub _chance ($share, $text) { return rand() < $share ? $text : '' }

sub _some ($most, $code) {
    return map { $code->() } 0 .. rand $most;
}
sub _maria  ($self, @texts) { return $self->{mariadb}                                ? @texts : () }
sub _mysql8 ($self, @texts) { return !$self->{mariadb} && $self->{version} >= 80_000 ? @texts : () }
sub _modern ($self, @texts) { return $self->{version} >= 80_000                      ? @texts : () }
sub _if     ($self, $phrase) { return $self->{mariadb} ? _chance(0.15, "IF $phrase ") : '' }

# Runs one of the routines, each as often as its weight says.
sub _weighted (@choices) {
    my $draw = rand sum0 map { $_->[0] } pairs @choices;
    for my $choice (pairs @choices) {
        return $choice->[1]->() if ($draw -= $choice->[0]) < 0;
    }
    return;
}

# In these modes a CREATE TABLE of the server's own wording lacks the table's options.
sub _is_foreign ($self) { return $self->{mode} =~ /^(?:ANSI|ORACLE|MAXDB|MSSQL)$/ ? 1 : 0 }

sub settings ($self) {
    my @modes = (
        qw(STRICT_ALL_TABLES ANSI_QUOTES NO_BACKSLASH_ESCAPES REAL_AS_FLOAT ANSI),
        $self->_mysql8(1) ? () : qw(ORACLE MAXDB MSSQL),
    );
    $self->{mode} = _chance(0.5, _pick(@modes));
    return 'SET ' . join ', ', "sql_mode = '$self->{mode}'", 'foreign_key_checks = 0',
        'explicit_defaults_for_timestamp = ' . _pick(0, 1, 1),
        'character_set_server = ' . _pick(qw(utf8mb4 latin1 gbk)),
        $self->_mysql8(
        'sql_generate_invisible_primary_key = ' . (rand() < 0.25 && !$self->_is_foreign ? 1 : 0)),
        $self->_maria('system_versioning_alter_history = KEEP',
        'binlog_alter_two_phase = ' . _pick(0, 0, 1));
}

sub _quote ($self, $name) {
    return $name       if $name =~ /^(?!key$|order$|system$|PRIMARY$|1e2$)\w+$/a && rand() < 0.7;
    return qq{"$name"} if $self->{mode} =~ /ANSI|ORACLE|MAXDB|MSSQL/             && rand() < 0.5;
    return '`' . $name =~ s/`/``/gr . '`';
}

sub _table_name ($self, $full) {
    my ($schema, $table) = split /[.]/, $full, 2;
    return ($schema eq 'rd1' && rand() < 0.7 ? '' : "$schema.") . $self->_quote($table);
}

sub _any_table ($self) { return $self->_table_name(_pick(qw(rd1 rd1 rd2)) . '.' . _pick(@TABLES)) }

sub _old_table ($self) {
    my @names = sort keys $self->{tables}->%*;
    return @names ? $self->_table_name(_pick(@names)) : $self->_any_table;
}

sub _old_column ($self) { return $self->_quote(_pick($self->{columns}->@*) // 'a') }

sub _new_column ($self) {
    my %taken = map { $_ => 1 } $self->{columns}->@*;
    my $name  = _pick(rand() < 0.05 ? @COLUMNS : grep { !$taken{$_} } @COLUMNS) // 'z';
    push $self->{columns}->@*, $name;
    return $self->_quote($name);
}

sub _charset_option () {
    return _chance(0.3, 'DEFAULT ')
        . _pick(
        _pick('CHARSET', 'CHARACTER SET') . _pick(' ', '=', ' = ') . _pick(@CHARSETS),
        'CHARSET ' . _pick(qw('UTF8MB4' `gbk`)),
        'COLLATE ' . _pick(@COLLATIONS),
        'CHARSET latin1 COLLATE = latin1_bin'
        );
}

sub _number_type ($self) {
    my $width = _chance(0.4, '(' . _pick(0, 1, 1, 5, 11, 20) . ')');
    my $scale = _pick('', '(7,2)', '(12, 0)');
    my $type  = _pick(
        (_pick(qw(INT INTEGER TINYINT SMALLINT MEDIUMINT BIGINT)) . $width) x 3,
        _pick(qw(INT1 INT2 INT3 INT4 INT8 MIDDLEINT)) . $width,
        _pick(qw(DECIMAL NUMERIC DEC FIXED)) . ($scale || $width),
        _pick(qw(FLOAT DOUBLE REAL FLOAT4 FLOAT8), 'DOUBLE PRECISION') . $scale,
        'FLOAT(' . _pick(0, 24, 25, 53) . ')',
    );
    return $type . _chance(0.4, _pick(' UNSIGNED', ' UNSIGNED', ' ZEROFILL', ' SIGNED'));
}

sub _text_type ($self) {
    my $labels = join ',', (shuffle @LABELS)[ 0 .. rand 3 ];
    my $type   = _pick(
        _pick('CHAR', 'CHARACTER') . _pick('', '(0)', '(7)', '(255)'),
        ('VARCHAR(' . _pick(9, 40, 191, 255, 769, 1100) . ')') x 3,
        'CHAR VARYING(' . _pick(12, 16_384, 21_846, 70_000) . ')',
        _pick(qw(TINYTEXT TEXT TEXT MEDIUMTEXT LONGTEXT LONG), 'LONG VARCHAR'),
        'TEXT(' . _pick(0, 63, 64, 255, 256, 20_000, 70_000, 6_000_000) . ')',
        _pick('ENUM', 'SET') . "($labels)",
    );
    return $type
        . _chance(
        0.4,
        _pick(
            (' CHARACTER SET ' . _pick(@CHARSETS)) x 4,
            ' COLLATE ' . _pick(@COLLATIONS),
            ' BINARY', ' ASCII', ' UNICODE', ' BYTE', $self->_maria(' COMPRESSED')
        )
        );
}

sub _other_type ($self) {
    return _pick(
        (_pick(qw(DATETIME TIMESTAMP TIMESTAMP TIME)) . _pick('', '', '(0)', '(3)', '(6)')) x 4,
        qw(DATE YEAR YEAR(4) BOOL BOOLEAN BIT BIT(9) JSON SERIAL),
        _pick(qw(BINARY BINARY(5) VARBINARY(9) VARBINARY(70000))),
        _pick(qw(TINYBLOB BLOB BLOB(255) BLOB(256) MEDIUMBLOB LONGBLOB), 'LONG VARBINARY'),
        _pick('NCHAR(3)', 'NATIONAL CHAR', 'NVARCHAR(9)', 'NATIONAL CHARACTER VARYING(4)'),
        _pick(qw(GEOMETRY POINT LINESTRING MULTIPOLYGON GEOMETRYCOLLECTION)),
        $self->_maria(_pick(qw(UUID INET4 INET6 oracle_schema.DATE mariadb_schema.DATE))),
        $self->{mode} eq 'ORACLE'
        ? $self->_maria(qw(NUMBER NUMBER(5) VARCHAR2(9) RAW(4) CLOB))
        : (),
        !$self->{mariadb} && $self->{version} >= 90_000 ? _pick('VECTOR', 'VECTOR(3)') : (),
        $self->{version} >= 110_700 ? 'VECTOR(' . _pick(3, 300, 800) . ')' : (),
    );
}

sub _default ($type) {
    return _pick('CURRENT_TIMESTAMP', 'NOW() ON UPDATE NOW()', q{'2020-01-02'})
        if $type =~ /^(?:DATETIME|TIMESTAMP)$/;
    return _pick(qw(0 +1 1. .5e+0 '1' TRUE 0x01 b'1')) if $type =~ /^(?:\w*INT|DEC|FLOAT|DOUBLE)/;
    return _pick(q{''}, q{'a,' ')'}, q{_utf8'x'}, q{N'y'}, q{x'6162'}) if $type =~ /^VARCHAR/;
    return 'NULL';
}

sub _definition ($self) {
    my $type = _pick($self->_number_type, $self->_text_type, $self->_other_type);
    return "$type " . _pick('AS (NULL)', 'GENERATED ALWAYS AS ((NULL)) STORED') if rand() < 0.04;
    my @attributes = (
        _chance(0.35, _pick('NOT NULL', 'NOT NULL', 'NULL')),
        _chance(0.2,  'DEFAULT ' . _default($type)),
        _chance(0.1,  q{COMMENT 'NOT NULL, ''KEY'' -- )'}),
        _chance(0.08, _pick('UNIQUE', 'UNIQUE KEY', 'PRIMARY KEY', 'KEY', 'AUTO_INCREMENT UNIQUE')),
        _chance(0.05, _pick('/*!50100 NOT NULL */', '/*!99998 NOT NULL */', '/*M! NOT NULL */')),
        _chance(0.05, _pick('/* NOT NULL */',       "-- KEY\n",             "# KEY\n")),
        $self->_modern(_chance(0.06, _pick('INVISIBLE', 'DEFAULT (ABS(1))', 'CHECK (1 < 2)'))),
    );
    return join ' ', $type, shuffle grep { length } @attributes;
}

sub _parts ($self) {
    my $part = sub { $self->_old_column . _chance(0.12, _pick('(5)', '(300)', '(800)', ' DESC')) };
    return '(' . join(', ', _some(1.5, $part)) . ')';
}

sub _new_index ($self) { return 'i' . int rand 9 }
sub _old_index ($self) { return $self->_quote(_pick($self->{indexes}->@*) // 'i0') }

sub _key ($self) {
    my $name = $self->_if('NOT EXISTS') . _chance(0.5, $self->_new_index);
    return _pick(
        _chance(0.2, 'CONSTRAINT pk ') . 'PRIMARY KEY ' . $self->_parts,
        _pick('KEY', 'INDEX') . " $name " . $self->_parts . _chance(0.2, q{ COMMENT 'x'}),
        (_pick('UNIQUE', 'UNIQUE KEY') . " $name " . $self->_parts . _chance(0.15, ' USING HASH'))
            x 2,
        _pick(
            'CONSTRAINT ' . $self->_new_index . ' UNIQUE ' . $self->_parts,
            'CHECK (1 < 2)',
            _pick('FULLTEXT', 'SPATIAL KEY') . ' (' . $self->_old_column . ')',
            'FOREIGN KEY (' . $self->_old_column . ') REFERENCES nowhere (id) ON DELETE NO ACTION',
            $self->_mysql8('KEY ((' . $self->_old_column . ' IS NULL))'),
        ),
    );
}

sub _option ($self) {
    return _pick(
        (_charset_option()) x 4,
        ('ENGINE' . _pick(' ', '=') . _pick(qw(InnoDB InnoDB InnoDB MyISAM MEMORY))) x 3,
        q{COMMENT 'charset gbk'},
        'AUTO_INCREMENT = 7',
        'ROW_FORMAT DYNAMIC',
        'MAX_ROWS=9',
    );
}

my $PERIOD = 's TIMESTAMP(6) AS ROW START|u TIMESTAMP(6) AS ROW END|PERIOD FOR SYSTEM_TIME (s, u)';

sub _create ($self) {
    $self->{columns} = [];
    my $head =
          'CREATE '
        . _pick(('TABLE') x 5, 'TABLE IF NOT EXISTS', $self->_maria('OR REPLACE TABLE')) . ' '
        . $self->_any_table;
    return "$head " . sprintf _pick('LIKE %s', '(LIKE %s)'), $self->_old_table if rand() < 0.15;
    return
          "$head "
        . _chance(0.5, $self->_option)
        . ' SELECT *, 1.5 AS made FROM '
        . $self->_old_table
        . ' LIMIT 0'
        if rand() < 0.1 && !$self->_is_foreign;
    my @elements = _some(6, sub { $self->_new_column . ' ' . $self->_definition });
    push @elements, $self->_key while rand() < 0.4;
    my @options = _some(2, sub { _chance(0.6, $self->_option) });
    if ($self->{mariadb} && rand() < 0.2) {
        push @options, 'WITH SYSTEM VERSIONING';
        push @elements, split /[|]/, $PERIOD if rand() < 0.3;
    }
    return "$head (\n" . join(",\n", @elements) . "\n) @options";
}

# What a dump of some table would hold, under another name.
sub _restore ($self) {
    my ($schema, $table) = split /[.]/, _pick(sort keys $self->{tables}->%*), 2;
    my $dump = $self->{db}->sql("SHOW CREATE TABLE $schema.`" . $table =~ s/`/``/gr . '`')->[0][1];
    return $dump =~ s/^.*/CREATE TABLE IF NOT EXISTS `t1` (/r =~ s/\\/_/gr;
}

sub _place ($self) {
    return _chance(0.4, _pick(' FIRST', (' AFTER ' . $self->_old_column) x 2));
}

sub _column_clause ($self) {
    my $word = _chance(0.5, 'COLUMN ');
    my ($old, $other) = ($self->_old_column, $self->_old_column);
    my $if = $word . $self->_if('EXISTS');
    my $as = sub { ' ' . $self->_definition . $self->_place };
    return _weighted(
        5   => sub { "ADD $word" . $self->_if('NOT EXISTS') . $self->_new_column . $as->() },
        3   => sub { "MODIFY $if$old" . $as->() },
        2   => sub { "CHANGE $if$old " . $self->_new_column . $as->() },
        3   => sub { "DROP $if$old" },
        0.5 => sub { "DROP $old, ADD $old" . $as->() },
        0.5 => sub { "CHANGE $old $other" . $as->() . ", CHANGE $other $old" . $as->() },
        0.3 => sub { "CHANGE $old " . $self->_new_column . $as->() . ", ADD $old" . $as->() },
        0.5 => sub { "ADD $word(" . $self->_new_column . ' INT, ' . $self->_new_column . ' TEXT)' },
        0.5 => sub { "ALTER $word$old " . _pick('DROP DEFAULT', $self->_mysql8('SET INVISIBLE')) },
        $self->_modern(
            1.5 => sub { "RENAME COLUMN $old TO " . $self->_new_column },
            0.5 => sub { "RENAME COLUMN $old TO $other, RENAME COLUMN $other TO $old" },
        ),
    );
}

# The server garbles labels that are not the same bytes in both character sets.
sub _convert ($self, $table) {
    my @labelled = grep { $_->{type} =~ /^(?:enum|set)/ } $table->{columns}->@*;
    return 'FORCE'
        if any { $_->{type} =~ /[\x80-\xff]/ || $_->{charset} =~ /ucs2|utf16/ } @labelled;
    return 'CONVERT TO CHARACTER SET ' . _pick(grep { !@labelled || !/ucs2|utf16/ } @CHARSETS);
}

sub _clause ($self, $table) {
    return _weighted(
        12  => sub { $self->_column_clause },
        3   => sub { 'ADD ' . $self->_key },
        1   => sub { 'DROP PRIMARY KEY' },
        1.5 => sub {
            _pick('DROP KEY ', 'DROP CONSTRAINT ') . $self->_if('EXISTS') . $self->_old_index;
        },
        0.5 => sub { 'RENAME INDEX ' . $self->_old_index . ' TO ' . $self->_new_index },
        2   => sub { $self->_option },
        1   => sub { $self->_convert($table) },
        0.7 => sub { 'RENAME ' . _pick('', 'TO ', 'AS ') . $self->_any_table },
        0.7 => sub { _pick('ALGORITHM=COPY', 'LOCK SHARED', 'FORCE', 'DISABLE KEYS') },
        $self->_maria(
            0.7 => sub { _pick('ADD', 'DROP') . ' SYSTEM VERSIONING' },
            0.1 => sub {
                join ', ', map { "ADD $_" } split(/[|]/, $PERIOD), 'SYSTEM VERSIONING';
            },
        ),
    );
}

sub _partitioning ($self) {
    return _pick(
        ('PARTITION BY KEY (' . $self->_old_column . ') PARTITIONS 2') x 2,
        'PARTITION BY RANGE COLUMNS ('
            . $self->_old_column . ')'
            . ' (PARTITION p0 VALUES LESS THAN (MAXVALUE))',
        'REMOVE PARTITIONING',
        'TRUNCATE PARTITION p0, p1',
        'COALESCE PARTITION 1',
        'ADD PARTITION PARTITIONS 1'
    );
}

sub _alter ($self) {
    my $full  = _pick(sort keys $self->{tables}->%*);
    my $table = $self->{tables}{$full};
    my $name  = $self->_table_name($full);

    # The columns of a period are left alone: MariaDB hides one that is dropped.
    $self->{columns} = [ grep { !/^[su]$/ } map { $_->{name} } $table->{columns}->@* ];
    $self->{indexes} = $table->{indexes};
    my $unique  = _chance(0.5, 'UNIQUE ');
    my $replace = $self->{mariadb} ? _chance(0.3, 'OR REPLACE ') : '';
    return _weighted(
        20 => sub {
            "ALTER TABLE $name " . join ', ', _some(2.5, sub { $self->_clause($table) });
        },
        1 => sub { "ALTER TABLE $name " . $self->_partitioning },
        1 => sub {
            "CREATE $replace${unique}INDEX " . $self->_new_index . " ON $name " . $self->_parts;
        },
        1   => sub { 'DROP INDEX ' . $self->_old_index . " ON $name" },
        0.5 => sub { _pick('TRUNCATE', 'OPTIMIZE') . " TABLE $name" },
    );
}

sub _rename ($self) {
    my ($one, $other, $free) = ($self->_old_table, $self->_old_table, $self->_any_table);
    return 'RENAME TABLE '
        . _pick(
        "$one TO $free",
        "$one TO $free, $other TO $one",
        "$one TO x, $other TO $one, x TO $other"
        );
}

sub _other ($self) {
    my $table = $self->_any_table;
    return _pick(
        'ALTER DATABASE ' . _pick('rd1', 'rd2') . ' ' . _charset_option(),
        'DROP DATABASE rd2',
        ('CREATE DATABASE IF NOT EXISTS rd2 ' . _chance(0.6, _charset_option())) x 3,
        'CREATE OR REPLACE VIEW v AS SELECT 1',
        'RENAME TABLE v TO w, w TO v',
        $self->_maria("CREATE SEQUENCE $table", 'RENAME TABLE IF EXISTS t2 TO t1'),
    );
}

sub _is_unfair ($self, $sql) {

    # MariaDB leaves the old definition behind when it copies and renames a table with such a name.
    return $sql =~ /^ALTER TABLE \S*表.*RENAME (?!COLUMN|INDEX)/s if $self->{mariadb};

    # MySQL 8 sizes the TEXT by the display width of what the column was.
    return
           $self->{version} >= 80_000
        && $sql =~ /CONVERT/
        && $sql =~ /(?:MODIFY|CHANGE).*(?:TEXT|BLOB|LONG)/s;
}

sub statement ($self, $tables) {
    $self->{tables} = $tables;
    my $count = keys %$tables;
    my $sql   = _weighted(
        $count < 3 ? 20 : 3 => sub { $self->_create },
        $count     ? 20 : 0 => sub { $self->_alter },
        $count     ? 1  : 0 => sub { $self->_restore },
        1          => sub { $self->_rename },
        $count / 3 => sub { 'DROP TABLE ' . _chance(0.3, 'IF EXISTS ') . $self->_old_table },
        1          => sub { $self->_other },
    );
    return $self->statement($tables) if $self->_is_unfair($sql);
    return $self->{mariadb}
        && rand() < 0.03 ? "SET STATEMENT max_statement_time = 99 FOR $sql" : $sql;
}

1;
