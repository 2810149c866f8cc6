# shellcheck shell=bash
# What the verbs share. Sourcing it changes to the top of the checkout.
set -euo pipefail
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."
top=$PWD

say() {
    echo "==> $*" >&2
}

fail() {
    echo "./dev: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# need PACKAGE...: installs those that are missing. Never list one that ships a service: see tests/lab/kits.py.
need() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "Installing with apt-get: ${missing[*]}"
    as_root apt-get -qq update || say "apt-get update failed; going on with the lists that are there"
    # needrestart, where installed, would otherwise restart the host's daemons after a library update.
    as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get -qq -o DPkg::Lock::Timeout=300 \
        install --no-install-recommends --no-upgrade --no-remove "${missing[@]}" >/dev/null
}

# What building and the lab take.
need_lab() {
    local listed
    mapfile -t listed < <(sed '/^#/d; /^$/d' dev.d/packages.txt)
    need "${listed[@]}"
}

need_linters() {
    need clang-format clang-tidy python3-flake8 shellcheck
}

# sources PATH...: the project's files, committed or not. The empty repository makes this work in a tarball too.
sources() {
    [[ -d build/empty.git ]] || git init -q --bare --template= build/empty.git
    git --git-dir=build/empty.git --work-tree=. ls-files --others --exclude-standard --exclude=/build/ -- "$@"
}

# quietly COMMAND...: shows the output only if the command fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        echo "$output" >&2
        return 1
    }
}

# configure_tree NAME [CONFIGURE-ARGUMENT...]: prepares build/NAME. It is a tree of links to the sources, not a
# VPATH build, because automake refuses those once someone has run ./configure at the top.
configure_tree() {
    local dir=build/$1 file
    local arguments=("${@:2}")
    [[ ${CI:-} != true ]] || arguments+=(--enable-werror)
    [[ -n ${CC:-} ]] || ! command -v ccache >/dev/null || arguments=("CC=ccache gcc" "${arguments[@]}")
    mkdir -p "$dir"
    find "$dir" -xtype l -delete
    while read -r file; do
        [[ -L $dir/$file ]] || { mkdir -p "$(dirname "$dir/$file")" && ln -sfr "$file" "$dir/$file"; }
    done < <(sources .)
    if [[ ! -f $dir/Makefile || $(cat "$dir/arguments" 2>/dev/null) != "${arguments[*]}" ]]; then
        say "Configuring $dir"
        (cd "$dir" && quietly ./autogen.sh && quietly ./configure "${arguments[@]}" && quietly make clean)
        echo "${arguments[*]}" >"$dir/arguments"
    fi
}

# build sanitize|release [MAKE-TARGET...]: builds in build/NAME and points the lab at it.
build() {
    case $1 in
    sanitize) configure_tree sanitize --enable-sanitizers "CFLAGS=-O1 -g" ;;
    release) configure_tree release ;;
    esac
    export LAB_BUILD=$top/build/$1
    CCACHE_NOHASHDIR=1 make -s V=1 --no-print-directory -C "$LAB_BUILD" -j"$(nproc)" "${@:2}"
}

# exec_lab MODULE [ARGUMENT...]: becomes a Python module below tests/, as root and with the LAB_* variables.
exec_lab() {
    local name sudo=() variables=("PYTHONPATH=$top/tests" "CI=${CI:-}")
    ((EUID == 0)) || sudo=(sudo)
    for name in "${!LAB_@}"; do
        variables+=("$name=${!name}")
    done
    exec "${sudo[@]}" env "${variables[@]}" /usr/bin/python3 -B -m "$@"
}
