"""The shape of watch.yaml. watch.schema.json is made from it."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from everyrun.files import Form, Json, OneOrMore
from everyrun.watch.rows import Name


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


Model = Annotated[ModelForm, BeforeValidator(_as_mapping, json_schema_input_type=str | ModelForm)]


class TracksForm(Form):
    capability: Name | None = None
    """`builtin`, or a file of questions."""
    injection: Name | None = None
    """`builtin`, or a file of injection attempts."""
    judge: Name | None = None
    """`builtin`, or a file of labelled pairs."""


class WatchForm(SettingsForm):
    """What `everyrun watch` measures. Paths are relative to this file."""

    models: OneOrMore[Model]
    """Each is a model's name, or a mapping with settings of its own."""
    tracks: TracksForm | None = None
    """With neither `tracks` nor `suites`, the three built-in tracks."""
    suites: OneOrMore[Name] = []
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
