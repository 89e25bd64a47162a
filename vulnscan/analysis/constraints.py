"""Intervals for symbols, and linear relations between them."""

from math import gcd
from typing import NamedTuple

from vulnscan.analysis.state import State
from vulnscan.analysis.values import (
    INCIDENTAL,
    LOWER_WITNESSED,
    MERGED,
    NONZERO,
    UPPER_WITNESSED,
    WITNESSED,
    Symbol,
    Terms,
    Value,
    add,
    combine_terms,
    decompose,
    get_symbols,
    scale,
)

MAX_RELATIONS = 20
_SEARCH_DEPTH = 3


class Maximum(NamedTuple):
    value: int
    is_attainable: bool  # the code shows that the value can be reached
    is_exact: bool = False  # it follows from relations alone


def get_interval(state: State, value: Value) -> tuple[int, int]:
    """Bounds from the symbols' own ranges."""
    if type(value) is Symbol:
        return (state.ranges.get(value) or value.range)[:2]
    terms, minimum = decompose(value)
    maximum = minimum
    for symbol, coefficient in terms:
        low, high, _ = state.ranges.get(symbol) or symbol.range
        minimum += coefficient * (low if coefficient > 0 else high)
        maximum += coefficient * (high if coefficient > 0 else low)
    return minimum, maximum


def get_bounds(state: State, value: Value, depth: int = 1) -> tuple[int, int]:
    """Bounds from ranges and relations."""
    minimum, maximum = get_interval(state, value)
    if minimum < maximum and state.relations:
        terms, constant = decompose(value)
        if any(symbol.is_related for symbol, _ in terms):
            minimum = constant - _search(state, _negate(terms), depth, ()).value
            maximum = constant + _search(state, terms, depth, ()).value
    return minimum, maximum


def find_maximum(state: State, value: Value) -> Maximum:
    terms, constant = decompose(value)
    found = _search(state, terms, _SEARCH_DEPTH, ())
    return Maximum(found.value + constant, found.is_attainable, found.is_exact)


def find_minimum(state: State, value: Value) -> Maximum:
    found = find_maximum(state, scale(value, -1))
    return found._replace(value=-found.value)


def is_at_most(state: State, left: Value, right: Value) -> bool:
    difference = add(left, right, -1)
    return get_interval(state, difference)[1] <= 0 or find_maximum(state, difference).value <= 0


def is_zero(state: State, value: Value) -> bool:
    return get_interval(state, value) == (0, 0)


def is_nonzero(state: State, value: Value) -> bool:
    if type(value) is Symbol:
        minimum, maximum, flags = state.ranges.get(value) or value.range
        return minimum > 0 or maximum < 0 or bool(flags & NONZERO)
    minimum, maximum = get_bounds(state, value)
    return minimum > 0 or maximum < 0 or value in state.exclusions or scale(value, -1) in state.exclusions


def has_flag(state: State, value: Value, flag: int) -> bool:
    return any(state.get_range(symbol)[2] & flag for symbol in get_symbols(value))


def update_flags(state: State, symbol: Symbol, *, added: int = 0, removed: int = 0) -> None:
    minimum, maximum, flags = state.get_range(symbol)
    state.ranges[symbol] = (minimum, maximum, flags & ~removed | added)


def assume_at_most(state: State, left: Value, right: Value, evidence: int = 0) -> bool:
    """Returns whether `left <= right` is feasible. `evidence` holds the flags that a narrowed bound gets."""
    terms, constant = decompose(add(left, right, -1) if right != 0 else left)
    if not terms:
        return constant <= 0
    if len(terms) == 1:
        return _narrow(state, terms[0][0], terms[0][1], -constant, evidence)
    divisor = gcd(*(coefficient for _, coefficient in terms))
    if divisor > 1:
        terms = tuple((symbol, coefficient // divisor) for symbol, coefficient in terms)
    bound = -constant // divisor
    if bound < state.relations.get(terms, bound + 1):
        state.relations = {**state.relations, terms: bound}
        if len(state.relations) > MAX_RELATIONS:
            oldest = next(iter(state.relations))
            del state.relations[oldest]
            for symbol, _ in oldest:
                update_flags(state, symbol, added=MERGED)
    for symbol, _ in terms:
        symbol.is_related = True
    return True


def assume_equal(state: State, left: Value, right: Value, evidence: int = 0) -> bool:
    return assume_at_most(state, left, right, evidence) and assume_at_most(state, right, left, evidence)


def assume_nonzero(state: State, value: Value, evidence: int = 0) -> bool:
    minimum, maximum = get_bounds(state, value)
    if minimum == 0:
        return assume_at_most(state, 1, value, evidence)
    if maximum == 0:
        return assume_at_most(state, value, -1, evidence)
    if type(value) is Symbol:
        update_flags(state, value, added=NONZERO)
    elif type(value) is not int:
        state.exclusions |= {add(value, 0)}
    return True


def _narrow(state: State, symbol: Symbol, coefficient: int, bound: int, evidence: int) -> bool:
    minimum, maximum, flags = state.ranges.get(symbol) or symbol.range
    if coefficient > 0:
        limit = bound // coefficient
        limit -= limit == 0 and bool(flags & NONZERO)
        if limit >= maximum:
            return True
        maximum, flags = limit, flags & ~(UPPER_WITNESSED | INCIDENTAL) | evidence & ~LOWER_WITNESSED
    else:
        limit = -(bound // -coefficient)
        limit += limit == 0 and bool(flags & NONZERO)
        if limit <= minimum:
            return True
        minimum, flags = limit, flags & ~(LOWER_WITNESSED | INCIDENTAL) | evidence & ~UPPER_WITNESSED
    state.ranges[symbol] = (minimum, maximum, flags | (evidence & WITNESSED if minimum == maximum else 0))
    return minimum <= maximum


def _negate(terms: Terms) -> Terms:
    return tuple((symbol, -coefficient) for symbol, coefficient in terms)


def _search(state: State, terms: Terms, depth: int, used: tuple[Terms, ...]) -> Maximum:
    """Eliminates one symbol at a time through a relation (bounded Fourier-Motzkin elimination)."""
    if not terms:
        return Maximum(0, True, True)
    best, is_attainable, is_exact, is_related, is_merged = 0, True, False, False, False
    for symbol, coefficient in terms:
        minimum, maximum, flags = state.ranges.get(symbol) or symbol.range
        best += coefficient * (maximum if coefficient > 0 else minimum)
        witness = UPPER_WITNESSED if coefficient > 0 else LOWER_WITNESSED
        is_attainable &= flags & (MERGED | witness) == witness
        is_related |= symbol.is_related
        is_merged |= bool(flags & MERGED)
    if is_attainable and len(terms) > 1:
        is_attainable = _are_independent(terms)
    if not (is_related and depth):
        return Maximum(best, is_attainable)
    coefficients = dict(terms)
    is_blocked = False
    for relation, bound in state.relations.items():
        for symbol, weight in relation:
            coefficient = coefficients.get(symbol, 0)
            if coefficient * weight > 0 and relation not in used:
                coefficient, weight = abs(coefficient), abs(weight)
                remainder = combine_terms(terms, weight, relation, -coefficient)
                found = _search(state, remainder, depth - 1, (*used, relation))
                if any(
                    other.is_bounded_result and other.time > symbol.time and other not in coefficients
                    for other, _ in relation
                ):
                    found = Maximum(found.value, False)
                    if (found.value + coefficient * bound) // weight >= best:
                        break
                value = (found.value + coefficient * bound) // weight
                if value < best or (value == best and found.is_attainable):
                    best, is_attainable, is_exact = value, found.is_attainable, found.is_exact
                # A bound by one unknown value may be the check that makes the use safe.
                is_blocked |= not found.is_attainable and len(relation) == 2 and len(remainder) <= len(terms)
                break
    return Maximum(best, is_attainable and not is_merged and (is_exact or not is_blocked), is_exact)


def _are_independent(terms: Terms) -> bool:
    """Results that share an operand may not reach their bounds together."""
    seen: set[Symbol] = set()
    for symbol, _ in terms:
        if symbol in seen or not seen.isdisjoint(symbol.inputs):
            return False
        seen |= {symbol, *symbol.inputs}
    return True
