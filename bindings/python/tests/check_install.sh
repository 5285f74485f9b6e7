#!/bin/sh
# Usage: bindings/python/tests/check_install.sh [PIP_BUILD_OPTION]...
# Installs the committed sources into new virtual environments, from a wheel and from a git URL, and
# runs a model in each with and without an OpenCL platform. It compiles the library twice.
set -eu
project_directory=$(realpath "$(dirname "$0")/../../..")
git_url=git+file://$project_directory@$(git -C "$project_directory" rev-parse HEAD)
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
cd "$temporary_directory"
mkdir no-platforms
cp "$project_directory/examples/models/xor.onnx" .
unset CLMLP_DEVICE PYTHONPATH

# Usage: run_model ENVIRONMENT_DIRECTORY DEVICE_SELECTOR
run_model() {
    echo 0,1 | "$1/bin/clmlp" run xor.onnx - --device "$2" | grep -x 1
    "$1/bin/python" - "$2" <<'END'
import pathlib, sys
import clmlp

model = clmlp.load("xor.onnx", device=sys.argv[1])
assert model([[0, 0], [0, 1], [1, 0], [1, 1]]).tolist() == [[0], [1], [1], [0]]
assert (model.describe_device().name == "host") == (sys.argv[1] == "")
assert "<svg" in model.plot().svg
assert pathlib.Path(clmlp.__file__).with_name("py.typed").exists()
print(clmlp.__file__, "ran on", model.describe_device().name)
END
}

python3 -m venv from-wheel
python3 -m venv from-git
from-wheel/bin/pip wheel -q --no-deps "$@" "$git_url"
from-wheel/bin/pip install -q ./clmlp-*-abi3-*.whl
from-git/bin/pip install -q "$@" "$git_url"
for environment_directory in from-wheel from-git; do
    run_model $environment_directory 0
    (
        export OCL_ICD_VENDORS="$PWD/no-platforms" OCL_ICD_FILENAMES=
        run_model $environment_directory ''
    )
done
