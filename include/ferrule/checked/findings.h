// Puts what a checked build found into words.

#ifndef FERRULE_CHECKED_FINDINGS_H_
#define FERRULE_CHECKED_FINDINGS_H_

#include "ferrule/checked/shadow.h"
#include "ferrule/checked/text.h"

namespace ferrule::detail::checked {

inline Text& name_element(Text& text, const Parameter& array, int64_t element) {
  if (array.rank > 0) array.index(text << "element ", element % array.size()) << " of ";
  return text << array.name << ", which has shape " << Tuple{array.extents, array.rank} << ",";
}

inline Text& name_invocation(Text& text, const Parameter& grid, Invocation invocation) {
  if (invocation == kSeveral) return text << "others";
  return grid.index(text << "the one at Index ", (invocation - 1) % grid.size());
}

inline Text describe(const Finding& finding, const Parameter& array, const Parameter& grid) {
  Text text;
  name_element(text, array, finding.element);
  if (finding.fault == Fault::never_written) {
    text << " is never written; write every element of an Out, or declare it InOut or Sum";
  } else if (finding.fault == Fault::read_unwritten) {
    text << " is read before it is written; ";
    text << (array.role == Role::out ? "an Out starts with no value, so write it first, or declare "
                                       "it InOut or Sum"
                                     : "a Scratch starts with no value in each invocation, so "
                                       "write it first");
  } else if (finding.fault == Fault::two_writers) {
    name_invocation(text << " is written by two invocations: ", grid, finding.first);
    name_invocation(text << " and ", grid, finding.second);
    text << "; give each element one writer, or add into a Sum";
  } else {
    name_invocation(text << " is written by one invocation, ", grid, finding.second);
    name_invocation(text << ", and read by ", grid, finding.first);
    text << "; invocations run in any order, so read from an In and write to an Out";
  }
  return text;
}

}  // namespace ferrule::detail::checked

#endif  // FERRULE_CHECKED_FINDINGS_H_
