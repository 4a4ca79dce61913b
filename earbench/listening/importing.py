"""Storing votes that were collected elsewhere, as a study without audio."""

import itertools
from collections.abc import Mapping
from pathlib import Path

from earbench.db import studies
from earbench.db.database import database
from earbench.listening.methods import LOW_ANCHOR, MID_ANCHOR
from earbench.listening.study import Design, Settings, Study, add_study, check_new_name, find_study
from earbench.listening.vote_files import read_votes

_RESERVED = {"reference": "reference", LOW_ANCHOR: "anchor", MID_ANCHOR: "anchor"}  # webMUSHRA's names, and their roles
_BATCH = 50_000


def import_votes(
    name: str,
    file: Path,
    columns: Mapping[str, str] | None = None,
    method: str | None = None,
    where: Mapping[str, str] | None = None,
) -> Study:
    """All of the file is stored, or none of it. Nobody is excluded until screening is turned on."""
    check_new_name(name)
    read = read_votes(file, columns or {}, method, where or {})
    votes = read.votes
    listeners, systems, clips, rivals = (votes[key].tolist() for key in ("listener", "system", "clip", "versus"))
    played = itertools.chain(zip(systems, clips, strict=True), zip(rivals, clips, strict=True))
    stimuli = [(system, clip) for system, clip in dict.fromkeys(played) if system]
    roles = {system: _RESERVED.get(system.lower(), "system") for system, _ in stimuli}
    reference = next((system for system, role in roles.items() if role == "reference"), None)
    report = [f"Read {len(votes):,} {read.method.title} votes by {len(set(listeners))} listeners.", *read.notes]
    design = Design(list(roles), len(set(clips)), reference=reference, report=report, own_scale=read.own_scale)

    with database().writing() as connection:
        study_id = add_study(connection, name, read.method, design, Settings(), is_imported=True)
        rows = [{"role": roles[s], "system": s, "clip": clip, "tags": read.tags.get(clip, {})} for s, clip in stimuli]
        studies.add_stimuli(connection, study_id, rows)
        ids = {(row.system, row.clip): row.id for row in studies.stimuli_of(connection, study_id)}
        people = studies.add_imported_listeners(connection, study_id, list(dict.fromkeys(listeners)))
        all_votes = (
            {"listener_id": people[listener], "stimulus_id": ids[system, clip], "versus_id": ids.get((rival, clip))}
            | {"scale": scale, "score": score}
            for listener, system, clip, rival, scale, score in zip(
                listeners, systems, clips, rivals, votes["scale"].tolist(), votes["score"].tolist(), strict=True
            )
        )
        while batch := list(itertools.islice(all_votes, _BATCH)):
            studies.add_votes(connection, batch)
    return find_study(name)
