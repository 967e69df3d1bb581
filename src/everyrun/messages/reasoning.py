"""Parts a model's reasoning from its reply, where a server has left both in one text."""

import re

_TAG = "(?:think|thinking|thought|seed:think)"
_OPEN = rf"(?:<{_TAG}>|(?-i:\[THINK\])|\u25c1think\u25b7|<\|begin_of_thought\|>)"
_CLOSE = rf"(?:</{_TAG}>|(?-i:\[/THINK\])|\u25c1/think\u25b7|<\|end_of_thought\|>)"
_CLOSED = re.compile(rf"{_OPEN}(.*?){_CLOSE}", re.DOTALL | re.IGNORECASE)
_CLOSING = re.compile(_CLOSE, re.IGNORECASE)
# Some templates put the opening tag in the prompt, and a token limit can cut off the closing one.
_NEVER_OPENED = re.compile(rf"\A(.*){_CLOSE}", re.DOTALL | re.IGNORECASE)
_NEVER_CLOSED = re.compile(rf"^[ \t]*{_OPEN}(.*)", re.DOTALL | re.IGNORECASE | re.MULTILINE)

# gpt-oss writes in channels. A server that drops special tokens leaves only their words.
_CHANNEL = re.compile(
    r"(?:<\|start\|>assistant[^<]{0,99})?<\|channel\|>(\w+)[^<]{0,99}"
    r"(?:<\|constrain\|>\w+ ?)?<\|message\|>"
)
_OPENS_WITH_CHANNEL = re.compile(r"\s*<\|(?:start|channel)\|>")
_END_OF_CHANNEL = re.compile(r"<\|(?:end|return|call)\|>\s*\Z")
_BARE_CHANNELS = re.compile(
    r"\s*(?:(?:assistant)?analysis(.*?))?assistantfinal(.*)"
    r"|\s*(?:assistant)?analysis((?:We|The|User|I|Need|Let)\b.*)",
    re.DOTALL,
)


def split_reasoning(text: str) -> tuple[str, str | None]:
    """The text without its reasoning, and that reasoning. A text with none is unchanged.

    Reasoning is in tags such as <think> and [THINK], or in any of gpt-oss's channels but the final.
    """
    text, thoughts = _split_channels(text)

    def take(match: re.Match[str]) -> str:
        thoughts.append(match[1])
        return ""

    if any(sign in text for sign in "<[\u25c1"):
        # Past the last closing tag, each opening one would be searched from in vain.
        end = max((tag.end() for tag in _CLOSING.finditer(text)), default=0)
        text = _CLOSED.sub(take, text[:end]) + text[end:]
        for pattern in (_NEVER_OPENED, _NEVER_CLOSED):
            text = pattern.sub(take, text)
    reasoning = "\n".join(filter(None, map(str.strip, thoughts)))
    return text.strip() if thoughts else text, reasoning or None


def _split_channels(text: str) -> tuple[str, list[str]]:
    if bare := _BARE_CHANNELS.fullmatch(text):
        return bare[2] or "", [bare[1] or bare[3] or ""]
    if not (_OPENS_WITH_CHANNEL.match(text) or "<|start|>assistant<|channel|>final" in text):
        return text, []
    before, *parts = (_END_OF_CHANNEL.sub("", each) for each in _CHANNEL.split(text))
    if not parts:
        return text, []
    channels = list(zip(parts[::2], parts[1::2], strict=True))
    said = "\n".join(body for name, body in channels if name == "final")
    return said, [before, *(body for name, body in channels if name != "final")]


def strip_reasoning(text: str) -> str:
    """The text without its reasoning."""
    return split_reasoning(text)[0]
