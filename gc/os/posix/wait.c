/* Waiting with only mutexes and conditions. Threads that wait for a word sleep in the room that its
 * address hashes to, and a wake rouses the whole room. */
#include <errno.h>
#include <time.h>

#include "os/check.h"
#include "os/sync.h"
#include "os/system.h"

enum { ROOM_BITS = 7 };

static struct room {
    _Alignas(JDI_CACHE_LINE) pthread_mutex_t lock; /* held from a look at the word to the sleep */
    pthread_cond_t woken;
} rooms[1 << ROOM_BITS];

static struct timespec to_timespec(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / JDI_SECOND), (long)(ns % JDI_SECOND)};
}

static void empty_rooms(void)
{
    pthread_condattr_t attributes;
    JDI_CHECK(pthread_condattr_init(&attributes) == 0);
#ifndef __APPLE__
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
#endif
    for (struct room *room = rooms; room < rooms + (1 << ROOM_BITS); room++) {
        JDI_CHECK(pthread_mutex_init(&room->lock, NULL) == 0);
        JDI_CHECK(pthread_cond_init(&room->woken, &attributes) == 0);
    }
    pthread_condattr_destroy(&attributes);
}

static void open_rooms(void)
{
    empty_rooms();
    pthread_atfork(NULL, NULL, empty_rooms);
}

/* Also at load time, so that in a fork's child the rooms are emptied before the heaps use them. */
__attribute__((constructor)) static void open_rooms_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_rooms);
}

static struct room *enter_room(const unsigned *word)
{
    open_rooms_once();
    struct room *room = &rooms[(uintptr_t)word * UINT64_C(0x9e3779b97f4a7c15) >> (64 - ROOM_BITS)];
    pthread_mutex_lock(&room->lock);
    return room;
}

static void sleep_until(struct room *room, uint64_t deadline)
{
#ifdef __APPLE__ /* whose conditions cannot follow the monotonic clock */
    uint64_t now = jdi_now();
    struct timespec delay = to_timespec(deadline - JDI_MIN(now, deadline));
    pthread_cond_timedwait_relative_np(&room->woken, &room->lock, &delay);
#else
    struct timespec until = to_timespec(deadline);
    pthread_cond_timedwait(&room->woken, &room->lock, &until);
#endif
}

bool jdi_address_wait(unsigned *word, unsigned seen, uint64_t deadline)
{
    int saved = errno, cancel = jdi_cancel_disable();
    struct room *room = enter_room(word);
    bool sleeps = AO_int_load(word) == seen; /* relaxed: the lock orders it after any wake */
    if (sleeps && deadline == JDI_NEVER)
        pthread_cond_wait(&room->woken, &room->lock);
    else if (sleeps)
        sleep_until(room, deadline);
    pthread_mutex_unlock(&room->lock);
    jdi_cancel_restore(cancel);
    errno = saved;
    return !sleeps || jdi_now() < deadline;
}

void jdi_address_wake(unsigned *word, bool all)
{
    (void)all; /* one alone might be waiting for another word */
    int saved = errno;
    struct room *room = enter_room(word);
    pthread_cond_broadcast(&room->woken);
    pthread_mutex_unlock(&room->lock);
    errno = saved;
}

/* macOS has no pthread_mutex_timedlock. */
bool jdi_mutex_lock_within(pthread_mutex_t *mutex, uint64_t patience_ns)
{
    uint64_t deadline = jdi_now() + patience_ns;
    struct jdi_event never = {0};
    while (pthread_mutex_trylock(mutex) != 0) {
        uint64_t now = jdi_now();
        if (now >= deadline)
            return false;
        jdi_event_wait(&never, 0, 0, now + 100 * JDI_MICROSECOND);
    }
    return true;
}
