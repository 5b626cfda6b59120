"""A position in the change feed: a PostgreSQL snapshot and the database that it belongs to."""

# ruff: noqa: S608 - statements are built from constants, never from input

from dataclasses import dataclass
from functools import cached_property

from recommender.services.db.server import SERVER_RUN_ID

# A select list for `FeedPosition`. Transaction ids compare only within one cluster, and a time
# shift changes every row, so the origin identifies both.
POSITION_COLUMNS = f"""
    concat_ws('.',
        (SELECT system_identifier FROM pg_control_system()),
        'recommender_event'::regclass::oid,
        (SELECT nullif(time_offset, 0) FROM recommender_site)),
    pg_current_snapshot()::text || ':' || {SERVER_RUN_ID}"""

# Rows restored from a dump keep the ids of another cluster, which this one may have yet to reach.
IS_TXID_REACHED = "txid < (SELECT pg_snapshot_xmax(pg_current_snapshot()))"
# Once it has, they differ from new rows in that they were inserted before the txid that they name.
IS_TXID_LOCAL = "age(xmin) <= age(txid::xid)"


def build_max_txid_query(table: str) -> str:
    """Return a query for the greatest txid in `table` that this cluster has reached."""
    return f"SELECT max(txid)::text FROM {table} WHERE {IS_TXID_REACHED}"


@dataclass(frozen=True)
class FeedPosition:
    origin: str
    snapshot: str  # xmin:xmax:running,running:server_run_id

    def __str__(self) -> str:
        return f"{self.origin}/{self.snapshot}"

    @classmethod
    def parse(cls, cursor: str) -> FeedPosition:
        origin, _, snapshot = cursor.partition("/")
        return cls(origin, snapshot)

    def can_advance_to(self, other: FeedPosition) -> bool:
        """Return False if commits may have been lost, or times shifted, before `other`."""
        return (
            other.origin == self.origin
            and other.xmax >= self.xmax
            and self.server_run_id in ("", other.server_run_id)
        )

    @classmethod
    def parse_stored(cls, cursor: str) -> FeedPosition:
        """Parse a `cursor` that was just read from a row, and so is valid on this server.

        The row was committed after all that its snapshot saw, and a failover or a crash loses only
        the latest commits. A cursor in memory has no such proof.
        """
        position = cls.parse(cursor)
        return cls(position.origin, ":".join(position.snapshot.split(":")[:3]))

    @property
    def server_run_id(self) -> str:
        return "".join(self.snapshot.split(":")[3:])

    @cached_property
    def xmax(self) -> int:
        """No transaction from this id on had finished."""
        return int(self.snapshot.split(":")[1])

    @cached_property
    def running_txids(self) -> frozenset[int]:
        """The earlier transactions that had not finished either."""
        return frozenset(int(txid) for txid in self.snapshot.split(":")[2].split(",") if txid)
