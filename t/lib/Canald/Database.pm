# A throwaway MariaDB or MySQL server on loopback, with a ROW binlog (bin.000001, ...) and the account
# canal, password canal, which has only SELECT, REPLICATION SLAVE and REPLICATION CLIENT.
#
# servers(NAME...)    those of mariadb, mariadb118, mysql57, mysql80, mysql84 and mysql96, or of the
#                     names given, that are installed and that CANALD_TEST_SERVERS allows. mariadb is
#                     the system's release, and mariadb118 is MariaDB 11.8
# all_servers()       those six names
# start_db(NAME, OPTIONS)
#     schema => 'shop'         made at the start, and the current database of every connection
#     gtid => 1                MySQL's gtid_mode=ON; MariaDB always has GTIDs
#     options => [ '--x=y' ]   more server options, which override the usual ones
#     initialise => [ '--x=y' ]    options that are fixed when the data directory is made, which
#                              takes seconds; the server runs with them too
#     annotate => 0            MariaDB logs no statement texts, so a transaction is as on MySQL
#     binlog => 0              no binary log
#     server_id => N, port => N
#
# ->sql, ->hashes, ->value     as in Canald::Sql, on one lasting connection
# ->connection                 another Canald::Sql
# ->insert(TABLE, ID...)       a transaction for each ID, which adds a row with that "id"
# ->reset_schema               drops the schema and makes it again, empty
# ->position                   the binlog's end: { file, offset, gtid }
# ->events(FILE?)              SHOW BINLOG EVENTS as hashes; of the newest file by default
# ->purge_logs                 removes all but the newest file
# ->dump_threads               ids of the account canal's binlog dumps
# ->stop, ->crash, ->start(OPTION...)    the data and port stay; these options hold for that run
# ->replica(OPTIONS)           a new server that follows this one from its first transaction
# ->catch_up(PRIMARY)          waits until this replica has applied all that PRIMARY has logged
# ->name, ->is_mariadb, ->version (such as 80402), ->port, ->address, ->socket_path, ->data_dir, ->pid
package Canald::Database;

use v5.30;
use warnings;
use experimental 'signatures';

use Carp       qw(croak);
use Exporter   qw(import);
use Fcntl      qw(LOCK_EX);
use File::Path qw(remove_tree);
use List::Util qw(any first);

use Canald::Process qw(run);
use Canald::Sql;
use Canald::Util;

our @EXPORT_OK = qw(servers all_servers);

my %MYSQL = (mysql57 => '5.7.20', mysql80 => '8.0.33', mysql84 => '8.4.2', mysql96 => '9.6.0');
my @NAMES = (qw(mariadb mariadb118), sort keys %MYSQL);

sub _prefix ($name) {
    return cache_dir() . ($name eq 'mariadb118' ? '/mariadb-11.8/usr' : "/mysql-$MYSQL{$name}");
}

sub _is_mariadb ($name) {
    return !$MYSQL{$name};
}

sub _program ($name) {
    croak "no server is called $name" if !any { $_ eq $name } @NAMES;
    return first { -x } $name eq 'mariadb'
        ? map { "$_/mariadbd" } split(/:/, $ENV{PATH}), '/usr/sbin'
        : _prefix($name) . (_is_mariadb($name) ? '/sbin/mariadbd' : '/bin/mysqld');
}

sub all_servers () { return @NAMES }

sub servers (@names) {
    my @allowed = split /[\s,]+/, $ENV{CANALD_TEST_SERVERS} || "@NAMES";
    my %usable  = map  { $_ => scalar _program($_) } @allowed;
    my @missing = grep { !$usable{$_} } @allowed;
    croak "not installed: @missing" if @missing && $ENV{CANALD_TEST_STRICT};
    return grep { $usable{$_} } @names ? @names : @NAMES;
}

# Options for making a data directory as well as for running on it. Nothing is synced, yet a commit
# survives kill -9, since it has reached the kernel.
sub _storage_options ($name) {
    my @options = qw(--no-defaults --innodb-buffer-pool-size=32M --innodb-flush-method=nosync
        --innodb-flush-log-at-trx-commit=2 --innodb-doublewrite=0 --innodb-use-native-aio=0
        --performance-schema=OFF --innodb-read-io-threads=1 --innodb-write-io-threads=2
        --innodb-purge-threads=1 --innodb-buffer-pool-load-at-startup=OFF
        --innodb-buffer-pool-dump-at-shutdown=OFF);
    push @options, '--user=root' if $> == 0;
    return @options, qw(--innodb-log-file-size=16M --debug-no-sync) if _is_mariadb($name);
    return @options, '--innodb-log-file-size=16M',
        '--lc-messages-dir=' . _prefix($name) . '/share/mysql'
        if $name eq 'mysql57';

    # MySQL 8's log writers spin while they wait, and so does its event scheduler at a shutdown.
    return @options, qw(--innodb-redo-log-capacity=16M --mysqlx=OFF --innodb-log-writer-threads=OFF
        --event-scheduler=OFF);
}

sub _initialise ($name, $dir, @options) {
    my @command = (_program($name), _storage_options($name), '--initialize-insecure');
    if (_is_mariadb($name)) {
        my $usr = $name eq 'mariadb' ? undef : _prefix($name);
        @command = (
            $usr ? "$usr/bin/mariadb-install-db" : 'mariadb-install-db',
            _storage_options($name),
            qw(--auth-root-authentication-method=normal --skip-test-db),
            $usr ? ('--force', "--basedir=$usr") : (),
        );
    }
    remove_tree($dir);
    my $result = run([ @command, @options, "--datadir=$dir" ], timeout => 300);
    croak "cannot initialise $name:\n$result->{out}$result->{err}" if $result->{status};
    unlink "$dir/auto.cnf";    # so that each copy gets a UUID of its own
    return;
}

# A fresh data directory, made once for each build of the server.
sub _template ($name) {
    my $program = _program($name)
        // croak "$name is not installed; scripts/deps --test installs it";
    my $dir = cache_dir() . "/template-$name-" . -s $program;
    open my $lock, '>', "$dir.lock" or croak "$dir.lock: $!";
    flock $lock, LOCK_EX or croak "$dir.lock: $!";
    if (!-d $dir) {
        _initialise($name, "$dir.new");
        rename "$dir.new", $dir or croak "$dir: $!";
    }
    close $lock;
    return $dir;
}

sub new ($class, $name, %options) {
    state $servers = 0;
    my %defaults =
        (annotate => 1, binlog => 1, options => [], server_id => ++$servers, port => free_port());
    my $self = bless { %defaults, %options, name => $name, dir => scratch_dir(), owner => $$ },
        $class;
    if ($options{initialise}) {
        _initialise($name, $self->data_dir, $options{initialise}->@*);
        return $self;
    }
    my $copy = run([ qw(cp -R --sparse=always), _template($name), $self->data_dir ]);
    croak $copy->{err} if $copy->{status};
    return $self;
}

sub name        ($self) { return $self->{name} }
sub is_mariadb  ($self) { return _is_mariadb($self->{name}) }
sub port        ($self) { return $self->{port} }
sub address     ($self) { return "127.0.0.1:$self->{port}" }
sub socket_path ($self) { return "$self->{dir}/sock" }
sub data_dir    ($self) { return "$self->{dir}/data" }
sub pid         ($self) { return $self->{process}->pid }

sub version ($self) {
    return $self->{version} //= sprintf '%d%02d%02d',
        $self->value('SELECT VERSION()') =~ /^(\d+)\.(\d+)\.(\d+)/;
}

sub _command ($self) {
    my @command = (
        _program($self->{name}),        _storage_options($self->{name}),
        '--datadir=' . $self->data_dir, '--socket=' . $self->socket_path, "--tmpdir=$self->{dir}",
        "--port=$self->{port}",         "--server-id=$self->{server_id}",
        qw(--bind-address=127.0.0.1 --skip-name-resolve --character-set-server=utf8mb4
            --max-allowed-packet=1G --binlog-format=ROW --sync-binlog=0 --relay-log=relay),
    );
    push @command, $self->{binlog} ? qw(--log-bin=bin --log-slave-updates) : '--skip-log-bin';
    push @command, qw(--gtid-mode=ON --enforce-gtid-consistency=ON)
        if $self->{gtid} && !$self->is_mariadb;
    push @command, '--binlog-annotate-row-events=OFF' if !$self->{annotate} && $self->is_mariadb;
    return @command, ($self->{initialise} // [])->@*, $self->{options}->@*;
}

sub start ($self, @options) {
    my $process = $self->{process} = Canald::Process->start([ $self->_command, @options ]);
    my $root    = wait_until(
        "$self->{name} to start",
        sub {
            croak "$self->{name} did not start:\n", $process->output if !$process->running;
            return eval { Canald::Sql->new($self->socket_path) };
        }
    );
    $self->_prepare($root) if !$self->{prepared}++;
    return $self;
}

# A replica gets its schema from its primary's log.
sub _prepare ($self, $root) {
    $root->sql(<<~'END');
        SET sql_log_bin = 0;
        CREATE USER canal@'%' IDENTIFIED BY 'canal';
        GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO canal@'%';
        CREATE USER replica@'%';
        GRANT REPLICATION SLAVE ON *.* TO replica@'%';
        SET sql_log_bin = 1
        END
    $root->sql("CREATE DATABASE `$self->{schema}`") if $self->{schema};
    return;
}

sub _end ($self, $signal) {
    delete $self->{root};
    $self->{process}->end($signal) if $self->{process};
    return $self;
}

sub stop  ($self) { return $self->_end('TERM') }
sub crash ($self) { return $self->_end('KILL') }

sub DESTROY ($self) {
    return if $self->{owner} != $$ || ${^GLOBAL_PHASE} eq 'DESTRUCT';
    local ($?, $!, $@) = (0, 0, '');
    $self->crash;
    remove_tree($self->{dir}) if !$ENV{CANALD_TEST_KEEP};
    return;
}

sub connection ($self) {
    my $connection = Canald::Sql->new($self->socket_path);
    $connection->sql("USE `$self->{schema}`") if $self->{schema};
    return $connection;
}

sub _root ($self) { return $self->{root} //= $self->connection }

# Up to a second after a rotation, MariaDB moves the binlog's end by writing a checkpoint there.
sub _await_checkpoint ($self) {
    my $file = $self->position->{file};
    return wait_until(
        "the checkpoint of $file",
        sub {
            $self->_root->sql('FLUSH LOCAL ENGINE LOGS');
            grep { $_->{Event_type} eq 'Binlog_checkpoint' && $_->{Info} eq $file }
                $self->events($file)->@*;
        }
    );
}

sub sql ($self, @texts) {
    my $rows = $self->_root->sql(@texts);
    $self->_await_checkpoint if $self->is_mariadb && grep { /FLUSH (?:BINARY )?LOGS/ } @texts;
    return $rows;
}

sub hashes ($self, $text) { return $self->_root->hashes($text) }
sub value  ($self, $text) { return $self->_root->value($text) }

sub insert ($self, $table, @ids) {
    $self->sql(map { "INSERT INTO $table (id) VALUES ($_)" } @ids);
    return $self;
}

sub reset_schema ($self) {
    $self->sql(map { "$_ `$self->{schema}`" } 'DROP DATABASE', 'CREATE DATABASE', 'USE');
    return $self;
}

sub _has_new_terms ($self) {
    return !$self->is_mariadb && $self->version >= 80_400;
}

sub position ($self) {
    my ($file, $offset) =
        $self->sql($self->_has_new_terms ? 'SHOW BINARY LOG STATUS' : 'SHOW MASTER STATUS')->[0]
        ->@*;
    my $gtid = $self->value(
        $self->is_mariadb ? 'SELECT @@gtid_binlog_pos' : 'SELECT @@global.gtid_executed');
    return { file => $file, offset => $offset, gtid => $gtid =~ tr/\n//dr };
}

sub events ($self, $file = $self->position->{file}) {
    return $self->hashes("SHOW BINLOG EVENTS IN '$file'");
}

# A server silently keeps a file that a dump, or MariaDB's last checkpoint, still refers to.
sub purge_logs ($self) {
    my $newest = $self->position->{file};
    wait_until('the old logs to go',
        sub { $self->sql("PURGE BINARY LOGS TO '$newest'", 'SHOW BINARY LOGS')->@* == 1 });
    return;
}

sub dump_threads ($self) {
    my @dumps = grep { $_->{User} eq 'canal' && $_->{Command} =~ /^Binlog Dump/ }
        $self->hashes('SHOW PROCESSLIST')->@*;
    return map { $_->{Id} } @dumps;
}

sub replica ($self, %options) {
    my $replica =
        __PACKAGE__->new($self->{name}, $self->%{qw(annotate gtid initialise options)}, %options)
        ->start;
    my @link = ("MASTER_HOST='127.0.0.1'", "MASTER_PORT=$self->{port}", "MASTER_USER='replica'");
    push @link, 'MASTER_CONNECT_RETRY=1';
    push @link,
          $self->is_mariadb ? 'MASTER_USE_GTID=slave_pos'
        : $self->{gtid}     ? 'MASTER_AUTO_POSITION=1'
        :                     ();
    my $text = 'CHANGE MASTER TO ' . join(', ', @link) . '; START SLAVE';
    $text = $text =~ s/MASTER_/SOURCE_/gr =~ s/MASTER/REPLICATION SOURCE/r =~ s/SLAVE/REPLICA/r
        if $self->_has_new_terms;
    $replica->sql($text);
    $replica->catch_up($self);
    $replica->sql("USE `$self->{schema}`") if $replica->{schema} = $self->{schema};
    return $replica;
}

sub catch_up ($self, $primary) {
    my $end  = $primary->position;
    my $wait = $self->_has_new_terms ? 'SOURCE_POS_WAIT' : 'MASTER_POS_WAIT';
    wait_until('the replica to catch up',
        sub { ($self->value("SELECT $wait('$end->{file}', $end->{offset}, 1)") // -1) >= 0 });
    return $self;
}

1;
