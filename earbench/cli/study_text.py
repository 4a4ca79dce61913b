"""A study, its plan and its results as text for a terminal."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from earbench.cli.printing import print_json, print_table
from earbench.core.numbers import number
from earbench.listening.plurals import counted

if TYPE_CHECKING:
    from earbench.listening.planning import Plan
    from earbench.listening.results.analysis import Results, ScaleResults
    from earbench.listening.study import Study

_BAR = 40  # characters


def printable(text: str) -> str:
    """Listeners choose their own ids, and a terminal would obey control characters in them."""
    return "".join(sign if sign.isprintable() else "\N{REPLACEMENT CHARACTER}" for sign in text)


def standing(study: Study) -> list[str]:
    """What is settled, of an adaptive study's question."""
    from earbench.listening.progress import progress_of

    if not study.goal.is_adaptive:
        return []
    progress = progress_of(study)
    answer = progress.answer or f"Still open: {', '.join(progress.open_systems)}."
    return [
        f"{study.goal.title}, to within {study.goal.margin:g}? {answer}",
        *(f"  {x}" for x in progress.findings.values()),
    ]


def describe(study: Study, as_json: bool) -> None:
    from earbench.listening.progress import goal_summary, progress_of
    from earbench.listening.study import PROLIFIC_QUERY, headcount

    design = study.design
    facts: dict[str, Any] = {"name": study.name, "method": study.method.key, "state": study.state}
    facts |= {"systems": design.systems, "clips": design.clips, "report": design.report, "listeners": headcount(study)}
    size = f"{counted(len(design.systems), 'condition')}, {counted(design.clips, 'clip')}"
    lines = [f"{study.name}: {study.method.title}, {size}, {study.state}"]
    lines += [f"  {line}" for line in design.report]
    if not study.is_imported:
        facts |= {"link": study.path, "preview": study.preview_path, "trials": study.trials}
        facts |= {"listeners_wanted": study.listeners_wanted, "minutes": study.minutes}
        progress = progress_of(study)
        facts |= {"max_listeners": study.settings.max_listeners or None, "ending": study.ending}
        facts |= {"goal": goal_summary(study), "progress": asdict(progress), "audio_bytes": design.audio_bytes}
        lines += [
            f"Each listener takes about {counted(study.minutes, 'minute')}; `study plan` says how many are needed.",
            progress.headline,
            *standing(study),
            "With `earbench serve` running, at its address (by default http://127.0.0.1:7860):",
            f"  Listeners  {study.path}",
            f"  Prolific   {study.path}?{PROLIFIC_QUERY}",
            f"  Preview    {study.preview_path}",
        ]
    if as_json:
        print_json(facts)
    else:
        print(*map(printable, lines), sep="\n")


def print_plan(study: Study, plan: Plan) -> None:
    print(*plan.sentences, "", sep="\n")
    scale = study.method.main_scale
    rows = [["Listeners", "Cost", "Finds", f"with {counted(plan.clips_needed, 'clip')}"]]
    longest = min(plan.curve[0].with_more_clips, scale.length)
    for point in plan.curve:
        if (found := point.with_more_clips) <= scale.length:
            bar = "#" * round(_BAR * found / longest)
            rows.append([str(point.listeners), number(point.cost), number(found, scale.digits), bar])
    print_table(rows, (3,))


def _print_scale(results: ScaleResults) -> None:
    title = f"{results.scale.title} against {results.baseline}" if results.baseline else results.scale.title
    rows = [[title, "Mean", "±95%", "±usual", "Votes"]]
    for result in results.systems:
        figures = result.estimate.mean, result.estimate.ci95, result.usual_ci95
        rows.append(
            [result.system, *(number(x, results.scale.digits, plain=True) for x in figures), str(result.estimate.n)]
        )
    print()
    print_table([list(map(printable, row)) for row in rows])
    print("", *(printable(pair.sentence) for pair in results.headline_pairs), sep="\n")
    for question, groups in results.by_answer.items():
        names = [result.system for result in results.systems]
        rows = [
            [answer, *(means[name].text(results.scale.digits) if name in means else "-" for name in names)]
            for answer, means in groups.items()
        ]
        print()
        print_table([list(map(printable, row)) for row in ([question, *names], *rows)])
    print(f"Agreement among listeners (Krippendorff's alpha): {number(results.agreement, plain=True)}")


def print_results(study: Study, results: Results, only_scale: str | None, agreements: list[dict[str, Any]]) -> None:
    print(f"{study.name}: {counted(results.votes_used, 'vote')} by {counted(results.voters, 'listener')}")
    for line in standing(study):
        print(printable(line))
    for scale in [results.on(only_scale)] if only_scale else results.scales.values():
        if scale.systems:
            _print_scale(scale)
    if agreements:
        print()
        cells = [
            [a["metric"], *(number((a[k] or {}).get("pearson"), plain=True) for k in ("by_clip", "by_system"))]
            for a in agreements
        ]
        print_table([["Correlation with the votes", "By clip", "By system"], *cells])
    for verdict in results.excluded:
        print(printable(f"Excluded {verdict.listener.label}: {verdict.reason}"))
