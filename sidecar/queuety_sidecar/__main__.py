"""The serving process, as the supervisor starts it: SUPERVISOR_PID."""

import os
import sys

import msgspec

from queuety.errors import ConfigurationError
from queuety.processes import die_with_parent
from queuety_sidecar import server
from queuety_sidecar.settings import VARIABLE, Settings

if __name__ == "__main__":
    die_with_parent(int(sys.argv[1]))
    try:
        server.run(msgspec.json.decode(os.environ[VARIABLE], type=Settings))
    except ConfigurationError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(os.EX_CONFIG)
