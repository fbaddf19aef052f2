/* The worker pool: the state word, both semaphores, starting, joining, assisting, parking, lending,
 * retraction, stepping aside, resizing and shutdown. Transitions are the real functions of
 * gc/workers/state.h. The control flow around them copies threads.c and pool.c, and each inline
 * bears its function's name.
 *
 * Memory is sequentially consistent, and what one lock guards is one step. Work is either a piece
 * (gray entries, or an ordinary job) or a barrier job, and may ask for any number of slices. The
 * environment gives the size of the search, so one verifier serves all sizes. */

c_decl {
\#include "workers/state.h"

static jdi_word unpacked(int bits)
{
    return (jdi_word){.bits = (unsigned)bits};
}

/* The table at the head of state.h. */
static bool valid(jdi_word word)
{
    bool active = jdi_word_active(word) > 0, nursery = word.state == JDI_NURSERY_COLLECTION;
    return jdi_word_active(word) <= word.workers && word.post_done == (nursery && active) &&
           (nursery || active == (word.state == JDI_WORKING));
}

static int setting(const char *name)
{
    return getenv(name) ? atoi(getenv(name)) : 0;
}
}

#define WORD(condition) c_expr { (unpacked(now.bits).condition) }

byte workers, most, producers, joiners, assistants, pauses; /* settings */
byte turns;      /* how often a worker may step aside between two slices */
byte overruns;   /* and how often within one */
bit resizes;     /* a pause may set the workers to 0, 1 or 2 */
bit hasty;       /* a fault: the requester does not look out for tokens that are on their way */
bit silent;      /* a fault: a worker comes back from an overrun without producing */
bit warm;        /* all threads have started before anything else happens */
bit single_swap; /* SGen's fault 3: a producer assumes that its swap succeeds */

int bits;
byte waiting, done; /* the semaphores */
bit join_lock, start_lock, start_tried;
short awaiting_broadcast, awaiting_progress; /* sets of processes */
byte pieces, barriers, busy;
bit barrier_running;
byte threads, clients; /* that have not ended */
byte overrunning;
bit parking, paused, lending;

#define ME (1 << _pid)
#define PIECE_CAN_START (pieces > 0 && !barrier_running)
#define BARRIER_CAN_START (barriers > 0 && pieces == 0 && busy == 0)
#define STARTABLE (PIECE_CAN_START || BARRIER_CAN_START)
#define HAS_WORK (pieces + barriers + busy > 0)
#define MAY_GO_ON (WORD(state == JDI_WORKING) && WORD(shutdown == 0))
#define LOCALS byte posts, result; bit broadcast, tried, worked, pending, aside, overran; int seen

/* Between Promela and C, within one step. */
hidden byte argument, out_posts, out_post_done, out_broadcast, out_result, out_valid;

/* One successful compare-and-swap; `result` becomes `wanted`, an expression in `step`. */
#define SWAP(transition, given, wanted)                                                            \
    atomic {                                                                                       \
        argument = given;                                                                          \
        c_code {                                                                                   \
            jdi_word word = unpacked(now.bits);                                                    \
            struct jdi_step step = transition;                                                     \
            now.bits = (int)step.word.bits;                                                        \
            out_posts = step.posts;                                                                \
            out_post_done = step.post_done;                                                        \
            out_broadcast = step.broadcast;                                                        \
            out_result = wanted;                                                                   \
            out_valid = valid(step.word) && step.word.num_posted >= now.waiting;                   \
        };                                                                                         \
        posts = out_posts; done = done + out_post_done; broadcast = out_broadcast;                   \
        result = out_result;                                                                       \
        assert(out_valid)                                                                          \
    }
#define APPLY(transition, given, wanted) SWAP(transition, given, wanted); carry_out()

inline lock(mutex)
{
    atomic { !mutex -> mutex = 1 }
}

/* The done semaphore can only be waited for, so posting it within the swap loses no order. */
inline carry_out()
{
    do
    :: atomic { posts > 0 -> posts--; waiting++ }
    :: atomic { posts == 0 && broadcast && !join_lock -> broadcast = 0; awaiting_broadcast = 0 }
    :: posts == 0 && !broadcast -> break
    od
}

/* An event count: reading it joins the set, a signal empties the set. */
inline read_progress() { awaiting_progress = awaiting_progress | ME }
inline await_progress() { !(awaiting_progress & ME) }
inline signal_progress() { awaiting_progress = 0 }

/* The system may refuse any thread. */
inline start_threads()
{
    lock(start_lock);
    do
    :: atomic { !start_tried && threads < workers -> threads++; run worker() };
       SWAP(jdi_word_add_worker(word), 0, 0)
    :: start_tried || threads >= workers || !warm -> break
    od;
    atomic { start_tried = 1; start_lock = 0 }
}

inline produce(wanted)
{
    atomic { tried = start_tried; seen = (single_swap && tried -> bits : 0) };
    atomic {
        assert(!(single_swap && tried) || seen == bits);
        seen = 0;
        SWAP(jdi_word_produce(word, argument, now.most), wanted,
             step.word.state != JDI_NURSERY_COLLECTION)
    };
    carry_out();
    if
    :: !tried && result ->
       start_threads();
       APPLY(jdi_word_produce(word, argument, now.most), wanted, 0)
    :: else
    fi;
    atomic { tried = 0; result = 0; signal_progress() }
}

inline step_aside()
{
    APPLY(jdi_word_step_aside(word), 0, 0);
    aside = 1
}

/* The slice outlasts any parking, so a requester that waits for it is stuck. */
inline overrun()
{
    step_aside();
    if
    :: pieces++; produce(1)
    :: skip
    fi;
    !parking
}

inline come_back()
{
    if
    :: atomic { overran && !silent -> overrunning-- }; produce(1)
    :: atomic { overran && silent -> overrunning-- }
    :: !overran
    fi;
    atomic { aside = 0; overran = 0 }
}

inline work_once(on_worker)
{
    atomic {
        assert(!(on_worker && paused));
        worked = STARTABLE;
        if
        :: PIECE_CAN_START -> pieces--; busy++
        :: BARRIER_CAN_START -> barriers--; busy++; barrier_running = 1
        :: else
        fi;
        pending = worked && STARTABLE
    };
    if
    :: pending -> pending = 0; produce(1)
    :: else
    fi;
    do
    :: atomic {
           on_worker && worked && !overran && !barrier_running && overruns > 0 ->
           overruns--; overrunning++; overran = 1
       };
       overrun()
    :: atomic {
           worked ->
           assert(!(on_worker && paused) || overran);
           if
           :: skip
           :: barrier_running -> barriers++
           :: !barrier_running -> pieces++
           fi;
           busy--;
           barrier_running = 0
       };
       break
    :: !worked -> break
    od
}

inline assist()
{
    work_once(false);
    if
    :: STARTABLE -> produce(most)
    :: else ->
       if
       :: worked || !HAS_WORK -> signal_progress()
       :: else
       fi
    fi
}

#define LENT 1
#define WORK 2
#define REST 4
#define EXIT 8
#define WORKER_RESULT                                                                              \
    step.word.lent * LENT | (step.word.state == JDI_NOT_WORKING) * REST | step.word.shutdown * EXIT

proctype worker()
{
    LOCALS;
    !start_lock;
    do
    :: atomic { waiting > 0 -> waiting-- };
       SWAP(jdi_word_wake(word), 0, step.word.lent * LENT);
       if
       :: result == LENT -> atomic { assert(paused && lending); result = 0 }
       :: else
       fi;
       do
       :: do
          :: MAY_GO_ON ->
             work_once(true);
             if
             :: worked && !aside -> worked = 0
             :: atomic { worked && !aside && turns > 0 && MAY_GO_ON -> turns--; worked = 0 };
                step_aside();
                break
             :: !worked || aside -> worked = 0; break
             fi
          :: !MAY_GO_ON -> break
          od;
          if
          :: aside -> come_back(); break
          :: else
          fi;
          APPLY(jdi_word_sleep(word), 0, step.look_again ? WORK : WORKER_RESULT);
          if
          :: result == WORK -> result = 0
          :: else -> break
          fi
       od;
       if
       :: result & EXIT -> break
       :: else ->
          if
          :: result & REST -> atomic { result = 0; signal_progress() }
          :: else -> result = 0
          fi
       fi
    od;
    threads--
}

proctype producer()
{
    LOCALS;
    if
    :: pieces++
    :: barriers++
    fi;
    produce(1);
    clients--
}

inline await_rest()
{
    do
    :: lock(join_lock);
       SWAP(jdi_word_join(word), 0, step.wait);
       atomic { awaiting_broadcast = awaiting_broadcast | result * ME; join_lock = 0 };
       if
       :: result -> atomic { !(awaiting_broadcast & ME) -> result = 0 }
       :: else -> break
       fi
    od
}

/* jd_pool_join, or the loop of a thread that assists until no work remains. */
proctype waiter(bit joins)
{
    LOCALS;
    do
    :: read_progress();
       if
       :: joins -> await_rest()
       :: else
       fi;
       if
       :: !HAS_WORK -> break
       :: else
       fi;
       if
       :: joins && WORD(workers > 0) -> skip
       :: !joins || WORD(workers == 0) -> assist()
       fi;
       if
       :: worked -> worked = 0
       :: else -> await_progress()
       fi
    od;
    atomic { awaiting_progress = awaiting_progress & ~ME; clients-- }
}

inline await_parking()
{
    do
    :: atomic { waiting > 0 -> waiting-- }; APPLY(jdi_word_retract(word), 0, 0)
    :: waiting == 0 && (hasty || overrunning == 0 || WORD(num_posted == 0)) -> break
    od;
    atomic {
        done > 0 -> done--; parking = 0;
        assert(WORD(num_awake == 0) && WORD(num_posted == 0))
    }
}

inline await_parking_if_told()
{
    if
    :: atomic { result -> result = 0; parking = 1 }; await_parking()
    :: else
    fi
}

inline resize()
{
    lock(start_lock);
    atomic {
        if
        :: workers = 0
        :: workers = 1
        :: workers = 2
        fi;
        SWAP(jdi_word_set_workers(word, argument), (workers < threads -> workers : threads), 0)
    };
    atomic { start_tried = workers <= threads; start_lock = 0 }
}

proctype requester()
{
    LOCALS;
    do
    :: pauses > 0 ->
       SWAP(jdi_word_park(word), 0, step.wait);
       await_parking_if_told();
       atomic { paused = 1; pauses-- };
       if
       :: skip
       :: pieces++ /* jdi_grays_publish, which wakes nobody */
       :: resizes -> resize()
       :: lending = 1;
          APPLY(jdi_word_lend(word, argument), workers, step.wait);
          await_parking_if_told();
          lending = 0
       fi;
       atomic { paused = 0; pending = STARTABLE };
       APPLY(jdi_word_unpark(word, argument, now.most), pending, step.word.workers == 0);
       pending = 0;
       if
       :: result && STARTABLE -> produce(most)
       :: else -> atomic { result = 0; signal_progress() }
       fi
    :: else -> break
    od;
    clients--
}

init
{
    LOCALS;
    atomic {
        c_code {
            now.workers = setting("workers");
            now.most = setting("most") ? setting("most") : 255;
            now.producers = setting("producers");
            now.joiners = setting("joiners");
            now.assistants = setting("assistants");
            now.pauses = setting("pauses");
            now.turns = setting("turns");
            now.overruns = setting("overruns");
            now.resizes = setting("resizes");
            now.hasty = setting("hasty");
            now.silent = setting("silent");
            now.warm = setting("warm");
            now.single_swap = setting("single_swap");
        };
        if
        :: warm -> start_threads()
        :: else
        fi;
        do
        :: producers > 0 -> producers--; clients++; run producer()
        :: producers == 0 && joiners > 0 -> joiners--; clients++; run waiter(true)
        :: producers + joiners == 0 && assistants > 0 -> assistants--; clients++; run waiter(false)
        :: else -> break
        od;
        clients++;
        run requester()
    };
    clients == 0 || timeout;
    if
    :: clients == 0 /* shut down at once, whatever the workers are doing */
    :: skip ->
       timeout; /* wait until nothing can move */
       bit no_lost_wake_up = clients == 0 && waiting == 0 && done == 0;
       bit no_stranded_work = WORD(workers == 0) || !HAS_WORK;
       assert(no_stranded_work);
       assert(no_lost_wake_up)
    fi;
    atomic { !start_lock -> start_tried = 1 };
    SWAP(jdi_word_set_workers(word, argument), threads, 0);
    APPLY(jdi_word_shutdown(word), 0, 0);
    threads == 0;
    assert(waiting == 0 && done == 0 && WORD(workers == 0) && WORD(state == JDI_NOT_WORKING))
}
