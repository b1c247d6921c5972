# shellcheck shell=bash
# Sourced by ./dev: installs the toolchain and the test cluster's programs into the cache folder.
# Nothing is installed anywhere else.
: "${root:?the checkout}"

cache=${GPUSLICE_CACHE:-${XDG_CACHE_HOME:-${HOME:?set HOME or GPUSLICE_CACHE}/.cache}/gpuslice}
mkdir -p "$cache"
cache=$(realpath "$cache")

die() {
  echo "dev: $*" >&2
  exit 1
}

fetch_micromamba() {
  local url=https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-linux-64
  local part=$cache/micromamba.part sum
  curl -fsL --connect-timeout 20 -o "$part" "$url" &&
    sum=$(curl -fsL --connect-timeout 20 "$url.sha256") &&
    [ "${sum:0:64}" = "$(sha256sum <"$part" | cut -c1-64)" ] &&
    chmod +x "$part" && mv "$part" "$cache/micromamba"
}

find_installer() {
  type -P micromamba || type -P mamba || type -P conda || {
    [ -x "$cache/micromamba" ] || fetch_micromamba 2>/dev/null ||
      die "could not download micromamba; install micromamba, mamba or conda on the PATH and run this again"
    echo "$cache/micromamba"
  }
}

# install_once FOLDER WHAT PACKAGE...
install_once() {
  local folder=$1 what=$2 installer
  shift 2
  (
    flock 9
    [ ! -e "$folder/.complete" ] || exit 0
    installer=$(find_installer) || exit
    echo "Installing $what into $cache (once)..."
    rm -rf "$folder"
    MAMBA_ROOT_PREFIX=$cache/mamba CONDA_PKGS_DIRS=$cache/mamba/pkgs CONDA_REGISTER_ENVS=false \
      "$installer" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@" \
      >"$cache/install.log" 2>&1 ||
      die "installing $what from conda-forge failed; check the network and the disk: $(tail -n 5 "$cache/install.log")"
    touch "$folder/.complete"
  ) 9>"$cache/lock" || exit
}

# Installs tools/environment.yml once for each content of that file, and puts it first on the PATH.
use_toolchain() {
  [ "$(uname -sm)" = "Linux x86_64" ] || die "gpuslice builds on Linux x86-64 only; use such a machine or VM"
  local list=$root/tools/environment.yml packages
  toolchain=$cache/toolchain-$(sha256sum <"$list" | cut -c1-10)
  mapfile -t packages < <(sed -n 's/^  - //p' "$list")
  install_once "$toolchain" "the toolchain (about 3 GB)" "${packages[@]}"
  export PATH=$toolchain/bin:$PATH CCACHE_DIR=$cache/ccache CNI_PATH=$toolchain/lib/cni
}

# Puts the version in GPUSLICE_KUBERNETES, if that is set, ahead of the toolchain's own.
use_chosen_kubernetes() {
  local version=${GPUSLICE_KUBERNETES:-}
  [ -n "$version" ] || return 0
  [[ $version =~ ^1\.[0-9]+$ ]] || die "GPUSLICE_KUBERNETES takes a minor version such as 1.29, not \"$version\""
  install_once "$cache/kubernetes-$version" "Kubernetes $version" "kubernetes-"{server,client}"=$version"
  export PATH=$cache/kubernetes-$version/bin:$PATH
}

use_release_programs() {
  install_once "$cache/release-programs" "cosign and actionlint" cosign=3.0 actionlint
  export PATH=$PATH:$cache/release-programs/bin
}

# apt-get with package lists and downloads of its own, so that the system's stay as they are.
private_apt() {
  local state=$cache/apt
  mkdir -p "$state/lists/partial" "$state/cache/archives/partial"
  apt-get -qq -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state/cache" -o Debug::NoLocking=true \
    -o "APT::Sandbox::User=$(id -un)" "$@"
}

# Unpacks a Debian package into $cache/debian.
unpack_debian() {
  echo "Unpacking Debian's $1 into $cache/debian..."
  (
    flock 9
    private_apt update && cd "$cache/apt" && rm -f ./*.deb && private_apt download "$1" &&
      dpkg-deb -x ./*.deb "$cache/debian"
  ) 9>"$cache/lock"
}

# unpack_with_needs FOLDER PACKAGE...: those packages, and whatever they need that the system lacks.
unpack_with_needs() {
  local folder=$1 package archives=$cache/apt/cache/archives
  shift
  echo "Unpacking Debian's $* into $folder..."
  (
    flock 9
    rm -rf "$folder" "$archives"/*.deb
    private_apt update &&
      private_apt install --yes --download-only --reinstall --no-install-recommends "$@" >/dev/null || exit
    for package in "$archives"/*.deb; do dpkg-deb -x "$package" "$folder" || exit; done
    rm "$archives"/*.deb
  ) 9>"$cache/lock"
}

# The Debian mirror in the machine's own apt sources. On another distribution it prints nothing.
debian_mirror() {
  local release
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  grep -qx ID=debian /etc/os-release || return 0
  # shellcheck disable=SC2016
  apt-get indextargets --no-release-info --format '$(RELEASE) $(COMPONENT) $(REPO_URI)' |
    sed -En "s/^($release|stable|oldstable) main //p" | sed -n 1p
}

# unpack_debian13 FOLDER ARCHITECTURE PACKAGE...: Debian 13's builds, with the records that the SBOM is made from.
unpack_debian13() (
  flock 9
  folder=$1
  [ ! -e "$folder/.complete" ] || exit 0
  mirror=$(debian_mirror) && [ -n "$mirror" ] || exit
  echo "Unpacking Debian 13's ${*:3} for $2 into $folder..."
  rm -rf "$folder" && mkdir -p "$folder/debian-meta" && cd "$folder" || exit
  # The package lists stay apart from those of the machine's own release.
  lists=$cache/debian13/$2
  mkdir -p "$lists" && echo "deb $mirror trixie main" >"$lists/sources.list" || exit
  options=(-o "Dir::Etc::SourceList=$lists/sources.list" -o Dir::Etc::SourceParts=- -o Dir::State::status=/dev/null
    -o "APT::Architecture=$2" -o "APT::Architectures=$2")
  cache=$lists private_apt update "${options[@]}" && cache=$lists private_apt download "${@:3}" "${options[@]}" || exit
  for package in *.deb; do
    dpkg-deb --field "$package" >"debian-meta/$package.control" &&
      dpkg-deb -X "$package" . | sed 's|^\./||' >"debian-meta/$package.list" || exit
  done
  rm ./*.deb && touch .complete
) 9>"$cache/lock"

# use_debian13 PACKAGE: puts Debian 13's build of it first on the PATH. It must need nothing but glibc 2.34.
use_debian13() {
  unpack_debian13 "$cache/debian13/$1" amd64 "$1" && export PATH=$cache/debian13/$1/usr/bin:$PATH
}

has_static_busybox() {
  local busybox
  busybox=$(type -P busybox) && ! ldd "$busybox" >/dev/null 2>&1
}

# The tests load the limiter into a program that is linked against musl.
use_musl() {
  export GPUSLICE_MUSL=$cache/debian/usr/lib/x86_64-linux-musl
  [ ! -e "$GPUSLICE_MUSL/.complete" ] || return 0
  { type -P apt-get >/dev/null && unpack_debian musl && unpack_debian musl-dev; } ||
    die "the tests need Debian's musl and musl-dev packages; run them where apt-get can download those"
  ln -sf "$cache/debian/lib/x86_64-linux-musl/libc.so" "$GPUSLICE_MUSL/libc.so"
  touch "$GPUSLICE_MUSL/.complete"
}

# conda-forge's Prometheus has no promtool.
use_prometheus() {
  export PATH=$cache/debian/usr/bin:$PATH
  [ -x "$cache/debian/usr/bin/promtool" ] || { type -P apt-get >/dev/null && unpack_debian prometheus; } ||
    die "the tests need Debian's prometheus package; run them where apt-get can download it"
}

# The status page is tested in Debian's Chromium, which tests/harness/browser.py starts from this folder.
use_browser() {
  export GPUSLICE_BROWSER=$cache/browser
  [ ! -e "$GPUSLICE_BROWSER/.complete" ] || return 0
  { type -P apt-get >/dev/null &&
    unpack_with_needs "$GPUSLICE_BROWSER" chromium chromium-common chromium-driver fonts-dejavu-core; } ||
    die "the tests need Debian's chromium package; run them where apt-get can download it"
  touch "$GPUSLICE_BROWSER/.complete"
}

# Adds what a kubelet needs and conda-forge lacks. Where that fails, tools/cluster runs without a kubelet.
use_cluster_programs() {
  use_chosen_kubernetes
  [ "$(id -u)" = 0 ] || return 0
  export PATH=$cache/debian/usr/bin:$cache/debian/bin:$PATH
  type -P apt-get >/dev/null || return 0
  # Debian 12's containerd is 1.6, which has no CDI.
  use_debian13 containerd || type -P containerd >/dev/null || unpack_debian containerd || true
  has_static_busybox || unpack_debian busybox-static || true
}

# Adds what tools/kubeadm-cluster needs besides. conda-forge's etcd lacks the probes that kubeadm configures.
use_kubeadm_programs() {
  use_cluster_programs
  export GPUSLICE_IPTABLES=$cache/iptables
  { use_debian13 containerd && use_debian13 etcd-server && use_debian13 docker-registry; } ||
    die "the kubeadm cluster needs packages of Debian 13; run it on Debian 12 or later"
  [ ! -e "$GPUSLICE_IPTABLES/.complete" ] || return 0
  unpack_with_needs "$GPUSLICE_IPTABLES" iptables || die "the kubeadm cluster needs Debian's iptables package"
  touch "$GPUSLICE_IPTABLES/.complete"
}
