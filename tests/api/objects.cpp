// What the C++ layer promises beyond its page's example. Prints one word for each promise kept.
#include <jackdaw.hpp>

#include <cstdio>
#include <cstring>
#include <vector>

enum { COUNT = 10000 };

struct text {
    explicit text(char first)
    {
        letters[0] = first;
    }
    char letters[48];
};

[[gnu::noinline]] static text *create(jd_thread *self)
{
    return new (jd_alloc(self, JD_CONSERVATIVE, sizeof(text))) text('a');
}

// An optimiser may drop stores that come before a constructor.
static bool stays_zeroed(jd_thread *self)
{
    for (int i = 0; i < COUNT; i++)
        jd_keep_alive(std::memset(jd_alloc(self, JD_DATA, sizeof(text)), 1, sizeof(text)));
    jd_collect(self);
    for (int i = 0; i < COUNT; i++)
        if (create(self)->letters[40] != 0)
            return false;
    return true;
}

static bool vectors_move_in_a_container(jd_thread *self)
{
    std::vector<jd::vector<text>> rows;
    for (char letter = 'a'; letter <= 'z'; letter++)
        rows.emplace_back(self).push_back(self, jd::make<text>(self, letter));
    rows.erase(rows.begin());
    jd_collect(self);
    for (int i = 0; i < COUNT; i++)
        jd_keep_alive(jd::make<text>(self, '?'));
    char letter = 'b';
    for (const jd::vector<text> &row : rows)
        if (row.size() != 1 || row[0]->letters[0] != letter++)
            return false;
    return rows.size() == 25;
}

static_assert(!std::is_move_constructible_v<jd::array<text>>, "that would skip the barrier");
static_assert(!std::is_move_assignable_v<jd::array<text>>, "so would that");

int main()
{
    jd::heap heap;
    jd::thread self(heap);
    std::puts(stays_zeroed(self) ? "zeroed" : "-");
    std::puts(vectors_move_in_a_container(self) ? "moves" : "-");
}
