import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.Properties;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Deserializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.AutoOffsetReset;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.TimestampExtractor;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * The wait click join on Kafka Streams, exactly once.
 * The arguments are the topics of hits, actions and joined rows, and then properties as KEY=VALUE.
 * Both inputs must be partitioned by hit_id, which spares it a repartition topic.
 */
public final class StreamsJoin {
    private static final long WAIT = 10, LAG = 10;
    private static final JsonFactory JSON = new JsonFactory();

    private StreamsJoin() {}

    /** A hit, which has a payload, or an action. */
    static final class Event {
        long hitTime, time;
        boolean isClick;
        byte[] id, payload;
    }

    static Event parse(String topic, byte[] value) {
        Event event = new Event();
        try (JsonParser parser = JSON.createParser(value)) {
            parser.nextToken();
            for (String name; (name = parser.nextFieldName()) != null; ) {
                parser.nextToken();
                switch (name) {
                    case "hit_id" -> event.id = parser.getText().getBytes(UTF_8);
                    case "hit_time" -> event.hitTime = parser.getLongValue();
                    case "hit_payload" -> event.payload = parser.getText().getBytes(UTF_8);
                    case "is_click" -> event.isClick = parser.getBooleanValue();
                    case "action_time" -> event.time = parser.getLongValue();
                    default -> parser.skipChildren();
                }
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        if (event.payload != null) event.time = event.hitTime;
        return event;
    }

    /** A key is the hit's time and id, so that due keys come first. A value is the show's time, the click's, and the payload. */
    static final class Join implements Processor<byte[], Event, byte[], byte[]> {
        private static final int TIMES = 16;
        private final ByteArrayOutputStream text = new ByteArrayOutputStream();
        private ProcessorContext<byte[], byte[]> context;
        private KeyValueStore<byte[], byte[]> pending;

        @Override public void init(ProcessorContext<byte[], byte[]> context) {
            this.context = context;
            pending = context.getStateStore("pending");
            context.schedule(Duration.ofSeconds(1), PunctuationType.STREAM_TIME, this::closeDue);
        }

        @Override public void process(Record<byte[], Event> record) {
            Event event = record.value();
            if (event.time >= event.hitTime + WAIT || event.time < context.currentStreamTimeMs() / 1000 - LAG) return;
            byte[] key = ByteBuffer.allocate(8 + event.id.length).putLong(event.hitTime).put(event.id).array();
            byte[] old = pending.get(key), state = old == null ? new byte[TIMES] : old;
            ByteBuffer next = ByteBuffer.wrap(Arrays.copyOf(state, event.payload == null ? state.length : TIMES + event.payload.length));
            if (event.payload == null) next.putLong(event.isClick ? 8 : 0, event.time); else next.put(TIMES, event.payload);
            pending.put(key, next.array());
        }

        private void closeDue(long now) {
            try (var due = pending.range(null, ByteBuffer.allocate(8).putLong(now / 1000 - LAG - WAIT + 1).array())) {
                while (due.hasNext()) {
                    var entry = due.next();
                    pending.put(entry.key, null);
                    if (entry.value.length > TIMES && ByteBuffer.wrap(entry.value).getLong(0) != 0) emit(entry.key, entry.value);
                }
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }

        private void emit(byte[] key, byte[] state) throws IOException {
            ByteBuffer times = ByteBuffer.wrap(state);
            text.reset();
            try (JsonGenerator json = JSON.createGenerator(text)) {
                json.writeStartObject();
                json.writeFieldName("hit_id");
                json.writeUTF8String(key, 8, key.length - 8);
                json.writeNumberField("hit_time", ByteBuffer.wrap(key).getLong());
                json.writeBooleanField("is_click", times.getLong(8) != 0);
                json.writeNumberField("show_time", times.getLong(0));
                json.writeNumberField("click_time", times.getLong(8));
                json.writeFieldName("hit_payload");
                json.writeUTF8String(state, TIMES, state.length - TIMES);
                json.writeEndObject();
            }
            context.forward(new Record<>(Arrays.copyOfRange(key, 8, key.length), text.toByteArray(), context.currentSystemTimeMs()));
        }
    }

    public static void main(String[] args) {
        Properties properties = new Properties();
        properties.put("processing.guarantee", "exactly_once_v2");
        for (String property : Arrays.copyOfRange(args, 3, args.length)) {
            String[] pair = property.split("=", 2);
            properties.put(pair[0], pair[1]);
        }
        TimestampExtractor eventTime = (record, previous) -> ((Event) record.value()).time * 1000;
        Deserializer<Event> events = StreamsJoin::parse;
        var store = Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("pending"), Serdes.ByteArray(), Serdes.ByteArray());
        Topology topology = new Topology()
            .addSource(AutoOffsetReset.earliest(), "events", eventTime, new ByteArrayDeserializer(), events, args[0], args[1])
            .addProcessor("join", Join::new, "events")
            .addStateStore(store, "join")
            .addSink("joined", args[2], new ByteArraySerializer(), new ByteArraySerializer(), "join");
        new KafkaStreams(topology, properties).start();
    }
}
