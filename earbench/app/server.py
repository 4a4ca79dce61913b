"""The one server: open routes first, and behind them the guarded workbench."""

import asyncio
import gc
import logging
import os
import secrets
import socket
import tempfile
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from starlette.types import Lifespan

from earbench.app import assets
from earbench.app.guard import Guard, is_loopback
from earbench.app.listen.routes import listener_app
from earbench.core.errors import InputError
from earbench.db.database import database


def _open_app(lifespan: Lifespan[FastAPI] | None = None) -> FastAPI:
    """What anyone may reach. With --ratings-only it is all there is."""
    app = FastAPI(openapi_url=None, lifespan=lifespan)
    app.mount("/listen", listener_app)

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    app.mount(f"/{assets.PREFIX}", assets.Assets())
    return app


@contextmanager
def _for_good() -> Iterator[None]:
    """For making what lasts as long as the process. Python then spends no time looking for garbage in it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def create_app(secret: str, is_chosen: bool, listens_locally: bool, uploads: Path, background: Executor) -> FastAPI:
    from earbench.app.workbench import create_workbench  # Gradio and torch take seconds to import

    workbench = create_workbench(uploads, background)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with workbench.router.lifespan_context(workbench):  # a mounted app is not started by itself
            yield

    app = _open_app(lifespan)
    # Whatever no open route has taken meets the guard, so a new workbench route cannot be left open.
    app.mount("/", Guard(workbench, secret, is_chosen, listens_locally))
    return app


def _listen(host: str, port: int) -> socket.socket:
    """Bind before anything slow is imported, so that a busy port is reported at once."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise InputError(
            f"cannot listen on {host} port {port}: {reason}; choose another with --host or --port"
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on sockets of its own making
    return listener


def _is_a_fault(record: logging.LogRecord) -> bool:
    """An open page keeps a request going for ever, so cutting it off is part of a normal stop."""
    was_cancelled = record.exc_info and record.exc_info[0] is asyncio.CancelledError
    return not (was_cancelled or "timeout graceful shutdown exceeded" in str(record.msg))


def serve(host: str, port: int, ratings_only: bool = False) -> None:
    with (
        _listen(host, port) as listener,
        tempfile.TemporaryDirectory(prefix="earbench-") as uploads,
        ExitStack() as at_the_end,
        ThreadPoolExecutor(1) as background,  # is waited for, since torch aborts if Python ends under it
    ):
        address, port = listener.getsockname()[:2]
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        chosen = os.environ.get("EARBENCH_PASSWORD")
        secret = chosen or secrets.token_urlsafe(18)
        if ratings_only:
            database().require_lasting_storage()
            app, note = _open_app(), "It serves only the listeners' pages, at /listen/NAME."
        else:
            from earbench.core.workers import stop_workers  # a ratings-only install has no workers

            at_the_end.callback(stop_workers)
            with _for_good():
                app = create_app(secret, bool(chosen), is_loopback(address), Path(uploads), background)
            if chosen:
                note = "It asks for EARBENCH_PASSWORD, under any user name."
            else:
                url += f"/?token={secret}"
                note = f"Without that link, its password is {secret} (set EARBENCH_PASSWORD to choose one)."
        print(f"earbench is at {url}\n{note}", flush=True)
        # No access log, so no visitor's address is recorded. The guard reads proxy headers itself.
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, proxy_headers=False, timeout_graceful_shutdown=2
        )
        logging.getLogger("uvicorn.error").addFilter(_is_a_fault)
        uvicorn.Server(config).run([listener])
