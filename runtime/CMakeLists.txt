# The instruction set's folder gives arch_options, arch_sources and arch_executable_sources.
include(arch/x86/sources.cmake)

# From the lowest folder to the highest, as in cmake/layers.cmake.
set(common_sources
  system/proc.c system/seccomp_filter.c system/thread_id.c
  state/lock.c state/module.c state/this_thread.c
  modules/module_file.c modules/scan.c
  collector/launch_page.c collector/launch_socket.c collector/status.c collector/wait.c
  arena/arena.c arena/counter_base.c arena/module_counters.c arena/names.c arena/reserve.c arena/sets.c arena/slots.c
  threads/thread_pool.c threads/thread_record.c
  regions/chains.c regions/context.c regions/inheritance_handoff.c regions/inheritance.c regions/inheritance_table.c
  regions/openmp.c
  tracing/clock.c tracing/tracing.c tracing/transfers.c
  lifecycle/arming.c lifecycle/follow.c lifecycle/fork.c lifecycle/libraries.c lifecycle/release.c
  calls/counting.c calls/events.c calls/marker.c calls/marker_fast.c calls/runtime_call.c calls/sandbox.c
  start/module_start.c start/resolvers.c)

# `kind` is executable or library; the further arguments are the sources that only that kind has.
function(add_runtime kind)
  set(target dbmbpf_runtime_${kind})
  add_library(${target} STATIC ${common_sources} ${arch_sources} ${ARGN})
  target_include_directories(${target} PRIVATE .)
  target_compile_options(${target} PRIVATE ${arch_options}
    -O2 -fno-unroll-loops -g0 -fPIC -fvisibility=hidden -fno-plt -fno-builtin -fno-stack-protector -fno-sanitize=all)
  # As one unit, so that a marker's many small steps can be inlined. Static names must therefore differ between files.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
    OUTPUT_NAME runtime_${kind} ARCHIVE_OUTPUT_DIRECTORY ${DBMBPF_SUPPORT_DIR})
endfunction()

add_runtime(executable start/executable.c start/interpose.c ${arch_executable_sources})
add_runtime(library threads/thread_keys.c lifecycle/thread_state.c start/library.c)
target_compile_definitions(dbmbpf_runtime_executable PRIVATE RUNTIME_IN_EXECUTABLE)
