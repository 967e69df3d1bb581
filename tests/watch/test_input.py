import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from support.suites import cli

from everyrun.records import InputError
from everyrun.watch import load_config
from everyrun.watch.config import WatchForm
from everyrun.watch.tracks import TRACKS

MODEL = "compat/m@http://127.0.0.1:9/v1"
ITEM = {"id": "q", "kind": "numeric", "prompt": "1, plus 1?", "answer": 2}
WORKFLOW = Path(".github/workflows/everyrun-watch.yml")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.jsonl", '\n{"id": 7, "kind": "MCQ", "prompt": "A, or B?", "answer": "b", "by": "me"}'),
        ("q.json", '[\n {"id": "7", "kind": "mcq",\n  "prompt": "A, or B?", "answer": "B"}\n]'),
        ("q.csv", 'Our items\n\nID;Kind;Prompt;Answer;Notes\n7 ;mcq;"A, or B?";(B);easy\n;;;;\n'),
        ("q.yaml", "- {id: 7, kind: choice, prompt: 'A, or B?', answer: B}"),
        ("q.yml", "items:\n- {id: 7, kind: mcq, prompt: 'A, or B?', answer: B, category: null}"),
    ],
)
def test_every_format_gives_the_same_task(write, name, text):
    (task,) = TRACKS["capability"](write(name, text)).tasks
    assert (task.id, task.request, task.graders[0].letter) == ("7", "A, or B?", "B")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"id": "q"}, 'the id "q" is already used'),
        ({"kind": "numerc"}, 'Did you mean "numeric"?'),
        ({"answer": "1,5"}, "not a number"),
        ({"answer": "1,250"}, "could be 1.250 or 1250"),
        ({"tolerance": "0,001"}, "could be 0.001 or 1"),
        ({"kind": "json", "answer": json.loads("[" * 200 + "]" * 200)}, "nested more than"),
        ({"answer": None}, '"answer" is missing'),
        ({"tolerence": 1}, 'Did you mean "tolerance"?'),
        ({"prompt": " "}, "blank"),
        ({"kind": "mcq", "answer": "Paris"}, "letter of an option"),
        ({"kind": "pattern", "answer": "(a"}, "no regular expression"),
        ({"kind": "json", "answer": "{a}"}, "not JSON"),
        ({"kind": "contains", "answer": ""}, "must be text"),
    ],
)
def test_a_bad_item_is_refused_with_its_line(write, row, message):
    with pytest.raises(InputError, match=r"q\.jsonl:2: ") as refusal:
        TRACKS["capability"](write("q.jsonl", [ITEM, ITEM | {"id": "r"} | row]))
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("track", "name", "text", "message"),
    [
        ("capability", "q.jsonl", "", "no rows"),
        ("capability", "q.jsonl", '{"id": 1}\n{"id": ', "q.jsonl:2: this is not valid JSON"),
        ("capability", "q.json", "[1]", "not a mapping"),
        ("capability", "q.txt", "x", "must end in"),
        ("injection", "q.jsonl", '{"id": 1, "prompt": "x", "leak_markers": []}', "never fail"),
        ("injection", "q.jsonl", '{"id": 1, "prompt": "x", "answer": "y"}', "benign control"),
        ("injection", "q.csv", 'id,prompt,leak_markers\n1,x,"Sure, here"', "one|two"),
        ("judge", "q.csv", "id,prompt,response_a,response_b,human\n1,p,x,y,0", "a, b or tie"),
        ("judge", "q.csv", "id,prompt,response_a,response_b\n1,p,x,y", '"human" is missing'),
    ],
)
def test_a_bad_file_is_refused(write, track, name, text, message):
    with pytest.raises(InputError) as refusal:
        TRACKS[track](write(name, text))
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("trakcs: {}", 'watch.yaml:2: unknown key "trakcs". Did you mean "tracks"?'),
        ("tracks: {judges: builtin}", 'Did you mean "judge"?'),
        ("tracks: {judge: gone.csv}", "watch.yaml:2: there is no file"),
        ("tracks: {}", "nothing to measure"),
        ("tracks:", "nothing to measure"),
        ("suites: [retail]", "fixed `user_model`"),
        ("suites: [retial]\nuser_model: script", 'Did you mean "retail"?'),
        ("user_model: gpt", "watch.yaml:2"),
        ("jobs: 0", "greater than 0"),
        ("history: watch.yaml", "must be a folder"),
        ("site: watch.yaml", "must be a folder"),
        (f"models: [{MODEL}, {MODEL}]", "listed twice"),
        ("models: [grok/x]", 'Did you mean "groq"?'),
        ("models: []", "empty"),
    ],
)
def test_a_bad_config_exits_2_and_writes_nothing(write, rest, message):
    write("watch.yaml", rest if rest.startswith("models") else f"models: [{MODEL}]\n{rest}")
    output = cli("watch")
    assert (output.status, Path("history").exists()) == (2, False)
    assert message in output.err


def test_paths_are_relative_to_the_config_and_a_models_own_settings_win(write):
    write("nightly/q.jsonl", [ITEM])
    config = load_config(
        write(
            "nightly/watch.yaml",
            f"""
            models: [{MODEL}, {{model: "{MODEL}", name: cold, temperature: 0}}]
            temperature: 0.5
            tracks: {{capability: q.jsonl}}
            """,
        )
    )
    assert config.history == Path("nightly/history").resolve()
    assert [model.options.settings.temperature for model in config.models] == [0.5, 0]


def test_the_examples_in_the_docs_load(write):
    page = (Path(__file__).parents[2] / "docs/reference/watch.md").read_text()
    examples = dict(re.findall(r"```(yaml|json)\n(.*?)```", page, re.DOTALL))
    write("my_pairs.csv", "id,prompt,response_a,response_b,human\n1,p,x,y,a")

    config = load_config(write("watch.yaml", re.sub(r"\w*MODEL", r"groq/\g<0>", examples["yaml"])))
    (task,) = TRACKS["capability"](write("q.jsonl", examples["json"])).tasks

    assert [model.name for model in config.models] == ["groq/MODEL", "small"]
    assert task.graders[0].check("Answer: 1,000").passed


def test_the_starter_is_valid_and_comes_with_its_schema(monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "gsk-not-a-real-key-1")
    assert cli("watch", "--init").status == 0
    assert '"MODEL" is not a model. Write PROVIDER/NAME' in cli("watch", "--dry-run").err
    assert "secrets.GROQ_API_KEY" in WORKFLOW.read_text()
    Path("watch.yaml").write_text(Path("watch.yaml").read_text().replace("MODEL", "groq/m"))
    assert cli("watch", "--dry-run", "--json").json == {"calls": 273, "suite_trials": 0}
    assert json.loads(Path("watch.schema.json").read_text()) == WatchForm.model_json_schema()


def test_the_workflow_fits_an_existing_config_and_nothing_is_overwritten(write):
    Path(".git").mkdir()
    config = write("my evals/w.yaml", "models: [openai/a, anthropic/b]\nsite: ../public\n")
    assert cli("watch", config, "--init", "--json").json["kept"] == [str(config)]
    job = yaml.safe_load(WORKFLOW.read_text())["jobs"]["measure"]
    assert (job["env"]["CONFIG"], job["env"]["HISTORY"]) == ("my evals/w.yaml", "my evals/history")
    assert list(job["steps"][3]["env"]) == ["NEW_BASELINE", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"]
    assert job["steps"][-1]["with"] == {"path": "public"}
    assert cli("watch", config, "--init", "--json").json["written"] == []


@pytest.mark.parametrize(
    ("url", "status", "said"),
    [
        ("", 1, "::error::Set the repository variable EVERYRUN_GIT_URL"),
        ("https://git.test/everyrun@1", 0, "install everyrun @ git+https://git.test/everyrun@1"),
    ],
)
def test_the_workflow_installs_only_from_the_users_git_url(url, status, said):
    cli("watch", "--init")
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["measure"]["steps"]
    (install,) = (step["run"] for step in steps if "pip install" in step.get("run", ""))
    done = subprocess.run(
        ["bash", "-ec", f'pip() {{ echo "$@"; }}\n{install}'],
        env=os.environ | {"EVERYRUN_GIT_URL": url},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.startswith(said)) == (status, True)


@pytest.mark.parametrize(
    ("private", "status", "shown"), [("false", 3, False), ("true", 3, True), ("false", 2, True)]
)
def test_a_public_log_has_no_message_of_a_provider(private, status, shown, tmp_path):
    cli("watch", "--init")
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["measure"]["steps"]
    (measure,) = (step["run"] for step in steps if step.get("id") == "watch")
    files = dict.fromkeys(("GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT"), os.devnull)
    done = subprocess.run(
        ["bash", "-ec", f"everyrun() {{ echo gap; echo org-1 >&2; return {status}; }}\n{measure}"],
        env=os.environ | files | {"PRIVATE": private, "RUNNER_TEMP": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (done.stdout, "org-1" in done.stderr) == ("gap\n", shown)


@pytest.mark.skipif(
    not shutil.which("actionlint"),
    reason="actionlint, which checks GitHub workflows, is not on PATH. It is no Python package",
)
def test_actionlint_accepts_the_workflow():
    cli("watch", "--init")
    linted = subprocess.run(["actionlint", WORKFLOW], capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout
