/* The system's header, for Windows 8 and later. */
#ifndef JDI_WIN32_H
#define JDI_WIN32_H

#define WIN32_LEAN_AND_MEAN
#define NOGDI
#include <windows.h>

#if _WIN32_WINNT < 0x0602
#error "Jackdaw needs Windows 8 or later: compile with -D_WIN32_WINNT=0x0602."
#endif

#endif
