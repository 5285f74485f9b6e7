"""Edge cases of info, trace and plot. test_manual.py runs the examples in walkthrough.md."""

from xml.etree import ElementTree

import numpy as np
import pytest
from support import (
    EXPORTED_MODEL_DIRECTORY,
    PROJECT_ROOT,
    GraphBuilder,
    run_clmlp,
    run_expecting_error,
)

EXAMPLE_MODEL_DIRECTORY = PROJECT_ROOT / "examples/models"
SVG_NAMESPACE = "{http://www.w3.org/2000/svg}"
MALICIOUS_NAME = '</text><script>&"\x1b[31m\u00e9'


@pytest.mark.parametrize(
    ("case", "expected_activation"),
    [
        ("gelu-erf-legacy11", "gelu"),
        ("gelu-tanh-legacy17", "gelu_tanh"),
        ("silu-mish-legacy17", "silu"),
        ("silu-mish-legacy17", "mish"),
        ("softplus-softsign-legacy11", "softsign"),
    ],
)
def test_decomposed_activations_are_recognised(case, expected_activation):
    process = run_clmlp("info", EXPORTED_MODEL_DIRECTORY / case / "model.onnx")
    assert f", {expected_activation}\n" in process.stdout


def test_info_reports_affine_model():
    affine_model = EXPORTED_MODEL_DIRECTORY / "linear-stack-dynamo18/model.onnx"
    assert "one affine map" in run_clmlp("info", affine_model).stdout
    assert "affine" not in run_clmlp("info", EXAMPLE_MODEL_DIRECTORY / "xor.onnx").stdout


def write_overflowing_model(tmp_path):
    g = GraphBuilder()
    x = g.add_input("n", 2)
    for name, scale in (("unscaled", 1.0), ("upscaled", 1e30), ("downscaled", 1e-30)):
        x = g.Relu(g.Gemm(x, g.add_operand(np.eye(2) * scale), name=name))
    return g.save(tmp_path / "m.onnx", x)


def test_trace_prints_statistics_and_first_nonfinite_layer(tmp_path):
    rows = b"-4,2\n" * 9 + b"1e10,0\n"
    lines = run_clmlp(
        "trace", write_overflowing_model(tmp_path), "-", stdin=rows
    ).stdout.splitlines()
    assert lines[0] == "10 rows"
    assert lines[2].split()[:7] == ["z1", "2", "-4", "1e+10", "5e+08", "5.0%", "0"]
    assert lines[3].split()[:7] == ["h1", "2", "0", "1e+10", "5e+08", "50.0%", "0"]
    assert lines[-1].startswith("The first NaN or Inf is in z2, layer 2") and "row 10" in lines[-1]


def test_check_reports_first_mismatching_layer(tmp_path):
    message = run_expecting_error(
        "trace", write_overflowing_model(tmp_path), "-", "--check", stdin=b"1,1\n1e10,1\n"
    )
    assert "differs from the float64 reference in z2, layer 2" in message
    assert "row 2, column 1 is inf" in message


def run_plot(tmp_path, *arguments, **options):
    run_clmlp("plot", *arguments, "-o", tmp_path / "p.svg", **options)
    assert "nan" not in (tmp_path / "p.svg").read_text().replace(">nan<", "")
    root = ElementTree.parse(tmp_path / "p.svg").getroot()
    return root, [text.text for text in root.iter(f"{SVG_NAMESPACE}text")]


def test_names_are_escaped(tmp_path):
    g = GraphBuilder()
    x = g.add_input("n", 2, name=MALICIOUS_NAME[::-1])
    model = g.save(
        tmp_path / "<b>&.onnx",
        g.MatMul(x, g.draw_normal(2, 3), name="<i>", output_name=MALICIOUS_NAME),
    )
    points = b'0,0,<a href="x">\n1,1,\xff]]>\n1,0,&amp;\n'
    root, texts = run_plot(tmp_path, model, "--points", "-", stdin=points)
    assert {e.tag[len(SVG_NAMESPACE) :] for e in root.iter()} == {
        "svg",
        "rect",
        "text",
        "path",
        "circle",
        "g",
    }
    assert {"<b>&.onnx", '<a href="x">', "\ufffd]]>", "&amp;"} <= set(texts)
    assert "largest of " + MALICIOUS_NAME.replace("\x1b", "\ufffd") in texts
    for arguments in (["info", model], ["trace", model, "-"]):
        assert "\x1b" not in run_clmlp(*arguments, stdin=b"1,2\n").stdout


def test_projection_of_last_hidden_layer_separates_classes(tmp_path):
    root, texts = run_plot(
        tmp_path,
        EXAMPLE_MODEL_DIRECTORY / "spirals.onnx",
        "--points",
        EXAMPLE_MODEL_DIRECTORY / "spirals.csv",
    )
    assert {"alpha", "16", "tanh", "softmax", "h3: tanh", "8 values, projected"} <= set(texts)
    circles = [
        circle for circle in root.iter(f"{SVG_NAMESPACE}circle") if circle.get("r") == "2.75"
    ]
    positions = np.array([[float(circle.get(key)) for key in ("cx", "cy")] for circle in circles])
    panels = positions.reshape(6, 100, 3, 2)  # The rows of the file cycle through the 3 classes.

    def compute_nearest_centroid_accuracy(panel):
        distances = np.linalg.norm(panel[:, :, None] - panel.mean(0), axis=-1)
        return (distances.argmin(-1) == np.arange(3)).mean()

    assert compute_nearest_centroid_accuracy(panels[1]) < 0.6
    assert compute_nearest_centroid_accuracy(panels[4]) > 0.97


def test_plot_draws_only_the_diagram_unless_input_is_2d(tmp_path):
    model = EXPORTED_MODEL_DIRECTORY / "residual-prenorm-dynamo20/model.onnx"
    root, texts = run_plot(tmp_path, model)
    assert {"8 in", "32", "gelu", "3 out"} <= set(texts) and "Output over the plane" not in texts
    assert sum("stroke-dasharray" in path.attrib for path in root.iter(f"{SVG_NAMESPACE}path")) == 2
    assert "two values" in run_expecting_error(
        "plot", model, "--range", "0,1,0,1", "-o", tmp_path / "p.svg", expected_status=2
    )


def test_plot_accepts_nonfinite_outputs(tmp_path):
    g = GraphBuilder()
    model = g.save(tmp_path / "m.onnx", g.Log(g.add_dense(g.Log(g.add_input("n", 2)), 2, 3)))
    assert "h1: log" in run_plot(tmp_path, model, "--range", "-1,1,-1,1")[1]
