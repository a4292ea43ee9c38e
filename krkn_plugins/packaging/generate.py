"""Writes this repository's generated files, or with `--check` names those that are stale."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from krkn_plugins.documents.bundle import assemble
from krkn_plugins.documents.catalog import find_kind, image_kinds
from krkn_plugins.documents.reader import read_paths
from krkn_plugins.model.image import tag_of
from krkn_plugins.packaging.descriptors import grouped
from krkn_plugins.packaging.inputs import Input, engine_inputs, global_inputs, image_inputs, run_inputs, scenario_fields
from krkn_plugins.packaging.labels import containerfile_of
from krkn_plugins.packaging.rbac import rules_of
from krkn_plugins.packaging.schema import document_schema, report_schema

_GENERATED_FOLDERS = ("images", "scenario-metadata")


def generated_files(root: Path) -> dict[Path, str]:
    files = {root / "scenario-metadata/documents.schema.json": _json(document_schema())}
    files[root / "scenario-metadata/report.schema.json"] = _json(report_schema())
    for name in image_kinds():
        tag = tag_of(name)
        files[root / f"images/{tag}/Containerfile"] = containerfile_of(name)
        files[root / f"scenario-metadata/{tag}.json"] = _json(grouped(image_inputs(name)))
        if kind := find_kind(name):
            page = root / f"docs/kinds/{tag}.md"
            fields = [each for each in scenario_fields(kind) if each.description]
            rbac = _rbac_table(root / f"examples/{tag}.yaml")
            files[page] = _filled(page, reference=_fields_table(fields), rbac=rbac)
    page = root / "docs/images.md"
    files[page] = _filled(page, inputs=_inputs_table([*run_inputs(), *global_inputs()]))
    page = root / "docs/krkn-engine.md"
    files[page] = _filled(page, inputs=_inputs_table(engine_inputs()))
    return files


def stale_files(root: Path) -> list[Path]:
    wanted = generated_files(root)
    present = {path for folder in _GENERATED_FOLDERS for path in (root / folder).rglob("*") if path.is_file()}
    changed = (path for path, text in wanted.items() if not path.exists() or path.read_text() != text)
    return sorted({*changed, *(present - wanted.keys())})


def _json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"


def _filled(page: Path, **tables: str) -> str:
    text = page.read_text()
    for name, table in tables.items():
        opening = f"<!-- generated: {name} -->\n"
        parts = re.split(rf"{opening}.*?(?=<!-- end -->)", text, flags=re.DOTALL)
        if len(parts) != 2:
            sys.exit(f"{page} needs one `{opening.strip()}` line, and an `<!-- end -->` after it")
        text = parts[0] + opening + table + parts[1]
    return text


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def _default(field: Input) -> str:
    return "required" if field.required else f"`{field.default}`" if field.default else ""


def _meaning(field: Input) -> str:
    return field.description + (f" One of `{'`, `'.join(field.choices)}`." if field.choices else "")


def _fields_table(fields: Iterable[Input]) -> str:
    rows = ((f"`{'.'.join(f.path[1:])}`", f"`{f.variable}`", _default(f), _meaning(f)) for f in fields)
    return _table(("Field of `scenario`", "Variable", "Default", "Meaning"), rows)


def _inputs_table(fields: Iterable[Input]) -> str:
    rows = ((f"`{f.name}`", f"`{f.variable}`", _meaning(f)) for f in fields if not f.hidden)
    return _table(("Input", "Variable", "Meaning"), rows)


def _rbac_table(example: Path) -> str:
    [scenario] = assemble(read_paths([str(example)])).scenarios
    rules = rules_of(scenario.spec.permissions())
    rows = ((each["apiGroups"][0] or "core", f"`{each['resources'][0]}`", ", ".join(each["verbs"])) for each in rules)
    return _table(("API group", "Resource", "Verbs"), rows)


def main(root: Path, check: bool) -> None:
    stale = stale_files(root)
    if check and stale:
        sys.exit("stale; run `make generate`:\n" + "\n".join(map(str, stale)))
    wanted = generated_files(root)
    for path in stale:
        if path in wanted:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(wanted[path])
        else:
            path.unlink()


if __name__ == "__main__":
    main(Path(), check="--check" in sys.argv)
