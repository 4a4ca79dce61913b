"""Scores that were already computed, by a hash of everything that they depend on.

They have a SQLite file of their own, which may be deleted at any time.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import JSON, URL, Column, Connection, MetaData, String, Table, create_engine, exc, select
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.schema import CreateTable

from earbench.audio.errors import InputError
from earbench.audio.home import home

Record = dict[str, Any]

MAX_RECORDS = 5_000_000  # about 1 GB; a record is one metric of one output
_DROP_OLDEST = "DELETE FROM scores WHERE rowid <= (SELECT max(rowid) FROM scores) - ?"
_SCORES = Table("scores", MetaData(), Column("key", String, primary_key=True), Column("record", JSON, nullable=False))


class ScoreCache:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, keys: Sequence[str]) -> dict[str, Record]:
        return {row.key: row.record for row in self._connection.execute(select(_SCORES).where(_SCORES.c.key.in_(keys)))}

    def put(self, records: Mapping[str, Record]) -> None:
        """Stored at once, so that a killed run loses only the clips in hand."""
        rows = [{"key": key, "record": record} for key, record in records.items()]
        self._connection.execute(insert(_SCORES).on_conflict_do_nothing(), rows)


@contextmanager
def score_cache() -> Iterator[ScoreCache]:
    file = home() / "scores.sqlite"
    file.parent.mkdir(parents=True, exist_ok=True)
    url = URL.create("sqlite", database=str(file))
    engine = create_engine(url, isolation_level="AUTOCOMMIT", connect_args={"timeout": 60, "check_same_thread": False})
    try:
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            connection.exec_driver_sql("PRAGMA synchronous=NORMAL")
            connection.execute(CreateTable(_SCORES, if_not_exists=True))
            connection.exec_driver_sql(_DROP_OLDEST, (MAX_RECORDS,))
            yield ScoreCache(connection)
    except exc.DBAPIError as error:
        raise InputError(
            f"{file} cannot be used: {error.orig}. It holds only cached scores, and may be deleted"
        ) from error
    finally:
        engine.dispose()
