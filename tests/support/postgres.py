"""A real PostgreSQL server for tests: $EVERYRUN_TEST_POSTGRES_URL, or else a throwaway cluster.

Tests work as roles of their own that have CREATEDB and no more, so that URL's role must be able to
create roles.
"""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
from support.tiers import not_installed, require_slow_tier

_SETTINGS = (
    "-c listen_addresses=127.0.0.1 -c unix_socket_directories= -c max_prepared_transactions=2 "
    "-c fsync=off -c full_page_writes=off -c wal_level=minimal -c max_wal_senders=0 "
    # SCRAM would cost more than all else that a connection does, and tests make thousands.
    "-c shared_buffers=32MB -c password_encryption=md5"
)


@dataclass
class Role:
    name: str
    password: str
    admin_url: str

    @property
    def url(self):
        parts = urlsplit(self.admin_url)
        host = parts.netloc.rpartition("@")[2]
        return parts._replace(netloc=f"{self.name}:{self.password}@{host}").geturl()

    def url_of(self, database):
        return urlsplit(self.url)._replace(path=f"/{database}").geturl()

    def admin_url_of(self, database):
        return urlsplit(self.admin_url)._replace(path=f"/{database}").geturl()

    def version(self):
        return int(self.admin("SHOW server_version_num")[0][0]) // 10_000

    def admin(self, sql, *parameters):
        with psycopg.connect(self.admin_url, autocommit=True) as db:
            cursor = db.execute(sql, parameters or None)
            return cursor.fetchall() if cursor.description else None

    def databases(self):
        sql = "SELECT datname FROM pg_database WHERE pg_get_userbyid(datdba) = %s ORDER BY 1"
        return [name for (name,) in self.admin(sql, self.name)]

    def create_database(self, name, script=""):
        with psycopg.connect(self.url, autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        with psycopg.connect(self.url_of(name)) as db:
            db.execute(script)
        return self.url_of(name)


@contextmanager
def new_role(admin_url):
    role = Role(f"tester_{secrets.token_hex(4)}", f"pw{secrets.token_hex(6)}", admin_url)
    role.admin(f"CREATE ROLE {role.name} LOGIN CREATEDB PASSWORD '{role.password}'")
    try:
        yield role
    finally:
        for name in role.databases():
            role.admin(f'DROP DATABASE "{name}" WITH (FORCE)')
        role.admin(f"DROP ROLE {role.name}")


@contextmanager
def postgres_server():
    """Yields an administrator's URL."""
    require_slow_tier("PostgreSQL")
    if url := os.environ.get("EVERYRUN_TEST_POSTGRES_URL"):
        yield url
        return
    program("initdb")
    folder = Path(tempfile.mkdtemp(prefix="everyrun-test-postgres-", dir=_memory()))
    password = secrets.token_hex(8)
    (folder / "password").write_text(password)
    user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    if user:
        shutil.chown(folder, user)

    def run(name, *arguments):
        argv = [program(name), "-D", folder / "data", *arguments]
        subprocess.run(argv, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    try:
        options = ("--no-sync", "--no-locale", "--encoding=UTF8", "--auth=md5")
        run("initdb", "--username=postgres", f"--pwfile={folder / 'password'}", *options)
        run("pg_ctl", "start", "--wait", "-l", folder / "log", "-o", f"-p {port} {_SETTINGS}")
        try:
            yield f"postgresql://postgres:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _memory():
    """Making a database is mostly making files, which is much cheaper there."""
    roomy = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 2**31
    return "/dev/shm" if roomy else None


def program(name):
    """The path of one of PostgreSQL's programs."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not found:
        not_installed("PostgreSQL is not installed. On Debian: apt-get install postgresql")
    return Path(found).resolve().with_name(name)
