"""Writes docs/results/. The marked parts of a report fill the slots of front.md, and the rest is the topic's page."""

import platform
import re
from collections import defaultdict
from pathlib import Path
from string import Template

PAGES = Path(__file__).parents[1] / "docs/results"
FRONT = Path(__file__).with_name("front.md")
PART = re.compile(r"(?s)<!-- (\w+) -->(.*?)<!-- end -->")
TIE = 0.005  # errors that differ by a smaller share are called equal


def on_front(slot, text):
    """Marks text for the front page. A topic's section has the slot of its own name."""
    return f"<!-- {slot} -->{text}<!-- end -->"


def verdict(slot, error, rival_error, is_default):
    """Two cells of the front page's first table: how a method fares against its rival, and whether it is on."""
    change = error / rival_error - 1
    if change < -TIE:
        outcome, default = f"Wins: {-change:.1%} less error", "On" if is_default else "Off, **though it wins**"
    elif change > TIE:
        outcome, default = f"**Loses**: {change:.1%} more error", "On, **though it loses**" if is_default else "Off"
    else:
        outcome, default = "Ties", "On" if is_default else "Off"
    return on_front(slot, f"{outcome} | {default}")


def publish(topic, report, folder=PAGES):
    """The other topics' parts of the front page stay as they are."""
    stamp = f"<sub>Written by `make benchmarks ARGS={topic}` on {hardware()}.</sub>"
    if page := PART.sub("", report).strip():
        (folder / f"{topic}.md").write_text(f"{page}\n\n{stamp}\n", encoding="utf-8")
    parts, front = dict(PART.findall(report)), folder / "README.md"
    if topic in parts:
        parts[topic] = f"\n\n{parts[topic].strip()}\n\n{stamp}\n\n"
    earlier = dict(PART.findall(front.read_text(encoding="utf-8"))) if front.exists() else {}
    slots = defaultdict(lambda: "Not measured yet.", {slot: on_front(slot, t) for slot, t in (earlier | parts).items()})
    front.write_text(Template(FRONT.read_text(encoding="utf-8")).substitute(slots), encoding="utf-8")


def hardware():
    model = re.search(r"(?im)^model(?: name)?\s*: (\D.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.processor()} ({platform.machine()}), Python {platform.python_version()}"
