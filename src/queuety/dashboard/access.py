"""Who may look, and whose requests may act.

A browser trades the token for a signed cookie, and each of its forms proves that it came from one
of our pages. A script sends the token itself, which no other site can make a browser do.
"""

import hmac
import re
import time

from aiohttp import web
from aiohttp.typedefs import Handler

from queuety.dashboard.rendering import PROOF, render

SESSION_SECONDS = 24 * 3600

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_OPEN = ("health", "static", "sign_in")


class Gate:
    def __init__(self, token: str) -> None:
        self._token = token

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        acts = request.method not in ("GET", "HEAD")
        if acts and request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
            raise web.HTTPForbidden(text="This request came from another site.")
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        if request.match_info.route.name in _OPEN or (
            scheme.lower() == "bearer" and _same(offered, self._token)
        ):
            return await handler(request)

        cookie = request.cookies.get(_cookie_name(request), "")
        expiry = cookie.partition(".")[0]
        if not (_same(cookie, self._cookie(expiry)) and int(expiry) > time.time()):
            return _ask_for_token(request, "/" if acts else request.raw_path)
        request[PROOF] = self._sign("form", cookie)
        if acts and not _same((await request.post()).get("proof"), request[PROOF]):
            raise web.HTTPForbidden(text="This form is not from this session. Reload the page.")
        return await handler(request)

    async def sign_in(self, request: web.Request) -> web.Response:
        form = await request.post()
        back = local_path(form.get("back"))
        if not _same(str(form.get("token", "")).strip(), self._token):
            return _ask_for_token(request, back, "That is not this dashboard's token.")
        response = redirect(back)
        response.set_cookie(
            _cookie_name(request),
            self._cookie(str(int(time.time()) + SESSION_SECONDS)),
            max_age=SESSION_SECONDS,
            httponly=True,
            samesite="Lax",
            # A proxy ends TLS, so only the browser knows.
            secure=request.headers.get("Origin", "").startswith("https:"),
        )
        return response

    async def sign_out(self, request: web.Request) -> web.Response:
        response = redirect("/")
        response.del_cookie(_cookie_name(request))
        return response

    def _cookie(self, expiry: str) -> str:
        return f"{expiry}.{self._sign('session', expiry)}"

    def _sign(self, purpose: str, value: str) -> str:
        return hmac.new(_bytes(self._token), _bytes(f"{purpose} {value}"), "sha256").hexdigest()


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
    static = request.match_info.route.name == "static"
    response.headers["Cache-Control"] = "no-cache" if static else "no-store"


def local_path(given: object) -> str:
    """A form names the page to go back to, and must not lead anywhere else."""
    return given if isinstance(given, str) and re.fullmatch(r"/(?![/\\])[!-~]*", given) else "/"


def redirect(path: str) -> web.Response:
    return web.Response(status=303, headers={"Location": path})


def _ask_for_token(request: web.Request, back: str, problem: str | None = None) -> web.Response:
    response = render(request, "sign_in", status=401, back=back, problem=problem)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _cookie_name(request: web.Request) -> str:
    """Browsers share cookies between ports, and people forward several dashboards at once."""
    port = re.search(r":(\d+)$", request.host)
    return f"queuety-{port[1]}" if port else "queuety"


def _same(offered: object, expected: str) -> bool:
    return isinstance(offered, str) and hmac.compare_digest(_bytes(offered), _bytes(expected))


def _bytes(value: str) -> bytes:
    return value.encode(errors="backslashreplace")
