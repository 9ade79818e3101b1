# shellcheck shell=bash
# Exports a bundle of the headline workloads, and runs it from C and from PyTorch.
# shellcheck disable=SC2154

bundled=()

# report_bundle CALLER WORKLOAD STATUS MESSAGE [ANSWER]
report_bundle() {
  echo >>"$work/bundles.out" # It ends a line that was cut short.
  jq -cRs --arg caller "$1" --arg workload "$2" --arg status "$3" --arg said "$4" \
    '{$workload, $caller, $status, $said} + (fromjson? // {})' <<<"${5-}" >>"$work/bundles.out"
}

# report_exit CALLER WORKLOAD CODE LOG: for a command that did not end well.
report_exit() {
  local status=failed
  was_stopped "$3" && status=stopped
  report_bundle "$1" "$2" $status "exit $3: $(tail -n 1 "$4")"
}

# export_into FILE ARGUMENT...
export_into() {
  start $((deadline + grace - SECONDS)) warpfold export -o "$work/$1" "${@:2}" \
    >"$results/logs/export-$1.log" 2>&1
  await && return
  report_exit export "$1" $? "$results/logs/export-$1.log"
  return 1
}

# Sets `bundled` to the workloads that the bundle serves: the tuned ones, or with no tuning, all.
# The results from C are held against the untuned kernels of cpu.bundle.
export_bundles() {
  local names untuned
  mapfile -t names < <(query 'select(.inputs).name' "$@")
  chosen tune && mapfile -t names < <(jq -r 'select(.time_us).workload
    | select(IN($ARGS.positional[]))' "$results/tuned.jsonl" --args "${names[@]}")
  ((${#names[@]})) || return
  say "exporting ${#names[@]} workloads"
  mapfile -t untuned < <(query '"--op=\(.op)", "--dtype=\(.flags.dtype)"' "${names[@]}" | sort -u)
  untuned+=(--db "$work/no.db")
  export_into cpu.bundle "${untuned[@]}" --target cpu || return
  if chosen tune; then
    export_into kernels.bundle --db "$results/tuned.db" || return
  else
    export_into kernels.bundle "${untuned[@]}" --target "$target" || return
  fi
  bundled=("${names[@]}")
}

run_bundle_from_c() {
  local name problem log code device=cpu most_flush=$((512 << 20))
  local flush=$((cache_bytes > 0 && 3 * cache_bytes < most_flush ? 3 * cache_bytes : most_flush))
  [[ $api == cuda ]] && device=cuda:$(jq .index "$results/device.json")
  for name in "${bundled[@]}"; do
    if ((SECONDS >= deadline + grace)); then
      report_bundle C "$name" stopped "no time was left"
      continue
    fi
    log=$results/logs/bundle-$name.log
    mapfile -t problem < <(query '.op, .flags.axis, .inputs[]' "$name")
    start $((deadline + grace - SECONDS)) run-bundle "$device" "$work"/{kernels,cpu}.bundle \
      $flush "${problem[@]}" >"$work/answer.json" 2>"$log"
    await
    code=$?
    if ((code)); then
      report_exit C "$name" $code "$log"
    else
      report_bundle C "$name" passed '' "$(<"$work/answer.json")"
    fi
  done
}

# Python's stable ABI starts at 3.12. An extension for an earlier version serves only that one.
can_run_from_pytorch() {
  local built present why
  built=$(<"$kit/python/VERSION")
  present=$(python3 -c 'import sys; print(min(sys.version_info.minor, 12))' 2>/dev/null)
  if [[ -z $packages ]]; then
    why="python3 has no PyTorch"
  elif [[ $built != "3.$present" ]]; then
    why="the kit was packed for Python $built; pack it with --python python3.$present"
  else
    return 0
  fi
  report_bundle PyTorch all skipped "$why"
  return 1
}

# It times nothing, so it can run beside the checks.
start_bundle_from_pytorch() {
  ((${#bundled[@]})) && can_run_from_pytorch || return
  say "running the bundle from PyTorch"
  start_python "$kit/run_bundle.py" "$api" "$work/kernels.bundle" "${bundled[@]}" \
    >>"$work/bundles.out" 2>"$results/logs/bundle-pytorch.log"
}

collect_bundles() { json_lines caller "$work/bundles.out" >"$results/bundles.jsonl"; }
