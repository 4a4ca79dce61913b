"""Reading votes from tidy tables and from the files of webMUSHRA and pymushra."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from earbench.audio.errors import InputError
from earbench.evalsets.spelling import number_in, spelling_key, value_key
from earbench.evalsets.tables import column_key, read_table
from earbench.listening.methods import MAX_SYSTEMS, METHODS, Method, method_named

MAX_VOTES = 3_000_000
REQUIRED = ("listener", "system", "clip", "score")

# The names that each column goes by, as `column_key` gives them. Of several in one file, the earliest here is taken.
_NAMES = {
    "listener": "sessionuuid questionaireuuid listener listenerid rater raterid participant participantid subject "
    "subjectid workerid worker prolificpid judge judgeid assessor annotator user userid",
    "system": "ratingstimulus responsesstimulus system systemid systemname condition conditionid model algorithm "
    "algo stimulus",
    "clip": "trialid wmid clip clipid clipname item itemid utterance utteranceid utt sentence sample sampleid file "
    "filename audio trial",
    "score": "ratingscore responsesscore score rating vote mos grade value response",
    "versus": "versus against",
    "scale": "scale",
    "method": "method",
    "study": "sessiontestid study",
}
_MUSHRA_SCORES = ("ratingscore", "responsesscore")
_NOT_TAGS = ("used", "remark", "comment", "ratingcomment", "ratingtime", "responsescomment", "responsestime")
_EMPTY = ("", "na", "n/a", "#n/a", "nan", "null", "-", "–", "—")
_BLANK = (*_EMPTY, "none")  # for a score; in a tag, "none" is a value
_OTHER_SCALES = ((0, 1), (1, 5), (0, 5), (1, 7), (0, 10))  # on which MUSHRA is sometimes run
_SCALE_ALIASES = {"sig": "speech", "bak": "background", "ovrl": "overall", "deg": "other"}


@dataclass(frozen=True, eq=False)
class VoteFile:
    method: Method
    votes: pd.DataFrame  # listener, system, clip, versus (or ""), scale and score, by line number
    tags: dict[str, dict[str, str]]  # by clip
    notes: list[str]
    own_scale: list[int] | None  # the ends of a MUSHRA scale that is not 0 to 100


def _places(header: Sequence[str], named: Mapping[str, str]) -> dict[str, int]:
    keys = [column_key(heading) for heading in header]
    places = {role: keys.index(column_key(name)) for role, name in named.items() if column_key(name) in keys}
    for role, names in _NAMES.items():
        free = (keys.index(name) for name in names.split() if name in keys and keys.index(name) not in places.values())
        if role not in named and (place := next(free, None)) is not None:
            places[role] = place
    return places


def _sittings(questionnaire: pd.DataFrame, votes: pd.DataFrame) -> Iterator[str]:
    """Older webMUSHRA files name no listener, but hold each one's rows together, with each stimulus once."""
    number, last, seen = 0, None, set[tuple[str, str]]()
    for answers, item in zip(
        map(tuple, questionnaire.to_numpy()), zip(votes["clip"], votes["system"], strict=True), strict=True
    ):
        if answers != last or item in seen:
            number, last, seen = number + 1, answers, set()
        seen.add(item)
        yield f"listener-{number}"


class _Reader:
    def __init__(self, file: Path, named: Mapping[str, str]) -> None:
        self._name, self.notes = file.name, list[str]()
        self._header, rows = read_table(file, lambda header: len(_places(header, named)))
        self._keys = [column_key(heading) for heading in self._header]
        self.places = _places(self._header, named)
        self.is_mushra = "score" in self.places and self._keys[self.places["score"]] in _MUSHRA_SCORES
        for role in REQUIRED:
            if role not in self.places and (role in named or not (role == "listener" and self.is_mushra)):
                called = f"called '{named[role]}'" if role in named else f"for the {role}; name it with --{role}"
                found = ", ".join(filter(None, self._header))[:300]
                raise InputError(f"{self._name} has no column {called} (its columns are {found})")
        for place in self.places.values():
            if self._keys.count(self._keys[place]) > 1:
                raise InputError(f"{self._name} has two columns called '{self._header[place]}'; rename one")
        lines, body = [], []
        for line, row in rows:
            lines.append(line)
            body.append(row)
            if len(body) > MAX_VOTES:
                raise InputError(f"{self._name} has more than the limit of {MAX_VOTES:,} rows")
        self.table = pd.DataFrame(body, lines, range(len(self._header)), dtype=object)

    def refuse(self, values: "pd.Series[str]", wrong: "pd.Series[bool]", problem: str) -> None:
        if wrong.any():
            line, value = wrong.idxmax(), str(values[wrong].iloc[0])
            raise InputError(f"{self._name}, line {line}: {problem.replace('{}', repr(value[:80]))}")

    def keep_where(self, conditions: Mapping[str, str]) -> None:
        for name, value in conditions.items():
            if column_key(name) not in self._keys:
                raise InputError(f"{self._name} has no column called '{name}'")
            self.table = self.table[self.table[self._keys.index(column_key(name))] == value.strip()]
        if "study" in self.places and len(names := sorted(set(self.table[self.places["study"]]) - {""})) > 1:
            column = self._header[self.places["study"]]
            raise InputError(
                f"{self._name} holds several studies ({', '.join(names[:8])}); choose one, as in "
                f"--where {column}={names[0]}, or remove that column to pool them"
            )

    def votes(self) -> pd.DataFrame:
        votes = pd.DataFrame({role: self.table[place] for role, place in self.places.items()})
        if "listener" not in votes:
            votes["listener"] = list(_sittings(self.table.iloc[:, : self.places["clip"]], votes))
            self.notes.append("The file names no listeners, so each unbroken run of rows was taken as one.")
        blank = votes["score"].isin([text for text in votes["score"].unique() if text.lower() in _BLANK])
        if blank.any():
            self.notes.append(f"{blank.sum()} row(s) with no score were left out, the first on line {blank.idxmax()}.")
        votes = votes[~blank]
        if votes.empty:
            raise InputError(f"{self._name} holds no votes")
        for role in ("listener", "system", "clip"):
            self.refuse(votes[role], votes[role] == "", f"the {role} is empty; fill it in, or delete a row of totals")
            votes[role] = votes[role].map({name: " ".join(name.split()) for name in votes[role].unique()})
            spellings: dict[str, str] = {}
            for name in votes[role].unique():
                if (other := spellings.setdefault(spelling_key(name), name)) != name:
                    problem = f"the {role} {{}} is elsewhere spelt {other!r}; spell both alike, or rename one"
                    self.refuse(votes[role], votes[role] == name, problem)
        if votes["system"].nunique() > MAX_SYSTEMS:
            raise InputError(f"{self._name} names more than {MAX_SYSTEMS} systems; is --system the right column?")
        scores = votes["score"].map({text: number_in(text) for text in votes["score"].unique()})
        self.refuse(votes["score"], scores.isna(), "the score {} is not a number")
        return votes.assign(score=scores.astype(float))

    def tags(self, clips: "pd.Series[str]") -> dict[str, dict[str, str]]:
        """Every other column that has one value for each clip."""
        if self.is_mushra:  # its other columns are the listeners' questionnaires
            return {}
        spare = [
            n for n, key in enumerate(self._keys) if key and key not in _NOT_TAGS and n not in self.places.values()
        ]
        tags: dict[str, dict[str, str]] = {}
        for place in spare:
            column, heading = self.table.loc[clips.index, place], self._header[place]
            if (column == "").mean() > 0.5:  # someone's remarks
                continue
            stated = pd.DataFrame({"clip": clips, "text": column}).drop_duplicates()
            meanings = stated["text"].map(
                {text: str(value_key(text)) for text in column.unique() if text.lower() not in _EMPTY}
            )
            stated = stated.assign(meaning=meanings).dropna().drop_duplicates(["clip", "meaning"])
            if (is_second := stated["clip"].duplicated()).any():
                self.notes.append(
                    f"'{heading}' is not a tag, since line {is_second.idxmax()} gives its clip a second value."
                )
                continue
            for clip, text in zip(stated["clip"], stated["text"], strict=True):
                tags.setdefault(clip, {})[heading] = text
        return tags


def _method(votes: pd.DataFrame, is_mushra: bool) -> Method:
    """Most scores decide, so that one mistyped 55 is reported rather than taken for a MUSHRA vote."""
    if "method" in votes and len(stated := votes["method"].str.lower().unique()) == 1 and stated[0] in METHODS:
        return METHODS[stated[0]]
    return METHODS["mushra" if is_mushra or (votes["score"] > 5).mean() > 0.5 else "mos"]


def read_votes(file: Path, named: Mapping[str, str], method_name: str | None, where: Mapping[str, str]) -> VoteFile:
    """`named` gives the headings of columns that would not be recognised, and `where` picks rows by their cells."""
    reader = _Reader(file, named)
    reader.keep_where(where)
    votes = reader.votes()
    method = method_named(method_name) if method_name else _method(votes, reader.is_mushra)
    low, high, keys = method.main_scale.low, method.main_scale.high, [scale.key for scale in method.scales]
    hint = "" if method_name else "; if the method is another, name it with --method"
    problem = f"the score {{}} is outside {method.key}'s scale of {low} to {high}{hint}"
    reader.refuse(votes["score"], ~votes["score"].between(low, high), problem)
    own_scale = None
    if high == 100 and votes["score"].max() <= 10:
        own_scale = next([low, top] for low, top in _OTHER_SCALES if votes["score"].between(low, top).all())
        reader.notes.append("The scale was taken as {} to {}, since no score lies outside that.".format(*own_scale))

    if "scale" in votes and (len(keys) > 1 or votes["scale"].nunique() > 1):
        scales = votes["scale"].str.lower().replace(_SCALE_ALIASES)
        reader.refuse(
            votes["scale"], ~scales.isin(keys), f"{method.key} has no scale {{}}, only {', '.join(keys)}{hint}"
        )
        votes["scale"] = scales
    else:
        votes["scale"] = method.main_scale.key
    if method.layout == "pair" and "versus" in votes:
        wrong = (votes["versus"] == "") | (votes["versus"] == votes["system"])
        reader.refuse(votes["versus"], wrong, "the versus column must name another system, not {}")
    elif method.key == "ab":
        raise InputError(f"{file.name} needs a column called versus, for the system that each vote is against")
    else:
        votes["versus"] = ""
    if repeats := votes.duplicated(["listener", "system", "clip", "versus", "scale"]).sum():
        reader.notes.append(f"{repeats} vote(s) repeat a listener's earlier one on the same item; all were kept.")
    return VoteFile(method, votes[[*REQUIRED, "versus", "scale"]], reader.tags(votes["clip"]), reader.notes, own_scale)
