"""What a payment's status says about its money."""

from typing import Literal

from ._files import words

_UNDONE = """declined decline denied rejected reject rjct refused failed failure fail error unsuccessful cancelled
canceled canc void voided expired blocked aborted bounced returned reversed reversal reverted revoked recalled abgelehnt
storniert storno fehlgeschlagen refuse refusee rejete rejetee annule annulee echoue rechazado rechazada anulado anulada
cancelado cancelada fallido fallida rifiutato annullato stornato geweigerd geannuleerd mislukt"""
_DONE = """completed complete posted booked book settled cleared processed executed paid success successful succeeded
approved accepted done ok reconciled gebucht abgeschlossen ausgefuhrt effectue termine completado completada eseguito"""
_OUT, _IN = set(_UNDONE.split()), set(_DONE.split())
_DOUBTS = {"not", "no", "non", "nicht", "partial", "partially", "partly", "pending", "requested"}


def meaning(status: str) -> Literal["moved", "undone", "unclear"]:
    """Only a plain status leaves a payment out, since a payment that is left out can hide a pattern."""
    said = words(status)
    if said[:1] in (["not"], ["nicht"]) and _IN & set(said[1:2]):
        return "undone"
    # The first word that is known decides: "Failed: no funds", but "Partially reversed".
    first = next((word for word in said if word in _OUT or word in _IN or word in _DOUBTS), "")
    if first in _OUT and not {"pending", "requested"} & set(said):
        return "undone"
    return "moved" if set(said) <= _IN else "unclear"
