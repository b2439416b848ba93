# shellcheck shell=bash disable=SC2034
# The name of the Debian package that `make dist` builds.

version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
architecture=$(dpkg --print-architecture)
dist=$PWD/target/dist
package=$dist/rucx_${version}_$architecture.deb
