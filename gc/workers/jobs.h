/* The job queue, and the right to drain gray stacks, which a barrier job excludes. */
#ifndef JDI_JOBS_H
#define JDI_JOBS_H

#include "workers/gray.h"

struct jdi_jobs {
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t quiet; /* `busy` reached 0 */
    jd_job *first, *last; /* waiting for a slice, by rising place */
    uint64_t next_place;
    uint64_t cancel_before; /* jobs with a lower place get no further slice */
    AO_t unfinished;        /* jobs, waiting or running; may be read without the lock */
    unsigned busy;          /* threads that run a slice or drain */
    bool barrier_running;
    AO_t stopped; /* may be read without the lock */
    int first_failure;
};

void jdi_jobs_init(struct jdi_jobs *jobs);
void jdi_jobs_add(struct jdi_jobs *jobs, jd_job *batch, size_t count);

/* Runs one slice on `worker`, whose stack is empty, and publishes what that pushes. False if no
 * job could start. Calls more(worker) whenever it leaves a job that could start behind. */
bool jdi_jobs_run(struct jdi_jobs *jobs, struct jdi_grays *grays, struct jdi_lane *lane,
                  jd_worker *worker, void (*more)(jd_worker *));

/* Private gray entries exist only between these two, or in a job's slice. */
bool jdi_jobs_begin_draining(struct jdi_jobs *jobs);
void jdi_jobs_end_draining(struct jdi_jobs *jobs);

/* Whether a slice of a job or of draining could start now. */
bool jdi_jobs_startable(struct jdi_jobs *jobs, struct jdi_grays *grays);
bool jdi_jobs_remain(struct jdi_jobs *jobs, struct jdi_grays *grays);

void jdi_jobs_stop(struct jdi_jobs *jobs, bool wait);
void jdi_jobs_go(struct jdi_jobs *jobs);
size_t jdi_jobs_cancel(struct jdi_jobs *jobs);
int jdi_jobs_failure(struct jdi_jobs *jobs);

#endif
