pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
pkg_check_modules(UNIT_LIBRARIES REQUIRED IMPORTED_TARGET json-c libzstd sqlite3)

add_library(unit_fixture STATIC expect.c fixture.c sample.c)
target_link_libraries(unit_fixture PUBLIC dbmbpf_output PkgConfig::CMOCKA PkgConfig::UNIT_LIBRARIES)

foreach(name base caches coverage cti estimates flow formats hierarchy lines mix notes phases recording references report simulation symbols traces vectors)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE unit_fixture)
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME unit_${name} COMMAND test_${name})
  set_tests_properties(unit_${name} PROPERTIES TIMEOUT 120 ENVIRONMENT G_DEBUG=fatal-warnings)
endforeach()

target_compile_definitions(test_simulation PRIVATE TRACES="${PROJECT_SOURCE_DIR}/tests/traces")
target_sources(test_references PRIVATE traced.c)
target_compile_options(test_lines PRIVATE -O0 -gdwarf-5 -fPIE -ffunction-sections -fno-sanitize=all)
target_link_options(test_lines PRIVATE -pie -Wl,--gc-sections)
target_link_options(test_symbols PRIVATE -Wl,--build-id=0x0123456789abcdef)

add_executable(large_recording large_recording.c)
target_link_libraries(large_recording PRIVATE unit_fixture)
set_target_properties(large_recording PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
