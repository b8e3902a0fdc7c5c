"""Runs TFLite interpreters on a model's buffers."""

from noctule.firmware_bridge._arrays cimport copy_start


def run_calls(list calls):
    """Each is the transfers in, the interpreter's `invoke`, and the transfers out. A tensor may have spare rows."""
    cdef list writes, reads
    for writes, invoke, reads in calls:
        for view, rows in writes:
            copy_start(rows, view())
        invoke()
        for view, rows in reads:
            copy_start(view(), rows)
