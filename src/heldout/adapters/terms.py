"""Words in any script, cut into the terms that BM25 counts."""

import re
import unicodedata
from contextlib import suppress
from functools import cache
from typing import Any

from heldout.errors import InputError, require

_ASCII_WORD = re.compile(r"\w\w+")
# Scripts that do not mark the ends of words, and Hangul, whose words carry their particles.
_IDEOGRAPHS = r"\p{Han}\p{Hangul}"
_UNSPACED = _IDEOGRAPHS + r"\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# What writers may put in or leave out: Hebrew's and Arabic's vowels, Arabic's stretching, soft
# hyphens, joiners and glyph variants. Lower-casing İ leaves a dot over the dot.
_OPTIONAL = r"[[\u0591-\u06ed&&\p{M}]\u0640\xad\u200d\u2060\p{Variation_Selector}]|(?<=i)\u0307"
# Full-width, half-width and Arabic presentation forms. NFKC on the rest would move English scores.
_VARIANTS = r"[\ufb1d-\ufdff\ufe70-\uffef]+"
_ALEFS = str.maketrans("آأإٱ", "ا" * 4)  # noqa: RUF001


class Analyser:
    """A language's stop words and Snowball stemmer, where it has them. Use it on one thread."""

    def __init__(self, language: str | None) -> None:
        bm25s, stemmers = require("bm25s", "bm25"), require("Stemmer", "bm25")
        self.stem: Any = list
        self.stop_words: set[str] = set()
        self.has_dotless_i = language in ("turkish", "tr")
        with suppress(KeyError):
            self.stem = stemmers.Stemmer(language, 0).stemWords if language else list
        with suppress(ValueError):
            self.stop_words = set(bm25s.tokenization.Tokenizer(stopwords=language).stopwords)
        if language and self.stem is list and not self.stop_words:
            raise InputError(
                f"BM25 has no stop words or stemmer for the language {language!r}. Leave it out, "
                f"which suits any script, or name one of: {', '.join(stemmers.algorithms())}."
            )


def tokens(text: str) -> list[str]:
    """Words of two or more characters, as in bm25s; in a script without spaces, character pairs."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    variants, optional, digits, words, singles, pairs = _patterns()
    text = variants.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    text = optional.sub("", unicodedata.normalize("NFC", text).lower()).translate(_ALEFS)
    text = digits.sub(lambda found: str(unicodedata.decimal(found[0], found[0])), text)
    return [*words.findall(text), *singles.findall(text), *pairs.findall(text, overlapped=True)]


@cache
def _patterns() -> list[Any]:
    regex = require("regex", "bm25")
    spaced = rf"[[\p{{L}}\p{{N}}_]--[{_UNSPACED}]]"
    unspaced = rf"[[{_UNSPACED}]--[\p{{P}}\p{{S}}]]"
    patterns = (
        _VARIANTS,
        _OPTIONAL,
        r"[\d--0-9]",
        rf"{spaced}[{spaced}\p{{M}}]+",
        # One ideograph can be a word, and so can any character that stands alone.
        rf"[{_IDEOGRAPHS}]|(?<!{unspaced}){unspaced}(?!{unspaced})",
        rf"{unspaced}{{2}}",
    )
    return [regex.compile(pattern, regex.VERSION1) for pattern in patterns]
