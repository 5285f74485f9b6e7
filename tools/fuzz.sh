#!/bin/sh
# Usage: tools/fuzz.sh SECONDS [TARGET]...
# Runs each libFuzzer target for SECONDS under ASan and UBSan. If SECONDS is 0, it runs 5,000 inputs
# from a fixed seed. The corpora and the failing inputs are stored in build-fuzz/.
set -eu
cd "$(dirname "$0")/.."
. tools/setup.sh
duration_seconds=$1
shift
[ $# -gt 0 ] || set -- onnx safetensors npy csv cache

install_build_tools
install_packages check clang libclang-rt-dev libonnx-testdata
install_python_packages tests/requirements.txt
[ -f build-fuzz/build.ninja ] || CC=clang meson setup build-fuzz -Dtests=enabled -Db_lundef=false \
    -Db_sanitize=address,undefined -Db_staticpic=true -Doptimization=1 -Ddebug=true \
    -Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize-recover=all -DFOLDING_BUDGET=262144' >/dev/null
limit_flags=-max_total_time=$duration_seconds
[ "$duration_seconds" != 0 ] || limit_flags='-seed=1 -runs=5000'

# The targets write files, which is much faster on tmpfs.
working_directory=$(mktemp -d /dev/shm/clmlp-fuzz.XXXXXX)
trap 'rm -rf "$working_directory"' EXIT
project_root=$PWD
for target; do
    build_log=$(ninja -C build-fuzz "tests/fuzz/fuzz-$target" 2>&1) || { echo "$build_log" >&2; exit 1; }
    corpus_directory=$project_root/build-fuzz/inputs/$target
    log_file=$corpus_directory.log
    mkdir -p "$corpus_directory"
    .venv/bin/python tests/fuzz/seeds.py "$target" "$corpus_directory"
    # shellcheck disable=SC2086 # $limit_flags must be split into words.
    env -C "$working_directory" "$project_root/build-fuzz/tests/fuzz/fuzz-$target" $limit_flags \
        -timeout=20 -rss_limit_mb=2560 -max_len=16384 -artifact_prefix="$project_root/build-fuzz/$target-" \
        "$corpus_directory" "$project_root/tests/fuzz/findings" 2>"$log_file" || {
        grep -v "^#" "$log_file" | tail -n 60
        exit 1
    }
    echo "$target: $(grep ^Done "$log_file"), $(grep -o 'cov: [0-9]*' "$log_file" | tail -n 1)"
done
