"""MCP servers, hosted tools, model objects and defaults, as `adopt` carries them over."""

import os
import sys
from pathlib import Path

import agents
import pytest
from agents import Agent, ModelSettings, function_tool
from agents.mcp import MCPServerStdio
from agents.testing import ScriptedModel, assistant_message, function_call

import segue
from segue import DefinitionError, Runtime, TurnFailed
from segue.compat.openai_agents import adopt
from segue.testing import call
from tests.compat.teams import Order, Shop, lookup, refund
from tests.support.scripts import Play, last, tools
from tests.support.wire_hosted import searched


def shop_server(tmp_path, **options):
    program = str(Path(__file__).parents[1] / "support" / "mcp_server.py")
    launch = {"command": sys.executable, "args": [program], "env": {"LEDGER": str(tmp_path / "ledger")}}
    return MCPServerStdio(launch, client_session_timeout_seconds=60, **options)


async def test_an_mcp_approval_outlives_its_runtime_and_the_programs_own_connection_stays_open(tmp_path):
    only = {"allowed_tool_names": ["add", "refund"]}
    async with shop_server(tmp_path, tool_filter=only, require_approval={"refund": "always"}) as server:
        model = Play(A=[call("add", a=1, b=2), call("refund", order="A7"), last])
        options = {"model": model, "store": tmp_path / "s.db"}
        async with Runtime(adopt(Agent("A", mcp_servers=[server])), **options) as runtime:
            (pause,) = (await runtime.conversation("c").send("Go")).pending
        assert (tools(model.requests[0]), last(model.requests[1])) == (["add", "refund"], "3")
        assert not (tmp_path / "ledger").exists()
        async with Runtime(adopt(Agent("A", mcp_servers=[server])), **options) as runtime:
            assert (await runtime.conversation("c").approve(pause.id, by="dana")).text == "refunded A7"
        assert server.session is not None
    assert (tmp_path / "ledger").read_text() == "refund A7\n"


async def test_a_server_that_nobody_connected_lasts_as_long_as_the_runtime(tmp_path):
    root = Agent("A", mcp_servers=[shop_server(tmp_path)], tool_use_behavior="stop_on_first_tool")
    async with Runtime(adopt(root), model=Play(A=[call("pid")])) as runtime:
        turn = await runtime.conversation().send("Go")
        (pid,) = (
            int(event.text)
            for event in await runtime.conversation(turn.conversation).events()
            if event.kind == "settled"
        )
        assert str(pid) in turn.text
        os.kill(pid, 0)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_hosted_tools_go_beside_the_agents_own_and_only_to_openai(vendor):
    vendor.strict, vendor.script = False, searched
    search = agents.WebSearchTool(user_location={"type": "approximate", "city": "Oslo"})
    root = adopt(Agent("A", tools=[search, agents.FileSearchTool(["vs_1"]), lookup]))
    segue.run(root, "Hi", model="openai:gpt-4.1")
    sent = {tool["type"]: tool for tool in vendor.requests[0].body["tools"]}
    assert (sent["web_search"]["user_location"]["city"], sent["file_search"]["vector_store_ids"]) == ("Oslo", ["vs_1"])
    assert sent["function"]["name"] == "lookup"
    with pytest.raises(DefinitionError, match="the hosted tool web_search"):
        Runtime(root, model="gemini:gemini-2.5-flash")


@pytest.mark.parametrize(("choice", "sent"), [("required", "required"), ("web_search", {"type": "web_search"})])
def test_a_hosted_tool_can_be_forced(vendor, choice, sent):
    vendor.strict = False
    root = Agent("A", tools=[agents.WebSearchTool()], model_settings=ModelSettings(tool_choice=choice))
    segue.run(adopt(root), "Hi", model="openai:gpt-4.1")
    assert vendor.requests[0].body["tool_choice"] == sent


def test_the_sdks_default_settings_apply_unless_someone_chose_others(vendor):
    vendor.strict = False
    segue.run(adopt(Agent("A")), "Hi", model="openai:gpt-5")
    segue.run(adopt(Agent("A")), "Hi", model=vendor.model("openai", "gpt-5", reasoning="high"))
    segue.run(adopt(Agent("A", model_settings=ModelSettings(max_tokens=99))), "Hi", model="openai:gpt-5")
    segue.run(adopt(Agent("A")), "Hi", model="openai:gpt-4.1")
    low = {"verbosity": "low"}
    sent = [(seen.body.get("reasoning"), seen.body.get("text")) for seen in vendor.requests]
    assert sent == [({"effort": "low"}, low), ({"effort": "high"}, low), (None, None), (None, None)]


@pytest.mark.parametrize("strict", [True, False])
def test_schemas_are_strict_unless_a_tool_is_loose(vendor, strict):
    def look(city: str) -> str:
        return city

    offered = [function_tool(look, strict_mode=strict), Agent("W").as_tool("w", "Works")]
    segue.run(adopt(Agent("A", tools=offered, handoffs=[Agent("B")])), "Hi", model="openai:gpt-4.1")
    assert [tool["strict"] for tool in vendor.requests[0].body["tools"]] == [strict] * 3


async def test_the_sdks_scripted_model_is_asked_as_the_sdk_asks_it():
    async def calls(run):
        steps = [function_call("lookup", {"id": "A7"}, call_id="1"), function_call("transfer_to_b", {}, call_id="2")]
        model = ScriptedModel([*([step] for step in steps), [assistant_message('{"id": "A7", "total": 5}')]])
        second = Agent("B", model=model, output_type=Order)
        forced = ModelSettings(tool_choice="lookup", top_p=0.5)
        root = Agent("A", instructions="Help.", model=model, model_settings=forced, tools=[lookup], handoffs=[second])
        assert await run(root) == Order(id="A7", total=5)
        model.assert_complete()
        assert [item.get("type") for item in model.calls[1].input] == [None, "function_call", "function_call_output"]
        return [
            ([t.name for t in c.tools], [h.agent_name for h in c.handoffs], c.output_schema and c.output_schema.name(),
             c.model_settings.tool_choice, c.model_settings.top_p)
            for c in model.calls
        ]  # fmt: skip

    async def on_the_sdk(root):
        return (await agents.Runner.run(root, "Go", context=Shop())).final_output

    async def on_segue(root):
        async with Runtime(adopt(root), deps=Shop()) as runtime:
            return (await runtime.conversation().send("Go")).output

    assert await calls(on_segue) == await calls(on_the_sdk)


def test_a_script_that_runs_out_fails_the_turn():
    with pytest.raises(TurnFailed, match="UnexpectedModelCall"):
        segue.run(adopt(Agent("A", model=ScriptedModel())), "Hi")


async def test_a_guardrails_output_info_is_an_event():
    @agents.input_guardrail
    def topical(ctx, agent, text):
        return agents.GuardrailFunctionOutput(Order(id=text, total=1), True)

    async with Runtime(adopt(Agent("A", input_guardrails=[topical])), model=Play()) as runtime:
        chat = runtime.conversation()
        assert (await chat.send("Hi")).status == "stopped"
        (told,) = (event.data for event in await chat.events() if event.kind == "emitted")
    assert told == {"name": "topical", "tripwire_triggered": True, "output_info": {"id": "Hi", "total": 1}}


async def test_a_rejection_that_becomes_the_answer_names_nobody():
    root = Agent("A", tools=[refund], tool_use_behavior="stop_on_first_tool")
    async with Runtime(adopt(root), model=Play(A=[call("refund", id="A7")]), deps=Shop()) as runtime:
        chat = runtime.conversation()
        turn = await chat.reject((await chat.send("Go")).pending[0].id, by="dana", reason="looks like fraud")
    assert turn.text == "Tool execution was not approved."
