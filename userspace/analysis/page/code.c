#include "analysis/page/code.h"

#include "analysis/names/brief_path.h"
#include "analysis/page/source.h"
#include "base/number.h"

#include <string.h>

#define MAX_FUNCTIONS 5000
#define MAX_LINES 30000
#define CONTEXT_LINES 2
#define MAX_TEXT_LINES 60000
#define MAX_LINE_BYTES 200
#define MAX_BYTES_READ (512 << 20)

/* A function in a region, which has a row on the page. */
struct listed_function {
    struct key key;
    guint number; /* of that row */
    guint lines;  /* how many source lines it has, including those that the page leaves out */
};

struct listed_file {
    struct key key;
    guint number;
    const char *name;
    const struct module *module;
    GArray *lines; /* the uint32_t numbers of the lines that have rows */
};

struct code_section {
    struct report_page *page;
    struct document *section;
    struct keyed_list functions;
    struct keyed_list files;
};

static struct key key_of_function(const struct row *row)
{
    struct key function = place_function_key(row->place);

    return KEY(row->owner->region, function.words[0], function.words[1]);
}

static void number_functions(struct code_section *code, const struct table *functions)
{
    for (guint i = 0; i < functions->rows->len; i++) {
        const struct row *row = functions->rows->pdata[i];

        if (row->place->function)
            ((struct listed_function *)keyed_list_get(&code->functions, key_of_function(row)))->number = i;
    }
}

static void add_functions(const struct code_section *code, const struct table *functions)
{
    static const struct column columns[] = {
        {"in_region", NULL, UNIT_ID, NULL, 0},
        {"lines", NULL, UNIT_COUNT, NULL, 0},
    };
    g_auto(Excerpt) excerpt = excerpt_start(STORED_TABLE_NEW(code->section, "functions", columns), functions,
                                            NULL, (const char *const[]){"region", "ticks", NULL});

    for (guint i = 0; i < functions->rows->len; i++) {
        const struct row *row = functions->rows->pdata[i];
        const struct listed_function *listed = keyed_list_find(&code->functions, key_of_function(row));

        excerpt_add_row(&excerpt, i,
                        (struct cell[]){cell_integer(page_region_number(code->page, row->owner->region)),
                                        cell_integer(listed ? listed->lines : 0)});
    }
}

static void drop_lines_of_unlisted(struct code_section *code, GPtrArray *lines)
{
    guint kept = 0;

    for (guint i = 0; i < lines->len; i++) {
        struct listed_function *listed = keyed_list_find(&code->functions, key_of_function(lines->pdata[i]));

        if (listed) {
            listed->lines++;
            lines->pdata[kept++] = lines->pdata[i];
        }
    }
    g_ptr_array_set_size(lines, (gint)kept);
}

/* Notes that the text of a place's line is wanted. Returns the number of its file. */
static struct cell want_text(struct code_section *code, const struct place *place)
{
    if (!place->source.file)
        return cell_empty();

    struct listed_file *file = keyed_list_get(&code->files, KEY((uintptr_t)place->source.file));
    if (!file->lines) {
        file->number = code->files.items->len - 1;
        file->name = place->source.file;
        file->module = place->module;
        file->lines = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    }
    if (place->source.line)
        g_array_append_val(file->lines, place->source.line);
    return cell_integer(file->number);
}

static void add_lines(struct code_section *code, const struct table *lines)
{
    static const struct column columns[] = {
        {"in_function", NULL, UNIT_ID, NULL, 0},
        {"in_file", NULL, UNIT_ID, NULL, 0},
        {"line", NULL, UNIT_ID, NULL, 0},
    };
    static const char *const without[] = {"region", "function", "line",      "module",
                                          "loads",  "stores",   "per entry", NULL};
    g_auto(Excerpt) excerpt =
        excerpt_start(STORED_TABLE_NEW(code->section, "lines", columns), lines, NULL, without);

    for (guint i = 0; i < lines->rows->len; i++) {
        const struct row *row = lines->rows->pdata[i];
        const struct listed_function *listed = keyed_list_find(&code->functions, key_of_function(row));

        excerpt_add_row(&excerpt, i,
                        (struct cell[]){cell_integer(listed->number), want_text(code, row->place),
                                        cell_integer(row->place->source.line)});
    }
}

static int compare_numbers(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

    return COMPARE(a, b);
}

static void add_text_line(struct table *stored, const struct listed_file *file, uint64_t number,
                          const char *text)
{
    size_t length = strcspn(text, "\r\n");
    g_autofree char *line =
        g_strdup_printf("%.*s%s", (int)MIN(length, MAX_LINE_BYTES), text, length > MAX_LINE_BYTES ? "…" : "");

    stored_table_add_row(stored,
                         (struct cell[]){cell_integer(file->number), cell_integer(number), cell_text(line)});
}

/*
 * Adds the wanted lines, whose numbers must be sorted, and their neighbours until MAX_TEXT_LINES is reached.
 */
static void add_text(struct table *stored, const struct listed_file *file, const char *text)
{
    guint next = 0;

    for (uint64_t number = 1; *text; number++) {
        uint64_t context = stored->rows->len < MAX_TEXT_LINES ? CONTEXT_LINES : 0;

        while (next < file->lines->len && g_array_index(file->lines, uint32_t, next) + context < number)
            next++;
        if (next == file->lines->len)
            return;
        if (g_array_index(file->lines, uint32_t, next) <= number + context)
            add_text_line(stored, file, number, text);
        text = strchrnul(text, '\n');
        text += *text != '\0';
    }
}

static struct source_text read_file(const struct report_page *page, const struct listed_file *file,
                                    size_t *budget)
{
    if (!page->with_source)
        return (struct source_text){.remark = "The report was made with --no-source."};
    if (file->lines->len == 0)
        return (struct source_text){0};
    g_array_sort(file->lines, compare_numbers);
    return source_read(page->recording, file->module, file->name,
                       g_array_index(file->lines, uint32_t, file->lines->len - 1), budget);
}

static void add_files(const struct code_section *code)
{
    static const struct column file_columns[] = {
        {"name", NULL, UNIT_PATH, NULL, 0},
        {"path", NULL, UNIT_PATH, NULL, 0},
        {"remark", NULL, UNIT_TEXT, NULL, 0},
    };
    static const struct column text_columns[] = {
        {"in_file", NULL, UNIT_ID, NULL, 0},
        {"line", NULL, UNIT_ID, NULL, 0},
        {"text", NULL, UNIT_TEXT, NULL, 0},
    };
    struct table *files = STORED_TABLE_NEW(code->section, "files", file_columns);
    struct table *text = STORED_TABLE_NEW(code->section, "text", text_columns);
    size_t budget = MAX_BYTES_READ;

    for (guint i = 0; i < code->files.items->len; i++) {
        const struct listed_file *file = code->files.items->pdata[i];
        g_auto(SourceText) source = read_file(code->page, file, &budget);

        stored_table_add_row(files, (struct cell[]){cell_text(brief_path(code->page->recording, file->name)),
                                                    cell_text(source.text ? source.path : file->name),
                                                    source.remark ? cell_text(source.remark) : cell_empty()});
        if (source.text)
            add_text(text, file, source.text);
    }
    code->page->source_lines = text->rows->len;
}

static void free_file(void *data)
{
    g_array_unref(((struct listed_file *)data)->lines);
    g_free(data);
}

bool page_fill_code(struct report_page *page, struct document *section, GError **error)
{
    g_auto(Listing) functions = {0};
    g_auto(Listing) lines = {0};

    if (!listing_make(&functions, page, "region,function", error) ||
        !listing_make(&lines, page, "region,function,line", error))
        return false;

    struct code_section code = {page, section, keyed_list_new(sizeof(struct listed_function), g_free),
                                keyed_list_new(sizeof(struct listed_file), free_file)};
    page_keep_top_rows(page, functions.rows, MAX_FUNCTIONS);
    number_functions(&code, functions.rows);
    drop_lines_of_unlisted(&code, lines.rows->rows);
    page_keep_top_rows(page, lines.rows, MAX_LINES);
    add_functions(&code, functions.rows);
    add_lines(&code, lines.rows);
    add_files(&code);
    keyed_list_clear(&code.functions);
    keyed_list_clear(&code.files);

    page_copy_notices(section, lines.document, "no_lines");
    page_copy_notices(section, functions.document, "not_reached");
    page_note_limit(section, "rows by region and function", functions.rows->rows->len,
                    functions.join->rows.items->len, "report --by region,function");
    page_note_limit(section, "rows by region, function and line", lines.rows->rows->len,
                    lines.join->rows.items->len, "report --by region,function,line");
    return true;
}
