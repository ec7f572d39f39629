"""Looks up random keys in an index of an SQLite database in memory. Arguments: rows, seconds."""

import sqlite3
import sys
import time

BATCH = 50_000
COUNT = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < ?1)"


def main() -> None:
    rows = int(sys.argv[1])
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t(key INTEGER, value INTEGER, filler TEXT)")
    database.execute(f"{COUNT} INSERT INTO t SELECT i, i, printf('%080d', i) FROM n", [rows])
    database.execute("CREATE INDEX by_key ON t(key)")
    query = f"{COUNT} SELECT sum((SELECT value FROM t WHERE key = (i + ?3) * 2654435761 % ?2)) FROM n"
    print("ready", flush=True)
    sys.stdin.readline()
    start, done = time.thread_time(), 0
    while time.thread_time() - start < float(sys.argv[2]):
        database.execute(query, [BATCH, rows, done]).fetchall()
        done += BATCH
    print((time.thread_time() - start) / done)


main()
