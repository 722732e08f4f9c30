# The folders are fixed, because each part finds the others relative to itself.
include(CMakePackageConfigHelpers)

set(programs dbmbpf dbmbpf-cc dbmbpf-c++)
install(TARGETS ${programs} DESTINATION bin)
install(TARGETS dbmbpf_pass dbmbpf_runtime dbmbpf_runtime_executable dbmbpf_runtime_library dbmbpf_runtime_no_libc
  dispatcher translator debug-fetcher DESTINATION lib/dbmbpf)
install(DIRECTORY ${DBMBPF_SUPPORT_DIR}/include DESTINATION lib/dbmbpf)
install(DIRECTORY include/ DESTINATION include PATTERN layout EXCLUDE)

write_basic_package_version_file(dbmbpfConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/dbmbpfConfig.cmake cmake/dbmbpfAnnotate.cmake ${PROJECT_BINARY_DIR}/dbmbpfConfigVersion.cmake
  DESTINATION lib/cmake/dbmbpf)
configure_file(cmake/dbmbpf.pc.in dbmbpf.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/dbmbpf.pc DESTINATION share/pkgconfig)

add_custom_command(
  OUTPUT man1/dbmbpf.1.gz
  COMMAND ${PROJECT_SOURCE_DIR}/packaging/man-pages ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} man1
  DEPENDS ${programs} packaging/man-pages packaging/man-page.awk
  VERBATIM)
add_custom_target(man_pages ALL DEPENDS man1/dbmbpf.1.gz)
install(DIRECTORY ${PROJECT_BINARY_DIR}/man1 DESTINATION share/man)
install(FILES packaging/completion.bash DESTINATION share/bash-completion/completions RENAME dbmbpf)
install(FILES packaging/dbmbpf.service DESTINATION lib/systemd/system)
install(DIRECTORY docs DESTINATION share/doc/dbmbpf)
install(FILES README.md DESTINATION share/doc/dbmbpf)
install(FILES LICENSE DESTINATION share/doc/dbmbpf RENAME copyright)
install(FILES ${DBMBPF_CHART_LICENCE} DESTINATION share/doc/dbmbpf RENAME copyright.chart.js)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The dbmbpf authors <maintainers@dbmbpf.example>" CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION "A recorder that counts what any command executes, compilers that let it
count a live C or C++ process too, and reports by region, thread, module,
function and source line.")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "clang-15, lld-15")
include(CPack)
