"""The graph that `langgraph dev` serves, as langgraph.json says. It asks by an interrupt."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from booking import QUESTION, must_ask, pieces_for


class Booker(BaseChatModel):
    @property
    def _llm_type(self):
        return "fake"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        raise NotImplementedError("This model only streams.")

    async def _astream(self, messages, stop=None, run_manager=None, **kwargs):
        async for piece in pieces_for(messages[-1].text):
            yield ChatGenerationChunk(message=AIMessageChunk(content=piece))


async def book(state: MessagesState):
    prompt = state["messages"][-1].text
    if must_ask(prompt):
        prompt = f"Fly to {interrupt(QUESTION)}"
    return {"messages": [await Booker().ainvoke(prompt, stream=True)]}


graph = StateGraph(MessagesState).add_node(book).add_edge(START, "book").compile()
