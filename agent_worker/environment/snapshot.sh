# Runs inside the sandbox, as: bash -c SCRIPT - CACHE ACTION ARGUMENTS...
set -euo pipefail
cache=$1
shift
export PATH=/usr/local/bin:/usr/bin:/bin LC_ALL=C GIT_CONFIG_GLOBAL=/dev/null
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=safe.directory GIT_CONFIG_VALUE_0='*'
locks=$HOME/.treadle-locks
resumed=/tmp/.treadle-resumed

digest() { sha256sum -- "$@" 2>/dev/null </dev/null || true; }

mark_locks() { digest "$@" >"$locks"; }

mark_resumed() { touch "$resumed"; }

# due LOCK_FILES...; prints which scripts have to run.
due() {
    [ "$(digest "$@")" = "$(cat "$locks" 2>/dev/null)" ] || echo setup
    [ -e "$resumed" ] || echo resume
}

# pack LOCK_FILES...; standard input holds the secrets, one a line. Exits 3 if a file has one.
pack() {
    cat >/tmp/secrets
    git checkout -q -- . 2>/dev/null || true # Tasks get the commit's files, not the set-up's.
    mark_locks "$@"
    git ls-files -z --others --directory >"$cache/paths"
    if [ -s /tmp/secrets ]; then
        {
            sed -z 's|^|./|' "$cache/paths"
            printf '%s\0' "$HOME"
            # Where the set-up could change the system, that is kept too.
            if [ "$(id -u)" = 0 ]; then find / -xdev -type f -cnewer /tmp/.treadle-began ! -path '/tmp/*' -print0; fi
        } | xargs -0 grep -rlsFf /tmp/secrets >/tmp/leaks || true
        rm /tmp/secrets
        if [ -s /tmp/leaks ]; then head -5 /tmp/leaks && exit 3; fi
    fi
    # Exit code 1 is a file that changed while it was read.
    tar -cf "$cache/workspace.tar" --warning=none --null --verbatim-files-from -T "$cache/paths" || [ $? = 1 ]
    tar -cf "$cache/home.tar" --warning=none -C "$HOME" . || [ $? = 1 ]
    chmod a+r "$cache"/*
}

unpack() {
    local path
    tar -xf "$cache/home.tar" --no-same-owner --no-overwrite-dir -C "$HOME"
    mkdir -p "$HOME/.config/git"
    # What the set-up made is no change of the task's, whether or not the repository ignores it.
    while IFS= read -r -d '' path; do
        [ -e "$path" ] || printf '/%s\n' "$path" | sed 's/[][*?\\ ]/\\&/g'
    done <"$cache/paths" >>"$HOME/.config/git/ignore"
    # Never over a file that is part of the task's changes.
    git -c core.excludesFile="$HOME/.config/git/ignore" ls-files --others --exclude-standard >/tmp/own || true
    tar -xf "$cache/workspace.tar" --no-same-owner --no-overwrite-dir --anchored --no-wildcards -X /tmp/own
}

"$@"
