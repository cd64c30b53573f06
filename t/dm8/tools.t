# canalctl dm8 capture and replay, on the stand-in.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Dm8Test;
use JSON::PP qw(decode_json);
use Test::More;

sub json_lines ($text) {
    return map { decode_json($_) } split /\n/, $text;
}

each_view(
    sub (%view) {
        my $db   = new_dm8(%view);
        my $scn  = $db->lsn + 1;
        my $file = scratch_dir() . '/capture.jsonl';
        $db->session('undone')->sql(insert(9), 'ROLLBACK');
        $db->session('a')->sql(insert(1), 'SAVEPOINT S', insert(8), 'ROLLBACK TO SAVEPOINT S');
        $db->sql(q{INSERT INTO APP.T VALUES (2, REPEAT('中', 5000))}, 'STANDIN SWITCH SHARED');
        $db->session('a')->sql('COMMIT');
        $db->sql('ALTER TABLE APP.T ADD D INT', 'UPDATE APP.T SET D = 3 WHERE ID = 1');
        $db->session('open')->sql(insert(7));

        write_file($file, '');
        chmod 0644, $file;
        my $canald  = canald_for($db, 'canald.dm8.start.scn' => $scn);
        my $capture = $canald->ctl(qw(dm8 capture example), $file);
        is($capture->{status}, 0, 'capture succeeds') or diag $capture->{err};
        is((json_lines(read_file($file)))[0]{capture}, 1, 'each line is JSON in UTF-8');
        unlike(read_file($file), qr/PWD|password/i, 'with no credential');
        is((stat $file)[2] & oct 777, oct 600, 'and for its owner alone, though the file existed');

        my $replay = run([ build_dir() . '/canalctl', qw(dm8 replay), $file ],
            env => { DM8_STANDIN_HOME => undef });
        is($replay->{status}, 0, 'replay needs no server') or diag $replay->{err};
        is_deeply(
            [ map { [ $_->@{qw(type table data)} ] } json_lines($replay->{out}) ],
            [
                [ INSERT => 'T', [ { ID => 2, C => "\x{4e2d}" x 5000 } ] ],
                [ INSERT => 'T', [ { ID => 1, C => undef } ] ],
                [ ALTER  => 'T', undef ],
                [ UPDATE => 'T', [ { ID => 1, C => undef, D => 3 } ] ],
            ],
            'and gives what was committed'
        );
    }
);

done_testing;
