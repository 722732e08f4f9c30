# The end-to-end tests need no build of their own: they compile their programs as they run (tools/test).
if(BUILD_TESTING)
  add_subdirectory(unit)
  add_subdirectory(fuzz)
  add_subdirectory(races)
endif()
