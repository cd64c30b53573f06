# What canald --check makes of the keys for Kafka. No broker is asked.
use v5.30;
use warnings;
use experimental 'signatures';
use FindBin;
use lib "$FindBin::Bin/../lib";
use Canald::Test;
use Test::More;

my $EX_CONFIG = 78;
my $BASE      = "canal.serverMode=Kafka\nkafka.bootstrap.servers=broker.invalid:9092\n";

# The lines join canal.properties. The result also has the printed keys, as {keys}.
sub check ($lines, %files) {
    my $dir = scratch_dir();
    %files = ('one/instance.properties' => "canal.instance.master.address=db.invalid\n", %files);
    write_file("$dir/$_",               $files{$_}) for keys %files;
    write_file("$dir/canal.properties", "$lines\ncanal.destinations=one\n");
    my $result = run(
        [ build_dir() . '/canald', '--check', '-c', $dir ],
        env => { KRB5_CONFIG => "$dir/krb5.conf" }
    );
    return { %$result, keys => { $result->{out} =~ s/\Q$dir\E/DIR/gr =~ /^([^#=\n]+)=(.*)/mg } };
}

sub gives ($name, $result, %keys) {
    is_deeply({ $result->{keys}->%{ keys %keys } }, \%keys, $name) or diag $result->{err};
    return $result;
}

sub refuses ($lines, $pattern, %files) {
    my $result = check($BASE . $lines, %files);
    return like("$result->{status} $result->{err}", qr/^$EX_CONFIG .*$pattern/s, "refused: $lines");
}

like(check("canal.serverMode=$_")->{err}, qr/canal\.serverMode: .*"$_".*tcp,kafka/, $_)
    for qw(rocketMQ rabbitMQ pulsarMQ);
is(check("canal.mq.partition=x\nkafka.linger.ms=y")->{status}, 0,
    'TCP mode does not read the keys');

if (read_file(build_dir() . '/autoconfig.h') !~ /^#define WITH_KAFKA/m) {
    like(
        check($BASE)->{err},
        qr/:1: canal\.serverMode: .* built without Kafka/,
        'nor has this build'
    );
    done_testing;
    exit;
}

my $stock = gives(
    "canal's stock file is translated",
    check(read_file(source_dir() . '/t/data/stock/canal.properties') . $BASE),
    'canal.mq.topic'                              => 'one',
    'kafka.message.max.bytes'                     => 1_048_576,
    'kafka.queue.buffering.max.kbytes'            => 32_768,
    'kafka.batch.size'                            => undef,
    'kafka.enable.idempotence'                    => 'true',
    'kafka.message.timeout.ms'                    => 0,
    'kafka.retries'                               => undef,
    'kafka.max.in.flight.requests.per.connection' => undef,
);
is_deeply(
    [ $stock->{err} =~ /:\d+: (kafka\S+): overridden/g ],
    [qw(kafka.batch.size kafka.max.in.flight.requests.per.connection kafka.retries)],
    'with a notice of what is overridden'
);
gives(
    "an instance's file and old names outrank the rest",
    check(
        "canal.mq.servers=old.invalid:1\ncanal.mq.maxRequestSize=5000\n${BASE}kafka.linger.ms=1",
        'one/instance.properties' => "canal.instance.master.address=db.invalid\nkafka.linger.ms=7"
    ),
    'kafka.bootstrap.servers' => 'old.invalid:1',
    'kafka.message.max.bytes' => 5000,
    'kafka.linger.ms'         => 7,
);
my $login = gives(
    'a login module is read',
    check(
        $BASE
            . q{kafka.sasl.jaas.config=a.B required password="x username=hunter2" username = 'a\\\\'b';}
    ),
    'kafka.sasl.username' => q{a'b},
    'kafka.sasl.password' => '********',
);
unlike("$login->{out}$login->{err}", qr/hunter2/, 'and its password is not shown');

my $KERBEROS = "kafka.kerberos.enable=true\nkafka.kerberos.krb5.file=../conf/krb5.conf\n"
    . "kafka.kerberos.jaas.file=../conf/jaas.conf\n";
gives(
    "Kerberos takes KafkaClient's login",
    check($BASE . $KERBEROS, 'krb5.conf' => "[libdefaults]\n", 'jaas.conf' => <<~'END'),
        Client { Krb5LoginModule required principal="other@X"; };
        KafkaClient {
            // principal="old@X"
            Krb5LoginModule required useKeyTab=true keyTab="/k/canal.keytab" principal="canal@X";
        };
        END
    'kafka.security.protocol'       => 'SASL_PLAINTEXT',
    'kafka.sasl.kerberos.principal' => 'canal@X',
    'kafka.sasl.kerberos.keytab'    => '/k/canal.keytab',
);
like(
    check($BASE . 'kafka.lingerms=1')->{err},
    qr/warning.*:3: kafka\.lingerms: ignored/,
    'a slip is named'
);

my $JKS = "\xfe\xed\xfe\xed\0\0\0\2";
refuses('kafka.bootstrap.servers=',            qr/kafka\.bootstrap\.servers: .*no broker/);
refuses('kafka.compression.type=zip',          qr/:3: kafka\.compression\.type: .*"zip"/);
refuses('kafka.buffer.memory=32M',             qr/:3: kafka\.buffer\.memory: .*"32M"/);
refuses('kafka.max.request.size=10',           qr/:3: kafka\.max\.request\.size: .*range/);
refuses('kafka.ssl.engine.factory.class=a.B',  qr/:3: kafka\.ssl\.engine\.factory\.class: /);
refuses("kafka.$_=SSL", qr/:3: kafka\.\Q$_\E: .*no such option/)
    for qw(producer.security.protocol securty.protocol Security.Protocol security_protocol sals.mechanism kerberos.enabled);
refuses('kafka.transactional.id=t',            qr/:3: kafka\.transactional\.id: /);
refuses('kafka.sasl.jaas.config=a.B required', qr/:3: kafka\.sasl\.jaas\.config: .*no username/);
refuses('kafka.ssl.truststore.location=a.jks', qr/a\.jks.*PEM.*keytool -list/, 'a.jks' => $JKS);
refuses('kafka.ssl.keystore.location=a.jks',   qr/JKS.*keytool -importkeystore/,  'a.jks' => $JKS);
refuses('kafka.ssl.keystore.location=absent',  qr/:3: kafka\.ssl\.keystore\.location: .*absent/);
refuses("kafka.kerberos.enable=true\nkafka.kerberos.krb5.file=k", qr/KRB5_CONFIG/, k => 'x');
refuses('canal.mq.topic=a b',                    qr/:3: canal\.mq\.topic: .*"a b"/);
refuses('canal.mq.dynamicTopic=a/b:shop',        qr/:3: canal\.mq\.dynamicTopic: .*"a\/b"/);
refuses('canal.mq.partitionHash=shop.(a,b):id',  qr/:3: canal\.mq\.partitionHash: .*comma/);
refuses('canal.mq.dynamicTopicPartitionNum=a:0', qr/dynamicTopicPartitionNum: .* 0 partitions/);
refuses('canal.mq.partitionsNum=0',              qr/:3: canal\.mq\.partitionsNum: /);

done_testing;
