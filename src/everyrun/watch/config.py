"""The format of watch.yaml, and its loader, which finds bad input before any call is made."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from everyrun.files import Document, Form, Json, OneOrMore, missing_file, read_yaml, validate
from everyrun.models.endpoint import PROVIDERS, check_settings, resolve
from everyrun.records import InputError, ModelSettings, RunOptions, did_you_mean
from everyrun.suites import LIBRARY, bundled_suites
from everyrun.watch.item_files import Name
from everyrun.watch.tracks import BUILTIN, TRACKS, AgentTrack, BaseTrack, track_file


class SettingsForm(Form):
    temperature: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    """Left out, the provider's default applies."""
    reasoning_effort: Name | None = None
    max_tokens: Annotated[int, Field(gt=0)] | None = None
    """For each reply, reasoning included."""
    extra_body: dict[str, Json] | None = None
    """More fields for each request."""


class ModelForm(SettingsForm):
    model: Name
    """PROVIDER/NAME[@BASE_URL]."""
    name: Name | None = None
    """What the history calls it, in place of `model`."""


def _as_mapping(value: Any) -> Any:
    return {"model": value} if isinstance(value, str) else value


ModelEntry = Annotated[
    ModelForm, BeforeValidator(_as_mapping, json_schema_input_type=str | ModelForm)
]


class TracksForm(Form):
    capability: Name | None = None
    """`builtin`, or a file of questions."""
    injection: Name | None = None
    """`builtin`, or a file of injection attempts."""
    judge: Name | None = None
    """`builtin`, or a file of labelled pairs."""


class WatchForm(SettingsForm):
    """What `everyrun watch` measures. Paths are relative to this file."""

    models: OneOrMore[ModelEntry]
    """Each is a model's name, or a mapping with settings of its own."""
    tracks: TracksForm | None = None
    """With neither `tracks` nor `suites`, the three built-in tracks."""
    suites: OneOrMore[Name] = Field(default=[])
    """Agent suites: folders, or bundled names."""
    user_model: Name | None = None
    """Plays the user in `suites`, for every model alike; or `script`."""
    judge_model: Name | None = None
    """Answers the `judge` questions of `suites`."""
    trials: Annotated[int, Field(gt=0, le=10_000)] = 5
    """Of each task of `suites`."""
    jobs: Annotated[int, Field(gt=0, le=10_000)] = 4
    """Trials at once, for each provider."""
    history: Name = "history"
    """The folder of latest.json and history.jsonl."""
    site: Name | None = None
    """A folder to write the site to."""
    publish_text: bool = False
    """Put prompts and replies in latest.json and the site, which otherwise hold ids and scores."""


@dataclass(frozen=True, slots=True)
class WatchedModel:
    """A model to measure, with its name in the history and its run options."""

    name: str
    options: RunOptions

    @property
    def provider(self) -> tuple[str, str]:
        """The provider and host. Models for which both are the same share their rate limits."""
        spec = public_name(self.options.model or "")
        return spec.partition("/")[0], spec.partition("://")[2].partition("/")[0]


@dataclass(frozen=True, slots=True, kw_only=True)
class WatchConfig:
    """A loaded watch.yaml, with its tracks read and its paths resolved."""

    models: Sequence[WatchedModel]
    tracks: Sequence[BaseTrack]
    history: Path
    site: Path | None = None
    publish_text: bool = False
    demo: bool = False


def public_name(spec: str) -> str:
    """A model without the credentials or the query of its URL."""
    head, scheme, rest = spec.strip().partition("://")
    return head + scheme + re.sub(r"^[^/]*@|[?#].*", "", rest)


def load_config(path: Path) -> WatchConfig:
    """Read watch.yaml and every file that it names. Raises InputError for any fault in them."""
    if not path.exists():
        raise InputError(f"{missing_file(path)} To write a starter: everyrun watch --init")
    document = read_yaml(path)
    form, folder = validate(WatchForm, document), path.parent
    tracks = [*_tracks(form, document), *_suites(form, document)]
    if not tracks:
        problem = "there is nothing to measure. Add a track, such as `capability: builtin`."
        raise InputError(problem, document.where("tracks"))
    return WatchConfig(
        models=_models(form, document),
        tracks=tracks,
        history=folder / Path(form.history).expanduser(),
        site=folder / Path(form.site).expanduser() if form.site else None,
        publish_text=form.publish_text,
    )


def _tracks(form: WatchForm, document: Document) -> list[BaseTrack]:
    chosen = form.suites or "tracks" in form.model_fields_set
    default = TracksForm() if chosen else TracksForm(**dict.fromkeys(TRACKS, BUILTIN))
    tracks: list[BaseTrack] = []
    for name, given in form.tracks or default:
        if given is not None:
            path = track_file(name, given, document.path.parent)
            if not os.path.exists(path):  # noqa: PTH110 (a name that is too long must not raise)
                where = document.where("tracks", name)
                raise InputError(f"{missing_file(path)} Name a file, or `{BUILTIN}`.", where)
            tracks.append(TRACKS[name](path))
    return tracks


def _suites(form: WatchForm, document: Document) -> list[BaseTrack]:
    if form.suites and not form.user_model:
        raise InputError(
            "`suites` need a fixed `user_model`, or a change in the user would look like drift in "
            "the agent. Name a model, or `script`.",
            document.where("suites"),
        )
    tracks: dict[str, BaseTrack] = {}
    for index, source in enumerate(form.suites):
        beside, where = document.path.parent / source, document.where("suites", index)
        own = os.path.exists(beside)  # noqa: PTH110
        if not own and source not in bundled_suites():
            hint = did_you_mean(source, bundled_suites())
            raise InputError(f'"{source}" is no folder here, and no bundled suite.{hint}', where)
        folder = beside if own else LIBRARY / source
        track = AgentTrack.read(str(folder.resolve()), form.trials)
        if tracks.setdefault(track.name, track) is not track:
            raise InputError(f'two of the suites are named "{track.loaded.name}".', where)
        for task in track.loaded.tasks:
            if not form.judge_model and any(grader.needs_judge for grader in task.graders):
                raise InputError(f'the task "{task.id}" needs a `judge_model`. Add one.', where)
            if form.user_model == "script" and task.user and not task.user.replies:
                raise InputError(f'the task "{task.id}" needs a model as `user_model`.', where)
    return list(tracks.values())


def _models(form: WatchForm, document: Document) -> list[WatchedModel]:
    if not form.models:
        raise InputError("`models` is empty. Name at least one.", document.where("models"))
    for key in ("user_model", "judge_model"):
        if (spec := getattr(form, key)) not in (None, "script"):
            _verify_model(spec, ModelSettings(), document.where(key))
    models: dict[str, WatchedModel] = {}
    for index, entry in enumerate(form.models):
        where, settings = document.where("models", index), _settings(entry, form)
        _verify_model(entry.model, settings, where)
        name = entry.name or public_name(entry.model)
        if name in models:
            raise InputError(f'"{name}" is listed twice. Give one of them a `name`.', where)
        options = RunOptions(model=entry.model, settings=settings, jobs=form.jobs)
        models[name] = WatchedModel(
            name, options.but(user_model=form.user_model, judge_model=form.judge_model)
        )
    return list(models.values())


def _settings(entry: ModelForm, defaults: WatchForm) -> ModelSettings:
    given = ((name, value) for form in (defaults, entry) for name, value in form)
    names = SettingsForm.model_fields
    return ModelSettings(**{name: v for name, v in given if name in names and v is not None})


def missing_key(spec: str) -> str | None:
    """The variable that the model's key should be in, if it is in none."""
    provider = PROVIDERS.get(spec.partition("/")[0])
    if not provider or not provider.needs_key or "/" not in spec:
        return None
    has_key = any(os.environ.get(name, "").strip() for name in provider.key_variables)
    return None if has_key else provider.key_variables[0]


def _verify_model(spec: str, settings: ModelSettings, where: str) -> None:
    """Refuse a bad model or setting. A missing key is allowed, and becomes that model's gap."""
    provider, _, name = spec.partition("/")
    try:
        if not missing_key(spec):
            resolve(spec)
        check_settings(provider, name, settings)
    except InputError as error:
        raise InputError(str(error), where) from None
