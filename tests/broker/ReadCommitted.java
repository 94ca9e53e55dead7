import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Prints the committed values of a topic, one to a line. The arguments are the brokers and the topic. */
public final class ReadCommitted {
    private ReadCommitted() {}

    public static void main(String[] args) {
        Map<String, Object> config =
            Map.of("bootstrap.servers", args[0], "isolation.level", "read_committed", "auto.offset.reset", "earliest");
        StringBuilder lines = new StringBuilder();
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            List<TopicPartition> partitions =
                consumer.partitionsFor(args[1]).stream().map(it -> new TopicPartition(args[1], it.partition())).toList();
            consumer.assign(partitions);
            Map<TopicPartition, Long> ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(it -> consumer.position(it) < ends.get(it))) {
                consumer.poll(Duration.ofMillis(100)).forEach(record -> lines.append(record.value()).append('\n'));
            }
        }
        System.out.print(lines);
    }
}
