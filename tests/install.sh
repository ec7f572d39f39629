#!/usr/bin/env bash
# Installs the committed tree from a git URL and from `cargo package` output, and runs each binary outside the checkout.
# Arguments go to `cargo install`: --debug makes it much quicker.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target/install}

try() {
    mkdir "$work/$1/run"
    cd "$work/$1/run"
    ../bin/memlat demo >report.txt
    test -s report.txt
    test -s memlat-demo.svg
    ../bin/memlat record --source faults --heap -- dd if=/dev/urandom of=/dev/null bs=1M count=1 conv=swab
    ../bin/memlat report --by object | grep 'allocated by'
    echo "installed from $1: ok"
}

git clone --quiet "$root" "$work/clone"
cd "$work/clone"
# Installing from the packages builds them, so they need not be built here too.
cargo package --workspace --locked --no-verify
version=$(cargo pkgid memlat | sed 's/.*[@#]//')
for crate in memlat memlat-analysis memlat-reports; do
    tar -xzf "$CARGO_TARGET_DIR/package/$crate-$version.crate" -C "$work"
    cmp LICENSE-MIT "$work/$crate-$version/LICENSE-MIT"
    cmp LICENSE-APACHE "$work/$crate-$version/LICENSE-APACHE"
done

cd "$work"
cargo install --git "file://$work/clone" --locked --root "$work/git" "$@" memlat
try git

cd "$work"
rm -rf clone
cargo install --path "memlat-$version" --root "$work/package" "$@" \
    --config "patch.crates-io.memlat-analysis.path='$work/memlat-analysis-$version'" \
    --config "patch.crates-io.memlat-reports.path='$work/memlat-reports-$version'"
try package
