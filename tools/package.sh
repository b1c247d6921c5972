# shellcheck shell=bash
# Sourced by ./dev: makes the files of a release.
: "${root:?}"

# shellcheck source=tools/image.sh
. "$root/tools/image.sh"
# shellcheck source=tools/release/stage.sh
. "$root/tools/release/stage.sh"

project_version() { build/bin/gpuslice-agent --version | cut -d ' ' -f 2; }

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
  helm template gpuslice chart --no-hooks --namespace gpuslice --kube-version "$version" --set "mode=$1" "${@:2}"
}

# package_architecture ARCHITECTURE VERSION: its two archives and its SBOM into build/package/out, and its image
# into build/package/ARCHITECTURE.oci.tar.
package_architecture() (
  architecture=$1 version=$2 work=$root/build/package/$1 out=$root/build/package/out
  "describe_$architecture"
  stage_programs "$work/gpuslice-$version"
  stage_plugin "$work/gpuslice-$version" "$work/kubectl-gpuslice-$version"
  for name in {,kubectl-}"gpuslice-$version"; do
    reproducible_tar -C "$work" "$name" | gzip -n >"$out/$name-linux-$architecture.tar.gz"
  done &
  stage_image "$work/gpuslice-$version" "$work/image"
  cp "$work/image/opt/gpuslice/sbom.cdx.json" "$out/gpuslice-$version-linux-$architecture.cdx.json"
  write_image "$work/image" "gpuslice:$version" "$(image_config)" 6 "$architecture" >"$work.oci.tar"
  wait $!
)

# krew_manifest VERSION URL ARCHITECTURE...: for the plugin's archives in build/package/out, which will be served
# under that URL. With no URL it names only the files, which is enough for krew's --archive.
krew_manifest() {
  local version=$1 url=$2 architecture archive
  cat <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: gpuslice
spec:
  version: v$version
  shortDescription: Show how GPUs are shared, and why a pod waits
  description: |
    Shows which pods share each GPU of a cluster that runs gpuslice, explains
    why a pod waits, checks the installation, and cordons or drains a card.
  platforms:
END
  for architecture in "${@:3}"; do
    archive=kubectl-gpuslice-$version-linux-$architecture.tar.gz
    cat <<END
    - selector:
        matchLabels: {os: linux, arch: $architecture}
      uri: "${url:+${url%/}/}$archive"
      sha256: "$(digest_of "build/package/out/$archive")"
      files:
        - {from: kubectl-gpuslice-$version/*, to: .}
      bin: bin/kubectl-gpuslice
END
  done
}

# Sets the variables of package, which calls it, from its options. What it does not know is for Helm.
read_package_options() {
  while [ $# -gt 0 ]; do
    case $1 in
    --sign-key=* | --release-url=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    --sign-key)
      key=${2:-} && shift
      [[ $key == /* || $key == *://* ]] || key=${started_in:?}/$key
      [[ -f $key || $key == *://* ]] ||
        die "--sign-key takes a private key of cosign, and $key is no file; make one with cosign generate-key-pair"
      ;;
    --release-url)
      url=${2:-} && shift
      [[ $url =~ ^https?://[^[:space:]\"\\]+$ ]] ||
        die "--release-url takes the http or https address under which the files will be served, not \"$url\""
      ;;
    --arm64) architectures=(arm64 amd64) helm_options+=(--set 'image.architectures={amd64,arm64}') ;;
    *) helm_options+=("$1") ;;
    esac
    shift
  done
}

# package FOLDER [--arm64] [--sign-key KEY] [--release-url URL] [HELM OPTIONS...]: Helm's shape the plain manifests.
package() {
  local out=$1 key="" url="" architectures=(amd64) helm_options=() version mode architecture images=()
  read_package_options "${@:2}"
  build_programs
  version=$(project_version)
  rm -rf build/package
  mkdir -p build/package/out "$out"
  for mode in own-scheduler drop-in; do
    render_manifests "$mode" "${helm_options[@]}" >"build/package/out/gpuslice-$version-$mode.yaml" ||
      die "helm could not render the manifests"
  done
  helm package chart --destination build/package/out >/dev/null
  for architecture in "${architectures[@]}"; do
    [ "$architecture" = amd64 ] || build_for_arm64 programs
    package_architecture "$architecture" "$version"
    images+=("$root/build/package/$architecture.oci.tar")
  done
  if [ ${#images[@]} = 1 ]; then cat "${images[@]}"; else join_images "gpuslice:$version" "${images[@]}"; fi \
    >"build/package/out/gpuslice-$version.oci.tar"
  krew_manifest "$version" "$url" "${architectures[@]}" >build/package/out/gpuslice.yaml
  (cd build/package/out && sha256sum -- * >../SHA256SUMS && mv ../SHA256SUMS .)
  if [ -n "$key" ]; then
    use_release_programs
    tools/release/sign "$key" build/package/out/SHA256SUMS
  fi
  rm -f "$out"/SHA256SUMS* # An earlier signature would not match.
  mv build/package/out/* "$out/"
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
