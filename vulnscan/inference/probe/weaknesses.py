"""The families of weakness that a probe can name."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Weakness:
    cwe: str  # the id that findings report
    advice: str
    members: frozenset[int]  # the CWE numbers that count as this family in training data


WEAKNESSES = {
    "bounds": Weakness(
        "CWE-119",
        "Check that every index and length stays inside its buffer.",
        frozenset({119, 120, 121, 122, 123, 124, 125, 126, 129, 131, 193, 786, 787, 788, 805, 823}),
    ),
    "lifetime": Weakness(
        "CWE-416",
        "Check that nothing is used or freed again after it is released.",
        frozenset({415, 416, 672, 763, 825}),
    ),
    "null": Weakness("CWE-476", "Check every pointer that can be null before it is used.", frozenset({476, 690})),
    "integer": Weakness(
        "CWE-190",
        "Check sizes and counts for overflow, truncation, sign changes and division by zero.",
        frozenset({189, 190, 191, 369, 680, 681, 682}),
    ),
    "leak": Weakness(
        "CWE-401",
        "Check that every path, error paths too, releases what it acquired.",
        frozenset({401, 404, 459, 772, 775}),
    ),
    "race": Weakness(
        "CWE-362",
        "Check that shared state is locked from the check to the use.",
        frozenset({362, 366, 367, 662, 667}),
    ),
    "validation": Weakness(
        "CWE-20",
        "Check that untrusted input is validated before it is acted on.",
        frozenset({20, 22, 74, 77, 78, 134, 617, 1284}),
    ),
}
