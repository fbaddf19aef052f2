/* What the process may really use of the machine. */
#ifndef JDI_LIMITS_H
#define JDI_LIMITS_H

#include <stddef.h>

struct jdi_limits {
    unsigned cpus;         /* by affinity and cgroup quota; at least 1 */
    size_t physical_bytes; /* of the machine */
    size_t cgroup_bytes;   /* the tightest cgroup memory limit; SIZE_MAX if there is none */
};

/* `cgroup_root` is where the cgroup file systems are mounted, normally /sys/fs/cgroup; "" ignores
 * them, as do other systems than Linux. What the usual ones say may be a second old. */
struct jdi_limits jdi_limits_read(const char *cgroup_root);

/* Linux only: the same for a process whose /proc/self/cgroup reads like the file `membership`. */
struct jdi_limits jdi_limits_read_as(const char *cgroup_root, const char *membership);

#endif
