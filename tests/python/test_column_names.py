"""A trained model stores its column names, and files are matched with them."""

from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from support import run_clmlp, run_expecting_error, write_identity_model

TRAINING_CSV = "age,dose,y,z\n" + "".join(
    f"{age},{dose},{2 * age + 10 * dose},{age - dose}\n" for age in (20, 50, 80) for dose in (1, 9)
)
TRAINING_OPTIONS = "--hidden 8 --activation tanh --rate 0.05 --epochs 300".split()


@pytest.fixture(scope="module")
def trained_model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("names")
    table, model = directory / "t.csv", directory / "m.onnx"
    table.write_text(TRAINING_CSV)
    column_options = ("--columns", "age,dose", "--columns", "y,z")
    run_clmlp("train", table, table, *column_options, *TRAINING_OPTIONS, "-o", model)
    return model


def write_named_identity_model(directory, *names):
    path = write_identity_model(directory / "named.onnx", 3)
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"clmlp.columns.x0": "\n".join(names)})
    onnx.save(model, path)
    return path


def get_metadata(path):
    return {entry.key: entry.value for entry in onnx.load(path).metadata_props}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a,größe,c d\n1,2,3\n", []),
        ("c d,a,größe\n3,1,2\n", []),
        ("id;C D;note;GRÖßE; A \n7;3;x;2;1\n", []),
        ('größe,"c\r\nd",a\n2,3,1\n', []),
        ("größe,c d,a\n2,3,1\n".encode("latin-1"), []),
        ("größe\tc d\ta\n2\t3\t1\n".encode("utf-16"), []),
        (",größe,a,c d\n0,2,1,3\n", []),
        ("# größe,a,c d\n2,1,3\n", []),
        ("Report, hall B, June\ngröße,a,c d\nm,kg,s\n2,1,3\n", []),
        ("A,a,größe,c d\n9,1,2,3\n", []),
        ("1,2,3\n", []),
        ("größe,a,c d\n2,1,3\n", ["--columns", "1-"]),
        ("größe,a,c d\n2,1,3\n", ["--columns", "c d,größe,a"]),
        ("p,q,a\n3,2,1\n", ["--columns", "a,q,p"]),
    ],
)
def test_header_is_matched_by_name(text, options, tmp_path):
    model = write_named_identity_model(tmp_path, "a", "größe", "c d")
    text = text if isinstance(text, bytes) else text.encode()
    assert run_clmlp("run", model, "-", *options, stdin=text).stdout == "1,2,3\n"


@pytest.mark.parametrize(
    ("names", "text"),
    [(("400", "410", "420"), b"420,400,410\n3,1,2\n"), (("a", "a", ""), b"a,a,\n1,2,3\n")],
)
def test_numeric_and_repeated_names_are_matched(names, text, tmp_path):
    model = write_named_identity_model(tmp_path, *names)
    assert run_clmlp("run", model, "-", stdin=text).stdout == "1,2,3\n"


@pytest.mark.parametrize(
    ("text", "options", "expected_message"),
    [
        (b"p,q,r\n1,2,3\n", [], "no column is named 'a'. The model expects 'a', 'A', 'c'"),
        (b"a,A,r\n1,2,3\n", [], "no column is named 'c'"),
        (b"a,b,c\n1,2,3\n", [], "no column is named 'A'"),
        (b"a,A,c,c\n1,2,3,4\n", [], "more than one column is named 'c'"),
        (b"c,A,a,note\n3,2,1\n", [], "the header has 4 names, but the rows have 3 cells"),
        (b"c,q,r\n3,2,1\n", ["--columns", "1-"], "'c' is at position 1 of the list"),
    ],
)
def test_mismatching_header_is_rejected(text, options, expected_message, tmp_path):
    model = write_named_identity_model(tmp_path, "a", "A", "c")
    assert expected_message in run_expecting_error("run", model, "-", *options, stdin=text)


def test_names_of_another_width_are_reported(tmp_path):
    process = run_clmlp("info", write_named_identity_model(tmp_path, "a", "b"))
    assert "2 column names of 'x0' are omitted" in process.stderr


@pytest.mark.parametrize("command", [["run"], ["run", "--jacobian"], ["trace"]], ids=" ".join)
def test_trained_model_reads_columns_in_any_order(command, trained_model):
    expected = run_clmlp(*command, trained_model, "-", stdin=b"50,9\n").stdout
    assert run_clmlp(*command, trained_model, "-", stdin=b"dose,age\n9,50\n").stdout == expected
    message = run_expecting_error(*command, trained_model, "-", stdin=b"height,dose\n50,9\n")
    assert "no column is named 'age'" in message


def test_plot_reads_points_by_name(trained_model, tmp_path):
    documents = []
    for points in (b"20,1,low\n80,9,high\n", b"kind,dose,age\nlow,1,20\nhigh,9,80\n"):
        run_clmlp("plot", trained_model, "--points", "-", "-o", tmp_path / "p.svg", stdin=points)
        documents.append((tmp_path / "p.svg").read_text())
    assert documents[0] == documents[1]
    assert "high" in ElementTree.fromstring(documents[1]).itertext()


def test_collapse_keeps_names_and_metadata(trained_model, tmp_path):
    model = onnx.load(trained_model)
    model.metadata_props.add(key="license", value="MIT")
    model.doc_string = "text"
    onnx.save(model, tmp_path / "m.onnx")
    run_clmlp("collapse", tmp_path / "m.onnx", "-o", tmp_path / "c.onnx")
    onnx.checker.check_model(tmp_path / "c.onnx", full_check=True)
    assert get_metadata(tmp_path / "c.onnx") == {
        "license": "MIT",
        "clmlp.columns.input": "age\ndose",
        "clmlp.columns.output": "y\nz",
    }
    assert onnx.load(tmp_path / "c.onnx").doc_string == "text"
    assert "Columns: age, dose\n" in run_clmlp("info", tmp_path / "c.onnx").stdout


def test_fine_tuning_matches_inputs_and_targets_by_name(trained_model, tmp_path):
    table, model = tmp_path / "t.csv", tmp_path / "m.onnx"
    arguments = ("train", table, table, "--from", trained_model, "-o", model, "--rate", 0.05)
    # The targets differ from the trained ones, so that the weights change.
    rows = [(age + 10, dose, 2 * age, age) for age in (20, 50, 80) for dose in (1, 9)]
    table.write_text("z,dose,y,age\n" + "".join(f"{z},{d},{y},{a}\n" for a, d, y, z in rows))
    run_clmlp(*arguments, "--epochs", 300)
    prediction = run_clmlp("run", model, "-", stdin=b"dose,age\n9,60\n").stdout.split(",")
    np.testing.assert_allclose(np.float32(prediction), [100, 50], atol=2, equal_nan=False)
    table.write_text("age,dose,y,w\n1,2,3,4\n")
    assert "no column is named 'z'" in run_expecting_error(*arguments)
