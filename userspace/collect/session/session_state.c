#include "collect/session/session_state.h"

#include <sys/epoll.h>

const char *session_format(struct session *session, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return g_string_chunk_insert(session->strings, text);
}

void session_wake_on(struct session *session, int fd)
{
    epoll_ctl(session->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN});
}

void session_stop_waking_on(struct session *session, int fd)
{
    epoll_ctl(session->epoll, EPOLL_CTL_DEL, fd, NULL);
}
