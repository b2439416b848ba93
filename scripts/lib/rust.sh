# shellcheck shell=bash
# Finding a Rust toolchain that can build the workspace.

rust_needed=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)

# Prints the first cargo that is new enough: on PATH, from rustup, or from a Debian package.
find_cargo() {
    local cargo version
    for cargo in "$(command -v cargo)" "${CARGO_HOME:-${HOME-}/.cargo}/bin/cargo" /usr/bin/cargo; do
        read -r _ version _ < <("$cargo" --version 2>/dev/null) || continue
        if printf '%s\n' "$rust_needed" "$version" | sort --check=quiet --version-sort; then
            printf '%s\n' "$cargo"
            return
        fi
    done
    return 1
}
