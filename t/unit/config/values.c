/* Loads canal.properties and one instance, and looks at what is printed, logged or refused. */
#include "config/config.h"
#include "config/module.h"
#include "fixture.h"
#include "modules.h"

#define IN "canal.instance."
#define DIGEST "E3619321C1A937C46A0D8BD1DAC39F93B27D4458"

/* From Druid 1.2.22: "p@ss w0rd" under a key of 512 bits, and "密码x" under one of 1024. */
#define DRUID_512                                                                                  \
    IN "enableDruid=true\n" IN "pwdPublicKey=MFwwDQYJKoZIhvcNAQEBBQADSwAwSAJBALjdL2ePYSfhKe1AdqfH" \
       "BFaoaAeVtNLaxMbLJhiVsXluxm7D1t2qcBChdThgtbOQ5baM2wZgwzSDf4ubnWiKLckCAwEAAQ==\n"
#define SEALED_512                                                                                 \
    "H2nQI/M+Nhv4FDpzMG929f03ZbVz6nM9pUgdFFPhcZeDFCxeWcednXFn9XMKDHhsLMhKZ5fvmpOfQIIfju8+nQ=="
#define DRUID_1024                                                                                 \
    IN "enableDruid=true\n" IN "pwdPublicKey=MIGfMA0GCSqGSIb3DQEBAQUAA4GNADCBiQKBgQDI23YPz7PRsjP3" \
       "vHhpGRwCiuNfunTCc2vs5nYLpch7W/fsTHqfDVIatYWG5iqfeLasVSiwq0tbf73nBXYrhRSumPGzC27gFIxLBNw3j" \
       "UJCJVTykwmL7Kepodl5JqjSCxuPMV/XIORaAzQJDxN2nKtVFAeYf6EFY5d5jMhMZlPILQIDAQAB\n"
#define SEALED_1024                                                                                \
    "oXMLekMPfS6cnJf0/D+2LmbX4CD8X3aN9PBlR/VimHm988QrXvzUHQLH5u3MRO/TJenQHxme39Rw+7W4kiHjmTMOYqvL" \
    "XMcMLi6vFfYqazql8RlVeMveNFbGT4fy3gOZheO1lDCYOwNx3ujGq4NzMvO4+jafA63fqSo/Vxumbug="

/* The server's text starts on line 3 of its file. */
struct files {
    const char *server, *instance;
};

#define SERVER(text) ((struct files){ text, "" })
#define INSTANCE(text) ((struct files){ "", text })
#define BOTH(server, instance) ((struct files){ server, instance })

static struct buf printed, logged, refusal, password;

static void load(struct files f)
{
    char *server = xasprintf("canal.ip=127.0.0.1\n" IN "master.address=db\n%s", f.server);
    put_file("c/canal.properties", server);
    put_file("c/one/instance.properties", f.instance);
    free(server);
    printed.size = refusal.size = password.size = 0;

    struct error err;
    int saved = begin_capture();
    struct config *c = config_load("c/", &err);
    struct instance_settings *s = c ? config_load_instance(c, "one", &err) : NULL;
    end_capture(saved, &logged);
    if (s) {
        config_print_server(c, &printed);
        config_print_instance(s, &printed);
        buf_add_text(&password, s->password);
    } else {
        buf_printf(&refusal, "%s. %s", err.cause, err.remedy);
    }
    config_free_instance(s);
    config_free(c);
    if (strstr(f.server, "hunter2") || strstr(f.instance, "hunter2"))
        ok(!strstr(buf_text(&printed), "hunter2") && !strstr(buf_text(&logged), "hunter2") &&
               !strstr(buf_text(&refusal), "hunter2"),
           "the secret is not shown");
}

/* line ends a line of the output, and nothing is logged. */
static void gives(struct files f, const char *line)
{
    load(f);
    char *whole = xasprintf("%s\n", line);
    if (!ok(strstr(buf_text(&printed), whole) && logged.size == 0, "gives %s", line))
        printf("# %s%s\n", buf_text(&refusal), buf_text(&logged));
    free(whole);
}

static void refuses(struct files f, const char *part)
{
    load(f);
    has_text(buf_text(&refusal), part, part);
}

static void warns(struct files f, const char *part)
{
    load(f);
    has_text(buf_text(refusal.size > 0 ? &refusal : &logged), part, part);
    is_text(buf_text(&refusal), "", "and loads");
}

static void logs_in_with(struct files f, const char *expected, const char *name)
{
    load(f);
    is_text(buf_text(refusal.size > 0 ? &refusal : &password), expected, name);
}

static void test_types(void)
{
    gives(SERVER("canal.auto.scan=On"), "canal.auto.scan=true");
    gives(SERVER("canal.metrics.pull.port=-1"), "canal.metrics.pull.port=0");
    gives(SERVER("canald.state.sync=FULL"), "canald.state.sync=full");
    gives(SERVER("canal.ip=[::1]"), "canal.ip=::1");
    gives(INSTANCE(""), "canald.get.linger.ms=");
    gives(INSTANCE("canald.get.linger.ms=0"), "canald.get.linger.ms=0");
    gives(INSTANCE(IN "mysql.slaveId=4294967295"), "slaveId=4294967295");
    gives(INSTANCE(IN "master.sslMode=verify_ca"), "master.sslMode=VERIFY_CA");
    gives(INSTANCE(IN "binlog.image=full , noblob"), "binlog.image=FULL,NOBLOB");
    gives(INSTANCE(IN "connectionCharset=GBK"), "connectionCharset=GBK");
    refuses(SERVER("canal.port=65536"),
            "c/canal.properties:3: canal.port: \"65536\" is not a whole number from 1 to 65535");
    refuses(SERVER("canal.port=11111 # usual"), "comments on its line count as part of the value");
    refuses(SERVER("canal.port=11112"), "canal.metrics.pull.port: canal.port is the same port");
    refuses(SERVER("canal.ip=127.0.0.1:11111"), "canal.ip: the value is not an IP address");
    refuses(INSTANCE("#\n" IN "filter.regex=a,\\\nb\n" IN "gtidon=ture"),
            "c/one/instance.properties:4: " IN "gtidon: \"ture\" is not true or false");
    refuses(INSTANCE(IN "master.position=9223372036854775808"), "a whole number from 0 up");
    refuses(INSTANCE(IN "master.position=4"), "master.position: an offset needs its file");
    refuses(INSTANCE("canald.source=oracle"), "\"oracle\" is not one of mysql,dm8");
    refuses(INSTANCE(IN "binlog.format=ROW,ROWS"), "is not a list of ROW,STATEMENT,MIXED");
    warns(INSTANCE(IN "master.timestamp=1700000000"), "this looks like seconds");
}

static void test_sources(void)
{
    gives(INSTANCE(""), "master.address=db:3306");
    gives(INSTANCE("canald.source=dm8"), "master.address=db:5236");
    gives(INSTANCE(IN "master.address=[::1]"), "master.address=[::1]:3306");
    gives(INSTANCE(IN "standby.address=::1:3307"), "standby.address=[::1]:3307");
    gives(INSTANCE(IN "master.address=\ncanald.source=dm8\ncanald.dm8.dsn=D"), "dm8.dsn=D");
    refuses(INSTANCE(IN "master.address="),
            ":1: " IN "master.address: the source's address is not");
    refuses(INSTANCE(IN "master.address=db:0"), "\"db:0\" is not an address");
    refuses(INSTANCE(IN "master.address=jdbc:mysql://db:3306"), "is not an address");
    refuses(INSTANCE(IN "master.address=root:hunter2@db:3306"), "the value is not an address");
    refuses(INSTANCE("canald.source=dm8\n" IN "master.sslMode=REQUIRED"), "does not apply to DM8");
    refuses(INSTANCE("canald.tls.cert=none.pem"), "canald.tls.cert: cannot read c/none.pem");
    warns(INSTANCE("canald.dm8.start.scn=5"), "has no effect without canald.source=dm8");
}

static void test_tls(void)
{
    gives(INSTANCE(""), "master.sslMode=PREFERRED");
    gives(INSTANCE(IN "master.address=127.0.0.2"), "master.sslMode=DISABLED");
    gives(INSTANCE(IN "master.address=[::1]"), "master.sslMode=DISABLED");
    gives(INSTANCE(IN "master.address=LocalHost"), "master.sslMode=DISABLED");
    gives(INSTANCE(IN "master.address=127.example.com"), "master.sslMode=PREFERRED");
    gives(INSTANCE(IN "master.sslMode=DISABLED"), "master.sslMode=DISABLED");
    gives(INSTANCE("canald.tls.ca=canal.properties"), "master.sslMode=VERIFY_CA");
    gives(INSTANCE(IN "master.address=localhost\ncanald.tls.cert=canal.properties"),
          "master.sslMode=PREFERRED");
    gives(INSTANCE(IN "master.address=localhost\n" IN "standby.address=b"),
          "standby.sslMode=PREFERRED");
    gives(BOTH(IN "master.sslMode=VERIFY_IDENTITY", IN "standby.address=localhost"),
          "standby.sslMode=VERIFY_IDENTITY");
    gives(INSTANCE(IN "master.tlsVersions=TLSv1.3\n" IN "standby.address=b"),
          "standby.tlsVersions=TLSv1.3");
    warns(
        BOTH(IN "master.sslMode=REQUIRED", IN "standby.address=b\n" IN "standby.sslMode=DISABLED"),
        "TLS is weaker");
    refuses(INSTANCE("canald.source=dm8\ncanald.tls.ca=canal.properties"), "does not apply to DM8");
    gives(BOTH("canald.tls.ca=canal.properties", "canald.source=dm8"), "canald.source=dm8");
}

static void test_lookup(void)
{
    gives(SERVER(IN "network.soTimeout=7"), "soTimeout=7");
    gives(BOTH(IN "network.soTimeout=7", IN "network.soTimeout=8"), "soTimeout=8");
    gives(BOTH(IN "network.soTimeout=7", IN "network.soTimeout="), "soTimeout=30");
    gives(SERVER(IN "global.lazy=true\n" IN "two.lazy=false"), "lazy=true");
    gives(SERVER(IN "global.lazy=true\n" IN "one.lazy=false"), "lazy=false");
    refuses(SERVER(IN "one.lazy=maybe"), ":3: " IN "one.lazy: \"maybe\"");

    setenv(IN "network.soTimeout", " 9 ", 1);
    gives(INSTANCE(IN "network.soTimeout=8"), "soTimeout=9");
    setenv(IN "network.soTimeout", "", 1);
    gives(INSTANCE(IN "network.soTimeout=8"), "soTimeout=8");
    setenv(IN "network.soTimeout", "x", 1);
    refuses(INSTANCE(""), "environment: " IN "network.soTimeout: \"x\"");
    unsetenv(IN "network.soTimeout");
    setenv("canal.port", "", 1);
    gives(SERVER("canal.port=5"), "canal.port=11111");
    unsetenv("canal.port");
    setenv("canal.serverMode", "rabbitMQ", 1);
    refuses(SERVER("canal.serverMode=tcp"), "environment: canal.serverMode");
    unsetenv("canal.serverMode");
}

static void test_references(void)
{
    setenv("SHARD", "s7", 1);
    gives(INSTANCE(IN "dbUsername=${" IN "destination}_${SHARD}"), "dbUsername=one_s7");
    gives(INSTANCE("a=${b}\nb=${none:x:${SHARD}}\n" IN "dbUsername=${a}${a}"), "name=x:s7x:s7");
    gives(INSTANCE("e=\n" IN "dbUsername=${e:d}${e}"), "dbUsername=d");
    gives(INSTANCE(IN "filter.regex=${none:a{1,2}}"), "filter.regex=a{1,2}");
    gives(INSTANCE(IN "dbUsername=a$b${c"), "dbUsername=a$b${c");
    warns(INSTANCE(IN "detecting.sql=x${NONE}"), "detecting.sql: ${NONE} is not set");
    refuses(INSTANCE(IN "dbPassword=x${hunter2}"), "dbPassword: ${...} is not set");
    refuses(INSTANCE(IN "filter.black.regex=${NONE}"), "black.regex: ${NONE} is not set");
    refuses(INSTANCE(IN "master.sslMode=${NONE}"), "sslMode: ${NONE} is not set");
    gives(INSTANCE(IN "filter.black.regex=${NONE:}"), "filter.black.regex=");
    refuses(INSTANCE("a=${b}\nb=${a}\n" IN "dbUsername=${a}"),
            ":3: " IN "dbUsername: ${a} is defined in terms of itself");
    refuses(INSTANCE(IN "dbPassword=hunter2\n" IN "gtidon=${" IN "dbPassword}"),
            "the value is not true or false");

    struct buf text = { 0 };
    buf_add_text(&text, IN "dbUsername=${v0}\n");
    for (int i = 0; i < 25; i++)
        buf_printf(&text, "v%d=${v%d:}${v%d:}${v%d:}\n", i, i + 1, i + 1, i + 1);
    refuses(INSTANCE(buf_text(&text)), "references are too many");
    text.size = 0;
    buf_add_text(&text, IN "dbUsername=${v0}\n");
    for (int i = 0; i < 100; i++)
        buf_printf(&text, "v%d=${v%d}\n", i, i + 1);
    refuses(INSTANCE(buf_text(&text)), "nest too deeply");
    buf_free(&text);
}

static void test_canals_keys(void)
{
    gives(SERVER("canal.serverMode=TCP\ncanal.zkServers=\ncanal.id="), "canal.port=11111");
    refuses(SERVER("canal.serverMode=rocketMQ"),
            ":3: canal.serverMode: \"rocketMQ\" is not one of");
#ifdef WITH_ZOOKEEPER
    gives(SERVER("canal.zkServers=a:1, b ,[::1]:3/c"), "canal.zkServers=a:1,b:2181,::1:3/c");
    gives(SERVER("canal.zkServers=a\n" IN "global.spring.xml=spring/default-instance.xml"),
          "canal.zkServers=a:2181");
    refuses(SERVER("canal.zkServers=a:1;b:2"), "canal.zkServers: the value is not a list");
    refuses(SERVER("canal.zkServers=a:65536"), "canal.zkServers: the value is not a list");
    refuses(SERVER("canal.zkServers=/c"), "canal.zkServers: the value is not a list");
    refuses(SERVER("canal.zkServers=a\ncanal.register.ip=::1"), "canal.register.ip: canal's");
#else
    refuses(SERVER("canal.zkServers=zk:2181"), "canal.zkServers: this canald was built without");
#endif
    refuses(SERVER("canal.admin.manager=a:8089"), "canal.admin.manager: this key");
    refuses(SERVER(IN "one.mode=manager"), IN "one.mode: \"manager\"");
    refuses(SERVER(IN "global.spring.xml=classpath:spring/default-instance.xml"), "not supported");
    refuses(INSTANCE(IN "master1.address=a:1"), "master1.address: this key");
    refuses(INSTANCE(IN "master.trustCertificateKeyStoreUrl=file:a"), "canald.tls.ca");
    refuses(INSTANCE(IN "multi.stream.on=true"), "multi.stream.on: \"true\"");
    warns(SERVER(IN "global.spring.xml=spring/memory-instance.xml"), "keeps the cursor");
    warns(SERVER("canal.id=1\nrabbitmq.password=hunter2"), "ignores them: canal.id, rabbitmq.*");
    warns(INSTANCE("canal.port=1"), ":1: canal.port: has no effect here");
}

static void test_slips(void)
{
    warns(SERVER("canal.prot=1"), ":3: unknown key canal.prot: ignored. Did you mean canal.port?");
    warns(INSTANCE("canal.timezone=UTC"), "Did you mean canald.timezone?");
    warns(INSTANCE(IN "dbPassword=\nhunter2"), ":2: unknown key: ignored");
    refuses(INSTANCE(IN "dbPassword：hunter2"),
            ":1: " IN "dbPassword: a character next to the key");
    refuses(INSTANCE("\302\240" IN "gtidon=true"), "gtidon: a character next to the key");
    gives(SERVER("canal.port=\u00A05\u3000"), "canal.port=5");
    gives(INSTANCE(IN "filter.regex=\u00A0 a.b\u200B"), "filter.regex=a.b");
    warns(INSTANCE(IN "dbPassword=\u00A0hunter2"), "an invisible character at one end");
    warns(INSTANCE(IN "dbPassword=\"hunter2\""), "dbPassword: the quotes count as part");
    warns(INSTANCE(IN "filter.regex=a.b # orders"), "the # and what follows it");
    warns(INSTANCE(IN "filter.regex=a.b，c.d"), "a full-width comma");
    warns(INSTANCE(IN "filter.regex=db\\.t\\d+"), "filter.regex: a single backslash is dropped");
    warns(INSTANCE(IN "filter.regex=db\\\\\\\\.t"), "doubled once too often");
    refuses(INSTANCE(IN "filter.regex=db.\326\320"), "the line is not UTF-8");
    refuses(INSTANCE(IN "filter.black.regex=a.b,(c"), "black.regex: \"(c\" is not a valid pattern");
}

static void test_near_misses(void)
{
    static const char *const misses[] = {
        IN "dbpassword",
        IN "dbPasword",
        IN "password",
        "dbPassword",
        "canald.pasword.file",
        "canal.password",
        "canal.pasws",
        "Canal.passwd",
        "canald.passwd",
        "canal.usre",
        IN "master.sslmode",
        IN "master.sllMode",
        IN "sslMode",
        IN "master.ssl.mode",
        IN "master.useSSL",
        "sslMode",
        "master.sslMode",
        "canal.tls.ca",
        "canald.tsl.ca",
        "canald.ssl.ca",
        IN "master.trustCertificateKeyStoreURL",
        "filter.regex",
        IN "filter.black.fields",
        IN "filter.blackfield",
        IN "fitler.black.field",
        IN "black.regex",
        "canal.filter.black.regex",
        "canal.intsance.filter.field",
        "cannal.instance.filter.regex",
        "canal_instance_filter_regex",
        "CANAL_INSTANCE_DBPASSWORD",
        "canald.client.allow",
        "canal.zookeeper.user",
        "canald.zookeeper.username",
        "canald.zookeeper.ssl",
        "canald.zk.password",
        "canald.zookeeper.tls.enable",
        "security.protocol",
        "Kafka.ssl.truststore.location",
        "canal.kafka.sasl.mechanism",
        "canal.mq.security.protocol",
        "canal.mq.propertes.sasl.mechanism",
    };
    static const char refused[] = "it looks like one for TLS, a filter or a login";
    for (size_t i = 0; i < COUNT_OF(misses); i++) {
        char *line = xasprintf("%s=hunter2", misses[i]);
        load(SERVER(line));
        bool in_server = strstr(buf_text(&refusal), refused);
        load(INSTANCE(line));
        bool in_instance = strstr(buf_text(&refusal), refused);
        setenv(misses[i], "hunter2", 1);
        load(SERVER(""));
        unsetenv(misses[i]);
        /* A plain word in the environment is some other program's. */
        bool in_environment = strstr(buf_text(&refusal), refused) || !strpbrk(misses[i], "._");
        ok(in_server && in_instance && in_environment, "%s is refused", misses[i]);
        free(line);
    }
    refuses(INSTANCE(IN "sslMode=REQUIRED"), "Did you mean " IN "master.sslMode?");
    refuses(INSTANCE(IN "password=a"), "Did you mean " IN "dbPassword?");
    refuses(SERVER("canal.password=a"), "Did you mean canal.passwd?");
    refuses(INSTANCE("canal.passwd=" DIGEST), ":1: canal.passwd: this key has no effect");
    warns(INSTANCE(IN "filter.feild="), "Did you mean " IN "filter.field?");
    warns(SERVER("spring.datasource.password=hunter2"), "unknown key: ignored");
    warns(SERVER("canal.zookeeper.root=/a"), "unknown key canal.zookeeper.root: ignored");
    gives(BOTH("db.password=hunter2", IN "dbPassword=${db.password}"), "dbPassword=********");
    setenv("CANAL_PASSWD", DIGEST, 1);
    setenv("CANAL_PASSWORD", "for canal-cat", 1);
    gives(SERVER("canal.passwd=${CANAL_PASSWD}"), "canal.passwd=********");
    refuses(SERVER(""), "environment: unknown key CANAL_PASSWD");
    gives(SERVER("canal.passwd=" DIGEST), "canal.passwd=********");
    unsetenv("CANAL_PASSWD");
    setenv("user.timezone", "UTC", 1);
    gives(SERVER(""), "canal.passwd=");
    unsetenv("user.timezone");
    unsetenv("CANAL_PASSWORD");
}

/* What only gets a warning in other keys would let hidden tables or columns out. */
static void test_hiding(void)
{
    refuses(INSTANCE(IN "filter.black.field=db.t:a,b"), "\"b\" is not SCHEMA.TABLE:COLUMN");
    refuses(INSTANCE(IN "filter.black.field=t:a"), "\"t:a\" is not SCHEMA.TABLE:COLUMN");
    refuses(INSTANCE(IN "filter.black.field=db.t.a"), "\"db.t.a\" is not SCHEMA.TABLE:COLUMN");
    refuses(INSTANCE(IN "filter.black.field=db.t:/"), "\"db.t:/\" is not SCHEMA.TABLE:COLUMN");
    refuses(INSTANCE(IN "filter.field=db.:a"), "\"db.:a\" is not SCHEMA.TABLE:COLUMN");
    refuses(INSTANCE(IN "filter.field=db.t:a;db.u:b"), "db.u:b\" is not SCHEMA.TABLE:COLUMN");
    refuses(INSTANCE(IN "filter.black.field=\"db.t:a\""), "the quotes count as part");
    refuses(INSTANCE(IN "filter.black.regex=a.b # private"), "the # and what follows it");
    refuses(INSTANCE(IN "filter.black.regex=a.b，c.d"), "a full-width comma");
    refuses(INSTANCE(IN "filter.black.regex=db.t\\d+"), "a single backslash is dropped");
    refuses(INSTANCE(IN "filter.black.regex=db\\\\\\\\.t"), "doubled once too often");
    refuses(INSTANCE(IN "filter.black.regex=db.\326\320"), "the line is not UTF-8");
    warns(INSTANCE(IN "filter.black.regex=db\\.t"), "a single backslash is dropped");
    warns(INSTANCE(IN "filter.black.regex=mysql\\\\\\\\.slave_.*"), "doubled once too often");
    refuses(INSTANCE(IN "filter.black.field=db.*:a/b"), "\"db.*:a/b\" is not SCHEMA.TABLE");
    refuses(INSTANCE(IN "filter.black.field=`db`.`t`:`a`"), "Names take no quotes or patterns");
    refuses(INSTANCE(IN "filter.black.regex=a.b,private"), "\"private\" is not a pattern for");
    refuses(INSTANCE(IN "filter.black.regex=a.b;c.d"), "\"a.b;c.d\" is not a pattern for");
    refuses(INSTANCE(IN "filter.black.regex=db.%"), "\"db.%\" is not a pattern for");
    gives(INSTANCE(IN "filter.black.regex=db.t[1,2,3]{1,2},"), "db.t[1,2,3]{1,2},");
    refuses(INSTANCE(IN "filter.black.field=db.t:a,\n db.u:b"), "the next line is not part of");
    refuses(INSTANCE(IN "filter.black.regex=a.b,\\ \n c.d"), "the next line is not part of");
    refuses(INSTANCE(IN "filter.black.regex=\n c.d"), "the next line is not part of");
    refuses(INSTANCE(IN "filter.black.field=db.t:a\n" IN "filter.black.field=db.u:b"),
            ":1: " IN "filter.black.field: line 2 has the same key");
    gives(INSTANCE(IN "filter.black.regex=mysql\\\\.slave_.*\n" IN "filter.black.regex=a.b\n" IN
                      "filter.black.regex=a.b,c.d"),
          "black.regex=a.b,c.d");
}

static void test_logins(void)
{
    gives(SERVER("canal.ip=\ncanal.passwd=*" DIGEST), "canal.passwd=********");
    gives(SERVER("canal.ip=localhost"), "canal.passwd=");
    warns(SERVER("canal.ip="), "clients from other machines will be refused");
    warns(SERVER("canal.ip=0.0.0.0"), "clients from other machines will be refused");
    gives(SERVER("canal.ip=\ncanald.clients.allow=10.0.0.0/8, [fd00::]/8"), "[fd00::]/8");
    refuses(SERVER("canald.clients.allow=10.0.0.0/33"), "\"10.0.0.0/33\" is not an IP address");
    refuses(SERVER("canald.clients.allow=10.0.0.0/"), "\"10.0.0.0/\" is not an IP address");
    refuses(SERVER("canald.clients.allow=::1,10.*"), "\"10.*\" is not an IP address");
    refuses(SERVER("canald.clients.allow=::/129"), "\"::/129\" is not an IP address");
    refuses(SERVER("canal.passwd=hunter2"), "canal.passwd: the value is not a double SHA-1");
    refuses(SERVER("canal.user=canal"), "canal.user: a user needs a password");
    gives(INSTANCE("canald.dm8.options=PWD=hunter2;"), "canald.dm8.options=********");
}

static void test_passwords(void)
{
    logs_in_with(INSTANCE(""), "retl", "no password is canal's default");
    logs_in_with(BOTH(IN "dbPassword=a", IN "dbPassword="), "", "a blank one is blank");
    logs_in_with(INSTANCE(IN "dbPassword=hunter2 ;#"), "hunter2 ;#", "it may hold anything");
    put_file("c/secret", "\357\273\277 a\\${b} \r\n");
    logs_in_with(INSTANCE(IN "dbPassword=x\ncanald.password.file=secret"), " a\\${b} ", "a file");
    refuses(INSTANCE("canald.password.file=none"), ":1: canald.password.file: cannot read c/none");
    refuses(INSTANCE("canald.password.file=canal.properties"), "does not hold one line");
    refuses(INSTANCE("canald.password.file=secret\ncanald.password.credential=a"), "is set too");

    unsetenv("CREDENTIALS_DIRECTORY");
    refuses(INSTANCE("canald.password.credential=db"), "LoadCredential=db:FILE");
    setenv("CREDENTIALS_DIRECTORY", "run", 1);
    put_file("run/db", SEALED_512);
    logs_in_with(INSTANCE("canald.password.credential=db"), SEALED_512, "a credential");
    refuses(INSTANCE("canald.password.credential=../c/secret"), "has no slash");

    logs_in_with(INSTANCE(DRUID_512 "canald.password.credential=db"), "p@ss w0rd", "Druid's");
    logs_in_with(INSTANCE(DRUID_1024 IN "dbPassword=" SEALED_1024), "密码x", "with a longer key");
    refuses(INSTANCE(DRUID_1024 IN "dbPassword=" SEALED_512), "does not decrypt the password");
    refuses(INSTANCE(DRUID_512 IN "dbPassword=hunter2"), "does not decrypt the password");
    refuses(INSTANCE(IN "enableDruid=true"), "pwdPublicKey: " IN "enableDruid needs an RSA");
}

static void test_zones(void)
{
    put_file("zones/Asia/Shanghai", "TZif2");
    put_file("zones/zone.tab", "# not a zone");
    setenv("TZDIR", "zones", 1);
    gives(INSTANCE("canald.timezone=Asia/Shanghai"), "timezone=Asia/Shanghai");
    gives(INSTANCE("canald.timezone=-03:30"), "timezone=-03:30");
    gives(INSTANCE("canald.timezone=+0545"), "timezone=+05:45");
    gives(INSTANCE("canald.timezone=GMT+8"), "timezone=+08:00");
    gives(INSTANCE("canald.timezone=UTC"), "timezone=+00:00");
    refuses(INSTANCE("canald.timezone=+08:60"), "\"+08:60\" is neither an offset nor a zone");
    refuses(INSTANCE("canald.timezone=Asia"), "\"Asia\" is neither");
    refuses(INSTANCE("canald.timezone=zone.tab"), "\"zone.tab\" is neither");
    refuses(INSTANCE("canald.timezone=../zones/Asia/Shanghai"), "is neither");
}

static void test_paths(void)
{
    gives(SERVER(""), "canald.state.dir=c/.state");
    gives(SERVER("canald.state.dir=var"), "canald.state.dir=c/var");
    gives(SERVER("canald.state.dir=/srv/state"), "canald.state.dir=/srv/state");
    gives(SERVER("canal.conf.dir=../conf\ncanal.file.data.dir=${canal.conf.dir}"), "data.dir=c");
    put_file("kept/one/meta.dat", "");
    gives(SERVER("canal.file.data.dir=../kept"), "canal.file.data.dir=c/../kept");
    put_file("c/more/one/instance.properties", IN "dbUsername=other");
    gives(SERVER("canal.conf.dir=more"), "dbUsername=other");
    refuses(SERVER("canal.conf.dir=none\ncanal.auto.scan=true"), "cannot list c/none");
}

/* This test comes last, since a module cannot be removed. */
static void test_new_output(void)
{
    static const struct config_key keys[] = {
        { "rocketmq.namesrv.addr", .scope = KEY_INSTANCE, .type = KEY_CUSTOM },
        { 0 },
    };
    static const struct config_module output = { CONFIG_OUTPUT, "rocketMQ", .keys = keys };
    ok(key_find("rocketmq.namesrv.adr")->type == KEY_IGNORED, "another queue's keys are ignored");
    config_add_module(&output);
    ok(key_find("rocketmq.namesrv.addr") == &keys[0] && !key_find("rocketmq.namesrv.adr"),
       "until it has an output: then a typo is an unknown key");
    ok(key_find("rabbitmq.host")->type == KEY_IGNORED, "and the other queues' keys stay ignored");
}

int main(void)
{
    modules_register();
    char *scratch = enter_scratch();
    test_types();
    test_sources();
    test_lookup();
    test_references();
    test_canals_keys();
    test_slips();
    test_near_misses();
    test_hiding();
    test_tls();
    test_logins();
    test_passwords();
    test_zones();
    test_paths();
    test_new_output();
    leave_scratch(scratch);
    return done_testing();
}
