"""Sends a task through a running inbox and verifies its callbacks, with the standard library alone.

Usage: INBOX_API_TOKEN=... [INBOX_URL=...] python3 app.py <agent URL> <message>
"""

import base64
import hashlib
import hmac
import json
import os
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

INBOX_URL = os.environ.get("INBOX_URL", "http://127.0.0.1:8080").rstrip("/")
ENDS = ["task.completed", "task.failed", "task.canceled", "task.rejected", "task.lost"]


def call(method, path, body=None):
    headers = {"Authorization": f"Bearer {os.environ['INBOX_API_TOKEN']}", "Content-Type": "application/json"}
    request = urllib.request.Request(INBOX_URL + path, json.dumps(body).encode() if body else None, headers, method=method)
    try:
        with urllib.request.urlopen(request) as response:
            return json.loads(response.read() or "null")
    except urllib.error.HTTPError as error:
        problem = json.load(error)
        raise RuntimeError(f"{problem['code']}: {problem['detail']}") from None


def is_authentic(secret, headers, body):
    """Checks a Standard Webhooks signature, and that it is recent."""
    timestamp = headers.get("webhook-timestamp", "")
    if not timestamp.isdecimal() or abs(time.time() - int(timestamp)) > 300:
        return False
    key = base64.b64decode(secret.removeprefix("whsec_"))
    signed = f"{headers.get('webhook-id')}.{timestamp}.".encode() + body
    expected = b"v1," + base64.b64encode(hmac.digest(key, signed, hashlib.sha256))
    return any(hmac.compare_digest(given.encode(), expected) for given in headers.get("webhook-signature", "").split())


def task_path(event):
    return f"/v1/agents/{event['agent']}/tasks/{urllib.parse.quote(event['taskId'], safe='')}"


class Callback(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        authentic = is_authentic(self.server.secret, self.headers, body)
        if authentic:
            self.handle_event(json.loads(body))
        # Answer last: anything but 2xx makes the inbox try again.
        self.send_response(204 if authentic else 401)
        self.end_headers()

    def handle_event(self, event):
        if event["taskId"] != self.server.task_id:
            return
        if event["type"] == "task.input-required":
            call("POST", f"{task_path(event)}/reply", {"text": "Paris", "inReplyTo": event["id"]})
        else:
            self.server.end = event

    def log_message(self, *_):
        pass


def main(agent_url, message):
    server = HTTPServer(("127.0.0.1", 0), Callback)
    url = f"http://127.0.0.1:{server.server_port}"
    print(f"Taking callbacks at {url}", flush=True)

    call("PUT", "/v1/agents/travel", {"url": agent_url})
    server.secret = call("PUT", "/v1/subscribers/python", {"url": url, "events": ["task.input-required", *ENDS]})["secret"]
    try:
        server.task_id = call("POST", "/v1/agents/travel/messages", {"text": message, "data": {"orderId": 7}})["taskId"]
        server.end = None
        while server.end is None:
            server.handle_request()
    finally:
        # A real application keeps its subscriber, so that events wait while it is down.
        call("DELETE", "/v1/subscribers/python")

    result = server.end["result"]["text"] if "result" in server.end else "no whole result"
    print(f"Verified {server.end['type']} for order {server.end['data']['orderId']}: {result}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
