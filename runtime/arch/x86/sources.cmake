# What runtime/CMakeLists.txt builds for x86-64.
set(arch_sources entry.S module_note.S openmp_stubs.S probes.S)
set(arch_executable_sources interpose.S static_start.S)
list(TRANSFORM arch_sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
list(TRANSFORM arch_executable_sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
set(arch_dispatcher_sources arch/x86/openmp_stubs.S dispatcher/x86/follow.c dispatcher/x86/machine.c dispatcher/x86/switch.S
  dispatcher/x86/trampoline.c)

set(arch_options
  # The runtime is called between any two instructions of a program, so it keeps off the vector registers.
  -mgeneral-regs-only
  -mfsgsbase
  # A link keeps the marking for IBT and shadow stacks only if every object has it. The header adds it to assembly.
  -fcf-protection=full "$<$<COMPILE_LANGUAGE:ASM>:-includecet.h>")
