#!/bin/sh
# Runs a command, and prints the peak in bytes of the memory cgroup that it ran in.
"$@" > /dev/null || exit
first=$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)
if [ -n "$first" ]; then
    cat "/sys/fs/cgroup/memory$first/memory.max_usage_in_bytes"
else
    cat "/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/memory.peak"
fi
