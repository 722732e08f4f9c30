/*
 * The dispatcher is mapped by one system call, and relocates nothing. So its file is one segment of code and
 * constants, and all its variables start as zeros. The end of those is the stack on which it starts.
 */
ENTRY(_start)
PHDRS {
  code PT_LOAD FILEHDR PHDRS FLAGS(5);
  data PT_LOAD FLAGS(6);
  locals PT_TLS;
}
SECTIONS {
  . = SIZEOF_HEADERS;
  .text : { __code_start = .; *(.dbmbpf.text .text .text.*) __code_end = .; } :code
  .rodata : { *(.rodata .rodata.*) }
  . = ALIGN(4096);
  .data : { *(.data .data.* .tdata .tdata.* .got) } :data
  ASSERT(SIZEOF(.data) == 0, "the dispatcher can have no variables that start as anything but zeros")
  .bss : { __data_start = .; *(.bss .bss.* COMMON) . = ALIGN(4096) + 32K; __data_end = .; } :data
  .tbss : { *(.tbss .tbss.*) } :data :locals
  /DISCARD/ : { *(.eh_frame .note.* .comment .dynamic .dynsym .dynstr .hash .gnu.hash .interp) }
}
