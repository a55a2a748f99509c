"""The product's real processes, started through its command line."""

import contextlib
import itertools
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
JOBS = "tests.support.jobs:app"


def environment(**settings):
    """`environment(stale_timeout=2)` sets QUEUETY_STALE_TIMEOUT."""
    given = {
        f"QUEUETY_{key.upper()}": str(value) for key, value in settings.items() if value is not None
    }
    return os.environ | given


def queuety(*arguments, cwd=ROOT, input=None, timeout=60, **settings):
    """Runs a command to its end."""
    return subprocess.run(
        [sys.executable, "-m", "queuety", *map(str, arguments)],
        env=environment(**settings),
        cwd=cwd,
        input=input,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


class Process:
    def __init__(self, command, log, cwd=ROOT, **settings):
        self.log = log
        with log.open("ab") as output:
            self.popen = subprocess.Popen(
                command,
                env=environment(**settings),
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.pid = self.popen.pid

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def says(self, text, timeout=20):
        until(lambda: text in self.output, timeout, f"{text!r} in {self.log.name}")

    def children(self):
        return psutil.Process(self.pid).children()

    def family(self):
        if self.popen.poll() is not None:
            return []
        return [psutil.Process(self.pid), *psutil.Process(self.pid).children(recursive=True)]

    def signal(self, number):
        self.popen.send_signal(number)

    def signal_all(self, number):
        for member in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                member.send_signal(number)

    def kill(self):
        """Ends it and all under it, as the end of a container does."""
        self.signal_all(signal.SIGKILL)
        self.popen.wait()

    def wait(self, timeout=20):
        return self.popen.wait(timeout)


class Pod:
    """A socket folder with a sidecar, which workers and connections can join."""

    def __init__(self, site, name, settings):
        self.name = name
        self.socket = str(site.folder / name / "queuety.sock")
        self._site = site
        self._settings = {"socket": self.socket, "pod": name, "database_url": site.dsn, **settings}
        self.sidecar = None

    def start_sidecar(self):
        self.sidecar = self._site.start("sidecar", **self._settings)
        until(self.listening, what=f"the sidecar of {self.name}")
        return self.sidecar

    def listening(self):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(self.socket) == 0

    def crash_sidecar(self):
        """Kills the serving process, and leaves its supervisor to start another."""
        (child,) = until(self.sidecar.children)
        child.kill()

    def worker(self, app=JOBS, **settings):
        return self._site.start("work", app, socket=self.socket, **settings)


class Site:
    """Owns every process that a test starts."""

    def __init__(self, dsn):
        self.dsn = dsn
        self.processes = []
        self._temporary = tempfile.TemporaryDirectory(prefix="queuety-test-", dir="/tmp")
        self.folder = Path(self._temporary.name)
        self._numbers = itertools.count(1)

    def spawn(self, name, command, **settings):
        log = self.folder / f"{name}-{next(self._numbers)}.log"
        self.processes.append(Process(command, log, **settings))
        return self.processes[-1]

    def start(self, *arguments, **settings):
        command = [sys.executable, "-m", "queuety", *map(str, arguments)]
        return self.spawn(arguments[0], command, **settings)

    def pod(self, *, started=True, **settings):
        pod = Pod(self, f"pod-{next(self._numbers)}", settings)
        if started:
            pod.start_sidecar()
        return pod

    def worker(self, app=JOBS, **settings):
        """A worker in a pod of its own, which is its `pod`."""
        pod = self.pod(started=False)
        worker = pod.worker(app, **settings)
        worker.pod = pod
        pod.start_sidecar()
        return worker

    def close(self):
        for process in reversed(self.processes):
            process.kill()
            print(f"--- {process.log.name}\n{process.output[-4000:]}")  # shown if the test failed
        self._temporary.cleanup()
