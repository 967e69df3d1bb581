"""The providers that a model's name can start with, and how their requests differ."""

from dataclasses import dataclass, field
from typing import Any

from everyrun.records import InputError, ModelSettings, did_you_mean


@dataclass(frozen=True, slots=True)
class Provider:
    url: str | None = None
    url_variables: tuple[str, ...] = ()
    key_variables: tuple[str, ...] = ()
    needs_key: bool = True
    seller: str | None = None
    """Its name in the table of prices."""
    token_limit: str = "max_tokens"
    """The name of the limit in a Chat Completions request."""
    body: dict[str, Any] = field(default_factory=dict)
    """Sent with every request."""


PROVIDERS = {
    "openai": Provider(
        "https://api.openai.com/v1",
        ("OPENAI_BASE_URL",),
        ("OPENAI_API_KEY",),
        seller="openai",
        token_limit="max_completion_tokens",
    ),
    "anthropic": Provider(
        "https://api.anthropic.com/v1",
        ("ANTHROPIC_BASE_URL",),
        ("ANTHROPIC_API_KEY",),
        seller="anthropic",
    ),
    "azure": Provider(
        url_variables=("AZURE_OPENAI_ENDPOINT",),
        key_variables=("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"),
        seller="azure",
        token_limit="max_completion_tokens",
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        seller="google",
    ),
    "groq": Provider(
        "https://api.groq.com/openai/v1",
        key_variables=("GROQ_API_KEY",),
        seller="groq",
        token_limit="max_completion_tokens",
    ),
    "openrouter": Provider(
        "https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
        seller="openrouter",
        # Never cut the middle out of a prompt, drop a parameter, or fall back to another host.
        body={"transforms": [], "provider": {"require_parameters": True, "allow_fallbacks": False}},
    ),
    "deepseek": Provider(
        "https://api.deepseek.com/v1", key_variables=("DEEPSEEK_API_KEY",), seller="deepseek"
    ),
    "ollama": Provider(
        "http://127.0.0.1:11434/v1", ("OLLAMA_HOST",), ("OLLAMA_API_KEY",), needs_key=False
    ),
    "litellm": Provider(needs_key=False, seller="litellm"),
    "compat": Provider(key_variables=("COMPAT_API_KEY",), needs_key=False),
}

_OURS = ("model", "messages", "input", "system", "tools", "stream")
_GPT_OSS_EFFORTS = ("low", "medium", "high")


def check_settings(provider: str, model: str, settings: ModelSettings) -> None:
    """Refuse what is known not to work. The provider itself judges the rest."""
    extra, effort = settings.extra_body, settings.reasoning_effort
    for key in _OURS:
        if key in extra and (key != "stream" or extra[key]):
            raise InputError(f'"{key}" is set by everyrun. Remove it.', "--extra-body")
    if extra.get("n") not in (None, 1):
        raise InputError('"n" must be 1. Use -n to play more trials.', "--extra-body")
    if provider != "groq":
        return
    if "reasoning_format" in extra and "include_reasoning" in extra:
        problem = 'Groq takes "reasoning_format" or "include_reasoning", not both. Remove one.'
        raise InputError(problem, "--extra-body")
    if "gpt-oss" in model and effort is not None and effort not in _GPT_OSS_EFFORTS:
        problem = f'{model} has no effort "{effort}".{did_you_mean(effort, _GPT_OSS_EFFORTS)}'
        raise InputError(problem, "--reasoning-effort")


def ignores_temperature(provider: str, settings: ModelSettings) -> bool:
    thinks = settings.extra_body.get("thinking") != {"type": "disabled"}
    return provider == "deepseek" and thinks and settings.temperature is not None
