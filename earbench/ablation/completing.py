"""Training and scoring the runs that an ablation lacks."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from earbench.ablation.activity import Activity, working_on
from earbench.ablation.files import BASE, Ablation, Run, named_ablation, remember, shipped_names
from earbench.ablation.records import Record, store, stored_records
from earbench.ablation.results import Results
from earbench.core.errors import InputError
from earbench.core.numbers import grouped, number
from earbench.core.tasks import TASKS
from earbench.evalsets.entries import EvalSet
from earbench.evalsets.sets import open_set
from earbench.evalsets.simulated import SIMULATED
from earbench.evaluation.evaluate import run_with_bar
from earbench.evaluation.leaderboard import comparable
from earbench.evaluation.plan import plan
from earbench.metrics.scores import columns_of
from earbench.models.cards import checkpoint_folders, read_card
from earbench.system.catalogue import find_system
from earbench.training.data import Folders, TrainingData, data_hash, json_hash
from earbench.training.recipes import Recipe
from earbench.training.run_state import Progress
from earbench.training.settings import card_named, check_recipe, refuse_removed
from earbench.training.train import starting_point, train_recipe, unclaimed_name

_REPORT_EVERY_SECONDS = 1.0


def _checkpoints() -> dict[tuple[Recipe, str], Record]:
    """Every trained system that is here, however it came to be trained. These records have no scores."""
    found: dict[tuple[Recipe, str], Record] = {}
    for name, folder in checkpoint_folders().items():
        try:
            record = Record.of(name, read_card(folder))
            found.setdefault(record.key, record)
        except InputError, KeyError:  # listing the systems names a damaged card
            continue
    return found


def _scored(record: Record, ablation: Ablation, sets: dict[str, EvalSet]) -> Record:
    """The record with all its scores. A user's set is scored each time, through the cache, as its files may change."""
    info, scores = find_system(record.system), dict(record.scores)
    for key, test_set in sets.items():
        known = scores.get(key, {}) if key in SIMULATED else {}
        if metrics := [m for m in ablation.chosen_metrics() if any(column.key not in known for column in m.columns)]:
            rows = run_with_bar(plan(test_set, [info], metrics, info.task)).evaluation.scores
            values = {column.key: comparable(rows, column).get(info.name, {}) for column in columns_of(metrics)}
            scores[key] = scores.get(key, {}) | {
                column: {clip: round(value, 4) for clip, value in sorted(clips.items())}
                for column, clips in values.items()
            }
    return replace(record, scores=scores)


def _train(
    ablation: Ablation, run: Run, data: TrainingData, device: str | None, show: Callable[[Progress], None]
) -> Record:
    seed = f".seed{run.recipe.seed}" if run.recipe.seed else ""
    summary = f"{ablation.base} for {grouped(run.recipe.steps)} steps"
    if run.variant != BASE:
        summary += f", with {ablation.changes(run.variant)}"
    recipe = replace(run.recipe, summary=summary)
    name = unclaimed_name(f"{ablation.name}.{run.variant}{seed}", ablation.base, recipe, data)
    folder = train_recipe(ablation.base, replace(recipe, name=name), data, device, show, ablation.name)
    return Record.of(name, read_card(folder))


def own_name(ablation: Ablation) -> str:
    """The name that results are stored under. A shipped ablation on other audio gets a longer one."""
    if ablation.name not in shipped_names():
        return ablation.name
    is_same = Results(named_ablation(ablation.name)).data in (ablation.data, "")
    return ablation.name if is_same else f"{ablation.name}-{json_hash(ablation.data)[:6]}"


def _with_audio(ablation: Ablation, folders: Folders | None) -> tuple[Ablation, TrainingData | None]:
    data = TrainingData(ablation.task, folders) if folders else None
    audio = data_hash(data.summary) if data else Results(ablation).data or None
    ablation = ablation.model_copy(update={"folders": folders or ablation.folders, "data": audio})
    return ablation.model_copy(update={"name": own_name(ablation)}), data


def _check(ablation: Ablation) -> dict[str, EvalSet]:
    """Check the recipes, sets and metrics before any training. Returns the test sets."""
    for variant in (BASE, *ablation.variants):
        try:
            check_recipe(recipe := ablation.recipe_of(variant))
            if not _is_replaced(ablation, recipe.start_from):
                starting_point(recipe)
        except InputError as error:
            raise InputError(f"{variant}: {error}") from error
    sets = {key: open_set(key) for key in ablation.test_sets}
    for test_set in sets.values():
        planned = plan(test_set, [], ablation.chosen_metrics(), ablation.task)
        for metric in planned.metrics:
            if metric.needs == "far" and not TASKS[ablation.task].has_far_end:
                raise InputError(f"{metric.name} says nothing about a model for {ablation.task}")
            if metric.needs == "reference" and not planned.set.has_reference:
                raise InputError(f"{metric.name} needs references, and {test_set.name} has none; list other metrics")
    return sets


def _is_replaced(ablation: Ablation, system: str) -> bool:
    """Whether its runs started from other weights than those that now have this name."""
    then, now = ablation.starts.get(system), card_named(system)
    return then is not None and (now is None or now["weights_sha256"] != then["weights_sha256"])


def _refuse_replaced_start(ablation: Ablation, system: str) -> None:
    if _is_replaced(ablation, system):
        raise InputError(
            f"the weights of {system} that {ablation.name} started from are no longer here, so new runs would not"
            " compare with its old ones; give its file another name to train it afresh"
        )


def complete(
    ablation: Ablation, folders: Folders | None = None, device: str | None = None, with_weights: bool = False
) -> Results:
    """Train and score what is missing. `with_weights` also trains the shipped runs of which only the scores ship."""
    results = Results(ablation)
    is_simulated = all(key in SIMULATED for key in ablation.test_sets)
    if not (results.missing or folders or with_weights) and is_simulated and ablation.name in shipped_names():
        return results
    sets = _check(ablation)
    with ExitStack() as locks:
        asked, publishers = ablation.name, [locks.enter_context(working_on(ablation.name))]
        ablation, data = _with_audio(ablation, folders.absolute() if folders else None)
        if ablation.name != asked:
            publishers.append(locks.enter_context(working_on(ablation.name)))
        results, records, trained = Results(ablation), stored_records(), _checkpoints()
        untrained = [
            run
            for run in ablation.runs()
            if (run.recipe, ablation.data) not in trained and (with_weights or run in results.missing)
        ]
        for run in untrained:
            refuse_removed(run.recipe)
            _refuse_replaced_start(ablation, run.recipe.start_from)
        if untrained and not data:
            if not ablation.folders:
                raise InputError(
                    f"{len(untrained)} runs of {ablation.name} are not trained yet; give --speech, --noise and --rir"
                )
            data = TrainingData(ablation.task, ablation.folders)
            if data_hash(data.summary) != ablation.data:
                raise InputError(f"the audio of {ablation.name} has changed; give its folders again to train it afresh")
        if ablation.name not in shipped_names():
            remember(ablation.with_starts())

        def report(activity: Activity) -> None:
            for publish in publishers:
                publish(activity._replace(ablation=ablation.name))

        for run in ablation.runs():
            key = run.recipe, ablation.data or ""
            if run in untrained:
                assert data is not None
                trained[key] = _train(ablation, run, data, device, _progress_reporter(report, untrained, run))
            if record := trained.get(key):
                if (earlier := records.get(key)) and earlier.weights_sha256 == record.weights_sha256:
                    record = replace(record, scores=earlier.scores)
                report(Activity(f"Scoring {record.system}…", _share_done(ablation, untrained, run)))
                if (scored := _scored(record, ablation, sets)) != earlier:
                    store(scored)
    return Results(ablation)


def _share_done(ablation: Ablation, untrained: list[Run], last: Run) -> float:
    runs = ablation.runs()
    return sum(run in untrained for run in runs[: runs.index(last) + 1]) / max(len(untrained), 1)


def _progress_reporter(
    report: Callable[[Activity], None], untrained: list[Run], run: Run
) -> Callable[[Progress], None]:
    place, steps, reported_at = untrained.index(run), run.recipe.steps, 0.0

    def show(progress: Progress) -> None:
        nonlocal reported_at
        if time.monotonic() - reported_at >= _REPORT_EVERY_SECONDS:
            reported_at = time.monotonic()
            minutes = progress.seconds / progress.step * ((len(untrained) - place) * steps - progress.step) / 60
            text = (
                f"Run {place + 1} of {len(untrained)}: {run.variant}, seed {run.recipe.seed},"
                f" step {grouped(progress.step)} of {grouped(steps)}."
                f" About {number(max(minutes, 1), 0)} min of processor time left."
            )
            report(Activity(text, (place + progress.step / steps) / len(untrained), run.variant, progress.curve))

    return show
