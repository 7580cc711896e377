"""The little English that `offline` knows: which words carry meaning, and what a message asks not to be done."""

import re


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


GRAMMAR = vocabulary("""
    a about actually after again ah all also am an and another any anyone anything are aren't around as at be because
    been before but by can can't could did didn't do does doesn't don't for from had has have hello her here hey hi him
    his hmm how how's i i'd i'll i'm i've id if im in instead into is isn't it it's its just kindly let let's like many
    may maybe me mean meant mine more much must my near no not now of off oh ok okay on one only oops or our out over
    per perhaps please pls rather right same shall she should so some someone something sorry sure than thank thanks
    that that's the their them then there there's these they this those till to too until up us very was we we'd we'll
    we're well were what what's whats when where where's which who who's why will with without would yeah yep yes you
    your called named
""")
VERBS = vocabulary("""
    add check find get give go going got help know look looking make need needs put search see set show take tell try
    use want wanted wants
""")
"""Verbs of asking. They help to choose a tool, but are never a value."""

WORD = re.compile(r"[^\W_]+(?:['.-][^\W_]+)*")

_CLAUSE = re.compile(
    r"((?<=[.!?;,])\s+|\n+|\s+(?:-+|—|but|(?=just\b)|and(?= (?:please )?(?:don'?t|do not)\b))\s*)", re.I
)
_DO_NOT = r"(?:don'?t|do not|never|no longer)"
_REFUSAL = re.compile(
    rf"""^\W*(?:(?:please|pls|and|no|just|wait|actually|so|oh|ok|okay|you|whatever\ you\ do)\W+)*
            (?:(?:don'?t|do\ not)(?!\ (?:forget|know|have|remember|understand|recogni|see|you|i\b))
              |never(?!\ (?:mind|got|received|had|\w+ed)\b))\b
      | \b{_DO_NOT}\ (?:really\ |actually\ )?(?:want|need|wish|intend|plan)
            \ (?:\w+\ ){{0,3}}?(?:to|an?|any|\w{{3,}}ed)\b
      | \b(?:please|you|to)\ (?:don'?t|do\ not|not)\ (?!have|know|understand)
      | \b(?:no\ need|rather\ not|not\ to|not\ (?:asking|trying|looking|going)|didn'?t\ (?:ask|mean|say|want))\b
      | \b(?:shouldn'?t|should\ not|mustn'?t|must\ not|hold\ off|i\ won'?t(?!\ be)|under\ no\ circumstances)\b
      | ^\W*(?:no\ \w+(?:\ please|\ needed)\W*$|stop\ \w+ing\b)""",
    re.I | re.X,
)
_NOT = r"\b(?:not|no|nor|neither|instead of|rather than|other than|except|without|avoid|any\w*(?: \w+)? but)"
RULED_OUT = rf"{_NOT}(?: (?:to|from|in|for))?"
"""What stands just before a value that is not wanted."""
_OBJECTION = re.compile(r"n't\b|\b(?:dont|cannot|never|(?:is|are|do|does|will) not|too \w)", re.I)
_AS_IT_IS = re.compile(r"\b(?:keep|leave (?:it|my|the)|still (?:want|need))\b", re.I)


def words(text: str) -> list[str]:
    return WORD.findall(text.lower())


def spell(name: str) -> str:
    """An identifier as words: `bookingId` and `booking_id` are both "booking id"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_\W]+", " ", name).lower().strip()


def stem(word: str) -> str:
    """Just enough to make "cancelled", "cancels" and "cancellation" meet."""
    word = re.sub(r"ies$", "y", word.lower().removesuffix("'s"))
    word = re.sub(r"(?<=\w{3})(?:ations?|ed|es|e|(?<!s)s)$", "", word)
    return re.sub(r"(?<=\w\w)(\w)\1$", r"\1", word)


def stems(text: str) -> set[str]:
    return {stem(word) for word in words(text) if word not in GRAMMAR}


def forbidden(text: str) -> list[str]:
    """The clauses that ask for something not to be done. "It doesn't work" is not one."""
    return [clause for clause in _CLAUSE.split(text)[::2] if _REFUSAL.search(clause)]


def wanted(text: str) -> str:
    """What is left of a message without what it forbids."""
    if not (refusals := forbidden(text)):
        return text
    if not all(stems(clause) - {"never"} for clause in refusals) and not re.search(r"\b(?:just|instead)\b", text, re.I):
        return ""  # A bare "don't" is about the rest of the message.
    pieces = _CLAUSE.split(text)
    clauses = zip(pieces[::2], [*pieces[1::2], ""], strict=True)
    return "".join(each + gap for each, gap in clauses if each not in refusals and not _AS_IT_IS.search(each)).strip()


def affirmed(text: str) -> str:
    """The words that may point at a choice: no clause that objects, and nothing after a "not"."""
    clauses = re.split(r"(?<!\bno)[,.;!?]\s|\n| (?=so )", text)
    return ", ".join(re.split(rf"(?i){_NOT} ", each)[0] for each in clauses if not _OBJECTION.search(each)).strip(", ")


def rules_out(text: str, value: object) -> bool:
    return bool(re.search(rf"{RULED_OUT} {re.escape(str(value))}(?!\w)", text, re.I))


def yes_or_no(text: str) -> bool | None:
    if re.match(r"\W*(?:no|nope|nah|not|false|off)\b", text, re.I):
        return False
    return True if re.match(r"\W*(?:yes|yeah|yep|sure|ok|okay|true|on|please do)\b", text, re.I) else None
