"""The newest official Python SDK. Takes `--rest` to serve HTTP+JSON."""

import sys

import httpx
import uvicorn
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import (
    BasePushNotificationSender,
    InMemoryPushNotificationConfigStore,
    InMemoryTaskStore,
    TaskUpdater,
)
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, Part
from starlette.applications import Starlette

from booking import HOST, PORT, QUESTION, URL, NoSeatsError, must_ask, pieces_for


class Booker(AgentExecutor):
    async def execute(self, context, event_queue):
        prompt = context.get_user_input()
        if context.current_task:
            prompt = f"Fly to {prompt}"
        else:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        if must_ask(prompt):
            await task.requires_input(task.new_agent_message([Part(text=QUESTION)]))
            return
        try:
            append = False
            async for piece in pieces_for(prompt):
                await task.add_artifact([Part(text=piece)], artifact_id="ticket", append=append)
                append = True
        except NoSeatsError as error:
            await task.failed(task.new_agent_message([Part(text=str(error))]))
        else:
            await task.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


is_rest = "--rest" in sys.argv
binding = "HTTP+JSON" if is_rest else "JSONRPC"
card = AgentCard(
    name="travel",
    description="Books flights.",
    version="1",
    supported_interfaces=[AgentInterface(url=URL, protocol_binding=binding, protocol_version="1.0")],
    capabilities=AgentCapabilities(streaming=True, push_notifications=True),
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
)
configs = InMemoryPushNotificationConfigStore()
sender = BasePushNotificationSender(httpx.AsyncClient(), configs)
handler = DefaultRequestHandler(
    Booker(), InMemoryTaskStore(), card, push_config_store=configs, push_sender=sender
)
routes = create_rest_routes(handler) if is_rest else create_jsonrpc_routes(handler, "/")
uvicorn.run(Starlette(routes=[*create_agent_card_routes(card), *routes]), host=HOST, port=PORT)
