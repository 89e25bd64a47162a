"""What a commit's message says about security."""

import re

from vulnscan.inference.probe.weaknesses import WEAKNESSES

_FAMILY_PATTERNS = {
    "bounds": r"(?:buffer|heap|stack|array)[- ](?:buffer[- ])?(?:over|under)(?:flow|run|read|write)"
    r"|out[- ]of[- ]bounds?|\bOOB\b|over-?read|invalid (?:read|write)",
    "lifetime": r"use[- ]after[- ](?:free|return|scope)|double[- ]free|\bUAF\b|dangling pointer",
    "null": r"null[- ]?(?:pointer|ptr)?[- ]deref",
    "integer": r"(?:integer|int|signed|unsigned)[- ](?:over|under)flow|divi(?:sion|de)[- ]by[- ]zero",
    "leak": r"(?:memory|mem|resource|direct|fd)[- ]?leak",
    "race": r"race condition|data race|TOCTOU",
}
_FAMILIES = {name: re.compile(words, re.IGNORECASE) for name, words in _FAMILY_PATTERNS.items()}
_MEMORY_SAFETY = ("bounds", "lifetime", "null", "integer")  # a leak or a race alone is an everyday bug
_EVIDENCE = re.compile(
    r"\bCVE-\d{4}-\d+|\bGHSA-|oss-?fuzz|clusterfuzz|\b(?:Address|Memory)Sanitizer\b|\b[AM]SAN\b|vulnerabilit",
    re.IGNORECASE,
)
_NOT_A_FIX = re.compile(
    r"^revert|\b(?:tests?|docs?|build|ci|warnings?|typo|fuzzers?|false positives?|changelog|release)\b",
    re.IGNORECASE,
)
_BLAME = re.compile(
    r"(?:^\s*Fixes:|\b(?:introduced|regression|broken|caused)\s+(?:in|by|with|since|from))"
    r"\s+(?:commit\s+)?([0-9a-f]{7,64})\b",
    re.IGNORECASE | re.MULTILINE,
)


def mentions_security(message: str) -> bool:
    return bool(_EVIDENCE.search(message)) or any(_FAMILIES[name].search(message) for name in _MEMORY_SAFETY)


def is_security_fix(message: str) -> bool:
    return mentions_security(message) and not _NOT_A_FIX.search(message.partition("\n")[0])


def extract_cwes(message: str) -> tuple[int, ...]:
    families = [name for name, words in _FAMILIES.items() if words.search(message)]
    return tuple(int(WEAKNESSES[name].cwe.removeprefix("CWE-")) for name in families)


def extract_blamed_commits(message: str) -> list[str]:
    return _BLAME.findall(message)
