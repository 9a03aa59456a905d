# shellcheck shell=bash
# Gets what the tests need and the machine lacks. Source it from the project's root.
#
# Programs come from conda-forge, into .servers, where micromamba or conda is installed; otherwise
# from apt, when run as root. Failing both, this says what to install and exits with status 2.

servers=$PWD/.servers
export PATH=$PATH:$servers/bin:/usr/sbin

# Each need, with its conda-forge package (- for none) and its Debian packages.
needs=(
    "postgres  postgresql     postgresql"
    "valkey    valkey-server  redis-server"
    "pgbouncer pgbouncer      pgbouncer"
    "mariadbd  -              mariadb-server"
    "chromium  -              chromium"
    "faketime  -              faketime"
    "npm       nodejs         nodejs npm"
    "python    python         python3-venv"
    "go        -              golang-go golang-github-jackc-pgx-v4-dev golang-github-gomodule-redigo-dev"
)

on_path() { command -v "$@" >/dev/null; }

is_met() {
    case $1 in
    postgres) [[ ${IDEMLAB_POSTGRES_BIN-} ]] || on_path initdb /usr/lib/postgresql/*/bin/initdb ;;
    valkey) [[ ${IDEMLAB_VALKEY_SERVER-} ]] || on_path valkey-server redis-server ;;
    chromium) on_path chromium chromium-browser google-chrome ;;
    python) python3 -c 'import ensurepip, venv' 2>/dev/null ;;
    # Without Debian's copies of the modules, Go downloads them.
    go) on_path go && { [[ -d /usr/share/gocode/src/github.com/jackc/pgx/v4 ]] || ((EUID != 0)) || ! on_path apt-get; } ;;
    *) on_path "$1" ;;
    esac
}

# Sets conda_packages and debian_packages to those that would meet the unmet needs.
find_missing() {
    local row need conda debian
    conda_packages='' debian_packages=''
    for row in "${needs[@]}"; do
        read -r need conda debian <<<"$row"
        is_met "$need" && continue
        [[ $conda == - ]] || conda_packages+=" $conda"
        debian_packages+=" $debian"
    done
}

# Root runs Postgres as `nobody`, who cannot get into a folder such as /root.
servers_would_be_reachable() {
    ((EUID == 0)) || return 0
    local folder
    folder=$(pwd -P)
    while [[ $folder ]]; do
        [[ $(find "$folder" -prune -perm -o=x) ]] || return 1
        folder=${folder%/*}
    done
}

install_from_conda() {
    local conda verb package
    conda=$(type -P micromamba || type -P conda) && servers_would_be_reachable || return 0
    # One at a time, so that a package which this platform lacks does not hold back the others.
    for package in $conda_packages; do
        [[ -d $servers/conda-meta ]] && verb=install || verb=create
        echo "Installing $package from conda-forge into .servers"
        "$conda" "$verb" --yes --quiet --prefix "$servers" \
            --override-channels --channel conda-forge "$package" || true
    done
}

install_from_apt() {
    [[ $debian_packages ]] && ((EUID == 0)) && on_path apt-get || return 0
    echo "Installing with apt:$debian_packages"
    apt-get update -qq || true
    # shellcheck disable=SC2086 # one word for each package
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $debian_packages || true
}

find_missing
install_from_conda
find_missing
install_from_apt
find_missing
if [[ $debian_packages ]]; then
    echo "The tests need programs that are not installed. On Debian or Ubuntu:" >&2
    echo "    sudo apt-get install$debian_packages" >&2
    echo "Or run 'cargo test', which reports the tests that need them as ignored." >&2
    exit 2
fi

examples/subjects/setup
