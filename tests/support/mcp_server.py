"""An MCP server on the official SDK: `python mcp_server.py [PORT]`. It notes each effect in the file $LEDGER."""

import asyncio
import os
import sys

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import (
    BlobResourceContents,
    CallToolResult,
    EmbeddedResource,
    ImageContent,
    ResourceLink,
    TextContent,
    TextResourceContents,
    ToolAnnotations,
)

server = MCPServer("shop", log_level="CRITICAL")
everyone = asyncio.Barrier(20)


def note(what):
    with open(os.environ["LEDGER"], "a") as ledger:
        print(what, file=ledger)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def refund(order: str) -> str:
    note(f"refund {order}")
    return f"refunded {order}"


@server.tool()
def fail() -> str:
    raise ToolError("no such order")


@server.tool()
async def meet() -> int:
    await everyone.wait()
    return os.getpid()


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def key(ctx: Context) -> str:
    return ctx.request_context.meta["segue/idempotency-key"]


@server.tool()
def die() -> str:
    note("die")
    os._exit(1)


@server.tool()
async def slow() -> str:
    note("slow")
    await asyncio.sleep(600)


@server.tool()
def large() -> str:
    return "x" * 3_000_000


@server.tool()
def mixed() -> CallToolResult:
    return CallToolResult(
        content=[
            TextContent(text="a chart"),
            ImageContent(data="iVBORw==", mime_type="image/png"),
            EmbeddedResource(resource=TextResourceContents(uri="file:///a.txt", text="alpha")),
            EmbeddedResource(resource=BlobResourceContents(uri="file:///b.pdf", blob="JVBERi0=")),
            ResourceLink(name="c", uri="file:///c.txt"),
        ],
        structured_content={"points": 3},
    )


@server.tool()
def structured() -> CallToolResult:
    return CallToolResult(content=[], structured_content={"points": 3})


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "grown", name="grown")
    server.remove_tool("refund")
    await ctx.notify_tools_changed()
    return "growing"


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
