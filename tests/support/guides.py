"""The guides as scripts. A `console` block holds commands after `$ `, each followed by what it prints.

A block after `<!-- not run -->` needs hardware or a network. A block that begins with `# NAME` is a file to be saved.
"""

import re
from pathlib import Path

GUIDES = Path(__file__).parents[2] / "docs/guides"


def read_guide(name):
    """Its files by name, and its commands with the lines that are shown."""
    text = (GUIDES / f"{name}.md").read_text(encoding="utf-8")
    files = {name: code for code, name in re.findall(r"(?ms)^```\w+\n(# (\S+)\n.*?)^```", text)}
    sessions = "".join(re.findall(r"(?ms)(?<!not run -->\n)^```console\n(.*?)^```", text))
    steps = [step.splitlines() for step in re.split(r"(?m)^\$ ", sessions)[1:]]
    return files, [(command, shown) for command, *shown in steps]


def lacking(shown, printed):
    """The shown lines that were not printed. Numbers may differ, and `...` stands for anything."""
    patterns = {line: ".*".join(map(re.escape, _without_numbers(line).split("..."))) for line in shown}
    lines = ["", *map(_without_numbers, printed.splitlines())]
    return [line for line, pattern in patterns.items() if not any(re.fullmatch(pattern, each) for each in lines)]


def _without_numbers(line):
    return " ".join(re.sub(r"-[0-9a-f]{12}\b|-?\d+(\.\d+)?(e-?\d+)?", "0", line).replace("\ufeff", "").split())
