AC_INIT([Jackdaw], [1.0.0], [], [jackdaw])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_SRCDIR([include/jackdaw.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT
AC_REQUIRE_AUX_FILE([tap-driver.sh])

AS_CASE([$host], [x86_64-*linux*|aarch64-*linux*], [],
  [AC_MSG_ERROR([Jackdaw runs on 64-bit Linux (x86-64 or AArch64), not on $host])])
AC_CHECK_HEADER([atomic_ops.h], [],
  [AC_MSG_ERROR([atomic_ops.h is missing: install libatomic_ops (Debian: libatomic-ops-dev)])])

AC_ARG_ENABLE([debug],
  [AS_HELP_STRING([--enable-debug], [check hot paths, and yield at random to widen races])])
AS_IF([test "x$enable_debug" = xyes], [JD_DEBUG=1], [JD_DEBUG=0])
AC_SUBST([JD_DEBUG])

dnl Only the tests use pkg-config and Check.
m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg.m4 is missing: install pkg-config])])
PKG_PROG_PKG_CONFIG
PKG_CHECK_MODULES([CHECK], [check >= 0.15], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "x$have_check" = xyes])

AC_CONFIG_FILES([Makefile jackdaw.pc])
AC_OUTPUT
