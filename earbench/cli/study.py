"""Make a blind listening test, and read its results."""

import argparse
import logging
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from earbench.cli.outside_scores import declare_scores, given_scores
from earbench.cli.printing import print_json, print_table
from earbench.cli.study_text import describe, print_plan, print_results, printable, standing
from earbench.core.errors import InputError
from earbench.core.home import write_whole
from earbench.listening.goals import GOALS
from earbench.listening.methods.catalogue import METHODS
from earbench.listening.plurals import counted

if TYPE_CHECKING:
    from earbench.listening.study import Study

Arguments = argparse.Namespace

_COLUMNS = ("listener", "system", "clip", "score")
_POLL_SECONDS = 2


def _study(arguments: Arguments) -> Study:
    from earbench.listening.study import find_study

    return find_study(arguments.name)


def _changes(arguments: Arguments) -> dict[str, Any]:
    """The settings that were given."""
    from earbench.listening.methods.wording import read_language
    from earbench.listening.settings import Settings, labels_in, read_questionnaire

    changes = {key: value for key in Settings.model_fields if (value := getattr(arguments, key)) is not None}
    if "labels" in changes:
        changes["labels"] = labels_in(changes["labels"])
    if changes.get("questionnaire"):
        changes["questionnaire"] = read_questionnaire(Path(changes["questionnaire"]))
    if (file := changes.pop("words", None)) is not None:
        changes = (read_language(Path(file)) if file else {"words": {}, "language": ""}) | changes
    return changes


def _create(arguments: Arguments) -> None:
    """From FOLDER/system/clip.wav, or a zip of that, to a link."""
    from earbench.listening.preparing.creation import Options
    from earbench.listening.preparing.folders import study_from_folder

    parts = arguments.reference, arguments.microphone, arguments.far
    aim = arguments.goal, arguments.margin, arguments.baseline
    options = Options(*aim, arguments.reference_conditions, _changes(arguments))
    describe(study_from_folder(arguments.name, arguments.folder, arguments.method, *parts, options), arguments.json)


def _add(arguments: Arguments) -> None:
    """Add a system to a running or finished study, from a folder or zip with a file for each clip."""
    from earbench.listening.preparing.adding import add_system
    from earbench.listening.progress import advice_after_adding

    study = add_system(_study(arguments), arguments.folder, arguments.system)
    describe(study, arguments.json)
    if advice := advice_after_adding(study):
        logging.getLogger(__name__).info(advice)


def _plan(arguments: Arguments) -> None:
    """Say what finding a difference takes in votes, listeners, time and money, or what a budget can find."""
    from earbench.listening.planning import Wishes, plan_study

    study = _study(arguments)
    plan = plan_study(study, **{key: getattr(arguments, key) for key in Wishes.model_fields})
    if arguments.json:
        curve = [point._asdict() for point in plan.curve]
        print_json(asdict(plan) | {"variances": plan.variances._asdict(), "curve": curve})
    else:
        print_plan(study, plan)


def _watch(arguments: Arguments) -> None:
    """Print who is in, finished and excluded, and what is settled, at each change until the study has closed."""
    from earbench.listening.progress import progress_of

    shown = None
    while True:
        study = _study(arguments)
        progress = progress_of(study)
        if (lines := [progress.headline, *standing(study)]) != shown:
            print(time.strftime("%H:%M:%S"), "\n".join(map(printable, shown := lines)), flush=True)
        if not study.is_open or (study.ending and not progress.listening):
            return
        time.sleep(_POLL_SECONDS)


def _import(arguments: Arguments) -> None:
    """Read votes from a CSV or xlsx file, such as webMUSHRA's, MTurk's or a survey tool's."""
    from earbench.listening.vote_files.importing import import_votes
    from earbench.listening.vote_files.reading import Hints

    if not all("=" in condition for condition in arguments.where):
        raise InputError("--where takes COLUMN=VALUE")
    columns = {role: heading for role in _COLUMNS if (heading := getattr(arguments, role))}
    where = dict(condition.split("=", 1) for condition in arguments.where)
    hints = Hints(columns, arguments.method, where, arguments.reference, arguments.pattern)
    describe(import_votes(arguments.name, arguments.file, hints), arguments.json)


def _list(arguments: Arguments) -> None:
    """List the studies."""
    from earbench.listening.study import headcount, list_studies

    rows = [
        {
            "name": study.name,
            "method": study.method.key,
            "state": study.state,
            "listeners": sum(headcount(study).values()),
        }
        for study in list_studies()
    ]
    if arguments.json:
        print_json(rows)
    else:
        print_table(
            [["Study", "Method", "State", "Listeners"], *(list(map(str, row.values())) for row in rows)], (0, 1, 2)
        )


def _show(arguments: Arguments) -> None:
    """Show a study's links, progress and preparation report."""
    describe(_study(arguments), arguments.json)


def _edit(arguments: Arguments) -> None:
    """Change a study's texts, size and settings for platforms. An empty value restores the default."""
    from earbench.listening.editing import edit_settings

    describe(edit_settings(_study(arguments), _changes(arguments)), arguments.json)


def _open(arguments: Arguments) -> None:
    """Take votes again."""
    from earbench.listening.editing import set_open

    describe(set_open(_study(arguments), True), arguments.json)


def _close(arguments: Arguments) -> None:
    """Take no more votes."""
    from earbench.listening.editing import set_open

    describe(set_open(_study(arguments), False), arguments.json)


def _screen(arguments: Arguments) -> None:
    """Turn screening on or off, or rule on single listeners. No vote is deleted."""
    from earbench.listening.editing import overrule, set_screening

    study = _study(arguments)
    for use_votes, labels in ((True, arguments.keep), (False, arguments.drop), (None, arguments.reset)):
        for label in labels:
            overrule(study, label, use_votes)
    if arguments.state:
        study = set_screening(study, arguments.state == "on")
    print(f"Screening of {study.name} is {'on' if study.is_screened else 'off'}.")
    if study.is_screened and study.method.layout.has_anchors and not study.design.reference:
        print("It has no hidden reference to screen by. If there was one, import the votes again with --reference.")


def _pay(arguments: Arguments) -> None:
    """Say who is not to be paid and why, or rule on single listeners."""
    from earbench.listening.editing import overrule_pay
    from earbench.listening.results.analysis import results_of

    study = _study(arguments)
    for pay, labels in ((True, arguments.approve), (False, arguments.refuse), (None, arguments.reset)):
        for label in labels:
            overrule_pay(study, label, pay)
    verdicts = results_of(study).verdicts
    print(f"To be paid: {sum(verdict.is_paid for verdict in verdicts)} of {counted(len(verdicts), 'listener')}.")
    for verdict in verdicts:
        if not verdict.is_paid:
            print(printable(f"Not {verdict.listener.label}: {verdict.pay_reason}"))


def _score(study: Study, arguments: Arguments) -> None:
    from earbench.evaluation.own_metrics import chosen_metrics
    from earbench.listening.results.metrics import add_scores, score_stimuli

    files, directions = given_scores(arguments)
    if files:
        for note in add_scores(study, files, directions):
            logging.getLogger(__name__).info(printable(note))
    if arguments.metrics:
        score_stimuli(study)
    if arguments.score_with:
        score_stimuli(study, chosen_metrics(arguments.score_with.split(",")))


def _results(arguments: Arguments) -> None:
    """Means with their intervals, the comparison of each pair, and who was excluded."""
    from earbench.listening.results.analysis import results_of
    from earbench.listening.results.exports import summary

    study, agreements = _study(arguments), list[dict[str, Any]]()
    if correlates := arguments.metrics or arguments.score_with or arguments.scores:
        _score(study, arguments)
    results = results_of(study)
    if correlates:
        from earbench.listening.results.metrics import metric_agreement

        for found in metric_agreement(results, arguments.scale):
            levels = {"by_clip": found.by_clip, "by_system": found.by_system}
            agreements.append({"metric": found.column.key, **{k: v and v._asdict() for k, v in levels.items()}})
    if arguments.json:
        print_json(summary(results, arguments.scale) | {"metrics": agreements})
    else:
        print_results(study, results, arguments.scale, agreements)


def _export(arguments: Arguments) -> None:
    """Write the votes as CSV, a LaTeX table, whom to pay, Prolific's approvals, the methods or the page's words."""
    from earbench.listening.results.analysis import results_of
    from earbench.listening.results.exports import EXPORTS

    text = EXPORTS[arguments.format].write(results_of(_study(arguments)))
    if arguments.output:
        write_whole(arguments.output, text.encode())
    else:
        sys.stdout.write(text)


def _erase(arguments: Arguments) -> None:
    """Delete all that is stored of one listener, for good."""
    from earbench.listening.editing import erase_listener

    erase_listener(_study(arguments), arguments.listener)
    print(printable(f"Erased {arguments.listener}. Backups and exports made earlier still hold their answers."))


def _delete(arguments: Arguments) -> None:
    """Delete a study with its audio and votes, for good."""
    from earbench.listening.editing import delete_study
    from earbench.listening.study import headcount

    study = _study(arguments)
    if (count := sum(headcount(study).values())) and not arguments.with_votes:
        raise InputError(f"{study.name} has {counted(count, 'listener')}; add --with-votes to delete their answers too")
    delete_study(study)
    print(f"Deleted {study.name}.")


def _backup(arguments: Arguments) -> None:
    """Copy all studies into one new SQLite file. Listeners can carry on meanwhile."""
    from earbench.db.backup import back_up
    from earbench.db.database import database

    back_up(database(), arguments.file)
    logging.getLogger(__name__).info("Wrote %s", arguments.file)


def _declare_settings(own: argparse.ArgumentParser) -> None:
    own.add_argument("--trials", type=int, help="how many each listener rates")
    own.add_argument("--max-listeners", type=int, metavar="N", help="with votes that count; 0 admits any number")
    own.add_argument("--instructions", metavar="TEXT")
    own.add_argument("--consent", metavar="TEXT")
    own.add_argument("--question", metavar="TEXT", help="in place of the method's")
    own.add_argument("--labels", metavar="TEXT", help="from the lowest score up, with commas or | between them")
    own.add_argument("--questionnaire", metavar="FILE", help="TOML, with a table for each question")
    own.add_argument("--language", help="en, zh or the study's own (default: the listener's browser decides)")
    own.add_argument(
        "--words", "--language-file", metavar="FILE", help="a language of the study's own, such as de.json"
    )
    own.add_argument("--completion-code", metavar="CODE", help="one for all, such as Prolific's (default: one each)")
    own.add_argument("--id-parameter", metavar="NAME", help="the part of the link with the listener's id (default: id)")
    own.add_argument("--redirect", metavar="URL", help="where listeners go at the end; {code} and {id} are filled in")


def declare(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(run: Callable[[Arguments], None], named: bool = True, json: bool = True) -> argparse.ArgumentParser:
        own = actions.add_parser(run.__name__.lstrip("_"), help=run.__doc__, description=run.__doc__)
        own.set_defaults(run=run)
        if named:
            own.add_argument("name", metavar="NAME", help="the study")
        if json:
            own.add_argument("--json", action="store_true", help="print JSON in place of text")
        return own

    create = action(_create)
    create.add_argument("folder", metavar="FOLDER", type=Path)
    create.add_argument("--method", required=True, help=f"one of {', '.join(METHODS)}")
    create.add_argument("--reference", metavar="SUBFOLDER", help="default: one called reference, ref or clean")
    create.add_argument("--microphone", metavar="SUBFOLDER", help="of a call (default: one called microphone or mic)")
    create.add_argument("--far", metavar="SUBFOLDER", help="of a call (default: one called far, farend or lpb)")
    create.add_argument(
        "--goal", choices=GOALS, default="all", help="best and baseline adapt to the votes (default: all)"
    )
    create.add_argument("--margin", type=float, help="the least difference that matters (default: 5%% of the scale)")
    create.add_argument(
        "--baseline", metavar="SUBFOLDER", help="default: one called baseline or noisy, or the reference"
    )
    create.add_argument("--reference-conditions", action="store_true", help="rate P.835's 12 beside the systems")
    _declare_settings(create)

    add = action(_add)
    add.add_argument("folder", metavar="FOLDER", type=Path)
    add.add_argument("--system", metavar="NAME", help="default: the folder's name")

    plan = action(_plan)
    plan.add_argument("--difference", "--margin", type=float, metavar="X", help="to find (default: the study's margin)")
    plan.add_argument("--budget", type=float, metavar="MONEY", help="ask what this can find instead")
    plan.add_argument(
        "--rate", "--hourly-rate", type=float, metavar="MONEY", help="a listener's, for an hour (default: 12)"
    )
    plan.add_argument("--fee", type=float, metavar="PERCENT", help="the platform's (default: 33.3)")
    plan.add_argument("--pilot", metavar="STUDY", help="take its variances (default: this study's, or public ones)")

    imported = action(_import)
    imported.add_argument("file", metavar="FILE", type=Path)
    for role in _COLUMNS:
        imported.add_argument(f"--{role}", metavar="COLUMN", help=f"the {role}'s column, if it is not recognised")
    imported.add_argument("--method", help="default: mos for scores of 1 to 5, and mushra for higher ones")
    imported.add_argument("--where", metavar="COLUMN=VALUE", action="append", default=[], help="read only such rows")
    imported.add_argument("--reference", metavar="SYSTEM", help="the hidden reference, if it is not recognised")
    imported.add_argument("--pattern", help="how to read the sounds' names, such as '{clip}_{system}'")
    imported.epilog = "Where a row holds several votes, --score can list their columns, with commas between them."

    action(_list, named=False)
    action(_show)
    action(_watch, json=False)
    _declare_settings(action(_edit))
    action(_open)
    action(_close)

    results = action(_results)
    results.add_argument("--scale", help="for a method that has several")
    results.add_argument(
        "--metrics", action="store_true", help="also score the audio, and correlate that with the votes"
    )
    results.add_argument("--score-with", metavar="NAMES", help="likewise, with metrics named as for `earbench score`")
    declare_scores(results)
    screen = action(_screen, json=False)
    screen.add_argument("state", nargs="?", choices=("on", "off"))
    for flag, text in (("keep", "use their votes"), ("drop", "leave them out"), ("reset", "let screening decide")):
        screen.add_argument(f"--{flag}", metavar="LISTENER", action="append", default=[], help=text)
    pay = action(_pay, json=False)
    for flag, text in (("approve", "pay them"), ("refuse", "do not pay them"), ("reset", "let the rules decide")):
        pay.add_argument(f"--{flag}", metavar="LISTENER", action="append", default=[], help=text)
    export = action(_export, json=False)
    export.add_argument("--format", choices=("votes", "latex", "pay", "prolific", "methods", "words"), default="votes")
    export.add_argument("-o", "--output", type=Path, help="default: standard output")

    action(_erase, json=False).add_argument("listener", metavar="LISTENER", help="their id, as in the exports")
    action(_delete, json=False).add_argument("--with-votes", action="store_true", help="even if it has listeners")
    action(_backup, named=False, json=False).add_argument("file", metavar="FILE", type=Path)


def execute(arguments: Arguments) -> None:
    try:
        arguments.run(arguments)
    except ModuleNotFoundError as error:
        raise InputError(f"this needs {error.name}, which a ratings-only install lacks; use a full one") from error
