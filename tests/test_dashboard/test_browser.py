"""The dashboard in headless Chromium."""

import contextlib
import re
import sys

import pytest
from playwright.sync_api import expect

from tests.support.ports import free_port, is_listening
from tests.support.proxy import Proxy
from tests.support.store import Sidecar, age
from tests.support.waiting import until
from tests.test_dashboard.browser import sign_in
from tests.test_dashboard.client import TOKEN, start_dashboard

pytestmark = pytest.mark.timeout(600)  # the first test may have to install Chromium
expect.set_options(timeout=20_000)

MARKUP = '"><b id="odd">bold</b><script>document.title = "ran"</script>{{ 7 * 7 }}'

# The lowest contrast of any text against what lies behind it, as WCAG reckons it.
LOWEST_CONTRAST = """() => {
  const paint = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const layer of layers) { paint.fillStyle = layer; paint.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data].map(
      (c) => (c <= 10 ? c / 3294 : ((c / 255 + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (node) =>
    node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : [];
  return Math.min(...[...document.querySelectorAll("body *")]
    .filter((node) => [...node.childNodes].some((child) => child.nodeValue?.trim()))
    .map((node) => {
      const ratio = luminance(behind(node)) / luminance([getComputedStyle(node).color]);
      return Math.max(ratio, 1 / ratio);
    }));
}"""


def tab_to(page, name):
    for _ in range(40):
        page.keyboard.press("Tab")
        focused = page.locator(":focus")
        if name == (focused.get_attribute("aria-label") or focused.inner_text()):
            return focused
    raise AssertionError(f"Tab does not reach {name!r}")


def test_signing_in_and_out(app, dashboard, stranger):
    page = stranger
    app.dispatch("resize")
    page.goto(f"{dashboard.url}/jobs/1")
    page.get_by_label("Token").fill("a guess")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That is not this dashboard's token.")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("resize #1")

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
    sign_in(page, dashboard.url)
    assert TOKEN not in page.url


def test_a_real_job_is_watched_and_steered_by_keyboard(app, db, site, page, gate):
    worker = site.worker("tests.test_cli.handlers:app")
    job_id = app.dispatch("paced", {"gate": str(gate)}, stale_timeout=120)
    row = page.locator(f"#job-{job_id}")
    expect(row).to_contain_text(re.compile(rf"{worker.pod.name}.*/s · .* left.*of 2m", re.DOTALL))

    # The bar moves, with no reload and without taking the focus away.
    pause = tab_to(page, "Pause queue default").element_handle()
    bar = row.get_by_role("progressbar").first
    expect(bar).not_to_have_attribute("value", bar.get_attribute("value"))
    assert pause.evaluate("button => button === document.activeElement")
    page.keyboard.press("Enter")
    expect(page.locator("#queue-default")).to_contain_text("paused")

    page.on("dialog", lambda question: question.accept())
    tab_to(page, f"Cancel job {job_id}")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert db.job(job_id).status == "cancelled"

    page.keyboard.type(f"/{job_id}\n")
    expect(page.locator("#attempt-1")).to_contain_text(f"On {worker.pod.name}")
    tab_to(page, f"Retry job {job_id}")
    page.keyboard.press("Enter")
    expect(page.locator("#obstacle")).to_contain_text("its queue is paused")

    page.get_by_role("link", name="Overview").click()
    page.get_by_role("button", name="Resume queue default").click()
    db.reach(job_id, "processing")
    page.get_by_role("link", name="Workers").click()
    expect(page.get_by_role("row", name=worker.pod.name)).to_contain_text("1 of 1")


def test_a_late_job_moves_to_the_top_and_the_focus_stays_on_its_job(app, db, page):
    app.dispatch_many("h", [{}] * 3)
    sidecar = Sidecar(db)
    first, second, _ = sorted(sidecar.claim(3), key=lambda job: job["id"])
    page.get_by_role("button", name="Cancel job 3").focus()
    age(db, 500)
    sidecar.beat(first)
    sidecar.beat(second)

    rows = page.locator("#running tbody tr")
    expect(rows).to_contain_text(["#3", "#1", "#2"])
    expect(rows.first.locator(".beat.bad")).to_contain_text(re.compile(r"8m \d+s ago\s+of 10m"))
    expect(page.get_by_role("button", name="Cancel job 3")).to_be_focused()
    page.keyboard.press("Enter")  # the question is dismissed
    sidecar.complete(first)
    expect(rows).to_have_count(2)
    assert db.job(3).status == "processing"


def test_a_jobs_page_follows_its_stream_and_its_attempts(app, db, dashboard, page):
    flow = app.workflow("report").then("answer").dispatch()
    page.goto(f"{dashboard.url}/jobs/{flow}")
    page.get_by_role("link", name="answer").click()
    sidecar = Sidecar(db)
    (job,) = sidecar.claim()
    sidecar.append(job, 0, ["Once "])
    expect(page.locator("#stream")).to_have_text("Once")
    sidecar.append(job, 1, ["upon"])
    expect(page.locator("#stream")).to_have_text("Once upon")

    sidecar.fail(job, "crashed", detail="the first line\nthe second")
    second = Sidecar(db, "pod-2")
    (job,) = second.claim()
    second.append(job, 0, ["Twice"], restart=True)
    second.complete(job, {"pages": 3})
    expect(page.locator("#stream")).to_have_text("Twice")
    expect(page.locator(".timeline > li")).to_contain_text(
        [
            "Dispatched",
            re.compile(
                r'Attempt 1 crashed.*On pod-1.*"streaming_chunks": 2.*the second', re.DOTALL
            ),
            re.compile(r"Attempt 2 completed.*On pod-2", re.DOTALL),
        ],
        use_inner_text=True,
    )
    expect(page.locator("#result")).to_contain_text('"pages": 3')


def test_a_long_search_carries_on_by_itself(db, page):
    db.rows("""
        INSERT INTO queuety_jobs (handler, error_message)
        SELECT 'h', CASE WHEN i = 1 THEN 'a needle' ELSE hay END
        FROM generate_series(1, 21000) AS i, repeat('slow to read ', 500) AS hay
    """)
    page.get_by_role("link", name="Jobs", exact=True).click()
    page.get_by_label("Error contains").fill("Needle")
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile("before="))
    expect(page.locator("tbody tr")).to_contain_text(["a needle"])


def test_every_page_keeps_text_as_text_stays_local_and_reads_well(app, db, dashboard, page):
    flow = app.workflow(MARKUP).then(MARKUP, queue=MARKUP).then(MARKUP).dispatch({MARKUP: MARKUP})
    app.dispatch(MARKUP, queue=MARKUP)
    sidecar = Sidecar(db, MARKUP)
    job, running = sorted(sidecar.claim(2, [MARKUP]), key=lambda job: job["id"])
    sidecar.append(job, 0, [MARKUP])
    sidecar.beat(running, {"note": MARKUP})
    detail = f"{MARKUP}\n{MARKUP}"
    sidecar.write("failures", job, cause="error", message=MARKUP, detail=detail, bury=True)
    age(db, 400)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    paths = ["", "jobs", f"jobs?queue={MARKUP}", "workflows", f"workflows/{flow}", "workers"]
    for path in [*paths, f"jobs/{job['id']}"]:
        page.goto(f"{dashboard.url}/{path}")
        expect(page.locator("main")).to_contain_text(MARKUP)
        if path.startswith("jobs/"):
            expect(page.locator("#stream")).to_have_text(MARKUP)
        assert (page.locator("#odd").count(), page.title().endswith("· Queuety")) == (0, True)
        backgrounds = set()
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            assert page.evaluate(LOWEST_CONTRAST) >= 4.5, (path, scheme)
        assert len(backgrounds) == 2

    assert all(url.startswith(f"{dashboard.url}/") for url in requests)
    assert complaints == []


def test_a_page_on_another_port_cannot_act_with_the_users_session(app, db, site, dashboard, page):
    app.dispatch("h")
    (site.folder / "index.html").write_text(
        f'<form method="post" action="{dashboard.url}/jobs/1/cancel"><button>Go</button></form>'
    )
    port = free_port()
    server = [sys.executable, "-m", "http.server", "--bind=127.0.0.1", str(port)]
    site.spawn("other", server, cwd=site.folder)
    until(lambda: is_listening(port))

    page.goto(f"http://127.0.0.1:{port}/")
    page.get_by_role("button").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Forbidden")
    assert db.job(1).status == "pending"


def test_an_outage_is_announced_and_the_page_recovers(app, db, site, stranger):
    page = stranger
    with contextlib.closing(Proxy.to_database(db.dsn)) as proxy:
        dashboard = start_dashboard(site, database_url=proxy.dsn)
        sign_in(page, dashboard.url)
        proxy.refuse()
        expect(page.get_by_role("alert")).to_contain_text("PostgreSQL")
        app.dispatch("h", queue="fresh")
        proxy.restore()
        expect(page.locator("#queue-fresh").get_by_role("img")).to_have_count(2)
        expect(page.get_by_role("alert")).to_be_hidden()
        dashboard.kill()
        expect(page.get_by_role("alert")).to_contain_text("The dashboard does not answer")
