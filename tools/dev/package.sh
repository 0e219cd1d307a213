# shellcheck shell=bash
# ./dev package.

packaging_packages=(python3-venv python3-setuptools-whl python3-wheel-whl binutils dpkg-dev file)

# pack BUILD-FOLDER DESTINATION
pack() {
    rm -rf build-wheel
    quietly cpack --config "$1/CPackConfig.cmake" -B build-wheel/cpack
    install -D -t "$2" -m 644 build-wheel/cpack/*.deb
    install -s --strip-program "$(<"$1/machine")-linux-gnu-strip" "$1/trapbox" "$2/trapbox"
    "$python" -m venv build-wheel/venv
    TRAPBOX_BUILD=$root/$1 quietly build-wheel/venv/bin/pip wheel --no-index \
        --find-links /usr/share/python-wheels --wheel-dir "$2" .
    quietly packaging/npm-pack "$1" "$2"
    rm -rf build-wheel python/*.egg-info
}

# This machine's files are at the top of dist/, so that a glob there finds one of each.
command_package() {
    install_packages "${build_packages[@]}" "${packaging_packages[@]}"
    quietly compile build trapbox
    build_typescript
    cd "$root"
    rm -rf dist
    umask 022
    pack build dist
    if [[ $(own_architecture) != arm64 ]] && have apt-get; then
        compile_for_arm build-arm64 trapbox
        pack build-arm64 dist/arm64
    fi
    find dist -type f | sort
}
