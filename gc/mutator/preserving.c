/* The detour by which the inline barrier on x86-64 has its full list judged. Assembly jumps there,
 * unknown to the program's compiler, with the thread in r10 and the way back in r11. So the stack
 * may have any alignment, the red zone is in use, and all else must survive but the flags. */
#include "mutator/preserving.h"

#if defined __x86_64__ && defined __ELF__
#include <cpuid.h>

/* For xsave: the vector and mask registers up to AVX-512, APX's general ones, and the room that
 * they take. Neither the library nor libc touches any others. */
#define SAVED_PARTS "0x800e6"
#define SAVED_BYTES "2688"

__attribute__((used, visibility("hidden"))) AO_t jdi_uses_xsave;

__attribute__((visibility("hidden"))) extern const char jdi_detour[];

/* The red zone counts as part of this frame, so that debuggers and profilers find the caller's. */
__asm__(".pushsection .text\n"
        ".globl jdi_detour\n"
        ".hidden jdi_detour\n"
        ".type jdi_detour, @function\n"
        "jdi_detour:\n"
        "    .cfi_startproc\n"
        "    .cfi_def_cfa_offset 0\n"
        "    .cfi_register %rip, %r11\n"
        "    endbr64\n"
        "    sub $128, %rsp\n"
        "    .cfi_def_cfa_offset 128\n"
        "    push %r11\n"
        "    .cfi_def_cfa_offset 136\n"
        "    .cfi_offset %rip, -136\n"
        "    push %rbp\n"
        "    .cfi_def_cfa_offset 144\n"
        "    .cfi_offset %rbp, -144\n"
        "    mov %rsp, %rbp\n"
        "    .cfi_def_cfa_register %rbp\n"
        "    .irp name, rax, rcx, rdx, rsi, rdi, r8, r9\n"
        "    push %\\name\n"
        "    .endr\n"
        "    mov %r10, %rdi\n"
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

        "2:  lea -56(%rbp), %rsp\n"
        "    .irp name, r9, r8, rdi, rsi, rdx, rcx, rax\n"
        "    pop %\\name\n"
        "    .endr\n"
        "    pop %rbp\n"
        "    .cfi_def_cfa %rsp, 136\n"
        "    .cfi_restore %rbp\n"
        "    pop %r11\n"
        "    .cfi_def_cfa_offset 128\n"
        "    .cfi_register %rip, %r11\n"
        "    add $128, %rsp\n"
        "    .cfi_def_cfa_offset 0\n"
        "    notrack jmp *%r11\n"
        "    .cfi_endproc\n"
        ".size jdi_detour, . - jdi_detour\n"
        ".popsection\n");

void jdi_preserving_init(void)
{
    unsigned eax, ebx, ecx, edx;
    __cpuid(1, eax, ebx, ecx, edx);
    AO_store(&jdi_uses_xsave, ecx & bit_OSXSAVE);
}

const void *jdi_preserving_detour(void)
{
    return jdi_detour;
}

#else

const void *jdi_preserving_detour(void)
{
    return NULL;
}

void jdi_preserving_init(void)
{
}

#endif
