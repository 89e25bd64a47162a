"""The analysis's evidence about an edit as text: each fact is a kind, and the words that qualify it."""

from collections.abc import Sequence

LOSS, GAIN, FLAW = "loss", "gain", "flaw"
INCOMPLETE, IMPLIED = "incomplete", "dropped-check"
TEST_CODE = "test-code"  # only in mined files: a scan of changes reports only its errors
CERTAIN = "certain"
_UNCONFIRMED = frozenset({"implied", "relocated", "copy"})


def is_reported(facts: Sequence[str]) -> bool:
    """Whether the edit is a finding without a probe."""
    return any(words[0] == FLAW or (words[0] == LOSS and CERTAIN in words) for words in map(str.split, facts))


def is_cleared(facts: Sequence[str]) -> bool:
    """Whether the edit only adds protections, or removes only what is still implied. A probe cannot flag it."""
    split = [fact.split() for fact in facts]
    losses = [words for words in split if words[0] == LOSS]
    has_implied_loss = any("implied" in words for words in losses)
    # The calls and assignments that went with an implied protection are part of it.
    losses = [
        words for words in losses if CERTAIN in words or not (has_implied_loss and words[1] in ("call", "assign"))
    ]
    if any(map(_UNCONFIRMED.isdisjoint, losses)) or INCOMPLETE in facts:
        return False
    return has_implied_loss or any(words[0] in (GAIN, IMPLIED, TEST_CODE) for words in split)
