"""Fits the calls that Schemathesis generates to the inbox that schemathesis.test.ts has set up."""

import json
import os
import zlib
from itertools import pairwise

import schemathesis

WORLD = json.loads(os.environ["WORLD"])
MAX_WAIT_MS = 300_000


def with_own_urls(value, url=None):
    """The inbox calls the URLs that it is given, so each becomes that of a server of the test's."""
    if isinstance(value, dict):
        return {name: with_own_urls(each, WORLD["urls"].get(name, url)) for name, each in value.items()}
    if isinstance(value, list):
        return [with_own_urls(each, url) for each in value]
    return url if url and isinstance(value, str) else value


def give_one_content(message):
    """The document cannot say that a message has exactly one of these fields."""
    given = [name for name in ("parts", "approve", "text") if name in message]
    for name in given[1:]:
        del message[name]
    if not given:
        message["text"] = "Go"


def use_real_ids(case):
    # Calls that replace or delete something get spare things, so that the others still find theirs.
    ids = WORLD["spare" if case.method.upper() in ("PUT", "DELETE") else "kept"]
    segments = case.operation.path.split("/")
    for collection, segment in pairwise(segments):
        if segment.startswith("{"):
            case.path_parameters[segment.strip("{}")] = ids[collection]
    if case.operation.path.endswith("/reply"):
        case.path_parameters["taskId"] = WORLD["asking"]
    members = case.body.get("members") if isinstance(case.body, dict) else None
    for member in members.values() if isinstance(members, dict) else []:
        if isinstance(member, dict):
            member["agent"] = ids["agents"]
            give_one_content(member)
    if case.operation.path.endswith(("/messages", "/reply", "/refine")) and isinstance(case.body, dict):
        give_one_content(case.body)


@schemathesis.hook
def before_call(_context, case, _kwargs):
    # Made from the call itself, so that a seed repeats it.
    draw = zlib.crc32(repr((case.path_parameters, case.query, case.body)).encode())
    case.body = with_own_urls(case.body)
    if draw % 5 > 0:
        use_real_ids(case)
    wait = str((case.query or {}).get("waitMs"))
    if wait.isascii() and wait.isdigit() and int(wait) <= MAX_WAIT_MS:
        case.query["waitMs"] = min(int(wait), 20)
    caller = "customer" if draw % 7 == 0 else "root"
    token = WORLD["tokens"]["webhook" if case.operation.path.startswith("/webhooks") else caller]
    case.headers["Authorization"] = f"Bearer {token}"
