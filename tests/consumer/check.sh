#!/bin/sh
# Builds and runs the C and Fortran clients outside the checkout against the committed library, with
# pkg-config and CMake (shared and static), and as a Meson subproject.
set -eu
cd "$(dirname "$0")/../.."
project_root=$PWD
working_directory=$(mktemp -d)
trap 'rm -rf "$working_directory"' EXIT
cp -r tests/consumer examples/models/two-layers-linear.onnx "$working_directory"
export LC_ALL=C

# Usage: set_up_with_meson SOURCE_DIRECTORY BUILD_DIRECTORY [OPTION]...
# -O0 also overrides the optimisation of the host's kernels, which would take most of the time.
set_up_with_meson() {
    meson setup "$@" --libdir lib -Dbuildtype=plain -Dc_args=-O0 >/dev/null
}

exit_with_error() {
    echo "$*" >&2
    exit 1
}

# Usage: assert_output EXPECTED COMMAND...
assert_output() {
    expected=$1
    shift
    actual=$("$@" two-layers-linear.onnx)
    [ "$actual" = "$expected" ] || exit_with_error "$* printed '$actual', expected '$expected'"
    echo "ok: $*"
}

# Usage: assert_linkage shared|static PROGRAM
# The programs are linked with --no-as-needed, so any library that the package lists appears here.
assert_linkage() {
    actual=$(readelf -d "$2" | sed -nE 's/.*\[(lib(clmlp|OpenCL|clblast)[^]]*)\]/\1/p')
    expected=
    [ "$1" = static ] || expected=libclmlp.so.0
    [ "$actual" = "$expected" ] || exit_with_error "$2 needs '$actual', expected '$expected'"
}

# Usage: check_client shared|static c|fortran PROGRAM
check_client() {
    assert_linkage "$1" "$3"
    case $2 in
    c) assert_output -0.125 "$3" ;;
    fortran) assert_output -0.500 "$3" ;;
    esac
}

# meson dist requires a clean working tree.
git clone -q "$project_root" "$working_directory/clone"
cd "$working_directory"
# FC=false hides the Fortran compiler, which must be optional.
FC=false meson setup clone clone-build >/dev/null
meson dist -C clone-build --no-tests --formats gztar >/dev/null
tar -xf clone-build/meson-dist/clmlp-*.tar.gz
set_up_with_meson clmlp-* release --prefix "$working_directory/installed" -Dtests=disabled -Dfortran=enabled
meson install -C release >/dev/null
# The installation must be relocatable, and independent of the source and build directories.
mv installed moved
rm -r release clmlp-*
test -f moved/share/man/man1/clmlp.1

# ---- pkg-config ----

# OpenCL's and CLBlast's files are left out, because a client must not need them.
mkdir packages
for package in jansson libprotobuf-c; do
    ln -s "$(pkg-config --variable pcfiledir $package)/$package.pc" packages
done
run_pkg_config() {
    PKG_CONFIG_LIBDIR=$working_directory/moved/lib/pkgconfig:packages pkg-config --define-prefix "$@"
}

export LDFLAGS=-Wl,--no-as-needed
rpath=-Wl,-rpath,$working_directory/moved/lib
# shellcheck disable=SC2046 # The output of pkg-config must be split into words.
{
    cc $LDFLAGS consumer/main.c $(run_pkg_config --cflags --libs clmlp) "$rpath" -o shared
    cc $LDFLAGS consumer/main.c $(run_pkg_config --cflags --libs clmlp-static) -o static
    # glibc warns about dlopen in a static executable.
    cc -static consumer/main.c $(run_pkg_config --cflags --libs --static clmlp) -o fully-static 2>link.log ||
        exit_with_error "$(cat link.log)"
    gfortran $LDFLAGS consumer/fortran/main.f90 $(run_pkg_config --cflags --libs clmlp-fortran) "$rpath" \
        -o fortran-shared
    # Simulation codes often change the default kinds, and this build has no OpenMP.
    gfortran $LDFLAGS -std=f2008 -fdefault-real-8 -fdefault-integer-8 "$(run_pkg_config --variable fortran_source clmlp)" \
        consumer/fortran/main.f90 $(run_pkg_config --libs clmlp-static) -o fortran-static
    rm ./*.mod
    for header in clmlp opencl train; do
        for language in c c++; do
            echo "#include <clmlp/$header.h>" |
                cc -x $language -Wall -Wextra -Wpedantic -Werror -fsyntax-only $(run_pkg_config --cflags clmlp) -
        done
    done
}
check_client shared c ./shared
check_client static c ./static
check_client static c ./fully-static
check_client shared fortran ./fortran-shared
check_client static fortran ./fortran-static

# The Turkish locale has a decimal comma, and does not map "I" to "i". Neither may affect the
# generated kernel source or the case-insensitive device selector.
mkdir locales
localedef -i tr_TR -f UTF-8 locales/tr_TR.UTF-8
assert_output -0,125 env LOCPATH="$working_directory/locales" LC_ALL=tr_TR.UTF-8 CLMLP_DEVICE=COMPUTING CLMLP_CACHE=off ./shared

# ---- CMake ----

# Usage: configure_with_cmake c|fortran PREFIX [OPTION]...
# Each language keeps its build directory, so that the compiler is detected once.
configure_with_cmake() {
    build_directory=cmake-$1
    source_directory=consumer
    [ "$1" = c ] || source_directory=consumer/fortran
    prefix=$working_directory/$2
    shift 2
    cmake -G Ninja -S $source_directory -B "$build_directory" -U 'clmlp_*' -DCMAKE_PREFIX_PATH="$prefix" "$@" >/dev/null
}

# Usage: check_with_cmake shared|static c|fortran PREFIX [OPTION]...
check_with_cmake() {
    linkage=$1
    shift
    configure_with_cmake "$@"
    cmake --build "cmake-$1" >/dev/null
    check_client "$linkage" "$1" "cmake-$1/consumer"
}

check_with_cmake shared c moved
cmake --install cmake-c --prefix deployed >/dev/null
check_with_cmake static c moved -Dclmlp_USE_STATIC_LIBS=ON
check_with_cmake shared fortran moved
check_with_cmake static fortran moved -Dclmlp_USE_STATIC_LIBS=ON

# Like /lib on many systems, this directory is a link into another prefix.
mkdir linked
ln -s ../moved/lib linked/lib
check_with_cmake shared c linked

rm moved/lib/libclmlp.so*
assert_output -0.125 env LD_LIBRARY_PATH=deployed/lib deployed/bin/consumer
check_with_cmake static c moved
if configure_with_cmake c moved -Dclmlp_USE_STATIC_LIBS=OFF 2>cmake.log; then
    exit_with_error "CMake accepted a shared library that is not installed"
fi
grep -q 'libclmlp\.so' cmake.log

# ---- A Meson subproject, which is a static build ----

mkdir consumer/subprojects
printf '[wrap-git]\nurl = file://%s\nrevision = head\n\n[provide]\ndependency_names = clmlp, clmlp-fortran\n' \
    "$working_directory/clone" >consumer/subprojects/clmlp.wrap
set_up_with_meson consumer with-wrap --force-fallback-for clmlp --prefix "$working_directory/static-build"
meson install -C with-wrap >/dev/null
check_client static c with-wrap/consumer
check_client static fortran with-wrap/fortran-consumer
check_with_cmake static c static-build
