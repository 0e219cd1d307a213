# shellcheck shell=bash
# The tests that are too long for ./dev test, or need more than it installs.

command_test_debian() {
    install_packages "${build_packages[@]}" python3-pytest mmdebstrap
    if [[ ! -d $tools/debian ]]; then
        say "making a Debian root"
        quietly "$root/tests/debian/prepare" "$tools/debian"
    fi
    TRAPBOX_DEBIAN=$tools/debian run_suite tests/debian/packages.py "$@"
}

command_test_overlay() {
    export TRAPBOX_RANDOM_CALLS=${TRAPBOX_RANDOM_CALLS:-1000000}
    export TRAPBOX_MIXED_STEPS=${TRAPBOX_MIXED_STEPS:-1000000}
    command_test tests/overlay/test_{differential,mixed,damage,migration,apply_killed,git_groups}.py \
        tests/overlay/test_snapshots_{differential,killed}.py "$@"
}

command_test_network() {
    install_packages "${build_packages[@]}" python3-pytest curl nginx-light redis-server postgresql
    run_suite -s tests/network/daemons.py tests/network/scale.py "$@"
}

command_test_control() {
    install_packages "${build_packages[@]}" python3-pytest python3-protobuf time
    run_suite -s tests/control/scale.py "$@"
}

command_test_races() {
    command_setup
    TRAPBOX_RACE_ROUNDS=1000000 run_suite tests/isolation -k swapped "$@"
}

command_test_isolation() {
    export TRAPBOX_EVERY_SETTING=1
    command_test tests/isolation "$@"
}

command_test_defences() {
    command_setup
    cd "$root"
    "$python" -m pytest -v tests/isolation/defences.py "$@"
}

command_test_faults() {
    export TRAPBOX_FAULT_SITES=${TRAPBOX_FAULT_SITES:-all}
    command_test_sanitized tests/faults -rP "$@"
}

command_test_soak() {
    command_setup
    run_suite -s tests/faults/soak.py "$@"
}

command_test_sdk() {
    install_packages "${build_packages[@]}" "${test_packages[@]}" python3-distributed openssh-client openssh-server
    run_suite -s tests/sdk/slow.py tests/manual/test_examples.py "$@"
}

command_test_ptrace() {
    command_setup
    fetch_runsc
    TRAPBOX_TEST_TRAP=ptrace TRAPBOX_RUNSC=$tools/runsc \
        run_suite -n 2 tests/conformance tests/isolation tests/ptrace/gvisor.py "$@"
}

command_test_kernel() {
    install_packages "${build_packages[@]}" "${test_packages[@]}" qemu-system-x86 e2fsprogs
    quietly compile build trapbox
    if [[ ! -f $tools/kernel/vmlinuz ]]; then
        say "fetching the kernel"
        quietly "$root/tests/kernel/prepare" "$tools/kernel"
    fi
    "$root/tests/kernel/run" "$tools/kernel" "$root/build/trapbox" "$@"
}

command_fuzz() {
    local target targets=("$root"/tests/fuzz/corpus/*) status=0
    if [[ ${1-} == *[!0-9]* ]]; then
        [[ -f $root/tests/fuzz/targets/$1.c ]] || die "no fuzz target $1: there are ${targets[*]##*/}"
        targets=("$1")
        shift
    fi
    [[ ${1-600} =~ ^[1-9][0-9]*$ ]] || die "$1 is not a number of seconds"
    install_packages "${build_packages[@]}" libcmocka-dev clang libclang-rt-dev
    for target in "${targets[@]##*/}"; do
        quietly compile build-fuzz "fuzz-$target" -DCMAKE_C_COMPILER=clang -DTRAPBOX_SANITIZE=ON -DTRAPBOX_FUZZ=ON
        "$root/tests/fuzz/run" "$root/build-fuzz" "$target" "${1-600}" || status=1
    done
    return "$status"
}

command_coverage() {
    install_packages "${build_packages[@]}" "${test_packages[@]}" gcovr
    quietly compile build-coverage all -DCMAKE_BUILD_TYPE=Debug -DTRAPBOX_COVERAGE=ON
    "$root/tests/coverage/run" "$root/build-coverage" "$@"
}
