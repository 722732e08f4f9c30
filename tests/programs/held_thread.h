/* A thread that runs no annotated code until it is released. */
#pragma once

#include <pthread.h>
#include <semaphore.h>

struct held_thread {
    pthread_t handle;
    sem_t released;
    void (*function)(long);
    long units;
};
void *run_when_released(void *data);
