"""fasta2a, serving a Pydantic AI agent."""

import uvicorn
from fasta2a.pydantic_ai import agent_to_a2a
from pydantic_ai import Agent
from pydantic_ai.models.function import FunctionModel

from booking import HOST, PORT, URL, pieces_for


def book(messages, _info):
    return pieces_for(messages[-1].parts[-1].content)


agent = Agent(FunctionModel(stream_function=book), name="travel")
uvicorn.run(agent_to_a2a(agent, url=URL), host=HOST, port=PORT)
