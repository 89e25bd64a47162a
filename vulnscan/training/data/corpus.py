"""Loads data sets by name, from the hub or from local files."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from vulnscan.errors import VulnscanError
from vulnscan.tables import READERS, Record, read_table
from vulnscan.training.data.examples import SPLITS, Corpus, Edit, Examples, Split, create_empty_corpus
from vulnscan.training.data.mined_file import read_mined
from vulnscan.training.data.sampling import hash_to_unit_interval
from vulnscan.training.data.schemas import BENCHMARKS, Schema, parse_adjacent_pairs, parse_cwes

HUB_FILES = "hf://datasets/"
_SPLIT_PATTERNS = {"train": "train", "validation": "valid(?:ation)?|val|dev", "test": "test"}
_HELD_OUT_FRACTION = 0.15


def load_corpus(specs: Sequence[str], custom_schema: Schema) -> Corpus:
    """Each spec is NAME or NAME=PATH. A name that is no benchmark's is read with `own_schema`."""
    corpus = create_empty_corpus()
    for spec in specs:
        for split, examples in _load_dataset(spec, custom_schema).items():
            corpus[split].extend(examples)
    return corpus


def _load_dataset(spec: str, custom_schema: Schema) -> Corpus:
    name, _, location = spec.partition("=")
    schema = BENCHMARKS.get(name, custom_schema)
    if not location:
        if schema.hub_id is None:
            raise VulnscanError(f"unknown data set {name}; use {', '.join(BENCHMARKS)}, or NAME=PATH for a file")
        return {split: _load_hub_split(name, schema, split) for split in SPLITS}
    path = Path(location).expanduser()
    if not path.exists():
        raise VulnscanError(f"{path} does not exist; check the path in --dataset {spec}")
    if name == "mined":
        return read_mined(path)
    if name == "pairs":
        records = read_table(path, ["func_before", "func_after"])
        fixes = [Edit(r["func_before"], r["func_after"], "fix", path.stem, parse_cwes(r)) for r in records]
        return {"train": Examples(edits=fixes)}
    if path.is_dir():
        return {split: _load_directory(name, schema, path, split) for split in SPLITS}
    return _split_stratified(_parse_examples(name, schema, read_table(path, schema.required)))


def _parse_examples(name: str, schema: Schema, records: Iterable[Record]) -> Examples:
    examples = Examples()
    for record in records:
        row = schema.parse_row(record, name)
        examples.rows.append(row)
        if row.label and schema.fixed and record.get(schema.fixed):
            examples.edits.append(Edit(row.code, record[schema.fixed], "fix", name, row.cwes))
    return examples


def _load_hub_split(name: str, schema: Schema, split: Split) -> Examples:
    if name != "primevul":
        return _parse_examples(name, schema, _load_hub_records(name, schema.hub_id, split=split))
    # Its `func_hash` overflows the JSON reader of `datasets`, so the files are read as lines of text.
    stem = f"{HUB_FILES}{schema.hub_id}/**/primevul_{split.removesuffix('ation')}"
    plain, paired = (
        (json.loads(line["text"]) for line in _load_hub_records(name, "text", data_files=file, split="train"))
        for file in (f"{stem}.jsonl", f"{stem}_paired.jsonl")
    )
    return Examples(_parse_examples(name, schema, plain).rows, list(parse_adjacent_pairs(paired, name)))


def _load_hub_records(name: str, path: str | None, **options: str) -> Iterable[Record]:
    import datasets

    try:
        records: Iterable[Record] = datasets.load_dataset(path, **options)
    except Exception as error:  # datasets, the hub client and its HTTP library share no base class
        cause = str(error).partition("\n")[0]
        raise VulnscanError(f"cannot load {name} from the hub ({cause}); give a copy as {name}=DIRECTORY") from error
    return records


def _load_directory(name: str, schema: Schema, directory: Path, split: Split) -> Examples:
    split_pattern = re.compile(rf"(?<![a-z])(?:{_SPLIT_PATTERNS[split]})(?![a-z])", re.IGNORECASE)
    tables = sorted([*directory.iterdir(), *directory.glob("paired/*")])
    files = [file for file in tables if file.suffix.lower() in READERS and split_pattern.search(file.stem)]
    paired = [file for file in files if "paired" in str(file.relative_to(directory))]
    plain = [file for file in files if file not in paired]
    if not plain:
        raise VulnscanError(f"{directory} has no {split} file; add one, or give a single file to have it split")
    examples = _parse_examples(name, schema, (record for file in plain for record in read_table(file, schema.required)))
    for file in paired:
        examples.edits += parse_adjacent_pairs(read_table(file, ["func", "target"]), name)
    return examples


def _split_stratified(examples: Examples) -> Corpus:
    """70/15/15 within each label. A fix goes where its vulnerable row does."""
    corpus = create_empty_corpus()
    fixes = {edit.before: edit for edit in examples.edits}
    for label in (0, 1):
        rows = sorted(
            (row for row in examples.rows if row.label == label),
            key=lambda row: -hash_to_unit_interval(row.code + "\0"),
        )
        held_out = round(len(rows) * _HELD_OUT_FRACTION)
        for index, row in enumerate(rows):
            part = corpus["test" if index < held_out else "validation" if index < 2 * held_out else "train"]
            part.rows.append(row)
            if label and row.code in fixes:
                part.edits.append(fixes[row.code])
    return corpus
