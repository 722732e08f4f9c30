# The files of the HTML report, and the chart library that each report carries with its licence.
find_file(DBMBPF_CHART_SCRIPT chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED
  DOC "Chart.js 3, from the package libjs-chart.js")
find_file(DBMBPF_CHART_LICENCE copyright PATHS /usr/share/doc/libjs-chart.js NO_DEFAULT_PATH REQUIRED
  DOC "The licence of Chart.js")
file(GLOB files CONFIGURE_DEPENDS *.css *.html *.js)

add_library(dbmbpf_page STATIC assets.S)
target_include_directories(dbmbpf_page PRIVATE .)
target_compile_definitions(dbmbpf_page PRIVATE
  CHART_SCRIPT="${DBMBPF_CHART_SCRIPT}" CHART_LICENCE="${DBMBPF_CHART_LICENCE}")
set_source_files_properties(assets.S PROPERTIES
  OBJECT_DEPENDS "${files};${DBMBPF_CHART_SCRIPT};${DBMBPF_CHART_LICENCE}")
