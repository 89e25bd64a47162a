"""Reads the text before a `{` by heuristics, for the signatures that macros make unparseable."""

import re

_ATTRIBUTES = frozenset(
    {"__attribute__", "__attribute", "__declspec", "alignas", "_Alignas", "decltype", "typeof", "__typeof__"}
    | {"noexcept", "throw", "requires", "explicit", "asm", "__asm", "__asm__", "sizeof", "_Atomic", "template"}
)
STATEMENT_KEYWORDS = frozenset({"if", "for", "while", "switch", "catch", "return", "else", "do"})
_TYPE_KEYWORDS = frozenset({"void", "char", "short", "int", "long", "float", "double", "unsigned", "bool"})
_BRACKET = re.compile(r"\boperator\s*+(?:\(\s*\)|\[\s*\]|[-<>=]++)|->|[<>]=|<<|[][(){}<>]")
_CLOSERS = {")": "(", "]": "[", "}": "{", ">": "<"}
_QUALIFIER = r"(?:[\w$]++\s*+(?:<\s*+>\s*+)?::\s*+(?:template\s++)?){0,32}+"
_OPERATOR = r"operator\b\s*+(?:\(\s*\)|[^(]{1,200}+)"
_CALL = re.compile(rf"(?<![\w$])(?P<name>{_QUALIFIER}(?:{_OPERATOR}|(?:[~!]\s*+)?[\w$]++))\s*+(?:<\s*+>\s*+)?\(\s*+\)")
_WRAPPED_NAME = re.compile(r"\((?:[\w\s]{0,80}[*&])?[\s*&]*+(?P<name>[\w:]++)\s*+(?:\(|\)\s*+\()")
_AFTER_PARAMETERS = re.compile(r"(?<!:):(?!:)|(?<!operator)->|\brequires\b")
_ASSIGNMENT = re.compile(r"\boperator\s*+[^\w\s(]++|(=)")
_NAMESPACE = re.compile(r"(?<!struct )\bnamespace\b(?:\s*+\[\s*+\])?(?P<rest>[\w\s:()]{0,400}+)\Z")
_CLASS = re.compile(r"\b(?:enum\s++)?(?:class|struct|union|__interface|\w*_PACKED_(?:STRUCT|UNION))\b")
_ENUM = re.compile(r"(?<!-> )\benum\b[\w\s:]{0,400}+\Z")
_CLASS_ITEM = re.compile(rf"(?<![\w$])(?P<name>{_QUALIFIER}[\w$]++)(?P<call>\s*+\()?")
_PROPERTY = re.compile(  # C++/CLI
    r"\s*+(?:\[\s*+\]\s*+|(?:static|virtual)\s++)*+(?:property|event)\s++"
    r"\w[\w\s:<>^*&%]{0,400}[\s>^*&%](?P<name>\w++)\s*+(?:\[\s*+\]\s*+)?"
)
_CONTRACT_SPECIFIERS = frozenset({"pre", "post"})
_FUNCTION_QUALIFIERS = frozenset({"const", "volatile", "noexcept", "override", "final", "sealed", "try"})
_VARIABLE = re.compile(r"(?:\w|::|[\s<>*&^\[\]])*+")
_TEMPLATE_ARGUMENTS_END = re.compile(r">\s*+[\w\[]")
_LINKAGE = re.compile(r'\b(?:extern\s*+""|export)\s*+\Z')


def is_macro_like(name: str) -> bool:
    return name.isupper() and name.isidentifier()


def flatten(signature_text: str) -> str:
    """Blanks the inside of every bracket pair, keeping offsets. A `<` that never closes is an operator."""
    pairs: list[tuple[int, int]] = []
    open_brackets: list[tuple[str, int]] = []
    for match in _BRACKET.finditer(signature_text):
        bracket = match[0]
        if bracket in ("(", "[", "{", "<"):
            open_brackets.append((bracket, match.end()))
        elif bracket in _CLOSERS:
            while bracket != ">" and open_brackets and open_brackets[-1][0] == "<":
                open_brackets.pop()
            if open_brackets and open_brackets[-1][0] == _CLOSERS[bracket]:
                start = open_brackets.pop()[1]
                while pairs and pairs[-1][0] >= start:
                    pairs.pop()
                pairs.append((start, match.start()))
    if open_brackets and open_brackets[0][0] == "<":
        pairs = _close_template_arguments(signature_text, pairs, open_brackets[0][1])
    parts, position = [], 0
    for start, end in pairs:
        parts += [signature_text[position:start], " " * (end - start)]
        position = end
    return "".join(parts) + signature_text[position:]


def _close_template_arguments(text: str, pairs: list[tuple[int, int]], start: int) -> list[tuple[int, int]]:
    """Pairs the unclosed `<` before `start` with the `>` that a comparison took, as in `Flag<A < B>`."""
    ends = [end for inner_start, end in pairs if inner_start > start and text[end] == ">"]
    if not ends:
        return pairs
    end = next((end for end in ends if _TEMPLATE_ARGUMENTS_END.match(text, end)), ends[-1])
    return sorted([(start, end), *(pair for pair in pairs if not start <= pair[0] <= end)])


def is_annotated_variable(flat: str) -> bool:
    """Whether a type and a name follow the last parentheses, as in `UPROPERTY(Edit) float speed`."""
    tail = flat.rpartition(")")[2]
    words = [word for word in re.findall(r"\w+", tail) if word not in _FUNCTION_QUALIFIERS]
    if len(words) < 2 or "requires" in words or not _VARIABLE.fullmatch(tail):
        return False
    return not all(is_macro_like(word) or word.startswith("__") for word in words)


def is_initializer(flat: str) -> bool:
    return any(match[1] for match in _ASSIGNMENT.finditer(flat))


def find_scope_name(flat: str) -> str | None:
    """The name of the namespace, class or property that this signature opens: "" if unnamed, None if it opens none."""
    if _LINKAGE.search(flat):
        return ""
    if namespace := _NAMESPACE.search(flat):
        return _find_declared_name(re.sub(r"\binline\b", "", namespace["rest"]))
    if accessors := _PROPERTY.fullmatch(flat):
        return accessors["name"]
    keys = list(_CLASS.finditer(flat))
    if not keys or keys[-1][0].startswith("enum") or is_initializer(flat):
        return None
    before, after = flat[: keys[-1].start()], flat[keys[-1].end() :]
    declared = _AFTER_PARAMETERS.split(after)[0]
    if before.rstrip().endswith("->") or any(sign in declared for sign in "*&"):
        return None
    return _find_declared_name(declared)


def _find_declared_name(text: str) -> str | None:
    """None if the keyword only began a function's return type, as in `struct point origin(void)`."""
    items = [item for item in _CLASS_ITEM.finditer(text) if item["name"] not in {*_ATTRIBUTES, "final", "sealed"}]
    names = [item["name"] for item in items if not item["call"]]
    for index, item in enumerate(items):
        is_last = index == len(items) - 1
        if item["call"] and index and (not is_macro_like(item["name"].lstrip("_")) or (is_last and "::" in text)):
            return None
    ordinary = [name for name in names if not is_macro_like(name) and not name.startswith("__")]
    return normalize_name((ordinary or names or [""])[-1])


def find_name_heuristically(signature_text: str, flat: str) -> tuple[int, int] | None:
    """Where the name of the function that this signature declares is, if it declares one."""
    calls = [call for call in _CALL.finditer(flat) if call["name"] not in _ATTRIBUTES]
    if not calls or is_initializer(flat) or _ENUM.search(flat):
        return None
    calls = _drop_contract_specifiers(calls)
    for boundary in _AFTER_PARAMETERS.finditer(flat, calls[0].end()):
        if flat[calls[0].start() : boundary.start()].count("(") and not _is_call_of_macro(calls, boundary.start()):
            calls = [call for call in calls if call.start() < boundary.start()]
            break
    ordinary = [call for call in calls if not is_macro_like(call["name"])]
    # Annotations such as `__acquires(lock)` follow the real parameter list.
    call = ([call for call in ordinary if not call["name"].startswith("__")] or ordinary[:1] or calls)[-1]
    opening = flat.rindex("(", 0, call.end())
    if call["name"] in _TYPE_KEYWORDS or signature_text[opening + 1 :].lstrip().startswith("*"):
        wrapped = _WRAPPED_NAME.match(signature_text, opening)
        return wrapped.span("name") if wrapped else None
    return call.span("name")


def _drop_contract_specifiers(calls: list[re.Match[str]]) -> list[re.Match[str]]:
    """`pre(...)` and `post(...)` are specifiers after a function's parameter list, and names before it."""
    for index, call in enumerate(calls, 1):
        if not is_macro_like(call["name"]) and not call["name"].startswith("_"):
            return calls[:index] + [later for later in calls[index:] if later["name"] not in _CONTRACT_SPECIFIERS]
    return calls


def _is_call_of_macro(calls: list[re.Match[str]], boundary: int) -> bool:
    """Whether only macros stand before the boundary and the function is still to come."""
    before = [call for call in calls if call.start() < boundary]
    return calls[0].string.startswith("requires", boundary) and all(is_macro_like(c["name"]) for c in before)


def normalize_name(name: str) -> str:
    """Without template arguments or optional spaces: `Stack<T> :: push` is `Stack::push`."""
    qualifier, operator, symbol = re.split(r"\b(operator)\b|\Z", name, maxsplit=1)
    qualifier = re.sub(r"<\s*>|\btemplate\b|\s", "", flatten(qualifier))
    symbol = re.sub(r"\s*([^\w\s])\s*", r"\1", " ".join(symbol.split()))
    return qualifier + (operator or "") + (" " if symbol[:1].isidentifier() else "") + symbol
