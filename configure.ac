AC_INIT([Jackdaw], [1.1.0], [], [jackdaw])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_SRCDIR([include/jackdaw.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([win32-dll])
AC_REQUIRE_AUX_FILE([tap-driver.sh])

dnl The folder of gc/os/ that the library is built with.
AS_CASE([$host],
  [x86_64-*linux*|aarch64-*linux*], [system=linux],
  [x86_64-*mingw*], [system=windows],
  [aarch64-*darwin*|arm64-*darwin*|x86_64-*freebsd*|aarch64-*freebsd*], [system=posix],
  [AC_MSG_ERROR([Jackdaw runs on Linux and FreeBSD (x86-64 or AArch64), Windows (x86-64) and macOS (Apple silicon), not on $host])])

AC_ARG_ENABLE([posix],
  [AS_HELP_STRING([--enable-posix],
    [on Linux, try out the back end of macOS and FreeBSD, with pages of at least 16 KiB])])
AS_IF([test "x$enable_posix" = xyes], [
  AS_IF([test $system = windows], [AC_MSG_ERROR([--enable-posix does not work for Windows])])
  AS_IF([test $system = linux],
    [AC_DEFINE([JDI_LEAST_PAGE_BYTES], [16384], [The page size of macOS.])])
  system=posix])
AM_CONDITIONAL([OS_LINUX], [test $system = linux])
AM_CONDITIONAL([OS_POSIX], [test $system = posix])
AM_CONDITIONAL([OS_WINDOWS], [test $system = windows])
AM_CONDITIONAL([MACH_O], [test $host_vendor = apple])

SYSTEM_LIBS=
AS_IF([test $system = windows], [
  AC_DEFINE([_WIN32_WINNT], [0x0602], [Windows 8, for WaitOnAddress.])
  dnl The DLL links the threads statically, and DLL_EXPORT would make their header import them.
  lt_prog_compiler_pic=" -DPIC -DWINPTHREAD_STATIC"
  SYSTEM_LIBS=-lsynchronization])
AC_SUBST([SYSTEM_LIBS])

dnl JD_BORROW_HEADER(HEADER, PATHS, IF-NOT-FOUND): musl-gcc and cross compilers do not look in the
dnl build machine's folders, whose C library would be wrong. If they lack HEADER, this links PATHS,
dnl which do not depend on the C library, into a folder of the build.
AC_DEFUN([JD_BORROW_HEADER], [
  AC_CHECK_HEADER([$1], [], [
    mkdir -p borrowed
    for path in $2; do
      for folder in /usr/include /usr/include/$host_cpu-linux-gnu /usr/local/include /opt/homebrew/include; do
        AS_IF([test -e $folder/$path], [rm -f borrowed/$path && ln -s $folder/$path borrowed/$path])
      done
    done
    BORROWED_CPPFLAGS='-isystem $(top_builddir)/borrowed'
    AC_MSG_CHECKING([for $1 among the headers of the build machine])
    AS_IF([test -f borrowed/$1], [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no]); $3])])])
AC_SUBST([BORROWED_CPPFLAGS])

JD_BORROW_HEADER([atomic_ops.h], [atomic_ops.h atomic_ops],
  [AC_MSG_ERROR([atomic_ops.h is missing: install libatomic_ops (Debian: libatomic-ops-dev)])])
AS_IF([test $system = linux], [
  JD_BORROW_HEADER([linux/userfaultfd.h], [linux asm asm-generic],
    [AC_MSG_ERROR([the headers of the kernel are missing (Debian: linux-libc-dev; Alpine: linux-headers)])])])

AC_ARG_ENABLE([debug],
  [AS_HELP_STRING([--enable-debug], [check hot paths, and yield at random to widen races])])
AS_IF([test "x$enable_debug" = xyes], [JD_DEBUG=1], [JD_DEBUG=0])
AC_SUBST([JD_DEBUG])

dnl Only the tests use pkg-config and Check. Beyond Linux with glibc, tests/thin/ stands in for it.
m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg.m4 is missing: install pkg-config])])
PKG_PROG_PKG_CONFIG
AC_CHECK_DECL([__GLIBC__], [glibc=yes], [glibc=no])
AS_IF([test $system-$glibc = linux-yes], [
  thin_check=no
  PKG_CHECK_MODULES([CHECK], [check >= 0.15], [have_check=yes], [have_check=no])
], [
  thin_check=yes have_check=yes
  CHECK_CFLAGS='-I$(top_srcdir)/tests/thin' CHECK_LIBS=
  AS_CASE([$system],
    [linux], [CHECK_CFLAGS="$CHECK_CFLAGS -DTHIN_ON_LINUX"],
    [windows], [CHECK_CFLAGS="$CHECK_CFLAGS "'-I$(top_srcdir)/tests/thin/windows'])
  AC_CHECK_FUNC([swapcontext], [], [AS_IF([test $host_cpu = x86_64], [thin_ucontext=yes],
    [AC_CHECK_LIB([ucontext], [swapcontext], [CHECK_LIBS=-lucontext])])])
])
AM_CONDITIONAL([THIN_CHECK], [test $thin_check = yes])
AM_CONDITIONAL([THIN_UCONTEXT], [test "x$thin_ucontext" = xyes])
AM_CONDITIONAL([HAVE_CHECK], [test "x$have_check" = xyes])

AC_CONFIG_FILES([Makefile jackdaw.pc])
AC_OUTPUT
