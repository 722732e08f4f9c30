/* The page's files as strings. The scripts become one, in this order. */
.macro asset name, files:vararg
    .globl \name
\name:
    .irp file, \files
    .incbin "\file"
    .endr
    .byte 0
.endm

    .section .rodata
    asset page_markup, page.html
    asset page_style, page.css
    asset page_script, base.js, table.js, charts.js, overview.js, code.js, time.js, mix.js, main.js
    .globl page_chart_script, page_chart_licence
page_chart_script:
    .incbin CHART_SCRIPT
    .byte 0
page_chart_licence:
    .incbin CHART_LICENCE
    .byte 0

    .section .note.GNU-stack, "", @progbits
