#include "tape/tape.hpp"

#include <algorithm>
#include <exception>

#include "tape/attempt.hpp"
#include "tape/id_range.hpp"

namespace ebb::detail {

constinit thread_local Recorder recorder;

namespace {

thread_local std::exception_ptr stashed_error;

Slot next_slot() { return static_cast<Slot>(recorder.next_id - recorder.base); }

/// The inlined append does not check the limit, so a whole chunk of records is kept clear of it.
void require_slots(Index count) {
    if (next_slot() + static_cast<Id>(count) + Blocks::largest_bytes >= slot_limit) {
        fail("gradient: one call can track at most {} scalars; use tensor ops or checkpoint", slot_limit);
    }
}

}  // namespace

Blocks::~Blocks() {
    while (last_ != nullptr) {
        const Header header = *last_;
        pool_free(std::exchange(last_, header.previous), header.bytes);
    }
}

std::span<std::byte> Blocks::add(std::size_t bytes) {
    const std::size_t doubled = last_ == nullptr ? 4096 : std::min(2 * last_->bytes, largest_bytes);
    const std::size_t size = std::max(doubled, bytes + sizeof(Header));
    last_ = ::new (pool_allocate(size)) Header{last_, size};
    return {reinterpret_cast<std::byte*>(last_ + 1), size - sizeof(Header)};
}

Tape::Tape() {
    ::new (variables_.push()) Variable{};  // slot 0, the constants'
    range_ = &open_id_range();
    base_ = range_->next;
    const Id outermost = recorder.outermost != 0 ? recorder.outermost : base_;
    recorder = {
        .base = base_, .next_id = base_ + 1, .variables = variables_.begin(), .tape = this, .outermost = outermost};
}

Tape::Tape(const Tape& trunk, Mark fork, Id outermost) : base_(trunk.base_) {
    for (Slot slot = 0; slot < fork.variable; ++slot) ::new (variables_.push()) Variable(trunk.variables_[slot]);
    recorder = {.base = base_,
                .next_id = base_ + fork.scalar,
                .variables = variables_.begin(),
                .tape = this,
                .outermost = outermost};
}

Tape::~Tape() {
    if (swept_) return;
    for (const Entry& entry : entries_) {
        if (entry.node != nullptr) drop_rule(*entry.node);
    }
}

void Tape::stop_recording() noexcept {
    while (last_table_ != nullptr) {
        last_table_->writer.store(0, std::memory_order_relaxed);  // other branches have the same base
        release(std::exchange(last_table_, last_table_->earlier));
    }
    if (range_ != nullptr) close_id_range(*range_, std::max<Id>(next_slot(), variables_.size()));
}

void Tape::close_run(Node* node) {
    if (recorder.next != run_) [[unlikely]] {
        const auto count = static_cast<Slot>(recorder.next - run_);
        ::new (entries_.push()) Entry{run_, next_slot() - count, count, node};
        run_ = recorder.next;
    } else if (node != nullptr) {
        ::new (entries_.push()) Entry{nullptr, 0, 0, node};
    }
}

Mark Tape::mark() {
    close_run(nullptr);
    return {entries_.size(), next_slot(), static_cast<Slot>(variables_.size())};
}

[[gnu::noinline]] void Tape::add_node_block(std::size_t bytes) {
    const std::span<std::byte> block = node_blocks_.add(bytes);
    room_ = block.data();
    room_end_ = room_ + block.size();
}

void* Tape::allocate(std::size_t bytes) {
    bytes = (bytes + alignof(Node) - 1) & -alignof(Node);
    if (bytes > static_cast<std::size_t>(room_end_ - room_)) add_node_block(bytes);
    return std::exchange(room_, room_ + bytes);
}

Node& Tape::add_node(const char* name, Node::Kind kind, std::size_t operand_count, std::size_t kept_bytes) {
    void* room = allocate(sizeof(Node) + operand_count * sizeof(Operand) + kept_bytes);
    auto* node = ::new (room) Node{.name = name, .operand_count = operand_count, .kind = kind};
    close_run(node);
    return *node;
}

Slot Tape::add_variable(const Tensor& like) {
    if (variables_.size() + 1 >= slot_limit) fail("gradient: one call can track at most {} tensors", slot_limit);
    ::new (variables_.push()) Variable{.dtype = like.dtype(), .size = like.size(), .shape = like.shape()};
    recorder.variables = variables_.begin();
    return static_cast<Slot>(variables_.size() - 1);
}

ElementTable* Tape::add_table(Index size) {
    const std::size_t bytes = sizeof(ElementTable) + static_cast<std::size_t>(size) * sizeof(Real);
    return last_table_ = ::new (pool_allocate(bytes)) ElementTable{.bytes = bytes, .earlier = last_table_};
}

Slot Tape::add_slots(Index count) {
    require_slots(count);
    const Slot first = next_slot();
    recorder.next_id += count;
    return first;
}

std::size_t Tape::second_partials_before(Slot slot) const {
    const auto is_earlier = [=](const SecondPartials& second_partials) { return second_partials.slot < slot; };
    return std::partition_point(second_partials_.begin(), second_partials_.end(), is_earlier) -
           second_partials_.begin();
}

void Tape::start_record_chunk() {
    require_slots(0);
    close_run(nullptr);
    const std::span<std::byte> chunk = record_blocks_.add(sizeof(ScalarRecord));
    run_ = recorder.next = reinterpret_cast<ScalarRecord*>(chunk.data());
    recorder.limit = recorder.next + chunk.size() / sizeof(ScalarRecord);
}

void Tape::make_room_for_step() {
    if (recorder.next == recorder.limit) start_record_chunk();
    second_partials_.make_room();
}

Attempt<ScalarRecord*> start_record_chunk() noexcept {
    return attempt([] {
        recorder.tape->start_record_chunk();
        return recorder.next;
    });
}

void stash_error() noexcept { stashed_error = std::current_exception(); }
void rethrow_stashed_error() { std::rethrow_exception(std::exchange(stashed_error, nullptr)); }

[[gnu::flatten, gnu::noinline]] Node& open_node(const char* name, Tensor& output, std::size_t operand_count,
                                                std::size_t kept_bytes) {
    Tape& tape = *recorder.tape;
    const Slot slot = tape.add_variable(output);
    Node& node = tape.add_node(name, Node::Kind::tensor, operand_count, kept_bytes);
    node.output = slot;
    recorder.variables[slot].producer = &node;
    set_id(output, recorder.base + slot);
    return node;
}

[[gnu::flatten, gnu::noinline]] Node& open_node(const char* name, Real& output, std::size_t operand_count,
                                                std::size_t kept_bytes) {
    Node& node = recorder.tape->add_node(name, Node::Kind::scalar, operand_count, kept_bytes);
    node.output = recorder.tape->add_slots(1);
    output = linked(primal(output), {1, (recorder.base + node.output) | recorder.nested});
    return node;
}

void renew_id(Tensor& x) { record("copy", x, std::array{operand(x)}, HandOn{}); }

}  // namespace ebb::detail
