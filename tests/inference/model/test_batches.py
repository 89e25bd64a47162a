import numpy as np

from vulnscan.inference.model.batches import MAX_PADDING_TOKENS, collate_windows, group_windows
from vulnscan.inference.model.windows import NOT_POOLED, Window


def make_last_token_windows(lengths):
    return [
        Window(index, np.arange(length), 0, np.array([NOT_POOLED] * (length - 1) + [0]))
        for index, length in enumerate(lengths)
    ]


def test_short_windows_are_not_padded_to_a_long_outlier():
    groups = group_windows(make_last_token_windows([64] * 20 + [4096]), 16384, packed=False)
    assert [len(group) for group in groups] == [1, 20]


def test_padding_is_bounded_and_every_window_is_in_one_batch():
    lengths = 64 * np.random.default_rng(0).geometric(0.1, size=200)
    groups = group_windows(make_last_token_windows(lengths), 16384, packed=False)
    assert sorted(window.text_index for group in groups for window in group) == list(range(200))
    for group in groups:
        token_count = collate_windows(group, packed=False).inputs["input_ids"].numel()
        assert token_count - sum(len(window.token_ids) for window in group) <= MAX_PADDING_TOKENS


def test_packed_windows_are_grouped_by_token_count_only():
    assert len(group_windows(make_last_token_windows([64] * 20 + [4096]), 16384, packed=True)) == 1


def test_only_last_tokens_are_pooled():
    batch = collate_windows(make_last_token_windows([5, 3]), packed=False)
    assert batch.inputs["input_ids"].flatten()[batch.pooled_tokens].tolist() == [4, 2]
    assert batch.rows.tolist() == [0, 1]


def test_packed_windows_share_whole_blocks_of_a_common_prefix():
    old, unrelated, new = make_last_token_windows([200, 300, 150])
    unrelated.token_ids[0], new.token_ids[140] = -1, -1
    [group] = group_windows([old, unrelated, new], 1024, packed=True)
    batch = collate_windows(group, packed=True)
    assert [sequence.length for sequence in batch.inputs["sequences"]] == [300, 200, 150 - 128]
    assert batch.inputs["position_ids"].flatten()[batch.pooled_tokens].tolist() == [299, 199, 149]
