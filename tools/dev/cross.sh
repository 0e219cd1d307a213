# shellcheck shell=bash
# Builds for 64-bit Arm, and fetches Debian's packages for another architecture or release without installing them.

arm_libraries=$tools/arm64-libraries

own_architecture() {
    case $(uname -m) in
    x86_64) echo amd64 ;;
    aarch64) echo arm64 ;;
    *) die "trapbox runs only on x86-64 and 64-bit Arm" ;;
    esac
}

# use_private_apt ARCHITECTURE [RELEASE] moves this subshell to a temporary folder, where apt then keeps its lists and
# downloads. It sees nothing as installed, and needs no root. The default sources are the machine's own.
use_private_apt() {
    local mirror
    have apt-get || die "this needs Debian's apt"
    cd "$(mktemp -d)" || return
    # shellcheck disable=SC2064 # the folder as it is now
    trap "rm -rf ${PWD@Q}" EXIT
    mkdir -p lists/partial archives/partial
    touch status
    cat >apt.conf <<END
APT { Architecture "$1"; Architectures "$1"; Install-Recommends "false"; Sandbox::User "$(id -un)"; };
Dir { State "$PWD"; State::status "$PWD/status"; Cache "$PWD"; };
Acquire::Languages "none";
END
    if [[ -n ${2-} ]]; then
        # shellcheck disable=SC2016 # apt expands $(REPO_URI)
        mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | awk '/\/debian\/?$/ && !seen++')
        [[ -n $mirror ]] || die "apt's sources name no Debian mirror"
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $2 main" >sources.list
        echo "Dir::Etc { SourceList \"$PWD/sources.list\"; SourceParts \"-\"; };" >>apt.conf
    fi
    export APT_CONFIG=$PWD/apt.conf
    quietly apt-get update || say "going on with the package lists that came"
}

# unpack_packages FOLDER PACKAGE... unpacks arm64 packages, with all that they depend on, and runs none of their scripts.
unpack_packages() (
    local folder=$1 list=${*:2} link target
    [[ ! -f $folder/packages || $(<"$folder/packages") != "$list" ]] || return 0
    say "fetching arm64 packages into $folder"
    use_private_apt arm64
    quietly apt-get install -y --download-only "${@:2}"
    rm -rf "$folder"
    mkdir -p "$folder"/usr/{bin,sbin,lib}
    ln -s usr/{bin,sbin,lib} "$folder"
    # shellcheck disable=SC2016 # the inner shell expands them
    printf '%s\0' archives/*.deb | xargs -0 -n 1 -P "$(nproc)" bash -o pipefail -c \
        'dpkg-deb --fsys-tarfile "$1" | tar xp --keep-directory-symlink -C "$0"' "$folder"
    # Or they would lead the linker to this machine's libraries.
    find "$folder" -lname '/*' -printf '%p\0%l\0' | while IFS= read -rd '' link && IFS= read -rd '' target; do
        ln -sfn "$(realpath -ms --relative-to "${link%/*}" "$folder$target")" "$link"
    done
    echo "$list" >"$folder/packages"
)

fetch_arm_libraries() {
    unpack_packages "$arm_libraries" "${library_packages[@]}" libcmocka-dev
}

# compile_for_arm FOLDER TARGETS [CMAKE-OPTION...]
compile_for_arm() {
    local cross=()
    install_packages "${build_packages[@]}"
    if [[ $(own_architecture) == arm64 ]]; then
        install_packages libcmocka-dev
    else
        install_packages gcc-aarch64-linux-gnu qemu-user:qemu-aarch64
        fetch_arm_libraries
        cross=("-DCMAKE_TOOLCHAIN_FILE=$root/tools/cross/arm64.cmake" "-DCMAKE_SYSROOT=$arm_libraries")
    fi
    quietly compile "$@" "${cross[@]}"
}

# For CI, so as cheap as it can be: optimizing or debugging information would double the time.
suite_cross() {
    compile_for_arm build-arm64-check all -DTRAPBOX_WERROR=ON -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG=-O0
    local sysroot=$arm_libraries
    [[ $(own_architecture) != arm64 ]] || sysroot=/
    cd "$root"
    find tests/conformance tests/isolation -name x86_64 -prune -o -name '*.[cS]' -print0 |
        xargs -0 -n 1 -P "$(nproc)" aarch64-linux-gnu-gcc --sysroot="$sysroot" -std=gnu17 -D_GNU_SOURCE \
            -Wall -Wextra -Werror -I . -c -o /dev/null
}
