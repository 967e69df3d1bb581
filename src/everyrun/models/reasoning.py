"""Reasoning that a server left in the text of a reply, between <think> tags."""

import re

_TAG = "(?:think|thinking|thought)"
_CLOSED = re.compile(rf"<({_TAG})>(.*?)</\1>", re.DOTALL | re.IGNORECASE)
_CLOSING = re.compile(rf"</{_TAG}>", re.IGNORECASE)
# Some templates put the opening tag in the prompt, and a token limit can cut off the closing one.
_NEVER_OPENED = re.compile(rf"\A(.*)</{_TAG}>", re.DOTALL | re.IGNORECASE)
_NEVER_CLOSED = re.compile(rf"^[ \t]*<{_TAG}>(.*)", re.DOTALL | re.IGNORECASE | re.MULTILINE)


def split_reasoning(text: str) -> tuple[str, str | None]:
    """What was said, and what was thought. Text with no tags comes back untouched."""
    if "<" not in text:
        return text, None
    thoughts: list[str] = []

    def take(match: re.Match[str]) -> str:
        thoughts.append(match.groups()[-1].strip())
        return ""

    # Past the last closing tag, each opening one would be searched from in vain.
    end = max((tag.end() for tag in _CLOSING.finditer(text)), default=0)
    text = _CLOSED.sub(take, text[:end]) + text[end:]
    for pattern in (_NEVER_OPENED, _NEVER_CLOSED):
        text = pattern.sub(take, text)
    return text.strip() if thoughts else text, "\n".join(filter(None, thoughts)) or None


def strip_reasoning(text: str) -> str:
    """The text without its reasoning."""
    return split_reasoning(text)[0]
