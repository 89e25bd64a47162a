"""Writes the weighted sample of PrimeVul that the `paper` probe is trained on: sample_primevul.py PRIMEVUL OUTPUT."""

import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from vulnscan.training.data.corpus import load_corpus
from vulnscan.training.data.overlap import remove_overlap
from vulnscan.training.data.sampling import sample_by_length, sample_rows
from vulnscan.training.data.schemas import Schema

TRAINING_ROW_COUNTS = {1: 1500, 0: 6520}  # by label; `train` drops a few more near copies
HELD_OUT_ROW_COUNT = 350
LENGTH_POWER = -0.5  # a row's extraction time grows with its length, so short rows are drawn more often


def write_sample(primevul_directory: str, output_directory: Path) -> None:
    corpus = remove_overlap(load_corpus([f"primevul={primevul_directory}"], Schema()))
    sample = {split: sample_rows(corpus[split].rows, HELD_OUT_ROW_COUNT) for split in ("validation", "test")}
    sample["train"] = [
        row
        for label, count in TRAINING_ROW_COUNTS.items()
        for row in sample_by_length([row for row in corpus["train"].rows if row.label == label], count, LENGTH_POWER)
    ]
    output_directory.mkdir(exist_ok=True)
    for split, rows in sample.items():
        records = [{"func": row.code, "target": row.label, "weight": row.weight} for row in rows]
        pq.write_table(pa.Table.from_pylist(records), output_directory / f"{split}.parquet")


if __name__ == "__main__":
    write_sample(sys.argv[1], Path(sys.argv[2]))
