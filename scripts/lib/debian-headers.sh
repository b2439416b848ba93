# shellcheck shell=bash
# Open MPI's headers from Debian's archive. apt works in a directory of its own, as any user, and
# installs nothing.

# Prints the user's own Debian mirror. Labels are known only once apt has fetched its lists.
# shellcheck disable=SC2016
debian_mirror() {
    local codename targets=(apt-get indextargets --format '$(REPO_URI)')
    codename=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    { "${targets[@]}" 'Label: Debian' && "${targets[@]}" --no-release-info "Release: $codename" 'Component: main'; } | sed -n 1p
}

# private_apt ARGUMENT...: apt-get on the state in the current directory.
private_apt() {
    apt-get -qq -o "Dir::Etc::sourcelist=$PWD/sources.list" -o Dir::Etc::sourceparts=- -o "Dir::State::lists=$PWD/lists" \
        -o "Dir::Cache=$PWD" -o Dir::State::status=/dev/null -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none "$@" >&2
}

# open_archive deb|deb-src SUITE
open_archive() {
    local keyring=/usr/share/keyrings/debian-archive-keyring.gpg mirror
    have apt-get && [[ -e $keyring ]] && mirror=$(debian_mirror) && [[ $mirror ]] && mkdir -p lists/partial &&
        echo "$1 [signed-by=$keyring] $mirror $2 main" >sources.list && private_apt update
}

# These two take a suite, and leave their result in ./headers.
fetch_packages() {
    open_archive deb "$1" && private_apt download libopenmpi-dev libpmix-dev &&
        dpkg-deb -x libopenmpi-dev_*.deb root && dpkg-deb -x libpmix-dev_*.deb root && mkdir headers &&
        mv root/usr/lib/*/openmpi/include headers/openmpi && mv root/usr/lib/*/pmix2/include headers/pmix
}

# Debian 13's libopenmpi-dev leaves these out.
fetch_threads() {
    open_archive deb-src "$1" && private_apt source --tar-only openmpi && mkdir headers &&
        tar xf openmpi_*.orig.tar.xz -C headers --no-same-owner --strip-components=1 --wildcards '*/opal/mca/threads/pthreads/*.h'
}

# cached packages|threads SUITE DIRECTORY: fills DIRECTORY in one step, unless it is there.
cached() (
    [[ ! -d $3 ]] || return 0
    say "Fetching Open MPI's headers from Debian $2 into $3"
    mkdir -p "${3%/*}" && work=$(mktemp -d "$3.XXXXXX") || return
    trap 'rm -rf "$work"' EXIT
    # Another build may have finished first.
    cd "$work" && "fetch_$1" "$2" && { mv -T headers "$3" 2>/dev/null || [[ -d $3 ]]; }
)
