# shellcheck shell=sh
# Set-up functions for Debian and Ubuntu. The working directory must be the project root.

# Usage: install_packages PACKAGE...
install_packages() {
    missing_packages=
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing_packages="$missing_packages $package"
    done
    [ -n "$missing_packages" ] || return 0
    if ! command -v apt-get >/dev/null; then
        echo "apt-get was not found. README.md lists the packages and the Meson commands for other systems." >&2
        exit 1
    fi
    echo "Installing:$missing_packages"
    sudo_command=
    [ "$(id -u)" = 0 ] || sudo_command=sudo
    $sudo_command apt-get update -qq
    # shellcheck disable=SC2086 # $missing_packages must be split into words.
    $sudo_command env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends $missing_packages >/dev/null
}

# Usage: build_project BUILD_DIRECTORY [MESON_OPTION]...
build_project() {
    build_directory=$1
    shift
    echo "Building in $build_directory"
    [ ! -f "$build_directory/build.ninja" ] || set -- --reconfigure "$@"
    build_log=$(meson setup "$build_directory" "$@" 2>&1 && ninja -C "$build_directory" 2>&1) || {
        echo "$build_log" >&2
        return 1
    }
}

install_build_tools() {
    install_packages gcc libc6-dev meson ninja-build pkg-config ocl-icd-opencl-dev libclblast-dev \
        libprotobuf-c-dev protobuf-c-compiler libjansson-dev libcsv-dev
}

# Usage: set_up_project [MESON_OPTION]...
# Installs the build tools, builds in build/, and installs PoCL if there is no OpenCL device.
set_up_project() {
    install_build_tools
    build_project build "$@"
    if ! build/clmlp devices >/dev/null 2>&1; then
        echo "No OpenCL device was found, so the CPU will be used through PoCL."
        install_packages pocl-opencl-icd
    fi
}

# Usage: install_python_packages REQUIREMENTS_FILE
install_python_packages() {
    install_packages python3-venv
    [ -x .venv/bin/pip ] || python3 -m venv .venv
    echo "Installing the missing packages of $1 into .venv"
    .venv/bin/pip install -q --disable-pip-version-check -r "$1"
}
