import subprocess
import sys

import pytest

from queuety import ConfigurationError, InvalidValue, Queuety


class Both:
    def handle(self, state): ...
    def stream(self, state): ...


class Misconfigured:
    def handle(self, state): ...
    def config(self):
        return {"stale_timout": 5}


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (Both, "has both handle"),
        (dict, "must be a function, or have handle"),
        ("resize", r"write @app.handler\(name='resize'\)"),
        (lambda: None, "must take one argument"),
        (Misconfigured, r"Misconfigured.config\(\); did you mean 'stale_timeout'"),
    ],
)
def test_a_bad_handler_is_refused_where_it_is_defined(target, message):
    with pytest.raises((ConfigurationError, InvalidValue), match=message):
        Queuety().handler(target)


def test_a_name_is_used_once():
    app = Queuety()
    app.handler(lambda state: 1, name="a")
    with pytest.raises(ConfigurationError, match="two handlers are named 'a'"):
        app.handler(lambda state: 2, name="a")


def test_an_unregistered_object_cannot_be_dispatched():
    with pytest.raises(InvalidValue, match="a name or one of this app's"):
        Queuety().dispatch(Both)


TYPED = """
from typing import TypedDict, assert_type
from queuety import Job, Queuety, WorkflowRun

app = Queuety()

class Size(TypedDict):
    width: int

class Text(TypedDict):
    text: str

@app.handler(max_attempts=2)
def resize(state: Size) -> int:
    return state["width"]

@app.handler
class Crop:
    def handle(self, state: Size) -> None: ...

assert_type(resize({"width": 1}), int)
assert_type(app.wait(app.dispatch(resize, Size(width=1), priority=1)), Job)
assert_type(app.wait(app.workflow("w").then(Crop).dispatch()), WorkflowRun)
app.dispatch(resize, {"width": 1})
app.dispatch(Crop, {"width": 1})
app.dispatch("anything", {"else": 1})
app.dispatch(resize, Size(width="wide"))  # wrong
app.dispatch(Crop, Text(text=""))  # wrong
app.dispatch(resize, Text(text=""))  # wrong
app.dispatch(resize, Size(width=1), priorty=1)  # wrong
"""


def test_a_type_checker_follows_a_handler_object_to_its_payload(tmp_path):
    (tmp_path / "typed.py").write_text(TYPED)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "typed.py"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    flagged = {int(line.split(":")[1]) for line in said.splitlines() if ": error:" in line}
    wrong = {number for number, line in enumerate(TYPED.split("\n"), 1) if "# wrong" in line}
    assert flagged == wrong, said
