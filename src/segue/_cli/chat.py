"""`chat`: a conversation in a terminal, or from lines that are piped in."""

from collections.abc import Coroutine, Sequence
from typing import Annotated, Any

import typer
from msgspec.structs import replace

from .._kernel import events as ev
from .._kernel.errors import Busy, InvalidInput, NotFound, NotPending, StoreError
from .._kernel.events import Settlement
from .._kernel.pauses import Pause
from .._runtime.runtime import core_of
from .._runtime.turn import Turn
from .._terminal import counted, one_line
from ..models._families import EXAMPLE
from .deciding import answered
from .driving import Driver, report, running, with_team
from .following import Follower
from .narrator import Narrator
from .options import EXIT_CODES, INTERRUPTED, App, By, ModelName, StorePath
from .reading import at_terminal, edited, piped, reviewer, signer
from .screen import Screen, trail

Verb = Coroutine[Any, Any, Turn]
RECALLED_TURNS = 3
HELP = """\
/status   the floor, the stack, the tasks and what this turn has used
/retry    try a failed turn again
/wait     wait for the background tasks
/later    leave a pause for later, and talk on; /next brings it back
/cancel   cancel a paused turn and all tasks; /cancel NAME stops one task
/quit     leave, as Ctrl-D and Ctrl-C do; the conversation is kept
At an approval, "no: REASON" gives a reason, and other words go as a message."""
_COMMANDS = ("/help", "/status", "/retry", "/wait", "/cancel", "/quit", "/exit")
_CHOICES = {
    "approval": "approve? [y]es, [n]o, [e]dit",
    "question": "answer",
    "external": "result",
    "in_doubt": "[h]appened, [d]id not happen, [r]un again",
}
_OUTCOMES: dict[str, Settlement] = {
    "happened": "happened",
    "did not happen": "did_not_happen",
    "run again": "run_again",
}


def chat(
    app: App,
    id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="The conversation to pick up again, or to start.")
    ] = None,
    by: By = None,
    model: ModelName = None,
    store: StorePath = None,
) -> None:
    """Talk with a team, and settle its pauses in place. Ctrl-C and Ctrl-D leave, and lose nothing."""
    with with_team(app, model, store, create=True) as driver:
        raise typer.Exit(Chat(driver, id, by).talk())


class _Quit(Exception):
    pass


class Chat:
    def __init__(self, driver: Driver, id: str | None = None, by: str | None = None) -> None:
        self._driver, self._by = driver, by
        self._chat = driver.runtime.conversation(id, metadata=driver.hints.metadata)
        self._typed = at_terminal()
        self._screen, self._errors = Screen(), Screen(stderr=True)
        self._narrator = Narrator(self._screen)
        self._script: list[str] | None = None
        self._openings: dict[str, str] = {}
        self._skipped = 0
        self._postponed: set[str] = set()
        self._carded: Pause | None = None
        """The pause whose card is the last thing that was shown, but for commands and their errors."""
        driver.wait(driver.check_model(self._chat))
        self._turn = driver.wait(self._chat.status())
        self._follower = Follower(driver, self._chat, self._narrator, self._screen, self._turn.seq)

    def talk(self, openings: Sequence[str] = (), note: str = "") -> int:
        """Take messages and decisions until there are no more, and give the exit code."""
        code = None
        try:
            with self._follower:
                self._greet(openings, note)
                self._converse()
        except KeyboardInterrupt:
            code = INTERRUPTED
        self._turn = self._driver.wait(self._chat.status())
        self._screen.line()
        if names := running(self._turn):
            self._screen.line(f"Unfinished tasks go on when the chat does: {one_line(', '.join(names))}", "dim")
        if self._turn.seq or self._driver.is_stored(self._chat):
            self._screen.line(f"To go on: {self._driver.hints.command('chat', '--id', self._chat.id)}")
        return code or EXIT_CODES[self._turn.status]

    def _converse(self) -> None:
        try:
            while self._step():
                pass
        except EOFError:
            if not self._typed and (running(turn := self._follower.now()) or turn.status == "running"):
                self._do(self._chat.wait())
        except _Quit:
            pass

    def play(self, sample: Sequence[str], note: str) -> int:
        """Talk, with the sample for the messages and a yes for every approval."""
        self._typed, self._script = False, list(sample)
        return self.talk(note=note)

    def _greet(self, openings: Sequence[str], note: str) -> None:
        driver, screen = self._driver, self._screen
        models = dict.fromkeys(member.provider.name for member in core_of(driver.runtime).team.members.values())
        parts = [driver.hints.app, ", ".join(models), f"{'' if self._turn.seq else 'new '}conversation {self._chat.id}"]
        screen.line(one_line(" · ".join(filter(None, parts))), "bold")
        if driver.is_offline:
            screen.line(f"offline is not a language model. For one: SEGUE_MODEL={EXAMPLE}", "dim")
        if note or self._typed:
            screen.line(note or "/help lists the commands. Ctrl-D leaves.", "dim")
        self._openings = {str(number): text for number, text in enumerate(openings, 1)}
        if openings:
            screen.line("\nSay anything, or give the number of an opening:")
            screen.line("\n".join(f"  {number}  {text}" for number, text in self._openings.items()))
        if self._turn.seq:
            self._recall()

    def _recall(self) -> None:
        events = self._driver.wait(self._chat.events(limit=self._turn.seq))
        starts = [i for i, event in enumerate(events) if isinstance(event, ev.Received) and not event.answers]
        if len(starts) > RECALLED_TURNS:
            self._screen.line(f"\n({counted(len(starts) - RECALLED_TURNS, 'earlier message')} not shown)", "dim")
        for event in events[starts[-RECALLED_TURNS:][0] :] if starts else ():
            if isinstance(event, ev.Received):
                self._screen.line(f"\nyou: {one_line(event.text, 1000)}", "bold")
            self._narrator.tell(event)
        if self._turn.status == "running":
            self._screen.note("this turn had not ended, and goes on now", "yellow")
            self._do(self._chat.resume())
        else:
            self._explain()

    def _step(self) -> bool:
        """Read one line and act on it. False if the chat is over."""
        self._turn = self._follower.now()
        if self._script is not None and running(self._turn):  # A sample's lines are written for one order of events.
            self._do(self._chat.wait())
        pending = [pause for pause in self._turn.pending if pause.id not in self._postponed]
        self._screen.line()
        verb = self._decision(pending) if pending else self._said(self._read("you"))
        if verb is None:
            return True
        self._do(verb)
        return self._typed or self._turn.status != "failed"

    def _do(self, verb: Verb) -> None:
        try:
            self._turn, self._skipped = self._follower.through(verb), 0
        except (InvalidInput, NotFound, NotPending, Busy, StoreError) as error:
            self._refuse(error)
            self._turn = self._driver.wait(self._chat.status())
        else:
            self._carded = None
            self._explain()

    def _refuse(self, error: Exception) -> None:
        """A person can try again. Piped lines were written for a chat in which this had worked, so they stop here."""
        self._screen.hush()
        if not self._typed:
            raise error
        self._errors.line(f"error: {error}", "red")

    def _explain(self) -> None:
        self._screen.hush()
        if self._turn.status == "failed" and self._typed:
            self._errors.line(f"error: {self._turn.reason}", "red")
            self._screen.line("Nothing is lost. /retry tries again.", "dim")
        elif self._turn.status in ("failed", "stopped"):
            report(self._turn, self._driver.hints, self._errors)
        elif self._turn.status == "cancelled":
            self._screen.note("the turn was cancelled")
        elif self._turn.status == "done" and self._turn.reason and not self._driver.is_with_person(self._turn):
            self._screen.note(self._turn.reason)

    def _read(self, label: str, *, optional: bool = False) -> str:
        prompt = f"[{trail(self._turn.stack)}] you: " if label == "you" else f"{label}: "
        while self._typed:
            line = self._follower.typed(prompt)
            if line.strip() or optional:
                return line
            if self._follower.now().seq > self._turn.seq:  # What is asked for may have changed.
                return ""
        while not (line := self._next(label)).strip() and not optional:
            pass
        self._screen.line(prompt + one_line(line, 1000), "bold")
        return line

    def _next(self, label: str) -> str:
        if self._script is not None and label.startswith("approve?"):
            return "yes"
        if self._script is None:
            with self._follower.waiting():
                line = piped(whole=False)
        else:
            line = self._script.pop(0) if self._script else ""
        if not line:
            raise EOFError
        return line.removesuffix("\n")

    def _said(self, line: str) -> Verb | None:
        """A line that is no decision: a command, or else a message."""
        match line.strip().lower():
            case "":
                pass
            case "/quit" | "/exit":
                raise _Quit
            case "/next" if self._postponed:
                self._postponed.clear()
            case "/wait":
                return self._chat.wait()
            case "/help":
                self._screen.line(HELP, "dim")
            case "/status":
                self._status()
            case "/retry":
                return self._chat.resume()
            case "/cancel":
                return self._chat.cancel(by=signer(self._by))
            case word if word.startswith("/cancel "):
                return self._chat.cancel(by=signer(self._by), task=line.split(maxsplit=1)[1].strip())
            case word:
                openings, self._openings = self._openings, {}
                if word in openings:
                    self._screen.note(openings[word])
                waits = [pause for pause in self._turn.pending if not pause.task]
                if waits and all(pause.hold for pause in waits) and not self._driver.is_with_person(self._turn):
                    self._screen.note("your message waits until this is settled")
                text = self._follower.own = openings.get(word, line)
                return self._chat.send(text, by=signer(self._by))
        return None

    def _status(self) -> None:
        turn = self._turn = self._driver.wait(self._chat.status())
        used = turn.usage
        spent = [counted(used.model_calls, "model call"), counted(used.tool_calls, "tool call")]
        spent += [counted(used.input_tokens + used.output_tokens, "token"), f"${used.usd:.4f}"]
        self._screen.note(f"{turn.status} · floor: {turn.agent} · stack: {trail(turn.stack)}")
        self._screen.note(f"this turn: {', '.join(spent)}")
        for task in turn.tasks:
            self._screen.note(f"task {task.name} ({task.agent}): {task.status}")

    def _decision(self, pending: list[Pause]) -> Verb | None:
        count, arguments = len(pending), None
        pause = pending[self._skipped % count]
        if pause != self._carded:
            self._screen.card(pause, asked=self._narrator.said)
            if pause.task:
                self._screen.note("only this task waits; /later lets you talk on")
        self._carded = pause
        if count > 1:
            self._screen.note(f"{self._skipped % count + 1} of {count} pauses; /next shows another")
        while True:
            line = self._read(_CHOICES[pause.kind])
            word = line.strip().lower().replace("_", " ")
            if word in ("/next", "/later"):
                self._skipped, self._carded = self._skipped + 1, None
                self._postponed = self._postponed | {pause.id} if word == "/later" else set()
                return None
            if not word:
                return None
            if pause.kind == "approval" and word in ("e", "edit"):
                if not (change := self._read("name=value, or JSON for all", optional=True)).strip():
                    continue
                try:
                    arguments = edited(pause.arguments if arguments is None else arguments, [change])
                    self._carded = replace(pause, arguments=arguments)
                    self._screen.card(self._carded, edited=True)
                except InvalidInput as error:
                    self._refuse(error)
                continue
            return self._settling(pause, line, word, arguments) or self._said(line)

    def _settling(self, pause: Pause, line: str, word: str, arguments: dict[str, Any] | None) -> Verb | None:
        """The decision that the line spells, if it is one."""
        chat = self._chat
        if pause.kind == "approval" and word in ("y", "yes"):
            return chat.approve(pause.id, by=reviewer(self._by), arguments=arguments, seen=pause.arguments)
        if pause.kind == "approval" and word.partition(":")[0] in ("n", "no"):
            return chat.reject(pause.id, by=reviewer(self._by), reason=line.partition(":")[2].strip())
        if pause.kind == "in_doubt":
            for spelled, outcome in _OUTCOMES.items():
                if word in (spelled, spelled[0]):
                    return chat.resolve(pause.id, outcome, by=reviewer(self._by))
        # The user's own reply to an agent goes as a message, and so passes that agent's input guards.
        takes_message = pause.takes_message or pause.tool == "ask_user"
        is_reply = takes_message and not (pause.hold or pause.task) and sum(not p.task for p in self._turn.pending) == 1
        if pause.kind in ("question", "external") and not is_reply and line.split()[0].lower() not in _COMMANDS:
            return answered(chat, pause, line, reviewer(self._by))
        return None
