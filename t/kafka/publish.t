# Kafka output into a real broker: canal's messages, topics and partitions; sizes; outages; logins.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Cluster;
use Canald::Kafka;
use Canald::Protobuf qw(decode);
use IO::Socket::INET;
use JSON::PP;
use List::Util qw(max pairmap uniq);
use Test::More;

# Kafka 4, which the other tests use, refuses the SCRAM of librdkafka before 2.6.1.
my $kafka = start_kafka(jars => 'kafka-3', secure => 1);
my $db    = start_db('mariadb', schema => 'shop');
$db->sql('CREATE TABLE notes (id INT PRIMARY KEY, note LONGTEXT)');
$kafka->wait_until_up;

# Each argument is NAME => { KEY => VALUE }, where "mq." stands for "canal.mq.".
sub publish (%instances) {
    my %own = pairmap { $a => { source => $db, map { s/^mq\./canal.mq./r => $b->{$_} } keys %$b } }
    %instances;
    return start_canald(server => { $kafka->settings }, instances => \%own, metrics => 1);
}

sub status ($canald) { return decode_json($canald->ctl(qw(status --json))->{out}) }

sub wait_until_confirmed ($canald, $rows) {
    my $behind = sub {
        grep { $_->{totals}{acknowledged_rows} < $rows || $_->{ring}{entries} }
            status($canald)->{instances}->@*;
    };
    return wait_until("$rows rows to be confirmed", sub { !$behind->() });
}

sub ids ($topic, $count) {
    return [
        map { $_->{id} }
        map { @{ $_->{data} // [] } } $kafka->wait_for_rows($topic, $count)->@*
    ];
}

sub add_notes ($size, @ids) {
    return $db->sql('INSERT INTO notes VALUES ' . join ', ',
        map { "($_, REPEAT('x', $size))" } @ids);
}

sub entries_of ($packet) {
    return decode('Messages', decode('Packet', $packet)->{body})->{messages}->@*;
}

my %RULES = (
    fixed => { 'mq.topic' => 'fixed.topic', 'mq.partition' => 2 },
    keys  => {
        'mq.topic'         => 'keys',
        'mq.partitionHash' => '.*\..*:$PK$',
        'mq.partitionsNum' => 4,
        'mq.partition'     => 1
    },
    columns => {
        'mq.topic'         => 'columns',
        'mq.partitionHash' =>
            'SHOP.orders:name^NOTE^absent;shop\.ev.*,, other.Pairs:a,other.pairs:a^b^a',
        'mq.partitionsNum' => 3,
        'mq.database.hash' => 'false',
    },
    dynamic => {
        'mq.topic'         => 'the.rest',
        'mq.dynamicTopic'  => 'Big.Orders : shop\.ord.*;other.PAIRS,sh.*,late:shop.events',
        'mq.partitionHash' => '.*\..*:$pk$',
        'mq.partitionsNum' => 2,
        'mq.dynamicTopicPartitionNum' => 'big_orders:4,other_.*:3,late:x,l.*:4',
    },
    schemas => { 'mq.topic' => 'others', 'mq.dynamicTopic' => 'one:oth.*', 'mq.partition' => 3 },
);

# Where batches are cut is a matter of timing, and so are their ids.
sub comparable ($message) {
    return $message =~ s/"(id|ts)":\d+/"$1":0/gr if $message =~ /^\{/;
    my $packet = decode('Packet', $message);
    my $form   = join ' ', sort(keys %$packet), sort keys decode('Messages', $packet->{body})->%*;
    return map { "$form: " . unpack 'H*', $_ } entries_of($message);
}

# Each row of the UPDATE changes all that the one before it did. Otherwise canal's "old" would also
# have columns that are unchanged, and canald's would not: t/unit/protocol/flat.c checks that. What else
# differs from canal, for changed keys and removed rows, is in t/kafka/partitions.t.
subtest "every message is that of canal's producer, on its topic and partition" => sub {
    my %instances = (raw => { 'mq.flatMessage' => 'false' });
    for my $name (keys %RULES) {
        $instances{"$name-$_"} = { $RULES{$name}->%*, 'mq.flatMessage' => $_ } for qw(true false);
    }
    my $canald = publish(%instances);
    $db->sql(<<~'END');
        CREATE DATABASE other;
        CREATE TABLE orders (id BIGINT UNSIGNED PRIMARY KEY, name VARCHAR(40), note TEXT,
            price DECIMAL(8,2), raw VARBINARY(9), `a"b` INT) CHARSET utf8mb4;
        CREATE TABLE events (what VARCHAR(9));
        CREATE TABLE stock (id INT PRIMARY KEY);
        CREATE TABLE other.Pairs (a VARCHAR(20), b INT, PRIMARY KEY (b, a)) CHARSET utf8mb4;
        CREATE TABLE other.loose (id INT);
        INSERT INTO orders SELECT seq, CONCAT('名😀', seq), IF(seq % 3, MD5(seq), NULL), seq / 7,
            NULL, 1 FROM seq_1_to_30;
        INSERT INTO orders VALUES (18446744073709551615, 'polygenelubricants', '', 0, X'00011F7F80FF', 2),
            (31, '"\\/\b\n\r\t', CONCAT(CHAR(12), _utf8mb4 X'E280A8', '<&\'>'), NULL, '', 3);
        UPDATE orders SET raw = IF(id > 2, 'new', raw), price = IF(id > 4, 9, price), `a"b` = id
            WHERE id BETWEEN 2 AND 9;
        DELETE FROM orders WHERE id > 25;
        INSERT INTO events VALUES ('a'), ('b');
        INSERT INTO stock VALUES (1), (2), (3);
        INSERT INTO other.Pairs SELECT CONCAT('é', seq * 99999), seq FROM seq_1_to_12;
        INSERT INTO other.loose VALUES (1);
        ALTER TABLE orders ADD extra INT;
        RENAME TABLE events TO evenings;
        INSERT INTO stock VALUES (4)
        END
    wait_until_confirmed($canald, 32 + 8 + 7 + 2 + 3 + 12 + 1 + 1);
    like(
        $canald->log_text,
        mentions('" other.Pairs:a"', 'blank'),
        'a dead rule is named'
    );

    my (%got, %expected);
    for my $topic (grep { $_ ne 'raw' } $kafka->topics) {
        my $held = $kafka->messages($topic);
        for my $partition (keys %$held) {
            push $got{ /^\{/ ? 'flat' : 'protobuf' }{"$topic $partition"}->@*, comparable($_)
                for $held->{$partition}->@*;
        }
    }
    my @input = map { "batch\t" . unpack 'H*', $_ } $kafka->messages('raw')->{0}->@*;
    for my $name (grep { $_ ne 'raw' } keys %instances) {
        push @input, join "\t", 'rules', $name, 'kafka.bootstrap.servers=' . $kafka->address,
            pairmap { "canal.$a=$b" } $instances{$name}->%*;
    }
    my $canal = run(
        [
            java_command(
                'java-client canal-connector',
                source_dir() . '/t/support/clients/kafka/Routes.java'
            )
        ],
        input => join '',
        map { "$_\n" } @input
    );
    is($canal->{status}, 0, "canal reads the packets") or diag $canal->{err};
    for (grep { /^\w+-(?:true|false)\t/ } split /\n/, $canal->{out}) {
        my ($name, $topic, $partition, $hex) = split /\t/;
        push $expected{ $name =~ /true/ ? 'flat' : 'protobuf' }{"$topic $partition"}->@*,
            comparable(pack 'H*', $hex);
    }
    cmp_ok(scalar keys $expected{flat}->%*, '>', 20, 'the rules spread the rows widely');
    is_deeply($got{$_}, $expected{$_}, "$_ messages") for qw(flat protobuf);
    $canald->stop;
};

subtest 'a message over the limit is split by rows, and a row over it stops the instance' => sub {
    my %small  = ('kafka.max.request.size' => 3000, 'kafka.buffer.memory' => 8192);
    my $canald = publish(split => {%small}, packets => { %small, 'mq.flatMessage' => 'false' });
    add_notes(700,  1 .. 40);
    add_notes(3000, 41);
    add_notes(1,    42);
    like(
        $canald->wait_for_log(qr/\[$_\] stopped/),
qr/shop\.notes at bin\.\d+:\d+ .* kafka\.max\.request\.size is 3000.*\[kafka-row-too-large\]/,
        "$_ names the row and the setting"
    ) for qw(split packets);
    is_deeply(ids('split', 0), [ 1 .. 40 ], 'all before it has arrived, and nothing after');
    my @packets = $kafka->messages('packets')->{0}->@*;
    is_deeply(
        ids_of([ map { decode_entry($_) } map { entries_of($_) } @packets ]),
        [ 1 .. 40 ],
        'in packets too'
    );
    my $largest = max map { length } @packets, $kafka->messages('split')->{0}->@*;
    ok($largest > 2200 && $largest <= 2900, 'messages are filled up to the limit');
    is_deeply([ map { $_->{state} } status($canald)->{instances}->@* ],
        [ ('stopped') x 2 ], 'status');

    $canald->ctl(qw(resume split));
    ok($canald->wait_for_log(qr/\[split\] stopped/, 2), 'resuming meets it again');
    ask($canald, qw(seek packets --end --yes));
    $canald->configure('split', 'kafka.max.request.size' => 4000)->signal('HUP');
    wait_until('the last row', sub { ids('split', 0)->[-1] == 42 });
    is_deeply([ uniq ids('split', 0)->@* ], [ 1 .. 42 ], 'a higher limit lets it through');
    add_notes(1, 43);
    my $after = sub {
        ids_of(
            [
                map { decode_entry($_) }
                map { entries_of($_) } $kafka->messages('packets')->{0}->@*
            ]
        );
    };
    wait_until('the row after the seek', sub { $after->()[-1] == 43 });
    is_deeply($after->(), [ 1 .. 40, 43 ], 'and a seek passes it');
    $canald->stop;
};

subtest 'what the broker will never take stops the instance' => sub {
    my $canald = publish(
        generous => {
            'kafka.max.request.size' => 4_000_000,
            'filter.regex'           => 'shop.notes',
            'filter.query.dml'       => 'true'
        },
        named     => { 'mq.dynamicTopic' => '.*\..*', 'filter.black.regex' => 'shop.notes' },
        terse     => { 'kafka.max.request.size' => 1000, 'filter.regex' => 'shop.brief' },
        loginless => { 'kafka.security.protocol' => 'SASL_SSL', 'kafka.sasl.mechanism' => 'PLAIN' },
    );
    my $long = 'x' x 1000;
    $db->sql("INSERT INTO notes VALUES (50, REPEAT('x', 2000000)), (51, LEFT('$long', 1))");
    $db->sql("CREATE TABLE brief (id INT); INSERT INTO brief VALUES (LENGTH('$long'))");
    $db->sql("ALTER TABLE brief COMMENT '$long'");
    $db->sql('CREATE TABLE `订单` (id INT)');
    like(
        $canald->wait_for_log(qr/\[generous\] stopped/),
        qr/max\.message\.bytes.*\[kafka-refused\]/,
        "a message over the topic's limit"
    );
    is_deeply(ids('generous', 0), [], "a partition's first message is not overtaken");
    like(
        $canald->wait_for_log(qr/\[terse\] stopped/),
        coded('kafka-row-too-large', 'statement', 'shop.brief', 'canal.instance.filter.query.ddl'),
        "DDL has its own remedy"
    );
    is_deeply(ids('terse', 1), [1000], 'but text that only accompanies rows is left out');
    like(
        $canald->ctl(qw(check generous))->{out},
        qr/^warning +topic +generous\b.* \d+ bytes/m,
        "check sees the topic's limit"
    );
    like(
        $canald->wait_for_log(qr/\[named\] stopped/),
        qr/shop_订单.*\[kafka-topic-invalid\]/,
        'an impossible topic'
    );
    like(
        $canald->wait_for_log(qr/\[loginless\] stopped/),
        qr/sasl\.username.*\[kafka-settings\]/,
        'options that do not go together'
    );
    is(status($canald)->{instances}[0]{totals}{acknowledged_rows}, 0, 'the cursor stays before it');
    $canald->stop;
};

subtest 'a missing partition is waited for, and the others see no repeats meanwhile' => sub {
    my $canald =
        publish(sparse => { 'mq.partitionHash' => 'shop.notes:id', 'mq.partitionsNum' => 5 });
    add_notes(1, 100 .. 129);
    like($canald->wait_for_log(qr/will keep trying/),
        mentions('partition 4', 'sparse', 'canal.mq.partitionsNum'), 'logged');
    wait_until('more tries', sub { status($canald)->{instances}[0]{kafka}{errors} >= 4 });
    like(
        $canald->ctl(qw(check sparse))->{out},
        qr/^failed +topic +sparse has 4 .* 5/m,
        'check sees it'
    );
    my $ids = ids('sparse', 1);
    is(scalar @$ids, scalar uniq(@$ids), 'no row came twice');
    $canald->configure('sparse', 'canal.mq.partitionsNum' => 4)->signal('HUP');
    ok(wait_until('every row', sub { uniq(ids('sparse', 0)->@*) == 30 }), 'none is lost');
    $canald->stop;
};

subtest 'SASL and TLS, in the words of Java' => sub {
    my ($dir, $password) = ($kafka->dir, $kafka->password);
    my $listener = sub ($name, %more) {
        my %keys = (
            'bootstrap.servers'       => $kafka->address($name) =~ s/127.0.0.1/localhost/r,
            'broker.address.family'   => 'v4',
            'security.protocol'       => $name,
            'ssl.truststore.location' => "$dir/ca.pem",
            %more
        );
        return { pairmap { "kafka.$a" => $b } %keys };
    };
    my $login = sub ($mechanism, $secret, %more) {
        $listener->(
            'SASL_SSL', %more,
            'sasl.mechanism'   => $mechanism,
            'sasl.jaas.config' =>
                qq{a.LoginModule required \\n username="canal" \\npassword="$secret";}
        );
    };
    my $by_number = $kafka->address('SASL_SSL');
    write_file("$dir/both.pem", read_file("$dir/client.key") . read_file("$dir/client.pem"));
    my %good = (
        plain  => $login->('PLAIN',         $password),
        scram  => $login->('SCRAM-SHA-256', $password),
        pem    => $listener->('SSL', 'ssl.keystore.location' => "$dir/both.pem"),
        pkcs12 => $listener->(
            'SSL',
            'ssl.keystore.location' => "$dir/client.p12",
            'ssl.keystore.password' => $password
        ),
        unchecked => $login->(
            'PLAIN', $password,
            'bootstrap.servers'                     => $by_number,
            'ssl.endpoint.identification.algorithm' => ''
        ),
    );
    my $canald = publish(
        %good,
        wrong     => $login->('SCRAM-SHA-256', 'hunter 3'),
        misnamed  => $login->('PLAIN', $password, 'bootstrap.servers'       => $by_number),
        untrusted => $login->('PLAIN', $password, 'ssl.truststore.location' => "$dir/client.pem"),
    );
    add_notes(1, 200);
    is_deeply(ids($_, 1), [200], $_) for sort keys %good;
    like(
        $canald->wait_for_log(qr/\[wrong\] will keep/),
        qr/authentication.*sasl\.jaas/i,
        'a wrong password'
    );
    like(
        $canald->wait_for_log(qr/\[$_\] will keep/),
        qr/certificate verify failed/,
        "a broker that is $_"
    ) for qw(misnamed untrusted);
    like($canald->ctl(qw(check scram))->{out}, qr/^good +kafka +1 broker/m, 'check logs in');
    like($canald->ctl(qw(check wrong))->{out}, qr/^failed +kafka .*SASL/m,  'or says why not');
    unlike($canald->log_text . $canald->ctl('status')->{out}, qr/hunter/, 'no password is shown');
    $canald->stop;
};

my $zk;
subtest 'of two servers that elect, one publishes, and the other goes on from its cursor' => sub {
    my $cluster = new_cluster($zk //= start_zookeeper());
    my %options = (source => $db, server => { $kafka->settings });
    my $active  = await_active($cluster->member(%options)->start);
    my $standby = await_standby($cluster->member(%options)->start);
    add_notes(1, 250);
    wait_until_confirmed($active, 1);
    $active->stop;
    add_notes(1, 251);
    is_deeply(ids('example', 2), [ 250, 251 ], 'each row comes once');
    $standby->stop;
};

subtest 'in a cluster, an account that may not use transactions publishes nothing' => sub {
    my %guest = (
        'kafka.bootstrap.servers'       => $kafka->address('SASL_SSL') =~ s/127.0.0.1/localhost/r,
        'kafka.broker.address.family'   => 'v4',
        'kafka.security.protocol'       => 'SASL_SSL',
        'kafka.ssl.truststore.location' => $kafka->dir . '/ca.pem',
        'kafka.sasl.mechanism'          => 'PLAIN',
        'kafka.sasl.username'           => 'guest',
        'kafka.sasl.password'           => $kafka->password,
        'canald.kafka.transactional.id.prefix' => 'cdc',
    );
    my $canald = new_cluster($zk //= start_zookeeper())->member(source => $db, server => { $kafka->settings, %guest });
    await_status($canald->start, 'a stream', sub { $_->{state} eq 'streaming' });
    add_notes(1, 260);
    like($canald->wait_for_log(qr/will keep trying/),
        qr/transactional id.* prefix cdc-example-(?!\w)/, 'the log has the remedy');
    like(
        $canald->ctl(qw(check example))->{out},
        qr/^failed +transactions .*authorization\s+failed/msi,
        'check foretells it'
    );
    ok(wait_until('a problem', sub { !status($canald)->{healthy} }), 'it is not healthy');
    is(status_of($canald)->{totals}{acknowledged_rows}, 0, 'the cursor waits');

    $canald->configure('example', 'kafka.sasl.username' => 'canal', 'canald.kafka.transactions' => 'false')
        ->signal('HUP');
    is_deeply(ids('example', 3), [ 250, 251, 260 ], 'the operator may do without');
    is(scalar(() = $canald->log_text =~ /publishing with/g), 1, 'and then has no transactional id');
    $canald->stop;
};

subtest 'a broker that is down is back-pressure, and nothing is lost or repeated' => sub {
    my $canald = publish(outage => { 'memory.buffer.size' => 64, 'kafka.buffer.memory' => 16_384 });
    add_notes(1, 300);
    wait_until_confirmed($canald, 1);
    $canald->restart;
    like(
        $canald->ctl('status')->{out},
        qr/^  kafka +\Q${\ $kafka->address}\E/m,
        'status has the broker'
    );
    ok(!IO::Socket::INET->new('127.0.0.1:' . $canald->port), 'the port for clients is closed');

    $kafka->signal('STOP');
    add_notes(500, $_) for 301 .. 400;
    $kafka->crash;
    my $status = wait_until('back-pressure',
        sub { my $s = status($canald); $s->{problems}[0] && $s->{instances}[0]{ring}{full} && $s });
    my $instance = $status->{instances}[0];
    is($status->{problems}[0]{kind},           'kafka-blocked', 'it is a problem');
    is($instance->{totals}{acknowledged_rows}, 0,               'the cursor waits');
    cmp_ok($instance->{kafka}{waiting_bytes}, '<=', 16_384, 'memory is bounded');
    like($canald->ctl('status')->{out}, qr/^  kafka .*back-pressure: \d+ messages/m, 'it is shown');
    is(scrape($canald)->{'canald_kafka_blocked{destination="outage"}'}, 1, 'and measured');

    $kafka->start->wait_until_up;
    wait_until_confirmed($canald, 100);
    is_deeply(ids('outage', 101), [ 300 .. 400 ], 'each row arrives once, in order');
    ok(status($canald)->{healthy}, 'the problem is over');

    $kafka->signal('STOP');
    add_notes(1, 401);
    wait_until('a message to wait',
        sub { status($canald)->{instances}[0]{kafka}{waiting_messages} });
    $canald->stop;
    $kafka->crash;
    $kafka->start->wait_until_up;
    $canald->start;
    is_deeply(ids('outage', 102), [ 300 .. 401 ], 'what a stop left unconfirmed comes after it');
    $canald->stop;
};

done_testing;
