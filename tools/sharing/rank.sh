#!/bin/sh
# Usage: rank.sh TENTHS
# Lives for so many tenths of a second, and notes when its keeper started and when it was alive.
note="$MUSTER_OUTPUT/$MUSTER_JOB $(hostname) $CUDA_VISIBLE_DEVICES $$"
stat -c %.9Y "$_MUSTER_TREE/claim.json" >"$note"
for _ in $(seq 0 5 "$1"); do
    date +%s.%N >>"$note"
    sleep 0.5
done
date +%s.%N >>"$note"
