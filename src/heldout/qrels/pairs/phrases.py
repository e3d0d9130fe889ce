"""Finding and removing a query's words in a text, whatever their case, spacing and punctuation."""

import re

# Thai, kana and Chinese characters are written without spaces, so each counts as a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"([{_UNSPACED}]|[^\W{_UNSPACED}]+)")


def words(text: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(text)]


def without(text: str, phrase: list[str]) -> str:
    """The text with every run of these `words` removed, and the full stop or the like after it."""
    folded = text.casefold()
    if not all(word in folded for word in phrase):
        return text
    first, *parts = _WORD.split(text)
    kept: list[str] = []
    gaps = [first]
    seen: list[str] = []
    for word, gap in zip(parts[::2], parts[1::2], strict=True):
        kept.append(word)
        gaps.append(gap)
        seen.append(word.casefold())
        # Checked against what is kept, since a removal may join two halves into a new match.
        if seen[-1] == phrase[-1] and seen[-len(phrase) :] == phrase:
            del kept[-len(phrase) :], seen[-len(phrase) :], gaps[-len(phrase) :]
            gaps[-1] += gap.lstrip(".?!:。")
    return (gaps[0] + "".join(map(str.__add__, kept, gaps[1:]))).strip()
