"""An ablation's file, and the runs that it asks for."""

import json
import re
import tomllib
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache
from itertools import chain, count
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from earbench.core.errors import InputError
from earbench.core.home import home, read_stored, typed_path, write_whole
from earbench.evalsets.simulated import SIMULATED
from earbench.metrics.base import Metric
from earbench.metrics.catalogue import metrics_for, metrics_named
from earbench.models.cards import CARD, Card, read_card, trained_folder
from earbench.training.data import Folders, json_hash
from earbench.training.earlier_recipes import REVISION
from earbench.training.recipes import Recipe
from earbench.training.settings import card_named, changed_recipe, idle_fields

SHIPPED = Path(__file__).parent / "shipped"
BASE = "base"

_FORMAT = 2  # of a remembered ablation
_MAX_BYTES, _MAX_SEEDS, _MAX_VARIANTS = 100_000, 20, 50
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,23}")


def _variant_name(name: str) -> str:
    if not _NAME.fullmatch(name) or name.lower() == BASE:
        raise ValueError(
            f"'{name}' cannot name a variant: use up to 24 letters, digits, dots and dashes, and not {BASE}"
        )
    return name


def _without(role: str, reason: str) -> AfterValidator:
    """Refuses the recipe's fields that have this role in an ablation."""

    def check(changes: dict[str, Any]) -> dict[str, Any]:
        for field in fields(Recipe):
            if field.name in changes and field.metadata.get("ablation") == role:
                raise ValueError(f"it sets {field.name}, {reason}")
        return changes

    return AfterValidator(check)


Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
VariantName = Annotated[str, AfterValidator(_variant_name)]
Settings = Annotated[dict[str, Any], _without("per run", "which the ablation sets for each run")]
# So that each variant sees the same examples in the same order.
Changes = Annotated[Settings, _without("shared", "which all variants share; move it under [settings]")]


class Run(NamedTuple):
    variant: str
    recipe: Recipe  # without name or summary, so that ablations which share a run find it


class AblationFile(BaseModel):
    """What a TOML file says."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    question: str = ""
    base: str
    revision: int | None = None  # of the base recipe; by default the one that it was first trained with
    settings: Settings = {}
    variants: dict[VariantName, Changes] = Field(min_length=1, max_length=_MAX_VARIANTS)
    seeds: int = Field(3, ge=2, le=_MAX_SEEDS)  # of the base; with one, the spread between seeds would be unknown
    variant_seeds: int = Field(1, ge=1, le=_MAX_SEEDS)
    test: Names = []  # simulated sets by name, and others by their absolute path
    metrics: Names = []


class Ablation(AblationFile):
    """A file, and what is remembered about it."""

    name: str
    file: Path | None = None  # that it is read from afresh, so long as that is there
    folders: Folders | None = None  # of the last training
    data: str | None = None  # a hash of the audio in them
    trained_revision: int = REVISION
    # The cards of the systems that runs started from, by name. An upgrade may put other weights under such a name.
    starts: dict[str, Card] = {}

    @property
    def task(self) -> str:
        return self.recipe_of(BASE).task

    @property
    def test_sets(self) -> list[str]:
        simulated = [name for name, (task, _) in SIMULATED.items() if task == self.task]
        if not (self.test or simulated):
            raise InputError(f"there is no simulated set for {self.task}, so {self.name} must name its test")
        return self.test or simulated[:1]

    def chosen_metrics(self) -> list[Metric]:
        return metrics_named(",".join(self.metrics).split(",")) if self.metrics else metrics_for(self.task)

    def recipe_of(self, variant: str) -> Recipe:
        revision = self.trained_revision if self.revision is None else self.revision
        settings = {"revision": revision} | self.settings | self.variants.get(variant, {})
        return replace(changed_recipe(self.base, settings, self.start_card), name="", summary="")

    def start_card(self, system: str) -> Card | None:
        return self.starts.get(system) or card_named(system)

    def with_starts(self) -> Ablation:
        """With the cards of all systems that it starts from."""
        cards = {run.recipe.start_from: self.start_card(run.recipe.start_from) for run in self.runs()}
        return self.model_copy(update={"starts": {name: card for name, card in cards.items() if card}})

    def changes(self, variant: str) -> str:
        """A variant's settings, as they would be typed after --set."""
        return " ".join(f"{key}={_typed(value)}" for key, value in self.variants.get(variant, {}).items())

    def runs(self) -> list[Run]:
        """All runs, ordered by seed, so that a first comparison is ready early."""
        recipes = {variant: self.recipe_of(variant) for variant in (BASE, *self.variants)}
        return [
            Run(variant, replace(recipe, seed=seed))
            for seed in range(max(self.seeds, self.variant_seeds))
            for variant, recipe in recipes.items()
            if seed < (self.seeds if variant == BASE else self.variant_seeds)
        ]

    def check(self) -> None:
        """Refuse a variant that changes nothing, and a metric that does not exist."""
        first_with: dict[Recipe, str] = {}
        for variant in (BASE, *self.variants):
            recipe = self.recipe_of(variant)
            if idle := next((key for key in idle_fields(recipe) if key in self.variants.get(variant, ())), None):
                raise InputError(f"{variant} sets {idle}, which has no effect in that recipe")
            if (twin := first_with.setdefault(recipe, variant)) != variant:
                raise InputError(f"{variant} is the same recipe as {twin}")
        self.chosen_metrics()


_NOT_IN_A_FILE = Ablation.model_fields.keys() - AblationFile.model_fields.keys()


def _validated(values: dict[str, Any], file_name: str) -> Ablation:
    try:
        return Ablation.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[-1]
        place = ".".join(str(part) for part in fault["loc"] if part != "[key]")
        reason = fault["ctx"]["error"] if fault["type"] == "value_error" else fault["msg"].lower()
        raise InputError(f"{file_name}: {place}: {reason}") from error


def _typed(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value).lower()


def set_key(text: str, folder: Path) -> str:
    return text if text in SIMULATED else str((folder / typed_path(text)).resolve())


def _read_file(path: Path, is_upload: bool = False) -> Ablation:
    """An ablation named after its file. Relative paths start at its folder, or for an upload at the working one."""
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path.name} is over {_MAX_BYTES // 1000} kB, which is too large for an ablation")
    name = path.stem
    if not _NAME.fullmatch(name):  # the hash keeps files apart whose names differ only in what is dropped
        name = f"{re.sub('[^A-Za-z0-9]+', '-', name)[:17].strip('-') or 'ablation'}-{json_hash(name)[:6]}"
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path.name} is not TOML in UTF-8: {error}") from error
    in_file = {key: value for key, value in values.items() if key not in _NOT_IN_A_FILE}
    ablation = _validated(in_file | {"name": name}, path.name)
    folder = Path.cwd() if is_upload else path.parent
    return ablation.model_copy(update={"test": [set_key(text, folder) for text in ablation.test]})


def _checked(ablation: Ablation, path: Path) -> Ablation:
    """Check it, naming the file in an error. Its revision must be known, since that decides what variants change."""
    try:
        ablation.check()
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error
    return ablation


def own_folder() -> Path:
    return home() / "ablations"


def shipped_names() -> list[str]:
    return sorted(file.stem for file in SHIPPED.glob("*.toml"))


def ablation_names() -> list[str]:
    """The user's own ablations, then the shipped ones."""
    return [*sorted(file.stem for file in own_folder().glob("*.json")), *shipped_names()]


def remember(ablation: Ablation) -> None:
    content = {"format": _FORMAT, **ablation.model_dump(mode="json")}
    write_whole(own_folder() / f"{ablation.name}.json", json.dumps(content, indent=1).encode())


@cache
def _shipped(name: str) -> Ablation:
    return _read_file(SHIPPED / f"{name}.toml")


def _starts_on_cards(name: str) -> dict[str, Card]:
    """For a format that did not keep them, from the cards of the ablation's runs."""
    starts = {}
    for file in trained_folder().glob(f"{name}.*/{CARD}"):
        with suppress(InputError, KeyError):  # listing the systems names a damaged card
            card = read_card(file.parent)
            starts[card["recipe"]["start_from"]] = card["started_from"]
    return starts


def _remembered(name: str) -> Ablation:
    values = read_stored(own_folder() / f"{name}.json", _FORMAT)
    if values.pop("format") == 1:
        values |= {"trained_revision": 1, "starts": _starts_on_cards(name)}
    return _validated(values, f"{name}.json")


def named_ablation(name: str) -> Ablation:
    if name in shipped_names():
        return _shipped(name)
    if name not in ablation_names():
        raise InputError(f"no ablation or file is called '{name}'; there are {', '.join(ablation_names())}")
    stored = _remembered(name)
    if not (stored.file and stored.file.is_file()):
        return stored
    remembered = {field: getattr(stored, field) for field in _NOT_IN_A_FILE}
    return _checked(_read_file(stored.file).model_copy(update=remembered), stored.file)


def _namesakes(name: str) -> tuple[list[Ablation], str]:
    """The remembered ablations called name, name-2 and so on, and the first such name that is free."""
    used = {other.lower(): other for other in ablation_names()}  # some file systems ignore the case
    numbered = re.compile(rf"{re.escape(name.lower())}(-\d+)?")
    found = [_remembered(other) for key, other in used.items() if numbered.fullmatch(key)]
    return found, next(free for free in chain([name], (f"{name}-{n}" for n in count(2))) if free.lower() not in used)


def _has_same_content(stored: Ablation, new: Ablation) -> bool:
    """Whether two ablations have the same content. The stored one is read again from its file, if that exists."""
    try:
        present = _read_file(stored.file) if stored.file and stored.file.is_file() else stored
    except InputError:
        return False
    return present.model_dump(exclude=_NOT_IN_A_FILE) == new.model_dump(exclude=_NOT_IN_A_FILE)


def own_ablation(path: Path, is_upload: bool = False) -> Ablation:
    """The ablation in a user's file. A name stays with the file that first had it, and with copies of that file.

    Another file of that name gets a number. It may be an edited version, so it starts with the same audio.
    """
    ablation, file = _read_file(path, is_upload), None if is_upload else path.absolute()
    namesakes, name = _namesakes(f"my-{ablation.name}" if ablation.name.lower() in shipped_names() else ablation.name)
    same_file = (other for other in namesakes if other.file and other.file.resolve() == path.resolve())
    copies = (other for other in namesakes if _has_same_content(other, ablation))
    if earlier := next(chain(same_file, copies), None):
        name = earlier.name
        file = earlier.file if earlier.file and earlier.file.is_file() else file
    else:
        earlier = next((other for other in namesakes if other.base == ablation.base and other.folders), ablation)
    remembered = {field: getattr(earlier, field) for field in _NOT_IN_A_FILE}
    starts = earlier.starts if earlier.name == name else {}
    return _checked(ablation.model_copy(update=remembered | {"name": name, "file": file, "starts": starts}), path)


def find_ablation(text: str, test: str | None = None) -> Ablation:
    """An ablation by name or by path. With another `test`, it is a new ablation of the same runs."""
    path = typed_path(text)
    ablation = own_ablation(path) if path.is_file() and text not in ablation_names() else named_ablation(text)
    if not test or (sets := [set_key(test, Path.cwd())]) == ablation.test_sets:
        return ablation
    return ablation.model_copy(update={"name": f"{ablation.name}-{json_hash(sets)[:6]}", "test": sets, "file": None})
