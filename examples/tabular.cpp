// Learns to predict one column of a CSV file from the others: a number by regression, or a class.
//
//     tabular houses.csv --target price --predict for-sale.csv
//     tabular --predict more.csv                                  later, from the saved model alone

#include <algorithm>
#include <ebb/ebb.hpp>
#include <set>
#include <sstream>

#include "support/flags.hpp"
#include "support/main.hpp"

using namespace ebb;
using namespace examples;

namespace {

struct Options {
    std::filesystem::path data{}, predict{}, model{}, out = "out/tabular";
    std::string target{}, task = "auto", ignore{}, categories{};
    bool impute = false, allow_unknown = false;
    std::optional<bool> match_case{};
    Index epochs = 200, batch = 32, hidden = 64;
    double lr = 3e-3, held_out = 0.2;
    std::uint64_t seed = 1;
    int threads = 0;
    CsvOptions csv{};
};

/// All that a model needs beside its weights: how a table becomes inputs, and what the outputs mean.
struct Problem {
    std::string target{};
    TableEncoder inputs{};
    std::optional<Categories> classes{};  ///< None for a regression.
    Standardiser scale{{1}, f64};
    Index hidden = 0;

    void ebb_archive(Archive& archive) {
        archive("target", target);
        archive("inputs", inputs);
        archive("classes", classes);
        archive("scale", scale);
        archive("hidden", hidden);
    }

    Chain network() const {
        const Index outputs = classes ? classes->size() : 1;
        return {Dense{inputs.width(), hidden, silu}, Dense{hidden, hidden, silu}, Dense{hidden, outputs}};
    }

    /// How many rows take a few MB: spread out, categories take far more than the file.
    Index rows_at_a_time() const {
        return std::max<Index>((1 << 20) / std::max({inputs.width(), hidden, classes ? classes->size() : 1}), 1);
    }

    Tensor amounts(const Table& table) const { return table.matrix({target}, {.dtype = f64, .allow_rounding = true}); }
    Tensor answers(const Table& table) const {
        return classes ? classes->encode(table, target) : cast(scale(amounts(table)), f32);
    }
    Real loss(const Tensor& outputs, const Tensor& wanted) const {
        return classes ? cross_entropy(outputs, wanted) : mse(outputs, wanted);
    }
};

/// The model's outputs for some rows.
Tensor outputs_for(const Chain& model, const EncodedRows& x, const Tensor& rows) {
    return model(x.batch(rows.to_vector<Index>()));
}

/// The numbers of all the rows, in order and in batches.
auto all_rows(const Problem& problem, const EncodedRows& x) {
    return batches(arange(x.size()), problem.rows_at_a_time(), {.shuffle = false});
}

Table read_table(const std::filesystem::path& path, const Options& options) {
    // The flag holds for both files, and only one of them may have a footer.
    const Index footer = options.csv.footer_rows.value_or(0);
    if (footer > 0) fmt::print("leaving out the last {} rows of {}\n", footer, path.string());
    return read_csv(path, options.csv);
}

/// The columns of "a,b,c", as the table spells them.
std::vector<std::string> named_columns(const Table& table, const std::string& list) {
    std::vector<std::string> names;
    std::istringstream stream(list);
    for (std::string name; std::getline(stream, name, ',');) names.push_back(table.name(name));
    return names;
}

std::vector<std::string> input_columns(const Table& table, const Options& options) {
    const auto as_set = [](const std::vector<std::string>& names) { return std::set(names.begin(), names.end()); };
    const auto ignored = as_set(named_columns(table, options.ignore));
    const auto declared = as_set(named_columns(table, options.categories));
    std::vector<std::string> columns;
    for (const std::string& name : table.names()) {
        if (name == table.name(options.target) || ignored.contains(name)) continue;
        // A name, a date or a remark that is different in most rows teaches nothing.
        const bool is_text = !declared.contains(name) && !table.is_numeric(name);
        const Index values = is_text ? Categories::fit(table, name, {.match_case = true}).size() : 0;
        if (values > std::clamp<Index>(table.size() / 2, 20, EncoderOptions{}.max_categories)) {
            fmt::print("leaving out '{}': it is text with {} different values\n", name, values);
        } else if (name.starts_with("Unnamed: ")) {
            fmt::print("leaving out a column with no name\n");
        } else {
            if (is_text) fmt::print("'{}' is text, and is read as categories\n", name);
            columns.push_back(name);
        }
    }
    if (columns.empty()) throw Error(fmt::format("{}: no column is left to learn from", options.data.string()));
    return columns;
}

/// A missing target is an error, or with `--impute` its row is left out.
Table rows_with_target(const Table& table, const Options& options) {
    const std::vector<bool> missing = table.missing(options.target).to_vector<bool>();
    std::vector<Index> kept;
    for (Index row = 0; row < table.size(); ++row) {
        if (!missing[row]) {
            kept.push_back(row);
        } else if (!options.impute) {
            throw Error(table.place(row, options.target) + ": the target is missing; --impute leaves such rows out");
        }
    }
    if (std::ssize(kept) < table.size()) fmt::print("leaving out {} rows with no target\n", table.size() - kept.size());
    if (kept.size() < 5)
        throw Error(fmt::format("{}: expected 5 rows or more, got {}", options.data.string(), kept.size()));
    return table.batch(kept);
}

/// Text is classified, and so are a few whole numbers that keep recurring.
std::optional<Categories> find_classes(const Table& table, const Options& options) {
    if (options.task == "regression") return {};
    if (options.task == "auto" && table.is_numeric(options.target)) {
        const Tensor values = table.numbers(options.target, {.dtype = f64, .allow_rounding = true});
        if (any_true(values != floor(values))) return {};
        if (Categories::fit(table, options.target).size() > std::clamp<Index>(table.size() / 3, 2, 10)) return {};
    }
    Categories classes = Categories::fit(table, options.target, {.match_case = options.match_case});
    if (classes.size() >= 2 && classes.size() <= std::min(table.size() / 2, EncoderOptions{}.max_categories))
        return classes;
    throw Error(fmt::format("--target: '{}' has {} different values in {} rows, so it cannot be learned as classes",
                            options.target, classes.size(), table.size()));
}

/// Trains on most of `table`, and keeps the weights that did best on the rest.
void learn(const Chain& model, const Problem& problem, const Table& table, const Options& options) {
    const EncodedRows x = problem.inputs.rows(table);
    const Tensor y = problem.answers(table);
    const Split split = random_split(table.size(), {.held_out = 0.15});
    const auto loss = [&](const Chain& m, const Tensor& rows) {
        return problem.loss(outputs_for(m, x, rows), gather(y, rows));
    };
    const auto report = [](const History& history) {
        if (history.size() != 1 && history.size() % 10 != 0) return;
        fmt::print("epoch {}: validation loss {:.4f}\n", history.size(), history["validation_loss"].back());
    };
    AdamW opt{options.lr};
    fit(model, opt, loss, batches(split.train, options.batch),
        batches(split.test, problem.rows_at_a_time(), {.shuffle = false}),
        {.epochs = options.epochs, .patience = 15, .after_epoch = report, .quiet = true});
}

/// How good the model is on rows that it has never seen, beside the best constant guess.
void print_quality(const Chain& model, const Problem& problem, const EncodedRows& x, const Tensor& answers) {
    const auto measured = [&](const auto& measure) {
        const auto on_rows = [&](const Chain& m, const Tensor& rows) {
            return measure(outputs_for(m, x, rows), gather(answers, rows));
        };
        return evaluate(model, on_rows, all_rows(problem, x))["loss"];
    };
    if (problem.classes) {
        std::vector<double> percent(problem.classes->size());
        for (const Index label : answers.to_vector<Index>()) percent[label] += 100 / static_cast<double>(x.size());
        fmt::print("the commonest class alone gives {:.2f}%\n", *std::max_element(percent.begin(), percent.end()));
        const double right = measured([](const Tensor& outputs, const Tensor& y) { return accuracy(outputs, y); });
        fmt::print("test accuracy {:.2f}%\n", 100 * right);
    } else {
        const double error = measured([](const Tensor& outputs, const Tensor& y) { return value(mse(outputs, y)); });
        const double spread = value(variance(answers, {.correction = 0}));
        fmt::print("test RMSE {:.4g}\n", std::sqrt(error) * value(problem.scale.scale[0]));
        if (spread > 0) fmt::print("test R2 {:.4f}\n", 1 - error / spread);
    }
}

/// The rows of `table` again, each with its prediction.
void write_predictions(const Chain& model, const Problem& problem, const EncodedRows& x, Table table,
                       const std::filesystem::path& folder) {
    // Nothing says that a column which the model does not know holds numbers.
    std::set<std::string> known{table.has(problem.target) ? table.name(problem.target) : ""};
    for (const std::string& name : problem.inputs.columns()) known.insert(table.name(name));
    CsvWriteOptions unknown{.text = table.names()};
    std::erase_if(unknown.text, [&](const std::string& name) { return known.contains(name); });

    std::vector<Tensor> labels{zeros({0}, i64)}, best{zeros({0})};
    for (const Tensor& rows : all_rows(problem, x)) {
        const Tensor outputs = outputs_for(model, x, rows);
        if (problem.classes) labels.push_back(argmax(outputs, 1));
        best.push_back(problem.classes ? max(softmax(outputs), 1) : squeeze(outputs, 1));
    }
    std::string name = "predicted_" + problem.target;
    while (table.has(name) || table.has(name + "_probability")) name.insert(0, "new_");
    if (problem.classes) {
        table.add(name, problem.classes->decode(concat(labels))).add(name + "_probability", concat(best));
    } else {
        table.add(name, squeeze(problem.scale.inverse(cast(unsqueeze(concat(best), 1), f64)), 1));
    }
    const std::filesystem::path path = folder / "predictions.csv";
    write_csv(path, table, unknown);
    fmt::print("{} predictions are in {}\n", table.size(), path.string());
}

void train(const Options& options) {
    const RunFolder output(options.out);
    const Table table = rows_with_target(read_table(options.data, options), options);
    Problem problem{
        .target = table.name(options.target), .classes = find_classes(table, options), .hidden = options.hidden};
    const SplitOptions share{.held_out = options.held_out};
    const Split split =
        problem.classes ? stratified_split(problem.answers(table), share) : random_split(table.size(), share);
    const Table known = table.batch(split.train), test = table.batch(split.test);

    // Nothing is fitted to the test rows, not even a mean.
    const std::vector<std::string> columns = input_columns(table, options);
    problem.inputs = TableEncoder::fit(known, columns,
                                       {.categories = named_columns(table, options.categories),
                                        .impute = options.impute,
                                        .match_case = options.match_case,
                                        .allow_unknown = options.allow_unknown});
    if (!problem.classes) problem.scale = Standardiser::fit(problem.amounts(known));

    // A fault in any row should show now, not after training.
    const Table unknown = options.predict.empty() ? test.batch({}) : read_table(options.predict, options);
    const EncodedRows unknown_x = problem.inputs.rows(unknown);
    // The split may leave a rare category to the test rows alone, which is no fault of the file.
    const EncodedRows test_x = TableEncoder(problem.inputs).allow_unknown().rows(test);
    const Tensor test_y = problem.answers(test);

    fmt::print("{} '{}' from {} columns; {} rows to learn from and {} to test on\n",
               problem.classes ? fmt::format("{} classes of", problem.classes->size()) : "regression of",
               problem.target, columns.size(), known.size(), test.size());
    const Chain model = problem.network();
    learn(model, problem, known, options);
    output.start_run(with_pictures(options.out, {options.model, options.out / "predictions.csv"}),
                     {.inputs = {options.data, options.predict}});
    save(options.model, Checkpoint{model}.add("problem", problem));
    fmt::print("the model is in {}\n", options.model.string());
    if (!options.predict.empty()) write_predictions(model, problem, unknown_x, unknown, options.out);
    print_quality(model, problem, test_x, test_y);
}

void predict_from_saved(const Options& options) {
    auto problem = load_value<Problem>(options.model, "problem");
    if (options.allow_unknown) problem.inputs.allow_unknown();
    const Chain model = problem.network();
    load(options.model, model);
    const Table table = read_table(options.predict, options);
    const EncodedRows x = problem.inputs.rows(table);
    set_aside(options.out / "predictions.csv", {.inputs = {options.predict}});
    write_predictions(model, problem, x, table, options.out);
}

Options parse(int argc, char** argv) {
    Options options;
    std::string separator, decimal;
    Index footer_rows = 0;
    bool match_case = false, ignore_case = false;
    Flags flags("Learns to predict one column of a CSV file from the others.");
    flags.add("file", options.data, "The CSV or TSV file to learn from")
        .add("--data", options.data, "The same, by name")
        .add("--target", options.target, "The column to predict")
        .add("--predict", options.predict, "A file to predict for; with none to learn from, by the saved model")
        .add("--out", options.out, "Where model.safetensors and predictions.csv go")
        .add("--model", options.model, "Another place for the model")
        .add("--task", options.task, "auto classifies text and up to 10 whole numbers",
             {"auto", "regression", "classification"})
        .add("--ignore", options.ignore, "Columns to leave out, as a,b,c")
        .add("--categories", options.categories, "Columns whose numbers are categories, as a,b,c")
        .add("--impute", options.impute, "Fill in missing numbers with the mean, and leave out rows with no target")
        .add("--match-case", match_case, "Keep categories apart that differ only in letter case")
        .add("--ignore-case", ignore_case, "Join them, however common each spelling is")
        .add("--allow-unknown", options.allow_unknown, "Predict for categories that training did not see")
        .add("--separator", separator, "Unless given, found from the file", {",", ";", "|", "tab", "space"})
        .add("--decimal", decimal, "The decimal mark; unless given, found from the file", {".", ","})
        .add("--encoding", options.csv.encoding, "A code page, such as windows-1252; UTF-8 needs none")
        .add("--header-line", options.csv.header_line, "The line of the names; 0 finds it", {.min = 0})
        .add("--footer-rows", footer_rows, "Rows at the end that are not data", {.min = 0})
        .add("--held-out", options.held_out, "The share of the rows to test on", {.min = 0.01, .max = 0.5})
        .add("--hidden", options.hidden, "Units in each of the two hidden layers", {.min = 1, .max = 4096})
        .add("--epochs", options.epochs, "At most; training stops once it no longer helps", {.min = 1})
        .add("--batch", options.batch, "Rows in a step", {.min = 1})
        .add("--lr", options.lr, "Learning rate", {.min = 1e-12})
        .add("--seed", options.seed, "Decides the split, the first weights and the batches")
        .add("--threads", options.threads, "0 takes OMP_NUM_THREADS, or every core", {.min = 0, .max = 1024})
        .parse(argc, argv);

    if (options.data.empty() ? options.predict.empty() : options.target.empty()) {
        throw Error("expected FILE --target COLUMN to learn, or --predict FILE to use a saved model; see --help");
    }
    if (match_case && ignore_case) throw Error("--match-case: expected it or --ignore-case, got both");
    if (match_case || ignore_case) options.match_case = match_case;
    options.csv.separator = separator == "tab" ? '\t' : separator == "space" ? ' ' : separator[0];
    options.csv.decimal = decimal[0];
    if (flags.given("--footer-rows")) options.csv.footer_rows = footer_rows;
    if (options.model.empty()) options.model = options.out / "model.safetensors";
    return options;
}

}  // namespace

int main(int argc, char** argv) {
    return run_main([&] {
        const Options options = parse(argc, argv);
        prepare_output(options.out);
        if (!options.data.empty()) prepare_output(absolute(options.model).parent_path());
        if (options.threads > 0) set_threads(options.threads);
        seed(options.seed);
        options.data.empty() ? predict_from_saved(options) : train(options);
    });
}
