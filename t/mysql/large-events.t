# An event that is over canald.limit.event.bytes, or for which there is no memory, stops only an
# instance that needs it.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Kafka qw(need_kafka);
use Canald::Tls;
use IO::Socket::INET;
use Test::More;

my $MB    = 1 << 20;
my %LIMIT = ('canald.limit.event.bytes' => 100_000);

my $last_id = 0;

# "other" wants only the table item.
sub start_two ($source, %settings) {
    return start_canald(
        instances => {
            example => { source => $source, %settings },
            other   => { source => $source, %settings, 'filter.regex' => 'shop\.item' }
        }
    );
}

sub is_served ($db, $canald, $name, $what) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my $client = $canald->client(destination => $name);
    $db->insert(item => ++$last_id);
    my $has_it = sub ($entries) { (ids_of($entries)->[-1] // 0) == $last_id };
    is(ids_of($client->entries_until($has_it, ack => 1))->[-1], $last_id, $what);
    return $client->sync;
}

# Runs the statements, which put one row of 200,000 bytes in big.
sub stops_at_limit ($db, $canald, $what, @sql) {
    $db->connection->sql(@sql);
    like(
        $canald->wait_for_stop,
        qr/\[example\].*table shop\.big.*canald\.limit\.event\.bytes/,
        "$what stops its instance"
    );
    is_served($db, $canald, 'other', 'and not one that does not want the table');
    $canald->configure('example', 'canald.limit.event.bytes' => undef)->ctl('reload');
    is(length $canald->client->wait_for_rows(1)->[0]{v}, 200_000, 'a higher limit lets it through');
    return $canald->stop;
}

sub limit_memory ($canald, $instances, $megabytes) {
    $canald->wait_for_log(qr/reading \S+ from/, $instances);
    return $canald->limit_memory($megabytes);
}

sub start_with_memory ($db, $megabytes, %settings) {
    return limit_memory(start_two($db, %settings), 2, $megabytes);
}

sub test_limit ($db, @tls) {
    my $insert   = sub ($id) { "INSERT INTO big VALUES ($id, REPEAT('x', 200000))" };
    my $compress = $db->is_mariadb ? 'GLOBAL log_bin_compress' : 'binlog_transaction_compression';
    stops_at_limit($db, start_two($db, %LIMIT), 'a row', $insert->(1));
    stops_at_limit($db, start_two($db, %LIMIT, @tls), 'a row over TLS', $insert->(2));
    stops_at_limit($db, start_two($db, %LIMIT), 'a compressed row',
        "SET $compress = ON", $insert->(3), "SET $compress = OFF");
    return;
}

sub test_texts ($db) {
    my $canald = start_canald(source => $db, instance => \%LIMIT);
    my $padded = "INSERT INTO big VALUES (?, LEFT('" . 'x' x 200_000 . "', 1))";
    $db->sql($padded =~ s/\?/10/r);
    is_deeply(
        outline_of($canald->client->entries_with_rows(1, ack => 1)),
        [ 'BEGIN', 'INSERT shop.big', 'END' ],
        'a row comes without its text, if only that is too large'
    );
    $db->connection->sql('SET binlog_format = STATEMENT', $padded =~ s/\?/11/r);
    like($canald->wait_for_stop, qr/shop\.big.*canald\.limit\.event\.bytes/, 'a statement stops');

    $db->connection->sql('SET GLOBAL log_bin_compress = ON; SET binlog_format = STATEMENT',
        $padded =~ s/\?/12/r, 'SET GLOBAL log_bin_compress = OFF');
    my $behind = join ':', $db->position->@{qw(file offset)};
    is($canald->ctl(qw(seek example --yes --offset), $behind)->{err}, '', 'but can be skipped');
    is_served($db, $canald, 'example', 'and the instance reads on from there');
    return $canald->stop;
}

# Its rows are random, so that it is over the limit as it is sent.
sub test_compressed_transaction ($db) {
    my $relay  = start_relay($db);
    my $canald = start_canald(source => $relay, instance => \%LIMIT);
    is_served($db, $canald, 'example', 'the instance reads');
    my $client = $canald->client;
    $relay->flip(after => 150_000);
    $db->connection->sql('SET binlog_transaction_compression = ON; BEGIN',
        (map { "INSERT INTO big VALUES ($_, HEX(RANDOM_BYTES(1000)))" } 101 .. 400), 'COMMIT');
    is_deeply($client->wait_for_ids(300, ack => 1), [ 101 .. 400 ], 'the limit is for each event');
    is($relay->faults, 1, 'and a damaged copy is read again');
    $client->sync;
    is_served($db, $canald->restart, 'example', 'the cursor behind it is good');
    return $canald->stop;
}

# The row has 64 MB, and twice that as text. A large allocation must leave 32 MB.
sub test_memory ($db, @tls) {
    my %cases = (
        'to receive it'          => [48],
        'to receive it over TLS' => [ 48, @tls ],
        'to decode it'           => [200],
        'to encode it'           => [320],
    );
    my %daemons = map { $_ => start_with_memory($db, $cases{$_}->@*) } sort keys %cases;
    $db->sql("INSERT INTO bytes (id) VALUES (64 * $MB)");
    for my $case (sort keys %cases) {
        my $canald = $daemons{$case};
        like(
            $canald->wait_for_log(qr/\[example\] stopped/),
            qr/table shop\.bytes.*\[out-of-memory\]/,
            "without the memory $case, a row stops its instance"
        );
        next if $case =~ /TLS/;
        is_served($db, $canald, 'other', 'and no other');
        $canald->configure('example', 'filter.black.regex' => 'shop\.bytes')->ctl('reload');
        is_served($db, $canald, 'example', 'it goes on without the table');
    }
    $_->stop for values %daemons;
    return;
}

# The row takes 64 MB as it is read from the spool, as it is encoded, and in the ring. No entry goes
# before it, or it would wait for that to be acknowledged.
sub test_ring ($db) {
    my %alone  = ('filter.transaction.entry' => 'true', 'filter.query.dml' => 'true');
    my $canald = limit_memory(start_canald(source => $db, instance => \%alone), 1, 200);
    $db->sql("INSERT INTO letters (id) VALUES (64 * $MB)");
    like(
        $canald->wait_for_stop,
        qr/shop\.letters.*\[out-of-memory\]/,
        'so does one that the ring cannot take'
    );
    return $canald->stop;
}

# JSON spells each of these bytes with six. The message is made before the broker is needed.
sub test_kafka_message ($db) {
    need_kafka();
    my $broker = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 5);
    my $canald = start_canald(
        source   => $db,
        instance => { 'filter.query.dml' => 'true' },
        server   => {
            'canal.serverMode'        => 'kafka',
            'canal.mq.topic'          => 'shop',
            'kafka.bootstrap.servers' => '127.0.0.1:' . $broker->sockport,
        }
    );
    limit_memory($canald, 1, 120);
    $db->sql("INSERT INTO big VALUES (20, REPEAT(CHAR(1), 16 * $MB))");
    like($canald->wait_for_stop, qr/stopped: table shop\.big.*\[out-of-memory\]/, "so does one whose message for Kafka is too large");
    return $canald->stop;
}

sub test_snapshots ($db) {
    my $canald = start_canald(source => $db, instance => \%LIMIT);
    $canald->ctl(qw(snapshot example shop.big));
    like(
        $canald->wait_for_log(qr/snapshot \d+ of shop\.big failed/),
        qr/canald\.limit\.event\.bytes/,
        'a row over the limit ends its snapshot'
    );
    $canald->stop;
    return if skip_if_sanitized('sanitizers map terabytes');
    for my $megabytes (48, 150) {
        $canald = start_with_memory($db, $megabytes);
        $canald->ctl(qw(snapshot example shop.bytes));
        like(
            $canald->wait_for_log(qr/snapshot \d+ of shop\.bytes failed/),
            qr/out-of-memory/, "so does one that needs over $megabytes MB"
        );
        is_served($db, $canald, 'example', 'and the stream goes on');
        $canald->stop;
    }
    return;
}

my $dir     = certificates();
my @options = ("--ssl-cert=$dir/server.pem", "--ssl-key=$dir/server.key");
my @tls     = ('master.sslMode' => 'REQUIRED');

each_server(
    sub ($server) {
        my $db = start_db($server, schema => 'shop', options => \@options);
        $db->sql(<<~'END');
            CREATE TABLE item (id INT PRIMARY KEY);
            CREATE TABLE big (id INT PRIMARY KEY, v LONGTEXT);
            CREATE TABLE letters (id INT PRIMARY KEY, v LONGTEXT AS (REPEAT('x', id)) VIRTUAL);
            CREATE TABLE bytes (id INT PRIMARY KEY, v LONGBLOB AS (REPEAT(0xff, id)) VIRTUAL)
            END
        test_limit($db, @tls);
        return test_compressed_transaction($db) if !$db->is_mariadb;
        test_texts($db);
        if (!skip_if_sanitized('sanitizers map terabytes')) {
            test_memory($db, @tls);
            test_ring($db);
            subtest Kafka => \&test_kafka_message, $db;
        }
        test_snapshots($db);
    },
    qw(mariadb mysql84)
);

done_testing;
