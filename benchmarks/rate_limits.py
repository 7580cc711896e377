"""How near to the least possible time many conversations finish, on a server that takes only a few calls at once.

    python benchmarks/rate_limits.py [--conversations 500] [--room 5] [--seconds 0.2] [--retry-after 1]

The server is on loopback, in this process. It answers after `--seconds`, and refuses any call beyond `--room` with 429.
"""

import argparse
import asyncio
import math
import time

from aiohttp import web

from segue import Agent, Model, Runtime


async def measure(options):
    inside = refused = 0

    async def answer(request):
        nonlocal inside, refused
        await request.read()
        if inside >= options.room:
            refused += 1
            headers = {"retry-after": options.retry_after} if options.retry_after else {}
            return web.json_response({"error": {"message": "Too many at once"}}, status=429, headers=headers)
        inside += 1
        await asyncio.sleep(options.seconds)
        inside -= 1
        return web.json_response({"choices": [{"message": {"content": "Served."}}]})

    app = web.Application()
    app.router.add_post("/chat/completions", answer)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
    model = Model("openai-chat:local", base_url=f"http://127.0.0.1:{runner.addresses[0][1]}", api_key="")
    async with Runtime(Agent("desk"), model=model) as runtime:
        await runtime.conversation().send("Hi")  # loads the HTTP client and the price list
        start = time.perf_counter()
        await asyncio.gather(*(runtime.conversation().send("Hi") for _ in range(options.conversations)))
        seconds = time.perf_counter() - start
    await runner.cleanup()
    least = math.ceil(options.conversations / options.room) * options.seconds
    print(f"{seconds:.1f} s, {seconds / least:.2f} times the least possible {least:.1f} s; {refused} calls refused")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=500)
    parser.add_argument("--room", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.2)
    parser.add_argument("--retry-after", default="")
    asyncio.run(measure(parser.parse_args()))
