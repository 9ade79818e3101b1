# shellcheck shell=bash
# Set-up that the other scripts source.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
tools=$root/build/tools venv=$root/build/venv

build_packages=(cmake ninja-build ccache clang-22 lld-22 llvm-22-dev liblld-22-dev libpolly-22-dev
  libtbb-dev libsqlite3-dev libcli11-dev libtomlplusplus-dev nlohmann-json3-dev libfmt-dev
  libboost-context-dev libeigen3-dev libzstd-dev zlib1g-dev libcsv-dev libdlpack-dev libjs-chart.js)
kit_packages=(binutils jq patchelf pigz python3)
test_packages=(libgtest-dev libgmock-dev python3-numpy python3-pytest pocl-opencl-icd opencl-headers
  oclgrind libamdhip64-dev libclang-rt-22-dev libonnx-testdata python3-onnx g++ pkgconf
  ocl-icd-libopencl1 python3-jsonschema chromium chromium-driver python3-selenium iproute2)

# Installs those of the named Debian packages that are missing.
install_packages() {
  local installed package missing=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This script sets up Debian 12. Elsewhere, install the equivalents of these packages and" \
      "build with 'cmake --preset default': $*"
    exit 2
  fi
  # dpkg-query fails if it has never heard of a package, which then counts as missing.
  installed=$(dpkg-query --show --showformat='<${Package} ${db:Status-Status}>' "$@" 2>/dev/null) ||
    true
  for package; do
    [[ $installed == *"<$package installed>"* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  echo "Installing ${missing[*]}"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=600)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
}

build_command() {
  install_packages "${build_packages[@]}"
  [[ -f build/build.ninja ]] || cmake --preset default -DWARPFOLD_TESTS=OFF
  # An up-to-date build says nothing.
  cmake --build build --target warpfold | sed -u '/Re-checking globbed/d; /no work to do/d'
}

configure_tests() {
  install_packages "${build_packages[@]}" "${kit_packages[@]}" "${test_packages[@]}"
  cmake --preset default -DWARPFOLD_TESTS=ON --log-level=WARNING
}

# The Python tools that lint and build the wheel.
install_tools() {
  install_packages python3-venv
  cmp -s scripts/tool-requirements.txt "$tools/requirements.txt" && return
  /usr/bin/python3 -m venv --clear "$tools"
  "$tools/bin/pip" install --quiet --requirement scripts/tool-requirements.txt
  cp scripts/tool-requirements.txt "$tools/requirements.txt"
}

# What the Python tests import. PyTorch needs its CUDA libraries even on the CPU, but not Triton.
install_torch() {
  install_tools
  "$tools/bin/uv" venv --quiet --allow-existing --python /usr/bin/python3 "$venv"
  "$tools/bin/uv" pip install --quiet --python "$venv" --excludes <(echo triton) \
    --requirement tests/python/requirements.txt
}

# Runs a set-up function in the repository's root, one process at a time. The caller's directory,
# input and standard output are left for the command that follows.
set_up() {
  mkdir -p "$root/build"
  (
    cd "$root" || exit
    flock 9
    "$@" 9>&-  # A daemon that a package starts must not inherit the lock.
  ) 9>"$root/build/setup.lock" </dev/null >&2
}
