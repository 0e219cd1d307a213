# shellcheck shell=bash
# ./dev package.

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
    build_typescript
    quietly packaging/npm-pack build dist
    rm -rf build-wheel python/*.egg-info
    ls -1 dist/*
}
