#include "commands/metrics/listener.h"

#include "collect/system/descriptor.h"

#include <netdb.h>
#include <string.h>

#define LOOPBACK "127.0.0.1"
#define BACKLOG 64

typedef struct addrinfo AddressInfo;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AddressInfo, freeaddrinfo)

/* Names are not looked up, so the address is the one that was typed. */
static struct addrinfo *parse(const char *address)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    const char *colon = strrchr(address, ':');
    const char *port = colon ? colon + 1 : address;
    bool has_brackets = colon && address[0] == '[' && colon[-1] == ']';
    size_t length = colon ? (size_t)(colon - address) : 0;
    g_autofree char *host = has_brackets ? g_strndup(address + 1, length - 2) : g_strndup(address, length);
    bool is_loopback = length == 0 || g_str_equal(host, "localhost");
    struct addrinfo *found = NULL;

    if (!g_ascii_string_to_unsigned(port, 10, 0, G_MAXUINT16, NULL, NULL) ||
        !(is_loopback || has_brackets || (g_hostname_is_ip_address(host) && !strchr(host, ':'))))
        return NULL;
    return getaddrinfo(is_loopback ? LOOPBACK : host, port, &hints, &found) == 0 ? found : NULL;
}

int listener_open(const char *address, GError **error)
{
    g_autoptr(AddressInfo) found = parse(address);

    if (!found) {
        fail(error, DBMBPF_ERROR_USAGE,
             "--listen takes a port, or an IP address and a port, such as 9464, 0.0.0.0:9464 or [::1]:9464, "
             "not '%s'",
             address);
        return -1;
    }
    g_auto(Descriptor) listener = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (listener >= 0 && setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(listener, found->ai_addr, found->ai_addrlen) == 0 && listen(listener, BACKLOG) == 0)
        return g_steal_fd(&listener);
    fail(error, DBMBPF_ERROR_SYSTEM, "cannot listen on %s: %s; give --listen another address or port",
         address, g_strerror(errno));
    return -1;
}

char *listener_address(int listener)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof(address);
    char host[NI_MAXHOST] = "";
    char port[NI_MAXSERV] = "";

    getsockname(listener, (struct sockaddr *)&address, &size);
    getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
                NI_NUMERICHOST | NI_NUMERICSERV);
    return g_strdup_printf(address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}
