# Inside another project, dbmbpf is a build of its own, so that neither gets the other's compilers, flags or tests.
include(ExternalProject)
include(ProcessorCount)
include(${CMAKE_CURRENT_LIST_DIR}/dbmbpfAnnotate.cmake)

set(DBMBPF_BUILD_TYPE Release CACHE STRING "The build type of dbmbpf's own programs")
set(tools ${CMAKE_CURRENT_BINARY_DIR}/tools)
ProcessorCount(processors)

ExternalProject_Add(dbmbpf_tools
  SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR}
  BINARY_DIR ${tools}
  CMAKE_ARGS -DCMAKE_BUILD_TYPE=${DBMBPF_BUILD_TYPE} -DBUILD_TESTING=OFF -DDBMBPF_PRECOMPILE=ON
             # These would come from the environment.
             -DCMAKE_C_FLAGS= -DCMAKE_CXX_FLAGS= -DCMAKE_ASM_FLAGS= -DCMAKE_EXE_LINKER_FLAGS=
             -DCMAKE_MODULE_LINKER_FLAGS= -DCMAKE_TOOLCHAIN_FILE=
  BUILD_COMMAND ${CMAKE_COMMAND} -E env --unset=MAKEFLAGS
                ${CMAKE_COMMAND} --build . --parallel ${processors} --target dbmbpf dbmbpf-cc dbmbpf-c++
  BUILD_BYPRODUCTS ${tools}/bin/dbmbpf
  INSTALL_COMMAND ""
  USES_TERMINAL_BUILD TRUE)

_dbmbpf_provide(${tools} ${CMAKE_CURRENT_SOURCE_DIR}/include)
add_dependencies(dbmbpf::dbmbpf dbmbpf_tools)
