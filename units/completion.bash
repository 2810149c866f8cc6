# shellcheck shell=bash
# Completion for storvigil. Commands and options come from its help, and targets from the running agent.

_storvigil_targets() {
    "$1" status --all 2>/dev/null | sed -n -E 's/^([a-z-]+\.[A-Za-z0-9._@-]+)  .*/\1/p'
}

_storvigil() {
    local program=$1 current=$2 previous=$3 command='' words='' commands word help
    commands=$("$program" --help 2>/dev/null | sed -n -E 's/^  ([a-z][a-z-]*)  .*/\1/p')
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ -z $command && $'\n'$commands$'\n' == *$'\n'"$word"$'\n'* ]]; then command=$word; fi
    done
    help=$("$program" ${command:+"$command"} --help 2>/dev/null)

    if [[ $previous == --target ]]; then
        words=$(_storvigil_targets "$program")
    elif [[ $previous == --format ]]; then
        words='list json storage-config apiserver-arguments rook ceph.conf'
    elif [[ $previous == --* && $help == *"  $previous "[[:upper:]]* ]]; then
        [[ $help != *"  $previous FILE"* ]] || compopt -o default 2>/dev/null
    elif [[ $current == -* ]]; then
        words=$(sed -n -E 's/^  (--[a-z-]+).*/\1/p' <<<"$help")
    elif [[ $command == chown && " ${COMP_WORDS[*]}" == *" --owner"* ]]; then
        compopt -o default 2>/dev/null
    elif [[ $command == maintenance && " ${COMP_WORDS[*]:1:COMP_CWORD-1} " != *" "o[nf]*" "* ]]; then
        words='on off'
    else
        case $command in
        '') words=$commands ;;
        endpoints) words='etcd ceph' ;;
        status | check | wait | chown | forget | maintenance) words=$(_storvigil_targets "$program") ;;
        esac
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -F _storvigil storvigil
