# Canal's own clients read DM8's changes.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Canald::RealClient qw(real_clients);
use Test::More;

my @names = real_clients();
skip_all_without(scalar @names, "canal's client");

for my $name (@names) {
    my $db     = new_dm8();
    my $canald = follow($db);
    my $client = Canald::RealClient->start($name, $canald, rows => 3);
    $db->session('undone')->sql(insert(9), 'ROLLBACK');
    $db->sql(insert(1), 'ALTER TABLE APP.T ADD D DATE');
    $db->session('a')->sql(q{UPDATE APP.T SET C = '龙井'}, 'DELETE FROM APP.T', 'COMMIT');
    my $result = $client->finish;
    is($result->{status}, 0,        "$name ends well") or diag $result->{err};
    is($result->{out},    <<~'END', "$name reads rows and DDL");
        TRANSACTIONBEGIN
        INSERT APP.T
          after ID!*='1' C*=NULL
        TRANSACTIONEND
        ALTER APP.T
          sql ALTER TABLE APP.T ADD D DATE
        TRANSACTIONBEGIN
        UPDATE APP.T
          before ID!='1' C=NULL D=NULL
          after ID!='1' C*='龙井' D=NULL
        DELETE APP.T
          before ID!='1' C='龙井' D=NULL
        TRANSACTIONEND
        END
}

done_testing;
