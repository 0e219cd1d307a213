# shellcheck shell=bash
# ./dev bench, bench-gateway, bench-typescript, plot and overshoot.

bench_packages=(git bubblewrap:bwrap proot:proot golang-go:go ripgrep:rg busybox-static python3-venv
    nodejs:node npm:npm umoci skopeo)

# Debian 12's own runsc predates systrap, gVisor's fastest platform without KVM.
fetch_runsc() (
    [[ ! -x $tools/runsc ]] || return 0
    say "fetching runsc"
    use_private_apt "$(own_architecture)" trixie &&
        quietly apt-get download runsc && dpkg-deb -x runsc_*.deb . && install -D usr/bin/runsc "$tools/runsc"
)

command_bench() {
    install_packages "${build_packages[@]}" "${bench_packages[@]}"
    fetch_runsc || say "going on without runsc"
    quietly compile build trapbox
    PYTHONPATH=$root exec "$python" -P -m bench --trapbox "$root/build/trapbox" --runsc "$tools/runsc" "$@"
}

command_plot() {
    install_packages python3-matplotlib
    PYTHONPATH=$root exec "$python" -P -m bench.plot "$@"
}

command_overshoot() {
    install_packages "${build_packages[@]}"
    quietly compile build trapbox
    PYTHONPATH=$root exec "$python" -P -m bench.limits --trapbox "$root/build/trapbox" "$@"
}

command_bench-gateway() {
    install_packages "${build_packages[@]}" openssl nginx-light mitmproxy:mitmdump
    quietly compile build trapbox
    PYTHONPATH=$root exec "$python" -P -m bench.gateway "$@"
}

command_bench-typescript() {
    install_packages "${build_packages[@]}"
    quietly compile build trapbox
    build_typescript
    TRAPBOX=$root/build/trapbox exec node "$root/typescript/dist/bench/calls.js" "$@"
}
