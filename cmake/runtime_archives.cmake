# The archives of the runtime, as links get them. Build systems copy each .a from a compiler's link line into the
# links of other compilers, for executables and libraries alike. So the two that suit only one kind are named otherwise.
set_target_properties(dbmbpf_runtime_executable dbmbpf_runtime_library PROPERTIES PREFIX "" SUFFIX .ar)

# This one suits both. It is a library's runtime, to which the linker adds the executable's own part when an object that
# was compiled without -fPIC asks for its thread-local variables.
set(runtime ${PROJECT_SOURCE_DIR}/runtime)
add_library(dbmbpf_runtime STATIC $<TARGET_OBJECTS:dbmbpf_runtime_library>
  ${runtime}/start/executable.c ${runtime}/state/this_thread.c)
target_include_directories(dbmbpf_runtime PRIVATE ${runtime})
target_compile_options(dbmbpf_runtime PRIVATE $<TARGET_PROPERTY:dbmbpf_runtime_executable,COMPILE_OPTIONS>)
target_compile_definitions(dbmbpf_runtime PRIVATE RUNTIME_IN_EXECUTABLE RUNTIME_FOR_OTHER_COMPILERS)
set_target_properties(dbmbpf_runtime PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${DBMBPF_SUPPORT_DIR})

# For an executable without a C library: see runtime/start/no_libc.c.
set(stand_ins ${runtime}/start/no_libc.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${stand_ins})
file(STRINGS ${stand_ins} renamings REGEX "^ABSENT")
list(TRANSFORM renamings REPLACE "^ABSENT.([^,]*),.*" "--redefine-sym=\\1=__dbmbpf_absent_\\1")
add_library(dbmbpf_runtime_no_libc STATIC $<TARGET_OBJECTS:dbmbpf_runtime_executable> ${stand_ins})
target_compile_options(dbmbpf_runtime_no_libc PRIVATE $<TARGET_PROPERTY:dbmbpf_runtime_executable,COMPILE_OPTIONS>)
set_target_properties(dbmbpf_runtime_no_libc PROPERTIES
  PREFIX "" OUTPUT_NAME runtime_no_libc SUFFIX .ar ARCHIVE_OUTPUT_DIRECTORY ${DBMBPF_SUPPORT_DIR})
add_custom_command(TARGET dbmbpf_runtime_no_libc POST_BUILD
  COMMAND ${CMAKE_OBJCOPY} ${renamings} $<TARGET_FILE:dbmbpf_runtime_no_libc>)
