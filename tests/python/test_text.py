"""Reading and writing of delimited text."""

import csv
import io
import math
import os
import random
from decimal import Decimal

import numpy as np
import pytest
from support import GraphBuilder, run_clmlp, run_expecting_error

EXPECTED_ROWS = [[1.5, -2, 1234.5], [0.25, 3, 4]]
EQUIVALENT_TABLES = {
    "plain": "1.5,-2,1234.5\n0.25,3,4\n",
    "no last newline": "1.5,-2,1234.5\n0.25,3,4",
    "header": "a,b,c\n1.5,-2,1234.5\n0.25,3,4\n",
    "CRLF and BOM": "\ufeffa,b,c\r\n1.5,-2,1234.5\r\n0.25,3,4\r\n",
    "BOM on a number": "\ufeff1.5,-2,1234.5\n0.25,3,4\n",
    "CR alone": "a,b,c\r1.5,-2,1234.5\r0.25,3,4\r",
    "title": "Sensor run 7\n\na,b,c\n1.5,-2,1234.5\n0.25,3,4\n",
    "title without header": "2026 readings, hall B\n1.5,-2,1234.5\n0.25,3,4\n",
    "padded title": "Report,,\nSamples,2,\n,,\na,b,c\n1.5,-2,1234.5\n0.25,3,4\n,,\n",
    "title with spaces": "Run 7 of the day\nx y z\n1.5 -2 1234.5\n0.25 3 4\n",
    "units": "a,b,c\nm,m/s,-\n1.5,-2,1234.5\n0.25,3,4\n",
    "semicolons": "a;b;c\n1.5;-2;1234.5\n0.25;3;4\n",
    "decimal commas": "Messung, Tag 2\na;b;c\n1,5;-2;1234,5\n0,25;3;4\n",
    "decimal commas alone": "1,5;-2,0;1234,5\n0,25;3,0;4,0\n",
    "quoted decimal commas": '"1,5",-2,"1234,5"\n"0,25",3,4\n',
    "tabs with decimal commas": "1,5\t-2\t1234,5\n0,25\t3\t4\n",
    "spaces with decimal commas": "1,5 -2 1234,5\n0,25 3 4\n",
    "sep line": "sep=;\na;b;c\n1,5;-2;1234,5\n0,25;3;4\n",
    "tabs": "first one\tb\tc\n1.5\t-2\t1234.5\n0.25\t3\t4\n",
    "aligned": "   1.5 \t -2  1234.5 \n  0.25     3       4\n",
    "blanks after commas": "a, b, c\n1.5, -2, 1234.5\n0.25, 3, 4\n",
    "quotes": '"a,x","b ""q""","c\nd"\n"1.5","-2","1234.5"\n"0.25","3","4"\n',
    "blank lines": "\n\n1.5,-2,1234.5\n\n   \n0.25,3,4\n\n",
    "trailing delimiter": "a,b,c\n1.5,-2,1234.5,\n0.25,3,4,\n",
    "empty first column": ",a,b,c\n,1.5,-2,1234.5\n,0.25,3,4\n",
    "numpy": "# a b c\n1.500000000000000000e+00 -2.0e+00 1.2345E3\n# note\n+.25 3. 0.4D+01\n",
    "pandas index": ",a,b,c\n0,1.5,-2,1234.5\n1,0.25,3,4\n",
    "pandas defaults": ",0,1,2\n0,1.5,-2.0,1234.5\n1,0.25,3.0,4.0\n",
    "thousands": '1.5,\u22122,"1,234.5"\n0.25,3,4\n',
    "thousands points": "1,5;-2;1.234,5\n0,25;3;4\n",
    "UTF-16": "\ufeffa\tb\tc\r\n1.5\t-2\t1234.5\r\n0.25\t3\t4\r\n".encode("utf-16-le"),
    "CR CR LF": "a,b,c\r\r\n1.5,-2,1234.5\r\r\n0.25,3,4\r\r\n",
    "bars": "a | b | c\n1.5 | -2 | 1234.5\n0.25 | 3 | 4\n",
    "units in brackets": "a;b;c\n[\u00b0C];(kg/m^3);\n1.5;-2;1234.5\n0.25;3;4\n",
    "group names": "Position,,Other\na,b,c\n1.5,-2,1234.5\n0.25,3,4\n",
    "padded title without header": "Report,,\n,,\n1.5,-2,1234.5\n0.25,3,4\n",
    "comment of three cells": "# By Ann, Bo, Cy\na,b,c\n1.5,-2,1234.5\n# end, 2\n0.25,3,4\n",
    "elements": "Na,K,Ca\n1.5,-2,1234.5\n0.25,3,4\n",
    "names with digits": "a,2nd,100m\n1.5,-2,1234.5\n0.25,3,4\n",
    "Latin-1": "größe,°C,c\n1.5,-2,1234.5\n0.25,3,4\n".encode("latin-1"),
}


def encode_text(text):
    return text if isinstance(text, bytes) else text.encode()


def parse_with_clmlp(model, text, *options):
    output = run_clmlp("run", model, "-", *options, stdin=encode_text(text)).stdout
    return [[float(cell) for cell in line.split(",")] for line in output.splitlines()]


@pytest.mark.parametrize("name", EQUIVALENT_TABLES)
def test_equivalent_tables_parse_to_the_same_rows(name, make_identity_model):
    assert parse_with_clmlp(make_identity_model(3), EQUIVALENT_TABLES[name]) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("text", "options", "expected_message"),
    [
        ("1,2,3\n4,x,6\n", [], "line 2, column 2: 'x' is not a number"),
        ("1,x,3\n4,5,6\n", [], "line 1, column 2: 'x'"),
        ("a,b,c\r\n\r\n1,2,3\r\n4,5\r\n", [], "line 4, column 3: the row has 2 cells, expected 3"),
        ("1,2,3\n4,5,6,7\n8,9,0\n", [], "line 2, column 4: the row has 4 cells"),
        ("1,2\na,b,c\n3,4,5\n", [], "line 1, column 3"),
        ("7,8\n1,2,3\n", ["--header"], "line 1, column 3: the row has 2 cells"),
        ("1,2\n3,4,5\n6,7,8\n", [], "line 1, column 3"),
        ("a,b,c\nbad,1\n1,2,3\n4,5,6\n", [], "line 2, column 3"),
        ("1,2,3\n#N/A,5\n", [], "line 2, column 3: the row has 2 cells"),
        ("1,2,3\n# 4,5,6\n", [], "line 2, column 1: '# 4' is not a number"),
        ("a,b,c\n>900,>900,>900\n1,2,3\n", [], "line 2, column 1: '>900'"),
        ("<0.1,<LOD,\u22640.1\n1,2,3\n", [], "line 1, column 1: '<0.1'"),
        ("x,<0.1,<LOD,<1\ny,1,2,3\n", ["--columns", "2-"], "line 1, column 2: '<0.1'"),
        ("a,b,c\nBDL,ND,error\n1,2,3\n", [], "line 2, column 1: 'BDL' is not a number. If this"),
        ("a,b,c\n(blank),(blank),(blank)\n1,2,3\n", ["--header"], "--header-lines 2"),
        ("a,b,c\nErr:502,####,#WAT\n1,2,3\n", [], "line 2, column 1: 'Err:502'"),
        ("a,b,c\n1,2,3\na,b,c\n4,5,6\n", [], "line 3, column 1: 'a'"),
        ("a,b,c\n-,-,-\n1,2,3\n", [], "line 2, column 1: the dashes could be units"),
        ("a,b,c,d\n-,-,-,\n1,2,3,x\n", ["--columns", "1-3"], "the dashes could be units"),
        ("1;2;3;4,5,6,7\n", ["--columns", "2-"], "';' and ',' both split"),
        ("49 30 1234,5\n", ["--columns", "2,2,2"], "',' and ' ' both split"),
        ("a,b,c,d\n1,2,3\n", ["--columns", "a,b,c"], "no header"),
        ("1,2,3\n1.2.3,5,6\n", [], "line 2, column 1: '1.2.3'"),
        ("1,2,3\n0x10,5,6\n", [], "'0x10'"),
        ("1,2,3\n4,5,1e39\n", [], "line 2, column 3: 1e39 is too large"),
        ("a,b,c,d\n1,2,3,4\n", [], "line 2, column 4: the rows have 4 columns, but input 'x0'"),
        ("1,234;5,678;9\n", [], "line 1, column 1: '1,234' is ambiguous"),
        ("1.234;5.678;9\n", [], "line 1, column 1: '1.234' is ambiguous"),
        ("1,5;2.345;9\n", [], "line 1, column 2: '2.345' is ambiguous"),
        ("1,5;2;3\n4;5.5;6\n", [], "line 2, column 2: '5.5' is inconsistent"),
        ("0,1,2\n0.5,1.5,2.5\n", [], "line 1, column 1: this row could be column names or data"),
        ("5,6,7,kind\n1,2,3,4\n", ["--columns", "1-3"], "could be column names"),
        ('1,2,3\n4,5,"6\n7,8,9\n', [], "line 2: a quote is never closed"),
        ("a,b,c\n1,2,3\n", ["--columns", "a,b,z"], "no column is named 'z'. The names are 'a'"),
        ("a,a,c\n1,2,3\n", ["--columns", "a,a,c"], "2 columns are named 'a'"),
        ("1,2,3\n", ["--columns", "0-2"], "range of columns 1 to 3"),
        ("1,2,3\n", ["--columns", "1,2"], "selects 2 columns, but input 'x0' expects 3"),
        ("1,2,3\n", ["--columns", "a,b,c"], "no header"),
        (b"1,2\0,3\n", [], "NUL bytes"),
        (b"PK\3\4....", [], "zip archive"),
        ("\n", [], "the file is empty"),
    ],
)
def test_invalid_or_ambiguous_text_is_rejected_with_its_location(
    text, options, expected_message, make_identity_model
):
    assert expected_message in run_expecting_error(
        "run", make_identity_model(3), "-", *options, stdin=encode_text(text)
    )


@pytest.mark.parametrize(
    ("text", "options", "expected_rows"),
    [
        ("id,c,B,a\nann,1,2,3\n,4,5,6\n", ["--columns", "a, b,c"], [[3, 2, 1], [6, 5, 4]]),
        ("ann,1,2,3,\nbo b,4,5,6,late\n", ["--columns", "2-3,3"], [[1, 2, 2], [4, 5, 5]]),
        ("#ff0000,1,2,3\n#note\n#12,4,5,6\n", ["--columns", "2-"], [[1, 2, 3], [4, 5, 6]]),
        ("9,1,2,3\n", ["--columns", "2-"], [[1, 2, 3]]),
        ("# a,b,c\n1,2,3\n", ["--columns", "c,b,a"], [[3, 2, 1]]),
        ("0,1,2\n0.5,1.5,2.5\n", ["--header"], [[0.5, 1.5, 2.5]]),
        ("0,1,2\n0.5,1.5,2.5\n", ["--no-header"], [[0, 1, 2], [0.5, 1.5, 2.5]]),
        ("0,1,2\n3,4,5\n", [], [[0, 1, 2], [3, 4, 5]]),
        ("1,250;5,500;9\n", ["--decimal", ","], [[1.25, 5.5, 9]]),
        ("1,250;5,500;9\n", ["--decimal", "."], [[1250, 5500, 9]]),
        ("1,250;0,500;9\n", [], [[1.25, 0.5, 9]]),
        ("1.250,5.500,9\n", [], [[1.25, 5.5, 9]]),
        ("1:2:3\n", ["--delimiter", ":"], [[1, 2, 3]]),
        ("True,FALSE,-inf\n", [], [[1, 0, -np.inf]]),
        ("a,b,c\n", [], []),
        ("a,b,c\nfirst,second,third\n1,2,3\n", ["--header-lines", "2"], [[1, 2, 3]]),
        ("Title\n\n7,8,9\n1,2,3\n", ["--header-lines", "3"], [[1, 2, 3]]),
        ("Title,,\n400,410,420\n0.5,1,2\n", ["--header"], [[0.5, 1, 2]]),
        ("p,q,r\na,b,c\n1,2,3\n", ["--columns", "c,b,a"], [[3, 2, 1]]),
        ("Run of the day\n1,2,3,x 4 5 6\n", ["--columns", "1-3"], [[1, 2, 3]]),
        ("x;1,5;2,5;3,0\n", ["--columns", "2-"], [[1.5, 2.5, 3]]),
        ("1,2,3\n4,5,6\n7,8,9\n", [], [[1, 2, 3], [4, 5, 6], [7, 8, 9]]),
        ("1,2,3\n4.5,5,6\n", [], [[1, 2, 3], [4.5, 5, 6]]),
    ],
)
def test_options_and_context_resolve_ambiguity(text, options, expected_rows, make_identity_model):
    assert parse_with_clmlp(make_identity_model(3), text, *options) == expected_rows


@pytest.mark.parametrize(
    "text",
    [
        "400,410,420\n0.15,0.25,0.35\n",
        "0,1,2\n15,25,35\n45,55,65\n",
        "0,1,2\n1,0,0\n0,0,1\n",
        "2021,2020,2019\n15,25,35\n45,55,65\n",
        "399.8,401.2,402.7\n0.15,0.25,0.35\n0.45,0.55,0.65\n",
        "Spectra,,\n400,410,420\n1523,1611,1702\n1650,1590,1510\n",
        "# Spectra, raw, dark\n400,410,420\n0.15,0.25,0.35\n",
        "sample,400,410,420\nA,0.15,0.25,0.35\n",
        "1,2,3,4,5,6,7,8\n5,1,9,0,3,3,7,2\n",
        "0.1,0.2,0.3\n0.57,0.12,0.93\n0.08,0.61,0.44\n0.35,0.29,0.76\n",
        "400,500,600\n812,377,455\n129,640,903\n551,208,734\n",
    ],
)
def test_numeric_header_is_not_run_as_data(text, make_identity_model):
    message = run_expecting_error(
        "run", make_identity_model(3), "-", "--columns", "2-3,3", stdin=text.encode()
    )
    assert "could be column names or data, because" in message
    assert "--header or --no-header" in message


def test_pandas_header_above_a_truth_table_is_not_run_as_data(make_identity_model):
    model, rows = make_identity_model(2), "0,1\n0,0\n1,0\n1,1\n"
    assert run_clmlp("run", model, "-", stdin=rows.encode()).stdout == rows
    message = run_expecting_error("run", model, "-", stdin=f"0,1\n{rows}".encode())
    assert "--header or --no-header" in message


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("has_header", [False, True])
@pytest.mark.parametrize(
    "note", ["+49 30 1234567 12", "12 Main St 62704", '"order 12345678 shipped"', "Mon 3 Jan 10:00"]
)
def test_spaces_in_text_are_not_delimiters(note, has_header, delimiter, make_identity_model):
    rows = [["the note", "a", "b", "c"]] * has_header + [
        [note, "1", "2", "3"],
        [note, "4", "5", "6"],
    ]
    text = "".join(delimiter.join(row) + "\n" for row in rows)
    assert parse_with_clmlp(make_identity_model(3), text, "--columns", "2-") == [
        [1, 2, 3],
        [4, 5, 6],
    ]


@pytest.mark.parametrize(
    "text",
    [
        "note,a,b,c\n7;8;9;10;11,1,2,3\n",
        "note;a;b;c\n7,8,9,10,11;1;2;3\n",
        "note a b c\nx 1,0 2,0 3,0\n",
    ],
)
def test_header_disambiguates_delimiters(text, make_identity_model):
    assert parse_with_clmlp(make_identity_model(3), text, "--columns", "2-") == [[1, 2, 3]]


MISSING_MARKERS = ["", '""', *"NA N/A n/a null NULL None <NA> ? . - \\N nan".split()]
MISSING_MARKERS += "#N/A #NV #DIV/0! #WERT! #NAME? -1.#IND".split()
NAN_ROW = [np.nan] * 3


@pytest.mark.parametrize("marker", MISSING_MARKERS)
def test_missing_values_give_nan_in_any_row(marker, make_identity_model):
    text = "M,M,M\n1,2,3\nM,5,6\nM,M,M\n7,8,M\n".replace("M", marker)
    np.testing.assert_array_equal(
        parse_with_clmlp(make_identity_model(3), text),
        [NAN_ROW, [1, 2, 3], [np.nan, 5, 6], NAN_ROW, [7, 8, np.nan]],
    )


@pytest.mark.parametrize(
    ("text", "options", "expected_rows"),
    [
        ("n,a,b,c\nx,NA,NA,NA\ny,1,2,3\n", ["--columns", "a,b,c"], [NAN_ROW, [1, 2, 3]]),
        ("x,NA,NA,NA\ny,1,2,3\n", ["--columns", "2-"], [NAN_ROW, [1, 2, 3]]),
        ("x,,,\ny,1,2,3\n", ["--columns", "2-"], [NAN_ROW, [1, 2, 3]]),
        (",,,Rome\n1,2,3,Oslo\n", ["--columns", "1-3"], [NAN_ROW, [1, 2, 3]]),
        ("n,a,b,c,unit\nm,,,,kg\ny,1,2,3,kg\n", ["--columns", "2-4"], [NAN_ROW, [1, 2, 3]]),
        ("a,b,c\n,,\n,,\n1,2,3\n", [], [NAN_ROW, NAN_ROW, [1, 2, 3]]),
        ("a,b,c\nN/A,N/A,N/A\n1,2,3\n", [], [NAN_ROW, [1, 2, 3]]),
        ("a\tb\tc\n\t\t\n1\t2\t3\n", [], [NAN_ROW, [1, 2, 3]]),
        ("a,b,c\n-,-,-\n1,2,3\n", ["--header-lines", "1"], [NAN_ROW, [1, 2, 3]]),
        ("a,b,c\n1,2,\n", [], [[1, 2, np.nan]]),
        ("1,2,\n", [], [[1, 2, np.nan]]),
        ("# 5,1,2,3\nx,4,5,6\n# a,,,\n", ["--columns", "2-"], [[1, 2, 3], [4, 5, 6], NAN_ROW]),
        ('"","a","b","c"\n"1",NA,2,3\n', [], [[np.nan, 2, 3]]),
        pytest.param(
            "n,a,b,c\n" + "x,,,\n" * 300 + "y,1,2,3\n",
            ["--columns", "2-"],
            [NAN_ROW] * 300 + [[1, 2, 3]],
            id="more empty rows than the sample",
        ),
    ],
)
def test_every_data_row_gives_a_result_row(text, options, expected_rows, make_identity_model):
    actual_rows = parse_with_clmlp(make_identity_model(3), text, *options)
    np.testing.assert_array_equal(actual_rows, expected_rows)


def test_empty_rows_keep_their_index_across_batches(make_identity_model, tmp_path):
    text = b"1,2,3\n" + b",,\n" * 400_000 + b"4,5,6\n,,\n"
    process = run_clmlp("run", make_identity_model(3), "-", "-o", tmp_path / "y.npy", stdin=text)
    y = np.load(tmp_path / "y.npy")
    assert y[[0, -1]].tolist() == [[1, 2, 3], [4, 5, 6]]
    assert len(y) == 400_002 and np.isnan(y[1:-1]).all()
    assert "read as missing values; the first is line 2\n" in process.stderr
    assert "the empty rows from line 400,003 to the end are ignored" in process.stderr


@pytest.mark.parametrize(
    ("text", "options", "expected_values"),
    [
        ("x\r\n\r\n1.5\r\n\r\n\r\n2\r\n\r\n", [], [np.nan, 1.5, np.nan, np.nan, 2]),
        ("x\r\r\n1.5\r\r\n2\r\r\n", [], [1.5, 2]),
        ("x\r1.5\r\r2\r", [], [1.5, np.nan, 2]),
        ('x\n""\n1.5\n""\n', [], [np.nan, 1.5, np.nan]),
        ("# Run 3\n# x\n\n1.5\n# a note\n#N/A\n", [], [1.5, np.nan]),
        ("Run 3 results\n\nx\n1.5\n", ["--columns", "x"], [1.5]),
        ("Run 3 results\n\nx\n1.5\n", ["--header-lines", "3"], [1.5]),
    ],
)
def test_blank_line_in_single_column_is_a_missing_value(
    text, options, expected_values, make_identity_model
):
    actual_rows = parse_with_clmlp(make_identity_model(1), text, *options)
    np.testing.assert_array_equal(np.ravel(actual_rows), expected_values)


def test_single_column_with_decimal_commas(make_identity_model):
    assert "--decimal ," in run_expecting_error(
        "run", make_identity_model(1), "-", stdin=b"1,5\n2,25\n"
    )
    assert parse_with_clmlp(make_identity_model(1), "x\n1,5\n2,25\n", "--decimal", ",") == [
        [1.5],
        [2.25],
    ]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_numbers_round_trip_exactly_in_any_locale(dtype, make_identity_model, tmp_path):
    random_bytes = np.random.default_rng(0).bytes(np.dtype(dtype).itemsize * 3 * 20000)
    x = np.frombuffer(random_bytes, dtype).reshape(-1, 3).copy()
    x[::2] = np.random.default_rng(1).normal(size=x[::2].shape).round(5)
    np.save(tmp_path / "x.npy", x)
    model = make_identity_model(3, dtype=dtype)
    german_environment = os.environ | {"LC_ALL": "de_DE.UTF-8"}
    run_clmlp("run", model, tmp_path / "x.npy", "-o", tmp_path / "y.csv", env=german_environment)
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "y.csv", dtype, delimiter=","), x)
    run_clmlp("run", model, tmp_path / "y.csv", "-o", tmp_path / "z.npy", env=german_environment)
    np.testing.assert_array_equal(np.load(tmp_path / "z.npy"), x)


def generate_number_strings(rng):
    """Yields common formats, long mantissas, extreme exponents, and numbers near rounding ties."""
    yield from ["0", "-0", "-0.0", "0e999", "1e-999", "4.9e-324", "2.2250738585072011e-308"]
    yield from ["1.7976931348623157e308", "1e23", str(2**64), "0." + "0" * 30 + str(2**64 + 1)]
    for _ in range(6000):
        value = rng.gauss(0, 1) * 10.0 ** rng.choice(
            [0, rng.randint(-9, 9), rng.randint(-320, 300)]
        )
        yield from [repr(value), f"{value:.18e}", f"{value:+.7G}", f"{value % 1000:.3f}"]
        tie = (Decimal(value) + Decimal(math.nextafter(value, 0))) / 2
        yield f"{tie:.{rng.randint(15, 25)}e}"
        exact_tie = Decimal(2**53 + 2 * rng.getrandbits(52) + 1) * Decimal(2) ** rng.randint(-3, 9)
        yield str(exact_tie)
        digits = "0" * rng.randint(0, 5) + str(rng.getrandbits(rng.randint(1, 80)))
        point_index = rng.randrange(len(digits))
        yield from [
            digits,
            f"{digits[:point_index]}.{digits[point_index:]}e{rng.randint(-345, 280)}",
        ]


@pytest.mark.parametrize("decimal_mark", ".,")
def test_numbers_are_correctly_rounded(decimal_mark, make_identity_model, tmp_path):
    cells = list(generate_number_strings(random.Random(0)))
    text = "\n".join(cells).replace(".", decimal_mark)
    options = ["--no-header", "--decimal", decimal_mark, "-o", tmp_path / "y.npy"]
    run_clmlp("run", make_identity_model(1, dtype=np.float64), "-", *options, stdin=text.encode())
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy").ravel(), list(map(float, cells)))


@pytest.mark.parametrize(("dtype", "precision"), [(np.float32, 9), (np.float64, 17)])
def test_numbers_are_formatted_like_printf(dtype, precision, make_identity_model, tmp_path):
    rng = np.random.default_rng(0)
    with np.errstate(over="ignore"):
        powers_of_ten = np.array([float(f"1e{i}") for i in range(-323, 309)]).astype(dtype)
    # Integers divided by small powers of two include exact rounding ties.
    integers = rng.integers(2 ** rng.integers(1, np.finfo(dtype).nmant + 2, 20000))
    x = np.concatenate(
        [
            np.frombuffer(rng.bytes(20000 * np.dtype(dtype).itemsize), dtype),
            (integers / 2 ** rng.integers(12, size=20000)).astype(dtype),
            (rng.normal(size=20000) * 10.0 ** rng.integers(-6, 19, 20000)).astype(dtype),
            *(np.nextafter(powers_of_ten, dtype(target)) for target in (0, np.inf)),
            -powers_of_ten[powers_of_ten > 0],
        ]
    )
    np.save(tmp_path / "x.npy", x[:, None])
    output = run_clmlp("run", make_identity_model(1, dtype=dtype), tmp_path / "x.npy").stdout
    assert output.splitlines() == [f"{value:.{precision}g}" for value in x.tolist()]


@pytest.mark.parametrize(
    "cell", ["1e", "1e+", "--1", "1-", "1.5x", "1.5:", "1.5/", "1.5\u00b0", "1e999"]
)
def test_number_with_invalid_suffix_is_rejected(cell, make_identity_model):
    assert f"line 2, column 2: '{cell}' is not a number" in run_expecting_error(
        "run", make_identity_model(3), "-", stdin=f"1.5,2,3\n4,{cell},6\n".encode()
    )


@pytest.mark.parametrize(
    ("delimiter", "record", "expected_row"),
    [
        (",", '"a,""\n",1.5, "2" ,b c,\r\n', [1.5, 2, np.nan]),
        ("\t", 'a"b\t 1.5 \t\t""\t"3"\n', [1.5, np.nan, 3]),
        (" ", ' "a\t b"\t1.5  "2" c\t3 \n', [1.5, 2, 3]),
    ],
)
def test_record_may_cross_a_buffer_boundary_at_any_byte(
    delimiter, record, expected_row, make_identity_model
):
    # The boundaries are 2**17 bytes apart, so each is one byte earlier in `record` than the last.
    blank_line = " " * (2**17 - len(record)) + "\n"
    record_count = len(record) + 10
    first_record = "0,1,2,3,4".replace(",", delimiter).ljust(2**17 - len(record), "\n")
    text = first_record + (record + blank_line) * record_count
    options = ["--no-header", "--delimiter", delimiter, "--columns", "2,3,5"]
    actual_rows = parse_with_clmlp(make_identity_model(3), text, *options)
    np.testing.assert_array_equal(actual_rows, [[1, 2, 4]] + [expected_row] * record_count)


def test_unquoted_cell_has_a_size_limit(make_identity_model):
    text = b"a,1,2,3\n" + b"x" * 2**20 + b",4,5,6\n"
    assert "line 2: a quote is never closed, or a cell exceeds" in run_expecting_error(
        "run", make_identity_model(3), "-", "--columns", "2-", stdin=text
    )


def test_line_numbers_are_correct_in_a_large_file(make_identity_model):
    text = "a,b,c\r\n" + "1.25,2,3\r\n" * 99_998 + "1,2,oops\r\n"
    assert "line 100,000, column 3" in run_expecting_error(
        "run", make_identity_model(3), "-", stdin=text.encode()
    )


def test_labels_and_names_are_not_spreadsheet_formulas(tmp_path):
    labels = ["=1+1", "@SUM(A1)", "-2+3", 'say "a, b"', "plain", "größe"]
    g = GraphBuilder()
    class_index = g.ArgMax(g.add_input("rows", len(labels)), axis=1, keepdims=0)
    model = g.save(
        tmp_path / "m.onnx", g.Gather(np.array(labels, object), class_index, output_name="+name")
    )
    np.save(tmp_path / "x.npy", np.vstack([np.eye(6), np.full(6, np.nan)]))
    text = run_clmlp("run", model, tmp_path / "x.npy", "--write-header").stdout
    cells = [cell for (cell,) in csv.reader(io.StringIO(text))]
    assert cells == ["'+name", "'=1+1", "'@SUM(A1)", "'-2+3", *labels[3:], ""]
    run_clmlp("run", model, tmp_path / "x.npy", "-o", tmp_path / "y.npy")
    assert np.load(tmp_path / "y.npy").tolist() == [*labels, ""]
