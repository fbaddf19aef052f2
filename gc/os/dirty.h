/* The kernel's record of written pages: asynchronous userfaultfd write protection, read with
 * PAGEMAP_SCAN (Linux 6.7). A write to a protected page costs a fault and nothing else: there is no
 * signal, and system calls that write there succeed. A page that is not protected reads as written.
 */
#ifndef JDI_DIRTY_H
#define JDI_DIRTY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct jdi_descriptor {
    int number;
    ino_t inode; /* tells it from another file that the program has opened under that number */
    dev_t device;
};

/* All zero when closed. */
struct jdi_dirty {
    pid_t pid; /* that opened it: in a child, both descriptors still act on the parent */
    struct jdi_descriptor faults, pagemap;
    uintptr_t start;
    size_t bytes;
};

/* False if the kernel or a sandbox refuses. */
bool jdi_dirty_open(struct jdi_dirty *dirty, uintptr_t start, size_t bytes);
void jdi_dirty_close(struct jdi_dirty *dirty);

/* Reports the written ranges in order. After false, any page may have been written, and the record
 * must be opened anew. */
bool jdi_dirty_scan(const struct jdi_dirty *dirty, uintptr_t start, size_t bytes,
                    void (*written)(uintptr_t start, uintptr_t end, void *data), void *data);

/* A failure is harmless either way: it costs a scan or a fault. */
void jdi_dirty_protect(const struct jdi_dirty *dirty, uintptr_t start, size_t bytes, bool protect);

#endif
