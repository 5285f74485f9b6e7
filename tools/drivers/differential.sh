#!/bin/sh
# Usage: tools/drivers/differential.sh [SHARD_COUNT]
# Runs SHARD_COUNT shards (100 by default) of 100 cases of tests/c/differential.c on five drivers,
# and 30 cases per shard on each of the host's instruction sets, or 3 where Bochs emulates it.
set -eu
shard_count=${1:-100}
cd "$(dirname "$0")/../.."
. tools/setup.sh
install_packages check
set_up_project -Dtests=enabled

# Shards are assigned round-robin from this list. A driver that compiles faster has more entries.
driver_schedule='intel oclgrind intel pocl3 intel pocl7 intel rusticl intel oclgrind intel intel oclgrind intel intel'
for driver in $driver_schedule; do
    tools/drivers/run_with_driver.sh "$driver" build/clmlp devices >/dev/null
done
log_directory=build/differential
rm -rf $log_directory
mkdir $log_directory

status=0
# shellcheck disable=SC2016 # The inner shell expands $0 (log directory), $1 (driver) and $2 (case range).
echo "$driver_schedule" |
    awk -v shard_count="$shard_count" '{ for (i = 0; i < shard_count; i++) print $(i % NF + 1), 100 * i "-" 100 * i + 99 }' |
    CK_FORK=no xargs -L 1 -P "$(nproc)" sh -c \
        'CLMLP_TEST_CASES=$2 tools/drivers/run_with_driver.sh "$1" build/tests/library-tests differential >"$0/$1.$2" 2>&1 ||
            { echo "$1 failed on cases $2:"; tail -n 20 "$0/$1.$2"; exit 1; }' $log_directory || status=1

host_case_range=0-$((30 * shard_count - 1))
CLMLP_DEVICE=host CLMLP_TEST_CASES=$host_case_range build/tests/library-tests differential >$log_directory/host.all || status=1
tools/drivers/neon.sh "$host_case_range" >$log_directory/neon.all || status=1
tools/drivers/avx512.sh "0-$((3 * shard_count - 1))" >$log_directory/avx512.all || status=1
tools/drivers/avx512.sh 0-9 corei7_skylake_x >$log_directory/without-vnni || status=1

echo '| Driver | Cases passed | Maximum float32 error | Maximum float64 error |'
echo '|---|--:|--:|--:|'
for driver in pocl3 pocl7 intel rusticl oclgrind host neon avx512; do
    find $log_directory -name "$driver.*" -exec cat {} + | awk -v driver=$driver '
        /^cases / {
            passed_count += $5
            if ($9 > max_float32_error) max_float32_error = $9
            if ($13 > max_float64_error) max_float64_error = $13
        }
        END { printf "| %s | %d | %g | %g |\n", driver, passed_count, max_float32_error, max_float64_error }'
done
exit $status
