#include "dispatcher/modules.h"

#include "arena/module_counters.h"
#include "collector/launch_socket.h"
#include "dispatcher/sets.h"
#include "dispatcher/tables.h"
#include "state/arena_access.h"
#include "state/lock.h"
#include "system/system_call.h"
#include "system/utility.h"

#include <errno.h>

/* How near to its module's segments a view must be. The translator checks that too. */
#define VIEW_REACH 0x7e000000L
/* A small view goes into the far end of its reach. That leaves the rest to large ones and to the program. */
#define SMALL_VIEW_BYTES (32L << 20)
#define SMALL_VIEWS_ROOM (512L << 20)
/* A program that was linked to lie high among these, as valgrind is, loads another below itself. */
#define LOW_ADDRESSES_END (1L << 32)
#define FIRST_PLACES 8
#define PLACE_STEP (4L << 20)
/* Programs of like size then have their libraries' counters at the same offsets, and so share views. */
#define COUNTERS_UNIT (256UL << 10)

/* A thread spins for about as long as a translation takes, and then sleeps. It gives up after about 20 s. */
#define SPINNING_CYCLES 200000
#define NAP_NS 100000000
#define MOST_NAPS 200

/* Ranges of code for which no twin could be had. Only the last is kept, as it is only for the reason. */
static uintptr_t refused_start, refused_length;

/* ---- Adding and removing ---- */

static bool may_be_answered(void)
{
    return gate_is_raised(this_gate) && !(translated.mailbox && mailbox_is_closed(translated.mailbox));
}

/* After one process has waited in vain, no other does. */
static void give_up_on_translator(void)
{
    if (translated.mailbox)
        translated.mailbox->is_closed = true;
}

static long ask(long connection, struct twin_question question, long file, void *answer, size_t size)
{
    long answered = launch_send_packet(connection, &question, sizeof question, file) ? LAUNCH_TIMED_OUT : -1;

    for (int i = 0; i < PATIENT_TIMEOUTS && answered == LAUNCH_TIMED_OUT && may_be_answered(); i++)
        answered = launch_receive_packet(connection, answer, size);
    if (answered == LAUNCH_TIMED_OUT)
        give_up_on_translator();
    return answered;
}

bool modules_connect(const char *prefix)
{
    long connection = launch_set_path(&translated.translator_socket, prefix, LAUNCH_TWINS_SUFFIX)
                          ? launch_connect(&translated.translator_socket)
                          : -1;
    long file = ask(connection, (struct twin_question){.kind = ASK_MAILBOX}, -1, &(char){0}, 1);

    translated.mailbox = system_map(0, sizeof *translated.mailbox, PROT_READ | PROT_WRITE, MAP_SHARED, file);
    SYSTEM_CALL(close, file);
    SYSTEM_CALL(close, connection);
    return translated.mailbox != NULL;
}

static const char *reserve_at(const struct translated_module *module, int64_t distance)
{
    int64_t address = ((int64_t)module->code + distance) & -(int64_t)PAGE_BYTES;

    if (distance < 0 && address < LOW_ADDRESSES_END)
        return NULL;
    return system_map((uintptr_t)address, module->shape.size, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1);
}

/*
 * The first distances depend only on the module, so that other processes can share the view. Then all others
 * are tried, from the far end inwards. Those below come first, since an executable's heap grows upwards.
 */
static const char *reserve_view(const struct translated_module *module)
{
    const struct twin_shape *shape = &module->shape;
    int64_t lowest = (int64_t)shape->reach_after - VIEW_REACH;
    int64_t highest = VIEW_REACH - shape->reach_before - shape->size;
    bool is_small = shape->size < SMALL_VIEW_BYTES;
    const char *view = NULL;

    for (unsigned attempt = 0; is_small && !view && attempt < FIRST_PLACES; attempt++)
        view = reserve_at(module, lowest + (int64_t)(hash_address(shape->module * FIRST_PLACES + attempt) %
                                                     SMALL_VIEWS_ROOM));
    for (int64_t distance = lowest + (is_small ? 0 : SMALL_VIEWS_ROOM); !view && distance < 0;
         distance += PLACE_STEP)
        view = reserve_at(module, distance);
    for (int64_t distance = highest; !view && distance > lowest; distance -= PLACE_STEP)
        view = reserve_at(module, distance);
    return view;
}

static uint32_t counters_offset_of(const struct translated_module *module)
{
    return (uint32_t)(module->counters.counters_offset - geometry_half(&translated.runtime.geometry) -
                      SET_COUNTERS_OFFSET);
}

static bool map_view(struct translated_module *module, long connection)
{
    if (!module->view && !(module->view = reserve_view(module)))
        return false;
    struct twin_question question = {.kind = ASK_VIEW,
                                     .counters_offset = counters_offset_of(module),
                                     .distance = (int64_t)((uintptr_t)module->view - module->code)};
    long file = ask(connection, question, -1, &module->view_number, sizeof module->view_number);
    bool is_mapped = file >= 0 && system_map((uintptr_t)module->view, module->shape.size,
                                             PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file);

    SYSTEM_CALL(madvise, module->view, module->shape.size, MADV_DONTDUMP);
    SYSTEM_CALL(close, file);
    return is_mapped;
}

/* Call in the runtime. A module that was loaded before gets the same counters again. */
__attribute__((noinline)) static bool admit(struct translated_module *module)
{
    struct runtime_process *process = &translated.runtime;
    struct held_signals held = process_lock(process);
    bool is_admitted = module->counters.admitted;

    if (!is_admitted) {
        module->anchor.identity = module->shape.module;
        module->counters.anchor = &module->anchor;
        module->counters.counters_size = round_up(module->shape.counters_size, COUNTERS_UNIT);
        module->counters.gate = &this_gate;
        if ((is_admitted = module_counters_admit(process, &module->counters))) {
            module->counters.next = process->modules;
            process->modules = &module->counters;
        }
    }
    process_unlock(process, held);
    return is_admitted;
}

/* As for annotated code, a program with markers is counted only in its regions. */
static void note_markers(struct runtime_process *process)
{
    process->has_markers = true;
    if (!translated.keeps_markers)
        arena_header(process)->whole = process->whole = process->request->all_code;
}

/*
 * A view is never unmapped while other threads run, since one may just have taken a landing in it from a
 * table. A library that is loaded again and again gets its old view back, if it is at its old address, and in
 * any case its old counters.
 */
static struct translated_module *choose_entry(const struct twin_shape *shape, uintptr_t code)
{
    struct translated_module *unused = &translated.modules[translated.module_count];
    struct translated_module *same = NULL;

    for (struct translated_module *module = translated.modules; module < unused; module++) {
        if (module->shape.module == shape->module && module->code == code)
            return module;
        same = module->shape.module == shape->module ? module : same;
    }
    if (same && same->view && !same->is_mapped && translated.translated_threads == 1) {
        SYSTEM_CALL(munmap, same->view, same->shape.size);
        same->view = NULL;
        same->code = code;
        return same;
    }
    if (translated.module_count == MAX_TRANSLATED_MODULES)
        return NULL;
    *unused = (struct translated_module){.shape = *shape, .code = code};
    if (same)
        unused->counters = same->counters;
    return unused;
}

static bool set_up(struct translated_thread *thread, struct translated_module *module, long connection,
                   long file)
{
    uintptr_t pointer = sets_enter_runtime(thread);
    bool is_admitted = admit(module);

    if (is_admitted && module->shape.is_annotated && file >= 0)
        launch_send_file(&translated.runtime, file);
    if (is_admitted && module->shape.has_markers)
        note_markers(&translated.runtime);
    sets_leave_runtime(thread, pointer);
    module->is_mapped = is_admitted && map_view(module, connection);
    /* The release pairs with the acquire in module_count(). */
    if (module == &translated.modules[translated.module_count] && (is_admitted || module->view))
        __atomic_store_n(&translated.module_count, translated.module_count + 1, __ATOMIC_RELEASE);
    return module->is_mapped;
}

bool modules_add(struct translated_thread *thread, struct mapped_code mapping)
{
    struct twin_question question = {.kind = mapping.file < 0 ? ASK_DISPATCHER : ASK_MODULE,
                                     .file_offset = mapping.file_offset,
                                     .length = round_up(mapping.length, PAGE_BYTES),
                                     .is_writable = mapping.is_writable};
    struct twin_shape shape = {0};

    dispatcher_lock();
    long connection = launch_connect(&translated.translator_socket);

    ask(connection, question, mapping.file, &shape, sizeof shape);
    struct translated_module *module =
        shape.module ? choose_entry(&shape, mapping.start + shape.file_offset - mapping.file_offset) : NULL;
    bool is_added = module && set_up(thread, module, connection, mapping.file);

    if (!is_added) {
        refused_start = mapping.start;
        refused_length = mapping.length;
    }
    SYSTEM_CALL(close, connection);
    dispatcher_unlock();
    if (is_added && shape.has_markers && !translated.has_runtime_module) {
        translated.has_runtime_module = modules_add(
            thread, (struct mapped_code){.file = -1,
                                         .start = (uintptr_t)__ehdr_start,
                                         .length = (uintptr_t)__data_start - (uintptr_t)__ehdr_start});
    }
    return is_added;
}

static uint32_t module_count(void)
{
    return __atomic_load_n(&translated.module_count, __ATOMIC_ACQUIRE);
}

static struct translated_module *find_overlap(uintptr_t start, uint64_t length)
{
    for (uint32_t i = 0, count = module_count(); i < count; i++) {
        struct translated_module *module = &translated.modules[i];

        if (module->is_mapped &&
            (module->code - start < length || start - module->code < module->shape.code_size))
            return module;
    }
    return NULL;
}

bool modules_overlap(uintptr_t start, uint64_t length)
{
    return length && find_overlap(start, length);
}

void modules_report_change(uintptr_t start, uint64_t length)
{
    const struct translated_module *module = find_overlap(start, length);

    if (!module || !may_be_answered())
        return;
    dispatcher_lock();
    long connection = launch_connect(&translated.translator_socket);

    ask(connection, (struct twin_question){.kind = TELL_CHANGE, .module = module->shape.module}, -1,
        &(char){0}, 1);
    SYSTEM_CALL(close, connection);
    dispatcher_unlock();
}

bool modules_are_cut(uintptr_t start, uint64_t length)
{
    for (uint32_t i = 0, count = module_count(); i < count && length; i++) {
        const struct translated_module *module = &translated.modules[i];
        uintptr_t end = module->code + module->shape.code_size,
                  range_end = start + round_up(length, PAGE_BYTES);

        if (module->is_mapped && start < end && module->code < range_end &&
            (start > module->code || range_end < end))
            return true;
    }
    return false;
}

void modules_remove(uintptr_t start, uint64_t length)
{
    if (!modules_overlap(start, length))
        return;
    for (struct translated_module *module; (module = find_overlap(start, length));)
        module->is_mapped = false;
    tables_forget_landings();
}

/* ---- Looking up ---- */

static const struct twin_entry *entry_in(const struct translated_module *module, uint32_t address,
                                         enum twin_entry_kind kind)
{
    return twin_find_entry(((const struct twin_header *)module->view)->buckets,
                           (const struct twin_entry *)(module->view + module->shape.entries), address, kind);
}

/* The atomics here and below pair with those in userspace/translate/server/mailbox.c. */
static void post_request(struct twin_mailbox *mailbox, uint64_t request)
{
    for (unsigned i = 0; i < MAILBOX_SLOTS; i++) {
        __u64 free = 0;

        if (__atomic_compare_exchange_n(&mailbox->slots[i], &free, request, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST) ||
            free == request)
            break;
    }
    __atomic_fetch_add(&mailbox->bell, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&mailbox->is_asleep, __ATOMIC_SEQ_CST))
        SYSTEM_CALL(futex, &mailbox->bell, FUTEX_WAKE, 1);
}

/* The request is made again after each answer to another, since all slots may have been taken. */
static const struct twin_entry *request_entry(const struct translated_module *module, uint32_t address,
                                              enum twin_entry_kind kind)
{
    static const struct timespec nap = {.tv_nsec = NAP_NS};
    struct twin_mailbox *mailbox = translated.mailbox;
    const volatile struct twin_header *header = (const struct twin_header *)module->view;
    const struct twin_entry *entry = NULL;

    for (unsigned naps = 0; naps < MOST_NAPS;) {
        uint32_t answers = __atomic_load_n(&mailbox->answers, __ATOMIC_SEQ_CST);

        if ((entry = entry_in(module, address, kind)) || header->is_full || !may_be_answered() ||
            translated.has_escaped)
            return entry;
        post_request(mailbox, mailbox_request(module->view_number, kind, address));
        for (uint64_t end = arch_cycles() + SPINNING_CYCLES;
             __atomic_load_n(&mailbox->answers, __ATOMIC_SEQ_CST) == answers && arch_cycles() < end;)
            arch_spin_hint();
        if (__atomic_load_n(&mailbox->answers, __ATOMIC_SEQ_CST) != answers)
            continue;
        __atomic_store_n(&mailbox->has_sleepers, 1, __ATOMIC_SEQ_CST);
        naps += SYSTEM_CALL(futex, &mailbox->answers, FUTEX_WAIT, answers, &nap) == -ETIMEDOUT;
    }
    give_up_on_translator();
    return NULL;
}

struct found_entry modules_find_entry(uintptr_t address, enum twin_entry_kind kind)
{
    const struct translated_module *module = find_overlap(address, 1);

    if (!module)
        return (struct found_entry){
            .failure = address - refused_start < refused_length ? ESCAPE_MODULE : ESCAPE_GENERATED_CODE};
    const struct twin_entry *entry = entry_in(module, (uint32_t)(address - module->code), kind);

    if (module->shape.is_annotated && kind != ENTRY_LEAVING)
        translated.keeps_markers = true;
    if (!entry && !(entry = request_entry(module, (uint32_t)(address - module->code), kind)))
        return (struct found_entry){.failure = ((const struct twin_header *)module->view)->is_full
                                                   ? ESCAPE_MEMORY
                                                   : ESCAPE_NO_TRANSLATOR};
    if (kind != ENTRY_LEAVING && entry->value < ESCAPE_REASON_COUNT)
        return (struct found_entry){.failure = entry->value};
    return (struct found_entry){
        ESCAPE_NONE, module,
        kind == ENTRY_LEAVING ? counters_offset_of(module) / sizeof(uint64_t) + entry->value : entry->value};
}

static const struct translated_module *find_view(uintptr_t start, uint64_t length)
{
    for (uint32_t i = 0, count = module_count(); i < count; i++) {
        const struct translated_module *module = &translated.modules[i];
        uintptr_t view = (uintptr_t)module->view;

        if (view && (view - start < length || start - view < module->shape.size))
            return module;
    }
    return NULL;
}

bool modules_overlap_view(uintptr_t start, uint64_t length)
{
    return find_view(start, length) != NULL;
}

const struct translated_module *modules_find_twin(uintptr_t pc)
{
    return find_view(pc, 1);
}

const struct twin_run *modules_find_run(const struct translated_module *module, uintptr_t pc)
{
    const struct twin_run *runs = (const struct twin_run *)(module->view + module->shape.runs);
    uint32_t offset = (uint32_t)(pc - (uintptr_t)module->view);
    uint32_t after = 0;

    /* The acquire pairs with the store in the translator's view_update(). */
    for (uint32_t end =
             __atomic_load_n(&((const struct twin_header *)module->view)->run_count, __ATOMIC_ACQUIRE);
         after < end;) {
        uint32_t middle = after + (end - after) / 2;

        if (runs[middle].offset <= offset)
            after = middle + 1;
        else
            end = middle;
    }
    return after && offset - runs[after - 1].offset < runs[after - 1].size ? &runs[after - 1] : NULL;
}
