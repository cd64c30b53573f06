# DM8's driver reads a connection string as it stands, so canald must not quote a password.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use Test::More;

new_dm8();    # takes the usual port
my ($db, $dir) = (new_dm8(), scratch_dir());
my ($host, $port) = split /:/, $db->address;
my $source = "Driver = DM8 ODBC DRIVER\nSERVER = $host\nTCP_PORT = $port\n";
write_file("$dir/odbcinst.ini", "[DM8 ODBC DRIVER]\nDriver = " . $db->driver . "\n");
write_file("$dir/odbc.ini", join '', "[plain]\n$source",
    map { "[\L$_\E]\n${source}LINK_ATTR = CHARACTER_CODE=PG_$_\n" } qw(UTF8 GB18030));
local @ENV{qw(ODBCSYSINI LC_ALL CANALD_TARGET_PASSWORD)} = ($dir, 'C', 'SYSDBA');
$db->sql('CREATE SCHEMA COPY', 'CREATE TABLE COPY.T (ID INT PRIMARY KEY, C VARCHAR(99))');

sub dsn ($name) { return 'canald.dm8.dsn' => $name, 'master.address' => undef }

# Makes an account with that password, and returns its name.
sub account ($password) {
    state $count = 0;
    my $name = 'U' . ++$count;
    $db->sql(map { s/\bCANAL\b/$name/r =~ s/"canal"/"$password"/r }
            grep { /\bCANAL\b/ } Canald::Dm8->preparation);
    return $name;
}

# The password is in a file, which keeps blanks at its ends.
sub canald_with ($password, %keys) {
    return canald_for(
        $db,
        'canald.dm8.driver'    => undef,
        'filter.regex'         => 'APP\.T',
        dbUsername             => account($password),
        dbPassword             => undef,
        'canald.password.file' => write_file(scratch_dir() . '/password', "$password\n"),
        %keys
    );
}

sub check ($canald) {
    my $result = $canald->ctl(qw(check example));
    return $result->{out} . $result->{err} . "status $result->{status}";
}

sub verify ($canald, $target = $db->connection_string =~ s/PWD=SYSDBA;//r) {
    return $canald->ctl(qw(verify example --map APP.*=COPY.* --target), "odbc:$target");
}

for my $password ('Dm@2026!(a=b)*}', '{braced}', '{open', '{a}b=c', '}}{{', ' two  blanks ', "it's 密码") {
    like(check(canald_with($password)), qr/status 0\z/, "[$password] needs no data source");
}

# The driver would end the first two at the semicolon, and unixODBC the last at the brace.
for my $password ('hunter2;SERVER=x', '{hunter2;}', '{hunter2}DRIVER=/none/x.so') {
    my $report = check(canald_with($password));
    like($report, qr/password.*connection string.*canald\.dm8\.dsn/s, "[$password] needs one");
    unlike($report, qr/hunter2|none/, 'and is not shown');
    like(check(canald_with($password, dsn('utf8'))), qr/status 0\z/, 'and works with it');
}

like(check(canald_with('canal', dbUsername => 'SYSDBA;PWD=SYSDBA')),
    qr/user name.*connection string/, 'a user name adds no key');
like(check(canald_with('a;b', dsn('plain'))), qr/failed +encoding.*LINK_ATTR/s,
    'the data source must then name the encoding');
like(check(canald_with('a;b', dsn('utf8'), 'canald.dm8.options' => 'SSL_PATH=/x')),
    qr/failed +connection.*canald\.dm8\.options/s, 'options are not dropped in silence');
like(check(canald_with('a;b', 'canald.dm8.dsn' => 'utf8')),
    qr/failed +connection.*canal\.instance\.master\.address/s, 'nor is the address');
like($_->{err}, qr/UTF-8.*LINK_ATTR/s, 'nothing is compared or captured in another encoding')
    for map { (verify($_), $_->ctl(qw(dm8 capture example - --from=39000))) } canald_with('a;b', dsn('gb18030'));

for my $name ('two words', '{a}}b') {
    symlink $db->driver, "$dir/$name" or BAIL_OUT($!);
    like(check(canald_with('canal', 'canald.dm8.driver' => "$dir/$name")), qr/status 0\z/, "a driver in [$name]");
}

my $id = 0;
for my $case ([ '{p@ss} =', 'an address' ], [ '{p@ss} =', 'a data source', dsn('plain') ],
    [ 'p@ss;UID=x}{ =', 'a semicolon', dsn('utf8') ])
{
    my ($password, $name, @keys) = @$case;
    subtest "the daemon and verify, with $name" => sub {
        my $canald = canald_with($password, @keys)->start;
        $db->wait_for_reader;
        $id++;
        $db->sql(map { "INSERT INTO $_.T VALUES ($id, '中文')" } qw(APP COPY));
        is($canald->client->wait_for_rows(1, ack => 1)->[0]{C}, '中文', 'a row arrives');
        is_deeply([ verify($canald)->@{qw(status err)} ], [ 0, '' ], 'the copy agrees');
    };
}

subtest 'DM8 as the target of verify' => sub {
    my $canald = canald_with('canal');
    local $ENV{CANALD_TARGET_PASSWORD} = '{Dm}@2026!';
    my $keys = 'UID=' . account($ENV{CANALD_TARGET_PASSWORD});
    is_deeply([ verify($canald, "$_;$keys")->@{qw(status err)} ], [ 0, '' ], $_)
        for 'DSN=plain', 'DSN=gb18030', "DRIVER={DM8 ODBC DRIVER};SERVER=$host:$port";
    local $ENV{CANALD_TARGET_PASSWORD} = 'SYSDBA;UID=SYSDBA';
    like(verify($canald, 'DSN=plain')->{err}, qr/password.*connection string/,
        'a password adds no key');
};

done_testing;
