# The benchmark's results as text.
#
# Results are { SOURCE => { LOAD => { title, rows, version, runs => { CONTENDER => [ RUN... ] } } } },
# where a run is what Bench::Contenders returns.
package Bench::Report;

use v5.30;
use warnings;
use experimental 'signatures';

use Exporter   qw(import);
use List::Util qw(max min);

use Bench::Contenders qw(contender_names contender_title);

our @EXPORT_OK = qw(median grouped verdict load_table target_table);

# [ LOAD, FIGURE, CONTENDER, what it is divided by, BOUND ]. A divisor is a contender of the same
# load, or LOAD/CONTENDER.
my @TARGETS = (
    [qw(bulk rows_per_s canald dump >=0.5)],
    [qw(bulk rows_per_s canald canal >=8)],
    [qw(bulk rows_per_s canald-java canal-java >=6)],
    [qw(bulk rows_per_s canald debezium)],
    [qw(single rows_per_s canald dump >=0.5)],
    [qw(single rows_per_s canald canal >=15)],
    [qw(single rows_per_s canald-java canal-java >=6)],
    [qw(single rows_per_s canald debezium)],
    [qw(filtered rows_per_s canald dump >=0.8)],
    (map { [ $_, qw(rows_per_s canald canal >=8) ] } qw(wide json gbk)),
    (map { [ $_, qw(cpu_us canald base/canald <=1.2) ] } qw(rows tables instances)),
    [qw(latency median_ms canald canal <=1)],
    [qw(latency p99_ms canald canal <=0.25)],
);
my $MEMORY_MB = 48;

sub _figures ($result, $contender, $figure) {
    return map { $_->{$figure} // () } (($result // {})->{runs}{$contender} // [])->@*;
}

# undef if that contender did not run.
sub median ($result, $contender, $figure) {
    my @sorted = sort { $a <=> $b } _figures($result, $contender, $figure);
    return @sorted ? ($sorted[ $#sorted / 2 ] + $sorted[ @sorted / 2 ]) / 2 : undef;
}

# Three significant digits, in thousands: 1,230,000.
sub grouped ($number) {
    return sprintf('%.0f', sprintf '%.3g', $number) =~ s/(?<=\d)(?=(?:\d{3})+$)/,/gr;
}

sub _spread ($result, $contender, $figure) {
    my @figures = _figures($result, $contender, $figure);
    return '-' if @figures < 2;
    return sprintf '%.0f%%',
        100 * (max(@figures) - min(@figures)) / median($result, $contender, $figure);
}

sub _throughput_cells ($result, $name) {
    return grouped(median($result, $name, 'rows_per_s')), _spread($result, $name, 'rows_per_s'),
        sprintf('%.3f', median($result, $name, 'cpu_us')),
        sprintf('%.0f', max _figures($result, $name, 'peak_mb'));
}

sub _latency_cells ($result, $name) {
    return
        map { (sprintf('%.2f', median($result, $name, $_)), _spread($result, $name, $_)) }
        qw(median_ms p99_ms);
}

sub load_table ($result) {
    my $row     = "  %-26s %12s %8s %14s %8s\n";
    my @names   = grep { $result->{runs}{$_} } contender_names();
    my $latency = _figures($result, $names[0], 'median_ms');
    my $cells   = $latency ? \&_latency_cells : \&_throughput_cells;
    my @heads =
        $latency
        ? ('median ms', 'spread', '99th pct ms', 'spread')
        : ('rows/s', 'spread', 'CPU us a row', 'peak MB');
    return sprintf(
        "\n%s: %s rows, %s\n",
        $result->{title}, grouped($result->{rows}),
        $result->{version}
        ),
        sprintf($row, '', @heads),
        map { sprintf $row, contender_title($_), $cells->($result, $_) } @names;
}

sub verdict ($what, $value, $bound) {
    my $verdict = '';
    if (my ($sign, $limit) = ($bound // '') =~ /^([<>])=(.+)/) {
        my $met = $sign eq '<' ? $value <= $limit : $value >= $limit;
        $verdict = sprintf '  %s= %-5s %s', $sign, $limit, $met ? 'met' : 'MISSED';
    }
    return sprintf "  %-50s %8.2f%s\n", $what, $value, $verdict;
}

sub _ratio ($loads, $target) {
    my ($load, $figure, $contender, $divisor, $bound) = @$target;
    my ($other_load, $other) = $divisor =~ m{/} ? split m{/}, $divisor : ($load, $divisor);
    my $above = median($loads->{$load},       $contender, $figure) // return;
    my $below = median($loads->{$other_load}, $other,     $figure) // return;
    return verdict("$load: $figure, $contender over $divisor", $above / $below, $bound);
}

# The bound is for one instance.
sub _memory ($loads) {
    my @results = $loads->@{ grep { $_ ne 'instances' } keys %$loads };
    my @peaks = map { (_figures($_, 'canald', 'peak_mb'), _figures($_, 'canald-java', 'peak_mb')) }
        @results;
    return @peaks ? verdict('peak_mb of canald', max(@peaks), "<=$MEMORY_MB") : ();
}

sub target_table ($source, $loads) {
    return "\nRatios and targets on $source\n", (map { _ratio($loads, $_) } @TARGETS),
        _memory($loads);
}

1;
