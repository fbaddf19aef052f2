/* The job queue. A job leaves the list while its slice runs, so that the slice may free it. */
#include "workers/jobs.h"

void jdi_jobs_init(struct jdi_jobs *jobs)
{
    pthread_mutex_init(&jobs->lock, NULL);
    pthread_cond_init(&jobs->quiet, NULL);
}

void jdi_jobs_add(struct jdi_jobs *jobs, jd_job *batch, size_t count)
{
    pthread_mutex_lock(&jobs->lock);
    for (jd_job *job = batch; job < batch + count; job++) {
        job->place = jobs->next_place++;
        job->next = NULL;
        *(jobs->first ? &jobs->last->next : &jobs->first) = job;
        jobs->last = job;
    }
    jdi_count(&jobs->unfinished, count);
    pthread_mutex_unlock(&jobs->lock);
}

/* Only jobs that were running beside it can be ahead, so the walk is short. */
static void put_back(struct jdi_jobs *jobs, jd_job *job)
{
    jd_job **link = &jobs->first;
    while (*link && (*link)->place < job->place)
        link = &(*link)->next;
    job->next = *link;
    *link = job;
    if (!job->next)
        jobs->last = job;
}

static bool open_for_work(const struct jdi_jobs *jobs)
{
    return !AO_load(&jobs->stopped) && !jobs->barrier_running;
}

static bool first_can_start(const struct jdi_jobs *jobs, const struct jdi_grays *grays)
{
    return jobs->first && open_for_work(jobs) &&
           (!jobs->first->barrier || (jobs->busy == 0 && !jdi_grays_on_offer(grays)));
}

static void end_busy(struct jdi_jobs *jobs)
{
    if (--jobs->busy == 0 && AO_load(&jobs->stopped))
        pthread_cond_broadcast(&jobs->quiet);
}

/* True if a job can start although the caller will now turn to gray entries. */
static bool end_slice(struct jdi_jobs *jobs, const struct jdi_grays *grays, jd_job *job, int status)
{
    pthread_mutex_lock(&jobs->lock);
    if (status == JD_JOB_AGAIN && job->place < jobs->cancel_before) {
        pthread_mutex_unlock(&jobs->lock);
        if (job->cancelled)
            job->cancelled(job);
        status = JD_JOB_DONE;
        pthread_mutex_lock(&jobs->lock);
    }
    if (status == JD_JOB_AGAIN)
        put_back(jobs, job);
    else
        jdi_count(&jobs->unfinished, (AO_t)-1);
    if (status < 0 && jobs->first_failure == 0)
        jobs->first_failure = status;
    jobs->barrier_running = false; /* if it was set, this was the only slice */
    end_busy(jobs);
    bool left_behind = jdi_grays_on_offer(grays) && first_can_start(jobs, grays);
    pthread_mutex_unlock(&jobs->lock);
    return left_behind;
}

bool jdi_jobs_run(struct jdi_jobs *jobs, struct jdi_grays *grays, struct jdi_lane *lane,
                  jd_worker *worker, void (*more)(jd_worker *))
{
    pthread_mutex_lock(&jobs->lock);
    jd_job *job = first_can_start(jobs, grays) ? jobs->first : NULL;
    if (job) {
        jobs->first = job->next;
        jobs->busy++;
        jobs->barrier_running = job->barrier;
    }
    bool another = job && first_can_start(jobs, grays);
    pthread_mutex_unlock(&jobs->lock);
    if (!job)
        return false;

    if (another)
        more(worker);
    int status = job->run(job, worker);
    jdi_grays_publish(grays, &lane->stack);
    JDI_DELICATE();
    if (end_slice(jobs, grays, job, status))
        more(worker);
    return true;
}

bool jdi_jobs_begin_draining(struct jdi_jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    bool allowed = open_for_work(jobs);
    jobs->busy += allowed;
    pthread_mutex_unlock(&jobs->lock);
    return allowed;
}

void jdi_jobs_end_draining(struct jdi_jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    end_busy(jobs);
    pthread_mutex_unlock(&jobs->lock);
}

bool jdi_jobs_startable(struct jdi_jobs *jobs, struct jdi_grays *grays)
{
    pthread_mutex_lock(&jobs->lock);
    bool startable =
        first_can_start(jobs, grays) || (open_for_work(jobs) && jdi_grays_on_offer(grays));
    pthread_mutex_unlock(&jobs->lock);
    return startable;
}

bool jdi_jobs_remain(struct jdi_jobs *jobs, struct jdi_grays *grays)
{
    pthread_mutex_lock(&jobs->lock);
    bool remain = jobs->first || jobs->busy > 0 || jdi_grays_on_offer(grays);
    pthread_mutex_unlock(&jobs->lock);
    return remain;
}

void jdi_jobs_stop(struct jdi_jobs *jobs, bool wait)
{
    pthread_mutex_lock(&jobs->lock);
    AO_store(&jobs->stopped, true);
    while (wait && jobs->busy > 0 && AO_load(&jobs->stopped))
        jdi_condition_wait(&jobs->quiet, &jobs->lock);
    pthread_mutex_unlock(&jobs->lock);
}

void jdi_jobs_go(struct jdi_jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    AO_store(&jobs->stopped, false);
    jobs->first_failure = 0;
    pthread_cond_broadcast(&jobs->quiet);
    pthread_mutex_unlock(&jobs->lock);
}

size_t jdi_jobs_cancel(struct jdi_jobs *jobs)
{
    size_t count = 0;
    pthread_mutex_lock(&jobs->lock);
    jd_job *list = jobs->first;
    for (jd_job *job = list; job; job = job->next)
        count++;
    jobs->first = NULL;
    jobs->cancel_before = jobs->next_place;
    jdi_count(&jobs->unfinished, -count);
    pthread_mutex_unlock(&jobs->lock);

    while (list) {
        jd_job *job = list;
        list = job->next;
        if (job->cancelled)
            job->cancelled(job);
    }
    return count;
}

int jdi_jobs_failure(struct jdi_jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    int status = jobs->first_failure;
    pthread_mutex_unlock(&jobs->lock);
    return status;
}
