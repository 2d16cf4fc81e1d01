#pragma once

#include <memory>
#include <optional>

#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/core/detail/tape/cell_map.hpp"
#include "ebb/core/detail/tape/track.hpp"

namespace ebb::detail {

class Branch;

/// A position on a tape.
struct Mark {
    std::size_t entry = 0;
    Slot scalar = 1, variable = 1;
};

/// The adjoints that a sweep leaves at a call's inputs.
class Adjoints {
public:
    /// The gradient in an input of the call: zeros if the output did not depend on it.
    Real of_scalar(Slot input) const;
    Tensor of_tensor(Slot input) const;

    /// Whether the output depended on an input of the call.
    bool reached(const Operand& input) const;

    /// Makes `fresh` the gradient of a cell that the call watched.
    void fill(const Cell& watched, Cell& fresh) const;

private:
    friend class Branch;
    friend class Call;
    friend class Sweep;
    explicit Adjoints(const Call& call) : call_(&call) {}

    struct FreeBlock {
        std::size_t bytes;
        void operator()(double* block) const { pool_free(block, bytes); }
    };

    double& plain(std::size_t slot) const { return plain_[slot * stride_]; }

    const Call* call_;
    double* plain_ = nullptr;   ///< The scalars, in a first-order sweep...
    PoolVector<Real> tracked_;  ///< ...or else.
    std::size_t stride_ = 1;    ///< Sweeps that run together interleave their scalars, in a block that none owns.
    std::unique_ptr<double[], FreeBlock> block_{nullptr, FreeBlock{0}};
    PoolVector<std::optional<Tensor>> tensors_;
};

/// One gradient call: watch the inputs, run the function, `finish`, then sweep. The outermost call on a thread owns a
/// tape; calls inside it record onto the same one, and so are differentiated with everything else.
class Call : public Pooled {
public:
    /// `name` is the public function, for errors.
    explicit Call(const char* name);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();

    /// Gives back the value as an input of this call. Throws for a tensor that is not f32 or f64.
    Real watch(const Real& x);
    Tensor watch(const Tensor& x);

    /// Makes every read of the cell on this thread count, unless it is frozen.
    void watch(Cell& cell);

    const char* name() const { return name_; }

    /// Counts this call and those around it. No derivative of what it records has a higher order.
    int depth() const { return outer_ == nullptr ? 1 : 1 + outer_->depth(); }

    /// Ends the recording, with `output` as what is differentiated. Returns it as the enclosing call, if any, sees it.
    Real finish(const Real& output);
    Tensor finish(const Tensor& output);

    /// Sweeps a scalar output once, freeing the tape on the way. Throws if it reaches none of the watched cells.
    Adjoints gradient();

    /// Sweeps from an adjoint of the output, any number of times. Throws unless it has the output's shape and dtype.
    Adjoints pull_back(const Real& seed) const;
    Adjoints pull_back(const Tensor& seed) const;

    /// Sweeps from each unit adjoint of a tensor output, in the order of its elements, and shows `take` what each left.
    void pull_back_basis(FunctionRef<void(const Adjoints&)> take) const;

    /// The number in `x`, a result of this call. Throws if that would drop its dependence on an enclosing call.
    double plain(const Real& x) const;

    /// Notes a read of `cell`, and gives the id that it has under this call and those around it, or 0.
    Id id_of(const Cell& cell);

    /// Whether this call, or one around it, differentiates the cell, or the cell that has this origin.
    bool differentiates(const Cell& cell) const;
    bool differentiates(Id origin) const;

    /// `note_untracked`, for this call and those around it.
    void note_untracked(Id id);

    /// Makes it an error to use a value with an id in [first, last): those of a checkpoint's first run.
    void forbid(Id first, Id last);

    /// Whether the function left a watched cell unread, and did something else that may show this to be a mistake.
    bool has_suspect_cells() const {
        return unread_ != 0 && (unread_ == differentiated_ || missed_a_param_ || !origins_used_.empty());
    }
    bool left_unread(const Cell& cell) const;
    /// Whether the function used a constant that was computed from `cell` before the call.
    bool used_value_of(const Cell& cell) const;
    /// Whether the function read a trainable cell that no call tracks.
    bool missed_a_param() const { return missed_a_param_; }
    /// Throws if the function read none of the cells that are differentiated.
    void require_a_read() const;

    /// Whether `variable` was made before this call began.
    bool predates(Slot variable) const { return variable < begin_.variable; }
    /// Whether this call runs on a branch, and `variable` its trunk's.
    bool shares_with_branches(Slot variable) const;
    /// A variable as the tape that made it has it. A branch works on copies of its trunk's.
    const Variable& original(Slot variable) const;

private:
    friend class Adjoints;
    friend class Branch;
    friend class Sweep;

    struct Watched {
        Slot slot;  ///< 0 for a frozen cell.
        bool unread;
    };

    explicit Call(Branch& branch);

    [[noreturn]] void reaches_no_parameter() const;
    void end_recording() noexcept;
    bool depends_on_outer(const Operand& result) const;
    bool is_mostly_scalar() const;
    template <class Value>
    Value finish_with(const Value& output);
    template <class Value>
    Adjoints sweep(const Value& seed, bool last) const;

    const char* name_;
    Call* outer_;
    Branch* branch_ = nullptr;  ///< If this call is one, what it knows of cells is its trunk's to say.
    Recorder before_;
    bool recording_ = true;
    bool missed_a_param_ = false;
    bool entangled_ = false;           ///< The output depends on an enclosing call.
    bool has_constant_input_ = false;  ///< One that no enclosing call tracks.
    std::shared_ptr<Tape> tape_;
    Mark begin_, end_;
    std::size_t first_op_ = 0;  ///< The entry after those that link the inputs to an enclosing call.
    CellMap<Watched> cells_;
    Slot differentiated_ = 0, unread_ = 0;  ///< Counts of cells.
    PoolVector<Id> origins_used_;
    PoolVector<std::pair<Id, Id>> forbidden_;
    Operand output_;
    Shape output_shape_;
    DType output_dtype_ = f64;
};

}  // namespace ebb::detail
