package travel;

import io.a2a.server.PublicAgentCard;
import io.a2a.spec.AgentCapabilities;
import io.a2a.spec.AgentCard;
import jakarta.enterprise.context.ApplicationScoped;
import jakarta.enterprise.inject.Produces;
import java.util.List;

/** Gives the reference server its agent card. */
@ApplicationScoped
public class Card {
  @Produces
  @PublicAgentCard
  public AgentCard card() {
    return new AgentCard.Builder()
        .name("travel")
        .description("Books flights.")
        .version("1")
        .protocolVersion("0.3.0")
        .url("http://127.0.0.1:" + System.getenv("PORT"))
        .capabilities(new AgentCapabilities.Builder().streaming(true).pushNotifications(true).build())
        .defaultInputModes(List.of("text/plain"))
        .defaultOutputModes(List.of("text/plain"))
        .skills(List.of())
        .build();
  }
}
