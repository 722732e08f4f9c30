# The headers here are the interface. The folder of one instruction set implements them.
set(folder x86)
find_library(DECODER_LIBRARY Zydis REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
add_library(dbmbpf_arch STATIC ${sources})
target_compile_definitions(dbmbpf_arch PUBLIC ARCH_BYTE_VECTOR_HEADER="arch/${folder}/byte_vector.h")
target_link_libraries(dbmbpf_arch PUBLIC dbmbpf_base PRIVATE ${DECODER_LIBRARY})
