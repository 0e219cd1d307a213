# shellcheck shell=bash
# ./dev compat and ./dev test jobs, which run other people's software.

compat_packages=(libpython3.11-testsuite golang-go stress-ng iproute2 util-linux mmdebstrap)
job_packages=(python3-pandas python3-matplotlib python3-pil sqlite3 rsync cargo chromium mmdebstrap)
current_packages=(python nodejs go-nocgo)

# Newer software than Debian 12's: Python, Node and Go from conda-forge, and a Debian 13 root.
install_newer_software() {
    local folder=$tools/compat
    mkdir -p "$folder"
    if [[ ! -d $folder/current ]]; then
        have micromamba || die "put micromamba on PATH: it installs the current Python, Node and Go"
        say "installing ${current_packages[*]}"
        quietly micromamba create -y -p "$folder/current" --override-channels -c conda-forge "${current_packages[@]}"
    fi
    if [[ ! -d $folder/debian-13 ]]; then
        say "making a Debian 13 root"
        quietly mmdebstrap --variant=apt --skip=output/dev --include=gcc,libc6-dev,python3,libpython3.13-testsuite \
            trixie "$folder/debian-13.tar"
        mkdir -p "$folder/debian-13.draft"
        tar -xf "$folder/debian-13.tar" -C "$folder/debian-13.draft" ./usr
        mv "$folder/debian-13.draft" "$folder/debian-13"
    fi
}

command_compat() {
    install_packages "${build_packages[@]}" "${compat_packages[@]}"
    install_newer_software
    quietly compile build trapbox
    PYTHONPATH=$root/tests exec "$python" -P -m compat --trapbox "$root/build/trapbox" --tools "$tools/compat" "$@"
}
