# shellcheck shell=bash
# Tunes workloads, and records whole spaces.
# shellcheck disable=SC2154

# query FILTER NAME...: applies a jq filter to each of those workloads, in their order.
query() {
  jq -r "\$ARGS.positional[] as \$name | .[] | select(.name == \$name) | $1" \
    "$results/workloads.json" --args "${@:2}"
}

# `tune` spends its budget where the total time can fall most. The counts give every workload the
# same weight, so that it goes to those furthest from the copy, and not to the largest.
workload_file() {
  # shellcheck disable=SC2016 # These are jq's variables.
  query '({op, count: ([268435456 / (.bytes // infinite) | round, 1] | max)} + .flags) as $entry
    | "[[workloads]]", ($entry | to_entries[] | "\(.key) = \(.value | tojson)")' "$@"
}

# tune_into FILE SECONDS NAMES ARGUMENT...: runs `tune`, and adds a line to FILE.jsonl for each of
# the workloads, whose NAMES have spaces between them.
tune_into() {
  local log=$results/logs/$1-${3%% *}.log began=$SECONDS code status=finished
  local answer=$work/answer.json
  # The grace is for the start and the last final. A stopped tuning still gives its best so far.
  start $(($2 + grace)) warpfold tune "${@:4}" --target "$target" \
    --db "$results/$1.db" --seconds "$2" --json >"$answer" 2>>"$log"
  await
  code=$?
  if was_stopped $code; then
    status=stopped
  elif ((code)); then
    status=failed
  fi
  jq -cRs --arg names "$3" --arg status $status --arg said "$(tail -n 1 "$log")" \
    --argjson seconds $((SECONDS - began)) '
    (fromjson? // {}) as $answer
    | ($answer.problems // [$answer]) as $problems
    | $names / " " | to_entries[] | .value as $workload | ($problems[.key] // {})
    # One problem that fails sets the exit status, though the others are finished.
    | (if .error then "failed"
       elif $status == "failed" and .time_us and any($problems[]; .error) then "finished"
       else $status end) as $status
    | . + {$workload, $status, $seconds, said: (.error // $said)}' "$answer" |
    tee -a "$results/$1.jsonl" |
    jq -r '"\(.workload): \(.status)" + (.time_us // null
      | if . then ", \(. * 100 | round / 100) us" else "" end)' |
    while read -r status; do say "$1: $status"; done
}

# tune_workloads NAME...: a few to a command, which spares each a start of the device, while a
# command that dies costs only those few.
tune_workloads() {
  local batch slice
  while (($# && SECONDS < deadline)); do
    batch=("${@:1:batch_size}")
    slice=$(($(time_left) * ${#batch[@]} / $# - 2))
    workload_file "${batch[@]}" >"$work/batch.toml"
    tune_into tuned $((slice < 1 ? 1 : slice)) "${batch[*]}" --workload "$work/batch.toml"
    shift ${#batch[@]}
  done
}

# Sets `problem` to a workload's arguments.
look_up() {
  mapfile -t problem < <(query '.op, (.flags | to_entries[] | "--\(.key)=\(.value)")' "$1")
}

# The smallest first, each with all the time left: one whole space is worth more than three parts.
record_spaces() {
  local name size
  while read -r size name; do
    ((SECONDS < deadline)) || break
    say "recording the $size configs of $name"
    look_up "$name"
    tune_into spaces "$(time_left)" "$name" "${problem[@]}" --strategy exhaustive
    jq -c --arg name "$name" --argjson size "$size" 'select(.workload == $name) += {$size}' \
      "$results/spaces.jsonl" >"$work/sized" && mv "$work/sized" "$results/spaces.jsonl"
  done < <(jq -r '.[] | select(.record).name' "$results/workloads.json" | while read -r name; do
    look_up "$name"
    size=$(timeout 10 warpfold space "${problem[@]}" --target "$target" --json | jq .size)
    echo "${size:-0} $name"
  done | sort -n)
}
