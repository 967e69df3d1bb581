"""`kill -9` at random moments, and `resume` after each."""

import itertools
import os
import shutil
import signal
import sys
import time
from contextlib import ExitStack

import pytest
from support.bench import export, verdicts, wait_until
from support.suites import cli

from everyrun.sandbox import resources
from everyrun.sandbox.resources import scratch_folder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")

JOBS = 3
TASKS = 2
MOMENTS = ["start-up"] * 2 + ["setup", "after setup"] + ["trials"] * 5
AS_IN_A_TERMINAL = """
import os, sys
os.setsid()
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.fixture
def databases(kind, request):
    """Lists what the test's role owns on the server."""
    return request.getfixturevalue("role").databases if kind == "postgres" else list


def stored(bench):
    """The trials, or None if there is no run. From a copy, to leave the recovery to `resume`."""
    copy = bench.folder / "copy"
    shutil.rmtree(copy, ignore_errors=True)
    if bench.store.exists():
        shutil.copytree(bench.store, copy)
    listed = cli("list", "--json", "--store", copy)
    assert listed.status == 0, listed.err
    return export("latest", "--store", copy) if listed.json["runs"] else None


def kill_at(moment, bench, command, chance, trials_left, processes):
    """False if the command ended first."""
    file, more, seconds = {
        "start-up": ("setups", 0, bench.start_up_seconds),
        "setup": ("setups", chance.randint(1, 1 if processes == 1 else 1 + processes), 0.01),
        "after setup": ("setups", 1, 0.3),
        "trials": ("diary", chance.randint(JOBS + 1, 3 * JOBS), 0.02),
        "last trial": ("diary", trials_left, 0.05),
    }[moment]
    wanted = len(bench.lines(file)) + more
    hold = bench.folder / f"hold-setup-{wanted}"
    if moment == "setup":
        hold.touch()
    process, began = bench.start(*command), time.monotonic()
    for line in range(wanted - more + 1, wanted + 1):
        wait_until(lambda n=line: len(bench.lines(file)) >= n or process.poll() is not None, moment)
    if moment == "after setup":
        bench.start_up_seconds = time.monotonic() - began
    time.sleep(chance.uniform(0, seconds))
    process.kill()
    process.wait()
    wait_until(lambda: not bench.processes(), f"no process is left after a kill in {moment}")
    hold.unlink(missing_ok=True)
    done = bench.finish(process)
    assert done.status in (0, -signal.SIGKILL), done.err
    return done.status != 0


def disturb(bench, command, moments, chance, planned, processes):
    """Kill one run at each moment, and then let it finish. Returns how many kills landed."""
    finished, landed = None, 0
    for moment in [*moments, None]:
        before, begun = finished or {}, len(bench.diary())
        flags = "-j", JOBS, "--processes", (count := next(processes))
        arguments = [*(command if finished is None else ["resume"]), *flags]
        if moment:
            landed += kill_at(moment, bench, arguments, chance, planned - len(before), count)
        else:
            done = bench.finish(bench.start(*arguments))
            assert done.status == 0, done.err
        finished = stored(bench)
        played, now = [key for key, _ in bench.diary()[begun:]], finished or {}

        assert {key: now.get(key) for key in before} == before
        assert not before.keys() & played
        assert len(set(played)) == len(played)
        assert len(played - now.keys()) <= JOBS, "more was lost than the trials in flight"
    return landed


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["mcp", "cmd", "postgres"])
def test_kills_lose_no_trial_repeat_none_and_leave_nothing(bench, kind, databases, chance, long):
    if kind == "cmd" and not long:
        pytest.skip("only with --long")
    trials = 30 if long else 8
    command = bench.write(kind, trials)
    expected = bench.undisturbed(command)
    processes = itertools.cycle([2, 1, 1] if long or kind == "mcp" else [1])
    kills = 0

    while kills < (50 if long and kind != "cmd" else 1):
        moments = ["trials", "setup"] if kind == "mcp" else ["trials"]
        if long:
            moments = [*chance.sample(MOMENTS, len(MOMENTS)), "last trial"]
        kills += disturb(bench, command, moments, chance, TASKS * trials, processes)
        final = export("latest")

        assert verdicts(final) == expected
        assert {key: t["steps"][-1]["text"] for key, t in final.items()} == dict(bench.diary())
        wait_until(lambda: not bench.processes(), "no process is left")
        assert (list(bench.temp.iterdir()), databases()) == ([], [])
        shutil.rmtree(bench.store)
        (bench.folder / "diary").unlink()
    print(f"{kills} kills")


@pytest.mark.parametrize("files", [[], ["new"], ["new", "lock"], ["trial-3.db"]])
def test_a_scratch_folder_that_was_half_made_or_half_removed_is_swept(bench, monkeypatch, files):
    monkeypatch.setattr("tempfile.tempdir", str(bench.temp))
    with scratch_folder() as in_use:
        (left := bench.temp / "everyrun-scratch-left").mkdir()
        for name in files:
            (left / name).touch()
        with scratch_folder() as newest:
            assert set(bench.temp.iterdir()) == {in_use, newest}


def test_a_run_whose_new_scratch_folder_is_swept_makes_another(bench, monkeypatch):
    def lock_after_a_rival_has_started(*arguments, **options):
        monkeypatch.setattr(resources, "FileLock", real)
        rivals.append(stack.enter_context(scratch_folder()))
        return real(*arguments, **options)

    real, rivals = resources.FileLock, []
    monkeypatch.setattr("tempfile.tempdir", str(bench.temp))
    monkeypatch.setattr(resources, "FileLock", lock_after_a_rival_has_started)
    with ExitStack() as stack, scratch_folder() as folder:
        assert (folder.stat().st_mode & 0o777, rivals[0].exists()) == (0o700, True)
    assert list(bench.temp.iterdir()) == []


@pytest.mark.slow
def test_ctrl_c_in_a_terminal_ends_a_setup_command(bench):
    (bench.folder / "hold-setup-1").touch()
    process = bench.start(*bench.write(), through=[sys.executable, "-c", AS_IN_A_TERMINAL])
    wait_until(lambda: bench.lines("setups"), "the setup begins")
    os.killpg(process.pid, signal.SIGINT)
    done = bench.finish(process)

    assert (done.status, done.err) == (3, "Interrupted.\n")
    assert list(bench.temp.iterdir()) == []
