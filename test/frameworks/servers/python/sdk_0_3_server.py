"""The official Python SDK 0.3. Takes `--rest` to serve HTTP+JSON, and `--no-push` to leave pushes out."""

import sys

import httpx
import uvicorn
from a2a.server.agent_execution import AgentExecutor
from a2a.server.apps import A2ARESTFastAPIApplication, A2AStarletteApplication
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import (
    BasePushNotificationSender,
    InMemoryPushNotificationConfigStore,
    InMemoryTaskStore,
    TaskUpdater,
)
from a2a.types import AgentCapabilities, AgentCard, Part, TextPart
from a2a.utils import new_task

from booking import HOST, PORT, QUESTION, URL, NoSeatsError, must_ask, pieces_for


def parts(text):
    return [Part(root=TextPart(text=text))]


class Booker(AgentExecutor):
    async def execute(self, context, event_queue):
        prompt = context.get_user_input()
        if context.current_task:
            prompt = f"Fly to {prompt}"
        else:
            await event_queue.enqueue_event(new_task(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        if must_ask(prompt):
            await task.requires_input(task.new_agent_message(parts(QUESTION)), final=True)
            return
        try:
            append = False
            async for piece in pieces_for(prompt):
                await task.add_artifact(parts(piece), artifact_id="ticket", append=append)
                append = True
        except NoSeatsError as error:
            await task.failed(task.new_agent_message(parts(str(error))))
        else:
            await task.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


is_rest, has_push = "--rest" in sys.argv, "--no-push" not in sys.argv
card = AgentCard(
    name="travel",
    description="Books flights.",
    version="1",
    url=URL,
    preferred_transport="HTTP+JSON" if is_rest else "JSONRPC",
    capabilities=AgentCapabilities(streaming=True, push_notifications=has_push),
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[],
)
configs = InMemoryPushNotificationConfigStore() if has_push else None
sender = BasePushNotificationSender(httpx.AsyncClient(), configs) if has_push else None
handler = DefaultRequestHandler(Booker(), InMemoryTaskStore(), push_config_store=configs, push_sender=sender)
application = A2ARESTFastAPIApplication if is_rest else A2AStarletteApplication
uvicorn.run(application(agent_card=card, http_handler=handler).build(), host=HOST, port=PORT)
