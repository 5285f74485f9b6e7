"""tools/generate_protobuf.py must describe the same messages as protoc-c."""

import re
import subprocess
import sys

import pytest
from support import PROJECT_ROOT

SCHEMA_PATH = PROJECT_ROOT / "src/formats/onnx/schema.proto"
GENERATOR = [sys.executable, PROJECT_ROOT / "tools/generate_protobuf.py"]
OUTPUT_NAMES = ["schema.pb-c.h", "schema.pb-c.c"]
DUMP_SOURCE = r"""
#include "schema.pb-c.c"
#include <stdio.h>

static void print_message(const ProtobufCMessageDescriptor *m)
{
    printf("message %s %s %s %zu\n", m->name, m->short_name, m->c_name, m->sizeof_message);
    for (unsigned i = 0; i <= m->n_field_ranges; i++)
        printf("%d %u\n", m->field_ranges[i].start_value, m->field_ranges[i].orig_index);
    for (unsigned i = 0; i < m->n_fields; i++) {
        const ProtobufCFieldDescriptor *f = &m->fields[i];
        printf("%s %u %d %d %u %u %u %u\n", f->name, f->id, f->label, f->type, f->quantifier_offset,
               f->offset, f->flags, m->fields_sorted_by_name[i]);
        if (f->descriptor)
            print_message(f->descriptor);
    }
}

int main(void)
{
    print_message(((ClmlpOnnx__Model)CLMLP_ONNX__MODEL__INIT).base.descriptor);
}
"""


def dump_descriptors(directory, generator_command):
    directory.mkdir()
    (directory / "dump.c").write_text(DUMP_SOURCE)
    subprocess.run(generator_command, cwd=directory, check=True)
    subprocess.run(["cc", "-Wall", "-Werror", "dump.c", "-lprotobuf-c"], cwd=directory, check=True)
    return subprocess.check_output(directory / "a.out", text=True)


def test_descriptors_equal_those_of_protoc(tmp_path):
    protoc = ["protoc-c", "--c_out=.", f"--proto_path={SCHEMA_PATH.parent}", SCHEMA_PATH.name]
    expected = dump_descriptors(tmp_path / "expected", protoc)
    assert (
        dump_descriptors(tmp_path / "actual", [*GENERATOR, SCHEMA_PATH, *OUTPUT_NAMES]) == expected
    )
    message_names = re.findall(r"^message (\w+)", SCHEMA_PATH.read_text(), re.M)
    assert set(re.findall(r"^message \w+\.(\w+)", expected, re.M)) == set(message_names)


def test_the_library_compiles_with_the_generated_header(tmp_path):
    subprocess.run([*GENERATOR, SCHEMA_PATH, *OUTPUT_NAMES], cwd=tmp_path, check=True)
    options = [
        f"-I{directory}" for directory in (tmp_path, PROJECT_ROOT / "include", PROJECT_ROOT / "src")
    ]
    command = ["cc", "-fsyntax-only", "-Werror", *options, *SCHEMA_PATH.parent.glob("*.c")]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize(
    ("field", "message"),
    [("required int32 b = 3;", "does not support"), ("optional int32 b = 1;", "not in the order")],
)
def test_an_unsupported_schema_is_rejected(field, message, tmp_path):
    schema = f'syntax = "proto2"; package p; message M {{ optional int32 a = 2; {field} }}'
    (tmp_path / "m.proto").write_text(schema)
    command = [*GENERATOR, "m.proto", *OUTPUT_NAMES]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 1 and message in process.stderr
