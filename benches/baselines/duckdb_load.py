#!/usr/bin/env python3
"""Baseline: DuckDB loads a CSV file into a durable table. duckdb_load.py FILE

It builds no index and looks for no duplicate id. Prints the seconds that it took.
"""
import json
import sys
import tempfile
import time
from pathlib import Path

import duckdb


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        start_time = time.monotonic()
        with duckdb.connect(Path(directory) / "plain.duckdb") as db:
            db.execute("set enable_progress_bar = false")
            db.execute("create table payment as select * from read_csv(?)", [sys.argv[1]])
        print(json.dumps({"load_seconds": time.monotonic() - start_time}))


if __name__ == "__main__":
    main()
