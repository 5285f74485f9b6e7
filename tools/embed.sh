#!/bin/sh
# Prints C source that holds each given DIRECTORY/NAME.cl as the string clmlp_cl_DIRECTORY_NAME.
set -eu
for file; do
    echo "const char clmlp_cl_$(basename "$(dirname "$file")")_$(basename "$file" .cl)[] = {"
    od -An -v -td1 "$file" | sed 's/[0-9][0-9]*/&,/g'
    echo '0};'
done
