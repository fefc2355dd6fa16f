# Runs before an environment's setup or resume script. If $_treadle_path_file names a file, that
# file receives the script's PATH.
#
# `curl ... | bash` must fail when curl does. With pipefail for the whole script, `yes | installer`
# and `grep ... | wc -l` would fail too. So it is on only for a pipe that feeds an interpreter its
# program. Bash runs the DEBUG trap before each command of a pipeline, and reads the option after
# the last one has started.
#
# `bash -c "$(curl ...)"`, `eval "$(...)"` and `source <(...)` must fail too, but Bash drops the
# status of a substitution. So one that fails ends its output with a line that fails. Files that the
# script sources, such as nvm's, were not written for that and are left alone.

_treadle_path='' _treadle_pipefail='' _treadle_source='' _treadle_depth=0 _treadle_undo=''

# Says whether the next command is an interpreter that takes its program from standard input. If it
# takes it from a substitution instead, notes how that begins.
_treadle_reads_program() {
    local rest="${BASH_COMMAND:0:1000} " word interpreter=''
    _treadle_source=''
    while [[ $rest ]]; do
        word=${rest%% *} rest=${rest#* }
        if [[ ! $interpreter ]]; then
            case ${word##*/} in
                sh | bash | dash | zsh | python | python[23]* | node | ruby | perl | php) interpreter=yes ;;
                eval | source | .) interpreter=yes ;;
                *) [[ $word == @(sudo|env|-*|*=*) ]] || return 1 ;;
            esac
        elif [[ $word == ?(\")@(\$\(|\<\(|\`)* ]]; then
            [[ -f ${BASH_SOURCE[2]-} ]] && return 1
            _treadle_source="${word#*[(\`]} $rest" _treadle_depth=$((BASH_SUBSHELL + 1))
            return 1
        elif [[ $word == @(\<|\<\<\<) ]]; then
            continue
        elif [[ $word == @(-|--|-*([a-z])s*([a-z])|?([0-9&])\>*) ]]; then
            return 0
        elif [[ $word != -* ]]; then
            return 1
        fi
    done
    [[ $interpreter ]]
}

# Runs in a substitution that prints a program, as it ends.
_treadle_pass_on() {
    (($1 == 0)) || printf '\n(exit %d)\n' "$1"
}

# A substitution of one command becomes that command, and runs no EXIT trap, unless it inherits an
# ERR trap. Takes the script's own, if it has one.
_treadle_keep_subshell() {
    [[ -o errtrace ]] || { set -E; _treadle_undo+=' option'; }
    [[ $1 ]] || { trap ': "$_"' ERR; _treadle_undo+=' trap'; }
}

# Fails if the command takes its program from a substitution.
_treadle_before_command() {
    [[ $_treadle_undo != *trap* ]] || trap - ERR
    [[ $_treadle_undo != *option* ]] || set +E
    _treadle_undo=''
    if ((BASH_SUBSHELL == _treadle_depth)) && [[ $_treadle_source == *( )"${BASH_COMMAND%% *}"* ]]; then
        trap - ERR
        case $BASH_COMMAND in
            curl\ * | wget\ *) set -o pipefail ;;&
            grep\ *) ;; # It fails when it finds nothing.
            *) trap '{ _treadle_pass_on $?; } 2>/dev/null' EXIT ;;
        esac
    fi
    if _treadle_reads_program; then
        if [[ ! -o pipefail ]]; then
            set -o pipefail
            _treadle_pipefail=on
        fi
    elif [[ $_treadle_pipefail && $BASH_COMMAND != tee\ * ]]; then
        set +o pipefail
        _treadle_pipefail=''
    fi
    # Written as it changes, because the script may end with `exec` or set its own EXIT trap.
    if [[ $_treadle_path_file && $BASHPID == "$$" && ${PATH-} != "$_treadle_path" ]]; then
        _treadle_path=${PATH-}
        printf %s "$_treadle_path" >|"$_treadle_path_file" || :
    fi
    [[ ! $_treadle_source ]]
}

set -o functrace
# One more command, so that a change by the script's last one is seen.
trap '{ :; } 2>/dev/null' EXIT
# The argument keeps $_ as it was, and the redirection keeps all this out of `set -x`.
trap '{ _treadle_before_command "$_" || _treadle_keep_subshell "$(trap -p ERR)" "$_"; } 2>/dev/null' DEBUG
