"""A bare asyncio loop: lists of dicts, with no schemas, validation, budgets or record."""

import asyncio
import json
from contextlib import asynccontextmanager, closing

from ..script import INSTRUCTIONS, MODEL, ORDER, REQUEST, WORKERS, as_messages


async def _reply(script, agent, messages):
    """Text, or a list of calls."""
    await script.think(len(messages))
    last = messages[-1]
    if agent == "triage":
        return [("transfer", "billing")]
    if agent == "lead":
        if last["role"] == "tool":
            return script.answer(message["content"] for message in messages[-len(WORKERS) :])
        return [("ask", name) for name in WORKERS]
    return script.answer([last["content"]]) if last.get("name") == "look_up" else [("look_up", ORDER)]


async def _call(script, name, argument):
    if name == "ask":
        return await _turn(script, argument, [], REQUEST)
    return await script.look_up(argument) if name == "look_up" else "Transferred."


async def _turn(script, agent, messages, text):
    messages.append({"role": "user", "content": text})
    while not isinstance(reply := await _reply(script, agent, messages), str):
        messages.append({"role": "assistant", "calls": reply})
        calls = [_call(script, *call) for call in reply]
        results = await asyncio.gather(*calls) if len(calls) > 1 else [await calls[0]]
        for (name, argument), result in zip(reply, results, strict=True):
            messages.append({"role": "tool", "name": name, "content": result})
            agent = argument if name == "transfer" else agent
    messages.append({"role": "assistant", "content": reply})
    return reply


def handoff(script):
    return lambda text: _turn(script, "triage", [], text)


def fanout(script):
    return lambda text: _turn(script, "lead", [], text)


@asynccontextmanager
async def stored(script, path):
    from .turn_log import TurnLog

    messages = []

    async def ask(text):
        before = len(messages)
        answer = await _turn(script, "billing", messages, text)
        log.append(json.dumps(messages[before:]))
        return answer

    with closing(TurnLog(path)) as log:
        yield ask


@asynccontextmanager
async def remote(script, url, history):
    host, port = url.split("/")[2].split(":")
    reader, writer = await asyncio.open_connection(host, int(port))
    messages = [{"role": "system", "content": INSTRUCTIONS}, *as_messages(history)]

    async def ask(text):
        messages.append({"role": "user", "content": text})
        body = json.dumps({"model": MODEL, "messages": messages}).encode()
        writer.write(b"POST /v1/chat/completions HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        head = await reader.readuntil(b"\r\n\r\n")
        size = int(head.partition(b"Content-Length:")[2].split()[0])
        messages.append(json.loads(await reader.readexactly(size))["choices"][0]["message"])
        return messages[-1]["content"]

    with closing(writer):
        yield ask
