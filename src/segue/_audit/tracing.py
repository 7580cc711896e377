"""Sending spans.

A span is sent by the process that commits the event which ends it, and an event is committed once: so none is sent
twice. Its ids and its start come from the journal, so that process need not be the one that began it.
"""

import asyncio
import os
import threading
from collections.abc import Sequence
from hashlib import sha256

from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import (
    Link,
    NonRecordingSpan,
    SpanContext,
    SpanKind,
    StatusCode,
    TraceFlags,
    get_current_span,
    set_span_in_context,
)
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from .._journal.observers import Follower
from .._kernel.apply import apply
from .._kernel.chain import Record
from .._kernel.codec import decode
from .._kernel.errors import DefinitionError
from .._kernel.events import Asked, Event, Intercepted, Replied
from .._kernel.frames import State
from .._kernel.messages import Message
from .._stores.protocol import Store
from .genai import translate
from .spans import Span
from .step import as_sent, messages_for
from .tracker import Tracker

MAX_CONVERSATIONS = 4096
MAX_FOLDS = 256
MAX_QUEUE = 16_384
FLUSH_SECONDS = 3.0
_W3C = TraceContextTextMapPropagator()
_ERRORS = ("failed", "unknown")
_OUTLAST_A_TURN = {"opened", "redacted", "forked", "received", "began", "cancelled", "ended", "taken", "released"}


class _Ids(IdGenerator, threading.local):
    """Gives the SDK the ids that were chosen for this thread's next span."""

    trace = span = 0

    def generate_trace_id(self) -> int:
        return self.trace

    def generate_span_id(self) -> int:
        return self.span


class _Reader(Tracker):
    """Folds the journal too, so that a model's span can say what the model read."""

    def __init__(self) -> None:
        super().__init__(_ignore)
        self._state = State()
        self._given: dict[str, list[Message]] = {}
        """By frame, the requests that are with middleware."""

    def feed(self, event: Event) -> None:
        given = messages_for(self._state, event)
        apply(self._state, event)
        self._state.ready.clear()
        super().feed(event)
        if isinstance(event, Asked) and not event.summary:
            self._given[event.frame] = given
            if not event.middleware:
                self._models[event.frame].content["given"] = self._given.pop(event.frame)
        elif isinstance(event, Intercepted) and event.sends and event.frame in self._given:
            self._models[event.frame].content["given"] = as_sent(self._given[event.frame], event)
        elif isinstance(event, Replied):
            self._given.pop(event.frame, None)


class Tracing(Follower):
    """An observer that sends each turn, and each background task, as one OpenTelemetry trace.

    Args:
        exporter: Where spans go. By default OTLP over HTTP, as the `OTEL_EXPORTER_OTLP_*` variables say.
        content: Send messages, arguments, results and error texts too.
        service: The `service.name`. By default `OTEL_SERVICE_NAME`, or else "segue".
    """

    def __init__(self, exporter: SpanExporter | None = None, *, content: bool = False, service: str = "") -> None:
        if exporter is None:
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

            exporter = OTLPSpanExporter()
        if isinstance(exporter, type) or not hasattr(exporter, "export") or not isinstance(content, bool):
            raise DefinitionError(
                "Tracing takes a span exporter, such as OTLPSpanExporter(endpoint=...), and content=True or False."
            )
        resource = Resource.create()
        if service or str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
            resource = resource.merge(Resource({SERVICE_NAME: service or "segue"}))
        self._content = content
        self._ids = _Ids()
        self._provider = TracerProvider(resource=resource, id_generator=self._ids)
        queue = None if "OTEL_BSP_MAX_QUEUE_SIZE" in os.environ else MAX_QUEUE
        self._provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=queue))
        self._tracer = self._provider.get_tracer("segue")
        self._trackers: dict[tuple[Store, str], Tracker] = {}
        self._lock = threading.Lock()
        self._flushing: threading.Thread | None = None

    def __repr__(self) -> str:
        return f"Tracing(content={self._content})"

    async def _committed(self, store: Store, id: str, records: Sequence[Record]) -> None:
        with self._lock:
            tracker = self._trackers.pop((store, id), None)
        known = records[0].seq - 1
        if tracker is None or tracker.seq != known:
            earlier = await store.read(id, 0, known) if known else []
            if len(earlier) != known:
                return  # it has been deleted since
            tracker = _caught_up(earlier, self._content)
        # A fork's first commit starts with copies, whose spans belong to the source.
        copied = max((record.seq for record in records if record.kind == "forked"), default=0)
        for record in records:
            tracker.closed = _ignore if record.seq < copied else lambda span: self._send(id, tracker, span)
            tracker.feed(decode(record))
        tracker.closed = _ignore
        with self._lock:
            self._trackers[store, id] = tracker
            if len(self._trackers) > (MAX_FOLDS if self._content else MAX_CONVERSATIONS):
                del self._trackers[next(iter(self._trackers))]

    def _caller(self) -> str:
        carrier: dict[str, str] = {}
        _W3C.inject(carrier)
        return carrier.get("traceparent", "")

    def _send(self, id: str, tracker: Tracker, span: Span) -> None:
        if span.kind == "erased" or span.status == "erased" or span.end is None:
            return
        context, trace = _trace_of(tracker, span)
        name, attributes = translate(span, id, self._content)
        if tracker.owner:
            attributes["user.id"] = tracker.owner
        if span.parent is not None:
            sampled = self._provider.sampler.should_sample(context, trace, name).decision is Decision.RECORD_AND_SAMPLE
            parent = SpanContext(trace, _span_id(tracker, span.parent), False, TraceFlags(sampled))
            context = set_span_in_context(NonRecordingSpan(parent), context)
        failed = span.status in _ERRORS
        if failed:
            attributes["error.type"] = "outcome_unknown" if span.status == "unknown" else f"{span.kind}_failed"
        self._ids.trace, self._ids.span = trace, _span_id(tracker, span)
        kind = SpanKind.CLIENT if span.kind == "model" else SpanKind.INTERNAL
        links = []
        if cause := span.cause:
            links = [Link(SpanContext(_trace_of(tracker, cause)[1], _span_id(tracker, cause), False))]
        sent = self._tracer.start_span(name, context, kind, attributes, links, start_time=int(span.start * 1e9))
        if failed:
            sent.set_status(StatusCode.ERROR)
        sent.end(int(span.end * 1e9))

    async def _flush(self) -> None:
        """The SDK's own flush ignores its time limit, so it gets a thread that nobody has to wait for."""
        deadline = asyncio.get_running_loop().time() + FLUSH_SECONDS
        for _ in range(2):  # one that is under way may have begun before the latest spans
            thread = self._flushing
            if mine := (thread is None or not thread.is_alive()):
                thread = self._flushing = threading.Thread(target=self._provider.force_flush, daemon=True)
                thread.start()
            while thread is not None and thread.is_alive():
                if asyncio.get_running_loop().time() > deadline:
                    return
                await asyncio.sleep(0.002)
            if mine:
                return


def _ignore(span: Span) -> None:
    pass


def _caught_up(records: Sequence[Record], content: bool) -> Tracker:
    tracker = _Reader() if content else Tracker(_ignore)
    began = max((record.seq for record in records if record.kind == "began"), default=0)
    whole = content or any(record.kind in ("extended", "seated") for record in records)  # These outlast a turn.
    for record in records:
        if whole or record.seq >= began or record.kind in _OUTLAST_A_TURN:
            tracker.feed(decode(record))
    return tracker


def _number(size: int, *parts: object) -> int:
    return int.from_bytes(sha256(repr(parts).encode()).digest()[:size]) or 1


def _trace_of(tracker: Tracker, span: Span) -> tuple[Context, int]:
    """The sender's span comes from the journal, since the process that ends a turn need not have begun it."""
    context = _W3C.extract({"traceparent": tracker.callers.get(span.trace, "")}, Context())
    return context, get_current_span(context).get_span_context().trace_id or _number(16, tracker.nonce, span.trace)


def _span_id(tracker: Tracker, span: Span) -> int:
    return _number(8, tracker.nonce, span.seq, span.kind, len(list(span.lineage())))
