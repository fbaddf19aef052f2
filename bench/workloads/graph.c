/* graph [MEMBERS]: a social graph whose old objects keep changing. Members gain and lose edges,
 * their edge arrays grow and shrink, profiles are rewritten, and queries build brief lists. */
#include "text.h"

enum { USUAL_DEGREE = 8, QUERY_WIDTH = 4, OPERATIONS_PER_MEMBER = 16, OPERATIONS_PER_STEP = 32 };

typedef struct edge {
    struct member *target;
    long long target_id;
} edge;

typedef struct member {
    edge **edges;
    text *profile;
    long long id, degree, capacity;
    long long id_sum; /* of the targets, modulo ID_MODULUS so that it never looks like an address */
} member;

enum { ID_MODULUS = 1 << 30 };

typedef struct match {
    struct match *next;
    const member *via;
    long long id;
} match;

static uint64_t seed = 1;

static void resize(member *m, long long capacity)
{
    edge **edges = ALLOC(capacity * sizeof *edges);
    CHECK(edges);
    for (long long i = 0; i < m->degree; i++)
        STORE(&edges[i], m->edges[i]);
    STORE(&m->edges, edges);
    m->capacity = capacity;
}

static void follow(member *m, member *target)
{
    if (m->degree == m->capacity)
        resize(m, m->capacity + m->capacity / 2 + 2);
    edge *e = ALLOC(sizeof *e);
    CHECK(e);
    *e = (edge){target, target->id};
    STORE(&m->edges[m->degree++], e);
    m->id_sum = (m->id_sum + target->id) & (ID_MODULUS - 1);
}

static void unfollow(member *m)
{
    if (m->degree == 0)
        return;
    long long i = next_random(&seed) % m->degree--;
    m->id_sum = (m->id_sum - m->edges[i]->target_id) & (ID_MODULUS - 1);
    STORE(&m->edges[i], m->edges[m->degree]);
    STORE(&m->edges[m->degree], NULL);
    if (m->degree < m->capacity / 3)
        resize(m, m->capacity / 2);
}

static void rewrite_profile(member *m)
{
    STORE(&m->profile, new_text(mixed_length(&seed, 48, 7), m->id));
}

/* Lists some friends of friends, and returns a digest of the list. */
static long long suggest(const member *m)
{
    match *matches = NULL;
    long long digest = 0;
    for (long long i = 0; i < m->degree && i < QUERY_WIDTH; i++) {
        const member *via = m->edges[i]->target;
        for (long long j = 0; j < via->degree && j < QUERY_WIDTH; j++) {
            match *found = ALLOC(sizeof *found);
            CHECK(found);
            *found = (match){matches, via, via->edges[j]->target_id};
            matches = found;
        }
    }
    for (; matches; matches = matches->next)
        digest += matches->id ^ matches->via->id;
    return digest;
}

static long long operate(member **members, size_t n)
{
    member *m = members[skewed_random(&seed, n)];
    unsigned choice = next_random(&seed) % 10;
    if (choice < 3)
        follow(m, members[skewed_random(&seed, n)]);
    else if (choice < 6)
        unfollow(m);
    else if (choice < 8)
        rewrite_profile(m);
    else
        return suggest(m);
    return 0;
}

static long long checked_member(const member *m)
{
    long long id_sum = 0;
    for (long long i = 0; i < m->degree; i++) {
        CHECK(m->edges[i]->target->id == m->edges[i]->target_id);
        id_sum += m->edges[i]->target_id;
    }
    CHECK(id_sum % ID_MODULUS == m->id_sum);
    return id_sum + checked_length(m->profile, m->id);
}

int main(int argc, char **argv)
{
    size_t n = number_argument(argc, argv, 1, 150000, OPERATIONS_PER_STEP);
    size_t steps = n * OPERATIONS_PER_MEMBER / OPERATIONS_PER_STEP;
    long long checksum = 0;
    heap_init();
    float *us = new_samples(steps);
    member **members = ALLOC(n * sizeof *members);
    CHECK(members);
    for (size_t i = 0; i < n; i++) {
        member *m = ALLOC(sizeof *m);
        CHECK(m);
        m->id = i;
        rewrite_profile(m);
        STORE(&members[i], m);
    }
    for (size_t i = 0; i < n; i++)
        for (long long k = mixed_length(&seed, USUAL_DEGREE / 2, 9); k > 0; k--)
            follow(members[i], members[skewed_random(&seed, n)]);

    int64_t start = now_ns(), last = start;
    for (size_t i = 0; i < steps; i++) {
        for (int j = 0; j < OPERATIONS_PER_STEP; j++)
            checksum += operate(members, n);
        us[i] = lap_us(&last);
    }

    for (size_t i = 0; i < n; i++) {
        checksum += checked_member(members[i]);
        POLL();
    }
    printf("workload=graph members=%zu checksum=%lld wall_ms=%.1f", n, checksum,
           (last - start) / 1e6);
    print_latency(us, steps);
}
