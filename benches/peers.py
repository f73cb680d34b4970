"""Counts a file's lines, or one field of them, in ClickHouse or DuckDB with no memory limit.

Usage: peers.py chdb|duckdb FILE [FIELD]

Prints the seconds of the query alone, then the hundred highest counts, one a line.
"""

import sys
import time


def quoted(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def top_counts(table: str, key: str) -> str:
    return f"SELECT count(*) AS n FROM {table} GROUP BY {key} ORDER BY n DESC LIMIT 100"


def in_clickhouse(path: str, field: str) -> tuple[float, list[str]]:
    import chdb.session

    key = f"splitByChar(' ', line, {field})[{field}]" if field else "line"
    session = chdb.session.Session()
    session.query("SELECT 1")
    start = time.perf_counter()
    result = session.query(top_counts(f"file({quoted(path)}, LineAsString)", key), "TSV")
    return time.perf_counter() - start, result.bytes().decode().split()


def in_duckdb(path: str, field: str) -> tuple[float, list[str]]:
    import duckdb

    key = f"split_part(line, ' ', {field})" if field else "line"
    # One column, and nothing that could split or quote a line.
    options = "auto_detect = false, header = false, delim = '\x01', quote = '', escape = ''"
    table = f"read_csv({quoted(path)}, columns = {{line: 'VARCHAR'}}, {options})"
    connection = duckdb.connect(config={"preserve_insertion_order": False})
    connection.execute("SET enable_progress_bar = false")
    start = time.perf_counter()
    rows = connection.execute(top_counts(table, key)).fetchall()
    return time.perf_counter() - start, [str(row[0]) for row in rows]


def main(engine: str, path: str, field: str = "") -> None:
    seconds, counts = {"chdb": in_clickhouse, "duckdb": in_duckdb}[engine](path, field)
    print(seconds, *counts, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
