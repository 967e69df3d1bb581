import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from support.suites import cli, spawn

from everyrun.report.site import write_site
from everyrun.store import Store

SIGNAL_IN_A_RESPONSE = """
import os, signal
from everyrun.cli.app import main
from everyrun.tools.loopback import HttpResponse

async def interrupted(*_):
    os.kill(os.getpid(), signal.SIGTERM)

HttpResponse.__call__ = interrupted
main()
"""


def get(url, path, host=None):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=30)
    try:
        connection.request("GET", path, headers={"Host": host} if host else {})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def test_it_serves_the_same_pages_as_report_writes(samples, served, tmp_path):
    write_site(tmp_path, results=[samples.run({"a": "PF"}), samples.run({"a": "PP"})])

    for path in (path for path in tmp_path.rglob("*") if path.is_file()):
        status, page = get(served, f"/{path.relative_to(tmp_path).as_posix()}")
        written = path.read_bytes().decode()
        assert (status, page.split("<main")[-1]) == (200, written.split("<main")[-1])


def test_it_follows_a_store_from_before_it_exists(samples, served):
    assert "No runs yet" in get(served, "/")[1]
    assert not samples.folder.exists()
    result = samples.run({"a": "P."})
    assert "Passes 100.0% of trials so far." in get(served, "/")[1]
    stamp = get(served, "/stamp")
    get(served, "/")
    assert get(served, "/stamp") == stamp

    with Store(samples.folder) as store:
        store.save(result.run, samples.trial("a", 1, "F"))

    assert get(served, "/stamp") != stamp
    page = get(served, "/")[1]
    assert "Passes 50.0% of trials." in page
    assert "pay wrote a wrong value" in page


@pytest.mark.parametrize(
    "path",
    [
        "/results.db",
        "/static/../templates/base.html",
        "/static/%2e%2e/server.py",
        "/static/",
        "/runs/00000000/index.html",
        "/compare/00000000-11111111.html",
    ],
)
def test_it_serves_nothing_outside_the_site(samples, served, path):
    samples.run({"a": "P"})

    assert get(served, path) == (404, "There is no such page.")


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can open a socket as another user.")
def test_another_user_needs_the_printed_address(samples, served):
    samples.run({"a": "P"})
    address = urlsplit(served)

    def status_as_nobody(path):
        os.seteuid(65534)
        try:
            theirs = socket.socket()
        finally:
            os.seteuid(0)
        with theirs, theirs.makefile("rb") as reply:
            theirs.connect((address.hostname, address.port))
            theirs.sendall(f"GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
            return int(reply.read().split()[1])

    assert [status_as_nobody(path) for path in ("/", "/stamp", address.path)] == [403, 403, 200]


def test_it_answers_only_to_its_own_name(samples, served):
    samples.run({"a": "P"})

    assert get(served, "/", "localhost:8000")[0] == 200
    for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test:80"):
        assert get(served, "/", host)[0] == get(served, "/stamp", host)[0] == 403


@pytest.mark.slow
def test_view_starts_at_the_run_and_ends_quietly(samples):
    result = samples.run({"a": "PF"})
    with spawn("view", "latest") as process:
        try:
            url = process.stderr.readline().split()[-1]
            assert url.endswith(f"/runs/{result.id}/index.html")
            assert get(url, urlsplit(url).path)[0] == 200
        finally:
            process.send_signal(signal.SIGTERM)
        assert (process.stderr.read(), process.wait()) == ("Press Ctrl-C to stop.\n", 0)


@pytest.mark.slow
def test_view_ends_at_a_signal_that_comes_while_it_answers():
    command = [sys.executable, "-c", SIGNAL_IN_A_RESPONSE, "view"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            with suppress(OSError):
                get(process.stderr.readline().split()[-1], "/")
            assert process.wait(timeout=60) == 0
        finally:
            process.kill()


def test_a_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("view", "--port", taken.getsockname()[1])

    assert (done.status, "cannot be used" in done.err) == (2, True)
