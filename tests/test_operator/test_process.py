"""The operator's settings, start and probes."""

import asyncio
import os
import subprocess
import sys

import pytest

from queuety.errors import ConfigurationError
from queuety_operator.health import Health, serve
from queuety_operator.settings import from_environment
from tests.test_operator.harness import free_port, probe


def test_settings_have_defaults_and_tolerate_blanks():
    settings = from_environment({"QUEUETY_WATCH_NAMESPACES": "a, b\n", "QUEUETY_LEASE": ""}, "1.2")
    assert (settings.lease, settings.sidecar.image) == ("queuety-operator", "queuety:1.2")
    assert (settings.serves("b"), settings.serves("c")) == (True, False)
    assert settings.health_port is None


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("QUEUETY_WATCH_NAMESPACES", "team-*"),
        ("QUEUETY_WATCH_NAMESPACES", ","),
        ("QUEUETY_RESYNC_SECONDS", "0"),
        ("QUEUETY_RESYNC_SECONDS", "nan"),
        ("QUEUETY_HEALTH_PORT", "tcp://192.0.2.1:80"),
        ("QUEUETY_SIDECAR_PULL_POLICY", "never"),
        ("QUEUETY_SIDECAR_RESOURCES", '{"limit": {}}'),
        ("QUEUETY_SIDECAR_RESOURCES", "{"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ConfigurationError, match=name):
        from_environment({name: value}, "1")


@pytest.mark.parametrize("content", [None, "token: [s3cr3t", "s3cr3t"])
def test_without_usable_credentials_it_says_so_in_one_line(tmp_path, content):
    if content:
        (tmp_path / "config").write_text(content)
    env = {"PATH": os.defpath, "HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "config")}
    command = [sys.executable, "-m", "queuety", "operator"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode != 0
    assert "kubeconfig" in done.stderr.lower()
    assert "Traceback" not in done.stderr
    assert "s3cr3t" not in done.stderr


def test_liveness_fails_while_a_step_is_overdue():
    async def scenario():
        health, port = Health(), free_port()

        def ask(path):
            return asyncio.to_thread(probe, port, path)

        async with serve(health, bytes, port, "127.0.0.1"):
            assert (await ask("/readyz"))[0] == 503
            health.ready = True
            with health.step("a sweep", 60):
                assert await ask("/healthz") == await ask("/readyz") == (200, "ok\n")
                with health.step("listing", 0):
                    assert await ask("/healthz") == (503, "stuck: listing\n")
            assert (await ask("/healthz"))[0] == 200

    asyncio.run(scenario())
