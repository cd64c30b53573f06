# Canal's published Java, Python and Go clients, unchanged, in their usual loop.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::RealClient qw(real_clients);
use Canald::Test;
use Test::More;

my @clients = real_clients();
skip_all_without(scalar @clients, 'every real client');

my $db = start_db('mariadb', schema => 'kylwsp');
$db->sql('CREATE TABLE user (id INT PRIMARY KEY, name VARCHAR(20), note VARCHAR(20))');
$db->sql('CREATE TABLE other (id INT PRIMARY KEY)');

# MariaDB logs each statement's text, which names no table and so passes every filter.
sub table_changes ($output) {
    return $output =~ s/^QUERY \.\n//mgr =~ s/^TRANSACTIONBEGIN\nTRANSACTIONEND\n//mgr;
}

sub check_loop ($name, $canald, %login) {
    my $client =
        Canald::RealClient->start($name, $canald, filter => 'kylwsp.user', rows => 3, %login)
        ->wait_until_idle;
    $db->sql(<<~'END');
        INSERT INTO user VALUES (0, '张三', NULL);
        REPLACE INTO other VALUES (1);
        ALTER TABLE user COMMENT 'people';
        BEGIN; UPDATE user SET note = ''; DELETE FROM user; COMMIT
        END
    my $result = $client->finish;
    is($result->{status},             0,        'the client meets no error') or diag $result->{err};
    is(table_changes($result->{out}), <<~'END', 'it prints the changes to its table');
        TRANSACTIONBEGIN
        INSERT kylwsp.user
          after id!*='0' name*='张三' note*=NULL
        TRANSACTIONEND
        ALTER kylwsp.user
          sql ALTER TABLE user COMMENT 'people'
        TRANSACTIONBEGIN
        UPDATE kylwsp.user
          before id!='0' name='张三' note=NULL
          after id!='0' name='张三' note*=''
        DELETE kylwsp.user
          before id!='0' name='张三' note=''
        TRANSACTIONEND
        END

    $canald->restart;
    $db->sql('INSERT INTO user (id) VALUES (9); DELETE FROM user');
    is_deeply($canald->client(%login)->wait_for_ids(2), [ 9, 9 ],
        'what it acknowledged stays gone');
    $canald->stop;
}

for my $name (@clients) {
    subtest $name => sub { check_loop($name, start_canald(source => $db)) };
}

subtest 'a second client with another filter' => sub {
    my $canald = start_canald(source => $db);
    my $first  = $canald->client(filter => 'kylwsp.other');
    $db->insert(other => 2);
    $first->wait_for_rows(1);
    for my $name (@clients) {
        my $second = Canald::RealClient->start($name, $canald, filter => 'kylwsp.user', rows => 1);
        like($second->finish->{err}, qr/one filter/, "$name is told why it is refused");
    }
    $first->ack_all;
    $db->insert(other => 3);
    is_deeply($first->wait_for_ids(1), [3], 'the first keeps its batch and its filter');
    $canald->stop;
};

# canal-python sends its password in clear text, and Java before 1.0.25 sends none.
my %REFUSALS = (
    'java-1.0.12' => qr/auth failed for user:.*no password/,
    'java-1.1.8'  => qr/auth failed for user:app/,
    python        => qr/auth failed for user:app.*canald\.login\.clear\.text/,
    go            => qr/auth failed for user:app/,
);

for my $name (@clients) {
    subtest "$name with a password" => sub {
        my %server =
            ('canal.user' => 'app', 'canal.passwd' => 'E3619321C1A937C46A0D8BD1DAC39F93B27D4458');
        my $canald = start_canald(source => $db, server => \%server);
        my $wrong =
            Canald::RealClient->start($name, $canald, rows => 0, user => 'app', password => 'other');
        like($wrong->finish->{err}, $REFUSALS{$name}, 'the client shows why it is refused');
        return skip_checks('this client sends no password') if $name eq 'java-1.0.12';
        $canald->configure_server('canald.login.clear.text' => 'true')->restart if $name eq 'python';
        check_loop($name, $canald, user => 'app', password => 'canal');
    };
}

done_testing;
