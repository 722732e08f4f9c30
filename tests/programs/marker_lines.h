/* Gives markers an instruction in a plain build too, so that a debugger stops at their lines. */
#pragma once

#include <dbmbpf.h>

#undef DBMBPF_BEGIN
#undef DBMBPF_END
#define DBMBPF_BEGIN(name) __asm__ volatile("nop" : : : "memory", "cc")
#define DBMBPF_END(name) __asm__ volatile("nop" : : : "memory", "cc")
