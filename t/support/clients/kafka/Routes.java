// Shows what canal's own Kafka producer sends for some batches.
//
// Standard input has a line "batch HEX" for each batch, in canal's protobuf form, and then a line
// "rules NAME KEY=VALUE..." for each instance, with tabs between the fields. The output has a line
// "NAME TOPIC PARTITION HEX" for each message.
import com.alibaba.otter.canal.connector.core.producer.MQDestination;
import com.alibaba.otter.canal.connector.core.util.Callback;
import com.alibaba.otter.canal.connector.core.util.CanalMessageSerializerUtil;
import com.alibaba.otter.canal.connector.kafka.producer.CanalKafkaProducer;
import com.alibaba.otter.canal.protocol.CanalEntry;
import com.alibaba.otter.canal.protocol.Message;
import com.google.protobuf.ByteString;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Field;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.producer.MockProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringSerializer;

public class Routes {
    // As canal's store hands it out.
    static Message batch(String hex) {
        Message parsed = CanalMessageSerializerUtil.deserializer(HexFormat.of().parseHex(hex));
        List<ByteString> raw = new ArrayList<>();
        for (CanalEntry.Entry entry : parsed.getEntries())
            raw.add(entry.toByteString());
        return new Message(parsed.getId(), true, raw);
    }

    static MQDestination destination(Properties p) {
        MQDestination d = new MQDestination();
        d.setTopic(p.getProperty("canal.mq.topic"));
        d.setDynamicTopic(p.getProperty("canal.mq.dynamicTopic"));
        d.setPartition(Integer.valueOf(p.getProperty("canal.mq.partition", "0")));
        d.setPartitionsNum(Integer.valueOf(p.getProperty("canal.mq.partitionsNum", "1")));
        d.setPartitionHash(p.getProperty("canal.mq.partitionHash"));
        d.setDynamicTopicPartitionNum(p.getProperty("canal.mq.dynamicTopicPartitionNum"));
        return d;
    }

    static void publish(String name, Properties p, List<Message> batches) throws Exception {
        CanalKafkaProducer canal = new CanalKafkaProducer();
        canal.init(p);
        MockProducer<String, byte[]> recorder =
            new MockProducer<>(true, new StringSerializer(), new ByteArraySerializer());
        Field producer = CanalKafkaProducer.class.getDeclaredField("producer");
        producer.setAccessible(true);
        ((Producer<?, ?>) producer.get(canal)).close();
        producer.set(canal, recorder);
        for (Message batch : batches)
            canal.send(destination(p), batch, new Callback() {
                public void commit() {}

                public void rollback() {
                    throw new IllegalStateException("canal failed on a batch of " + name);
                }
            });
        for (ProducerRecord<String, byte[]> r : recorder.history())
            System.out.println(String.join("\t", name, r.topic(), r.partition().toString(),
                                           HexFormat.of().formatHex(r.value())));
        canal.stop();
    }

    public static void main(String[] args) throws Exception {
        List<Message> batches = new ArrayList<>();
        BufferedReader in =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = in.readLine()) != null;) {
            String[] fields = line.split("\t");
            if (fields[0].equals("batch")) {
                batches.add(batch(fields[1]));
                continue;
            }
            Properties p = new Properties();
            for (int i = 2; i < fields.length; i++)
                p.setProperty(fields[i].split("=", 2)[0], fields[i].split("=", 2)[1]);
            publish(fields[1], p, batches);
        }
        System.exit(0);
    }
}
