"""Usage: generate_protobuf.py SCHEMA.proto HEADER SOURCE

Generates the part of protoc-c's output that clmlp uses, for machines without that C++ program. It
accepts top-level proto2 messages whose fields are optional or repeated, in the order of their
numbers.
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

C_TYPES = {
    "int32": "int32_t",
    "int64": "int64_t",
    "uint64": "uint64_t",
    "float": "float",
    "double": "double",
    "bytes": "ProtobufCBinaryData",
    "string": "char *",
}
FIELD_PATTERN = r"\s*(optional|repeated) (\w+) (\w+) = (\d+)( \[packed = true\])?;"
MESSAGE_PATTERN = rf"\s*message (\w+) \{{((?:{FIELD_PATTERN})+)\s*\}}"
SCHEMA_PATTERN = rf'\s*syntax = "proto2";\s*package (\w+);((?:{MESSAGE_PATTERN})+)\s*'


@dataclass
class Field:
    label: str
    type_name: str
    name: str
    number: int
    is_packed: bool

    @property
    def count_or_presence_member(self) -> str | None:
        """The member that holds the element count, or whether a non-pointer value is present."""
        if self.label == "repeated":
            return f"n_{self.name}"
        return f"has_{self.name}" if self.type_name in C_TYPES.keys() - {"string"} else None


def parse_schema(text: str) -> tuple[str, dict[str, list[Field]]]:
    """Returns the package name, and the fields of each message."""
    match = re.fullmatch(SCHEMA_PATTERN, re.sub(r"//.*", "", text))
    if not match:
        sys.exit("the schema has syntax that generate_protobuf.py does not support")
    messages = {}
    for message_name, body, *_ in re.findall(MESSAGE_PATTERN, match[2]):
        fields = messages[message_name] = [
            Field(label, type_name, name, int(number), bool(packed))
            for label, type_name, name, number, packed in re.findall(FIELD_PATTERN, body)
        ]
        if fields != sorted(fields, key=lambda field: field.number):
            sys.exit(f"the fields of {message_name} are not in the order of their numbers")
    return match[1], messages


def format_struct_name(package: str, message_name: str) -> str:
    return f"{package.title().replace('_', '')}__{message_name}"


def format_symbol_prefix(package: str, message_name: str) -> str:
    return f"{package}__{re.sub(r'(?<=.)(?=[A-Z])', '_', message_name).lower()}__"


def generate_declarations(package: str, name: str, fields: list[Field]) -> str:
    struct, prefix = format_struct_name(package, name), format_symbol_prefix(package, name)
    members = ""
    for field in fields:
        is_repeated = field.label == "repeated"
        if field.count_or_presence_member:
            member_type = "size_t" if is_repeated else "protobuf_c_boolean"
            members += f"{member_type} {field.count_or_presence_member}; "
        c_type = C_TYPES.get(field.type_name, f"{format_struct_name(package, field.type_name)} *")
        members += f"{c_type} {'*' if is_repeated else ''}{field.name}; "
    return f"""
struct {struct} {{ ProtobufCMessage base; {members}}};
extern const ProtobufCMessageDescriptor {prefix}descriptor;
#define {prefix.upper()}INIT {{.base = PROTOBUF_C_MESSAGE_INIT(&{prefix}descriptor)}}
static inline size_t {prefix}get_packed_size(const {struct} *m)
{{ return protobuf_c_message_get_packed_size(&m->base); }}
static inline size_t {prefix}pack(const {struct} *m, uint8_t *out)
{{ return protobuf_c_message_pack(&m->base, out); }}
static inline size_t {prefix}pack_to_buffer(const {struct} *m, ProtobufCBuffer *out)
{{ return protobuf_c_message_pack_to_buffer(&m->base, out); }}
static inline {struct} *{prefix}unpack(ProtobufCAllocator *a, size_t size, const uint8_t *data)
{{ return ({struct} *)protobuf_c_message_unpack(&{prefix}descriptor, a, size, data); }}
static inline void {prefix}free_unpacked({struct} *m, ProtobufCAllocator *a)
{{ protobuf_c_message_free_unpacked((ProtobufCMessage *)m, a); }}
"""


def generate_field_descriptor(package: str, struct: str, field: Field) -> str:
    is_message = field.type_name not in C_TYPES
    members = [
        f'"{field.name}"',
        str(field.number),
        f"PROTOBUF_C_LABEL_{field.label.upper()}",
        f"PROTOBUF_C_TYPE_{'MESSAGE' if is_message else field.type_name.upper()}",
        f"offsetof({struct}, {field.count_or_presence_member})"
        if field.count_or_presence_member
        else "0",
        f"offsetof({struct}, {field.name})",
        f"&{format_symbol_prefix(package, field.type_name)}descriptor" if is_message else "NULL",
        "NULL",
        "PROTOBUF_C_FIELD_FLAG_PACKED" if field.is_packed else "0",
    ]
    return f"    {{{', '.join(members)}}},\n"


def generate_definitions(package: str, name: str, fields: list[Field]) -> str:
    struct, prefix = format_struct_name(package, name), format_symbol_prefix(package, name)
    indices_by_name = sorted(range(len(fields)), key=lambda index: fields[index].name)
    # Each run of consecutive field numbers has its first number and that field's index.
    ranges = [
        f"{{{field.number}, {index}}}"
        for index, field in enumerate(fields)
        if index == 0 or field.number != fields[index - 1].number + 1
    ]
    return f"""
static void {prefix}init(ProtobufCMessage *m)
{{ *({struct} *)m = ({struct}){prefix.upper()}INIT; }}
static const ProtobufCFieldDescriptor {prefix}fields[] = {{
{"".join(generate_field_descriptor(package, struct, field) for field in fields)}}};
static const unsigned {prefix}indices[] = {{{", ".join(map(str, indices_by_name))}}};
static const ProtobufCIntRange {prefix}ranges[] = {{{", ".join(ranges)}, {{0, {len(fields)}}}}};
const ProtobufCMessageDescriptor {prefix}descriptor = {{
    PROTOBUF_C__MESSAGE_DESCRIPTOR_MAGIC, "{package}.{name}", "{name}", "{struct}", "{package}",
    sizeof({struct}), {len(fields)}, {prefix}fields, {prefix}indices,
    {len(ranges)}, {prefix}ranges, {prefix}init}};
"""


def main() -> None:
    schema_path, header_path, source_path = map(Path, sys.argv[1:])
    package, messages = parse_schema(schema_path.read_text())
    header = "#pragma once\n#include <protobuf-c/protobuf-c.h>\n"
    source = f'#include "{header_path.name}"\n'
    for name in messages:
        header += "typedef struct {0} {0};\n".format(format_struct_name(package, name))
    for name, fields in messages.items():
        header += generate_declarations(package, name, fields)
        source += generate_definitions(package, name, fields)
    header_path.write_text(header)
    source_path.write_text(source)


if __name__ == "__main__":
    main()
