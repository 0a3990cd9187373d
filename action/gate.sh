#!/usr/bin/env bash
# The step of the GitHub Action: turns the inputs that action.yml puts in GATE_* into one `tracer gate`.
set -euo pipefail

refuse() {
    echo "::error title=Memory gate::$1"
    echo "status=2" >>"$GITHUB_OUTPUT"
    exit 2
}

# Adds each line of $2 that is not blank as one flag, with $1 in front. `--flag value` becomes `--flag=value`.
add_lines() {
    local line
    while read -r line; do
        if [[ $line =~ ^(--[a-z-]+)[[:space:]]+(.*)$ ]]; then line=${BASH_REMATCH[1]}=${BASH_REMATCH[2]}; fi
        if [[ -n $line ]]; then flags+=("$1$line"); fi
    done <<<"${2//$'\r'/}"
}

[[ $(uname -sm) =~ ^Linux\ (x86_64|aarch64)$ ]] || refuse "tracer needs a Linux runner on x86-64 or arm64."
[[ ${GATE_RUN:-} == *[![:space:]]* ]] || refuse "The input 'run' is empty; set it to the command to measure."

results=$(mktemp -d "$RUNNER_TEMP/tracer-gate.XXXXXX")
echo "results=$results" >>"$GITHUB_OUTPUT"
flags=(
    --name="${GATE_NAME:-${GATE_RUN%$'\n'}}"
    --json="$results/report.json" --verdict="$results/verdict.json"
    --junit="$results/junit.xml" --markdown="$results/summary.md"
    --bencher="$results/bencher.json" --github-benchmark="$results/benchmark.json"
)
add_lines --max= "${GATE_MAX:-}"
add_lines --budget= "${GATE_BUDGET:-}"
add_lines --baseline= "${GATE_BASELINE:-}"
add_lines --tolerance= "${GATE_TOLERANCE:-}"
add_lines --runs= "${GATE_RUNS:-}"
add_lines "" "${GATE_ARGUMENTS:-}"
update=${GATE_UPDATE_BASELINE:-false}
case ${update,,} in
true) flags+=(--update-baseline) ;;
false) ;;
*) refuse "The input 'update-baseline' must be true or false." ;;
esac

tracer=${GATE_TRACER:-}
if [[ -z $tracer ]]; then
    # shellcheck source=action/obtain.sh
    source "$GITHUB_ACTION_PATH/action/obtain.sh"
fi

# eBPF needs root. tracer runs the command as the caller again, and sudo must not reset what the command inherits.
# sudo-rs ignores a bare --preserve-env, and sudo logs the values of a list, so the variables go through a private file.
launcher=()
if ((EUID != 0)) && sudo --non-interactive true 2>/dev/null; then
    variables=$(mktemp "$RUNNER_TEMP/tracer-variables.XXXXXX")
    trap 'rm -f "$variables"' EXIT
    (unset "${!SUDO_@}" && export -p) >"$variables"
    # shellcheck disable=SC2016
    launcher=(sudo --non-interactive "$BASH" -c 'source "$0"; exec "$@"' "$variables")
fi

status=0
"${launcher[@]}" "$tracer" gate "${flags[@]}" -- bash --noprofile --norc -eo pipefail -c "$GATE_RUN" || status=$?
echo "status=$status" >>"$GITHUB_OUTPUT"
if [[ -f $results/summary.md ]]; then
    cat "$results/summary.md" >>"$GITHUB_STEP_SUMMARY"
else
    echo "::error title=Memory gate::tracer ended with status $status before it had a verdict; the step's log says why."
fi
exit "$status"
