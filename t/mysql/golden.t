# canald delivers what canal was recorded to deliver. See t/data/golden/README.md.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use JSON::PP;
use Test::More;

my $DIR = "$FindBin::Bin/../data/golden";

# Text becomes UTF-8 bytes and booleans become numbers, as in Canald::Protobuf.
sub as_decoded ($data) {
    return [ map { as_decoded($_) } @$data ]                     if ref $data eq 'ARRAY';
    return { map { $_ => as_decoded($data->{$_}) } keys %$data } if ref $data eq 'HASH';
    return $data + 0                                             if ref $data;
    utf8::encode($data);
    return $data;
}

sub recording ($path) {
    return as_decoded([ map { decode_json($_) } split /\n/, read_file($path) ]);
}

sub read_script ($path) {
    my $text = read_file($path);
    return {
        settings   => { map { s/\\\\/\\/gr } $text =~ /^-- set ([^=]+)=(.*)$/mg },
        filter     => ($text                       =~ /^-- subscribe (.*)$/m)[0] // '',
        statements => [ map { s/\A\s+//r } grep { /\S/ } split /;$/m, $text =~ s/^--.*\n//mgr ],
    };
}

sub kept ($message, @fields) {
    my %kept = map { $_ => $message->{$_} } grep { defined $message->{$_} } @fields;
    $kept{props} = [ map { [ $_->@{qw(key value)} ] } $message->{props}->@* ]
        if $message->{props}->@*;
    return \%kept;
}

sub recorded_row ($row) {
    my @fields = qw(index name sqlType mysqlType isKey updated isNull);
    my %images;
    for my $image (qw(beforeColumns afterColumns)) {
        push $images{$image}->@*, [ $_->@{@fields}, $_->{value} // () ] for $row->{$image}->@*;
    }
    return \%images;
}

sub as_recorded ($entry) {
    my $body = kept($entry->{body}, qw(eventType isDdl sql ddlSchemaName));
    push $body->{rowDatas}->@*, recorded_row($_) for ($entry->{body}{rowDatas} // [])->@*;
    return {
        entryType  => $entry->{entryType},
        header     => kept($entry->{header}, qw(eventType schemaName tableName)),
        storeValue => $body,
    };
}

sub is_marker ($entry) {
    return ($entry->{body}{sql} // '') =~ /golden_marker/;
}

# The end is marked by statements on a database, which pass every table filter.
sub deliveries ($db, $script) {
    my $canald =
        start_canald(source => $db, instance => $script->{settings}, env => { TZ => 'UTC' });
    my $client = $canald->client(filter => $script->{filter});
    $db->connection->sql($script->{statements}->@*);
    $db->sql('CREATE DATABASE golden_marker', 'DROP DATABASE golden_marker');
    my $entries = $client->entries_through(qr/DROP DATABASE golden_marker/);
    $canald->stop;
    return grep { !is_marker($_) } @$entries;
}

each_server(
    sub ($server) {
        my $db = start_db($server,
            options => [ $server eq 'mariadb' ? '--binlog-annotate-row-events=OFF' : () ]);
        for my $path (glob "'$DIR/*.$server.jsonl'") {
            my ($name) = $path =~ m{([^/.]+)\.$server\.jsonl$};
            my @entries = grep { !$db->is_mariadb || $_->{entryType} ne 'TRANSACTIONBEGIN' }
                deliveries($db, read_script("$DIR/$name.sql"));
            is_deeply([ map { as_recorded($_) } @entries ], recording($path), $name);
        }
    },
    qw(mariadb mysql57 mysql84)
);

done_testing;
