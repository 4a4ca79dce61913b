"""List the trained models and baselines."""

import argparse
from dataclasses import asdict

from earbench.cli.printing import print_json, print_table


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")


def execute(arguments: argparse.Namespace) -> None:
    from earbench.lab.systems import list_systems

    systems = list_systems()
    if arguments.json:
        print_json([asdict(info) for info in systems])
        return
    rows = [[info.name, info.task, info.kind, *info.costs().values(), info.summary] for info in systems]
    print_table([["System", "Task", "Kind", *systems[0].costs(), ""], *rows], text_columns=(0, 1, 2, 6))
