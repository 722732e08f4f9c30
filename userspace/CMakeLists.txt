pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET libdw libelf)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(JSONC REQUIRED IMPORTED_TARGET json-c)
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)
pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET ncursesw)
find_package(ZLIB REQUIRED)
find_library(ZYDIS_LIBRARY Zydis REQUIRED)

# One library per stage. Each uses only those before it.
add_library(dbmbpf_base STATIC base/cursor.c base/error.c base/number.c base/text.c)
target_sources(dbmbpf_base PRIVATE base/progress.c base/suggestion.c)
target_include_directories(dbmbpf_base PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(dbmbpf_base PUBLIC PkgConfig::GLIB m)

add_library(dbmbpf_elf STATIC
  elf/debug_file.c elf/dwarf.c elf/file.c elf/image.c elf/lines.c elf/notes.c elf/refusal.c elf/segments.c
  elf/symbols.c)
target_link_libraries(dbmbpf_elf PUBLIC dbmbpf_base PRIVATE PkgConfig::LIBDW)

add_library(dbmbpf_recording STATIC
  recording/changes.c recording/database.c recording/load.c recording/losses.c recording/reader.c recording/schema.c
  recording/pieces.c recording/sparse.c recording/writer.c)
target_sources(dbmbpf_recording PRIVATE
  recording/merge.c recording/merge_copy.c recording/merge_modules.c recording/merge_plan.c)
target_sources(dbmbpf_recording PRIVATE recording/series.c)
target_sources(dbmbpf_recording PRIVATE recording/trace_frame.c recording/traces.c)
target_link_libraries(dbmbpf_recording PUBLIC dbmbpf_elf PRIVATE PkgConfig::SQLITE PkgConfig::ZSTD)

add_subdirectory(collect)

add_library(dbmbpf_analysis STATIC
  analysis/code_cells.c analysis/demangle.c analysis/estimate.c analysis/flow.c analysis/grouping.c
  analysis/inspection.c analysis/instruction.c analysis/join.c analysis/join_estimates.c
  analysis/join_ticks.c analysis/metric.c analysis/mix.c analysis/notices_estimates.c
  analysis/ledger.c analysis/timeline.c analysis/vectors.c analysis/vectors_report.c
  analysis/notices_time.c analysis/plan.c analysis/pool.c
  analysis/report.c analysis/report_columns.c analysis/report_notices.c analysis/row.c analysis/rows.c
  analysis/scope.c analysis/slowdown.c analysis/strata.c analysis/sums.c analysis/tick_use.c analysis/x86.c)
target_sources(dbmbpf_analysis PRIVATE
  analysis/cti.c analysis/cti_columns.c analysis/cti_figures.c analysis/targets.c)
target_sources(dbmbpf_analysis PRIVATE
  analysis/bb_reader.c analysis/simpoints_file.c analysis/kmeans.c analysis/phase_report.c analysis/phases.c analysis/placement.c
  analysis/prediction.c analysis/projection.c analysis/sketch.c analysis/sketch_bb.c analysis/sketch_recording.c)
target_sources(dbmbpf_analysis PRIVATE analysis/diff.c analysis/diff_report.c analysis/diff_rows.c)
target_sources(dbmbpf_analysis PRIVATE analysis/follower.c analysis/rates.c)
target_sources(dbmbpf_analysis PRIVATE
  analysis/atlas.c analysis/operations.c analysis/references.c analysis/script.c analysis/script_prune.c
  analysis/interleave.c analysis/trace_totals.c analysis/x86_effects.c)
target_sources(dbmbpf_analysis PRIVATE
  analysis/cache.c analysis/cache_model.c analysis/cachesim.c analysis/cachesim_columns.c analysis/hierarchy.c
  analysis/conveyor.c analysis/page/caches.c analysis/simulation.c analysis/working_set.c)
target_link_libraries(dbmbpf_analysis PRIVATE ZLIB::ZLIB)
# supc++ is the part of libstdc++ that has the demangler.
target_link_libraries(dbmbpf_analysis PUBLIC dbmbpf_recording PRIVATE ${ZYDIS_LIBRARY} supc++)

add_library(dbmbpf_output STATIC output/bb.c output/csv.c output/json.c output/output.c output/points.c output/table.c)
target_sources(dbmbpf_output PRIVATE output/export.c)
target_sources(dbmbpf_output PRIVATE output/callgrind.c output/perfetto.c output/pprof.c output/views.c
  output/zray.c)
target_sources(dbmbpf_output PRIVATE output/drmemtrace.c output/trace_text.c)
add_subdirectory(output/proto)
target_sources(dbmbpf_output PRIVATE output/openmetrics.c)
target_link_libraries(dbmbpf_output PRIVATE dbmbpf_proto PkgConfig::SQLITE ZLIB::ZLIB)
target_sources(dbmbpf_output PRIVATE output/backend.c output/backend_code.c output/backend_trace.c)
target_link_libraries(dbmbpf_output PUBLIC dbmbpf_analysis PRIVATE PkgConfig::JSONC)

add_subdirectory(output/page)
target_sources(dbmbpf_analysis PRIVATE
  analysis/page/bandwidth.c analysis/page/code.c analysis/page/latency.c analysis/page/page.c analysis/page/phases.c
  analysis/page/source.c analysis/page/summaries.c analysis/sheet.c)
target_sources(dbmbpf_output PRIVATE output/html.c)
target_link_libraries(dbmbpf_output PRIVATE dbmbpf_page)

add_executable(dbmbpf
  commands/bbv.c commands/bbv_folder.c
  commands/doctor.c commands/inspect.c commands/main.c commands/options.c commands/print.c commands/record.c
  commands/report.c)
target_sources(dbmbpf PRIVATE commands/cti.c commands/view.c)
target_sources(dbmbpf PRIVATE commands/diff.c commands/merge.c)
target_sources(dbmbpf PRIVATE commands/simpoint.c)
target_sources(dbmbpf PRIVATE commands/trace.c)
target_sources(dbmbpf PRIVATE commands/views.c)
target_sources(dbmbpf PRIVATE
  commands/display.c commands/listener.c commands/metrics_server.c commands/record_trace.c commands/record_words.c commands/top.c
  commands/top_view.c)
target_link_libraries(dbmbpf PRIVATE PkgConfig::MICROHTTPD PkgConfig::NCURSES)
target_sources(dbmbpf PRIVATE commands/cachesim.c)
target_compile_definitions(dbmbpf PRIVATE DBMBPF_VERSION="${PROJECT_VERSION}")
target_link_libraries(dbmbpf PRIVATE dbmbpf_collect dbmbpf_output)
