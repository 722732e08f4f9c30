find_program(DBMBPF_BPFTOOL bpftool PATHS /usr/sbin /sbin REQUIRED)
pkg_check_modules(LIBBPF REQUIRED IMPORTED_TARGET GLOBAL libbpf>=1.1)

set(objects)
foreach(name counting process_watch)
  # The BPF target does not search the host's multiarch folder, which holds <asm/types.h>.
  add_custom_command(
    OUTPUT ${name}.bpf.o
    COMMAND ${DBMBPF_CLANG} -target bpf -mcpu=v3 -std=gnu17 -O2 -g -Wall -Werror
            -D__TARGET_ARCH_x86 -I${PROJECT_SOURCE_DIR}/include ${LIBBPF_CFLAGS}
            -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
            -MD -MF ${name}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${name}.bpf.c -o ${name}.bpf.o
    DEPENDS ${name}.bpf.c
    DEPFILE ${name}.d
    VERBATIM)
  list(APPEND objects ${CMAKE_CURRENT_BINARY_DIR}/${name}.bpf.o)
endforeach()
# Linking also drops the DWARF, which the kernel has no use for.
add_custom_command(
  OUTPUT collector.skel.h
  COMMAND ${DBMBPF_BPFTOOL} gen object collector.linked.o ${objects}
  COMMAND ${DBMBPF_BPFTOOL} gen skeleton collector.linked.o name collector_bpf > collector.skel.h
  BYPRODUCTS collector.linked.o
  DEPENDS ${objects}
  VERBATIM)
add_custom_target(dbmbpf_skeletons DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/collector.skel.h)

add_library(dbmbpf_bpf INTERFACE)
add_dependencies(dbmbpf_bpf dbmbpf_skeletons)
target_include_directories(dbmbpf_bpf INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(dbmbpf_bpf SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(dbmbpf_bpf INTERFACE PkgConfig::LIBBPF)
