#!/usr/bin/env bash
# Stands in for the command, and for run-bundle, on a machine with an NVIDIA GPU. $FAULT is "ACTION
# PATTERN": a call whose arguments match the pattern does the action instead of answering.
echo "$*" >>"$CALLS"
tuned='{"time_us": 5, "default_time_us": 6.5, "measured": 40, "reused": 0, "failed": 0,
  "bytes": 8000, "copy_gbps": 2}'
read -r action pattern <<<"${FAULT-}"
if [[ -n $action && $* =~ $pattern ]]; then
  case $action in
    hang)
      trap 'echo "{\"problems\": [{\"time_us\": 7}, {\"time_us\": null}]}"; exit 143' TERM
      sleep 600 &
      echo $! >"$CALLS.hung"
      wait
      ;;
    slow) sleep 3 ;;
    wrong) echo '{"checked": 8, "failed": 1}' && echo 'y[3] is off' >&2 && exit 1 ;;
    cluster)
      echo '{"checked": 8, "failed": 1, "failures": [{"message": "y[3] is off",
        "config": {"reduce": "cluster", "group": 64, "splits": 16, "preload": "none"}}]}'
      exit 1
      ;;
    partly) echo "{\"problems\": [$tuned, {\"error\": \"none is correct\"}]}" && exit 1 ;;
    idle) echo '{"checked": 0, "failed": 0}' && exit 0 ;;
    refuse) echo 'no NVRTC' >&2 && exit 2 ;;
    hazard) echo '========= RACECHECK SUMMARY: 2 hazards displayed' ;;
  esac
fi
case $1:${2-} in
  ops:*) printf '[{"name": "%s", "example": ["--shape", "8x9"]}]\n' "${OPERATOR:-argmax}" ;;
  devices:*)
    echo '[{"api": "cpu", "model": "Host", "arch": "", "target": "cpu", "cache_bytes": 1},
      {"api": "cuda", "model": "Fake", "arch": "sm_90", "target": "nvptx:sm_90", "cache_bytes": 1,
       "index": 1}]'
    ;;
  check:*) echo '{"checked": 8, "failed": 0}' ;;
  space:ops/*)
    echo 'reduce=cluster,group=64,splits=16,preload=none  rank 1 occupancy 1'
    echo 'reduce=grid,splits=4,preload=weights,dw.reduce=cluster,dw.splits=2  rank 2 occupancy 1'
    ;;
  space:*) echo '{"size": 40}' ;;
  tune:--workload) grep '^op' "$3" | jq -Rn "{problems: [inputs | $tuned]}" ;;
  tune:*) echo "$tuned" ;;
  cuda:1:*) echo '{"match": "exact", "logged_us": 5, "flushed_us": 6, "warm_us": 2}' ;;
esac
