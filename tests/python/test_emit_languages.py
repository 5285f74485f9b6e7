"""The pointwise functions, encodings, derivatives and options of emit, in C, CUDA and shaders."""

import re

import numpy as np
import pytest
from emitted_programs import STRICT_C_OPTIONS, EmittedFunction, run_tool
from support import (
    EXPORTED_MODEL_DIRECTORY,
    GraphBuilder,
    assert_close,
    run_clmlp,
    run_expecting_error,
    run_model_on_arrays,
    run_train,
    write_identity_model,
)
from test_escaping import write_model_with_malicious_names

LANGUAGES = ["c", "cuda", "glsl", "hlsl"]
RELU_MODEL = EXPORTED_MODEL_DIRECTORY / "relu-dynamo-defaults/model.onnx"
SIREN_MODEL = EXPORTED_MODEL_DIRECTORY / "siren-legacy17/model.onnx"
UNARY_OPERATORS = """Relu LeakyRelu Elu Selu Celu Sigmoid Tanh Gelu Mish Softplus Softsign
    HardSigmoid HardSwish Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Exp Log Sqrt Erf
    Abs Neg Sign Floor Ceil Round""".split()
MAGNITUDES = [0, 1e-30, 1e-3, 0.3, 0.5, 0.999, 1, 1.5, 2, 2.5, 3, 9, 21, 87, 89, 1e3, 8e3]
HUGE_MAGNITUDES = [9e3, 1e10, 1e30]


def assert_matches_float64(function, model, arrays, *options, tolerance=1e-4, compiler="gcc"):
    actual = function.compute_outputs(arrays, compiler)
    options += ("--device=host", "--precision=float64")
    expected = run_model_on_arrays(model, arrays, function.directory, *options)
    assert len(actual) == len(expected)
    for index, y in actual.items():
        with np.errstate(over="ignore"):
            assert_close(y, expected[index].reshape(y.shape).astype(y.dtype), tolerance)


def write_pointwise_function_model(path, width):
    g = GraphBuilder(opset=20)
    x, y = g.add_input("rows", width), g.add_input("rows", width)
    results = [getattr(g, operator)(x) for operator in UNARY_OPERATORS]
    results += [getattr(g, operator)(x, y) for operator in ("Pow", "Min", "Max")]
    results += [g.Gelu(x, approximate="tanh"), g.Mul(x, g.Sigmoid(x)), g.Mod(x, y, fmod=1)]
    results += [g.Sub(1.0, g.Erf(x)), g.Where(g.Less(x, y), x, -np.inf)]
    results += [g.Where(g.IsNaN(x), y, np.resize([np.nan, np.inf, -np.inf, -0.0], width))]
    results += [g.Cast(g.Cast(x, to=data_type), to=1) for data_type in (10, 16)]
    return g.save(path, *results)


@pytest.mark.parametrize(
    ("language", "options", "compiler"),
    [
        *((language, [], "gcc") for language in LANGUAGES),
        ("c", [], "gcc -O2"),
        ("c", ["--precision=float64"], "clang"),
        ("cuda", ["--precision=float64"], None),
    ],
)
def test_pointwise_functions(language, options, compiler, tmp_path):
    is_shader = language in ("glsl", "hlsl")
    width = 4 if compiler == "gcc -O2" else 2
    model = write_pointwise_function_model(tmp_path / "m.onnx", width)
    # Shading languages do not define the sine of a huge angle, or what becomes of a NaN.
    magnitudes = np.float32(MAGNITUDES + ([] if is_shader else [*HUGE_MAGNITUDES, np.nan]))
    arrays = np.meshgrid(np.r_[magnitudes, -magnitudes], np.float32([-3, -0.5, 0, 0.7, 2, 3]))
    function = EmittedFunction(model, language, tmp_path, *options)
    arrays = [array.reshape(-1, width) for array in arrays]
    tolerance = 1e-13 if options else 1e-5
    assert_matches_float64(function, model, arrays, tolerance=tolerance, compiler=compiler)
    if language == "cuda":
        function.compile_with_nvrtc()
    if language == "glsl":
        function.compile_shader(version="320 es")


@pytest.fixture(scope="module", params=["hash-grid", "fourier:4", "spherical-harmonics"])
def neural_field_model(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("field")
    x = np.random.default_rng(0).random((64, 3), np.float32)
    options = f"--hidden 4 --activation tanh --encoding {request.param} --rate 0.01 --epochs 5"
    run_train(directory, x, np.sin(5 * x[:, :1]), *options.split())
    return directory / "m.onnx", x[:9]


@pytest.mark.parametrize(
    ("language", "options"),
    [
        ("c", ["--jacobian"]),
        ("glsl", []),
        *(pytest.param(name, ["--jacobian"], marks=pytest.mark.long) for name in LANGUAGES[1:]),
    ],
)
def test_encoding(neural_field_model, language, options, tmp_path):
    model, x = neural_field_model
    function = EmittedFunction(model, language, tmp_path, *options, separate_weights=True)
    # A hash grid's derivative amplifies the rounding of x times the resolution.
    assert_matches_float64(function, model, [x], *options, tolerance=1e-3 if options else 1e-4)
    if language == "cuda":
        function.compile_with_nvrtc()
    if language == "glsl":
        function.compile_shader(version="320 es")


@pytest.mark.parametrize("language", LANGUAGES)
def test_jacobian(language, tmp_path):
    g = GraphBuilder()
    hidden = g.Tanh(g.add_dense(g.add_input("rows", 3), 3, 5))
    model = g.save(tmp_path / "m.onnx", g.Softmax(g.add_dense(hidden, 5, 2)))
    function = EmittedFunction(model, language, tmp_path, "--jacobian")
    assert_matches_float64(function, model, g.generate_inputs(5), "--jacobian")


@pytest.mark.parametrize("language", ["c", "glsl"])
def test_invalid_index_gives_nan(language, tmp_path):
    g = GraphBuilder()
    table = g.draw_normal(5, 3)
    model = g.save(tmp_path / "m.onnx", g.Gather(table, g.add_input("rows", dtype=np.int64)))
    indices = [0, 4, -1, -5, 5, -6, 0.5, 1e30, -np.inf, np.nan]
    function = EmittedFunction(model, language, tmp_path)
    actual = function.compute_outputs([indices], "gcc -fsanitize=bounds,float-cast-overflow")
    assert_close(actual[0], np.r_[table[indices[:4]], np.full((6, 3), np.nan)], 0)


@pytest.mark.parametrize("language", ["c", "hlsl"])
def test_irregular_gather_from_two_inputs(language, tmp_path):
    g = GraphBuilder()
    concatenated = g.Concat(g.add_input("rows", 30), g.add_input("rows", 40), axis=1)
    results = [g.Gather(concatenated, g.rng.integers(limit, size=90), axis=1) for limit in (30, 70)]
    model = g.save(tmp_path / "m.onnx", *results)
    function = EmittedFunction(model, language, tmp_path)
    assert "network_columns" in function.source
    assert_matches_float64(function, model, g.generate_inputs(3), tolerance=0)


@pytest.mark.parametrize("language", ["opencl", *LANGUAGES])
def test_source_has_only_the_functions_that_it_calls(language):
    source = run_clmlp("emit", RELU_MODEL, "--language", language).stdout
    assert re.findall(r"float network_(\w+)\(float", source) == ["relu"]


@pytest.mark.parametrize("language", LANGUAGES)
def test_names_that_could_be_code_are_omitted(language, tmp_path):
    model = write_model_with_malicious_names(tmp_path / "m.onnx")
    source = run_clmlp("emit", model, "--language", language).stdout
    assert "void network(" in source and "forged" not in source


@pytest.mark.parametrize(
    "name", ["a*/b", "a/*b", "a\\", "a??/", 'a"b', "$name", "a%sb", "a\u202eb"]
)
def test_name_with_punctuation_is_omitted(name, tmp_path):
    g = GraphBuilder()
    model = g.save(
        tmp_path / "m.onnx", g.Relu(g.add_input("n", 2, name=name), output_name="fn_exp")
    )
    source = run_clmlp("emit", model, "--language", "c").stdout
    assert re.findall(r"/\* (\w+put0 is .*) \*/", source) == ['output0 is "fn_exp".']


@pytest.mark.parametrize("language", ["c", "glsl", "hlsl"])
def test_two_networks_share_a_program(language, tmp_path):
    other_source = run_clmlp("emit", SIREN_MODEL, "--language", language, "--name=other").stdout
    function = EmittedFunction(SIREN_MODEL, language, tmp_path, "--name=f")
    function.source = other_source + function.source
    assert_matches_float64(function, SIREN_MODEL, [np.load(SIREN_MODEL.with_name("input.npy"))])


@pytest.mark.parametrize("input_width", [128, 131])
def test_wide_layer_with_inline_weights(input_width, tmp_path):
    g = GraphBuilder()
    x = g.add_input("rows", input_width)
    model = g.save(tmp_path / "m.onnx", g.add_dense(x, input_width, 1))
    assert_matches_float64(EmittedFunction(model, "glsl", tmp_path), model, g.generate_inputs(2))


def test_hlsl_declares_no_variable_in_a_loop():
    """Before HLSL 2021, it outlives the loop and conflicts with the next. glslang accepts that."""
    source = run_clmlp("emit", SIREN_MODEL, "--language", "hlsl").stdout
    assert "for (j = 0;" in source and "for (int" not in source


def test_c_output_may_be_its_input(tmp_path):
    g = GraphBuilder()
    model = g.save(tmp_path / "m.onnx", g.add_dense(g.add_input("rows", 20), 20, 20))
    function = EmittedFunction(model, "c", tmp_path)
    function.source += (
        "#include <string.h>\n#define network(x, y) (memcpy(y, x, sizeof y), network(y, y))\n"
    )
    assert_matches_float64(function, model, g.generate_inputs(2), compiler="gcc -O2")


def test_c_needs_only_libm_and_has_no_writable_data(tmp_path):
    run_clmlp("emit", SIREN_MODEL, "-o", tmp_path / "m.c")
    warnings = "-Wdouble-promotion -Wconversion -Wshadow -Wmissing-prototypes".split()
    run_tool("gcc", *STRICT_C_OPTIONS, *warnings, "-Os", "-c", "m.c", directory=tmp_path)
    symbols = re.findall(r"(\w) (\S+)$", run_tool("nm", "m.o", directory=tmp_path), re.M)
    assert {s for s in symbols if s[0] not in "tr"} == {("T", "network"), ("U", "sinf")}
    run_tool("clang++", "-Wall", "-Werror", "-fsyntax-only", "-xc++", "m.c", directory=tmp_path)
    with pytest.raises(AssertionError, match="without -ffast-math"):
        run_tool("gcc", "-Ofast", "-c", "m.c", directory=tmp_path)


@pytest.mark.parametrize("language", ["c", "glsl"])
@pytest.mark.parametrize("separate_weights", [False, True])
def test_model_without_weights(language, separate_weights, tmp_path):
    model = write_identity_model(tmp_path / "m.onnx", 3)
    function = EmittedFunction(model, language, tmp_path, separate_weights=separate_weights)
    assert function.compute_outputs([[1, 2, 3]])[0].tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("suffix", "language"),
    [("h", "opencl"), ("cl", "opencl"), ("c", "c"), ("cuh", "cuda"), ("glsl", "glsl")],
)
def test_suffix_selects_the_language(suffix, language, tmp_path):
    run_clmlp("emit", RELU_MODEL, "-o", tmp_path / f"m.{suffix}")
    expected = run_clmlp("emit", RELU_MODEL, "--language", language).stdout
    assert (tmp_path / f"m.{suffix}").read_text() == expected


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--language rust", 2, "one of opencl, c, cuda, glsl, hlsl, not 'rust'"),
        ("--language cuda -o m.cl", 2, "-o must name a .cu or .h file"),
        ("-o m.onnx", 2, "-o must name a .cl, .c, .cu, .glsl, .hlsl or .h file"),
        ("--language c --name float", 2, "'float' is reserved in C"),
        ("--language glsl --name gl_net", 2, "'gl_net' is reserved in GLSL"),
        ("--language hlsl --precision float64", 1, "--precision float32"),
    ],
)
def test_invalid_options_are_rejected(options, status, message, tmp_path):
    arguments = "emit", RELU_MODEL, *options.split()
    assert message in run_expecting_error(*arguments, expected_status=status, cwd=tmp_path)
    assert not list(tmp_path.iterdir())
