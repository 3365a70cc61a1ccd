// Loaded before the example, so that its model's name leads to this script and to no service.
import { customProvider } from 'ai';
import { MockLanguageModelV3 } from 'ai/test';

function nextStep(prompt) {
  const outcome = prompt.findLast(({ role }) => role === 'tool')?.content[0].output.value;
  if (outcome && outcome.state !== 'question')
    return { type: 'text', text: `It is ${outcome.state}: ${outcome.text}` };
  const { taskId, openQuestion } = outcome ?? {};
  const input = JSON.stringify({ text: outcome ? 'Paris' : 'Book me a flight', taskId, openQuestion });
  return { type: 'tool-call', toolCallId: `call-${prompt.length}`, toolName: 'travel', input };
}

const fake = new MockLanguageModelV3({
  async doGenerate({ prompt }) {
    const step = nextStep(prompt);
    const finishReason = { unified: step.type === 'text' ? 'stop' : 'tool-calls' };
    return { content: [step], finishReason, usage: { inputTokens: {}, outputTokens: {} }, warnings: [] };
  },
});
globalThis.AI_SDK_DEFAULT_PROVIDER = customProvider({ languageModels: { fake } });
