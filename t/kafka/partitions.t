# With rows spread over partitions, a consumer for each, with a copy of its own, ends with the
# source's rows: through minimal images, changed keys, and statements that remove rows.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8;
use Canald::Kafka;
use Canald::Operator;
use Canald::Protobuf qw(decode);
use Canald::Verify;
use JSON::PP;
use List::Util qw(any pairmap uniq);
use Test::More;

my $kafka = start_kafka();
my $round = 0;

# Each argument is NAME => { KEY => VALUE }, where "mq." stands for "canal.mq.". An instance's topic
# is topic(NAME).
sub topic ($name) { return "$name$round" }

sub publish ($source, %instances) {
    $round++;
    my %own = pairmap {
        my %keys = ('mq.topic' => topic($a), 'mq.partitionsNum' => 4, %$b);
        $a => { @$source, map { s/^mq\./canal.mq./r => $keys{$_} } keys %keys }
    }
    %instances;
    $kafka->wait_until_up;
    my $canald = start_canald(server => { $kafka->settings }, instances => \%own);
    await_status($canald, 'a stream', sub { $_->{state} eq 'streaming' }, $_) for keys %own;
    return $canald;
}

sub in_both_forms (%keys) {
    return (flat => {%keys}, packets => { %keys, 'mq.flatMessage' => 'false' });
}

# A record's changes in either form: { type, table, row, old }, or for a statement { type, table,
# sql, headers }.
sub changes ($record) {
    my %statement = (headers => $record->{headers});
    if ($record->{value} =~ /^\{/) {
        my $m = decode_json($record->{value});
        return { %statement, $m->%{qw(type table sql)} } if !$m->{data};
        return map { +{ $m->%{qw(type table)}, row => $m->{data}[$_], old => $m->{old}[$_] } }
            keys $m->{data}->@*;
    }
    my @changes;
    for my $bytes (decode('Messages', decode('Packet', $record->{value})->{body})->{messages}->@*) {
        my $entry = decode_entry($bytes);
        my %names = (type => $entry->{header}{eventType}, table => $entry->{header}{tableName});
        push @changes, { %names, type => 'REPLACE' } if props_of($entry->{header})->{snapshotReplaces};
        push @changes, { %statement, %names, sql => $entry->{body}{sql} } if $entry->{body}{sql};
        push @changes,
            map { +{ %names, row => $_->{after} // $_->{before}, old => $_->{before} } }
            changes_of([$entry])->@*;
    }
    return @changes;
}

# { PARTITION => [ CHANGE... ] }
sub partitions_of ($topic) {
    my $records = $kafka->records($topic);
    return { map { $_ => [ map { changes($_) } $records->{$_}->@* ] } keys %$records };
}

sub all_changes ($topic) {
    return map { @$_ } values partitions_of($topic)->%*;
}

sub wait_for_end ($db, $canald, @names) {
    state $last = 0;
    $db->sql('INSERT INTO shop.ends VALUES (' . ++$last . ')');
    for my $name (@names) {
        my $is_end = sub ($c) { $c->{row} && lc $c->{table} eq 'ends' && (%{ $c->{row} })[1] == $last };
        wait_until("the last row of $name", sub { any { $is_end->($_) } all_changes(topic($name)) });
        await_status($canald, 'the broker', sub { !$_->{ring}{entries} }, $name);
    }
    return;
}

sub by_id (@rows) {
    return [ sort { $a->{id} <=> $b->{id} } @rows ];
}

# The rows that the partitions' consumers hold between them.
sub copy_of ($topic, $table) {
    my @rows;
    for my $changes (values partitions_of($topic)->%*) {
        my %copy;
        for my $change (grep { $_->{table} eq $table } @$changes) {
            my ($type, $row) = $change->@{qw(type row)};
            %copy = () if $type =~ /TRUNCATE|ERASE|REPLACE/;
            next if !$row;
            my $former = delete $copy{ $change->{old}{id} // $row->{id} };
            $copy{ $row->{id} } = $row if $type eq 'INSERT';
            $copy{ $row->{id} } = { %{ $former // { lost => 1 } }, %$row } if $type eq 'UPDATE';
        }
        push @rows, values %copy;
    }
    return by_id(@rows);
}

sub is_copied ($db, $table, $what) {
    my $rows = by_id($db->hashes("SELECT * FROM $table")->@*);
    is_deeply(copy_of(topic($_), $table), $rows, "$what: $_") for qw(flat packets);
    return;
}

# "TABLE PARTITION,PARTITION..." for each set of copies of the statements that match.
sub copies_of ($partitions, $pattern) {
    my %copies;
    for my $number (sort keys %$partitions) {
        for my $change (grep { ($_->{sql} // '') =~ $pattern } $partitions->{$number}->@*) {
            my ($id, $count) = $change->{headers}->@{qw(canald.ddl.id canald.ddl.copies)};
            my $label = ($change->{table} || '-') . ' ' . ($count // 'unmarked');
            push $copies{$label}{ $id // '' }->@*, $number;
        }
    }
    my @sets;
    for my $label (keys %copies) {
        push @sets, map { "$label: " . join ',', @$_ } values $copies{$label}->%*;
    }
    return [ sort @sets ];
}

sub values_for ($format, @ids) {
    return join ', ', map { $format =~ s/#/$_/gr } @ids;
}

sub test_updates ($db) {
    $db->sql(<<~'END');
        CREATE TABLE stock (id INT PRIMARY KEY, qty INT, note TEXT);
        CREATE TABLE items (id INT PRIMARY KEY, box INT, qty INT);
        CREATE TABLE loose (id INT, qty INT)
        END
    my $canald =
        publish([ source => $db ], in_both_forms('mq.partitionHash' => 'shop.items:box,.*\..*:$pk$'));
    $db->sql('INSERT INTO stock VALUES ' . values_for(q{(#, 5, 'n#')}, 1 .. 12));
    $db->sql('INSERT INTO items VALUES ' . values_for('(#, #, 1)',     1 .. 12));
    $db->sql(<<~'END');
        INSERT INTO loose VALUES (1, 1), (2, 1);
        UPDATE stock SET id = id + 1 ORDER BY id DESC;
        UPDATE stock SET id = IF(id % 3, id, id + 40), qty = 6;
        INSERT INTO stock (id) VALUES (2), (102) ON DUPLICATE KEY UPDATE id = id + 100;
        UPDATE items SET box = box + 1 WHERE id < 9;
        UPDATE items SET id = id + 20 WHERE id > 6;
        DELETE FROM items WHERE id = 1;
        SET SESSION binlog_row_image = 'NOBLOB';
        UPDATE stock SET qty = 7 WHERE id < 9;
        SET SESSION binlog_row_image = 'MINIMAL';
        UPDATE stock SET qty = qty + id;
        UPDATE loose SET qty = 2 WHERE id = 2;
        DELETE FROM stock WHERE id = 5;
        SET SESSION binlog_row_image = 'FULL'
        END
    wait_for_end($db, $canald, qw(flat packets));
    is_copied($db, 'stock', 'changed keys and partial images');
    is_copied($db, 'items', 'a changed hash column');
    is_copied($db, 'loose', 'a minimal image without a key');
    my @keys = map { decode_json($_) } map { @$_ } values $kafka->messages(topic('flat'))->%*;
    is_deeply(
        [ uniq map { "@{ $_->{pkNames} // [] }" } grep { $_->{data} && $_->{table} eq 'stock' } @keys ],
        ['id'], 'every message names the key');
    return $canald->stop;
}

sub test_other_rules ($db) {
    $db->sql(<<~'END');
        CREATE TABLE shelf (id INT PRIMARY KEY, qty INT); INSERT INTO shelf VALUES (1, 5), (2, 5);
        CREATE TABLE seat (id INT PRIMARY KEY, guest VARCHAR(9));
        CREATE TABLE b (id INT PRIMARY KEY)
        END
    my $canald = publish(
        [ source => $db ],
        unhashed => { 'mq.partitionsNum' => undef },
        keys     => { 'mq.partitionsNum' => 3, 'mq.partitionHash' => '.*\..*:$pk$' },
        tables   => { 'mq.partitionsNum' => 3, 'mq.partitionHash' => 'shop\..*' },
    );
    $db->sql(<<~'END');
        SET SESSION binlog_row_image = 'MINIMAL';
        UPDATE shelf SET qty = 4 WHERE id = 2;
        SET SESSION binlog_row_image = 'FULL';
        INSERT INTO seat VALUES (1, 'ann'), (2, 'bo'), (3, 'cy');
        UPDATE seat SET id = id + 4;
        INSERT INTO seat VALUES (9, 'di');
        INSERT INTO b VALUES (1); TRUNCATE TABLE b; INSERT INTO b VALUES (9)
        END
    wait_for_end($db, $canald, qw(unhashed keys tables));
    is_deeply(
        [ map { $_->{row} } grep { $_->{table} eq 'shelf' } all_changes(topic('unhashed')) ],
        [ { id => 2, qty => 4 } ],
        'without a rule, a minimal update has its key too'
    );
    is_deeply([ map { $_->{id} } copy_of(topic('keys'), 'seat')->@* ], [ 5, 6, 7, 9 ], 'by key, old keys go');
    is_deeply(
        [ map { $_->{type} } grep { $_->{table} eq 'b' } partitions_of(topic('tables'))->{2}->@* ],
        [qw(INSERT TRUNCATE INSERT)],
        "by table, a TRUNCATE is between its table's rows"
    );
    return $canald->stop;
}

sub test_stops ($db) {
    my %cases = (
        update => 'UPDATE %s SET qty = 2',
        delete => 'DELETE FROM %s',
        insert => 'INSERT INTO %s (id, qty) VALUES (2, 2)',
        move   => 'UPDATE %s SET id = 2',
    );
    $db->sql("CREATE TABLE t$_ (id INT PRIMARY KEY, box INT DEFAULT 3, qty INT); "
            . "INSERT INTO t$_ VALUES (1, 1, 1)")
        for keys %cases, 'hidden';
    my %instances = map {
        $_ => {
            'filter.regex'     => "shop.t$_",
            'mq.partitionHash' => 'shop.tmove:$pk$,.*\..*:box'
        }
    } keys %cases, 'hidden';
    $instances{hidden}->@{qw(filter.regex filter.black.field)} =
        ('shop.thidden,shop.ends', 'shop.thidden:box');
    $instances{single} = { 'mq.partitionHash' => '.*\..*:box', 'mq.partitionsNum' => 1 };
    my $canald = publish([ source => $db ], %instances);

    $db->sql(q{UPDATE thidden SET qty = 2; SET SESSION binlog_row_image = 'MINIMAL'});
    $db->sql(sprintf $cases{$_}, "t$_") for sort keys %cases;
    $db->sql(q{SET SESSION binlog_row_image = 'FULL'});
    for my $name (sort keys %cases) {
        like(
            $canald->wait_for_log(qr/\[$name\] stopped/),
            qr/shop\.t$name at bin\.\d+:\d+ .*`box`.*\[kafka-column-missing\]/,
            "$name: the stop names the row and the column"
        );
    }
    is(status_of($canald, 'move')->{totals}{acknowledged_rows}, 0, 'the cursor stays');
    $canald->ctl(qw(snapshot hidden shop.thidden --wait));
    wait_for_end($db, $canald, qw(single hidden));
    is_deeply(copy_of(topic('hidden'), 'thidden'), [ { id => 1, qty => 2 } ], 'a hidden column is not hashed');
    is(scalar(grep { $_->{row} } all_changes(topic('single'))), 6, 'one partition needs no column');
    return $canald->stop;
}

sub test_removals ($db) {
    $db->sql(<<~'END');
        CREATE TABLE a (id INT PRIMARY KEY);
        CREATE TABLE spread (id INT PRIMARY KEY);
        CREATE TABLE excluded (id INT);
        CREATE TABLE ranged (id INT PRIMARY KEY) PARTITION BY RANGE (id) (
            PARTITION p0 VALUES LESS THAN (5), PARTITION p1 VALUES LESS THAN (99));
        CREATE DATABASE other;
        CREATE TABLE other.x (id INT PRIMARY KEY);
        CREATE TABLE other.y (id INT PRIMARY KEY);
        CREATE TABLE other.z (id INT PRIMARY KEY)
        END
    my %rules = (
        'mq.partitionHash'   => 'shop.a,.*\..*:$pk$',
        'filter.black.regex' => 'shop.excluded,other.z'
    );
    my $prefix = 'p' . ($round + 1);
    my $canald = publish(
        [ source => $db ],
        in_both_forms(%rules),
        topics => {
            %rules,
            'mq.dynamicTopic' => join(',', map { "$prefix$_:.*\\.$_" } qw(spread x y z)),
            'mq.dynamicTopicPartitionNum' => "${prefix}x:2",
        }
    );
    $db->sql("INSERT INTO $_ VALUES " . values_for('(#)', 1 .. 8)) for qw(a spread ranged);
    $db->sql("TRUNCATE $_; INSERT INTO $_ VALUES (9)") for qw(a spread);
    wait_for_end($db, $canald, qw(flat packets));
    is_copied($db, $_, "TRUNCATE $_") for qw(a spread);

    $db->sql(<<~'END');
        ALTER TABLE ranged TRUNCATE PARTITION p1;
        ALTER TABLE ranged DROP PARTITION p0;
        ALTER TABLE ranged COMMENT 'DROP PARTITION';
        DROP TABLE excluded, a, spread;
        DROP DATABASE other
        END
    $db->sql('CREATE OR REPLACE TABLE ranged (id INT)') if $db->is_mariadb;
    wait_for_end($db, $canald, qw(flat packets topics));
    my @cases = (
        [ qr/^TRUNCATE/,       'a 2: 0,1', 'spread 4: 0,1,2,3' ],
        [ qr/PARTITION p\d$/,  ('ranged 4: 0,1,2,3') x 2 ],
        [ qr/COMMENT/,         'ranged unmarked: 0' ],
        [ qr/^DROP TABLE/,     'a 2: 0,1', 'excluded 1: 0', 'spread 4: 0,1,2,3' ],
        [ qr/^DROP DATABASE/i, '- 4: 0,1,2,3' ],
        $db->is_mariadb ? [ qr/OR REPLACE/, 'ranged 4: 0,1,2,3' ] : (),
    );
    my %held = map { $_ => partitions_of(topic($_)) } qw(flat packets);
    for my $case (@cases) {
        my ($pattern, @sets) = @$case;
        is_deeply(copies_of($held{$_}, $pattern), \@sets, "$pattern: $_") for qw(flat packets);
    }
    is_deeply(
        [ map { copies_of(partitions_of("$prefix$_"), qr/^DROP/) } qw(spread x y z) ],
        [ ['spread 4: 0,1,2,3'], ['- 2: 0,1'], ['- 4: 0,1,2,3'], [] ],
        "each included table's own topic gets its copies"
    );
    return $canald->stop;
}

sub test_new_hashes ($db) {
    $db->sql(<<~'END');
        CREATE TABLE keyed (id INT PRIMARY KEY, box INT NOT NULL, cost DECIMAL(5, 1) NOT NULL);
        CREATE TABLE named (id INT PRIMARY KEY, box INT);
        CREATE TABLE whole (id INT PRIMARY KEY)
        END
    my $canald = publish([ source => $db ],
        example => { 'mq.partitionHash' => 'shop.named:box,shop.whole,.*\..*:$pk$' });
    $db->sql(<<~'END');
        INSERT INTO keyed VALUES (1, 2, 3.5);
        INSERT INTO whole VALUES (1);
        ALTER TABLE keyed ADD note INT FIRST, CHANGE id nr BIGINT, MODIFY cost DECIMAL(6, 2) NOT NULL;
        ALTER TABLE named DROP PRIMARY KEY, MODIFY box VARCHAR(20);
        ALTER TABLE whole DROP PRIMARY KEY;
        CREATE TABLE ghost LIKE keyed;
        ALTER TABLE ghost DROP PRIMARY KEY, ADD PRIMARY KEY (cost);
        INSERT INTO ghost SELECT * FROM keyed
        END
    wait_for_end($db, $canald, 'example');
    unlike($canald->log_text, qr/stopped/, 'DDL that moves no row passes');

    my $stops = 0;
    for my $case (
        [ 'ghost', 'nr', 'ALTER TABLE ghost DROP PRIMARY KEY, ADD PRIMARY KEY (cost, nr)' ],
        [ 'keyed', 'cost', 'RENAME TABLE keyed TO former, ghost TO keyed' ],
        [ 'keyed', 'cost', 'ALTER TABLE keyed MODIFY cost DECIMAL(6, 3)' ],
        [ 'named', 'box',  'ALTER TABLE named CHANGE box crate VARCHAR(20)' ],
        )
    {
        my ($table, $column, $sql) = @$case;
        $db->sql($sql);
        like($canald->wait_for_log(qr/stopped/, ++$stops),
            coded('rows-missing', qr/shop\.$table\b/, 'partitionHash', "`$column`"), $sql);
        $canald->ctl(qw(resume example), $stops == 3 ? '--resend' : '--skip');
    }
    await_status($canald, 'the snapshot', sub { !$_->{snapshots}->@* });
    wait_for_end($db, $canald, 'example');
    is_deeply(
        [ sort map { $_->{row}{cost} // () } grep { $_->{table} eq 'keyed' } all_changes(topic('example')) ],
        [ '3.5', '3.500' ],
        '--resend publishes the rows under their new hash'
    );
    return $canald->stop;
}

sub test_repair ($db) {
    my $table = 'CREATE TABLE boxed (id INT PRIMARY KEY, box INT)';
    my $copy  = copy_in('mysql', $db);
    $db->sql($table);
    $copy->{sql}->("$table; INSERT INTO boxed VALUES (1, 2)");
    my $canald = publish([ source => $db ],
        example => { 'mq.partitionHash' => 'shop.boxed:box', 'filter.regex' => 'shop.boxed' });
    verify($canald, $copy, qw(--looks 0 --repair));
    my $deletes = sub {
        my $partitions = partitions_of(topic('example'));
        [ map { "$partitions->{$_}[0]{type} $partitions->{$_}[0]{row}{id}" } keys %$partitions ];
    };
    await_status($canald, 'the repair', sub { $_->{totals}{acknowledged_rows} });
    is_deeply($deletes->(), [ ('DELETE 1') x 4 ], 'a DELETE with only the key goes to each partition');
    return $canald->stop;
}

sub test_keyless_snapshots ($db) {
    my @tables = qw(by_box by_key bare);
    $db->sql("CREATE TABLE $_ (id INT, box INT)") for @tables;
    my $canald = publish([ source => $db ],
        in_both_forms('mq.partitionHash' => 'shop.by_box:box,shop.bare:box,.*\..*:$pk$'));
    $db->sql("INSERT INTO $_ VALUES " . values_for('(#, #)', 1 .. 12)) for @tables;
    $db->sql('SET sql_log_bin = 0', (map { "DELETE FROM $_ WHERE id > 8" } @tables),
        'DELETE FROM bare', 'SET sql_log_bin = 1');
    $canald->ctl('snapshot', $_, (map { "shop.$_" } @tables), '--wait') for qw(flat packets);
    wait_for_end($db, $canald, qw(flat packets));
    is_deeply(copy_of(topic('packets'), $_), by_id($db->hashes("SELECT * FROM $_")->@*), "$_ replaces the copies")
        for @tables;
    is(scalar(grep { "$_->{table} $_->{type}" eq 'by_key REPLACE' } all_changes(topic('packets'))),
        1, 'once, where all its rows are on one partition');
    is_deeply([ grep { !$_->{row} && $_->{type} eq 'INSERT' } all_changes(topic('flat')) ], [], 'no flat INSERT lacks rows');
    return $canald->stop;
}

each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'shop', annotate => 0);
        $db->sql('CREATE TABLE ends (id INT PRIMARY KEY)');
        subtest updates       => \&test_updates,     $db;
        subtest 'other rules' => \&test_other_rules, $db;
        subtest statements    => \&test_removals,    $db;
        return skip_checks('for MariaDB only') if !$db->is_mariadb;
        subtest stops  => \&test_stops,  $db;
        subtest hashes => \&test_new_hashes, $db;
        subtest repair => \&test_repair, $db;
        subtest 'snapshots without a key' => \&test_keyless_snapshots, $db;
    },
    qw(mariadb mysql84)
);

subtest 'the stand-in for DM8' => sub {
    my $dm8 = Canald::Dm8->new(schema => 'SHOP');
    $dm8->sql("CREATE TABLE shop.$_ (id INT PRIMARY KEY)") for qw(ends a);
    my $canald = publish([ $dm8->settings, 'canald.dm8.poll.ms' => 10 ],
        dm8 => { 'mq.partitionHash' => '.*\..*:$pk$' });
    $dm8->sql($_)
        for 'INSERT INTO shop.a VALUES (1)', 'UPDATE shop.a SET id = 2', 'TRUNCATE TABLE shop.a',
        'DROP TABLE shop.a';
    wait_for_end($dm8, $canald, 'dm8');
    is_deeply(
        [ sort map { "$_->{type} $_->{row}{ID}" } grep { $_->{row} && $_->{table} eq 'A' } all_changes(topic('dm8')) ],
        [ 'DELETE 1', 'INSERT 1', 'INSERT 2' ],
        'a changed key'
    );
    is_deeply(copies_of(partitions_of(topic('dm8')), qr/^(?:TRUNCATE|DROP)/), [ ('A 4: 0,1,2,3') x 2 ], 'copies');
    $dm8->sql($_)
        for 'CREATE TABLE shop.b (id INT, v INT)', 'ALTER TABLE shop.b ADD PRIMARY KEY (id)',
        'INSERT INTO shop.b VALUES (1, 1)', 'ALTER TABLE shop.b RENAME COLUMN id TO nr',
        'ALTER TABLE shop.b DROP PRIMARY KEY';
    like($canald->wait_for_stop, coded('rows-missing', qr/SHOP\.B\b/, 'partitionHash', '`NR`'),
        'a dropped key stops');
    $canald->ctl(qw(resume dm8 --skip));
    wait_for_end($dm8, $canald, 'dm8');
    $canald->stop;
};

done_testing;
