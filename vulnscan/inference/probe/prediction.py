"""A probe's input and output. Plain data, so the cache and the server need no torch."""

import json
from dataclasses import astuple, dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class SiteQuery:
    """An unproven candidate, for the site head."""

    lines: tuple[int, int]  # indices of lines of `Query.text`: where the value comes from, and where it is used
    features: tuple[tuple[str, float], ...]  # by name; an absent feature is 0


@dataclass(frozen=True, slots=True)
class Query:
    text: str  # from `ExtractionConfig.prepare`
    before: str | None = None  # the version it replaces; "" for a new function; None outside a diff
    sites: tuple[SiteQuery, ...] = ()
    # Below it, a prediction may lack `before_score`, and outside a diff may be only an upper bound on `score`.
    min_score: float = 0.0
    evidence: tuple[str, ...] = ()  # the analysis's facts about the edit

    def to_fields(self) -> list[Any]:
        """JSON values, for the server and for the score cache's key."""
        return [self.text, self.before, [astuple(site) for site in self.sites], self.min_score, self.evidence]

    @classmethod
    def from_fields(cls, fields: list[Any]) -> "Query":
        text, before, sites, min_score, evidence = fields
        sites = tuple(SiteQuery(tuple(lines), tuple(map(tuple, named))) for lines, named in sites)
        return cls(text, before, sites, min_score, tuple(evidence))


@dataclass(frozen=True, slots=True)
class EditPrediction:
    score: float
    added: tuple[int, ...]  # indices of lines of `text`, highest score first
    removed: tuple[int, ...]  # indices of lines of `before`, highest score first
    rests_on_removal: bool  # the finding is about `removed[0]`, not `added[0]`


@dataclass(frozen=True, slots=True)
class Prediction:
    score: float  # between 0 and 1; it ranks, and the probe's calibration maps it to a false-positive rate
    lines: tuple[float, ...] = ()  # a softmax over the lines; empty if the probe has no line head
    weakness: str | None = None  # a key of `WEAKNESSES`
    before_score: float | None = None  # when the query has a non-empty `before`, and `score` reaches its `min_score`
    edit: EditPrediction | None = None  # when the query has a `before` and the probe has an edit head
    beyond_context: bool = False  # a last-token probe saw only the end of a text longer than its context
    site_scores: tuple[float, ...] = ()  # one for each of `Query.sites`; empty if the probe has no site head
    is_upper_bound: bool = False  # the model did not run, and `score` is below `Query.min_score`

    def lacks_before_score(self, query: Query) -> bool:
        return bool(query.before) and self.before_score is None and self.score >= query.min_score

    def satisfies(self, query: Query) -> bool:
        """Whether it has all that `query` needs, although it may be the prediction for another `min_score`."""
        return self.score < query.min_score or not (self.is_upper_bound or self.lacks_before_score(query))

    def to_json(self) -> str:
        edit = self.edit and [self.edit.score, self.edit.added, self.edit.removed, self.edit.rests_on_removal]
        return json.dumps(
            [
                self.score,
                self.lines,
                self.weakness,
                self.before_score,
                edit,
                self.beyond_context,
                self.site_scores,
                self.is_upper_bound,
            ]
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> "Prediction":
        score, lines, weakness, before_score, edit, beyond_context, site_scores, is_upper_bound = json.loads(text)
        edit = edit and EditPrediction(edit[0], tuple(edit[1]), tuple(edit[2]), edit[3])
        return cls(
            float(score), tuple(lines), weakness, before_score, edit, beyond_context, tuple(site_scores), is_upper_bound
        )
