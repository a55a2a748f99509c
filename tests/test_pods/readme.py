"""The commands of the README's section on Kubernetes, run as they are written."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.cluster.fixtures import REPO, Kube, environment

_SECTION = (REPO / "README.md").read_text().partition("## On Kubernetes")[2].partition("\n## ")[0]
BUILD, _SET_UP, TRY_OUT, *NOT_RUN = re.findall(
    r"```sh\n(.*?)```", _SECTION.replace("\\\n", ""), re.DOTALL
)
INSTALL, _, DECLARE = _SET_UP.partition("\n")


def run(script: str, kube: Kube, **variables: str) -> str:
    """Runs it in the checkout, with the test's namespace as the current one."""
    settings = json.loads(kube.kubectl("config", "view", "--minify", "--flatten", "-o", "json"))
    settings["contexts"][0]["context"]["namespace"] = kube.namespace
    with tempfile.NamedTemporaryFile("w") as config:
        json.dump(settings, config)
        config.flush()
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        env = environment() | {"PATH": path, "KUBECONFIG": config.name, **variables}
        return subprocess.check_output(["sh", "-ec", script], cwd=REPO, env=env, text=True)
