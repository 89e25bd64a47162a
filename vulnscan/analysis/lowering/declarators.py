"""Resolves type specifiers and declarators to types."""

from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from vulnscan.analysis import ir, types
from vulnscan.analysis.library.model import ClassModel
from vulnscan.analysis.lowering.context import Context, get_base_name, get_child, split_qualified_name
from vulnscan.analysis.types import UNKNOWN, FunctionType, LibraryType, Members, PointerType, RecordType, Type
from vulnscan.syntax.parser import get_text

RECORD_SPECIFIERS = ("struct_specifier", "union_specifier", "class_specifier")
_NAMES = frozenset(
    {"identifier", "field_identifier", "type_identifier", "primitive_type", "qualified_identifier"}
    | {"destructor_name", "operator_name", "structured_binding_declarator", "template_function"}
)
# A short last member is usually the start of a variable-length tail.
_MAX_TAIL_COUNT = 4


class Declarator(NamedTuple):
    name: Node | None
    type: Type
    is_const: bool = False
    initializer: Node | None = None
    length: ir.Expression | None = None  # of a variable-length array


def resolve_specifiers(context: Context, node: Node) -> tuple[Type, set[str]]:
    """The base type of a declaration, and its qualifiers and storage classes."""
    words: set[str] = set()
    specifier = node.child_by_field_name("type")
    for child in node.children:
        if child.type in ("type_qualifier", "storage_class_specifier", "virtual", "attribute_declaration"):
            words.add(get_text(child))
    if "constexpr" in words:
        words.add("const")
    return (resolve_specifier(context, specifier) if specifier else types.VOID), words


def resolve_declarators(context: Context, node: Node) -> Iterator[tuple[Declarator, set[str]]]:
    base, words = resolve_specifiers(context, node)
    for child in node.children_by_field_name("declarator"):
        yield resolve_declarator(context, child, base, words), words


def resolve_type_descriptor(context: Context, node: Node) -> Type:
    base, words = resolve_specifiers(context, node)
    return resolve_declarator(context, node.child_by_field_name("declarator"), base, words).type


def resolve_specifier(context: Context, node: Node) -> Type:
    kind = node.type
    if kind in ("primitive_type", "type_identifier", "identifier", "namespace_identifier"):
        name = get_text(node)
        return context.find_type(name) or _resolve_library_class(context, name, None)
    if kind == "sized_type_specifier":
        return types.get_sized_type(get_text(node).split())
    if kind in RECORD_SPECIFIERS:
        return _resolve_record(context, node)
    if kind == "enum_specifier":
        if context.variables and (body := node.child_by_field_name("body")):
            context.scopes[-1] |= evaluate_enumerators(context, body)
        return types.ENUM
    if kind == "placeholder_type_specifier":
        return types.AUTO
    if kind in ("template_type", "template_function"):
        name = get_base_name(node)
        return context.find_type(name) or _resolve_library_class(context, name, node)
    return _resolve_qualified_type(context, node) if kind == "qualified_identifier" else UNKNOWN


def resolve_declarator(context: Context, node: Node | None, resolved: Type, words: set[str]) -> Declarator:
    is_const, initializer, count = "const" in words, None, None
    while node is not None and (kind := node.type.removeprefix("abstract_")) not in _NAMES:
        inner = node.child_by_field_name("declarator")
        if kind == "init_declarator":
            initializer = node.child_by_field_name("value")
        elif kind == "pointer_declarator":
            resolved = resolved if resolved is types.AUTO else PointerType(resolved, is_const=is_const)
            is_const = node.named_child_count > 1 and get_text(node.named_children[0]) == "const"
        elif kind == "array_declarator":
            size = node.child_by_field_name("size")
            count = context.lower(size) if size and size.is_named else None
            resolved = types.ArrayType(resolved, count.value if type(count) is ir.Constant else None)
        elif kind == "function_declarator":
            resolved = _resolve_signature(context, node, resolved, words)
        else:
            if kind == "reference_declarator":
                resolved = types.ReferenceType(resolved, is_const=is_const)
            inner = node.named_children[-1] if node.named_child_count else None
        node = inner
    return Declarator(node, resolved, is_const, initializer, None if type(count) is ir.Constant else count)


def evaluate_enumerators(context: Context, body: Node) -> dict[str, ir.Constant]:
    constants: dict[str, ir.Constant] = {}
    context.scopes.append({})
    next_value: int | None = 0
    for enumerator in body.named_children:
        if enumerator.type != "enumerator" or enumerator.has_error:
            next_value = None
            continue
        if explicit := enumerator.child_by_field_name("value"):
            value = context.evaluate(explicit)
            next_value = value.value if type(value) is ir.Constant else None
        if next_value is not None:
            name = get_text(get_child(enumerator, "name"))
            context.scopes[-1][name] = constants[name] = ir.Constant(enumerator, types.INT, next_value)
            next_value += 1
    context.scopes.pop()
    return constants


def create_record(context: Context, node: Node) -> RecordType:
    name_node = node.child_by_field_name("name")
    name = get_base_name(split_qualified_name(name_node)[1]) if name_node else ""
    member_context = Context(context.resolver, name)
    member_context.scopes = [*context.scopes, {}]
    return RecordType(
        name, lambda members: _resolve_members(member_context, node, members), is_union=node.type == "union_specifier"
    )


def parse_type_name(context: Context, text: str) -> Type:
    """The `type` of a library model."""
    if text.endswith("*"):
        return PointerType(parse_type_name(context, text[:-1].rstrip()), is_const=text.startswith("const "))
    words = text.removeprefix("const ").split()
    if {"unsigned", "long", "short"} & {*words}:
        return types.get_sized_type(words)
    return context.find_type(" ".join(words)) or _resolve_library_class(context, " ".join(words), None)


def _resolve_record(context: Context, node: Node) -> Type:
    name = node.child_by_field_name("name")
    key = f"struct {get_base_name(name)}" if name else ""
    if node.child_by_field_name("body") is None:
        return context.find_type(key) or UNKNOWN
    record = create_record(context, node)
    if name:
        context.scopes[-1] |= dict.fromkeys([key, record.name] if context.is_cpp else [key], record)
    return record


def _resolve_members(context: Context, node: Node, members: Members) -> None:
    members.may_be_packed = context.resolver.mentions_packing
    for clause in node.named_children:
        if clause.type == "base_class_clause":
            bases = [child for child in clause.named_children if child.type != "access_specifier"]
            members.bases += [resolve_specifier(context, base) for base in bases]
    for member in get_child(node, "body").named_children:
        if member.has_error:
            members.has_syntax_error = True
            members.has_known_layout, members.has_initializers = False, True
        elif member.type in ("field_declaration", "declaration", "function_definition"):
            _resolve_member(context, member, members)
    for name, member_type in list(members.fields.items()):
        is_last = name == next(reversed(members.fields))
        if type(member_type) is types.ArrayType and (member_type.count or 0) <= (_MAX_TAIL_COUNT if is_last else 1):
            members.fields[name] = types.ArrayType(member_type.element, None)


def _resolve_member(context: Context, member: Node, members: Members) -> None:
    if member.child_by_field_name("declarator") is None:
        anonymous = resolve_specifiers(context, member)[0]
        if type(anonymous) is RecordType and not anonymous.name:
            members.fields |= anonymous.members.fields
            members.has_known_layout, members.has_initializers = False, True
        return
    for declarator, words in resolve_declarators(context, member):
        name = get_text(declarator.name) if declarator.name else ""
        if type(declarator.type) is FunctionType:
            members.methods.setdefault(name, []).append(declarator.type)
            members.has_known_layout &= not declarator.type.is_virtual
        elif "static" not in words:
            members.fields[name] = declarator.type
            members.has_initializers |= member.child_by_field_name("default_value") is not None
    if member.named_children[-1].type == "bitfield_clause":
        members.has_known_layout = False


def _resolve_signature(context: Context, node: Node, result: Type, words: set[str]) -> FunctionType:
    signature = FunctionType(result, [])
    for child in get_child(node, "parameters").children:
        if child.type in ("parameter_declaration", "optional_parameter_declaration"):
            base, qualifiers = resolve_specifiers(context, child)
            name, declared, is_const, _, _ = resolve_declarator(
                context, child.child_by_field_name("declarator"), base, qualifiers
            )
            if type(declared) is types.ArrayType:
                count, declared = declared.count, PointerType(declared.element, is_const=is_const)
                declared.count = count if count and count > 1 else None
            if declared is not types.VOID:
                has_default = child.type == "optional_parameter_declaration"
                signature.parameters.append(types.Parameter(get_text(name) if name else "", declared, has_default))
        elif child.type == "identifier":
            signature.parameters.append(types.Parameter(get_text(child), UNKNOWN))
        elif child.type in ("...", "variadic_parameter", "variadic_parameter_declaration"):
            signature.is_variadic = True
    declaration = node.parent
    while declaration is not None and declaration.type.endswith("declarator"):
        declaration = declaration.parent
    head = (declaration.text or b"").partition(b"{")[0] if declaration else b""
    signature.is_noreturn = b"oreturn" in head
    signature.is_virtual, signature.is_static = "virtual" in words, "static" in words
    for child in node.named_children[2:]:
        if child.type == "trailing_return_type":
            signature.result = resolve_type_descriptor(context, child.named_children[0])
        signature.is_virtual |= child.type == "virtual_specifier"
        signature.is_const |= child.type == "type_qualifier"
    return signature


def _resolve_qualified_type(context: Context, node: Node) -> Type:
    scopes, last = split_qualified_name(node)
    name, scope_name = get_base_name(last), get_base_name(scopes[-1]) if scopes else ""
    if scope_name == "std":
        return types.BUILTIN_TYPES.get(name) or _resolve_library_class(context, name, last)
    if scopes and type(container := resolve_specifier(context, scopes[-1])) is LibraryType:
        if name.endswith("iterator"):
            return get_iterator_type(container)
        return types.UNSIGNED_LONG if name == "size_type" else UNKNOWN
    return context.resolver.find_type(name, scope_name) or UNKNOWN


def get_iterator_type(container: LibraryType) -> LibraryType:
    return LibraryType("iterator", "iterator", container.element, is_contiguous=container.is_contiguous)


def _resolve_library_class(context: Context, name: str, node: Node | None) -> Type:
    model = context.resolver.library.classes.get(name) if context.is_cpp else None
    if model is None:
        return UNKNOWN
    argument_list = node.child_by_field_name("arguments") if node else None
    arguments = argument_list.named_children if argument_list else []
    element = _resolve_element_type(context, model, arguments)
    if model.category == "array":
        count = _lower_template_argument(context, arguments[1]) if len(arguments) == 2 else None
        return types.ArrayType(element, count) if count else UNKNOWN
    if model.category in ("unique-pointer", "shared-pointer"):
        is_array = type(element) is types.ArrayType
        ownership = "custom" if len(arguments) > 1 else model.model + ("[]" if is_array else "")
        return PointerType(types.get_pointee(element) or UNKNOWN if is_array else element, ownership=ownership)
    return LibraryType(model.model, model.category, element, is_contiguous=model.contiguous)


def _resolve_element_type(context: Context, model: ClassModel, arguments: list[Node]) -> Type:
    if isinstance(model.element, str):
        return parse_type_name(context, model.element)
    if model.element is not None and model.element < len(arguments):
        argument = arguments[model.element]
        return resolve_type_descriptor(context, argument) if argument.type == "type_descriptor" else UNKNOWN
    return UNKNOWN


def _lower_template_argument(context: Context, node: Node) -> int | None:
    """The grammar reads a constant's name as a type."""
    value: ir.Expression | ir.Variable | Type | None
    if node.type == "type_descriptor":
        name = get_text(node).strip()
        value = context.find_local(name) or context.resolver.find_value(name, context.owner)
    else:
        value = context.evaluate(node)
    constant = value.constant if type(value) is ir.Variable else value
    return constant.value if type(constant) is ir.Constant else None
