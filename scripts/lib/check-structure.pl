#!/usr/bin/env perl
# Usage: check-structure.pl [TOP]
#
# Checks the C files of protocol/ and server/ under TOP, and prints each fault as FILE:LINE: TEXT.
#
#   - A folder includes only the folders before it in @FOLDERS.
#   - A source or an output is included only from its own folder, and from its list.
#   - Within a folder, neither modules (NAME.c with NAME.h) nor subfolders include each other in a cycle.
#   - No struct, union or enum tag is defined twice, and no two headers have the same enumerator.
use v5.30;
use warnings;
use experimental 'signatures';
use File::Basename qw(dirname);
use File::Find     qw(find);
use List::Util     qw(first);

# source/* stands for each source, and output/* for each output. "." is server/ itself.
my @FOLDERS = qw(
    protocol base config schema db store source snapshot source/* state instance
    output output/mq output/* cluster admin verify . ctl
);
my %RANK = map { $FOLDERS[$_] => $_ } keys @FOLDERS;
my %LIST = ('source/*' => 'server/instance/sources.c', 'output/*' => 'server/output/outputs.c');

my $faults = 0;

sub fault ($where, $text) {
    say "$where: $text";
    $faults++;
    return;
}

# The text of a C file, with its comments blanked and its lines where they were.
sub code_of ($file) {
    open my $in, '<', $file or die "cannot read $file: $!\n";
    my $text = do { local $/ = undef; <$in> };
    close $in;
    $text =~ s{ ( "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' ) | ( /\*.*?\*/ | //[^\n]* ) }
              { $1 // $2 =~ tr/\n//cdr }gsex;
    return $text;
}

sub line_at ($code, $offset) {
    return 1 + substr($code, 0, $offset) =~ tr/\n//;
}

# Returns the entry of @FOLDERS for a file, and the folder that it stands for.
sub folder_of ($file) {
    my ($top, $below) = split m{/}, dirname($file =~ s{^server/}{}r);
    return ($top,          $top)          if !defined $below;
    return ("$top/$below", "$top/$below") if exists $RANK{"$top/$below"};
    return ("$top/*",      "$top/$below");
}

sub check_direction ($where, $file, $header) {
    my ($from, $from_folder) = folder_of($file);
    my ($to,   $to_folder)   = folder_of($header);
    return if $from_folder eq $to_folder || !exists $RANK{$from} || !exists $RANK{$to};
    if (my $list = $LIST{$to}) {
        fault($where, "only $list may include $header from outside $to_folder/") if $file ne $list;
    }
    elsif ($RANK{$to} > $RANK{$from}) {
        fault($where, "$from_folder/ may not include $header, whose folder comes after it");
    }
    return;
}

# $edges->{FROM}{TO} is where FROM first includes TO. @path leads to $node.
sub check_cycles ($edges, $done, $node, @path) {
    return if $done->{$node};
    push @path, $node;
    for my $next (sort keys $edges->{$node}->%*) {
        my $start = first { $path[$_] eq $next } keys @path;
        if (defined $start) {
            my $cycle = join ' -> ', @path[ $start .. $#path ], $next;
            fault($edges->{$node}{$next}, "these include each other: $cycle");
        }
        else {
            check_cycles($edges, $done, $next, @path);
        }
    }
    $done->{$node} = 1;
    return;
}

sub check_includes ($file, $code, $edges) {
    my ($entry, $folder) = folder_of($file);
    fault("$file:1", "add $folder to the list of folders in $0") if !exists $RANK{$entry};
    while ($code =~ /^\#\s*include \s* "([^"]+)"/gmx) {
        my ($name, $where) = ($1, "$file:" . line_at($code, $-[0]));
        next if $name =~ /\.pb-c\.h$/;
        my $header = $name =~ m{^protocol/} ? $name : "server/$name";
        if (!-f $header || $name =~ m{(?:^|/)\.\.?/}) {
            fault($where, "write the path of $name from server/, or start it with protocol/");
            next;
        }
        check_direction($where, $file, $header);
        next if (folder_of($header))[1] ne $folder;
        my ($from, $to) = map { s/\.[ch]$//r } $file, $header;
        $edges->{$from}{$to} //= $where if $from ne $to;
        ($from, $to) = map { dirname($_) . '/' } $file, $header;
        $edges->{$from}{$to} //= $where
            if $from ne $to && !grep { $_ eq "server/$folder/" } $from, $to;
    }
    return;
}

sub check_names ($file, $code, $defined) {
    my $define = sub ($what, $offset) {
        my $where = "$file:" . line_at($code, $offset);
        fault($where, "$what is defined at $defined->{$what} too") if $defined->{$what};
        $defined->{$what} //= $where;
    };
    $code =~ s/ "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' /""/gx;
    $code =~ s/ __attribute__ ( \( (?:[^()]|(?1))* \) ) //gx;
    while ($code =~ /\b (?:struct|union|enum) \s+ (\w+) \s* \{/gx) {
        $define->("the tag $1", $-[0]);
    }
    while ($file =~ /\.h$/ && $code =~ /\b enum \b [\s\w]* (\{ [^}]*) \}/gx) {
        my ($body, $offset) = ($1, $-[1]);
        $define->("the enumerator $1", $offset + $-[1]) while $body =~ /[{,] \s* ([A-Z]\w*)/gx;
    }
    return;
}

chdir($ARGV[0] // '.') or die "cannot enter $ARGV[0]: $!\n";
my (@files, %edges, %defined, %done);
find({ no_chdir => 1, wanted => sub { push @files, $_ if /(?<!\.pb-c)\.[ch]$/ } },
    qw(protocol server));
for my $file (sort @files) {
    my $code = code_of($file);
    check_includes($file, $code, \%edges);
    check_names($file, $code, \%defined);
}
check_cycles(\%edges, \%done, $_) for sort keys %edges;
exit($faults ? 1 : 0);
