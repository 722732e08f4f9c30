/* Starts threads from code that is built without dbmbpf. */
#include <pthread.h>

int start_plain_thread(pthread_t *thread, void *(*function)(void *), void *argument)
{
    return pthread_create(thread, NULL, function, argument);
}
