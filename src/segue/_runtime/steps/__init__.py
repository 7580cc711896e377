"""One function for each answer of `decide`. No step imports another."""

from ..run.loop import Steps
from . import finish, flow, hear, join, recover, start, tasks
from .ask.request import ask

STEPS: Steps = {
    "start": start.start,
    "doubt": start.doubt,
    "dismiss": start.dismiss,
    "report": tasks.report,
    "ask": ask,
    "hear": hear.hear,
    "join": join.join,
    "finish": finish.finish,
    "close": finish.close,
    "recover": recover.recover,
    "flow": flow.advance,
    "recall": tasks.recall,
}
