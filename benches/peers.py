"""Asks ClickHouse or DuckDB what a benchmark asks topnd, with no memory limit.

Usage: peers.py chdb|duckdb FILE QUESTION

Prints the seconds of the query alone, then the hundred highest figures, one a line.
"""

import sys
import time

# For each question, the figure and the key: first in ClickHouse, then in DuckDB.
QUESTIONS = {
    "line": [("count(*)", "line")] * 2,
    "path": [
        ("count(*)", "splitByChar(' ', line, 7)[7]"),
        ("count(*)", "split_part(line, ' ', 7)"),
    ],
    # ClickHouse has no quantile by nearest rank, so it sorts each key's values.
    "p99": [
        (
            "arraySort(groupArray(toFloat64(splitByChar(' ', line)[-1])))"
            "[toUInt64(intDiv(count(*) * 99 + 99, 100))]",
            "splitByChar('/', splitByChar(' ', line, 7)[7])[3]",
        ),
        (
            "quantile_disc(split_part(line, ' ', -1)::DOUBLE, 0.99)",
            "split_part(split_part(line, ' ', 7), '/', 3)",
        ),
    ],
    "distinct": [
        ("uniqExact(splitByChar(' ', line, 7)[7])", "splitByChar(' ', line, 1)[1]"),
        ("count(DISTINCT split_part(line, ' ', 7))", "split_part(line, ' ', 1)"),
    ],
}


def quoted(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def top(table: str, figure: str, key: str) -> str:
    return f"SELECT {figure} AS n FROM {table} GROUP BY {key} ORDER BY n DESC LIMIT 100"


def in_clickhouse(path: str, question: str) -> tuple[float, list[str]]:
    import chdb.session

    query = top(f"file({quoted(path)}, LineAsString)", *QUESTIONS[question][0])
    session = chdb.session.Session()
    session.query("SELECT 1")
    start = time.perf_counter()
    result = session.query(query, "TSV")
    return time.perf_counter() - start, result.bytes().decode().split()


def in_duckdb(path: str, question: str) -> tuple[float, list[str]]:
    import duckdb

    # One column, and nothing that could split or quote a line.
    options = "auto_detect = false, header = false, delim = '\x01', quote = '', escape = ''"
    table = f"read_csv({quoted(path)}, columns = {{line: 'VARCHAR'}}, {options})"
    connection = duckdb.connect(config={"preserve_insertion_order": False})
    connection.execute("SET enable_progress_bar = false")
    start = time.perf_counter()
    rows = connection.execute(top(table, *QUESTIONS[question][1])).fetchall()
    return time.perf_counter() - start, [str(row[0]) for row in rows]


def main(engine: str, path: str, question: str) -> None:
    seconds, figures = {"chdb": in_clickhouse, "duckdb": in_duckdb}[engine](path, question)
    print(seconds, *figures, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
