# shellcheck shell=bash
# The licences of the crates that go into what is shipped.

# linked_crates CARGO-OPTION...: prints `NAME vVERSION LICENCE` for each crate from a registry whose code is in those packages.
linked_crates() {
    scripts/cargo tree --locked --edges normal,no-proc-macro --prefix none --format '{p} {l}' "$@" |
        sed '/^rucx/d; /^$/d; s/ (\*)$//; s/ $/ see its notice/' | sort -u
}

# The crates' licences ask that their notices go with every binary.
crate_notices() {
    local manifests name release manifest file
    manifests=$(scripts/cargo metadata --locked --format-version 1 --filter-platform "$(rust_host)" |
        grep -o '"manifest_path":"[^"]*"' | cut -d '"' -f 4)
    while read -r name release _; do
        manifest=$(grep -F "/$name-${release#v}/Cargo.toml" <<<"$manifests") || die "found no source of the crate $name"
        find "${manifest%/*}" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'copyright*' \) |
            sort | while read -r file; do
            printf '\n======== %s %s: %s\n\n' "$name" "$release" "${file##*/}"
            cat -- "$file"
        done
    done
}

rust_host() { scripts/cargo --version --verbose | sed -n 's/^host: //p'; }
