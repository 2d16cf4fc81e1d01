#pragma once

#include "ebb/core/detail/tape/call.hpp"
#include "tape/stack.hpp"

namespace ebb::detail {

struct IdRange;

/// The second derivatives of the record that has `slot`, in its operands. Only a recorded sweep reads them.
struct SecondPartials {
    Slot slot;
    double aa, ab, bb;
};

/// Pooled blocks that are freed together. They double in size, so that a short tape is small and a long one tight.
class Blocks {
public:
    Blocks() = default;
    Blocks(const Blocks&) = delete;
    Blocks& operator=(const Blocks&) = delete;
    ~Blocks();

    static constexpr std::size_t largest_bytes = 256 << 10;

    /// A new block with at least `bytes` of room.
    [[gnu::noinline]] std::span<std::byte> add(std::size_t bytes);

private:
    struct Header {
        Header* previous;
        std::size_t bytes;
    };
    Header* last_ = nullptr;
};

/// Everything that an outermost gradient call recorded, in order. It appends through this thread's `recorder`.
class Tape {
public:
    /// A run of scalar records with consecutive slots, and the node that follows it, if any.
    struct Entry {
        ScalarRecord* records;
        Slot first_slot, count;
        Node* node;
    };

    /// Becomes this thread's recording tape.
    Tape();
    /// The same as a branch of `trunk`, whose ids are live on it too. Its own go on from `fork`, the trunk's end.
    Tape(const Tape& trunk, Mark fork, Id outermost);
    Tape(const Tape&) = delete;
    Tape& operator=(const Tape&) = delete;
    ~Tape();

    /// Kills every id of the tape. The caller restores the recorder.
    void stop_recording() noexcept;

    /// The current end, after closing the run of records.
    Mark mark();

    /// The caller writes its operands.
    Node& add_node(const char* name, Node::Kind kind, std::size_t operand_count, std::size_t kept_bytes = 0);
    Slot add_variable(const Tensor& like);

    /// A table with room for `size` entries. The tape lets go of it when the recording ends.
    ElementTable* add_table(Index size);
    /// `count` scalar slots that no record fills. The run must be closed: by `mark`, or by a node.
    Slot add_slots(Index count);
    void start_record_chunk();

    /// Whether a record and its second derivatives can be added without a call.
    bool has_room_for_step() const { return recorder.next != recorder.limit && second_partials_.has_room(); }
    void make_room_for_step();
    /// It belongs to the next record.
    void add_second_partials(double aa, double ab, double bb) {
        ::new (second_partials_.push()) SecondPartials{static_cast<Slot>(recorder.next_id - base_), aa, ab, bb};
    }

    /// Says that a sweep has dropped every rule, so that none is left to look for at the end.
    void note_swept() { swept_ = true; }

    Id base() const { return base_; }
    const Entry& entry(std::size_t position) const { return entries_[position]; }
    Entry& entry(std::size_t position) { return entries_[position]; }
    const Variable& variable(Slot slot) const { return variables_[slot]; }
    const SecondPartials& second_partials(std::size_t position) const { return second_partials_[position]; }
    std::size_t second_partials_before(Slot slot) const;
    Slot next_variable() const { return static_cast<Slot>(variables_.size()); }

private:
    void close_run(Node* node);
    void add_node_block(std::size_t bytes);
    void* allocate(std::size_t bytes);

    Stack<Entry, 32> entries_;
    Stack<Variable, 32> variables_;
    Stack<SecondPartials, 1> second_partials_;
    Blocks record_blocks_, node_blocks_;
    std::byte *room_ = first_nodes_, *room_end_ = std::end(first_nodes_);
    ScalarRecord* run_ = nullptr;
    ElementTable* last_table_ = nullptr;
    IdRange* range_ = nullptr;  ///< Null for a branch.
    Id base_ = 0;
    bool swept_ = false;
    alignas(Node) std::byte first_nodes_[4096];
};

/// Frees what the node's rule saved.
inline void drop_rule(Node& node) {
    if (node.destroy != nullptr) std::exchange(node.destroy, nullptr)(node.kept());
    node.run = nullptr;
}

[[noreturn, gnu::cold]] void escaped_from_branch();

/// Gives `x` a new id, through a node that hands its adjoint on to the old one.
void renew_id(Tensor& x);

}  // namespace ebb::detail
