"""Repeats one numpy call. Arguments: its name below, elements, seconds."""

import importlib
import math
import random
import sys
import time
from collections.abc import Callable


def main() -> None:
    # Imported by name, so that checking the types needs no numpy.
    numpy = importlib.import_module("numpy")
    size = int(sys.argv[2])
    values, results = numpy.ones(size), numpy.ones(size)
    indexes = numpy.random.default_rng(1).integers(size, size=size)
    mask, side = numpy.ones(size, dtype=bool), math.isqrt(size)
    floats = values.tolist() if sys.argv[1] == "sum-list" else []
    random.shuffle(floats)
    calls: dict[str, Callable[[], object]] = {
        "take": lambda: numpy.take(values, indexes, out=results, mode="clip"),
        "put": lambda: numpy.put(results, indexes, values, mode="clip"),
        "add": lambda: numpy.add(values, results, out=results),
        "add-at": lambda: numpy.add.at(results, indexes, values),
        "cumsum": lambda: numpy.cumsum(values, out=results),
        "less": lambda: numpy.less(values, results, out=mask),
        "sum": values.sum,
        "argmax": values.argmax,
        "sqrt": lambda: numpy.sqrt(values, out=results),
        "transpose": lambda: numpy.copyto(results.reshape(side, side), values.reshape(side, side).T),
        "sum-list": lambda: sum(floats),
    }
    print("ready", flush=True)
    sys.stdin.readline()
    start, done = time.thread_time(), 0
    while time.thread_time() - start < float(sys.argv[3]):
        calls[sys.argv[1]]()
        done += size
    print((time.thread_time() - start) / done)


main()
