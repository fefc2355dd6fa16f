# The start-up file of a person's shell. It reads none from the home folder, which the agent can write.
#
# The shell reports each command and prompt in its output, where they keep their order with it.
# A report holds _treadle_key, so that a file or a program cannot print one by chance.

unset HISTFILE NO_COLOR
shopt -s checkwinsize cmdhist lithist
[[ $(type -P less) ]] && unset PAGER
[[ $(type -P editor vi) ]] && unset GIT_EDITOR
alias ls='ls --color=auto' grep='grep --color=auto'

_treadle_command() {
    local code=$? line
    line=$(HISTTIMEFORMAT= builtin history 1)
    line=${line:0:20000}
    line=${line//[$'\a\e\r']/?}
    builtin printf '\e]%s;command;%s;%s\a' "$_treadle_key" "$code" "${line//$'\n'/$'\x1e'}"
}

_treadle_prompt() {
    builtin printf '\e]%s;prompt;%s;\a' "$_treadle_key" "$?"
    # A script that was sourced may have changed these.
    unset HISTCONTROL HISTIGNORE
    HISTSIZE=1000
    PS0='$(_treadle_command)'
}

PROMPT_COMMAND=_treadle_prompt
PS1='\[\e[1;32m\]\w\[\e[0m\] $ '
