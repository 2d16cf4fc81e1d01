#include "ebb/optim/world.hpp"

#include <cstring>
#include <exception>
#include <limits>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/detail/tape/rows.hpp"
#include "ebb/core/math.hpp"
#include "exchange.hpp"

namespace ebb {

using namespace detail;

namespace {

using Kind = Greeting::Call;

/// One step of a hash. It is one to one in each argument, so a change to a single word always shows.
std::uint64_t hashed(std::uint64_t hash, std::uint64_t word) {
    hash = (hash + word + 1) * 0x9E3779B97F4A7C15ULL;
    return hash ^ (hash >> 29);
}

/// Every step hashes its whole batch, so eight chains run side by side: one alone would wait for each product.
std::uint64_t hashed(std::uint64_t hash, std::span<const std::byte> bytes) {
    std::array<std::uint64_t, 8> chains{};
    const auto add_block = [&](const std::byte* block) {
#pragma GCC unroll 8
        for (std::size_t k = 0; k < 8; ++k) {
            std::uint64_t word = 0;
            std::memcpy(&word, block + k * sizeof word, sizeof word);
            chains[k] = hashed(chains[k], word);
        }
    };
    for (; bytes.size() >= sizeof chains; bytes = bytes.subspan(sizeof chains)) add_block(bytes.data());
    std::array<std::byte, sizeof chains> last{};
    std::copy(bytes.begin(), bytes.end(), last.begin());
    add_block(last.data());
    for (const std::uint64_t chain : chains) hash = hashed(hash, chain);
    return hash;
}

/// The leaves of a tree, a tied cell once, and a hash of their kinds, ties, shapes and dtypes.
class Leaves final : public Visitor {
public:
    /// With `described`, it also keeps a line of text for each leaf.
    explicit Leaves(TreeRef tree, bool described = false) : described_(described) { tree.walk(*this); }

    void param(Param& param) override { add(param.frozen() ? "frozen parameter" : "parameter", param, parameters); }
    void state(State& state) override { add("state", state, states); }
    void mode(Mode& mode) override { add("mode", mode, modes); }
    void constant(Tensor& tensor) override {
        note("constant", tensor, 0);
        constants.push_back(&tensor);
    }

    PoolVector<Cell*> parameters, states, modes;
    PoolVector<Tensor*> constants;
    std::uint64_t fingerprint = 0;
    std::string description;

private:
    void add(const char* kind, const CellHandle& handle, PoolVector<Cell*>& list) {
        Cell* const cell = &cell_of(handle);
        const std::size_t* const tie = seen_.find(cell);
        note(kind, cell->tensor, tie != nullptr ? *tie : 0);
        if (tie != nullptr) return;
        seen_.insert(cell, seen_.size() + 1);
        list.push_back(cell);
    }

    void note(const char* kind, const Tensor& tensor, std::size_t tie) {
        mix(static_cast<std::uint64_t>(kind[0]) << 8 | static_cast<std::uint64_t>(tensor.dtype()));
        mix(tie);
        for (const Index length : tensor.shape()) mix(static_cast<std::uint64_t>(length));
        if (!described_) return;
        description += fmt::format("{} '{}', {} {}", kind, path(), tensor.dtype(), tensor.shape());
        description += tie != 0 ? fmt::format(", tied to cell {}", tie - 1) : "";
        description += '\0';
    }

    void mix(std::uint64_t word) { fingerprint = hashed(fingerprint, word); }

    bool described_;
    CellMap<std::size_t> seen_;
};

/// Throws on every rank, unless `tree` is described alike on all.
void require_same_trees(const char* op, Exchange& exchange, TreeRef tree) {
    const std::vector<std::string> texts = exchange.gather_text(Leaves(tree, true).description);
    for (std::size_t other = 1; other < texts.size(); ++other) {
        if (texts[other] == texts[0]) continue;
        const auto where = std::mismatch(texts[0].begin(), texts[0].end(), texts[other].begin(), texts[other].end());
        const std::size_t line = std::string_view(texts[0].begin(), where.first).rfind('\0') + 1;
        const auto leaf = [&](const std::string& text) { return line < text.size() ? &text[line] : "nothing more"; };
        fail("World::{}: the ranks have different models: rank 0 has {}, and rank {} has {}", op, leaf(texts[0]), other,
             leaf(texts[other]));
    }
}

struct Totals {
    double count = 0;
    double mean = std::numeric_limits<double>::quiet_NaN();

    double share(double own) const { return own > 0 ? own / count : 0; }
};

/// The samples of all ranks, and the mean of their values.
Totals add_up(const char* op, std::span<const Greeting> greetings) {
    Totals totals;
    double sum = 0;
    for (const Greeting& greeting : greetings) {
        require_not_negative(op, "count", greeting.count);
        totals.count += greeting.count;
        if (greeting.count > 0) sum += greeting.value * greeting.count;
    }
    if (totals.count > 0) totals.mean = sum / totals.count;
    return totals;
}

bool agree(std::span<const Greeting> greetings) {
    return std::all_of(greetings.begin(), greetings.end(),
                       [&](const Greeting& other) { return other.fingerprint == greetings[0].fingerprint; });
}

/// Greets the other ranks, and checks that they have the same tree.
Totals begin(const char* op, Exchange& exchange, const Greeting& mine, TreeRef tree) {
    const std::span<const Greeting> greetings = exchange.greet(mine);
    if (!agree(greetings)) require_same_trees(op, exchange, tree);
    return add_up(op, greetings);
}

void sum_gradients(Exchange& exchange, const Leaves& gradients, double share) {
    // For each parameter, how many ranks have a gradient, and how many of those are not kept as rows.
    const Index count = std::ssize(gradients.parameters);
    Tensor census = uninitialised({2, count}, f32);
    float *users = out<float>(census), *dense = users + count;
    for (Index i = 0; i < count; ++i) {
        const Cell& cell = *gradients.parameters[i];
        users[i] = cell.unused || share == 0 ? 0 : 1;
        dense[i] = rows_of(cell.tensor) ? 0 : users[i];
    }
    exchange.weighted_sum(std::array{&census}, 1);

    PoolVector<Tensor*> whole;
    for (Index i = 0; i < count; ++i) {
        Cell& cell = *gradients.parameters[i];
        cell.unused = users[i] == 0;
        if (dense[i] != 0) {
            whole.push_back(&cell.tensor);
        } else if (!cell.unused) {
            exchange.weighted_sum_of_rows(cell.tensor, share);
        }
    }
    exchange.weighted_sum(whole, share);
}

void combine_state(Exchange& exchange, const Leaves& model, double share) {
    // Averaging the distances from rank 0 leaves what all agree on, such as statistics in eval mode, exactly as it is.
    PoolVector<Cell*> floating;
    PoolVector<Tensor> distances;
    for (Cell* cell : model.states) {
        const Tensor own = cell->tensor;
        exchange.broadcast(cell->tensor);
        if (!is_floating(own.dtype())) continue;
        floating.push_back(cell);
        distances.push_back(where(own == cell->tensor, zeros_like(own), own - cell->tensor));
    }
    if (floating.empty()) return;
    PoolVector<Tensor*> pointers;
    for (Tensor& distance : distances) pointers.push_back(&distance);
    exchange.weighted_sum(pointers, share);
    for (std::size_t i = 0; i < floating.size(); ++i) floating[i]->tensor = floating[i]->tensor + distances[i];
}

}  // namespace

void detail::fill_unused(const Cell& parameter, Cell& gradient) {
    const Tensor& like = parameter.tensor;
    gradient.tensor = adopt(new_zeros(like.shape(), like.size(), like.dtype()));
    gradient.unused = true;
}

Index detail::batch_rows(std::initializer_list<const Tensor*> batch) {
    const Tensor& first = **batch.begin();
    for (const Tensor* tensor : batch) {
        if (tensor->rank() == 0 || tensor->shape(0) == 0) {
            fail("World::value_and_gradient: expected a batch of one row or more, got shape {}", tensor->shape());
        }
        if (tensor->shape(0) != first.shape(0)) {
            fail("World::value_and_gradient: expected the same number of rows throughout the batch, got {} and {}",
                 first.shape(), tensor->shape());
        }
    }
    return first.shape(0);
}

std::uint64_t detail::batch_fingerprint(std::initializer_list<const Tensor*> batch) {
    std::uint64_t hash = 0;
    for (const Tensor* tensor : batch) {
        hash = hashed(hash, static_cast<std::uint64_t>(tensor->dtype()));
        for (const Index length : tensor->shape()) hash = hashed(hash, static_cast<std::uint64_t>(length));
        hash = hashed(hash, {static_cast<const std::byte*>(in<void>(*tensor)), byte_count(storage_of(*tensor))});
    }
    return hash;
}

WeightedSum RankBatch::total(WeightedSum own, Index length) {
    WeightedSum all;
    for (const Greeting& greeting : exchange_.greet({Kind::weighted_mean, 0, own.weight, own.sum})) {
        all.sum += greeting.value;
        all.weight += greeting.count;
    }
    if (length != own_rows_ && ++means_of_parts_ == own_rows_ && own_rows_ > 1) {
        fail(
            "World::value_and_gradient: the loss takes as many weighted means as this rank has rows, {}, so each may "
            "be of one sample, and ranks would pool them. For a mean within each sample, reduce the terms of "
            "Reduction::none yourself",
            own_rows_);
    }
    return all;
}

World::World() = default;
World::World(World&& other) noexcept = default;
World& World::operator=(World&& other) noexcept = default;
World::~World() = default;

World::World(std::unique_ptr<Communicator> communicator) {
    if (communicator == nullptr) fail("World: expected a communicator, got null");
    exchange_ = std::make_unique<Exchange>(std::move(communicator));
}

int World::rank() const { return exchange_ ? exchange_->rank() : 0; }
int World::size() const { return exchange_ ? exchange_->size() : 1; }

Tensor World::shard(const Tensor& batch) const {
    if (batch.rank() == 0) fail("World::shard: expected a tensor with rows, got shape {}", batch.shape());
    if (size() == 1) return batch;
    return slice(batch, 0, shard_start(batch.shape(0), rank()), shard_start(batch.shape(0), rank() + 1));
}

void World::broadcast_tree(TreeRef tree, bool with_constants) {
    if (size() == 1) return;
    const Leaves leaves(tree);
    for (const Cell* cell : leaves.parameters) cell->require_writable("World::broadcast");
    exchange_->greet({Kind::broadcast});
    require_same_trees("broadcast", *exchange_, tree);

    for (const PoolVector<Cell*>* cells : {&leaves.parameters, &leaves.states, &leaves.modes}) {
        for (Cell* cell : *cells) exchange_->broadcast(cell->tensor);
    }
    for (Tensor* constant : leaves.constants) {
        Tensor roots = *constant;
        exchange_->broadcast(roots);
        if (with_constants) *constant = roots;
    }
    Rng::Words words = default_rng().state();
    exchange_->broadcast(words.data(), sizeof words);
    default_rng().set_state(words);

    CellMap<CellRef> shared;
    for (Cell* cell : leaves.parameters) shared.insert(cell, CellRef(cell));
    for (const auto& [cell, held] : exchange_->shared) {
        if (!held.abandoned() && shared.find(cell) == nullptr) shared.insert(cell, held);
    }
    exchange_->shared = std::move(shared);
}

void World::broadcast_once(TreeRef tree) {
    for (const Cell* cell : param_cells(tree)) {
        if (exchange_->shared.find(cell) == nullptr) return broadcast_tree(tree, false);
    }
}

void World::average_gradient_tree(TreeRef gradients, double count) {
    if (size() == 1) return;
    const Leaves leaves(gradients);
    const Totals totals =
        begin("average_gradients", *exchange_, {Kind::gradients, leaves.fingerprint, count}, gradients);
    sum_gradients(*exchange_, leaves, totals.share(count));
}

void World::average_state_tree(TreeRef tree, double count) {
    if (size() == 1) return;
    const Leaves leaves(tree);
    const Totals totals = begin("average_state", *exchange_, {Kind::state, leaves.fingerprint, count}, tree);
    combine_state(*exchange_, leaves, totals.share(count));
}

double World::combine(TreeRef model, TreeRef gradients, double loss, double count, std::uint64_t batch) {
    const char* const op = "value_and_gradient";
    const Leaves leaves(model);
    const std::span<const Greeting> greetings = exchange_->greet({Kind::step, leaves.fingerprint, count, loss, batch});
    if (!agree(greetings)) require_same_trees(op, *exchange_, model);
    for (std::size_t other = 1; other < greetings.size(); ++other) {
        if (greetings[other].batch == greetings[0].batch) continue;
        fail(
            "World::{}: expected the same batch on every rank, but rank {} has another than rank 0; shuffle with one "
            "seed, or use average_gradients if each rank has data of its own",
            op, other);
    }
    const Totals totals = add_up(op, greetings);
    sum_gradients(*exchange_, Leaves(gradients), totals.share(count));
    combine_state(*exchange_, leaves, totals.share(count));
    return totals.mean;
}

double World::mean(double local_mean, double count) {
    const Greeting mine{Kind::mean, 0, count, local_mean};
    if (size() == 1 && count > 0) return local_mean;
    return add_up("World::mean", size() == 1 ? std::span(&mine, 1) : exchange_->greet(mine)).mean;
}

double World::sum(double local) {
    if (size() == 1) return local;
    double total = 0;
    for (const Greeting& greeting : exchange_->greet({Kind::sum, 0, 0, local})) total += greeting.value;
    return total;
}

bool World::any(bool local) {
    if (size() == 1) return local;
    return add_up("World::any", exchange_->greet({Kind::any, 0, local ? 1.0 : 0.0})).count > 0;
}

std::vector<std::string> World::gather(const std::vector<std::string>& local) {
    if (size() == 1) return local;
    std::string joined;
    for (const std::string& text : local) joined.append(text).push_back('\0');
    exchange_->greet({Kind::gather});
    std::vector<std::string> all;
    for (const std::string& texts : exchange_->gather_text(joined)) {
        for (std::size_t at = 0; at < texts.size(); at += all.back().size() + 1) all.emplace_back(&texts[at]);
    }
    return all;
}

void World::on_root(FunctionRef<void()> work) {
    std::exception_ptr failure;
    try {
        if (is_root()) work();
    } catch (const std::exception&) {
        failure = std::current_exception();
    }
    if (!any(failure != nullptr)) return;
    if (failure) std::rethrow_exception(failure);
    fail("World::on_root: rank 0 has failed");
}

}  // namespace ebb
