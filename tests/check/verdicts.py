"""Assertions on the reports of `ferrule.check`."""

import ferrule


def expect(kinds, fn, *args, **options):
    """Checks `fn`, which must have exactly these kinds of fault and nothing unchecked."""
    report = ferrule.check(fn, *args, **options)
    assert sorted(finding.kind for finding in report.findings) == sorted(kinds.split()), report
    assert report.unchecked == [], report
    return report
