#!/bin/sh
# In a guest: prints the nanoseconds of a page fault, alone and traced.
set -eu
cd "$(dirname "$0")"
# The guest asks for a list of tests afterwards.
[ "$1" = --list ] && exit
alone=$(./unit_cost fault)
traced=$(./tracer run --backend ebpf --no-heap -- ./unit_cost fault 2> /dev/null)
echo "| CPUs $(cat /sys/devices/system/cpu/possible) | $alone ns | $traced ns |"
