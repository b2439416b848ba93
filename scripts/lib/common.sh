# shellcheck shell=bash
# Sourced by every script: strict mode, the repository root as working directory, and messages.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

say() { printf '%s\n' "$*" >&2; }

die() {
    say "${0##*/}: $*"
    exit 1
}

have() { command -v "$1" >/dev/null; }

# Lowers the priority of this shell and of all that it starts.
give_way() { renice -n 10 -p "$BASHPID" >/dev/null; }

# together FIRST OTHER...: runs commands at once, and fails if any does. The output of the others
# comes afterwards.
together() {
    local command logs=() others=() pid status=0
    for command in "${@:2}"; do
        logs+=("$(mktemp)")
        # A background command would ignore Ctrl-C.
        (trap - INT QUIT && "$command") &>"${logs[-1]}" &
        others+=($!)
    done
    (trap - INT QUIT && "$1") &
    for pid in $! "${others[@]}"; do wait "$pid" || status=$?; done
    cat "${logs[@]}" && rm "${logs[@]}"
    return "$status"
}
