"""Fills the templates. Everything that they print is escaped."""

from urllib.parse import urlencode

import jinja2
from aiohttp import web
from markupsafe import Markup

from queuety.dashboard import plots
from queuety.display import explanations, progress, text

PROOF = web.RequestKey("proof", str)
"""What a form must send back. Only the requests of a browser that has signed in have one."""

LONGEST_VALUE = 20_000


def _url(path: str, **query: object) -> str:
    given = {key: value for key, value in query.items() if value is not None}
    return f"{path}?{urlencode(given)}" if given else path


def _finalize(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return text.printable(value)
    return "" if value is None else value


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_finalize,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "explain": explanations,
    "gauge": progress.gauge,
    "plots": plots,
    "url": _url,
}
_templates.filters |= {
    "ago": text.ago,
    "clip": text.clip,
    "duration": text.duration,
    "moment": text.moment,
    "number": text.number,
    "plural": text.plural,
    "json": lambda value, indent=0: text.clip(text.as_json(value, indent), LONGEST_VALUE),
}


def compile_templates() -> None:
    for name in _templates.list_templates():
        _templates.get_template(name)


def render(request: web.Request, page: str, status: int = 200, **values: object) -> web.Response:
    html = _templates.get_template(f"{page}.html").render(
        values, here=request.raw_path, proof=request.get(PROOF)
    )
    return web.Response(text=html, status=status, content_type="text/html")
