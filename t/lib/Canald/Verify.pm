# What the tests of canalctl verify import: all of Canald::Test, and the following.
#
# copy_in(KIND, $db?)    an empty copy in 'mysql' (the database "copy" of $db), 'postgresql' or
#                        'sqlite': { sql => CODE, target, password, server, path }.
#                        Skips the subtest if something is not installed
# verify($canald, $copy, ARGUMENT...)    runs it with --json and no pause before a recheck, and returns
#     { status, out, err, summary, tables => { NAME => OBJECT }, objects => [ of the rows ],
#       rows => [ 'differing orders 7 price,note' ... ] }, the last sorted
# start_verify($canald, $copy, ARGUMENT...), finish_verify(THAT)    its two halves; { process } runs,
#                        and { err } is the path of its standard error
package Canald::Verify;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp     qw(croak);
use Exporter qw(import);
use JSON::PP;

use Canald::Postgres;
use Canald::Test;

our @EXPORT = (qw(copy_in verify start_verify finish_verify), @Canald::Test::EXPORT);

sub _in_mysql ($db) {
    my $connection = $db->connection;
    $connection->sql(<<~'END');
        SET sql_log_bin = 0;
        DROP DATABASE IF EXISTS copy;
        CREATE DATABASE copy COLLATE utf8mb4_bin;
        USE copy;
        CREATE USER IF NOT EXISTS audit@'%' IDENTIFIED BY 'my se@cret';
        GRANT SELECT ON copy.* TO audit@'%'
        END
    return {
        sql      => sub ($text) { $connection->sql($text) },
        target   => 'mysql://audit@' . $db->address . '/copy',
        password => 'my se@cret',
    };
}

sub _in_postgresql () {
    skip_all_without(Canald::Postgres->installed, 'PostgreSQL or its ODBC driver');
    my $server = Canald::Postgres->new;
    return {
        sql      => sub ($text) { $server->sql($text) },
        target   => $server->target,
        password => $server->password,
        server   => $server,
    };
}

sub _in_sqlite () {
    my $drivers = -e '/etc/odbcinst.ini' ? read_file('/etc/odbcinst.ini') : '';
    skip_all_without(scalar($drivers =~ /SQLite3/) && run([qw(sqlite3 -version)])->{status} eq '0',
        'SQLite or its ODBC driver');
    my $path = scratch_dir() . '/copy.db';
    my $sql  = sub ($text) {
        my $result = run([ qw(sqlite3 -bail), $path ], input => "$text;", timeout => 600);
        croak $result->{err} if $result->{status};
        return $result->{out};
    };
    return { sql => $sql, target => "odbc:DRIVER=SQLite3;Database=$path", path => $path };
}

sub copy_in ($kind, $db = undef) {
    return $kind eq 'mysql' ? _in_mysql($db) : $kind eq 'sqlite' ? _in_sqlite() : _in_postgresql();
}

sub start_verify ($canald, $copy, @arguments) {
    my $dir     = scratch_dir();
    my @command = (build_dir() . '/canalctl', '-c', $canald->dir, qw(--json verify example));
    my $process = Canald::Process->start(
        [ @command, '--target', $copy->{target}, qw(--settle 0), @arguments ],
        out => "$dir/out",
        err => write_file("$dir/err", ''),
        env => { CANALD_TARGET_PASSWORD => $copy->{password} }
    );
    return { process => $process, err => "$dir/err" };
}

sub _line ($row) {
    my ($key, $columns) = $row->@{qw(key columns)};
    return join ' ', $row->@{qw(kind table)},
        join(',', map { $key->{$_} // 'NULL' } sort keys %$key),
        %$columns ? join ',', sort keys %$columns : ();
}

sub finish_verify ($run) {
    my %result =
        (status => $run->{process}->finish(10 * patience()), err => read_file($run->{err}));
    $result{out} = $run->{process}->output;
    my %of = (row => [], table => []);
    push $of{ $_->{type} // 'error' }->@*, $_
        for map { JSON::PP->new->decode($_) } split /\n/, $result{out};
    return {
        %result,
        summary => $of{summary}[0],
        tables  => { map { $_->{table} => $_ } $of{table}->@* },
        objects => $of{row},
        rows    => [ sort map { _line($_) } $of{row}->@* ],
    };
}

sub verify (@arguments) {
    return finish_verify(start_verify(@arguments));
}

1;
