pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET libdw libelf)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(JSONC REQUIRED IMPORTED_TARGET json-c)
find_library(ZYDIS_LIBRARY Zydis REQUIRED)

# One library per stage. Each uses only those before it.
add_library(dbmbpf_base STATIC base/cursor.c base/error.c base/number.c base/text.c)
target_include_directories(dbmbpf_base PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(dbmbpf_base PUBLIC PkgConfig::GLIB m)

add_library(dbmbpf_elf INTERFACE)
target_link_libraries(dbmbpf_elf INTERFACE dbmbpf_base)

add_library(dbmbpf_recording INTERFACE)
target_link_libraries(dbmbpf_recording INTERFACE dbmbpf_elf)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/collect/CMakeLists.txt)
  add_subdirectory(collect)
endif()

add_executable(dbmbpf commands/main.c commands/options.c)
target_compile_definitions(dbmbpf PRIVATE DBMBPF_VERSION="${PROJECT_VERSION}")
target_link_libraries(dbmbpf PRIVATE dbmbpf_recording)
include(commands/collection.cmake OPTIONAL)
