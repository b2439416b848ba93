# shellcheck shell=bash disable=SC2034
# What an installation consists of, and where INSTALL_PREFIX and INSTALL_DESTDIR put it.

prefix=${INSTALL_PREFIX:?PREFIX is empty}
# Not every shell expands the tilde in `make install PREFIX=~/dir`.
[[ $prefix != \~ && $prefix != \~/* ]] || prefix=$HOME${prefix#\~}
[[ $prefix == /* ]] || prefix=$PWD/$prefix
root=${INSTALL_DESTDIR-}$prefix

library=librucx.so
# The names that Open MPI looks for. All are links to one library, so a process has one engine.
components=(mca_pml_rucx.so)
