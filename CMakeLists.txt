cmake_minimum_required(VERSION 3.25)

if(NOT CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  include(cmake/subproject.cmake)
  return()
endif()

# The runtime and the BPF programs need clang, and the pass must match the clang that loads it.
find_program(DBMBPF_CLANG clang-15 REQUIRED)
find_program(DBMBPF_CLANGXX clang++-15 REQUIRED)
set(CMAKE_C_COMPILER ${DBMBPF_CLANG})
set(CMAKE_CXX_COMPILER ${DBMBPF_CLANGXX})
set(CMAKE_ASM_COMPILER ${DBMBPF_CLANG})

project(dbmbpf VERSION 0.1.0 LANGUAGES C CXX ASM
  DESCRIPTION "Exact memory traffic and instruction mix of a live process")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The drivers find the rest relative to their own folder.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(DBMBPF_SUPPORT_DIR ${PROJECT_BINARY_DIR}/lib/dbmbpf)
configure_file(include/dbmbpf.h ${DBMBPF_SUPPORT_DIR}/include/dbmbpf.h COPYONLY)
configure_file(include/zray.h ${DBMBPF_SUPPORT_DIR}/include/zray.h COPYONLY)

add_compile_options(-Wall -Wextra -Werror)
add_compile_definitions(_GNU_SOURCE)
include_directories(include)

find_package(PkgConfig REQUIRED)
pkg_check_modules(GLIB REQUIRED IMPORTED_TARGET glib-2.0)

add_custom_target(check_layers ALL ${CMAKE_COMMAND} -P ${PROJECT_SOURCE_DIR}/cmake/check_layers.cmake)

include(CTest)
foreach(part pass runtime bpf userspace tools/driver tests)
  add_subdirectory(${part})
endforeach()

# It shortens a first build, but compiler caches and clang-tidy do better without.
option(DBMBPF_PRECOMPILE "Precompile LLVM's headers" OFF)
if(DBMBPF_PRECOMPILE)
  target_precompile_headers(dbmbpf_pass PRIVATE
    <llvm/CodeGen/AsmPrinter.h> <llvm/CodeGen/MachineBlockFrequencyInfo.h> <llvm/CodeGen/MachineDominators.h>
    <llvm/CodeGen/MachineLoopInfo.h> <llvm/CodeGen/TargetInstrInfo.h> <llvm/IR/IntrinsicInst.h> <llvm/IR/Module.h>
    <llvm/MC/MCContext.h> <llvm/MC/MCStreamer.h> <llvm/Target/TargetMachine.h>)
endif()

include(cmake/install.cmake)
