# shellcheck shell=bash
# Installs Debian packages. PACKAGE:PROGRAM is satisfied by any PROGRAM on PATH, so a toolchain of the user's own
# is left alone.

library_packages=(libc6-dev libseccomp-dev libcap-dev liburing-dev libprotobuf-c-dev uthash-dev libjansson-dev
    libc-ares-dev libyaml-dev nettle-dev zlib1g-dev libarchive-dev libzstd-dev libssl-dev libnghttp2-dev)
build_packages=(gcc make cmake protobuf-c-compiler node-llhttp python3 "${library_packages[@]}")
test_packages=(libcmocka-dev python3-pytest python3-pytest-xdist python3-venv busybox-static git procps
    python3-psutil acl attr strace vim less bsdutils util-linux nodejs:node golang-go:go default-jdk-headless:java
    python3-jsonschema python3-protobuf python3-yaml python3-pip curl openssl npm:npm protobuf-compiler
    python3-matplotlib groff-base zsh mypy musl-tools umoci skopeo zstd python3-h2 python3-grpcio
    gdb ipython3 python3-pandas)

missing_packages() {
    local installed entry
    installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "${@%:*}" 2>/dev/null || true)
    for entry; do
        [[ $entry == *:* ]] && have "${entry#*:}" && continue
        grep -qxF "installed ${entry%:*}" <<<"$installed" || echo "${entry%:*}"
    done
}

install_packages() {
    local missing as_root=()
    if ! have apt-get; then
        say "no apt here, so assuming that you have the equivalents of: ${*%:*}"
        return
    fi
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        have sudo || die "as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "installing ${missing[*]}"
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -y -o DPkg::Lock::Timeout=300)
    quietly "${apt[@]}" update || say "going on with the package lists that are here"
    quietly "${apt[@]}" install --no-install-recommends "${missing[@]}"
}

# To install it would start a registry that listens on every address, so it is only unpacked.
unpack_registry() {
    if have docker-registry || [[ -x $tools/registry/usr/bin/docker-registry ]] || ! have apt-get; then
        return 0
    fi
    mkdir -p "$tools/registry"
    (cd "$tools/registry" && quietly apt-get download docker-registry && dpkg-deb -x docker-registry_*.deb .)
}
