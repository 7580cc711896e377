"""Where A2A is served, and the card that says so."""

from email.utils import formatdate
from importlib.metadata import version

from a2a import types as wire
from a2a.server import routes as sdk
from a2a.server.context import ServerCallContext
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .._team.team import Team
from ._a2a import Handler
from ._access import desk_of
from ._gate import CARD

_PATH = "/a2a"
_MODES = ["text/plain", "application/json", "*/*"]


class _Calls(sdk.DefaultServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        call = super().build(request)
        call.state["desk"] = desk_of(request.scope)
        return call


def routes(team: Team, signs_in: bool, messages: bool) -> list[Route]:
    started = formatdate(usegmt=True)

    async def card(request: Request) -> Response:
        base = str(request.url.replace(query="")).removesuffix(CARD)
        [route] = sdk.create_agent_card_routes(_card(team, base + _PATH, signs_in), cache_control="max-age=300")
        response: Response = await route.endpoint(request)
        response.headers["Last-Modified"] = started
        return response

    handler, calls = Handler(messages), _Calls()
    rest = sdk.create_rest_routes(handler, context_builder=calls, path_prefix=_PATH)
    return [
        Route(CARD, card),
        *(route for path in (_PATH, f"{_PATH}/") for route in sdk.create_jsonrpc_routes(handler, path, calls)),
        *(route for route in rest if isinstance(route, Route)),  # The mount for tenants would take every other path.
    ]


def _card(team: Team, url: str, signs_in: bool) -> wire.AgentCard:
    """Anybody may read it, so it has only the root and those that the root can always reach."""
    root = team.root
    assert root is not None
    actions = team.members[root.name].actions.values() if root.name in team.members else ()
    reached = [link.to for link in team.links if link in actions and link.edge.when is None]
    skills = {each.name: each.description or each.name for each in (root, *reached)}
    card = wire.AgentCard(
        name=root.name,
        description=root.description or root.name,
        version=version("segue"),
        supported_interfaces=[
            wire.AgentInterface(url=url, protocol_binding=binding, protocol_version="1.0")
            for binding in ("JSONRPC", "HTTP+JSON")
        ],
        capabilities=wire.AgentCapabilities(streaming=True, push_notifications=False),
        default_input_modes=_MODES,
        default_output_modes=_MODES,
        skills=[wire.AgentSkill(id=id, name=id, description=about, tags=["agent"]) for id, about in skills.items()],
    )
    if signs_in:
        card.security_schemes["bearer"].http_auth_security_scheme.scheme = "Bearer"
        card.security_requirements.add().schemes["bearer"].SetInParent()
    return card
