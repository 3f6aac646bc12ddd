// Effects that print, and effects that write to a journal which a test reads back.

#include <ferrule/ferrule.h>

#include <cstdio>
#include <mutex>
#include <vector>

using namespace ferrule;

static std::mutex mutex;
static std::vector<float> journal;

static void write(const Context& ctx, std::initializer_list<float> values) {
  const std::lock_guard lock(mutex);
  for (const float value : values) journal.insert(journal.end(), {float(ctx.device()), value});
}

FERRULE_EFFECT void say(In<float> x, std::string_view word) {
  std::printf("%s %g\n", word.data(), x);
  std::fflush(stdout);
}

FERRULE_EFFECT void note(Context& ctx, In<float> x) {
  require(x != -13, "an unlucky number");
  write(ctx, {x});
}

FERRULE_EFFECT void mark(Context& ctx, float value) { write(ctx, {value}); }

FERRULE_EFFECT void note_length(Context& ctx, In<float, "n"> x) { write(ctx, {float(x.size())}); }

FERRULE_EFFECT void note_batch(Context& ctx, In<float, "..."> x) { write(ctx, {float(x.size())}); }

FERRULE_EFFECT void tap(Context& ctx, InOut<float> x, float gain = 1) {
  write(ctx, {x});
  x *= gain;
}

FERRULE_EFFECT void next_ticket(Out<int32_t> ticket) {
  static int last = 0;
  ticket = ++last;
}

/// Takes the journal's entries, each a device and a value.
FERRULE_EFFECT void drain(Out<float, "1000,2"> entries, Out<int32_t> count) {
  const std::lock_guard lock(mutex);
  require(journal.size() <= entries.size(), "the journal is too long");
  for (int64_t i = 0; i < entries.size(); ++i) {
    entries.data()[i] = i < journal.size() ? journal[i] : 0;
  }
  count = journal.size() / 2;
  journal.clear();
}
