# shellcheck shell=bash
# Sourced by ./dev: builds with the toolchain of tools/install.sh.
: "${root:?}"

# configure FOLDER [CMAKE OPTIONS...]
configure() {
  local folder=$1 stamp="$root ${toolchain:?}"
  shift
  [ ! -e "$folder/build.ninja" ] || [ "$(cat "$folder/configured" 2>/dev/null)" != "$stamp" ] || return 0
  mkdir -p "$folder"
  rm -f "$folder"/lib/*.so* # Those of an earlier toolchain would be found first.
  # The user's own flags and library paths belong to another compiler.
  env -u CXXFLAGS -u CPPFLAGS -u LDFLAGS -u CMAKE_PREFIX_PATH cmake --fresh -S "$root" -B "$folder" -G Ninja \
    -DCMAKE_CXX_COMPILER="$toolchain/bin/x86_64-conda-linux-gnu-g++" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
    -DCMAKE_PREFIX_PATH="$toolchain" "$@" >"$folder/configure.log" 2>&1 ||
    die "CMake failed: $(tail -n 20 "$folder/configure.log")"
  # A precompiled header differs at each build, but holds only the toolchain's headers. ccache reads these in its
  # place, and so serves a second checkout too.
  echo "$toolchain" | tee "$folder"/CMakeFiles/headers_for_{sources,tests}.dir/cmake_pch.hxx.{gch,pch}.sum >/dev/null
  echo "$stamp" >"$folder/configured"
}

# configure_for_clang FOLDER [CMAKE OPTIONS...]: for the builds that are never shipped, since it is faster than GCC.
configure_for_clang() {
  configure "$@" -DCMAKE_CXX_COMPILER="$toolchain/bin/clang++"
}

# compile FOLDER TARGET...: one at a time in each folder, which Ninja does not see to itself.
compile() {
  # On a miss, ccache's depend mode runs no preprocessor. Huge pages save the compilers most of their page faults.
  CCACHE_BASEDIR=$root CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_PCH_EXTSUM=1 CCACHE_DEPEND=1 \
    GLIBC_TUNABLES=glibc.malloc.hugetlb=1 flock "$1" ninja -j "$(nproc)" -C "$@"
}

# The toolchain's shared libraries that the programs load.
needed_libraries() {
  local name
  ldd build/bin/* | sed -n 's/^\s*\(\S*\) => .*/\1/p' | sort -u | while read -r name; do
    [ ! -e "$toolchain/lib/$name" ] || echo "$toolchain/lib/$name"
  done
}

# Puts them beside the programs, so that bin/ and lib/ run without the cache.
gather_libraries() {
  local library
  needed_libraries | while read -r library; do
    ln -Lf "$library" build/lib/ 2>/dev/null || cp -uL "$library" build/lib/
  done
}

build_programs() {
  configure build
  compile build programs
  gather_libraries
}

build_with_tsan() {
  configure_for_clang build/threads -DGPUSLICE_SANITIZE=thread
  compile build/threads gpuslice-scheduler gpuslice-agent
}

configure_with_asan() {
  configure_for_clang build/sanitized -DGPUSLICE_SANITIZE=address
}
