"""Who may use the workbench: its owner on this computer, and anyone else with the password."""

import base64
import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# A tunnel or proxy connects from this computer on behalf of a stranger, and says so in one of these.
_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip", "x-original-", "true-client-ip", "cf-", "tailscale-")
# The browser itself then refuses to load from, or send to, any other host.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:; frame-ancestors 'self'"


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _hostname(authority: str) -> str | None:
    try:
        return urlsplit(f"//{authority}").hostname
    except ValueError:
        return None


def _is_owner(scope: Scope, headers: Headers) -> bool:
    """The Host header is checked too, since a hostile site can point its own name at 127.0.0.1."""
    client = scope.get("client") or (None,)
    # A bare nginx proxy adds no header and rewrites Host, but it speaks HTTP/1.0 and passes Origin on.
    proxied = any(name.startswith(_PROXY_HEADERS) for name in headers) or scope.get("http_version") == "1.0"
    names = [headers.get("host", ""), *(origin.partition("://")[2] for origin in headers.getlist("origin"))]
    return is_loopback(client[0]) and all(is_loopback(_hostname(name)) for name in names) and not proxied


def _from_another_site(scope: Scope, headers: Headers) -> bool:
    """Another site may link to the workbench, but may not act in it with the user's standing."""
    if site := headers.get("sec-fetch-site"):
        follows_link = scope.get("method") == "GET" and headers.get("sec-fetch-mode") == "navigate"
        return site not in ("same-origin", "none") and not follows_link
    origin = headers.get("origin")  # browsers send no Sec-Fetch headers to a plain-HTTP network address
    return origin is not None and origin.partition("://")[2] not in (
        headers.get("host"),
        headers.get("x-forwarded-host"),
    )


class Guard:
    """Wraps the whole workbench, since Gradio's own login covers only Gradio's routes."""

    def __init__(self, app: ASGIApp, password: str, trust_this_computer: bool) -> None:
        self._app, self._password, self._trust_this_computer = app, password.encode(), trust_this_computer

    def _has_password(self, headers: Headers) -> bool:
        """HTTP Basic, under any user name."""
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        try:
            given = base64.b64decode(credentials).partition(b":")[2]
        except ValueError:
            return False
        return scheme.lower() == "basic" and secrets.compare_digest(given, self._password)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if _from_another_site(scope, headers):
            return PlainTextResponse("Requests from other sites are refused.", 403)
        if not (self._trust_this_computer and _is_owner(scope, headers)) and not self._has_password(headers):
            challenge = {"WWW-Authenticate": 'Basic realm="earbench", charset="UTF-8"'}
            return PlainTextResponse("The workbench needs its password. Any user name will do.", 401, challenge)
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).append("Content-Security-Policy", _POLICY)
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_with_policy)
