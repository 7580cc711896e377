import pytest

from segue import Agent
from tests.support import wire_hosted as wire
from tests.support.servers import ModelServer
from tests.support.wire_hosted import QUERY, TOOLS, URL


@pytest.mark.parametrize("api", TOOLS)
async def test_a_search_and_its_tenant_go_with_a_fork_and_the_search_goes_with_an_erasure(start, api):
    def model_for(ctx):
        return server.model(api, hosted=[TOOLS[api]], api_key=f"key-of-{ctx.owner}")

    def sent():
        return QUERY in str(server.requests[-1].body), "key-of-acme" in str(dict(server.requests[-1].headers))

    with ModelServer(lambda seen: wire.searched(seen) if server.count == 1 else "Fine.") as server:
        chat = (await start(Agent("desk"), model=model_for)).conversation("c", owner="acme")
        cited = (await chat.send("Weather?")).citations
        fork = await chat.fork()
        await chat.redact(by="dana")
        assert [each.url for each in cited] == [URL] and (await fork.status()).citations == cited
        assert (await fork.send("More")).citations == [] and sent() == (True, True)
        assert (await chat.send("Hello")).citations == [] and sent() == (False, True)
        assert URL not in repr(await chat.events()) and "key-of" not in repr(await fork.events())
