#!/usr/bin/env bash
# package.sh BINARY OUT: packs a built memlat into the folder OUT. release.sh builds the binary and calls this.
set -euo pipefail
binary=$(realpath "$1")
mkdir -p "$2"
out=$(realpath "$2")
cd "$(dirname "$0")/.."

version=$("$binary" --version | cut -d' ' -f2)
summary="Memory-latency profiler and NUMA analyzer"
description="memlat finds the loads that are slow, says where their memory lives, and says what to change."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022

# Prints the licence of everything that the binary is linked from.
third_party_licences() {
    local used folder name licence file
    used=$(cargo tree --locked -p memlat --edges normal,no-proc-macro --prefix none --format '{p}' | cut -d' ' -f1,2)
    cargo metadata --locked --format-version 1 --filter-platform x86_64-unknown-linux-gnu |
        jq -r --arg used "$used" '.packages[]
            | select(.source and ("\(.name) v\(.version)" | IN($used | split("\n")[])))
            | [(.manifest_path | rtrimstr("/Cargo.toml")), "\(.name) \(.version)", .license] | @tsv' |
        while IFS=$'\t' read -r folder name licence; do
            printf '\n======== %s (%s) ========\n\n' "$name" "$licence"
            find "$folder" -maxdepth 2 -type f \( -iname 'licen[sc]e*' -o -iname 'notice*' \) | sort |
                while read -r file; do cat "$file"; done
        done
    printf '\n======== The GNU C Library (LGPL-2.1-or-later) ========\n\n'
    echo "It is linked statically and unchanged. Its source is at https://sourceware.org/glibc/."
    echo "To link memlat with another version, build it from its source with packaging/release.sh."
    find /usr/share/common-licenses/LGPL-2.1 /usr/share/licenses/glibc/COPYING.LIB -exec cat {} + 2>/dev/null || true
}

# The tree below a prefix such as /usr.
tree=$work/memlat-$version
share=$tree/share
install -D -m 755 "$binary" "$tree/bin/memlat"
mkdir -p "$share"/{man/man1,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d,doc/memlat/docs}
"$binary" man | gzip -9n >"$share/man/man1/memlat.1.gz"
"$binary" completions bash >"$share/bash-completion/completions/memlat"
"$binary" completions zsh >"$share/zsh/site-functions/_memlat"
"$binary" completions fish >"$share/fish/vendor_completions.d/memlat.fish"
install -m 644 README.md CHANGELOG.md LICENSE-MIT LICENSE-APACHE "$share/doc/memlat"
install -m 644 docs/*.md "$share/doc/memlat/docs"
third_party_licences >"$share/doc/memlat/THIRD-PARTY-LICENSES"

tarball=memlat-$version-x86_64-linux.tar.gz
tar --sort=name --owner=0 --group=0 --numeric-owner -czf "$out/$tarball" -C "$work" "memlat-$version"

deb=memlat_${version}_amd64.deb
mkdir -p "$work/deb/DEBIAN"
cp -r "$tree" "$work/deb/usr"
mv "$work/deb/usr/share/zsh/"{site-functions,vendor-completions}
cp LICENSE-MIT "$work/deb/usr/share/doc/memlat/copyright"
cat >"$work/deb/DEBIAN/control" <<CONTROL
Package: memlat
Version: $version
Architecture: amd64
Maintainer: The memlat project
Installed-Size: $(du -sk "$tree" | cut -f1)
Section: devel
Priority: optional
Description: $summary
 $description
CONTROL
# Older versions of dpkg cannot read zstd, which some newer ones choose by themselves.
dpkg-deb --root-owner-group -Zgzip --build "$work/deb" "$out/$deb" >/dev/null

rpm=memlat-$version-1.x86_64.rpm
cat >"$work/memlat.spec" <<SPEC
%global _binary_payload w9.gzdio
%global _build_id_links none
%global __os_install_post %{nil}
Name: memlat
Version: $version
Release: 1
Summary: $summary
License: (MIT OR Apache-2.0) AND LGPL-2.1-or-later
AutoReqProv: no

%description
$description

%install
mkdir -p %{buildroot}
cp -r "$tree" %{buildroot}/usr

%files
/usr/bin/memlat
/usr/share/man/man1/memlat.1.gz
/usr/share/bash-completion/completions/memlat
/usr/share/zsh/site-functions/_memlat
/usr/share/fish/vendor_completions.d/memlat.fish
%doc /usr/share/doc/memlat
SPEC
rpmbuild --quiet -bb --define "_topdir $work/rpm" --define "_buildhost localhost" "$work/memlat.spec"
cp "$work/rpm/RPMS/x86_64/$rpm" "$out"

cd "$out"
sha256sum "$tarball" "$deb" "$rpm" | tee SHA256SUMS
