#!/usr/bin/env bash
# Counts how often the gate passes an unchanged job at 2%, and fails and explains one that needs 5% more.
# Usage, as root: stability.sh TRACER [RUNS [JOB...]].
# It needs python3, g++ and make. docs/gate.md has the results.
set -euo pipefail
tracer=$(realpath "$1")
runs=${2:-50}
jobs=("${@:3}")
((${#jobs[@]})) || jobs=(python_job small_python_job small_python_job_with_fixed_addresses build)
python=$(python3 -c 'import sys; print(sys.executable)')
work=$(mktemp -d -p /var/tmp)
trap 'rm -rf "$work"' EXIT
cd "$work"

cat >job.py <<'END'
import json, sys
def planted_cache(size: int) -> bytes:
    return b"x" * size
cache = planted_cache(int(sys.argv[1]))
pixels = b"x" * (int(sys.argv[2]) << 20)
rows = json.loads(json.dumps([{"id": n, "name": f"row {n}"} for n in range(60_000)]))
index = {row["name"]: row for row in rows}
END
cat >generate.cpp <<'END'
#include <cstdio>
#include <cstdlib>
char *planted_cache(size_t bytes) {
    char *cache = (char *)malloc(bytes + 1);
    for (size_t at = 0; at < bytes; at++) cache[at] = 1;
    return cache;
}
int main(int, char **arguments) { return !planted_cache(atol(arguments[1])) || puts("#define ROWS 9") < 0; }
END
cat >table.cpp <<'END'
#include <vector>
#include "rows.h"
int main() { return std::vector<int>(ROWS).at(0); }
END
cat >Makefile <<'END'
table: table.cpp rows.h ; g++ -O1 table.cpp -o table
rows.h: generate ; ./generate $(BYTES) >rows.h
generate: generate.cpp ; g++ -O1 -g generate.cpp -o generate
END

python_job() { "$tracer" gate --as-root "${@:2}" -- "$python" job.py "$1" 70; }
small_python_job() { "$tracer" gate --as-root "${@:2}" -- "$python" job.py "$1" 0; }
small_python_job_with_fixed_addresses() { "$tracer" gate --as-root --fixed-addresses "${@:2}" -- "$python" job.py "$1" 0; }
build() { "$tracer" gate --as-root "${@:2}" -- make -s -B -j1 BYTES="$1"; }
footprint() { "$python" -c 'import json; print(json.load(open("verdict.json"))["checks"][0]["measured"]["value"])'; }

# count JOB PLANTED_BYTES: repeats the job against the baseline.
count() {
    local passed=0 over=0 named=0 run status
    for ((run = 0; run < runs; run++)); do
        status=0
        "$1" "$2" --baseline base.json --tolerance 2% --verdict verdict.json 2>log || status=$?
        passed=$((passed + (status == 0))) over=$((over + (status == 1)))
        if grep -A99 '^What grew' log | grep -m1 ' site ' | grep -q planted_cache; then named=$((named + 1)); fi
        footprint >>figures
    done
    echo "$1 with $2 bytes planted: $passed passed, $over over, $named named; percent from the baseline of $base bytes:" \
        "$(sort -n figures | sed -n '1p;$p' | awk -v base="$base" '{ printf "%+.2f ", ($1 / base - 1) * 100 }')"
    rm figures
}

for job in "${jobs[@]}"; do
    rm -f base.json
    "$job" 0 --baseline base.json --update-baseline --runs 3 --verdict verdict.json 2>log
    base=$(footprint)
    count "$job" 0
    # The build's steps run one after another, so its generator must outgrow the compiler, which sets the peak.
    # The generator, make and their page tables add some 700 KiB to what is planted.
    if [[ $job == build ]]; then count "$job" $((base * 105 / 100 - 700 * 1024)); else count "$job" $((base * 5 / 100)); fi
done
