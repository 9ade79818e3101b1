#!/usr/bin/env bash
# Stands in for the command on a machine with an NVIDIA GPU. $FAULT is "ACTION PATTERN": a call
# whose arguments match the pattern does the action instead of answering.
echo "$*" >>"$CALLS"
read -r action pattern <<<"${FAULT-}"
if [[ -n $action && $* =~ $pattern ]]; then
  case $action in
    hang)
      trap 'echo "{\"time_us\": 7}"; exit 143' TERM
      sleep 600 &
      echo $! >"$CALLS.hung"
      wait
      ;;
    wrong) echo '{"checked": 8, "failed": 1}' && echo 'y[3] is off' >&2 && exit 1 ;;
    idle) echo '{"checked": 0, "failed": 0}' && exit 0 ;;
    refuse) echo 'no NVRTC' >&2 && exit 2 ;;
    hazard) echo '========= RACECHECK SUMMARY: 2 hazards displayed' ;;
  esac
fi
case $1 in
  ops) echo '[{"name": "argmax", "example": ["--shape", "8x9"]}]' ;;
  devices)
    echo '[{"api": "cpu", "model": "Host", "arch": "", "target": "cpu", "cache_bytes": 1},
      {"api": "cuda", "model": "Fake", "arch": "sm_90", "target": "nvptx:sm_90", "cache_bytes": 1}]'
    ;;
  check) echo '{"checked": 8, "failed": 0}' ;;
  space) echo '{"size": 40}' ;;
  tune)
    echo '{"time_us": 5, "default_time_us": 6.5, "measured": 40, "failed": 0, "bytes": 8000,
      "copy_gbps": 2}'
    ;;
esac
