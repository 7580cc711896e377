"""The sentences that the fold itself puts into history.

They are part of the journal's format: a trace folds a stored journal again to show what each model saw, so changing
one would change the past. Every other sentence is stored in its event, and may change freely.
"""

BLOCKED = "[This message was blocked by a guard.]"
BUDGET_RAISED = "The budget was raised. Go on with what was left undone."
ENDED_BY_TOOL = "The turn was ended by a tool."
NOW_WITH = "The conversation is now with {}."
LATE = "An earlier call to {}, which had been given up on, has {} after all. Its result is above."
CONFIRMED = "{} confirmed that an earlier call to {}, whose outcome was unknown, {}."
TASK_ENDED = "The task ended before this returned."
BACK_UNSPOKEN = "{} gave the conversation back to you, and nothing was said meanwhile."
PERSON = "{} (a person)"
NOTICE = "notice"
TASK_REPORT = "report of your task: {}"
OPERATORS_NOTE = "note for you, which the user does not see"
IMPORTED = "imported from elsewhere"
