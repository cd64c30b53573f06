# A canal client that can also misbehave. $canald->client gives one that has logged in and subscribed.
#
# Canald::Client->new(port => N, destination => 'example', client_id => 1001, timeout => SECONDS)
#     connects and reads the handshake; ->seed is its seed. from => ADDRESS connects from and
#     to that address of this machine, in place of 127.0.0.1
#
# Requests. FIELDS override the request's own fields, and undef leaves one out.
# ->login(USER?, PASSWORD?, FIELDS), ->subscribe(FILTER?, FIELDS), ->unsubscribe(FIELDS)
#     return the Ack: {} for success, else { error_code, error_message }
# ->get(SIZE?, FIELDS)         { id, entries }, without acknowledging; dies on an error reply
# ->send_get(SIZE?, FIELDS), ->read_batch    its two halves
# ->read_raw_batch             the id, and the bytes of each entry
# ->ack(ID, FIELDS), ->rollback(ID?, FIELDS)
# ->ack_all                    acknowledges each batch that this client still holds, and syncs
# ->sync                       returns once the server has handled all that was sent; it costs a
#                              warning in the log, about a HEARTBEAT packet
#
# Waiting. These take whole batches, so they may return more than was asked for. They acknowledge only
# with ack => 1; other options are size => N and timeout => SECONDS. See Canald::Entries for the forms.
# ->entries_until(CODE, OPTIONS)        entries, until CODE->([ENTRY...]) is true
# ->wait_for_entries(COUNT, OPTIONS)    at least COUNT entries
# ->entries_with_rows(COUNT, OPTIONS)   entries, until COUNT rows and the END after the last have come
# ->wait_for_rows(COUNT, OPTIONS), ->wait_for_changes(COUNT, OPTIONS)    rows_of and changes_of those
# ->wait_for_ids(COUNT, OPTIONS)        the column "id" of each of those rows
# ->peek(COUNT)                         entries_with_rows, rolled back: they now wait in the ring
# ->entries_through(REGEX, OPTIONS)     entries, until a line of their outline or an SQL text matches
#
# Frames. Canald::Stream adds send_bytes, read_bytes, readable, handle and disconnect.
# ->frame(TYPE, FIELDS)        the bytes of a request, such as frame('GET', fetch_size => 1)
# ->request(TYPE, FIELDS)      sends that
# ->send_frame(PAYLOAD), ->read_frame    the latter is undef once the server has closed
# ->read_packet, ->read_ack
# ->is_closed                  waits for the next frame or the close, and says whether it was the close
package Canald::Client;

use v5.30;
use warnings;
use experimental 'signatures';
use parent 'Canald::Stream';

use Carp        qw(croak);
use Digest::SHA qw(sha1);
use IO::Socket::INET;
use IO::Socket::IP;
use List::Util qw(any);
use Socket     qw(IPPROTO_TCP TCP_NODELAY);

use Canald::Entries;
use Canald::Protobuf qw(decode encode);
use Canald::Util;

our @CARP_NOT = qw(Canald::Daemon Canald::Stream Canald::Util);

my %BODY = (
    CLIENTAUTHENTICATION => 'ClientAuth',
    SUBSCRIPTION         => 'Sub',
    UNSUBSCRIPTION       => 'Sub',
    GET                  => 'Get',
    CLIENTACK            => 'ClientAck',
    CLIENTROLLBACK       => 'ClientAck',
);

sub new ($class, %options) {
    my $self = bless { destination => 'example', client_id => 1001, %options, held => {} }, $class;
    $self->{socket} = (
        $self->{from}
        ? IO::Socket::IP->new(PeerHost => $self->{from}, PeerPort => $self->{port})
        : IO::Socket::INET->new("127.0.0.1:$self->{port}")
    ) or croak "cannot connect: $!";
    $self->{socket}->setsockopt(IPPROTO_TCP, TCP_NODELAY, 1);
    $self->{seed} = decode('Handshake', $self->_read_body('HANDSHAKE'))->{seeds};
    return $self;
}

sub seed ($self) { return $self->{seed} }

sub frame ($self, $type, %fields) {
    %fields = ($self->%{qw(destination client_id)}, %fields) if $type ne 'CLIENTAUTHENTICATION';
    my $body = $BODY{$type} ? encode($BODY{$type}, \%fields) : '';
    return pack 'N/a*', encode('Packet', { type => $type, body => length $body ? $body : undef });
}

sub request    ($self, @request) { return $self->send_bytes($self->frame(@request)) }
sub send_frame ($self, $payload) { return $self->send_bytes(pack 'N/a*', $payload) }
sub is_closed  ($self)           { return !defined $self->read_frame }

sub read_frame ($self) {
    my $length = $self->read_bytes(4);
    return defined $length ? scalar $self->read_bytes(unpack 'N', $length) : undef;
}

sub read_packet ($self) {
    return decode('Packet', $self->read_frame // croak 'the server closed the connection');
}

sub _read_body ($self, $type) {
    my $packet = $self->read_packet;
    my $body   = $packet->{body} // '';
    return $body if $packet->{type} eq $type;
    croak "expected $type, but got $packet->{type} ",
        $packet->{type} eq 'ACK'
        ? join ' ', grep { defined } decode('Ack', $body)->@{qw(error_code error_message)}
        : '';
}

sub read_ack ($self) {
    return decode('Ack', $self->_read_body('ACK'));
}

sub scramble ($password, $seed) {
    my $digest = sha1($password);
    return unpack 'H*', $digest ^. sha1($seed . sha1($digest));
}

sub login ($self, $user = undef, $password = undef, %fields) {
    $password = scramble($password, $self->{seed}) if defined $password;
    $self->request('CLIENTAUTHENTICATION', username => $user, password => $password, %fields);
    return $self->read_ack;
}

sub subscribe ($self, $filter = undef, %fields) {
    $self->request('SUBSCRIPTION', filter => $filter, %fields);
    return $self->read_ack;
}

sub unsubscribe ($self, %fields) {
    $self->request('UNSUBSCRIPTION', %fields);
    return $self->read_ack;
}

sub send_get ($self, $size = 1000, %fields) {
    return $self->request('GET', fetch_size => $size, timeout => -1, unit => 2, %fields);
}

sub read_raw_batch ($self) {
    my $messages = decode('Messages', $self->_read_body('MESSAGES'));
    my $id       = $messages->{batch_id};
    $self->{held}{$id} = 1 if $id > 0;
    return $id, $messages->{messages}->@*;
}

sub read_batch ($self) {
    my ($id, @entries) = $self->read_raw_batch;
    return { id => $id, entries => [ map { decode_entry($_) } @entries ] };
}

sub get ($self, @request) {
    $self->send_get(@request);
    return $self->read_batch;
}

sub ack ($self, $id, %fields) {
    delete $self->{held}{ $id // 0 };
    return $self->request('CLIENTACK', batch_id => $id, %fields);
}

sub rollback ($self, $id = 0, %fields) {
    delete $self->{held}->@{ grep { $_ >= $id } keys $self->{held}->%* } if $id >= 0;
    return $self->request('CLIENTROLLBACK', batch_id => $id || undef, %fields);
}

sub ack_all ($self) {
    $self->ack($_) for sort { $a <=> $b } keys $self->{held}->%*;
    return $self->sync;
}

# Requests are served in order, and this one is refused without any effect.
sub sync ($self) {
    $self->request('HEARTBEAT');
    $self->read_ack;
    return;
}

sub entries_until ($self, $done, %options) {
    my ($deadline, @entries) = now() + ($options{timeout} // patience());
    until ($done->(\@entries)) {
        my $batch = $self->get($options{size} // 1000, timeout => 20);
        push @entries, $batch->{entries}->@*;
        $self->ack($batch->{id}) if $options{ack} && $batch->{id} > 0;
        next                     if now() < $deadline;
        my @outline = outline_of(\@entries)->@*;
        croak 'gave up waiting after ', scalar @entries, ' entries: ', join ', ',
            @outline > 20 ? ('...', @outline[ -20 .. -1 ]) : @outline;
    }
    $self->sync if $options{ack};
    return \@entries;
}

sub wait_for_entries ($self, $count, %options) {
    return $self->entries_until(sub ($entries) { @$entries >= $count }, %options);
}

# A stream without BEGIN entries has no END to wait for.
sub entries_with_rows ($self, $count, %options) {
    my ($seen, $rows, $open) = (0, 0, 0);
    my $done = sub ($entries) {
        while ($seen < @$entries && ($rows < $count || $open)) {
            my $entry = $entries->[ $seen++ ];
            $rows += row_count([$entry]);
            $open = $entry->{entryType} eq 'TRANSACTIONBEGIN' if $entry->{entryType} ne 'ROWDATA';
        }
        return $rows >= $count && !$open;
    };
    return $self->entries_until($done, %options);
}

sub wait_for_rows    ($self, @request) { return rows_of($self->entries_with_rows(@request)) }
sub wait_for_changes ($self, @request) { return changes_of($self->entries_with_rows(@request)) }

sub wait_for_ids ($self, @request) { return ids_of($self->entries_with_rows(@request)) }

sub peek ($self, $count) {
    my $entries = $self->entries_with_rows($count);
    $self->rollback;
    return $entries;
}

sub entries_through ($self, $pattern, %options) {
    my $done = sub ($entries) {
        any { /$pattern/ } outline_of($entries)->@*, map { $_->{body}{sql} // () } @$entries;
    };
    return $self->entries_until($done, %options);
}

1;
