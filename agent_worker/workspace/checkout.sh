# Runs inside the sandbox, as: bash -c SCRIPT - WORKSPACE STATE OBJECTS ACTION ARGUMENTS...
# Beside the agent's .git there is one of our own in STATE, whose index always holds the base.
set -euo pipefail
state=$2 objects=$3
cd "$1"
shift 3
export HOME=/nonexistent PATH=/usr/local/bin:/usr/bin:/bin LC_ALL=C
export GIT_DIR=$state/git GIT_WORK_TREE=$PWD
incoming=$state/incoming.pack lfs=$PWD/.git/lfs
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=filter.lfs.process
export GIT_CONFIG_VALUE_0="python3 -ISc \"\$LFS_FILTER\" $lfs/objects $objects"

# Both repositories borrow the mirror's objects. Written out, since `git init` takes longer.
make_repositories() {
    local folder
    mkdir -p {"$GIT_DIR",.git}/{objects/{info,pack},refs/{heads,tags},info,hooks,lfs}
    for folder in "$GIT_DIR" .git; do
        echo 'ref: refs/heads/main' >"$folder/HEAD"
        printf '[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n' >"$folder/config"
        echo "$objects" >"$folder/objects/info/alternates"
    done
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

take_incoming_pack() {
    GIT_DIR=.git git index-pack --stdin <"$incoming" >/dev/null
    rm "$incoming"
}

# Only the reflog would know of commits that HEAD leaves behind, and no checkpoint holds that.
name_abandoned_commits() {
    cat >.git/hooks/post-checkout <<'HOOK'
#!/bin/sh
left=$(git rev-list -1 "$1" --not "$2" --glob='refs/*' 2>/dev/null)
[ -n "$left" ] || exit 0
name=detached-$(git rev-parse --short "$left")
git branch "$name" "$left" && echo "The commits that you left are on the new branch $name."
HOOK
    chmod +x .git/hooks/post-checkout
}

# Git leaves a file alone that a mounted setup has with the same content. With the setup's date,
# it would pass for the setup's, and drop out of the diff.
date_added_files() {
    git diff-tree -r -z --name-only --diff-filter=A "${1:-$(git hash-object -t tree /dev/null)}" "$2" |
        xargs -0r touch -ch --
}

# create TREE BASE BRANCH SHALLOW; on standard input, the refs.
create() {
    local tree=$1 base=$2 branch=$3 shallow=$4
    make_repositories
    cat >.git/packed-refs
    if [ -e "$incoming" ]; then take_incoming_pack; fi
    export GIT_ALTERNATE_OBJECT_DIRECTORIES=$PWD/.git/objects
    if [ -n "$tree" ]; then git -c checkout.workers=0 read-tree --reset -u "$tree"; fi
    if [ "$tree" != "$base" ]; then date_added_files "$base" "$tree"; fi
    if [ -z "$base" ]; then
        git read-tree --empty
    elif [ "$tree" != "$base" ]; then
        git read-tree --reset "$base"
    fi

    GIT_DIR=.git
    printf %s "$LFS_FILTER" >"$lfs/filter.py"
    use_lfs_filter
    name_abandoned_commits
    if [ -n "$shallow" ]; then printf %s "$shallow" >.git/shallow; fi
    if [ "$branch" = HEAD ]; then
        echo "$base" >.git/HEAD
    else
        echo "ref: refs/heads/$branch" >.git/HEAD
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
    # A snapshot tells the agent's commits from the remote's by the remote's refs.
    git update-ref refs/remotes/origin/pinned HEAD
    git read-tree --reset -u HEAD
    mkdir -p .git/hooks
    use_lfs_filter
    name_abandoned_commits
}

# move_head COMMIT [SUBMODULE COMMIT]...; the files stay as they are.
move_head() {
    take_incoming_pack
    unset GIT_DIR GIT_WORK_TREE GIT_CONFIG_COUNT
    git reset -q "$1"
    shift
    while [ $# -gt 0 ]; do
        git -C "./$1" reset -q "$2"
        shift 2
    done
}

"$@"
