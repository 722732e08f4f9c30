# The instruction set's folder gives arch_options, arch_sources and arch_executable_sources.
include(arch/x86/sources.cmake)

# From the lowest folder to the highest, as in cmake/layers.cmake.
set(common_sources
  system/proc.c system/seccomp_filter.c system/thread_id.c
  state/lock.c state/module.c state/this_thread.c
  modules/module_file.c
  collector/launch_page.c collector/launch_socket.c collector/status.c collector/wait.c
  arena/arena.c arena/counter_base.c arena/module_counters.c arena/names.c arena/reserve.c arena/sets.c arena/slots.c
  threads/thread_pool.c threads/thread_record.c
  regions/chains.c regions/context.c regions/inheritance_handoff.c regions/inheritance.c regions/inheritance_table.c
  regions/openmp.c
  tracing/clock.c tracing/tracing.c tracing/transfers.c
  lifecycle/arming.c lifecycle/follow.c lifecycle/fork.c lifecycle/release.c
  calls/counting.c calls/events.c calls/marker.c calls/marker_fast.c calls/runtime_call.c calls/sandbox.c)
# Those that the dispatcher does without.
set(module_sources modules/scan.c lifecycle/libraries.c start/module_start.c start/resolvers.c)

function(compile_as_runtime target)
  target_include_directories(${target} PRIVATE .)
  target_compile_options(${target} PRIVATE ${arch_options}
    -O2 -fno-unroll-loops -fPIC -fvisibility=hidden -fno-plt -fno-builtin -fno-stack-protector -fno-sanitize=all)
  # As one unit, so that a marker's many small steps can be inlined. Static names must therefore differ between files.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# `kind` is executable or library; the further arguments are the sources that only that kind has.
function(add_runtime kind)
  set(target dbmbpf_runtime_${kind})
  add_library(${target} STATIC ${common_sources} ${module_sources} ${arch_sources} ${ARGN})
  compile_as_runtime(${target})
  target_compile_options(${target} PRIVATE -g0)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME runtime_${kind} ARCHIVE_OUTPUT_DIRECTORY ${DBMBPF_SUPPORT_DIR})
endfunction()

add_runtime(executable start/executable.c start/interpose.c ${arch_executable_sources})
add_runtime(library threads/thread_keys.c lifecycle/thread_state.c start/library.c)
target_compile_definitions(dbmbpf_runtime_executable PRIVATE RUNTIME_IN_EXECUTABLE)

# The dispatcher is a program of its own, with a copy of the runtime: see dispatcher/sets.h.
file(GLOB dispatcher_sources CONFIGURE_DEPENDS dispatcher/*.c)
add_executable(dispatcher ${common_sources} ${dispatcher_sources} ${arch_dispatcher_sources})
compile_as_runtime(dispatcher)
target_compile_definitions(dispatcher PRIVATE RUNTIME_IN_EXECUTABLE RUNTIME_IN_DISPATCHER)
target_compile_options(dispatcher PRIVATE -ffunction-sections -fno-asynchronous-unwind-tables)
set(dispatcher_script ${CMAKE_CURRENT_SOURCE_DIR}/dispatcher/dispatcher.ld)
target_link_options(dispatcher PRIVATE -static-pie -nostdlib -fno-sanitize=all -T${dispatcher_script}
  LINKER:--build-id=none LINKER:--strip-debug)
set_target_properties(dispatcher PROPERTIES LINK_DEPENDS ${dispatcher_script} RUNTIME_OUTPUT_DIRECTORY ${DBMBPF_SUPPORT_DIR})
