"""An anti-money-laundering copilot: parallel workers, checked citations, and actions that wait for a person."""

from ._command import command
from ._lead import app

OPENINGS = ("Rank the alerts", "Investigate account AC-1042", "Investigate Tansy Lane Bakery")
SAMPLE = ("Rank the alerts", "Investigate Tansy Lane Bakery", "Investigate account AC-1042")

__all__ = ["OPENINGS", "SAMPLE", "app", "command"]
