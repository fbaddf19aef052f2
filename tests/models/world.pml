/* The handshake of gc/mutator/world.c: safepoints, jd_blocking, stopping and resuming, for any
 * number of pauses. The comments that begin with "C:" quote the operations that a step stands for,
 * and `run` checks that they are world.c's, in the same order. Those with "API:" do the same for
 * jd_leave and jd_enter in gc/api/threads.c, by which a record passes from one thread to another.
 *
 * Stores wait in a first-in, first-out buffer for each thread, as on x86, so a missing fence shows.
 * Threads that are stopped by a signal, and the help that parked threads give, are left out. */

c_decl {
static int setting(const char *name)
{
    return getenv(name) ? atoi(getenv(name)) : 0;
}
}

/* A thread has the number `me`, and its record the number `own`. */
#define MOST 3 /* threads; a leader that is not attached has the number MOST */
byte threads, records; /* there is a record for each thread but the guests */
bit controller, leaving;
bit early_vacancy; /* a fault: a record is offered before it is blocked */
bit no_recheck, no_fence, no_second_poke, no_arrival; /* faults: each leaves a step out */

#define RUNNING 0
#define BLOCKED 1
#define PARKED 2

#define STOPPING 0
#define STATE(thread) (1 + (thread))
#define POKE(thread) (1 + MOST + (thread))
#define VACANT(thread) (1 + 2 * MOST + (thread))
#define WORDS (1 + 3 * MOST)

byte memory[WORDS];
chan buffer[MOST + 1] = [MOST + 2] of { byte, byte };
byte buffered[(MOST + 1) * WORDS], newest[(MOST + 1) * WORDS]; /* by thread and word */
#define OWN(array, word) array[me * WORDS + word]
#define LOAD(word) (OWN(buffered, word) -> OWN(newest, word) : memory[word])
#define FENCED (len(buffer[me]) == 0)

bit world_lock, paused;
byte in_program;                        /* threads that may be touching references */
byte awaiting_arrived, awaiting_called; /* sets of threads */

inline store(word, value)
{
    atomic { buffer[me] ! word, value; OWN(buffered, word)++; OWN(newest, word) = value }
}

proctype write_back(byte me)
{
    byte word, value;
end:
    do
    :: atomic {
           buffer[me] ? word, value;
           memory[word] = value;
           OWN(buffered, word)--;
           OWN(newest, word) = (OWN(buffered, word) -> OWN(newest, word) : 0);
           word = 0;
           value = 0
       }
    od
}

/* An event count: reading it joins the set, a signal empties the set. */
inline read(event) { event = event | 1 << me }
inline forget(event) { event = event & ~(1 << me) }
inline await(event) { !(event & 1 << me) }
inline signal(event) { atomic { FENCED; event = 0 } }

inline stopping_after_fence() /* C: stopping_after_fence */
{
    atomic {
        FENCED || no_fence;       /* C: AO_nop_full */
        stopping = LOAD(STOPPING) /* C: AO_load_acquire(&world->stopping */
    }
}

inline stop_running(state) /* C: stop_running */
{
    store(STATE(own), state); /* C: AO_store_release(&thread->state */
    stopping_after_fence();  /* C: stopping_after_fence */
    if
    :: stopping && !no_arrival ->
       signal(awaiting_arrived) /* C: jdi_event_signal(&thread->world->arrived */
    :: else
    fi;
    stopping = 0
}

inline try_running() /* C: try_running */
{
    store(POKE(own), 0);        /* C: jdi_thread_poke(thread, false */
    store(STATE(own), RUNNING); /* C: AO_store_release(&thread->state */
    if
    :: no_recheck -> stopping = 0
    :: else -> stopping_after_fence() /* C: stopping_after_fence */
    fi
}

inline park() /* C: park */
{
    stop_running(PARKED); /* C: stop_running */
    do
    :: read(awaiting_called); /* C: jdi_event_read(&world->called */
       if
       :: LOAD(STATE(own)) == RUNNING -> /* C: AO_load_acquire(&thread->state */
          store(POKE(own), 0);           /* C: jdi_thread_poke(thread, false */
          stopping_after_fence();       /* C: stopping_after_fence */
          if
          :: stopping && !no_second_poke -> store(POKE(own), 1) /* C: jdi_thread_poke(thread, true */
          :: else
          fi;
          break
       :: else
       fi;
       if
       :: LOAD(STOPPING) ->      /* C: AO_load_acquire(&world->stopping */
          await(awaiting_called) /* C: jdi_event_wait(&world->called */
       :: else ->
          try_running(); /* C: try_running */
          if
          :: stopping -> stop_running(PARKED) /* C: stop_running */
          :: else -> break
          fi
       fi
    od;
    atomic { forget(awaiting_called); stopping = 0 }
}

inline block()
{
    store(POKE(own), 1);   /* C: jdi_thread_poke(thread, true */
    stop_running(BLOCKED) /* C: stop_running */
}

inline unblock()
{
    try_running(); /* C: try_running */
    if
    :: stopping -> park() /* C: park */
    :: else
    fi;
    if /* it may have blocked with a visit to the pacer still due */
    :: store(POKE(own), 1) /* C: jdi_thread_poke(thread, true */
    :: skip
    fi
}

/* The thread closes its windows, which a pause does for those that are blocked. */
inline park_recorded()
{
    assert(!(LOAD(STOPPING) && paused)); /* C: AO_load(&thread->world->stopping */
    park()                               /* C: park */
}

inline poll()
{
    store(POKE(own), 0);     /* C: jdi_thread_poke(thread, false */
    stopping_after_fence(); /* C: stopping_after_fence */
    if
    :: stopping -> park_recorded()
    :: else
    fi
}

inline leave()
{
    if
    :: early_vacancy -> store(VACANT(own), 1); block()
    :: else ->
       block();              /* API: block_without_roots */
       store(VACANT(own), 1) /* API: AO_store_release(&thread->vacant */
    fi
}

/* After a jump out of jd_blocking it only unblocks, as a return would. */
#define CLAIM(record)                                                                              \
    atomic { FENCED && memory[VACANT(record)] -> memory[VACANT(record)] = 0; own = record }
inline enter()
{
    if /* API: claim */
    :: CLAIM(0)
    :: CLAIM(1)
    :: CLAIM(2)
    fi;
    unblock() /* API: jdi_thread_unblock */
}

inline lock() { atomic { FENCED && !world_lock; world_lock = 1 } }

inline world_lock_when_attached()
{
    if
    :: lock()
    :: world_lock -> block(); lock(); unblock()
    fi
}

inline await_stop()
{
    do
    :: read(awaiting_arrived); /* C: jdi_event_read(&world->arrived */
       if
       :: LOAD(STATE(other)) != RUNNING -> break /* C: AO_load_acquire(&thread->state */
       :: else
       fi;
       if
       :: await(awaiting_arrived) /* C: jdi_event_wait(&world->arrived */
       :: !patient -> gave_up = 1; break
       fi
    od;
    forget(awaiting_arrived)
}

#define EACH_THREAD do :: other == records -> other = 0; break :: else ->
#define NEXT ; other++ od

inline world_stop()
{
    if
    :: patient = 1
    :: patient = 0
    fi;
    store(STOPPING, 1); /* C: AO_store(&world->stopping */
    FENCED;             /* C: AO_nop_full */
    EACH_THREAD
        if
        :: other != own && LOAD(STATE(other)) == RUNNING ->
           store(POKE(other), 1) /* C: jdi_thread_poke(thread, true */
        :: else
        fi
    NEXT;
    EACH_THREAD
        if
        :: other != own && !gave_up -> await_stop()
        :: else
        fi
    NEXT
}

inline world_resume()
{
    store(STOPPING, 0); /* C: AO_store_release(&world->stopping */
    EACH_THREAD
        if
        :: LOAD(STATE(other)) == PARKED -> /* C: AO_load(&thread->state */
           atomic {                        /* C: AO_compare_and_swap_release(&thread->state */
               FENCED;
               memory[STATE(other)] = (memory[STATE(other)] == PARKED -> RUNNING
                                                                       : memory[STATE(other)])
           }
        :: else
        fi
    NEXT;
    signal(awaiting_called) /* C: jdi_event_signal(&world->called */
}

inline pause()
{
    world_stop();
    atomic { paused = !gave_up; assert(gave_up || in_program == 0); gave_up = 0; patient = 0 };
    paused = 0;
    world_resume();
    world_lock = 0
}

/* A thread may stay for ever in a blocking call, or in a loop that only polls. So a lost poke or
 * wake-up leaves a leader or a parked thread stuck, which Spin reports as an invalid end state. */
proctype attached(byte me)
{
    byte other, own = me;
    bit stopping, patient, gave_up;
    if
    :: me >= records -> goto end_outside
    :: else
    fi;
    do
    :: atomic { assert(!paused); in_program++ };
       if
       :: skip;
end_polling:
          atomic { LOAD(POKE(own)); in_program-- };
          poll()
       :: in_program--;
          block();
          if
          :: unblock()
          :: skip;
end_blocked: false
          fi
       :: atomic { leaving -> in_program-- };
          leave();
          own = 0;
end_outside:
          if
          :: enter()
          :: skip;
end_gone:    false
          fi
       :: in_program--;
          world_lock_when_attached();
          pause()
       fi
    od
}

proctype unattached(byte me)
{
    byte other, own = MOST;
    bit patient, gave_up;
    do
    :: skip; lock(); pause()
    :: break
    od
}

init
{
    byte thread;
    atomic {
        c_code {
            now.threads = setting("threads");
            now.records = now.threads - setting("guests");
            now.leaving = setting("leaving");
            now.early_vacancy = setting("early_vacancy");
            now.controller = setting("controller");
            now.no_recheck = setting("no_recheck");
            now.no_fence = setting("no_fence");
            now.no_second_poke = setting("no_second_poke");
            now.no_arrival = setting("no_arrival");
        };
        do
        :: thread < threads -> run write_back(thread); run attached(thread); thread++
        :: else -> break
        od;
        if
        :: controller -> run write_back(MOST); run unattached(MOST)
        :: else
        fi
    }
}
