#include "collect/family.h"

#include "collect/allowance.h"
#include "collect/arena_file.h"
#include "collect/capability.h"
#include "collect/descendants.h"
#include "collect/family_member.h"
#include "collect/mailbox.h"
#include "collect/probes.h"
#include "collect/strays.h"

#include <sys/stat.h>

#define MAX_PROCESSES (1 << 20)
#define LETTERS_AT_ONCE 64
#define MAX_DEPTH 32
/* A process that waits makes no further change. */
#define ATTEMPTS 4

struct family {
    struct session *session;
    struct answering answering;
    struct mailbox *mailbox;
    struct strays *strays; /* NULL without privileges */
    bool has_uprobes;
    bool is_asked_for_memory;
    unsigned filtered;
    pid_t known_descendant; /* spares a search for others while it lives */
    GHashTable *members;    /* by identity */
    GPtrArray *present;     /* the members that have a target */
    char *first_refusal;
};

static void member_free(void *member)
{
    g_ptr_array_unref(((struct member *)member)->files);
    descriptor_close(&((struct member *)member)->memory);
    g_free(member);
}

struct family *family_new(struct session *session, struct rendezvous *rendezvous)
{
    struct family *family = g_new(struct family, 1);

    *family = (struct family){
        .session = session,
        .mailbox = mailbox_new(session, rendezvous_listeners(rendezvous)),
        .answering.session = session,
        .answering.rendezvous = rendezvous,
        .answering.switching = session->request.transfers ? SWITCH_ON : SWITCH_NOTHING,
        .answering.answered_at = __rdtsc(),
        .strays = session->tracer ? strays_new(session, NULL) : NULL,
        .has_uprobes = session->tracer && capability_require(CAPABILITY_UPROBES, NULL),
        .members = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, member_free),
        .present = g_ptr_array_new(),
    };
    return family;
}

void family_free(struct family *family)
{
    mailbox_free(family->mailbox);
    g_clear_pointer(&family->strays, strays_free);
    g_ptr_array_unref(family->present);
    g_hash_table_unref(family->members);
    g_free(family->first_refusal);
    g_free(family);
}

static void refuse(struct family *family, const char *loss, const char *detail, const char *reason)
{
    tally_add(family->session->tally, loss, detail, 1);
    if (!family->first_refusal)
        family->first_refusal = g_strdup(reason);
}

static void turn_away(struct family *family, const char *reason)
{
    refuse(family, LOSS_UNREADABLE_PROCESS, reason, reason);
}

static void tally_uncounted(struct family *family, const struct member *member)
{
    struct session *session = family->session;
    g_autoptr(GError) error = NULL;

    tally_add(session->tally, LOSS_UNREADABLE_MODULE, "the process did not send its file",
              member_unheard_modules(member));
    if (!session->request.traces && !module_files_allow(member->files, &session->request, &error))
        tally_add(session->tally, LOSS_REFUSED, error->message, 1);
}

static void retire(struct family *family, guint index)
{
    struct member *member = g_ptr_array_steal_index_fast(family->present, index);

    tally_uncounted(family, member);
    descriptor_close(&member->memory);
    session_retire(family->session, g_steal_pointer(&member->target));
}

/* Messages from a process that has ended may still be waiting, unless `heard_all`. */
static void retire_ended(struct family *family, bool heard_all)
{
    for (guint i = family->present->len; i-- > 0;) {
        struct member *member = family->present->pdata[i];

        if (!member->target->ended || (!heard_all && member_unheard_modules(member)))
            continue;
        retire(family, i);
    }
}

static void renew_allowances(struct family *family)
{
    family->is_asked_for_memory = false;
    for (guint i = family->present->len; i-- > 0;) {
        struct target *target = ((struct member *)family->present->pdata[i])->target;

        if (allowance_renew(target->proc, target->seen.arena, &target->throttle,
                            family->session->request.session))
            continue;
        rendezvous_alert_threads(family->answering.rendezvous);
        retire(family, i);
        session_hurry(family->session);
    }
}

static bool make_room(struct family *family, GError **error)
{
    if (session_make_room(family->session, 1, NULL))
        return true;
    session_poll_targets(family->session);
    retire_ended(family, false);
    return session_make_room(family->session, 1, error);
}

/* The sender may have ended long ago, and its PID be another's. A map that cannot be read proves nothing. */
static bool maps_arena(const struct proc *proc, const GArray *mappings, int arena)
{
    struct stat status;

    if (proc->pages < 0 || fstat(arena, &status) != 0)
        return true;
    for (guint i = 0; i < mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);

        if (mapping->device == status.st_dev && mapping->inode == status.st_ino)
            return true;
    }
    return false;
}

/* A launched process does not wait, so it may have run, or ended, by the time that it is heard of. */
static void date_back(const struct session *session, struct sighting *seen)
{
    uint64_t cycles = arena_read_start(seen->arena);

    if (cycles <= session->start.cycles || cycles >= seen->start.cycles)
        return;
    double part =
        (double)(cycles - session->start.cycles) / (double)(seen->start.cycles - session->start.cycles);
    seen->start.ns = session->start.ns + (uint64_t)(part * (double)(seen->start.ns - session->start.ns));
    seen->start.cycles = cycles;
}

static struct target *add_target(struct family *family, const struct letter *letter)
{
    g_autoptr(GError) error = NULL;

    int arena = make_room(family, &error) ? arena_reopen(letter->fd, &error) : -1;
    if (arena < 0) {
        turn_away(family, error->message);
        return NULL;
    }
    struct proc *proc = proc_open(letter->pid, &error);
    g_autoptr(GArray) mappings = proc ? proc_mappings(proc) : NULL;
    bool ended = proc ? !maps_arena(proc, mappings, arena)
                      : error->code == DBMBPF_ERROR_NOT_FOUND || error->code == DBMBPF_ERROR_USAGE;
    struct target *target = session_add_target(family->session, letter->pid, proc, arena);

    date_back(family->session, &target->seen);
    memcpy(target->seen.name, letter->message.name, sizeof(target->seen.name) - 1);
    target->thread_word_offset = letter->message.thread_word_offset;
    if (ended)
        session_end_target(family->session, target);
    else if (mappings)
        session_map_code(family->session, target, mappings);
    return target;
}

/* The last that had this PID and is not yet retired, or NULL. */
static struct target *find_latest(const struct family *family, pid_t pid)
{
    struct target *latest = NULL;

    for (guint i = 0; i < family->present->len; i++) {
        struct target *target = ((struct member *)family->present->pdata[i])->target;

        if (target->seen.pid == pid && (!latest || target->seen.id > latest->seen.id))
            latest = target;
    }
    return latest;
}

/* The one that is still running, or NULL. */
static struct target *find_target(const struct family *family, pid_t pid)
{
    struct target *target = find_latest(family, pid);

    return target && !target->ended ? target : NULL;
}

/* An exec'ed program does not know its parent's arena, so it goes by the PIDs of its ancestors. */
static uint32_t find_ancestor(const struct family *family, pid_t pid)
{
    for (int depth = 0; pid > 1 && pid != getpid() && depth < MAX_DEPTH; depth++) {
        const struct target *target = find_target(family, pid);

        if (target)
            return target->seen.id;
        pid = proc_parent(pid);
    }
    return 0;
}

static struct member *admit_process(struct family *family, const struct letter *letter)
{
    const struct launch_message *message = &letter->message;
    const struct member *parent =
        message->parent ? g_hash_table_lookup(family->members, &message->parent) : NULL;

    if (g_hash_table_size(family->members) >= MAX_PROCESSES ||
        g_hash_table_contains(family->members, &message->identity)) {
        turn_away(family, "too many processes in one recording");
        return NULL;
    }
    uint32_t parent_id = parent ? parent->id : find_ancestor(family, letter->pid);
    /* A second arena from one PID means that the first's program is over. */
    struct target *predecessor = find_target(family, letter->pid);
    if (predecessor)
        session_end_target(family->session, predecessor);

    struct member *member = g_new(struct member, 1);
    *member = (struct member){.identity = message->identity, .target = add_target(family, letter)};
    member->memory = member_open_memory(&family->answering, member->target);
    member->files = member->target ? g_ptr_array_ref(member->target->seen.files) : g_ptr_array_new();
    for (guint i = 0; parent && i < MIN(message->index, parent->files->len); i++)
        g_ptr_array_add(member->files, parent->files->pdata[i]);
    g_hash_table_insert(family->members, &member->identity, member);
    if (member->target) {
        member->id = member->target->seen.id;
        member->target->seen.parent = parent_id;
        g_ptr_array_add(family->present, member);
    }
    return member;
}

static struct member *admit_module(struct family *family, const struct letter *letter)
{
    struct member *member = g_hash_table_lookup(family->members, &letter->message.identity);
    struct tally *tally = family->session->tally;
    uint32_t index = letter->message.index;
    const struct module_file *file = NULL;
    g_autoptr(GError) error = NULL;
    struct stat status;

    if (!member || index >= ARENA_MAX_MODULES)
        return NULL;
    /* A library that is loaded again has its old entry, at a new address. */
    if (index < member->files->len && member->files->pdata[index])
        return member;
    if (!descriptor_stat(letter->fd, &status) || !S_ISREG(status.st_mode))
        fail(&error, DBMBPF_ERROR_SYSTEM, "the process could not open its file");
    else
        file = catalogue_add(family->session->catalogue, letter->fd,
                             member->target ? member->target->proc : NULL, &error);
    if (file && member->target &&
        !module_file_check_build(file, arena_read_module(member->target->seen.arena, index).identity, &error))
        file = NULL;
    if (error)
        refuse(family, LOSS_UNREADABLE_MODULE, error->message, error->message);
    tally_add(tally, LOSS_UNREADABLE_MODULE, "the process did not send its file",
              index - MIN(index, member->files->len));
    /* The store may be reading the array of a retired process. */
    if (!member->target) {
        g_autoptr(GPtrArray) shared = member->files;

        member->files = g_ptr_array_copy(shared, NULL, NULL);
    }
    g_ptr_array_set_size(member->files, (int)MAX(index + 1, member->files->len));
    member->files->pdata[index] = (void *)file;
    if (file && file->has_markers && family->has_uprobes &&
        !probes_attach(tracer_probes(family->session->tracer), file, &error))
        tally_add(tally, LOSS_UNTRACED, error->message, 1);
    return member;
}

void family_switch_off(struct family *family)
{
    if (family->answering.switching != SWITCH_ON)
        return;
    rendezvous_withdraw(family->answering.rendezvous);
    family->answering.switching = SWITCH_OFF;
    for (guint i = 0; i < family->present->len; i++) {
        for (int attempt = 0;
             attempt < ATTEMPTS && !member_answer(&family->answering, family->present->pdata[i]);)
            attempt++;
    }
    family->answering.switching = SWITCH_NOTHING;
}

static bool descends_from_collector(pid_t pid)
{
    for (int depth = 0; pid > 1 && pid != getpid() && depth < MAX_DEPTH; depth++)
        pid = proc_parent(pid);
    return pid == getpid();
}

/* Every user can find the socket, and must not get to put counts into another's recording. */
static bool is_from_family(struct family *family, const struct letter *letter)
{
    const struct invoker *invoker = family->session->invoker;

    return (family->strays && strays_note_message(family->strays, letter->pid)) || letter->uid == geteuid() ||
           (invoker->through_sudo && letter->uid == invoker->uid) ||
           g_hash_table_contains(family->members, &letter->message.identity) ||
           g_hash_table_contains(family->members, &letter->message.parent) ||
           descends_from_collector(letter->pid);
}

static void read_letter(struct family *family, const struct letter *letter)
{
    const struct launch_message *message = &letter->message;
    g_autofree char *name = g_strndup(message->name, sizeof(message->name));
    struct member *member = NULL;

    if (!is_from_family(family, letter))
        turn_away(family,
                  "a message came from another user's process that is not known to descend from the command");
    else if (message->version != LAYOUT_VERSION)
        turn_away(family, "it was built with another version of dbmbpf-cc; rebuild it with this one");
    else if (message->event == LAUNCH_PROCESS)
        member = admit_process(family, letter);
    else if (message->event == LAUNCH_ALLOWANCE)
        family->is_asked_for_memory = true;
    else if (message->event == LAUNCH_MODULE)
        member = admit_module(family, letter);
    else if (message->event == LAUNCH_NO_PAGE)
        turn_away(family, "it started while the collector was stopped, or without a free descriptor or page");
    else
        refuse(family, loss_name_of_failure(message->failure), name, control_failure_text(message->failure));
    if (member)
        member_answer(&family->answering, member);
    if (member && message->event == LAUNCH_MODULE && family->session->request.transfers)
        switches_note_answer(family->session->switches, family->answering.answered_at);
}

static void take_mappings(struct family *family)
{
    bool overflowed = false;
    g_autoptr(GArray) mappings = mapping_feed_take(family->session->mapping_feed, &overflowed);

    for (guint i = 0; i < mappings->len; i++) {
        const struct new_mapping *news = &g_array_index(mappings, struct new_mapping, i);
        struct target *target = find_latest(family, news->pid);
        g_auto(Descriptor) file = target ? new_mapping_open(news) : -1;

        if (target)
            session_add_code(family->session, target, &news->mapping, file);
        if (family->strays && (!target || !target->proc || proc_is_gone(target->proc)))
            strays_note_mapping(family->strays, news);
    }
    for (guint i = 0; overflowed && i < family->present->len; i++) {
        struct target *target = ((struct member *)family->present->pdata[i])->target;
        g_autoptr(GArray) all = target->proc ? proc_mappings(target->proc) : NULL;

        if (all)
            session_map_code(family->session, target, all);
    }
}

void family_refuse_filtered(struct family *family, unsigned count)
{
    family->filtered += count;
    for (unsigned i = 0; i < count; i++)
        refuse(family, LOSS_REFUSED, "runs under a seccomp filter",
               "it runs under a seccomp filter, which might kill it for being counted; attach to it with -p, "
               "which can check the filter");
}

bool family_update(struct family *family, bool polled)
{
    uint64_t now = __rdtsc();
    struct letter letter;
    int letters = 0;

    if (family->strays)
        strays_listen(family->strays);
    if (family->session->mapping_feed)
        take_mappings(family);
    for (; letters < LETTERS_AT_ONCE && mailbox_take(family->mailbox, &letter); letters++) {
        read_letter(family, &letter);
        descriptor_close(&letter.fd);
    }
    retire_ended(family, letters < LETTERS_AT_ONCE);
    if (polled || family->is_asked_for_memory)
        renew_allowances(family);
    if (family->strays && letters < LETTERS_AT_ONCE)
        strays_settle(family->strays);
    for (guint i = 0; (polled || family->session->request.answers) && i < family->present->len; i++) {
        struct member *member = family->present->pdata[i];

        if (arena_read_changes(member->target->seen.arena) != member->changes)
            member_answer(&family->answering, member);
    }
    if (letters < LETTERS_AT_ONCE)
        family->answering.answered_at = now;
    return letters < LETTERS_AT_ONCE;
}

unsigned family_count_annotated(const struct family *family)
{
    unsigned count = family->strays ? strays_count_starting(family->strays) : 0;

    for (guint i = 0; i < family->present->len; i++) {
        const struct target *target = ((struct member *)family->present->pdata[i])->target;

        count += !target->ended && (!target->proc || !proc_is_gone(target->proc));
    }
    return count;
}

unsigned family_count_descendants(struct family *family)
{
    if (family->strays)
        return strays_count_descendants(family->strays);
    return descendants_count(rendezvous_prefix(family->answering.rendezvous), &family->known_descendant);
}

bool family_has_descendants(struct family *family)
{
    return family_count_annotated(family) ||
           (family->known_descendant &&
            descendants_include(rendezvous_prefix(family->answering.rendezvous), family->known_descendant)) ||
           family_count_descendants(family);
}

bool family_close(struct family *family, GError **error)
{
    unsigned silent = family->strays ? strays_count(family->strays) : 0;

    for (unsigned i = family->filtered; i < silent; i++)
        refuse(family, LOSS_REFUSED,
               "lacks " LAUNCH_VARIABLE ", cannot reach the files that it names, or has no C library",
               "its programs did not get in touch; let them inherit " LAUNCH_VARIABLE
               " and reach the files that it names, or attach with -p; one that was linked with -nostdlib, "
               "or with -static -nostartfiles, cannot be counted");
    for (guint i = 0; i < family->present->len; i++)
        tally_uncounted(family, family->present->pdata[i]);
    if (family->session->targets_ever > 0 && catalogue_files(family->session->catalogue)->len > 0)
        return module_files_allow(catalogue_files(family->session->catalogue), &family->session->request,
                                  error);
    if (family->first_refusal)
        return fail(error, DBMBPF_ERROR_UNSUPPORTED, "cannot record the command: %s", family->first_refusal);
    return fail(
        error, DBMBPF_ERROR_NO_NOTES,
        "nothing was recorded: the command ran no program with dbmbpf notes; rebuild it with dbmbpf-cc "
        "or dbmbpf-c++, and let it inherit " LAUNCH_VARIABLE);
}
