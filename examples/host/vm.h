/* A tiny virtual machine, as a library would offer it: its user knows nothing of the collector.
 * Any thread may call a VM, but only one at a time. */
#ifndef HOST_VM_H
#define HOST_VM_H

struct vm;

struct vm *vm_create(unsigned limit_mib); /* NULL on failure */
void vm_destroy(struct vm *vm);

/* A VM holds a list of numbers from one call to the next. Each character of a script changes it:
 * a digit is put in front, `d` doubles the list, and `h` drops half of it.
 *
 * Returns the list's sum, or -1 on failure. A script that fails, as by reaching the limit, leaves
 * the list as it was. */
long vm_run(struct vm *vm, const char *script);

const char *vm_error(void); /* why the caller's latest call failed */

#endif
