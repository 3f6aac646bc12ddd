// The kind of an op, which decides how a check may stop it, and whether it may run again.

#ifndef FERRULE_CHECKED_KIND_H_
#define FERRULE_CHECKED_KIND_H_

namespace ferrule::detail::checked {

enum class Kind { kernel, function, effect };

}  // namespace ferrule::detail::checked

#endif  // FERRULE_CHECKED_KIND_H_
