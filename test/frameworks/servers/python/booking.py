"""What every Python server's fake model or executor says. The prompts are those of ../../tests/prompts.ts."""

import asyncio
import os
from collections.abc import AsyncIterator

HOST = "127.0.0.1"
PORT = int(os.environ["PORT"])
URL = f"http://{HOST}:{PORT}"
QUESTION = "Which city?"
# Slow enough that a subscription opens in mid-answer, and that the pieces of several tasks interleave.
PAUSE_S = 0.3


class NoSeatsError(RuntimeError):
    """A failure that the agent foresees, and reports if it can."""


def must_ask(prompt: str) -> bool:
    return not prompt.startswith(("Fly to ", "Fail", "Crash", "Wait for "))


async def pieces_for(prompt: str) -> AsyncIterator[str]:
    """The answer in pieces. One comes twice, which is no duplicate."""
    await asyncio.sleep(PAUSE_S)
    if prompt == "Fail":
        raise NoSeatsError("No seats")
    while prompt.startswith("Wait for ") and not await asyncio.to_thread(
        os.path.exists, prompt.removeprefix("Wait for ")
    ):
        await asyncio.sleep(PAUSE_S)
    city = prompt.removeprefix("Fly to ") if prompt.startswith("Fly to ") else "Paris"
    for piece in ["Flight ", "2", "2", "4 ", f"to {city}"]:
        yield piece
        await asyncio.sleep(PAUSE_S)
        if prompt == "Crash":
            raise RuntimeError("Out of order")


async def answer_to(prompt: str) -> str:
    return "".join([piece async for piece in pieces_for(prompt)])
