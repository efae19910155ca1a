"""The most that this machine does with no product in the way."""

import sys
import time
from collections.abc import Iterable, Sequence
from wsgiref.types import StartResponse, WSGIEnvironment

import psycopg

BODY = b"x" * 32 * 1024
GRANIAN = (sys.executable, "-m", "granian", "--interface=wsgi", "--blocking-threads=1")


def bare(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
    start("200 OK", [("Content-Type", "application/json")])
    return [BODY]


def deduplicating_inserts(url: str, batches: Sequence[Sequence[dict]]) -> float:
    """Rows a second, by COPY into a staging table and an insert that skips known ids."""
    columns = "id text, time float8, model text, fresh int, read int, written int, output int"
    texts = ["".join(map(_copy_line, batch)) for batch in batches]
    with psycopg.connect(url) as database:
        database.execute(f"CREATE TABLE bare ({columns}, PRIMARY KEY (id))")
        database.execute("CREATE TEMP TABLE staging (LIKE bare) ON COMMIT DELETE ROWS")
        start = time.perf_counter()
        for text in texts:
            with database.cursor().copy("COPY staging FROM STDIN") as copy:
                copy.write(text)
            database.execute("INSERT INTO bare SELECT * FROM staging ON CONFLICT DO NOTHING")
            database.commit()
        elapsed = time.perf_counter() - start
        database.execute("DROP TABLE bare")
    return sum(map(len, batches)) / elapsed


def _copy_line(event: dict) -> str:
    values = (event["id"], event["time"], event["model"], *event["usage"].values())
    return "\t".join(map(str, values)) + "\n"
