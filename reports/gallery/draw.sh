#!/usr/bin/env bash
# Draws the gallery again. MEMLAT names the binary; the default is a fresh release build.
set -euo pipefail

gallery=$(cd "$(dirname "$0")" && pwd)
manifest=$gallery/../../Cargo.toml
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

memlat() {
  if [[ -n ${MEMLAT:-} ]]; then "$MEMLAT" "$@"; else cargo run -q --release --manifest-path "$manifest" -- "$@"; fi
}

cargo run -q --manifest-path "$manifest" -p memlat-fixtures --example solver
memlat plot solver.data -o histogram.svg
memlat plot solver-8-nodes.data -o histogram-8-nodes.svg
memlat plot solver.data --kind cdf --by level -o cdf.svg
memlat plot solver-8-nodes.data --kind matrix -o matrix.svg
memlat plot solver-8-nodes.data --kind matrix --color latency -o matrix-latency.svg
memlat plot solver.data --kind timeline -o timeline.svg
memlat plot solver.data --kind heatmap --interval 200ms -o heatmap.svg
memlat plot solver.data --kind heatmap --by mem-node -o heatmap-homes.svg
memlat plot solver.data --kind hotness -o hotness.svg
cc -O1 -g "$gallery/../../fixtures/programs/chase_then_sum.c" -o chase_then_sum
memlat record --source timer -g -- ./chase_then_sum
memlat plot --kind flamegraph -o flamegraph.svg
memlat diff solver.data solver-fixed.data --chart diff.svg -o /dev/null
cp ./*.svg "$gallery"
