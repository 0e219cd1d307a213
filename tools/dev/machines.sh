# shellcheck shell=bash
# The suites that run under qemu-system, on a kernel of Debian's. tests/kernel has the machine.

arm_system=$tools/arm64-system
arm_system_packages=('?essential' mawk mount busybox-static procps acl attr strace gdb git gcc libc6-dev libcmocka0
    python3-pytest python3-pytest-xdist python3-psutil python3-protobuf python3-yaml python3-jsonschema
    libseccomp2 curl openssl musl-tools protobuf-c-compiler python3-pip python3-venv npm)

# fetch_kernel NAME ARCHITECTURE [RELEASE] puts the current linux-image-NAME in build-tools/kernel-NAME.
fetch_kernel() (
    [[ ! -f $tools/kernel-$1/vmlinuz ]] || return 0
    say "fetching linux-image-$1"
    use_private_apt "${@:2}"
    quietly apt-get download "$(apt-cache depends "linux-image-$1" | awk '$1 == "Depends:" && !seen++ { print $2 }')"
    quietly "$root/tests/kernel/prepare" "$tools/kernel-$1" ./*.deb
)

# run_on_arm KERNEL-NAME RELEASE [PYTEST-ARG...]
run_on_arm() {
    local tests=(tests/kernel/programs.py tests/conformance tests/isolation tests/overlay/test_readers.py
        tests/cli/test_{repeating,unfit_programs}.py tests/debugging/test_tools.py)
    install_packages "${test_packages[@]}" qemu-system-arm qemu-user:qemu-aarch64 e2fsprogs xz-utils
    say "building for arm64"
    compile_for_arm build-arm64 "trapbox $(basename -s .c "$root"/tests/unit/test_*.c | xargs)"
    fetch_kernel "$1" arm64 "$2"
    unpack_packages "$arm_system" "${arm_system_packages[@]}"
    [[ -f $arm_system/usr.img ]] || quietly "$root/tests/kernel/pack-system" "$arm_system"
    "$root/tests/kernel/run" "$tools/kernel-$1" "$arm_system" "$root/build-arm64" \
        -o "testpaths=${tests[*]}" --variants spread "${@:3}"
}

# The fast path's cache is emptied by the clock, so its share is counted where that keeps pace with the CPU.
# shellcheck disable=SC2120 # ./dev test gives it arguments
suite_arm-share() {
    TRAPBOX_COUNTED_CLOCK=1 run_on_arm arm64 '' tests/kernel/test_served_share.py -rP "$@"
}

suite_arm() {
    (($#)) || suite_arm-share
    run_on_arm arm64 '' "$@"
}

suite_arm-16k() {
    run_on_arm arm64-16k trixie "$@"
}

suite_kernel() {
    local architecture
    architecture=$(own_architecture)
    install_packages "${build_packages[@]}" "${test_packages[@]}" e2fsprogs xz-utils \
        "$([[ $architecture == amd64 ]] && echo qemu-system-x86 || echo qemu-system-arm)"
    quietly compile build trapbox
    fetch_kernel "$architecture" "$architecture"
    "$root/tests/kernel/run" "$tools/kernel-$architecture" / "$root/build" \
        -o 'testpaths=tests/conformance tests/isolation' --variants older-kernel "$@"
}

suite_arm-files() (
    command_package
    TRAPBOX_PACKAGES=$(mktemp -d)
    export TRAPBOX_PACKAGES
    trap 'rm -rf "$TRAPBOX_PACKAGES"' EXIT
    cp -r "$([[ -d dist/arm64 ]] && echo dist/arm64 || echo dist)" "$TRAPBOX_PACKAGES/arm64"
    quietly npm install --prefix "$TRAPBOX_PACKAGES" --no-save --no-audit --no-fund ./dist/*.tgz
    rm -r "$TRAPBOX_PACKAGES"/node_modules/{trapbox,.package-lock.json}
    run_on_arm arm64 '' tests/debian/on_arm.py "$@"
)
