"""Groups every tool's checks into families of flaws, so that tools can be compared."""

import re

# For each family: vulnscan's rules, and patterns for the check ids of the other tools.
_CHECKS = {
    "bounds": {
        "vulnscan": "buffer-overflow|buffer-overread|unterminated-string|sizeof-pointer",
        "cppcheck": r"\w*OutOfBounds\w*|\w*[iI]ndex\w*|outOfBounds|terminateStrncpy|strncatUsage|pointerSize"
        r"|invalidScanf\w*Width|invalidscanf|invalidFunctionArgStr|sizeof\w+|mismatchSize|getsCalled",
        "gcc": r"stringop-.*|array-bounds.*|format-overflow.*|sizeof-(pointer|array).*"
        r"|analyzer-(out-of-bounds|allocation-size|tainted-(array-index|offset|size))",
        "clang": r"unix\.MallocSizeof|unix\.cstring\.BadSizeArg|.*(ArrayBound|OutOfBounds).*|fortify-source"
        r"|array-bounds|sizeof-(pointer|array).*|.*insecureAPI\.gets",
        "flawfinder": "CWE-(119|120|126|785)",
    },
    "integer": {
        "vulnscan": "integer-overflow|sign-conversion",
        "cppcheck": r"integerOverflow\w*|signConversion\w*|shiftTooManyBits\w*|invalidFunctionArg|negative\w+Size",
        "gcc": "overflow|alloc-size-larger-than=|analyzer-shift-count-.*",
        "clang": r"integer-overflow|constant-conversion|core\.VLASize",
        "flawfinder": "CWE-190",
    },
    "division": {
        "vulnscan": "division-by-zero",
        "cppcheck": r"zerodiv\w*",
        "gcc": "div-by-zero|analyzer-tainted-divisor",
        "clang": r"core\.DivideZero|division-by-zero",
    },
    "allocation": {"vulnscan": "uncontrolled-allocation", "gcc": "analyzer-tainted-allocation-size"},
    "null": {
        "vulnscan": "null-dereference",
        "cppcheck": r"(ctu)?null[pP]ointer\w*",
        "gcc": "analyzer-(possible-)?null-.*|nonnull",
        "clang": r"core\.(NullDereference|NonNullParamChecker)|unix\.cstring\.NullArg|nonnull"
        r"|core\.CallAndMessage:null",
    },
    "uninitialized": {
        "vulnscan": "uninitialized-read",
        "cppcheck": r"(ctu|legacy)?[uU]ninit(var|data|string|StructMember)",
        "gcc": "analyzer-use-of-uninitialized-value",
        "clang": r"core\.uninitialized\..*|core\.(UndefinedBinaryOperatorResult|CallAndMessage)",
    },
    "unchecked": {
        "vulnscan": "unchecked-result",
        "cppcheck": r"ignoredReturn\w+",
        "gcc": "unused-result",
        "clang": r"unused-result|.*insecureAPI\.UncheckedReturn",
    },
    "lifetime": {
        "vulnscan": "use-after-free|double-free|dangling-reference|invalidated-iterator",
        "cppcheck": r"dealloc(use|ret|Dealloc)|doubleFree|useClosedFile|dangling\w+|autoVariables|invalidLifetime"
        r"|return(Dangling|Local|Reference|Temp|Address)\w*|invalidContainer\w*|eraseDereference|stlcstr\w*"
        r"|(deref)?[iI]nvalidIterator\w*",
        "gcc": "analyzer-(use-after-free|double-f.*|use-of-pointer-in-stale.*)|return-local-addr|use-after-free.*",
        "clang": r".*:released|core\.StackAddressEscape|cplusplus\.InnerPointer|return-stack-address|dangling.*",
    },
    "invalid-free": {
        "vulnscan": "invalid-free",
        "cppcheck": "autovarInvalidDeallocation|mismatchAllocDealloc|invalidFree",
        "gcc": "analyzer-(free-of-non-heap|mismatching-deallocation)|free-nonheap-object|mismatched-.*",
        "clang": r"unix\.(Malloc|MismatchedDeallocator)|cplusplus\.NewDelete|free-nonheap-object|mismatched-new-delete",
    },
    "leak": {
        "vulnscan": "memory-leak|resource-leak",
        "cppcheck": r"memleak\w*|resourceLeak|leak\w+|publicAllocationError",
        "gcc": "analyzer-.*-leak",
        "clang": r".*:leak",
    },
    "lock": {"vulnscan": "lock-imbalance"},
    "format": {
        "vulnscan": "format-string",
        "cppcheck": "wrongPrintfScanfArgNum",
        "gcc": "format-security",
        "clang": "format-security",
        "flawfinder": "CWE-134",
    },
    "command": {"vulnscan": "command-injection", "flawfinder": "CWE-78"},
    "sql": {"vulnscan": "sql-injection"},
    "path": {"vulnscan": "path-traversal", "flawfinder": "CWE-22"},
    "race": {
        "vulnscan": "file-race",
        "clang": r".*insecureAPI\.mks?temp",
        "flawfinder": "CWE-(362|367|377)",
    },
    "crypto": {"vulnscan": "weak-crypto", "flawfinder": "CWE-327"},
    "credential": {"vulnscan": "hardcoded-credential"},
    "recursion": {"vulnscan": "unbounded-recursion", "gcc": "infinite-recursion", "clang": "infinite-recursion"},
    "loop": {"vulnscan": "infinite-loop"},
}
# One clang checker can report several kinds of flaw, which only its message tells apart.
_CLANG_KINDS = {
    "leak": r"\bleak\b",
    "released": "after it is freed|free released memory|delete released memory",
    "null": "object pointer is null|null dereference",
}


def find_families(tool: str, check: str, message: str) -> frozenset[str]:
    """Empty for a check that names no flaw, such as a dead store or an implicit declaration."""
    checks = re.findall(r"CWE-\d+", check) if tool == "flawfinder" else [check]
    if tool == "clang":
        kinds = [kind for kind, pattern in _CLANG_KINDS.items() if re.search(pattern, message)]
        checks = [f"{check}:{kind}" for kind in kinds] or checks
    return frozenset(
        family
        for family, patterns in _CHECKS.items()
        if tool in patterns and any(re.fullmatch(patterns[tool], name) for name in checks)
    )
