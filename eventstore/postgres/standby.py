"""Keeping a commit out of sight until the synchronous standbys have it.

PostgreSQL shows a commit once its wait for them has ended, also if a cancellation, a terminated
session or a restart ended it. A failover would then take back what had been shown. So where the
server has such standbys, an append also leaves a mark with the position before it, and no reader
looks past the mark. It is taken away by whoever has seen a commit confirmed that is no older.
"""

from typing import TYPE_CHECKING

from rota.eventstore.checks import LARGEST_INTEGER
from rota.eventstore.contract import UNCONFIRMED_ROW
from rota.eventstore.postgres import sql

if TYPE_CHECKING:
    from rota.eventstore.postgres.connection import Connection

_HAS_STANDBYS = "current_setting('synchronous_standby_names') <> ''"
_MARK_ROW = f"rota.heartbeats WHERE name = '{UNCONFIRMED_ROW}'"
_MARK = f"SELECT time_us FROM {_MARK_ROW}"
_PUT = f"INSERT INTO rota.heartbeats SELECT '{UNCONFIRMED_ROW}', $1::bigint"
_OR_REPLACE = "ON CONFLICT (name) DO UPDATE SET time_us = excluded.time_us"

PUT_MARK = f"{_PUT} WHERE {_HAS_STANDBYS} {_OR_REPLACE}"

APPEND = f"""
WITH tried AS ({sql.APPEND} AS appended, {_HAS_STANDBYS} AS has_standbys),
marked AS ({_PUT} FROM tried WHERE appended AND has_standbys AND $3 IS NOT NULL {_OR_REPLACE})
SELECT appended, has_standbys FROM tried
"""

_UNMARK = f"""
WITH gone AS (DELETE FROM {_MARK_ROW} AND time_us = $1 RETURNING true)
SELECT pg_notify('{sql.CHANNEL}', '') FROM gone
"""


def last_shown(limit: str, shown: str) -> str:
    """SQL for the last position up to `limit` that may be read. What was `shown` once stays so."""
    mark = f"{_MARK_ROW} AND ({_HAS_STANDBYS} OR pg_is_in_recovery())"
    return f"least({limit}, (SELECT greatest(time_us, {shown}) FROM {mark}))"


TIP = f"""
SELECT salt, position, hash, ({_MARK}) FROM rota.store LEFT JOIN (
    SELECT position, hash FROM rota.entries
    WHERE position <= {last_shown(str(LARGEST_INTEGER), "$1")} ORDER BY position DESC LIMIT 1
) AS tip ON true
"""


async def unmark(db: "Connection", mark: int) -> None:
    """This waits for the standbys too, so that one that is promoted hides nothing acknowledged."""
    await db.rows(_UNMARK, mark)


async def confirm(db: "Connection") -> None:
    """Return once all that is committed is confirmed, and shown."""
    if (mark := await db.value(_MARK)) is not None:
        # Locking a row writes to the WAL, and a standby confirms the WAL in order.
        await db.rows("SELECT FROM rota.store FOR UPDATE")
        await unmark(db, mark)
