/* The state word: every transition from every valid word, for small pools and the largest. */
#include "concurrent.h"

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition))                                                                          \
            ck_abort_msg("from word %#x: %s", word.bits, #condition);                              \
    } while (0)

static const unsigned counts[] = {0, 1, 2, 3, 4, 254, 255};

static bool parked(jdi_word word)
{
    return word.state == JDI_NURSERY_COLLECTION && jdi_word_active(word) == 0;
}

static bool valid(jdi_word word)
{
    unsigned active = jdi_word_active(word);
    if (active > word.workers || (word.lent && !word.post_done))
        return false;
    if (word.state == JDI_NURSERY_COLLECTION)
        return word.post_done == (active > 0) && !word.shutdown;
    if (word.post_done || (word.shutdown && active != word.workers))
        return false;
    if (word.state == JDI_WORKING)
        return active > 0;
    return word.state == JDI_NOT_WORKING && active == 0 && !word.post_join;
}

/* What every step owes: a valid word, a token for each post, and no waiter forgotten. */
static struct jdi_step checked(jdi_word word, struct jdi_step step, unsigned tokens_taken)
{
    EXPECT(valid(step.word));
    EXPECT(step.word.num_posted + tokens_taken == word.num_posted + step.posts);
    EXPECT(step.post_done == (word.post_done && !step.word.post_done));
    EXPECT(step.broadcast == (word.post_join && step.word.state == JDI_NOT_WORKING));
    EXPECT(step.broadcast || step.word.post_join >= word.post_join);
    EXPECT(step.word.shutdown >= word.shutdown);
    EXPECT(!step.word.lent || step.word.state == JDI_NURSERY_COLLECTION);
    return step;
}

static void check_produce(jdi_word word, unsigned count)
{
    for (unsigned most = 1; count > 0 && most <= 255; most = 2 * most + 1) {
        struct jdi_step step = checked(word, jdi_word_produce(word, count, most), 0);
        unsigned active = jdi_word_active(word), limit = JDI_MIN(most, (unsigned)word.workers);
        EXPECT(step.word.work_enqueued && step.word.num_awake == word.num_awake);
        if (word.state == JDI_NURSERY_COLLECTION || word.workers == 0 || word.shutdown) {
            EXPECT(step.word.state == word.state && step.posts == 0);
        } else {
            EXPECT(step.word.state == JDI_WORKING);
            EXPECT(active + step.posts == JDI_MAX(active, JDI_MIN(active + count, limit)));
        }
    }
}

static void check_wake_and_retract(jdi_word word, unsigned count)
{
    if (count > 0 || word.num_posted == 0)
        return;
    struct jdi_step step = checked(word, jdi_word_wake(word), 1);
    EXPECT(step.word.num_awake == word.num_awake + 1 && step.word.lent == word.lent);
    if (word.state != JDI_NURSERY_COLLECTION)
        return;
    step = checked(word, jdi_word_retract(word), 1);
    EXPECT(step.word.state == word.state && step.word.num_awake == word.num_awake);
}

static void check_sleep(jdi_word word, unsigned count)
{
    if (count > 0 || word.num_awake == 0)
        return;
    struct jdi_step step = checked(word, jdi_word_sleep(word), 0);
    EXPECT(step.look_again == (word.state == JDI_WORKING && word.work_enqueued && !word.shutdown));
    EXPECT(step.word.num_awake == word.num_awake - !step.look_again);
    EXPECT(step.word.work_enqueued == (word.work_enqueued && !step.look_again));
    EXPECT(step.word.workers == word.workers - word.shutdown);
    EXPECT((step.word.state == JDI_NURSERY_COLLECTION) == (word.state == JDI_NURSERY_COLLECTION));
}

/* Unless a requester waits for it, it stays in the sum, and work_enqueued stays for its return. */
static void check_step_aside(jdi_word word, unsigned count)
{
    if (count > 0 || word.num_awake == 0)
        return;
    struct jdi_step step = checked(word, jdi_word_step_aside(word), 0);
    EXPECT(step.word.num_awake == word.num_awake - 1 && !step.look_again);
    EXPECT(step.posts == (word.state == JDI_WORKING));
    EXPECT(step.word.state == word.state && step.word.workers == word.workers);
    EXPECT(step.word.work_enqueued == word.work_enqueued);
}

static void check_park(jdi_word word, unsigned count)
{
    if (count > 0 || word.state == JDI_NURSERY_COLLECTION || word.shutdown)
        return;
    struct jdi_step step = checked(word, jdi_word_park(word), 0);
    EXPECT(step.word.state == JDI_NURSERY_COLLECTION && !step.word.lent);
    EXPECT(step.wait == (jdi_word_active(word) > 0));
    EXPECT(step.word.work_enqueued == word.work_enqueued);
}

static void check_lend(jdi_word word, unsigned count)
{
    if (!parked(word))
        return;
    struct jdi_step step = checked(word, jdi_word_lend(word, count), 0);
    EXPECT(step.posts == JDI_MIN(count, (unsigned)word.workers) && step.word.state == word.state);
    EXPECT(step.wait == (step.posts > 0) && step.word.lent == step.wait);
}

static void check_unpark(jdi_word word, unsigned most)
{
    for (int pending = 0; parked(word) && most > 0 && pending <= 1; pending++) {
        struct jdi_step step = checked(word, jdi_word_unpark(word, pending, most), 0);
        unsigned wanted = pending || word.work_enqueued ? most : 0;
        EXPECT(step.posts == JDI_MIN(wanted, (unsigned)word.workers));
        EXPECT(step.word.state == (step.posts ? JDI_WORKING : JDI_NOT_WORKING));
    }
}

static void check_set_workers(jdi_word word, unsigned count)
{
    if (word.shutdown || (count < word.workers && !parked(word)))
        return;
    struct jdi_step step = checked(word, jdi_word_set_workers(word, count), 0);
    EXPECT(step.word.workers == count && step.word.state == word.state && step.posts == 0);
}

static void check_join(jdi_word word, unsigned count)
{
    (void)count;
    struct jdi_step step = checked(word, jdi_word_join(word), 0);
    EXPECT(step.wait == (word.state != JDI_NOT_WORKING) && step.word.post_join == step.wait);
}

static void check_start_and_shutdown(jdi_word word, unsigned count)
{
    if (count > 0 || word.shutdown)
        return;
    if (word.workers < 255)
        EXPECT(checked(word, jdi_word_add_worker(word), 0).word.workers == word.workers + 1);
    if (word.state != JDI_NURSERY_COLLECTION)
        EXPECT(checked(word, jdi_word_shutdown(word), 0).word.shutdown);
}

static void (*const checks[])(jdi_word, unsigned) = {
    check_produce, check_wake_and_retract,
    check_sleep,   check_step_aside,
    check_park,    check_lend,
    check_unpark,  check_set_workers,
    check_join,    check_start_and_shutdown,
};

/* Takes the next digit of a number in mixed radix. */
static unsigned digit(unsigned *number, unsigned radix)
{
    unsigned low = *number % radix;
    *number /= radix;
    return low;
}

START_TEST(every_transition_from_every_word)
{
    unsigned words = 0;
    for (unsigned number = 0;; number++) {
        unsigned rest = number;
        jdi_word word = {0};
        word.state = digit(&rest, 3);
        word.workers = counts[digit(&rest, LENGTH(counts))];
        word.num_awake = counts[digit(&rest, LENGTH(counts))];
        word.num_posted = counts[digit(&rest, LENGTH(counts))];
        word.post_done = digit(&rest, 2);
        word.work_enqueued = digit(&rest, 2);
        word.post_join = digit(&rest, 2);
        word.lent = digit(&rest, 2);
        word.shutdown = digit(&rest, 2);
        if (rest > 0)
            break;
        words += valid(word);
        for (size_t i = 0; valid(word) && i < LENGTH(counts); i++)
            checks[_i](word, counts[i]);
    }
    ck_assert_uint_gt(words, 1000);
}
END_TEST

START_TEST(zero_is_a_pool_at_rest)
{
    ck_assert_uint_eq(sizeof(jdi_word), sizeof(unsigned));
    ck_assert(valid((jdi_word){0}));
    ck_assert(!jdi_word_join((jdi_word){0}).wait);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("state");
    TCase *tcase = add_case(suite, "word");
    tcase_add_loop_test(tcase, every_transition_from_every_word, 0, LENGTH(checks));
    tcase_add_test(tcase, zero_is_a_pool_at_rest);
    return suite;
}
