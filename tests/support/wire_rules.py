"""What each API refuses. A body is checked against the vendor SDK's own types, and then against the API's rules.

This file shares no code with segue's adapters, so that it can judge them.
"""

import base64
import collections.abc
import hashlib
import re
import types
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, Literal, Union, get_args, get_origin

import msgspec
import typing_extensions

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}").fullmatch
KEY = re.compile(r"[A-Za-z0-9_.-]{1,64}").fullmatch
SKIP = base64.b64encode(b"skip_thought_signature_validator").decode()
encode, decode = msgspec.json.encode, msgspec.json.decode


class Illegal(Exception):
    pass


def need(condition, message):
    if not condition:
        raise Illegal(message)


@dataclass
class Item:
    """One message of a request, in the same form for every API."""

    role: str
    text: str = ""
    calls: list[tuple[str, dict]] = field(default_factory=list)
    media: list[str] = field(default_factory=list)
    signatures: list[str] = field(default_factory=list)


@dataclass
class Seen:
    """A request as a server read it."""

    api: str
    model: str
    body: dict
    stream: bool
    headers: Any = None
    instructions: str = ""
    tools: list[str] = field(default_factory=list)
    choice: str = "auto"
    messages: list[Item] = field(default_factory=list)

    @property
    def signatures(self):
        return [signature for message in self.messages for signature in message.signatures]

    def sign(self, serial, upto=None):
        """A signature that only this API and model accept. Anthropic's also covers all that came before it."""
        bound = [self.api, self.model]
        if self.api == "anthropic":
            bound += [self.body.get("system"), self.body.get("tools"), self.body["messages"][:upto]]
        text = encode(bound).replace(b',"cache_control":{"type":"ephemeral"}', b"")
        return base64.b64encode(serial.to_bytes(3) + b"\xfb\xff\xfe" + hashlib.sha256(text).digest()[:18]).decode()

    def verify(self, signature, upto=None):
        raw = base64.urlsafe_b64decode(signature + "==")
        need(raw == base64.b64decode(self.sign(int.from_bytes(raw[:3]), upto)), f"invalid signature {signature}")
        return signature


@cache
def fields_of(kind):
    hints = typing_extensions.get_type_hints(kind, include_extras=True)
    required = {name for name, hint in hints.items() if get_origin(hint) is typing_extensions.Required}
    return typing_extensions.get_type_hints(kind), required


def mismatch(value, kind):
    """Why a value is not of an SDK's type, if it is not. pydantic would pass unknown fields, and skip iterables."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind in (object, Any):
        return None
    if origin in (Union, types.UnionType):
        reasons = [mismatch(value, each) for each in arguments]
        return max(reasons, key=lambda reason: reason.count(".")) if all(reasons) else None
    if origin is Literal:
        return None if value in arguments else f" is not one of {arguments[:6]}"
    if typing_extensions.is_typeddict(kind) and isinstance(value, dict):
        fields, required = fields_of(kind)
        if odd := (required - value.keys()) | (value.keys() - fields.keys()):
            return f" lacks or should not have {sorted(odd)}"
        return next((f".{name}{why}" for name in value if (why := mismatch(value[name], fields[name]))), None)
    if origin in (dict, collections.abc.Mapping):
        return None if isinstance(value, dict) else " is not an object"
    if origin and isinstance(value, list):
        return next((f".{at}{why}" for at, each in enumerate(value) if (why := mismatch(each, arguments[0]))), None)
    return None if type(value) is kind or (kind is float and type(value) is int) else f" is not {kind}"


@cache
def sdk_type(api, stream):
    mode = "Streaming" if stream else "NonStreaming"
    if api == "openai-chat":
        from openai.types.chat import completion_create_params

        return getattr(completion_create_params, f"CompletionCreateParams{mode}")
    if api == "openai":
        from openai.types.responses import response_create_params

        return getattr(response_create_params, f"ResponseCreateParams{mode}")
    from anthropic.types import message_create_params

    return getattr(message_create_params, f"MessageCreateParams{mode}")


def check_types(seen, history, beyond=()):
    """Each message is checked once, since every later request repeats it. `beyond` names fields that the SDK lacks."""
    rest = {name: [] if name == history else value for name, value in seen.body.items() if name not in beyond}
    check_body(seen.api, seen.stream, encode(rest))
    for item in seen.body[history]:
        check_item(seen.api, history, encode({name: item[name] for name in item if name not in beyond}))


@lru_cache(maxsize=256)
def check_body(api, stream, encoded):
    body = decode(encoded)
    if api == "gemini":
        from google.genai import types as google

        kinds = {"systemInstruction": google.Content, "toolConfig": google.ToolConfig, "tools": google.Tool}
        kinds |= {"generationConfig": google.GenerationConfig, "contents": google.Content}
        need(body.keys() <= kinds.keys(), f"unknown fields in {list(body)}")
        for name, value in body.items():
            for each in value if isinstance(value, list) else [value]:
                kinds[name].model_validate(each)
    else:
        why = mismatch(body, sdk_type(api, stream))
        need(not why, f"body{why}")


@lru_cache(maxsize=4096)
def check_item(api, history, encoded):
    if api == "gemini":
        check_body.__wrapped__(api, False, b'{"contents":%b}' % encoded)
    else:
        why = mismatch([decode(encoded)], fields_of(sdk_type(api, False))[0][history])
        need(not why, f"{history}{why}: {encoded[:300]}")


def nodes(schema):
    yield schema
    inside = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values(), schema.get("items")]
    for child in [*inside, *schema.get("anyOf", ()), *schema.get("oneOf", ())]:
        if isinstance(child, dict):
            yield from nodes(child)


def check_tools(seen, schemas, most):
    seen.tools = list(schemas)
    need(len(schemas) <= most, "too many tools")
    need(seen.choice in ("auto", "none", "required", *schemas), "tool_choice names no tool")
    need(schemas or seen.choice == "auto", "tool_choice without tools")
    check_schemas(encode(schemas))


@lru_cache(maxsize=256)
def check_schemas(encoded):
    for name, schema in decode(encoded).items():
        need(NAME(name), f"illegal tool name {name!r}")
        need(schema.get("type") == "object" and "properties" in schema, f"{name} does not take an object")
        need(schema.keys().isdisjoint(("anyOf", "oneOf", "allOf", "$ref")), f"{name} has a choice at its top")
        need(all("items" in node for node in nodes(schema) if node.get("type") == "array"), "an array lacks items")


def check_closed(schema, banned):
    for node in nodes(schema):
        need(node.keys().isdisjoint(("oneOf", "allOf", "default", *banned)), f"unsupported keyword in {node}")
        need("$ref" not in node or len(node) == 1, "$ref has siblings")
        if node.get("type") == "object":
            need(node.get("additionalProperties") is False, "an object is open")
            need(set(node.get("required", ())) == set(node["properties"]), "a property is optional")


def check_openai_format(format):
    need(NAME(format["name"]) and format["schema"].get("type") == "object", "the format must be a named object")
    if format.get("strict"):
        check_closed(format["schema"], ("prefixItems", "uniqueItems"))


def item_of(role, content):
    if not isinstance(content, list):
        return Item(role, content or "")
    text = "\n".join(part["text"] for part in content if "text" in part)
    return Item(role, text, media=[part["type"] for part in content if "text" not in part])


def read_chat(seen):
    body, mistral, deepseek = seen.body, "stral" in seen.model, "deepseek" in seen.model
    check_types(seen, "messages", ("reasoning_content", "thinking") if deepseek else ())
    choice = body.get("tool_choice", "auto")
    seen.choice = choice if isinstance(choice, str) else choice["function"]["name"]
    need(body.get("tools") != [], "tools is empty")
    check_tools(seen, {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools", ())}, 128)
    need(seen.stream or "stream_options" not in body, "stream_options without stream")
    need(not (mistral and "stream_options" in body), "extra inputs are not permitted")
    need(not deepseek or seen.choice in ("auto", "none") or "thinking" in body, "no forced choice while thinking")
    if format := body.get("response_format", {}).get("json_schema"):
        need(not deepseek, "this response_format is unavailable")
        check_openai_format(format)
    waiting, used, before = [], set(), None
    for message in body["messages"]:
        role, item = message["role"], item_of(message["role"], message.get("content"))
        need(bool(waiting) == (role == "tool"), "results must come straight after their calls")
        need(not mistral or (before, role) not in (("tool", "user"), ("user", "user")), f"{role} after {before}")
        need(not mistral or (before, role) != ("assistant", "assistant"), "roles must alternate")
        need(role == "user" or not item.media, "only a user message can hold media")
        need(message.get("tool_calls") != [], "tool_calls is empty")
        need(message.get("content") is not None or "tool_calls" in message, "null content without calls")
        need(
            not (deepseek and "tool_calls" in message) or "reasoning_content" in message, "reasoning_content is missing"
        )
        if message.get("reasoning_content"):
            item.signatures.append(seen.verify(message["reasoning_content"]))
        if role == "tool":
            need(message["tool_call_id"] in waiting, "a result has no call")
            waiting.remove(message["tool_call_id"])
        for call in message.get("tool_calls", ()):
            need(re.fullmatch("[A-Za-z0-9]{9}" if mistral else ".{1,40}", call["id"]), "illegal call id")
            need(call["id"] not in used and NAME(call["function"]["name"]), f"illegal call {call}")
            used.add(call["id"])
            waiting.append(call["id"])
            item.calls.append((call["function"]["name"], decode(call["function"]["arguments"])))
        if role == "system":
            need(before is None, "the system message must be first")
            seen.instructions = item.text
        else:
            seen.messages.append(item)
        before = role
    need(not waiting and before in ("user", "tool"), "the last message must be a user's or a last result")


def read_responses(seen):
    body = seen.body
    check_types(seen, "input")
    choice = body.get("tool_choice", "auto")
    seen.choice, seen.instructions = choice if isinstance(choice, str) else choice["name"], body.get("instructions", "")
    functions = [tool for tool in body.get("tools", ()) if tool["type"] == "function"]
    check_tools(seen, {tool["name"]: tool["parameters"] for tool in functions}, 128)
    for tool in filter(lambda tool: tool["strict"], functions):
        check_closed(tool["parameters"], ("prefixItems", "uniqueItems"))
    if "text" in body:
        check_openai_format(body["text"]["format"])
    need(body["input"], "input is empty")
    waiting, used, thought = [], set(), None
    for entry, following in zip(body["input"], [*body["input"][1:], {}], strict=True):
        kind = entry["type"]
        if kind == "function_call_output":
            need(entry["call_id"] in waiting, "a result has no call")
            waiting.remove(entry["call_id"])
            seen.messages.append(item_of("tool", entry["output"]))
            thought = None
            continue
        if entry.get("role") == "developer":
            need(not seen.messages, "the developer's message must be first")
            seen.instructions = entry["content"]
            continue
        need(not waiting or kind == "function_call", "no tool output found for a call")
        if entry.get("role") == "user":
            seen.messages.append(item_of("user", entry["content"]))
            thought = None
            continue
        if seen.messages[-1].role != "assistant":
            seen.messages.append(Item("assistant"))
        item = seen.messages[-1]
        if kind == "reasoning":
            need(body.get("store") is not False or entry.get("encrypted_content"), "the item is not stored")
            item.signatures.append(seen.verify(entry["encrypted_content"]))
            thought = entry["id"].split("_")[1]
            need(f"_{thought}_" in following.get("id", ""), "reasoning without its required following item")
            continue
        if kind == "web_search_call":
            continue
        need("id" not in entry or f"_{thought}_" in entry["id"], "an item without its required reasoning item")
        if kind == "function_call":
            need(0 < len(entry["call_id"]) <= 64 and entry["call_id"] not in used, "illegal call id")
            need(NAME(entry["name"]), f"illegal name {entry['name']!r}")
            used.add(entry["call_id"])
            waiting.append(entry["call_id"])
            item.calls.append((entry["name"], decode(entry["arguments"])))
        else:
            item.text += item_of("assistant", entry["content"]).text
    need(not waiting, "no tool output found for a call")


def read_anthropic(seen):
    body = seen.body
    check_types(seen, "messages", ("temperature",))
    choice = body.get("tool_choice", {"type": "auto"})
    seen.choice = choice.get("name") or choice["type"].replace("any", "required")
    seen.instructions = item_of("system", body.get("system")).text
    need("system" not in body or seen.instructions.strip(), "system is blank")
    check_tools(
        seen, {tool["name"]: tool["input_schema"] for tool in body.get("tools", ()) if "type" not in tool}, 1000
    )
    need(sum(tool.get("strict", False) for tool in body.get("tools", ())) <= 20, "too many strict tools")
    inside = [node for tool in body.get("tools", ()) for node in nodes(tool.get("input_schema", {}))]
    need(all(KEY(key) for node in inside for key in node.get("properties", ())), "illegal property key")
    need(encode(body).count(b'"cache_control":{') <= 4, "too many cache marks")
    if format := body.get("output_config", {}).get("format"):
        check_closed(format["schema"], ("minimum", "maximum", "minLength", "maxLength", "maxItems", "prefixItems"))
    waiting, used, hosted, opener = [], set(), set(), None
    for at, message in enumerate(body["messages"]):
        role, blocks = message["role"], message["content"]
        need(role == ("user", "assistant")[at % 2] and blocks, "roles must alternate, and content is needed")
        need(not hosted, "a hosted tool's use has no result")
        results, blocks = blocks[: len(waiting)], blocks[len(waiting) :]
        need(sorted(block.get("tool_use_id", "") for block in results) == sorted(waiting), "results must come first")
        for block in results:
            need(block.get("content") or not block.get("is_error"), "an error needs content")
            need(all(each.get("text", "x").strip() for each in block.get("content", ())), "blank text")
            seen.messages.append(item_of("tool", block.get("content")))
        waiting, item = [], Item(role)
        for block in blocks:
            need(block["type"] != "tool_result", "a result has no call")
            if block["type"] == "text":
                need(block["text"].strip(), "blank text")
                item.text += ("\n" if item.text else "") + block["text"]
            elif block["type"] == "tool_use":
                need(NAME(block["id"]) and block["id"] not in used and NAME(block["name"]), f"illegal call {block}")
                used.add(block["id"])
                waiting.append(block["id"])
                item.calls.append((block["name"], block["input"]))
            elif block["type"] == "thinking":
                need(block["thinking"] == THOUGHT and block is not blocks[-1], "thinking was changed, or is last")
                item.signatures.append(seen.verify(block["signature"], at))
            elif block["type"] == "server_tool_use":
                hosted.add(block["id"])
            elif "tool_use_id" in block:
                need(block["tool_use_id"] in hosted, "a hosted result has no use")
                hosted.remove(block["tool_use_id"])
            else:
                item.media.append(block["type"])
        if role == "assistant":
            opener = (opener or blocks[0]["type"]) if waiting else None
        seen.messages += [item] if blocks else []
    need(len(body["messages"]) % 2 or hosted, "the last message must be a user's, or a paused reply")
    if budget := body.get("thinking", {}).get("budget_tokens"):
        need(1024 <= budget < body["max_tokens"], "the budget must be from 1024 to max_tokens")
        need(seen.choice in ("auto", "none"), "no forced choice while thinking")
        need(opener in (None, "thinking"), "a run of calls must start with thinking")


def read_gemini(seen):
    body = seen.body
    check_types(seen, "contents")
    calling = body.get("toolConfig", {}).get("functionCallingConfig", {"mode": "AUTO"})
    seen.choice = calling.get("allowedFunctionNames", [calling["mode"].lower().replace("any", "required")])[0]
    seen.choice = seen.choice.replace("validated", "auto")
    seen.instructions = "".join(part["text"] for part in body.get("systemInstruction", {}).get("parts", ()))
    declared = [each for tool in body.get("tools", ()) for each in tool.get("functionDeclarations", ())]
    check_tools(seen, {each["name"]: each["parametersJsonSchema"] for each in declared}, 512)
    if "responseMimeType" in body.get("generationConfig", ()):
        need(not declared or ("gemini-2" not in seen.model and calling["mode"] != "ANY"), "JSON output with calls")
    waiting, ids, before = [], [], None
    for content in body["contents"]:
        parts, item = content["parts"], Item("user" if content["role"] == "user" else "assistant")
        need(parts and all(part and part.get("text") != "" for part in parts), "an empty part")
        responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
        need([each["name"] for each in responses] == waiting, "there must be as many responses as calls")
        need(len(responses) in (0, len(parts)), "responses must have a turn of their own")
        need([each.get("id") for each in responses] == ids, "a response must carry its call's id")
        ids = [part["functionCall"].get("id") for part in parts if "functionCall" in part]
        for each in responses:
            media = [part["inlineData"]["mimeType"] for part in each.get("parts", ())]
            need(not media or "gemini-2" not in seen.model, "multimodal function responses are not supported")
            seen.messages.append(Item("tool", *each["response"].values(), media=media))
        for part in parts:
            item.text += ("\n" if item.text and "text" in part else "") + part.get("text", "")
            item.media += [part["inlineData"]["mimeType"]] if "inlineData" in part else []
            if part.get("thoughtSignature", SKIP) != SKIP:
                item.signatures.append(seen.verify(part["thoughtSignature"]))
            if call := part.get("functionCall"):
                need(before == "user", "a call must follow a user or response turn")
                need(NAME(call["name"]) and re.match("[A-Za-z_]", call["name"]), f"illegal name {call['name']!r}")
                need(item.calls or "thoughtSignature" in part, "a call is missing its thought signature")
                item.calls.append((call["name"], call["args"]))
        waiting, before = [name for name, _ in item.calls], content["role"]
        seen.messages += [] if responses else [item]
    need(before == "user", "the last turn must be a user's")


THOUGHT = 'Let me think:\n\t"é" \u2028 \U0001f914 '
READERS = {"openai-chat": read_chat, "openai": read_responses, "anthropic": read_anthropic, "gemini": read_gemini}
