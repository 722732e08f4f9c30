#include "commands/terminal/display.h"

#include "base/text.h"
#include "output/tables/document_formats.h"

#include <curses.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define CONTROL(letter) ((letter)&0x1f)
/* The title, the headings and the footer. */
#define FIXED_LINES 3

struct display {
    SCREEN *terminal;
    char *title;
    GStrv lines; /* the headings, and then the rows */
    GPtrArray *notices;
    char *footer;
    int first_row;
};

bool display_is_available(void)
{
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

struct display *display_open(GError **error)
{
    SCREEN *terminal = newterm(NULL, stdout, stdin);

    if (!terminal) {
        fail(error, DBMBPF_ERROR_UNSUPPORTED,
             "this kind of terminal is not known; set TERM, or give --batch");
        return NULL;
    }
    /* Raw mode turns off Ctrl-Z, since new processes would wait for a collector that is stopped. */
    raw();
    noecho();
    nodelay(stdscr, TRUE);
    keypad(stdscr, TRUE);
    curs_set(0);

    struct display *display = g_new0(struct display, 1);
    display->terminal = terminal;
    display->notices = g_ptr_array_new_with_free_func(g_free);
    return display;
}

static void clear_text(struct display *display)
{
    g_free(display->title);
    g_strfreev(display->lines);
    g_ptr_array_set_size(display->notices, 0);
    g_free(display->footer);
}

void display_close(struct display *display)
{
    endwin();
    delscreen(display->terminal);
    clear_text(display);
    g_ptr_array_unref(display->notices);
    g_free(display);
}

/* Inserts the text, because curses cuts inserted text off at the edge instead of wrapping it. */
static void draw_line(int line, const char *text, attr_t attributes)
{
    if (mvinsstr(line, 0, text) != ERR || attributes != A_NORMAL)
        mvchgat(line, 0, -1, attributes, 0, NULL);
}

static void draw(struct display *display)
{
    if (!display->lines)
        return;
    int rows = MAX((int)g_strv_length(display->lines) - 1, 0);
    int notices = MIN((int)display->notices->len, MAX(LINES - FIXED_LINES, 0) / 2);
    int room = MAX(LINES - FIXED_LINES - notices, 0);
    int shown = MIN(rows, room);

    display->first_row = CLAMP(display->first_row, 0, rows - shown);
    g_autofree char *footer = shown == rows
                                  ? g_strdup(display->footer)
                                  : g_strdup_printf("%d-%d of %d; %s", display->first_row + 1,
                                                    display->first_row + shown, rows, display->footer);
    erase();
    draw_line(0, display->title, A_BOLD);
    if (rows)
        draw_line(1, display->lines[0], A_REVERSE);
    for (int i = 0; i < shown; i++)
        draw_line(2 + i, display->lines[1 + display->first_row + i], A_NORMAL);
    for (int i = 0; i < notices; i++)
        draw_line(LINES - 1 - notices + i, display->notices->pdata[i], A_NORMAL);
    if (LINES >= FIXED_LINES)
        draw_line(LINES - 1, footer, A_REVERSE);
    refresh();
}

/* The lines of the document as a text table. */
static GStrv lay_out(const struct document *document)
{
    char *text = NULL;
    size_t size = 0;
    FILE *memory = open_memstream(&text, &size);

    output_write(document, FORMAT_TABLE, memory);
    fclose(memory);
    GStrv lines = g_strsplit(g_strchomp(text), "\n", -1);
    free(text);
    return lines;
}

void display_show(struct display *display, struct document *document, const char *footer)
{
    clear_text(display);
    display->title = text_printable(document->title);
    display->footer = text_printable(footer);
    for (guint i = 0; i < document->notices->len; i++)
        g_ptr_array_add(display->notices,
                        text_printable(g_array_index(document->notices, struct notice, i).text));
    g_clear_pointer(&document->title, g_free);
    g_array_set_size(document->notices, 0);
    display->lines = lay_out(document);
    document_free(document);
    draw(display);
}

int display_take_key(struct display *display, int timeout_ms)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    int key = getch();

    if (key == ERR) {
        poll(&input, 1, timeout_ms);
        return input.revents & ~POLLIN ? 'q' : 0;
    }
    if (key == CONTROL('c') || key == CONTROL('d') || key == CONTROL('\\'))
        return 'q';
    if (key == CONTROL('l'))
        clearok(curscr, TRUE);
    display->first_row +=
        (key == KEY_DOWN) - (key == KEY_UP) +
        ((key == KEY_NPAGE) - (key == KEY_PPAGE)) * MAX(LINES - FIXED_LINES - (int)display->notices->len, 1);
    if (key == KEY_HOME)
        display->first_row = 0;
    draw(display);
    return key < KEY_MIN ? key : 0;
}
