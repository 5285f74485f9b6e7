"""Trains on Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), and tests the saved model."""

import argparse
import gzip
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from networks import Array

DATASET_DIRECTORY = Path("/usr/share/datasets/fashion-mnist")  # from Debian's dataset-fashion-mnist


def read_split(split: str) -> tuple[Array, Array]:
    """Returns the flattened images and the labels of `split`, which is "train" or "t10k"."""
    image_bytes = gzip.decompress(
        (DATASET_DIRECTORY / f"{split}-images-idx3-ubyte.gz").read_bytes()
    )
    label_bytes = gzip.decompress(
        (DATASET_DIRECTORY / f"{split}-labels-idx1-ubyte.gz").read_bytes()
    )
    images = np.frombuffer(image_bytes, "u1", offset=16).reshape(-1, 784)
    return images, np.frombuffer(label_bytes, "u1", offset=8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executable", type=Path, help="the path of the clmlp executable")
    parser.add_argument("--seed", default="0")
    arguments = parser.parse_args()
    executable = arguments.executable.resolve()
    test_images, test_labels = read_split("t10k")
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        for file_stem, array in zip(("x", "y", "test"), (*read_split("train"), test_images)):
            np.save(directory / file_stem, array)
        train_arguments = (
            "train x.npy y.npy --hidden 256,128 --activation relu --loss cross-entropy --epochs 10"
        )
        start_time = time.perf_counter()
        subprocess.run(
            [executable, *train_arguments.split(), "--seed", arguments.seed, "-o", "m.onnx"],
            cwd=directory,
            check=True,
        )
        print(f"Training took {time.perf_counter() - start_time:.1f} s")
        run_arguments = "run m.onnx test.npy --output label -o label.npy"
        subprocess.run([executable, *run_arguments.split()], cwd=directory, check=True)
        clmlp_labels = np.load(directory / "label.npy")
        session = onnxruntime.InferenceSession(directory / "m.onnx")
        baseline_labels = session.run(["label"], {"input": test_images.astype(np.float32)})[0]
    for backend_name, labels in (("clmlp", clmlp_labels), ("ONNX Runtime", baseline_labels)):
        print(f"Test accuracy with {backend_name}: {np.mean(labels == test_labels):.2%}")
    mismatch_count = np.sum(clmlp_labels != baseline_labels)
    print(f"The predicted labels differ for {mismatch_count} of {len(test_labels):,} images")


if __name__ == "__main__":
    main()
