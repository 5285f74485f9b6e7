#!/bin/sh
# Usage: tools/drivers/neon.sh [CASE_RANGE]
# Cross-compiles the tests for 64-bit Arm, and runs the host backend's under qemu-user.
set -eu
cd "$(dirname "$0")/../.."
. tools/setup.sh
install_build_tools
install_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
sysroot=$PWD/build-neon/sysroot
library_directory=$sysroot/usr/lib/aarch64-linux-gnu

# Runs apt-get with its own state, which leaves the system's architectures unchanged.
run_apt_get() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)" \
        -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" -o Acquire::Languages=none "$@"
}

extract_packages() (
    mkdir -p "$sysroot/lists/partial"
    cd "$sysroot"
    run_apt_get update
    run_apt_get download "$@"
    for package in ./*.deb; do dpkg-deb -x "$package" .; done
)

if [ ! -f build-neon/cross.ini ]; then
    extract_packages check libsubunit-dev libsubunit0 libprotobuf-c-dev libprotobuf-c1 libjansson-dev libjansson4 \
        ocl-icd-opencl-dev ocl-icd-libopencl1 opencl-c-headers
    cat >build-neon/cross.ini <<END
[binaries]
c = 'aarch64-linux-gnu-gcc'
ar = 'aarch64-linux-gnu-ar'
pkgconfig = 'pkg-config'
[properties]
sys_root = '$sysroot'
pkg_config_libdir = '$library_directory/pkgconfig'
[built-in options]
c_args = ['-I$sysroot/usr/include']
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
fi
[ -f build-neon/build.ninja ] || meson setup build-neon --cross-file build-neon/cross.ini -Dbuildtype=plain \
    -Dclblast=disabled -Dcommand=disabled -Dtests=enabled -Dwerror=true >/dev/null
build_log=$(ninja -C build-neon tests/library-tests 2>&1) || { echo "$build_log" >&2; exit 1; }

CLMLP_DEVICE=host CLMLP_HOST_ISA=neon CLMLP_TEST_CASES=${1:-0-99} \
    qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH="$library_directory" \
    build-neon/tests/library-tests differential functions host
