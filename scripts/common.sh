# shellcheck shell=bash
# Sourced by the other scripts: moves to the repository's root and provides the dependencies.
#
#   TILEGRAPH_VARIANT  cuda13 (default), cuda12 (V100), cpu, or system to install nothing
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
