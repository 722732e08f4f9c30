pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

add_library(dbmbpf_collect STATIC
  arena_file.c attach.c capability.c child.c descriptor.c destination.c family.c follower.c invoker.c
  launch.c loads.c mailbox.c module_file.c probes.c proc.c regions.c remote.c rendezvous.c roster.c
  seccomp.c session.c snapshot.c snapshot_tables.c store.c tally.c tick_table.c ticks.c tracer.c)
target_link_libraries(dbmbpf_collect
  PUBLIC dbmbpf_recording
  PRIVATE dbmbpf_bpf PkgConfig::LIBDW PkgConfig::XXHASH)
