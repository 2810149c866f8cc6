AC_INIT([storvigil], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_SRCDIR([probes/probe.h])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
dnl The default adds "u", about which ar warns.
AC_SUBST([ARFLAGS], [${ARFLAGS:-cr}])
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_AWK
AC_PROG_SED
PKG_PROG_PKG_CONFIG

dnl NEED(pkg-config module, Debian package, Fedora package)
AC_DEFUN([NEED], [
    PKG_CHECK_EXISTS([$1], [], [debian="$debian $2" wanted="$wanted, $1" fedora="$fedora $3"])
    modules="$modules $1"
])
NEED([libmicrohttpd], [libmicrohttpd-dev], [libmicrohttpd-devel])
NEED([libsystemd], [libsystemd-dev], [systemd-devel])
NEED([libcjson], [libcjson-dev], [cjson-devel])
NEED([libcurl >= 7.87], [libcurl4-openssl-dev], [libcurl-devel])
NEED([yaml-0.1], [libyaml-dev], [libyaml-devel])
NEED([gnutls], [libgnutls28-dev], [gnutls-devel])
NEED([zlib], [zlib1g-dev], [zlib-devel])
AS_IF([test -n "$debian"], [AC_MSG_ERROR([libraries are missing or too old (${wanted@%:@, }). Install them with one of:
    apt install$debian
    dnf install$fedora])])
PKG_CHECK_MODULES([DEPS], [$modules])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [], [AC_MSG_NOTICE([only "make check" needs it: install libcmocka-dev])])

AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AS_IF([test "$enable_sanitizers" = yes],
      [SANITIZER_FLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([SANITIZER_FLAGS])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings in the source errors])])
AS_IF([test "$enable_werror" = yes], [WERROR_FLAGS=-Werror])
AC_SUBST([WERROR_FLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
