"""What the analysis asks of the project index."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Protocol

from tree_sitter import Node

from vulnscan.analysis.ir import Constant, Variable
from vulnscan.analysis.types import FunctionType, Type
from vulnscan.diagnostics.spans import Span
from vulnscan.syntax.source_map import MappedSource

if TYPE_CHECKING:
    from vulnscan.analysis.library.model import Library


class SymbolResolver(Protocol):
    """The names visible in one file. `owner` is the class in whose scope a name is looked up."""

    @property
    def is_cpp(self) -> bool: ...

    @property
    def mentions_packing(self) -> bool:
        """Whether a struct may be packed, in which case its padding is unknown."""

    @property
    def library(self) -> "Library": ...

    def find_type(self, name: str, owner: str = "") -> Type | None:
        """A tag is looked up with its keyword, as in `struct point`."""

    def find_value(self, name: str, owner: str = "") -> Constant | Variable | None: ...

    def find_signatures(self, name: str) -> list[FunctionType]: ...

    def has_visible_definition(self, name: str) -> bool:
        """Whether the file or one of its includes defines the function."""

    def find_definitions(self, name: str, max_foreign_characters: int) -> list["FunctionDefinition"]:
        """A method is looked up as `Class::method`. Empty if one in another file has more characters."""


class FunctionDefinition(ABC):
    path: str
    name: str
    resolver: SymbolResolver

    @property
    @abstractmethod
    def owner(self) -> str:
        """The class of a method, else the empty string."""

    @property
    @abstractmethod
    def signature(self) -> FunctionType: ...

    @property
    @abstractmethod
    def character_count(self) -> int:
        """Without white space and comments."""

    @property
    @abstractmethod
    def caller_count(self) -> int:
        """The number of other functions of the same file that call it."""

    @abstractmethod
    def parse(self) -> tuple[Node, MappedSource]:
        """The `function_definition` node of the expanded text."""

    @abstractmethod
    def get_span(self, start: int, end: int) -> Span:
        """`start` and `end` are offsets in the file."""

    @abstractmethod
    def get_source(self, start: int, end: int) -> str: ...
