#!/usr/bin/env python3
"""Checks each finding for one node by making its change, and prints the tables of docs/findings.md.

    cargo build --release && bench/findings/check_findings.py [--runs N] [KIND...] [healthy]

It needs cc, c++, rustc, gzip, sha256sum and 1 GiB of memory. All inputs are generated, and all times are CPU times.
"""

import argparse
import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PROGRAMS = Path(__file__).resolve().parent / "programs"
MEMLAT = os.path.abspath(os.environ.get("MEMLAT", PROGRAMS.parents[2] / "target/release/memlat"))
KINDS = sorted(folder.name for folder in PROGRAMS.iterdir() if folder.is_dir())
COMPILERS = {
    ".c": ["cc", "-O2", "-g", "-pthread"],
    ".cpp": ["c++", "-O3", "-march=native", "-g", "-pthread"],
    ".rs": ["rustc", "--edition=2021", "-O", "-Cstrip=symbols"],
}
HUGE_PAGES = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1"
NO_TRIMMING = "GLIBC_TUNABLES=glibc.malloc.trim_threshold=4294967296:glibc.malloc.mmap_max=0"
# The programs whose change is a setting.
SETTINGS = {"index.cpp": HUGE_PAGES, "histogram.rs": HUGE_PAGES, "temporaries.cpp": NO_TRIMMING}

Command = list[str]


def output(command: Command) -> bytes:
    result = subprocess.run(command, capture_output=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr.decode()}")
    return result.stdout


def build(source: Path) -> str:
    binary = Path(source.stem)
    if not binary.exists() or binary.stat().st_mtime < source.stat().st_mtime:
        output([*COMPILERS[source.suffix], str(source), "-o", str(binary)])
    return f"./{binary}"


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def gain(before: Command, after: Command, runs: int) -> float:
    """Returns the share of the CPU time that the change saves, from the medians of alternating runs."""
    times: list[list[float]] = [[], []]
    results = set()
    for _ in range(runs):
        for command, own_times in zip((before, after), times):
            start = cpu_seconds()
            results.add(output(command))
            own_times.append(cpu_seconds() - start)
    if len(results) > 1:
        sys.exit(f"{' '.join(after)} changes the result")
    return 1 - statistics.median(times[1]) / statistics.median(times[0])


def summary(name: str, command: Command) -> Any:
    output([MEMLAT, "record", "-o", f"{name}.mlat", "--", *command])
    return json.loads(output([MEMLAT, "report", f"{name}.mlat", "--format", "json"]))


def kinds(report: Any) -> str:
    return ", ".join(f"`{finding['kind']}`" for finding in report["findings"]) or "none"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.0f}%"


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def table(*headings: str) -> None:
    print()
    row(*headings)
    row(*["---"] * len(headings))


def check_change(kind: str, source: Path, runs: int) -> None:
    binary = build(source)
    setting = ["env", SETTINGS[source.name]] if source.name in SETTINGS else []
    before, after = [binary, "before"], [*setting, binary, "after"]
    faulty, fixed = summary(f"{source.stem}-before", before), summary(f"{source.stem}-after", after)
    saving = next((finding["saving"] for finding in faulty["findings"] if finding["kind"] == kind), None)
    measured = gain(before, after, runs) if runs else None
    row(f"{kind}/{source.name}", kinds(faulty), percent(saving), percent(measured), kinds(fixed))


def check_healthy() -> None:
    generator = random.Random(1)
    words = [f"{generator.getrandbits(24):x}" for _ in range(5000)]
    Path("words.txt").write_text("\n".join(generator.choices(words, k=1_000_000)), encoding="utf-8")
    programs = {
        "gzip": ["gzip", "-9", "-kf", "words.txt"],
        "sha256sum": ["sha256sum", *["words.txt"] * 100],
        "awk": ["awk", "{ seen[$1]++ } END { print length(seen) }", *["words.txt"] * 10],
        "python": [sys.executable, "-c", "print(sum(i * i % 7 for i in range(15_000_000)))"],
        "c++ -O3": [*COMPILERS[".cpp"], "-c", str(PROGRAMS / "pointer-chasing/prices.cpp")],
    }
    programs |= {f"{source.name} small": [build(source), "small"] for source in sorted(PROGRAMS.glob("*/*"))}
    table("Program", "Waits for memory", "Findings")
    for name, command in programs.items():
        report = summary(f"{name.split('.')[0].split()[0]}-healthy", command)
        row(name, percent(report.get("memory_bound")), kinds(report))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="KIND", default=[*KINDS, "healthy"])
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each side")
    parser.add_argument("--keep", metavar="FOLDER", help="where to keep the binaries and the recordings")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(arguments.keep or scratch)
        chosen = [kind for kind in KINDS if kind in arguments.parts]
        if chosen:
            table("Program", "Findings", "Could save", "The change saved", "Findings afterwards")
        for kind in chosen:
            for source in sorted((PROGRAMS / kind).iterdir(), key=lambda source: source.suffix):
                check_change(kind, source, arguments.runs)
        if "healthy" in arguments.parts:
            check_healthy()


if __name__ == "__main__":
    main()
