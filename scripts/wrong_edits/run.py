#!/usr/bin/env python3
"""Makes each edit of edits.toml in a copy of the tree, sweeps it, and prints a report in Markdown.

With no arguments it starts afresh. Arguments such as `lua` or `sql.release` run the edits whose names
begin so, and keep the results of the others. It fails if sweeps catch less than the goal.
"""

import json
import os
import re
import subprocess
import sys
import time
import tomllib
from dataclasses import asdict, dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SCRATCH = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "wrong-edits"
TREE = SCRATCH / "tree"
RESULTS = SCRATCH / "results.json"
GOAL = 0.9

# The simulated Postgres would refuse any edited statement, which proves nothing.
SWEEPS = {
    "lua": "--seeds 600 --store valkey",
    "sql": "--seeds 200 --store postgres --real-postgres",
    "engine": "--seeds 500",
}
# Each edit rebuilds both crates, so that counts for more than their speed.
BUILD = [
    *["cargo", "build", "--quiet", "--locked", "--release", "--package=idemlab"],
    "--config=profile.release.incremental=true",
    "--config=profile.release.package.idemlab.opt-level=1",
    "--config=profile.release.package.idemkeys.opt-level=1",
]
# The copy reads the store's scripts as it runs, so that an edit to one needs no build.
EMBEDDED_LUA = re.compile(rb'include_str!\("(scripts/\w+\.lua)"\)')
LUA_FROM_FILE = rb'std::fs::read_to_string("src/valkey/\1").unwrap().leak()'


@dataclass
class Edit:
    part: str
    name: str
    file: str
    old: str
    new: str
    harmless: str = ""
    unseen: str = ""

    def applied_to(self, text: str) -> str:
        if (count := text.count(self.old)) != 1:
            sys.exit(f"{self.name}: {self.file} must hold `{self.old}` once, and has {count}")
        return text.replace(self.old, self.new)


@dataclass
class Result:
    # The rule that the first failing seed broke, or "" if none failed.
    rule: str
    seed: str


def read_edits() -> list[Edit]:
    parts = tomllib.loads(Path(__file__).with_name("edits.toml").read_text())
    return [
        Edit(part, f"{part}.{name}", **fields)
        for part, edits in parts.items()
        for name, fields in edits.items()
    ]


def copy_tree() -> None:
    """Leaves equal files alone, so that a build from an earlier run stays fresh."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    wanted = {TREE / name: ROOT / name for name in names if name and (ROOT / name).exists()}
    for copy in list(TREE.rglob("*")):
        if copy.is_file() and copy not in wanted:
            copy.unlink()
    for copy, original in wanted.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        if original.is_symlink():
            if not copy.is_symlink():
                copy.symlink_to(original.readlink())
            continue
        content = EMBEDDED_LUA.sub(LUA_FROM_FILE, original.read_bytes())
        if not copy.exists() or copy.read_bytes() != content:
            copy.write_bytes(content)


def sweep(part: str) -> Result:
    target = SCRATCH / "target"
    # An edit leaves unused code behind, so warnings are no news.
    built = subprocess.run([*BUILD, f"--target-dir={target}"], cwd=TREE, capture_output=True)
    if built.returncode != 0:
        sys.exit(built.stderr.decode())
    flags = [*SWEEPS[part].split(), "--fail-fast", "--no-shrink", "--jobs=1", "--json"]
    command = [f"{target}/release/idemlab", "sim", *flags, f"--out={SCRATCH}/out"]
    swept = subprocess.run(command, cwd=TREE, stdout=subprocess.PIPE)
    if swept.returncode not in (0, 1, 3):
        sys.exit(f"`{' '.join(command)}` ended with status {swept.returncode}")
    report = json.loads(swept.stdout)
    if report["verdict"] != "fail":
        return Result("", "")
    for run in report["results"]:
        if run["verdict"] == "fail":
            return Result(run["violations"][0]["rule"], run["scenario"])
    return Result("twins", "")


def sweep_with(edit: Edit) -> Result:
    path = TREE / edit.file
    original = path.read_text()
    path.write_text(edit.applied_to(original))
    try:
        return sweep(edit.part)
    finally:
        path.write_text(original)


def print_report(listed: list[Edit], results: dict[str, Result]) -> bool:
    """Says whether the goal is met."""
    edits = [edit for edit in listed if edit.name in results]
    caught = [edit for edit in edits if results[edit.name].rule]
    survivors = [edit for edit in edits if edit not in caught]
    harmful = len(caught) + sum(not edit.harmless for edit in survivors)
    share = len(caught) / max(harmful, 1)
    print(f"# Wrong edits\n\nOf {len(edits)} [edits](../scripts/wrong_edits/edits.toml), ", end="")
    print(f"{harmful} change behaviour. Sweeps caught {len(caught)} of those ({share:.0%}).\n")
    print("| Edits | Sweep |\n|---|---|")
    for part, flags in SWEEPS.items():
        print(f"| `{part}` | `idemlab sim {flags}` |")
    print("\n## Survivors\n\n| Edit | Changes behaviour | Why it survives |\n|---|---|---|")
    for edit in survivors:
        why = edit.harmless or edit.unseen or "Not looked into."
        print(f"| `{edit.name}` | {'no' if edit.harmless else 'yes'} | {why} |")
    print("\n## Caught\n\n| Edit | Rule | First failure |\n|---|---|---|")
    for edit in caught:
        print(f"| `{edit.name}` | `{results[edit.name].rule}` | {results[edit.name].seed} |")
    if not_run := [f"- `{edit.name}`" for edit in listed if edit not in edits]:
        print("\n## Not run\n", *not_run, sep="\n")
    return share >= GOAL


def main(prefixes: tuple[str, ...]) -> None:
    edits = read_edits()
    for edit in edits:
        edit.applied_to((ROOT / edit.file).read_text())
    for prefix in prefixes:
        if not any(edit.name.startswith(prefix) for edit in edits):
            sys.exit(f"No edit's name begins with `{prefix}`.")
    chosen = [edit for edit in edits if edit.name.startswith(prefixes or "")]
    kept = json.loads(RESULTS.read_text()) if prefixes and RESULTS.exists() else {}
    results = {name: Result(**fields) for name, fields in kept.items()}
    copy_tree()
    # A sweep that fails anyway would catch every edit.
    for part in dict.fromkeys(edit.part for edit in chosen):
        if rule := sweep(part).rule:
            sys.exit(f"With no edit, `idemlab sim {SWEEPS[part]}` already breaks `{rule}`.")
    for edit in chosen:
        began = time.monotonic()
        results[edit.name] = result = sweep_with(edit)
        RESULTS.write_text(json.dumps({name: asdict(it) for name, it in results.items()}))
        outcome = f"{result.rule} in {result.seed}" if result.rule else "survived"
        print(f"{edit.name}: {outcome} ({time.monotonic() - began:.0f} s)", file=sys.stderr)
    if not print_report(edits, results):
        sys.exit(f"Sweeps caught less than {GOAL:.0%}.")


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
