# dbmbpf under ThreadSanitizer, for test_races.py. Only the stages that the collector's threads run are compiled
# again; the rest are the usual objects.
add_executable(dbmbpf_tsan wrappers.c $<TARGET_OBJECTS:dbmbpf>)
foreach(stage base elf recording collect)
  get_target_property(sources dbmbpf_${stage} SOURCES)
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/userspace/)
  target_sources(dbmbpf_tsan PRIVATE ${sources})
endforeach()
set_target_properties(dbmbpf_tsan PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(dbmbpf_tsan PRIVATE -O0 -gline-tables-only -fsanitize=thread)
# The sanitizer calls one of the wrappers before it is ready for instrumented code.
set_source_files_properties(wrappers.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)
target_link_options(dbmbpf_tsan PRIVATE -fsanitize=thread -Wl,--as-needed)

# --wrap reaches GLib's calls of itself only in its static library. All of that is linked, so that nothing comes
# from the shared one. See wrappers.c.
find_library(GLIB_ARCHIVE libglib-2.0.a REQUIRED)
pkg_check_modules(TSAN_LIBRARIES REQUIRED IMPORTED_TARGET libmicrohttpd ncursesw)
target_link_libraries(dbmbpf_tsan PRIVATE
  $<LINK_LIBRARY:WHOLE_ARCHIVE,${GLIB_ARCHIVE}> dbmbpf_collect dbmbpf_output dbmbpf_bpf
  PkgConfig::TSAN_LIBRARIES ${GLIB_STATIC_LIBRARIES})
foreach(name g_mutex_lock g_mutex_unlock g_cond_wait g_cond_wait_until g_atomic_ref_count_dec setrlimit)
  target_link_options(dbmbpf_tsan PRIVATE -Wl,--wrap=${name})
endforeach()
