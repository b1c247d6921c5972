# shellcheck shell=bash
# Sourced by tools/package.sh: lays out the three trees of a release, which are all the programs, the plugin alone,
# and the image. The caller sets $architecture and $version, and calls describe_ARCHITECTURE first.
: "${root:?}"

# Says where the parts are. $binutils is the start of the names of gcc, strip and objcopy, and $header_folders are
# the installed folders, other than $libraries, from which the build takes code.
describe_amd64() {
  build=$root/build libraries=${toolchain:?} header_folders=()
  triple=x86_64-conda-linux-gnu binutils=$toolchain/bin/$triple-
  glibc=${cache:?}/glibc-2.34 loader=lib64/ld-linux-x86-64.so.2
  # Newer than the one that we link against: NVIDIA's runtime mounts the host's NVML, which may need it.
  install_once "$glibc" "glibc for the image" sysroot_linux-64=2.34
}

# list_contents FORMAT TREE TARGET...: the packages whose libraries are in the tree or were compiled into the targets.
list_contents() {
  python "$root/tools/release/sbom.py" --format "$1" --tree "$2" --targets "${@:3}" --build "$build" \
    --version "${version:?}" --architecture "${architecture:?}" --libraries "$libraries" --glibc "$glibc" \
    --headers "${header_folders[@]}"
}

# conda-forge links Boost.Process to libraries of which it calls nothing, and those bring the larger half of ICU.
forget_unused_needs() {
  local name
  for name in $(patchelf --print-needed "$1" | grep -E '^lib(icu|boost_(context|date_time|regex))'); do
    patchelf --remove-needed "$name" "$1"
  done
}

# copy_needs FROM TO PROGRAM...: copies the libraries in FROM that the programs load, directly or not.
copy_needs() {
  local from=$1 to=$2 unread=("${@:3}") names name
  mkdir -p "$to"
  while [ ${#unread[@]} -gt 0 ]; do
    names=$(patchelf --print-needed "${unread[@]}" | sort -u)
    unread=()
    for name in $names; do
      [[ -e $from/$name && ! -e $to/$name ]] || continue
      cp -L "$from/$name" "$to/"
      [[ $name != libboost_process.* ]] || forget_unused_needs "$to/$name"
      unread+=("$to/$name")
    done
  done
}

# stage_programs FOLDER: the programs and their libraries, which run wherever the folder is put.
stage_programs() {
  local folder=$1
  mkdir -p "$folder/lib/simgpu"
  cp -r "$build/bin" "$root/LICENSE" "$folder/"
  cp -L "$build/lib/libgpuslice-limit.so" "$folder/lib/"
  cp -L "$build"/lib/simgpu/{*.so.1,fill,busy} "$folder/lib/simgpu/"
  copy_needs "$libraries/lib" "$folder/lib" "$folder"/bin/*
  python "$root/tools/release/trim_icu_data.py" "$binutils" "$folder"/lib/libicudata.so.*
  "${binutils}strip" --strip-unneeded "$folder"/bin/* "$folder"/lib/*.so* "$folder"/lib/simgpu/*
  # The compiler adds the toolchain's own folder to each search path.
  # shellcheck disable=SC2016
  patchelf --force-rpath --set-rpath '$ORIGIN/../lib' "$folder"/bin/*
  # shellcheck disable=SC2016
  patchelf --force-rpath --set-rpath '$ORIGIN' "$folder"/lib/simgpu/*
  cp "$root/tools/gpuslice-check-gpu" "$folder/bin/"
  install -D -m 644 -t "$folder/lib/check_gpu" "$root"/tools/check_gpu/*.py
  list_contents notice "$folder" programs >"$folder/THIRD-PARTY"
}

# stage_plugin PROGRAMS FOLDER: the kubectl plugin out of the staged programs. krew refuses an archive with a link.
stage_plugin() {
  local folder=$2
  mkdir -p "$folder/bin"
  cp "$1/bin/kubectl-gpuslice" "$folder/bin/"
  cp "$1/LICENSE" "$folder/"
  copy_needs "$1/lib" "$folder/lib" "$folder/bin/kubectl-gpuslice"
  install /dev/stdin "$folder/bin/kubectl_complete-gpuslice" <<'END'
#!/usr/bin/env bash
# kubectl runs this to complete the plugin's arguments, which the plugin does when it has this name.
exec -a kubectl_complete-gpuslice kubectl-gpuslice "$@"
END
  list_contents notice "$folder" kubectl-gpuslice >"$folder/THIRD-PARTY"
}

# stage_image PROGRAMS FOLDER: the scheduler, the agent and the limiter out of the staged programs, on a bare glibc.
stage_image() {
  local image=$2 ours=$2/opt/gpuslice system=$glibc/$triple/sysroot/lib64
  local targets=(gpuslice-agent gpuslice-scheduler limiter simgpu_cuda simgpu_nvml fill busy)
  mkdir -p "$image"/{etc,lib64,tmp,usr/lib64,"${loader%/*}"} "$ours"/{bin,lib}
  cp "$1"/bin/gpuslice-{agent,scheduler} "$ours/bin/"
  ln -s gpuslice-agent "$ours/bin/gpushare-device-plugin-v2"
  cp "$1/LICENSE" "$ours/"
  # The chart's value simulate, the examples and the canary on simulated cards run the stand-in driver.
  cp -r "$1"/lib/{libgpuslice-limit.so,simgpu} "$ours/lib/"
  copy_needs "$1/lib" "$ours/lib" "$ours"/bin/*
  # NVIDIA's libraries need these too, and krb5 needs libresolv.
  cp -L "$system"/{lib{c,m}.so.6,lib{dl,resolv}.so.2,librt.so.1,libpthread.so.0} "$image/lib64/"
  cp -L "$system/${loader#*/}" "$image/$loader"
  "${binutils}strip" --strip-debug "$image"/lib*/*
  printf '%s\n' root:x:0:0::/:/sbin/nologin nonroot:x:65532:65532::/:/sbin/nologin >"$image/etc/passwd"
  echo 'hosts: files dns' >"$image/etc/nsswitch.conf"
  list_contents notice "$image" "${targets[@]}" >"$ours/THIRD-PARTY"
  list_contents cyclonedx "$image" "${targets[@]}" >"$ours/sbom.cdx.json"
}

# The runtime puts NVML in one of these folders, by its mode and the host's distribution.
image_config() {
  cat <<END
{"Cmd": ["gpuslice-agent", "--help"], "Env": ["PATH=/opt/gpuslice/bin",
 "LD_LIBRARY_PATH=/usr/lib64:/usr/lib/${triple/-conda/}:/usr/local/nvidia/lib64"]}
END
}
