import json

import mcp_types as types
import pytest

from segue import Image
from segue.mcp._addresses import Secrets
from segue.mcp._results import value_of

LONG = "A line of a file.\n" * 10
PICTURE = {"type": "image", "data": "iVBORw==", "mimeType": "image/png"}


def value(content, structured):
    blocks = [{"type": "text", "text": each} if isinstance(each, str) else each for each in content]
    result = types.CallToolResult.model_validate({"content": blocks, "structuredContent": structured})
    return value_of(result, Secrets([]))


@pytest.mark.parametrize(
    ("texts", "structured", "added"),
    [
        ([LONG], {"content": LONG}, None),
        (["ok"], {"content": "ok"}, None),
        (["a", "b"], {"result": ["a", "b"]}, None),
        (['[{"n": 1}]'], {"entities": [{"n": 1}]}, None),
        (['{\n  "a": 1,\n  "b": 2\n}'], {"b": 2, "a": 1}, None),
        ([LONG], {"content": [{"type": "text", "text": LONG}]}, None),
        ([LONG], {"content": LONG, "lines": 10}, {"lines": 10}),
        (["3"], {"open": 3, "closed": 4}, {"open": 3, "closed": 4}),
        (["Found one."], {"ids": [7]}, {"ids": [7]}),
    ],
)
def test_a_structured_result_adds_only_what_the_text_does_not_say(texts, structured, added):
    assert value(texts, structured) == "\n".join([*texts, json.dumps(added)] if added else texts)


def test_an_image_is_not_sent_again_as_base64():
    assert value([PICTURE], {"content": [PICTURE]}) == [Image(b"\x89PNG", "image/png")]
