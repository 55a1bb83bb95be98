"""The findings of a study of format version 1, which stored only their words."""

from collections.abc import Iterable

from vernier_arrow.core.findings import Finding

# A phrase of each message, and the code that it has now.
_PHRASES = {
    "kept from an earlier sweep": "kept",
    "with objects have no detections": "blank-images",
    "per image and class cut": "capped",
    "every score is": "equal-scores",
    "whose category is not in the truth": "unknown-classes",
    "on images that are not in the truth": "unknown-images",
}


def from_messages(messages: Iterable[str], run: str = "") -> tuple[Finding, ...]:
    def finding(text: str) -> Finding:
        code = next((code for words, code in _PHRASES.items() if words in text), "other")
        return Finding(code, text.removeprefix(f"{run}: "), source=run)

    return tuple(map(finding, messages))
