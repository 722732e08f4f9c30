/*
 * usage: redis_client ROUNDS COMMAND...
 * Becomes the command, a Redis that listens on the file "socket", in a new folder. A child sends it a fixed
 * stream of commands, prints a digest of the replies, and shuts it down. Each batch fits one read of the
 * server's and waits for the one before, so that the server does the same work in every run.
 */
#define _GNU_SOURCE
#include "rounds.h"
#include <err.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    BATCHES = 200,
    GROUPS = 25,
    KEYS = 20000,
    COLLECTIONS = 50,
    MEMBERS = 300,
    CONNECT_MILLISECONDS = 60000
};

static const char LAST_REPLY[] = "+PONG\r\n";

static char folder[] = "/tmp/dbmbpf-redis-XXXXXX";
static pid_t server;

static _Noreturn void give_up(const char *why)
{
    kill(server, SIGTERM);
    errx(EXIT_FAILURE, "%s", why);
}

static FILE *connect_to_server(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "socket"};
    int descriptor = socket(AF_UNIX, SOCK_STREAM, 0);

    for (int waited = 0; connect(descriptor, (struct sockaddr *)&address, sizeof address); waited++) {
        if (waited == CONNECT_MILLISECONDS)
            give_up("Redis does not listen");
        usleep(1000);
    }
    unlink(address.sun_path);
    rmdir(folder);
    return fdopen(descriptor, "w");
}

__attribute__((format(printf, 2, 3))) static void put(FILE *stream, const char *format, ...)
{
    char line[100];
    int words = 1;
    va_list values;

    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    for (const char *letter = line; *letter; letter++)
        words += *letter == ' ';
    fprintf(stream, "*%d\r\n", words);
    for (char *word = strtok(line, " "); word; word = strtok(NULL, " "))
        fprintf(stream, "$%zu\r\n%s\r\n", strlen(word), word);
}

static void send_batch(FILE *stream)
{
    for (int group = 0; group < GROUPS; group++) {
        unsigned key = random_below(KEYS), collection = random_below(COLLECTIONS);
        unsigned member = random_below(MEMBERS);

        put(stream, "SET key:%u value:%u", key, member);
        put(stream, "GET key:%u", random_below(KEYS));
        put(stream, "INCR count:%u", member);
        put(stream, "LPUSH list:%u item:%u", collection, key);
        put(stream, "LRANGE list:%u 0 9", collection);
        put(stream, "LTRIM list:%u 0 99", collection);
        put(stream, "HSET hash:%u field:%u %u", collection, member % 32, key);
        put(stream, "SADD set:%u member:%u", collection, member);
        put(stream, "ZADD ranks:%u %u member:%u", collection, key, member);
    }
    put(stream, "PING");
    fflush(stream);
}

static unsigned long digest_replies(FILE *stream, unsigned long digest)
{
    char line[100];

    do {
        if (!fgets(line, sizeof line, stream) || line[0] == '-')
            give_up("Redis refused a command or hung up");
        for (const char *letter = line; *letter; letter++)
            digest = digest * 31 + (unsigned char)*letter;
    } while (strcmp(line, LAST_REPLY) != 0);
    return digest;
}

static void be_client(long rounds)
{
    static char buffer[1 << 16];
    FILE *commands = connect_to_server(), *replies = fdopen(dup(fileno(commands)), "r");
    unsigned long digest = 0;

    setvbuf(commands, buffer, _IOFBF, sizeof buffer);
    for (long batch = 0; batch < rounds * BATCHES; batch++) {
        send_batch(commands);
        digest = digest_replies(replies, digest);
    }
    printf("%lx\n", digest);
    fflush(stdout);
    put(commands, "SHUTDOWN NOSAVE");
    fclose(commands);
    fgetc(replies);
    fclose(replies);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(EXIT_FAILURE, "usage: redis_client ROUNDS COMMAND...");
    long rounds = rounds_wanted(2, argv);

    if (!mkdtemp(folder) || chdir(folder))
        err(EXIT_FAILURE, "%s", folder);
    server = getpid();
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        be_client(rounds);
        return EXIT_SUCCESS;
    }
    if (child > 0)
        execvp(argv[2], argv + 2);
    err(EXIT_FAILURE, "%s", argv[2]);
}
