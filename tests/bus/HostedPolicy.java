import java.util.Map;
import org.apache.kafka.common.errors.InvalidConfigurationException;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses topics' settings as hosted brokers do. A topic's prefix chooses the rules. */
public class HostedPolicy implements CreateTopicPolicy {
    public void validate(RequestMetadata request) {
        request.configs().forEach((key, value) -> {
            // Of Moorage's settings, these are the two that MSK Serverless allows.
            if (request.topic().startsWith("fixed.") && !key.equals("cleanup.policy") && !key.equals("retention.ms")) {
                throw new InvalidConfigurationException("a setting cannot be changed");
            }
            // Other hosts allow a setting only within bounds.
            if (request.topic().startsWith("bounded.") && key.endsWith(".ms")) {
                long hours = Long.parseLong(value) / 3_600_000;
                if (hours < 1 || hours > 30 * 24) {
                    throw new PolicyViolationException(key + " is out of bounds");
                }
            }
        });
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
