# Each target installs the Debian 12 or 13 packages that it lacks, saying so first; elsewhere it names them.
#
#   make               builds, and installs into target/stage
#   make demo          runs the examples
#   make test          runs the tests, with a part of the next two
#   make test-tcp      runs the MPI and OpenSHMEM suites over TCP alone
#   make test-hosts    runs them on two hosts, which are network namespaces
#   make test-ompi5    runs them, and the tests of what only Open MPI 5.0 has, on conda-forge's 5.0.11,
#                      over shared memory and on two hosts; PARTS=short runs a selection
#   make test-verbs    runs a selection of them and of the tests of the verbs link in an emulated machine with
#                      Soft-RoCE; PARTS=all runs all, PARTS="link verbs mpi shmem" some, and PARTS=short a few
#   make soak          runs 30 minutes of random traffic while rails fail and return, 2,000 short jobs, and a
#                      million clients of the library
#   make memcheck      runs the MPI and OpenSHMEM suites under valgrind; TESTS="probe:: rma::" picks some
#   make lint          runs the formatters' checks and the linters
#   make java          builds target/java/rucx-jucx.jar, for programs written for JUCX; VERBS=1 adds the verbs link
#   make test-java     runs its tests over shared memory and TCP; TESTS="TagTest CloseTest" picks some
#   make lint-java     checks its Java sources
#   make oldest-rust   checks the sources with the oldest Rust that is supported, from conda-forge
#   make install       installs into PREFIX (default: ~/.local), under DESTDIR if that is set
#   make uninstall     removes what `make install` made
#   make dist          builds a Debian package for Debian's own Open MPI, in target/dist
#   make test-dist     checks that package, and runs jobs with it in a private view of this system
#   make source        packs the sources with their crates, and RPM, Spack and EasyBuild recipes, in target/source
#   make test-recipes  builds that archive with no network, and runs jobs; PARTS="archive rpm easybuild" picks some
#   make test-sites    tests csh, fish, both kinds of modules, and a switch between Open MPI 4.1 and 5.0
#   make bench         times rucx beside ob1 and ucx; SUITES="shm shmem library" picks some
#   make conformance   runs mpi4py's tests and real programs; PARTS="p2p hpcc" RANKS=2 picks some,
#                      and LINK=tcp runs them over TCP
#
# All but test-ompi5 and those for Java use the Open MPI on PATH. If that lacks its devel headers they come from Debian,
# or from the source tree that OMPI_SOURCE=DIR names. QUICK=1 leaves the rucx command unoptimised, for tests.

PREFIX = $(HOME)/.local

# The scripts read these from the environment, where a path needs no quoting.
install uninstall: export INSTALL_PREFIX = $(PREFIX)
install uninstall: export INSTALL_DESTDIR = $(DESTDIR)

# Short jobs mostly wait, so the tests fill the cores only when there are more of them.
export RUST_TEST_THREADS ?= $(shell echo $$(($$(nproc) < 4 ? 4 : $$(nproc))))

.PHONY: stage check-ompi build demo test test-tcp test-hosts test-ompi5 test-verbs soak memcheck lint java test-java lint-java oldest-rust install uninstall dist test-dist source test-recipes test-sites bench conformance
# Package installs and timings must not overlap; cargo is parallel by itself.
.NOTPARALLEL:

stage: build
	INSTALL_PREFIX=target/stage INSTALL_DESTDIR= scripts/install

check-ompi: setup-build
	scripts/check-ompi

build: check-ompi
	scripts/cargo build $(if $(QUICK),--config scripts/quick-build.toml) --release --locked --target-dir target -p rucx-component -p rucx-loader -p rucx-preload -p rucx-probe -p rucx-cli

demo: stage
	scripts/demo

test: setup-test check-ompi
	scripts/test

test-tcp test-hosts: test-%: setup-test stage
	scripts/suites $*

test-ompi5: setup-test
	scripts/with-ompi5 $(MAKE) stage
	scripts/with-ompi5 scripts/suites $(if $(filter short,$(PARTS)),--short) shm hosts

test-verbs: setup-verbs stage
	scripts/verbs-suites $(PARTS)

soak: setup-test stage
	scripts/cargo test --workspace --locked --test soak -- --test-threads=1 --nocapture

memcheck: setup-test stage
	scripts/memcheck $(TESTS)

lint: setup-lint
	scripts/lint

java: setup-java$(if $(VERBS),-verbs)
	VERBS="$(VERBS)" scripts/java jar

test-java: setup-test-java java
	scripts/cargo build --profile java --locked --target-dir target -p rucx-java --example peer $(if $(VERBS),--features verbs)
	scripts/test-java $(TESTS)

lint-java: setup-lint-java
	scripts/java lint

oldest-rust: check-ompi
	scripts/check-oldest-rust

install: build
	scripts/install

uninstall:
	scripts/uninstall

dist: setup-dist build
	scripts/dist

test-dist: setup-test-dist dist
	scripts/test-dist

source: setup-build
	scripts/source

test-recipes: setup-test-recipes source
	scripts/test-recipes $(PARTS)

test-sites: setup-test-sites
	scripts/with-ompi5 $(MAKE) stage
	$(MAKE) stage
	scripts/test-sites

bench: setup-bench stage
	scripts/bench $(SUITES)

conformance: setup-conformance stage
	RANKS="$(RANKS)" LINK="$(LINK)" scripts/conformance $(PARTS)

setup-%:
	scripts/setup $*
