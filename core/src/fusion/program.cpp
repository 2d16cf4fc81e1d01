// From an expression to a program: write out every step, forward and backward, each into a value of its own; drop the
// dead ones; then give the values tiles by their lifetimes.

#include "fusion/program.hpp"
#include "kernels/reductions/reduce.hpp"

#include <algorithm>

namespace ebb::detail {
namespace {

using Step = Program::Step;
using Kind = Step::Kind;
constexpr int absent = Expression::absent;

class Writer {
public:
    Writer(const Expression& expression, Program& program) : terms_(expression.terms), program_(program) {
        for (int i = 0; i < program.terms; ++i) {
            if (terms_[i].written) program.results.push_back(i);
        }
        whole_results_ = program.results.size();
        for_each_partial([&](int, int, int operand) {
            if (terms_[operand].coverage != Coverage::whole) program.results.push_back(operand);
        });
        places_ = program.first_tile();
    }

    /// Returns how many places the steps name.
    int write() {
        for (int i = 0; i < program_.terms; ++i) values_.push_back(write_value(i));
        const std::vector<int> sources = program_.sums ? write_sum_and_adjoints() : values_;
        for (std::size_t i = 0; i < whole_results_; ++i) write_result(i, sources[program_.results[i]]);
        return places_;
    }

private:
    /// Calls `visit(op, k, its operand k)` for each operand that is differentiated, from the root down.
    template <class Visit>
    void for_each_partial(Visit visit) const {
        for (int i = program_.terms; i-- > 0;) {
            for (const int k : {0, 1}) {
                if (terms_[i].differentiated[k]) visit(i, k, terms_[i].operands[k]);
            }
        }
    }

    /// Adds a step that makes a new value, and returns its place.
    int add(std::vector<Step>& list, Kind kind, DType dtype, int a = absent, int b = absent, int c = absent) {
        list.push_back({kind, dtype, places_, {a, b, c, absent, absent}});
        return places_++;
    }

    int write_op(ElementOp op, int a, int b = absent, int c = absent) {
        const int place = add(program_.steps, Kind::op, op.to, a, b, c);
        program_.steps.back().op = op;
        return place;
    }

    void write_result(std::size_t number, int source) {
        program_.steps.push_back({Kind::copy,
                                  terms_[program_.results[number]].dtype,
                                  program_.terms + static_cast<int>(number),
                                  {source, absent, absent, absent, absent}});
    }

    int operand_value(int i, int k) const {
        return terms_[i].operands[k] == absent ? absent : values_[terms_[i].operands[k]];
    }

    int write_value(int i) {
        const Expression::Term& term = terms_[i];
        if (!term.is_leaf()) return write_op(term.op, operand_value(i, 0), operand_value(i, 1), operand_value(i, 2));
        if (term.coverage == Coverage::whole) return i;
        return add(term.coverage == Coverage::single ? program_.set_up : program_.steps, Kind::expand, term.dtype, i);
    }

    std::vector<int> write_sum_and_adjoints() {
        const DType dtype = terms_.back().dtype;
        program_.steps.push_back({Kind::sum, dtype, absent, {values_.back(), absent, absent, absent, absent}});
        std::vector<int> adjoints(program_.terms, absent);
        adjoints.back() = add(program_.set_up, Kind::seed, dtype);
        std::size_t next_result = whole_results_;
        for_each_partial([&](int i, int k, int operand) {
            if (terms_[operand].coverage == Coverage::whole) {
                adjoints[operand] = write_adjoint(i, k, adjoints[i], adjoints[operand]);
            } else {
                write_result(next_result++, write_adjoint(i, k, adjoints[i], absent));
            }
        });
        return adjoints;
    }

    /// addend + the share of `dy`, the adjoint of op `i`, that goes to its operand `k`.
    int write_adjoint(int i, int k, int dy, int addend) {
        const ElementOp op = terms_[i].op;
        int share = dy;
        if (op.kind == ElementOp::Kind::cast) {
            share = write_op({op.kind, op.to, op.from}, dy);
        } else if (op.kind == ElementOp::Kind::where) {
            const int zero = add(program_.set_up, Kind::zero, op.to);
            share = write_op(op, k == 0 ? dy : zero, k == 0 ? zero : dy, operand_value(i, 2));
        } else if (op.kind == ElementOp::Kind::clamp) {
            share = write_op({ElementOp::Kind::clamp_adjoint, op.to, op.to}, dy, operand_value(i, 0), values_[i]);
        } else if (describe(op.function).constant[k] != 1) {
            const Reads reads = describe(op.function).reads[k];
            program_.steps.push_back({Kind::adjoint,
                                      op.to,
                                      places_,
                                      {reads.a ? operand_value(i, 0) : absent, reads.b ? operand_value(i, 1) : absent,
                                       reads.y ? values_[i] : absent, dy, addend},
                                      op,
                                      kernels_of(op.function, op.to).adjoints[k]});
            return places_++;
        }
        return addend == absent ? share : write_op(ElementOp::of(Function::add_2, op.from), addend, share);
    }

    const PoolVector<Expression::Term>& terms_;
    Program& program_;
    std::vector<int> values_;
    std::size_t whole_results_ = 0;
    int places_ = 0;
};

/// Lets the step that makes a whole result write it where it belongs.
void drop_copies(Program& program) {
    for (std::size_t i = program.steps.size(); i-- > 0;) {
        const Step copy = program.steps[i];
        const auto makes_it = [&](const Step& step) { return step.to == copy.from[0]; };
        if (copy.kind != Kind::copy || copy.from[0] < program.first_tile()) continue;
        if (std::none_of(program.steps.begin(), program.steps.end(), makes_it)) continue;
        program.steps.erase(program.steps.begin() + static_cast<Index>(i));
        for (Step& step : program.steps) {
            if (makes_it(step)) step.to = copy.to;
            std::replace(step.from.begin(), step.from.end(), copy.from[0], copy.to);
        }
    }
}

void drop_dead_steps(Program& program, int places) {
    std::vector<char> needed(places);
    std::fill(needed.begin() + program.terms, needed.begin() + program.first_tile(), 1);
    const auto is_needed = [&](const Step& step) { return step.kind == Kind::sum || needed[step.to] != 0; };
    for (std::size_t i = program.steps.size(); i-- > 0;) {
        for (const int place : program.steps[i].from) {
            if (place != absent && is_needed(program.steps[i])) needed[place] = 1;
        }
    }
    for (std::vector<Step>* list : {&program.set_up, &program.steps}) {
        std::erase_if(*list, [&](const Step& step) { return !is_needed(step); });
    }
}

/// A function may write over what it reads, so its result takes the tile of an operand that ends with it.
void assign_tiles(Program& program, int places) {
    const int first = program.first_tile();
    std::vector<int> readers(places), tile_of(places), free_tiles;
    for (const Step& step : program.steps) {
        for (const int place : step.from) {
            if (place != absent) ++readers[place];
        }
    }
    const auto take_tile = [&](Step& step) {
        if (step.to < first) return;
        if (free_tiles.empty()) free_tiles.push_back(first + program.tiles++);
        step.to = tile_of[step.to] = free_tiles.back();
        free_tiles.pop_back();
    };
    for (Step& step : program.set_up) {
        ++readers[step.to];  // the next tile reads it too
        take_tile(step);
    }
    for (Step& step : program.steps) {
        if (step.kind == Kind::expand &&
            step.to >= first) {  // It has a tile to itself, which may serve again as it is.
            ++readers[step.to];
            step.to = tile_of[step.to] = first + program.tiles++;
            continue;
        }
        const bool in_place = step.op.kind == ElementOp::Kind::function;
        if (!in_place) take_tile(step);
        for (int& place : step.from) {
            if (place < first) continue;
            if (--readers[place] == 0) free_tiles.push_back(tile_of[place]);
            place = tile_of[place];
        }
        if (in_place) take_tile(step);
    }
}

const char* name_of(ElementOp op) {
    return std::array{
        describe(op.function).name, "compare", "where", "cast", "clamp", "clamp'"}[static_cast<std::size_t>(op.kind)];
}

std::string text_of(const Program& program, DType dtype) {
    std::string text = to_string(dtype) + ":";
    for (const Step& step : program.steps) {
        if (step.kind == Kind::op) text += fmt::format(" {}", name_of(step.op));
        if (step.kind == Kind::adjoint) text += fmt::format(" {}'", name_of(step.op));
        if (step.kind == Kind::expand) text += " broadcast";
        if (step.kind == Kind::sum) text += " sum";
    }
    return fmt::format("{} ({} results, {} bytes)", text, program.results.size(), program.working_bytes());
}

}  // namespace

Program::Program(const Expression& expression)
    : terms(static_cast<int>(expression.terms.size())), sums(expression.sums) {
    for (const Expression::Term& term : expression.terms) {
        widest = std::max(widest, static_cast<Index>(element_bytes(term.dtype)));
    }
    // A tile of a sum is one of its pieces.
    const DType dtype = expression.terms.back().dtype;
    length = piece_bytes / (sums ? static_cast<Index>(element_bytes(dtype)) : widest);

    const int places = Writer(expression, *this).write();
    drop_copies(*this);
    drop_dead_steps(*this, places);
    assign_tiles(*this, places);
    text = text_of(*this, dtype);
}

}  // namespace ebb::detail
