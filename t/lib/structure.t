# scripts/lib/check-structure.pl on small made-up trees: each kind of fault is found, at its line.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib $FindBin::Bin;
use Canald::Test;
use Test::More;

my %GOOD = (
    'protocol/buf.h'                  => "struct buf {\n    int size;\n};\n",
    'server/base/log.h'               => "enum level {\n    LEVEL_INFO,\n};\nstruct buf;\n",
    'server/store/ring.h'             => qq(#include "base/log.h"\n/* struct buf { */\n),
    'server/source/one/one.h'         => qq{#include "source/one/row/decoder.h"\n},
    'server/source/one/row/value.h'   => qq{#include "source/one/ddl/table.h"\n},
    'server/source/one/row/decoder.h' => qq{#include "store/ring.h"\n},
    'server/source/one/ddl/table.h'   => qq{#include "protocol/buf.h"\n},
    'server/output/two/two.h'         => '',
    'server/instance/sources.c'       => qq{#include "source/one/one.h"\n},
    'server/output/outputs.c'         => qq{#include "output/two/two.h"\n},
);

sub check (%added) {
    my ($tree, %files) = (scratch_dir(), %GOOD, %added);
    write_file("$tree/$_", $files{$_}) for keys %files;
    return run([ $^X, source_dir() . '/scripts/lib/check-structure.pl', $tree ]);
}

is_deeply([ check()->@{qw(status out)} ], [ 0, '' ], 'a good tree passes in silence');

for (
    [ 'a later folder',       'base/log.c',       '#include "store/ring.h"',     'store/ring.h' ],
    [ 'a later folder by ..', 'base/log.c',       '#include "../store/ring.h"',  'store/ring.h' ],
    [ 'a source, from admin', 'admin/status.c',   '#include "source/one/one.h"', 'sources.c' ],
    [ 'another source',       'source/new/new.c', '#include "source/one/one.h"', 'sources.c' ],
    [ 'an output',            'main.c',           '#include "output/two/two.h"', 'outputs.c' ],
    [ 'a tag, twice',         'store/ring.c',     'static struct buf {', 'protocol/buf.h:1' ],
    [ 'a tag of two kinds',   'store/ring.c', 'union __attribute__((packed)) level {', 'log.h:1' ],
    [ 'an enumerator, twice', 'store/checkpoints.h', 'enum { OTHER, LEVEL_INFO };',    'log.h:2' ],
    )
{
    my ($name, $file, $line, $fact) = @$_;
    my $result = check("server/$file" => "/* A\n * comment. */\n$line\n");
    is($result->{status}, 1, "$name fails");
    like($result->{out}, qr/\Aserver\/\Q$file\E:3: .*\Q$fact\E.*\n\z/, '  with its line');
}

like(
    check('server/source/one/row/decoder.c' => '#include "source/one/one.h"')->{out},
    mentions('each other', 'one/one', 'row/decoder'),
    'modules that include each other'
);
like(
    check('server/source/one/ddl/parser.c' => '#include "source/one/row/decoder.h"')->{out},
    mentions('each other', 'one/ddl/', 'one/row/'),
    'subfolders that include each other'
);
like(check('server/job/job.c' => '')->{out},
    mentions('add job'), 'a folder that is not in the list');

done_testing;
