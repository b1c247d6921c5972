# shellcheck shell=bash
# Sourced by tools/package.sh and tools/cluster: writes container images with no container engine.

# Writes a tar to stdout that is the same for the same files.
reproducible_tar() {
  tar --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=go-w,a+rX -c "$@"
}

digest_of() { sha256sum <"$1" | cut -c1-64; }

# add_blob LAYOUT FILE TYPE: moves the file into the layout, and prints the fields of its descriptor.
add_blob() {
  local digest size
  digest=$(digest_of "$2")
  size=$(stat -c %s "$2")
  mv "$2" "$1/blobs/sha256/$digest"
  echo "\"mediaType\": \"application/vnd.oci.image.$3\", \"digest\": \"sha256:$digest\", \"size\": $size"
}

# finish_archive NAME:TAG DESCRIPTOR: names the image of the layout in the current folder, and writes it to stdout.
finish_archive() {
  local name=$1
  # The kubelet looks a name with no registry up in this long form.
  [[ $name == */* ]] || name=docker.io/library/$name
  cat >index.json <<END
{"schemaVersion": 2, "manifests": [{$2,
  "annotations": {"io.containerd.image.name": "$name", "org.opencontainers.image.ref.name": "${name##*:}"}}]}
END
  echo '{"imageLayoutVersion": "1.0.0"}' >oci-layout
  reproducible_tar blobs index.json manifest.json oci-layout
}

# write_image FOLDER NAME:TAG CONFIG GZIP_LEVEL [ARCHITECTURE]: writes an OCI archive of the folder to stdout.
# CONFIG is the image's "config" object. The manifest.json in it is for docker load.
write_image() (
  set -e
  folder=$1 name=$2 config=$3 level=$4 architecture=${5:-amd64}
  layout=$(mktemp -d)
  trap 'rm -rf "$layout"' EXIT
  cd "$layout"
  mkdir -p blobs/sha256
  reproducible_tar -C "$folder" . >layer
  cat >config.json <<END
{"architecture": "$architecture", "os": "linux", "config": $config,
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(digest_of layer)"]}}
END
  gzip -n "-$level" layer
  cat >manifest.json <<END
[{"Config": "blobs/sha256/$(digest_of config.json)", "RepoTags": ["$name"],
  "Layers": ["blobs/sha256/$(digest_of layer.gz)"]}]
END
  cat >image <<END
{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json",
 "config": {$(add_blob . config.json config.v1+json)}, "layers": [{$(add_blob . layer.gz layer.v1.tar+gzip)}]}
END
  finish_archive "$name" "$(add_blob . image manifest.v1+json)"
)

# join_images NAME:TAG ARCHIVE...: writes one image for all the architectures of those archives of write_image to
# stdout. Their paths are absolute. An older docker load, which knows no such image, takes the last one.
join_images() (
  set -e
  name=$1
  layout=$(mktemp -d)
  trap 'rm -rf "$layout"' EXIT
  cd "$layout"
  for archive in "${@:2}"; do
    tar -xf "$archive"
    jq --slurpfile config "$(jq -r '.[0].Config' manifest.json)" \
      '.manifests[0] | del(.annotations) | .platform = ($config[0] | {architecture, os})' index.json
  done >descriptors
  jq --slurp '{schemaVersion: 2, mediaType: "application/vnd.oci.image.index.v1+json", manifests: .}' descriptors >images
  finish_archive "$name" "$(add_blob . images index.v1+json)"
)
