/*
 * The translator's process. The collector starts it for a launch, as the user who runs the command, and
 * without capabilities. One thread serves the mailbox. This one answers the processes that bring a module or
 * want a view (layout/translation.h), and the collector (translate/protocol.h).
 */
#include "base/logging.h"
#include "base/packet.h"
#include "translate/protocol.h"
#include "translate/server/mailbox.h"
#include "translate/server/tick_places.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/* What is known about each descriptor that is polled. */
struct translator_client {
    uid_t user;
    struct served_module *module; /* the last that it asked about */
};

struct translator_server {
    struct served_modules served;
    GMutex lock;
    GArray *polled; /* struct pollfd: the collector, the listeners, and then the connections */
    GArray *clients;
};

#define FIRST_CONNECTION 3

static void add_polled(struct translator_server *server, int fd, uid_t user)
{
    g_array_append_vals(server->polled, &(struct pollfd){.fd = fd, .events = POLLIN}, 1);
    g_array_append_vals(server->clients, &(struct translator_client){.user = user}, 1);
}

/* Only root's command can have processes of other users. */
static void accept_client(struct translator_server *server, int listener)
{
    int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct ucred peer;

    if (connection < 0)
        return;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
        (peer.uid == geteuid() || geteuid() == 0))
        add_polled(server, connection, peer.uid);
    else
        close(connection);
}

static void answer_question(struct served_modules *served, struct translator_client *client, int connection,
                            struct twin_question *question, int file)
{
    if (question->kind == ASK_MAILBOX) {
        packet_send(connection, "", 1, &(int){TRANSLATOR_MAILBOX}, 1);
    } else if (question->kind == TELL_CHANGE) {
        const struct served_module *module = served_module_at(served, question->module);

        if (module)
            served_modules_refuse(served, module->segment->fd, "its code was changed or moved");
        packet_send(connection, "", 1, NULL, 0);
    } else if (question->kind == ASK_VIEW) {
        uint32_t number = client->module ? served_modules_get_view(served, client->module, question) : 0;

        packet_send(connection, &number, sizeof number, number ? &served_view_at(served, number)->fd : NULL,
                    !!number);
    } else {
        bool is_dispatcher = question->kind == ASK_DISPATCHER;

        client->module =
            served_modules_open(served, is_dispatcher ? TRANSLATOR_DISPATCHER : file, question, client->user);
        if (client->module && is_dispatcher)
            client->module->is_dispatcher = client->module->twin->shape.is_annotated = true;
        packet_send(connection, client->module ? &client->module->twin->shape : &(struct twin_shape){0},
                    sizeof(struct twin_shape), NULL, 0);
    }
}

/* False once the connection is over. */
static bool serve_client(struct translator_server *server, guint index)
{
    int connection = g_array_index(server->polled, struct pollfd, index).fd;
    struct twin_question question;
    int fds[PACKET_MAX_DESCRIPTORS];
    bool is_whole = packet_receive(connection, &question, sizeof question, fds) == sizeof question;

    if (is_whole)
        answer_question(&server->served, &g_array_index(server->clients, struct translator_client, index),
                        connection, &question, fds[0]);
    packet_close_all(fds);
    return is_whole;
}

static void forget_parts(struct served_modules *served)
{
    for (guint i = 0; i < served->modules->len; i++) {
        struct served_module *module = served->modules->pdata[i];

        parts_free(module->parts);
        module->parts = parts_new(module->twin);
    }
}

/* Returns the answer's attachment. */
static GBytes *answer_collector(struct served_modules *served, enum control_question_kind kind,
                                struct served_module *module, GBytes *attachment)
{
    g_autoptr(GByteArray) output = g_byte_array_new();

    if (kind == CONTROL_CLOSE_PART && module)
        return parts_close(module->parts);
    if (kind == CONTROL_SPLIT && module && attachment && !module->is_dispatcher)
        parts_split(module->parts, attachment, output);
    if (kind == CONTROL_FORGET)
        forget_parts(served);
    if (kind == CONTROL_STOP)
        served_modules_stop(served);
    if (kind == CONTROL_REFUSALS) {
        g_byte_array_append(output, (const guint8 *)served->refusals->str, (guint)served->refusals->len);
        g_string_truncate(served->refusals, 0);
    }
    return g_byte_array_free_to_bytes(g_steal_pointer(&output));
}

/* False once the collector has gone. */
static bool serve_collector(struct served_modules *served)
{
    struct control_question question;
    struct control_answer answer = {0};
    int fds[PACKET_MAX_DESCRIPTORS];

    if (packet_receive(TRANSLATOR_CONTROL, &question, sizeof question, fds) != sizeof question)
        return false;
    struct served_module *module = question.kind == CONTROL_LOCATE
                                       ? tick_places_find(served, &question, &answer)
                                       : served_module_at(served, question.module);
    g_autoptr(GBytes) attachment = packet_attachment_read(fds[0]);
    g_autoptr(GBytes) output = answer_collector(served, question.kind, module, attachment);
    bool has_file = question.kind <= CONTROL_LOCATE && module;
    int replies[] = {packet_attachment_new(g_bytes_get_data(output, NULL), g_bytes_get_size(output)),
                     has_file ? module->segment->fd : -1};

    if (has_file) {
        answer.file_offset = module->segment->file_offset;
        answer.size = module->segment->size;
        g_strlcpy(answer.identity, module->identity, sizeof answer.identity);
    }
    packet_send(TRANSLATOR_CONTROL, &answer, sizeof answer, replies, replies[0] < 0 ? 0 : 1 + has_file);
    close(replies[0]);
    packet_close_all(fds);
    return true;
}

/* Call with the lock held. False once the collector has gone. */
static bool serve_ready(struct translator_server *server)
{
    for (guint i = server->polled->len; i-- > 0;) {
        struct pollfd polled = g_array_index(server->polled, struct pollfd, i);

        if (!polled.revents)
            continue;
        if (i == 0)
            return serve_collector(&server->served);
        if (i < FIRST_CONNECTION) {
            accept_client(server, polled.fd);
        } else if (!serve_client(server, i)) {
            close(polled.fd);
            g_array_remove_index_fast(server->polled, i);
            g_array_remove_index_fast(server->clients, i);
        }
    }
    return true;
}

int main(void)
{
    static struct translator_server server;
    static struct mailbox_server mailbox = {.served = &server.served, .lock = &server.lock};

    logging_start();
    struct twin_mailbox *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, TRANSLATOR_MAILBOX, 0);

    if (shared == MAP_FAILED) {
        g_printerr("This is a part of 'dbmbpf record', and cannot be run by itself.\n");
        return EXIT_FAILURE;
    }
    mailbox.mailbox = shared;
    server.served = served_modules_start();
    server.polled = g_array_new(FALSE, FALSE, sizeof(struct pollfd));
    server.clients = g_array_new(FALSE, FALSE, sizeof(struct translator_client));
    add_polled(&server, TRANSLATOR_CONTROL, 0);
    add_polled(&server, TRANSLATOR_LISTENERS, 0);
    add_polled(&server, TRANSLATOR_LISTENERS + 1, 0);
    g_thread_unref(g_thread_new("mailbox", mailbox_serve, &mailbox));
    for (;;) {
        poll((struct pollfd *)server.polled->data, server.polled->len, -1);
        g_mutex_lock(&server.lock);
        if (!serve_ready(&server))
            break;
        g_mutex_unlock(&server.lock);
    }
    shared->is_closed = true;
    served_modules_stop(&server.served);
    served_modules_save(&server.served);
    _exit(EXIT_SUCCESS);
}
