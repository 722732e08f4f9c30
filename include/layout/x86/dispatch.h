/*
 * What translated twins and the dispatcher (layout/translation.h) agree on for x86-64.
 *
 * The stack holds the program's own return addresses, so exceptions, longjmp(), backtraces and Go's scheduler
 * work unchanged, and a thread can leave its twins at any call. So a return, like an indirect jump, has to
 * turn an address into a place in a twin. It takes a *landing* from a table, by the low 16 bits of the
 * address. The landing checks that it is the right one, and if not goes to the dispatcher, which mends the
 * table.
 *
 * None of this may change a flag or a register, since compilers and hand-written code keep values in any of
 * them across calls. Hence `not`, `lea` and `jrcxz` in place of `cmp`.
 *
 *     call F              mov %r11,-24(%rsp); lea next(%rip),%r11; call door
 *     door of F           mov %r11,(%rsp); mov -16(%rsp),%r11
 *     ret                 push %r11; mov 8(%rsp),%r11; mov %rcx,8(%rsp); LOOK UP; push %rcx; ret
 *     its landing         CHECK; pop %r11; pop %rcx
 *     jmp *X              SAVE; mov X,%r11; LOOK UP; jmp *%rcx
 *     its landing         CHECK; mov %gs:WORD_R11,%r11; mov %gs:WORD_RCX,%rcx
 *
 *     SAVE                mov %r11,%gs:WORD_R11; mov %rcx,%gs:WORD_RCX
 *     LOOK UP             movzwl %r11w,%ecx; mov TABLE(,%rcx,8),%rcx; not %r11
 *     CHECK               lea K(%rcx,%r11),%rcx; jrcxz 1f; jmp *miss; 1:
 *
 * K is the landing's address in the module, less its address in the twin, plus 1. Calls and returns stay
 * paired, so the processor still predicts the returns. Programs seldom use %r11, so they seldom wait for it
 * to be restored.
 */
#pragma once

/* Each process has these at a fixed address below 2 GiB, where an instruction can name them without a base.
 */
#define DISPATCH_AREA 0x7fc00000
#define DISPATCH_AREA_BYTES 0x120000
#define DISPATCH_VECTORS DISPATCH_AREA /* the dispatcher's code for each VECTOR_ */
#define DISPATCH_BIT_COUNTS                                                                                  \
    (DISPATCH_AREA + 0x400)                    /* 4 tables: the ones in a byte's low 1, 2, 4 and 8 bits */
#define DISPATCH_GATE (DISPATCH_AREA + 0x1000) /* the launch page */
#define DISPATCH_SYSTEM_CALLS                                                                                \
    (DISPATCH_AREA + 0x10000)                      /* by the number's low 16 bits: 1 if it is watched        \
                                                    */
#define DISPATCH_RETURNS (DISPATCH_AREA + 0x20000) /* the two tables of landings */
#define DISPATCH_JUMPS (DISPATCH_AREA + 0xa0000)
#define DISPATCH_TABLE_SIZE 0x10000

/* Words at the counter base, before all counters. So each thread has its own. */
#define WORD_CHECK 0 /* the check word of layout/control.h */
#define WORD_THREAD 8
#define WORD_RCX 16
#define WORD_R11 24
#define WORD_NUMBER 32 /* of the last system call */
#define WORD_MASK 40
#define WORD_ELEMENTS 48 /* what the last mask selected */
#define WORD_NEXT 56     /* where the dispatcher is about to go */
#define WORDS_BYTES 64

/*
 * Why a twin goes to the dispatcher. The first two come from a CHECK. For the others, a SAVE has been done,
 * and %r11 has an address in the module. From VECTOR_SYSTEM_CALL on, %rcx says where in the twin to go on.
 */
#define VECTOR_RETURN 0
#define VECTOR_JUMP 1
#define VECTOR_DIRECT 2      /* to code that had no twin yet when this was translated */
#define VECTOR_CALL 3        /* the same for a call; the return address is in place */
#define VECTOR_SYSTEM_CALL 4 /* a watched one is next, or the gate has fallen */
#define VECTOR_CATCH_UP 5    /* after a system call: the check word has been cleared */
#define VECTOR_HOOK 6        /* plus a HOOK_ number: in place of a call of an annotated module's runtime */
#define VECTOR_COUNT (VECTOR_HOOK + HOOK_COUNT)

/* The 8 bytes before such an entry point are HOOK_TAG plus its number. */
#define HOOK_TAG 0x6b6f6f6862640000
#define HOOK_BEGIN 0
#define HOOK_BEGIN_NAMED 1
#define HOOK_END 2
#define HOOK_UNWIND 3
#define HOOK_EVENT 4
#define HOOK_OPENMP_REGION 5
#define HOOK_COUNT 6

/* The sizes of the code before an entry's `value`. */
#define CHECK_BYTES 17
#define RETURN_LANDING_BYTES (CHECK_BYTES + 3)
#define JUMP_LANDING_BYTES (CHECK_BYTES + 18)
#define DOOR_BYTES 9
#define SYSTEM_CALL_BYTES 2
/* How far before a RUN_REPEATED or RUN_MASKED the 32-bit offset of its counter starts. */
#define LENGTH_COUNTER_BEFORE 13
