# The part of the writers' work that one destination is to deliver, and the settings that say so.
#
# Canald::Chaos::View->new(OPTIONS)
#     tables => [ STEM... ]                  those whose names start like that; by default all
#     hidden => { TABLE => [ COLUMN... ] }   by their present names
# ->settings
# ->wants(TABLE)
# ->changes([CHANGE...])    what is left of them; see Canald::Chaos::Checker
# ->follow(SQL)             notes an ALTER TABLE, and returns whether it is delivered
package Canald::Chaos::View;

use v5.30;
use warnings;
use experimental 'signatures';

use List::Util qw(any pairgrep);

sub new ($class, %options) {
    my $self = bless { hidden => {}, %options }, $class;

    # The writers use no name twice, so a hidden name stays hidden whatever its table is called.
    for my $table (keys $self->{hidden}->%*) {
        $self->{is_hidden}{ _stem($table) }{$_} = 1 for $self->{hidden}{$table}->@*;
    }
    return $self;
}

sub _stem ($table) { return $table =~ s/\d+\z//r }

sub settings ($self) {
    my ($tables, $hidden) = $self->@{qw(tables hidden)};
    my @items = map { "APP.$_:" . join '/', $hidden->{$_}->@* } sort keys %$hidden;
    return (
        'filter.regex'       => $tables ? join(',', map { "APP\\.$_.*" } @$tables) : 'APP\..*',
        'filter.black.field' => @items  ? join(',', @items)                        : undef,
    );
}

sub wants ($self, $table) {
    return !$self->{tables} || any { $_ eq _stem($table) } $self->{tables}->@*;
}

sub _narrow ($self, $change) {
    my $is_hidden = $self->{is_hidden}{ _stem($change->{table}) } or return $change;
    my %narrow    = %$change;
    $narrow{$_} = [ pairgrep { !$is_hidden->{$a} } $change->{$_}->@* ]
        for grep { $change->{$_} } qw(before after);
    return \%narrow;
}

sub changes ($self, $changes) {
    return [ map { $self->_narrow($_) } grep { $self->wants($_->{table}) } @$changes ];
}

sub follow ($self, $sql) {
    my ($table) = $sql =~ /^ALTER TABLE APP\.(\w+)/;
    my ($old, $new) = $sql =~ / (?:CHANGE|RENAME COLUMN) (\w+) (?:TO )?(\w+)/;
    my $is_hidden = $self->{is_hidden}{ _stem($table) };
    $is_hidden->{$new} = 1 if $old && $is_hidden && $is_hidden->{$old};
    return $self->wants($table);
}

1;
