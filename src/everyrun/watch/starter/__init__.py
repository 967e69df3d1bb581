"""`watch --init`: a starter watch.yaml, its schema, and a GitHub Actions workflow to run it."""

import json
import os
from pathlib import Path

from everyrun.files import read_yaml, validate, write_file
from everyrun.models.endpoint import PROVIDERS
from everyrun.records import InputError
from everyrun.watch.config import WatchForm

_HERE = Path(__file__).parent
_WORKFLOW = Path(".github", "workflows", "everyrun-watch.yml")


def write_starter(config: Path) -> dict[Path, bool]:
    """Each file, and whether it was written. One that exists is left as it is.

    The workflow goes at the top of the repository, and fits the config, whether new or not.
    """
    folder = config.resolve().parent
    root = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
    document = read_yaml(config if config.exists() else _HERE / "watch.yaml")
    schema = json.dumps(WatchForm.model_json_schema(), indent=2)
    files = {
        config: (_HERE / "watch.yaml").read_bytes(),
        config.with_name("watch.schema.json"): f"{schema}\n".encode(),
        Path(os.path.relpath(root / _WORKFLOW)): _workflow(
            validate(WatchForm, document), config, root
        ),
    }
    written = {path: not path.exists() for path in files}
    for path, content in files.items():
        if written[path]:
            write_file(path, [content])
    return written


def _workflow(form: WatchForm, config: Path, root: Path) -> bytes:
    if form.site is None:
        raise InputError("the workflow publishes the site. Add `site: site`.", str(config))
    folder = config.resolve().parent
    paths = {"CONFIG": config.name, "HISTORY": form.history, "SITE": form.site}
    values = {
        name: json.dumps(Path(os.path.relpath(folder / path, root)).as_posix())
        for name, path in paths.items()
    }
    specs = [*(each.model for each in form.models), form.user_model or "", form.judge_model or ""]
    named = [PROVIDERS[name] for spec in specs if (name := spec.partition("/")[0]) in PROVIDERS]
    providers = named or PROVIDERS.values()  # The starter names no model yet.
    keys = dict.fromkeys(name for each in providers for name in each.key_variables[:1])
    lines = [f"          {key}: ${{{{ secrets.{key} }}}}" for key in keys or ["OPENAI_API_KEY"]]
    text = (_HERE / "workflow.yml").read_text(encoding="utf-8")
    for name, value in (values | {"KEYS": "\n".join(lines)}).items():
        text = text.replace(f"@{name}@", value)
    return text.encode()
