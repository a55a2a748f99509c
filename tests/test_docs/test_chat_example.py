import json
import sys
import urllib.request

from tests.support.ports import free_port, http, is_listening
from tests.support.processes import ROOT
from tests.support.waiting import until

EXAMPLE = ROOT / "examples/chat"
WORDS = [f"word{i}" for i in range(60)]


def events(url, last_id):
    """What an EventSource does with one connection."""
    headers = {"Last-Event-ID": last_id} if last_id else {}
    with http.open(urllib.request.Request(url, headers=headers), timeout=30) as response:
        event = {}
        for line in response:
            if field := line.decode().strip():
                event.update([field.split(": ", 1)])
            else:
                yield event
                event = {}


def test_the_reader_gets_one_clean_answer_although_the_worker_was_killed(db, site, monkeypatch):
    ports = {}
    for name in ("model", "web"):
        ports[name] = free_port()
        command = [sys.executable, f"{name}.py", str(ports[name])]
        site.spawn(name, command, cwd=EXAMPLE, database_url=db.dsn)
        until(lambda name=name: is_listening(ports[name]))
    monkeypatch.setenv("MODEL_URL", f"http://127.0.0.1:{ports['model']}/")
    worker = site.worker("jobs:app", cwd=EXAMPLE)

    web = f"http://127.0.0.1:{ports['web']}"
    question = json.dumps({"prompt": " ".join(WORDS)}).encode()
    url = web + json.load(http.open(f"{web}/answers", question))["events"]

    text, last_id, names = "", None, []
    while "done" not in names:
        for event in events(url, last_id):
            names.append(event["event"])
            last_id = event.get("id", last_id)
            if event["event"] == "token":
                text += json.loads(event["data"])
            elif event["event"] == "reset":
                text = ""
            if len(names) == 10:
                worker.children()[0].kill()
            if len(names) % 25 == 0:
                break  # the reader's own connection drops too

    assert text == "".join(f"{word}#2 " for word in WORDS)
    assert (names.count("reset"), db.causes(1)) == (1, ["crashed"])
    assert db.job(1).result == {"answer": text}
