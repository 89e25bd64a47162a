"""Synthetic functions whose label any probe can learn."""

import json
import random


def function(seed, label):
    rng = random.Random(seed)
    names = [f"name{rng.randrange(10**6)}" for _ in range(12)]
    body = [f"    {name} = step({rng.randrange(99)});\n" for name in names[1:]]
    body.insert(rng.randrange(len(body)), f"    {'strcpy' if label else 'strlcpy'}(buffer, {names[0]});\n")
    ending = "    gets(buffer);\n" * 8 if label else "    return 0;\n"
    return f"int {names[0]}(void)\n{{\n{''.join(body)}{ending}}}"


def write_jsonl(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_rows(path, count=120, first=0):
    labels = [int(number % 3 == 0) for number in range(count)]
    records = [
        {"func": function(first + number, label), "target": label, "cwe": ["CWE-120"] * label}
        for number, label in enumerate(labels)
    ]
    return write_jsonl(path, records)
