# shellcheck shell=bash
# Compiles and times the peers.
# shellcheck disable=SC2154

# start_python PROGRAM ARGUMENT...: PyTorch's caches go with the run. It gets the user's library
# path, since the toolkit's libraries would displace its own.
start_python() {
  start "$(time_left)" env TRITON_CACHE_DIR="$work/triton" TORCHINDUCTOR_CACHE_DIR="$work/inductor" \
    TORCHINDUCTOR_COMPILE_THREADS=1 LD_LIBRARY_PATH="$users_libraries" \
    PYTHONPATH="$kit/python:$kit/bench/gpu${PYTHONPATH:+:$PYTHONPATH}" python3 "$@"
}

start_peers() {
  start_python "$kit/bench/gpu/peers.py" --device "$api" --cache-bytes "$cache_bytes" \
    --skip "$results/peers.jsonl" ${graphs:+"--graphs=$graphs"} "$@"
}

# start_peer_compilers PEERS PROCESSES NAME...: fills the caches that the timing then reads.
start_peer_compilers() {
  local all=("${@:3}") peers shard i names
  IFS=, read -ra peers <<<"$1"
  for ((shard = 0; shard < $2 && shard < ${#all[@]}; shard++)); do
    names=()
    for ((i = shard; i < ${#all[@]}; i += $2)); do names+=("${all[i]}"); done
    start_peers --warm "${peers[@]/#/--peer=}" "${names[@]}" \
      >>"$results/logs/warm-${peers[0]}-$shard.log" 2>&1
  done
}

# Inductor takes several times as long as Triton.
start_all_peer_compilers() {
  (($#)) && say "compiling the peers of $# workloads"
  start_peer_compilers compile $(((cores + 1) / 2)) "$@"
  [[ $api == cpu ]] || start_peer_compilers triton,copy $((cores / 5 + 1)) "$@"
}

time_peers() {
  (($# && SECONDS < deadline)) || return
  say "timing the peers of $# workloads, for at most $(time_left) s"
  start_peers "$@" >>"$work/peers.out" 2>>"$results/logs/peers.log"
  await
  echo >>"$work/peers.out" # It ends a line that was cut short.
}

collect_peers() { json_lines peer "$work/peers.out" >"$results/peers.jsonl"; }
