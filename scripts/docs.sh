#!/usr/bin/env bash
# Builds the manual and the reference as a site in build/site. It fails for a broken link, and for a public name that
# has no comment.
set -euo pipefail
# shellcheck source=scripts/dependencies.sh
source "$(dirname "${BASH_SOURCE[0]}")/dependencies.sh"
require docs
have mkdocs || die "MkDocs 1.6 with the Material theme is missing, and Debian 12's is too old: install it, or use the conda route"
cd "$root"

# The pages keep their places, so that one link works both in the repository and on the site.
pages=build/site-pages
rm -rf $pages build/doxygen
mkdir -p $pages build/doxygen
cp --parents README.md CHANGELOG.md LICENSE docs/*.md docs/*.svg docs/images/* third_party/README.md data/mnist-sample/README.md examples/*.cpp $pages

{
    cat docs/site/Doxyfile
    echo "INPUT =" ./*/include optim/mpi/include
    echo "OUTPUT_DIRECTORY = build/doxygen"
} | doxygen -
python3 scripts/undocumented.py build/doxygen/xml
mv build/doxygen/api $pages

NO_MKDOCS_2_WARNING=1 mkdocs build --strict --config-file docs/site/mkdocs.yml
say "the site is in build/site. Its search needs a server: python3 -m http.server --bind 127.0.0.1 --directory build/site"
