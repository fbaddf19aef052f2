/* The one call that the inline barrier makes on x86-64. The program's compiler knows nothing of it,
 * so it has a convention of its own: the thread comes in rax, the caller has stepped over its red
 * zone, the stack may have any alignment, and every other register survives but the flags. */
#include "mutator/preserving.h"

#if defined __x86_64__ && defined __ELF__
#include <cpuid.h>

/* For xsave: the vector and mask registers up to AVX-512, APX's general ones, and the room that
 * they take. Neither the library nor libc touches any others. */
#define SAVED_PARTS "0x800e6"
#define SAVED_BYTES "2688"

__attribute__((used, visibility("hidden"))) AO_t jdi_uses_xsave;
__attribute__((visibility("hidden"))) jd_abi_routine jdi_log_stored_preserving;

/* The frame takes in the red zone, so that a debugger or a profiler finds the caller's. */
__asm__(".pushsection .text\n"
        ".globl jdi_log_stored_preserving\n"
        ".hidden jdi_log_stored_preserving\n"
        ".type jdi_log_stored_preserving, @function\n"
        "jdi_log_stored_preserving:\n"
        "    .cfi_startproc\n"
        "    .cfi_def_cfa_offset 136\n"
        "    .cfi_offset %rip, -136\n"
        "    endbr64\n"
        "    push %rbp\n"
        "    .cfi_def_cfa_offset 144\n"
        "    .cfi_offset %rbp, -144\n"
        "    mov %rsp, %rbp\n"
        "    .cfi_def_cfa_register %rbp\n"
        "    .irp name, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n"
        "    push %\\name\n"
        "    .endr\n"
        "    sub $" SAVED_BYTES ", %rsp\n"
        "    and $-64, %rsp\n"
        "    mov %rax, %rdi\n"
        "    cmpq $0, jdi_uses_xsave(%rip)\n"
        "    je 1f\n"

        /* xsave writes only a part of the header that xrstor checks. */
        "    .irp offset, 512, 520, 528, 536, 544, 552, 560, 568\n"
        "    movq $0, \\offset(%rsp)\n"
        "    .endr\n"
        "    mov $" SAVED_PARTS ", %eax\n"
        "    xor %edx, %edx\n"
        "    xsave (%rsp)\n"
        "    call jdi_log_stored\n"
        "    mov $" SAVED_PARTS ", %eax\n"
        "    xor %edx, %edx\n"
        "    xrstor (%rsp)\n"
        "    jmp 2f\n"

        "1:  fxsave (%rsp)\n"
        "    call jdi_log_stored\n"
        "    fxrstor (%rsp)\n"

        "2:  lea -64(%rbp), %rsp\n"
        "    .irp name, r11, r10, r9, r8, rdi, rsi, rdx, rcx\n"
        "    pop %\\name\n"
        "    .endr\n"
        "    pop %rbp\n"
        "    .cfi_def_cfa %rsp, 136\n"
        "    .cfi_restore %rbp\n"
        "    ret $128\n"
        "    .cfi_endproc\n"
        ".size jdi_log_stored_preserving, . - jdi_log_stored_preserving\n"
        ".popsection\n");

jd_abi_routine *jdi_preserving_routine(void)
{
    unsigned eax, ebx, ecx, edx;
    __cpuid(1, eax, ebx, ecx, edx);
    AO_store(&jdi_uses_xsave, ecx & bit_OSXSAVE);
    return jdi_log_stored_preserving;
}

#else

jd_abi_routine *jdi_preserving_routine(void)
{
    return NULL;
}

#endif
