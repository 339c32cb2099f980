#!/usr/bin/env bash
# Retrain a model on its history and its archive. It becomes a canary only if it passes the check.
#
#   nightly.sh NAME ARCHIVE [TABLE...] [TRAIN FLAGS] [-- EVENTS HISTORY FLAGS]
#
# What follows -- goes to `penchant history`, whose rows are then trained on too.
set -euo pipefail
name=$1
train=()
shift
while [ $# -gt 0 ] && [ "$1" != -- ]; do
  train+=("$1")
  shift
done

if [ $# -gt 0 ]; then
  shift
  work=$(mktemp -d)
  trap 'rm -r "$work"' EXIT
  penchant history "$@" --model "$name" --out "$work/history.parquet"
  train=("$work/history.parquet" "${train[@]}")
fi

penchant train "$name" "${train[@]}" --canary 10% --refusal-ok
