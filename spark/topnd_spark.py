"""The exact top N of a fleet's exports, or of raw logs, on Apache Spark.

Rows are printed as `topnd top -o tsv` prints them. Keys stay bytes from end to end.
"""

import argparse
import base64
import contextlib
import itertools
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
from pyspark import Accumulator, SparkFiles
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

EXPORT_FORMAT = 1
# Both modes give these columns. `sum` is null where rows are ranked by count.
AMOUNTS = "key binary, count long, sum decimal(38, 9)"
ARROW_AMOUNTS = pa.schema(
    [("key", pa.binary()), ("count", pa.int64()), ("sum", pa.decimal128(38, 9))]
)
BOM = b"\xef\xbb\xbf"
# How files begin that Spark would split into lines without decoding them.
NOT_TEXT = {
    b"\xff\xfe": "UTF-16 or UTF-32",
    b"\xfe\xff": "UTF-16",
    b"\x1f\x8b": "gzip without the suffix .gz",
    b"\x28\xb5\x2f\xfd": "zstd that this Spark does not unpack",
    b"\xfd7zXZ\x00": "xz",
    b"PK\x03\x04": "a zip archive",
}
SPLIT_TABLE = "a CSV file must fit one partition: raise spark.sql.files.maxPartitionBytes"


def read_exports(spark: SparkSession, args: argparse.Namespace) -> DataFrame:
    """One directory holds one file for each day and host, so no count is there twice."""
    columns = f"{AMOUNTS}, definition string, format_version int, day string, host string"
    reader = spark.read.schema(columns).option("pathGlobFilter", "counts.parquet")
    rows = reader.parquet(f"{args.dir}/view={args.view}")
    day = F.col("day")
    if args.since:
        rows = rows.where((day >= str(args.since)) | (day == "all"))
    if args.until:
        rows = rows.where((day < str(args.until)) | (day == "all"))

    kinds = rows.groupBy("format_version", "definition").agg(
        F.min("host").alias("host"), F.max("day").alias("day")
    )
    found = kinds.collect()
    for kind in found:
        if kind.format_version != EXPORT_FORMAT:
            sys.exit(f"the host {kind.host} has a file that is no export of format {EXPORT_FORMAT}")
        if kind.day == "all" and (args.since or args.until):
            sys.exit(f"the view `{args.view}` keeps only totals on the host {kind.host}")
    if len(found) > 1:
        named = ", and ".join(f"`{kind.definition}` on the host {kind.host}" for kind in found)
        sys.exit(f"the view `{args.view}` has definitions that cannot be added up: {named}")
    return rows


def read_lines(spark: SparkSession, paths: list[str]) -> DataFrame:
    """Each `line` without its LF. A partition is one `piece` of one file, told in its first row."""
    # At this cost, no second file is ever packed into a partition.
    spark.conf.set("spark.sql.files.openCostInBytes", 1 << 40)
    spark.conf.unset("spark.sql.files.maxPartitionNum")
    # Spark holds text as the bytes that it read, so the cast changes none of them.
    text = spark.read.text(paths, lineSep="\n").select(
        F.col("value").cast("binary").alias("line"),
        "_metadata",
        (F.monotonically_increasing_id() % (1 << 33) == 0).alias("is_first"),
    )
    line, file = F.col("line"), F.col("_metadata")
    problem = F.when(
        (F.length(line) == file.file_size) & F.decode(line, "ISO-8859-1").rlike("(?s)\r."),
        "text whose lines end with CR alone",
    )
    for magic, name in NOT_TEXT.items():
        problem = problem.when(F.startswith(line, F.lit(magic)), name)
    refusal = F.raise_error(F.concat(file.file_path, F.lit(" is "), problem, F.lit(": convert it")))
    is_refused = F.col("is_first") & (file.file_block_start == 0) & problem.isNotNull()
    piece = F.struct(
        file.file_path.alias("path"),
        file.file_block_start.alias("start"),
        (file.file_block_length == file.file_size).alias("is_whole"),
    )
    return text.select(
        F.when(is_refused, refusal).otherwise(line).alias("line"),
        F.when(F.col("is_first"), piece).alias("piece"),
    )


def as_text(lines: DataFrame) -> DataFrame:
    """One column of lines with their LF, the first of a partition led by its `piece` as JSON.

    Spark measures every column of an Arrow batch after every row, which costs more than counting.
    """
    line = F.concat("line", F.lit(b"\n"))
    led = F.concat(F.to_json("piece").cast("binary"), F.lit(b"\n"), line)
    return lines.select(F.when(F.isnull("piece"), line).otherwise(led).alias("line"))


def joined(batch: pa.RecordBatch) -> bytes:
    """The lines of a batch, which Arrow holds end to end."""
    lines = batch.column("line").cast(pa.large_binary())
    _, offsets, data = lines.buffers()
    ends = memoryview(offsets).cast("q")
    return bytes(data[ends[lines.offset] : ends[lines.offset + len(lines)]])


def parse_rows(output: IO[bytes]) -> Iterator[pa.RecordBatch]:
    """Reads `-o json`, which has a row a line and, unlike TSV, no key that can forge one."""
    while lines := output.readlines(1 << 20):
        text = b"".join(line for line in lines if line.startswith(b'{"key"'))
        rows: list[dict[str, Any]] = json.loads(b"[%b]" % text.rstrip(b",\n"), parse_float=Decimal)
        keys = [
            base64.b64decode(row["keyBase64"]) if "keyBase64" in row else row["key"].encode()
            for row in rows
        ]
        counts, sums = [row["count"] for row in rows], [row.get("sum") for row in rows]
        yield pa.record_batch([keys, counts, sums], schema=ARROW_AMOUNTS)


def combine(
    batches: Iterable[pa.RecordBatch], binary: str, options: list[str], rejected: Accumulator[int]
) -> Iterator[pa.RecordBatch]:
    """Pipes one partition through `topnd top --all`."""
    batches = iter(batches)
    if (first := next(batches, None)) is None:
        return
    lead, _, text = joined(first).partition(b"\n")
    piece = json.loads(lead)
    shipped = Path(SparkFiles.get(binary))
    top = [str(shipped) if shipped.is_file() else binary, "top", *options]
    # After a BOM, topnd takes no bytes from the middle of a file for a BOM or an archive's magic.
    opening = (BOM if piece["start"] else b"") + text
    if not piece["is_whole"] and not piece["start"]:
        sample = subprocess.run([*top, "--sample", "-n1", "-"], input=opening, capture_output=True)
        if b"read as csv" in sample.stdout.partition(b"\n")[0].lower():
            raise RuntimeError(f"{piece['path']}: {SPLIT_TABLE}")

    with tempfile.NamedTemporaryFile() as report, tempfile.TemporaryFile() as messages:
        command = [*top, "--all", "-o", "json", "--report", report.name, "-"]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=messages) as topnd:
            assert topnd.stdin and topnd.stdout
            # topnd prints nothing before the end of its input. If it stops early, it says why.
            with contextlib.suppress(BrokenPipeError), topnd.stdin:
                topnd.stdin.writelines(itertools.chain([opening], map(joined, batches)))
            yield from parse_rows(topnd.stdout)
        where = f"{piece['path']} from byte {piece['start']}"
        if topnd.returncode != 0:
            messages.seek(0)
            said = messages.read().decode(errors="replace").strip()
            hint = f" (note that {SPLIT_TABLE})" if piece["start"] else ""
            raise RuntimeError(f"topnd ended with {topnd.returncode} on {where}: {said}{hint}")
        read = json.load(report)
    if len(read["files"]) > 1:
        raise RuntimeError("the options after -- name a file, which every partition would count")
    rejected.add(read["tallies"]["rejected"])


def keys_without_combiner(lines: DataFrame, fields: list[int]) -> DataFrame:
    """Whole lines or numbered fields, by Spark alone. Blank and short lines have no key."""
    line = F.col("line")
    key = F.when(F.endswith(line, F.lit(b"\r")), F.substr(line, F.lit(1), F.length(line) - 1))
    key = key.otherwise(line)
    if fields:
        # ISO-8859-1 gives every byte a character of its own.
        text = F.decode(key, "ISO-8859-1")

        def field(number: int) -> Column:
            pattern = rf"^[ \t]*+(?:[^ \t]++[ \t]++){{{number - 1}}}([^ \t]+)"
            return F.nullif(F.regexp_extract(text, pattern, 1), F.lit(""))

        parts = [part for number in fields for part in (F.lit(" "), field(number))]
        key = F.encode(F.concat(*parts[1:]), "ISO-8859-1")
    no_sum = F.lit(None).cast("decimal(38, 9)")
    return lines.select(key.alias("key"), F.lit(1).alias("count"), no_sum.alias("sum"))


def rank(amounts: DataFrame, number: int, skips_empty: bool) -> Iterator[bytes]:
    """Ties go to the lesser key, byte by byte, as in topnd."""
    totals = amounts.groupBy("key").agg(F.sum("count").alias("count"), F.sum("sum").alias("sum"))
    if skips_empty:
        # Tested on `count` too, or Spark would move the test down and work each key out twice.
        totals = totals.where(F.when(F.length("key") > 0, F.col("count")).isNotNull())
    order = [F.coalesce("sum", "count").desc(), F.col("key")]
    for key, count, total in totals.orderBy(*order).limit(number).collect():
        shown = "" if total is None else f"{total:.9f}".rstrip("0").rstrip(".") + "\t"
        yield f"{shown}{count}\t".encode() + bytes(key) + b"\n"


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def field_list(text: str) -> list[int]:
    return [positive(number) for number in text.split(",")]


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    modes = parser.add_subparsers(dest="mode", required=True)
    exports = modes.add_parser("exports", help="add up what `topnd export` wrote")
    exports.add_argument("dir", metavar="DIR")
    exports.add_argument("--view", default="default", metavar="NAME")
    for flag, meaning in [("--since", "the first UTC day"), ("--until", "the day after the last")]:
        exports.add_argument(flag, type=date.fromisoformat, metavar="DATE", help=meaning)
    raw = modes.add_parser("raw", help="count logs", epilog="Options after -- go to `topnd top`.")
    raw.add_argument("paths", nargs="+", metavar="PATH")
    raw.add_argument("--topnd", default="topnd", metavar="FILE", help="the executors' binary")
    raw.add_argument("--no-combiner", action="store_true", help="count by Spark alone")
    for mode in (exports, raw):
        mode.add_argument("-n", "--number", type=positive, default=10, metavar="N")
        mode.add_argument("--to", type=Path, metavar="FILE", help="write the rows to this file")

    end = words.index("--") if "--" in words else len(words)
    args = parser.parse_args(words[:end])
    args.options = words[end + 1 :]
    if args.mode == "exports" and args.options:
        parser.error("exports have their keys already: only `raw` takes options after --")
    if args.mode == "raw" and args.no_combiner:
        plain = argparse.ArgumentParser(prog="--no-combiner --", add_help=False)
        plain.add_argument("-f", "--fields", type=field_list, action="extend", default=[])
        args.fields = plain.parse_args(args.options).fields
    return args


def main() -> None:
    args = parse_arguments(sys.argv[1:])
    with SparkSession.builder.appName("topnd").getOrCreate() as spark:
        # An overflow must fail the job, and not become null.
        spark.conf.set("spark.sql.ansi.enabled", "true")
        rejected = spark.sparkContext.accumulator(0)
        is_plain = args.mode == "raw" and args.no_combiner
        if args.mode == "exports":
            amounts = read_exports(spark, args)
        elif is_plain:
            amounts = keys_without_combiner(read_lines(spark, args.paths), args.fields)
        else:
            amounts = as_text(read_lines(spark, args.paths)).mapInArrow(
                lambda batches: combine(batches, args.topnd, args.options, rejected), AMOUNTS
            )
        rows = b"".join(rank(amounts, args.number, skips_empty=is_plain))
    if rejected.value:
        print(f"warning: topnd rejected {rejected.value} lines", file=sys.stderr)
    (args.to.write_bytes if args.to else sys.stdout.buffer.write)(rows)


if __name__ == "__main__":
    main()
