#include "cli/report.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include "base/duration.h"
#include "chargeback/usage_history.h"
#include "cli/columns.h"
#include "cli/note.h"

namespace gpuslice::cli {
namespace {

using chargeback::History;
using chargeback::Hours;
using chargeback::Question;
using Prices = std::map<std::string, double>;  // By a model in lower case, or by "" for the others.

// A time before `now`, or a date in UTC.
Result<std::int64_t> ReadMoment(const char* flag, const std::string& text, std::int64_t now) {
  if (const std::optional<std::int64_t> ago = ParseTypedDuration(text)) return now - *ago;
  const std::string typed = absl::StrReplaceAll(text, {{"/", "-"}});
  for (const char* format :
       {absl::RFC3339_full, "%E4Y-%m-%d", "%E4Y-%m-%d %H:%M", "%E4Y-%m-%d %H:%M:%S", "%E4Y-%m-%dT%H:%M:%S"}) {
    if (absl::Time time; absl::ParseTime(format, typed, &time, nullptr) && time >= absl::UnixEpoch() &&
                         time != absl::InfiniteFuture())
      return absl::ToUnixSeconds(time);
  }
  return InvalidError(fmt::format(
      R"({} takes a time such as 30d, or a date with its year first such as 2026-11-01, not "{}")", flag,
      text));
}

Result<Question> ReadQuestion(const ReportOptions& options) {
  constexpr std::int64_t kMostSteps = 200'000;
  if (!options.prometheus.starts_with("http://") && !options.prometheus.starts_with("https://"))
    return InvalidError("give Prometheus's URL, as in --prometheus http://localhost:9090");
  if (options.uses_rules && !options.label.empty())
    return InvalidError("the recording rules have no pods' labels", "leave out --use-rules or --by-label");
  const std::int64_t now = UnixSeconds();
  const Result<std::int64_t> end =
      ReadMoment("--until", FirstOf({options.until, "0"}), now).transform([&](std::int64_t it) {
        return std::min(it, now);
      });
  const Result<std::int64_t> start =
      end.and_then([&](std::int64_t it) { return ReadMoment("--since", options.since, it); });
  if (!start) return std::unexpected(start.error());
  const std::int64_t length = *end - *start;
  if (length <= 0) return InvalidError("--since must be before --until, and before now");
  // Each divides a day, so that a period of whole days is met exactly.
  std::int64_t step = 1;
  for (const std::int64_t usual : {5, 15, 60, 300, 900, 3600}) step = length / step > 10'000 ? usual : step;
  if (!options.step.empty()) step = ParseTypedDuration(options.step).value_or(0);
  if (step <= 0 || step > length || length / step > kMostSteps) {
    return InvalidError(fmt::format(
        "--step takes a time such as 1m, which fits into the period from 1 to {} times", kMostSteps));
  }
  return Question{.start = *start,
                  .end = *end - (length % step),
                  .step = step,
                  .label = options.label,
                  .uses_rules = options.uses_rules};
}

Result<Prices> ReadPrices(const std::vector<std::string>& entries) {
  Prices prices;
  for (const std::string& entry : entries) {
    const std::size_t mark = entry.rfind('=');
    const std::string model = mark != std::string::npos ? Lowercase(Trim(entry.substr(0, mark))) : "";
    double price = 0;
    if (!absl::SimpleAtod(entry.substr(mark + 1), &price) || !std::isfinite(price) || price < 0 ||
        !prices.emplace(model, price).second) {
      return InvalidError(fmt::format(
          R"(--price takes one number for each model, with a decimal point and no currency, as in T4=0.35, not "{}")",
          entry));
    }
  }
  return prices;
}

// The longest entry that is whole words of the model's name, so that A10 is not taken for A100.
std::optional<double> CostOf(const std::string& model, const Hours& hours, const Prices& prices) {
  const auto spaced = [](const std::string& text) {
    return " " + absl::StrReplaceAll(Lowercase(text), {{"-", " "}}) + " ";
  };
  // A MIG device is only a part of a card, so the price of a whole one is not its own.
  const bool is_device = spaced(model).contains(" mig ");
  const Prices::value_type* best = nullptr;
  for (const auto& entry : prices) {
    if (is_device && !entry.first.contains("g.")) continue;
    if ((entry.first.empty() || spaced(model).contains(spaced(entry.first))) &&
        (best == nullptr || entry.first.size() > best->first.size()))
      best = &entry;
  }
  return best != nullptr ? std::optional(best->second * hours.booked_cards) : std::nullopt;
}

// A spreadsheet would run a cell that starts like a formula, and turn one such as 1e5 or 3-4 into a number or
// a date.
std::string CsvText(const std::string& text) {
  const bool is_safe = text.empty() || std::isalpha(static_cast<unsigned char>(text.front())) != 0;
  return fmt::format(R"("{}{}")", is_safe ? "" : "'",
                     absl::StrReplaceAll(Printable(text), {{R"(")", R"("")"}}));
}

std::string ReportTable(const History& history, const Question& question, const Prices& prices, bool is_csv) {
  std::vector<Row> rows = {{question.label.empty() ? "NAMESPACE" : "LABEL", "MODEL", "BOOKED GiB-HOURS",
                            "USED GiB-HOURS", "BOOKED CARD-HOURS", "BUSY CARD-HOURS"}};
  if (!prices.empty()) rows.front().emplace_back("COST");
  for (const auto& [key, hours] : history.rows) {
    Row& row = rows.emplace_back(is_csv ? Row{CsvText(key.first), CsvText(key.second)}
                                        : Row{FirstOf({key.first, "<none>"}), key.second});
    for (const double figure :
         {hours.booked_gibibytes, hours.used_gibibytes, hours.booked_cards, hours.busy_cards})
      row.push_back(fmt::format("{:.{}f}", figure, is_csv ? 4 : 2));
    const std::optional<double> cost = CostOf(key.second, hours, prices);
    const char* unknown = is_csv ? "" : "-";
    if (!prices.empty()) row.push_back(cost ? fmt::format("{:.2f}", *cost) : unknown);
  }
  if (!is_csv) {
    return fmt::format("From {} to {}:\n", Rfc3339(question.start), Rfc3339(question.end)) + Columns(rows);
  }
  std::string text;
  for (const Row& row : rows) text += Join(row, ",") + "\r\n";
  return text;
}

Json ReportJson(const History& history, const Question& question, const Prices& prices,
                const std::vector<std::string>& notes) {
  JsonArray items;
  for (const auto& [key, hours] : history.rows) {
    const std::optional<double> cost = CostOf(key.second, hours, prices);
    items.push_back({{question.label.empty() ? "namespace" : "label", key.first},
                     {"model", key.second},
                     {"bookedGiBHours", hours.booked_gibibytes},
                     {"usedGiBHours", hours.used_gibibytes},
                     {"bookedCardHours", hours.booked_cards},
                     {"busyCardHours", hours.busy_cards},
                     {"cost", cost ? Json(*cost) : Json()}});
  }
  JsonArray gaps;
  for (const auto& [from, to] : history.gaps) gaps.push_back({{"from", Rfc3339(from)}, {"to", Rfc3339(to)}});
  return {{"from", Rfc3339(question.start)}, {"to", Rfc3339(question.end)},
          {"stepSeconds", question.step},    {"items", std::move(items)},
          {"gaps", std::move(gaps)},         {"notes", JsonArray(notes.begin(), notes.end())}};
}

}  // namespace

void AddReportFlags(Flags& flags, ReportOptions& options) {
  flags.Text("--prometheus", options.prometheus, "Its URL, such as http://localhost:9090.");
  flags.Text("--token-file", options.token_file, "A file with a bearer token for Prometheus.");
  flags.Text("--since", options.since,
             "The period's length, such as 30d, or its start in UTC, such as 2026-11-01.");
  flags.Text("--until", options.until, "Its end. Default: now.");
  flags.Text("--step", options.step,
             "The time between samples. Default: 5m for 30 days, and less for shorter periods.");
  flags.Text("--by-label", options.label,
             "Group by this label of the pods, and not by namespace. It needs kube-state-metrics.");
  flags.Switch("--use-rules", options.uses_rules, "Read the chart's recording rules, which is faster.");
  flags.Repeated("--price", options.prices,
                 "MODEL=PRICE for one booked card-hour, or PRICE for every other model.");
  flags.Choice("-o,--output", options.format, {"table", "csv", "json"},
               "With table and csv, the gaps go to stderr.");
}

int RunReport(const ClusterChoice& choice, const ReportOptions& options) {
  constexpr const char* kCommand = "kubectl gpuslice report";
  const Result<Question> question = ReadQuestion(options);
  const Result<Prices> prices =
      question.and_then([&](const Question&) { return ReadPrices(options.prices); });
  if (!prices) return RefuseSettings(kCommand, prices.error().Text());
  if (!choice.ns.empty() && !options.label.empty())
    return RefuseSettings(kCommand, "give --namespace or --by-label, not both");
  const std::string server = options.prometheus.substr(0, options.prometheus.find_last_not_of('/') + 1);
  kube::Client prometheus(std::make_shared<kube::Login>(
      kube::Config{.server = server, .peer = "Prometheus", .token_file = options.token_file}));
  Result<History> history = chargeback::ReadHistory(prometheus, *question);
  if (!history) return Fail("report", history.error().Text());
  std::erase_if(history->rows,
                [&](const auto& row) { return !choice.ns.empty() && row.first.first != choice.ns; });
  std::vector<std::string> notes = chargeback::GapsOf(*history, *question);
  std::set<std::string> unpriced;
  for (const auto& [key, hours] : history->rows) {
    if (!prices->empty() && !CostOf(key.second, hours, *prices)) unpriced.insert(key.second);
  }
  if (!unpriced.empty())
    notes.push_back("no --price is for " + FirstFew({unpriced.begin(), unpriced.end()}, 10));
  if (options.format == "json") {
    std::cout << ToIndentedText(ReportJson(*history, *question, *prices, notes));
    return 0;
  }
  std::cout << ReportTable(*history, *question, *prices, options.format == "csv") << std::flush;
  std::ranges::for_each(notes, Note);
  return 0;
}

}  // namespace gpuslice::cli
