#include "collect/strays.h"

#include "collect/members.h"

/* One that mapped its file less than this before the end may just not have got to its constructor. */
#define TIME_TO_START NS_PER_SECOND

struct strays {
    struct session *session;
    struct members *members;
    GHashTable *silent; /* from a PID to when it mapped an annotated file, if it has not spoken since */
    GArray *exited;     /* those that are to be settled */
    unsigned count;
};

struct strays *strays_new(struct session *session, GError **error)
{
    struct proc *self = proc_open(getpid(), error);
    struct members *members = self ? members_new(session->tracer, self, error) : NULL;

    g_clear_pointer(&self, proc_unref);
    if (!members)
        return NULL;
    /* A shell that has become the collector may have left it children. */
    g_autoptr(GArray) earlier = members_list(members);
    for (guint i = 0; i < earlier->len; i++)
        members_forget(members, g_array_index(earlier, pid_t, i));

    struct strays *strays = g_new(struct strays, 1);
    *strays = (struct strays){
        .session = session,
        .members = members,
        .silent = g_hash_table_new(NULL, NULL),
        .exited = g_array_new(FALSE, FALSE, sizeof(pid_t)),
    };
    return strays;
}

void strays_free(struct strays *strays)
{
    members_free(strays->members);
    g_hash_table_unref(strays->silent);
    g_array_unref(strays->exited);
    g_free(strays);
}

void strays_listen(struct strays *strays)
{
    bool overflowed = false;
    g_autoptr(GArray) news = members_take_news(strays->members, &overflowed);

    for (guint i = 0; i < news->len; i++) {
        const struct member_news *item = &g_array_index(news, struct member_news, i);

        if (item->change == MEMBER_EXITED)
            g_array_append_val(strays->exited, item->pid);
    }
    if (overflowed)
        members_recount(strays->members, NULL);
}

void strays_note_mapping(struct strays *strays, const struct new_mapping *news)
{
    members_listen(strays->members);
    const struct member *member = members_find(strays->members, news->pid);

    if (!member || news->time_ns < member->accounted_ns)
        return;
    g_auto(Descriptor) file = new_mapping_open(news);
    if (code_files_is_annotated(strays->session->code_files, file))
        g_hash_table_insert(strays->silent, GINT_TO_POINTER(news->pid), GSIZE_TO_POINTER(news->time_ns));
}

bool strays_note_message(struct strays *strays, pid_t pid)
{
    members_listen(strays->members);
    struct member *member = members_find(strays->members, pid);

    if (member)
        member->accounted_ns = now_ns();
    g_hash_table_remove(strays->silent, GINT_TO_POINTER(pid));
    return member != NULL;
}

void strays_settle(struct strays *strays)
{
    for (guint i = 0; i < strays->exited->len; i++) {
        pid_t pid = g_array_index(strays->exited, pid_t, i);
        const struct member *member = members_find(strays->members, pid);

        if (member && !member->has_exited)
            continue;
        strays->count += g_hash_table_remove(strays->silent, GINT_TO_POINTER(pid));
        members_forget(strays->members, pid);
    }
    g_array_set_size(strays->exited, 0);
}

unsigned strays_count(struct strays *strays)
{
    return strays->count + g_hash_table_size(strays->silent) - strays_count_starting(strays);
}

unsigned strays_count_descendants(const struct strays *strays)
{
    return members_count(strays->members);
}

unsigned strays_count_starting(const struct strays *strays)
{
    g_autoptr(GList) times = g_hash_table_get_values(strays->silent);
    unsigned count = 0;

    for (const GList *time = times; time; time = time->next)
        count += now_ns() - GPOINTER_TO_SIZE(time->data) < TIME_TO_START;
    return count;
}
