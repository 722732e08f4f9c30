pkg_check_modules(DRIVER_ELF REQUIRED IMPORTED_TARGET libelf)
include(${PROJECT_SOURCE_DIR}/cmake/runtime_archives.cmake)

function(add_driver name compiler)
  add_executable(${name} clock_charges.c link_plan.c linked_code.c main.c post_link.c recursions.c
    resolver_callees.c static_start.c twin_calls.c)
  target_compile_definitions(${name} PRIVATE DRIVER_NAME="${name}" DRIVER_COMPILER="${compiler}"
    DBMBPF_VERSION="${PROJECT_VERSION}")
  target_link_libraries(${name} PRIVATE dbmbpf_elf PkgConfig::DRIVER_ELF)
  add_dependencies(${name} dbmbpf_pass dbmbpf_runtime dbmbpf_runtime_executable dbmbpf_runtime_library
    dbmbpf_runtime_no_libc)
endfunction()

# Called in its own folder, clang picks the lld of its own version, which can load the pass.
file(REAL_PATH ${DBMBPF_CLANG} clang)
add_driver(dbmbpf-cc ${clang})
add_driver(dbmbpf-c++ ${clang}++)
