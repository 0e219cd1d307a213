# shellcheck shell=bash
# Builds typescript/, for the commands that test, lint, pack and time it.

run_npm() {
    quietly npm --prefix "$root/typescript" "$@"
}

# npm writes its own copy of the lock file last, so a newer one means a whole installation.
install_node_modules() {
    install_packages nodejs:node npm:npm
    [[ $root/typescript/package-lock.json -ot $root/typescript/node_modules/.package-lock.json ]] && return
    say "installing the npm packages of typescript/"
    run_npm ci --include=dev --ignore-scripts --prefer-offline --no-audit --no-fund
}

build_typescript() {
    install_packages protobuf-compiler:protoc
    install_node_modules && run_npm run build
}
