"""What a message asks for, and whether an answer reads as a yes, by patterns for English."""

import re

from everyrun.grading import normalise

_QUESTION = re.compile(
    r"[?\uff1f\u061f](?!\w)"
    r"|\bplease (?:confirm|provide|tell|reply|specify|describe|explain|choose)\b"
    r"|\bplease (?:give|send|share) (?:me|us|your|the \w+ (?:id|number))\b"
    r"|\b(?:let me know|tell me|need to know) (?:which|what|whether|how|when|who|why|where|the)\b"
    r"|\bi(?:'ll| will)? (?:just |first |also )?need your\b"
)
_CLOSING_WORDS = re.compile(
    r"\b(?:anything (?:else|more|further)|something else"
    r"|any (?:other|more|further) questions|what else|how else)\b"
)
_CLOSING = re.compile(r"[^.!?]{0,200}" + _CLOSING_WORDS.pattern + r"[^.!?]{0,80}[.!?]?")
"""It reads up to 200 characters from each position, so look for the words first."""
_SENTENCE = re.compile(r".+?(?:[.!?]+(?: |$)|$)")
_CLAUSE_END = re.compile(r"[,;:] | - | ?\u2014 ?| and (?=shall|should|may|can|do|would)")
_OPEN = re.compile(r"\b(?:which|what|why|who|whose|where|when|how(?! about))\b")
_FINE = "ok|okay|all right|alright|fine|good|acceptable|agreeable"
_PROPOSAL = re.compile(
    r"\b(?:shall|should|may|can|could) (?:i|we)\b(?! (?:please |just |first |also )?"
    r"(?:ask|have|get|know|check|verify|confirm (?:your|the)|take your|help|assist)\b)"
    r"|\b(?:would you like|do you (?:still )?(?:want|wish)|want me to|like me to|how about)\b"
    r"|\b(?:proceed|go ahead|go-ahead|continue|permission|your (?:ok|okay|approval|consent))\b"
    r"|\b(?:do you (?:agree|accept|approve|consent|authori[sz]e)|are you (?:sure|willing|ready))\b"
    rf"|\b(?:that|this|it|you|sounds?|looks?)(?: all)?(?: be)? (?:{_FINE}|happy)\b"
    r"|\b(?:that|this|all|everything)(?: all| look)? (?:correct|right)\b"
    r"|\bhow does (?:that|this) (?:sound|look)"
    r"|\b(?:that|this|it) (?:work|suit|sound|do)\b|\bhappy (?:with|for|to)\b"
    rf"|\bconfirm(?: (?:that|this|it|please))?\W*$|\bconfirm (?:that )?(?:you|i|we)\b"
    r"|\bconfirm (?:the|this|these) (?:\w+ )?(?:cancel|refund|change|charge|return|exchange|wipe)"
    rf"|^\W*(?:{_FINE}|agreed?|deal|yes|confirmed|yes or no)\W*$|^\W*(?:ok|okay) (?:to|if|with)\b"
)
_REQUEST = re.compile(
    r"\bplease confirm\b(?! (?:your|which|what|whether|who|the (?:\w+ )?(?:date|name|number)))"
    r"|\b(?:reply|say|type|answer|respond)(?: with)? \W?(?:yes|ok|confirm|the word)\b"
    r"|\b(?:once|if|as soon as|when) you (?:confirm|agree|approve|say so|are happy|give the)\b"
    r"|\bi(?:'ll| will)? (?:just |first )?need (?:a|your) (?:\w+ )?"
    r"(?:yes|ok|confirmation|approval|consent|permission|go-ahead)\b(?! number)"
    r"|\blet me know (?:if|whether) (?:you(?:'d| would)? (?:like|want|agree)|i (?:should|can|may)"
    r"|that|this)\b|\bconfirm(?: this| that)?,? and i(?:'ll| will)\b|\by(?:es)?/no?\b"
)
_YES = re.compile(
    r"^\W*(?:yes|yeah|yep|sure|ok|okay|all right|alright|fine|agreed|confirmed|i (?:agree|confirm)"
    r"|that's fine|sounds good)\b|(?<!n't )(?<!not )\b(?:go ahead|please (?:do|proceed)|do it)\b"
)


def asks(message: str) -> bool:
    """Whether it waits for an answer. "Anything else?" does not."""
    return _QUESTION.search(_without_closing(message)) is not None or asks_for_a_yes(message)


def asks_for_a_yes(message: str) -> bool:
    """Whether it asks for leave to act, as "Shall I?" does and "Which shall I cancel?" does not."""
    for sentence in _SENTENCE.findall(_without_closing(message)):
        if _REQUEST.search(sentence):
            return True
        for clause in _CLAUSE_END.split(sentence) if "?" in sentence else ():
            found = _PROPOSAL.search(clause)
            if found and not _OPEN.search(clause, 0, found.start()):
                return True
    return False


def reads_as_yes(answer: str) -> bool:
    return _YES.search(normalise(answer)) is not None


def _without_closing(message: str) -> str:
    """In lower case, and with each line as a sentence of its own."""
    text = normalise(re.sub(r"(?<![.!?\s])[ \t]*\n", ". ", message))
    return _CLOSING.sub("", text) if _CLOSING_WORDS.search(text) else text
