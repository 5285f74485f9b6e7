#!/bin/sh
# Installs missing dependencies, builds clmlp, and runs a small trained classifier.
set -eu
cd "$(dirname "$0")/.."
. tools/setup.sh
set_up_project -Dtests=auto

model_path=examples/models/spirals.onnx
points_path=examples/models/spirals.csv
predictions=$(build/clmlp run "$model_path" "$points_path" --columns x,y)

printf '\nDevices\n'
build/clmlp devices
printf '\nWhich of three spiral arms is a point on? These points were not used in training.\n'
echo "$predictions" | paste -d , "$points_path" - | awk -F , '
    NR == 1 { printf "%8s %8s  %-6s %-10s %s\n", "x", "y", "label", "prediction", "probabilities" }
    NR > 1 && NR <= 7 { printf "%8s %8s  %-6s %-10s %.3f %.3f %.3f\n", $1, $2, $3, $4, $5, $6, $7 }
    NR > 1 { correct_count += $3 == $4 }
    END { printf "%d of %d predictions are correct.\n\n", correct_count, NR - 1 }'
build/clmlp bench "$model_path" --rows 1000000
