/* The pool's state word and its transitions. Each is a pure function from a word to the next word
 * and to what the caller must do once its compare-and-swap has installed it. The tests and the
 * Spin model call these same functions.
 *
 *   state         awake + posted   post_done
 *   NOT_WORKING   0                0
 *   WORKING       1 to workers     0
 *   NURSERY       0 to workers     set exactly while the sum is above 0 */
#ifndef JDI_STATE_H
#define JDI_STATE_H

#include <stdbool.h>

enum jdi_state { JDI_NOT_WORKING, JDI_WORKING, JDI_NURSERY_COLLECTION };

typedef union jdi_word {
    unsigned bits;
    struct {
        unsigned state : 2;
        unsigned workers : 8; /* threads that really started */
        unsigned num_awake : 8;
        unsigned num_posted : 8;    /* tokens of the waiting semaphore that no worker has counted */
        unsigned post_done : 1;     /* the requester of a pause waits on the done semaphore */
        unsigned work_enqueued : 1; /* work may have come since a worker last looked */
        unsigned post_join : 1;     /* someone waits for NOT_WORKING */
        unsigned lent : 1;          /* the tokens are for the pause's task */
        unsigned shutdown : 1;
    };
} jdi_word;

struct jdi_step {
    jdi_word word;
    unsigned posts;  /* post the waiting semaphore this often */
    bool post_done;  /* post the done semaphore */
    bool broadcast;  /* wake the joiners */
    bool look_again; /* the worker stays awake */
    bool wait;       /* the requester or joiner must wait */
};

static inline unsigned jdi_word_active(jdi_word word)
{
    return word.num_awake + word.num_posted;
}

/* Posts up to `wanted` tokens, while at most `most` workers would be active. */
static inline void jdi_step_post(struct jdi_step *step, unsigned wanted, unsigned most)
{
    unsigned limit = most < step->word.workers ? most : step->word.workers;
    unsigned active = jdi_word_active(step->word);
    unsigned room = limit > active ? limit - active : 0;
    step->posts = wanted < room ? wanted : room;
    step->word.num_posted += step->posts;
}

/* Whoever takes the sum to 0 tells those who wait for that. */
static inline void jdi_step_notify(struct jdi_step *step)
{
    if (jdi_word_active(step->word) > 0)
        return;
    if (step->word.state == JDI_WORKING) {
        step->word.state = JDI_NOT_WORKING;
        step->broadcast = step->word.post_join;
        step->word.post_join = 0;
    }
    step->post_done = step->word.post_done;
    step->word.post_done = 0;
    step->word.lent = 0;
}

static inline struct jdi_step jdi_word_add_worker(jdi_word word)
{
    word.workers++;
    return (struct jdi_step){.word = word};
}

/* Fewer than before only while all are parked. */
static inline struct jdi_step jdi_word_set_workers(jdi_word word, unsigned count)
{
    word.workers = count;
    return (struct jdi_step){.word = word};
}

/* After publishing work. `wanted` and `most` are at least 1. */
static inline struct jdi_step jdi_word_produce(jdi_word word, unsigned wanted, unsigned most)
{
    struct jdi_step step = {.word = word};
    step.word.work_enqueued = 1;
    if (word.state != JDI_NURSERY_COLLECTION && word.workers > 0 && !word.shutdown) {
        step.word.state = JDI_WORKING;
        jdi_step_post(&step, wanted, most);
    }
    return step;
}

/* A worker has taken a token. */
static inline struct jdi_step jdi_word_wake(jdi_word word)
{
    word.num_posted--;
    word.num_awake++;
    return (struct jdi_step){.word = word};
}

/* A worker found no work, or was asked to park. It exits if the new word has `shutdown`. */
static inline struct jdi_step jdi_word_sleep(jdi_word word)
{
    struct jdi_step step = {.word = word};
    if (word.state == JDI_WORKING && word.work_enqueued && !word.shutdown) {
        step.word.work_enqueued = 0;
        step.look_again = true;
        return step;
    }
    step.word.num_awake--;
    step.word.workers -= word.shutdown;
    jdi_step_notify(&step);
    return step;
}

/* An awake worker stops being waited for, but will be back: it leaves itself a token, which a
 * requester can take back. */
static inline struct jdi_step jdi_word_step_aside(jdi_word word)
{
    if (word.state != JDI_WORKING)
        return jdi_word_sleep(word);
    word.num_awake--;
    word.num_posted++;
    return (struct jdi_step){.word = word, .posts = 1};
}

static inline struct jdi_step jdi_word_park(jdi_word word)
{
    word.post_done = word.state == JDI_WORKING;
    word.state = JDI_NURSERY_COLLECTION;
    return (struct jdi_step){.word = word, .wait = word.post_done};
}

/* The requester took a token back, so that it need not wait for a sleeper to wake and park. */
static inline struct jdi_step jdi_word_retract(jdi_word word)
{
    struct jdi_step step = {.word = word};
    step.word.num_posted--;
    jdi_step_notify(&step);
    return step;
}

/* All have parked. */
static inline struct jdi_step jdi_word_lend(jdi_word word, unsigned wanted)
{
    struct jdi_step step = {.word = word};
    jdi_step_post(&step, wanted, word.workers);
    step.wait = step.posts > 0;
    step.word.lent = step.wait;
    step.word.post_done = step.wait;
    return step;
}

/* All have parked. `pending` says that the requester saw work that was interrupted. */
static inline struct jdi_step jdi_word_unpark(jdi_word word, bool pending, unsigned most)
{
    struct jdi_step step = {.word = word};
    step.word.state = JDI_WORKING;
    if (pending || word.work_enqueued)
        jdi_step_post(&step, most, most);
    step.word.work_enqueued = 0; /* each worker that wakes looks anyway */
    jdi_step_notify(&step);
    return step;
}

static inline struct jdi_step jdi_word_join(jdi_word word)
{
    word.post_join = word.state != JDI_NOT_WORKING;
    return (struct jdi_step){.word = word, .wait = word.post_join};
}

/* Outside a nursery collection: every worker that is not active gets a token. */
static inline struct jdi_step jdi_word_shutdown(jdi_word word)
{
    struct jdi_step step = {.word = word};
    step.word.shutdown = 1;
    step.word.state = JDI_WORKING;
    jdi_step_post(&step, word.workers, word.workers);
    jdi_step_notify(&step);
    return step;
}

#endif
