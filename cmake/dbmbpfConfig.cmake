if(CMAKE_VERSION VERSION_LESS 3.21)
  set(dbmbpf_FOUND FALSE)
  set(dbmbpf_NOT_FOUND_MESSAGE "dbmbpf_annotate needs CMake 3.21; with an older one, set CC=dbmbpf-cc CXX=dbmbpf-c++.")
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/dbmbpfAnnotate.cmake")
# Links first, since /lib may stand for /usr/lib.
get_filename_component(_dbmbpf_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_dbmbpf_prefix "${_dbmbpf_prefix}/../../.." ABSOLUTE)
_dbmbpf_provide("${_dbmbpf_prefix}" "${_dbmbpf_prefix}/include")
unset(_dbmbpf_prefix)
