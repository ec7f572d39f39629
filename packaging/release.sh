#!/usr/bin/env bash
# Builds a release into target/dist: a static binary in a tarball, a .deb and an .rpm, with their checksums.
# It needs Rust, a C compiler with the static C library, jq, dpkg-deb and rpmbuild.
set -euo pipefail
cd "$(dirname "$0")/.."

triple=x86_64-unknown-linux-gnu
target=${CARGO_TARGET_DIR:-$PWD/target}

# Panic messages hold source paths, which must not tell where the release was built.
flags=(-C target-feature=+crt-static -C strip=debuginfo "--remap-path-prefix=$PWD=memlat")
for crates in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
    flags+=("--remap-path-prefix=$crates=crates")
done
# Naming the target keeps these flags away from build scripts and macros, which cannot be static.
CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") cargo build --release --locked --target $triple -p memlat

packaging/package.sh "$target/$triple/release/memlat" "$target/dist"
