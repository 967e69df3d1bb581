"""Several processes on one store."""

import re
import time
import urllib.request

import pytest
from support.bench import export, messages, verdicts, wait_until
from support.suites import cli

from everyrun import engine
from everyrun.engine import load_run

pytestmark = pytest.mark.slow


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return response.read().decode()


def test_two_runs_and_a_viewer_share_a_store_that_none_has_made_yet(bench, long):
    command = bench.write(trials=100 if long else 10)
    expected = bench.undisturbed(command)
    (hold := bench.folder / "hold-2").touch()
    viewer = bench.start("view", "--no-open")
    runs = [bench.start(*command, "-j", 2) for _ in range(2)]
    url = re.search(r"http://\S+", viewer.stderr.readline())[0]

    def browse():
        """The runs that the viewer lists. A page that fails raises."""
        ids = set(re.findall(r"\b([0-9a-f]{8})/index\.html", fetch(f"{url}runs/index.html")))
        return {id: fetch(f"{url}runs/{id}/tasks.csv") for id in ids}

    wait_until(lambda: sum(key[1] == 2 for key, _ in bench.diary()) == 4, "both are under way")
    midway = browse()
    hold.unlink()
    while len(bench.diary()) < 2 * len(expected) and all(run.poll() is None for run in runs):
        browse()
        time.sleep(0.01 if long else 0.5)
    results = [bench.finish(run) for run in runs]
    at_the_end = browse()
    viewer.terminate()

    assert [(done.status, messages(done)) for done in results] == [(0, [])] * 2
    assert midway.keys() == {done.json["run"] for done in results}
    for id in midway:
        assert verdicts(export(id)) == expected
        assert midway[id] != at_the_end[id]
    assert len(set(at_the_end.values())) == 1
    assert "Traceback" not in bench.finish(viewer).err


def test_of_two_resumes_at_once_one_plays_and_the_other_is_refused(bench, long):
    command = bench.write()
    expected = bench.undisturbed(command)
    for _ in range(10 if long else 1):
        cli(*command, "--stop-early", "-j", 1)
        left = expected.keys() - export("latest").keys()
        (hold := bench.folder / "hold-4").touch()
        begun = len(bench.diary())
        resumes = [bench.start("resume") for _ in range(2)]
        wait_until(lambda both=resumes: any(each.poll() for each in both), "one gives way")
        hold.unlink()
        played, refused = sorted(map(bench.finish, resumes), key=lambda done: done.status)

        assert (played.status, refused.status, "another process" in refused.err) == (0, 2, True)
        assert sorted(key for key, _ in bench.diary()[begun:]) == sorted(left)
        assert verdicts(export("latest")) == expected


def test_a_resume_that_read_the_run_before_another_finished_it_changes_nothing(bench, monkeypatch):
    cli(*bench.write(trials=10), "--stop-early", "-j", 1)
    policy = bench.suite / "policy.md"
    original = policy.read_text()
    finished = {}

    def state():
        return {"run": load_run().run, "trials": export("latest"), "diary": bench.diary()}

    def read_and_be_overtaken(*arguments, **options):
        monkeypatch.setattr(engine, "load_run", load_run)
        stale = load_run(*arguments, **options)
        policy.write_text("Another policy.")
        assert cli("resume", "--force", "--require", "pass@1>=0.1").status == 0
        policy.write_text(original)
        finished.update(state())
        return stale

    monkeypatch.setattr(engine, "load_run", read_and_be_overtaken)
    late = cli("resume", "--json")

    assert (len(finished["run"].warnings), finished["run"].options.stop_early) == (1, False)
    assert (late.status, late.json["warnings"]) == (0, finished["run"].warnings)
    assert state() == finished
