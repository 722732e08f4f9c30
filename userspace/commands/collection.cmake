target_sources(dbmbpf PRIVATE commands/doctor.c commands/record.c)
target_link_libraries(dbmbpf PRIVATE dbmbpf_collect)
