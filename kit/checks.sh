# shellcheck shell=bash
# Lists and starts the checks. A job is a line of arguments to `check`.
# shellcheck disable=SC2154

cases_of() { grep -v '^#' "$kit/$1"; }

# Every problem goes through the first target before any goes through the second.
list_first_checks() {
  local each layout op problem
  mkdir -p "$results/ops"
  for each in "${checked_targets[@]}"; do
    while read -r layout op problem; do
      [[ " ${operators[*]} " == *" $op "* ]] || continue
      cat "$kit/configs/ops/$op.toml" "$kit/first-space.toml" >"$results/ops/$op.toml"
      echo "plain $each $layout ops/$op.toml $problem"
    done < <(cases_of first-checks.txt)
  done
}

list_layer_checks() {
  local each op problem
  for each in "${checked_targets[@]}"; do
    while read -r op problem; do
      [[ " ${operators[*]} " != *" $op "* ]] || echo "plain $each - $op $problem"
    done < <(cases_of layer-checks.txt)
  done
}

# list_sampled_checks CASE...: in each round every operator has one check, and its neighbour has the
# next case and target. So a list that is cut short anywhere still spreads over all three.
list_sampled_checks() {
  local cases=("$@") round i each targets=${#checked_targets[@]}
  for ((round = 0; round < $# * targets; round++)); do
    for i in "${!operators[@]}"; do
      each=${cases[(i + round) % $#]}
      echo "${each%% *} ${checked_targets[(i + round / $# + round % $#) % targets]}" \
        "- ${operators[i]} ${each#* }"
    done
  done
}

# start_queue NAME SLOTS: runs the jobs of the standard input that have no verdict yet.
start_queue() {
  touch "$work"/{finished-checks,durations-{plain,memcheck,racecheck}}
  grep -vxFf "$work/finished-checks" | awk '!seen[$0]++' >"$work/queue-$1"
  start $((deadline - SECONDS + 5)) env -C "$results" xargs -r -a "$work/queue-$1" -L 1 -P "$2" \
    "$kit/check" $((EPOCHSECONDS + deadline - SECONDS))
}

start_first_checks() {
  say "checking each kind of schedule, type and layout, for at most $(time_left) s"
  start_queue first $(((cores + 1) / 2)) < <(list_first_checks)
}

start_sampled_checks() {
  local plain sanitized
  say "checking every operator, for at most $(time_left) s"
  mapfile -t plain < <(cases_of check-cases.txt | grep '^plain')
  mapfile -t sanitized < <(cases_of check-cases.txt | grep -v '^plain')
  start_queue plain $((cores / 3 + 1)) < <(
    list_first_checks
    list_layer_checks
    list_sampled_checks "${plain[0]}" | head -n ${#operators[@]}
    list_sampled_checks "${plain[@]}"
  )
  # A queue of their own, so that a slow or stuck sanitizer cannot starve the plain checks.
  if [[ $api == cuda ]] && command -v compute-sanitizer >/dev/null; then
    start_queue sanitized $((cores / 8 + 1)) < <(list_sampled_checks "${sanitized[@]}")
  fi
}
