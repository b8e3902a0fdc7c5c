"""Says why the process ends when compiled code crashes. A handler in Python would never get its turn."""

from libc.signal cimport SIG_DFL, SIGABRT, SIGFPE, SIGILL, SIGSEGV, signal
from libc.stdio cimport FILE, fclose, fdopen, fflush, fputs

import faulthandler
import os
import signal as signals
import threading
from contextlib import contextmanager


cdef extern from "<stdlib.h>" nogil:
    void _Exit(int status)


cdef FILE *stream
cdef const char *opening
cdef const char *closing
cdef object lock = threading.Lock()


cdef void report(int number) noexcept nogil:
    fputs(opening, stream)
    if number == SIGILL:
        fputs(" crashed with SIGILL: it was built for another processor. ", stream)
    else:
        fputs(" crashed. ", stream)
    fputs(closing, stream)
    fflush(stream)
    _Exit(1)


@contextmanager
def reporting_crash(str culprit, str advice):
    """A crash in the block ends the process with status 1 and a message. A program's own handlers are left alone."""
    global stream, opening, closing
    cdef bytes before = f"noctule: error: {culprit}".encode(), after = f"{advice}\n".encode()
    fatal = () if faulthandler.is_enabled() else (SIGILL, SIGSEGV, SIGABRT, SIGFPE)
    unhandled = [number for number in fatal if signals.getsignal(number) == signals.SIG_DFL]
    with lock:
        stream, opening, closing = fdopen(os.dup(2), "w"), before, after  # the block may mute standard error
        if stream == NULL:
            yield
            return
        for number in unhandled:
            signal(number, report)
        try:
            yield
        finally:
            for number in unhandled:
                signal(number, SIG_DFL)
            fclose(stream)
