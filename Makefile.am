# Each folder's local.am adds its own files to the variables set here.

AM_CPPFLAGS = -include config.h -I$(top_srcdir) $(DEPS_CFLAGS)
BASE_CFLAGS = -std=c11 -Wall -Wextra $(WERROR_FLAGS)
AM_CFLAGS = $(BASE_CFLAGS) -pthread $(SANITIZER_FLAGS)
LDADD = libstorvigil.a $(DEPS_LIBS) -lm

# Everything but main(), so that unit tests link the same code.
noinst_LIBRARIES = libstorvigil.a
libstorvigil_a_SOURCES =

bin_PROGRAMS =
check_PROGRAMS =
TESTS = $(check_PROGRAMS)
TEST_LIBS = $(LDADD) $(CMOCKA_LIBS)
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = LICENSE README.md autogen.sh .ci debian agent/page/.gitignore tests/fuzz/.gitignore tests/vm

# Targets for what automake's own rules cannot install.
INSTALL_STEPS =
UNINSTALL_STEPS =

include common/local.am
include probes/local.am
include probes/ceph/local.am
include probes/etcd/local.am
include probes/host/local.am
include probes/ownership/local.am
include probes/files/local.am
include agent/model/local.am
include agent/config/local.am
include agent/collect/local.am
include agent/serve/local.am
include agent/page/local.am
include agent/cli/local.am
include agent/hook/local.am
include units/local.am
include monitoring/local.am
include docs/local.am
include examples/local.am
include tests/local.am
include tests/fuzz/local.am

install-data-local: $(INSTALL_STEPS)
uninstall-local: $(UNINSTALL_STEPS)

# ./dev builds in a tree of links, and automake would copy a directory's links instead of its files.
dist-hook:
	cd $(srcdir) && cp -p $(MANUAL) "$(abs_builddir)/$(distdir)/docs"
	for entry in $(EXTRA_DIST); do \
	    test ! -d "$(srcdir)/$$entry" || \
	        { rm -rf "$(distdir)/$$entry" && cp -RLp "$(srcdir)/$$entry" "$(distdir)/$$entry"; } || exit; \
	done
