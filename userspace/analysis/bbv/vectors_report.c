#include "analysis/bbv/vectors_report.h"

#include "analysis/names/code_cells.h"
#include "analysis/report/report.h"

#include <inttypes.h>

/* The clock cuts only between blocks, so an interval may be this much too long without a notice. */
#define MAX_LATE_INSTRUCTIONS 1000

void vector_cuts_add(struct vector_cuts *cuts, const struct recording *recording,
                     const struct vector_selection *selection, const struct interval *interval)
{
    uint64_t length = interval->metrics[METRIC_INSTRUCTIONS], wanted = recording->info.interval;

    cuts->by_clock += interval->by_clock;
    cuts->by_ticks += !interval->by_clock;
    if (!interval->by_clock || selection->global)
        return;

    bool is_short = length < wanted && !interval->is_last && !selection->region;
    bool is_long = length > wanted && length - wanted > MAX_LATE_INSTRUCTIONS;
    if (!is_short && !is_long)
        return;
    cuts->shortest_wrong = cuts->wrong_length++ ? MIN(cuts->shortest_wrong, length) : length;
    cuts->longest_wrong = MAX(cuts->longest_wrong, length);
}

static void report_clock(struct document *document, const struct vector_cuts *cuts, uint64_t length,
                         const struct vector_selection *selection)
{
    if (selection->global)
        document_add_notice(document, "cut_by_clock",
                            "Intervals that join what each thread cut at %" PRIu64 " instructions: %" PRIu64
                            ". Which of several threads' cuts fall together differs from run to run.",
                            length, cuts->by_clock);
    else
        document_add_notice(document, "cut_by_clock",
                            "Intervals cut by instruction count, at %" PRIu64 ": %" PRIu64
                            ". A thread's last one is shorter.",
                            length, cuts->by_clock);
    if (selection->region && !selection->global)
        document_add_notice(document, "cut_in_all_regions",
                            "The count took in all that was recorded, so an interval is shorter by what lay "
                            "outside the region; record --region gives full ones.");
    if (cuts->wrong_length)
        document_add_notice(
            document, "misfit_intervals",
            "Intervals that are shorter than that, or over %d instructions longer: %" PRIu64 ", of %" PRIu64
            " to %" PRIu64
            " instructions. A rep instruction or a statement of inline assembly cannot be cut, signal "
            "handlers can move a cut, and a process does not wait for a collector that is attached or "
            "stopped.",
            MAX_LATE_INSTRUCTIONS, cuts->wrong_length, cuts->shortest_wrong, cuts->longest_wrong);
}

void vector_cuts_report(struct document *document, const struct vector_cuts *cuts,
                        const struct recording *recording, const struct vector_selection *selection)
{
    if (cuts->by_clock)
        report_clock(document, cuts, recording->info.interval, selection);
    if (cuts->by_ticks)
        document_add_notice(document, "cut_by_ticks",
                            "Intervals cut by ticks, at the first after %" PRIu64 " instructions: %" PRIu64
                            ". Each holds its own count, and they differ from run to run; for even ones, "
                            "%s.",
                            recording->info.interval, cuts->by_ticks,
                            recording->has_all_modules ? "record a --dbmbpf=bbv build with --interval"
                            : vectors_lack_clock(recording)
                                ? "build all the code with --dbmbpf=bbv, and link it with the drivers"
                                : "record without --rotate");
}

static const struct function *function_of(const struct vector_block *block)
{
    return &block->module->notes->functions[block->block->function];
}

static struct source_line source_of(const struct vector_block *block)
{
    return lines_find(block->module->lines, block->block->code.start);
}

CELL_GETTER(get_module, vector_block, cell_text(vector_block->module_name))
CELL_GETTER(get_id, vector_block,
            cell_integer((uint64_t)(vector_block - (const struct vector_block *)query->context) + 1))
CELL_GETTER(get_offset, vector_block, cell_address(query, vector_block->block->code.start))
CELL_GETTER(get_function, vector_block, cell_text(function_of(vector_block)->name))
CELL_GETTER(get_source, vector_block,
            source_of(vector_block).file ? cell_text(source_of(vector_block).file) : cell_empty())
CELL_GETTER(get_line, vector_block,
            source_of(vector_block).file ? cell_integer(source_of(vector_block).line) : cell_empty())
CELL_GETTER(get_size, vector_block, cell_integer(vector_block->instructions))

struct document *vectors_map(const struct vectors *vectors)
{
    static const struct column columns[] = {
        {"id", NULL, UNIT_ID, get_id, 0},
        {"module", NULL, UNIT_TEXT, get_module, 0},
        {"offset", NULL, UNIT_TEXT, get_offset, 0},
        {"function", NULL, UNIT_TEXT, get_function, 0},
        {"file", NULL, UNIT_PATH, get_source, 0},
        {"line", NULL, UNIT_ID, get_line, 0},
        {"instructions", NULL, UNIT_COUNT, get_size, 0},
    };
    uint32_t count = vectors_block_count(vectors);
    struct document *document = document_new();
    struct table *table = document_add_table(document, "blocks", count ? vectors_block(vectors, 1) : NULL);

    TABLE_ADD_COLUMNS(table, columns);
    for (uint32_t id = 1; id <= count; id++)
        g_ptr_array_add(table->rows, (void *)vectors_block(vectors, id));
    return document;
}

CELL_GETTER(get_file, vector_file, cell_text(vector_file->name))
CELL_GETTER(get_pid, vector_file, cell_integer(vector_file->thread->process->pid))
CELL_GETTER(get_tid, vector_file, cell_integer(vector_file->thread->record.tid))
CELL_GETTER(get_name, vector_file, cell_text(vector_file->thread->record.name))
CELL_GETTER(get_intervals, vector_file, cell_integer(vector_file->intervals))
CELL_GETTER(get_instructions, vector_file, cell_integer(vector_file->instructions))

struct document *vectors_summary(const struct recording *recording, const struct vector_selection *selection,
                                 struct table **files, GError **error)
{
    static const struct column of_threads[] = {
        {"pid", "pid", UNIT_ID, get_pid, 0},
        {"tid", "tid", UNIT_ID, get_tid, 0},
        {"name", "name", UNIT_TEXT, get_name, 0},
    };
    static const struct column amounts[] = {
        {"intervals", "intervals", UNIT_ID, get_intervals, 0},
        {"instructions", "instructions", UNIT_COUNT, get_instructions, 0},
    };
    struct grouping grouping;

    grouping_parse(selection->global ? "process" : "thread", &grouping, NULL);

    g_autoptr(Join) join = join_new(recording, &grouping, error);
    if (!join)
        return NULL;

    struct document *document = report_document(join, files);
    g_ptr_array_set_size(document->tables, 0);
    /* This notice suggests options of `dbmbpf report`, which would not make sense here. */
    document_remove_notices(document, "largest_uncounted");
    *files = document_add_table(document, "files", NULL);
    table_add_column(*files, (struct column){"file", "file", UNIT_TEXT, get_file, 0});
    if (!selection->global)
        TABLE_ADD_COLUMNS(*files, of_threads);
    TABLE_ADD_COLUMNS(*files, amounts);
    return document;
}
