"""Tests on real pods mostly wait, so several run at once against one Helm release.

A test that disturbs the operator or a node asks for `whole_cluster`, and runs alone.
"""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from tests.cluster.fixtures import CommandFailed, Kube, cluster, new_database, new_namespace  # noqa: F401
from tests.test_pods.machines import Machines
from tests.test_pods.release import Release
from tests.test_pods.site import Site

HERE = Path(__file__).parent
FAILED = pytest.StashKey[bool]()


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if HERE in item.path.parents:
            item.add_marker(pytest.mark.pods)
            # Waiting for one's turn at the cluster does not count.
            item.add_marker(pytest.mark.timeout(300, func_only=True))
    items.sort(key=lambda item: "whole_cluster" in item.fixturenames)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item):
    report = yield
    item.stash[FAILED] = item.stash.get(FAILED, False) or report.failed
    return report


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = terminalreporter.getreports("passed") + terminalreporter.getreports("failed")
    lines = [
        line for r in reports for key, line in getattr(r, "user_properties", ()) if key == "took"
    ]
    if lines:
        terminalreporter.section("timings on real pods")
        terminalreporter.line("\n".join(sorted(lines)))


@contextlib.contextmanager
def locked(path: Path, mode: int) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.flock(file, mode)
        yield


@pytest.fixture(scope="session")
def run_folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder that all pytest processes of this run share."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def release(cluster: Kube, run_folder: Path) -> Release:  # noqa: F811
    if not cluster.items("nodes"):
        pytest.skip("needs a cluster with nodes: use `tests/cluster/run pods`")
    release = Release(cluster)
    with locked(run_folder / "install.lock", fcntl.LOCK_EX):
        if not (installed := run_folder / "installed").exists():
            release.create_namespace()
            release.uninstall()  # a cluster that was kept still runs the previous build
            release.install()
            installed.touch()
    return release


@pytest.fixture(autouse=True)
def turn(request: pytest.FixtureRequest, release: Release, run_folder: Path) -> Iterator[None]:
    alone = "whole_cluster" in request.fixturenames
    with locked(run_folder / "cluster.lock", fcntl.LOCK_EX if alone else fcntl.LOCK_SH):
        yield


@pytest.fixture
def whole_cluster(release: Release) -> Iterator[None]:
    """Runs the test alone, and afterwards puts the nodes and the release back."""
    yield
    release.kube.kubectl("uncordon", "--selector=kubernetes.io/hostname")
    release.restore()


@pytest.fixture
def machines() -> Machines:
    if os.environ.get("QUEUETY_TEST_TIER") != "pods":
        pytest.skip("breaks machines, so it needs the cluster that `tests/cluster/run` starts")
    return Machines()


@pytest.fixture
def new_site(request, release, new_namespace, new_database) -> Iterator[Callable[..., Site]]:  # noqa: F811
    sites: list[Site] = []

    def make(secret: str = "db") -> Site:
        kube = new_namespace()
        sites.append(Site(kube, new_database(kube, secret)))
        return sites[-1]

    yield make
    try:
        if request.node.stash[FAILED]:
            for subject in (*sites, release):
                with contextlib.suppress(CommandFailed):
                    subject.describe()
    finally:
        for site in sites:
            site.close()


@pytest.fixture
def site(new_site: Callable[..., Site]) -> Site:
    return new_site()


@pytest.fixture
def took(request: pytest.FixtureRequest) -> Callable[[str, float], float]:
    """Notes a timing for the summary at the end of the run, and returns it."""

    def note(what: str, seconds: float) -> float:
        request.node.user_properties.append(("took", f"{what}: {seconds:.2f} s"))
        return seconds

    return note
