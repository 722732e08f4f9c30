find_package(LLVM 15.0 REQUIRED CONFIG HINTS /usr/lib/llvm-15)

add_library(dbmbpf_pass MODULE
  base.cpp
  calls.cpp
  captures.cpp
  checks.cpp
  clock.cpp
  counting.cpp
  cursor.cpp
  dispatch.cpp
  dormant.cpp
  events.cpp
  frame.cpp
  graph.cpp
  labels.cpp
  liveness.cpp
  machine_pass.cpp
  marker.cpp
  marker_lowering.cpp
  marker_paths.cpp
  note.cpp
  placement.cpp
  plugin.cpp
  printer.cpp
  refusal.cpp
  rounds.cpp
  sites.cpp
  trace_plan.cpp
  tracing.cpp
  twin.cpp
  twin_body.cpp
  unrolling.cpp
  x86/addresses.cpp
  x86/assembler.cpp
  x86/counters.cpp
  x86/emitter.cpp
  x86/instructions.cpp
  x86/names.cpp
  x86/tracing.cpp
  x86/transfers.cpp)
target_include_directories(dbmbpf_pass PRIVATE .)
target_include_directories(dbmbpf_pass SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
# LLVM's symbols come from the compiler or linker that loads the plugin.
target_compile_options(dbmbpf_pass PRIVATE -fno-rtti -fno-exceptions -fvisibility-inlines-hidden -g1)
target_compile_definitions(dbmbpf_pass PRIVATE NDEBUG)
set_target_properties(dbmbpf_pass PROPERTIES
  PREFIX "" OUTPUT_NAME pass LIBRARY_OUTPUT_DIRECTORY ${DBMBPF_SUPPORT_DIR})
