"""Reads watch.yaml and all that it names, so that bad input shows before any call."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from everyrun.files import Document, missing_file, read_yaml, validate
from everyrun.models.endpoint import PROVIDERS, check_settings, resolve
from everyrun.records import InputError, ModelSettings, RunOptions, did_you_mean
from everyrun.suites import bundled_suites
from everyrun.watch.forms import ModelForm, TracksForm, WatchForm
from everyrun.watch.rows import BUILTIN, LIBRARY
from everyrun.watch.tracks import TRACKS, AgentTrack, Track


@dataclass(frozen=True, slots=True)
class Watched:
    name: str
    options: RunOptions

    @property
    def provider(self) -> tuple[str, str]:
        """Models that share this share their rate limits."""
        spec = public_name(self.options.model or "")
        return spec.partition("/")[0], spec.partition("://")[2].partition("/")[0]


@dataclass(frozen=True, slots=True, kw_only=True)
class Config:
    models: Sequence[Watched]
    tracks: Sequence[Track]
    history: Path
    site: Path | None = None
    publish_text: bool = False
    demo: bool = False


def public_name(spec: str) -> str:
    """A model without the credentials or the query of its URL."""
    head, scheme, rest = spec.strip().partition("://")
    return head + scheme + re.sub(r"^[^/]*@|[?#].*", "", rest)


def track_file(track: str, given: str, folder: Path) -> Path:
    return LIBRARY / f"{track}.yaml" if given == BUILTIN else folder / Path(given).expanduser()


def load_config(path: Path) -> Config:
    if not path.exists():
        raise InputError(f"{missing_file(path)} To write a starter: everyrun watch --init")
    document = read_yaml(path)
    form, folder = validate(WatchForm, document), path.parent
    tracks = [*_tracks(form, document), *_suites(form, document)]
    if not tracks:
        problem = "there is nothing to measure. Add a track, such as `capability: builtin`."
        raise InputError(problem, document.where("tracks"))
    return Config(
        models=_models(form, document),
        tracks=tracks,
        history=folder / Path(form.history).expanduser(),
        site=folder / Path(form.site).expanduser() if form.site else None,
        publish_text=form.publish_text,
    )


def _tracks(form: WatchForm, document: Document) -> list[Track]:
    chosen = form.suites or "tracks" in form.model_fields_set
    default = TracksForm() if chosen else TracksForm(**dict.fromkeys(TRACKS, BUILTIN))
    tracks = []
    for name, given in form.tracks or default:
        if given is not None:
            path = track_file(name, given, document.path.parent)
            if not os.path.exists(path):  # noqa: PTH110 (a name that is too long must not raise)
                where = document.where("tracks", name)
                raise InputError(f"{missing_file(path)} Name a file, or `{BUILTIN}`.", where)
            tracks.append(TRACKS[name](path))
    return tracks


def _suites(form: WatchForm, document: Document) -> list[Track]:
    if form.suites and not form.user_model:
        raise InputError(
            "`suites` need a fixed `user_model`, or a change in the user would look like drift in "
            "the agent. Name a model, or `script`.",
            document.where("suites"),
        )
    tracks: dict[str, Track] = {}
    for index, source in enumerate(form.suites):
        beside, where = document.path.parent / source, document.where("suites", index)
        own = os.path.exists(beside)  # noqa: PTH110
        if not own and source not in bundled_suites():
            hint = did_you_mean(source, bundled_suites())
            raise InputError(f'"{source}" is no folder here, and no bundled suite.{hint}', where)
        folder = beside if own else LIBRARY.parent / source
        track = AgentTrack.read(str(folder.resolve()), form.trials)
        if tracks.setdefault(track.name, track) is not track:
            raise InputError(f'two of the suites are named "{track.loaded.name}".', where)
        for task in track.loaded.tasks:
            if not form.judge_model and any(grader.needs_judge for grader in task.graders):
                raise InputError(f'the task "{task.id}" needs a `judge_model`. Add one.', where)
            if form.user_model == "script" and task.user and not task.user.replies:
                raise InputError(f'the task "{task.id}" needs a model as `user_model`.', where)
    return list(tracks.values())


def _models(form: WatchForm, document: Document) -> list[Watched]:
    if not form.models:
        raise InputError("`models` is empty. Name at least one.", document.where("models"))
    for key in ("user_model", "judge_model"):
        if (spec := getattr(form, key)) not in (None, "script"):
            _verify(spec, ModelSettings(), document.where(key))
    models: dict[str, Watched] = {}
    for index, entry in enumerate(form.models):
        where, settings = document.where("models", index), _settings(entry, form)
        _verify(entry.model, settings, where)
        name = entry.name or public_name(entry.model)
        if name in models:
            raise InputError(f'"{name}" is listed twice. Give one of them a `name`.', where)
        options = RunOptions(model=entry.model, settings=settings, jobs=form.jobs)
        models[name] = Watched(
            name, options.but(user_model=form.user_model, judge_model=form.judge_model)
        )
    return list(models.values())


def _settings(entry: ModelForm, defaults: WatchForm) -> ModelSettings:
    given = {
        each.name: value
        for form in (defaults, entry)
        for each in fields(ModelSettings)
        if (value := getattr(form, each.name, None)) is not None
    }
    return ModelSettings(**given)


def missing_key(spec: str) -> str | None:
    """The variable that the model's key should be in, if it is in none."""
    provider = PROVIDERS.get(spec.partition("/")[0])
    if not provider or not provider.needs_key or "/" not in spec:
        return None
    has_key = any(os.environ.get(name, "").strip() for name in provider.key_variables)
    return None if has_key else provider.key_variables[0]


def _verify(spec: str, settings: ModelSettings, where: str) -> None:
    """A missing key is let through, to be that model's gap while the others go on."""
    provider, _, name = spec.partition("/")
    try:
        if not missing_key(spec):
            resolve(spec)
        check_settings(provider, name, settings)
    except InputError as error:
        raise InputError(str(error), where) from None
