#pragma once

// The part of the tape that is inlined into users' loops. docs/architecture.md explains the whole.

#include <cstdint>

#include "ebb/core/detail/kernels/scalar_record.hpp"
#include "ebb/core/dtype.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// Names a tracked value; 0 is a constant. Ids are never reused, so one that outlives its call is seen to be dead.
using Id = std::uint64_t;

inline constexpr Id slot_limit = Id{1} << 31;

/// Lower ids are constants. One other than 0 is an *origin*: it names a `Param` from which the constant was computed
/// outside any gradient call, so that a call can tell when it is being handed a stale forward pass.
inline constexpr Id first_tape_id = Id{1} << 31;

inline bool is_origin(Id id) { return id != 0 && id < first_tape_id; }

/// Marks a `Real` made under a nested gradient, whose arithmetic must be recorded with its second derivatives.
inline constexpr Id nested_bit = Id{1} << 63;

/// How a `Real` depends on the tape: its derivative in the value named `id` is `scale`. A step with one tracked
/// operand only changes the scale, and records nothing.
struct Link {
    double scale = 0;
    Id id = 0;
};

struct ElementTable;
struct Node;

/// Where the tape has the latest elements of a tensor.
enum class Latest : unsigned char {
    in_tensor,  ///< Its adjoint stands for them all.
    in_table,   ///< Writes have gone to its table alone. They are stacked when it is next used whole.
    lost,       ///< It was made on a branch of the tape, which is gone.
};

/// What the tape knows of a tracked tensor.
struct Variable {
    Id first = 0;  ///< Of a block of scalar ids, one for each element, once one has been read and until one is written.
    ElementTable* table = nullptr;  ///< From then on the tensor is also kept as a vector of `Real`s.
    Latest latest = Latest::in_tensor;
    bool written = false;  ///< It has been changed in place.
    DType dtype = f32;
    Slot debt = 0;  ///< How many elements must be recorded singly before the next pass over all of them.
    const Node* producer = nullptr;  ///< Null for an input of a gradient call.
    Index size = 0;
    Shape shape = {};
};

class Call;

class Tape;

/// This thread's write position on the tape of its outermost gradient call.
struct Recorder {
    Id base = Id{1} << 48;  ///< No id is ever near the idle value.
    Id next_id = 0;
    ScalarRecord* next = nullptr;
    ScalarRecord* limit = nullptr;
    Variable* variables = nullptr;
    Id nested = 0;  ///< `nested_bit` under a nested gradient.
    Tape* tape = nullptr;
    Call* call = nullptr;  ///< The innermost call.
    Id outermost = 0;      ///< The base of the first of the running calls, even if it is paused.
    Id ids_read = 0;       ///< The bitwise or of the ids whose raw numbers were read. A custom rule is checked by it.
    bool paused = false;
    bool second_order = false;  ///< Exactly two calls are running, so nobody can ask for a step's third derivative.
};

extern constinit thread_local Recorder recorder;

/// `[[likely]]` is nine in ten. After a few of those, GCC sets registers aside for the other ways.
[[gnu::always_inline]] inline bool usually(bool condition) {
    return __builtin_expect_with_probability(condition, true, 0.99);
}

/// Whether `id` belongs to the running call and needs first derivatives only.
inline bool is_first_order(Id id) { return id - recorder.base < slot_limit; }

/// Whether no gradient call is running on this thread, and none is paused.
inline bool is_outside_calls() { return recorder.call == nullptr && !recorder.paused; }

/// Notes that a value is being used as a constant although it has an id. Throws if that would lose a derivative: if it
/// is live on another thread, or has come out of a checkpoint by a side door.
void note_untracked(Id id);

/// The slot of a live id, or 0 for a constant or a dead one.
[[gnu::always_inline]] inline Slot slot_of(Id id) {
    if (id == 0) return 0;
    const Id slot = (id & ~nested_bit) - recorder.base;
    if (slot < slot_limit) return static_cast<Slot>(slot);
    note_untracked(id);
    return 0;
}

[[noreturn, gnu::cold]] void rethrow_stashed_error();

/// What the rare paths of a scalar loop return instead of throwing. GCC keeps no value in a register across a call
/// that may throw and return, however rare, and that would double the cost of the loop.
template <class T>
struct Attempt {
    T result;
    bool failed;

    [[gnu::always_inline]] T get() const {
        if (failed) rethrow_stashed_error();
        return result;
    }
};

/// With a flag of its own it would come back through memory. No id has all bits set.
template <>
struct Attempt<Link> {
    Attempt(Link result, bool failed) : link_{result.scale, failed ? ~Id{0} : result.id} {}

    [[gnu::always_inline]] Link get() const {
        if (link_.id == ~Id{0}) rethrow_stashed_error();
        return link_;
    }

private:
    Link link_;
};

[[gnu::cold]] Attempt<ScalarRecord*> start_record_chunk() noexcept;

[[gnu::always_inline]] inline Id push_record(const ScalarRecord& record) {
    ScalarRecord* place = recorder.next;
    if (place == recorder.limit) place = start_record_chunk().get();
    *place = record;
    recorder.next = place + 1;
    const Id id = recorder.next_id++;
    if (!is_first_order(id)) __builtin_unreachable();  // which spares the next step its test
    return id;
}

/// Stops recording on this thread while it lives: every value acts as a constant.
class Pause {
public:
    Pause() : saved_(recorder) { recorder = {.outermost = saved_.outermost, .paused = true}; }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() { recorder = saved_; }

private:
    Recorder saved_;
};

}  // namespace ebb::detail
