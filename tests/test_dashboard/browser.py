"""Headless Chromium."""

import contextlib
import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.test_dashboard.client import TOKEN

# Without them Chromium calls home. Nothing but loopback resolves, whatever a page asks for.
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


class NoChromium(Exception):
    pass


def find_chromium():
    """QUEUETY_TEST_CHROMIUM, or the one on PATH. As root on Debian, it installs the package."""
    if found := os.environ.get("QUEUETY_TEST_CHROMIUM"):
        return found
    with Path(__file__).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # test processes that get here together install once
        if not shutil.which("chromium") and os.geteuid() == 0 and shutil.which("apt-get"):
            for step in (["update"], ["install", "-y", "--no-install-recommends", "chromium"]):
                outcome = subprocess.run(
                    ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300", *step],
                    env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"},
                    capture_output=True,
                    text=True,
                )
                if outcome.returncode:
                    raise NoChromium(f"apt-get could not install Chromium: {outcome.stderr[-300:]}")
    if found := shutil.which("chromium"):
        return found
    raise NoChromium("no `chromium` on PATH; install it, or set QUEUETY_TEST_CHROMIUM to a browser")


@contextlib.contextmanager
def chromium(executable):
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, args=QUIET) as browser,
    ):
        yield browser


def sign_in(page, url):
    page.goto(f"{url}/#token={TOKEN}")
    page.get_by_role("button", name="Sign out").wait_for()
