import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.metadata.placement.UsableBroker;
import org.apache.kafka.tools.reassign.ReassignPartitionsCommand;

/**
 * Runs the logic of {@code kafka-reassign-partitions --generate} on a saved cluster.
 *
 * <p>The tool itself needs running brokers, so this calls the two methods that follow its reading
 * of them. The first is private, and has this signature from Kafka 4.1.
 */
public final class Generate {
  private static final class Broker {
    public int id;
    public String rack;
  }

  private static final class Partition {
    public String topic;
    public int partition;
    public List<Integer> replicas;
  }

  private static final class Snapshot {
    public int version;
    public List<Broker> brokers;
    public List<Partition> partitions;
  }

  private Generate() {}

  /** Reads the first path, writes the second, and prints the seconds spent on placing. */
  public static void main(String[] paths) throws Exception {
    Snapshot snapshot = new ObjectMapper().readValue(new File(paths[0]), Snapshot.class);
    List<UsableBroker> brokers = snapshot.brokers.stream()
        .map(broker -> new UsableBroker(broker.id, Optional.ofNullable(broker.rack), false))
        .toList();
    Map<TopicPartition, List<Integer>> today = new HashMap<>();
    for (Partition row : snapshot.partitions) {
      today.put(new TopicPartition(row.topic, row.partition), row.replicas);
    }
    Method calculate = ReassignPartitionsCommand.class
        .getDeclaredMethod("calculateAssignment", Map.class, List.class);
    calculate.setAccessible(true);

    long began = System.nanoTime();
    @SuppressWarnings("unchecked")
    var proposed = (Map<TopicPartition, List<Integer>>) calculate.invoke(null, today, brokers);
    System.out.println((System.nanoTime() - began) / 1e9);

    String json = ReassignPartitionsCommand.formatAsReassignmentJson(proposed, Map.of());
    Files.writeString(Path.of(paths[1]), json);
  }
}
