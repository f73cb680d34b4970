"""Asks ClickHouse or DuckDB what a benchmark asks topnd, with no memory limit.

Usage: peers.py chdb|duckdb FILE QUESTION

FILE may be a glob. Prints the seconds of the query alone, then the hundred highest figures, one a
line.
"""

import sys
import time
from typing import NamedTuple


class Query(NamedTuple):
    key: str
    figure: str = "count(*)"
    # Without one, the files are read as one column of lines.
    table: str = ""

    def sql(self, path: str, lines: str) -> str:
        table = (self.table or lines).replace("FILES", "'{}'".format(path.replace("'", "''")))
        return (
            f"SELECT {self.figure} AS n FROM {table} GROUP BY {self.key} ORDER BY n DESC LIMIT 100"
        )


CLICKHOUSE_PATH = "splitByChar(' ', line, 7)[7]"
CLICKHOUSE = {
    "line": Query("line"),
    "path": Query(CLICKHOUSE_PATH),
    "regex": Query(r"""extract(line, '"GET (\\S+)')"""),
    "csv": Query("path", table="file(FILES, CSVWithNames, 'path String')"),
    "json": Query("request.path", table="file(FILES, JSONEachRow, 'request Tuple(path String)')"),
    # A level just under 0.99 gives the nearest rank also where 99% of the values is a whole number.
    "p99": Query(
        f"substringIndex({CLICKHOUSE_PATH}, '/', 3)",
        "quantileExact(0.989999999)(toUInt32(toDecimal64(substringIndex(line, ' ', -1), 3) * 1000))"
        " / 1000",
    ),
    "distinct": Query("splitByChar(' ', line, 1)[1]", f"uniqExact({CLICKHOUSE_PATH})"),
}

DUCKDB_PATH = "split_part(line, ' ', 7)"
DUCKDB = {
    "line": Query("line"),
    "path": Query(DUCKDB_PATH),
    "regex": Query(r"""regexp_extract(line, '"GET (\S+)', 1)"""),
    "csv": Query("path", table="read_csv(FILES)"),
    "json": Query(
        "request.path", table="read_ndjson(FILES, columns = {request: 'STRUCT(path VARCHAR)'})"
    ),
    "p99": Query(
        f"split_part({DUCKDB_PATH}, '/', 3)",
        "quantile_disc(split_part(line, ' ', -1)::DECIMAL(9, 3), 0.99)",
    ),
    "distinct": Query("split_part(line, ' ', 1)", f"count(DISTINCT {DUCKDB_PATH})"),
}


def in_clickhouse(path: str, question: str) -> tuple[float, list[str]]:
    import chdb.session

    query = CLICKHOUSE[question].sql(path, "file(FILES, LineAsString)")
    session = chdb.session.Session()
    session.query("SELECT 1")
    start = time.perf_counter()
    result = session.query(query, "TSV")
    return time.perf_counter() - start, result.bytes().decode().split()


def in_duckdb(path: str, question: str) -> tuple[float, list[str]]:
    import duckdb

    # One column, and nothing that could split or quote a line.
    options = "auto_detect = false, header = false, delim = '\x01', quote = '', escape = ''"
    query = DUCKDB[question].sql(path, f"read_csv(FILES, columns = {{line: 'VARCHAR'}}, {options})")
    connection = duckdb.connect(config={"preserve_insertion_order": False})
    connection.execute("SET enable_progress_bar = false")
    start = time.perf_counter()
    rows = connection.execute(query).fetchall()
    return time.perf_counter() - start, [str(row[0]) for row in rows]


def main(engine: str, path: str, question: str) -> None:
    seconds, figures = {"chdb": in_clickhouse, "duckdb": in_duckdb}[engine](path, question)
    print(seconds, *figures, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
