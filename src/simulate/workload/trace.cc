#include "simulate/workload/trace.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "api/resource_names.h"
#include "base/text.h"
#include "simulate/workload/csv.h"
#include "simulate/workload/time.h"
#include "simulate/workload/totals.h"

namespace gpuslice::simulate {
namespace {

constexpr std::int64_t kMostMebibytes = 1'000'000'000;
constexpr std::int64_t kMostMillicores = 1'000'000'000;
constexpr Bytes kMadeUpSize = MiB(16'000);  // Its thousandths are exact.
constexpr const char* kGpuMemory = "gpu_memory_mib";

std::string NameIn(Csv::Row& row, const std::string& column) {
  if (row.Text(column).empty()) row.Refuse(column, "is empty; give each row a name");
  if (row.Text(column).size() > 253) row.Refuse(column, "is over 253 characters long; shorten it");
  return row.Text(column);
}

Host HostOf(Csv::Row& row) {
  return {.millicores = row.Count("cpu_milli", kMostMillicores),
          .memory = MiB(row.Count("memory_mib", kMostMebibytes))};
}

void NoteUnreadColumns(const std::string& path, const Csv& csv, const Csv::Columns& columns,
                       std::string_view noun, std::vector<std::string>& notes) {
  constexpr std::array kCountWords = {"replica", "quantity", "qty", "copies", "instances"};
  std::vector<std::string> others;
  for (const std::string& name : csv.unread_columns()) {
    const auto meant = std::ranges::find_if(columns.optional, [&](const std::string& known) {
      return !csv.Has(known) &&
             (IsNearMiss(name, known) || name.contains(known) || (name.size() > 5 && known.contains(name)));
    });
    const std::string unread = fmt::format("{}: the column {} is not read", path, name);
    if (meant != columns.optional.end()) {
      notes.push_back(fmt::format("{}; if it means {}, give it that name", unread, *meant));
    } else if (!csv.Has("count") &&
               std::ranges::any_of(kCountWords, [&](const char* word) { return name.contains(word); })) {
      notes.push_back(
          fmt::format("{}, and each row is one {}; if it says how many, name it count", unread, noun));
    } else {
      others.push_back(name);
    }
  }
  if (others.empty()) return;
  notes.push_back(fmt::format("{}: these columns are not read: {}", path, FirstFew(others, 20)));
}

// Without a spreadsheet's rows of totals, which would pass for large nodes or pods.
Result<> ForEachEntry(const std::string& path, const Csv& csv, const TableShape& shape, Workload& workload,
                      const std::function<void(Csv::Row&)>& read) {
  const Totals totals = FindTotals(csv, shape);
  for (const std::string& note : totals.notes) workload.notes.push_back(fmt::format("{}, {}", path, note));
  return csv.ForEachRow([&](Csv::Row& row) {
    if (!totals.lines.contains(row.line())) read(row);
  });
}

// The row's name, or NAME-0 and so on if it has a count other than 1.
std::vector<std::string> NamesOfCopies(Csv::Row& row, const std::string& name, std::size_t most) {
  const std::int64_t count =
      row.Text("count").empty() ? 1 : row.Count("count", static_cast<std::int64_t>(most));
  if (count == 1) return {name};
  std::vector<std::string> names;
  names.reserve(static_cast<std::size_t>(count));
  for (std::int64_t copy = 0; copy < count; ++copy) names.push_back(fmt::format("{}-{}", name, copy));
  return names;
}

std::int32_t PriorityOf(Csv::Row& row) {
  const double priority = row.Text("priority").empty() ? 0 : row.Number("priority");
  if (priority == std::floor(priority) && std::abs(priority) <= std::numeric_limits<std::int32_t>::max())
    return static_cast<std::int32_t>(priority);
  row.Refuse("priority",
             "is no whole number of up to two billion; write the value of the pod's PriorityClass");
  return 0;
}

std::optional<DateOrder> DateOrderIn(const Csv& csv) {
  std::optional<DateOrder> order;
  // Its mistakes are found again when the rows are read.
  std::ignore = csv.ForEachRow([&](const Csv::Row& row) {
    for (const char* column : {"creation_time", "deletion_time"})
      order = order ? order : SureOrderIn(row.Text(column));
  });
  return order;
}

double TimeIn(Csv::Row& row, const std::string& column, std::optional<DateOrder> order) {
  if (!LooksLikeDate(row.Text(column))) return row.Number(column);
  const Result<double> time = ReadDate(row.Text(column), order);
  if (!time) row.Refuse(column, time.error().Text());
  return time.value_or(0);
}

Bytes GpuMemoryOf(Csv::Row& row) {
  return row.Text(kGpuMemory).empty() ? Bytes() : MiB(row.Count(kGpuMemory, kMostMebibytes));
}

Machine MachineOf(Csv::Row& row) {
  Machine machine{.node = {.name = NameIn(row, "sn"), .allocatable = HostOf(row), .has_agent = true},
                  .from_table = true};
  machine.traits.name = machine.node.name;
  TextMap labels;
  for (const std::string& label : SplitWords(row.Text("labels"))) {
    const std::size_t sign = label.find('=');
    if (sign == std::string::npos)
      row.Refuse("labels", "has an entry with no value; write it as in pool=t4 zone=a");
    labels[label.substr(0, sign)] = label.substr(sign + 1);
  }
  machine.traits.labels = NodeLabels(labels);
  const Bytes size = GpuMemoryOf(row);
  const auto cards = static_cast<int>(row.Count("gpu", Node::kMostCards));
  machine.has_sizes = cards == 0 || size > Bytes();
  for (int i = 0; i < cards; ++i) {
    machine.node.cards.push_back({.id = std::to_string(i),
                                  .index = i,
                                  .minor = i,
                                  .model = Shorten(row.Text("model"), 128),
                                  .size = machine.has_sizes ? size : kMadeUpSize});
  }
  return machine;
}

Request RequestOf(Csv::Row& row, Selector::Match match) {
  Request request{.host = HostOf(row)};
  const auto cards = static_cast<std::size_t>(row.Count("num_gpu", Node::kMostCards));
  const Bytes size = GpuMemoryOf(row);
  const bool may_be_blank = cards == 0 || size > Bytes();
  const std::int64_t thousandths =
      may_be_blank && row.Text("gpu_milli").empty() ? 0 : row.Count("gpu_milli", 1000);
  if (cards == 0) {
    if (thousandths > 0 || size > Bytes())
      row.Refuse("num_gpu", "is 0, but the pod asks for part of a card; write 1");
    return request;
  }
  if (thousandths == 0 && size == Bytes()) {
    row.Refuse("gpu_milli", "is 0, but num_gpu is not; write 1000 for whole cards");
  }
  const Amount memory = size > Bytes() ? Amount{.kind = Amount::Kind::kBytes, .value = size.count()}
                                       : Amount{.kind = Amount::Kind::kThousandths, .value = thousandths};
  request.containers.push_back({.name = "main", .cards = cards, .memory = memory});
  std::string models = row.Text("gpu_spec");
  if (models.size() > 1024) row.Refuse("gpu_spec", "is over 1024 characters long; shorten it");
  std::ranges::replace(models, '|', ',');
  const std::set<std::string> distinct(std::from_range, SplitList(models));
  if (!distinct.empty()) {
    request.selectors.push_back(
        {.annotation = "gpu_spec", .match = match, .values = {distinct.begin(), distinct.end()}});
  }
  return request;
}

Result<> ForEachNodeRow(const std::string& path, std::string_view text, std::vector<std::string> more_columns,
                        Workload& workload, const std::function<void(Csv::Row&)>& read) {
  more_columns.append_range(std::array{"model", kGpuMemory, "count", "labels"});
  const Csv::Columns columns{.required = {"sn", "cpu_milli", "memory_mib", "gpu"},
                             .optional = std::move(more_columns)};
  const auto csv = Csv::Open(path, text, columns);
  if (!csv) return std::unexpected(csv.error());
  NoteUnreadColumns(path, *csv, columns, "node", workload.notes);
  return ForEachEntry(path, *csv, {.noun = "node", .name = "sn", .model = "model", .cards = "gpu"}, workload,
                      read);
}

void CheckNameIsNew(Csv::Row& row, const std::string& name, std::set<std::string>& names) {
  if (!names.insert(name).second)
    row.Refuse("sn", fmt::format(R"(has "{}", as an earlier node does; give each its own name)", name));
  if (names.size() > kMostNodes) row.Refuse("sn", fmt::format("is past the limit of {} nodes", kMostNodes));
}

std::set<std::string> NamesOf(const std::vector<Machine>& machines) {
  return {std::from_range, machines | std::views::transform([](const Machine& it) { return it.node.name; })};
}

}  // namespace

Result<> AddNodeTable(const std::string& path, std::string_view text, Workload& workload) {
  std::set<std::string> names = NamesOf(workload.machines);
  return ForEachNodeRow(path, text, {}, workload, [&](Csv::Row& row) {
    const Machine machine = MachineOf(row);
    for (const std::string& name : NamesOfCopies(row, machine.node.name, kMostNodes)) {
      workload.machines.push_back(Named(machine, name));
      CheckNameIsNew(row, name, names);
    }
  });
}

Result<> AddNodeTypeTable(const std::string& path, std::string_view text, Workload& workload) {
  std::set<std::string> names = NamesOf(workload.node_types);
  return ForEachNodeRow(path, text, {"price"}, workload, [&](Csv::Row& row) {
    Machine& type = workload.node_types.emplace_back(MachineOf(row));
    if (!row.Text("price").empty()) type.price = row.Price("price");
    if (!row.Text("count").empty()) type.most = static_cast<std::size_t>(row.Count("count", kMostNodes));
    CheckNameIsNew(row, type.node.name, names);
  });
}

Result<> AddPodTable(const std::string& path, std::string_view text, bool timed, Workload& workload) {
  const Csv::Columns columns{.required = {"name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli"},
                             .optional = {"gpu_spec", kGpuMemory, "creation_time", "deletion_time",
                                          "namespace", "group", "count", "priority"}};
  const auto csv = Csv::Open(path, text, columns);
  if (!csv) return std::unexpected(csv.error());
  NoteUnreadColumns(path, *csv, columns, "pod", workload.notes);
  if (timed && !(csv->Has("creation_time") && csv->Has("deletion_time"))) {
    return InvalidError(path + " lacks the column creation_time or deletion_time",
                        "add both, or leave --departures out");
  }
  // A real card calls itself "Tesla T4".
  const Selector::Match match = std::ranges::all_of(workload.machines, &Machine::from_table) &&
                                        std::ranges::all_of(workload.node_types, &Machine::from_table)
                                    ? Selector::Match::kModel
                                    : Selector::Match::kModelWords;
  const TableShape shape{.noun = "pod", .name = "name", .model = "gpu_spec", .cards = "num_gpu"};
  const std::optional<DateOrder> order = timed ? DateOrderIn(*csv) : std::nullopt;
  return ForEachEntry(path, *csv, shape, workload, [&](Csv::Row& row) {
    Job job{.name = NameIn(row, "name"), .priority = PriorityOf(row)};
    job.request = std::make_shared<Request>(RequestOf(row, match));
    job.ns = FirstOf({Lowercase(row.Text("namespace")), job.ns});
    if (!row.Text("group").empty())
      job.member = std::make_shared<const Membership>(job.ns + "/" + Lowercase(row.Text("group")), 0);
    if (timed) job.created = TimeIn(row, "creation_time", order);
    if (timed && !row.Text("deletion_time").empty()) job.deleted = TimeIn(row, "deletion_time", order);
    for (std::string& name : NamesOfCopies(row, job.name, kMostPods))
      workload.jobs.emplace_back(job).name = std::move(name);
    if (workload.jobs.size() > kMostPods)
      row.Refuse("name", fmt::format("is past the limit of {} pods", kMostPods));
  });
}

}  // namespace gpuslice::simulate
