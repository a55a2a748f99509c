"""Breaks a promise on purpose, by editing the routines of one database."""

import re

# The routines to edit, what to find in them, and what to put in its place.
MUTANTS = {
    "no-fencing": ("queuety_store_%", r"\b(\w+\.)?lease = \w+\.lease\b", "true"),
    "no-grace": ("queuety_touch_pulse", r"RETURN resumed;", "RETURN '-infinity';"),
}


def mutate(db, name):
    routines, pattern, replacement = MUTANTS[name]
    sources = db.column(
        "SELECT pg_get_functiondef(oid) FROM pg_proc WHERE proname LIKE %s", routines
    )
    edited = [re.sub(pattern, replacement, source) for source in sources]
    assert edited != sources, f"the mutant {name} no longer matches the routines"
    for source in edited:
        db.rows(source)
