"""Runs one SQL statement in DuckDB, and writes the seconds that it took to standard error."""

import sys
import time

import duckdb

connection = duckdb.connect()
connection.execute("set enable_progress_bar = false")
started = time.perf_counter()
connection.execute(sys.argv[1]).fetchall()
print(time.perf_counter() - started, file=sys.stderr)
