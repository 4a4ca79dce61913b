"""Queries that read what a study has collected. Previews are never among it."""

from collections.abc import Iterator, Sequence

from sqlalchemy import ColumnElement, Connection, case, func, select

from earbench.db.studies import Record
from earbench.db.tables import listeners, trials, votes

VOTE_COLUMNS = ("listener_id", "trial_id", "stimulus_id", "versus_id", "scale", "score")
_BATCH = 50_000


def _of(study_id: int) -> ColumnElement[bool]:
    return (listeners.c.study_id == study_id) & ~listeners.c.is_preview


def listeners_of(connection: Connection, study_id: int) -> Sequence[Record]:
    columns = listeners.c["id", "label", "status", "code", "arrival", "started_at", "seen_at", "use_votes"]
    return connection.execute(select(*columns).where(_of(study_id)).order_by(listeners.c.id)).all()


def headcount(connection: Connection, study_id: int) -> Sequence[Record]:
    """For each status, the number of listeners and when one of them last answered."""
    counted = select(listeners.c.status, func.count().label("listeners"), func.max(listeners.c.seen_at).label("seen"))
    return connection.execute(counted.where(_of(study_id)).group_by(listeners.c.status).order_by("status")).all()


def vote_batches(connection: Connection, study_id: int) -> Iterator[Sequence[Record]]:
    """Rows of `VOTE_COLUMNS`, a listener at a time and in the order given."""
    query = select(*votes.c[VOTE_COLUMNS]).join_from(listeners, votes).where(_of(study_id))
    return connection.execute(query.order_by(listeners.c.label, votes.c.id)).partitions(_BATCH)


def trial_tallies(connection: Connection, study_id: int, skimmed_below: float) -> Sequence[Record]:
    """For each listener and kind of trial: how many were answered, failed, and heard for less than a share."""
    query = (
        select(
            trials.c.listener_id,
            trials.c.kind,
            func.count().label("answered"),
            func.count(case((~trials.c.passed, 1))).label("failed"),
            func.count(case((trials.c.heard_share < skimmed_below, 1))).label("skimmed"),
        )
        .join_from(listeners, trials)
        .where(_of(study_id), trials.c.answered_at.is_not(None))
    )
    return connection.execute(query.group_by(trials.c.listener_id, trials.c.kind)).all()


def remarks_of(connection: Connection, study_id: int) -> Sequence[Record]:
    query = select(trials.c.id, listeners.c.label, trials.c.remark).join_from(listeners, trials)
    return connection.execute(query.where(_of(study_id), trials.c.remark.is_not(None)).order_by(trials.c.id)).all()
