"""C and C++ types, with the sizes of the LP64 data model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, final

POINTER_SIZE = 8


class Type:
    """Instances of this class itself are types that the index does not know."""

    name = ""
    is_aggregate = False  # an expression of this type evaluates to its address

    @property
    def size(self) -> int | None:
        return None

    @property
    def alignment(self) -> int:
        return self.size or 1


@final
class ScalarType(Type):
    """`void` or a floating-point type. Values of it are not tracked."""

    def __init__(self, name: str, size: int) -> None:
        self.name, self._size = name, size

    @property
    def size(self) -> int:
        return self._size


@final
class IntegerType(Type):
    def __init__(self, name: str, bits: int, *, is_signed: bool) -> None:
        self.name, self.bits, self.is_signed = name, bits, is_signed
        self.minimum = -(1 << (bits - 1)) if is_signed else 0
        self.maximum = (1 << (bits - is_signed)) - 1

    @property
    def size(self) -> int:
        return max(self.bits // 8, 1)

    def wrap(self, value: int) -> int:
        return int(value != 0) if self.bits == 1 else (value - self.minimum) % (1 << self.bits) + self.minimum


@final
class PointerType(Type):
    def __init__(self, target: Type, *, is_const: bool = False, ownership: str | None = None) -> None:
        """`is_const` qualifies the target. A smart pointer has `ownership`: unique, unique[], shared or custom."""
        self.target, self.is_const, self.ownership = target, is_const, ownership
        self.count: int | None = None  # of a parameter that is declared as an array

    @property
    def size(self) -> int | None:
        return None if self.ownership else POINTER_SIZE


@final
class ReferenceType(Type):
    def __init__(self, target: Type, *, is_const: bool = False) -> None:
        self.target, self.is_const = target, is_const


@final
class ArrayType(Type):
    is_aggregate = True

    def __init__(self, element: Type, count: int | None) -> None:
        self.element, self.count = element, count

    @property
    def size(self) -> int | None:
        element_size = self.element.size
        return None if self.count is None or element_size is None else self.count * element_size

    @property
    def alignment(self) -> int:
        return self.element.alignment


@final
class FunctionType(Type):
    def __init__(self, result: Type, parameters: list["Parameter"], *, is_variadic: bool = False) -> None:
        self.result, self.parameters, self.is_variadic = result, parameters, is_variadic
        self.is_noreturn = self.is_virtual = self.is_const = self.is_static = False

    def accepts(self, argument_count: int) -> bool:
        required = sum(not parameter.has_default for parameter in self.parameters)
        return required <= argument_count and (self.is_variadic or argument_count <= len(self.parameters))


class Parameter(NamedTuple):
    name: str
    type: Type
    has_default: bool = False


@dataclass(slots=True)
class Members:
    fields: dict[str, Type] = field(default_factory=dict)
    methods: dict[str, list[FunctionType]] = field(default_factory=dict)
    bases: list[Type] = field(default_factory=list)
    has_known_layout: bool = True
    has_initializers: bool = False
    has_syntax_error: bool = False
    may_be_packed: bool = False


@final
class RecordType(Type):
    """A struct, union or class. Its members are resolved on first use."""

    is_aggregate = True

    def __init__(self, name: str, resolve_members: Callable[[Members], None], *, is_union: bool) -> None:
        self.name, self.is_union = name, is_union
        self._resolve_members = resolve_members
        self._members: Members | None = None
        self._is_measuring = False

    @property
    def members(self) -> Members:
        if self._members is None:
            self._members = Members()  # assigned first, because a member may refer to this type
            self._resolve_members(self._members)
        return self._members

    @cached_property
    def lineage(self) -> list["RecordType"]:
        """This type, then its known base classes."""
        records = [self]
        for record in records:
            records += [base for base in record.members.bases if type(base) is RecordType and base not in records]
        return records

    def find_field(self, name: str) -> Type | None:
        for record in self.lineage:
            if name in record.members.fields:
                return record.members.fields[name]
        return None

    @property
    def is_trivial(self) -> bool:
        """Whether a declaration without an initializer leaves the fields uninitialized."""
        members = self.members
        return not (members.bases or members.has_initializers or self.name in members.methods or self.is_union)

    @cached_property
    def has_custom_copy(self) -> bool:
        members = self.members
        if "operator=" in members.methods or members.bases or members.has_syntax_error:
            return True
        return any(map(self._may_be_copy_constructor, members.methods.get(self.name, ())))

    def _may_be_copy_constructor(self, constructor: FunctionType) -> bool:
        if not constructor.parameters:
            return False
        source = strip_reference(constructor.parameters[0].type)
        return source is UNKNOWN or source.name == self.name

    @cached_property
    def is_plain(self) -> bool:
        """Whether no destructor of this class, of a base or of a field can release anything."""
        members = self.members
        if members.bases or f"~{self.name}" in members.methods:
            return False
        return all(
            type(member) in (IntegerType, ScalarType, ArrayType)
            or (type(member) is PointerType and not member.ownership)
            for member in members.fields.values()
        )

    @property
    def size(self) -> int | None:
        return self._layout[0]

    @property
    def alignment(self) -> int:
        return self._layout[1]

    @cached_property
    def _layout(self) -> tuple[int | None, int]:
        members = self.members
        if self._is_measuring or members.bases or not members.has_known_layout or not members.fields:
            return None, 1
        self._is_measuring = True
        sizes = [member.size for member in members.fields.values()]
        if None in sizes:
            return None, 1
        size, alignment = 0, 1
        for member in members.fields.values():
            start = 0 if self.is_union else size + -size % member.alignment
            size, alignment = max(size, start + (member.size or 0)), max(alignment, member.alignment)
        size += -size % alignment
        has_padding = not self.is_union and size != sum(filter(None, sizes))
        if has_padding and members.may_be_packed:
            return None, alignment
        return size, alignment


ClassCategory = Literal["array", "container", "view", "iterator", "object", "unique-pointer", "shared-pointer"]


@final
class LibraryType(Type):
    """A class whose methods are library models, named `model::method`."""

    def __init__(self, model: str, category: ClassCategory, element: Type, *, is_contiguous: bool = False) -> None:
        self.name, self.category, self.element, self.is_contiguous = model, category, element, is_contiguous
        self.is_aggregate = category in ("container", "object")


UNKNOWN = Type()
AUTO = Type()
VOID = ScalarType("void", 1)
FLOAT = ScalarType("float", 4)
DOUBLE = ScalarType("double", 8)
BOOL = IntegerType("bool", 1, is_signed=False)
CHAR = IntegerType("char", 8, is_signed=True)
SIGNED_CHAR = IntegerType("signed char", 8, is_signed=True)
UNSIGNED_CHAR = IntegerType("unsigned char", 8, is_signed=False)
SHORT = IntegerType("short", 16, is_signed=True)
UNSIGNED_SHORT = IntegerType("unsigned short", 16, is_signed=False)
INT = IntegerType("int", 32, is_signed=True)
UNSIGNED_INT = IntegerType("unsigned int", 32, is_signed=False)
LONG = IntegerType("long", 64, is_signed=True)
UNSIGNED_LONG = IntegerType("unsigned long", 64, is_signed=False)
WIDE_CHAR = IntegerType("wchar_t", 32, is_signed=True)
ENUM = IntegerType("enum", 32, is_signed=True)
VOID_POINTER = PointerType(VOID)

BUILTIN_TYPES: dict[str, Type] = {
    "void": VOID,
    "float": FLOAT,
    "double": DOUBLE,
    "bool": BOOL,
    "_Bool": BOOL,
    "char": CHAR,
    "int": INT,
    "wchar_t": WIDE_CHAR,
    "auto": AUTO,
    "__auto_type": AUTO,
    "int8_t": SIGNED_CHAR,
    "uint8_t": UNSIGNED_CHAR,
    "char8_t": UNSIGNED_CHAR,
    "int16_t": SHORT,
    "uint16_t": UNSIGNED_SHORT,
    "char16_t": UNSIGNED_SHORT,
    "int32_t": INT,
    "uint32_t": UNSIGNED_INT,
    "char32_t": UNSIGNED_INT,
    **dict.fromkeys(("int64_t", "ssize_t", "ptrdiff_t", "intptr_t"), LONG),
    **dict.fromkeys(("uint64_t", "size_t", "uintptr_t"), UNSIGNED_LONG),
}


def get_sized_type(words: list[str]) -> Type:
    """The type that keywords such as `unsigned long int` name."""
    if "double" in words or "__int128" in words:
        return UNKNOWN
    is_unsigned = "unsigned" in words
    if "char" in words:
        return UNSIGNED_CHAR if is_unsigned else SIGNED_CHAR
    if "short" in words:
        return UNSIGNED_SHORT if is_unsigned else SHORT
    if "long" in words or "__int64" in words:
        return UNSIGNED_LONG if is_unsigned else LONG
    return UNSIGNED_INT if is_unsigned else INT


def get_common_type(left: Type, right: Type) -> Type:
    """The result of the usual arithmetic conversions."""
    if type(left) is not IntegerType or type(right) is not IntegerType:
        return DOUBLE if type(left) is ScalarType or type(right) is ScalarType else UNKNOWN
    left, right = left if left.bits >= 32 else INT, right if right.bits >= 32 else INT
    if left.bits != right.bits:
        return left if left.bits > right.bits else right
    return right if left.is_signed else left


def get_pointee(pointer: Type) -> Type | None:
    """The type of `*pointer`, or None if `pointer` is not known to be dereferenceable."""
    if type(pointer) is PointerType:
        return pointer.target
    if type(pointer) is ArrayType or (type(pointer) is LibraryType and pointer.category == "iterator"):
        return pointer.element
    return None


def decay(declared: Type) -> Type:
    return PointerType(declared.element) if type(declared) is ArrayType else declared


def points_to_const(pointer: Type) -> bool:
    return (type(pointer) is PointerType or type(pointer) is ReferenceType) and pointer.is_const


def strip_reference(declared: Type) -> Type:
    return declared.target if type(declared) is ReferenceType else declared
