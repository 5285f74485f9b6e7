#!/bin/sh
# Installs what the latency suite needs: compilers, Python packages, and headers in build-bench/.
# The headers are extracted from packages of Debian 13, which are not installed. DEBIAN_MIRROR is
# the URL of a Debian mirror, by default the one that APT uses.
set -eu
cd "$(dirname "$0")/../.."
. tools/setup.sh
install_packages gcc g++ libc6-dev xz-utils debian-archive-keyring
install_python_packages tools/bench/requirements-latency.txt

output_directory=$PWD/build-bench
[ ! -d "$output_directory/onnxruntime" ] || [ ! -d "$output_directory/rtneural" ] || exit 0

# shellcheck disable=SC2016 # APT expands $(REPO_URI).
mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)}
if [ -z "$mirror" ]; then
    echo "APT lists no Debian mirror. Run 'apt-get update', or set DEBIAN_MIRROR to a mirror's URL." >&2
    exit 1
fi

mkdir -p "$output_directory"
temporary_directory=$(mktemp -d -p "$output_directory")
trap 'rm -rf "$temporary_directory"' EXIT
cd "$temporary_directory"
mkdir -p lists/partial sources.list.d rtneural
for type in deb deb-src; do
    echo "$type [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main"
done >sources.list

# Runs apt-get with its own sources and state, which leaves the system's unchanged.
run_apt_get() {
    apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts="$PWD/sources.list.d" \
        -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" -o Acquire::Languages=none "$@"
}

echo "Downloading the headers of ONNX Runtime and RTNeural into build-bench"
run_apt_get update
if [ ! -d "$output_directory/onnxruntime" ]; then
    run_apt_get download libonnxruntime-dev
    dpkg-deb -x libonnxruntime-dev_*.deb package
    mv package/usr/include/onnxruntime "$output_directory"
fi
# RTNeural has no package, but the Guitarix source vendors it with Eigen and xsimd.
if [ ! -d "$output_directory/rtneural" ]; then
    run_apt_get source --download-only guitarix
    tar -xf guitarix_*.orig.tar.xz -C rtneural --strip-components 4 --wildcards '*/src/RTNeural/RTNeural/*'
    mv rtneural "$output_directory"
fi
