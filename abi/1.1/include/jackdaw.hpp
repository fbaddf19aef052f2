// Jackdaw for C++17: scopes, a field that carries the write barrier, and growable arrays.
//
//                     one pointer    many
//   in an object      jd::field      jd::array     (on a stack too)
//   anywhere else     jd::handle     jd::vector    (globals, new, standard containers)
//
// The collector does not look into memory from malloc or new, so a std::vector of plain pointers
// keeps nothing alive. Running out of memory throws std::bad_alloc.
#ifndef JACKDAW_HPP
#define JACKDAW_HPP

#include <jackdaw.h>

#include <new>
#include <stdexcept>
#include <type_traits>
#include <utility>

namespace jd
{

class heap
{
  public:
    explicit heap(const char *options = nullptr) : heap_(jd_heap_create(options))
    {
        if (!heap_)
            throw std::runtime_error(jd_last_error());
    }
    heap(const heap &) = delete;
    heap &operator=(const heap &) = delete;
    ~heap()
    {
        jd_heap_destroy(heap_);
    }
    operator jd_heap *() const
    {
        return heap_;
    }

  private:
    jd_heap *heap_;
};

// Attaches the calling thread for a scope.
class thread
{
  public:
    explicit thread(jd_heap *to) : thread_(jd_thread_attach(to))
    {
        if (!thread_)
            throw std::runtime_error(jd_last_error());
    }
    thread(const thread &) = delete;
    thread &operator=(const thread &) = delete;
    ~thread()
    {
        jd_thread_detach(thread_);
    }
    operator jd_thread *() const
    {
        return thread_;
    }

  private:
    jd_thread *thread_;
};

// Enters a jd_thread that was left, for a scope.
class entry
{
  public:
    explicit entry(jd_thread *left) : thread_(left)
    {
        if (jd_enter(thread_) != 0)
            throw std::runtime_error(jd_last_error());
    }
    entry(const entry &) = delete;
    entry &operator=(const entry &) = delete;
    ~entry()
    {
        jd_leave(thread_);
    }

  private:
    jd_thread *thread_;
};

namespace detail
{

template <class T> T *or_throw(T *result)
{
    if (!result)
        throw std::bad_alloc();
    return result;
}

inline void *untyped(const void *pointer)
{
    return const_cast<void *>(pointer);
}

} // namespace detail

// A new object that is scanned conservatively. It keeps its pointers in fields and arrays.
template <class T, class... Arguments> T *make(jd_thread *self, Arguments &&...arguments)
{
    static_assert(std::is_trivially_destructible_v<T>, "the collector runs no destructor");
    static_assert(alignof(T) <= 16, "objects are aligned to 16 bytes");
    void *memory = detail::or_throw(jd_alloc(self, JD_CONSERVATIVE, sizeof(T)));
    return ::new (memory) T(std::forward<Arguments>(arguments)...);
}

// A pointer in an object. It cannot be copied or assigned, since that would skip the barrier.
template <class T> class field
{
  public:
    field() = default;
    field(jd_thread *self, T *value)
    {
        set(self, value);
    }
    field(const field &) = delete;
    field &operator=(const field &) = delete;

    void set(jd_thread *self, T *value)
    {
        jd_store(self, &pointer_, detail::untyped(value));
    }
    T *get() const
    {
        return pointer_;
    }
    operator T *() const
    {
        return pointer_;
    }
    T *operator->() const
    {
        return pointer_;
    }

  private:
    T *pointer_ = nullptr;
};

// A root. It is used and destroyed in the jd_thread that made it, before that detaches. One that
// was moved from can only be assigned to or destroyed.
template <class T> class handle
{
  public:
    explicit handle(jd_thread *self, T *value = nullptr)
        : thread_(self), root_(detail::or_throw(jd_handle_new(self, jd_base(self, value)))),
          pointer_(value)
    {
    }
    handle(handle &&other) noexcept
    {
        swap(other);
    }
    handle &operator=(handle &&other) noexcept
    {
        handle(std::move(other)).swap(*this);
        return *this;
    }
    ~handle()
    {
        if (root_)
            jd_handle_free(thread_, root_);
    }

    void set(jd_thread *self, T *value)
    {
        jd_handle_set(self, root_, jd_base(self, value)); // a base class may lie inside its object
        pointer_ = value;
    }
    T *get() const
    {
        return pointer_;
    }
    operator T *() const
    {
        return pointer_;
    }
    T *operator->() const
    {
        return pointer_;
    }

  private:
    void swap(handle &other) noexcept
    {
        std::swap(thread_, other.thread_);
        std::swap(root_, other.root_);
        std::swap(pointer_, other.pointer_);
    }

    jd_thread *thread_ = nullptr;
    jd_handle *root_ = nullptr;
    T *pointer_ = nullptr;
};

namespace detail
{

// The elements lie in an object of their own, which a Holder keeps. Growing is a safepoint.
template <class T, template <class> class Holder> class growable
{
  public:
    explicit growable(jd_thread *self) : items_(self, nullptr)
    {
    }
    growable(const growable &) = delete;
    growable &operator=(const growable &) = delete;
    growable(growable &&) = default; // like the Holder: a vector moves, and an array does not
    growable &operator=(growable &&) = default;

    size_t size() const
    {
        return size_;
    }
    bool empty() const
    {
        return size_ == 0;
    }
    T *const *begin() const
    {
        return items_.get();
    }
    T *const *end() const
    {
        return items_.get() + size_;
    }

    // These three throw std::out_of_range.
    T *operator[](size_t index) const
    {
        return *slot(index);
    }
    void set(jd_thread *self, size_t index, T *value)
    {
        jd_store(self, slot(index), untyped(value));
    }
    void pop_back(jd_thread *self)
    {
        set(self, size_ - 1, nullptr);
        size_--;
    }

    void push_back(jd_thread *self, T *value)
    {
        if (size_ == capacity_)
            reserve(self, capacity_ ? 2 * capacity_ : 4);
        set(self, size_++, value);
    }

    void reserve(jd_thread *self, size_t capacity)
    {
        if (capacity <= capacity_)
            return;
        if (capacity >= SIZE_MAX / sizeof(T *))
            throw std::bad_alloc();
        // One more, so that end() points into the object.
        size_t bytes = (capacity + 1) * sizeof(T *);
        void *larger = or_throw(capacity_ ? jd_grow(self, items_.get(), bytes)
                                          : jd_alloc(self, JD_CONSERVATIVE, bytes));
        items_.set(self, static_cast<T **>(larger));
        capacity_ = capacity;
    }

  private:
    T **slot(size_t index) const
    {
        if (index >= size_)
            throw std::out_of_range("jackdaw: the index is past the array's end");
        return items_.get() + index;
    }

    Holder<T *> items_;
    size_t size_ = 0, capacity_ = 0;
};

} // namespace detail

template <class T> using array = detail::growable<T, field>;
template <class T> using vector = detail::growable<T, handle>;

} // namespace jd

#endif
