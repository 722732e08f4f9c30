# Completion for dbmbpf. Commands and options are read from the program's own --help.
# shellcheck shell=bash

_dbmbpf() {
    local program=${1/#\~/$HOME} current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} words=""

    # An equals sign is a word of its own.
    if [[ $current == = ]]; then
        current=""
    elif [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]}
    fi

    if ((COMP_CWORD == 1)) || [[ $previous == help ]]; then
        words=$("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
        ((COMP_CWORD > 1)) || words+=" help --help --version"
    elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
        [[ $previous != -- ]] || words=$(compgen -c -- "$current")
    elif [[ $current == -* ]]; then
        words=$("$program" help "${COMP_WORDS[1]}" 2>/dev/null | sed -n 's/^  \(-., \)\?\(--[a-z0-9-]*\).*/\2/p')
    elif [[ $previous == --modules ]]; then
        words="all annotated"
    elif [[ $previous == -p || $previous == --pid ]]; then
        words=$(cd /proc && echo [0-9]*)
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

# Anything else is completed as a file.
complete -o default -F _dbmbpf dbmbpf
