/* Functions of the sanitizers' run times. Each is NULL unless the program has that sanitizer. */
#ifndef JDI_SANITIZER_H
#define JDI_SANITIZER_H

#include <stddef.h>

/* Only ELF lets a reference stay undefined with no help from the linker's command line. */
#ifdef __ELF__
#define JDI_IF_LINKED(type, name, ...) type name(__VA_ARGS__) __attribute__((weak))
#else
#define JDI_IF_LINKED(type, name, ...) static __attribute__((unused)) type (*name)(__VA_ARGS__)
#endif

JDI_IF_LINKED(void *, __asan_get_current_fake_stack, void);
JDI_IF_LINKED(void *, __asan_addr_is_in_fake_stack, void *stack, void *at, void **low, void **high);
JDI_IF_LINKED(void, __asan_poison_memory_region, const volatile void *start, size_t bytes);
JDI_IF_LINKED(void, __asan_unpoison_memory_region, const volatile void *start, size_t bytes);
JDI_IF_LINKED(void, __lsan_register_root_region, const void *start, size_t bytes);
JDI_IF_LINKED(void, __tsan_acquire, void *address);
JDI_IF_LINKED(void, __tsan_release, void *address);

#endif
