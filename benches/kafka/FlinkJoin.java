import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.util.Arrays;
import java.util.UUID;
import org.apache.flink.api.common.eventtime.SerializableTimestampAssigner;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.kafka.clients.producer.ProducerRecord;

/**
 * The job of {@link WaitClickJoin} between topics, exactly once.
 * The arguments are the topics of hits, actions and joined rows, the brokers, and then Flink's options as KEY=VALUE.
 */
public final class FlinkJoin {
    private FlinkJoin() {}

    static final class Json<T> extends AbstractDeserializationSchema<T> {
        private final WaitClickJoin.RowParser<T> parser;

        Json(Class<T> type, WaitClickJoin.RowParser<T> parser) {
            super(type);
            this.parser = parser;
        }

        @Override public T deserialize(byte[] value) throws IOException {
            try (var json = WaitClickJoin.JsonFields.FACTORY.createParser(value)) {
                var fields = new WaitClickJoin.JsonFields(json);
                fields.nextRow();
                return parser.parse(fields);
            }
        }
    }

    static <T> DataStream<T> source(StreamExecutionEnvironment env, String brokers, String topic, Json<T> json,
                                    SerializableTimestampAssigner<T> eventTime) {
        var records = KafkaSource.<T>builder().setBootstrapServers(brokers).setTopics(topic).setValueOnlyDeserializer(json)
            .setProperty("isolation.level", "read_committed").build();
        var watermarks = WatermarkStrategy.<T>forGenerator(context -> new WaitClickJoin.Lagging<>()).withTimestampAssigner(eventTime);
        return env.fromSource(records, watermarks, topic);
    }

    public static void main(String[] args) throws Exception {
        String output = args[2], brokers = args[3];
        Configuration config = new Configuration();
        for (String option : Arrays.copyOfRange(args, 4, args.length)) {
            String[] pair = option.split("=", 2);
            config.setString(pair[0], pair[1]);
        }
        var env = StreamExecutionEnvironment.createLocalEnvironment(config);
        var hits = source(env, brokers, args[0], new Json<>(WaitClickJoin.Hit.class, WaitClickJoin::hit), (it, at) -> it.time * 1000);
        var actions = source(env, brokers, args[1], new Json<>(WaitClickJoin.Action.class, WaitClickJoin::action),
            (it, at) -> it.actionTime * 1000);
        var sink = KafkaSink.<WaitClickJoin.Joined>builder().setBootstrapServers(brokers)
            .setRecordSerializer((row, context, at) -> new ProducerRecord<>(output, row.id, WaitClickJoin.json(row).getBytes(UTF_8)))
            .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE).setTransactionalIdPrefix(UUID.randomUUID().toString())
            .setProperty("transaction.timeout.ms", "600000").setProperty("batch.size", "262144").build();
        hits.connect(actions)
            .keyBy(it -> new WaitClickJoin.Key(it.id, it.time), it -> new WaitClickJoin.Key(it.id, it.time),
                TypeInformation.of(WaitClickJoin.Key.class))
            .process(new WaitClickJoin.Join())
            .sinkTo(sink);
        env.execute("wait click join");
    }
}
