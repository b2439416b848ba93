# shellcheck shell=bash disable=SC2034
# The name of the Debian package that `make dist` builds.

version=$(scripts/version package)
architecture=$(dpkg --print-architecture)
dist=$PWD/target/dist
package=$dist/rucx_${version}_$architecture.deb
