"""Writes the tables of docs/resource.md and docs/chart.md from their schemas.

Run it with `python -m tests.test_operator.reference`.
"""

import json
import re

import yaml

from tests.cluster.fixtures import CHART, REPO

_TABLE = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
PAGES = (REPO / "docs" / "resource.md", REPO / "docs" / "chart.md")


def fields(schema, definitions, path=()):
    """Every described field, parents first, and whether its parent requires it."""
    for name, field in schema.get("properties", {}).items():
        if "$ref" in field:
            field = definitions[field["$ref"].rpartition("/")[2]] | field
        if "description" in field:
            yield (*path, name), field, name in schema.get("required", ())
            yield from fields(field, definitions, (*path, name))


def kind(field):
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    name = field["type"] if isinstance(field["type"], str) else field["type"][0]
    if name == "array":
        return f"list of {field['items']['type']}s"
    if "maximum" in field:
        return f"{name}, {field['minimum']} to {field['maximum']}"
    return f"{name}, from {field['minimum']}" if "minimum" in field else name


def literal(value):
    flow = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=200)
    return f"`{flow.strip()[1:-1]}`"


def table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def tables():
    crd = yaml.safe_load((CHART / "crd.yaml").read_text())
    resource = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    schema = json.loads((CHART / "values.schema.json").read_text())
    values = yaml.safe_load((CHART / "values.yaml").read_text())

    def row(path, field, *default):
        return [f"`{'.'.join(path)}`", kind(field), *default, field["description"]]

    def spec_default(field, required):
        if field.get("default", {}) != {}:
            return literal(field["default"])
        return "required" if required else ""

    def value_default(path, field):
        value = values
        for name in path:
            value = value[name]
        return "" if any(fields(field, schema["definitions"])) else literal(value)

    return {
        "spec": table(
            ["Field", "Type", "Default", "Meaning"],
            [row(p, f, spec_default(f, needed)) for p, f, needed in fields(resource["spec"], {})],
        ),
        "status": table(
            ["Field", "Type", "Meaning"], [row(p, f) for p, f, _ in fields(resource["status"], {})]
        ),
        "values": table(
            ["Value", "Type", "Default", "Meaning"],
            [row(p, f, value_default(p, f)) for p, f, _ in fields(schema, schema["definitions"])],
        ),
    }


def render(page):
    generated = tables()
    return _TABLE.sub(lambda found: found[1] + generated[found[2]] + found[3], page.read_text())


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(render(each))
