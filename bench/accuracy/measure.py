#!/usr/bin/env python3
"""Measures the timer source on workloads whose answers are known, and prints the tables of the docs.

    cargo build --release && bench/accuracy/measure.py [walks] [ratio] [lookups] [loops] [overlaps] [unseen] ...

It needs cc, c++, rustc, java, go, numpy and gzip, and 2 GiB of memory, or 12 for `growth`. All inputs are generated.
Times are CPU times, except in walks.rs and `growth`.
"""

import argparse
import csv
import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parent.parent
MEMLAT = os.environ.get("MEMLAT", str(PROJECT / "target/release/memlat"))
WALKS = PROJECT / "fixtures/programs/walks.c"
KINDS = ["chase", "long-chase", "unrolled-chase", "list", "unrolled-list", "summed-list"]
KINDS += ["gather", "indexed-gather", "called-gather", "pointers"]
BUILDS = ["-O0", "-O1", "-O2", "-O3 -march=native", "-O2 -s", "-O2 -static -s", "-O2 -fno-pie -no-pie"]
SECONDS = "1"
NUMPY = [sys.executable, str(HERE / "numpy_calls.py")]

Command = list[str]


def output(command: Command) -> str:
    result = subprocess.run(command, input="\n", capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr}")
    return result.stdout


def build(compiler: str, source: Path, flags: str) -> str:
    binary = f"./{source.stem}{flags.replace(' ', '')}"
    if not Path(binary).exists():
        output([compiler, str(source), "-o", binary, *flags.split()])
    return binary


def report(*arguments: str) -> Any:
    return json.loads(output([MEMLAT, "report", "--format", "json", *arguments]))


def table(*headings: str) -> None:
    print()
    row(*headings)
    row(*["---"] * len(headings))


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def spread(shares: list[float]) -> str:
    low, high = str(round(100 * min(shares))), str(round(100 * max(shares)))
    return low if low == high else f"{low} to {high}"


def record_walk(command: Command) -> list[tuple[range, float]]:
    """Returns each array's addresses, and the CPU time of its loop."""
    lines = [line.split() for line in output([MEMLAT, "record", "--", *command]).splitlines()]
    return [(range(int(start, 16), int(start, 16) + int(size)), float(seconds)) for start, size, seconds in lines]


def holds(mapping: Any, address: int) -> bool:
    return int(mapping["start"], 16) <= address < int(mapping["end"], 16)


def array_shares(arrays: list[tuple[range, float]]) -> tuple[list[float], float]:
    """Returns each array's share of the addressed time, and that time's share of the time at loads."""
    rows = [each for each in report("--by", "mapping")["rows"] if each["start"] is not None]
    addressed = sum(each["share"] for each in rows)
    shares = [sum(each["share"] for each in rows if holds(each, array.start)) for array, _ in arrays]
    return [share / addressed for share in shares], addressed


def wrong_addresses(kind: str, arrays: list[tuple[range, float]]) -> tuple[int, int]:
    """Counts the addresses that the loop cannot have loaded, and all of its addresses."""
    output([MEMLAT, "export", "memlat.mlat", "-o", "samples.csv"])
    with open("samples.csv", encoding="utf-8") as file:
        loads = [each for each in csv.DictReader(file) if each["op"] == "load" and each["address"]]
    # Only the first word of a line is linked, and the summed list's values follow the links.
    offsets = {0, 8} if kind == "summed-list" else {0} if "chase" in kind or "list" in kind else range(0, 64, 4)

    def is_possible(load: dict[str, str]) -> bool:
        address = int(load["address"], 16)
        if any(address in array for array, _ in arrays):
            return address % 64 in offsets
        return load["mapping"] not in ("", "[anon]") or not load["module"].startswith("walks") or is_variable(load)

    def is_variable(load: dict[str, str]) -> bool:
        return int(load["end"], 16) - int(load["start"], 16) < 1 << 20

    return sum(not is_possible(load) for load in loads), len(loads)


def walks(_runs: int) -> None:
    table("Loop", "Builds", "Large array", "Its loop's time", "Has an address", "Impossible addresses")
    for kind in KINDS:
        groups = {"optimised": [build("cc", WALKS, flags) for flags in BUILDS[1:]], "-O0": [build("cc", WALKS, "-O0")]}
        if kind in ("chase", "list", "gather"):
            groups["Rust"] = [build("rustc", HERE / "walks.rs", "-O")]
        for name, binaries in groups.items():
            large, truth, addressed, wrong, total = [], [], [], 0, 0
            for binary in binaries:
                arrays = record_walk([binary, kind, "512", "0", "1"])
                shares, with_address = array_shares(arrays)
                large.append(shares[0])
                truth.append(arrays[0][1] / (arrays[0][1] + arrays[1][1]))
                addressed.append(with_address)
                counts = wrong_addresses(kind, arrays)
                wrong, total = wrong + counts[0], total + counts[1]
            row(kind, name, spread(large), spread(truth), spread(addressed), f"{wrong} of {total}")


def ratio(runs: int) -> None:
    table("Loop", "First array's share", "Its loop's time")
    for kind in ["chase", "list", "gather"]:
        found, truth = [], []
        for _ in range(runs):
            arrays = record_walk([build("cc", WALKS, "-O2"), kind, "512", "512", "1.5", "0.5"])
            found.append(array_shares(arrays)[0][0])
            truth.append(arrays[0][1] / (arrays[0][1] + arrays[1][1]))
        row(kind, spread(found), spread(truth))


def time_attached(workload: "subprocess.Popen[str]") -> float:
    """Attaches to a workload that is ready, lets it go on, and returns the time that it prints."""
    recorder = [MEMLAT, "record", "-p", str(workload.pid), "--", "sh", "-c", "echo; head -n 1 >result"]
    subprocess.run(recorder, stdin=workload.stdout, stdout=workload.stdin, stderr=DEVNULL, check=True)
    return float(Path("result").read_text(encoding="utf-8"))


def record_steady(command: Command, attach: bool) -> tuple[float, Any]:
    """Records a workload once it has built its data. Returns its time per operation, and the summary."""
    started = time.monotonic()
    how = [] if attach else [MEMLAT, "record", "--"]
    with subprocess.Popen([*how, *command], stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True) as workload:
        assert workload.stdin is not None and workload.stdout is not None
        workload.stdout.readline()
        if attach:
            return time_attached(workload), report()
        ready = time.monotonic() - started
        # The recording's clock began a moment after ours.
        time.sleep(0.3)
        result, _ = workload.communicate("\n")
    return float(result), report("--where", f"time>{ready:.3f}s")


def kernels(flags: str = "-O2") -> str:
    return build("c++", HERE / "kernels.cpp", flags)


def compare(title: str, workloads: list[tuple[str, Command, int, int]], runs: int) -> None:
    """Each workload has a name, a command, and a large and a small size."""
    table(title, "Small input saves", "`memory_bound`", "Its interval", "When attached", "On the small input")
    for name, command, large, small in workloads:
        saved, found, bounds, attached, when_small = [], [], [], [], []
        for _ in range(runs):
            slow, summary = record_steady([*command, str(large), SECONDS], attach=False)
            fast, small_summary = record_steady([*command, str(small), SECONDS], attach=False)
            saved.append(1 - fast / slow)
            found.append(summary["memory_bound"])
            bounds += summary["memory_bound_interval"]
            attached.append(record_steady([*command, str(large), SECONDS], attach=True)[1]["memory_bound"])
            when_small.append(small_summary["memory_bound"])
        row(name, *map(spread, (saved, found, bounds, attached, when_small)))


def lookups(runs: int) -> None:
    workloads = [
        ("Python dict", [sys.executable, str(HERE / "python_dict.py")], 4_000_000, 1000),
        ("SQLite index", [sys.executable, str(HERE / "sqlite_index.py")], 3_000_000, 1000),
        ("`std::map`", [kernels(), "map"], 2_000_000, 1000),
        ("`std::unordered_map`", [kernels(), "unordered-map"], 5_000_000, 1000),
        ("Java HashMap", ["java", "-Xmx1500m", str(HERE / "Lookups.java")], 4_000_000, 1000),
    ]
    compare("Look-ups in", workloads, runs)


def loops(runs: int) -> None:
    plain, vectorised = kernels(), kernels("-O3 -march=native")
    workloads = [
        ("Serial sum of doubles", [plain, "sum"], 1 << 25, 1 << 14),
        ("Counting matches", [plain, "count"], 1 << 26, 1 << 15),
        ("The same, vectorised", [vectorised, "count"], 1 << 26, 1 << 15),
        ("Triad", [plain, "triad"], 1 << 24, 1 << 13),
        ("The same, vectorised", [vectorised, "triad"], 1 << 24, 1 << 13),
        ("Filling an array", [plain, "fill"], 1 << 25, 1 << 14),
        ("Random stores", [plain, "scatter"], 1 << 25, 1 << 14),
        ("Blocked matrix multiply", [plain, "multiply"], 3136, 192),
        ("Shuffled `std::list`", [plain, "list"], 1 << 20, 1 << 10),
        ("Sparse matrix times vector", [plain, "sparse-product"], 1 << 21, 1 << 11),
        ("Random walk on a graph of 12 MiB", [plain, "graph-walk"], 3 << 18, 1 << 11),
        ("Copying an array", [plain, "copy"], 1 << 24, 1 << 14),
        ("Five-point stencil", [plain, "stencil"], 4000, 150),
        ("The same, vectorised", [vectorised, "stencil"], 4000, 150),
        ("Changing an array in place, vectorised", [vectorised, "scale"], 1 << 26, 1 << 15),
        ("Dot product of integers", [plain, "dot-product"], 1 << 24, 1 << 13),
        ("`numpy.add`", [*NUMPY, "add"], 1 << 24, 1 << 15),
        ("`numpy.take`", [*NUMPY, "take"], 1 << 24, 1 << 14),
    ]
    compare("Loop", workloads, runs)


def overlaps(runs: int) -> None:
    plain = build("c++", HERE / "overlaps.cpp", "-O2")
    sizes = (1 << 25, 1 << 14)
    workloads = [
        ("A hash, then a load", [plain, "work-load-1"], *sizes),
        ("16 hashes, then a load", [plain, "work-load-16"], *sizes),
        ("A hash, then a store", [plain, "work-store-1"], *sizes),
        ("8 hashes, then a store", [plain, "work-store-8"], *sizes),
        ("A hash, then a call that stores", [plain, "work-call-1"], *sizes),
        ("8 hashes, then a call that stores", [plain, "work-call-8"], *sizes),
        ("Random loads", [plain, "load-work-0"], *sizes),
        ("A load, then 12 hashes of it", [plain, "load-work-12"], *sizes),
        ("A load, then a branch that goes either way", [plain, "branch-often"], *sizes),
        ("A load, then a branch that is rarely taken", [plain, "branch-rarely"], *sizes),
        ("Binary search", [plain, "binary-search"], *sizes),
        ("A matrix by columns", [plain, "columns"], 5000, 150),
        ("Open-addressing hash table", [plain, "open-addressing"], 1 << 23, 1 << 14),
        ("One field of 160-byte structs", [plain, "one-field"], 1 << 21, 1 << 11),
        ("Transposing a matrix", [plain, "transpose"], 3000, 150),
        ("Bloom filter", [plain, "bloom-filter"], 1 << 24, 1 << 12),
        ("Virtual calls on shuffled objects", [plain, "shapes"], 1 << 21, 1 << 10),
        ("Join through two tables", [plain, "join"], 1 << 22, 1 << 11),
        ("Moving particles of 192 bytes", [plain, "particles"], 1 << 21, 1 << 10),
        ("Writing records to their places", [plain, "reorder"], 1 << 23, 1 << 12),
        ("A pass of a radix sort", [plain, "partition"], 1 << 24, 1 << 14),
        ("`numpy.put`", [*NUMPY, "put"], 1 << 24, 1 << 14),
    ]
    compare("Strided or scattered", workloads, runs)


def unseen(runs: int) -> None:
    plain = build("c++", HERE / "held_out.cpp", "-O2")
    workloads = [
        ("Logarithms of an array", [plain, "logarithms"], 1 << 24, 1 << 14),
        ("Distances of points", [plain, "distances"], 1 << 24, 1 << 13),
        ("Automaton with a table of 16 MiB", [plain, "automaton"], 1 << 15, 1 << 6),
        ("Sums by key", [plain, "group-by"], 1 << 23, 1 << 12),
        ("`std::shuffle`", [plain, "shuffle"], 1 << 24, 1 << 14),
        ("Count-min sketch", [plain, "sketch"], 1 << 24, 1 << 13),
        ("Vector times matrix, by columns", [plain, "vector-times-matrix"], 7000, 200),
        ("Adding up random rows", [plain, "embeddings"], 1 << 21, 1 << 10),
        ("Cuckoo hash table", [plain, "cuckoo"], 1 << 23, 1 << 12),
        ("Scanning rows of 104 bytes", [plain, "row-scan"], 1 << 22, 1 << 11),
        ("Forces between neighbours", [plain, "forces"], 1 << 22, 1 << 11),
        ("Hashing shuffled strings", [plain, "strings"], 1 << 21, 1 << 11),
        ("Colours to grey", [plain, "grey"], 1 << 26, 1 << 15),
        ("Counting the commas of a text", [plain, "fields"], 1 << 28, 1 << 17),
        ("`numpy.add.at`", [*NUMPY, "add-at"], 1 << 24, 1 << 14),
        ("`numpy.cumsum`", [*NUMPY, "cumsum"], 1 << 24, 1 << 15),
        ("`numpy.less`", [*NUMPY, "less"], 1 << 24, 1 << 15),
        ("`numpy.sum`", [*NUMPY, "sum"], 1 << 24, 1 << 16),
        ("`numpy.argmax`", [*NUMPY, "argmax"], 1 << 24, 1 << 16),
        ("`numpy.sqrt`", [*NUMPY, "sqrt"], 1 << 24, 1 << 15),
        ("`numpy.copyto`, transposed", [*NUMPY, "transpose"], 3000**2, 180**2),
        ("Python's `sum` of shuffled floats", [*NUMPY, "sum-list"], 1 << 22, 1 << 13),
    ]
    compare("Not used in calibration", workloads, runs)


def controls(runs: int) -> None:
    words = random.Random(1).choices([f"{number**3:x}" for number in range(3000)], k=200_000)
    Path("small.txt").write_text(" ".join(words), encoding="utf-8")
    table("Not memory-bound", "At loads", "`memory_bound`")
    for name, script in [
        ("gzip", f"gzip -9 -c {'small.txt ' * 8}"),
        ("sha256sum", f"sha256sum {'small.txt ' * 400}"),
        ("sort", "tr ' ' '\\n' <small.txt | head -n 5000 >lines; for run in $(seq 100); do sort lines; done"),
    ]:
        at_loads, found = [], []
        for _ in range(runs):
            output([MEMLAT, "record", "--", "sh", "-c", f"({script}) >/dev/null"])
            summary = report()
            at_loads.append(sum(share for key, share in summary["cpu_time"].items() if key.endswith("_loads")))
            found.append(summary["memory_bound"])
        row(name, spread(at_loads), spread(found))


def slowdown(runs: int) -> None:
    table("Steady work", "Median slowdown", "Middle half", "Pairs")
    for name, command in [
        ("Matrix multiply, 864 KiB", [kernels(), "multiply", "192", "0.3"]),
        ("`std::map`, 1,000 entries", [kernels(), "map", "1000", "0.3"]),
        ("`std::unordered_map`, 2,000,000 entries", [kernels(), "unordered-map", "2000000", "0.3"]),
    ]:
        percents = []
        for _ in range(10 * runs):
            alone, recorded = (float(output([*how, *command]).split()[1]) for how in ([], [MEMLAT, "record", "--"]))
            percents.append(100 * (recorded / alone - 1))
        low, median, high = statistics.quantiles(percents)
        row(name, f"{median:.1f}%", f"{low:.1f}% to {high:.1f}%", str(len(percents)))


def time_growth(command: Command, how: str) -> float:
    """The seconds that a program takes to fill its heap: alone, started under the recorder, or attached to."""
    before = [MEMLAT, "record", "--"] if how == "started" else []
    with subprocess.Popen([*before, *command], stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True) as workload:
        assert workload.stdin is not None and workload.stdout is not None
        workload.stdout.readline()
        if how != "attached":
            return float(workload.communicate("\n")[0])
        return time_attached(workload)


def growth(runs: int) -> None:
    output(["go", "build", "-o", "growth", str(HERE / "growth.go")])
    output(["javac", "-d", ".", str(HERE / "Growth.java")])
    table("Growing to 8 GiB", "Alone", "Started under `record`", "Attached to", "Rounds")
    for name, command in [("Go", ["./growth", "8"]), ("JVM", ["java", "-Xmx11g", "Growth", "8"])]:
        # The first run may pay for memory that a host has yet to back.
        time_growth(command, "alone")
        ways = ["alone", "started", "attached"]
        rounds = [{how: time_growth(command, how) for how in random.sample(ways, 3)} for _ in range(10 * runs)]
        cells = [f"{statistics.median(times['alone'] for times in rounds):.1f} s"]
        for how in ways[1:]:
            percents = [100 * math.log(times[how] / times["alone"]) for times in rounds]
            margin = 2 * statistics.stdev(percents) / math.sqrt(len(percents))
            cells.append(f"{statistics.mean(percents):+.1f}% ± {margin:.1f}")
        row(name, *cells, str(len(rounds)))


def interruptions(runs: int) -> None:
    table("Spin loop", "Percent of its time interrupted")
    program = build("cc", HERE / "interruptions.c", "-O2")
    for name, how in [("alone", []), ("recorded", [MEMLAT, "record", "--"])]:
        percents = [float(output([*how, program])) for _ in range(runs)]
        row(name, f"{min(percents):.1f} to {max(percents):.1f}")


def main() -> None:
    tables = (walks, ratio, lookups, loops, overlaps, unseen, controls, slowdown, growth, interruptions)
    parts = {part.__name__: part for part in tables}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="the tables to measure; all by default")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such table: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in arguments.parts or parts:
            parts[name](arguments.runs)


if __name__ == "__main__":
    main()
