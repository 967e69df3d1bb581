"""Copies a database with pg_dump, which only reads, and does not mind who else is connected."""

import hashlib
import os
import shutil
from pathlib import Path

from everyrun.backends.postgres.address import Address
from everyrun.backends.postgres.script import NEWER_SETTING
from everyrun.processes import run_child
from everyrun.records import InputError

# Roles and tablespaces belong to the source's server, and a copy must never replicate.
_PORTABLE = (
    "--no-owner",
    "--no-privileges",
    "--no-tablespaces",
    "--no-publications",
    "--no-subscriptions",
    "--no-security-labels",
)


def dump(source: Address, file: Path, *options: str) -> None:
    """Writes SQL that a server older than pg_dump can run too."""
    _run(
        "pg_dump",
        source,
        *(f"--file={file}", "--encoding=UTF8", "--lock-wait-timeout=60s", *_PORTABLE, *options),
    )
    with file.open("r+b") as script:
        head, setting = script.read(4096), NEWER_SETTING.encode()
        script.seek(0)
        script.write(head.replace(b"\n" + setting, b"\n--".ljust(len(setting) + 1), 1))


def hash_dump(file: Path, earlier: str | None) -> str:
    """Of this dump and those before it, without the lines that differ each time or by version."""
    digest = hashlib.sha256((earlier or "").encode())
    with file.open("rb") as lines:
        for line in lines:
            if not line.startswith((b"-- Dumped ", b"\\restrict ", b"\\unrestrict ")):
                digest.update(line)
    return digest.hexdigest()[:16]


def restore(target: Address, file: Path) -> None:
    quiet = ("--quiet", f"--output={os.devnull}", "--set=VERBOSITY=terse")
    _run("psql", target, "--no-psqlrc", "--set=ON_ERROR_STOP=1", *quiet, f"--file={file}")


def _run(program: str, address: Address, *arguments: str) -> None:
    # Other users can read a process's arguments, and not its environment.
    if "sslpassword" in address.parts:
        raise InputError(
            f"{program} could only be given `sslpassword` on its command line. Put it in a "
            "connection service file, and write service=NAME in its place.",
            address.where,
        )
    password = {"PGPASSWORD": address.parts["password"]} if "password" in address.parts else {}
    database = f"--dbname={address.without_password().url}"
    status, output = run_child(
        [_find(program, address.where), database, "--no-password", *arguments],
        os.environ | password,
    )
    if status:
        output = "\n".join(output.splitlines()[:6])
        raise InputError(f"the database cannot be copied:\n{address.scrub(output)}", address.where)


def _find(program: str, where: str | None) -> str:
    installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"))
    if found := shutil.which(program) or (installed and str(installed[-1])):
        return found
    raise InputError(
        f"copying a database needs {program}. Install PostgreSQL's client programs, in a version "
        "no older than the server's.",
        where,
    )
