"""Changing a recipe's fields by name, with the values as a user types them.

pydantic checks each value against its field's type and metadata, which may hold these keys:

    gt, ge, le   the range
    is           what the number stands for, to word a refusal
    needs        a trait without which a change from the default is refused; see `_REFUSALS`
    used_by      a trait without which the field has no effect; see `_traits`
    removed      values that stored runs may have, and that can no longer be trained
    fixed        true if it cannot be set
    ablation     "shared" if all variants must agree on it, "per run" if the ablation itself sets it
"""

import difflib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import Field, asdict, fields, replace
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import pydantic
import torch

from earbench.core.errors import InputError
from earbench.core.tasks import TASKS
from earbench.models.base import Magnitude
from earbench.models.cards import Card, read_card
from earbench.models.layers import gated_layers
from earbench.models.networks import NETWORKS, architecture_of, build_network
from earbench.system.catalogue import checkpoint_named
from earbench.training.earlier_recipes import REVISION, recipe_named
from earbench.training.recipes import Recipe, recipe_on

_TRIAL_BLOCKS = 16
_RANGE_FAULTS = ("greater_than", "greater_than_equal", "less_than_equal", "finite_number")
_REFUSALS = {
    "denoiser": "{} changes only a denoiser's examples",
    "canceller": "{} is for cancellers alone",
    "gates": "{} would do nothing in a network without gates; set gated as well",
    "waveform vocoder": "the discriminators judge a waveform, so {} needs a vocoder with head=direct",
}

_types = cache(get_type_hints)


@cache
def _adapter(kind: Any, gt: float | None, ge: float | None, le: float | None) -> pydantic.TypeAdapter[Any]:
    in_range: Any = Annotated[kind, pydantic.Field(gt=gt, ge=ge, le=le)]
    return pydantic.TypeAdapter(in_range, config=pydantic.ConfigDict(allow_inf_nan=False))


def _range_in_words(gt: float | None, ge: float | None, le: float | None) -> str:
    if ge is not None:
        return f"{ge} or above" if le is None else f"from {ge} to {le}"
    if gt is not None:
        return f"above {gt}" if le is None else f"above {gt} and at most {le}"
    return "finite" if le is None else f"at most {le}"


def _parsed(key: str, value: object, kind: Any, metadata: Mapping[str, Any]) -> Any:
    if value in metadata.get("removed", ()):
        return value
    given = value
    if isinstance(value, str) and get_origin(kind) is tuple:
        value = value.strip("()[] ").replace(",", " ").split()
    elif type(value) is int and get_origin(kind) is tuple:
        value = (value,)
    elif isinstance(value, str) and get_origin(kind) is Literal:  # pydantic takes no text for a literal number
        value = {str(choice): choice for choice in get_args(kind)}.get(value, value)
    limits = metadata.get("gt"), metadata.get("ge"), metadata.get("le")
    try:
        return _adapter(kind, *limits).validate_python(value)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        reason = fault["msg"].lower()
        if fault["type"] in _RANGE_FAULTS:
            meaning = f"is {metadata['is']}," if "is" in metadata else "must be"
            reason = f"it {meaning} {_range_in_words(*limits)}"
        raise InputError(f"{key} cannot be {given!r}: {reason}") from error


def _settings(recipe: Recipe) -> Iterator[tuple[Field[Any], object]]:
    """Each field that can be set, the recipe's own and then its network's, with its value."""
    for part in (recipe, recipe.network):
        yield from ((field, getattr(part, field.name)) for field in fields(part) if not field.metadata.get("fixed"))


def _traits(recipe: Recipe) -> set[str]:
    """The traits, for `needs` and `used_by`, that a recipe's task and loss give it."""
    task = TASKS[recipe.task]
    if task.resynthesises:
        return {"vocoder"}
    return {"suppressor", "canceller" if task.has_far_end else "denoiser", f"{recipe.loss} loss"}


def _traits_on_trial(recipe: Recipe) -> set[str]:
    """`_traits` and those of the network, which is built and run on some silence."""
    try:
        with torch.no_grad():
            network = build_network(recipe.task, recipe.network)
            silence = torch.zeros(1, network.signals, _TRIAL_BLOCKS * network.block)
            network.step(silence, {})
            estimate = network.estimate(network.front_end(silence, {}))
    except InputError:
        raise
    except (ValueError, RuntimeError, ZeroDivisionError, IndexError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"no network can be built from {asdict(recipe.network)}: {reason}") from error
    traits = _traits(recipe)
    if gated_layers(network):
        traits.add("gates")
    if "vocoder" in traits and not isinstance(estimate, Magnitude):
        traits.add("waveform vocoder")
    return traits


def idle_fields(recipe: Recipe) -> list[str]:
    """The fields that this recipe's task or loss never reads."""
    in_use = {None, *_traits(recipe)}
    return [field.name for field, _ in _settings(recipe) if field.metadata.get("used_by") not in in_use]


def check_recipe(recipe: Recipe) -> None:
    """Refuse fields that do not go together. `changed_recipe` has checked each by itself."""
    traits = _traits_on_trial(recipe)
    for field, value in _settings(recipe):
        needed = field.metadata.get("needs")
        if needed and needed not in traits and value != field.default:
            raise InputError(_REFUSALS[needed].format(field.name))
    if {"canceller", "authors loss"} <= traits:
        raise InputError("the authors' loss is not defined for a silent target, so it cannot train a canceller")


def refuse_removed(recipe: Recipe) -> None:
    """Refuse to train with a value that was removed. What is already trained with it stays in use."""
    for field, value in _settings(recipe):
        if value in field.metadata.get("removed", ()):
            others = " or ".join(f"{field.name}={choice}" for choice in get_args(field.type))
            raise InputError(
                f"{field.name}={value} has been removed, so nothing more can be trained with it; use {others}"
            )


def card_named(system: str) -> Card | None:
    folder = checkpoint_named(system)
    return read_card(folder) if folder else None


def _with_network_of(recipe: Recipe, system: str, card: Card | None) -> Recipe:
    """The recipe with a trained system's network. `starting_point` reports one that is missing or does not fit."""
    if card is None:
        return recipe
    source = recipe_on(card["recipe"])
    if source.task != recipe.task:
        return recipe
    return replace(recipe, network=source.network, summary=f"{system}, trained further")


def _with_architecture(recipe: Recipe, key: str) -> Recipe:
    if key not in NETWORKS:
        raise InputError(f"no architecture is called '{key}'; there are {', '.join(NETWORKS)}")
    if key == architecture_of(recipe.network):
        return recipe
    return replace(recipe, network=NETWORKS[key].Config(), summary=f"{key}, trained as {recipe.name} is")


def changed_recipe(
    name: str, settings: Mapping[str, object], card_of: Callable[[str], Card | None] = card_named
) -> Recipe:
    """A named recipe with some of its own or its network's fields changed.

    `revision` starts from an earlier form of the recipe, and `architecture` from another network's defaults.
    """
    settings = dict(settings)
    recipe = recipe_named(name, _parsed("revision", settings.pop("revision", REVISION), int, {}))
    if start := settings.get("start_from"):
        recipe = _with_network_of(recipe, str(start), card_of(str(start)))
    if "architecture" in settings:
        recipe = _with_architecture(recipe, str(settings.pop("architecture")))
    known = {field.name: field for field, _ in _settings(recipe)}
    types = _types(Recipe) | _types(type(recipe.network))
    changes: dict[str, Any] = {}
    for key, value in settings.items():
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1)
            hint = f"did you mean {close[0]}?" if close else f"it has {', '.join(known)}"
            raise InputError(f"{name} has no setting '{key}'; {hint}")
        changes[key] = _parsed(key, value, types[key], known[key].metadata)
    of_network = {field.name: changes.pop(field.name) for field in fields(recipe.network) if field.name in changes}
    return replace(recipe, network=replace(recipe.network, **of_network), **changes)


def recipe_with(name: str, settings: Mapping[str, object]) -> Recipe:
    """`changed_recipe`, tried out on some silence."""
    recipe = changed_recipe(name, settings)
    check_recipe(recipe)
    return recipe
