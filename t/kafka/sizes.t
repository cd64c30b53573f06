# Topics with a smaller size limit than the producer's, and SQL text that no limit has room for.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Kafka;
use Canald::Operator;
use Canald::Protobuf qw(decode);
use JSON::PP;
use List::Util qw(pairmap uniq);
use Test::More;

my $kafka = start_kafka(settings => { 'message.max.bytes' => 65_536 });
my $db    = start_db('mariadb', schema => 'shop');
$kafka->wait_until_up;

# Each argument is NAME => { KEY => VALUE }, for an instance that wants that table alone.
sub publish ($table, %instances) {
    my %own = pairmap { $a => { source => $db, 'filter.regex' => "shop.$table", %$b } } %instances;
    my $canald = start_canald(server => { $kafka->settings }, instances => \%own);
    await_status($canald, 'a stream', sub { $_->{state} eq 'streaming' }, $_) for keys %own;
    return $canald;
}

sub ids_in ($message) {
    return map { $_->{id} } @{ decode_json($message)->{data} // [] } if $message =~ /^\{/;
    my $entries = decode('Messages', decode('Packet', $message)->{body})->{messages};
    return ids_of([ map { decode_entry($_) } @$entries ])->@*;
}

# The ids in an instance's topic, once it has stopped or Kafka has confirmed that many rows.
sub published ($canald, $name, $rows) {
    my $done = sub { $_->{state} eq 'stopped' || $_->{totals}{acknowledged_rows} >= $rows };
    await_status($canald, "$rows rows of $name", $done, $name);
    return map { ids_in($_) } @{ $kafka->messages($name)->{0} // [] };
}

subtest 'small messages whose batch is over the limit' => sub {
    $db->sql('CREATE TABLE note (id INT PRIMARY KEY, body TEXT)');
    my $canald = publish('note', stock => { 'kafka.batch.size' => 16_384 }, unset => {});
    $db->sql('BEGIN', (map { "INSERT INTO note VALUES ($_, REPEAT('n', 2000))" } 0 .. 399), 'COMMIT');
    is_deeply([ published($canald, $_, 400) ], [ 0 .. 399 ], "$_ batch.size: each row once, in order")
        for qw(stock unset);
    unlike($canald->stop->log_text, qr/ error /, 'without an error');
};

subtest 'messages over the limit that have several rows, or text beside them' => sub {
    $db->sql('CREATE TABLE wide (id INT PRIMARY KEY, body MEDIUMTEXT)');
    my $canald = publish('wide', flat => {}, packets => { 'canal.mq.flatMessage' => 'false' });
    $db->sql(q{INSERT INTO wide SELECT seq, '' FROM seq_1_to_5000});
    $db->sql(q{INSERT INTO wide VALUES (5001, LEFT('} . 'x' x 200_000 . q{', 1))});
    $db->sql(q{INSERT INTO wide VALUES (5002, REPEAT('x', 60000))});
    is_deeply([ uniq published($canald, $_, 5002) ], [ 1 .. 5002 ], "$_: every row arrives")
        for qw(flat packets);

    $db->sql(q{BEGIN; INSERT INTO wide VALUES (5003, ''), (5004, REPEAT('x', 70000)), (5005, ''); COMMIT});
    for my $name (qw(flat packets)) {
        like($canald->wait_for_log(qr/\[$name\] stopped/),
            qr/max\.message\.bytes.*\[kafka-refused\]/, "$name: a row over it is a stop");
        is((published($canald, $name, 5005))[-1], 5003, 'just before that row');
    }
    $canald->stop;
};

subtest 'a long statement on an excluded table' => sub {
    $db->sql('CREATE TABLE sale (id INT PRIMARY KEY)',
        'CREATE TABLE bulk (id INT PRIMARY KEY, pad VARCHAR(200))');
    my $canald = publish('sale', sale => {});
    $db->insert(sale => 1);
    $db->sql('INSERT INTO bulk VALUES ' . join ', ', map { "($_, '" . 'p' x 200 . "')" } 0 .. 5999);
    $db->insert(sale => 2);
    is_deeply([ published($canald, 'sale', 2) ], [ 1, 2 ], 'stops nothing');
    $canald->stop;
};

done_testing;
