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

# together FIRST SECOND: runs two commands at once, and fails if either does. The output of the
# second comes afterwards.
together() {
    local log second status=0
    log=$(mktemp)
    # A background command would ignore Ctrl-C.
    (trap - INT QUIT && "$2") &>"$log" &
    second=$!
    (trap - INT QUIT && "$1") &
    wait $! || status=$?
    wait "$second" || status=$?
    cat "$log" && rm "$log"
    return "$status"
}
