"""Queries with their activations, in batches that a head takes at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from vulnscan.inference.model.extractor import Activations
from vulnscan.inference.probe.prediction import Query

_ROWS_PER_BATCH = 2048

type BeforeSelector = Callable[[Query], str | None]  # the part of `Query.before` that the model reads
_get_whole_before = attrgetter("before")


@dataclass(frozen=True, slots=True)
class QueryActivations:
    query: Query
    after: Activations
    before: Activations | None
    is_before_whole: bool = True  # otherwise `before` serves only the edit heads


def get_query_texts(queries: Iterable[Query], select_before: BeforeSelector = _get_whole_before) -> list[str]:
    return [text for query in queries for text in (query.text, *filter(None, [select_before(query)]))]


def batch_activations(
    queries: Sequence[Query], activations: Iterator[Activations], select_before: BeforeSelector = _get_whole_before
) -> Iterator[list[QueryActivations]]:
    """`activations` are those of `get_query_texts(queries, select_before)`."""
    batch: list[QueryActivations] = []
    rows = 0
    for query in queries:
        after, before = next(activations), select_before(query)
        batch.append(QueryActivations(query, after, next(activations) if before else None, before == query.before))
        rows += query.text.count("\n") + 1
        if rows >= _ROWS_PER_BATCH:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch
