#!/bin/sh
# Usage: tools/bundle/pack.sh OUTPUT_DIRECTORY
# Bundles the clmlp command, the library tests and the benchmark for an offline x86-64 Linux host.
set -eu
[ $# = 1 ] || { echo "Usage: $0 OUTPUT_DIRECTORY" >&2; exit 2; }
[ ! -e "$1" ] || { echo "The output directory '$1' already exists." >&2; exit 1; }
output_directory=$(realpath -m "$1")
cd "$(dirname "$0")/../.."
. tools/setup.sh
install_packages check binutils
set_up_project -Dtests=enabled
install_python_packages tests/requirements.txt

for subdirectory in bin lib fallback/c++ fallback/c bench/graphs licences; do
    mkdir -p "$output_directory/$subdirectory"
done
cp tools/bundle/run "$output_directory"
cp build/clmlp build/tests/library-tests "$output_directory/bin"
cp tools/bench/*.py tools/bench/*.cl "$output_directory/bench"
cp -r examples/models "$output_directory/models"
(cd tools/bench && ../../.venv/bin/python -B -c '
import pathlib, sys, networks
for network in networks.NETWORKS + networks.GPU_NETWORKS + networks.GPU_TRAINING_NETWORKS:
    network.write_model_without_weights(pathlib.Path(sys.argv[1]))' "$output_directory/bench/graphs")

# The target's driver may need newer C and C++ runtimes than the bundled ones, so those go in
# fallback/, which is used only if clmlp cannot start with the target's runtimes.
# The tests link the ICD loader and CLBlast, which the library loads at run time.
ldd build/clmlp build/tests/library-tests | grep -o '/[^ ]*\.so[^ ]*' | sort -u | while read -r library; do
    case ${library##*/} in
    libstdc++* | libgcc_s*) cp "$library" "$output_directory/fallback/c++" ;;
    ld-linux* | libc.* | libm.* | libdl.* | libpthread.* | librt.*) cp "$library" "$output_directory/fallback/c" ;;
    *) cp "$library" "$output_directory/lib" ;;
    esac
    package=$(dpkg -S "*/x86_64-linux-gnu/${library##*/}" 2>/dev/null | cut -d : -f 1 | head -n 1)
    [ -z "$package" ] || cp "/usr/share/doc/$package/copyright" "$output_directory/licences/$package"
done
# glibc has merged these libraries into libc, but a driver may still link to them by soname.
for soname in libdl.so.2 libpthread.so.0 librt.so.1; do
    cp "/lib/x86_64-linux-gnu/$soname" "$output_directory/fallback/c"
done

size_megabytes=$(du -sm "$output_directory" | cut -f 1)
echo "Packed $size_megabytes MB into $output_directory."
echo "On the target host, start with: ${output_directory##*/}/run clmlp selftest"
[ "$size_megabytes" -lt 50 ]
