"""The table of results."""

from math import sqrt

from .desk import KINDS

_Z = 1.96


def interval(solved: int, tried: int) -> tuple[float, float]:
    """Wilson's 95% interval for the share that is solved."""
    middle = (solved + _Z**2 / 2) / (tried + _Z**2)
    half = _Z * sqrt(solved * (tried - solved) / tried + _Z**2 / 4) / (tried + _Z**2)
    return max(0.0, middle - half), min(1.0, middle + half)


def table(results: dict[str, list[dict]]) -> str:
    """Markdown, with a row for each set-up that has any results. Calls, tokens and seconds are means for a request."""
    heads = ["Set-up", "Solved", "95% interval", *map(str.capitalize, KINDS)]
    heads += ["Model calls", "Tokens in", "Tokens out", "Seconds", "Tokens for each solved"]
    rows = [heads, ["---"] * len(heads), *([title, *_cells(rows)] for title, rows in results.items() if rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cells(rows: list[dict]) -> list[str]:
    def total(key):
        return sum(row[key] for row in rows)

    solved, tried = total("solved"), len(rows)
    return [
        f"{solved} of {tried}",
        "{:.0%} to {:.0%}".format(*interval(solved, tried)),
        *(str(sum(row["solved"] for row in rows if row["kind"] == kind)) for kind in KINDS),
        f"{sum(len(row['calls']) for row in rows) / tried:.1f}",
        f"{total('tokens_in') / tried:,.0f}",
        f"{total('tokens_out') / tried:,.0f}",
        f"{total('seconds') / tried:.1f}",
        f"{(total('tokens_in') + total('tokens_out')) / solved:,.0f}" if solved else "none",
    ]
