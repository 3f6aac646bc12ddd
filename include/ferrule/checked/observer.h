// Who is told of the loads and stores that this thread makes.

#ifndef FERRULE_CHECKED_OBSERVER_H_
#define FERRULE_CHECKED_OBSERVER_H_

namespace ferrule::detail::checked {

class Watch;

inline thread_local Watch* observer = nullptr;

class Observing {
 public:
  explicit Observing(Watch* watch) : outer_(observer) { observer = watch; }
  Observing(const Observing&) = delete;
  Observing& operator=(const Observing&) = delete;
  ~Observing() { observer = outer_; }

 private:
  Watch* outer_;
};

}  // namespace ferrule::detail::checked

#endif  // FERRULE_CHECKED_OBSERVER_H_
