#!/bin/sh
# Runs a command as one phase. The variable PHASE gives its name, or else cargo-nextest does.
name=${PHASE:-${NEXTEST_TEST_NAME:-}}
[ -z "$name" ] || test -r "/dev/null/tracer/begin/$name"
exec "$@"
