/*
 * Fills in the template output/page/page.html with the data of analysis/page.
 *
 * Names and source lines come from the recording, and must not be able to run as script. They go only into
 * the JSON, where every "<" is escaped, and the page's scripts put them only into text nodes. Besides that,
 * the page's content security policy lets nothing run or load but its own scripts and styles.
 */
#include "output/exports/html.h"

#include "analysis/page/page.h"
#include "base/text.h"
#include "output/tables/json_format.h"

#include <json.h>
#include <string.h>

#define SHA256_BYTES 32

/* These are defined in output/page/assets.S. */
extern const char page_markup[], page_style[], page_script[], page_chart_script[], page_chart_licence[];

static const char *const unit_names[] = {
    [UNIT_TEXT] = "text",   [UNIT_PATH] = "path",        [UNIT_ID] = "id",
    [UNIT_FLAG] = "flag",   [UNIT_COUNT] = "count",      [UNIT_BYTES] = "bytes",
    [UNIT_SHARE] = "share", [UNIT_NANOSECONDS] = "time", [UNIT_BYTES_PER_SECOND] = "rate",
    [UNIT_ERROR] = "error",
};

/* This text is shown to people, so bytes that they could not see are spelled out. */
static json_object *make_text(const char *text)
{
    g_autoptr(GString) printable = g_string_new(NULL);

    if (!text)
        return NULL;
    text_append_printable(printable, text, "\t");
    return json_object_new_string(printable->str);
}

static json_object *add_array(json_object *object, const char *name)
{
    json_object *array = json_object_new_array();

    json_object_object_add(object, name, array);
    return array;
}

static json_object *add_object(json_object *array)
{
    json_object *element = json_object_new_object();

    json_object_array_add(array, element);
    return element;
}

static json_object *make_row(const struct table *table, guint row)
{
    json_object *cells = json_object_new_array_ext((int)table->columns->len);

    for (guint i = 0; i < table->columns->len; i++) {
        struct cell cell = table_cell(table, row, table_column(table, i));

        json_object_array_add(cells, cell.type == CELL_TEXT ? make_text(cell.text) : json_of_cell(cell));
    }
    return cells;
}

static void describe_table(json_object *object, const struct table *table)
{
    json_object_object_add(object, "name", make_text(table->name));

    json_object *columns = add_array(object, "columns"), *rows = add_array(object, "rows");
    for (guint i = 0; i < table->columns->len; i++) {
        const struct column *column = table_column(table, i);
        json_object *description = add_object(columns);

        json_object_object_add(description, "name", make_text(column->name));
        json_object_object_add(description, "heading", make_text(column->heading));
        json_object_object_add(description, "unit", make_text(unit_names[column->unit]));
    }
    for (guint i = 0; i < table->rows->len; i++)
        json_object_array_add(rows, make_row(table, i));
}

static void describe_section(json_object *object, const struct page_section *section)
{
    const struct document *document = section->document;

    json_object_object_add(object, "name", make_text(section->name));
    json_object_object_add(object, "title", make_text(document->title));

    json_object *notices = add_array(object, "notices"), *tables = add_array(object, "tables");
    for (guint i = 0; i < document->notices->len; i++) {
        const struct notice *notice = &g_array_index(document->notices, struct notice, i);
        json_object *description = add_object(notices);

        json_object_object_add(description, "kind", make_text(notice->kind));
        json_object_object_add(description, "text", make_text(notice->text));
    }
    for (guint i = 0; i < document->tables->len; i++)
        describe_table(add_object(tables), document->tables->pdata[i]);
}

static void append_data(GString *html, const struct report_page *page)
{
    json_object *data = json_object_new_object();

    json_object_object_add(data, "title", make_text(page->regions.document->title));

    json_object *sections = add_array(data, "sections");
    for (guint i = 0; i < page->sections->len; i++)
        describe_section(add_object(sections), &g_array_index(page->sections, struct page_section, i));
    for (const char *text = json_object_to_json_string_ext(data, JSON_C_TO_STRING_NOSLASHESCAPE); *text;
         text++) {
        if (*text == '<')
            g_string_append(html, "\\u003c");
        else
            g_string_append_c(html, *text);
    }
    json_object_put(data);
}

static void append_hash(GString *html, const char *text)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 digest[SHA256_BYTES];
    gsize size = sizeof digest;

    g_checksum_update(checksum, (const guchar *)text, -1);
    g_checksum_get_digest(checksum, digest, &size);

    g_autofree char *encoded = g_base64_encode(digest, size);
    g_string_append_printf(html, " 'sha256-%s'", encoded);
}

static void append_policy(GString *html)
{
    g_string_append(html, "default-src 'none'; img-src data:; style-src");
    append_hash(html, page_style);
    g_string_append(html, "; script-src");
    append_hash(html, page_chart_script);
    append_hash(html, page_script);
}

/* Appends what the template has a placeholder `name` for. */
static void append_part(GString *html, const char *name, const struct report_page *page)
{
    if (g_str_equal(name, "policy")) {
        append_policy(html);
    } else if (g_str_equal(name, "data")) {
        append_data(html, page);
    } else if (g_str_equal(name, "licence")) {
        g_autofree char *escaped = g_markup_escape_text(page_chart_licence, -1);

        g_string_append(html, escaped);
    } else if (g_str_equal(name, "style")) {
        g_string_append(html, page_style);
    } else {
        g_string_append(html, g_str_equal(name, "chart") ? page_chart_script : page_script);
    }
}

bool export_html(struct export_job *job, GError **error)
{
    g_autoptr(Page) page = page_new(job->recording, !job->without_source, error);

    if (!page)
        return false;

    /* The template marks a placeholder as @name@, so every second part is a name. */
    g_auto(GStrv) parts = g_strsplit(page_markup, "@", 0);
    for (size_t i = 0; parts[i]; i++) {
        if (i % 2)
            append_part(job->bytes, parts[i], page);
        else
            g_string_append(job->bytes, parts[i]);
    }
    if (page->source_lines)
        document_add_notice(job->remarks, "source",
                            "The page holds %u lines of your source code; --no-source leaves them out.",
                            page->source_lines);
    return true;
}
