"""Compares the Fortran module's bind(c) declarations with the C header.

gfortran translates the declarations to C, and a C++ compiler compares the two.
"""

import re
import subprocess

import pytest
from support import PROJECT_ROOT

FORTRAN_SOURCE = (PROJECT_ROOT / "bindings/fortran/c_api.f90").read_text()
C_HEADER_SOURCE = (PROJECT_ROOT / "include/clmlp/clmlp.h").read_text()

# Fortran has no unsigned or enumerated types, and only one type of data pointer.
ABI_CHECK_PREAMBLE = """
#include <clmlp/clmlp.h>
#define _Bool bool
template <class T> struct Abi { static const int id = 8 * sizeof(T) + (__is_class(T) ? 1 : 0); };
template <class T> struct Abi<T *> { static const int id = 2; };
template <> struct Abi<void> { static const int id = 3; };
template <> struct Abi<float> { static const int id = 4; };
template <> struct Abi<double> { static const int id = 5; };
template <class T, size_t N> struct Abi<T[N]> { static const int id = 4096 * N + Abi<T>::id; };
template <int... ids> struct Signature {};
template <class R, class... P> Signature<Abi<R>::id, Abi<P>::id...> get_signature(R (*)(P...));
"""


def translate_to_c(fortran_source, directory):
    (directory / "api.f90").write_text(fortran_source)
    command = ["gfortran", "-fsyntax-only", "-fc-prototypes", "api.f90"]
    return subprocess.check_output(command, cwd=directory, text=True)


def list_fields(struct_name, source):
    source = re.sub(r"/\*.*?\*/", "", source, flags=re.S)
    body = re.search(rf"struct {struct_name} {{(.*?)}}", source, re.S)[1]
    return re.findall(r"(\w+)(?:\[\w+\]|\)\([^)]*\))?;", body)


def generate_conditions(fortran_source, declarations):
    """Yields (name, C++ condition) for every constant, struct, field and function."""
    constants = re.findall(r":: (CLMLP_\w+) = (\d+)$", fortran_source, re.M)
    assert len(constants) == fortran_source.count("CLMLP_") - fortran_source.count("(CLMLP_")
    for name, value in constants:
        yield name, f"{name} == {value}"
    for name in re.findall(r"^ +(CLMLP_ERROR_\w+)", C_HEADER_SOURCE, re.M):
        yield name, str(int(name in dict(constants)))

    structs = re.findall(r"^typedef struct c_(\w+)", declarations, re.M)
    assert len(structs) == fortran_source.count("type, bind(c)")
    for name in structs:
        actual, expected = f"c_{name}", f"clmlp_{name}"
        yield name, f"sizeof({actual}) == sizeof({expected})"
        fields = list_fields(actual, declarations)
        yield name, str(int(fields == list_fields(expected, C_HEADER_SOURCE)))
        for field in fields:
            for template in ("offsetof({}, {})", "Abi<decltype({}::{})>::id"):
                operands = (template.format(struct, field) for struct in (actual, expected))
                yield f"{name}.{field}", " == ".join(operands)

    functions = re.findall(r"\bfortran_(\w+) \(", declarations)
    assert len(functions) == fortran_source.count("bind(c, name=")
    for name in functions:
        actual, expected = (f"decltype(get_signature({p}_{name}))" for p in ("fortran", "clmlp"))
        yield name, f"__is_same({actual}, {expected})"


def find_mismatches(fortran_source, directory):
    declarations = translate_to_c(fortran_source, directory).replace("clmlp_", "fortran_")
    assertions = [
        f'static_assert({condition}, "mismatch in {name}");\n'
        for name, condition in generate_conditions(fortran_source, declarations)
    ]
    process = subprocess.run(
        [
            "clang",
            "-x",
            "c++",
            "-std=c++17",
            "-fsyntax-only",
            "-ferror-limit=0",
            f"-I{PROJECT_ROOT / 'include'}",
            "-",
        ],
        input=ABI_CHECK_PREAMBLE + declarations + "".join(assertions),
        capture_output=True,
        text=True,
        check=False,
    )
    mismatches = set(re.findall(r"mismatch in ([\w.]+)", process.stderr))
    assert mismatches or process.returncode == 0, process.stderr
    return mismatches


def test_declarations_match_the_header(tmp_path):
    assert find_mismatches(FORTRAN_SOURCE, tmp_path) == set()


@pytest.mark.parametrize(
    ("original", "replacement", "expected"),
    [
        ("CLMLP_STRING = 13", "CLMLP_STRING = 12", "CLMLP_STRING"),
        ("enumerator :: CLMLP_ERROR_DIVERGED = 9", "", "CLMLP_ERROR_DIVERGED"),
        ("message(2048)", "message(2047)", "error.message"),
        ("logical(c_bool) :: unused", "integer(c_int) :: unused", "port.unused"),
        ("integer(c_int32_t) :: reserved = 0", "", "net_options"),
        ("integer(c_size_t), value :: index", "integer(c_size_t) :: index", "model_input"),
        (
            "integer(c_size_t), value :: row_count",
            "integer(c_int), value :: row_count",
            "net_run_typed",
        ),
    ],
)
def test_changed_declaration_is_detected(original, replacement, expected, tmp_path):
    assert original in FORTRAN_SOURCE
    assert expected in find_mismatches(FORTRAN_SOURCE.replace(original, replacement), tmp_path)
