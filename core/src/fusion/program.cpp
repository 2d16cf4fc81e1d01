// From an expression to a program: write out every step, forward and backward, each into a value of its own; drop the
// dead ones; then give the values tiles by their lifetimes.

#include "fusion/program.hpp"

#include <algorithm>

namespace ebb::detail {
namespace {

using Step = Program::Step;
using Kind = Step::Kind;
constexpr int absent = Expression::absent;

Step step_of(Kind kind, int to, int a, int b = absent) { return {kind, to, {a, b, absent, absent, absent}}; }

class Writer {
public:
    Writer(const Expression& expression, Goal goal, Program& program) : expression_(expression), program_(program) {
        for (int i = 0; i < program.terms; ++i) {
            const bool has_adjoint = program.sums && term(i).is_leaf() && term(i).tracked;
            if (goal.kept[i] || (has_adjoint && term(i).coverage == Coverage::whole)) program.results.push_back(i);
        }
        whole_results_ = program.results.size();
        if (program.sums) {
            for_each_partial([&](int, int, int operand) {
                if (term(operand).coverage != Coverage::whole) program.results.push_back(operand);
            });
        }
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
    const Expression::Term& term(int i) const { return expression_.terms[i]; }

    /// Calls `visit(op, k, its operand k)` where that is tracked, in the order of the sweep: sums then round as its do.
    template <class Visit>
    void for_each_partial(Visit visit) const {
        for (int i = program_.terms; i-- > 0;) {
            for (const int k : {0, 1}) {
                const int operand = term(i).operands[k];
                if (operand != absent && term(operand).tracked) visit(i, k, operand);
            }
        }
    }

    std::vector<int> write_sum_and_adjoints() {
        program_.steps.push_back(step_of(Kind::sum, absent, values_.back()));
        program_.set_up.push_back(step_of(Kind::expand, places_, program_.seed()));
        std::vector<int> adjoints(program_.terms, absent);
        adjoints.back() = places_++;
        std::size_t next_result = whole_results_;
        for_each_partial([&](int i, int k, int operand) {
            if (term(operand).coverage == Coverage::whole) {
                adjoints[operand] = write_adjoint(i, k, adjoints[i], adjoints[operand]);
            } else {
                write_result(next_result++, write_adjoint(i, k, adjoints[i], absent));
            }
        });
        return adjoints;
    }

    void write_result(std::size_t number, int source) {
        program_.steps.push_back(step_of(Kind::copy, program_.first_result() + static_cast<int>(number), source));
    }

    int write_call(Function f, int a, int b) {
        Step& step = program_.steps.emplace_back(step_of(Kind::value, places_, a, b));
        step.f = f;
        step.value = kernels_of(f, expression_.dtype).value;
        return places_++;
    }

    int value_of(int i) const { return i == absent ? absent : values_[i]; }

    int write_value(int i) {
        const Expression::Term& t = term(i);
        if (!t.is_leaf()) return write_call(t.f, value_of(t.operands[0]), value_of(t.operands[1]));
        if (t.coverage == Coverage::whole) return i;
        (t.coverage == Coverage::single ? program_.set_up : program_.steps)
            .push_back(step_of(Kind::expand, places_, i));
        return places_++;
    }

    int write_adjoint(int i, int k, int dy, int addend) {
        const Expression::Term& t = term(i);
        if (describe(t.f).constant[k] == 1) return addend == absent ? dy : write_call(Function::add_2, addend, dy);
        const Reads reads = describe(t.f).reads[k];
        program_.steps.push_back(
            {Kind::adjoint,
             places_,
             {reads.a ? value_of(t.operands[0]) : absent, reads.b ? value_of(t.operands[1]) : absent,
              reads.y ? values_[i] : absent, dy, addend},
             t.f,
             nullptr,
             kernels_of(t.f, expression_.dtype).adjoints[k]});
        return places_++;
    }

    const Expression& expression_;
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
    std::fill(needed.begin() + program.first_result(), needed.begin() + program.first_tile(), 1);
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

/// Kernels may write over what they read, so a step's result takes the tile of an operand that ends with it.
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
        for (int& place : step.from) {
            if (place < first) continue;
            if (--readers[place] == 0) free_tiles.push_back(tile_of[place]);
            place = tile_of[place];
        }
        take_tile(step);
    }
}

std::string text_of(const Program& program, DType dtype) {
    std::string text = to_string(dtype) + ":";
    for (const Step& step : program.steps) {
        if (step.kind == Kind::value) text += fmt::format(" {}", describe(step.f).name);
        if (step.kind == Kind::adjoint) text += fmt::format(" {}'", describe(step.f).name);
        if (step.kind == Kind::expand) text += " broadcast";
        if (step.kind == Kind::sum) text += " sum";
    }
    return fmt::format("{} ({} results, {} bytes)", text, program.results.size(), program.tiles * piece_bytes);
}

}  // namespace

Program::Program(const Expression& expression, Goal goal) : terms(expression.count), sums(goal.kept.none()) {
    const int places = Writer(expression, goal, *this).write();
    drop_copies(*this);
    drop_dead_steps(*this, places);
    assign_tiles(*this, places);
    text = text_of(*this, expression.dtype);
}

}  // namespace ebb::detail
