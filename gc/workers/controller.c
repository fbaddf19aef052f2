/* The controller: one thread that sleeps until a request, a deadline or an event to announce. */
#include "workers/controller.h"

#include "os/check.h"
#include "os/memory.h"
#include "os/sync.h"

enum { MOST_LISTENERS = 64 };

struct listener {
    jd_listener_fn *call; /* NULL in a free entry */
    void *data;
    unsigned events;
};

struct jd_controller {
    jd_serve_fn *serve;
    void *data;
    struct jdi_event wake;

    pthread_mutex_t lock; /* a leaf; guards the next seven */
    unsigned requests, timed_requests, events;
    uint64_t deadline;
    bool started, ending;
    pthread_t thread;

    /* Held while listeners run, so that removal waits. Recursive: they may add and remove. */
    pthread_mutex_t listener_lock;
    struct listener listeners[MOST_LISTENERS];
    unsigned wanted_events; /* atomic; at least those that someone listens to */
};

static void init_locks(jd_controller *controller)
{
    controller->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    jdi_mutex_init(&controller->listener_lock, PTHREAD_MUTEX_RECURSIVE);
}

jd_controller *jd_controller_create(jd_serve_fn *serve, void *data)
{
    jd_controller *controller = serve ? jdi_map(sizeof *controller) : NULL;
    if (!controller) {
        jdi_error("jd_controller_create: %s.",
                  serve ? "the system refused memory" : "the serve function is NULL");
        return NULL;
    }
    controller->serve = serve;
    controller->data = data;
    controller->deadline = JDI_NEVER;
    init_locks(controller);
    return controller;
}

void jd_controller_destroy(jd_controller *controller)
{
    if (!controller)
        return;
    pthread_mutex_lock(&controller->lock);
    controller->ending = true;
    bool started = controller->started;
    pthread_mutex_unlock(&controller->lock);
    if (started && pthread_equal(controller->thread, pthread_self()))
        jdi_die("jd_controller_destroy: called on the controller's own thread");
    jdi_event_signal(&controller->wake);
    if (started)
        jdi_thread_join(controller->thread);
    jdi_unmap(controller, sizeof *controller);
}

void jdi_controller_after_fork(jd_controller *controller)
{
    init_locks(controller);
    controller->wake = (struct jdi_event){0};
    controller->started = false;
}

static void call_listeners(jd_controller *controller, unsigned events)
{
    pthread_mutex_lock(&controller->listener_lock);
    for (unsigned i = 0; i < MOST_LISTENERS; i++) {
        struct listener listener = controller->listeners[i];
        if (listener.call && (listener.events & events))
            listener.call(listener.events & events, listener.data);
    }
    pthread_mutex_unlock(&controller->listener_lock);
}

static void *run_controller(void *argument)
{
    jd_controller *controller = argument;
    for (unsigned escalated = 0;;) {
        unsigned seen = jdi_event_read(&controller->wake);
        pthread_mutex_lock(&controller->lock);
        unsigned requests = controller->requests | escalated, events = controller->events;
        controller->requests = controller->events = 0;
        if (controller->deadline <= jdi_now()) {
            requests |= controller->timed_requests;
            controller->timed_requests = 0;
            controller->deadline = JDI_NEVER;
        }
        uint64_t deadline = controller->deadline;
        bool ending = controller->ending;
        pthread_mutex_unlock(&controller->lock);

        if (ending)
            return NULL;
        if (events)
            call_listeners(controller, events);
        escalated = requests ? controller->serve(requests, controller->data) : 0;
        if (!requests && !events)
            jdi_event_wait(&controller->wake, seen, 0, deadline);
    }
}

/* Unlocks, after a change that the thread may have to see. */
static int notify(jd_controller *controller, bool news)
{
    if (!controller->started && !controller->ending)
        controller->started =
            jdi_thread_start(&controller->thread, "jd-controller", run_controller, controller);
    bool refused = !controller->started && !controller->ending;
    pthread_mutex_unlock(&controller->lock);
    if (news)
        jdi_event_signal(&controller->wake);
    return refused ? jdi_error("The system refused to start the controller thread.") : 0;
}

int jd_controller_request(jd_controller *controller, unsigned requests)
{
    pthread_mutex_lock(&controller->lock);
    bool news = requests & ~controller->requests;
    controller->requests |= requests;
    return notify(controller, news);
}

int jd_controller_request_after(jd_controller *controller, unsigned requests, uint64_t delay_ns)
{
    uint64_t now = jdi_now(), deadline = now + JDI_MIN(delay_ns, JDI_NEVER - now);
    pthread_mutex_lock(&controller->lock);
    bool news = deadline < controller->deadline;
    controller->timed_requests |= requests;
    controller->deadline = JDI_MIN(deadline, controller->deadline);
    return notify(controller, news);
}

int jd_controller_announce(jd_controller *controller, unsigned events)
{
    if (!(events & AO_int_load(&controller->wanted_events)))
        return 0;
    pthread_mutex_lock(&controller->lock);
    bool news = events & ~controller->events;
    controller->events |= events;
    return notify(controller, news);
}

/* Overwrites the first entry that has `call` and `data`. */
static bool replace(jd_controller *controller, jd_listener_fn *call, void *data, struct listener by)
{
    bool found = false;
    unsigned wanted = 0;
    pthread_mutex_lock(&controller->listener_lock);
    for (unsigned i = 0; i < MOST_LISTENERS; i++) {
        struct listener *listener = &controller->listeners[i];
        if (!found && listener->call == call && listener->data == data) {
            *listener = by;
            found = true;
        }
        wanted |= listener->events;
    }
    AO_int_store(&controller->wanted_events, wanted);
    pthread_mutex_unlock(&controller->listener_lock);
    return found;
}

int jd_controller_listen(jd_controller *controller, unsigned events, jd_listener_fn *listener,
                         void *data)
{
    if (!listener)
        return jdi_error("A listener cannot be NULL.");
    if (!replace(controller, NULL, NULL, (struct listener){listener, data, events}))
        return jdi_error("There are already %d listeners, which is the limit.", MOST_LISTENERS);
    return 0;
}

int jd_controller_unlisten(jd_controller *controller, jd_listener_fn *listener, void *data)
{
    if (!listener || !replace(controller, listener, data, (struct listener){0}))
        return jdi_error("There is no listener with that function and data.");
    return 0;
}
