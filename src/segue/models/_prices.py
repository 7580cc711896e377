"""What a call cost, by the prices that are bundled with genai-prices. Nothing is fetched."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from msgspec.structs import astuple, replace

from .._kernel.messages import Tokens

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


@lru_cache(maxsize=256)
def find(model: str, address: str) -> "ModelInfo | None":
    """The model's prices at that address, or else at its maker's. The first call loads the table, which is slow."""
    from genai_prices import Usage, calc_price

    # An address that the table does not know is a gateway, which is taken to charge what the maker does.
    for where in (address, None):
        try:
            return calc_price(Usage(), model, provider_api_url=where).model
        except LookupError:
            continue
    return None


def cost(model: "ModelInfo", tokens: Tokens) -> float:
    """In US dollars. The library's own sum checks the whole price list on every call, at thirty times this cost."""
    prices = vars(model.get_prices(datetime.now(UTC)))

    def rate(name: str, otherwise: float = 0.0) -> float:
        price: Any = prices.get(name)
        if price is None:
            return otherwise
        if hasattr(price, "tiers"):
            price = next((tier.price for tier in reversed(price.tiers) if tokens.input > tier.start), price.base)
        return float(price)

    read, written = rate("input_mtok"), rate("output_mtok")
    millionths = (
        max(0, tokens.input - tokens.cached - tokens.cache_written) * read
        + tokens.cached * rate("cache_read_mtok", read)
        + tokens.cache_written * rate("cache_write_mtok", read)
        + max(0, tokens.output - tokens.reasoning) * written
        + tokens.reasoning * rate("output_reasoning_mtok", written)
    )
    return millionths / 1e6 + rate("requests_kcount") / 1000


def total(spent: list[Tokens]) -> Tokens:
    return spent[0] if len(spent) == 1 else Tokens(*map(sum, zip(*map(astuple, spent), strict=True)))


def at_price(tokens: Tokens, price: tuple[float, float]) -> Tokens:
    return replace(tokens, usd=(tokens.input * price[0] + tokens.output * price[1]) / 1e6)
