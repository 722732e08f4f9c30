find_package(LLVM 15.0 REQUIRED CONFIG HINTS /usr/lib/llvm-15)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(dbmbpf_pass MODULE ${sources})
target_include_directories(dbmbpf_pass PRIVATE .)
target_include_directories(dbmbpf_pass SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
# LLVM's symbols come from the compiler or linker that loads the plugin.
target_compile_options(dbmbpf_pass PRIVATE -fno-rtti -fno-exceptions -fvisibility-inlines-hidden -g1)
target_compile_definitions(dbmbpf_pass PRIVATE NDEBUG)
set_target_properties(dbmbpf_pass PROPERTIES
  PREFIX "" OUTPUT_NAME pass LIBRARY_OUTPUT_DIRECTORY ${DBMBPF_SUPPORT_DIR})
