# shellcheck shell=bash
# Sourced by both test clusters: wraps this machine's programs in images, and writes each as an OCI archive to stdout.
: "${dir:?}" "${root:?}"

# shellcheck source=tools/image.sh
. "$root/tools/image.sh"

# Like NVIDIA's CUDA images, this one asks for every card unless something overrides it.
busybox_image() {
  local image=$dir/busybox applet
  mkdir -p "$image/bin"
  cp "$(type -P busybox)" "$image/bin/"
  for applet in sh env sleep cat ls grep sort true; do ln -s busybox "$image/bin/$applet"; done
  write_image "$image" busybox:stable '{"Env": ["PATH=/bin", "NVIDIA_VISIBLE_DEVICES=all"],
    "Cmd": ["sh", "-c", "trap exit TERM; sleep 999999 & wait"]}' 1
}

# add_libraries FOLDER FILE...: copies the loader, and the shared libraries that those files need.
add_libraries() {
  mkdir -p "$1/lib64"
  cp -L /lib64/ld-linux-x86-64.so.2 "$1/lib64/"
  { ldd "${@:2}" 2>/dev/null || true; } | sed -n 's|.* => \(/\S*\) .*|\1|p' | sort -u | xargs -r cp -Lt "$1/lib64"
}

# add_program FOLDER PROGRAM: the one of that name on the PATH.
add_program() {
  mkdir -p "$1/bin"
  cp "$(type -P "$2")" "$1/bin/"
  add_libraries "$1" "$(type -P "$2")"
}

# folder_image FOLDER NAME:TAG
folder_image() {
  write_image "$1" "$2" '{"Env": ["PATH=/bin", "LD_LIBRARY_PATH=/lib64"]}' 1
}
