#!/bin/bash
# Builds and runs consumer/ outside the checkout, with tirpp got in one of the ways that a user would get it.
#
#   consume.sh installed | subdirectory | git | archive [CMAKE OPTIONS OF THE CONSUMER]
set -euo pipefail
export TIRPP_CACHE_SIZE=0
checkout=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# A copy, in a folder with an awkward name, and with things in it that no package may take.
source="$work/build/c++ [1]/tirpp"
mkdir -p "$source/build"
cp -r "$checkout"/{CMakeLists.txt,README.md,cmake,include} "$source"
cp -r "$checkout/tests/packaging/consumer" "$work"
cd "$work"
touch "$source/build/junk"
git -C "$source" init -q -b main
no_doctest=(--no-warn-unused-cli -DCMAKE_DISABLE_FIND_PACKAGE_doctest=ON)

case $1 in
  installed)
    cmake -S "$source" -B own -DBUILD_TESTING=OFF "${no_doctest[@]}"
    cmake --build own
    cmake --install own --prefix "$work/first place" >/dev/null
    diff -r "$source/include" "first place/include"
    # A package can be moved, and needs nothing of its source.
    mv "first place" "second [place]"
    rm -rf "$source" own
    way="-DCMAKE_PREFIX_PATH=$work/second [place]"
    ;;
  subdirectory) way="-DTIRPP_FOLDER=$source" ;;
  git)
    git -C "$source" add CMakeLists.txt cmake include
    git -C "$source" -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -q --no-verify -m test
    git clone -q --bare "$source" tirpp.git
    way="-DTIRPP_GIT=file://$work/tirpp.git"
    ;;
  archive)
    cmake -S "$source" -B own -DBUILD_TESTING=OFF "${no_doctest[@]}"
    cmake --build own --target package_source
    mv own/tirpp-*.tar.gz tirpp.tar.gz
    diff <(tar -tf tirpp.tar.gz | cut -d/ -f2 | LC_ALL=C sort -u) <(printf '%s\n' CMakeLists.txt README.md cmake include)
    rm -rf "$source"
    way="-DTIRPP_ARCHIVE=$work/tirpp.tar.gz"
    ;;
esac

cmake -S consumer -B out "$way" "${no_doctest[@]}" "${@:2}"
cmake --build out
${TIRPP_TEST_LAUNCHER:-} out/main
if [[ "$*" == *-DCUDA_HEADERS=* ]]; then
  # Neither tirpp, nor NVRTC, nor the C++ library.
  { nm -C out/deployed && readelf -d out/deployed; } >needs
  if grep -iE 'tirpp::|nvrtc|stdc\+\+' needs; then exit 1; fi
  ${TIRPP_TEST_LAUNCHER:-} out/deployed
fi
