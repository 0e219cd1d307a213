# shellcheck shell=bash
# ./dev test, fuzz and coverage.

# The tests that are too long for a plain ./dev test, or need more than it installs. NAME runs suite_NAME.
list_suites() {
    cat <<'END'
sanitized  Run the usual tests under ASan and UBSan, in build-sanitized/
debian     Make a Debian root with mmdebstrap, and install packages in it, as a folder and as an image
images     Compare 500 random stacks of layers with what umoci unpacks, which needs root
overlay    Compare a million random steps on an overlay and on plain folders, with kills and damage
network    Run nginx, Redis and PostgreSQL inside; make 100,000 connections; give Go, Java and cargo a secret
control    Send a gigabyte through a long-lived sandbox, and run 10,000 commands in it
races      Run each race of the containment tests a million times
isolation  Run the containment tests in every combination of settings
defences   Take out each of several defences, and see a test fail
faults     Make each of the supervisor's calls fail in turn, under the sanitizers
soak       Run a mixed load with random kills for ten minutes, and 100 sandboxes at once
sdk        Run the Python package with 1 GB, 10,000 commands, 1,000 idle sandboxes, ssh and Dask
typescript Test the npm package and trapbox-mcp, also as installed from the tarball; needs npm's registry
repeating  Run a Go program 20 times under --seed and --clock
jobs       Run everyday jobs inside: pip, npm, compilers, apt, Chromium and more
ptrace     Run the conformance and isolation tests with --trap ptrace, and trapbox in gVisor
kernel     Run the conformance and isolation tests on Debian's own kernel, under qemu
arm        Run each conformance case and isolation attempt, and the unit tests, on 64-bit Arm under qemu
arm-share  The first part of that: count how much of a find and a grep the fast path serves there
arm-16k    The rest of it, on Debian 13's kernel with pages of 16 KiB
cross      Compile the product and those tests' programs for 64-bit Arm, with warnings as errors, and run nothing
packages   Install the binary, the .deb, the wheel and the source in a fresh Debian root; needs root
arm-files  Install Arm's binary, .deb, wheel and npm tarball in the machine of `arm`; needs npm's registry
END
}

command_test() {
    local first=${1-}
    if [[ $first == --list ]]; then
        list_suites
    elif list_suites | cut -d ' ' -f 1 | grep -xF -- "$first" >/dev/null; then
        "suite_$first" "${@:2}"
    elif [[ $first == -* || $first == */* || -e $root/$first ]]; then
        run_usual_tests "$@"
    else
        die "$first is neither a suite nor a path: ./dev test --list shows the suites"
    fi
}

# run_tests FOLDER [PYTEST-ARG...]
run_tests() {
    local folder=$root/$1
    shift
    cd "$root"
    ctest --test-dir "$folder" --output-on-failure --no-tests=error
    TRAPBOX=$folder/trapbox "$python" -m pytest -n 3 "$@" # many tests wait, so two would leave two cores partly idle
}

# run_suite PYTEST-ARG... builds only the binary, and runs no unit test.
run_suite() {
    quietly compile build trapbox
    cd "$root"
    "$python" -m pytest "$@"
}

run_usual_tests() {
    command_setup
    quietly compile build all
    run_tests build "$@"
}

suite_sanitized() {
    command_setup
    quietly compile build-sanitized all -DTRAPBOX_SANITIZE=ON
    # A report ends the process, with a status that no test expects.
    export ASAN_OPTIONS=exitcode=99${ASAN_OPTIONS:+:$ASAN_OPTIONS}
    export UBSAN_OPTIONS=exitcode=99:halt_on_error=1:print_stacktrace=1${UBSAN_OPTIONS:+:$UBSAN_OPTIONS}
    run_tests build-sanitized "$@"
}

suite_debian() {
    install_packages "${build_packages[@]}" python3-pytest mmdebstrap busybox-static musl-tools openssl \
        umoci skopeo zstd
    unpack_registry
    if [[ ! -d $tools/debian ]]; then
        say "making a Debian root"
        quietly "$root/tests/debian/prepare" "$tools/debian"
    fi
    TRAPBOX_DEBIAN=$tools/debian run_suite tests/debian/{packages,image}.py "$@"
}

suite_images() {
    export TRAPBOX_IMAGE_SEEDS=${TRAPBOX_IMAGE_SEEDS:-500}
    run_usual_tests tests/images/{test_differential,scale}.py "$@"
}

suite_overlay() {
    export TRAPBOX_RANDOM_CALLS=${TRAPBOX_RANDOM_CALLS:-1000000}
    export TRAPBOX_MIXED_STEPS=${TRAPBOX_MIXED_STEPS:-1000000}
    run_usual_tests tests/overlay/test_{differential,mixed,damage,migration,apply_killed,git_groups}.py \
        tests/overlay/test_snapshots_{differential,killed}.py "$@"
}

suite_network() {
    install_packages "${build_packages[@]}" python3-pytest curl nginx-light redis-server postgresql
    run_suite -s tests/network/{daemons,scale,heavy_clients}.py tests/gateway_process/test_rules.py "$@"
}

suite_control() {
    install_packages "${build_packages[@]}" python3-pytest python3-protobuf time
    run_suite -s tests/control/scale.py "$@"
}

suite_races() {
    command_setup
    TRAPBOX_RACE_ROUNDS=1000000 run_suite tests/isolation -k swapped "$@"
}

suite_isolation() {
    export TRAPBOX_EVERY_SETTING=1
    run_usual_tests tests/isolation "$@"
}

suite_defences() {
    command_setup
    cd "$root"
    "$python" -m pytest -v tests/isolation/defences.py "$@"
}

suite_faults() {
    export TRAPBOX_FAULT_SITES=${TRAPBOX_FAULT_SITES:-all}
    suite_sanitized tests/faults -rP "$@"
}

suite_soak() {
    command_setup
    run_suite -s tests/faults/soak.py "$@"
}

suite_sdk() {
    install_packages "${build_packages[@]}" "${test_packages[@]}" python3-distributed openssh-client openssh-server
    run_suite -s tests/sdk/{slow,crowd}.py tests/manual/test_examples.py "$@"
}

# Arguments are for `node --test`.
suite_typescript() {
    install_packages "${build_packages[@]}" python3-pandas python3-matplotlib git
    quietly compile build trapbox
    build_typescript
    cd "$root/typescript"
    TRAPBOX=$root/build/trapbox node --test --test-concurrency=2 --test-reporter=spec "$@" dist/test/*.test.js
}

suite_repeating() {
    install_packages "${build_packages[@]}" python3-pytest golang-go:go
    run_suite tests/cli/repeating_go.py "$@"
}

suite_ptrace() {
    command_setup
    fetch_runsc
    TRAPBOX_TEST_TRAP=ptrace TRAPBOX_RUNSC=$tools/runsc \
        run_suite -n 2 tests/conformance tests/isolation tests/ptrace/gvisor.py "$@"
}

suite_jobs() {
    install_packages "${build_packages[@]}" "${test_packages[@]}" "${job_packages[@]}"
    install_newer_software
    TRAPBOX_COMPAT_TOOLS=$tools/compat run_suite tests/compat/jobs.py "$@"
}

suite_packages() {
    ((EUID == 0)) || die "this suite enters a Debian root, so run it as root"
    install_packages python3-pytest mmdebstrap git groff-base zsh
    command_package
    mkdir -p "$tools"
    if [[ ! -f $tools/fresh-root.tar ]]; then
        say "making a Debian root"
        quietly mmdebstrap --variant=minbase --skip=output/dev --include=sudo bookworm "$tools/fresh-root.draft.tar"
        mv "$tools/fresh-root.draft.tar" "$tools/fresh-root.tar"
    fi
    TRAPBOX_FRESH_ROOT=$tools/fresh-root.tar TRAPBOX_PACKAGES=$root/dist \
        "$python" -m pytest -rP tests/manual/test_man_page.py tests/debian/{contents,installing}.py "$@"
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
    unpack_registry
    quietly compile build-coverage all -DCMAKE_BUILD_TYPE=Debug -DTRAPBOX_COVERAGE=ON
    "$root/tests/coverage/run" "$root/build-coverage" "$@"
}
