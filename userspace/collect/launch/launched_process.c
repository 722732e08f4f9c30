#include "collect/launch/launched_process.h"

#include "collect/arena/arena_file.h"
#include "collect/session/answer.h"

#include <fcntl.h>

uint32_t launched_count_unsent_modules(const struct launched_process *launched)
{
    struct arena_header header;

    if (launched->recorded->state.is_translated ||
        !arena_read_header(launched->recorded->state.arena, &header, NULL) ||
        header.module_count < launched->files->len)
        return 0;
    return header.module_count - launched->files->len;
}

/*
 * The descriptor stays with the address space that it was opened on. That is the right one if the process is
 * still running the same program afterwards.
 */
int launched_open_memory(const struct launch_context *context, const struct recorded_process *recorded)
{
    if (context->cti_goal != CTI_TURN_ON || !recorded || recorded->ended)
        return -1;
    errno = EACCES;
    g_auto(Descriptor) memory =
        recorded->proc && recorded->proc->pages >= 0 ? proc_open_file(recorded->proc, "mem", O_RDWR) : -1;
    int number = errno;
    if (recorded->proc && proc_is_gone(recorded->proc))
        return -1;
    errno = number;
    if (memory < 0)
        cti_patches_note_unopened(context->session->cti_patches);
    return g_steal_fd(&memory);
}

static GArray *list_loaded(const struct launched_process *launched)
{
    GArray *modules = mapped_modules_new();

    for (guint i = 0; i < launched->files->len; i++) {
        const struct module_file *file = launched->files->pdata[i];
        struct arena_module entry = arena_read_module(launched->recorded->state.arena, i);

        if (file && !entry.unloaded)
            g_array_append_vals(
                modules, &(struct mapped_module){file, entry.control - image_module(file->image)->control},
                1);
    }
    return modules;
}

static bool is_mapped(const struct mapped_module *module, const GArray *mappings)
{
    for (guint i = 0; i < mappings->len; i++) {
        if (mapped_module_is_at(module, &g_array_index(mappings, struct mapping, i)))
            return true;
    }
    return false;
}

/* The addresses in the arena are only the process's word, so nothing is written to where no code is mapped.
 */
static GArray *keep_mapped(const GArray *modules, const GArray *mappings)
{
    GArray *mapped = mapped_modules_new();

    for (guint i = 0; i < modules->len; i++) {
        if (is_mapped(mapped_module_in(modules, i), mappings))
            g_array_append_vals(mapped, mapped_module_in(modules, i), 1);
    }
    return mapped;
}

/* Only --cti needs the process's mappings here. For ticks, the mapping feed keeps the code map up to date. */
static bool prepare_with_patches(const struct launch_context *context, struct launched_process *launched,
                                 struct answer answer, uint32_t changes)
{
    answer.charged_since = throttle_start();
    g_autoptr(GArray) mappings = proc_mappings(launched->recorded->proc);
    g_autoptr(GArray) mapped = keep_mapped(answer.loaded, mappings);
    struct cti_task task = {
        .modules = mapped,
        .on = context->cti_goal == CTI_TURN_ON,
        .is_last = context->cti_goal == CTI_TURN_OFF,
        .memory = launched->memory,
        .progress = &launched->cti_progress,
        .answered_at = context->answered_at,
        .arena = launched->recorded->state.arena,
        .changes = changes,
        .renew_heartbeat = gate_page_renew_heartbeat,
        .heartbeat_data = context->page,
    };

    answer.mappings = mappings;
    answer.cti = &task;
    return cti_is_done(answer_prepare(context->session, launched->recorded, &answer));
}

bool launched_answer(const struct launch_context *context, struct launched_process *launched)
{
    struct recorded_process *recorded = launched->recorded;

    if (!recorded || recorded->ended)
        return true;
    if (context->cti_goal == CTI_TURN_ON && !throttle_allows(&recorded->throttle))
        return false;
    uint32_t changes = answer_read_changes(recorded);
    g_autoptr(GArray) loaded = list_loaded(launched);
    struct answer answer = {.loaded = loaded, .ebpf_modules = loaded};

    if (context->cti_goal == CTI_LEAVE_ALONE || launched->memory < 0 || !recorded->proc)
        answer_prepare(context->session, recorded, &answer);
    else if (!prepare_with_patches(context, launched, answer, changes))
        return false;
    /* A module whose file is still on its way gets its answer when that message is read. */
    if (!launched_count_unsent_modules(launched)) {
        arena_acknowledge(recorded->state.arena, changes);
        answer_note_given(recorded, changes);
    }
    return true;
}
