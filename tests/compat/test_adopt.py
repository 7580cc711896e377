"""What `adopt` refuses, and what the differential test cannot see: views, the journal and models."""

import asyncio
import dataclasses

import agents
import openai
import pytest
from agents import Agent, ModelSettings, function_tool, handoff
from agents.extensions.handoff_filters import remove_all_tools
from agents.sandbox import SandboxAgent
from agents.testing import ScriptedModel
from openai.types.shared import Reasoning

import segue
from segue import DefinitionError, Image, Runtime, Text, TurnFailed
from segue.compat.openai_agents import adopt
from segue.testing import call, crash_everywhere
from tests.compat.teams import Order, Shop, broken, lookup, refund, tripping
from tests.support.scripts import Play, everything, results


def newer(kind, *args, **options):
    """One of the SDK's objects as a later release might make it, with a field that is not known today."""
    later = dataclasses.make_dataclass(kind.__name__, [("novel", int, 0)], bases=(kind,), kw_only=True)
    later.__module__ = __name__
    return later(*args, **options)


def worker(**options):
    return {"tools": [Agent("W").as_tool("w", "", **options)]}


def tuned(**settings):
    return {"model": "gpt-4.1", "model_settings": ModelSettings(**settings)}


class Dynamic(Agent):
    async def get_all_tools(self, context):
        return []


REFUSED = {
    "hooks": worker(hooks=agents.RunHooks()),
    "prompt": {"prompt": {"id": "p"}},
    "the tool ImageGenerationTool": {"tools": [agents.ImageGenerationTool({"type": "image_generation"})]},
    "the tool ShellTool": {"tools": [agents.ShellTool(executor=print)]},
    "the tool HostedMCPTool with approvals": {"tools": [agents.HostedMCPTool({"type": "mcp", "server_label": "s"})]},
    "the hosted tool web_search": {"model": "anthropic:claude-haiku-4-5", "tools": [agents.WebSearchTool()]},
    "search_content_types": {"tools": [agents.WebSearchTool(search_content_types=["image"])]},
    "response_include": tuned(response_include=["message.output_text.logprobs"]),
    "beside other tools": {"tools": [agents.WebSearchTool(), lookup], **tuned(tool_choice="web_search")},
    "timeout": {"model": ScriptedModel(), "model_settings": ModelSettings(timeout=1)},
    "defer_loading": {"tools": [function_tool(broken, defer_loading=True)]},
    "custom_data_extractor": {"tools": [function_tool(broken, custom_data_extractor=print)]},
    "tool_namespace": {"tools": agents.tool_namespace(name="n", description="d", tools=[lookup])},
    "custom_output_extractor": worker(custom_output_extractor=print),
    "on_stream": worker(on_stream=print),
    "run_config": worker(run_config=agents.RunConfig()),
    "conversation_id": worker(conversation_id="c"),
    "failure_error_function": worker(failure_error_function=None),
    "an async input_builder": worker(input_builder=asyncio.sleep),
    "timeout_seconds": {"tools": [dataclasses.replace(worker()["tools"][0], timeout_seconds=1)]},
    "output_json_schema": {"tools": [dataclasses.replace(lookup, output_json_schema={"type": "object"})]},
    "the class SandboxAgent": {"handoffs": [SandboxAgent("B")]},
    "a tool_choice that is not text": tuned(tool_choice=agents.model_settings.MCPToolChoice("s", "t")),
    "an input_type with no fields": {"handoffs": [handoff(Agent("B"), on_handoff=lambda c, x: x, input_type=str)]},
    "on_invoke_handoff": {"handoffs": [agents.Handoff("to", "", {}, print, "B")]},
    "a str in handoffs": {"handoffs": ["B"]},
    "a second agent of this name": {"handoffs": [Agent("A")]},
    "Dynamic.get_all_tools": {"handoffs": [Dynamic("B")]},
    "the model 'unknown/x/y'": {"model": "unknown/x/y"},
    "top_logprobs": tuned(top_logprobs=2),
    "frequency_penalty": tuned(frequency_penalty=1),
    "policy": tuned(retry=agents.ModelRetrySettings(policy=print)),
    "reset_tool_choice": {"reset_tool_choice": False, **tuned(tool_choice="required")},
    "agent 'B': novel": {"handoffs": [newer(Agent, "B", novel=1)]},
    "tool 't': novel": {"tools": [newer(agents.FunctionTool, "t", "", {}, print, novel=1)]},
    "handoff 'to': novel": {"handoffs": [newer(agents.Handoff, "to", "", {}, print, "B", novel=1)]},
    "model_settings: novel": {"model_settings": newer(ModelSettings, novel=1)},
    "guardrail 'print': novel": {"input_guardrails": [newer(agents.InputGuardrail, print, novel=1)]},
}


@pytest.mark.parametrize("what", REFUSED)
def test_what_cannot_be_carried_over_is_named(what):
    with pytest.raises(DefinitionError) as refusal:
        adopt(Agent("A", **REFUSED[what]))
    assert f"{what} cannot be carried over" in str(refusal.value)


def test_one_error_has_every_refusal_and_an_unused_new_field_is_none():
    with pytest.raises(DefinitionError, match=r"(?s)agent 'B': prompt .*agent 'A': the model "):
        adopt(Agent("A", model="unknown/x", handoffs=[Agent("B", prompt={"id": "p"})]))
    with pytest.raises(DefinitionError, match=r"takes an agents\.Agent"):
        adopt(segue.Agent("A"))
    assert adopt(newer(Agent, "A")).name == "A"


def chain(first, second=None, **options):
    """A looks an order up and hands off to B, which hands off to C. Gives what B and C were shown."""
    b = Agent("B", handoffs=[handoff(Agent("C"), input_filter=second)])
    a = Agent("A", tools=[lookup], handoffs=[handoff(b, input_filter=first, **options)])
    payload = {"id": "P1", "total": 1.0} if "input_type" in options else {}
    moves = [call("lookup", id="secret"), call("transfer_to_b", **payload)]
    model = Play(A=moves, B=[call("transfer_to_c")], C=["Done."])
    segue.run(adopt(a), [Text("My pin is 1234"), Image(b"png", "image/png")], model=model, deps=Shop())
    return model.asked("B")[0], model.asked("C")[0]


@pytest.mark.parametrize("second", [None, lambda data: data])
def test_what_a_filter_took_out_stays_out_after_later_handoffs(second):
    for request in chain(remove_all_tools, second):
        assert ("1234" in everything(request), "secret" in everything(request)) == (True, False)
        assert request.messages[0].parts[1].data == b"png"
    assert all("secret" in everything(request) for request in chain(lambda data: data, second))


def test_a_filter_may_rewrite_and_add():
    async def masked(data):
        data.input_history[0]["content"][0]["text"] = "My pin is hidden"
        data.pre_handoff_items[1].raw_item["output"] = "withheld"
        note = {"role": "system", "content": "Be brief."}
        return data.clone(input_history=(*data.input_history, note), input_items=())

    for text in map(everything, chain(masked)):
        assert all(words in text for words in ("is hidden", "withheld", "Be brief."))
        assert "1234" not in text and "total=5" not in text


def test_a_payload_reaches_the_receiver_unless_a_filter_drops_its_call():
    typed = {"input_type": Order, "on_handoff": lambda ctx, order: None}
    shown = ["P1" in everything(chain(each, **typed)[0]) for each in (None, lambda data: data, remove_all_tools)]
    assert shown == [True, True, False]


def test_nested_history_arrives_as_one_summary():
    assert "<CONVERSATION HISTORY>" in everything(chain(None, nest_handoff_history=True)[0])


@pytest.mark.parametrize("bad", [lambda data: None, lambda data: 1 / 0])
def test_a_broken_filter_fails_the_turn_and_shows_nothing(bad):
    with pytest.raises(TurnFailed, match="input_filter") as failure:
        chain(bad)
    assert failure.value.turn.agent == "A"


async def test_errors_are_errors_in_the_journal_and_pictures_are_pictures():
    def picture(address: str):
        return agents.ToolOutputImage(image_url=address)

    replies = [[call("broken"), call("lookup"), call("picture", address="data:image/png;base64,cG5n")]]
    model = Play(A=[*replies, call("picture", address="http://127.0.0.1:9/a.png")])
    root = Agent("A", tools=[function_tool(broken), lookup, function_tool(picture)])
    async with Runtime(adopt(root), model=model, deps=Shop()) as runtime:
        chat = runtime.conversation()
        with pytest.raises(TurnFailed, match="data: URL"):
            await chat.send("Go")
        assert {e.tool for e in (await chat.events()) if e.kind == "settled" and e.error} >= {"broken", "lookup"}
    assert "id: Field required" in results(model.requests[1])[1]
    assert model.requests[1].messages[-1].parts[0].data == b"png"


async def test_a_rule_gets_typed_results_in_a_later_runtime(tmp_path):
    def rule(ctx, found):
        return agents.ToolsToFinalOutputResult(True, f"{found[0].output.total} {found[1].output}")

    team = adopt(Agent("A", tools=[lookup, refund], tool_use_behavior=rule))
    options = {"model": Play(A=[[call("lookup", id="A7"), call("refund", id="A7")]]), "store": tmp_path / "s.db"}
    async with Runtime(team, deps=Shop(), **options) as runtime:
        (pause,) = (await runtime.conversation("c").send("Go")).pending
    async with Runtime(team, deps=Shop(), **options) as runtime:
        assert (await runtime.conversation("c").approve(pause.id, by="dana")).text == "5.0 refunded"


async def test_a_filter_gets_earlier_turns_as_input_and_never_a_blocked_message():
    seen = []

    def watching(data):
        seen.extend(item.get("type", "user") for item in data.input_history)
        return remove_all_tools(data)

    guardrails = [agents.input_guardrail(tripping("password"))]
    root = Agent(
        "A", tools=[lookup], input_guardrails=guardrails, handoffs=[handoff(Agent("B"), input_filter=watching)]
    )
    model = Play(A=[call("lookup", id="secret"), "Found.", call("transfer_to_b")], B=["Hi."])
    async with Runtime(adopt(root), model=model, deps=Shop()) as runtime:
        chat = runtime.conversation()
        ends = [(await chat.send(text)).status for text in ("Find it", "My password", "Billing")]
    assert ends == ["done", "stopped", "done"]
    assert seen[:4] == ["user", "function_call", "function_call_output", "message"]
    text = everything(model.asked("B")[0])
    assert [word in text for word in ("Find it", "Found.", "secret", "password")] == [True, True, False, False]


async def test_the_answer_is_the_same_wherever_the_process_dies():
    async def scenario(start):
        typed = Agent("Typed", tools=[lookup], output_type=Order, tool_use_behavior="stop_on_first_tool")
        clerk = Agent("Clerk", handoffs=[handoff(typed, input_filter=remove_all_tools)])
        root = Agent("A", tools=[clerk.as_tool("clerk", "")], output_type=Order, tool_use_behavior="stop_on_first_tool")
        model = Play(A=[call("clerk", input="Go")], Clerk=[call("transfer_to_typed")], Typed=[call("lookup", id="A7")])
        assert (await start(adopt(root), model=model, deps=Shop()).send("Go")).output == Order(id="A7", total=5)

    assert await crash_everywhere(scenario) > 10


async def test_without_sticky_every_message_goes_to_the_root():
    root = Agent("A", handoffs=[Agent("B", handoffs=[Agent("C", output_type=list[int])])])
    model = Play(A=[call("transfer_to_b")], B=[call("transfer_to_c")], C=['{"response": [1]}'])
    async with Runtime(adopt(root, sticky=False), model=model) as runtime:
        turn = await runtime.conversation().send("Go")
    assert (turn.agent, turn.output) == ("A", [1])


def test_a_worker_gets_the_sdks_request_and_its_max_turns():
    built = worker(parameters=Order, input_builder=lambda options: f"Find {options['params']['id']}", max_turns=2)
    model = Play(A=[call("w", id="A7", total=1), "Done."], W=[call("nothing")])
    segue.run(adopt(Agent("A", **built)), "Go", model=model)
    assert [request.messages[0].text for request in model.asked("W")] == ["Find A7"] * 2
    assert "model_calls" in results(model.asked("A")[1])[0]


def test_settings_go_over_the_runtimes_model_or_are_refused_for_its_api(vendor):
    vendor.strict = False
    segue.run(adopt(Agent("A")), "Hi", model="anthropic:claude-haiku-4-5")
    root = adopt(Agent("A", model_settings=ModelSettings(max_tokens=9, top_p=0.5)))
    segue.run(root, "Hi", model=vendor.model("openai", "gpt-4o", temperature=0.1))
    assert [vendor.requests[1].body[name] for name in ("max_output_tokens", "top_p", "temperature")] == [9, 0.5, 0.1]
    with pytest.raises(DefinitionError, match="agent 'A', model_settings: top_p cannot"):
        Runtime(root, model="gemini:gemini-2.5-flash")


async def test_a_model_object_brings_its_client(vendor):
    vendor.strict = False  # its rules know no `text` without a format
    settings = ModelSettings(reasoning=Reasoning(effort="low", summary="auto"), verbosity="high")
    async with openai.AsyncOpenAI(api_key="its-own-key") as client:
        root = Agent("A", model=agents.OpenAIResponsesModel("gpt-5", client), model_settings=settings)
        async with Runtime(adopt(root)) as runtime:
            await runtime.conversation().send("Hi")
        with pytest.raises(DefinitionError, match="strict_feature_validation"):
            adopt(Agent("A", model=agents.OpenAIChatCompletionsModel("m", client, strict_feature_validation=True)))
    (seen,) = vendor.requests
    assert (seen.body["reasoning"], seen.body["text"]) == ({"effort": "low", "summary": "auto"}, {"verbosity": "high"})
    assert seen.headers["authorization"] == "Bearer its-own-key"


def test_an_entry_that_is_listed_twice_counts_once():
    billing = Agent("Billing")
    team = adopt(Agent("Desk", tools=[lookup, lookup], handoffs=[billing, billing]))
    assert [each.name for each in team.tools] == ["lookup", "transfer_to_billing"]
