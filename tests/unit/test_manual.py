"""The manual's links, and completion in a shell."""

import re
import subprocess
from pathlib import Path

import pytest

from krkn_plugins.documents.catalog import find_kind, image_kinds
from krkn_plugins.model.image import tag_of
from krkn_plugins.packaging.inputs import scenario_fields
from tests.command import COMMAND, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")

    assert broken == []


def rows_of(text):
    rows = re.findall(r"(?m)^\| `([\w.]+)` \| `?(\w*)`? \| `?(.*?)`? \| (.*) \|$", text)
    return {key: rest for key, *rest in rows}


def documented_fields(tag):
    """What a reader finds in the groups that a kind's page links, and then on the page."""
    sections = re.findall(r"(?s)## ([^\n]*)(.*?)<!-- end", (ROOT / "docs/fields.md").read_text())
    groups = {title.lower().replace(" ", "-"): rows_of(text) for title, text in sections}
    page = (ROOT / f"docs/kinds/{tag}.md").read_text()
    [shared] = re.findall(r"Shared fields: .*", page)
    fields = {key: row for anchor in re.findall(r"#([\w-]+)", shared) for key, row in groups[anchor].items()}
    for key in re.findall(r"but not `(\w+)`", shared):
        del fields[key]
    for key, row in rows_of(page).items():
        if key.endswith(".matchers"):
            matchers = {name: each for name, each in groups["pods"].items() if name.startswith("matchers.")}
            for name, (variable, *rest) in matchers.items():
                fields[key.removesuffix("matchers") + name] = [row[0] + variable, *rest]
        else:
            fields[key] = row
    return fields


def test_every_field_of_a_kind_is_on_its_page_or_in_a_group_that_it_links():
    for name in filter(find_kind, image_kinds()):
        fields = {".".join(each.path[1:]): each for each in scenario_fields(find_kind(name)) if each.description}
        documented = documented_fields(tag_of(name))

        assert documented.keys() == fields.keys(), name
        for key, (variable, default, meaning) in documented.items():
            field = fields[key]
            assert variable == field.variable or (field.hidden and not variable), (name, key)
            assert default == ("required" if field.required else field.default or ""), (name, key)
            assert meaning.startswith(field.description), (name, key)


def test_the_python_page_shows_the_example_that_is_run():
    shown = re.findall(r"(?s)```python\n(def test_.*?)```", (ROOT / "docs/python.md").read_text())

    assert len(shown) == 1
    assert shown[0] in (ROOT / "examples/test_shop.py").read_text()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("au", ["audit"]),
        ("inject network-l", ["network-loss"]),
        ("inject killing --min-av", ["--min-available"]),
        ("inject killing --strategy f", ["force-delete"]),
        ("inject no-such-kind --x", []),
        ("audit --rules ungr", ["ungraceful-stop"]),
        ("audit --rules memory-limit,ungr", ["memory-limit,ungraceful-stop"]),
        ("audit --rules one-replica,one", []),
        ("describe pod-f", ["pod-freeze"]),
    ],
)
def test_bash_completes(typed, offered):
    script = f"""
        PATH={Path(COMMAND).parent}:$PATH
        eval "$(krkn-plugins completion bash)"
        COMP_WORDS=(krkn-plugins {typed}) COMP_CWORD={len(typed.split())}
        _krkn_plugins_completion krkn-plugins
        echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True)

    assert (done.stdout.split(), done.stderr) == (offered, "")
