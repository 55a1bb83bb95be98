"""Findings as a study stores them: JSON, or in the first release, words alone."""

from collections.abc import Iterable

import msgspec

from vernier_arrow.core.findings import Finding

# A phrase of each message that the first release stored, and the code that it has now.
_PHRASES = {
    "kept from an earlier sweep": "kept",
    "with objects have no detections": "blank-images",
    "per image and class cut": "capped",
    "every score is": "equal-scores",
    "whose category is not in the truth": "unknown-classes",
    "on images that are not in the truth": "unknown-images",
}


def encode_findings(findings: Iterable[Finding]) -> str:
    return msgspec.json.encode(list(findings)).decode()


def decode_findings(stored: str | None, messages: Iterable[str] = ()) -> list[Finding]:
    if stored is not None:
        return msgspec.json.decode(stored, type=list[Finding])
    return [
        Finding(next((code for words, code in _PHRASES.items() if words in text), "other"), text)
        for text in messages
    ]
