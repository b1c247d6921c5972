# shellcheck shell=bash
# Sourced by ./dev: the format and lint checks.

# The project's files that match the patterns, committed or not.
project_files() {
  local file
  git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
    [ ! -e "$file" ] || echo "$file"
  done
}

lint() {
  local cpp shell python=(tests bench tools/gpuslice-check-gpu tools/check_gpu tools/release)
  case $* in "" | --fix) ;; *) die "lint takes only --fix" ;; esac
  mapfile -t cpp < <(project_files '*.cc' '*.h' '*.c')
  mapfile -t shell < <(project_files '*.sh' dev .ci/run tools/cluster tools/kubeadm-cluster tools/demo \
    tools/release/sign tools/arm64/with-qemu)
  if [ $# -gt 0 ]; then
    clang-format -i "${cpp[@]}"
    ruff format --quiet "${python[@]}"
    biome format --write >/dev/null
  fi
  clang-format --dry-run --Werror "${cpp[@]}"
  shellcheck --external-sources "${shell[@]}"
  ruff format --check --quiet "${python[@]}"
  ruff check --quiet "${python[@]}"
  mypy --strict --no-error-summary --cache-dir build/mypy tools/gpuslice-check-gpu tools/check_gpu bench/*.py \
    tools/release/*.py
  use_release_programs
  actionlint
  biome ci --error-on-warnings --colors=off >/dev/null
  CONDA_PREFIX=${toolchain:?} tsc --noEmit --allowJs --checkJs --strict --target es2022 --module es2022 \
    src/report/web/page/*.js
  helm lint --strict --quiet --kube-version 1.34.0 chart
  # clang-tidy takes half the time with the precompiled headers of a Clang build.
  configure_with_asan
  compile build/sanitized headers_for_sources headers_for_tests kubelet_api
  run-clang-tidy -quiet -j "$(nproc)" -p build/sanitized -config-file .clang-tidy '^(?!.*(\.pb\.cc|kubelet_api\.dir.*|cmake_pch.*|headers_for_.*)$)' 2>&1 |
    sed -E '/^[0-9]+ warnings? generated\.$/d; /^$/d; s/^(\[.*s\]) .* /\1 /'
  echo "Format and lint are clean."
}
