#!/bin/sh
# Usage: install_modules.sh OBJECT_DIRECTORY DESTINATION
# Installs the .mod files, which Meson does not. A relative DESTINATION is under the prefix.
set -eu
case $2 in
/*) destination=${DESTDIR:-}$2 ;;
*) destination=$MESON_INSTALL_DESTDIR_PREFIX/$2 ;;
esac
install -d "$destination"
install -m 644 "$1"/*.mod "$destination"
