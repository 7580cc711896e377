from segue import Agent, Context, Runtime, events, tool
from segue.testing import FunctionModel, call


async def test_a_tool_reads_who_approved_it_from_the_journal():
    @tool(approval=True)
    async def receipt(ctx: Context) -> list[str]:
        return [event.by for event in await ctx.events() if isinstance(event, events.Decided)]

    model = FunctionModel(
        lambda request: last.text if (last := request.messages[-1]).role == "tool" else call("receipt")
    )
    async with Runtime(Agent("desk", tools=[receipt]), model=model) as runtime:
        chat = runtime.conversation()
        [pause] = (await chat.send("go")).pending
        assert (await chat.approve(pause.id, by="dana")).text == '["dana"]'
