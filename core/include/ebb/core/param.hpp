#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "ebb/core/detail/tensor/pool.hpp"
#include "ebb/core/tensor.hpp"

namespace ebb {

namespace detail {

/// The tensor that copies of one `Param` or `State` share.
struct Cell : Pooled {
    /// References count in the low half, and running gradient calls in the high half.
    static constexpr std::uint64_t reference = 1, call = std::uint64_t{1} << 32;

    explicit Cell(Tensor initial) : tensor(std::move(initial)) {}

    void retain(std::uint64_t count) { add_references(users, count); }
    void release(std::uint64_t count) {
        if (drop_references(users, count)) destroy();
    }
    void destroy() noexcept;

    /// Throws, naming `op`, while any thread differentiates the cell.
    void require_writable(const char* op) const;

    /// The origin of what is computed from it outside gradient calls. It is given out on first use.
    Id origin() const {
        const Id known = given_origin.load(std::memory_order_relaxed);
        return known != 0 ? known : new_origin();
    }
    Id new_origin() const;

    /// The id that `tensor` is read with outside gradient calls.
    Id id_outside_calls() const {
        return trainable && !frozen && id_of(tensor) < first_tape_id ? origin() : id_of(tensor);
    }

    /// Layers write a `State` while other threads read it, so there the tensor is copied and replaced under a lock.
    Tensor snapshot() const { return is_state ? locked_snapshot() : tensor; }
    Tensor locked_snapshot() const;
    void replace(Tensor next);

    std::atomic<std::uint64_t> users{reference};
    bool is_state = false, is_mode = false;
    std::uint32_t lineage = 0;  ///< Set when an optimiser puts it in a group. Its deep copies inherit the number.
    Tensor tensor;
    bool frozen = false;
    bool unused = false;              ///< In a gradient tree: the loss did not use this parameter.
    std::atomic<bool> sparse{false};  ///< Optimisers step only the rows that its gradient has.

    bool trainable = false;           ///< It is a `Param`'s, other than a gradient or from `stop_gradient`.
    Id made_in = recorder.outermost;  ///< The gradient call that was running then, if any.
    mutable std::atomic<Id> given_origin{0};
};

class CellHandle;
inline Cell& cell_of(const CellHandle& handle);

/// The tensor in `cell`, tracked if a call on this thread differentiates it.
Tensor read_cell(const Cell& cell);

/// Whether a running call on this thread differentiates the cell that has this origin.
bool is_differentiated(Id origin);

/// What `Param` and `State` have in common: a counted reference to a cell, which reads as a tensor.
class CellHandle {
public:
    operator Tensor() const { return read_cell(*cell_); }
    /// The current value: a snapshot, which later writes to the cell do not change.
    Tensor tensor() const { return *this; }

    const Shape& shape() const { return cell_->tensor.shape(); }
    Index shape(Index axis) const { return cell_->tensor.shape(axis); }
    int rank() const { return cell_->tensor.rank(); }
    Index size() const { return cell_->tensor.size(); }
    DType dtype() const { return cell_->tensor.dtype(); }

    template <Subscript... Indices>
    Real operator()(Indices... indices) const {
        return tensor()(indices...);
    }
    Real operator[](Subscript auto i) const { return tensor()[i]; }
    template <class T = double>
    std::vector<T> to_vector() const {
        return tensor().template to_vector<T>();
    }

    /// Like `p = scatter(p, ...)` and `p = scatter_add(p, ...)`, but in place: unless a snapshot shares the elements,
    /// they cost what they touch. They throw as those do, with nothing written.
    void scatter(const Tensor& indices, const Tensor& values, Index axis = 0);
    void scatter_add(const Tensor& indices, const Tensor& values, Index axis = 0);

protected:
    explicit CellHandle(Tensor initial) : cell_(new Cell(std::move(initial))) {}
    // There is no move, so that a handle always has a cell.
    CellHandle(const CellHandle& other) noexcept : cell_(other.cell_) { cell_->retain(Cell::reference); }
    // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): it retains before it releases.
    CellHandle& operator=(const CellHandle& other) noexcept {
        other.cell_->retain(Cell::reference);
        std::exchange(cell_, other.cell_)->release(Cell::reference);
        return *this;
    }
    ~CellHandle() { cell_->release(Cell::reference); }

    void assign(const char* kind, Tensor tensor);

private:
    friend Cell& cell_of(const CellHandle& handle);
    friend void point_at(CellHandle& handle, Cell* cell);

    Cell* cell_;
};

inline Cell& cell_of(const CellHandle& handle) { return *handle.cell_; }

/// Makes `handle` take over one reference to `cell`.
inline void point_at(CellHandle& handle, Cell* cell) { std::exchange(handle.cell_, cell)->release(Cell::reference); }

/// Equal for handles that share a cell.
inline const void* identity(const CellHandle& handle) { return &cell_of(handle); }

/// Tells `watcher` of a cell in a tree that is being copied: that is how one left out of `EBB_FIELDS` is found.
void note_copy(CopyWatcher& watcher, Cell& cell);

}  // namespace detail

/// A shared cell holding a trainable f32 or f64 tensor, usable wherever a `Tensor` is.
/// Copying or assigning a `Param` shares the cell: that ties weights, and is no snapshot.
class Param : public detail::CellHandle {
public:
    /// A cell with no elements, to be assigned another `Param`.
    Param() : CellHandle(Tensor{}) {}
    /// Throws unless `initial` is f32, f64 or bf16. In bf16 it cannot be trained, and so must be frozen.
    explicit Param(Tensor initial);

    Param(const Param& other) : CellHandle(other) {
        if (auto* watcher = detail::thread_context.copy_watcher) note_copy(*watcher, cell_of(*this));
    }
    Param& operator=(const Param&) = default;

    /// Writes into the cell. Throws for another shape or dtype, while the cell is being differentiated, and inside a
    /// loss unless the cell was made there: to give one copy of a layer another value, assign it `Param{tensor}`.
    Param& operator=(Tensor tensor) {
        assign("Param", std::move(tensor));
        return *this;
    }

    /// Whether `freeze` has marked the cell.
    bool frozen() const { return cell_of(*this).frozen; }
    /// In a gradient tree: whether the loss did not use this parameter. It then reads as zeros, and is not stepped.
    bool unused() const { return cell_of(*this).unused; }
};

/// A shared cell that is saved and cast but never trained, such as a running mean. Threads may read and write it at
/// once.
class State : public detail::CellHandle {
public:
    State() : State(Tensor{}) {}
    explicit State(Tensor initial) : CellHandle(std::move(initial)) { cell_of(*this).is_state = true; }
    State(const State& other) : CellHandle(other) {
        if (auto* watcher = detail::thread_context.copy_watcher) note_copy(*watcher, cell_of(*this));
    }
    State& operator=(const State&) = default;

    /// Writes into the cell. Throws for another shape or dtype.
    State& operator=(Tensor tensor) {
        assign("State", std::move(tensor));
        return *this;
    }

    // Through a snapshot, since another thread may be writing.
    Shape shape() const { return cell_of(*this).snapshot().shape(); }
    Index shape(Index axis) const { return shape()[axis]; }
    int rank() const { return shape().rank(); }
    Index size() const { return cell_of(*this).snapshot().size(); }
    DType dtype() const { return cell_of(*this).snapshot().dtype(); }
};

/// The `State` that `train_mode` and `eval_mode` switch. It starts in train mode.
class Mode : public State {
public:
    Mode();

    bool training() const {
        if (detail::is_outside_calls()) return *detail::in<bool>(cell_of(*this).tensor);
        return *detail::in<bool>(tensor());
    }
    void set_training(bool on);
};

/// `p -= 0.1 * gradient` and the like write into the cell.
Param& operator+=(Param& p, const Tensor& other);
Param& operator-=(Param& p, const Tensor& other);
Param& operator*=(Param& p, const Tensor& other);
Param& operator/=(Param& p, const Tensor& other);
Param& operator+=(Param& p, const Real& other);
Param& operator-=(Param& p, const Real& other);
Param& operator*=(Param& p, const Real& other);
Param& operator/=(Param& p, const Real& other);

/// Whether two `Param`s or `State`s are tied.
inline bool same_cell(const detail::CellHandle& a, const detail::CellHandle& b) { return identity(a) == identity(b); }

}  // namespace ebb

template <>
struct fmt::formatter<ebb::Param> : ebb::detail::StringFormatter<ebb::Tensor> {};
template <>
struct fmt::formatter<ebb::State> : ebb::detail::StringFormatter<ebb::Tensor> {};
