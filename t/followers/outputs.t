# One destination serves canal's clients while another publishes the same changes to Kafka.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Followers;
use Canald::Kafka;
use Test::More;

my $kafka = start_kafka();
my $db    = start_db('mariadb', schema => 'shop', annotate => 0);
$db->sql('CREATE TABLE orders (id INT PRIMARY KEY, card INT)');
$kafka->wait_until_up;

my %kafka  = $kafka->settings;
my $canald = start_group(
    $db,
    server    => { %kafka, 'canal.serverMode' => 'tcp' },
    warehouse => {
        'canald.output'          => 'kafka',
        'canal.mq.topic'         => 'warehouse',
        'canal.mq.partitionsNum' => 4,
        'canal.mq.partitionHash' => 'shop\.orders:$pk$',
        'filter.black.field'     => 'shop.orders:card',
    },
);
my $client = $canald->client;
await_replaying($canald, qw(example warehouse));

sub published ($count) {
    return [
        sort { $a->{id} <=> $b->{id} }
        map  { @{ $_->{data} // [] } } $kafka->wait_for_rows('warehouse', $count)->@*
    ];
}

$db->sql('INSERT INTO orders VALUES (1, 4111), (2, 4112); TRUNCATE orders');
my $entries = $client->entries_through(qr/TRUNCATE/, ack => 1);
is_deeply(
    rows_of($entries),
    [ { id => 1, card => 4111 }, { id => 2, card => 4112 } ],
    'the client has the rows'
);
is_deeply([ grep { ord $_->{raw} != 0x0a } @$entries ], [], "and no field that is not canal's");
is_deeply(published(2), [ { id => 1 }, { id => 2 } ],       'Kafka has them under its own filter');

$db->sql(
'INSERT INTO orders VALUES (3, 0); ALTER TABLE orders DROP PRIMARY KEY, ADD n INT DEFAULT 0, ADD PRIMARY KEY (id, n)'
);
$db->insert('orders', 4);
is(await_stopped($canald, 'warehouse')->{code},
    'rows-missing', 'a new partition key stops the publisher');
is_deeply(take($client, 2), [ 3, 4 ], 'and not the client');
$canald->stop;

done_testing;
