"""The checker: `ferrule.check` and its report.

The caller's process traces the function and runs it with every FFI call sent to a proxy
(`program`, `runs`). Forked children make the real calls, on guarded buffers and with a stand-in
for XLA (`children`, `replay`, and src/check/). Recorded calls are then replayed under other
conditions that XLA may bring about (`survey`, `examine`), and rules are tested (`transforms`).
"""
