# Runs inside the sandbox, as: bash -c SCRIPT - WORKSPACE STATE OBJECTS ACTION ARGUMENTS...
# Git works on a directory and an index of our own, so nothing done to .git matters.
set -euo pipefail
state=$2 objects=$3
chmod -f u+rwx "$1" "$state" || true # The workspace can be mounted read-only.
cd "$1"
shift 3
export HOME=/nonexistent PATH=/usr/local/bin:/usr/bin:/bin LC_ALL=C
export GIT_DIR=$state/git GIT_WORK_TREE=$PWD
attributes=$GIT_DIR/info/attributes
# What an environment's scripts made, and nobody has changed since, is no part of a snapshot.
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.excludesFile GIT_CONFIG_VALUE_0=$state/ignore
lfs=$PWD/.git/lfs
# Our own LFS filter comes with each run, so it too is safe from what is done to .git.
export GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_1=filter.lfs.process
export GIT_CONFIG_VALUE_1="python3 -ISc \"\$LFS_FILTER\" $lfs/objects $objects"
empty_blob=e69de29bb2d1d6434b8b29ae775ad8c2e48c5391

# A repository that borrows the mirror's objects. Written out, since `git init` takes longer.
borrow() {
    mkdir -p "$1"/{objects/{info,pack},refs/{heads,tags},info,hooks}
    echo 'ref: refs/heads/main' >"$1/HEAD"
    printf '[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n' >"$1/config"
    echo "$objects" >"$1/objects/info/alternates"
}

# On standard input, pieces of files: a line with the size and the path, then the bytes.
receive() {
    local size path
    while read -r size path; do
        mkdir -p "${path%/*}"
        head -c "$size" >>"$path"
    done
}

# So that the agent's git, too, takes an LFS file's content for its pointer.
use_lfs_filter() {
    hash python3
    printf '[filter "lfs"]\n\tprocess = %s\n' "${BASH_CMDS[python3]} -IS $lfs/filter.py $lfs/objects" >>.git/config
}

# create TREE BASE BRANCH SHALLOW; on standard input, the refs, an empty line and a pack.
create() {
    local tree=$1 base=$2 branch=$3 shallow=$4
    borrow "$GIT_DIR"
    borrow .git
    sed '/^$/Q' >.git/packed-refs # On a file, sed leaves the rest to the next reader.
    if [ "$tree" != "$base" ]; then git index-pack --stdin >/dev/null; fi
    if [ -n "$tree" ]; then git -c checkout.workers=0 read-tree --reset -u "$tree"; fi
    if [ "$tree" != "$base" ]; then git read-tree --reset "${base:---empty}"; fi

    GIT_DIR=.git
    mkdir -p "$lfs"
    printf %s "$LFS_FILTER" >"$lfs/filter.py"
    use_lfs_filter
    if [ -n "$shallow" ]; then printf %s "$shallow" >.git/shallow; fi
    if [ "$branch" = HEAD ]; then
        echo "$base" >.git/HEAD
    else
        git symbolic-ref HEAD "refs/heads/$branch"
        if [ -n "$base" ]; then git update-ref HEAD "$base"; fi
    fi
    # The index's file dates spare the first `git status` from reading every file.
    if [ -n "$base" ]; then cp -p "$state/git/index" .git/index; fi
}

# add_submodule PACK PARENT PATH NAME URL COMMIT SHALLOW
add_submodule() {
    local pack=$1 parent=$2 path=$3 name=$4 url=$5 commit=$6 shallow=$7
    unset GIT_DIR GIT_WORK_TREE
    cd "$parent"
    git config "submodule.$name.url" "$url"
    cd "./$path"
    git init -q --template=
    git index-pack --stdin <"$pack" >/dev/null
    rm "$pack"
    if [ -n "$shallow" ]; then printf %s "$shallow" >.git/shallow; fi
    echo "$commit" >.git/HEAD
    git read-tree --reset -u HEAD
    use_lfs_filter
}

# move_head COMMIT; on standard input, a pack with that commit. The files stay as they are.
move_head() {
    unset GIT_DIR GIT_WORK_TREE
    export GIT_CONFIG_COUNT=1
    git index-pack --stdin >/dev/null
    git reset -q "$1"
}

# is_untouched PATH COMMIT
is_untouched() (
    cd "./$1" || return 0 # That it is gone shows in the diff.
    if [ ! -e .git ]; then [ -z "$(ls -A)" ]; return; fi
    unset GIT_DIR GIT_WORK_TREE
    export GIT_CONFIG_COUNT=1 GIT_OPTIONAL_LOCKS=0
    [ "$(git rev-parse HEAD)" = "$2" ] && [ -z "$(git status --porcelain -unormal || echo failed)" ]
)

# changed_submodules BASE; prints their paths, each ended by NUL.
changed_submodules() {
    local entry path
    git ls-tree -r -z "$1" | { grep -az '^160000' || true; } | while IFS= read -r -d '' entry; do
        path=${entry#*$'\t'}
        is_untouched "$path" "${entry:14:40}" 2>/dev/null || printf '%s\0' "$path"
    done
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

# Our index always holds the base. Each snapshot works on a copy, so none depends on an earlier one.
start_from_base() {
    unset GIT_INDEX_FILE
    mkdir -p "$GIT_DIR/info"
    echo '* -text -eol -ident -working-tree-encoding' >"$attributes"
    git update-index -q --refresh >/dev/null || [ $? = 1 ] || return
    rm -f "$state/index"
    if [ -e "$GIT_DIR/index" ]; then cp -p "$GIT_DIR/index" "$state/index"; fi
    export GIT_INDEX_FILE=$state/index
    # A file with the base's very bytes is unchanged, even if .gitattributes would convert it.
    comm -z -23 <(git ls-files -z) <(git ls-files -z --modified) |
        git update-index -z --assume-unchanged --stdin || return
    : >"$attributes"
}

add_all() {
    local name
    start_from_base || return
    open_nested_repositories
    # Exit code 1 is a name that git refuses, such as ".GIT".
    until git add --all --ignore-errors 2>"$state/log" || [ $? = 1 ]; do
        # A file that is not in the encoding that .gitattributes states is taken as it is.
        name=$(sed -nE "s/^fatal: (BOM is \w+ in|failed to encode) '(.*)' (if|from) .*/\2/p" "$state/log")
        if [ -z "$name" ] || grep -qF "\"/$name\"" "$attributes"; then return 1; fi
        echo "\"/$name\" -working-tree-encoding" >>"$attributes"
    done
}

record() {
    local base=$1 tree
    add_all || return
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
        unset GIT_INDEX_FILE
        borrow "$GIT_DIR"
        if [ -n "$base" ]; then git read-tree "$base"; fi
        record "$base" >"$state/snapshot" 2>/dev/null || { cat "$state/log"; exit 1; }
    fi
    cat "$state/snapshot"
    rm "$state/snapshot"
}

"$@"
