#!/bin/sh
# `processes.sh COUNT` runs that many short processes, one after another.
left=$1
while [ "$left" -gt 0 ]; do
    /bin/true
    left=$((left - 1))
done
