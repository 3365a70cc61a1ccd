"""Strands: it asks by a tool's interrupt. Takes `--stream` to send chunks as an artifact, not as statuses."""

import sys
from uuid import uuid4

from strands import Agent, ToolContext, tool
from strands.models import Model
from strands.multiagent.a2a import A2AServer

from booking import HOST, PORT, QUESTION, must_ask, pieces_for


class Booker(Model):
    def get_config(self):
        return {"model_id": "fake"}

    def update_config(self, **model_config):
        raise NotImplementedError

    def structured_output(self, *args, **kwargs):
        raise NotImplementedError

    async def stream(self, messages, *args, **kwargs):
        last = messages[-1]["content"][-1]
        prompt = (
            f"Fly to {last['toolResult']['content'][0]['text']}" if "toolResult" in last else last["text"]
        )
        asks = must_ask(prompt)
        yield {"messageStart": {"role": "assistant"}}
        if asks:
            call = {"name": "ask_traveller", "toolUseId": str(uuid4())}
            yield {"contentBlockStart": {"start": {"toolUse": call}}}
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": "{}"}}}}
        else:
            async for piece in pieces_for(prompt):
                yield {"contentBlockDelta": {"delta": {"text": piece}}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if asks else "end_turn"}}


@tool(context=True)
def ask_traveller(tool_context: ToolContext) -> str:
    """Asks the traveller."""
    return tool_context.interrupt("city", reason=QUESTION)


def agent_for(_context_id):
    return Agent(
        name="travel",
        description="Books flights.",
        model=Booker(),
        tools=[ask_traveller],
        callback_handler=None,
    )


A2AServer(
    agent_factory=agent_for, host=HOST, port=PORT, enable_a2a_compliant_streaming="--stream" in sys.argv
).serve()
