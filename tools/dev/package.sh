# shellcheck shell=bash
# ./dev package and test-packages.

packaging_packages=(python3-venv python3-setuptools-whl python3-wheel-whl binutils dpkg-dev file)

command_package() {
    install_packages "${build_packages[@]}" "${packaging_packages[@]}"
    quietly compile build trapbox
    cd "$root"
    rm -rf dist build-wheel
    umask 022
    quietly cpack --config build/CPackConfig.cmake -B build-wheel/cpack
    install -D -t dist -m 644 build-wheel/cpack/*.deb
    install -s build/trapbox dist/trapbox
    "$python" -m venv build-wheel/venv
    TRAPBOX_BUILD=$root/build quietly build-wheel/venv/bin/pip wheel --no-index \
        --find-links /usr/share/python-wheels --wheel-dir dist .
    rm -rf build-wheel python/*.egg-info
    ls -1 dist/*
}

command_test_packages() {
    ((EUID == 0)) || die "test-packages enters a Debian root, so run it as root"
    install_packages python3-pytest mmdebstrap git groff-base zsh
    command_package
    mkdir -p "$tools"
    if [[ ! -f $tools/fresh-root.tar ]]; then
        say "making a Debian root"
        quietly mmdebstrap --variant=minbase --skip=output/dev --include=sudo bookworm "$tools/fresh-root.draft.tar"
        mv "$tools/fresh-root.draft.tar" "$tools/fresh-root.tar"
    fi
    TRAPBOX_FRESH_ROOT=$tools/fresh-root.tar TRAPBOX_PACKAGES=$root/dist \
        "$python" -m pytest -rP tests/manual/test_man_page.py tests/debian/installing.py "$@"
}
