#!/bin/sh
# Usage: tools/drivers/run_with_driver.sh DRIVER COMMAND...
# Runs COMMAND with DRIVER as the only OpenCL driver, and installs DRIVER if it is missing.
# Intel's runtime and PoCL 7 come from conda-forge, through micromamba.
set -eu
project_root=$(cd "$(dirname "$0")/../.." && pwd)
. "$project_root/tools/setup.sh"
driver=$1
shift

# Usage: select_conda_driver PACKAGE
select_conda_driver() {
    prefix=$project_root/build-drivers/$driver
    [ -d "$prefix/etc/OpenCL/vendors" ] || micromamba create -q -y -p "$prefix" -c conda-forge "$1" >&2
    # Without LD_PRELOAD, CLBlast loads the system's libstdc++, which is too old for these drivers.
    export LD_PRELOAD="$prefix/lib/libstdc++.so.6" OCL_ICD_VENDORS="$prefix/etc/OpenCL/vendors"
}

case $driver in
pocl3)
    install_packages pocl-opencl-icd >&2
    export OCL_ICD_VENDORS=/etc/OpenCL/vendors/pocl.icd
    ;;
pocl7) select_conda_driver 'pocl-cpu=7' ;;
intel) select_conda_driver intel-opencl-rt ;;
rusticl)
    install_packages mesa-opencl-icd >&2
    export OCL_ICD_VENDORS=/etc/OpenCL/vendors/rusticl.icd LP_CL=1 RUSTICL_ENABLE=llvmpipe
    ;;
oclgrind)
    # Oclgrind's diagnostics do not affect its exit status, so check stderr for them. Its --log
    # option is unsuitable, because each child process would overwrite the file.
    install_packages oclgrind >&2
    stderr_file=$(mktemp)
    trap 'rm "$stderr_file"' EXIT
    status=0
    oclgrind --check-api "$@" 2>"$stderr_file" || status=$?
    if grep -Ev '^[0-9]+ warnings? generated' "$stderr_file" >&2; then status=1; fi
    exit $status
    ;;
*)
    echo "Unknown driver '$driver': expected pocl3, pocl7, intel, rusticl or oclgrind." >&2
    exit 2
    ;;
esac
exec "$@"
