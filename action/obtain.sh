# shellcheck shell=bash disable=SC2034
# The part of gate.sh that sets `tracer` to a binary of the Action's own version: its release, or else a new build.

# Fails if the Action's ref has no release, as a branch or a commit has none.
download_tracer() {
    [[ -n ${GATE_REPOSITORY:-} && ${GATE_REF:-} == v* ]] || return 1
    local release=$GITHUB_SERVER_URL/$GATE_REPOSITORY/releases/download/$GATE_REF name folder
    name=tracer-${GATE_REF#v}-$(uname -m)-linux
    folder=$(mktemp -d "$RUNNER_TEMP/tracer-release.XXXXXX")
    (cd "$folder" && curl --fail --silent --show-error --location --max-time 300 \
        --remote-name-all "$release/SHA256SUMS" "$release/$name.tar.gz") || return 1
    grep --quiet --line-regexp --fixed-strings "$(cd "$folder" && sha256sum "$name.tar.gz")" "$folder/SHA256SUMS" ||
        refuse "$name.tar.gz does not match its release's SHA256SUMS; run the job again, or set the input 'tracer'."
    tar -xf "$folder/$name.tar.gz" -C "$folder" "$name/bin/tracer" ||
        refuse "$name.tar.gz cannot be unpacked; the step's log says why, and the input 'tracer' avoids it."
    tracer=$folder/$name/bin/tracer
}

build_tracer() {
    command -v cargo >/dev/null || refuse "Building tracer needs cargo; install Rust, or set the input 'tracer'."
    # From its own folder, so that the project's toolchain file and cargo settings do not apply. Later steps reuse it.
    (cd "$GITHUB_ACTION_PATH" && cargo build --release --locked --package tracer --target-dir "$RUNNER_TEMP/tracer-build")
    tracer=$RUNNER_TEMP/tracer-build/release/tracer
}

download_tracer || build_tracer
