# shellcheck shell=bash
# The phases of `run`, which sets the variables that they read. The first part answers the main
# questions on the headline workloads, and its pace decides how many more the second part takes.
# shellcheck disable=SC2154

phase_first_prepare() {
  chosen check && start_first_checks
  chosen peers && start_all_peer_compilers "${headline[@]}"
  await
}

phase_first_tune() { count_time tune_workloads "${headline[@]}"; }
phase_first_bundle() { export_bundles "${headline[@]}" && run_bundle_from_c; }
phase_first_peers() { count_time time_peers "${headline[@]}"; }

headline_seconds=0

count_time() {
  local began=$SECONDS
  "$@"
  ((headline_seconds += SECONDS - began))
}

# plan_workloads SECONDS: sets `planned` to those that can be tuned and timed in so long, at the
# headline workloads' pace. Those come last, since they would only be searched further.
plan_workloads() {
  local count=$(($1 * ${#headline[@]} / (headline_seconds > 0 ? headline_seconds : 1)))
  planned=("${workloads[@]:${#headline[@]}}" "${headline[@]}")
  planned=("${planned[@]:0:count}")
  # The headline workloads' peers that the first part did not reach go first.
  mapfile -t timed < <(printf '%s\n' "${headline[@]}" "${planned[@]}" | awk 'NF && !seen[$0]++')
}

phase_prepare() {
  local code from_pytorch=false
  chosen check && start_sampled_checks
  chosen peers && start_all_peer_compilers "${timed[@]}"
  # It is started last, since `await` gives the last one's status.
  start_bundle_from_pytorch && from_pytorch=true
  await
  code=$?
  if $from_pytorch && ((code)); then
    report_exit PyTorch all $code "$results/logs/bundle-pytorch.log"
  fi
}

phase_tune() { tune_workloads "${planned[@]}"; }
phase_peers() { time_peers "${timed[@]}"; }
phase_spaces() { record_spaces; }

# run_phases END PHASE...
run_phases() {
  local end=$1
  while shift && (($#)); do
    begin_phase "$end" "$@"
    "phase_$1"
    save
  done
}

run_first_part() {
  local phases=() step wanted
  # The peers compile during the checks' share of the time, whether or not the checks run.
  chosen check || chosen peers && phases+=(first_prepare)
  for step in tune bundle peers; do chosen $step && phases+=("first_$step"); done
  wanted=$(share_of "${phases[@]}")
  run_phases $((wanted < seconds ? wanted : seconds)) "${phases[@]}"
  ((${#phases[@]})) && ((seconds - SECONDS >= least_second_part)) && show "The first part is in"
}

run_second_part() {
  local phases=() timings=() step share left=$((seconds - SECONDS))
  ((left >= least_second_part)) || [[ ${steps[*]} == spaces ]] || return
  chosen check || chosen peers || chosen bundle && phases+=(prepare)
  for step in tune peers; do chosen $step && timings+=("$step"); done
  phases+=("${timings[@]}")
  chosen spaces && phases+=(spaces)
  ((${#phases[@]})) || return
  share=$(share_of "${timings[@]}")
  plan_workloads $((left * share / $(share_of "${phases[@]}")))
  run_phases "$seconds" "${phases[@]}"
}
