"""The disk cache of compiled programs. A cache failure must never change a result."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PROJECT_ROOT, run_clmlp


def run_and_get_log(**variables):
    """Runs a model with the environment `variables`, and returns the --verbose log."""
    environment = {k: v for k, v in os.environ.items() if k != "CLMLP_CACHE"}
    environment |= {name: str(value) for name, value in variables.items()}
    arguments = [
        "run",
        PROJECT_ROOT / "examples/models/two-layers.onnx",
        "-",
        "--verbose",
        "--device=0",
    ]
    process = run_clmlp(*arguments, stdin=b"1,2\n", env=environment)
    assert process.stdout == "1.5\n"
    return process.stderr


def test_default_cache_directory_is_private_and_reused(tmp_path):
    assert "compiled" in run_and_get_log(XDG_CACHE_HOME=tmp_path / "new")
    assert (
        run_and_get_log(XDG_CACHE_HOME=tmp_path / "new") == "clmlp: read a program from the cache\n"
    )
    assert (tmp_path / "new/clmlp").stat().st_mode & 0o777 == 0o700
    assert "compiled" in run_and_get_log(XDG_CACHE_HOME=tmp_path / "new", CLMLP_CACHE="off")


@pytest.mark.parametrize(
    "corrupt",
    [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:200] + bytes([b[200] ^ 1]) + b[201:]],
    ids=["empty", "truncated", "bit flip"],
)
def test_corrupt_entry_is_replaced(corrupt, tmp_path):
    run_and_get_log(CLMLP_CACHE=tmp_path)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(corrupt(entry.read_bytes()))
    log = run_and_get_log(CLMLP_CACHE=tmp_path)
    assert "is corrupt" in log and "compiled" in log
    assert "from the cache" in run_and_get_log(CLMLP_CACHE=tmp_path)


def test_unusable_cache_directories_are_skipped(tmp_path):
    (tmp_path / "file").touch()
    assert "cannot cache" in run_and_get_log(CLMLP_CACHE=tmp_path / "file/cache")
    run_and_get_log(CLMLP_CACHE=tmp_path)
    tmp_path.chmod(0o777)
    log = run_and_get_log(CLMLP_CACHE=tmp_path)
    assert "other users may write" in log and "from the cache" not in log


def test_pocl_does_not_compile_training_kernels_again_for_the_cache(tmp_path):
    (tmp_path / "x.csv").write_text("x,y\n" + "1,2\n3,4\n" * 10)
    arguments = "train x.csv x.csv --hidden 4 --epochs 1 --route matvec -o m.onnx --device portable"
    run_clmlp(*arguments.split(), cwd=tmp_path, env=os.environ | {"CLMLP_CACHE": "cache"})
    assert (tmp_path / "m.onnx").exists() and not list(tmp_path.glob("cache/*"))


def test_concurrent_processes_write_one_valid_entry(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        logs = list(pool.map(lambda _: run_and_get_log(CLMLP_CACHE=tmp_path / "cache"), range(8)))
    assert not any("corrupt" in log or "cannot" in log for log in logs)
    assert len(list((tmp_path / "cache").iterdir())) == 1
