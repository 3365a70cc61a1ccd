package travel;

import io.a2a.server.agentexecution.AgentExecutor;
import io.a2a.server.agentexecution.RequestContext;
import io.a2a.server.events.EventQueue;
import io.a2a.server.tasks.TaskUpdater;
import io.a2a.spec.Part;
import io.a2a.spec.TextPart;
import jakarta.enterprise.context.ApplicationScoped;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** Plays the prompts of test/frameworks/tests/prompts.ts. */
@ApplicationScoped
public class Booker implements AgentExecutor {
  /** Slow enough that a subscription opens in mid-answer, and that the pieces of several tasks interleave. */
  private static final long PAUSE_MS = 300;

  /** The SDK does not interrupt the thread of a canceled task. */
  private final Set<String> canceled = ConcurrentHashMap.newKeySet();

  @Override
  public void execute(RequestContext context, EventQueue queue) {
    TaskUpdater task = new TaskUpdater(context, queue);
    String prompt = context.getUserInput("");
    if (context.getTask() == null) {
      task.submit();
    } else {
      prompt = "Fly to " + prompt;
    }
    task.startWork();
    pause();
    if (prompt.startsWith("Fly to ")) {
      book(task, prompt.substring("Fly to ".length()));
    } else if (prompt.startsWith("Wait for ")) {
      bookOnceThereIs(Path.of(prompt.substring("Wait for ".length())), task);
    } else if (prompt.equals("Fail")) {
      task.fail(task.newAgentMessage(parts("No seats"), null));
    } else if (prompt.equals("Crash")) {
      task.addArtifact(parts("Flight "));
      pause();
      throw new IllegalStateException("Out of order");
    } else {
      task.requiresInput(task.newAgentMessage(parts("Which city?"), null), true);
    }
  }

  @Override
  public void cancel(RequestContext context, EventQueue queue) {
    canceled.add(context.getTaskId());
    new TaskUpdater(context, queue).cancel();
  }

  private void bookOnceThereIs(Path file, TaskUpdater task) {
    while (!canceled.contains(task.getTaskId())) {
      if (Files.exists(file)) {
        book(task, "Paris");
        return;
      }
      pause();
    }
  }

  /** Gives the answer in pieces. One comes twice, which is no duplicate. */
  private static void book(TaskUpdater task, String city) {
    boolean append = false;
    for (String piece : List.of("Flight ", "2", "2", "4 ", "to " + city)) {
      task.addArtifact(parts(piece), "ticket", null, null, append, false);
      append = true;
      pause();
    }
    task.complete();
  }

  private static List<Part<?>> parts(String text) {
    return List.of(new TextPart(text));
  }

  private static void pause() {
    try {
      Thread.sleep(PAUSE_MS);
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
      throw new IllegalStateException(interrupted);
    }
  }
}
