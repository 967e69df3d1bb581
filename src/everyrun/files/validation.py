"""Checks a YAML document against a pydantic model, and words the first problem for its author."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from everyrun.files.yaml_reader import Document
from everyrun.records import InputError, did_you_mean
from everyrun.records.json_paths import map_leaves

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

_WANTED = {
    "string_type": "text",
    "list_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}
_FIXES: dict[tuple[str, str | None], str] = {
    ("string_type", "a mapping"): ' Put quotes around text that holds ": ".',
    ("string_type", "a list"): ' Put quotes around text that starts with "[".',
    ("list_type", "a mapping"): ' Start each item with "- ".',
    ("list_type", None): " Put it in brackets, or write [] for none.",
    ("dict_type", None): " Write it as {name: value}.",
}


class Form(BaseModel):
    """The shape of part of a file. Unknown keys are errors."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True
    )


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int | float) else value


def _not_blank(value: Any) -> Any:
    if isinstance(value, str) and not value.strip():
        raise ValueError("it is blank. Fill it in")
    return value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def as_json(value: Any) -> Any:
    """The value with plain floats, which no longer remember how they were written."""
    return map_leaves(value, lambda leaf: float(leaf) if isinstance(leaf, float) else leaf)


Text = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | float | bool)]
"""Text, which a bare number also is: `says: [40.00]` means "40.00"."""
Words = Annotated[Text, BeforeValidator(_not_blank)]
"""Text that is not blank."""
Json = Annotated[Any, AfterValidator(as_json)]
OneOrMore = Annotated[list[T], BeforeValidator(_as_list)]
"""A list, or its only item."""


def text_or_mapping(value: Any) -> str:
    """The tag that picks a form, for a value that may be text or a mapping."""
    return "<mapping>" if isinstance(value, dict) else "<text>"


def verify_command(command: list[str], env: dict[str, str]) -> None:
    """Raises ValueError if the system could not start a program with these."""
    if any("\0" in text for text in (*command, *env, *env.values())):
        raise ValueError("a command cannot hold a NUL character")
    if bad := [name for name in env if not name or "=" in name]:
        raise ValueError(f'"{bad[0]}" is not the name of a variable. Write NAME: value')


def validate(form: type[M], document: Document, *at: Any, label: str = "") -> M:
    """The part of the document at that path, as a `form`. `label` names it: 'task "refund"'."""
    try:
        return form.model_validate(document.at(*at))
    except ValidationError as invalid:
        # A misspelt key also shows up as a missing one; the misspelling is the better message.
        error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        message = _explain(error, form, f" in {label}" if label else "")
        raise InputError(message, document.where(*at, *error["loc"])) from None


def _explain(error: ErrorDetails, form: type[BaseModel], inside: str) -> str:
    location, kind, value = error["loc"], error["type"], error["input"]
    if kind == "extra_forbidden":
        key = str(location[-1])
        return f'unknown key "{key}"{inside}.{_key_hint(key, _forms_at(form, location[:-1]))}'
    if kind == "missing":
        return f'"{location[-1]}" is missing{inside}. Add it.'

    keys = [part for part in location if isinstance(part, str) and not part.startswith("<")]
    subject = f'"{".".join(keys)}"{inside}' if keys else inside.removeprefix(" in ") or "the file"
    if kind == "too_short" and not value:
        return f"{subject} is empty. Fill it in."
    if kind not in _WANTED:
        problem = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        problem = f"{problem.rstrip('.')}{'' if problem.endswith('?') else '.'}"
        return f"{subject}: {problem}" if keys or inside else problem
    found = {dict: "a mapping", list: "a list", type(None): "empty"}.get(type(value))
    fix = _FIXES.get((kind, found), "")
    if kind == "model_type":
        fix = f" Its keys are: {', '.join(_keys(_forms_at(form, location)))}."
    return f"{subject} must be {_WANTED[kind]}, and is {found or repr(value)[:60]}.{fix}"


def _key_hint(key: str, forms: Sequence[type[BaseModel]]) -> str:
    """Where the key belongs, if it is only indented too little; otherwise the nearest key."""
    for form in forms:
        for name, field in form.model_fields.items():
            if key in _keys(_forms_in(field.annotation)):
                return f' Indent it under "{name}".'
    return did_you_mean(key, _keys(forms))


def _keys(forms: Iterable[type[BaseModel]]) -> list[str]:
    fields = (item for form in forms for item in form.model_fields.items())
    return list(dict.fromkeys(field.alias or name for name, field in fields))


def _forms_at(form: type[BaseModel], location: Sequence[int | str]) -> list[type[BaseModel]]:
    forms = [form]
    for part in location:
        fields = [each.model_fields[str(part)] for each in forms if part in each.model_fields]
        forms = [inner for field in fields for inner in _forms_in(field.annotation)] or forms
    return forms


def _forms_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _forms_in(argument)
