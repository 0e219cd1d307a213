# shellcheck shell=bash
# Runs each cell that comes on stdin, as supervisor/cells/languages.h describes, and answers in the packets of
# supervisor/cells/packets.h. A cell shares this shell, so our names have a prefix, and we use only builtins.

exec {_trapbox_in}<&0 {_trapbox_out}>&1 {_trapbox_err}>&2 </dev/null
shopt -s expand_aliases
_trapbox_running='' _trapbox_options=''

# DESCRIPTOR KIND [PAYLOAD]
_trapbox_send() {
    local payload=${3-}
    builtin printf '\036%s%s%04x%s' "$_trapbox_marker" "$2" "${#payload}" "$payload" >&"$1"
}

_trapbox_read() {
    local LC_ALL=C IFS=' ' TMOUT=0 size
    builtin read -r -u "$_trapbox_in" size _trapbox_marker &&
        builtin read -r -u "$_trapbox_in" -N "$size" _trapbox_code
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

# Under `set -e` a failure ends the cell, and not the shell.
_trapbox_on_error() {
    local status=$?
    if [[ $- == *e* ]] && _trapbox_is_in_cell; then
        _trapbox_options+=' -e'
        set +e
        _trapbox_unwind "$status"
    fi
}

_trapbox_finish() {
    local status=${_trapbox_stopped:-$1} option
    _trapbox_running=''
    if [[ $_trapbox_stopped ]]; then
        trap - DEBUG
        shopt -u extdebug
        set +T
    fi
    # They are the cell's, and would act on our own commands.
    for option in e x v; do
        [[ $- != *"$option"* ]] || _trapbox_options+=" -$option"
        set +"$option"
    done
    exec {_trapbox_file}<&-
    if ((status)); then
        _trapbox_send "$_trapbox_out" X CommandFailed
        _trapbox_send "$_trapbox_out" V "exit status $status"
    fi
    _trapbox_send "$_trapbox_err" E
    _trapbox_send "$_trapbox_out" E
}

while _trapbox_read; do
    trap '! _trapbox_is_in_cell || _trapbox_unwind 130' INT
    [[ $(trap -p ERR) ]] || trap _trapbox_on_error ERR
    set -E
    # On the first line, so that messages give the cell's own line numbers.
    exec {_trapbox_file}<<<"${_trapbox_options:+set$_trapbox_options; }$_trapbox_code"
    _trapbox_running=yes _trapbox_stopped='' _trapbox_options=''
    # shellcheck disable=SC2043 # A stray `break` ends this loop, and not ours.
    for _ in once; do
        # shellcheck disable=SC1090
        source "/dev/fd/$_trapbox_file"
    done
    { _trapbox_finish "$?"; } 2>/dev/null
done
