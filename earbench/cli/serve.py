"""Start the workbench in the browser."""

import argparse
import os


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="address to listen on (default: this computer only)")
    parser.add_argument("--port", type=int, default=os.environ.get("PORT", "7860"), help="default: $PORT, or 7860")
    parser.epilog = (
        "From anywhere but this computer the workbench asks for $EARBENCH_PASSWORD, or for one printed at the start."
    )


def execute(arguments: argparse.Namespace) -> None:
    from earbench.app.server import serve

    serve(arguments.host, arguments.port)
