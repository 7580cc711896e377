"""A trace as one HTML file. It has no script and loads nothing, and its own policy forbids both."""

import json
from importlib.resources import files

from .spans import Span
from .text import line, markup
from .trace import TREES, Trace, badge, ending, headline, measures, moment, present, tone, totals

MAX_CHARS = 20_000
"""Of any one value. `--json` has them whole."""
_OPEN_TURNS = 12


def page(title: str, summary: str, body: str) -> str:
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">\n'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">\n"""
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{markup(title)}</title>\n<style>{style}</style>\n"
        f"<header><h1>{markup(title)}</h1><p>{markup(summary)}</p></header>\n<main>\n{body}</main></html>\n"
    )


def as_html(trace: Trace) -> str:
    parts = []
    oldest_open = min([place for place, root in enumerate(trace.spans) if root.kind in TREES][-_OPEN_TURNS:], default=0)
    for place, root in enumerate(trace.spans):
        unfolded = place >= oldest_open and root.kind in TREES
        parts.append(f'<details class="card" id="e{root.seq}"{" open" * unfolded}>{_row(root, root, 0)}')
        parts.append(f'<p class="when">{moment(root.start)}</p>')
        if root.kind not in TREES:
            parts.append(_facts(root))
        elif len(message := root.content.get("message") or root.content.get("request", "")) > 60:
            parts.append(f'<p class="said">{markup(_clipped(message))}</p>')
        stack = [(child, 0) for child in reversed(root.children)]
        while stack:
            span, depth = stack.pop()
            parts.append(f"<details>{_row(span, root, depth)}{_facts(span)}</details>")
            stack += [(child, depth + 1) for child in reversed(span.children)]
        if words := ending(root):
            parts.append(f'<p class="said end">{markup(_clipped(words))}</p>')
        parts.append("</details>")
    parts.append(
        f"<footer>Head <code>{trace.head}</code>. This page is a reading of the journal, and proves nothing: "
        "<code>segue verify</code> checks it. <code>segue trace --step N</code> shows what a model was given.</footer>"
    )
    owner = f"Owner: {trace.owner} · " if trace.owner else ""
    return page(f"Conversation {trace.conversation}", owner + totals(trace), "\n".join(parts))


def _row(span: Span, root: Span, depth: int) -> str:
    title, text = headline(span)
    status = f'<em class="{tone(span)}">{markup(words)}</em>' if (words := badge(span)) else ""
    if span.kind == "pause" and span.end is not None:
        text = f"{moment(span.end)}  {text}"
    bar, whole = "", root.clock[1] - root.clock[0]
    if span is not root and whole > 0 and span.kind != "erased":
        left, right = (min(max(100 * (at - root.clock[0]) / whole, 0), 100) for at in span.clock)
        bar = f'<i style="left:{left:.1f}%;width:{right - left:.1f}%"></i>'
    return (
        f'<summary class="{span.kind}"><span class="seq">{span.seq}</span><span class="what" style="--depth:{depth}">'
        f"<b>{markup(line(title, 120))}</b>{status}<span>{markup(line(text, 160))}</span></span>"
        f'<span class="cost">{markup(measures(span))}</span><span class="bar">{bar}</span></summary>'
    )


def _facts(span: Span) -> str:
    times = {"at": moment(span.start)}
    if span.kind == "pause" and span.end is not None:
        times = {"raised_at": moment(span.start), "decided_at": moment(span.end)}
    known = {**times, "path": " › ".join(span.path), **span.facts, **span.content}
    if known.get("asked") is not None:  # As text, so that an edit to or from no arguments shows too.
        edited = known.pop("edited" if span.kind == "pause" else "arguments")
        known |= {"asked_arguments": _text(known.pop("asked")), "edited_arguments": _text(edited)}
    known |= {name: moment(known[name]) for name in ("due", "said_at") if known.get(name)}
    rows = []
    for name, value in present(known).items():
        rows.append(f"<dt>{name.replace('_', ' ')}<dd>{markup(_clipped(_text(value)))}")
    return f"<dl>{''.join(rows)}</dl>"


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def _clipped(text: str) -> str:
    return text if len(text) <= MAX_CHARS else f"{text[:MAX_CHARS]}… ({len(text) - MAX_CHARS:,} more characters)"


def sections_as_html(title: str, summary: str, sections: list[tuple[str, str]]) -> str:
    cards = (
        f'<section class="card"><h2>{markup(name)}</h2><p class="said">{markup(text)}</p></section>'
        for name, text in sections
    )
    return page(title, summary, "\n".join(cards))
