#!/bin/sh
# Builds the Python package, installs the baselines, and passes the arguments to python_package.py.
set -eu
cd "$(dirname "$0")/../.."
. tools/setup.sh
install_packages python3-dev dataset-fashion-mnist
set_up_project -Dpython=enabled
install_python_packages tests/requirements.txt
PYTHONPATH=build/bindings/python exec .venv/bin/python tools/bench/python_package.py build/src/libclmlp.so "$@"
