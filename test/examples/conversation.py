"""Plays a conversation through the generated client, and prints what it saw."""

import json
import os
import sys

from inbox_client import AuthenticatedClient
from inbox_client.api.agents import agents_set
from inbox_client.api.conversations import outcome, reply, send
from inbox_client.api.tasks import tasks_get, tasks_list, tasks_stream
from inbox_client.models import AgentsSetBody, ReplyBody, SendBody

inbox_url, agent_url = sys.argv[1:]
client = AuthenticatedClient(inbox_url, token=os.environ["INBOX_API_TOKEN"])
WAIT_MS = 120_000

agents_set.sync("flights", client=client, body=AgentsSetBody(url=agent_url))
sent = send.sync("flights", client=client, body=SendBody(text="Book me a flight", data={"orderId": 7}))
asked = outcome.sync("flights", sent.message_id, client=client, wait_ms=WAIT_MS)
answer = ReplyBody(text="Paris", in_reply_to=asked.open_question)
replied = reply.sync("flights", sent.task_id, client=client, body=answer)
ended = outcome.sync("flights", replied.message_id, client=client, wait_ms=WAIT_MS)
task = tasks_get.sync("flights", sent.task_id, client=client)

frames = tasks_stream.sync("flights", sent.task_id, client=client)
events = [
    json.loads(line.removeprefix("data: ")) for line in frames.splitlines() if line.startswith("data: ")
]
last_id = str(events[-1]["seq"])
resumed = tasks_stream.sync_detailed("flights", sent.task_id, client=client, last_event_id=last_id)

seen = {
    "question": asked.question,
    "result": ended.text,
    "data": task.data,
    "createdAt": type(task.created_at).__name__,
    "listedSince": len(tasks_list.sync(client=client, since=sent.created_at).items),
    "lastStreamed": events[-1]["type"],
    "afterTheEnd": resumed.status_code,
    "missing": tasks_get.sync("flights", "none", client=client).code,
}
print(json.dumps(seen))
