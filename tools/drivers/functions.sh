#!/bin/sh
# Prints a Markdown table of each pointwise function's maximum error on five drivers.
set -eu
cd "$(dirname "$0")/../.."
. tools/setup.sh
install_packages check
set_up_project -Dtests=enabled >&2

drivers='pocl3 pocl7 intel rusticl oclgrind'
results_file=$(mktemp)
trap 'rm "$results_file"' EXIT
for driver in $drivers; do
    value_count=300000
    [ "$driver" != oclgrind ] || value_count=5000
    echo "driver $driver" >>"$results_file"
    CK_FORK=no CLMLP_TEST_GRAPHS=0 CLMLP_TEST_PRINT_ERRORS=1 CLMLP_TEST_SWEEP_ROW_COUNT=$value_count tools/drivers/run_with_driver.sh "$driver" \
        build/tests/library-tests functions graphs >>"$results_file" || { tail "$results_file"; exit 1; }
done

# The tests print lines of the form "TYPE FUNCTION ERROR". Functions with equal errors share a row.
awk -v drivers="$drivers" '
    function update_max_error(key, error) { if (error + 0 >= max_error[key] + 0) max_error[key] = error }
    $1 == "driver" { driver = $2 }
    $1 == "float32" { if (!seen[$2]++) names[++name_count] = $2; update_max_error($2 SUBSEP driver, $3) }
    $1 == "float64" { update_max_error($2 SUBSEP "float64", $3) }
    END {
        column_count = split(drivers " float64", columns)
        for (i = 1; i <= name_count; i++) {
            row = ""
            for (k = 1; k <= column_count; k++) row = row " | " max_error[names[i], columns[k]]
            if (!(row in names_by_row)) rows[++row_count] = row
            names_by_row[row] = names_by_row[row] (names_by_row[row] ? ", " : "") names[i]
        }
        gsub(/ /, " | ", drivers)
        print "| Function | " drivers " | float64, all drivers |\n|---|--:|--:|--:|--:|--:|--:|"
        for (i = 1; i <= row_count; i++) print "| " names_by_row[rows[i]] rows[i] " |"
    }' "$results_file"
