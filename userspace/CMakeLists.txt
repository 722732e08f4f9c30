pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET libdw libelf)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(DEFLATE REQUIRED IMPORTED_TARGET libdeflate)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(JSONC REQUIRED IMPORTED_TARGET json-c)
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)
pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET ncursesw)
find_package(ZLIB REQUIRED)

add_subdirectory(output/page)
add_subdirectory(output/proto)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

# One library per stage, of all the C files in its folder. Each uses only those before it.
function(add_stage name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${name}/*.c)
  list(FILTER sources EXCLUDE REGEX "^translate/server/")
  add_library(dbmbpf_${name} STATIC ${sources})
  target_link_libraries(dbmbpf_${name} ${ARGN})
endfunction()

add_stage(base PUBLIC PkgConfig::GLIB m)
target_include_directories(dbmbpf_base PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
add_subdirectory(arch)
add_stage(elf PUBLIC dbmbpf_arch PRIVATE PkgConfig::DEFLATE PkgConfig::LIBDW PkgConfig::XXHASH PkgConfig::ZSTD)
add_stage(recording PUBLIC dbmbpf_elf PRIVATE PkgConfig::SQLITE PkgConfig::XXHASH PkgConfig::ZSTD)
add_stage(translate PUBLIC dbmbpf_recording PRIVATE PkgConfig::LIBDW PkgConfig::XXHASH)
add_stage(collect PUBLIC dbmbpf_translate
  PRIVATE dbmbpf_bpf PkgConfig::LIBDW PkgConfig::XXHASH PkgConfig::ZSTD)
# supc++ is the part of libstdc++ that has the demangler.
add_stage(analysis PUBLIC dbmbpf_recording PRIVATE ZLIB::ZLIB supc++)
add_stage(output PUBLIC dbmbpf_analysis
  PRIVATE dbmbpf_page dbmbpf_proto PkgConfig::JSONC PkgConfig::SQLITE ZLIB::ZLIB)

file(GLOB_RECURSE commands CONFIGURE_DEPENDS commands/*.c)
add_executable(dbmbpf ${commands})
target_compile_definitions(dbmbpf PRIVATE DBMBPF_VERSION="${PROJECT_VERSION}")
target_link_libraries(dbmbpf PRIVATE dbmbpf_collect dbmbpf_output PkgConfig::MICROHTTPD PkgConfig::NCURSES)
add_dependencies(dbmbpf dispatcher translator debug-fetcher)

file(GLOB server CONFIGURE_DEPENDS translate/server/*.c)
add_executable(translator ${server})
target_link_libraries(translator PRIVATE dbmbpf_translate)
target_link_options(translator PRIVATE LINKER:--as-needed)
set_target_properties(translator PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${DBMBPF_SUPPORT_DIR})

pkg_check_modules(DEBUGINFOD REQUIRED IMPORTED_TARGET libdebuginfod)
add_executable(debug-fetcher fetch/main.c)
target_link_libraries(debug-fetcher PRIVATE dbmbpf_base PkgConfig::DEBUGINFOD)
set_target_properties(debug-fetcher PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${DBMBPF_SUPPORT_DIR})
