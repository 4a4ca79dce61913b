"""From scores by clip to means, paired differences and breakdowns."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Mapping
from statistics import median
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from earbench.audio.errors import InputError
from earbench.evalsets.spelling import value_key
from earbench.metrics.base import Column
from earbench.metrics.catalogue import Scores, columns_of
from earbench.stats.intervals import ALPHA, Estimate, holm, mean_of, paired_difference

if TYPE_CHECKING:
    from earbench.lab.evaluate import Evaluation

Key = TypeVar("Key", bound=Hashable)
_MAX_TAG_VALUES = 30  # a tag with more, such as a speaker's name, makes no useful table


def comparable(rows: Mapping[str, Mapping[Key, Scores]], column: Column) -> dict[str, dict[Key, float]]:
    """Each row's scores on the clips that all of them have. Empty if there is none.

    A silent or broken output counts as the worst score, or failing would improve a system's mean.
    """
    key, everyone = column.key, list(rows.values())
    common = [
        clip
        for clip in (everyone[0] if everyone else ())
        if all(clip in row and (key in row[clip].values or key in row[clip].failed) for row in everyone)
        and any(key in row[clip].values for row in everyone)
    ]
    return {
        name: {clip: row[clip].values.get(key, column.worst) for clip in common} for name, row in rows.items() if common
    }


class Pair(NamedTuple):
    column: Column
    a: str
    b: str
    difference: Estimate  # a minus b
    p_holm: float | None

    @property
    def is_settled(self) -> bool:
        return self.p_holm is not None and self.p_holm < ALPHA

    @property
    def a_is_better(self) -> bool:
        return (self.difference.mean > 0) == self.column.higher_is_better

    def sentence(self) -> str:
        ahead, behind = (self.a, self.b) if self.a_is_better else (self.b, self.a)
        size = self.difference.text(self.column.digits).lstrip("-")
        return (
            f"{ahead} is better than {behind} by {size}"
            if self.is_settled
            else f"not settled: {ahead} leads {behind} by {size}"
        )


class Contrast(NamedTuple):
    clip: str
    a: float
    b: float


class Leaderboard:
    """What a finished evaluation says. Its columns are those with at least one clip to compare on."""

    def __init__(self, evaluation: "Evaluation") -> None:
        self.evaluation, self.rows = evaluation, evaluation.rows
        names = [entry.name for entry in evaluation.set.entries]
        ordered = {row: {clip: evaluation.scores[row][clip] for clip in names} for row in self.rows}
        self._values = {column: comparable(ordered, column) for column in columns_of(evaluation.metrics)}
        self.columns = [column for column, values in self._values.items() if values]

    def column(self, key: str | None = None) -> Column:
        """By default the first, except that DNSMOS is led by its overall score."""
        by_key = {column.key: column for column in self.columns}
        first = self.columns[0].key
        return by_key[key or ("dnsmos_ovrl" if first.startswith("dnsmos") else first)]

    def reasons(self) -> dict[str, str]:
        """For each column without a single comparable clip, one reason why."""
        everything = [scores for row in self.evaluation.scores.values() for scores in row.values()]
        return {
            column.key: next(
                (s.missing[column.key] for s in everything if column.key in s.missing), "no clip in common"
            )
            for column, values in self._values.items()
            if not values
        }

    def mean(self, row: str, column: Column) -> Estimate:
        return mean_of(list(self._values[column][row].values()))

    def failures(self, row: str, column: Column) -> int:
        """How many of the clips behind that mean stand at the worst score."""
        return sum(column.key in self.evaluation.scores[row][clip].failed for clip in self._values[column][row])

    def speed(self, row: str) -> float | None:
        speeds = self.evaluation.speeds.get(row)
        return median(speeds) if speeds else None

    def ranked(self, column: Column) -> list[str]:
        return sorted(self.rows, key=lambda row: self.mean(row, column).mean, reverse=column.higher_is_better)

    def best(self, column: Column) -> str | None:
        """Among two or more systems that did not look at the reference."""
        rivals = {info.name for info in self.evaluation.systems if info.kind != "oracle"}
        return next(row for row in self.ranked(column) if row in rivals) if len(rivals) > 1 else None

    def pairs(self, column: Column, baseline: str | None = None) -> list[Pair]:
        """Each row against the baseline, or without one against every other. Holm's correction spans these pairs."""
        check_baseline(self.rows, baseline)
        values = self._values[column]
        names = [(a, b) for b, a in itertools.combinations(self.rows, 2)]
        if baseline:
            names = [(row, baseline) for row in self.rows if row != baseline]
        found = [(a, b, difference) for a, b in names if (difference := paired_difference(values[a], values[b]))]
        adjusted = holm([difference.p for _, _, difference in found])
        return [Pair(column, *pair, p) for pair, p in zip(found, adjusted, strict=True)]

    def by_tag(self, column: Column) -> dict[str, dict[str, dict[str, Estimate]]]:
        """Means by tag, value and row."""
        values = self._values[column]
        clips: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for entry in self.evaluation.set.entries:
            for tag, value in entry.tags.items() if entry.name in values[self.rows[0]] else ():
                clips[tag][value].append(entry.name)
        return {
            tag: {
                value: {row: mean_of([values[row][clip] for clip in groups[value]]) for row in self.rows}
                for value in sorted(groups, key=value_key)
            }
            for tag, groups in clips.items()
            if 1 < len(groups) <= _MAX_TAG_VALUES
        }

    def contrasts(self, column: Column, a: str, b: str) -> list[Contrast]:
        """Every clip, from where `a` is furthest ahead of `b` to where it is furthest behind."""
        first, second = self._values[column][a], self._values[column][b]
        clips = (Contrast(clip, first[clip], second[clip]) for clip in first)
        return sorted(clips, key=lambda contrast: contrast.a - contrast.b, reverse=column.higher_is_better)

    def spread(self, column: Column, a: str, b: str, count: int) -> list[str]:
        """Clips evenly spaced through `contrasts`, so that a sample of them flatters neither side."""
        ordered = self.contrasts(column, a, b)
        places = (round(step * (len(ordered) - 1) / (count - 1)) for step in range(count))
        return [ordered[place].clip for place in dict.fromkeys(places)]

    def rivals(self, column: Column) -> tuple[str, str]:
        """The two rows most worth holding against each other: the best two systems, or the only one and the input."""
        systems = [row for row in self.ranked(column) if row != self.rows[0]]
        first, second, *_ = *systems, self.rows[0], self.rows[0]
        return first, second


def check_baseline(rows: list[str], baseline: str | None) -> None:
    if baseline and baseline not in rows:
        raise InputError(f"the baseline must be one of {', '.join(rows)}, not '{baseline}'")
