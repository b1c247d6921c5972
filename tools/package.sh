# shellcheck shell=bash
# Sourced by ./dev: makes the files of a release.
: "${root:?}"

# shellcheck source=tools/image.sh
. "$root/tools/image.sh"

project_version() { build/bin/gpuslice-agent --version | cut -d ' ' -f 2; }

# The conda-forge packages that these libraries come from, each with its version and licence.
list_packages() {
  local library record
  for library; do
    grep -lF "\"lib/$(basename "$library")\"" "${toolchain:?}"/conda-meta/*.json || true
  done | sort -u | while read -r record; do
    echo "$(basename "$record" .json): $(sed -n 's/^ *"license": "\(.*\)",$/\1/p' "$record")"
  done
}

# stage_programs FOLDER: the programs and their libraries, which run wherever the folder is put.
stage_programs() {
  local folder=$1 libraries
  mapfile -t libraries < <(needed_libraries)
  mkdir -p "$folder/lib/simgpu"
  cp -r build/bin LICENSE "$folder/"
  cp -L "${libraries[@]}" build/lib/libgpuslice-limit.so "$folder/lib/"
  cp -L build/lib/simgpu/{*.so.1,fill} "$folder/lib/simgpu/"
  x86_64-conda-linux-gnu-strip --strip-unneeded "$folder"/bin/* "$folder"/lib/*.so* "$folder"/lib/simgpu/*
  # The compiler adds the toolchain's own folder to each search path.
  # shellcheck disable=SC2016
  patchelf --force-rpath --set-rpath '$ORIGIN/../lib' "$folder"/bin/*
  # shellcheck disable=SC2016
  patchelf --force-rpath --set-rpath '$ORIGIN' "$folder"/lib/simgpu/*
  cp tools/gpuslice-check-gpu "$folder/bin/"
  {
    echo "The libraries in lib/ come from these conda-forge packages, under their own licences:"
    list_packages "${libraries[@]}"
  } >"$folder/THIRD-PARTY"
}

# build_image PROGRAMS FILE: the staged programs on a bare glibc.
build_image() {
  local image=$root/build/package/image glibc=${cache:?}/glibc-2.34
  # Newer than the one that we link against: NVIDIA's runtime mounts the host's NVML, which may need it.
  install_once "$glibc" "glibc for the image" sysroot_linux-64=2.34
  mkdir -p "$image"/{etc,lib64,opt,tmp,usr/lib64}
  cp -a "$1" "$image/opt/gpuslice"
  ln -s gpuslice-agent "$image/opt/gpuslice/bin/gpushare-device-plugin-v2"
  cp -L "$glibc"/x86_64-conda-linux-gnu/sysroot/lib64/{ld-linux-x86-64.so.2,lib{c,m}.so.6,lib{dl,resolv}.so.2,lib{rt,util}.so.1,libpthread.so.0} \
    "$image/lib64/"
  x86_64-conda-linux-gnu-strip --strip-debug "$image"/lib64/*
  echo "glibc 2.34, in /lib64: LGPL-2.1-or-later, from conda-forge's sysroot_linux-64" >"$image/opt/THIRD-PARTY"
  printf '%s\n' root:x:0:0::/:/sbin/nologin nonroot:x:65532:65532::/:/sbin/nologin >"$image/etc/passwd"
  echo 'hosts: files dns' >"$image/etc/nsswitch.conf"
  # The runtime puts NVML in one of these folders, by its mode and the host's distribution.
  write_image "$image" "gpuslice:$(project_version)" '{"Cmd": ["gpuslice-agent", "--help"], "Env": ["PATH=/opt/gpuslice/bin",
    "LD_LIBRARY_PATH=/usr/lib64:/usr/lib/x86_64-linux-gnu:/usr/local/nvidia/lib64"]}' 6 >"$2"
}

# render_manifests MODE [HELM OPTIONS...]
render_manifests() {
  local version
  # The test cluster's, unless that is too old for the default values.
  version=$({ kube-apiserver --version | cut -d ' ' -f 2 && echo v1.28.0; } | sort -V | tail -n 1)
  cat <<END
apiVersion: v1
kind: Namespace
metadata:
  name: gpuslice
  labels: {pod-security.kubernetes.io/enforce: privileged}
END
  helm template gpuslice chart --namespace gpuslice --kube-version "$version" --set "mode=$1" "${@:2}"
}

# package FOLDER [HELM OPTIONS...]: the options shape the plain manifests.
package() {
  local out=$1 name mode
  shift
  build_programs
  name=gpuslice-$(project_version)
  rm -rf build/package
  mkdir -p build/package/out "$out"
  for mode in own-scheduler drop-in; do
    render_manifests "$mode" "$@" >"build/package/out/$name-$mode.yaml" || die "helm could not render the manifests"
  done
  helm package chart --destination build/package/out >/dev/null
  stage_programs "build/package/$name"
  reproducible_tar -C build/package "$name" | gzip -n >"build/package/out/$name-linux-amd64.tar.gz" &
  build_image "build/package/$name" "build/package/out/$name.oci.tar"
  wait $!
  (cd build/package/out && sha256sum -- * >../SHA256SUMS)
  mv build/package/out/* build/package/SHA256SUMS "$out/"
}

# Packages into build/dist, unless nothing that goes into it has changed since the last time.
package_for_tests() {
  local inputs
  build_programs
  inputs=$({ type -P kubectl && find build/bin build/lib chart tools LICENSE -type f -printf '%p %s %T@\n'; } | sort | sha256sum)
  [ "$(cat build/dist/inputs 2>/dev/null)" != "$inputs" ] || return 0
  package build/dist
  echo "$inputs" >build/dist/inputs
}
