/* The system's header, for Windows 8 and later. */
#ifndef JDI_WIN32_H
#define JDI_WIN32_H

#define WIN32_LEAN_AND_MEAN
#define NOGDI
#include <windows.h>

#if _WIN32_WINNT < 0x0602
#error "Jackdaw needs Windows 8 or later: compile with -D_WIN32_WINNT=0x0602."
#endif

/* NULL unless that library is loaded and has such a function. */
static inline void (*jdi_loaded_function(const WCHAR *library, const char *name))(void)
{
    HMODULE module = GetModuleHandleW(library);
    return module ? (void (*)(void))GetProcAddress(module, name) : NULL;
}

#endif
