"""Google ADK: it asks by a long-running tool call, has refunds approved, and thinks aloud before it answers."""

import uvicorn
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.tools import FunctionTool, LongRunningFunctionTool
from google.genai.types import Content, Part

from booking import HOST, PORT, QUESTION, NoSeatsError, must_ask, pieces_for


def turn(*parts, partial=None):
    return LlmResponse(content=Content(role="model", parts=list(parts)), partial=partial)


class Booker(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        last = llm_request.contents[-1].parts[-1]
        if last.text == "Refund":
            yield turn(Part.from_function_call(name="refund", args={"order": "A-12", "euros": 50}))
            return
        if last.function_response and last.function_response.name == "refund":
            yield turn(Part(text=last.function_response.response.get("result", "Not refunded")))
            return
        # A reply counts only as the result of the call that asked. As plain text, it gets the question again.
        prompt = (
            f"Fly to {last.function_response.response['result']}" if last.function_response else last.text
        )
        if must_ask(prompt):
            yield turn(Part.from_function_call(name="ask_traveller", args={"question": QUESTION}))
            return
        answer = ""
        try:
            async for piece in pieces_for(prompt):
                answer += piece
                if stream:
                    yield turn(Part(text=piece), partial=True)
        except NoSeatsError as error:
            yield LlmResponse(error_code="NO_SEATS", error_message=str(error))
        else:
            yield turn(Part(text="The cheap seats are gone. ", thought=True), Part(text=answer))


def ask_traveller(question: str) -> None:
    """Asks the traveller."""


def refund(order: str, euros: int) -> str:
    """Pays an order back."""
    return f"Refunded {euros} EUR for {order}"


agent = LlmAgent(
    name="travel",
    description="Books flights.",
    model=Booker(model="fake"),
    tools=[LongRunningFunctionTool(ask_traveller), FunctionTool(refund, require_confirmation=True)],
)
uvicorn.run(to_a2a(agent, host=HOST, port=PORT), host=HOST, port=PORT)
