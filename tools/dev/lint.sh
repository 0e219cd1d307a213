# shellcheck shell=bash
# ./dev lint and format.

lint_packages=(libcmocka-dev clang-format clang-tidy shellcheck mypy)
ruff_package=ruff=0.16

# Debian 12 has no ruff.
find_ruff() {
    PATH=$tools/ruff/bin:$PATH
    have ruff
}

install_ruff() {
    find_ruff && return
    have micromamba || die "ruff is missing: put it, or micromamba, on PATH"
    say "installing ruff"
    quietly micromamba create -y -p "$tools/ruff" --override-channels -c conda-forge "$ruff_package"
}

# sources [FIND-TEST...] prints the project's files that match, each ended by a NUL.
sources() {
    find . \( -path './build*' -o -name node_modules -o -path ./typescript/dist -o -name '.?*' ! -name .ci \) \
        -prune -o -type f \( "$@" \) -print0
}

lint_c_format() {
    sources -name '*.[ch]' | xargs -0 clang-format --dry-run --Werror
}

# Test guests and benchmark programs are compiled where they are used, so CMake has no flags for them.
tidy_one() {
    if grep -qF "/${1#./}\"" build/tidy/compile_commands.json; then
        quietly clang-tidy --quiet -p build/tidy "$1"
    elif [[ $1 == */arch/aarch64/* && $HOSTTYPE != aarch64 ]]; then
        quietly clang-tidy --quiet "$1" -- -std=gnu17 -D_GNU_SOURCE -I . -I build/generated \
            --target=aarch64-linux-gnu --sysroot=build-tools/arm64-libraries
    elif [[ $1 != */arch/x86_64/* || $HOSTTYPE == x86_64 ]]; then
        quietly clang-tidy --quiet "$1" -- -std=gnu17 -D_GNU_SOURCE -I .
    fi
}

lint_c() {
    local gcc_only_flag=' -f(no-)?(analyzer|fixed|ipa|toplevel|tree)[^ "]*'
    mkdir -p build/tidy
    sed -E "s/$gcc_only_flag//g" build/compile_commands.json >build/tidy/compile_commands.json
    export -f tidy_one quietly
    # shellcheck disable=SC2016 # the inner shell expands $1
    sources -name '*.c' | xargs -0 -n 1 -P "$(nproc)" bash -c 'tidy_one "$1"' tidy
}

lint_layout() {
    "$python" tools/check_layout.py build
}

lint_python_format() {
    ruff format --quiet --diff
}

lint_python() {
    ruff check --quiet
}

lint_python_types() {
    sources -name '*.py' ! -path './tests/*' | xargs -0 "$python" -m mypy --strict --no-error-summary
}

lint_shell() {
    sources -executable | xargs -0 grep -lIZE '^#!/bin/(ba)?sh$' | xargs -0 shellcheck --external-sources --check-sourced
}

lint_typescript() {
    build_typescript && run_npm run lint
}

command_lint() {
    local check failed=()
    install_packages "${build_packages[@]}" "${lint_packages[@]}"
    install_ruff
    [[ $(own_architecture) == arm64 ]] || fetch_arm_libraries
    quietly compile build all # clang-tidy needs the generated headers
    cd "$root"
    for check in layout c_format python_format python python_types shell typescript c; do
        "lint_$check" || failed+=("$check")
    done
    ((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
}

command_format() {
    install_packages clang-format
    cd "$root"
    sources -name '*.[ch]' | xargs -0 clang-format -i
    install_node_modules
    run_npm run format
    if find_ruff; then
        ruff check --quiet --select I --fix-only
        ruff format --quiet
    else
        say "Python is left as it is: ruff is missing, and ./dev lint installs it"
    fi
}
