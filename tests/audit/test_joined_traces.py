from msgspec.structs import replace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from segue import Agent, Middleware, Runtime, tool
from segue.otel import Tracing
from segue.testing import call
from tests.support.scripts import Play


async def test_spans_have_the_owner_and_join_the_senders_trace_also_after_a_restart(tmp_path):
    exporter, desk = InMemorySpanExporter(), Agent("desk", tools=[tool(lambda: "paid", name="pay", approval=True)])

    def runtime():
        return Runtime(
            desk, model=Play(desk=[call("pay"), "Done."]), store=tmp_path / "s.db", observers=[Tracing(exporter)]
        )

    async with runtime() as first:
        with TracerProvider().get_tracer("app").start_as_current_span("request") as request:
            (pause,) = (await first.conversation("c", owner="acme").send("Pay")).pending
    async with runtime() as second:
        await second.conversation("c").approve(pause.id, by="dana")
    spans, caller = exporter.get_finished_spans(), request.get_span_context()
    assert {(span.context.trace_id, span.attributes["user.id"]) for span in spans} == {(caller.trace_id, "acme")}
    assert [span.name for span in spans if span.parent.span_id == caller.span_id] == ["invoke_workflow desk"]
    async with runtime() as third:
        await third.conversation("c").send("Thanks")
    assert exporter.get_finished_spans()[-1].parent is None


async def test_a_models_span_has_the_messages_as_middleware_sent_them():
    class Hiding(Middleware):
        async def model(self, request, ctx, proceed):
            return await proceed(replace(request, messages=[replace(m, content="hidden") for m in request.messages]))

    exporter = InMemorySpanExporter()
    options = {"middleware": [Hiding()], "observers": [Tracing(exporter, content=True)]}
    async with Runtime(Agent("desk"), model=Play(desk=["Hi."]), **options) as runtime:
        await runtime.conversation().send("secret")
    (chat,) = (span.attributes for span in exporter.get_finished_spans() if span.name.startswith("chat"))
    assert "hidden" in chat["gen_ai.input.messages"] and chat["segue.middleware"] == "changed"
