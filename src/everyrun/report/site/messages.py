"""Renders a message's Markdown, so that nothing in it runs, loads or goes unseen.

HTML, links, images and entities stay as they were written: an address that a model was tricked
into writing is evidence. So do single asterisks and underscores, as in `2*3*4` and `__init__`.
"""

import html
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

_LONGEST = 50_000
_RULES = ["blockquote", "fence", "heading", "hr", "list", "table", "backticks", "emphasis"]
_HAS_MARKDOWN = re.compile(r"\*\*|`|\||^ *(?:[-*+>] |#|\d+[.)] |---|~~~)", re.MULTILINE)
_TAG = re.compile(r'<li value="(\d+)">|<[^>]*>')
_WORD = re.compile(r"\w+")


def message_html(text: str) -> Markup:
    """`text` must be clean already. It is shown as it is if rendering would lose any word."""
    if len(text) <= _LONGEST and _HAS_MARKDOWN.search(text):
        rendered = _parser().render(text)
        shown = html.unescape(_TAG.sub(r" \1 ", rendered))
        if _WORD.findall(shown) == _WORD.findall(text):
            return Markup(f'<div class="said markdown">{rendered}</div>')
    return Markup('<p class="said">{}</p>').format(text)


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("zero", {"maxNesting": 40}).enable(_RULES)
    for name in ("em_open", "em_close", "strong_open", "strong_close"):
        parser.add_render_rule(name, _emphasis)
    for name in ("heading_open", "heading_close", "paragraph_open", "paragraph_close"):
        parser.add_render_rule(name, _paragraph)
    parser.add_render_rule("list_item_open", _item)
    parser.add_render_rule("ordered_list_open", lambda *_: "<ol>")
    parser.add_render_rule("fence", _fence)
    return parser


def _emphasis(_: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    token = tokens[at]
    if token.markup != "**":
        return token.markup
    return "<strong>" if token.nesting > 0 else "</strong>"


def _paragraph(_: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    """A heading is one too, as it is no part of the page's outline. Each keeps its line breaks."""
    if tokens[at].nesting < 0:
        return "</p>\n"
    return '<p class="title">' if tokens[at].type == "heading_open" else "<p>"


def _item(_: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    """With the number that it was written with."""
    return f'<li value="{escape(tokens[at].info)}">' if tokens[at].info else "<li>"


def _fence(_: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    token = tokens[at]
    language = f"<small>{escape(token.info)}</small>" if token.info.strip() else ""
    return f"<pre>{language}{escape(token.content)}</pre>"
