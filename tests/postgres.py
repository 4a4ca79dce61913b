"""A PostgreSQL server of the tests' own, on a socket in a scratch folder."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path


def postgres_programs():
    """Debian keeps them off the PATH."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    return next((Path(program).resolve().parent for program in found if program), None)


@contextmanager
def running_postgres():
    """Yields a function that makes an empty database and returns its URL, spelt as Heroku spells it."""
    import psycopg

    programs, user = postgres_programs(), "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(prefix="earbench-pg-") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        def new_database():
            name = f"test_{os.urandom(4).hex()}"
            with psycopg.connect(host=folder, user="earbench", dbname="postgres", autocommit=True) as connection:
                connection.execute(f"CREATE DATABASE {name}")
            return f"postgres://earbench@/{name}?host={folder}"

        run("initdb", "--username=earbench", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        # Some hosts change the default isolation, and earbench must not depend on it.
        options = f"-k {folder} -c listen_addresses='' -c default_transaction_isolation=serializable"
        run("pg_ctl", "start", "--wait", "-l", f"{folder}/log", "-o", options)
        try:
            yield new_database
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
