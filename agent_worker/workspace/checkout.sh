# Runs inside the sandbox, as: bash -c SCRIPT - WORKSPACE STATE OBJECTS ACTION ARGUMENTS...
# Git works on a directory and an index of our own, so nothing done to .git matters.
set -euo pipefail
state=$2 objects=$3
chmod u+rwx "$1" "$state"
cd "$1"
shift 3
export HOME=/nonexistent PATH=/usr/local/bin:/usr/bin:/bin LC_ALL=C
export GIT_DIR=$state/git GIT_WORK_TREE=$PWD
empty_blob=e69de29bb2d1d6434b8b29ae775ad8c2e48c5391

# A repository that borrows the mirror's objects.
borrow() {
    (unset GIT_DIR GIT_WORK_TREE && git init -q --bare --template= "$1")
    echo "$objects" >"$1/objects/info/alternates"
}

# create TREE BASE BRANCH SHALLOW; on standard input, the refs, an empty line and a pack.
create() {
    local tree=$1 base=$2 branch=$3 shallow=$4
    borrow "$GIT_DIR"
    borrow .git
    sed '/^$/Q' >.git/packed-refs # On a file, sed leaves the rest to the next reader.
    if [ "$tree" != "$base" ]; then git index-pack --stdin >/dev/null; fi
    if [ -n "$tree" ]; then git read-tree --reset -u "$tree"; fi

    GIT_DIR=.git
    git config core.bare false
    mkdir -p .git/info .git/hooks
    if [ -n "$shallow" ]; then printf %s "$shallow" >.git/shallow; fi
    if [ "$branch" = HEAD ]; then
        echo "$base" >.git/HEAD
    else
        git symbolic-ref HEAD "refs/heads/$branch"
        if [ -n "$base" ]; then git update-ref HEAD "$base"; fi
    fi
    if [ -n "$base" ]; then
        # The index's file dates spare the first `git status` from reading every file.
        cp -p "$state/git/index" .git/index
        if [ "$tree" != "$base" ]; then git read-tree --reset "$base"; fi
    fi
}

# Git skips a folder that holds another repository, unless the index has a file in it.
open_nested_repositories() {
    local path found=yes
    while [ -n "$found" ]; do
        found=
        while IFS= read -r -d '' path; do
            if git update-index --add --replace --cacheinfo "100644,$empty_blob,$path.treadle"; then
                found=yes
            fi
        done < <(git ls-files -z --others --killed --exclude-standard | grep -az '/$')
    done
}

add_all() {
    open_nested_repositories
    git add --all --ignore-errors || [ $? = 1 ] # 1: a name that git refuses, such as ".GIT".
}

record() {
    local base=$1 tree
    add_all 2>"$state/log" || return
    if grep -q 'Permission denied' "$state/log"; then
        chmod -R u+rX . || true
        add_all || return
    fi
    tree=$(git write-tree) || return
    echo "$tree"
    # Trees, not commits, so that the cost does not depend on the length of history.
    printf '%s\n' "$tree" ${base:+"^$base^{tree}"} | git pack-objects -q --revs --stdout
}

# snapshot BASE; prints the tree's name on a line, then a pack of what the base lacks.
snapshot() {
    local base=$1
    if ! record "$base" >"$state/snapshot" 2>/dev/null; then
        # Our own directory is damaged, and can be made again.
        chmod -R u+rwX "$state"
        rm -rf "${state:?}"/*
        borrow "$GIT_DIR"
        if [ -n "$base" ]; then git read-tree "$base"; fi
        record "$base" >"$state/snapshot" || { cat "$state/log"; exit 1; }
    fi
    cat "$state/snapshot"
    rm "$state/snapshot"
}

"$@"
