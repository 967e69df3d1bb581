"""Reads the pages of a written site."""

import html
import re


def text_of(page):
    """What a reader sees, with its spaces squeezed."""
    body = page.read_text(encoding="utf-8").partition("<body")[2]
    return " ".join(html.unescape(re.sub(r"</?(b|a|code)\b[^>]*>|(<[^>]+>)", _gap, body)).split())


def _gap(tag):
    return " " if tag[2] else ""


def one(folder, pattern):
    (found,) = folder.glob(pattern)
    return found


def everything(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return html.unescape("\n".join(path.read_text(encoding="utf-8") for path in files))
