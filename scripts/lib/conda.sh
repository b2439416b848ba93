# shellcheck shell=bash
# Packages from conda-forge, each in an environment of its own.

# conda_install DIRECTORY PACKAGE=VERSION ADVICE: does nothing the second time. ADVICE is for a machine without conda.
# An environment holds its own path, so it cannot be made elsewhere and moved.
conda_install() {
    local home=$1 package=$2 tool
    mkdir -p -- "${home%/*}"
    {
        flock 9
        [[ ! -e $home/complete ]] || return 0
        for tool in micromamba mamba conda; do
            have "$tool" || continue
            say "Installing conda-forge's $package into $home with $tool"
            rm -rf -- "$home"
            "$tool" create --yes --quiet --prefix "$home" --override-channels --channel conda-forge "$package" >&2 9>&- ||
                die "$tool could not install $package"
            : >"$home/complete"
            return
        done
    } 9>"$home.lock"
    die "installing conda-forge's $package takes micromamba, mamba or conda, and none is on PATH; $3"
}
