"""Labelled pairs, and stored verdicts on them: in our own columns, LLMBar's or PandaLM's."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BeforeValidator, Field

from everyrun.files import Document, Text, Words
from everyrun.records import InputError, did_you_mean
from everyrun.stats.judging import Choice, PairLabel, Votes
from everyrun.watch.item_files import ItemForm, Name, forms_in, items_in, read_rows

_SPELLINGS: dict[Choice, tuple[str, ...]] = {
    "a": ("a", "1", "response_a", "model_a"),
    "b": ("b", "2", "response_b", "model_b"),
    "tie": ("tie", "equal", "draw", "tie_(bothbad)"),
}
_COLUMNS = ("id", "prompt", "response_a", "response_b", "human", "label", "category")
_ANNOTATORS = ("annotator1", "annotator2", "annotator3")


def _choice(value: Any) -> Choice:
    written = str(value).strip().lower().replace(" ", "_").removesuffix(".0")
    for choice, spellings in _SPELLINGS.items():
        if written in spellings:
            return choice
    # 0 is a tie to PandaLM, and the first response to anyone who counts from 0.
    raise ValueError(f'"{str(value)[:40]}" names no response. Write a, b or tie')


WrittenChoice = Annotated[Choice, BeforeValidator(_choice)]


class LabelledPair(ItemForm):
    """Two responses to a prompt, and which is better."""

    prompt: Words
    response_a: Text
    response_b: Text
    better: WrittenChoice = Field(validation_alias=AliasChoices("human", "label"))
    category: Name | None = None
    annotators: dict[str, WrittenChoice] = Field(default_factory=dict)


class _Verdicts(ItemForm):
    """One judge's stored verdicts on a pair, in both orders."""

    judge: Name | None = None
    a_first: WrittenChoice | None = None
    b_first: WrittenChoice | None = None


def labels_of(pairs: Iterable[LabelledPair]) -> dict[str, PairLabel]:
    """For each pair, which response is better and which has more characters."""
    labels = {}
    for pair in pairs:
        a, b = len(pair.response_a.strip()), len(pair.response_b.strip())
        labels[pair.id] = PairLabel(pair.better, "tie" if a == b else "a" if a > b else "b")
    return labels


def read_pairs(path: Path) -> list[LabelledPair]:
    document = read_rows(path, _COLUMNS)
    for index, row in enumerate(document.data):
        if "output_1" in row:
            document.data[index] = _from_llmbar(row, index)
        elif "response1" in row:
            document.data[index] = _from_pandalm(row)
    return items_in(document, LabelledPair)


def _from_llmbar(row: dict[str, Any], index: int) -> dict[str, Any]:
    names = {"input": "prompt", "output_1": "response_a", "output_2": "response_b"}
    return {"id": index} | {names.get(key, key): value for key, value in row.items()}


def _from_pandalm(row: dict[str, Any]) -> dict[str, Any]:
    """Convert a PandaLM row. Its label is that of most annotators, or a tie if they all differ."""
    votes = {name: str(row[name]).replace("0", "tie") for name in _ANNOTATORS if name in row}
    majority = [vote for vote, n in Counter(votes.values()).items() if 2 * n > len(votes)]
    return {
        "id": row.get("idx"),
        "prompt": "\n\n".join(str(row[key]) for key in ("instruction", "input") if row.get(key)),
        "response_a": row["response1"],
        "response_b": row.get("response2"),
        "annotators": votes,
        "human": next(iter(majority), "tie") if votes else None,
    }


def read_verdicts(path: Path, pairs: Sequence[LabelledPair]) -> dict[str, dict[str, Votes]]:
    """Stored verdicts by judge and then by pair. A judge with no name gets the file's stem."""
    document = read_rows(path, _Verdicts.model_fields)
    if "results" in document.data[0]:
        _convert_llmbar_verdicts(document, pairs)
    if not any("a_first" in row or "b_first" in row for row in document.data):
        raise InputError(
            "there are no verdicts here. Give each row an `id`, the winner with response a shown "
            "first as `a_first`, and the winner with b shown first as `b_first`.",
            str(path),
        )
    known = {pair.id for pair in pairs}
    judges: dict[str, dict[str, Votes]] = defaultdict(dict)
    for index, row in enumerate(forms_in(document, _Verdicts)):
        votes, where = judges[row.judge or path.stem], document.where(index)
        if row.id not in known:
            hint = did_you_mean(row.id, sorted(known))
            raise InputError(f'no pair has the id "{row.id}".{hint}', where)
        if row.id in votes:
            raise InputError(f'this judge has already judged "{row.id}". Remove one.', where)
        votes[row.id] = Votes(row.a_first, row.b_first)
    for order in Votes._fields:
        if not any(order in row for row in document.data):
            raise InputError(f"no row has `{order}`. Each pair needs both orders.", str(path))
    return dict(judges)


def _convert_llmbar_verdicts(document: Document, pairs: Sequence[LabelledPair]) -> None:
    """Convert LLMBar's rows in place. They have no id, so they are matched by their text."""
    unjudged = defaultdict(list)
    for pair in pairs:
        unjudged[pair.prompt, pair.response_a, pair.response_b].append(pair.id)
    for index, row in enumerate(document.data):
        ids = unjudged[str(row.get("input")), str(row.get("output_1")), str(row.get("output_2"))]
        if not ids:
            problem = "this verdict is on a pair that is not in PAIRS. Give the set that it judged."
            raise InputError(problem, document.where(index))
        try:
            a_first, b_first = (row["results"][-1][f"swap = {s}"]["winner"] for s in (False, True))
        except (LookupError, TypeError):
            problem = 'its `results` need a `winner` under "swap = False" and "swap = True".'
            raise InputError(problem, document.where(index)) from None
        document.data[index] = {"id": ids.pop(0), "a_first": a_first, "b_first": b_first}
