"""Embeddings, preprocessing, quantisation, recurrent steps, sampling and very deep models."""

import math
import os

import numpy as np
import onnx
import pytest
from support import (
    EXPORTED_MODEL_DIRECTORY,
    GraphBuilder,
    assert_close,
    measure_peak_megabytes,
    run_clmlp,
    run_expecting_error,
    run_model_on_arrays,
    run_model_on_files,
    run_onnxruntime,
)
from test_models import ModelCase, get_case_id

EXTENDED_MODEL_DIRECTORY = EXPORTED_MODEL_DIRECTORY.with_name("extended")
CASES = sorted(EXTENDED_MODEL_DIRECTORY.iterdir())
SAMPLE_COUNT = 200_000


@pytest.mark.parametrize("directory", CASES, ids=get_case_id)
def test_case_and_its_saved_copy_on_the_host(directory, tmp_path):
    case = ModelCase(directory)
    saved_path = tmp_path / "saved.onnx"
    run_clmlp("collapse", case.model_path, "-o", saved_path, "--cheaper-only")
    onnx.checker.check_model(saved_path, full_check=True)
    for model in case.model_path, saved_path:
        case.assert_outputs_match(
            run_model_on_files(model, case.input_paths, tmp_path, "--device", "host")
        )


# The conformance step runs these under Oclgrind, which compiles them much faster than PoCL.
@pytest.mark.conformance
@pytest.mark.parametrize("directory", CASES, ids=get_case_id)
@pytest.mark.parametrize("route", ["fused", "matvec"])
def test_case_on_the_selected_device(directory, route, tmp_path):
    case = ModelCase(directory)
    options = [] if os.environ.get("CLMLP_DEVICE") == "host" else ["--route", route]
    if profile := os.environ.get("CLMLP_TEST_PROFILE"):
        options += ["--profile", profile]
    case.assert_outputs_match(
        run_model_on_files(case.model_path, case.input_paths, tmp_path, *options)
    )


def build_many_branch_model(path, branch_count):
    """Each branch is a piecewise-linear function of two columns, with its own width and scale."""
    g = GraphBuilder()
    x = g.add_input("rows", 20)
    branches = []
    for i in range(branch_count):
        pair = g.Gather(x, g.rng.integers(20, size=2), axis=1)
        width = 3 + i % 29
        hidden = g.Relu(g.add_dense(pair, 2, width))
        branches.append(g.Mul(g.LeakyRelu(g.add_dense(hidden, width, 1)), np.float32(1 + i / 100)))
    g.save(path, g.add_dense(g.Concat(*branches, axis=1), branch_count, 4))
    return g


def build_deep_sets_model(path, layer_count):
    g = GraphBuilder()
    h = g.add_dense(g.add_input("rows", 6, 5), 5, 16)
    for _ in range(layer_count):
        h = g.Tanh(g.Add(g.add_dense(h, 16, 16), g.ReduceMean(h, axes=[1])))
    g.save(path, g.ReduceMax(h, axes=[1], keepdims=0))
    return g


@pytest.mark.parametrize(
    ("build_model", "size"), [(build_many_branch_model, 300), (build_deep_sets_model, 50)]
)
def test_hundreds_of_layers_need_one_kernel(build_model, size, tmp_path):
    model = tmp_path / "m.onnx"
    arrays = build_model(model, size).generate_inputs(41)
    device_options = ("--device", os.environ.get("CLMLP_DEVICE", "0"))
    assert_close(
        run_model_on_arrays(model, arrays, tmp_path, *device_options),
        run_onnxruntime(model, arrays),
    )
    assert run_clmlp("info", model, *device_options).stdout.count(": 1 stage") == 2


def draw_samples(tmp_path, x, build_sampler, *options):
    g = GraphBuilder()
    model = g.save(tmp_path / "m.onnx", build_sampler(g, g.add_input("rows", len(x))))
    rows = np.tile(np.float32(x), (SAMPLE_COUNT, 1))
    return run_model_on_arrays(model, [rows], tmp_path, *options)[0]


def assert_independent_and_uniform(u):
    """Kolmogorov-Smirnov tests at a significance of 0.001, and correlations within 4.5 sigma."""
    expected = (np.arange(len(u)) + 0.5) / len(u)
    assert np.abs(np.sort(u, 0).T - expected).max() < 1.95 / math.sqrt(len(u))
    correlations = np.corrcoef(np.hstack([u[1:], u[:-1]]).T)
    assert np.abs(correlations - np.eye(len(correlations))).max() < 4.5 / math.sqrt(len(u))


def test_uniform_distribution(tmp_path):
    def build_sampler(g, x):
        return g.Concat(*(g.RandomUniformLike(x, low=-1.0, high=3.0) for _ in range(2)), axis=1)

    assert_independent_and_uniform(
        (draw_samples(tmp_path, [0, 0], build_sampler, "--seed", 1) + 1) / 4
    )


def test_normal_distribution(tmp_path):
    samples = draw_samples(
        tmp_path, [0, 0, 0], lambda g, x: g.RandomNormalLike(x, mean=2.0, scale=0.5), "--seed", 2
    )
    z = (samples.astype(np.float64) - 2) / 0.5
    assert_independent_and_uniform((1 + np.vectorize(math.erf)(z / math.sqrt(2))) / 2)
    assert 4 < np.abs(z).max() < 6


def test_multinomial_distribution(tmp_path):
    probabilities = np.array([0.5, 0.3, 0.19, 0.01])
    logits = [*(np.log(probabilities) + 1000), -np.inf]
    samples = draw_samples(
        tmp_path, logits, lambda g, x: g.Multinomial(x, sample_size=2), "--seed", 3
    )
    counts = np.bincount((samples[:, 0] * 4 + samples[:, 1]).astype(int))
    expected = np.outer(probabilities, probabilities).ravel() * SAMPLE_COUNT
    assert samples.max() == 3
    # The 99.9th percentile of chi-squared with 15 degrees of freedom.
    assert ((counts - expected) ** 2 / expected).sum() < 37.7


def test_samples_are_reproducible_only_with_a_seed(tmp_path):
    first, second, third, fourth = (
        draw_samples(tmp_path, [0], lambda g, x: g.RandomNormalLike(x), *options)
        for options in (["--seed", 5], ["--seed", 5], [], [])
    )
    assert (first == second).all()
    assert (third == fourth).mean() < 0.01


def test_index_beyond_2_to_the_24_is_exact(tmp_path):
    row_count = (1 << 25) + 3
    g = GraphBuilder()
    table = (np.arange(row_count) % 1000).astype(np.float32)
    y = g.Gather(table, g.add_input("rows", 1, dtype=np.int64))
    model = g.save(tmp_path / "m.onnx", y, save_as_external_data=True)
    indices = np.array([[(1 << 24) + 1], [row_count - 2], [-2]])
    assert_close(run_model_on_arrays(model, [indices], tmp_path)[0], table[indices], 0)


@pytest.mark.memory
def test_large_table_is_not_copied(tmp_path):
    g = GraphBuilder()
    y = g.Gather(np.ones((1 << 20, 48), np.float32), g.add_input("rows", dtype=np.int64))
    model = g.save(tmp_path / "m.onnx", g.add_dense(y, 48, 2), save_as_external_data=True)
    np.save(tmp_path / "x.npy", np.arange(5))
    assert measure_peak_megabytes("run", model, tmp_path / "x.npy", "--device", "host") < 192 * 1.3


def test_csv_columns_are_mapped_to_inputs_by_name():
    directory = EXTENDED_MODEL_DIRECTORY / "sklearn-one-hot-string"
    lines = [line.split(",") for line in (directory / "input.csv").read_text().splitlines()]
    reordered = "".join(f"{c},extra,{b},{a}\n" for a, b, c in lines)
    expected = run_clmlp("run", directory / "model.onnx", directory / "input.csv").stdout
    assert (
        run_clmlp("run", directory / "model.onnx", "-", stdin=reordered.encode()).stdout == expected
    )


def write_string_model(path, categories, width):
    g = GraphBuilder()
    x = g.add_input("rows", width, name="X", dtype=object)
    return g.save(
        path,
        g.LabelEncoder(
            x,
            domain="ai.onnx.ml",
            keys_strings=categories,
            values_int64s=list(range(len(categories))),
        ),
    )


@pytest.mark.parametrize(
    ("width", "text", "options", "expected"),
    [
        (2, "s,t\nred,y\nred,x\ny,y\n", ["--header"], "0,2 0,1 2,2"),
        (2, "red,y\nred,x\ny,y\n", [], "0,2 0,1 2,2"),
        (1, "x\nred\nX\ny\n", [], "1 0 -1 2"),
        (1, "X\nx\nred\n", [], "1 0"),
        (2, 'Gov,red\n" Gov", Gov\n', [], "3,0 3,3"),
    ],
)
def test_every_row_of_strings_is_read(width, text, options, expected, tmp_path):
    model = write_string_model(tmp_path / "m.onnx", ["red", "x", "y", " Gov"], width)
    assert (
        run_clmlp("run", model, "-", *options, stdin=text.encode()).stdout.split()
        == expected.split()
    )


@pytest.mark.parametrize(
    ("text", "cause"), [("s,b\nb,b\n", "--header"), ("b,b\nb,a\n", "surrounding spaces")]
)
def test_ambiguous_strings_are_rejected(text, cause, tmp_path):
    model = write_string_model(tmp_path / "m.onnx", ["a", " a", "b"], 2)
    assert cause in run_expecting_error("run", model, "-", stdin=text.encode())


def test_string_imputer(tmp_path):
    g = GraphBuilder()
    x = g.add_input("rows", 2, dtype=object)
    domain = "ai.onnx.ml"
    fill_value = g.LabelEncoder(np.array([0]), domain=domain, keys_int64s=[0], values_strings=["q"])
    is_missing = g.LabelEncoder(
        x, domain=domain, keys_strings=[""], values_int64s=[1], default_int64=0
    )
    imputed = g.Where(g.Cast(is_missing, to=onnx.TensorProto.BOOL), fill_value, x)
    model = g.save(
        tmp_path / "m.onnx", g.OneHotEncoder(imputed, domain=domain, cats_strings=["p", "q"])
    )
    assert run_clmlp("run", model, "-", stdin=b"p,q\np,\nr,p\n").stdout.split() == [
        "1,0,0,1",
        "1,0,0,1",
        "0,0,1,0",
    ]


def test_float32_input_is_rounded_before_a_cast_to_float64(tmp_path):
    g = GraphBuilder(dtype=np.float64)
    x = g.Cast(g.add_input("rows", 1, dtype=np.float32), to=onnx.TensorProto.DOUBLE)
    model = g.save(tmp_path / "m.onnx", g.Less(x, np.float32([0.1])))
    assert run_clmlp("run", model, "-", stdin=b"0.1\n0.09\n").stdout.split() == ["0", "1"]


@pytest.mark.parametrize("zeros", [0, 1])
def test_wide_one_hot_encoder(zeros, tmp_path):
    g = GraphBuilder()
    categories = [-3, 0, 1, 2, 9, 10, 40]
    encoded = g.OneHotEncoder(
        g.add_input("rows", dtype=np.int64),
        domain="ai.onnx.ml",
        cats_int64s=categories,
        zeros=zeros,
    )
    model = g.save(tmp_path / "m.onnx", g.add_dense(encoded, 7, 3))
    arrays = [np.array(categories + [-4, -1, 5, 41] * zeros)]
    assert_close(run_model_on_arrays(model, arrays, tmp_path), run_onnxruntime(model, arrays))
    assert run_clmlp("run", model, "-", stdin=b"1\nnan\n").stdout.endswith("nan,nan,nan\n")
    if not zeros:
        assert "not a category" in run_expecting_error("run", model, "-", stdin=b"5\n")


def test_output_with_an_unsupported_use_of_an_operator_is_omitted(tmp_path):
    g = GraphBuilder()
    y = g.add_dense(g.add_input("rows", 3), 3, 2)
    model = g.save(tmp_path / "m.onnx", g.CumSum(y, np.int64(0), output_name="total"), y)
    process = run_clmlp("run", model, "-", stdin=b"1,2,3\n")
    assert "'total' is omitted: CumSum node" in process.stderr
    assert process.stdout.count(",") == 1
    assert "mixes rows" in run_expecting_error("info", model, "--output", "total")


def test_whole_sequence_is_rejected(tmp_path):
    g = GraphBuilder()
    x = g.add_input(5, "rows", 3)
    y = g.GRU(x, g.draw_normal(1, 6, 3), g.draw_normal(1, 6, 2), hidden_size=2, name="memory")
    assert "GRU node 'memory'" in run_expecting_error("info", g.save(tmp_path / "m.onnx", y))


@pytest.mark.parametrize(
    ("name", "input_index"),
    [
        ("embedding-tabular", 1),
        ("gru-step", 0),
        ("cumulative-sum", 0),
        ("erfc-gelu", 0),
        ("float-modulo", 0),
        ("top-k", 0),
    ],
)
def test_jacobian_matches_finite_differences(name, input_index, tmp_path):
    case = ModelCase(EXTENDED_MODEL_DIRECTORY / name)
    graph = onnx.load(case.model_path).graph
    arrays = [np.load(path) for path in case.input_paths]
    direction = np.random.default_rng(0).normal(size=arrays[input_index].shape)
    options = ("--precision", "float64", "--output", graph.output[0].name)

    def evaluate_shifted_inputs(step, *extra_options):
        shifted = [x + step * direction if i == input_index else x for i, x in enumerate(arrays)]
        return run_model_on_arrays(case.model_path, shifted, tmp_path, *options, *extra_options)

    jacobian = evaluate_shifted_inputs(0, "--jacobian")[0]
    actual = jacobian.reshape(7, -1, direction[0].size) @ direction.reshape(7, -1, 1)
    assert_close(
        actual.ravel(),
        ((evaluate_shifted_inputs(1e-6)[0] - evaluate_shifted_inputs(-1e-6)[0]) / 2e-6).ravel(),
        1e-6,
    )


@pytest.mark.parametrize(
    "name", ["embedding-tabular", "embedding-sum", "static-qdq-int8", "sklearn-one-hot-integer"]
)
def test_saved_copy_runs_in_onnxruntime(name, tmp_path):
    case = ModelCase(EXTENDED_MODEL_DIRECTORY / name)
    run_clmlp("collapse", case.model_path, "-o", tmp_path / "m.onnx", "--cheaper-only")
    case.assert_outputs_match(
        run_onnxruntime(tmp_path / "m.onnx", list(map(np.load, case.input_paths)))
    )


def test_random_model_cannot_be_emitted():
    assert "random" in run_expecting_error(
        "emit", EXTENDED_MODEL_DIRECTORY / "gaussian-sample-policy/model.onnx"
    )
