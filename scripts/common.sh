# shellcheck shell=bash
# Sourced by the other scripts: moves to the repository's root and provides the dependencies.
#
#   TILEGRAPH_VARIANT  cuda13 (default), cuda12 (V100), cpu, client, or system to install nothing
#   TILEGRAPH_DEPS     where the dependencies go (default ~/.cache/tilegraph)
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

variant=${TILEGRAPH_VARIANT:-cuda13}
deps=${TILEGRAPH_DEPS:-${XDG_CACHE_HOME:-$HOME/.cache}/tilegraph}

# use_environment NAME FILE...: puts the conda environment that the files describe on PATH,
# installing it first if it is missing or the files have changed.
use_environment() {
  [[ $variant != system ]] || return 0
  local prefix=$deps/$1 packages conda
  mapfile -t packages < <(sed -sn '/^dependencies:/,$s/^  - \([^ ]*\).*/\1/p' "${@:2}")
  if [[ $(cat "$prefix/.packages" 2>/dev/null) != "${packages[*]}" ]]; then
    conda=$(command -v micromamba || command -v mamba || command -v conda) || {
      echo "Install micromamba (https://mamba.readthedocs.io), mamba or conda first." >&2
      exit 1
    }
    echo "Installing dependencies in $prefix" >&2
    local verb=create
    [[ ! -d $prefix/conda-meta ]] || verb=install
    # The override lets a machine without a GPU install the CUDA packages.
    CONDA_OVERRIDE_CUDA=13.0 "$conda" "$verb" --yes --quiet --prefix "$prefix" \
      --override-channels --channel conda-forge "${packages[@]}" >&2
    echo "${packages[*]}" >"$prefix/.packages"
  fi
  PATH=$prefix/bin:$PATH
}

use_compilers() {
  use_environment "$variant" environment.yml "scripts/environments/$variant.yml"
}

use_python() {
  use_environment python scripts/environments/python.yml
  export PYTHONPATH=$PWD/client/python/src
}

# Helm, a Kubernetes API server, Prometheus and stock inference clients, for tests/end_to_end. They
# go last on PATH, so that their Python hides no other.
use_deploy_tools() {
  [[ $variant != system ]] || return 0
  local prefix=$deps/deploy path=$PATH requirements=scripts/environments/deploy.txt
  use_environment deploy scripts/environments/deploy.yml
  PATH=$path:$prefix/bin:$prefix/debian/usr/bin
  if ! cmp --quiet $requirements "$prefix/.requirements"; then
    "$prefix/bin/pip" install --quiet --root-user-action ignore --requirement $requirements >&2
    cp $requirements "$prefix/.requirements"
  fi
  # conda-forge has neither promtool nor the libb64 that perf_analyzer links.
  if [[ ! -d $prefix/debian ]] && command -v apt-get >/dev/null; then
    unpack_debian_packages "$prefix/debian" '?or(?exact-name(promtool),?exact-name(prometheus))' libb64-0d
  fi
}

# unpack_debian_packages DIR PACKAGE...: needs no root, and leaves the system as it is.
unpack_debian_packages() (
  work=$(mktemp -d)
  trap 'rm -r "$work"' EXIT
  cd "$work" && mkdir partial
  apt=(apt-get -qq -o Dir::State::Lists="$work" -o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" download "${@:2}"
  for package in *.deb; do dpkg-deb --extract "$package" unpacked; done
  mv unpacked "$1"
)
