# The runtime is called between any two instructions of a program, so it keeps off the vector registers.
function(add_runtime home)
  set(target dbmbpf_runtime_${home})
  add_library(${target} STATIC
    arena.c clock.c collector.c context.c entry.S events.c filter.c launch.c inheritance.c module.c names.c process.c
    regions.c sandbox.c sets.c steady.c survey.c thread.c tracing.c transfers.c visit.c home_${home}.c
    chains.c openmp.c openmp_stubs.S release.c reserve.c resolvers.c slots.c thread_pool.c module_note.S)
  target_compile_options(${target} PRIVATE
    -O2 -fno-unroll-loops -g0 -fPIC -fvisibility=hidden -fno-plt -fno-builtin -fno-stack-protector -fno-sanitize=all
    -mgeneral-regs-only -mfsgsbase -fcf-protection=full)
  # A link keeps the marking for IBT and shadow stacks only if every object has it. This header adds it.
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:ASM>:-includecet.h>")
  # As one unit, so that a marker's many small steps can be inlined.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
    OUTPUT_NAME runtime_${home} ARCHIVE_OUTPUT_DIRECTORY ${DBMBPF_SUPPORT_DIR})
endfunction()

add_runtime(executable)
add_runtime(library)
target_sources(dbmbpf_runtime_executable PRIVATE interpose.c)
target_compile_definitions(dbmbpf_runtime_executable PRIVATE RUNTIME_IN_EXECUTABLE)
