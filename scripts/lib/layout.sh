# shellcheck shell=bash disable=SC2034
# What an installation consists of, and where INSTALL_PREFIX and INSTALL_DESTDIR put it.

prefix=${INSTALL_PREFIX:?PREFIX is empty}
# Not every shell expands the tilde in `make install PREFIX=~/dir`.
[[ $prefix != \~ && $prefix != \~/* ]] || prefix=$HOME${prefix#\~}
[[ $prefix == /* ]] || prefix=$PWD/$prefix
root=${INSTALL_DESTDIR-}$prefix

library=librucx.so
# Beside the directories of the series. It loads that library from the one of the Open MPI that runs.
loader=librucx_loader.so
# The names that Open MPI looks for. All are links to the loader, so a process has one engine.
components=(mca_{pml,coll,osc,mpool,spml,atomic,sshmem,scoll}_rucx.so)
# Open MPI passes over this name, which does not start with mca_.
preload=librucx_preload.so
# It declares the routines that a program finds in that library.
header=include/shmem.h
# The program of `rucx doctor`'s jobs.
probe=rucx-probe

# Each file that the command prints, and the arguments that make it do so.
declare -A printed=(
    [share/man/man1/rucx.1]=manual
    [share/bash-completion/completions/rucx]='completions bash'
    [share/fish/vendor_completions.d/rucx.fish]='completions fish'
    [share/zsh/site-functions/_rucx]='completions zsh'
)
