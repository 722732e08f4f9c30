# The archives of the runtime, as links get them. Build systems copy each .a from a compiler's link line into the
# links of other compilers, for executables and libraries alike. So the two that suit only one kind are named otherwise.
set_target_properties(dbmbpf_runtime_executable dbmbpf_runtime_library PROPERTIES PREFIX "" SUFFIX .ar)

# This one suits both. It is a library's runtime, to which the linker adds the executable's home when an object that was
# compiled without -fPIC asks for its thread-local variables.
add_library(dbmbpf_runtime STATIC $<TARGET_OBJECTS:dbmbpf_runtime_library>
  ${PROJECT_SOURCE_DIR}/runtime/home_executable.c ${PROJECT_SOURCE_DIR}/runtime/no_interpose.c)
target_compile_options(dbmbpf_runtime PRIVATE $<TARGET_PROPERTY:dbmbpf_runtime_executable,COMPILE_OPTIONS>)
target_compile_definitions(dbmbpf_runtime PRIVATE RUNTIME_IN_EXECUTABLE)
set_target_properties(dbmbpf_runtime PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${DBMBPF_SUPPORT_DIR})
