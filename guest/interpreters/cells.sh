# shellcheck shell=bash
# Runs each cell that comes on stdin, as supervisor/cells/languages.h describes, and answers in the packets of
# supervisor/cells/packets.h. A cell shares this shell, so our names have a prefix, and we use only builtins.

_trapbox_set_up() {
    # Scripts choose low numbers for their own descriptors, and 200 for a lock.
    local top
    top=$(ulimit -n)
    [[ $top != unlimited && $top -lt 250 ]] || top=250
    _trapbox_in=$((top - 1)) _trapbox_out=$((top - 2)) _trapbox_err=$((top - 3)) _trapbox_file=$((top - 4))
    eval "exec $_trapbox_in<&0 $_trapbox_out>&1 $_trapbox_err>&2 </dev/null"
    shopt -s expand_aliases
    _trapbox_running='' _trapbox_options='' _trapbox_stays=''
}

# DESCRIPTOR KIND [PAYLOAD]
_trapbox_send() {
    local payload=${3-}
    builtin printf '\036%s%s%04x%s' "$_trapbox_marker" "$2" "${#payload}" "$payload" >&"$1"
}

_trapbox_read() {
    local LC_ALL=C IFS=' ' TMOUT=0 size part
    builtin read -r -u "$_trapbox_in" size _trapbox_marker || return
    IFS= builtin read -r -u "$_trapbox_in" -d '' -n "$size" _trapbox_code || return
    for ((size -= ${#_trapbox_code}; size--; size -= ${#part})); do
        _trapbox_code='builtin echo "bash: a cell cannot have a NUL in it" >&2; (exit 2)'
        IFS= builtin read -r -u "$_trapbox_in" -d '' -n "$size" part || return
    done
}

_trapbox_is_in_cell() {
    local IFS=' '
    [[ $_trapbox_running && $BASHPID == "$$" && ${FUNCNAME[*]} == *" source"* ]]
}

# With extdebug, a DEBUG trap that fails with 2 returns from the function or the cell that it is in.
_trapbox_skip() {
    ! _trapbox_is_in_cell || return 2
}

# STATUS
_trapbox_unwind() {
    _trapbox_stopped=${_trapbox_stopped:-$1}
    shopt -s extdebug
    trap _trapbox_skip DEBUG
}

exit() {
    local status=${1:-$?}
    _trapbox_is_in_cell || builtin exit "$status"
    _trapbox_unwind "$((status & 255))"
}

# Under `set -e` a failure ends the cell, and not the shell.
_trapbox_on_error() {
    local status=$?
    if [[ $- == *e* ]] && _trapbox_is_in_cell; then
        _trapbox_options+=' -e'
        set +e
        _trapbox_unwind "$status"
    fi
}

# They are the cell's, and would act on our own commands.
_trapbox_take_options() {
    local option
    for option in e x v; do
        [[ $- != *"$option"* ]] || _trapbox_options+=" -$option"
        set +"$option"
    done
}

_trapbox_finish() {
    local status=${_trapbox_stopped:-$1}
    _trapbox_running=''
    if [[ $_trapbox_stopped ]]; then
        trap - DEBUG
        shopt -u extdebug
        set +T
    fi
    _trapbox_take_options
    if ((status)); then
        _trapbox_send "$_trapbox_out" X CommandFailed
        _trapbox_send "$_trapbox_out" V "exit status $status"
    fi
    _trapbox_send "$_trapbox_err" E
    _trapbox_send "$_trapbox_out" E
}

_trapbox_describe_shell() {
    local IFS=$'\n' name
    set -f
    for name in $(compgen -v); do
        case $name in
        BASH* | _ | name | DIRSTACK | EPOCH* | EUID | FUNCNAME | GROUPS | HISTCMD | IFS | LINENO | PIPESTATUS) ;;
        PPID | RANDOM | SHELLOPTS | SRANDOM | UID) ;;
        *) declare -p "$name" ;;
        esac
    done
}

# Nothing stops bash once it is on its way out, as after an unset variable under `set -u`. So a new
# one takes over this process, with its descriptors and children, and is told all else.
_trapbox_on_exit() {
    _trapbox_stopped=${_trapbox_stopped:-$?}
    [[ $_trapbox_running ]] || return
    _trapbox_take_options
    _trapbox_stays=''
    eval "exec </dev/null >&$_trapbox_out 2>&$_trapbox_err $_trapbox_file"'<<<"$(
        shopt -p; set +o; declare -f; alias -p; declare -p name IFS 2>/dev/null; _trapbox_describe_shell)"'
    SHLVL=$((${SHLVL-1} - 1)) exec "$BASH" -c "source /dev/fd/$_trapbox_file; _trapbox_finish; eval \"\$_trapbox_loop\""
}

# In no function, or what a cell declares would be local.
# shellcheck disable=SC2016
_trapbox_loop='while _trapbox_read; do
    trap "! _trapbox_is_in_cell || _trapbox_unwind 130" INT
    [[ $(trap -p ERR) ]] || trap _trapbox_on_error ERR
    [[ $_trapbox_stays ]] || trap "{ _trapbox_on_exit; } 2>/dev/null" EXIT
    _trapbox_stays=yes
    set -E
    # On the first line, so that messages give the line numbers of the cell.
    _trapbox_code=${_trapbox_options:+set$_trapbox_options; }$_trapbox_code
    eval "exec $_trapbox_file<<<\"\$_trapbox_code\""
    _trapbox_running=yes _trapbox_stopped="" _trapbox_options=""
    # A stray `break` ends this loop, and not ours.
    for _ in once; do
        source "/dev/fd/$_trapbox_file"
    done
    { _trapbox_finish "$?"; } 2>/dev/null
done'

_trapbox_set_up
eval "$_trapbox_loop"
