#!/bin/sh
# Builds clmlp, installs the baseline libraries, and passes the arguments to tools/bench/compare.py.
set -eu
cd "$(dirname "$0")/.."
. tools/setup.sh
set_up_project -Dtests=auto
case " $* " in
*" --contest"[\ =]"latency "*) tools/bench/set_up_latency.sh ;;
*) install_python_packages tools/bench/requirements.txt ;;
esac
exec .venv/bin/python tools/bench/compare.py build/src/libclmlp.so "$@"
