"""Judges the records in a folder again."""

import sys
from pathlib import Path

from tests.chaos.checker import report

sys.exit(bool(report(Path(sys.argv[1]))))
