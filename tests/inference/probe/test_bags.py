import numpy as np
import pytest
import torch
from support import GUARDED, PARSER, UNGUARDED

from vulnscan.inference.probe.edit_bags import Role, build_edit_bag
from vulnscan.inference.probe.local_predictor import LocalPredictor
from vulnscan.inference.probe.metadata import open_probe
from vulnscan.inference.probe.prediction import Query
from vulnscan.syntax.canonical import canonicalize


def numbered_states(text, first):
    """Each line's state is its number."""
    return np.arange(first, first + text.count("\n") + 1, dtype=np.float16).reshape(-1, 1, 1)


def test_edit_bag_includes_context_lines():
    filler = [f"step({number});" for number in range(20)]
    after = "\n".join(filler)
    before = after.replace("step(10);", "check();\nstep(10);")
    _, lines = build_edit_bag(before, after, numbered_states(before, 0), numbered_states(after, 0))
    assert [line.text for line in lines] == [*filler[7:10], "check();", *filler[10:13]]


def test_edit_bag_subtracts_counterpart_states():
    before, after = "f();\nif (a <= b)\ng();", "f();\nnew();\nif (a < b)\ng();"
    bag, lines = build_edit_bag(before, after, numbered_states(before, 100), numbered_states(after, 0))
    assert [line.role for line in lines] == [Role.KEPT, Role.REMOVED, Role.ADDED, Role.ADDED, Role.KEPT]
    assert bag.states.tolist() == [[0, -100], [101, 99], [1, 0], [2, -99], [3, -99]]


def test_a_prediction_does_not_depend_on_its_batch():
    guarded, unguarded, parser = (canonicalize(code).text for code in (GUARDED, UNGUARDED, PARSER[:1500]))
    queries = [Query(unguarded, guarded), Query(parser), Query(guarded, ""), Query(guarded, unguarded)]
    engine = LocalPredictor(open_probe(), "cpu", torch.float32)
    for query, together in zip(queries, list(engine.predict_batch(queries)), strict=True):
        (alone,) = engine.predict_batch([query])
        first, second = ([v.score, v.before_score, v.edit and v.edit.score, *v.lines] for v in (alone, together))
        assert first == pytest.approx(second, abs=1e-3)
        assert (alone.edit is None) == (query.before is None)


@pytest.mark.parametrize(
    ("probe_name", "edited_index"), [("default", 1), ("default", 35), ("default", 84), ("paper", 1)]
)
def test_reading_part_of_the_earlier_version_gives_the_same_prediction(probe_name, edited_index):
    line_count = 90 if probe_name == "default" else 10  # 90 lines take two windows
    lines = [f"n = read(f{number}, n + {number});" for number in range(line_count)]
    after = "\n".join(lines)
    before = "\n".join([*lines[:edited_index], "if (n < 0)", "return;", *lines[edited_index:]])
    engine = LocalPredictor(open_probe(probe_name), "cpu", torch.float32)
    [whole], [alone] = engine.predict_batch([Query(after, before)]), engine.predict_batch([Query(before)])
    [below], [above] = (engine.predict_batch([Query(after, before, min_score=score)]) for score in (1.0, 1e-9))
    assert [whole.before_score, above.before_score] == pytest.approx([alone.score] * 2, abs=1e-4)
    assert below.before_score is None
    for partial in (below, above):
        assert [partial.score, partial.edit and partial.edit.score] == pytest.approx(
            [whole.score, whole.edit and whole.edit.score], abs=1e-4
        )
