pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

add_library(dbmbpf_collect STATIC
  arena_file.c attach.c cadence.c capability.c child.c code_files.c code_map.c descriptor.c destination.c errand.c
  events.c family.c finder.c finder_subjects.c history.c invoker.c launch.c loads.c mailbox.c mapping_feed.c mark.c
  family_member.c members.c module_file.c pacer.c pieces.c probes.c proc.c regions.c remote.c rendezvous.c resolver.c roster.c
  rounds.c seccomp.c served.c session.c snapshot.c snapshot_tables.c store.c store_file.c store_round.c strays.c subject.c
  switchboard.c tally.c targets.c tick_table.c ticks.c tracer.c uprobe_link.c
  subject_switches.c switches.c target_code.c transfers.c twin_map.c)
target_sources(dbmbpf_collect PRIVATE drain.c hauls.c packer.c sink_modules.c trace_rings.c)
target_link_libraries(dbmbpf_collect
  PUBLIC dbmbpf_recording
  PRIVATE dbmbpf_bpf PkgConfig::LIBDW PkgConfig::XXHASH PkgConfig::ZSTD ${ZYDIS_LIBRARY} m)
target_sources(dbmbpf_collect PRIVATE arena_owners.c baseline.c rotation.c stored_modules.c)
