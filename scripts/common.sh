# Shared by the scripts in this folder. Everything here prints to standard error only.

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
build=$root/build
venv=$build/venv

cli_packages=(g++ cmake ninja-build libeigen3-dev libhdf5-dev libarchive-dev rapidjson-dev
  libxxhash-dev libsnappy-dev libprotozero-dev libisal-dev libcli11-dev)
test_packages=(doctest-dev libxtensor-dev libsimde-dev zlib1g-dev locales python3-pytest)

# Installs those of the named Debian or Ubuntu packages that are missing.
need_packages() {
  command -v dpkg-query >/dev/null || return 0 # elsewhere, CMake names what is missing
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" </dev/null
} >&2

configure() {
  local generator=()
  [[ -f $build/CMakeCache.txt ]] || generator=(-G Ninja)
  cmake -S "$root" -B "$build" "${generator[@]}" --log-level=WARNING "$@"
} >&2

# Makes build/torch. It comes from conda-forge, since PyPI's build brings 3 GB of CUDA libraries.
need_torch() {
  [[ -x $build/torch/bin/python ]] || ! command -v micromamba >/dev/null ||
    micromamba create -y -q -p "$build/torch" -c conda-forge python=3.12 numpy pytorch-cpu=2.13
} >&2

# Makes the Python environment with the real frameworks and the linters.
need_venv() {
  local wanted=$root/scripts/requirements.txt version
  cmp -s "$wanted" "$venv/requirements.txt" && return 0
  need_packages python3-venv
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --no-compile -r "$wanted"
  # Their dialects differ from that of the release above.
  for version in 3.0.5 3.4.1; do
    "$venv/bin/pip" install --quiet --no-compile --no-deps --ignore-requires-python --upgrade \
      --target "$venv/xgboost/$version" "xgboost-cpu==$version"
  done
  cp "$wanted" "$venv/requirements.txt"
} >&2
