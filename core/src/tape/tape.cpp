#include "tape/tape.hpp"

#include <algorithm>
#include <exception>

#include "tape/attempt.hpp"
#include "tape/lane.hpp"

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
    entries_.reserve(32);
    variables_.reserve(32);
    variables_.emplace_back();  // slot 0, the constants'
    lane_ = &open_lane();
    base_ = lane_->next;
    recorder = {.base = base_, .next_id = base_ + 1, .variables = variables_.data(), .tape = this};
}

Tape::~Tape() {
    for (const Entry& entry : entries_) {
        if (entry.node != nullptr) drop_rule(*entry.node);
    }
}

void Tape::stop_recording() noexcept { close_lane(*lane_, std::max<Id>(next_slot(), variables_.size())); }

void Tape::close_run(Node* node) {
    const auto count = static_cast<Slot>(recorder.next - run_);
    if (count != 0 || node != nullptr) entries_.emplace_back() = {run_, next_slot() - count, count, node};
    run_ = recorder.next;
}

Mark Tape::mark() {
    close_run(nullptr);
    return {entries_.size(), next_slot(), static_cast<Slot>(variables_.size())};
}

void* Tape::allocate(std::size_t bytes) {
    bytes = (bytes + alignof(double) - 1) & -alignof(double);
    if (bytes > room_.size()) room_ = node_blocks_.add(bytes);
    return std::exchange(room_, room_.subspan(bytes)).data();
}

Node* Tape::add_node(const char* name, Node::Kind kind, std::span<const Operand> operands) {
    void* place = allocate(sizeof(Node) + operands.size_bytes());
    auto* kept = reinterpret_cast<Operand*>(static_cast<Node*>(place) + 1);
    // Field by field: the caller has just stored them that way, and a wider load would stall.
    for (std::size_t k = 0; k < operands.size(); ++k) {
        ::new (kept + k) Operand{operands[k].slot, operands[k].scalar, operands[k].scale};
    }
    auto* node = ::new (place) Node{.name = name, .kind = kind, .operands = {kept, operands.size()}};
    close_run(node);
    return node;
}

Slot Tape::add_variable(const Tensor& like) {
    if (variables_.size() + 1 >= slot_limit) fail("gradient: one call can track at most {} tensors", slot_limit);
    Variable& variable = variables_.emplace_back();  // filled in place: copying a temporary would wait on its stores
    variable.dtype = like.dtype();
    variable.size = like.size();
    variable.shape = like.shape();
    recorder.variables = variables_.data();
    return static_cast<Slot>(variables_.size() - 1);
}

Slot Tape::add_slots(Index count) {
    require_slots(count);
    const Slot first = next_slot();
    recorder.next_id += count;
    return first;
}

void Tape::start_record_chunk() {
    require_slots(0);
    close_run(nullptr);
    const std::span<std::byte> chunk = record_blocks_.add(sizeof(ScalarRecord));
    run_ = recorder.next = reinterpret_cast<ScalarRecord*>(chunk.data());
    recorder.limit = recorder.next + chunk.size() / sizeof(ScalarRecord);
}

Attempt<ScalarRecord*> start_record_chunk() noexcept {
    return attempt([] {
        recorder.tape->start_record_chunk();
        return recorder.next;
    });
}

void stash_error() noexcept { stashed_error = std::current_exception(); }
void rethrow_stashed_error() { std::rethrow_exception(std::exchange(stashed_error, nullptr)); }

void* allocate_closure(std::size_t bytes) { return recorder.tape->allocate(bytes); }

Node* append_node(const char* name, Tensor& output, std::span<const Operand> operands) {
    const Slot slot = recorder.tape->add_variable(output);
    Node* node = recorder.tape->add_node(name, Node::Kind::tensor, operands);
    node->output = slot;
    set_id(output, recorder.base + slot);
    return node;
}

Node* append_node(const char* name, Real& output, std::span<const Operand> operands) {
    Node* node = recorder.tape->add_node(name, Node::Kind::scalar, operands);
    node->output = recorder.tape->add_slots(1);
    output = linked(value(output), {1, (recorder.base + node->output) | recorder.curved});
    return node;
}

void renew_id(Tensor& x) {
    const Operand old = operand(x);
    NewNode<Tensor>(append_node("copy", x, {&old, 1})).rule([](Backward& back, Tensor& dy) {
        back.add(0, std::move(dy));
    });
}

}  // namespace ebb::detail
