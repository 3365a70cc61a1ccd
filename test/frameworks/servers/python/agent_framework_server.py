"""Microsoft Agent Framework, hosted as its A2AExecutor documents. Takes `--stream` to answer in chunks."""

import sys

import uvicorn
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCapabilities, AgentCard, AgentInterface
from agent_framework import Agent, BaseChatClient, ChatResponse, ChatResponseUpdate, Content, Message
from agent_framework.a2a import A2AExecutor
from starlette.applications import Starlette

from booking import HOST, PORT, URL, answer_to, pieces_for


class Booker(BaseChatClient):
    def _inner_get_response(self, *, messages, stream, options, **kwargs):
        prompt = messages[-1].text

        async def updates():
            async for piece in pieces_for(prompt):
                yield ChatResponseUpdate(role="assistant", contents=[Content.from_text(piece)])

        async def response():
            return ChatResponse(messages=[Message(role="assistant", contents=[await answer_to(prompt)])])

        return self._build_response_stream(updates()) if stream else response()


card = AgentCard(
    name="travel",
    description="Books flights.",
    version="1",
    supported_interfaces=[AgentInterface(url=URL, protocol_binding="JSONRPC")],
    capabilities=AgentCapabilities(streaming=True),
    default_input_modes=["text"],
    default_output_modes=["text"],
)
executor = A2AExecutor(Agent(client=Booker(), name="travel"), stream="--stream" in sys.argv)
handler = DefaultRequestHandler(executor, InMemoryTaskStore(), card)
routes = [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")]
uvicorn.run(Starlette(routes=routes), host=HOST, port=PORT)
