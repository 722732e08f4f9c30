pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
find_program(PROTOC_C protoc-c REQUIRED)

add_library(dbmbpf_proto STATIC)
foreach(name perfetto pprof)
  add_custom_command(
    OUTPUT ${name}.pb-c.c ${name}.pb-c.h
    COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --c_out=. ${name}.proto
    DEPENDS ${name}.proto)
  target_sources(dbmbpf_proto PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb-c.c)
endforeach()
target_include_directories(dbmbpf_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(dbmbpf_proto PUBLIC PkgConfig::PROTOBUF_C)
