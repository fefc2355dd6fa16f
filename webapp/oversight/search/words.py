"""Turns text into what the search index holds: keyed hashes of words, and of pairs of them.

A path, a host or a quoted phrase is found by its pairs, so the index needs no positions, and
nothing that people type ever reaches a database's query syntax.
"""

import base64
import hashlib
import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise

from django.utils.crypto import salted_hmac

MAX_WORDS = 20_000
# Scripts without spaces between words are taken a character at a time.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[\u0300-\u036f])+")
_ACCENTS = re.compile("[\u0300-\u036f]")
_TERM = re.compile(r'["“„]([^"“”]*)["”“]|(\S+)')


def fold(word: str) -> str:
    """Removes a word's case and accents."""
    if word.isascii():
        return word.lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", word)).casefold()


def words(text: str) -> list[str]:
    return [fold(word) for word in WORD.findall(unicodedata.normalize("NFC", text))[:MAX_WORDS]]


def phrases(query: str) -> list[list[str]]:
    """Splits a query into phrases. Words in quotes, or joined by punctuation, form one."""
    return [found for quoted, bare in _TERM.findall(query) if (found := words(quoted or bare))]


def held(text: str) -> set[str]:
    found = words(text)
    return {*found, *_pairs(found)}


def wanted(query: str) -> set[str]:
    return {term for phrase in phrases(query) for term in _pairs(phrase) or phrase}


def hashed(team_id: int, terms: Iterable[str]) -> list[str]:
    """Hashes terms under a key of the team's, so that they never match another team's."""
    key = salted_hmac("treadle search", str(team_id), algorithm="sha256").digest()
    digests = (hashlib.blake2s(term.encode(), key=key, digest_size=7).digest() for term in terms)
    # In one call, which is slow to make. Seven bytes take 12 letters, and ten take 16.
    letters = base64.b32encode(b"".join(each + bytes(3) for each in digests)).decode().lower()
    return sorted(letters[at : at + 12] for at in range(0, len(letters), 16))


def _pairs(found: list[str]) -> list[str]:
    return [f"{first} {second}" for first, second in pairwise(found)]
