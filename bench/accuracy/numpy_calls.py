"""Repeats one numpy call. Arguments: take, put or add, elements, seconds."""

import importlib
import sys
import time


def main() -> None:
    # Imported by name, so that checking the types needs no numpy.
    numpy = importlib.import_module("numpy")
    size = int(sys.argv[2])
    values, results = numpy.ones(size), numpy.ones(size)
    indexes = numpy.random.default_rng(1).integers(size, size=size)
    print("ready", flush=True)
    sys.stdin.readline()
    start, done = time.thread_time(), 0
    while time.thread_time() - start < float(sys.argv[3]):
        if sys.argv[1] == "take":
            numpy.take(values, indexes, out=results, mode="clip")
        elif sys.argv[1] == "put":
            numpy.put(results, indexes, values, mode="clip")
        else:
            numpy.add(values, results, out=results)
        done += size
    print((time.thread_time() - start) / done)


main()
