# A filter that takes PCRE2 long to compile is refused in time, and holds up no other client.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

my $db = start_db('mariadb', schema => 'shop');

sub start_two () {
    return start_canald(instances => { map { $_ => { source => $db } } qw(example other) });
}

subtest 'filters that are slow to compile' => sub {
    my $canald = start_two();
    my $client = $canald->client;
    my $other  = $canald->client(destination => 'other');
    $client->request('SUBSCRIPTION', filter => '[\x{100}-\x{10ffff}],' x 20_000);
    is_deeply($other->subscribe(join ',', map { "shop\\.t$_\\d+" } 1 .. 100),
        {}, 'another client is served while wide ranges are compiled');
    unlike($canald->log_text, qr/not compiled within/, 'before those are refused');
    like($client->read_ack->{error_message}, qr/not compiled within/, 'for the time that they take');
    my $tail = $canald->ctl(qw(tail example --filter), '[\x{100}-\x{10ffff}],' x 5000);
    like("$tail->{status} $tail->{err}", qr/^64 .*not compiled within/, 'canalctl tail is refused too');
    is_deeply($client->subscribe('[\x{100}-\x{10ffff}]' x 16), {}, 'a few are taken');
    is_deeply($client->subscribe(join ',', map { "a-库$_\\.[a-z0-9]+" } 1 .. 10_000),
        {}, 'and so are many narrow ones');

    my $last = $client->frame('SUBSCRIPTION', filter => 'the\.last');
    $canald->signal('STOP');
    $client->send_bytes($client->frame('SUBSCRIPTION', filter => '(') x 50 . $last);
    $other->request('SUBSCRIPTION', filter => 'the\.other');
    $canald->signal('CONT');
    $canald->wait_for_log(qr/the\\\.last/);
    like($canald->log_text, qr/the\\\.other.*the\\\.last/s, 'another client is served in between');
    $canald->signal('TERM');
    is($canald->finish, 0, 'the daemon stops without waiting for the compiler');
};

subtest 'slow filters on every thread' => sub {
    my $canald = start_two();
    my $long   = join ',', 'shop\.item', map { "shop\\.t$_\\d+" } 1 .. 100;
    my $other  = $canald->client(destination => 'other', filter => $long);
    my @slow   = map { $canald->client(subscribe => 0) } 1 .. 4;
    $_->request('SUBSCRIPTION', filter => '[\x{100}-\x{10ffff}],' x 20_000) for @slow;
    like((pop @slow)->read_ack->{error_message}, qr/not compiled within/, 'are refused');
    is_deeply($other->subscribe($long), {}, 'the filter in force needs no thread');

    my ($waiting, $leaving) = map { $canald->client(subscribe => 0) } 1 .. 2;
    $_->request('SUBSCRIPTION', filter => $long) for $waiting, $leaving;
    undef $leaving;
    $canald->configure_server('canal.destinations' => 'other')->ctl('reload');
    ok($waiting->read_ack->{error_code}, 'one that waits is refused when its instance is removed');
    $canald->signal('TERM');
    is($canald->finish, 0, 'the daemon stops');
};

done_testing;
