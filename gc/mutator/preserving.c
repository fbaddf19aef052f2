/* jd_abi_log_stores. On x86-64 the inline barrier calls it from assembly, unknown to the program's
 * compiler. So the stack may have any alignment, and every register must survive but the flags. */
#include "mutator/preserving.h"

#include "mutator/log.h"

#if defined __x86_64__ && defined __ELF__
#include <cpuid.h>

/* For xsave: the vector and mask registers up to AVX-512, APX's general ones, and the room that
 * they take. Neither the library nor libc touches any others. */
#define SAVED_PARTS "0x800e6"
#define SAVED_BYTES "2688"

__attribute__((used, visibility("hidden"))) AO_t jdi_uses_xsave;

/* The caller has moved its stack pointer by 136 bytes, of which its own unwinding information knows
 * nothing. They count as part of this frame, so that debuggers and profilers find the caller's. */
__asm__(".pushsection .text\n"
        ".globl jd_abi_log_stores\n"
        ".type jd_abi_log_stores, @function\n"
        "jd_abi_log_stores:\n"
        "    .cfi_startproc\n"
        "    .cfi_def_cfa_offset 144\n"
        "    .cfi_offset %rip, -144\n"
        "    endbr64\n"
        "    push %rbp\n"
        "    .cfi_def_cfa_offset 152\n"
        "    .cfi_offset %rbp, -152\n"
        "    mov %rsp, %rbp\n"
        "    .cfi_def_cfa_register %rbp\n"
        "    .irp name, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n"
        "    push %\\name\n"
        "    .endr\n"
        "    sub $" SAVED_BYTES ", %rsp\n"
        "    and $-64, %rsp\n"
        "    cmpq $0, jdi_uses_xsave(%rip)\n"
        "    je 1f\n"

        /* xsave writes only a part of the header that xrstor checks. */
        "    .irp offset, 512, 520, 528, 536, 544, 552, 560, 568\n"
        "    movq $0, \\offset(%rsp)\n"
        "    .endr\n"
        "    mov $" SAVED_PARTS ", %eax\n"
        "    xor %edx, %edx\n"
        "    xsave (%rsp)\n"
        "    call jdi_log_stores\n"
        "    mov $" SAVED_PARTS ", %eax\n"
        "    xor %edx, %edx\n"
        "    xrstor (%rsp)\n"
        "    jmp 2f\n"

        "1:  fxsave (%rsp)\n"
        "    call jdi_log_stores\n"
        "    fxrstor (%rsp)\n"

        "2:  lea -72(%rbp), %rsp\n"
        "    .irp name, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax\n"
        "    pop %\\name\n"
        "    .endr\n"
        "    pop %rbp\n"
        "    .cfi_def_cfa %rsp, 144\n"
        "    .cfi_restore %rbp\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size jd_abi_log_stores, . - jd_abi_log_stores\n"
        ".popsection\n");

void jdi_preserving_init(void)
{
    unsigned eax, ebx, ecx, edx;
    __cpuid(1, eax, ebx, ecx, edx);
    AO_store(&jdi_uses_xsave, ecx & bit_OSXSAVE);
}

#else

void jd_abi_log_stores(jd_thread *thread)
{
    jdi_log_stores(thread);
}

void jdi_preserving_init(void)
{
}

#endif
