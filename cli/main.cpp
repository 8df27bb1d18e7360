// The uniquant command. See docs/cli.md.

#include <sys/resource.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <atomic>
#include <csignal>
#include <iostream>
#include <new>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "gpu.hpp"
#include "progress_bar.hpp"
#include "sizes.hpp"
#include "summary.hpp"
#include "uniquant/model.hpp"

namespace uniquant::cli {
namespace {

constexpr int failed = 1;
constexpr int wrong_call = 2;

std::atomic<int> caught_signal = 0;

/// Signals cancel through the progress callback, so that temporary files are removed. A second one
/// leaves that a few seconds more.
void catch_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    const auto previous = std::signal(number, [](int caught) {
      if (caught_signal.exchange(caught) != 0) ::alarm(5);
    });
    if (previous == SIG_IGN) std::signal(number, SIG_IGN);  // as under nohup
  }
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on file size becomes a failed write
}

/// A model's shards and assets are open together, and may be more than the usual 1,024 files.
void allow_many_files() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

/// CLI11 would read "010" as octal.
std::string decimal(const std::string& number) {
  return number.empty() ? "nothing"
                        : number.substr(std::min(number.find_first_not_of('0'), number.size() - 1));
}

std::string names_a_file(const std::string& path) {
  return path.empty() || path == "-" ? "needs the name of a file" : "";
}

class Command {
 public:
  Command() {
    app_.set_version_flag("--version", UNIQUANT_VERSION);
    app_.require_subcommand(0, 1);

    CLI::App& quantize = add(
        "quantize", "Write a model as a small .uniq file", "MODEL",
        "A Keras model, a TensorFlow checkpoint or SavedModel, safetensors, or an XGBoost model",
        &Command::quantize);
    quantize.add_option("-o,--output", output_, "The file to write [MODEL's name with .uniq]")
        ->check(names_a_file)
        ->type_name("FILE");
    quantize
        .add_option("--quant-size", model_options_.quant_size,
                    "Bits per weight or leaf, 2 to 8 [4; for trees, a bound]")
        ->transform(decimal)
        ->type_name("N");
    quantize
        .add_option("--pack-size", model_options_.pack_size,
                    "Weights per scale, an even number [32]")
        ->transform(decimal)
        ->type_name("N");
    quantize
        .add_option("--target-bits", model_options_.target_bits,
                    "Bits per parameter of the whole file, 1.5 to 8")
        ->type_name("B");
    quantize
        .add_option("--target-size", target_size_,
                    "The size of the whole file, such as 25MB or 1.5GiB")
        ->type_name("SIZE");
    quantize
        .add_option("--config", config_path_,
                    "A JSON file, which changes only the settings that it names")
        ->check(names_a_file)
        ->type_name("FILE");
    quantize
        .add_option("--precision", precision_,
                    "FP32, FP16, INT8, or Mixed to choose for each tensor")
        ->type_name("P");
    quantize
        .add_option("--min-sqnr", model_options_.min_sqnr,
                    "Each tensor's least signal to noise, for Mixed [30]")
        ->type_name("DB");
    quantize
        .add_option("--skip-layer", skipped_, "Leave these layers bit for bit; a name or a glob")
        ->allow_extra_args(false)
        ->type_name("NAME");
    quantize.add_option("--force-fp32-layer", forced_, "Hold and compute these layers as float32")
        ->allow_extra_args(false)
        ->type_name("NAME");
    quantize
        .add_option("--calibration-data", calibration_path_,
                    "A safetensors file of sample inputs, keyed by layer")
        ->check(names_a_file)
        ->type_name("FILE");
    quantize
        .add_option("--max-margin-error", model_options_.max_margin_error,
                    "Trees: the most that any row's margin may change [what suits the model]")
        ->type_name("E");
    quantize.add_flag("--prediction-only", model_options_.prediction_only,
                      "Trees: drop what SHAP and feature importance need");
    quantize.add_flag("--keep-optimizer", model_options_.keep_optimizer,
                      "Keep the optimizer's state, exact");
    quantize.add_flag("--dry-run", model_options_.dry_run,
                      "Report the size and the error, and write nothing");

    CLI::App& dequantize = add("dequantize", "Restore a model that its framework loads", "FILE",
                               "A .uniq file", &Command::dequantize);
    dequantize
        .add_option(
            "-o,--output", output_,
            "The file or folder to write; NAME.safetensors exports the tensors [NAME.dequantized]")
        ->check(names_a_file)
        ->type_name("PATH");
    dequantize.add_flag("--literal", literal_,
                        "Write whole numbers: each weight over its scale's magnitude");
    dequantize.add_flag("--unbalanced", unbalanced_,
                        "Add 2^(bits-1) to those numbers, before any scaling");

    CLI::App& inspect = add("inspect", "List the tensors of a model or a .uniq file", "PATH",
                            "A model or a .uniq file", &Command::inspect);
    CLI::App& verify =
        add("verify", "Check that a .uniq file is whole", "FILE", "A .uniq file", &Command::verify);

    for (CLI::App* command : {&quantize, &dequantize}) {
      command->add_flag("--overwrite", overwrite_, "Replace an existing output");
      command->add_option("--device", device_, "Where to compute; the output is the same [cpu]")
          ->transform(CLI::IsMember({"cpu", "cuda"}, CLI::ignore_case).description(""))
          ->type_name("cpu|cuda");
    }
    for (CLI::App* command : {&quantize, &inspect}) {
      command->add_flag("--json", json_, "Print the whole report as JSON");
    }
    for (CLI::App* command : {&quantize, &dequantize, &verify}) {
      command->add_option("--threads", threads_, "Threads to use [one per core]")
          ->transform(decimal)
          ->type_name("N");
    }
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      if (argc > 1 && argv[1][0] != '-' && app_.get_subcommands().empty()) {
        throw OptionError("unknown command '", argv[1], "'; see uniquant --help");
      }
      throw OptionError(error.what(), "; see uniquant --help");
    }
    if (action_ == nullptr) {
      std::cerr << app_.help();
      return wrong_call;
    }
    (this->*action_)();
    if (!std::cout.flush()) throw FileError("cannot write to standard output");
    return 0;
  }

 private:
  using Action = void (Command::*)();

  CLI::App& add(const char* name, const char* purpose, const char* input, const char* input_help,
                Action action) {
    CLI::App& command = *app_.add_subcommand(name, purpose);
    command.add_option(input, input_, input_help)->required()->type_name("");
    command.callback([this, action] { action_ = action; });
    return command;
  }

  ProgressCallback progress() {
    catch_signals();
    return [this](Progress progress) {
      bar_.show(progress);
      return caught_signal == 0;
    };
  }

  [[nodiscard]] Device device() const { return device_ == "cuda" ? open_gpu() : Device(); }

  /// The other options make a config, which the file and the lists of layers then change.
  [[nodiscard]] std::optional<QuantizationConfig> config() const {
    QuantizationConfig config = config_for(model_options_);
    bool names_type = false;
    if (!config_path_.empty()) {
      const detail::Region file = detail::Region::open(config_path_);
      if (file.size > std::size_t{16} << 20) {
        throw OptionError(config_path_, ": a config is at most 16 MiB");
      }
      try {
        const std::string json = file.peek(file.size);
        config = config_from_json(json, config);
        names_type = detail::Json(detail::JsonDocument(json))["qtype"].exists();
      } catch (const OptionError& error) {
        throw OptionError(config_path_, ": ", error.what());
      }
    }
    config.skip_layers.insert(config.skip_layers.end(), skipped_.begin(), skipped_.end());
    config.force_fp32_layers.insert(config.force_fp32_layers.end(), forced_.begin(), forced_.end());
    // For trees, a config's type replaces the default bound, so it must be the user's own.
    const bool is_own = names_type || !config.quantize_weights || detail::names_layers(config);
    return is_own || !detail::xgboost::is_model(input_) ? std::optional(config) : std::nullopt;
  }

  void quantize() {
    if (precision_) model_options_.precision = parse_precision(*precision_);
    if (target_size_) model_options_.target_size = parse_size(*target_size_);
    model_options_.config = config();
    model_options_.calibration_data = calibration_path_;
    model_options_.overwrite = overwrite_;
    model_options_.threads = threads_;
    model_options_.output = output_;
    model_options_.device = device();
    model_options_.progress = progress();
    const Report report = uniquant::quantize(input_, model_options_);
    bar_.erase();
    if (json_) {
      std::cout << to_json(report);
      return;
    }
    print_summary(std::cout, report);
    if (model_options_.dry_run) std::cout << "Dry run: nothing was written.\n";
  }

  void dequantize() {
    const Model model = dequantize_save(input_, {.overwrite = overwrite_,
                                                 .literal = literal_,
                                                 .balanced = !unbalanced_,
                                                 .threads = threads_,
                                                 .output = output_,
                                                 .progress = progress(),
                                                 .device = device()});
    bar_.erase();
    std::cout << printable(input_) << " -> " << printable(model.saved_path().string()) << '\n';
    const std::string name = model.saved_path().string();
    const std::string_view suffix = all_formats().suffix_of(model, name);
    const bool is_legacy = suffix == ".h5" && name.ends_with(".hdf5");
    if (!name.ends_with(suffix) && !is_legacy && !detail::has_suffix(name, ".safetensors")) {
      std::cout << "Note: its framework expects a name that ends in " << suffix << '\n';
    }
    if (!output_.empty() && model.saved_path().has_extension() &&
        std::filesystem::is_directory(name)) {
      std::cout << "Note: that is a folder, since this model is several files\n";
    }
    if (literal_ || unbalanced_) {
      std::cout << "Note: these are not the weights, so this model will not predict\n";
    }
  }

  void inspect() {
    const Report report = uniquant::inspect(input_);
    if (json_) {
      std::cout << to_json(report);
      return;
    }
    print_tensors(std::cout, report);
    std::cout << '\n';
    print_summary(std::cout, report);
  }

  void verify() {
    const Model model = uniquant::dequantize(input_, {.threads = threads_});
    std::ignore = all_formats().suffix_of(model);  // a file that cannot be restored is not ok
    model.verify(progress());
    bar_.erase();
    std::cout << printable(input_) << ": ok, " << count_text(model.tensors().size(), "tensor")
              << '\n';
  }

  CLI::App app_{"Turns neural networks and boosted trees into small .uniq files, and back.",
                "uniquant"};
  Action action_ = nullptr;
  std::string input_;
  std::string output_;
  std::string device_;
  std::string config_path_;
  std::string calibration_path_;
  std::optional<std::string> precision_;
  std::optional<std::string> target_size_;
  std::vector<std::string> skipped_;
  std::vector<std::string> forced_;
  ModelOptions model_options_;
  int threads_ = 0;
  bool overwrite_ = false;
  bool json_ = false;
  bool literal_ = false;
  bool unbalanced_ = false;
  ProgressBar bar_;
};

int fail(const char* message, int status) {
  std::cerr << "uniquant: " << printable(message) << '\n';
  if (caught_signal != 0) {  // so that a calling shell stops too
    std::signal(caught_signal, SIG_DFL);
    std::raise(caught_signal);
  }
  return status;
}

}  // namespace
}  // namespace uniquant::cli

int main(int argc, char** argv) {
  namespace cli = uniquant::cli;
  cli::allow_many_files();
  try {
    return cli::Command().run(argc, argv);
  } catch (const uniquant::OptionError& error) {
    return cli::fail(error.what(), cli::wrong_call);
  } catch (const std::bad_alloc&) {
    return cli::fail("out of memory", cli::failed);
  } catch (const std::exception& error) {
    return cli::fail(error.what(), cli::failed);
  }
}
