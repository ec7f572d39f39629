"""Looks up random keys in a dict. Arguments: entries, seconds."""

import sys
import time

BATCH = 100_000


def look_up(table: dict[int, int], state: int) -> int:
    size, total = len(table), 0
    for _ in range(BATCH):
        state = (state * 1103515245 + 12345) & 0x3FFFFFFF
        total += table[state % size * 7919]
    return state


def main() -> None:
    table = {key * 7919: key + 1000 for key in range(int(sys.argv[1]))}
    print("ready", flush=True)
    sys.stdin.readline()
    start, state, done = time.thread_time(), 1, 0
    while time.thread_time() - start < float(sys.argv[2]):
        state = look_up(table, state)
        done += BATCH
    print((time.thread_time() - start) / done)


main()
