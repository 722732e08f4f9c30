#include "collect/snapshot/process_state.h"

#include "collect/arena/arena_file.h"

void process_state_release(struct process_state *process)
{
    code_map_free(process->code);
    /*
     * A translated thread keeps registers in its set until it has left its twins, and then frees the arena
     * itself. A failure is ignored here: the next recording clears the slots again, and reports it then.
     */
    if (process->arena >= 0 && process->still_running && !process->is_translated)
        arena_clear_slots(process->arena, NULL);
    descriptor_close(&process->arena);
    thread_list_free(process->thread_list);
    g_ptr_array_unref(process->files);
}
