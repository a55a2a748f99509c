"""Finds the app that MODULE:ATTRIBUTE names."""

import importlib
import sys
import traceback
from pathlib import Path

from queuety.app import Queuety
from queuety.errors import ConfigurationError, QueuetyError
from queuety.options import suggestion


def load_app(spec: str) -> Queuety:
    module_name, _, attribute = spec.partition(":")
    if not attribute or not all(part.isidentifier() for part in module_name.split(".")):
        raise ConfigurationError(f"expected MODULE:app, such as reports.jobs:app, not {spec!r}")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except QueuetyError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(
            f"{error.name}."
        ):
            hint = "; leave out the .py" if module_name.endswith(".py") else ""
            raise ConfigurationError(
                f"there is no module {module_name!r} in {Path.cwd()} or on the import path{hint}"
            ) from None
        raise ConfigurationError(
            f"importing {module_name!r} failed:\n{traceback.format_exc().rstrip()}"
        ) from None

    if not hasattr(module, attribute):
        apps = [name for name, value in vars(module).items() if isinstance(value, Queuety)]
        hint = f"; did you mean {apps[0]!r}?" if apps else suggestion(attribute, vars(module))
        raise ConfigurationError(f"module {module_name!r} has no {attribute!r}{hint}")
    app = getattr(module, attribute)
    if not isinstance(app, Queuety):
        raise ConfigurationError(f"{spec} is a {type(app).__name__}, not a Queuety app")
    if not app.handlers:
        raise ConfigurationError(f"{spec} has no handlers; register one with @app.handler")
    return app
