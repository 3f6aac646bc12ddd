#include "runtime/program.h"

#include <dlfcn.h>

#include <map>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "runtime/states.h"

namespace ferrule::runtime {
namespace {

struct Registry {
  std::mutex mutex;
  std::multimap<std::pair<std::string, std::string>, std::weak_ptr<const Program>> programs;
};

// Never destroyed: XLA's threads may outlive static destructors.
Registry& registry = *new Registry;

FerruleEntry checked(const FerruleEntry& entry) {
  if (entry.abi_version == 1) return {1, entry.run, entry.user, entry.release, nullptr};
  if (entry.abi_version != FERRULE_ABI_VERSION) {
    throw std::runtime_error("the library has ABI version " + std::to_string(entry.abi_version) +
                             ", but this Ferrule has " + std::to_string(FERRULE_ABI_VERSION));
  }
  return entry;
}

}  // namespace

Code::Code(const std::string& library_path, const std::string& symbol, const std::string& family) {
  void* const library = dlopen(library_path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library) states_ = {{library, dlclose}, state_cache(family)};
  const void* entry = library ? dlsym(library, symbol.c_str()) : nullptr;
  if (!entry) {
    const char* cause = dlerror();
    throw std::runtime_error(cause ? cause : "the library has no entry");
  }
  entry_ = checked(*static_cast<const FerruleEntry*>(entry));
}

Code::Code(const FerruleEntry& entry) : states_{nullptr, state_cache({})}, entry_(checked(entry)) {}

Code::~Code() {
  if (entry_.release) entry_.release(entry_.user);
}

bool Code::clears_itself(std::size_t array) const {
  const std::string_view marks = entry_.self_cleared ? entry_.self_cleared : "";
  return marks == "*" || (array < marks.size() && marks[array] == '1');
}

void publish(const std::string& key, const std::string& platform,
             const std::shared_ptr<const Program>& program) {
  const std::lock_guard lock(registry.mutex);
  std::erase_if(registry.programs, [](const auto& item) { return item.second.expired(); });
  registry.programs.emplace(std::pair(key, platform), program);
}

std::shared_ptr<const Program> find_program(std::string_view key, std::string_view platform) {
  const std::pair<std::string, std::string> name(key, platform);
  std::unique_lock lock(registry.mutex);
  // The newest first: it links the newest versions of the user's libraries.
  for (auto [first, item] = registry.programs.equal_range(name); item != first;) {
    if (auto program = (--item)->second.lock()) return program;
  }
  lock.unlock();
  if (!resolver) throw std::invalid_argument("ferrule: no op is loaded");
  return resolver(name.first, name.second);
}

}  // namespace ferrule::runtime
