# shellcheck shell=bash
# Shares the time among the phases, and holds commands to it.

# Those of the first part are seconds, unless the whole run is shorter. The others are percentages of
# what is then left.
declare -A shares=([first_prepare]=40 [first_tune]=30 [first_bundle]=20 [first_peers]=30
  [prepare]=28 [tune]=34 [peers]=33 [spaces]=5)
running=()

say() { printf '[%3d s] %s\n' "$SECONDS" "$*" >&2; }

share_of() {
  local name sum=0
  for name; do ((sum += shares[$name])); done
  echo $sum
}

# begin_phase END PHASE LATER...: time that earlier phases left is shared among the rest.
begin_phase() { deadline=$((SECONDS + ($1 - SECONDS) * shares[$2] / $(share_of "${@:2}"))); }

time_left() { echo $((deadline > SECONDS ? deadline - SECONDS : 0)); }

# start LIMIT COMMAND...: `timeout` gives the command a process group, and signals all of it.
start() {
  timeout --kill-after=2 $(($1 > 0 ? $1 : 1)) "${@:2}" </dev/null &
  running+=($!)
}

# Waits for what was started, and gives the last one's status. Nothing of theirs stays behind to
# disturb a timing.
await() {
  local status=0
  while ((${#running[@]})); do
    wait "${running[0]}"
    status=$?
    kill -KILL -- "-${running[0]}" 2>/dev/null
    running=("${running[@]:1}")
  done
  return $status
}

stop_jobs() {
  ((${#running[@]})) && kill "${running[@]}" 2>/dev/null
  await
}

was_stopped() { (($1 == 124 || $1 == 137)); }
