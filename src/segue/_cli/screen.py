"""How a conversation looks in a terminal. Everything that is printed here goes through `_terminal` first."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from rich.cells import cell_len
from rich.console import Capture, Console
from rich.text import Text

from .._kernel.pauses import Pause
from .._terminal import one_line, safe

GUTTER = "│ "
"""Starts each line of an agent's speech, which therefore cannot pass for one of segue's own."""
TITLES = {"approval": "Approval needed", "question": "Question", "in_doubt": "In doubt", "external": "Result needed"}
_PIECES = re.compile(r"\n|[^\S\n]+|\S+")


def trail(names: Sequence[str]) -> str:
    return " › ".join(map(one_line, names))


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M")


def shown(value: Any, limit: int | None = None) -> str:
    return one_line(json.dumps(value, ensure_ascii=False), limit)


class Screen:
    """Lines of output, and speech that arrives in pieces and is wrapped between words."""

    def __init__(self, *, stderr: bool = False) -> None:
        self._console = Console(stderr=stderr, soft_wrap=True)
        self._speaking = False
        self._held = ""
        self._column = 0

    def held(self) -> Capture:
        """A context manager that keeps what is shown within it, to be printed later."""
        return self._console.capture()

    def line(self, text: str = "", style: str = "") -> None:
        self.hush()
        self._console.print(Text(safe(text), style))

    def note(self, text: str, style: str = "dim", depth: int = 1) -> None:
        """One line on what the runtime did."""
        width = max(self._console.width - 5, 40) if self._console.is_terminal else 200
        self.line("  " * depth + one_line(" ".join(text[:2000].split()), width), style)

    def card(self, pause: Pause, limit: int | None = None, *, edited: bool = False, asked: str = "") -> None:
        """What a person needs in order to decide. Without a `limit`, nothing is left out but what was `asked`."""
        self.line(f"{TITLES[pause.kind]}  {one_line(pause.id)}" + (", as edited" if edited else ""), "bold yellow")
        rows = [("agent", trail(pause.path))]
        if pause.task:
            rows.append(("task", one_line(pause.task)))
        if pause.kind != "question":
            rows.append(("tool", one_line(pause.tool)))
        if pause.kind != "question" or set(pause.arguments) - {"question"}:
            pairs = [f"{one_line(key)} = {shown(value, limit)}" for key, value in pause.arguments.items()] or ["none"]
            rows += [("" if index else "arguments", pair) for index, pair in enumerate(pairs)]
        if pause.reason and not (pause.kind == "question" and asked.strip().endswith(pause.reason.strip())):
            lines = [one_line(pause.reason, limit)] if limit else safe(pause.reason).split("\n")
            rows += [("asks" if pause.kind == "question" else "why", lines[0]), *(("", line) for line in lines[1:])]
        if pause.schema and pause.schema != {"type": "string"}:
            rows.append(("must fit", shown(pause.schema, limit)))
        if pause.approvers > 1:
            names = "".join(f", {one_line(name)}" for name in pause.approved_by).replace(",", ":", 1)
            rows.append(("approvals", f"{len(pause.approved_by)} of {pause.approvers}{names}"))
        if pause.deadline is not None:
            rows.append(("until", moment(pause.deadline)))
        for label, value in rows:
            self._console.print(Text.assemble((f"  {label:<11}", "dim"), value))

    def speak(self, agent: str, text: str) -> None:
        if not self._speaking:
            self._console.print(Text(one_line(agent), "bold cyan"))
            self._speaking = True
        *pieces, self._held = _PIECES.findall(self._held + text) or [""]  # The last word may not be whole yet.
        if len(self._held) > 40 or not self._held.isascii():
            pieces, self._held = [*pieces, self._held], ""
        self._write(pieces)

    def hush(self) -> None:
        """End any speech that is under way."""
        if self._speaking:
            self._write([self._held.strip()])
            self._write(["\n"] if self._column else [])
            self._speaking, self._held = False, ""

    def _write(self, pieces: Sequence[str]) -> None:
        out, width = Text(), self._console.width if self._console.is_terminal else None
        for piece in filter(None, (safe(piece.replace("\r", "")) for piece in pieces)):
            size = cell_len(piece)
            if width and piece != "\n" and self._column > len(GUTTER) and self._column + size >= width:
                out.append("\n")
                self._column = 0
                if piece.isspace():
                    continue
            if not self._column:
                out.append(GUTTER, "cyan")
                self._column = len(GUTTER)
            out.append(piece)
            self._column = 0 if piece == "\n" else self._column + size
        self._console.print(out, end="")
