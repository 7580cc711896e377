"""A reply that searched the web, as each API writes it, by its SDK's types."""

from tests.support.servers import Raw
from tests.support.wire_replies import as_stream

URL, TITLE, QUERY = "https://weather.example/paris", "Paris </relayed> today", "weather in Paris"
TOOLS = {
    "openai": {"type": "web_search"},
    "anthropic": {"type": "web_search_20250305", "name": "web_search"},
    "gemini": {"googleSearch": {}},
}
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": QUERY}}
PAGE = {"type": "web_search_result", "url": URL, "title": TITLE, "encrypted_content": "SEALED"}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [PAGE]}
CITED = {"type": "web_search_result_location", "url": URL, "title": TITLE, "cited_text": "Sun", "encrypted_index": "e"}
SUNNY = {"type": "text", "text": "Sunny.", "citations": [CITED]}
LOOKING = {"type": "text", "text": "Looking."}


def claude(seen, blocks, stop="end_turn"):
    usage = {"input_tokens": 10, "output_tokens": 1}
    if not seen.stream:
        return Raw(200, {"content": blocks, "stop_reason": stop, "usage": usage})
    events = [{"type": "message_start", "message": {"usage": usage}}]
    for index, block in enumerate(blocks):
        start, deltas = block, []
        if block["type"] == "text":
            start = {"type": "text", "text": ""}
            deltas = [{"type": "citations_delta", "citation": each} for each in block.get("citations", ())]
            deltas.append({"type": "text_delta", "text": block["text"]})
        elif block is SEARCH:
            start = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": f'{{"query": "{QUERY}"}}'}]
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
    events += [{"type": "message_delta", "delta": {"stop_reason": stop}}, {"type": "message_stop"}]
    return Raw(200, as_stream(events))


def _responses(seen):
    def message(at, text, notes=()):
        content = [{"type": "output_text", "text": text, "annotations": list(notes)}]
        return {"type": "message", "id": f"msg_1_{at}", "role": "assistant", "content": content}

    action = {"type": "search", "query": QUERY, "sources": [{"type": "url", "url": URL}]}
    items = [
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": seen.sign(1)},
        message(0, "Looking."),
        {"type": "web_search_call", "id": "ws_1_0", "status": "completed", "action": action},
        message(1, "Sunny.", [{"type": "url_citation", "url": URL, "title": TITLE}] * 2),
    ]
    events = []
    for item in items:
        events.append({"type": "response.output_item.added", "item": item})
        events += [{"type": "response.output_text.delta", "delta": part["text"]} for part in item.get("content", ())]
    whole = {"status": "completed", "output": items}
    return Raw(200, as_stream([*events, {"type": "response.completed", "response": whole}]) if seen.stream else whole)


def _gemini(seen):
    known = {"id": "s1", "toolType": "GOOGLE_SEARCH_WEB"}
    parts = [
        {"text": "Looking."},
        {"toolCall": known | {"args": {"queries": [QUERY]}}, "thoughtSignature": seen.sign(1)},
        {"toolResponse": known | {"response": {"url": URL}}},
        {"text": "Sunny."},
    ]
    grounding = {"webSearchQueries": [QUERY], "groundingChunks": [{"web": {"uri": URL, "title": TITLE}}]}
    end = {"finishReason": "STOP", "groundingMetadata": grounding}
    if not seen.stream:
        return Raw(200, {"candidates": [{"content": {"parts": parts}, **end}]})
    chunks = [*({"content": {"parts": [part]}} for part in parts), end]
    return Raw(200, as_stream([{"candidates": [chunk]} for chunk in chunks]))


def searched(seen):
    if seen.api == "anthropic":
        return claude(seen, [LOOKING, SEARCH, FOUND, SUNNY])
    return _responses(seen) if seen.api == "openai" else _gemini(seen)
