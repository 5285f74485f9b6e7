#!/bin/sh
# Installs missing dependencies, builds clmlp, and runs the tests of the library, the command and
# the Python package.
set -eu
cd "$(dirname "$0")/.."
. tools/setup.sh
install_packages check binutils time clang locales gfortran python3-dev glslang-tools \
    mesa-vulkan-drivers libvulkan-dev
set_up_project -Dtests=enabled -Dpython=auto
install_python_packages tests/requirements.txt

status=0
meson test -C build --print-errorlogs || status=1
.venv/bin/pytest -q -n auto --dist worksteal -m "not conformance and not long and not slow" \
    bindings/python/tests tests/python || status=1
exit $status
